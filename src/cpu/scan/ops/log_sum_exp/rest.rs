//! The stage of an f32 `logcumsumexp` that the sweep takes.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8, u64x8};

use super::Comparison;
use crate::cpu::lanes::{LANES, Lanes, Line};
use crate::cpu::planes::RawPlanes;
use crate::cpu::scan::ops::{Differentiable, Operator};
use crate::cpu::scan::spot::{FACTORS, NOTES, RESULT, Spot, VALUES};
use crate::cpu::scan::tile::Sweep;

/// In the word that holds the high half of a ratio's power of two: whether the element rises, and
/// whether it is -inf.
pub const RISES: u32 = 1 << 31;
pub const MASKED: u32 = 1;

/// Its values are the ratios' excesses over powers of two, and its factors those powers' words.
///
/// In a `STEADY` block, its values are the ratios themselves.
pub struct Rest<const STEADY: bool>;

impl<const STEADY: bool> Rest<STEADY> {
    #[inline(always)]
    unsafe fn compare<S: Simd>(at: &Spot<S>) -> (Comparison<S>, u64x8<S>) {
        if STEADY {
            // SAFETY: the caller's promise.
            let Lanes([ratio]) = unsafe { at.read::<f32, 1>(VALUES) };
            let rises = mask64x8::splat(at.simd, false);
            return (Comparison { rises, ratio }, u64x8::splat(at.simd, 0));
        }
        // SAFETY: the caller's promise.
        let (Lanes([excess]), Lanes([word])) =
            unsafe { (at.read::<f32, 1>(VALUES), at.read::<u32, 1>(FACTORS)) };
        let signed = f64x8::from_bits(word.to_bits() << 32);
        let power = f64x8::from_bits(signed.to_bits() & f64::INFINITY.to_bits());
        let rises = signed.is_sign_negative();
        (Comparison { rises, ratio: power.mul_add(excess, power) }, word.to_bits())
    }
}

impl<const STEADY: bool> Operator<1> for Rest<STEADY> {
    const IDENTITY: [f64; 1] = [0.0];
    const PLAIN_LOOP: bool = true;

    fn combine<S: Simd>(_: Lanes<S, 1>, _: Lanes<S, 1>) -> Lanes<S, 1> {
        unreachable!("folds combine whole states")
    }

    #[inline(always)]
    unsafe fn step<S: Simd, const WRITES: bool, const PLAIN: bool>(
        at: &Spot<S>,
        Lanes([rest]): Lanes<S, 1>,
    ) -> Lanes<S, 1> {
        // SAFETY: the caller's promise.
        Lanes([unsafe { Self::compare(at) }.0.take(rest)])
    }

    #[inline(always)]
    unsafe fn store<S: Simd>(at: &Spot<S>, rest: Lanes<S, 1>) {
        // SAFETY: the caller's promise.
        unsafe { at.write::<f32, 1>(RESULT, rest) }
    }
}

impl<const STEADY: bool> Differentiable<1> for Rest<STEADY> {
    #[inline(always)]
    unsafe fn note<S: Simd, const PLAIN: bool>(
        at: &Spot<S>,
        Lanes([rest]): Lanes<S, 1>,
    ) -> Lanes<S, 1> {
        // SAFETY: the caller's promise.
        unsafe {
            let (comparison, word) = Self::compare(at);
            at.notes().write(comparison.shares(rest, (word & u64::from(MASKED)).simd_ne(0)));
            Lanes([comparison.take(rest)])
        }
    }
}

/// A stretch ends on a sum a rounding away from the one that the next starts on. An early share would
/// gather the differences of all later stretches, so the last kept share makes up for each.
pub unsafe fn reconcile(tile: &Sweep, columns: Range<usize>, ends: RawPlanes, edges: RawPlanes) {
    let size = size_of::<[f64; 2]>();
    let notes =
        tile.windows[0][NOTES].moved(tile.rows as isize - 1, 0, size).start.cast::<[Line; 2]>();
    for (turn, column) in columns.enumerate() {
        // SAFETY: the caller's columns are within the tile's notes and the planes.
        let ([kept, _], [anchor, rest], [next_anchor, next_rest]) =
            unsafe { (&mut *notes.add(column / LANES), ends.column(column), edges.column(turn)) };
        let shift = if anchor == next_anchor { 1.0 } else { (anchor - next_anchor).exp() };
        kept.0[column % LANES] *= shift * (1.0 + rest) / (1.0 + next_rest);
    }
}
