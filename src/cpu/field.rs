//! Real and complex vectors behind one interface, for the ops that serve both.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8, mask32x16, mask64x8};

use super::lanes::Lanes;
use super::parts::Parts;
use super::scaled;

pub trait Field<S: Simd>: Copy {
    type Flags: SimdMask<S>;
    const BYTES: usize;

    /// # Safety
    /// `BYTES` lie at `from`, aligned for an element.
    unsafe fn read(simd: S, from: *const u8) -> Self;
    /// # Safety
    /// `BYTES` fit at `to`, aligned for an element.
    unsafe fn write(self, to: *mut u8);

    fn zeros(self) -> Self::Flags;
    fn nans(self) -> Self::Flags;
    fn zero_where(self, flags: Self::Flags) -> Self;
    fn conjugate(self) -> Self;
    fn over(self, divisor: Self) -> Self;
    fn negated(self) -> Self;
    /// `self * factor / divisor^POWER`, where only the result can overflow or underflow.
    fn product_over<const POWER: u8>(self, factor: Self, divisor: Self) -> Self;
}

#[inline(always)]
fn scaled_product_over<S: Simd>(operands: [f64x8<S>; 3], power: u8) -> f64x8<S> {
    let zero = f64x8::splat(operands[0].simd, 0.0);
    let mut numbers = [Lanes([zero; 2]); 3];
    for (number, operand) in numbers.iter_mut().zip(operands) {
        *number = scaled::load::<S, f64, 2>(Lanes([operand, zero]));
    }
    let [x, factor, divisor] = numbers;
    let top = scaled::multiply(x, factor);
    let bottom = if power == 2 { scaled::multiply(divisor, divisor) } else { divisor };
    let exponent = scaled::exponent(top) - scaled::exponent(bottom);
    scaled::store::<S, f64, 2>(Lanes([top.0[0] / bottom.0[0], exponent.bitcast()])).0[0]
}

#[inline(always)]
fn widened_product_over<S: Simd>([x, factor, divisor]: [f32x16<S>; 3], power: u8) -> f32x16<S> {
    let (x, factor, divisor) = (x.widen(), factor.widen(), divisor.widen());
    let bottom = if power == 2 { (divisor.0 * divisor.0, divisor.1 * divisor.1) } else { divisor };
    (x.0 * factor.0 / bottom.0).narrow(x.1 * factor.1 / bottom.1)
}

macro_rules! real_fields {
    ($($vector:ident, $mask:ident, $careful_product_over:ident;)*) => {$(
        impl<S: Simd> Field<S> for $vector<S> {
            type Flags = $mask<S>;
            const BYTES: usize = size_of::<Self>();

            #[inline(always)]
            unsafe fn read(_: S, from: *const u8) -> Self {
                // SAFETY: the caller's promise, and their token proves the vector's level.
                unsafe { from.cast::<Self>().read_unaligned() }
            }
            #[inline(always)]
            unsafe fn write(self, to: *mut u8) {
                // SAFETY: the caller's promise.
                unsafe { to.cast::<Self>().write_unaligned(self) }
            }
            #[inline(always)]
            fn zeros(self) -> $mask<S> {
                self.simd_eq(0.0)
            }
            #[inline(always)]
            fn nans(self) -> $mask<S> {
                self.is_nan()
            }
            #[inline(always)]
            fn zero_where(self, flags: $mask<S>) -> Self {
                flags.select(Self::splat(self.simd, 0.0), self)
            }
            #[inline(always)]
            fn conjugate(self) -> Self {
                self
            }
            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }
            #[inline(always)]
            fn negated(self) -> Self {
                -self
            }
            #[inline(always)]
            fn product_over<const POWER: u8>(self, factor: Self, divisor: Self) -> Self {
                let (top, bottom) = (self * factor, if POWER == 2 { divisor * divisor } else { divisor });
                let in_range = (top.is_normal() | self.zeros() | factor.zeros()) & bottom.is_normal();
                if in_range.all_true() {
                    return top / bottom;
                }
                in_range.select(top / bottom, $careful_product_over([self, factor, divisor], POWER))
            }
        }
    )*};
}
real_fields! {
    f32x16, mask32x16, widened_product_over;
    f64x8, mask64x8, scaled_product_over;
}

/// The real parts, the imaginary parts, and room for an exponent.
pub type Complex<S> = Lanes<S, 3>;

impl<S: Simd> Field<S> for Complex<S> {
    type Flags = mask64x8<S>;
    const BYTES: usize = 2 * size_of::<f64x8<S>>();

    #[inline(always)]
    unsafe fn read(simd: S, from: *const u8) -> Self {
        // SAFETY: the caller's promise.
        unsafe { <[f64; 2]>::read(simd, from.cast()) }
    }
    #[inline(always)]
    unsafe fn write(self, to: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { <[f64; 2]>::write(to.cast(), self) }
    }
    #[inline(always)]
    fn zeros(self) -> mask64x8<S> {
        scaled::zeros(self)
    }
    #[inline(always)]
    fn nans(self) -> mask64x8<S> {
        self.0[0].is_nan() | self.0[1].is_nan()
    }
    #[inline(always)]
    fn zero_where(self, flags: mask64x8<S>) -> Self {
        Self::select(flags, Self::splat(self.simd(), [0.0; 3]), self)
    }
    #[inline(always)]
    fn conjugate(self) -> Self {
        scaled::conjugate(self)
    }
    #[inline(always)]
    fn negated(self) -> Self {
        Lanes([-self.0[0], -self.0[1], self.0[2]])
    }
    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        // Scaling could lose a tiny part that a zero divisor makes infinite.
        let top = Self::select(divisor.zeros(), self, to_scaled(self));
        scaled::store::<S, [f64; 2], 3>(quotient(top, to_scaled(divisor)))
    }
    #[inline(always)]
    fn product_over<const POWER: u8>(self, factor: Self, divisor: Self) -> Self {
        let mut result = scaled::multiply(to_scaled(self), to_scaled(factor));
        for _ in 0..POWER {
            result = quotient(result, to_scaled(divisor));
        }
        scaled::store::<S, [f64; 2], 3>(result)
    }
}

#[inline(always)]
fn to_scaled<S: Simd>(z: Complex<S>) -> Complex<S> {
    scaled::load::<S, [f64; 2], 3>(Lanes([z.0[0], z.0[1], f64x8::splat(z.simd(), 0.0)]))
}

/// Of scaled numbers, which keeps the divisor's norm in range.
#[inline(always)]
fn quotient<S: Simd>(top: Complex<S>, bottom: Complex<S>) -> Complex<S> {
    let ([a, b, _], [c, d, _]) = (top.0, bottom.0);
    let exponent = (scaled::exponent(top) - scaled::exponent(bottom)).bitcast();
    let norm = c.mul_add(c, d * d);
    let (u, v) = (c / norm, d / norm);
    let (re, im) = (a.mul_add(u, b * v), b.mul_add(u, -(a * v)));
    // One correction by the residual more than halves the error.
    let (p, q) = (
        (-re).mul_add_precise(c, im.mul_add_precise(d, a)),
        (-re).mul_add_precise(d, (-im).mul_add_precise(c, b)),
    );
    let corrected = Lanes([re + p.mul_add(u, q * v), im + q.mul_add(u, -(p * v)), exponent]);
    let quotient = Lanes::select((p + q).is_finite(), corrected, Lanes([re, im, exponent]));

    let vanished = a * 0.0 + b * 0.0;
    let quotient =
        Lanes::select(norm.is_infinite(), Lanes([vanished, vanished, exponent]), quotient);
    Lanes::select(
        norm.simd_eq(0.0),
        Lanes([a * f64::INFINITY, b * f64::INFINITY, exponent]),
        quotient,
    )
}
