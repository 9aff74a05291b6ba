//! `logcumsumexp` where the obvious formulas fail.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use lookback::{Real, Stream};
use ndarray::{ArrayD, arr0, s};

use super::Op;
use super::case::{Boundaries, Case, FEW_CUTS, small_cuts};
use super::kinds::Plain;
use super::reference::random;
use crate::support::harness::Suite;
use crate::support::sample::{Sample, all, ensure_equal, ensure_same};
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.every_device for reals:
        known_answers,
        specials_take_over_what_follows,
        steep_ramps,
        large_magnitudes,
        a_tiny_term_survives_beside_0,
    );
    tests!(suite.every_device: slow_ramps_do_not_drift, early_shares_do_not_drift, a_logarithm_cancels_the_greatest);
    tests!(suite.every_device: a_greatest_element_near_0_keeps_small_terms, jumps_of_any_height);
    tests!(suite.host: tiny_shares_of_huge_gradients, infinities_share_equally, neighbours_change_no_bits);
}

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// Within 4 ulp of the expected values themselves, or 1 in half precision.
fn ensure_close<T: Sample>(found: &[T], expected: &[f64]) -> Result<()> {
    let ulps = if T::DIGITS < 24 { 1.0 } else { 4.0 };
    let close =
        |(found, &expected): (&T, &f64)| (found.real() - expected).abs() <= ulps * T::ulp(expected);
    ensure!(found.iter().zip(expected).all(close), "{found:?} is not {expected:?}");
    Ok(())
}

fn known_answers<T: Plain + Real>(stream: &Stream) -> Result<()> {
    let run = |x: &[f64]| stream.logcumsumexp(&all::<T>(x), 0).run();
    let y = stream.download_vec(&run(&[2.0, -INF, -INF, 1.0])?)?;
    ensure_close(&y, &[2.0, 2.0, 2.0, 2.313261687518223])?;
    ensure_equal(
        stream,
        &run(&[-INF, -INF, INF, INF, -INF, 1.0])?,
        &[-INF, -INF, INF, INF, INF, INF],
    )?;
    ensure_equal(stream, &run(&[INF, NAN, INF])?, &[INF, NAN, NAN])?;
    ensure_equal(stream, &run(&[-INF, NAN, 1.0])?, &[-INF, NAN, NAN])?;

    for sign in [1.0, -1.0] {
        let dx = stream.logcumsumexp(&all::<T>(&[-INF, -INF, 0.0, 1.0]), 0).grad(T::of(sign))?;
        let expected = [0.0, 0.0, 1.268941421369995, 0.7310585786300049].map(|dx| sign * dx);
        ensure_close(&stream.download_vec(&dx)?, &expected)?;
    }
    let masked = all::<T>(&[-INF; 3]);
    ensure_equal(stream, &stream.logcumsumexp(&masked, 0).exclusive().grad(T::of(1.0))?, &[0.0; 3])
}

/// Masked elements for a third of each scan, then a 1, and at two thirds an infinity or a NaN.
fn specials_take_over_what_follows<T: Plain + Real>(stream: &Stream) -> Result<()> {
    for ((shape, axis), special) in small_cuts().zip([INF, NAN, -INF].into_iter().cycle()) {
        let (first, second) = (shape[axis] / 3, shape[axis] * 2 / 3);
        let fill = |value: &dyn Fn(usize) -> f64| {
            ArrayD::from_shape_fn(shape, |at| T::of(value(at[axis])))
        };
        let x = fill(&|t| {
            if t == first {
                1.0
            } else if t == second {
                special
            } else {
                -INF
            }
        });
        let after = if special == -INF { 1.0 } else { special };
        let expected = fill(&|t| {
            if t < first {
                -INF
            } else if t < second {
                1.0
            } else {
                after
            }
        });
        ensure_same(&Case::<T>::new(Op::LogSumExp, x, axis).run(stream)?, &expected)
            .with_context(|| format!("{shape:?} with {special}"))?;
    }
    Ok(())
}

/// Checks values and gradients, with upstream values of both signs.
fn check<T: Plain + Real>(
    stream: &Stream,
    rng: &mut Rng,
    (shape, axis): (&[usize], usize),
    value: &dyn Fn(usize, &mut Rng) -> f64,
) -> Result<()> {
    let x = ArrayD::from_shape_fn(shape, |at| T::of(value(at[axis], rng)));
    let mut case = Case::<T>::new(Op::LogSumExp, x, axis);
    case.mode.exclusive = rng.bool();
    case.check(stream)?;
    case.check_gradients(stream, &random(rng, Op::Sum, shape), false)
}

/// Neighbours' exponentials are far apart, and a tile's span more than any float's range.
fn steep_ramps<T: Plain + Real>(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(40);
    for slope in [0.7, 6.0, 100.0, 800.0, -6.0] {
        // Saw teeth, where the type could not hold the whole ramp.
        let period = (2f64.powi(T::MAX_EXPONENT.min(60) - 1) / f64::abs(slope)) as usize;
        for cut in FEW_CUTS {
            check::<T>(stream, rng, cut, &|t, _| (t % period) as f64 * slope)
                .with_context(|| format!("a slope of {slope}"))?;
        }
    }
    Ok(())
}

fn large_magnitudes<T: Plain + Real>(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(41);
    let largest = 1.5 * 2f64.powi(T::MAX_EXPONENT - 1);
    let sizes = [1e3, 3e4, 1e7, 1e12, 1e30, largest].into_iter().filter(|&size| size <= largest);
    for (size, cut) in sizes.flat_map(|size| [size, -size]).zip(FEW_CUTS.into_iter().cycle()) {
        check::<T>(stream, rng, cut, &|_, rng| size + 4.0 * rng.f64())
            .with_context(|| format!("around {size:e}"))?;
    }
    // The difference of two of these overflows.
    check::<T>(stream, rng, FEW_CUTS[2], &|_, rng| {
        if rng.u8(..9) == 0 { largest } else { -largest }
    })
}

fn a_tiny_term_survives_beside_0<T: Plain + Real>(stream: &Stream) -> Result<()> {
    let tiny: f64 = if T::NAME == "f16" { -9.0 } else { -60.0 };
    for (shape, axis) in FEW_CUTS.into_iter().chain([(&[2][..], 0)]) {
        let last = shape[axis] - 1;
        for (zero_at, tiny_at) in [(0, last), (last, 0), (0, 1), (last, last - 1)] {
            let x = ArrayD::from_shape_fn(shape, |at| {
                T::of(if at[axis] == zero_at {
                    0.0
                } else if at[axis] == tiny_at {
                    tiny
                } else {
                    -INF
                })
            });
            let y = Case::<T>::new(Op::LogSumExp, x, axis).run(stream)?;
            ensure_close(&Vec::from_iter(y.last().copied()), &[tiny.exp().ln_1p()]).with_context(
                || format!("{shape:?}, with 0 at {zero_at} and {tiny} at {tiny_at}"),
            )?;
        }
    }
    let case = Case::<T> {
        initial: Some(arr0(T::of(0.0)).into_dyn()),
        ..Case::new(Op::LogSumExp, ArrayD::from_elem(&[1][..], T::of(tiny)), 0)
    };
    ensure_close(&Vec::from_iter(case.run(stream)?), &[tiny.exp().ln_1p()]).context("an initial 0")
}

/// Each element is a new maximum, so a sum that is rescaled for each gathers all their roundings.
fn slow_ramps_do_not_drift(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(42);
    // It ends near 0, where the bound is tightest.
    check::<f32>(stream, rng, (&[1_000_000], 0), &|t, _| t as f64 * 1e-6 - 14.0)?;
    check::<f32>(stream, rng, (&[20_000, 16], 0), &|t, _| t as f64 * 1e-5 - 10.0)?;
    check::<f64>(stream, rng, (&[300_000], 0), &|t, _| t as f64 * 1e-9)
}

/// The result ends near 0, where an ulp of either would be many of its own.
fn a_logarithm_cancels_the_greatest(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(43);
    check::<f32>(stream, rng, (&[1_000_000], 0), &|_, _| -13.815_511)?;
    // The CPU's sum goes on counting from the first element, so its logarithm is larger still.
    check::<f32>(stream, rng, (&[3000], 0), &|t, _| if t == 0 { -34.32 } else { -2.83 })?;
    let y = stream.download_vec(&stream.logcumsumexp(&[-30.0_f32, -1.23], 0).run()?)?;
    ensure_close(&y, &[-30.0, f64::from(-1.23_f32)])?;
    // Here the gaps from the greatest are not f32s, and all round the same way.
    check::<f32>(stream, rng, (&[1_000_000], 0), &|t, _| if t == 0 { -0.712_345_6 } else { -14.5 })
}

/// The shares are far below f32's range, and the gradients within it.
fn tiny_shares_of_huge_gradients(stream: &Stream) -> Result<()> {
    for (shape, axis) in FEW_CUTS {
        let x = ArrayD::from_shape_fn(shape, |at| match at[axis] {
            0 => 0.312_345_6,
            t => -90.0 - (t % 60) as f32,
        });
        let upstream = ArrayD::from_elem(shape, 1e30);
        Case::<f32>::new(Op::LogSumExp, x, axis).check_gradients(stream, &upstream, false)?;
    }
    Ok(())
}

fn infinities_share_equally(stream: &Stream) -> Result<()> {
    let x = Vec::from_iter((0..100_000).map(|t| if t % 8 == 3 { f32::INFINITY } else { 1.0 }));
    let upstream = Vec::from_iter((0..x.len()).map(|t| f32::from(t + 1 == x.len())));
    let dx = stream.download_vec(&stream.logcumsumexp(&x, 0).grad(&upstream)?)?;
    let share = |x: &f32| if x.is_infinite() { 8e-5 } else { 0.0 };
    ensure_close(&dx, &Vec::from_iter(x.iter().map(share)))
}

/// With only the last output's gradient, the result is a softmax, and every rise has a part in it.
fn early_shares_do_not_drift(stream: &Stream) -> Result<()> {
    // Each spike is a rise, and the steps between them make the same errors again and again.
    let stairs = |t: usize| 0.171_875 * (t / 16) as f32 + if t % 16 == 15 { 0.468_75 } else { 0.0 };
    let ramps: [(usize, &dyn Fn(usize) -> f32); 7] = [
        (81, &|t| t as f32),
        (235, &|t| t as f32 * 0.340_820_3),
        (5120, &|t| t as f32 / 64.0),
        (20_480, &|t| t as f32 / 256.0),
        (30_011, &|t| t as f32 * 0.002_7),
        (7440, &stairs),
        (74_400, &|t| stairs(t / 10)),
    ];
    for (length, value) in ramps {
        for (columns, segmented) in [(1, false), (1, true), (3, false), (300, false)] {
            let shape = [if columns > 3 { length.min(1200) } else { length }, columns];
            let x = ArrayD::from_shape_fn(&shape[..], |at| value(at[0]));
            let upstream = ArrayD::from_shape_fn(&shape[..], |at| f32::from(at[0] + 1 == shape[0]));
            let boundaries = segmented.then(|| Boundaries::offsets([1]));
            Case::<f32> { boundaries, ..Case::new(Op::LogSumExp, x, 0) }
                .check_gradients(stream, &upstream, false)?;
        }
    }
    Ok(())
}

/// A sum that went on counting from the earlier elements would cancel, and keep an ulp of 1 at best.
fn a_greatest_element_near_0_keeps_small_terms(stream: &Stream) -> Result<()> {
    for ((shape, axis), earlier) in FEW_CUTS.into_iter().zip([-20.0_f32, -31.0].into_iter().cycle())
    {
        let last = shape[axis] - 1;
        let x = ArrayD::from_shape_fn(shape, |at| if at[axis] == last { 0.0 } else { earlier });
        let y = Case::<f32>::new(Op::LogSumExp, x, axis).run(stream)?;
        let expected = (last as f64 * f64::from(earlier).exp()).ln_1p();
        ensure_close(&Vec::from_iter(y.last().copied()), &[expected])
            .with_context(|| format!("{shape:?}"))?;
    }
    Ok(())
}

/// Long plateaus, whose steps are on either side of the height at which the CPU rescales its sum.
fn jumps_of_any_height(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(44);
    for (start, height) in [(-33.4, 31.9), (-97.0, 32.3), (-1.3, 0.4), (0.1, 15.7), (40.0, -45.0)] {
        for (shape, axis) in FEW_CUTS {
            let plateau = shape[axis].div_ceil(5);
            check::<f32>(stream, rng, (shape, axis), &|t, rng| {
                start + (t / plateau) as f64 * height - 0.05 * rng.f64()
            })
            .with_context(|| format!("from {start}, by {height}"))?;
        }
    }
    Ok(())
}

/// A NaN keeps the scans beside it off the CPU's shorter way.
fn neighbours_change_no_bits(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(45);
    for (shape, centre) in [([300, 300], 0.0), ([300, 300], -900.0), ([40_000, 8], -9.0)] {
        let calm = ArrayD::from_shape_simple_fn(&shape[..], || match rng.u16(..3000) {
            0..30 => f32::NEG_INFINITY,
            30 => centre - 80.0 - 700.0 * rng.f32(),
            _ => centre + 8.0 * rng.f32() - 4.0,
        });
        let mut disturbed = calm.clone();
        disturbed.slice_mut(s![0, 1..;2]).fill(f32::NAN);
        let upstream = random(rng, Op::Sum, &shape);
        let results = |x: &ArrayD<f32>| {
            let scan = stream.logcumsumexp(x, 0);
            let both = [scan.run()?, scan.grad(&upstream)?];
            let [y, dx] = both.map(|result| stream.download(&result));
            anyhow::Ok([y?, dx?].map(|all| all.slice(s![.., ..;2]).to_owned().into_dyn()))
        };
        for (found, expected) in results(&disturbed)?.iter().zip(&results(&calm)?) {
            ensure_same(found, expected).with_context(|| format!("{shape:?} around {centre}"))?;
        }
    }
    Ok(())
}
