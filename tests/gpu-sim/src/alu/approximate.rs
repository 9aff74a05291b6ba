//! Approximate instructions, made as wrong as the PTX manual allows.
//!
//! As on hardware, the error depends on the input alone, and an exact result stays exact.

use super::{Alu, unary};
use crate::error::Result;
use crate::ptx::{Opcode, Type};

pub fn decode(opcode: &mut Opcode, ty: Type) -> Result<Alu> {
    let ftz = opcode.take("ftz");
    let flush = move |x: f32| if ftz && x.is_subnormal() { 0f32.copysign(x) } else { x };
    Ok(match (opcode.name, ty.bits) {
        ("ex2", 32) => unary(move |x: f32| flush(within_ulps(f64::from(flush(x)).exp2(), 2.0))),
        ("rcp", 32) => unary(move |x: f32| flush(within_ulps(f64::from(flush(x)).recip(), 1.0))),
        ("lg2", 32) => unary(move |x: f32| log2(flush(x))),
        ("rcp", 64) if ftz => unary(coarse_reciprocal),
        _ => return Err(opcode.unknown()),
    })
}

/// A number in [-1, 1) that looks random.
#[inline(always)]
fn noise(value: f64) -> f64 {
    let mixed = value.to_bits().wrapping_mul(0x9E37_79B9_7F4A_7C15);
    f64::from((mixed >> 32) as i32) / f64::from(1u32 << 31)
}

#[inline(always)]
fn within_ulps(exact: f64, ulps: f64) -> f32 {
    let nearest = exact as f32;
    if f64::from(nearest) == exact || !nearest.is_normal() {
        return nearest;
    }
    let binade = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
    let (ulp, magnitude) = (binade * f64::from(f32::EPSILON), exact.abs());
    // Rounding adds the last half ulp. Past the top of the binade it would add more.
    let perturbed = (magnitude + noise(exact) * (ulps - 0.5) * ulp).min(2.0 * binade);
    perturbed.copysign(exact) as f32
}

/// Around 1 the bound is absolute, 2^-22, which is ruinous for a small logarithm.
fn log2(x: f32) -> f32 {
    let exact = f64::from(x).log2();
    if exact.abs() < 1.0 && exact != 0.0 {
        (exact + noise(exact) * 0.875 / f64::from(1 << 22)) as f32
    } else {
        within_ulps(exact, 2.0)
    }
}

/// Reads and writes only the upper word of an f64.
fn coarse_reciprocal(x: f64) -> f64 {
    let coarse = |x: f64| match x {
        _ if x.is_nan() => f64::from_bits(0x7FFF_FFFF << 32),
        _ if x.is_subnormal() => 0f64.copysign(x),
        _ => f64::from_bits(x.to_bits() >> 32 << 32),
    };
    coarse(coarse(x).recip())
}
