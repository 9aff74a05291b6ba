//! Sums, and wrapping arithmetic.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8, u64x8};

use super::{Networked, Operator};
use crate::cpu::lanes::Lanes;
use crate::cpu::parts::Parts;
use crate::cpu::scan::spot::{RESULT, Spot, VALUES};

/// A state is what came before a stretch, then the stretch's own sum. Adding the two only for an
/// output keeps the outputs ordered across the stretch's end.
pub struct Sum<T>(PhantomData<T>);

impl<T: Parts> Operator<2> for Sum<T> {
    // +0 would turn a sum of -0 into +0.
    const IDENTITY: [f64; 2] = [-0.0; 2];
    const SEED: [f64; 2] = [0.0; 2];
    const SEEDED: bool = true;
    const PLAIN_LOOP: bool = true;
    const SELDOM_PLAIN: bool = true;

    /// Nothing comes before a stretch that holds the start of its scan or segment.
    #[inline(always)]
    fn is_plain<S: Simd, const WRITES: bool>(Lanes([before, _]): Lanes<S, 2>) -> mask64x8<S> {
        before.to_bits().simd_eq((-0_f64).to_bits())
    }

    #[inline(always)]
    fn assume_plain<S: Simd, const WRITES: bool>(Lanes([_, own]): Lanes<S, 2>) -> Lanes<S, 2> {
        Lanes([f64x8::splat(own.simd, -0.0), own])
    }

    #[inline(always)]
    fn combine<S: Simd>(
        Lanes([before, _]): Lanes<S, 2>,
        Lanes([_, own]): Lanes<S, 2>,
    ) -> Lanes<S, 2> {
        Lanes([before + own, f64x8::splat(own.simd, -0.0)])
    }

    #[inline(always)]
    fn settle<S: Simd>(state: Lanes<S, 2>) -> Lanes<S, 2> {
        <Self as Operator<2>>::combine(state, state)
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        Lanes([before, own]): Lanes<S, 2>,
    ) -> Lanes<S, 2> {
        // SAFETY: the caller's promise.
        Lanes([before, own + unsafe { at.read::<T, 1>(VALUES) }.0[0]])
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, Lanes([before, own]): Lanes<S, 2>) {
        // SAFETY: the caller's promise.
        unsafe { at.write::<T, 1>(RESULT, Lanes([before + own])) }
    }
}

impl<T: Parts, const M: usize> Networked<M> for Sum<T> {
    type Element = T;
    const IDENTITY: [f64; M] = [-0.0; M];
    const SEED: [f64; M] = [0.0; M];

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, M>, b: Lanes<S, M>) -> Lanes<S, M> {
        Lanes::from_fn(
            a.simd(),
            #[inline(always)]
            |k| a.0[k] + b.0[k],
        )
    }
}

/// Integers wrap in 64 bits, whose low half is the 32-bit result, signed or not.
pub struct Wrapping<T, const MULTIPLIES: bool>(PhantomData<T>);

impl<T: Parts, const MULTIPLIES: bool> Networked<1> for Wrapping<T, MULTIPLIES> {
    type Element = T;
    const IDENTITY: [f64; 1] = [f64::from_bits(MULTIPLIES as u64)];

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, 1>, b: Lanes<S, 1>) -> Lanes<S, 1> {
        let (a, b): (u64x8<S>, u64x8<S>) = (a.0[0].bitcast(), b.0[0].bitcast());
        Lanes([if MULTIPLIES { a * b } else { a + b }.bitcast()])
    }
}

impl<T: Parts, const MULTIPLIES: bool> Operator<1> for Wrapping<T, MULTIPLIES> {
    const IDENTITY: [f64; 1] = <Self as Networked<1>>::IDENTITY;
    const PLAIN_LOOP: bool = true;

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, 1>, b: Lanes<S, 1>) -> Lanes<S, 1> {
        <Self as Networked<1>>::combine(a, b)
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        state: Lanes<S, 1>,
    ) -> Lanes<S, 1> {
        // SAFETY: the caller's promise.
        <Self as Networked<1>>::combine(state, unsafe { at.read::<T, 1>(VALUES) })
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, state: Lanes<S, 1>) {
        // SAFETY: the caller's promise.
        unsafe { at.write::<T, 1>(RESULT, state) }
    }
}
