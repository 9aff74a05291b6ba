//! The ways to name an axis.

use ndarray::{ArrayBase, Axis, Data, Dimension};

use crate::{Error, Result};

/// An axis as the caller gave it, checked when the op runs.
#[derive(Clone, Debug)]
pub enum AxisArg {
    Index(i128),
    NotScalar(Vec<usize>),
}

impl AxisArg {
    /// The axis of a scan, whose range error has TensorFlow's wording.
    #[inline]
    pub fn resolve(&self, op: &'static str, rank: usize) -> Result<usize> {
        let axis = self.index(op)?;
        from_first(axis, rank).ok_or(Error::AxisOutOfRange { op, axis, rank })
    }

    /// Like [`resolve`](Self::resolve), for anything but a scan.
    pub(super) fn position(&self, op: &'static str, rank: usize) -> Result<usize> {
        let axis = self.index(op)?;
        from_first(axis, rank).ok_or(Error::NoSuchAxis { op, axis, rank })
    }

    /// The number that was given, which is all that can be checked without a rank.
    pub(super) fn index(&self, op: &'static str) -> Result<i128> {
        match *self {
            Self::Index(axis) => Ok(axis),
            Self::NotScalar(ref shape) => Err(Error::AxisNotScalar { op, shape: shape.clone() }),
        }
    }
}

fn from_first(axis: i128, rank: usize) -> Option<usize> {
    let position = if axis < 0 { axis + rank as i128 } else { axis };
    usize::try_from(position).ok().filter(|&position| position < rank)
}

/// An axis: an `i32`, `i64`, `isize`, `usize`, [`ndarray::Axis`], or a 0-d ndarray of those
/// integers. A negative axis counts from the last.
pub trait IntoAxis {
    #[doc(hidden)]
    fn into_axis(self) -> AxisArg;
}

macro_rules! integer_axes {
    ($($type:ty),*) => {$(
        impl IntoAxis for $type {
            fn into_axis(self) -> AxisArg {
                AxisArg::Index(self as i128)
            }
        }
    )*};
}
integer_axes!(i32, i64, isize, usize);

impl IntoAxis for Axis {
    fn into_axis(self) -> AxisArg {
        self.index().into_axis()
    }
}

impl<S: Data<Elem: IntoAxis + Copy>, D: Dimension> IntoAxis for &ArrayBase<S, D> {
    fn into_axis(self) -> AxisArg {
        match self.first() {
            Some(axis) if self.ndim() == 0 => axis.into_axis(),
            _ => AxisArg::NotScalar(self.shape().to_vec()),
        }
    }
}

impl<S: Data<Elem: IntoAxis + Copy>, D: Dimension> IntoAxis for ArrayBase<S, D> {
    fn into_axis(self) -> AxisArg {
        (&self).into_axis()
    }
}
