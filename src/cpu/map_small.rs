//! Small elementwise ops on dense arrays and scalars, where planning would take most of the call.

use std::mem::MaybeUninit;

use super::lanes::Line;
use super::map::{STEP_BYTES, TILE_BYTES};
use super::map_loop::{Batch, Kernel, Operands, repeat};
use super::map_ops::Settings;
use super::sums::sum_of;
use crate::job::Job;
use crate::kind::{DType, MAP_INPUTS};

/// False, with nothing done, for any other job.
///
/// # Safety
/// As for [`super::run`].
pub unsafe fn run(job: Job, kernel: &Kernel, settings: Settings) -> bool {
    let count: usize = job.shape.iter().product();
    if count > TILE_BYTES / kernel.dtype.size()
        || job.arrays().any(|array| array.dtype != kernel.dtype)
    {
        return false;
    }
    let mut repeated = [MaybeUninit::<Batch>::uninit(); MAP_INPUTS];
    let mut operands = Operands::NONE;
    for (k, (input, batch)) in job.inputs.iter().flatten().zip(&mut repeated).enumerate() {
        if input.layout.fills(job.shape) {
            (operands.inputs[k], operands.advances[k]) = (input.host_origin(), usize::MAX);
        } else if input.layout.len() == 1 {
            // SAFETY: the array has that one element.
            operands.inputs[k] =
                batch.write(unsafe { repeat(input.host_origin(), kernel.dtype) }).as_ptr().cast();
        } else {
            return false;
        }
    }
    let (mut terms, mut total) =
        ([MaybeUninit::<Line>::uninit(); STEP_BYTES / size_of::<Line>()], None);
    for (k, (origin, output)) in operands.outputs.iter_mut().zip(job.outputs).enumerate() {
        let has_room = total.is_none() && count * kernel.dtype.size() <= STEP_BYTES;
        match output {
            Some(output) if output.layout.fills(job.shape) => *origin = output.origin,
            Some(output) if output.layout.len() == 1 && has_room && !kernel.dtype.is_complex() => {
                *origin = terms.as_mut_ptr().cast();
                total = Some((output.origin, settings.options.divisor_of(k)));
            }
            Some(_) => return false,
            None => {}
        }
    }
    // SAFETY: each operand holds `count` elements of the kernel's type, repeats, or is one total.
    unsafe {
        kernel.apply(operands, count, settings);
        match (total, kernel.dtype) {
            (None, _) => {}
            (Some((to, divisor)), DType::F32) => to
                .cast::<f32>()
                .write((sum_of::<f32>(terms.as_ptr().cast(), count) / divisor) as f32),
            (Some((to, divisor)), _) => {
                to.cast::<f64>().write(sum_of::<f64>(terms.as_ptr().cast(), count) / divisor)
            }
        }
    }
    true
}
