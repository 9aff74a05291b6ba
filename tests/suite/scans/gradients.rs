//! The gradients of sums and products.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use lookback::{Float, Stream};
use ndarray::{ArrayD, ArrayViewD, s};

use super::layouts::LAYOUTS;
use super::promises::ensure_repeatable;
use super::reference::{Reference, check, random};
use super::reference_gradients::ULPS_WITH_OUTPUT;
use super::{Mode, Op};
use crate::support::harness::Suite;
use crate::support::sample::{Sample, all, ensure_equal, ensure_same};
use crate::support::strided::{Strided, random_shape, random_source};
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.every_device for floats: contiguous, random_strides, empty_arrays);
    tests!(suite.every_device for reals: zeros_and_infinities, factors_leave_the_range_and_return, the_last_exclusive_factor_has_no_gradient);
    tests!(suite.every_device: jacobians_match_central_differences, same_bits_under_any_schedule_and_threads, the_saved_output_is_used);
}

fn check_gradient<T: Sample>(
    mode: Mode,
    axis: usize,
    [x, g, dx]: [ArrayViewD<T>; 3],
    ulps: f64,
) -> Result<()> {
    if mode.op == Op::Sum {
        return check(Mode { reverse: !mode.reverse, ..mode }, g, axis, dx);
    }
    let reference = Reference::of(mode, x, axis);
    reference.check_gradient(&reference.gradients(&reference.exact(g)).x, dx, ulps)
}

fn contiguous<T: Sample + Float>(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(15);
    for (i, &(shape, axis)) in LAYOUTS.iter().enumerate() {
        let mode = Mode::numbered(2 * (i + i / 4 + size_of::<T>() / 4) + 1);
        let (mut x, g) = (random::<T>(rng, mode.op, shape), random::<T>(rng, Op::Sum, shape));
        // Some scans get no zero, some one and some several.
        for _ in 0..(x.len() / shape[axis]).div_ceil(2) * (i % 3) {
            let at = rng.usize(..x.len());
            x.as_slice_mut().context("contiguous")?[at] = T::of(0.0);
        }
        let on_device = stream.upload(&x)?;
        let scan = mode.scan(stream, &on_device, axis as isize);
        let y = scan.run()?;
        for (dx, ulps) in
            [(scan.grad(&g)?, 1.0), (scan.with_output(&y).grad(&g)?, ULPS_WITH_OUTPUT)]
        {
            check_gradient(mode, axis, [x.view(), g.view(), stream.download(&dx)?.view()], ulps)
                .with_context(|| format!("{shape:?}"))?;
        }
    }
    Ok(())
}

fn random_strides<T: Sample + Float>(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(T::NAME.bytes().map(u64::from).sum());
    for round in 0..48 {
        let shape = random_shape(rng, [300, 10_000, 60_000][round % 3]);
        let (axis, mode) =
            (rng.usize(..shape.len()), Mode::numbered(round | usize::from(round > 8)));
        let source = random_source(rng, &shape);
        let [x_at, g_at, dx_at] =
            [&shape, &source, &shape].map(|shape| Strided::random(rng, shape));
        let (x, g) =
            (random::<T>(rng, mode.op, &x_at.parent), random::<T>(rng, Op::Sum, &g_at.parent));
        let (x_buffer, g_buffer, mut dx) =
            (stream.upload(&x)?, stream.upload(&g)?, stream.zeros(&dx_at.parent)?);

        let scan = mode.scan(stream, x_at.of_buffer(&x_buffer)?, axis as isize);
        let y = scan.run()?;
        let (scan, ulps) =
            if rng.bool() { (scan.with_output(&y), ULPS_WITH_OUTPUT) } else { (scan, 1.0) };
        scan.grad_into(g_at.of_buffer(&g_buffer)?, &mut dx_at.of_buffer_mut(&mut dx)?)?;
        let (g, dx) = (g_at.of_array(&g), stream.download(&dx)?);
        let arrays =
            [x_at.of_array(&x), g.broadcast(&*shape).context("broadcast")?, dx_at.of_array(&dx)];
        check_gradient(mode, axis, arrays, ulps)
            .with_context(|| format!("{x_at:?}, {g_at:?}, {dx_at:?}"))?;
    }
    Ok(())
}

fn empty_arrays<T: Sample + Float>(stream: &Stream) -> Result<()> {
    let x = stream.zeros::<T>(&[0, 3])?;
    for mode in Mode::all() {
        assert_eq!(mode.scan(stream, &x, 0).grad(T::of(1.0))?.shape(), [0, 3]);
    }
    Ok(())
}

fn zeros_and_infinities<T: Sample + Float>(stream: &Stream) -> Result<()> {
    const INF: f64 = f64::INFINITY;
    let ensure_gradient = |x: &[f64], expected: &[f64]| {
        ensure_equal(stream, &stream.cumprod(&all::<T>(x), 0).grad(T::of(1.0))?, expected)
    };
    ensure_gradient(&[2.0, 0.0, 3.0, 4.0], &[1.0, 32.0, 0.0, 0.0])?;
    ensure_gradient(&[2.0, 0.0, 3.0, 0.0, 5.0], &[1.0, 8.0, 0.0, 0.0, 0.0])?;
    // No output's derivative in an input depends on that input.
    ensure_gradient(&[2.0, INF], &[INF, 2.0])?;
    ensure_gradient(&[f64::NAN, 3.0], &[4.0, f64::NAN])?;
    ensure_equal(
        stream,
        &stream.cumprod(&all::<T>(&[2.0, INF]), 0).exclusive().grad(T::of(1.0))?,
        &[1.0, 0.0],
    )?;

    // What follows a zero is exactly 0, though the recurrence behind it is far out of range.
    let (mut x, mut expected) = (vec![6e4; 50_000], vec![0.0; 50_000]);
    (x[0], expected[0]) = (0.0, INF);
    ensure_gradient(&x, &expected)
}

/// No output depends on it, whatever came before.
fn the_last_exclusive_factor_has_no_gradient<T: Sample + Float>(stream: &Stream) -> Result<()> {
    for shape in [[2, 1], [3, 40], [9000, 1], [700, 17]] {
        for (special, reverse) in
            [f64::INFINITY, f64::NAN].into_iter().flat_map(|x| [(x, false), (x, true)])
        {
            let (first, last) = if reverse { (shape[0] - 1, 0) } else { (0, shape[0] - 1) };
            let factor = |t: usize| T::of(if t == first { special } else { 1.0 });
            let x = ArrayD::from_shape_fn(&shape[..], |at| factor(at[0]));
            let scan = Mode { op: Op::Product, exclusive: true, reverse }.scan(stream, &x, 0);
            let y = scan.run()?;
            for dx in [scan.grad(T::of(1.0))?, scan.with_output(&y).grad(T::of(1.0))?] {
                ensure_equal(
                    stream,
                    &stream.upload(dx.slice(s![last, ..])?)?,
                    &vec![0.0; shape[1]],
                )
                .with_context(|| format!("{shape:?} after {special}, reverse: {reverse}"))?;
            }
        }
    }
    Ok(())
}

/// The products sink far below the smallest number and come back, and only the last has a gradient.
fn factors_leave_the_range_and_return<T: Sample + Float>(stream: &Stream) -> Result<()> {
    let large = 2f64.powi(T::MAX_EXPONENT - 2);
    for (shape, first) in [
        ([80_000, 1], large),
        ([80_000, 1], 1.0 / large),
        ([2000, 40], 1.0 / large),
        ([6, 50], large),
    ] {
        let factor = |t: usize| if t < shape[0] / 2 { first } else { 1.0 / first };
        let x = ArrayD::from_shape_fn(&shape[..], |at| T::of(factor(at[0])));
        let g = ArrayD::from_shape_fn(&shape[..], |at| T::of(f64::from(at[0] + 1 == shape[0])));
        let expected = x.mapv(|x| T::of(1.0 / x.real()));
        let scan = stream.cumprod(&x, 0);
        let y = scan.run()?;
        for dx in [scan.grad(&g)?, scan.with_output(&y).grad(&g)?] {
            ensure_same(&stream.download(&dx)?, &expected).with_context(|| format!("{shape:?}"))?;
        }
    }
    Ok(())
}

/// Both scans are linear in each input, so a step of 1 is exact.
fn jacobians_match_central_differences(stream: &Stream) -> Result<()> {
    for mode in Mode::all() {
        for shape in if mode.op == Op::Sum { [&[50][..], &[5, 10]] } else { [&[8][..], &[2, 4]] } {
            let count = shape.iter().product();
            let unit =
                |k| ArrayD::from_shape_vec(shape, (0..count).map(|i| f64::from(i == k)).collect());
            let x = ArrayD::from_shape_vec(shape, (1..=count).map(|n| n as f64).collect())?;
            for axis in 0..shape.len() {
                let run = |x: ArrayD<f64>| stream.download_vec(&mode.run(stream, &x, axis)?);
                let (mut by_input, mut by_output) = (Vec::new(), Vec::new());
                for k in 0..count {
                    let (above, below) = (run(&x + unit(k)?)?, run(&x - unit(k)?)?);
                    by_input.push(Vec::from_iter(
                        above.iter().zip(below).map(|(above, below)| (above - below) / 2.0),
                    ));
                    by_output
                        .push(stream.download_vec(
                            &mode.scan(stream, &x, axis as isize).grad(&unit(k)?)?,
                        )?);
                }
                let agree = (0..count)
                    .all(|i| (0..count).all(|o| (by_input[i][o] - by_output[o][i]).abs() <= 1e-8));
                ensure!(agree, "{mode:?} of {shape:?} along {axis}");
            }
        }
    }
    Ok(())
}

fn same_bits_under_any_schedule_and_threads(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(16);
    for (i, (shape, axis)) in
        [(&[200_000][..], 0), (&[3000, 70], 0), (&[3, 50_257], 1)].into_iter().enumerate()
    {
        let [x, g] = [Op::Product, Op::Sum].map(|op| random::<f64>(rng, op, shape));
        let scan = Mode::numbered(2 * i + 1).scan(stream, &x, axis);
        ensure_repeatable(&|| Ok(stream.download_vec(&scan.grad(&g)?)?))
            .with_context(|| format!("{shape:?}"))?;
    }
    Ok(())
}

/// A doubled output shows in the gradient only if it stands in for the pass over the input.
fn the_saved_output_is_used(stream: &Stream) -> Result<()> {
    let (x, doubled) = (vec![1.0_f32; 100_000], vec![2.0; 100_000]);
    let dx = stream.cumprod(&x, 0).with_output(&doubled).grad(1.0)?;
    assert_eq!(stream.download_scalar(dx.slice(s![-1])?)?, 2.0);
    Ok(())
}
