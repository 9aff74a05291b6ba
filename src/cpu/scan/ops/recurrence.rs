//! The maps h -> factor * h + offset, under composition.

use std::marker::PhantomData;

use fearless_simd::mask64x8;
use fearless_simd::prelude::*;

use super::{Differentiable, Operator, scaled_notes, unit};
use crate::cpu::lanes::Lanes;
use crate::cpu::parts::Parts;
use crate::cpu::scaled::{self, normalize};
use crate::cpu::scan::spot::{FACTORS, RESULT, Spot, VALUES};

/// A state is the offset, then the factor: scaled numbers of `M` parts.
pub struct Recurrence<T, const M: usize>(PhantomData<T>);

/// A zero state masks a factor that is NaN: either an infinity met a zero in it, or the offset is NaN too.
#[inline(always)]
pub fn compose<S: Simd, const M: usize, const N: usize>(
    a: Lanes<S, N>,
    b: Lanes<S, N>,
) -> Lanes<S, N> {
    // Most need no rescaling, which is exact but would be most of the wait for a fold.
    let (state, offset, factor) = (a.parts::<M>(0), b.parts::<M>(0), b.parts::<M>(M));
    if (scaled::is_bare(state) & scaled::is_bare(offset) & scaled::is_bare(factor)).all_true() {
        return Lanes::join(
            scaled::affine::<S, f64, M, true, true>(state, Some(factor), Some(offset)),
            a.parts(M),
        );
    }
    let factor = normalize(factor);
    let carried = scaled::masked_product::<S, M, true>(factor, normalize(state));
    let offset = scaled::relax(scaled::add(carried, normalize(offset)));
    // Only `b`'s factor is ever used, so `a`'s is left as it is.
    Lanes::join(offset, a.parts(M))
}

impl<T: Parts, const M: usize, const N: usize> Operator<N> for Recurrence<T, M> {
    const IDENTITY: [f64; N] = unit(M);
    const PLAIN_LOOP: bool = T::WIDENED && M == 2;
    const SCALED: bool = true;
    const HOLDS_FACTORS: bool = true;

    #[inline(always)]
    fn is_plain<S: Simd, const WRITES: bool>(state: Lanes<S, N>) -> mask64x8<S> {
        let plain = scaled::is_bare::<S, M>(state.parts(0));
        if WRITES { plain } else { plain & scaled::is_plain::<S, M>(state.parts(M)) }
    }

    #[inline(always)]
    fn assume_plain<S: Simd, const WRITES: bool>(mut state: Lanes<S, N>) -> Lanes<S, N> {
        let identity = Lanes::<S, N>::splat(state.simd(), Self::IDENTITY);
        state.0[M - 1] = identity.0[M - 1];
        if WRITES { Lanes::join(state.parts::<M>(0), identity.parts(M)) } else { state }
    }

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, N>, b: Lanes<S, N>) -> Lanes<S, N> {
        compose::<S, M, N>(a, b)
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        state: Lanes<S, N>,
    ) -> Lanes<S, N> {
        // SAFETY: the caller's promise.
        let (a, b) = unsafe { (at.read::<T, M>(FACTORS), at.read::<T, M>(VALUES)) };
        let factor = if WRITES {
            state.parts(M)
        } else {
            scaled::times::<S, T, M, true, PLAIN>(state.parts(M), a)
        };
        Lanes::join(
            scaled::affine::<S, T, M, false, PLAIN>(state.parts(0), Some(a), Some(b)),
            factor,
        )
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, state: Lanes<S, N>) {
        // SAFETY: the caller's promise.
        unsafe { at.write::<T, M>(RESULT, scaled::store_often_plain::<S, T, M>(state.parts(0))) }
    }
}

impl<T: Parts, const M: usize, const N: usize> Differentiable<N> for Recurrence<T, M> {
    #[inline(always)]
    unsafe fn note<S: Simd, const PLAIN: bool>(at: &Spot<S>, state: Lanes<S, N>) -> Lanes<S, N> {
        // SAFETY: the caller's promise.
        unsafe {
            scaled_notes::write::<S, T, M>(at, state.parts(0));
            Self::step::<S, true, PLAIN>(at, state)
        }
    }
}
