//! Copies and memsets.
//!
//! A copy to or from pinned memory is as late as any work. With pageable memory the driver reads
//! the source during the call and waits for a download, and cudarc's safe calls rely on that.

use std::sync::Arc;

use super::caller::{caller, count};
use super::state::{Handle, State, state};
use super::submit::{LEGACY, call_on_stream, drain};
use crate::Status;
use crate::error::{Result, bail};
use crate::queue::{Host, Work};

fn fill(to: u64, value: u8, size: usize, stream: Handle) -> Result {
    if size == 0 {
        return Ok(());
    }
    let mut state = state();
    state.allocation(to, size)?;
    state.submit(stream, Work::Fill { to, value, size })
}

fn copy(to: u64, from: u64, size: usize, stream: Handle) -> Result {
    if size == 0 {
        return Ok(());
    }
    let mut state = state();
    state.allocation(to, size).and(state.allocation(from, size))?;
    state.submit(stream, Work::Copy { to, from, size })
}

impl State {
    /// Checks both ends of a host copy, and says whether the host's end may be used late.
    fn host_end(
        &mut self,
        address: usize,
        device: u64,
        size: usize,
        stream: Handle,
    ) -> Result<(Host, bool)> {
        if address == 0 {
            bail!(InvalidValue, "a null host pointer");
        }
        self.allocation(device, size)?;
        let pinned = self.pinned(address, size).cloned();
        if pinned.is_none() {
            self.refuse_uncapturable(stream, "a copy with pageable memory")?;
        }
        count(|counts| counts.host_copies += 1);
        let late = pinned.is_some() || caller(|caller| caller.late_pageable_copies);
        Ok((Host { address, pinned }, late))
    }
}

/// # Safety
/// `from` must be readable for `size` bytes until the copy has read it.
unsafe fn upload(to: u64, from: *const u8, size: usize, stream: Handle) -> Result {
    if size == 0 {
        return Ok(());
    }
    let (host, late) = state().host_end(from as usize, to, size, stream)?;
    let work = if late {
        Work::Upload { to, from: host, size }
    } else {
        // SAFETY: the caller vouches for `from`.
        let bytes = unsafe { std::slice::from_raw_parts(from, size) };
        Work::UploadStaged { to, bytes: Arc::new(bytes.to_vec()) }
    };
    state().submit(stream, work)
}

/// # Safety
/// `to` must be writable for `size` bytes until the copy has run.
unsafe fn download(to: *mut u8, from: u64, size: usize, stream: Handle) -> Result {
    if size == 0 {
        return Ok(());
    }
    let mut state = state();
    let (to, late) = state.host_end(to as usize, from, size, stream)?;
    if !late {
        state.refuse_unsafe_call(BLOCKING_COPY)?;
    }
    state.submit(stream, Work::Download { to, from, size })?;
    drop(state);
    if late { Ok(()) } else { drain(stream, BLOCKING_COPY) }
}

const BLOCKING_COPY: &str = "a blocking copy";

#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8Async(to: u64, value: u8, size: usize, stream: Handle) -> Status {
    call_on_stream(c"cuMemsetD8Async", stream, |stream| fill(to, value, size, stream))
}

/// Like a device copy, it does not make the host wait.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8_v2(to: u64, value: u8, size: usize) -> Status {
    call_on_stream(c"cuMemsetD8", LEGACY, |stream| fill(to, value, size, stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, size: usize, stream: Handle) -> Status {
    call_on_stream(c"cuMemcpyDtoDAsync", stream, |stream| copy(to, from, size, stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyDtoD_v2(to: u64, from: u64, size: usize) -> Status {
    call_on_stream(c"cuMemcpyDtoD", LEGACY, |stream| copy(to, from, size, stream))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyPeerAsync(
    to: u64,
    _to_context: Handle,
    from: u64,
    _from_context: Handle,
    size: usize,
    stream: Handle,
) -> Status {
    call_on_stream(c"cuMemcpyPeerAsync", stream, |stream| copy(to, from, size, stream))
}

/// # Safety
/// `from` must be readable for `size` bytes until the copy has read it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyHtoDAsync_v2(
    to: u64,
    from: *const u8,
    size: usize,
    stream: Handle,
) -> Status {
    // SAFETY: the caller's promise.
    call_on_stream(c"cuMemcpyHtoDAsync", stream, |stream| unsafe { upload(to, from, size, stream) })
}

/// # Safety
/// `to` must be writable for `size` bytes until the copy has run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoHAsync_v2(
    to: *mut u8,
    from: u64,
    size: usize,
    stream: Handle,
) -> Status {
    // SAFETY: the caller's promise.
    call_on_stream(c"cuMemcpyDtoHAsync", stream, |stream| unsafe {
        download(to, from, size, stream)
    })
}

/// Runs a copy on the legacy stream, and waits for it.
fn blocking(name: &'static std::ffi::CStr, copy: impl FnOnce(Handle) -> Result) -> Status {
    call_on_stream(name, LEGACY, |stream| {
        state().refuse_unsafe_call(BLOCKING_COPY)?;
        copy(stream)?;
        drain(stream, BLOCKING_COPY)
    })
}

/// # Safety
/// `from` must be readable for `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const u8, size: usize) -> Status {
    // SAFETY: the caller's promise, and the copy runs within this call.
    blocking(c"cuMemcpyHtoD", |stream| unsafe { upload(to, from, size, stream) })
}

/// # Safety
/// `to` must be writable for `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, size: usize) -> Status {
    // SAFETY: the caller's promise, and the copy runs within this call.
    blocking(c"cuMemcpyDtoH", |stream| unsafe { download(to, from, size, stream) })
}
