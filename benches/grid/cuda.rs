//! What the benchmark needs from the CUDA driver: events, a plain copy and pinned memory.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use cudarc::driver::sys::{self, CUdeviceptr, CUevent, CUevent_flags, CUresult};
use cudarc::driver::{CudaEvent, CudaStream, result};

use crate::clock::Sample;

type ElapsedTime = unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult;

pub struct Events {
    stream: Arc<CudaStream>,
    start: CudaEvent,
    end: CudaEvent,
    elapsed: ElapsedTime,
}

impl Events {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        let event = || stream.context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        // cudarc's `elapsed_ms` may call the second name, which drivers before 12.8 lack.
        // SAFETY: both have this signature in cuda.h, and the driver stays loaded.
        let elapsed = unsafe {
            let find = |name: &[u8]| sys::culib().get::<ElapsedTime>(name);
            *find(b"cuEventElapsedTime").or_else(|_| find(b"cuEventElapsedTime_v2"))?
        };
        Ok(Self { stream: stream.clone(), start: event()?, end: event()?, elapsed })
    }

    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Sample> {
        self.stream.synchronize()?;
        self.start.record(&self.stream)?;
        let start = Instant::now();
        work()?;
        self.end.record(&self.stream)?;
        self.stream.synchronize()?;
        let (wall, mut milliseconds) = (start.elapsed().as_secs_f64(), 0.0);
        // SAFETY: both events are alive and complete.
        unsafe { (self.elapsed)(&mut milliseconds, self.start.cu_event(), self.end.cu_event()) }
            .result()?;
        Ok(Sample { seconds: f64::from(milliseconds) / 1e3, wall })
    }
}

/// Copies between pairs of blocks in turn. cudarc's slices would add events to every copy.
pub struct DeviceCopy {
    stream: Arc<CudaStream>,
    start: CUdeviceptr,
    bytes: usize,
    /// From one block to the next.
    pitch: usize,
    pairs: usize,
    next: usize,
}

impl DeviceCopy {
    pub fn new(stream: &Arc<CudaStream>, bytes: usize, pairs: usize) -> Result<Self> {
        stream.context().bind_to_thread()?;
        let pitch = bytes.next_multiple_of(512);
        // SAFETY: the context is current.
        let start = unsafe { result::malloc_sync(2 * pairs * pitch)? };
        let copy = Self { stream: stream.clone(), start, bytes, pitch, pairs, next: 0 };
        // SAFETY: these are the bytes just allocated.
        unsafe { result::memset_d8_async(start, 0x5A, 2 * pairs * pitch, stream.cu_stream())? };
        Ok(copy)
    }

    pub fn call(&mut self) -> Result<()> {
        let from = self.start + (2 * self.next * self.pitch) as u64;
        self.next = (self.next + 1) % self.pairs;
        let to = from + self.pitch as u64;
        // SAFETY: both blocks lie in the allocation.
        Ok(unsafe { result::memcpy_dtod_async(to, from, self.bytes, self.stream.cu_stream()) }?)
    }
}

impl Drop for DeviceCopy {
    fn drop(&mut self) {
        // SAFETY: the copies are done.
        let freed =
            self.stream.synchronize().and_then(|()| unsafe { result::free_sync(self.start) });
        self.stream.context().record_err(freed);
    }
}

/// Lends `work` page-locked memory. cudarc's own is write-combined, so the host reads it slowly.
pub fn with_pinned<R>(
    stream: &CudaStream,
    count: usize,
    work: impl FnOnce(&mut [f32]) -> Result<R>,
) -> Result<R> {
    stream.context().bind_to_thread()?;
    // SAFETY: the memory is initialized before it is lent, and freed after.
    unsafe {
        let start = result::malloc_host(count * size_of::<f32>(), 0)?;
        start.cast::<f32>().write_bytes(0, count);
        let returned = work(std::slice::from_raw_parts_mut(start.cast(), count));
        result::free_host(start)?;
        returned
    }
}
