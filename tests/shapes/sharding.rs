//! Sharding and unsharding.

use lookback::{PartialShape, Result};

use crate::support::{refused, shape};

#[test]
fn sharding_divides_and_unsharding_multiplies() -> Result<()> {
    for (whole, axis, shard) in [("12, 9", 0, "4, 9"), ("?, 9", -1, "?, 3"), ("0", 0, "0")] {
        for index in 0..3 {
            assert_eq!(shape(whole).shard(axis, 3, index)?, shape(shard));
        }
        assert_eq!(shape(shard).unshard(axis, 3)?, shape(whole));
    }
    Ok(())
}

#[test]
fn one_shard_leaves_any_shape_alone() -> Result<()> {
    for whole in ["..", "", "5", "5, ?"].map(shape) {
        assert_eq!(whole.shard(1, 1, 0)?, whole);
        assert_eq!(whole.unshard(1, 1)?, whole);
    }
    Ok(())
}

#[test]
fn a_shard_index_out_of_range_is_always_an_error() {
    for whole in ["..", "12"].map(shape) {
        for (count, index) in [(3, 3), (3, usize::MAX), (1, 1), (0, 0)] {
            refused(whole.shard(0, count, index), &[&format!("[0, {count}), but is {index}")]);
        }
        refused(whole.unshard(0, 0), &["unshard", "at least one shard"]);
    }
}

#[test]
fn several_shards_need_a_known_size() {
    for (whole, problem) in [
        ("..", "unknown rank"),
        ("4", "range [-1, 1), but got 1"),
        ("4, ?", "unknown size along axis 1"),
    ] {
        refused(shape(whole).shard(1, 2, 0), &["shard", problem]);
        refused(shape(whole).unshard(1, 2), &["unshard", problem]);
    }
}

#[test]
fn sizes_that_do_not_divide_or_that_overflow() {
    refused(shape("6, 10").shard(1, 3, 0), &["[6, 10]", "3 equal shards along axis 1"]);
    for count in [2, 4] {
        refused(PartialShape::from(1 << 62).unshard(0, count), &["unshard", "overflows"]);
    }
}
