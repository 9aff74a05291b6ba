//! The SIMD loop that applies an elementwise operator to contiguous operands.

use std::ptr;

use fearless_simd::{Simd, f32x16, f64x8};

use super::field::{Complex, Field};
use super::lanes::Line;
use super::level::{FETCH_AHEAD, prefetch, with_simd};
use super::map_ops::{self, Settings};
use crate::kind::{DType, MAP_INPUTS, MAP_OUTPUTS, MapOp};

/// A whole number of any operator's vectors.
pub type Batch = [Line; 2];

/// The input that `xlogy` and its kin take a logarithm of.
pub const ARGUMENT: usize = 1;

/// Operands of one type. The outputs are apart from each other and from the inputs.
#[derive(Clone, Copy)]
pub struct Operands {
    pub inputs: [*const u8; MAP_INPUTS],
    /// All ones for an input that advances, and 0 for one [`Batch`] that repeats.
    pub advances: [usize; MAP_INPUTS],
    /// Null where not wanted.
    pub outputs: [*mut u8; MAP_OUTPUTS],
}

impl Operands {
    pub const NONE: Self =
        Self { inputs: [ptr::null(); _], advances: [0; _], outputs: [ptr::null_mut(); _] };

    /// Each operand that advances, `bytes` further on.
    pub fn skip(mut self, bytes: usize) -> Self {
        for (input, advances) in self.inputs.iter_mut().zip(self.advances) {
            *input = input.wrapping_add(bytes & advances);
        }
        self.outputs = self
            .outputs
            .map(|output| if output.is_null() { output } else { output.wrapping_add(bytes) });
        self
    }
}

/// # Safety
/// `value` is an element of `dtype`, which is one that loops compute in.
#[inline]
pub unsafe fn repeat(value: *const u8, dtype: DType) -> Batch {
    // SAFETY: the caller's promise.
    let pattern = unsafe {
        match dtype {
            DType::F32 => [bytemuck::cast([value.cast::<f32>().read(); 2]); 2],
            DType::F64 => [value.cast::<f64>().read(); 2],
            _ => value.cast::<[f64; 2]>().read(),
        }
    };
    [Line(bytemuck::cast([pattern; 4])); 2]
}

/// An operator's loop over a batch or more, and the type that it computes in.
pub struct Kernel {
    pub dtype: DType,
    /// Whether it is faster when [`ARGUMENT`] repeats.
    pub hoists: bool,
    run: unsafe fn(&Operands, usize, &Settings),
}

macro_rules! on {
    ($vector:ident, $function:expr $(, or $given:expr, offset: $offset:literal, inputs: $inputs:literal)?) => {
        // SAFETY: the promise of `Kernel::apply`'s caller.
        |&operands, bytes, &settings| with_simd!(simd => unsafe {
            $(if operands.advances[ARGUMENT] == 0 {
                let argument = $vector::read(simd, operands.inputs[ARGUMENT]);
                let log = map_ops::logarithm::<_, _, $offset>(argument);
                return for_each_vector::<_, $vector<_>, $inputs, _>(simd, operands, bytes, #[inline(always)] |inputs| $given(with_logarithm(inputs, argument, log), settings));
            })?
            for_each_vector::<_, $vector<_>, _, _>(simd, operands, bytes, #[inline(always)] |inputs| $function(inputs, settings))
        })
    };
}

macro_rules! on_reals {
    ($dtype:expr, $($arguments:tt)*) => {
        if $dtype == DType::F32 { on!(f32x16, $($arguments)*) } else { on!(f64x8, $($arguments)*) }
    };
}

macro_rules! times_log {
    ($dtype:expr, $offset:literal) => {
        on_reals!($dtype, map_ops::times_log::<_, _, $offset>, or map_ops::times_given_log, offset: $offset, inputs: 2)
    };
}

macro_rules! times_log_grad {
    ($dtype:expr, $offset:literal) => {
        on_reals!($dtype, map_ops::times_log_grad::<_, _, $offset>, or map_ops::times_given_log_grad::<_, _, $offset>, offset: $offset, inputs: 3)
    };
}

impl Kernel {
    /// `None` for a copy, which needs no arithmetic.
    #[inline]
    pub fn new(op: MapOp, dtype: DType) -> Option<Self> {
        let dtype = match dtype {
            _ if op == MapOp::CountInvalid => DType::F64,
            DType::F16 | DType::Bf16 | DType::F32 => DType::F32,
            _ => dtype.wide(),
        };
        let run: unsafe fn(&Operands, usize, &Settings) = match op {
            MapOp::Copy => return None,
            MapOp::Xdivy if dtype.is_complex() => on!(Complex, map_ops::xdivy),
            MapOp::XdivyGrad if dtype.is_complex() => on!(Complex, map_ops::xdivy_grad),
            MapOp::Xdivy => on_reals!(dtype, map_ops::xdivy),
            MapOp::XdivyGrad => on_reals!(dtype, map_ops::xdivy_grad),
            MapOp::Xlogy => times_log!(dtype, 0),
            MapOp::Xlog1py => times_log!(dtype, 1),
            MapOp::XlogyGrad => times_log_grad!(dtype, 0),
            MapOp::Xlog1pyGrad => times_log_grad!(dtype, 1),
            MapOp::LogitLoss => on_reals!(dtype, map_ops::logit_loss),
            MapOp::ProbabilityLogProb => on_reals!(dtype, map_ops::probability_log_prob),
            MapOp::CountInvalid => on!(f64x8, map_ops::count_invalid),
            MapOp::Total if dtype.is_complex() => on!(Complex, map_ops::itself),
            MapOp::Total => on_reals!(dtype, map_ops::itself),
        };
        let hoists =
            matches!(op, MapOp::Xlogy | MapOp::Xlog1py | MapOp::XlogyGrad | MapOp::Xlog1pyGrad);
        Some(Self { dtype, hoists, run })
    }

    /// The same for `xlogy` or its kin, with the logarithms as a further input.
    pub fn given_logarithms(&self, op: MapOp) -> Self {
        let dtype = self.dtype;
        let run: unsafe fn(&Operands, usize, &Settings) = match op {
            MapOp::XlogyGrad => on_reals!(dtype, map_ops::times_given_log_grad::<_, _, 0>),
            MapOp::Xlog1pyGrad => on_reals!(dtype, map_ops::times_given_log_grad::<_, _, 1>),
            _ => on_reals!(dtype, map_ops::times_given_log),
        };
        Self { dtype, hoists: false, run }
    }

    /// # Safety
    /// Each of the operator's operands holds `count` elements, or repeats.
    #[inline]
    pub unsafe fn apply(&self, operands: Operands, count: usize, settings: Settings) {
        let bytes = count * self.dtype.size();
        // SAFETY: the caller's promise. Less than a batch goes through whole ones on the stack.
        unsafe {
            if bytes >= size_of::<Batch>() {
                return (self.run)(&operands, bytes, &settings);
            }
            let (mut inputs, mut outputs) =
                ([Batch::default(); MAP_INPUTS], [Batch::default(); MAP_OUTPUTS]);
            let mut padded = operands;
            for (k, batch) in
                inputs.iter_mut().enumerate().filter(|(k, _)| operands.advances[*k] != 0)
            {
                ptr::copy_nonoverlapping(operands.inputs[k], batch.as_mut_ptr().cast(), bytes);
                padded.inputs[k] = batch.as_ptr().cast();
            }
            padded.outputs = outputs.each_mut().map(|batch| batch.as_mut_ptr().cast());
            (self.run)(&padded, size_of::<Batch>(), &settings);
            for (from, to) in
                padded.outputs.into_iter().zip(operands.outputs).filter(|(_, to)| !to.is_null())
            {
                ptr::copy_nonoverlapping(from, to, bytes);
            }
        }
    }
}

/// The inputs with this argument, and then its logarithm.
#[inline(always)]
fn with_logarithm<V: Copy, const INPUTS: usize, const ALL: usize>(
    inputs: [V; INPUTS],
    argument: V,
    log: V,
) -> [V; ALL] {
    let mut all = [log; ALL];
    all[..INPUTS].copy_from_slice(&inputs);
    all[ARGUMENT] = argument;
    all
}

/// The last vector overlaps the one before it.
#[inline(always)]
unsafe fn for_each_vector<S: Simd, V: Field<S>, const INPUTS: usize, const OUTPUTS: usize>(
    simd: S,
    operands: Operands,
    bytes: usize,
    apply: impl Fn([V; INPUTS]) -> [V; OUTPUTS],
) {
    let mut at = 0;
    while at < bytes {
        at = at.min(bytes - V::BYTES);
        // SAFETY: the caller has `bytes`, a vector or more, behind each pointer that advances.
        unsafe {
            let mut inputs =
                [V::read(simd, operands.inputs[0].add(at & operands.advances[0])); INPUTS];
            for (k, input) in inputs.iter_mut().enumerate().skip(1) {
                *input = V::read(simd, operands.inputs[k].add(at & operands.advances[k]));
            }
            // A costly operator keeps too few loads in flight for the hardware to do this.
            for input in &operands.inputs[..INPUTS.min(2)] {
                prefetch(input.wrapping_add(at).wrapping_offset(FETCH_AHEAD));
            }
            let outputs = apply(inputs);
            for (output, to) in outputs.iter().zip(&operands.outputs) {
                if !to.is_null() {
                    output.write(to.add(at));
                }
            }
        }
        at += V::BYTES;
    }
}
