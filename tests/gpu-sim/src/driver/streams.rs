//! Making streams, and waiting for them.

use std::ffi::c_uint;

use super::boundary::{Out, call_in_context, put};
use super::context::context_of;
use super::state::{Handle, state};
use super::submit::{Kind, PER_THREAD, Stream, call_on_stream, count_synchronization, drain};
use crate::Status;
use crate::error::bail;
use crate::queue::check_context;

const NON_BLOCKING: c_uint = 1;

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: c_uint) -> Status {
    call_in_context(c"cuStreamCreate", |device| {
        let kind = match flags {
            0 => Kind::Blocking,
            NON_BLOCKING => Kind::NonBlocking,
            _ => bail!(InvalidValue, "unknown stream flags {flags}"),
        };
        put(stream, state().streams.create(Stream::new(device, kind)))
    })
}

/// Runs what the stream still holds, since nothing else would.
#[unsafe(no_mangle)]
pub extern "C" fn cuStreamDestroy_v2(handle: Handle) -> Status {
    call_on_stream(c"cuStreamDestroy", handle, |stream| {
        if handle <= PER_THREAD {
            bail!(InvalidHandle, "a default stream cannot be destroyed");
        }
        let removed = {
            let mut state = state();
            state.abandon_capture(stream);
            state.streams.remove(stream)?
        };
        removed.queue.back().inspect(|last| last.finish());
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamSynchronize(stream: Handle) -> Status {
    call_on_stream(c"cuStreamSynchronize", stream, |stream| {
        count_synchronization();
        drain(stream, "a wait for a stream")
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamQuery(stream: Handle) -> Status {
    call_on_stream(c"cuStreamQuery", stream, |stream| {
        let mut state = state();
        state.refuse_in_capture(stream, "a query of a stream")?;
        let (last, device) = (state.predecessors(stream)?, state.streams.get(stream)?.device);
        drop(state);
        if last.iter().filter(|node| !node.poll()).count() > 0 {
            bail!(NotReady, "the stream has work to do");
        }
        check_context(device)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamGetCtx(stream: Handle, context: Out<Handle>) -> Status {
    call_on_stream(c"cuStreamGetCtx", stream, |stream| {
        put(context, context_of(state().streams.get(stream)?.device))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamGetId(stream: Handle, id: Out<u64>) -> Status {
    call_on_stream(c"cuStreamGetId", stream, |stream| put(id, stream as u64))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamGetFlags(stream: Handle, flags: Out<c_uint>) -> Status {
    call_on_stream(c"cuStreamGetFlags", stream, |stream| {
        let kind = state().streams.get(stream)?.kind;
        put(flags, if kind == Kind::NonBlocking { NON_BLOCKING } else { 0 })
    })
}
