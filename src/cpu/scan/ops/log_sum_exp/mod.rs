//! The logarithm of a sum of exponentials.

mod pair;
mod ratios;
mod rest;
mod stages;
mod total;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};
use rest::{Rest, reconcile};
use stages::{in_stages, show};
use total::total;

use super::adjoint::{Damped, Noting};
use super::{Derivative, Differentiable, Operator};
use crate::cpu::lanes::Lanes;
use crate::cpu::real::Real;
use crate::cpu::scan::kernel::Kernel;
use crate::cpu::scan::spot::{RESULT, Spot, VALUES};

/// Of f64s. A state is the greatest element, and the *rest*: the sum of exp(x - greatest) over all
/// the others. Leaving that 1 out lets a tiny term survive.
pub struct LogSumExp;

/// For f32s, whose states hold an [anchor](ratios) in place of the greatest.
pub fn of_floats() -> Kernel {
    Kernel {
        total,
        scan: in_stages::<Rest<false>, Rest<true>, true, false>,
        show,
        ..Kernel::of::<LogSumExp, 2>()
    }
}

pub fn derivative_of_floats() -> Derivative {
    Derivative {
        forward: of_floats(),
        note: in_stages::<Noting<Rest<false>>, Noting<Rest<true>>, false, true>,
        reconcile: Some(reconcile),
        backward: Kernel::of::<Damped<f32, false>, 2>(),
        state_parts: 2,
    }
}

/// How an element stands to the greatest before it.
#[derive(Clone, Copy)]
pub struct Comparison<S: Simd> {
    /// Where the element is the greater.
    pub rises: mask64x8<S>,
    /// exp(lesser - greater).
    pub ratio: f64x8<S>,
}

impl<S: Simd> Comparison<S> {
    #[inline(always)]
    fn new(earlier: f64x8<S>, later: f64x8<S>) -> Self {
        // Equal infinities have no difference.
        let gap = later.simd_eq(earlier).select(later.constant(0.0), later - earlier);
        Self { rises: later.simd_gt(earlier), ratio: gap.exp_minus_abs() }
    }

    /// The rest after the element.
    #[inline(always)]
    pub fn take(self, rest: f64x8<S>) -> f64x8<S> {
        rest.mul_add(self.rises.select(self.ratio, rest.constant(1.0)), self.ratio)
    }

    /// The shares of the sum that came before the element, and that it brought unless it is `masked`.
    #[inline(always)]
    pub fn shares(self, rest: f64x8<S>, masked: mask64x8<S>) -> Lanes<S, 2> {
        let (Self { rises, ratio }, one) = (self, rest.constant(1.0));
        let whole = one / (one + self.take(rest));
        let kept = (one + rest) * rises.select(ratio, one) * whole;
        Lanes([kept, masked.select(rest.constant(0.0), rises.select(one, ratio) * whole)])
    }
}

impl Operator<2> for LogSumExp {
    const IDENTITY: [f64; 2] = [f64::NEG_INFINITY, 0.0];

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, 2>, b: Lanes<S, 2>) -> Lanes<S, 2> {
        let Comparison { rises, ratio } = Comparison::new(a.0[0], b.0[0]);
        let (Lanes([greatest, rest]), lesser) =
            (Lanes::select(rises, b, a), rises.select(a.0[1], b.0[1]));
        Lanes([greatest, rest + lesser.mul_add(ratio, ratio)])
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        Lanes([greatest, rest]): Lanes<S, 2>,
    ) -> Lanes<S, 2> {
        // SAFETY: the caller's promise.
        let Lanes([x]) = unsafe { at.read::<f64, 1>(VALUES) };
        let comparison = Comparison::new(greatest, x);
        Lanes([comparison.rises.select(x, greatest), comparison.take(rest)])
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, Lanes([greatest, rest]): Lanes<S, 2>) {
        // SAFETY: the caller's promise.
        unsafe { at.write::<f64, 1>(RESULT, Lanes([greatest + rest.log_one_plus()])) }
    }
}

impl Differentiable<2> for LogSumExp {
    #[inline(always)]
    unsafe fn note<S: Simd, const PLAIN: bool>(at: &Spot<S>, state: Lanes<S, 2>) -> Lanes<S, 2> {
        // SAFETY: the caller's promise.
        unsafe {
            let (Lanes([x]), Lanes([greatest, rest])) = (at.read::<f64, 1>(VALUES), state);
            let shares = Comparison::new(greatest, x).shares(rest, x.simd_eq(f64::NEG_INFINITY));
            let next = Self::step::<S, true, PLAIN>(at, state);
            at.notes().write(shares);
            next
        }
    }
}
