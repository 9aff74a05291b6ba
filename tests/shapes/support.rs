//! Short ways to write shapes and to expect errors.

use std::fmt::Debug;

use lookback::PartialShape;

/// `"4, ?"` has an unknown size, `""` is 0-d and `".."` has unknown rank.
pub fn shape(text: &str) -> PartialShape {
    let size = |size: &str| (size != "?").then(|| size.parse().unwrap());
    match text {
        ".." => PartialShape::unknown_rank(),
        _ => text.split_terminator(", ").map(size).collect(),
    }
}

/// Every shape up to rank 2 that is made of `sizes`.
pub fn shapes_of<S: Copy>(sizes: &[S]) -> Vec<Vec<S>> {
    let mut shapes = vec![vec![]];
    for &first in sizes {
        shapes.push(vec![first]);
        shapes.extend(sizes.iter().map(|&second| vec![first, second]));
    }
    shapes
}

#[track_caller]
pub fn refused<T: Debug>(result: lookback::Result<T>, parts: &[&str]) {
    let message = result.expect_err("the call was accepted").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
