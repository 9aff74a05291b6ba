//! Reductions, and gradients summed back to their operands' shapes.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use lookback::{Float, Real, Stream};
use ndarray::{ArrayD, ArrayViewD, Axis, Zip};
use num_complex::Complex64;

use crate::support::harness::Suite;
use crate::support::sample::{Sample, ensure_same};
use crate::support::sim;
use crate::support::strided::{Strided, random_shape, random_source};
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.every_device for floats: gradients_sum_to_their_operands);
    tests!(suite.every_device for reals: losses_reduce_along_any_axis);
    tests!(suite.every_device: sums_repeat_under_any_schedule_threads_and_alignment, a_long_mean_does_not_drift);
}

/// Two operands' shapes, for each way of cutting up their sums.
const PAIRS: &[(&[usize], &[usize])] = &[
    (&[200_003], &[]),
    (&[50_001, 3], &[3]),
    (&[50_001, 3], &[50_001, 1]),
    (&[700, 260], &[260]),
    (&[700, 261], &[700, 1]),
    (&[2, 90_001], &[2, 1]),
    (&[2, 90_001], &[90_001]),
    (&[600, 1], &[1, 333]),
    (&[40, 17, 250], &[17, 1]),
    (&[300, 50, 1], &[1, 50, 9]),
    (&[3000, 2, 1], &[3000, 1, 2]),
    (&[9, 1, 11, 1, 13], &[1, 10, 11, 12, 1]),
];

/// Sums `terms` over the dimensions that `shape` is broadcast in.
fn sum_to(mut terms: ArrayD<Complex64>, shape: &[usize]) -> ArrayD<Complex64> {
    while terms.ndim() > shape.len() {
        terms = terms.sum_axis(Axis(0));
    }
    for axis in (0..shape.len()).filter(|&axis| shape[axis] == 1) {
        terms = terms.sum_axis(Axis(axis)).insert_axis(Axis(axis));
    }
    terms
}

/// The terms are small dyadic numbers, so their sums in f64 are exact and are rounded just once.
fn ensure_sums<T: Sample>(found: ArrayViewD<T>, expected: ArrayD<Complex64>) -> Result<()> {
    ensure!(
        found.shape() == expected.shape(),
        "shape {:?}, not {:?}",
        found.shape(),
        expected.shape()
    );
    for ((at, found), &exact) in found.indexed_iter().zip(&expected) {
        ensure!(*found == T::from_complex(exact), "the sum at {at:?} is {found:?}, not {exact}");
    }
    Ok(())
}

fn small<T: Sample>(rng: &mut Rng, shape: &[usize]) -> ArrayD<T> {
    ArrayD::from_shape_simple_fn(shape, || {
        T::from_complex(Complex64::new(rng.i8(-3..=3).into(), rng.i8(-3..=3).into()))
    })
}

fn gradients_sum_to_their_operands<T: Sample + Float>(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(T::NAME.bytes().map(u64::from).sum());
    for round in 0..PAIRS.len() + 40 {
        let bound = random_shape(rng, [200, 60_000][round % 2]);
        let shapes = match PAIRS.get(round) {
            Some((left, right)) => [left.to_vec(), right.to_vec()],
            None => [0; 2].map(|_| random_source(rng, &bound)),
        };
        let [x_at, y_at, dx_at, dy_at] = [0, 1, 0, 1].map(|k| {
            if round < PAIRS.len() {
                Strided::whole(&shapes[k])
            } else {
                Strided::random(rng, &shapes[k])
            }
        });
        let x = small::<T>(rng, &x_at.parent);
        let divisors = [
            Complex64::from(1.0),
            (-2.0).into(),
            if T::COMPLEX { Complex64::new(1.0, 1.0) } else { 0.5.into() },
        ];
        let y = ArrayD::from_shape_simple_fn(&*y_at.parent, || {
            T::from_complex(divisors[rng.usize(..3)])
        });
        let [x_terms, y_terms] =
            [x_at.of_array(&x), y_at.of_array(&y)].map(|view| view.mapv(|z| z.to_complex().conj()));
        let slope = -(&x_terms / &(&y_terms * &y_terms));
        let upstream = small::<T>(rng, slope.shape());
        let g = upstream.mapv(T::to_complex);

        let (x, y) = (stream.upload(&x)?, stream.upload(&y)?);
        let (mut dx, mut dy) = (stream.zeros(&dx_at.parent)?, ArrayD::default(&*dy_at.parent));
        let quotient = stream.xdivy(x_at.of_buffer(&x)?, y_at.of_buffer(&y)?);
        quotient.grad_into(
            &upstream,
            &mut dx_at.of_buffer_mut(&mut dx)?,
            &mut dy_at.of_array_mut(&mut dy),
        )?;
        let context = || format!("{x_at:?} over {y_at:?}");
        ensure_sums(dx_at.of_array(&stream.download(&dx)?), sum_to(&g / &y_terms, &shapes[0]))
            .with_context(context)?;
        ensure_sums(dy_at.of_array(&dy), sum_to(g * slope, &shapes[1])).with_context(context)?;
    }
    Ok(())
}

fn losses_reduce_along_any_axis<T: Sample + Real<Total: Sample>>(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(13);
    for (round, &(left, right)) in PAIRS.iter().enumerate() {
        let (logits, events) = if round % 2 == 0 { (left, right) } else { (right, left) };
        // So far from 0 that a term is 0 or -|x| in any type, and its gradient 0 or +-1.
        let x = ArrayD::from_shape_simple_fn(logits, || [1024.0, -1024.0, 2048.0][rng.usize(..3)]);
        let z = ArrayD::from_shape_simple_fn(events, || rng.bool());
        let slope = &z.mapv(f64::from) - &x.mapv(|x| f64::from(x > 0.0));
        let terms =
            Zip::from(&slope).and_broadcast(&x).map_collect(|slope, x| Complex64::from(slope * x));
        let (slope, x, z) =
            (slope.mapv(Complex64::from), stream.upload(&x.mapv(T::of))?, stream.upload(&z)?);
        let log_p = || stream.bernoulli_log_prob(&x, &z);
        let context = || format!("{logits:?} with {events:?}");

        let (total, gradient) = log_p().sum().value_and_grad()?;
        ensure_sums(stream.download(&total)?.view(), sum_to(terms.clone(), &[]))
            .with_context(context)?;
        ensure_sums(stream.download(&gradient)?.view(), sum_to(slope.clone(), logits))
            .with_context(context)?;
        let mean = sum_to(terms.clone(), &[]) / terms.len() as f64;
        ensure_sums(stream.download(&log_p().mean().run()?)?.view(), mean).with_context(context)?;

        for axis in (0..terms.ndim()).map(Axis) {
            let (sums, _) = log_p().sum_axis(axis).value_and_grad()?;
            ensure_sums(stream.download(&sums)?.view(), terms.sum_axis(axis))
                .with_context(context)?;
            let upstream = small::<T::Total>(rng, sums.shape());
            let expected =
                sum_to(&slope * &upstream.mapv(Sample::to_complex).insert_axis(axis), logits);
            let gradient = log_p().sum_axis(axis).grad(&upstream)?;
            ensure_sums(stream.download(&gradient)?.view(), expected).with_context(context)?;
        }
    }
    Ok(())
}

fn sums_repeat_under_any_schedule_threads_and_alignment(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(14);
    for &(left, right) in PAIRS {
        let [x, y] = [left, right].map(|shape| {
            ArrayD::from_shape_simple_fn(shape, || (rng.f64() - 0.5) * 2f64.powi(rng.i32(-9..9)))
        });
        let mut first = None;
        for (schedule, threads, offset) in [(0, 1, 0), (1, 2, 1), (2, 7, 3)] {
            let mut shifted = stream.zeros(&[x.len() + offset])?;
            let mut shifted = shifted.slice_mut(ndarray::s![offset..])?.reshape(left)?;
            stream.upload_into(&x, &mut shifted)?;
            let (dx, dy) =
                rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| {
                    sim::set_schedule(schedule);
                    stream.xdivy(&shifted, &y).grad(0.3)
                })?;
            let found = [stream.download_vec(&dx)?, stream.download_vec(&dy)?].concat();
            ensure_same(&found, &*first.get_or_insert(found.clone()))
                .with_context(|| format!("{left:?} over {right:?}"))?;
        }
    }
    Ok(())
}

fn a_long_mean_does_not_drift(stream: &Stream) -> Result<()> {
    let logits = stream.upload(&vec![0.3_f32; 5_000_000])?;
    let (term, slope) = stream.sigmoid_cross_entropy(0.3_f32, true).value_and_grad()?;
    let (mean, gradient) = stream.sigmoid_cross_entropy(&logits, true).mean().value_and_grad()?;
    assert_eq!(stream.download_scalar(&mean)?, stream.download_scalar(&term)?);
    let expected = f64::from(stream.download_scalar(&slope)?) / 5e6;
    ensure!(
        stream
            .download_vec(&gradient)?
            .iter()
            .all(|&found| (f64::from(found) - expected).abs() <= f32::ulp(expected))
    );
    Ok(())
}
