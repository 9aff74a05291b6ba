//! GPU memory that cudarc or another library owns.

use std::ffi::c_void;
use std::fmt;
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DeviceSlice};

use super::{Buffer, Home, Memory, Operand, Output, RawView, Storage, View, ViewMut};
use crate::cuda::{Allocation, Lent};
use crate::shape::{Layout, check_size};
use crate::{Element, Error, Result, Stream};

fn flat<T: Element>((lent, address): (Lent, u64), len: usize) -> RawView {
    let (origin, layout) = (address as *mut u8, Layout::row_major(&[len]));
    RawView { dtype: T::DTYPE, home: Home::Lent(lent), origin, layout }
}

macro_rules! operands {
    ($($memory:ty),*) => {$(
        impl<'a, T: Element> Operand<'a, T> for &'a $memory {
            fn into_view(self) -> View<'a, T> {
                View::new(flat::<T>(Lent::shared(self), self.len()))
            }
        }
    )*};
}
operands!(CudaSlice<T>, CudaView<'_, T>, CudaViewMut<'_, T>);

macro_rules! outputs {
    ($($memory:ty),*) => {$(
        impl<T: Element> Output<T> for $memory {
            fn as_view_mut(&mut self) -> ViewMut<'_, T> {
                let len = DeviceSlice::len(self);
                ViewMut::new(flat::<T>(Lent::exclusive(self), len))
            }
        }
    )*};
}
outputs!(CudaSlice<T>, CudaViewMut<'_, T>);

fn from_raw<T: Element>(
    stream: &Stream,
    pointer: *const c_void,
    len: usize,
) -> Result<RawView<'_>> {
    let op = "from_raw";
    check_size(op, &[len], size_of::<T>())?;
    if pointer.is_null() && len > 0 {
        return Err(Error::View { op, shape: vec![len], problem: "has a null pointer".into() });
    }
    Ok(flat::<T>((Lent::Raw(&stream.queue(op)?.lane), pointer as u64), len))
}

impl<'a, T: Element> View<'a, T> {
    /// `len` elements at a device pointer, as a 1-D array. See [`strided`](Self::strided) for a shape.
    ///
    /// # Safety
    /// The elements are valid `T`s in the primary context of `stream`'s GPU. They stay allocated until
    /// all work that uses this view has run, a graph's replays included, and whatever else writes them
    /// is ordered with `stream`.
    pub unsafe fn from_raw(stream: &'a Stream, pointer: *const c_void, len: usize) -> Result<Self> {
        from_raw::<T>(stream, pointer, len).map(Self::new)
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Like [`View::from_raw`], for writing.
    ///
    /// # Safety
    /// As there. Whatever else reads the elements is ordered with `stream` too, and no other operand of
    /// a call overlaps them.
    pub unsafe fn from_raw(stream: &'a Stream, pointer: *mut c_void, len: usize) -> Result<Self> {
        from_raw::<T>(stream, pointer, len).map(Self::new)
    }
}

/// An error that hands back the memory that could not be converted. `?` turns it into an [`Error`].
#[derive(Debug)]
pub struct Rejected<V> {
    /// Why.
    pub error: Box<Error>,
    /// What was given, unchanged.
    pub value: Box<V>,
}

impl<V> Rejected<V> {
    fn new(error: Error, value: V) -> Self {
        Self { error: error.into(), value: value.into() }
    }
}

impl<V> fmt::Display for Rejected<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<V: fmt::Debug> std::error::Error for Rejected<V> {}

impl<V> From<Rejected<V>> for Error {
    fn from(rejected: Rejected<V>) -> Self {
        *rejected.error
    }
}

impl<T: Element> Buffer<T> {
    /// Takes over a slice's memory, with no copy, as a row-major array of `shape`. `stream` waits for
    /// the work queued on the slice so far.
    pub fn from_cudarc(
        stream: &Stream,
        mut slice: CudaSlice<T>,
        shape: &[usize],
    ) -> Result<Self, Rejected<CudaSlice<T>>> {
        let op = "Buffer::from_cudarc";
        let mut join = || {
            let raw = Output::as_view_mut(&mut slice).raw;
            check_size(op, shape, size_of::<T>())?;
            raw.layout.reshape(op, shape)?;
            stream.check_device(op, &raw)?;
            let queue = stream.queue(op)?;
            // Queueing nothing still hands a per-thread stream's work on to the next thread.
            queue.ordered(op, [&raw].into_iter(), || queue.enqueue(op, |_| Ok(()))).map(|()| queue)
        };
        match join() {
            Ok(queue) => {
                let bytes = slice.num_bytes();
                // SAFETY: the slice gives up memory that it would have freed the same way, and the
                // lane has waited for its uses.
                let allocation = unsafe { Allocation::adopt(&queue.lane, slice.leak(), bytes) };
                Ok(Self::new(Memory::new(Storage::Cuda(allocation)), Layout::row_major(shape)))
            }
            Err(error) => Err(Rejected::new(error, slice)),
        }
    }

    /// Gives the memory to cudarc, with no copy, as a slice of `stream`, which waits for the work queued
    /// on the buffer so far. It is an error if the buffer is on another device, or if a
    /// [`Graph`](crate::Graph) holds it.
    pub fn into_cudarc(mut self, stream: &Arc<CudaStream>) -> Result<CudaSlice<T>, Rejected<Self>> {
        let (op, shape, on_gpu) =
            ("into_cudarc", self.shape().to_vec(), self.memory.on_gpu().is_some());
        let problem = if on_gpu { "is held by a graph" } else { "is on the CPU" }.into();
        let slice = match self.memory.on_gpu_alone() {
            // SAFETY: a buffer's memory is all valid elements, and this one goes away.
            Some(allocation) => unsafe { allocation.give_up(op, stream) },
            None => Err(Error::View { op, shape, problem }),
        };
        slice.map_err(|error| Rejected::new(error, self))
    }
}
