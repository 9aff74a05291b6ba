//! Launches that were noted down, and the CUDA graph that replays them.

use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUresult, CUstream, CUstreamCaptureMode};
use cudarc::driver::{CudaGraph, CudaStream, DriverError, result};

use super::{Allocation, DriverResult, Queue, failed, lock};
use crate::Result;

/// Queues one launch or copy on the stream given, whose context is current.
pub trait Step: Fn(CUstream) -> DriverResult<()> + Send + Sync + 'static {}
impl<F: Fn(CUstream) -> DriverResult<()> + Send + Sync + 'static> Step for F {}

#[derive(Default)]
pub struct Script {
    steps: Vec<Box<dyn Step>>,
    workspace: Vec<Arc<Allocation>>,
}

impl Script {
    pub fn push(&mut self, step: impl Step) {
        self.steps.push(Box::new(step));
    }

    pub fn keep(&mut self, allocation: &Arc<Allocation>) {
        self.workspace.push(allocation.clone());
    }

    /// # Safety
    /// Whenever the steps run, their arrays and `self` are alive, and nothing else uses them.
    pub unsafe fn play(&self, stream: &CudaStream) -> DriverResult<()> {
        stream.context().bind_to_thread()?;
        self.steps.iter().try_for_each(|step| step(stream.cu_stream()))
    }
}

pub struct Executable {
    /// The driver does not let two threads use a graph at once.
    graph: Mutex<CudaGraph>,
    _script: Script,
}

// SAFETY: any thread may use or destroy a graph, and the mutex lets one at a time.
unsafe impl Send for Executable {}
// SAFETY: as for `Send`.
unsafe impl Sync for Executable {}

impl Executable {
    /// Captures on a stream of its own: the queue's may be one that cannot be captured, and other
    /// threads may be using it.
    pub fn new(queue: &Queue, op: &'static str, script: Script) -> Result<Self> {
        let capture = || {
            let stream = queue.gpu.context.new_stream()?;
            stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
            // SAFETY: the steps run only through `launch`.
            let played = unsafe { script.play(&stream) };
            let graph = stream.end_capture(CUgraphInstantiate_flags(0));
            played.and(graph)?.ok_or(DriverError(CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED))
        };
        Ok(Self { graph: Mutex::new(capture().map_err(failed(op))?), _script: script })
    }

    /// # Safety
    /// `queue` is the one that it was made for. Its arrays are alive, and ordered with that queue.
    pub unsafe fn launch(&self, queue: &Queue, op: &'static str) -> Result<()> {
        let graph = lock(&self.graph);
        // SAFETY: the caller's promise. The workspace is freed in this stream's order.
        queue.enqueue(op, |stream| unsafe { result::graph::launch(graph.cu_graph_exec(), stream) })
    }
}
