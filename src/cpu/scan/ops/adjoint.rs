//! The backward scans of gradients. A state is the gradient of the forward state before an element.
//!
//! An inclusive output is the state after its element, so its upstream gradient joins before that
//! element's slope applies. An exclusive output's joins after.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, mask64x8};

use super::recurrence::{Recurrence, compose};
use super::{Differentiable, Operator, scaled_notes, unit};
use crate::cpu::lanes::Lanes;
use crate::cpu::parts::Parts;
use crate::cpu::scaled::{self, affine, conjugate, store_often_plain};
use crate::cpu::scan::spot::{FACTORS, RESULT, SECOND, Spot, UPSTREAM};

/// The forward scan that writes an operator's notes.
pub struct Noting<Op>(PhantomData<Op>);

impl<Op: Differentiable<N>, const N: usize> Operator<N> for Noting<Op> {
    const IDENTITY: [f64; N] = Op::IDENTITY;
    const PLAIN_LOOP: bool = Op::PLAIN_LOOP;
    const SCALED: bool = Op::SCALED;

    #[inline(always)]
    fn is_plain<S: Simd, const WRITES: bool>(state: Lanes<S, N>) -> mask64x8<S> {
        Op::is_plain::<S, true>(state)
    }

    #[inline(always)]
    fn assume_plain<S: Simd, const WRITES: bool>(state: Lanes<S, N>) -> Lanes<S, N> {
        Op::assume_plain::<S, true>(state)
    }

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, N>, b: Lanes<S, N>) -> Lanes<S, N> {
        Op::combine(a, b)
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        state: Lanes<S, N>,
    ) -> Lanes<S, N> {
        // SAFETY: the caller's promise.
        unsafe { Op::note::<S, PLAIN>(at, state) }
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, state: Lanes<S, N>) {
        // SAFETY: the caller's promise.
        unsafe { Op::store(at, state) }
    }
}

/// For a product or a recurrence, whose note is the state before the element. Its own states are
/// a [`Recurrence`]'s. A zero gradient masks any factor.
pub struct Adjoint<T, const M: usize>(PhantomData<T>);

impl<T: Parts, const M: usize> Adjoint<T, M> {
    /// The gradient of the forward state after the element.
    #[inline(always)]
    unsafe fn after<S: Simd, const PLAIN: bool>(at: &Spot<S>, later: Lanes<S, M>) -> Lanes<S, M> {
        if at.settings.exclusive {
            return later;
        }
        // SAFETY: the caller's promise.
        affine::<S, T, M, true, PLAIN>(later, None, Some(unsafe { at.read::<T, M>(UPSTREAM) }))
    }
}

impl<T: Parts, const M: usize, const N: usize> Operator<N> for Adjoint<T, M> {
    const IDENTITY: [f64; N] = unit(M);
    const BACKWARD: bool = true;
    const PLAIN_LOOP: bool = T::WIDENED && M == 2;
    const SCALED: bool = true;

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, N>, b: Lanes<S, N>) -> Lanes<S, N> {
        compose::<S, M, N>(a, b)
    }

    #[inline(always)]
    fn is_plain<S: Simd, const WRITES: bool>(state: Lanes<S, N>) -> mask64x8<S> {
        Recurrence::<T, M>::is_plain::<S, WRITES>(state)
    }

    #[inline(always)]
    fn assume_plain<S: Simd, const WRITES: bool>(state: Lanes<S, N>) -> Lanes<S, N> {
        Recurrence::<T, M>::assume_plain::<S, WRITES>(state)
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        state: Lanes<S, N>,
    ) -> Lanes<S, N> {
        // SAFETY: the caller's promise.
        unsafe {
            let (slope, after) =
                (conjugate(at.read::<T, M>(FACTORS)), Self::after::<S, PLAIN>(at, state.parts(0)));
            let offset = if at.settings.exclusive { Some(at.read::<T, M>(UPSTREAM)) } else { None };
            let factor = if WRITES {
                state.parts(M)
            } else {
                scaled::times::<S, T, M, true, PLAIN>(state.parts(M), slope)
            };
            Lanes::join(affine::<S, T, M, true, PLAIN>(after, Some(slope), offset), factor)
        }
    }

    #[inline(always)]
    unsafe fn emit<S: Simd, const PLAIN: bool>(at: &Spot<S>, state: Lanes<S, N>) {
        // SAFETY: the caller's promise.
        unsafe {
            let after = Self::after::<S, PLAIN>(at, state.parts(0));
            let glanced = conjugate(scaled_notes::glance::<S, T, M>(at));
            let mut of_factor = scaled::multiply(glanced, after);
            // Without exponents, a product that leaves f64's range has long left a narrower type's.
            let size = if M == 2 { of_factor.0[0] } else { scaled::magnitude(of_factor) };
            #[expect(clippy::eq_op)]
            let zero_if_finite: i64x8<S> = (size - size).bitcast();
            let is_bare =
                T::WIDENED && (scaled::exponent(of_factor) | zero_if_finite).simd_eq(0).all_true();
            if !is_bare {
                let mut before = conjugate(scaled_notes::read::<S, T, M>(at));
                // Both may be loose, whichever loop this is.
                if <Self as Operator<N>>::PLAIN_LOOP {
                    before = scaled::normalize(before);
                }
                of_factor =
                    scaled::store::<S, T, M>(scaled::masked_product::<S, M, true>(before, after));
            }
            // A product has no offsets.
            if at.windows[SECOND].start.is_null() {
                at.write::<T, M>(RESULT, of_factor);
            } else {
                at.write::<T, M>(SECOND, of_factor);
                at.write::<T, M>(RESULT, store_often_plain::<S, T, M>(after));
            }
        }
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, state: Lanes<S, N>) {
        // SAFETY: the caller's promise.
        unsafe { at.write::<T, M>(RESULT, scaled::store::<S, T, M>(state.parts(0))) }
    }
}

/// For an operator whose notes are the slopes of the state after an element, against the state
/// before it and against the element. They lie in [0, 1], and a zero masks any gradient.
///
/// If one is always 0 and the other 1, the operator `PICKS`, and its note has all bits set where it
/// picks the element.
pub struct Damped<T, const PICKS: bool>(PhantomData<T>);

/// Adding 0 makes every zero share +0, whichever way it came.
#[inline(always)]
fn share<S: Simd>(slope: f64x8<S>, gradient: f64x8<S>) -> f64x8<S> {
    slope.simd_eq(0.0).select(slope, slope.mul_add(gradient, 0.0))
}

impl<T, const PICKS: bool> Damped<T, PICKS> {
    /// The shares of `gradient` that go to the state before the element, and to the element.
    #[inline(always)]
    unsafe fn split<S: Simd>(at: &Spot<S>, gradient: f64x8<S>) -> [f64x8<S>; 2] {
        // SAFETY: the caller's spot is within the notes.
        unsafe {
            if PICKS {
                let (picked, bits) = (at.notes::<1>().read().0[0].to_bits(), gradient.to_bits());
                [f64x8::from_bits(bits & !picked), f64x8::from_bits(bits & picked)]
            } else {
                let Lanes([kept, taken]) = at.notes().read();
                [share(kept, gradient), share(taken, gradient)]
            }
        }
    }
}

impl<T: Parts, const PICKS: bool> Operator<2> for Damped<T, PICKS> {
    const IDENTITY: [f64; 2] = unit(1);
    const BACKWARD: bool = true;
    const PLAIN_LOOP: bool = T::WIDENED;

    #[inline(always)]
    fn combine<S: Simd>(
        Lanes([gradient, _]): Lanes<S, 2>,
        Lanes([offset, slope]): Lanes<S, 2>,
    ) -> Lanes<S, 2> {
        Lanes([share(slope, gradient) + offset, slope])
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        Lanes([later, product]): Lanes<S, 2>,
    ) -> Lanes<S, 2> {
        // SAFETY: the caller's promise.
        unsafe {
            let Lanes([upstream]) = at.read::<T, 1>(UPSTREAM);
            let before = if at.settings.exclusive {
                Self::split(at, later)[0] + upstream
            } else {
                Self::split(at, later + upstream)[0]
            };
            Lanes([before, if WRITES { product } else { Self::split(at, product)[0] }])
        }
    }

    #[inline(always)]
    unsafe fn emit<S: Simd, const PLAIN: bool>(at: &Spot<S>, Lanes([later, _]): Lanes<S, 2>) {
        // SAFETY: the caller's promise.
        unsafe {
            let Lanes([upstream]) = at.read::<T, 1>(UPSTREAM);
            let after = if at.settings.exclusive { later } else { later + upstream };
            at.write::<T, 1>(RESULT, Lanes([Self::split(at, after)[1]]));
        }
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, state: Lanes<S, 2>) {
        // SAFETY: the caller's promise.
        unsafe { at.write::<T, 2>(RESULT, state) }
    }
}
