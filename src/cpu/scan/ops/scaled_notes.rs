//! Notes that are scaled numbers.
//!
//! A real f32's seldom has an exponent, so its note is just the mantissa, which halves the traffic. One
//! that has is *boxed*: the note is a NaN that holds the exponent, and the mantissa is spilled.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8};

use crate::cpu::lanes::Lanes;
use crate::cpu::parts::Parts;
use crate::cpu::scaled::exponent;
use crate::cpu::scan::spot::{SPILLS, Spot};

/// A NaN, whose last bit none that came from an f32 has.
const BOX: i64 = -1 << 51 | 1;
/// Makes an exponent positive. Reaching it would take over 10^12 elements.
const BIAS: i64 = 1 << 49;

const fn are_short<T: Parts, const M: usize>() -> bool {
    T::WIDENED && M == 2
}

/// # Safety
/// For all of these, the spot is a whole vector within the notes, which are for `T`s.
#[inline(always)]
pub unsafe fn write<S: Simd, T: Parts, const M: usize>(at: &Spot<S>, number: Lanes<S, M>) {
    // SAFETY: the caller's promise.
    unsafe {
        if !are_short::<T, M>() {
            at.notes().write(number);
        } else if exponent(number).simd_eq(0).all_true() {
            at.notes().write(number.parts::<1>(0));
        } else {
            let biased = exponent(number).clamp(-BIAS, BIAS - 1) + BIAS;
            at.notes().write(Lanes([(biased << 1 | BOX).bitcast()]));
            at.write::<f64, M>(SPILLS, number);
        }
    }
}

/// A boxed note reads as a NaN.
#[inline(always)]
pub unsafe fn glance<S: Simd, T: Parts, const M: usize>(at: &Spot<S>) -> Lanes<S, M> {
    // SAFETY: the caller's promise.
    unsafe {
        if !are_short::<T, M>() {
            return at.notes().read();
        }
        Lanes::join(at.notes::<1>().read(), Lanes::splat(at.simd, [0.0]))
    }
}

#[inline(always)]
pub unsafe fn read<S: Simd, T: Parts, const M: usize>(at: &Spot<S>) -> Lanes<S, M> {
    // SAFETY: the caller's promise.
    unsafe {
        let note = glance::<S, T, M>(at);
        let bits: i64x8<S> = note.0[0].bitcast();
        if !are_short::<T, M>() || !(bits & BOX).simd_eq(BOX).all_true() {
            return note;
        }
        let exponent: f64x8<S> = (((bits ^ BOX).cast_unsigned() >> 1) - BIAS as u64).bitcast();
        Lanes::join(at.read::<f64, 1>(SPILLS), Lanes([exponent]))
    }
}
