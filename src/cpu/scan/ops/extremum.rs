//! Maxima, and minima as the maxima of flipped keys.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, f64x8, i64x8, mask64x8, u64x8};

use super::{Differentiable, Operator};
use crate::cpu::lanes::Lanes;
use crate::cpu::parts::Parts;
use crate::cpu::planes::RawPlanes;
use crate::cpu::scan::kernel::Kernel;
use crate::cpu::scan::spot::{RESULT, SECOND, Spot, VALUES};
use crate::cpu::scan::sweep::sweep;
use crate::cpu::scan::tile::Sweep;

/// A state is the greatest key and, with a second part, its index or -1.
pub struct Extremum<T>(PhantomData<T>);

pub trait Key: Parts {
    const LEAST: f64;
    const FLOAT: bool = false;
}

impl Key for u32 {
    const LEAST: f64 = f64::from_bits(0);
}
impl Key for u64 {
    const LEAST: f64 = f64::from_bits(1 << 63);
}
impl Key for f32 {
    const LEAST: f64 = f64::NEG_INFINITY;
    const FLOAT: bool = true;
}
impl Key for f64 {
    const LEAST: f64 = f64::NEG_INFINITY;
    const FLOAT: bool = true;
}

#[inline(always)]
fn float_beats<S: Simd, V: SimdFloat<S>>(later: V, earlier: V) -> V::Mask {
    later.simd_ge(earlier) | later.is_nan()
}

#[inline(always)]
fn beats<S: Simd, T: Key>(later: f64x8<S>, earlier: f64x8<S>) -> mask64x8<S> {
    if T::FLOAT {
        float_beats(later, earlier)
    } else {
        later.bitcast::<i64x8<S>>().simd_ge(earlier.bitcast::<i64x8<S>>())
    }
}

#[inline(always)]
fn flipped<S: Simd>(at: &Spot<S>, x: f64x8<S>) -> f64x8<S> {
    (x.bitcast::<u64x8<S>>() ^ at.settings.order_mask).bitcast()
}

impl<T: Key, const N: usize> Operator<N> for Extremum<T> {
    const IDENTITY: [f64; N] = {
        let mut none = [f64::from_bits(u64::MAX); N];
        none[0] = T::LEAST;
        none
    };
    const INDEXED: bool = N == 2;
    const PLAIN_LOOP: bool = true;

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, N>, b: Lanes<S, N>) -> Lanes<S, N> {
        Lanes::select(beats::<S, T>(b.0[0], a.0[0]), b, a)
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        state: Lanes<S, N>,
    ) -> Lanes<S, N> {
        let mut own = Lanes([at.index.bitcast(); N]);
        // SAFETY: the caller's promise.
        own.0[0] = flipped(at, unsafe { at.read::<T, 1>(VALUES) }.0[0]);
        Self::combine(state, own)
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, state: Lanes<S, N>) {
        // SAFETY: the caller's promise.
        unsafe {
            at.write::<T, 1>(RESULT, Lanes([flipped(at, state.0[0])]));
            if N == 2 {
                at.write::<u64, 1>(SECOND, state.parts(N - 1));
            }
        }
    }
}

impl<T: Key> Differentiable<1> for Extremum<T> {
    #[inline(always)]
    unsafe fn note<S: Simd, const PLAIN: bool>(at: &Spot<S>, state: Lanes<S, 1>) -> Lanes<S, 1> {
        // SAFETY: the caller's promise.
        unsafe {
            let own = flipped(at, at.read::<T, 1>(VALUES).0[0]);
            let wins = beats::<S, T>(own, state.0[0]);
            let [all, none] = [f64::from_bits(u64::MAX), 0.0];
            at.notes().write(Lanes::select(
                wins,
                Lanes::splat(at.simd, [all]),
                Lanes::splat(at.simd, [none]),
            ));
            Self::combine(state, Lanes([own]))
        }
    }
}

/// For f32s without indices.
pub fn of_floats() -> Kernel {
    unsafe fn either<const WRITES: bool>(tile: &mut Sweep, states: RawPlanes) {
        let sweep = if tile.is_segmented() {
            sweep::<Extremum<f32>, 1, WRITES>
        } else {
            sweep::<Packed, 1, WRITES>
        };
        // SAFETY: the caller's promise.
        unsafe { sweep(tile, states) }
    }
    Kernel { total: either::<false>, scan: either::<true>, ..Kernel::of::<Extremum<f32>, 1>() }
}

/// Keeps its keys as f32s, in half a vector. Converting them would take longer than comparing them.
struct Packed;

impl Packed {
    #[inline(always)]
    fn keys<S: Simd>(Lanes([packed]): Lanes<S, 1>) -> f32x8<S> {
        packed.bitcast::<f32x16<S>>().split().0
    }

    #[inline(always)]
    fn of<S: Simd>(keys: f32x8<S>) -> Lanes<S, 1> {
        Lanes([keys.combine(keys).bitcast()])
    }

    #[inline(always)]
    fn flipped<S: Simd>(at: &Spot<S>, x: f32x8<S>) -> f32x8<S> {
        f32x8::from_bits(x.to_bits() ^ (at.settings.order_mask >> 32) as u32)
    }
}

impl Operator<1> for Packed {
    const IDENTITY: [f64; 1] = [f32::LEAST];
    const PLAIN_LOOP: bool = true;

    #[inline(always)]
    fn pack<S: Simd>(Lanes([keys]): Lanes<S, 1>) -> Lanes<S, 1> {
        Lanes([keys.narrow(keys).bitcast()])
    }

    #[inline(always)]
    fn unpack<S: Simd>(Lanes([packed]): Lanes<S, 1>) -> Lanes<S, 1> {
        Lanes([packed.bitcast::<f32x16<S>>().widen().0])
    }

    #[inline(always)]
    fn combine<S: Simd>(a: Lanes<S, 1>, b: Lanes<S, 1>) -> Lanes<S, 1> {
        let (earlier, later) = (Self::keys(a), Self::keys(b));
        Self::of(float_beats(later, earlier).select(later, earlier))
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        state: Lanes<S, 1>,
    ) -> Lanes<S, 1> {
        // SAFETY: the caller's promise.
        Self::combine(state, Self::of(Self::flipped(at, unsafe { at.floats(VALUES) })))
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, state: Lanes<S, 1>) {
        // SAFETY: the caller's promise.
        unsafe { at.write_floats(RESULT, Self::flipped(at, Self::keys(state))) }
    }
}
