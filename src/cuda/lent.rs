//! Borrowed GPU memory. Its uses count as uses on its owner's stream.

use std::marker::PhantomData;
use std::mem;
use std::ptr::NonNull;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceSlice,
};

use super::lane::{Lane, Timeline};

/// cudarc's memory, whose events remember its last read and its last write.
pub trait Tracked {
    fn home(&self) -> &CudaStream;
    fn record_read(&self);
    fn record_write(&mut self) {}
}

macro_rules! tracked {
    ($($memory:ty $(: $device_ptr_mut:ident)?),*) => {$(
        impl<T> Tracked for $memory {
            fn home(&self) -> &CudaStream {
                self.stream()
            }
            fn record_read(&self) {
                drop(self.device_ptr(self.stream()));
            }
            $(fn record_write(&mut self) {
                let stream = self.stream().clone();
                drop(self.$device_ptr_mut(&stream));
            })?
        }
    )*};
}
tracked!(CudaSlice<T>: device_ptr_mut, CudaViewMut<'_, T>: device_ptr_mut, CudaView<'_, T>);

#[derive(Clone, Copy)]
pub enum Lent<'a> {
    /// From an exclusive borrow, if it is ever written.
    Cudarc(NonNull<dyn Tracked + 'a>, PhantomData<&'a ()>),
    Raw(&'a Arc<Lane>),
}

impl<'a> Lent<'a> {
    /// Asking for the address makes the memory's stream wait for its events, which the borrow then
    /// keeps from changing. The guard would record a use that has not been queued yet.
    pub fn shared<T>(memory: &'a (impl Tracked + DevicePtr<T>)) -> (Self, CUdeviceptr) {
        let (address, guard) = memory.device_ptr(memory.stream());
        mem::forget(guard);
        (Self::Cudarc(NonNull::from(memory as &dyn Tracked), PhantomData), address)
    }

    /// See `shared`.
    pub fn exclusive<T>(memory: &'a mut (impl Tracked + DevicePtrMut<T>)) -> (Self, CUdeviceptr) {
        let stream = memory.stream().clone();
        let (address, guard) = memory.device_ptr_mut(&stream);
        mem::forget(guard);
        (Self::Cudarc(NonNull::from(memory as &mut dyn Tracked), PhantomData), address)
    }

    pub fn timeline(&self) -> Timeline<'_> {
        match self {
            // SAFETY: it is borrowed for 'a, and only `record_use` takes it mutably.
            Self::Cudarc(memory, _) => Timeline::of(unsafe { memory.as_ref() }.home()),
            Self::Raw(lane) => lane.timeline(),
        }
    }

    /// Tells cudarc of the work queued so far. A failure waits in the memory's context.
    ///
    /// # Safety
    /// If `written`, it came from `exclusive`, and no `timeline` of it is alive.
    pub unsafe fn record_use(&self, written: bool) {
        if let Self::Cudarc(mut memory, _) = *self {
            // SAFETY: the caller's promise.
            unsafe {
                if written { memory.as_mut().record_write() } else { memory.as_ref().record_read() }
            }
        }
    }
}
