//! Stream capture, and the calls that it forbids.

use std::collections::BTreeSet;
use std::ffi::{c_uint, c_void};

use super::boundary::{Out, call_initialized, put, put_if_wanted};
use super::caller::{ThreadId, caller, this_thread};
use super::graphs::{Graph, Step};
use super::state::{Handle, State, state};
use super::submit::{Kind, Stream, call_on_stream};
use crate::Status;
use crate::error::{Error, Result, bail, error};
use crate::queue::Work;

/// `CUstreamCaptureMode`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Mode {
    #[default]
    Global,
    ThreadLocal,
    Relaxed,
}

impl Mode {
    fn from_code(code: c_uint) -> Result<Self> {
        let mode = [Self::Global, Self::ThreadLocal, Self::Relaxed].get(code as usize).copied();
        mode.ok_or_else(|| error!(InvalidValue, "unknown capture mode {code}"))
    }
}

pub(super) struct Capture {
    origin: Handle,
    thread: ThreadId,
    mode: Mode,
    invalidated: bool,
    graph: Graph,
}

/// A place in a capture: the steps that whatever comes next follows.
#[derive(Clone)]
pub(super) struct Position {
    capture: Handle,
    after: BTreeSet<usize>,
}

impl State {
    /// Fails if the stream's capture has been invalidated.
    pub(super) fn capture_position(&mut self, stream: Handle) -> Result<Option<Position>> {
        let Some(position) = self.streams.get(stream)?.capturing.clone() else { return Ok(None) };
        if self.captures.get(position.capture)?.invalidated {
            bail!(CaptureInvalidated, "an earlier call invalidated the stream's capture");
        }
        Ok(Some(position))
    }

    pub(super) fn is_capturing(&mut self, stream: Handle) -> Result<bool> {
        Ok(self.capture_position(stream)?.is_some())
    }

    pub(super) fn capture_work(&mut self, stream: Handle, work: Work) -> Result {
        if let Some(Position { capture, after }) = &mut self.streams.get(stream)?.capturing {
            let steps = &mut self.captures.get(*capture)?.graph.steps;
            let after = std::mem::replace(after, BTreeSet::from([steps.len()]));
            steps.push(Step { branch: stream, after, work });
        }
        Ok(())
    }

    /// Forks the capture into the stream, or joins a fork.
    pub(super) fn wait_in_capture(&mut self, stream: Handle, mut event: Position) -> Result {
        match self.captures.get(event.capture).map(|capture| capture.invalidated) {
            Err(_) => bail!(InvalidValue, "the event was recorded in a capture that has ended"),
            Ok(true) => bail!(CaptureInvalidated, "the event's capture has been invalidated"),
            Ok(false) => {}
        }
        if self.streams.get(stream)?.kind == Kind::Legacy {
            self.invalidate(event.capture);
            bail!(CaptureImplicit, "the legacy stream cannot join a capture");
        }
        if let Some(mut own) = self.capture_position(stream)? {
            if own.capture != event.capture {
                self.invalidate(own.capture);
                self.invalidate(event.capture);
                bail!(CaptureMerge, "the event belongs to another capture");
            }
            event.after.append(&mut own.after);
        }
        self.streams.get(stream)?.capturing = Some(event);
        Ok(())
    }

    fn invalidate(&mut self, capture: Handle) {
        if let Ok(capture) = self.captures.get(capture) {
            capture.invalidated = true;
        }
    }

    /// Invalidates the captures of the chosen streams, and says whether there were any.
    fn invalidate_streams(&mut self, chosen: impl Fn(&Stream) -> bool) -> bool {
        let streams = self.streams.all().filter(|stream| chosen(stream));
        let captures: Vec<_> =
            streams.filter_map(|stream| Some(stream.capturing.as_ref()?.capture)).collect();
        captures.iter().for_each(|&capture| self.invalidate(capture));
        !captures.is_empty()
    }

    /// Invalidates the stream's capture with `refusal`, if it has one.
    fn refuse_if_capturing(&mut self, stream: Handle, refusal: impl Fn() -> Error) -> Result {
        let Some(position) = self.capture_position(stream)? else { return Ok(()) };
        self.invalidate(position.capture);
        Err(refusal())
    }

    pub(super) fn refuse_uncaptured_wait(&mut self, stream: Handle) -> Result {
        self.refuse_if_capturing(stream, || {
            error!(CaptureIsolation, "a capturing stream waits for an event outside its capture")
        })
    }

    /// For work that a graph cannot hold.
    pub(super) fn refuse_uncapturable(&mut self, stream: Handle, what: &str) -> Result {
        self.refuse_if_capturing(stream, || error!(CaptureUnsupported, "{what} cannot be captured"))
    }

    /// For a call that cannot be captured, and that is also unsafe beside another stream's capture.
    pub(super) fn refuse_in_capture(&mut self, stream: Handle, what: &str) -> Result {
        self.refuse_uncapturable(stream, what)?;
        self.refuse_unsafe_call(what)
    }

    /// For the calls that the driver terms potentially unsafe, which the modes govern.
    pub(super) fn refuse_unsafe_call(&mut self, what: &str) -> Result {
        let (thread, mode) = caller(|caller| (caller.id, caller.capture_mode));
        let forbids = |capture: &&mut Capture| match (mode, capture.mode) {
            (Mode::Relaxed, _) | (_, Mode::Relaxed) => false,
            (Mode::Global, Mode::Global) => true,
            _ => capture.thread == thread,
        };
        let mut outcome = Ok(());
        for capture in self.captures.all().filter(forbids) {
            capture.invalidated = true;
            outcome = Err(error!(CaptureUnsupported, "{what} is forbidden during this capture"));
        }
        outcome
    }

    /// The legacy stream would wait for a blocking stream that is capturing.
    pub(super) fn refuse_implicit_wait(&mut self, stream: Handle) -> Result {
        let &mut Stream { device, kind, .. } = self.streams.get(stream)?;
        if self.invalidate_streams(|other| other.device == device && kind.waits_for(other.kind)) {
            bail!(CaptureImplicit, "the legacy stream is used while a blocking stream captures");
        }
        Ok(())
    }

    pub(super) fn refuse_context_wait(&mut self, device: usize) -> Result {
        if self.invalidate_streams(|stream| stream.device == device) {
            bail!(CaptureUnsupported, "a wait for a context in which a stream is capturing");
        }
        Ok(())
    }

    pub(super) fn refuse_captured_event(&mut self, event: &Position) -> Error {
        self.invalidate(event.capture);
        error!(CapturedEvent, "the host looks at an event that was recorded in a capture")
    }

    /// For a stream that is being destroyed.
    pub(super) fn abandon_capture(&mut self, stream: Handle) {
        if let Ok(Stream { capturing: Some(Position { capture, .. }), .. }) =
            self.streams.get(stream)
        {
            let handle = *capture;
            if self.captures.get(handle).is_ok_and(|capture| capture.origin == stream) {
                drop(self.end_capture(handle));
            }
        }
    }

    fn end_capture(&mut self, capture: Handle) -> Result<Capture> {
        for stream in self.streams.all() {
            stream.capturing.take_if(|position| position.capture == capture);
        }
        self.captures.remove(capture)
    }

    /// `CUstreamCaptureStatus`, and the capture's handle.
    fn capture_status(&mut self, stream: Handle) -> Result<(c_uint, Handle)> {
        let &mut Stream { device, kind, ref capturing, .. } = self.streams.get(stream)?;
        if let &Some(Position { capture, .. }) = capturing {
            return Ok((1 + c_uint::from(self.captures.get(capture)?.invalidated), capture));
        }
        let mut others = self.streams.all().filter(|other| other.capturing.is_some());
        if others.any(|other| other.device == device && kind.waits_for(other.kind)) {
            bail!(CaptureImplicit, "the legacy stream is queried while a blocking stream captures");
        }
        Ok((0, 0))
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamBeginCapture_v2(stream: Handle, mode: c_uint) -> Status {
    call_on_stream(c"cuStreamBeginCapture", stream, |origin| {
        let (mode, thread) = (Mode::from_code(mode)?, this_thread());
        let State { streams, captures, .. } = &mut *state();
        let stream = streams.get(origin)?;
        if stream.kind == Kind::Legacy {
            bail!(CaptureUnsupported, "the legacy stream cannot capture");
        }
        if stream.capturing.is_some() {
            bail!(IllegalState, "the stream is capturing already");
        }
        let graph = Graph { device: stream.device, steps: Vec::new() };
        let capture = captures.create(Capture { origin, thread, mode, invalidated: false, graph });
        stream.capturing = Some(Position { capture, after: BTreeSet::new() });
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamBeginCapture(stream: Handle) -> Status {
    cuStreamBeginCapture_v2(stream, Mode::Global as c_uint)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamEndCapture(stream: Handle, mut graph: Out<Handle>) -> Status {
    call_on_stream(c"cuStreamEndCapture", stream, |stream| {
        put(graph.as_deref_mut(), 0)?;
        let mut state = state();
        let Some(end) = state.streams.get(stream)?.capturing.clone() else {
            bail!(IllegalState, "the stream is not capturing");
        };
        let capture = state.captures.get(end.capture)?;
        if capture.origin != stream {
            capture.invalidated = true;
            bail!(CaptureUnmatched, "the capture began on another stream");
        }
        let capture = state.end_capture(end.capture)?;
        if capture.mode != Mode::Relaxed && capture.thread != this_thread() {
            bail!(CaptureWrongThread, "the capture began on another thread");
        }
        if capture.invalidated {
            bail!(CaptureInvalidated, "an earlier call invalidated the capture");
        }
        if !capture.graph.leaves().is_subset(&end.after) {
            bail!(CaptureUnjoined, "a forked stream has work that the origin does not wait for");
        }
        put(graph, state.graphs.create(capture.graph))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<c_uint>) -> Status {
    call_on_stream(c"cuStreamIsCapturing", stream, |stream| {
        put(status, state().capture_status(stream)?.0)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamGetCaptureInfo(
    stream: Handle,
    status: Out<c_uint>,
    id: Out<u64>,
) -> Status {
    cuStreamGetCaptureInfo_v2(stream, status, id, None, None, None)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamGetCaptureInfo_v2(
    stream: Handle,
    status: Out<c_uint>,
    id: Out<u64>,
    graph: Out<Handle>,
    nodes: Out<*const c_void>,
    node_count: Out<usize>,
) -> Status {
    cuStreamGetCaptureInfo_v3(stream, status, id, graph, nodes, None, node_count)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuStreamGetCaptureInfo_v3(
    stream: Handle,
    status: Out<c_uint>,
    id: Out<u64>,
    graph: Out<Handle>,
    nodes: Out<*const c_void>,
    edges: Out<*const c_void>,
    node_count: Out<usize>,
) -> Status {
    call_on_stream(c"cuStreamGetCaptureInfo", stream, |stream| {
        if graph.is_some() || nodes.is_some() || edges.is_some() || node_count.is_some() {
            bail!(NotSupported, "only a capture's status and id are known");
        }
        let (found, capture) = state().capture_status(stream)?;
        put_if_wanted(id, capture as u64);
        put(status, found)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuThreadExchangeStreamCaptureMode(mode: Option<&mut c_uint>) -> Status {
    call_initialized(c"cuThreadExchangeStreamCaptureMode", || {
        let mode = mode.ok_or_else(|| error!(InvalidValue, "a null mode"))?;
        let new = Mode::from_code(*mode)?;
        *mode = caller(|caller| std::mem::replace(&mut caller.capture_mode, new)) as c_uint;
        Ok(())
    })
}
