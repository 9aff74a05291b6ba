//! Eight states side by side. The width is the same at every SIMD level.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

pub const LANES: usize = 8;

/// One part of eight states, in memory.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f64; LANES]);

/// Eight states of `N` 64-bit parts each. An integer part is kept as bits.
#[derive(Clone, Copy)]
pub struct Lanes<S: Simd, const N: usize>(pub [f64x8<S>; N]);

impl<S: Simd, const N: usize> Lanes<S, N> {
    #[inline(always)]
    pub fn from_fn(simd: S, part: impl Fn(usize) -> f64x8<S>) -> Self {
        // `array::from_fn` is not always inlined, and would then lose the SIMD level.
        let mut parts = [f64x8::splat(simd, 0.0); N];
        for (k, slot) in parts.iter_mut().enumerate() {
            *slot = part(k);
        }
        Self(parts)
    }

    #[inline(always)]
    pub fn simd(self) -> S {
        self.0[0].simd
    }

    #[inline(always)]
    pub fn splat(simd: S, parts: [f64; N]) -> Self {
        Self::from_fn(
            simd,
            #[inline(always)]
            |k| f64x8::splat(simd, parts[k]),
        )
    }

    /// The `M` parts from `first` on.
    #[inline(always)]
    pub fn parts<const M: usize>(self, first: usize) -> Lanes<S, M> {
        Lanes::from_fn(
            self.simd(),
            #[inline(always)]
            |k| self.0[first + k],
        )
    }

    /// The parts of `first`, then those of `second`.
    #[inline(always)]
    pub fn join<const M: usize>(first: Lanes<S, M>, second: Lanes<S, M>) -> Self {
        Self::from_fn(
            first.simd(),
            #[inline(always)]
            |k| if k < M { first.0[k] } else { second.0[k - M] },
        )
    }

    /// Lane `i` takes lane `source(i)`, which the compiler must be able to work out.
    #[inline(always)]
    pub fn permute(self, source: impl Fn(usize) -> usize) -> Self {
        let simd = self.simd();
        Self::from_fn(
            simd,
            #[inline(always)]
            |k| {
                f64x8::from_fn(
                    simd,
                    #[inline(always)]
                    |i| self.0[k][source(i)],
                )
            },
        )
    }

    /// The last `BY` lanes of `self`, then all but the last `BY` of `next`.
    #[inline(always)]
    pub fn shift_into<const BY: usize>(self, next: Self) -> Self {
        Self::from_fn(
            self.simd(),
            #[inline(always)]
            |k| match BY {
                1 => self.0[k].slide::<7>(next.0[k]),
                2 => self.0[k].slide::<6>(next.0[k]),
                _ => self.0[k].slide::<4>(next.0[k]),
            },
        )
    }

    /// The even lanes of both, and the odd ones.
    #[inline(always)]
    pub fn unzip(self, next: Self) -> (Self, Self) {
        (
            Self::from_fn(
                self.simd(),
                #[inline(always)]
                |k| self.0[k].unzip_low(next.0[k]),
            ),
            Self::from_fn(
                self.simd(),
                #[inline(always)]
                |k| self.0[k].unzip_high(next.0[k]),
            ),
        )
    }

    #[inline(always)]
    pub fn select(mask: mask64x8<S>, yes: Self, no: Self) -> Self {
        Self::from_fn(
            yes.simd(),
            #[inline(always)]
            |k| mask.select(yes.0[k], no.0[k]),
        )
    }
}
