//! Numbers with an exponent of their own, so that no intermediate overflows or underflows.
//!
//! The last part is the exponent, an `i64`. The one or two before it are a real or complex
//! mantissa; if that is zero, infinite or NaN, the exponent is irrelevant.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x8, i64x8, mask64x8, u32x8, u64x8};

use super::lanes::Lanes;
use super::parts::Parts;

const EXPONENT_BITS: i64 = 0x7ff << 52;

#[inline(always)]
pub fn exponent<S: Simd, const N: usize>(x: Lanes<S, N>) -> i64x8<S> {
    x.0[N - 1].bitcast()
}

/// The mantissa times `factor`, beside a new exponent.
#[inline(always)]
fn rescale<S: Simd, const N: usize>(
    x: Lanes<S, N>,
    factor: f64x8<S>,
    exponent: i64x8<S>,
) -> Lanes<S, N> {
    Lanes::from_fn(
        x.simd(),
        #[inline(always)]
        |k| if k < N - 1 { x.0[k] * factor } else { exponent.bitcast() },
    )
}

/// Brings a normal mantissa into [1, 4), exactly. A subnormal one becomes normal.
#[inline(always)]
pub fn normalize<S: Simd, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let mut binade = f64x8::splat(x.simd(), f64::MIN_POSITIVE);
    for part in &x.0[..N - 1] {
        binade = binade.max((part.bitcast::<i64x8<S>>() & EXPONENT_BITS).bitcast::<f64x8<S>>());
    }
    let bits: i64x8<S> = binade.min(1.0 / f64::MIN_POSITIVE).bitcast();
    let inverse = i64x8::splat(x.simd(), 2046 << 52) - bits;
    let biased: i64x8<S> = (bits.cast_unsigned() >> 52).bitcast();
    rescale(x, inverse.bitcast(), exponent(x) + (biased - 1023))
}

/// From the parts of a `T`.
#[inline(always)]
pub fn load<S: Simd, T: Parts, const N: usize>(parts: Lanes<S, N>) -> Lanes<S, N> {
    let once = normalize(parts);
    // Only an input that is already f64 can be subnormal there.
    if T::WIDENED { once } else { normalize(once) }
}

/// To the parts of a `T`. So that clamping changes no result, the mantissa must lie within 2^+-600
/// of 1, or for a widened `T` between 2^-890 and 2^840.
#[inline(always)]
pub fn store<S: Simd, T: Parts, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    if T::WIDENED {
        return scale(x, exponent(x).clamp(-1000, 1020));
    }
    let exponent = exponent(x).clamp(-2000, 2000);
    let half = exponent >> 1;
    scale(scale(x, half), exponent - half)
}

/// [`store`], for numbers that mostly have no exponent.
#[inline(always)]
pub fn store_often_plain<S: Simd, T: Parts, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    if exponent(x).simd_eq(0).all_true() { x } else { store::<S, T, N>(x) }
}

#[inline(always)]
fn scale<S: Simd, const N: usize>(x: Lanes<S, N>, power: i64x8<S>) -> Lanes<S, N> {
    rescale(x, ((power + 1023) << 52).bitcast(), power)
}

#[inline(always)]
pub fn multiply<S: Simd, const N: usize>(a: Lanes<S, N>, b: Lanes<S, N>) -> Lanes<S, N> {
    Lanes::from_fn(
        a.simd(),
        #[inline(always)]
        |k| match (N - 1, k) {
            (1, 0) => a.0[0] * b.0[0],
            (2, 0) => a.0[0] * b.0[0] - a.0[1] * b.0[1],
            (2, 1) => a.0[0] * b.0[1] + a.0[1] * b.0[0],
            _ => (exponent(a) + exponent(b)).bitcast(),
        },
    )
}

#[inline(always)]
pub fn zeros<S: Simd, const N: usize>(x: Lanes<S, N>) -> mask64x8<S> {
    x.0[0].simd_eq(0.0) & x.0[N - 2].simd_eq(0.0)
}

#[inline(always)]
pub fn conjugate<S: Simd, const N: usize>(mut x: Lanes<S, N>) -> Lanes<S, N> {
    if N == 3 {
        x.0[1] = -x.0[1];
    }
    x
}

/// Real or complex magnitudes, to within a factor of 2.
#[inline(always)]
pub fn magnitude<S: Simd, const N: usize>(x: Lanes<S, N>) -> f64x8<S> {
    if N == 3 { x.0[0].abs() + x.0[1].abs() } else { x.0[0].abs() }
}

/// The mantissas that lie within 2^+-`bits` of 1.
#[inline(always)]
pub fn within<S: Simd, const N: usize>(x: Lanes<S, N>, bits: u64) -> mask64x8<S> {
    let above_least = magnitude(x).bitcast::<u64x8<S>>() - ((1023 - bits) << 52);
    above_least.simd_lt((2 * bits) << 52)
}

/// A zero `x` stays zero under an infinite factor, and with `NAN` under a NaN too.
#[inline(always)]
pub fn masked_product<S: Simd, const N: usize, const NAN: bool>(
    factor: Lanes<S, N>,
    x: Lanes<S, N>,
) -> Lanes<S, N> {
    let size = magnitude(factor);
    let wild = if NAN { !size.is_finite() } else { size.is_infinite() };
    Lanes::select(zeros(x) & wild, x, multiply(factor, x))
}

/// The mantissas that need no rescaling before the next step.
const TAME_BITS: u64 = 280;

/// Steps by an f32 that a tame mantissa may take unchecked. They leave it *loose*: between 2^-876
/// and 2^793. [`store`], [`times`] and [`affine`] accept that, but what multiplies two states must
/// normalize one of them.
const PLAIN_STEPS: usize = 4;
/// The same, for factors that are zero or within 2^`MILD_BITS` of 1.
pub const MILD_STEPS: usize = 32;
const MILD_BITS: u32 = 16;

/// The range of sizes among some f32 factors. As integers, they keep their order.
#[derive(Clone, Copy)]
pub struct Sizes<S: Simd> {
    /// Less one, which puts a zero above all others.
    least: u32x8<S>,
    greatest: u32x8<S>,
}

impl<S: Simd> Sizes<S> {
    #[inline(always)]
    pub fn none(simd: S) -> Self {
        Self { least: u32x8::splat(simd, u32::MAX), greatest: u32x8::splat(simd, 0) }
    }

    #[inline(always)]
    pub fn include(&mut self, factors: f32x8<S>) {
        let sizes = factors.abs().to_bits();
        *self = Self { least: self.least.min(sizes - 1), greatest: self.greatest.max(sizes) };
    }

    /// The steps by these that a tame mantissa may take unchecked: none, unless all are finite.
    #[inline(always)]
    pub fn plain_steps(self) -> usize {
        let limit = (1 << MILD_BITS) as f32;
        let is_mild =
            self.least.simd_ge(limit.recip().to_bits()) & self.greatest.simd_lt(limit.to_bits());
        if is_mild.all_true() {
            MILD_STEPS
        } else if self.greatest.simd_le(f32::MAX.to_bits()).all_true() {
            PLAIN_STEPS
        } else {
            0
        }
    }
}

/// Whether `result`, which came from multiplying `state` by the parts of a `T`, lost nothing.
#[inline(always)]
fn is_tame<S: Simd, T: Parts, const N: usize>(
    result: Lanes<S, N>,
    state: Lanes<S, N>,
    factor: Lanes<S, N>,
) -> mask64x8<S> {
    let exact =
        if T::WIDENED { zeros(result) } else { zeros(result) & (zeros(state) | zeros(factor)) };
    within(result, TAME_BITS) | exact
}

/// The mantissas that can take [`Sizes::plain_steps`] without rescaling.
#[inline(always)]
pub fn is_plain<S: Simd, const N: usize>(x: Lanes<S, N>) -> mask64x8<S> {
    within(x, TAME_BITS) | zeros(x)
}

/// The plain numbers that have no exponent.
#[inline(always)]
pub fn is_bare<S: Simd, const N: usize>(x: Lanes<S, N>) -> mask64x8<S> {
    is_plain(x) & exponent(x).simd_eq(0)
}

/// `state` times the parts of a `T`. Rescaling is exact, so it is left out until it is needed. With
/// `PLAIN` it always is: see [`Sizes`]. With `MASKS`, a zero state stays zero under any factor.
#[inline(always)]
pub fn times<S: Simd, T: Parts, const N: usize, const MASKS: bool, const PLAIN: bool>(
    state: Lanes<S, N>,
    factor: Lanes<S, N>,
) -> Lanes<S, N> {
    let plain = multiply(state, factor);
    if PLAIN || is_tame::<S, T, N>(plain, state, factor).all_true() {
        return plain;
    }
    let factor = load::<S, T, N>(factor);
    normalize(if MASKS {
        masked_product::<S, N, true>(factor, state)
    } else {
        multiply(state, factor)
    })
}

/// `factor * state + offset`, from the parts of `T`s, with `masked_product`'s `NAN` and `times`'
/// `PLAIN`.
#[inline(always)]
pub fn affine<S: Simd, T: Parts, const N: usize, const NAN: bool, const PLAIN: bool>(
    state: Lanes<S, N>,
    factor: Option<Lanes<S, N>>,
    offset: Option<Lanes<S, N>>,
) -> Lanes<S, N> {
    let mut plain = state;
    if let Some(factor) = factor {
        plain = multiply(factor, state);
    }
    if let Some(offset) = offset {
        for k in 0..N - 1 {
            plain.0[k] += offset.0[k];
        }
        if let Some(factor) = factor.filter(|_| T::WIDENED && N == 2) {
            plain.0[0] = factor.0[0].mul_add(state.0[0], offset.0[0]);
        }
    }
    if PLAIN
        || (is_tame::<S, T, N>(plain, state, factor.unwrap_or(plain)) & exponent(state).simd_eq(0))
            .all_true()
    {
        return plain;
    }
    let mut result = normalize(state);
    if let Some(factor) = factor {
        result = masked_product::<S, N, NAN>(load::<S, T, N>(factor), result);
    }
    relax(match offset {
        Some(offset) => add(result, load::<S, T, N>(offset)),
        None => result,
    })
}

/// Folds the exponent of a normalized number into it where that is safe, which lets `affine` take
/// its short path.
#[inline(always)]
pub fn relax<S: Simd, const N: usize>(x: Lanes<S, N>) -> Lanes<S, N> {
    let (limit, zero) = (TAME_BITS as i64 - 8, i64x8::splat(x.simd(), 0));
    let power = exponent(x).clamp(-limit, limit);
    let mut folded = scale(x, power);
    folded.0[N - 1] = zero.bitcast();
    Lanes::select(power.simd_eq(exponent(x)) | zeros(x), folded, x)
}

/// The mantissas must be at least 1 or be zero, so that a term that the clamp touches is negligible.
#[inline(always)]
pub fn add<S: Simd, const N: usize>(a: Lanes<S, N>, b: Lanes<S, N>) -> Lanes<S, N> {
    let a_leads = zeros(b) | (!zeros(a) & exponent(a).simd_ge(exponent(b)));
    let (high, low) = (Lanes::select(a_leads, a, b), Lanes::select(a_leads, b, a));
    let low = scale(low, (exponent(low) - exponent(high)).clamp(-1000, 0));
    normalize(Lanes::from_fn(
        a.simd(),
        #[inline(always)]
        |k| if k < N - 1 { high.0[k] + low.0[k] } else { high.0[k] },
    ))
}
