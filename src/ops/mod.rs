//! The public calls. Each validates its arguments, then submits a job.

mod labels;
mod loss;
mod loss_terms;
mod scan;
mod transfer;
mod zero_safe;

pub use loss::{BernoulliLogProb, ReducedLoss, SigmoidCrossEntropy};
pub use scan::{Carry, Scan, ScanInPlace, form};
pub use zero_safe::ZeroSafe;

use crate::array::RawView;
use crate::job::{Job, ScanOptions, Slot, Task, input};
use crate::kind::DType;
use crate::shape::check_output;
use crate::{Buffer, Element, Output, Result, Stream};

/// The role that errors give a gradient's argument.
const UPSTREAM: &str = "upstream gradient";

/// A validated call that still needs somewhere to write. See [`Job`].
struct Call<'a> {
    stream: &'a Stream,
    op: &'static str,
    task: Task,
    dtype: DType,
    inputs: &'a [Slot<'a>],
    shape: &'a [usize],
}

impl<'a> Call<'a> {
    /// The outputs' shapes have been checked.
    fn submit(&self, outputs: &[Slot]) -> Result<()> {
        let Self { stream, op, task, dtype, inputs, shape } = *self;
        stream.submit(Job { op, task, dtype, shape, inputs, outputs })?;
        if shape.contains(&0) {
            // An output that is not empty too holds sums of no terms.
            for (k, output) in outputs.iter().enumerate() {
                let (Some(output), Task::Map(..) | Task::Gradient(_)) = (output, task) else {
                    continue;
                };
                let divisor =
                    if let Task::Map(_, options) = task { options.divisor_of(k) } else { 1.0 };
                stream.copy_raw(
                    op,
                    &RawView::float_scalar(output.dtype, 0.0 / divisor as f32),
                    output,
                )?;
            }
        }
        Ok(())
    }

    /// The options and operands of a scan, to make another call from.
    fn scan(&self) -> (ScanOptions, [Slot<'a>; input::COUNT]) {
        match (self.task, self.inputs.try_into()) {
            (Task::Scan(options), Ok(inputs)) => (options, inputs),
            _ => unreachable!("only a scan's builder asks"),
        }
    }

    fn run<T: Element>(&self) -> Result<Buffer<T>> {
        Buffer::filled(self.stream, self.op, self.shape, |output| self.submit(&[Some(output)]))
    }

    fn run_into<T: Element>(&self, output: &mut (impl Output<T> + ?Sized)) -> Result<()> {
        self.submit(&[Some(&checked(self.op, self.shape, output)?)])
    }

    /// Allocates two results, and has `write` fill them.
    fn run_pair<A: Element, B: Element>(
        &self,
        shapes: [&[usize]; 2],
        write: impl FnOnce(&RawView, &RawView) -> Result<()>,
    ) -> Result<(Buffer<A>, Buffer<B>)> {
        Buffer::filled_with(self.stream, self.op, shapes[0], |first| {
            Buffer::filled(self.stream, self.op, shapes[1], |second| write(first, second))
        })
    }
}

/// `output` as an array of this shape.
fn checked<'a, T: Element>(
    op: &'static str,
    shape: &[usize],
    output: &'a mut (impl Output<T> + ?Sized),
) -> Result<RawView<'a>> {
    let output = output.as_view_mut().raw;
    check_output(op, shape, output.shape())?;
    Ok(output)
}
