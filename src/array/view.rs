//! Borrowed, strided arrays. No method here copies an element.

use std::fmt;
use std::marker::PhantomData;

use ndarray::SliceInfoElem;

use super::RawView;
use crate::shape::check_size;
use crate::{Element, Operand, Output, Result};

/// A strided view of a [`Buffer`](crate::Buffer) or of any other [`Operand`], for reading.
///
/// ```
/// # use lookback::{Device, ndarray::{array, s}};
/// let stream = Device::best().stream()?;
/// let x = stream.upload(&array![[1, 2, 3], [4, 5, 6]])?;
/// let corners = x.slice(s![.., ..;2])?.transpose();
/// assert_eq!(stream.download_vec(corners)?, [1, 4, 3, 6]);
/// # Ok::<(), lookback::Error>(())
/// ```
#[derive(Clone)]
pub struct View<'a, T> {
    pub(crate) raw: RawView<'a>,
    borrow: PhantomData<&'a T>,
}

/// A strided view of a [`Buffer`](crate::Buffer) or of any other [`Output`], for writing. It cannot be
/// broadcast, so its elements never overlap.
///
/// ```
/// # use lookback::{Device, ndarray::s};
/// let stream = Device::best().stream()?;
/// let mut offsets = stream.zeros::<u32>(&[4])?;
/// stream.cumsum(&[2, 0, 3], 0).run_into(&mut offsets.slice_mut(s![1..])?)?;
/// assert_eq!(stream.download_vec(&offsets)?, [0, 2, 2, 5]);
/// # Ok::<(), lookback::Error>(())
/// ```
pub struct ViewMut<'a, T> {
    pub(crate) raw: RawView<'a>,
    borrow: PhantomData<&'a mut T>,
}

/// The methods that both views have. `$($by)?` is `&` for the view that can be shared.
macro_rules! view_methods {
    ($view:ident $(, $by:tt)?) => {
        impl<'a, T: Element> $view<'a, T> {
            pub(crate) fn new(raw: RawView<'a>) -> Self {
                Self { raw, borrow: PhantomData }
            }

            /// The size along each axis.
            pub fn shape(&self) -> &[usize] {
                self.raw.shape()
            }

            /// The step along each axis, in elements.
            pub fn strides(&self) -> &[isize] {
                &self.raw.layout.strides
            }

            /// The same elements, in row-major order, under another shape. It is an error if no
            /// strides can express that, as for a flattened transpose.
            pub fn reshape($($by)? self, shape: &[usize]) -> Result<Self> {
                check_size("reshape", shape, size_of::<T>())?;
                Ok(Self::new(self.raw.with_layout(self.raw.layout.reshape("reshape", shape)?)))
            }

            /// The part that [`ndarray::s!`] describes: ranges, steps, indices and new axes.
            pub fn slice($($by)? self, slices: impl AsRef<[SliceInfoElem]>) -> Result<Self> {
                let (layout, offset) = self.raw.layout.slice(slices.as_ref())?;
                let origin = self.raw.origin.cast::<T>().wrapping_offset(offset).cast();
                Ok(Self::new(RawView { origin, layout, ..self.raw }))
            }

            /// The axes in reverse order.
            pub fn transpose($($by)? self) -> Self {
                Self::new(self.raw.with_layout(self.raw.layout.clone().transpose()))
            }

            /// The axes in the order given.
            pub fn permute($($by)? self, axes: &[usize]) -> Result<Self> {
                Ok(Self::new(self.raw.with_layout(self.raw.layout.permute(axes)?)))
            }
        }

        impl<T: Element> fmt::Debug for $view<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($view))
                    .field("shape", &self.shape())
                    .field("strides", &self.strides())
                    .finish_non_exhaustive()
            }
        }
    };
}
view_methods!(View, &);
view_methods!(ViewMut);

impl<'a, T: Element> ViewMut<'a, T> {
    /// Like [`View::strided`], for writing. It also refuses strides under which elements may overlap:
    /// taken in order of size, each must step past all that the smaller ones reach.
    pub fn strided(
        memory: &'a mut (impl Output<T> + ?Sized),
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        let View { raw, .. } =
            View::<T>::strided(View::new(memory.as_view_mut().raw), shape, strides, offset)?;
        raw.layout.check_disjoint("strided")?;
        Ok(Self::new(raw))
    }
}

impl<'a, T: Element> View<'a, T> {
    /// An array within contiguous `memory`, such as a slice or a `CudaSlice`. Its first element is at
    /// `offset`, which like `strides` counts elements. It is an error if any element lies outside.
    ///
    /// ```
    /// # use lookback::{Device, View};
    /// let stream = Device::best().stream()?;
    /// let columns = View::strided(&[0, 1, 2, 3, 4], &[2, 2], &[1, 2], 1)?;
    /// assert_eq!(stream.download_vec(columns)?, [1, 3, 2, 4]);
    /// # Ok::<(), lookback::Error>(())
    /// ```
    pub fn strided(
        memory: impl Operand<'a, T>,
        shape: &[usize],
        strides: &[isize],
        offset: usize,
    ) -> Result<Self> {
        let raw = memory.into_view().raw;
        check_size("strided", shape, size_of::<T>())?;
        let layout = raw.layout.restride("strided", shape, strides, offset)?;
        let origin = raw.origin.cast::<T>().wrapping_add(offset).cast();
        Ok(Self::new(RawView { origin, layout, ..raw }))
    }

    /// The elements repeated to fill `shape`, by NumPy's rules.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        check_size("broadcast_to", shape, size_of::<T>())?;
        Ok(Self::new(self.raw.with_layout(self.raw.layout.broadcast_to(shape)?)))
    }
}
