//! Partial shapes to and from lists of sizes.

use ndarray::{Dim, Dimension};

use super::PartialShape;
use super::size::to_partial;
use crate::{Error, Result};

/// How an `i64` list and a `TensorShapeProto` write an unknown size.
const UNKNOWN: i64 = -1;

impl PartialShape {
    /// The sizes of a [fully defined](Self::is_fully_defined) shape. Any other is an error.
    pub fn to_concrete(&self) -> Result<Vec<usize>> {
        let op = "to_concrete";
        (0..self.require_rank(op)?.len()).map(|axis| self.require_size(op, axis)).collect()
    }

    /// Reads a list in which -1 is an unknown size. A size below -1 is an error.
    ///
    /// ```
    /// # use lookback::PartialShape;
    /// let shape = PartialShape::from_i64s(&[-1, 3])?;
    /// assert_eq!(shape.to_string(), "[?, 3]");
    /// assert_eq!(shape.to_i64s()?, [-1, 3]);
    /// # Ok::<(), lookback::Error>(())
    /// ```
    pub fn from_i64s(sizes: &[i64]) -> Result<Self> {
        Self::from_signed("from_i64s", sizes.iter().copied())
    }

    /// The sizes, with -1 for an unknown one. An unknown rank, or a size that does not fit, is an
    /// error.
    pub fn to_i64s(&self) -> Result<Vec<i64>> {
        self.to_signed("to_i64s")
    }

    pub(super) fn from_signed(op: &'static str, sizes: impl Iterator<Item = i64>) -> Result<Self> {
        let read = |(axis, size)| match size {
            UNKNOWN => Ok(None),
            _ => usize::try_from(size).map(Some).map_err(|_| {
                let problem = format!("axis {axis} has size {size}; only -1 stands for unknown");
                Error::MalformedShape { op, problem }
            }),
        };
        sizes.enumerate().map(read).collect()
    }

    pub(super) fn to_signed(&self, op: &'static str) -> Result<Vec<i64>> {
        let signed =
            self.require_rank(op)?.iter().map(|size| size.map_or(Ok(UNKNOWN), i64::try_from));
        signed.collect::<Result<_, _>>().map_err(|_| Error::TooLarge { op, shape: self.clone() })
    }
}

/// The shape of rank 1 with that size.
impl From<usize> for PartialShape {
    fn from(size: usize) -> Self {
        [size].into()
    }
}

macro_rules! from_lists_of {
    ($($size:ty),*) => {$(
        impl From<&[$size]> for PartialShape {
            fn from(sizes: &[$size]) -> Self {
                to_partial(sizes)
            }
        }

        impl<const RANK: usize> From<[$size; RANK]> for PartialShape {
            fn from(sizes: [$size; RANK]) -> Self {
                to_partial(&sizes)
            }
        }

        impl From<Vec<$size>> for PartialShape {
            fn from(sizes: Vec<$size>) -> Self {
                to_partial(&sizes)
            }
        }
    )*};
}
from_lists_of!(usize, Option<usize>);

impl<I> From<Dim<I>> for PartialShape
where
    Dim<I>: Dimension,
{
    fn from(shape: Dim<I>) -> Self {
        shape.as_array_view().iter().copied().map(Some).collect()
    }
}

impl From<&Self> for PartialShape {
    fn from(shape: &Self) -> Self {
        shape.clone()
    }
}
