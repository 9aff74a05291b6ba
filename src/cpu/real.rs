//! Vectors of f32 or f64, with exp and log.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, f64x8, i32x16, i64x8, u32x16};

use crate::coefficients::*;

pub trait Real<S: Simd>: SimdFloat<S> {
    fn constant(self, value: f64) -> Self;
    /// exp(-|x|).
    fn exp_minus_abs(self) -> Self;
    /// log(1 + t) for t in [-1/2, 1].
    fn log1p_near(self) -> Self;
    /// log(1 + t) for t in [0, 1], where f32 can do without a division.
    fn log1p_unit(self) -> Self;
    /// log(x / 2^shift) + nudge, for a positive normal x.
    fn log_of_normal(self, shift: Self, nudge: Self) -> Self;
    /// log(x) + nudge, for a nudge far below 1. It is dropped where the logarithm is not finite.
    fn log_plus(self, nudge: Self) -> Self;

    #[inline(always)]
    fn log(self) -> Self {
        self.log_plus(self.constant(0.0))
    }

    /// The nudge puts back what rounding 1 + x lost.
    #[inline(always)]
    fn log_one_plus(self) -> Self {
        self.log_offset(self.constant(1.0))
    }

    /// log(offset + self), for an offset of 0 or 1, without the sum's rounding error.
    #[inline(always)]
    fn log_offset(self, offset: Self) -> Self {
        let sum = offset + self;
        sum.log_plus((self - (sum - offset)) / sum)
    }
}

#[inline(always)]
fn horner<S: Simd, V: SimdFloat<S>>(simd: S, x: V, coefficients: &[V::Element]) -> V {
    let mut sum = V::splat(simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, V::splat(simd, coefficient));
    }
    sum
}

/// 2^64: what moves any subnormal among the normal numbers.
const HEADROOM: f64 = (1u128 << 64) as f64;

macro_rules! common_methods {
    ($float:ident, $bits:ident, floor: $floor:literal, $ln2_high:ident, $ln2_low:ident, $exp:ident, $atanh:ident) => {
        #[inline(always)]
        fn constant(self, value: f64) -> Self {
            Self::splat(self.simd, value as $float)
        }

        #[inline(always)]
        fn exp_minus_abs(self) -> Self {
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            // Adding it leaves the nearest integer in the low bits.
            const ROUNDER: $float = (3u64 << (FRACTION_BITS - 1)) as $float;

            let y = -self.abs();
            let y = y.simd_lt($floor).select(self.constant($floor), y);
            let shifted = y.mul_add(std::$float::consts::LOG2_E, ROUNDER);
            let k = shifted - ROUNDER;
            let r = k.mul_add(-$ln2_low, k.mul_add(-$ln2_high, y));
            let near_one = (r * r).mul_add(horner(self.simd, r, &$exp), r) + 1.0;
            // Scaling in two steps rounds a subnormal result only once.
            let power = (shifted.to_bits() << FRACTION_BITS) + self.constant(HEADROOM).to_bits();
            near_one * Self::from_bits(power) * self.constant(1.0 / HEADROOM)
        }

        #[inline(always)]
        fn log1p_near(self) -> Self {
            let s = self / (self + 2.0);
            let square = s * s;
            s.mul_add(square.mul_add(horner(self.simd, square, &$atanh), -self), self)
        }

        #[inline(always)]
        fn log_of_normal(self, shift: Self, nudge: Self) -> Self {
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;

            let bits: $bits<S> = self.bitcast();
            let least: $bits<S> = self.constant(std::f64::consts::FRAC_1_SQRT_2).bitcast();
            let exponent = (bits - least) >> FRACTION_BITS;
            let mantissa: Self = (bits - (exponent << FRACTION_BITS)).bitcast();
            let k = exponent.to_float::<Self>() - shift;
            k.mul_add($ln2_high, (mantissa - 1.0).log1p_near() + k.mul_add($ln2_low, nudge))
        }

        #[inline(always)]
        fn log_plus(self, nudge: Self) -> Self {
            let zero = self.constant(0.0);
            // The care for other numbers would be a quarter of the work.
            if (self.simd_ge($float::MIN_POSITIVE) & self.simd_le($float::MAX)).all_true() {
                return self.log_of_normal(zero, nudge);
            }
            let subnormal = self.simd_lt($float::MIN_POSITIVE);
            let normal = subnormal.select(self * self.constant(HEADROOM), self);
            let log = normal.log_of_normal(subnormal.select(self.constant(64.0), zero), nudge);

            let log = self.simd_eq($float::INFINITY).select(self, log);
            let log = self.simd_gt(0.0).select(log, self.constant(f64::NAN));
            self.simd_eq(0.0).select(self.constant(f64::NEG_INFINITY), log)
        }
    };
}

impl<S: Simd> Real<S> for f32x16<S> {
    common_methods!(f32, i32x16, floor: -110.0, LN2_HIGH_F32, LN2_LOW_F32, EXP_F32, ATANH_F32);

    #[inline(always)]
    fn log1p_unit(self) -> Self {
        self.mul_add(self * horner(self.simd, self, &LOG1P_F32), self)
    }
}

impl<S: Simd> Real<S> for f64x8<S> {
    common_methods!(f64, i64x8, floor: -750.0, LN2_HIGH_F64, LN2_LOW_F64, EXP_F64, ATANH_F64);

    #[inline(always)]
    fn log1p_unit(self) -> Self {
        self.log1p_near()
    }
}

/// a - b, and what rounding it lost.
#[inline(always)]
pub fn exact_difference<S: Simd>(a: f32x16<S>, b: f32x16<S>) -> (f32x16<S>, f32x16<S>) {
    let difference = a - b;
    let back = a - difference;
    (difference, (a - (difference + back)) + (back - b))
}

/// exp(y + nudge) as exp(r) * 2^k. It gives r, and in the low bits k + `BIAS`.
#[inline(always)]
pub fn reduce_exponent<S: Simd, const BIAS: u32>(
    y: f32x16<S>,
    nudge: f32x16<S>,
) -> (f32x16<S>, u32x16<S>) {
    // Adding it leaves the nearest integer in the low bits.
    let rounder = ((3 << 22) + BIAS) as f32;
    let shifted = y.mul_add(std::f32::consts::LOG2_E, rounder);
    let k = shifted - rounder;
    (k.mul_add(-LN2_HIGH_F32, y) + k.mul_add(-LN2_LOW_F32, nudge), shifted.to_bits())
}

/// exp(r) - 1 for |r| <= ln(2) / 2, to about 2^-24 of itself.
#[inline(always)]
pub fn expm1_near<S: Simd>(r: f32x16<S>) -> f32x16<S> {
    (r * r).mul_add(horner(r.simd, r, &EXP_F32), r)
}

/// base + log(1 + x) as a new base + 2 atanh(s). It gives that base and 2s, for
/// [`add_double_atanh`]. The x is finite and not negative, or a NaN. Where the base and the logarithm
/// cancel, the error is that of numbers near 1.
#[inline(always)]
pub fn reduce_logarithm<S: Simd>(base: f32x16<S>, x: f32x16<S>) -> [f32x16<S>; 2] {
    let (one, sum) = (x.constant(1.0), x + 1.0);
    let rounded_up = sum.to_bits() - std::f32::consts::FRAC_1_SQRT_2.to_bits();
    let exponent = rounded_up & f32::INFINITY.to_bits();
    let power = f32x16::from_bits(exponent + one.to_bits());
    // Twice (1 + x - power) / (1 + x + power), without rounding a tiny x away.
    let double = (x + (one - power)) / ((sum + power) * 0.5);
    let shifted = exponent.bitcast::<i32x16<S>>().to_float::<f32x16<S>>();
    // The high product is exact, so nothing is lost before it cancels, even with no fused multiply-add.
    let [high, low] = [LN2_HIGH_F32, LN2_LOW_F32].map(|part| part / (1 << 23) as f32);
    [shifted.mul_add(low, shifted.mul_add(high, base)), double]
}

#[inline(always)]
pub fn add_double_atanh<S: Simd>([base, double]: [f32x16<S>; 2]) -> f32x16<S> {
    double.mul_add(horner(base.simd, double * double, &DOUBLE_ATANH_F32), base)
}
