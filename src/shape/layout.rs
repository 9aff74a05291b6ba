//! Where an array's elements lie.

use super::{Dims, dims};

/// A shape and its strides, in elements. The shape has passed [`check_size`](super::check_size).
#[derive(Debug, Default)]
pub struct Layout {
    pub shape: Dims<usize>,
    pub strides: Dims<isize>,
}

impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(&self.shape, &self.strides)
    }
}

impl Layout {
    #[inline]
    pub fn new(shape: &[usize], strides: &[isize]) -> Self {
        Self { shape: dims(shape), strides: dims(strides) }
    }

    /// Whether it is the row-major layout of `shape`.
    #[inline]
    pub fn fills(&self, shape: &[usize]) -> bool {
        let mut dense = 1;
        self.rank() == shape.len()
            && self.shape.iter().zip(&self.strides).zip(shape).rev().all(
                |((&own, &stride), &size)| {
                    let fits = own == size && (size == 1 || stride == dense);
                    dense *= size as isize;
                    fits
                },
            )
    }

    pub fn row_major(shape: &[usize]) -> Self {
        Self::dense(shape, (0..shape.len()).rev())
    }

    /// A layout without gaps. Dimensions that `innermost_first` leaves out are broadcast.
    pub fn dense(shape: &[usize], innermost_first: impl IntoIterator<Item = usize>) -> Self {
        let mut strides = Dims::from_elem(0, shape.len());
        let mut stride = 1;
        for dim in innermost_first {
            strides[dim] = stride;
            stride *= shape[dim].max(1) as isize;
        }
        Self { shape: Dims::from_slice(shape), strides }
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The stride along dimension `dim` of a shape of `rank` that this layout broadcasts to.
    #[inline]
    pub fn broadcast_stride(&self, dim: usize, rank: usize) -> isize {
        match (dim + self.rank()).checked_sub(rank) {
            Some(own) if self.shape[own] != 1 => self.strides[own],
            _ => 0,
        }
    }

    /// The dimensions along which the address changes, smallest stride first.
    #[inline]
    pub fn memory_order(&self) -> Dims<usize> {
        let moves = |&dim: &usize| self.shape[dim] > 1 && self.strides[dim] != 0;
        let mut dims = Dims::new();
        (0..self.rank()).rev().filter(moves).for_each(|dim| dims.push(dim));
        dims.sort_by_key(|&dim| self.strides[dim].unsigned_abs());
        dims
    }
}
