//! One dimension's size, so that each rule is written once for concrete and partial shapes.

use super::PartialShape;

/// A `usize`, or an `Option<usize>` that is `None` when unknown.
pub trait Size: Copy + Default {
    fn known(self) -> Option<usize>;

    /// Whether the two could be the same size.
    #[inline]
    fn may_equal(self, other: impl Size) -> bool {
        self.known().zip(other.known()).is_none_or(|(size, other)| size == other)
    }
}

impl Size for usize {
    #[inline]
    fn known(self) -> Option<usize> {
        Some(self)
    }
}

impl Size for Option<usize> {
    #[inline]
    fn known(self) -> Option<usize> {
        self
    }
}

/// A copy of `sizes` that an error can keep.
pub fn to_partial(sizes: &[impl Size]) -> PartialShape {
    sizes.iter().map(|size| size.known()).collect()
}
