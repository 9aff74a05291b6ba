//! Events.

use std::ffi::c_uint;
use std::sync::Arc;

use super::boundary::{Out, call_in_context, put};
use super::capture::Position;
use super::state::{Handle, state};
use super::submit::{call_on_stream, count_synchronization};
use crate::Status;
use crate::error::{Result, bail};
use crate::queue::{Node, check_context};

const BLOCKING_SYNC: c_uint = 1;
const DISABLE_TIMING: c_uint = 2;

#[derive(Clone)]
enum Record {
    Never,
    Queued(Arc<Node>),
    Captured(Position),
}

#[derive(Clone)]
pub(super) struct Event {
    device: usize,
    timed: bool,
    record: Record,
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventCreate(event: Out<Handle>, flags: c_uint) -> Status {
    call_in_context(c"cuEventCreate", |device| {
        if flags & !(BLOCKING_SYNC | DISABLE_TIMING) != 0 {
            bail!(InvalidValue, "unknown event flags {flags}");
        }
        let timed = flags & DISABLE_TIMING == 0;
        put(event, state().events.create(Event { device, timed, record: Record::Never }))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventDestroy_v2(event: Handle) -> Status {
    call_in_context(c"cuEventDestroy", |_| state().events.remove(event).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> Status {
    call_on_stream(c"cuEventRecord", stream, |stream| {
        let mut state = state();
        if state.events.get(event)?.device != state.streams.get(stream)?.device {
            bail!(InvalidHandle, "the event and the stream belong to different contexts");
        }
        let record = match state.capture_position(stream)? {
            Some(position) => Record::Captured(position),
            None => Record::Queued(state.enqueue(stream, Vec::new(), None)?),
        };
        state.events.get(event)?.record = record;
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint) -> Status {
    call_on_stream(c"cuStreamWaitEvent", stream, |stream| {
        if flags != 0 {
            bail!(InvalidValue, "unknown wait flags {flags}");
        }
        let mut state = state();
        match state.events.get(event)?.record.clone() {
            Record::Never => Ok(()),
            Record::Captured(position) => state.wait_in_capture(stream, position),
            Record::Queued(node) => {
                state.refuse_uncaptured_wait(stream)?;
                state.enqueue(stream, vec![node], None).map(drop)
            }
        }
    })
}

/// The event's place in a stream, if it has one, for the host to look at.
fn observed(event: Handle) -> Result<(Event, Option<Arc<Node>>)> {
    let mut state = state();
    let event = state.events.get(event)?.clone();
    let node = match &event.record {
        Record::Never => None,
        Record::Queued(node) => Some(Arc::clone(node)),
        Record::Captured(position) => return Err(state.refuse_captured_event(position)),
    };
    state.refuse_unsafe_call("a look at an event")?;
    Ok((event, node))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventSynchronize(event: Handle) -> Status {
    call_in_context(c"cuEventSynchronize", |_| {
        count_synchronization();
        let (event, node) = observed(event)?;
        node.inspect(|node| node.finish());
        check_context(event.device)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventQuery(event: Handle) -> Status {
    call_in_context(c"cuEventQuery", |_| match observed(event)? {
        (_, Some(node)) if !node.poll() => bail!(NotReady, "the event has not happened"),
        (event, _) => check_context(event.device),
    })
}

/// Measures the simulator, by the host's clock.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> Status {
    let time = |event| match observed(event)? {
        (Event { timed: true, .. }, Some(node)) => Ok(node.finish_time()),
        _ => bail!(InvalidHandle, "an event has not been recorded with timing"),
    };
    call_in_context(c"cuEventElapsedTime", |_| match (time(start)?, time(end)?) {
        (Some(start), Some(end)) => put(milliseconds, (end - start).as_secs_f32() * 1e3),
        _ => bail!(NotReady, "an event has not happened"),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventElapsedTime_v2(
    milliseconds: Out<f32>,
    start: Handle,
    end: Handle,
) -> Status {
    cuEventElapsedTime(milliseconds, start, end)
}
