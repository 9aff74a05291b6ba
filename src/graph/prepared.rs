//! Calls that can join a capture that the caller began.

use std::fmt;
use std::sync::Arc;

use cudarc::driver::CudaStream;

use super::tape::Recording;
use crate::cuda::{self, Script, failed};
use crate::{Result, Stream};

/// Calls that are ready to join the caller's own CUDA graph. See [`Stream::prepare`].
///
/// It keeps their buffers alive, and a workspace that nothing else uses.
#[must_use = "prepared calls do nothing until `join_capture`"]
pub struct Prepared {
    stream: Arc<CudaStream>,
    script: Script,
    _recording: Recording,
}

impl Stream {
    /// Does all that a CUDA capture forbids, ahead of one: validates `calls`, loads their modules and
    /// sizes a workspace. It runs none of them, and waits for the stream.
    ///
    /// The rules are those of [`capture`](Self::capture), except that cudarc's slices are allowed. It is
    /// an error on the CPU.
    pub fn prepare(&self, calls: impl FnOnce(&Stream) -> Result<()>) -> Result<Prepared> {
        let op = "prepare";
        let queue = self.queue(op)?;
        let recording = Recording::new(self, op, true, calls)?;
        let script = queue.rehearse(|queue| recording.try_each(|job| cuda::launch(queue, job)))?;
        // The graph may be launched on any stream.
        queue.joined(op, recording.owners(), || queue.synchronize(op))?;
        Ok(Prepared { stream: queue.lane.stream.clone(), script, _recording: recording })
    }
}

impl Prepared {
    /// Queues the calls on their stream, which the caller is capturing. They are only kernel launches
    /// and device copies.
    ///
    /// # Safety
    /// A CUDA graph keeps nothing alive and orders nothing. So until its last launch has finished,
    /// `self` and every slice or pointer that the calls used must stay alive. No launch may overlap
    /// another that holds these calls, nor other work that conflicts with them.
    pub unsafe fn join_capture(&self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.script.play(&self.stream) }.map_err(failed("join_capture"))
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").finish_non_exhaustive()
    }
}
