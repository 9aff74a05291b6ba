//! Comparing, merging, concatenating, slicing and folding.

use lookback::{PartialShape, Result};
use ndarray::array;

use crate::support::{refused, shape};

#[test]
fn shapes_are_the_same_only_with_equal_rank_and_sizes() {
    let shapes = ["", "3", "1, 3", "3, 1", "2, 2", "2, 3"];
    for a in shapes {
        for b in shapes {
            assert_eq!(shape(a) == shape(b), a == b, "[{a}] and [{b}]");
            assert_eq!(shape(a).is_compatible_with(shape(b)), a == b, "[{a}] and [{b}]");
        }
    }
    assert_ne!(shape("?"), shape("2"));
    assert_ne!(shape(".."), shape(""));
}

#[test]
fn merging_fills_unknowns_both_ways() {
    for (a, b, merged) in [
        ("?, 3, ?", "2, ?, ?", Some("2, 3, ?")),
        ("?, 1", "0, ?", Some("0, 1")),
        ("..", "?, 3", Some("?, 3")),
        ("..", "", Some("")),
        ("..", "..", Some("..")),
        ("?, 1", "?, 3", None),
        ("?", "?, ?", None),
        ("", "?", None),
    ] {
        for (left, right) in [(shape(a), shape(b)), (shape(b), shape(a))] {
            assert_eq!(left.merge(&right).ok(), merged.map(shape), "{left} and {right}");
            assert_eq!(left.is_compatible_with(&right), merged.is_some(), "{left} and {right}");
        }
    }
    refused(shape("?, 1").merge([2, 3]), &["merge: shapes [?, 1] and [2, 3] are not compatible"]);
}

#[test]
fn concatenating() {
    assert_eq!(shape("2, ?").concatenate([3, 4]), shape("2, ?, 3, 4"));
    assert_eq!(shape("").concatenate(7), shape("7"));
    assert_eq!(shape("2").concatenate(shape("..")), shape(".."));
    assert_eq!(shape("..").concatenate(2), shape(".."));
}

#[test]
fn slicing() -> Result<()> {
    let whole = shape("2, ?, 4");
    assert_eq!(whole.slice(..)?, whole);
    assert_eq!(whole.slice(1..)?, shape("?, 4"));
    assert_eq!(whole.slice(1..2)?, shape("?"));
    assert_eq!(whole.slice(..-1)?, shape("2, ?"));
    assert_eq!(whole.slice(-2..=-1)?, shape("?, 4"));
    assert_eq!(whole.slice(-3..=0)?, shape("2"));
    assert_eq!(whole.slice(3..)?, shape(""));
    assert_eq!(shape("..").slice(1..3)?, shape(".."));
    Ok(())
}

#[test]
fn a_slice_out_of_range_is_an_error() {
    let whole = shape("2, ?, 4");
    refused(whole.slice(1..4), &["slice: shape [2, ?, 4] has no axes 1..4"]);
    refused(whole.slice(..=3), &["..=3"]);
    refused(whole.slice(4..), &["4.."]);
    refused(whole.slice(-4..), &["-4.."]);
    refused(whole.slice(-1..1), &["-1..1"]);
    refused(whole.slice(isize::MIN..), &["has no axes"]);
    refused(whole.slice(..=isize::MAX), &["has no axes"]);
}

#[test]
fn folding_multiplies_two_neighbours() -> Result<()> {
    for (whole, axis, folded) in [
        ("8, 4", 0, "32"),
        ("2, 3, 5, 7", 1, "2, 15, 7"),
        ("2, 3, 5", -2, "2, 15"),
        ("?, 4, 5", 0, "?, 5"),
        ("8, ?, 5", 0, "?, 5"),
        ("0, ?", 0, "?"),
        ("0, 4", 0, "0"),
        ("..", 3, ".."),
    ] {
        assert_eq!(shape(whole).fold(axis)?, shape(folded), "[{whole}] at {axis}");
    }
    Ok(())
}

#[test]
fn bad_folds() {
    refused(shape("8, 4").fold(-1), &["fold: shape [8, 4] has no axis after axis 1"]);
    refused(shape("8, 4").fold(usize::MAX), &["fold", "[-2, 2)"]);
    refused(shape("").fold(0), &["[0, 0)"]);
    refused(shape("..").fold(array![0]), &["axis must be a scalar"]);
    for inner in [1 << 31, 1 << 32] {
        refused(PartialShape::from([1 << 32, inner]).fold(0), &["fold", "overflows"]);
    }
}
