//! Scans and their gradients.

mod complex_sum;
mod cuts;
mod gradient;
mod heads;
mod kernel;
mod network;
mod network_loop;
mod operand;
mod ops;
mod pass;
mod records;
mod spot;
mod sweep;
mod tile;

use cuts::{Cuts, Needs};
pub use gradient::run as run_gradient;
use heads::Heads;
use operand::Operand;
use pass::{Edge, Pass};
use spot::Settings;

use crate::array::RawView;
use crate::job::{Job, ScanOptions, Start, input, output};
use crate::kind::{DType, ScanOp};
use crate::plan::ScanPlan;

/// # Safety
/// As for [`super::run`].
pub unsafe fn run(job: Job, options: ScanOptions) {
    let (values, result) = job.values_and_result();
    let (dtype, is_plain) = (computed_type(options.op, job.dtype), is_plain(job));
    // SAFETY: the caller's promise, and the kernel is the one for the operands' computed types.
    unsafe {
        if is_plain && network::run_small(job, options) {
            return;
        }
        let plan = &ScanPlan::new(&values.layout, &result.layout, options.axis);
        if is_plain && network::run(job, plan, options, dtype) {
            return;
        }
        if options.op == ScanOp::Sum && dtype.is_complex() {
            return complex_sum::as_reals(job, options, |job| run(job, options));
        }
        let scan = &Scan::new(job, plan, options, dtype, DType::I64);
        let end = job.output(output::END).map(|planes| scan.carry(planes));
        let kernel = ops::kernel(options.op, dtype, scan.outputs[1].is_some());
        Pass { end: end.as_ref(), ..scan.pass(kernel) }.run(&());
    }
}

/// Whether the scan has no segments, initial state or carry.
fn is_plain(job: Job) -> bool {
    job.input(input::BOUNDARIES).or(job.input(input::START)).or(job.output(output::END)).is_none()
}

/// Only sums have loops of their own for half types.
fn computed_type(op: ScanOp, dtype: DType) -> DType {
    if dtype.size() == 2 && op != ScanOp::Sum { DType::F32 } else { dtype }
}

/// A job's operands, and their cuts.
struct Scan<'a> {
    plan: &'a ScanPlan<'a>,
    options: ScanOptions,
    dtype: DType,
    cuts: Cuts,
    inputs: [Option<Operand>; 3],
    outputs: [Option<Operand>; 2],
    heads: Option<Heads<'a>>,
    start: Option<Edge>,
}

impl<'a> Scan<'a> {
    #[inline(always)]
    fn new(
        job: Job<'a>,
        plan: &'a ScanPlan,
        options: ScanOptions,
        dtype: DType,
        second: DType,
    ) -> Self {
        let mut scan = Self {
            plan,
            options,
            dtype,
            cuts: Cuts::new(plan, Needs::of(job, options.axis, dtype)),
            inputs: [None, None, None],
            outputs: [None, None],
            heads: None,
            start: None,
        };
        let inputs = scan.inputs.iter_mut().zip(job.inputs).zip([dtype; 3]);
        for ((operand, view), dtype) in
            inputs.chain(scan.outputs.iter_mut().zip(job.outputs).zip([dtype, second]))
        {
            if let Some(view) = view {
                *operand = Some(Operand::new(view, plan, options.reverse, dtype));
            }
        }
        if let Some(boundaries) = job.input(input::BOUNDARIES) {
            scan.heads = Some(Heads::new(boundaries, plan, options));
        }
        if let Some(start) = job.input(input::START) {
            scan.start = Some(if options.start == Start::Carry {
                scan.carry(start)
            } else {
                scan.values(start)
            });
        }
        scan
    }

    fn values(&self, view: &RawView) -> Edge {
        Edge::Values(Operand::new(view, self.plan, false, self.dtype))
    }

    fn carry(&self, first: &RawView) -> Edge {
        let planes = self.options.op.carried_words(self.dtype);
        Edge::Carry(Operand::new(first, self.plan, false, first.dtype), first.layout.len(), planes)
    }

    fn pass(&self, kernel: kernel::Kernel) -> Pass<'_> {
        Pass {
            cuts: &self.cuts,
            kernel,
            settings: Settings::new(self.options, self.dtype),
            inputs: self.inputs.each_ref().map(Option::as_ref),
            outputs: self.outputs.each_ref().map(Option::as_ref),
            heads: self.heads.as_ref(),
            start: self.start.as_ref(),
            end: None,
        }
    }
}
