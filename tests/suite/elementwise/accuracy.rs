//! Every elementwise value and gradient against its definition in 160-bit arithmetic.
//!
//! `--nocapture` prints the worst errors, and LOOKBACK_SAMPLES sets how many inputs are drawn.

use anyhow::{Result, ensure};
use dashu_float::FBig;
use dashu_float::round::mode::HalfEven;
use fastrand::Rng;
use lookback::{Buffer, Float, Real, Stream};
use num_complex::Complex64;

use crate::support::harness::Suite;
use crate::support::sample::Sample;
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.every_device for floats: xdivy);
    tests!(suite.every_device for reals: xlogy, xlog1py, cross_entropy, weighted_cross_entropy, focal_loss, log_prob_from_probs);
}

type Exact = FBig<HalfEven>;

fn exact(x: f64) -> Exact {
    Exact::try_from(x).unwrap().with_precision(160).value()
}

fn rounded(x: &Exact) -> f64 {
    x.to_f64().value()
}

/// A result's real and imaginary parts, and the magnitude whose ulp measures its error.
struct Expected(Exact, Exact, f64);

impl Expected {
    fn real(x: Exact) -> Self {
        Self::sum([x])
    }

    /// Where terms cancel, errors are measured on the largest.
    fn sum<const N: usize>(terms: [Exact; N]) -> Self {
        let largest = terms.iter().map(|term| rounded(term).abs()).fold(0.0, f64::max);
        let sum = terms.into_iter().fold(exact(0.0), |sum, term| sum + term);
        let scale = largest.max(rounded(&sum).abs());
        Self(sum, exact(0.0), scale)
    }

    fn complex((re, im): (Exact, Exact)) -> Self {
        let modulus = rounded(&re).hypot(rounded(&im));
        Self(re, im, modulus)
    }

    fn ulps_from<T: Sample>(&self, found: T) -> f64 {
        let (found, largest) = (found.to_complex(), 2f64.powi(T::MAX_EXPONENT - 1));
        // Past the largest number there is no ulp to measure by.
        if !T::of(self.2).real().is_finite() {
            let overflowed = if T::COMPLEX {
                found.re.hypot(found.im) > largest || !found.is_finite()
            } else {
                found.re * rounded(&self.0).signum() > largest
            };
            return if overflowed { 0.0 } else { f64::INFINITY };
        }
        let part = |found: f64, expected: &Exact| {
            rounded(&((exact(found) - expected) / exact(T::ulp(self.2))))
        };
        if found.is_finite() {
            part(found.re, &self.0).hypot(part(found.im, &self.1))
        } else {
            f64::INFINITY
        }
    }
}

/// Draws inputs, and holds each named output of `run` within `ulps` of `define`'s. Half types are
/// always held within 1.
fn check<T: Sample, const I: usize, const O: usize>(
    stream: &Stream,
    outputs: [(&str, f64); O],
    draw: impl Fn(&mut Rng, usize) -> [T; I],
    run: impl Fn(&[Vec<T>; I]) -> lookback::Result<[Buffer<T>; O]>,
    define: impl Fn([Complex64; I]) -> [Expected; O],
) -> Result<()> {
    let samples = std::env::var("LOOKBACK_SAMPLES").map_or(Ok(3000), |count| count.parse())?;
    let rng = &mut Rng::with_seed(10);
    let inputs: Vec<[T; I]> = (0..samples).map(|i| draw(rng, i)).collect();
    let found = run(&std::array::from_fn(|k| inputs.iter().map(|input| input[k]).collect()))?;
    let found =
        found.iter().map(|buffer| stream.download_vec(buffer)).collect::<Result<Vec<_>, _>>()?;

    let mut worst = [(0.0, 0); O];
    for (i, input) in inputs.iter().enumerate() {
        for (k, expected) in define(input.map(T::to_complex)).iter().enumerate() {
            let error = expected.ulps_from(found[k][i]);
            if error > worst[k].0 {
                worst[k] = (error, i);
            }
        }
    }
    for ((name, _), (error, _)) in outputs.iter().zip(worst) {
        println!("worst: {stream:?}, {name}, {}, {error:.2} ulp", T::NAME);
    }
    for (k, ((name, ulps), (error, i))) in outputs.into_iter().zip(worst).enumerate() {
        let allowed = if T::DIGITS < 24 { 1.0 } else { ulps };
        ensure!(
            error <= allowed,
            "{name} at {:?} is {:?}, {error} ulp off",
            inputs[i],
            found[k][i]
        );
    }
    Ok(())
}

/// Any finite value but 0, with every exponent equally likely.
fn any_finite<T: Sample>(rng: &mut Rng) -> T {
    let values = &mut std::iter::repeat_with(|| T::from_bits(rng.u128(..)));
    values.find(|x| x.to_complex().is_finite() && x.real() != 0.0).unwrap()
}

/// Of either sign, from 1/2 to 2 in each part.
fn moderate<T: Sample>(rng: &mut Rng) -> T {
    let mut part = || (0.5 + 1.5 * rng.f64()) * if rng.bool() { 1.0 } else { -1.0 };
    T::from_complex(Complex64::new(part(), part()))
}

/// Two operands and an upstream gradient, all extreme or all moderate.
fn operands<T: Sample>(rng: &mut Rng, i: usize) -> [T; 3] {
    [0; 3].map(|_| if i.is_multiple_of(2) { any_finite(rng) } else { moderate(rng) })
}

fn with_grads<T: Float>(
    op: lookback::ZeroSafe<T>,
    upstream: &Vec<T>,
) -> lookback::Result<[Buffer<T>; 3]> {
    let (dx, dy) = op.grad(upstream)?;
    Ok([op.run()?, dx, dy])
}

fn xdivy<T: Sample + Float>(stream: &Stream) -> Result<()> {
    type Pair = (Exact, Exact);
    let parts = |z: Complex64| (exact(z.re), exact(z.im));
    let times = |(a, b): Pair, (c, d): Pair| (&a * &c - &b * &d, a * d + b * c);
    let over = |x: Pair, (c, d): Pair| {
        let norm = &c * &c + &d * &d;
        let (re, im) = times(x, (c, -d));
        (re / &norm, im / norm)
    };
    let names = [("xdivy", 4.0), ("xdivy dx", 4.0), ("xdivy dy", 4.0)];
    check::<T, _, _>(
        stream,
        names,
        operands,
        |[x, y, g]| with_grads(stream.xdivy(x, y), g),
        |[x, y, g]| {
            let dy =
                over(times(parts(-g), parts(x.conj())), times(parts(y.conj()), parts(y.conj())));
            [over(parts(x), parts(y)), over(parts(g), parts(y.conj())), dy].map(Expected::complex)
        },
    )
}

fn xlogy<T: Sample + Real>(stream: &Stream) -> Result<()> {
    let draw = |rng: &mut Rng, i| {
        let [x, y, g] = operands::<T>(rng, i);
        [x, T::of(y.real().abs()), g]
    };
    let names = [("xlogy", 4.0), ("xlogy dx", 4.0), ("xlogy dy", 4.0)];
    check(
        stream,
        names,
        draw,
        |[x, y, g]| with_grads(stream.xlogy(x, y), g),
        |input| {
            let [x, y, g] = input.map(|z| exact(z.re));
            [&x * y.ln(), &g * y.ln(), g * x / y].map(Expected::real)
        },
    )
}

fn xlog1py<T: Sample + Real>(stream: &Stream) -> Result<()> {
    let draw = |rng: &mut Rng, i| {
        let [x, y, g] = operands::<T>(rng, i);
        [x, if y.real() <= -1.0 { T::of(-0.99 * rng.f64()) } else { y }, g]
    };
    let names = [("xlog1py", 4.0), ("xlog1py dx", 4.0), ("xlog1py dy", 4.0)];
    check(
        stream,
        names,
        draw,
        |[x, y, g]| with_grads(stream.xlog1py(x, y), g),
        |input| {
            let [x, y, g] = input.map(|z| exact(z.re));
            [&x * y.ln_1p(), &g * y.ln_1p(), g * x / (exact(1.0) + y)].map(Expected::real)
        },
    )
}

/// The widest range reaches the logits whose loss underflows.
fn logit_and_label<T: Sample>(rng: &mut Rng, i: usize) -> [T; 2] {
    let ranges = [0.1, 1.0, 4.0, 20.0, 0.75 * f64::from(T::MAX_EXPONENT + T::DIGITS)];
    let logit =
        ranges.get(i % 6).map_or(any_finite(rng), |range| T::of(range * (2.0 * rng.f64() - 1.0)));
    [logit, T::of([0.0, 1.0, 0.0, 1.0, rng.f64()][i % 5])]
}

/// softplus and sigmoid, of x and of -x.
fn logistic(x: f64) -> [(Exact, Exact); 2] {
    let tail = exact(-x.abs().min(2000.0)).exp();
    let (log_term, sum) = (tail.ln_1p(), exact(1.0) + &tail);
    [x, -x].map(|x| {
        (exact(x.max(0.0)) + &log_term, if x < 0.0 { &tail / &sum } else { exact(1.0) / &sum })
    })
}

/// The loss, and the two terms of its gradient.
fn loss_terms(x: f64, z: f64, pos_weight: f64) -> (Exact, [Exact; 2]) {
    let [(up, p), (down, q)] = logistic(x);
    let (positive, negative) = (exact(pos_weight) * exact(z), exact(1.0) - exact(z));
    (&positive * down + &negative * up, [negative * p, -(positive * q)])
}

fn cross_entropy<T: Sample + Real>(stream: &Stream) -> Result<()> {
    let run =
        |[x, z]: &[Vec<T>; 2]| Ok(stream.sigmoid_cross_entropy(x, z).value_and_grad()?.into());
    check(
        stream,
        [("cross-entropy", 4.0), ("cross-entropy gradient", 4.0)],
        logit_and_label,
        run,
        |[x, z]| {
            let (loss, slope) = loss_terms(x.re, z.re, 1.0);
            [Expected::real(loss), Expected::sum(slope)]
        },
    )
}

fn weighted_cross_entropy<T: Sample + Real>(stream: &Stream) -> Result<()> {
    let draw = |rng: &mut Rng, i| {
        // Leaves out logits so large that a weight decides whether the loss overflows.
        let [x, z] = logit_and_label::<T>(rng, i / 5 * 6 + i % 5);
        [x, z, T::of(0.25 + 1.5 * rng.f64()), T::of(0.25 + rng.f64())]
    };
    let run = |[x, z, pos_weight, weight]: &[Vec<T>; 4]| {
        Ok(stream
            .sigmoid_cross_entropy(x, z)
            .pos_weight(pos_weight)
            .weight(weight)
            .value_and_grad()?
            .into())
    };
    check(
        stream,
        [("weighted", 4.0), ("weighted gradient", 4.0)],
        draw,
        run,
        |[x, z, pos_weight, weight]| {
            let (loss, slope) = loss_terms(x.re, z.re, pos_weight.re);
            [
                Expected::real(loss * exact(weight.re)),
                Expected::sum(slope.map(|term| term * exact(weight.re))),
            ]
        },
    )
}

/// The power multiplies the rounding of its logarithm, so the error grows with gamma times |x|.
fn focal_loss<T: Sample + Real>(stream: &Stream) -> Result<()> {
    const GAMMA: f64 = 1.7;
    let draw = |rng: &mut Rng, i: usize| {
        [T::of(20.0 * rng.f64() - 10.0), T::of([0.0, 1.0, rng.f64()][i % 3])]
    };
    let run = |[x, z]: &[Vec<T>; 2]| {
        Ok(stream.sigmoid_cross_entropy(x, z).focal(GAMMA).value_and_grad()?.into())
    };
    let bound = 4.0 + 3.0 * GAMMA * 10.0;
    check(stream, [("focal", bound), ("focal gradient", bound)], draw, run, |[x, z]| {
        let ((loss, [a, b]), [(_, p), (_, q)], z) =
            (loss_terms(x.re, z.re, 1.0), logistic(x.re), exact(z.re));
        let miss = &z * &q + (exact(1.0) - &z) * &p;
        let factor = (miss.ln() * exact(GAMMA)).exp();
        let focus = exact(GAMMA) * &loss * p * q * (exact(1.0) - exact(2.0) * z) / miss;
        [Expected::real(loss * &factor), Expected::sum([a, b, focus].map(|term| term * &factor))]
    })
}

fn log_prob_from_probs<T: Sample + Real>(stream: &Stream) -> Result<()> {
    let draw = |rng: &mut Rng, i: usize| {
        let candidates = &mut std::iter::repeat_with(|| {
            if i.is_multiple_of(2) { any_finite(rng) } else { T::of(rng.f64()) }
        });
        let chance = candidates.find(|p| p.real() > 0.0 && p.real() < 1.0).unwrap();
        [chance, T::of([0.0, 1.0, rng.f64()][i % 3])]
    };
    let run = |[p, z]: &[Vec<T>; 2]| {
        Ok(stream.bernoulli_log_prob_from_probs(p, z).value_and_grad()?.into())
    };
    check(
        stream,
        [("from probabilities", 4.0), ("from probabilities gradient", 4.0)],
        draw,
        run,
        |input| {
            let [p, z] = input.map(|z| exact(z.re));
            let (rest, other) = (exact(1.0) - &z, exact(1.0) - &p);
            [
                Expected::real(&z * p.ln() + &rest * (-p.clone()).ln_1p()),
                Expected::sum([z / p, -(rest / other)]),
            ]
        },
    )
}
