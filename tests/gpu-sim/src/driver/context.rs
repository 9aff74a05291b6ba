//! Contexts. Each device has its primary one and no other.

use std::ffi::c_int;

use super::boundary::{Out, call_in_context, call_initialized, current_device, put, put_if_wanted};
use super::caller::caller;
use super::device::call_on_device;
use super::settings::settings;
use super::state::{Handle, state};
use super::submit::count_synchronization;
use crate::Status;
use crate::error::{Result, bail, error};
use crate::queue::check_context;

const FIRST_CONTEXT: Handle = 0xC0;

pub(super) fn context_of(device: usize) -> Handle {
    FIRST_CONTEXT + device
}

fn device_of(context: Handle) -> Result<usize> {
    let device = context.wrapping_sub(FIRST_CONTEXT);
    if device >= settings()?.devices {
        bail!(InvalidContext, "{context:#x} is not a context");
    }
    Ok(device)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: c_int) -> Status {
    call_on_device(c"cuDevicePrimaryCtxRetain", device, |device| {
        put(context, context_of(device))?;
        *state().retains.entry(device).or_default() += 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> Status {
    call_on_device(c"cuDevicePrimaryCtxRelease", device, |device| {
        let mut state = state();
        let retains = state.retains.entry(device).or_default();
        *retains = retains
            .checked_sub(1)
            .ok_or_else(|| error!(InvalidContext, "the context is not retained"))?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Status {
    call_initialized(c"cuCtxGetCurrent", || {
        put(context, caller(|caller| caller.contexts.last().copied()).map_or(0, context_of))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: Handle) -> Status {
    call_initialized(c"cuCtxSetCurrent", || {
        let device = (context != 0).then(|| device_of(context)).transpose()?;
        caller(|caller| {
            caller.contexts.pop();
            caller.contexts.extend(device);
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Status {
    call_initialized(c"cuCtxPushCurrent", || {
        device_of(context).map(|device| caller(|caller| caller.contexts.push(device)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Status {
    call_initialized(c"cuCtxPopCurrent", || {
        let popped = caller(|caller| caller.contexts.pop());
        let device = popped.ok_or_else(|| error!(InvalidContext, "this thread has no context"))?;
        put_if_wanted(context, context_of(device));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetDevice(device: Out<c_int>) -> Status {
    call_initialized(c"cuCtxGetDevice", || put(device, current_device()? as c_int))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> Status {
    call_in_context(c"cuCtxSynchronize", |device| {
        count_synchronization();
        let mut state = state();
        state.refuse_context_wait(device)?;
        let streams = state.streams.all().filter(|stream| stream.device == device);
        let last: Vec<_> = streams.filter_map(|stream| stream.queue.back().cloned()).collect();
        drop(state);
        last.iter().for_each(|node| node.finish());
        check_context(device)
    })
}
