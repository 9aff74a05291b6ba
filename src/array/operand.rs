//! What ops accept as inputs and outputs.

use ndarray::{ArrayBase, ArrayRef, ArrayView, Data, DataMut, Dimension};

use super::{Buffer, Home, RawView, View, ViewMut};
use crate::Element;
use crate::shape::Layout;

/// An input, with any strides:
///
/// - a `&Buffer`, or a [`View`] by value or by reference;
/// - any ndarray array by reference, or an `ArrayView` by value;
/// - a slice, `&Vec` or `&[T; N]`, as a 1-D array;
/// - a scalar, as a 0-d array;
/// - cudarc's `CudaSlice`, `CudaView` or `CudaViewMut` by reference, as a 1-D array.
///
/// [`View::strided`] gives a flat array a shape, strides and an offset.
///
/// A CPU stream reads host data in place. A CUDA stream copies it to the GPU on every call, so
/// [`upload`](crate::Stream::upload) what is used twice.
pub trait Operand<'a, T: Element> {
    /// The operand as a view.
    fn into_view(self) -> View<'a, T>;
}

/// An output: a [`Buffer`], a [`ViewMut`], a writable ndarray array, a slice, a `Vec`, a `[T; N]`,
/// or cudarc's `CudaSlice` or `CudaViewMut`.
///
/// A call with a host output waits for its result.
pub trait Output<T: Element> {
    /// The output as a view.
    fn as_view_mut(&mut self) -> ViewMut<'_, T>;
}

fn host<'a, T: Element>(origin: *const T, shape: &[usize], strides: &[isize]) -> RawView<'a> {
    let layout = Layout::new(shape, strides);
    RawView { dtype: T::DTYPE, home: Home::Host, origin: origin.cast_mut().cast(), layout }
}

impl<'a, T: Element> Operand<'a, T> for T {
    fn into_view(self) -> View<'a, T> {
        View::new(RawView::scalar(self))
    }
}

impl<'a, T: Element> Operand<'a, T> for &'a Buffer<T> {
    fn into_view(self) -> View<'a, T> {
        self.view()
    }
}

impl<'a, T: Element> Operand<'a, T> for View<'a, T> {
    fn into_view(self) -> Self {
        self
    }
}

impl<'a, T: Element> Operand<'a, T> for &View<'a, T> {
    fn into_view(self) -> View<'a, T> {
        self.clone()
    }
}

impl<'a, T: Element> Operand<'a, T> for &'a ViewMut<'_, T> {
    fn into_view(self) -> View<'a, T> {
        View::new(self.raw.clone())
    }
}

impl<'a, T: Element, D: Dimension> Operand<'a, T> for &'a ArrayRef<T, D> {
    fn into_view(self) -> View<'a, T> {
        View::new(host(self.as_ptr(), self.shape(), self.strides()))
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> Operand<'a, T> for &'a ArrayBase<S, D> {
    fn into_view(self) -> View<'a, T> {
        (&**self).into_view()
    }
}

impl<'a, T: Element, D: Dimension> Operand<'a, T> for ArrayView<'a, T, D> {
    fn into_view(self) -> View<'a, T> {
        View::new(host(self.as_ptr(), self.shape(), self.strides()))
    }
}

impl<'a, T: Element> Operand<'a, T> for &'a [T] {
    fn into_view(self) -> View<'a, T> {
        View::new(host(self.as_ptr(), &[self.len()], &[1]))
    }
}

impl<'a, T: Element> Operand<'a, T> for &'a Vec<T> {
    fn into_view(self) -> View<'a, T> {
        self.as_slice().into_view()
    }
}

impl<'a, T: Element, const N: usize> Operand<'a, T> for &'a [T; N] {
    fn into_view(self) -> View<'a, T> {
        self.as_slice().into_view()
    }
}

impl<T: Element> Output<T> for Buffer<T> {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        self.view_mut()
    }
}

impl<T: Element> Output<T> for ViewMut<'_, T> {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(self.raw.clone())
    }
}

impl<T: Element, D: Dimension> Output<T> for ArrayRef<T, D> {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(host(self.as_mut_ptr(), self.shape(), self.strides()))
    }
}

impl<T: Element, S: DataMut<Elem = T>, D: Dimension> Output<T> for ArrayBase<S, D> {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        (**self).as_view_mut()
    }
}

impl<T: Element> Output<T> for [T] {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut::new(host(self.as_mut_ptr(), &[self.len()], &[1]))
    }
}

impl<T: Element> Output<T> for Vec<T> {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        self.as_mut_slice().as_view_mut()
    }
}

impl<T: Element, const N: usize> Output<T> for [T; N] {
    fn as_view_mut(&mut self) -> ViewMut<'_, T> {
        self.as_mut_slice().as_view_mut()
    }
}
