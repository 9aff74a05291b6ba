//! Allocating memory, and asking about it.

use std::ffi::{c_uint, c_void};
use std::sync::Arc;

use super::boundary::{Out, call_in_context, call_initialized, put, put_if_wanted};
use super::caller::count;
use super::settings::settings;
use super::state::{Handle, State, state};
use super::submit::{call_on_stream, new_node};
use crate::Status;
use crate::error::{Result, bail, error};
use crate::memory::{Allocation, MAX_SIZE, Pinned};
use crate::queue::{Lane, Work, check_context};

impl State {
    fn reserve(&mut self, device: usize, size: usize) -> Result<Arc<Allocation>> {
        let used = self.used_bytes.entry(device).or_default();
        if size > settings()?.memory_bytes - *used || size >= MAX_SIZE {
            bail!(OutOfMemory, "no room for {size} bytes with {used} in use");
        }
        *used += size;
        count(|counts| {
            counts.allocations += 1;
            counts.allocated_bytes += size as u64;
        });
        let allocation = Allocation::reserve(device, size);
        self.allocations.insert(allocation.base as Handle, Arc::clone(&allocation));
        Ok(allocation)
    }

    fn give_back(&mut self, address: u64) -> Result<Arc<Allocation>> {
        let allocation = self.allocations.remove(address as Handle).map_err(|_| {
            error!(InvalidValue, "{address:#x} is not the start of a live allocation")
        })?;
        *self.used_bytes.entry(allocation.device).or_default() -= allocation.size;
        Ok(allocation)
    }

    /// The allocation that holds the `size` bytes at `address`.
    pub(super) fn allocation(&self, address: u64, size: usize) -> Result<&Allocation> {
        match self.allocations.at_or_before(address as Handle) {
            Some(found) if holds(found.size, (address - found.base) as usize, size) => Ok(found),
            _ => bail!(InvalidValue, "{size} bytes at {address:#x} are not in a live allocation"),
        }
    }

    pub(super) fn pinned(&self, address: usize, size: usize) -> Option<&Arc<Pinned>> {
        let found = self.pinned.at_or_before(address);
        found.filter(|found| holds(found.size, address - found.address, size))
    }

    fn check_stream_ordered(&mut self, stream: Handle, what: &str) -> Result {
        if !settings()?.async_alloc {
            bail!(NotSupported, "the device has no memory pools");
        }
        self.refuse_in_capture(stream, what)?;
        self.refuse_implicit_wait(stream)
    }
}

fn holds(length: usize, offset: usize, size: usize) -> bool {
    offset.checked_add(size).is_some_and(|end| end <= length)
}

/// Waits for no stream, which the driver does not promise to do either.
fn run_now(device: usize, work: Work) -> Result {
    new_node(device, Lane::unique(), Vec::new(), Some(work))?.finish();
    check_context(device)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAllocAsync(address: Out<u64>, size: usize, stream: Handle) -> Status {
    call_on_stream(c"cuMemAllocAsync", stream, |stream| {
        let mut state = state();
        state.check_stream_ordered(stream, "an allocation")?;
        if size == 0 {
            return put(address, 0);
        }
        let device = state.streams.get(stream)?.device;
        let allocation = state.reserve(device, size)?;
        put(address, allocation.base)?;
        state.submit(stream, Work::Allocate(allocation))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> Status {
    call_in_context(c"cuMemAlloc", |device| {
        state().refuse_unsafe_call("an allocation")?;
        if size == 0 {
            bail!(InvalidValue, "an allocation of 0 bytes");
        }
        let allocation = state().reserve(device, size)?;
        put(address, allocation.base)?;
        run_now(device, Work::Allocate(allocation))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Status {
    call_on_stream(c"cuMemFreeAsync", stream, |stream| {
        let mut state = state();
        state.check_stream_ordered(stream, "a free")?;
        if address == 0 {
            return Ok(());
        }
        let allocation = state.give_back(address)?;
        state.submit(stream, Work::Free(allocation))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: u64) -> Status {
    call_in_context(c"cuMemFree", |device| {
        state().refuse_unsafe_call("a free")?;
        if address == 0 {
            return Ok(());
        }
        let allocation = state().give_back(address)?;
        run_now(device, Work::Free(allocation))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostAlloc(address: Out<Handle>, size: usize, _flags: c_uint) -> Status {
    call_in_context(c"cuMemHostAlloc", |_| {
        state().refuse_unsafe_call("a host allocation")?;
        let pinned = Pinned::new(size)?;
        put(address, pinned.address)?;
        state().pinned.insert(pinned.address, Arc::new(pinned));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeHost(address: Handle) -> Status {
    call_in_context(c"cuMemFreeHost", |_| {
        let mut state = state();
        state.refuse_unsafe_call("a host free")?;
        state.pinned.remove(address).map(|pinned| pinned.free())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Status {
    call_in_context(c"cuMemGetInfo", |device| {
        let capacity = settings()?.memory_bytes;
        put(free, capacity - *state().used_bytes.entry(device).or_default())?;
        put(total, capacity)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemGetAddressRange_v2(
    base: Out<u64>,
    size: Out<usize>,
    address: u64,
) -> Status {
    call_in_context(c"cuMemGetAddressRange", |_| {
        let state = state();
        let found = state.allocation(address, 1).map_err(|error| error!(NotFound, "{error}"))?;
        put_if_wanted(base, found.base);
        put_if_wanted(size, found.size);
        Ok(())
    })
}

/// # Safety
/// `value` must be null or have room for the attribute's type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuPointerGetAttribute(
    value: *mut c_void,
    attribute: c_uint,
    address: u64,
) -> Status {
    const MEMORY_TYPE: c_uint = 2;
    const IS_MANAGED: c_uint = 8;
    const DEVICE_ORDINAL: c_uint = 9;
    const RANGE_START: c_uint = 11;
    const RANGE_SIZE: c_uint = 12;
    const HOST_MEMORY: u32 = 1;
    const DEVICE_MEMORY: u32 = 2;
    call_initialized(c"cuPointerGetAttribute", || {
        let state = state();
        let (kind, device, start, size) = match state.pinned(address as usize, 1) {
            Some(found) => (HOST_MEMORY, 0, found.address as u64, found.size),
            None => {
                let found = state.allocation(address, 1)?;
                (DEVICE_MEMORY, found.device, found.base, found.size)
            }
        };
        let answer: &[u8] = match attribute {
            _ if value.is_null() => bail!(InvalidValue, "a null output pointer"),
            MEMORY_TYPE => &kind.to_ne_bytes(),
            IS_MANAGED => &0u32.to_ne_bytes(),
            DEVICE_ORDINAL => &(device as u32).to_ne_bytes(),
            RANGE_START => &start.to_ne_bytes(),
            RANGE_SIZE => &size.to_ne_bytes(),
            _ => bail!(InvalidValue, "unknown pointer attribute {attribute}"),
        };
        // SAFETY: the answer has the size of the attribute's type, for which the caller vouches.
        unsafe { value.cast::<u8>().copy_from_nonoverlapping(answer.as_ptr(), answer.len()) };
        Ok(())
    })
}
