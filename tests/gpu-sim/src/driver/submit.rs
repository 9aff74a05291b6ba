//! Puts work on a stream, behind whatever the driver's rules say that it follows.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::Arc;

use super::boundary::call_in_context;
use super::caller::{caller, count, this_thread};
use super::capture::Position;
use super::state::{Handle, State, state};
use crate::Status;
use crate::error::Result;
use crate::queue::{Lane, Node, Work, check_context};

pub const LEGACY: Handle = 1;
pub const PER_THREAD: Handle = 2;

/// A full queue makes the host wait, as the driver's does. That bounds the memory held.
const MAX_QUEUED: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Waits for every blocking stream, and they for it.
    Legacy,
    PerThread,
    Blocking,
    NonBlocking,
}

impl Kind {
    pub fn waits_for(self, other: Self) -> bool {
        let blocks = |kind| matches!(kind, Self::PerThread | Self::Blocking);
        (self == Self::Legacy && blocks(other)) || (blocks(self) && other == Self::Legacy)
    }
}

pub struct Stream {
    pub device: usize,
    pub kind: Kind,
    pub lane: Lane,
    pub queue: VecDeque<Arc<Node>>,
    pub capturing: Option<Position>,
}

impl Stream {
    pub fn new(device: usize, kind: Kind) -> Self {
        Self { device, kind, lane: Lane::unique(), queue: VecDeque::new(), capturing: None }
    }
}

/// Gives `body` the stream's own handle, also where `stream` names a default stream.
pub fn call_on_stream(
    name: &'static CStr,
    stream: Handle,
    body: impl FnOnce(Handle) -> Result,
) -> Status {
    call_in_context(name, |device| {
        let (stream, device) = state().resolve(device, stream)?;
        check_context(device)?;
        body(stream)?;
        let overflow = state().streams.get(stream).ok().and_then(|Stream { queue, .. }| {
            queue.len().checked_sub(MAX_QUEUED).map(|oldest| Arc::clone(&queue[oldest]))
        });
        overflow.inspect(|node| node.finish());
        Ok(())
    })
}

impl State {
    /// A stream's own handle, and its device.
    fn resolve(&mut self, current: usize, stream: Handle) -> Result<(Handle, usize)> {
        let (kind, owner) = match stream {
            0 | LEGACY => (Kind::Legacy, None),
            PER_THREAD => (Kind::PerThread, Some(this_thread())),
            _ => return Ok((stream, self.streams.get(stream)?.device)),
        };
        let create = || self.streams.create(Stream::new(current, kind));
        Ok((*self.default_streams.entry((current, owner)).or_insert_with(create), current))
    }

    /// What the stream's next node follows. The stream is not capturing.
    pub fn predecessors(&mut self, stream: Handle) -> Result<Vec<Arc<Node>>> {
        let &mut Stream { device, kind, lane, .. } = self.streams.get(stream)?;
        self.refuse_implicit_wait(stream)?;
        let followed = |other: &&mut Stream| {
            other.lane == lane || (other.device == device && kind.waits_for(other.kind))
        };
        Ok(self.streams.all().filter(followed).filter_map(|s| s.queue.back().cloned()).collect())
    }

    /// Queues work, or only a wait for `after`, on a stream that is not capturing.
    pub fn enqueue(
        &mut self,
        stream: Handle,
        mut after: Vec<Arc<Node>>,
        work: Option<Work>,
    ) -> Result<Arc<Node>> {
        after.append(&mut self.predecessors(stream)?);
        let Stream { device, lane, queue, .. } = self.streams.get(stream)?;
        let node = new_node(*device, *lane, after, work)?;
        queue.drain(..queue.partition_point(|node| node.is_finished()));
        queue.push_back(Arc::clone(&node));
        Ok(node)
    }

    /// Queues the work, or adds it to the stream's capture.
    pub fn submit(&mut self, stream: Handle, work: Work) -> Result {
        if self.is_capturing(stream)? {
            return self.capture_work(stream, work);
        }
        self.enqueue(stream, Vec::new(), Some(work)).map(drop)
    }
}

pub fn new_node(
    device: usize,
    lane: Lane,
    after: Vec<Arc<Node>>,
    work: Option<Work>,
) -> Result<Arc<Node>> {
    caller(|caller| {
        let is_launch = matches!(work, Some(Work::Launch(_)));
        let task = work.map(|work| caller.task(device, work)).transpose()?;
        let node = Node::new(lane, after, task);
        if is_launch {
            caller.note_launch(&node);
        }
        Ok(node)
    })
}

/// Runs all that the stream holds. `what` is the reason, in case a capture forbids it.
pub fn drain(stream: Handle, what: &str) -> Result {
    let mut state = state();
    state.refuse_in_capture(stream, what)?;
    let end = state.enqueue(stream, Vec::new(), None)?;
    let device = state.streams.get(stream)?.device;
    drop(state);
    end.finish();
    check_context(device)
}

pub fn count_synchronization() {
    count(|counts| counts.synchronizations += 1);
}
