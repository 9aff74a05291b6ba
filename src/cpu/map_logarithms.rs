//! Takes the logarithms of a broadcast argument of `xlogy` and its kin once, ahead of the op.

use smallvec::SmallVec;

use super::map;
use super::map_loop::ARGUMENT;
use super::memory::HostMemory;
use crate::Result;
use crate::array::{Home, RawView};
use crate::job::{Job, MapOptions, Slot};
use crate::kind::{DType, MAP_INPUTS, MapOp};
use crate::shape::Layout;

/// With fewer elements, a second job costs more than it saves.
const MIN_ELEMENTS: usize = 2048;
/// So many logarithms may always be kept. More must be a small share of the operands' memory.
const FEW_LOGARITHMS: usize = 1 << 17;

pub struct Logarithms {
    memory: HostMemory,
    dtype: DType,
    layout: Layout,
}

impl Logarithms {
    /// In `dtype`, which the op computes in. `None` if the argument repeats too little.
    ///
    /// # Safety
    /// As for [`super::run`].
    pub unsafe fn of(job: Job, op: MapOp, dtype: DType) -> Result<Option<Self>> {
        let elements: usize = job.shape.iter().product();
        let mut distinct = job.input(ARGUMENT).expect("a logarithm has an argument").clone();
        let Layout { shape, strides } = &mut distinct.layout;
        shape
            .iter_mut()
            .zip(strides)
            .filter(|(_, stride)| **stride == 0)
            .for_each(|(size, _)| *size = 1);
        let (shape, count) = (distinct.shape(), distinct.layout.len());
        if elements < MIN_ELEMENTS || count > (elements / 4).min(FEW_LOGARITHMS).max(elements / 64)
        {
            return Ok(None);
        }

        let memory = HostMemory::new(job.op, count * dtype.size())?;
        let logarithms =
            Self { memory, dtype, layout: Layout::dense(shape, distinct.layout.memory_order()) };
        let one = if dtype == DType::F32 { RawView::scalar(1_f32) } else { RawView::scalar(1_f64) };
        let (inputs, outputs) = (&[Some(&one), Some(&distinct)], &[Some(&logarithms.view())]);
        let forward = if matches!(op, MapOp::Xlogy | MapOp::XlogyGrad) {
            MapOp::Xlogy
        } else {
            MapOp::Xlog1py
        };
        // SAFETY: the caller's promise, and the memory holds the layout.
        unsafe { map::run(Job { shape, inputs, outputs, ..job }, forward, MapOptions::PLAIN)? };
        Ok(Some(logarithms))
    }

    /// Gives `run` the job with these as a further input.
    pub fn join<R>(&self, job: Job, run: impl FnOnce(Job) -> R) -> R {
        let view = self.view();
        let mut inputs = SmallVec::<[Slot; MAP_INPUTS]>::from_slice(job.inputs);
        inputs.push(Some(&view));
        run(Job { inputs: &inputs, ..job })
    }

    fn view(&self) -> RawView<'_> {
        let (origin, layout) = (self.memory.address(), self.layout.clone());
        RawView { dtype: self.dtype, home: Home::Host, origin, layout }
    }
}
