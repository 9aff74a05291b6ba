//! Arrays that a device owns.

use std::fmt;
use std::marker::PhantomData;

use ndarray::SliceInfoElem;

use super::{Memory, RawView, View, ViewMut};
use crate::shape::{Layout, check_size};
use crate::{Element, Result, Stream};

/// A row-major array that stays on its device between calls.
///
/// [`Stream::upload`], [`Stream::zeros`] and every op's `run` make one. Any stream of the same
/// device can use it, and it may be dropped while work on it is still queued.
pub struct Buffer<T> {
    pub(super) memory: Memory,
    layout: Layout,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    /// `memory` has room for `layout`, which is row-major.
    pub(super) fn new(memory: Memory, layout: Layout) -> Self {
        Self { memory, layout, element: PhantomData }
    }

    /// `fill` must write every element, or fail.
    pub(crate) fn filled(
        stream: &Stream,
        op: &'static str,
        shape: &[usize],
        fill: impl FnOnce(&RawView) -> Result<()>,
    ) -> Result<Self> {
        Ok(Self::filled_with(stream, op, shape, fill)?.0)
    }

    /// Like `filled`, and passes on what `fill` returns.
    pub(crate) fn filled_with<R>(
        stream: &Stream,
        op: &'static str,
        shape: &[usize],
        fill: impl FnOnce(&RawView) -> Result<R>,
    ) -> Result<(Self, R)> {
        check_size(op, shape, size_of::<T>())?;
        let layout = Layout::row_major(shape);
        let memory = stream.allocate(op, layout.len() * size_of::<T>())?;
        let buffer = Self::new(memory, layout);
        let returned = fill(&buffer.raw())?;
        Ok((buffer, returned))
    }

    #[inline]
    fn raw(&self) -> RawView<'_> {
        RawView::of(&self.memory, T::DTYPE, self.layout.clone())
    }

    /// The size along each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// Whether some axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The whole buffer, for reading.
    pub fn view(&self) -> View<'_, T> {
        View::new(self.raw())
    }

    /// The whole buffer, for writing.
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.raw())
    }

    /// Gives the buffer itself another shape with as many elements. After an error it keeps its
    /// old one.
    pub fn set_shape(&mut self, shape: &[usize]) -> Result<()> {
        check_size("set_shape", shape, size_of::<T>())?;
        self.layout = self.layout.reshape("set_shape", shape)?;
        Ok(())
    }

    /// See [`View::reshape`].
    pub fn reshape(&self, shape: &[usize]) -> Result<View<'_, T>> {
        self.view().reshape(shape)
    }

    /// See [`View::slice`].
    pub fn slice(&self, slices: impl AsRef<[SliceInfoElem]>) -> Result<View<'_, T>> {
        self.view().slice(slices)
    }

    /// See [`ViewMut::slice`].
    pub fn slice_mut(&mut self, slices: impl AsRef<[SliceInfoElem]>) -> Result<ViewMut<'_, T>> {
        self.view_mut().slice(slices)
    }

    /// See [`View::transpose`].
    pub fn transpose(&self) -> View<'_, T> {
        self.view().transpose()
    }

    /// See [`View::permute`].
    pub fn permute(&self, axes: &[usize]) -> Result<View<'_, T>> {
        self.view().permute(axes)
    }

    /// See [`View::broadcast_to`].
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<View<'_, T>> {
        self.view().broadcast_to(shape)
    }
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer")
            .field("shape", &self.shape())
            .field("device", &crate::device::label(self.memory.ordinal()))
            .finish_non_exhaustive()
    }
}
