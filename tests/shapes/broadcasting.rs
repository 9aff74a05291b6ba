//! TensorFlow's table of broadcasts.

use crate::support::{refused, shape};

/// Checks both orders, and that the compatibility test agrees. `None` expects an error.
#[track_caller]
fn check(a: &str, b: &str, expected: Option<&str>) {
    for (left, right) in [(shape(a), shape(b)), (shape(b), shape(a))] {
        assert_eq!(left.broadcast(&right).ok(), expected.map(shape), "{left} with {right}");
        assert_eq!(left.broadcasts_with(&right), expected.is_some(), "{left} with {right}");
    }
}

#[test]
fn one_element_takes_the_other_shape() {
    for other in ["1", "0", "4", "?", "1, 1", "3, 4", "?, 4", "2, ?, 1"] {
        check("", other, Some(other));
        check("1", other, Some(other));
    }
    check("", "", Some(""));
}

#[test]
fn an_unknown_rank_stays_unknown() {
    for other in ["..", "", "1", "?", "3, 4"] {
        check("..", other, Some(".."));
    }
}

#[test]
fn known_sizes() {
    check("4", "4, 1", Some("4, 4"));
    check("4", "3, 4", Some("3, 4"));
    check("4", "4, 3", None);
    check("4, 1", "3, 4", None);
    check("4, 1", "4, 3", Some("4, 3"));
}

#[test]
fn unknown_sizes() {
    check("?", "1, ?", Some("1, ?"));
    check("?", "?, 1", Some("?, ?"));
    check("?", "4, ?", Some("4, ?"));
    check("?", "?, 4", Some("?, 4"));
    check("1, ?", "?, 1", Some("?, ?"));
    check("1, ?", "4, ?", Some("4, ?"));
    check("1, ?", "?, 4", Some("?, 4"));
    check("?, 1", "4, ?", Some("4, ?"));
    check("?, 1", "?, 4", Some("?, 4"));
    check("4, ?", "?, 4", Some("4, 4"));
}

#[test]
fn zero_is_a_size_like_any_other() {
    check("0", "?", Some("0"));
    check("0", "2", None);
}

#[test]
fn the_error_names_both_shapes() {
    refused(shape("?, 3").broadcast([4]), &["broadcast: shapes [?, 3] and [4] do not broadcast"]);
}
