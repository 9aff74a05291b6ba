//! Products of floats, as scaled numbers.

use std::marker::PhantomData;

use fearless_simd::mask64x8;
use fearless_simd::prelude::*;

use super::{Differentiable, Networked, Operator, scaled_notes, unit};
use crate::cpu::lanes::Lanes;
use crate::cpu::parts::Parts;
use crate::cpu::scaled;
use crate::cpu::scan::spot::{RESULT, Spot, VALUES};

pub struct Product<T>(PhantomData<T>);

impl<T: Parts, const N: usize> Operator<N> for Product<T> {
    const IDENTITY: [f64; N] = unit(0);
    const PLAIN_LOOP: bool = T::WIDENED && N == 2;
    const SCALED: bool = true;

    #[inline(always)]
    fn is_plain<S: Simd, const WRITES: bool>(state: Lanes<S, N>) -> mask64x8<S> {
        scaled::is_plain(state)
    }

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, N>, b: Lanes<S, N>) -> Lanes<S, N> {
        scaled::normalize(scaled::multiply(a, b))
    }

    /// `combine` multiplies it by a state that may be loose.
    #[inline(always)]
    fn settle<S: Simd>(state: Lanes<S, N>) -> Lanes<S, N> {
        scaled::normalize(state)
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        state: Lanes<S, N>,
    ) -> Lanes<S, N> {
        // SAFETY: the caller's promise.
        scaled::times::<S, T, N, false, PLAIN>(state, unsafe { at.read::<T, N>(VALUES) })
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, state: Lanes<S, N>) {
        // SAFETY: the caller's promise.
        unsafe { at.write::<T, N>(RESULT, scaled::store::<S, T, N>(state)) }
    }
}

impl<T: Parts, const N: usize> Differentiable<N> for Product<T> {
    #[inline(always)]
    unsafe fn note<S: Simd, const PLAIN: bool>(at: &Spot<S>, state: Lanes<S, N>) -> Lanes<S, N> {
        // SAFETY: the caller's promise.
        unsafe {
            scaled_notes::write::<S, T, N>(at, state);
            Self::step::<S, true, PLAIN>(at, state)
        }
    }
}

impl<T: Parts> Networked<2> for Product<T> {
    type Element = T;
    const IDENTITY: [f64; 2] = unit(0);

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, 2>, b: Lanes<S, 2>) -> Lanes<S, 2> {
        scaled::multiply(a, b)
    }

    #[inline(always)]
    fn settle<S: Simd>(state: Lanes<S, 2>) -> Lanes<S, 2> {
        scaled::normalize(state)
    }

    /// Any product on the way is the ratio of two of these, so it was in range too.
    #[inline(always)]
    fn is_exact<S: Simd>(states: Lanes<S, 2>) -> bool {
        scaled::within(states, 70).all_true()
    }

    #[inline(always)]
    fn load<S: Simd>(parts: Lanes<S, 2>) -> Lanes<S, 2> {
        scaled::load::<S, T, 2>(parts)
    }

    #[inline(always)]
    fn store<S: Simd>(state: Lanes<S, 2>) -> Lanes<S, 2> {
        scaled::store::<S, T, 2>(state)
    }
}
