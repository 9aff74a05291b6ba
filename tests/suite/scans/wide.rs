//! The references' arithmetic.

use anyhow::{Result, ensure};
use num_complex::Complex64;
use twofloat::TwoFloat;

use crate::support::sample::Sample;

/// Any element's value, whatever its type.
#[derive(Clone, Copy, Debug)]
pub struct Exact {
    pub z: Complex64,
    /// 0 for a float.
    pub integer: i128,
}

impl Exact {
    pub fn of<T: Sample>(x: T) -> Self {
        let z = x.to_complex();
        let integer = match T::DIGITS {
            0 => x.bits() as i128 - (i128::from(z.re < 0.0) << (8 * size_of::<T>())),
            _ => 0,
        };
        Self { z, integer }
    }

    /// Tells the zeros apart, but not the NaNs.
    pub fn is(self, other: Self) -> bool {
        let bits = |x: Self| (x.z.re.to_bits(), x.z.im.to_bits(), x.integer);
        bits(self) == bits(other) || (self.z.is_nan() && other.z.is_nan())
    }
}

/// A complex double-double, beside the same computation on moduli, which errors are measured against.
#[derive(Clone, Copy)]
pub struct Wide {
    re: TwoFloat,
    im: TwoFloat,
    pub size: f64,
}

fn modulus(z: Complex64) -> f64 {
    if z.im == 0.0 { z.re.abs() } else { z.norm_sqr().sqrt() }
}

impl Wide {
    pub fn of(z: impl Into<Complex64>) -> Self {
        let z = z.into();
        Self { re: z.re.into(), im: z.im.into(), size: modulus(z) }
    }

    pub fn plus(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im, size: self.size + other.size }
    }

    pub fn times(self, other: Self) -> Self {
        Self {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
            size: self.size * other.size,
        }
    }

    /// In two halves, since the whole factor could be subnormal and so have few digits.
    pub fn times_exp_of_difference(self, x: f64, y: f64) -> Self {
        let root = Self::of(exp_of_difference(x / 2.0, y / 2.0));
        self.times(root).times(root)
    }

    pub fn conj(self) -> Self {
        Self { im: -self.im, ..self }
    }

    /// `found` may instead be the infinity that this rounds to.
    pub fn ensure_near<T: Sample>(self, found: Complex64, bound: f64) -> Result<()> {
        let error = modulus(Complex64::new((self.re - found.re).hi(), (self.im - found.im).hi()));
        let (re, im) = (self.re.hi(), self.im.hi());
        ensure!(
            error <= bound || (found.re.is_infinite() && found.re == T::of(re).real()),
            "{found:e} is {error:e} from {re:e}{im:+e}i, and the bound is {bound:e}"
        );
        Ok(())
    }
}

/// `exp(anchor) * sum`. The anchor moves rarely, so that a slow ramp is not rescaled at each step.
#[derive(Clone, Copy)]
pub struct Exponentials {
    pub anchor: f64,
    sum: TwoFloat,
}

impl Exponentials {
    pub fn of(x: f64) -> Self {
        Self { anchor: x, sum: 1.0.into() }
    }

    pub fn with(self, x: f64) -> Self {
        if x == f64::NEG_INFINITY {
            self
        } else if x - self.anchor > 1.0 {
            Self { anchor: x, sum: self.sum * exp_of_difference(self.anchor, x) + 1.0 }
        } else {
            Self { sum: self.sum + exp_of_difference(x, self.anchor), ..self }
        }
    }

    pub fn sum(self) -> f64 {
        self.sum.hi()
    }

    pub fn ln(self) -> f64 {
        self.anchor + self.sum().ln()
    }
}

/// `exp(x - y)`, without the rounding of `x - y`.
fn exp_of_difference(x: f64, y: f64) -> f64 {
    let power = (x - y).exp();
    if power > 0.0 { power.mul_add(TwoFloat::new_sub(x, y).lo(), power) } else { 0.0 }
}
