//! A complex sum is two real ones, side by side along a further dimension.

use smallvec::SmallVec;

use crate::array::RawView;
use crate::job::{Job, ScanOptions, Segments, Slot, Start, input, output};
use crate::kind::DType;
use crate::shape::Dims;

fn part_of(complex: DType) -> DType {
    if complex == DType::C32 { DType::F32 } else { DType::F64 }
}

/// Gives `run` the job on real numbers.
pub fn as_reals(job: Job, options: ScanOptions, run: impl FnOnce(Job)) {
    let mut views = SmallVec::<[RawView; 4]>::new();
    for (k, view) in job.inputs.iter().enumerate() {
        views.extend(view.map(|view| match k {
            input::BOUNDARIES if options.segments == Segments::Offsets => view.clone(),
            input::BOUNDARIES => with_dimension(view.clone(), 1, 0),
            input::START if options.start == Start::Carry => of_planes(view),
            _ => of_numbers(view),
        }));
    }
    for (k, view) in job.outputs.iter().enumerate() {
        views.extend(view.map(if k == output::END { of_planes } else { of_numbers }));
    }
    let mut views = views.iter();
    let mut slots = |given: &[Slot]| {
        SmallVec::<[Slot; input::COUNT]>::from_iter(
            given.iter().map(|slot| slot.and_then(|_| views.next())),
        )
    };
    let (inputs, outputs) = (&slots(job.inputs), &slots(job.outputs));
    let mut shape = Dims::from_slice(job.shape);
    shape.push(2);
    run(Job { dtype: part_of(job.dtype), shape: &shape, inputs, outputs, ..job });
}

fn of_numbers<'a>(view: &RawView<'a>) -> RawView<'a> {
    let mut parts = RawView { dtype: part_of(view.dtype), ..view.clone() };
    // A dimension of size 1 may have any stride.
    parts.layout.strides.iter_mut().for_each(|stride| *stride = stride.wrapping_mul(2));
    with_dimension(parts, 2, 1)
}

/// A carry's imaginary parts are its second plane.
fn of_planes<'a>(first: &RawView<'a>) -> RawView<'a> {
    with_dimension(first.clone(), 2, first.layout.len() as isize)
}

fn with_dimension(mut view: RawView, size: usize, stride: isize) -> RawView {
    view.layout.shape.push(size);
    view.layout.strides.push(stride);
    view
}
