//! `cummax` and `cummin` at ties, NaNs and the ends of each type's range.

use anyhow::Result;
use fastrand::Rng;
use lookback::{Ordered, Real, Stream};
use ndarray::{ArrayD, array};

use super::case::{Case, small_cuts};
use super::kinds::Plain;
use super::promises::ensure_repeatable;
use super::reference::random;
use super::{Mode, Op};
use crate::support::harness::Suite;
use crate::support::sample::{Sample, all, ensure_equal};
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.every_device for reals: known_answers, the_last_zero_wins, nans_and_infinities);
    tests!(@each suite.every_device integer_extremes: i32, i64, u32, u64);
    tests!(suite.every_device: a_transposed_view, indices_where_no_element_has_reached);
    tests!(suite.host for reals: records_rare_or_frequent);
}

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn known_answers<T: Sample + Real>(stream: &Stream) -> Result<()> {
    let x = all::<T>(&[-INF, 2.0, 1.0, 2.0, NAN, INF, NAN]);
    let (values, indices) = stream.cummax(&x, 0).run_with_indices()?;
    ensure_equal(stream, &values, &[-INF, 2.0, 2.0, 2.0, NAN, NAN, NAN])?;
    assert_eq!(stream.download_vec(&indices)?, [0, 1, 1, 3, 4, 4, 6]);
    ensure_equal(
        stream,
        &stream.cummax(&x, 0).grad(T::of(1.0))?,
        &[1.0, 2.0, 0.0, 1.0, 2.0, 0.0, 1.0],
    )?;

    let scan = stream.cummin(&x[1..4], 0).reverse().exclusive();
    let (values, indices) = scan.run_with_indices()?;
    ensure_equal(stream, &values, &[1.0, 2.0, INF])?;
    assert_eq!(stream.download_vec(&indices)?, [1, 2, -1]);
    ensure_equal(stream, &scan.grad(&all::<T>(&[3.0, 5.0, NAN]))?, &[0.0, 3.0, 5.0])
}

fn a_transposed_view(stream: &Stream) -> Result<()> {
    let x = stream.upload(&array![[1, 5], [3, 2]])?;
    assert_eq!(stream.download_vec(&stream.cummax(x.transpose(), 1).run()?)?, [1, 3, 5, 5]);
    Ok(())
}

fn indices_where_no_element_has_reached(stream: &Stream) -> Result<()> {
    let scan = stream.cummax(&[1, 5, 3, 2, 1], 0).initial(5).segment_offsets(&[3]);
    assert_eq!(stream.download_vec(&scan.run_with_indices()?.1)?, [-1, 1, 1, 3, 3]);
    assert_eq!(stream.download_vec(&scan.exclusive().run_with_indices()?.1)?, [-1, -1, 1, -1, 3]);
    Ok(())
}

/// Cases with random options, whose elements and initial states are drawn from `choices`. Each
/// choice is four times rarer than the last, so that most turn up late in a scan.
fn cases_among<T: Plain>(seed: u64, choices: &[T]) -> Vec<Case<T>> {
    let rng = &mut Rng::with_seed(seed);
    let cuts = small_cuts().filter(|(shape, _)| shape.iter().product::<usize>() < 28_000);
    Vec::from_iter(cuts.zip([Op::Max, Op::Min].into_iter().cycle()).map(|((shape, axis), op)| {
        let (mut case, mut choices) = (Case::<T>::random(rng, op, shape, axis), choices.to_vec());
        rng.shuffle(&mut choices);
        let mut draw =
            |_| choices[(rng.u32(..).leading_zeros() as usize / 2).min(choices.len() - 1)];
        case.x.mapv_inplace(&mut draw);
        case.initial.iter_mut().for_each(|initial| initial.mapv_inplace(&mut draw));
        case
    }))
}

fn check_among<T: Real + Plain>(stream: &Stream, seed: u64, choices: &[f64]) -> Result<()> {
    let rng = &mut Rng::with_seed(seed);
    cases_among(seed, &all::<T>(choices)).into_iter().try_for_each(|case| {
        case.check(stream)?;
        let upstream: ArrayD<T> = random(rng, Op::Sum, &case.shape);
        case.check_gradients(stream, &upstream, rng.bool())
    })
}

fn the_last_zero_wins<T: Real + Plain>(stream: &Stream) -> Result<()> {
    check_among::<T>(stream, 50, &[0.0, -0.0])
}

fn nans_and_infinities<T: Real + Plain>(stream: &Stream) -> Result<()> {
    check_among::<T>(stream, 51, &[NAN, -NAN, INF, -INF, T::ulp(0.0), -T::ulp(0.0), -1.0])
}

/// The identities themselves, and neighbours that an f64 or the other signedness would confuse.
fn integer_extremes<T: Ordered + Plain>(stream: &Stream) -> Result<()> {
    let top = 1_u128 << (8 * size_of::<T>() - 1);
    let choices =
        [0, 1, top - 2, top - 1, top, top + 1, 2 * top - 2, 2 * top - 1].map(T::from_bits);
    cases_among(52, &choices).into_iter().try_for_each(|case| case.check(stream))
}

/// The CPU passes over the blocks of a long scan that have no record, and threads share its tiles.
fn records_rare_or_frequent<T: Real + Plain>(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(43);
    let patterns: [fn(f64, &mut Rng) -> f64; 4] = [
        |_, rng| rng.f64(),
        |t, rng| t / 8.0 + rng.f64(),
        |_, rng| if rng.u32(..20_000) == 0 { [0.0, -0.0][rng.usize(..2)] } else { -1.0 },
        |_, rng| if rng.u32(..30_000) == 0 { NAN } else { -INF },
    ];
    let cuts = [(&[200_003][..], 0), (&[70_001, 2], 0), (&[2, 26_000, 4], 1), (&[90, 1031], 1)];
    for (i, (shape, axis)) in cuts.into_iter().enumerate() {
        for (k, pattern) in patterns.into_iter().cycle().take(16).enumerate() {
            let (op, sign) = [(Op::Max, 1.0), (Op::Min, -1.0)][(i + k) % 2];
            let mode = Mode { op, exclusive: k & 4 != 0, reverse: k & 8 != 0 };
            let direction = if mode.reverse { -1.0 } else { 1.0 };
            let x = ArrayD::from_shape_fn(shape, |at| {
                T::of(sign * pattern(direction * at[axis] as f64, rng))
            });
            let (case, upstream) =
                (Case::<T> { mode, ..Case::new(op, x, axis) }, random(rng, Op::Sum, shape));
            case.check(stream)?;
            case.check_gradients(stream, &upstream, false)?;
            ensure_repeatable(&|| {
                Ok(case.grad(stream, &upstream, false)?.0.into_iter().map(|x| x.real()).collect())
            })?;
        }
    }
    Ok(())
}
