//! Scan operators, and the table of their loops.

mod adjoint;
mod extremum;
mod log_sum_exp;
mod product;
mod recurrence;
mod scaled_notes;
mod sum;

use std::ops::Range;

use adjoint::{Adjoint, Damped, Noting};
use extremum::Extremum;
use fearless_simd::mask64x8;
use fearless_simd::prelude::*;
use half::{bf16, f16};
use log_sum_exp::LogSumExp;
use product::Product;
use recurrence::Recurrence;
use sum::{Sum, Wrapping};

use super::kernel::Kernel;
use super::spot::Spot;
use super::sweep::sweep;
use super::tile::Sweep;
use super::{network_loop, records};
use crate::cpu::lanes::Lanes;
use crate::cpu::parts::Parts;
use crate::cpu::planes::RawPlanes;
use crate::kind::{DType, ScanOp};

/// An associative operator on states of `N` parts. The parts that a carry holds come first.
///
/// Most states are *plain*: they need no special care, such as rescaling. Plain steps may skip that
/// care. They must give the same values, but for the last bit of an f64, and every method must accept
/// the states they leave.
pub trait Operator<const N: usize> {
    /// The state that `combine` leaves unchanged.
    const IDENTITY: [f64; N];
    /// The state of the first exclusive output, and whether that is another than the identity.
    const SEED: [f64; N] = Self::IDENTITY;
    const SEEDED: bool = false;
    /// Whether `step` uses the spot's index.
    const INDEXED: bool = false;
    /// A gradient's operator goes against the scan.
    const BACKWARD: bool = false;
    /// Whether to build the loop of plain steps, which is faster but adds to the build time.
    const PLAIN_LOOP: bool = false;
    /// Whether plain steps multiply scaled numbers by the f32 factors, whose
    /// [`Sizes`](crate::cpu::scaled::Sizes) then limit them.
    const SCALED: bool = false;
    /// Whether those are often the same in every row, and get a loop of their own.
    const HOLDS_FACTORS: bool = false;
    /// Whether other states are common enough to go abreast too. With neither this nor `SCALED`, every
    /// state is plain.
    const SELDOM_PLAIN: bool = false;

    /// The state after a stretch, from the settled state `a` before it and the stretch's own state
    /// `b`, which came by steps from the identity.
    fn combine<S: Simd>(a: Lanes<S, N>, b: Lanes<S, N>) -> Lanes<S, N>;

    /// The same value, in the form that `combine` gives and a carry holds.
    #[inline(always)]
    fn settle<S: Simd>(state: Lanes<S, N>) -> Lanes<S, N> {
        state
    }

    /// The form in which the sweep holds a state between steps. An operator that has one of its own
    /// cannot serve segments, which restart single lanes.
    #[inline(always)]
    fn pack<S: Simd>(state: Lanes<S, N>) -> Lanes<S, N> {
        state
    }

    #[inline(always)]
    fn unpack<S: Simd>(packed: Lanes<S, N>) -> Lanes<S, N> {
        packed
    }

    /// The states from which plain steps may start. `WRITES` is as for `step`.
    #[inline(always)]
    fn is_plain<S: Simd, const WRITES: bool>(state: Lanes<S, N>) -> mask64x8<S> {
        mask64x8::splat(state.simd(), true)
    }

    /// The same state, with constants for the parts that are alike in all plain ones.
    #[inline(always)]
    fn assume_plain<S: Simd, const WRITES: bool>(state: Lanes<S, N>) -> Lanes<S, N> {
        state
    }

    /// The state one element later. With `WRITES`, it will not be `b` in a `combine`. With `PLAIN`
    /// it is a plain step: the state was plain a few steps ago, and the factor is finite.
    ///
    /// # Safety
    /// The spot is within the windows that the operator uses.
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        state: Lanes<S, N>,
    ) -> Lanes<S, N>;

    /// Writes the state's value.
    ///
    /// # Safety
    /// As for `step`.
    unsafe fn store<S: Simd>(at: &Spot<S>, state: Lanes<S, N>);

    /// Writes an element's outputs. A backward operator gets the state before its step.
    ///
    /// # Safety
    /// As for `step`.
    #[inline(always)]
    unsafe fn emit<S: Simd, const PLAIN: bool>(at: &Spot<S>, state: Lanes<S, N>) {
        // SAFETY: the caller's promise.
        unsafe { Self::store(at, state) }
    }
}

/// An operator that has a gradient.
pub trait Differentiable<const N: usize>: Operator<N> {
    /// `step`, which also writes the notes that the backward operator reads.
    ///
    /// # Safety
    /// As for `step`.
    unsafe fn note<S: Simd, const PLAIN: bool>(at: &Spot<S>, state: Lanes<S, N>) -> Lanes<S, N>;
}

/// An operator that is cheap enough to scan across lanes. See [`Operator`].
pub trait Networked<const N: usize> {
    type Element: Parts;
    const IDENTITY: [f64; N];
    const SEED: [f64; N] = Self::IDENTITY;

    fn combine<S: Simd>(a: Lanes<S, N>, b: Lanes<S, N>) -> Lanes<S, N>;

    /// The same value, able to take eight more vectors' states.
    #[inline(always)]
    fn settle<S: Simd>(state: Lanes<S, N>) -> Lanes<S, N> {
        state
    }

    /// Whether states that were combined from elements' bare parts lost nothing for want of `load`.
    #[inline(always)]
    fn is_exact<S: Simd>(_: Lanes<S, N>) -> bool {
        true
    }

    #[inline(always)]
    fn load<S: Simd>(parts: Lanes<S, N>) -> Lanes<S, N> {
        parts
    }

    #[inline(always)]
    fn store<S: Simd>(state: Lanes<S, N>) -> Lanes<S, N> {
        state
    }
}

type C32 = [f32; 2];
type C64 = [f64; 2];

pub fn kernel(op: ScanOp, dtype: DType, indexed: bool) -> Kernel {
    macro_rules! extremum {
        ($type:ty) => {
            if indexed {
                Kernel::of::<Extremum<$type>, 2>()
            } else {
                Kernel::of::<Extremum<$type>, 1>()
            }
        };
    }
    match (op, dtype) {
        (ScanOp::Sum, DType::I32 | DType::U32) => Kernel::of::<Wrapping<u32, false>, 1>(),
        (ScanOp::Sum, DType::I64 | DType::U64) => Kernel::of::<Wrapping<u64, false>, 1>(),
        (ScanOp::Sum, DType::F16) => Kernel::of::<Sum<f16>, 2>(),
        (ScanOp::Sum, DType::Bf16) => Kernel::of::<Sum<bf16>, 2>(),
        (ScanOp::Sum, DType::F32) => Kernel::of::<Sum<f32>, 2>(),
        (ScanOp::Sum, DType::F64) => Kernel::of::<Sum<f64>, 2>(),
        (ScanOp::Product, DType::I32 | DType::U32) => Kernel::of::<Wrapping<u32, true>, 1>(),
        (ScanOp::Product, DType::I64 | DType::U64) => Kernel::of::<Wrapping<u64, true>, 1>(),
        (ScanOp::Product, DType::F32) => Kernel::of::<Product<f32>, 2>(),
        (ScanOp::Product, DType::F64) => Kernel::of::<Product<f64>, 2>(),
        (ScanOp::Product, DType::C32) => Kernel::of::<Product<C32>, 3>(),
        (ScanOp::Product, DType::C64) => Kernel::of::<Product<C64>, 3>(),
        (ScanOp::LogSumExp, DType::F32) => log_sum_exp::of_floats(),
        (ScanOp::LogSumExp, DType::F64) => Kernel::of::<LogSumExp, 2>(),
        (ScanOp::Max | ScanOp::Min, DType::I32 | DType::U32) => extremum!(u32),
        (ScanOp::Max | ScanOp::Min, DType::I64 | DType::U64) => extremum!(u64),
        (ScanOp::Max | ScanOp::Min, DType::F32) if !indexed => extremum::of_floats(),
        (ScanOp::Max | ScanOp::Min, DType::F32) => extremum!(f32),
        (ScanOp::Max | ScanOp::Min, DType::F64) => extremum!(f64),
        (ScanOp::Recurrence, DType::F32) => Kernel::of::<Recurrence<f32, 2>, 4>(),
        (ScanOp::Recurrence, DType::F64) => Kernel::of::<Recurrence<f64, 2>, 4>(),
        (ScanOp::Recurrence, DType::C32) => Kernel::of::<Recurrence<C32, 3>, 6>(),
        (ScanOp::Recurrence, DType::C64) => Kernel::of::<Recurrence<C64, 3>, 6>(),
        _ => unreachable!("no {op:?} computes in {dtype:?}"),
    }
}

#[inline]
pub fn network(op: ScanOp, dtype: DType, indexed: bool) -> Option<network_loop::Kernel> {
    use network_loop::Kernel;
    Some(match (op, dtype) {
        (ScanOp::Sum, DType::I32 | DType::U32) => Kernel::of::<Wrapping<u32, false>, 1>(),
        (ScanOp::Sum, DType::I64 | DType::U64) => Kernel::of::<Wrapping<u64, false>, 1>(),
        (ScanOp::Sum, DType::F16) => Kernel::of::<Sum<f16>, 1>(),
        (ScanOp::Sum, DType::Bf16) => Kernel::of::<Sum<bf16>, 1>(),
        (ScanOp::Sum, DType::F32) => Kernel::of::<Sum<f32>, 1>(),
        (ScanOp::Sum, DType::F64) => Kernel::of::<Sum<f64>, 1>(),
        (ScanOp::Sum, DType::C32) => Kernel::of::<Sum<C32>, 2>(),
        (ScanOp::Sum, DType::C64) => Kernel::of::<Sum<C64>, 2>(),
        (ScanOp::Product, DType::F32) => Kernel::of::<Product<f32>, 2>(),
        (ScanOp::Product, DType::F64) => Kernel::of::<Product<f64>, 2>(),
        (ScanOp::Max | ScanOp::Min, DType::I32 | DType::U32) => records::extremum::<u32>(indexed),
        (ScanOp::Max | ScanOp::Min, DType::I64 | DType::U64) => records::extremum::<i64>(indexed),
        (ScanOp::Max | ScanOp::Min, DType::F32) => records::extremum::<f32>(indexed),
        (ScanOp::Max | ScanOp::Min, DType::F64) => records::extremum::<f64>(indexed),
        _ => return None,
    })
}

pub fn network_gradient(op: ScanOp, dtype: DType) -> Option<network_loop::Kernel> {
    match (op, dtype) {
        (ScanOp::Max | ScanOp::Min, DType::F32) => Some(records::gradient::<f32>()),
        (ScanOp::Max | ScanOp::Min, DType::F64) => Some(records::gradient::<f64>()),
        _ => None,
    }
}

/// Mends a tile's last notes in some columns, for the difference between the states that they end on and
/// the edges that come next. It gets the ends of all columns, and the edges of these.
pub type Reconcile = unsafe fn(&Sweep, Range<usize>, RawPlanes, RawPlanes);

/// The loops of a gradient.
#[derive(Clone, Copy)]
pub struct Derivative {
    pub forward: Kernel,
    pub note: unsafe fn(&mut Sweep, RawPlanes),
    pub reconcile: Option<Reconcile>,
    pub backward: Kernel,
    /// The leading parts of a forward state that the next depends on. A note has room for as many.
    pub state_parts: usize,
}

pub fn derivative(op: ScanOp, dtype: DType) -> Derivative {
    macro_rules! pair {
        ($forward:ty, $parts:literal, $backward:ty, $backward_parts:literal) => {
            Derivative {
                forward: Kernel::of::<$forward, $parts>(),
                note: sweep::<Noting<$forward>, $parts, false>,
                reconcile: None,
                backward: Kernel::of::<$backward, $backward_parts>(),
                state_parts: op.carried_words(dtype),
            }
        };
    }
    match (op, dtype) {
        (ScanOp::Product, DType::F32) => pair!(Product<f32>, 2, Adjoint<f32, 2>, 4),
        (ScanOp::Product, DType::F64) => pair!(Product<f64>, 2, Adjoint<f64, 2>, 4),
        (ScanOp::Product, DType::C32) => pair!(Product<C32>, 3, Adjoint<C32, 3>, 6),
        (ScanOp::Product, DType::C64) => pair!(Product<C64>, 3, Adjoint<C64, 3>, 6),
        (ScanOp::LogSumExp, DType::F32) => log_sum_exp::derivative_of_floats(),
        (ScanOp::LogSumExp, DType::F64) => pair!(LogSumExp, 2, Damped<f64, false>, 2),
        (ScanOp::Max | ScanOp::Min, DType::F32) => pair!(Extremum<f32>, 1, Damped<f32, true>, 2),
        (ScanOp::Max | ScanOp::Min, DType::F64) => pair!(Extremum<f64>, 1, Damped<f64, true>, 2),
        (ScanOp::Recurrence, DType::F32) => pair!(Recurrence<f32, 2>, 4, Adjoint<f32, 2>, 4),
        (ScanOp::Recurrence, DType::F64) => pair!(Recurrence<f64, 2>, 4, Adjoint<f64, 2>, 4),
        (ScanOp::Recurrence, DType::C32) => pair!(Recurrence<C32, 3>, 6, Adjoint<C32, 3>, 6),
        (ScanOp::Recurrence, DType::C64) => pair!(Recurrence<C64, 3>, 6, Adjoint<C64, 3>, 6),
        _ => unreachable!("no gradient of {op:?} computes in {dtype:?}"),
    }
}

/// `[0; N]`, with a 1 in the given part.
const fn unit<const N: usize>(part: usize) -> [f64; N] {
    let mut parts = [0.0; N];
    parts[part] = 1.0;
    parts
}
