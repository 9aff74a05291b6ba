//! Special values among enough scans, side by side, for the CPU to try its plain steps.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use lookback::{Carry, Float, Real, Stream};
use ndarray::{ArrayD, Axis, arr0, concatenate, s};

use super::case::Case;
use super::kinds::Plain;
use super::promises::ensure_repeatable;
use super::reference::random;
use super::{Mode, Op};
use crate::support::harness::Suite;
use crate::support::sample::{Sample, ensure_same};
use crate::tests;

pub fn register(suite: &mut Suite) {
    tests!(suite.every_device for reals:
        zeros_tie_and_nans_win,
        zeros_mask_infinite_factors,
        states_leave_the_range_and_return,
        zeros_and_infinities_among_the_factors_of_one_stretch,
    );
    tests!(suite.every_device: a_zero_share_masks_a_later_nan, long_runs_leave_the_range);
    tests!(suite.host: nans_keep_their_bits_under_any_threads);
}

const ROWS: usize = 24;
/// The plain steps take 32 of these, and leave the rest.
const COLUMNS: usize = 40;

/// `value` gets the step in scan order, and the column.
fn grid<T: Sample>(reverse: bool, mut value: impl FnMut(usize, usize) -> f64) -> ArrayD<T> {
    ArrayD::from_shape_fn(&[ROWS, COLUMNS][..], |at| {
        T::of(value(if reverse { ROWS - 1 - at[0] } else { at[0] }, at[1]))
    })
}

/// A product of the factors, or a recurrence with the terms too.
fn linear<T: Plain>(op: Op, reverse: bool, factors: &ArrayD<T>, terms: &ArrayD<T>) -> Case<T> {
    let x = if op == Op::Product { factors } else { terms };
    let mode = Mode { op, exclusive: false, reverse };
    Case { mode, a: factors.clone(), ..Case::new(op, x.clone(), 0) }
}

fn zeros_tie_and_nans_win<T: Real + Plain>(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(70);
    for i in 0..8 {
        let (op, loser) = [(Op::Max, -1.0), (Op::Min, 1.0)][i & 1];
        let mode = Mode { op, exclusive: i & 2 != 0, reverse: i & 4 != 0 };
        let x = grid(mode.reverse, |t, column| {
            let is_nan = column == 4 * i && (t == 10 + i || t == 21);
            if is_nan { f64::NAN } else { [0.0, -0.0, loser][rng.usize(..3)] }
        });
        let case = Case::<T> { mode, ..Case::new(op, x, 0) };
        case.check(stream)?;
        case.check_gradients(stream, &random(rng, Op::Sum, &case.shape), false)?;
    }
    Ok(())
}

/// Only the last step has a term, and only the first an upstream gradient.
fn zeros_mask_infinite_factors<T: Plain + Float>(stream: &Stream) -> Result<()> {
    for (step, reverse) in [(1, false), (6, true), (11, false), (16, true)] {
        let factors = grid::<T>(reverse, |t, column| {
            if (t, column) == (step, 2 * step - 1) { f64::INFINITY } else { 1.0 }
        });
        let [first, last] = [0, ROWS - 1].map(|only| grid(reverse, |t, _| f64::from(t == only)));
        for op in [Op::Product, Op::Recurrence] {
            let case = linear(op, reverse, &factors, &last);
            let (dx, others) = case.grad(stream, &first, false)?;
            ensure!(dx == first, "the input's gradient is wrong in {case}");
            if let Some((da, _)) = others {
                ensure!(da.iter().all(|&da| da == T::of(0.0)), "a's gradient is not 0 in {case}");
                ensure!(case.run(stream)? == last, "the states are wrong in {case}");
            }
        }
    }
    Ok(())
}

/// The state is zero when it meets the infinity: from the start, or since the zero factor. Going
/// backwards, so is the gradient.
fn zeros_and_infinities_among_the_factors_of_one_stretch<T: Plain + Float>(
    stream: &Stream,
) -> Result<()> {
    for (length, gap) in [(200, 1), (20_001, 1), (20_001, 40), (20_001, 6000)] {
        let line = |value: &dyn Fn(usize) -> f64| {
            ArrayD::from_shape_fn(&[length][..], |at| T::of(value(at[0])))
        };
        let (early, late) = (length / 2, length / 2 + gap);
        let factors = |zero, infinity| {
            line(&|t| {
                if t == zero {
                    0.0
                } else if t == infinity {
                    f64::INFINITY
                } else {
                    1.0
                }
            })
        };
        let [first, last] = [0, length - 1].map(|only| line(&|t| f64::from(t == only)));
        let check = || {
            let case = linear(Op::Recurrence, false, &factors(late, early), &last);
            ensure!(case.run(stream)? == last, "a state that starts at 0 does not stay there");
            let (db, _) = case.grad(stream, &last, false)?;
            ensure!(db == line(&|t| f64::from(t >= late)), "a cleared gradient does not stay 0");

            let case = linear(Op::Recurrence, false, &factors(early, late), &first);
            ensure!(
                case.run(stream)? == line(&|t| f64::from(t < early)),
                "a cleared state does not stay 0"
            );
            Ok(())
        };
        check().with_context(|| format!("{gap} apart in {length}"))?;
    }
    Ok(())
}

/// Even columns climb and odd ones sink, from each row between two checks of the states.
fn states_leave_the_range_and_return<T: Plain + Float>(stream: &Stream) -> Result<()> {
    for (delay, reverse) in (0..4).map(|delay| (delay, delay % 2 == 1)) {
        // The exponent of the state before step `t`.
        let height = |t: usize, column: usize| {
            let steps = (t as i32 - delay).min(20 + delay - t as i32).max(0);
            steps * (T::MAX_EXPONENT - 2) * [1, -1][column % 2]
        };
        let powers = |exponent: &dyn Fn(usize, usize) -> i32| {
            grid::<T>(reverse, |t, column| f64::from(exponent(t, column).clamp(-1100, 1100)).exp2())
        };
        let factors = powers(&|t, column| height(t + 1, column) - height(t, column));
        let states = powers(&|t, column| height(t + 1, column));
        let of_factors = powers(&|t, column| height(t, column) - height(t + 1, column));
        let of_terms = powers(&|t, column| -height(t + 1, column));
        let last = grid(reverse, |t, _| f64::from(t + 1 == ROWS));

        for op in [Op::Product, Op::Recurrence] {
            let mut case = linear(op, reverse, &factors, &grid(reverse, |_, _| 0.0));
            case.initial = Some(arr0(T::of(1.0)).into_dyn());
            let check = || {
                ensure_same(&case.run(stream)?, &states)?;
                ensure_same(&in_two_chunks(stream, &case)?, &states).context("in chunks")?;
                match case.grad(stream, &last, delay >= 2)? {
                    (dx, None) => ensure_same(&dx, &of_factors).context("the input's gradient"),
                    (db, Some((da, _))) => {
                        ensure_same(&da, &of_factors).context("a's gradient")?;
                        ensure_same(&db, &of_terms).context("b's gradient")
                    }
                }
            };
            check().with_context(|| format!("{case}, after {delay} steps"))?;
        }
    }
    Ok(())
}

/// Factors near 1 are checked only every 32 steps. Each scan first comes close to needing care, then
/// goes on at a rate on either side of the limit, and comes back.
fn long_runs_leave_the_range(stream: &Stream) -> Result<()> {
    for (rate, op) in [15, 16, 17, 25, 31]
        .into_iter()
        .flat_map(|rate| [Op::Product, Op::Recurrence].map(|op| (rate, op)))
    {
        // The exponent of the state before step `t`.
        let height = |scan: usize, t: usize| {
            let steps = t.min(256 - t) as i32;
            (8 * steps.min(32) + rate * (steps - 32).max(0)) * [1, -1][scan % 2]
        };
        let powers = |exponent: &dyn Fn(usize, usize) -> i32| {
            ArrayD::from_shape_fn(&[COLUMNS, 256][..], |at| {
                f64::from(exponent(at[0], at[1])).exp2() as f32
            })
        };
        let factors = powers(&|scan, t| height(scan, t + 1) - height(scan, t));
        let case = Case {
            axis: 1,
            initial: Some(arr0(1.0).into_dyn()),
            ..linear(op, false, &factors, &ArrayD::zeros(factors.shape()))
        };
        let last = powers(&|_, t| if t == 255 { 0 } else { i32::MIN });
        let check = || {
            ensure_same(&case.run(stream)?, &powers(&|scan, t| height(scan, t + 1)))?;
            let (dx, others) = case.grad(stream, &last, false)?;
            ensure_same(&others.map_or(dx, |(da, _)| da), &factors.mapv(f32::recip))
        };
        check().with_context(|| format!("{case}, at {rate} bits a step"))?;
    }
    Ok(())
}

/// The carry holds the states after eight steps.
fn in_two_chunks<T: Plain>(stream: &Stream, case: &Case<T>) -> Result<ArrayD<T>> {
    let (reverse, mut carry) = (case.mode.reverse, Carry::new());
    let chunks = if reverse { [ROWS - 8..ROWS, 0..ROWS - 8] } else { [0..8, 8..ROWS] };
    let [first, second] =
        chunks.map(|rows| case.chunk(rows).run_carrying(stream, Some(&mut carry)));
    let [top, bottom] = if reverse { [second?, first?] } else { [first?, second?] };
    Ok(concatenate(Axis(0), &[top.view(), bottom.view()])?)
}

/// An element of -inf has no share in any output of `logcumsumexp`.
fn a_zero_share_masks_a_later_nan(stream: &Stream) -> Result<()> {
    let x = grid::<f32>(false, |t, column| match (t, column) {
        (20, _) => f64::NEG_INFINITY,
        (22, 5) => f64::NAN,
        _ => 0.0,
    });
    let dx = stream.download(&stream.logcumsumexp(&x, 0).grad(1.0)?)?;
    ensure!(dx.slice(s![20, ..]).iter().all(|&dx| dx == 0.0), "{}", dx.slice(s![20, ..]));
    Ok(())
}

/// The threads decide how wide the strips of columns are.
fn nans_keep_their_bits_under_any_threads(stream: &Stream) -> Result<()> {
    let rng = &mut Rng::with_seed(71);
    let [a, b] = [(); 2].map(|()| {
        ArrayD::from_shape_simple_fn(&[700, 336][..], || match rng.u16(..400) {
            0 => f32::from_bits(rng.u32(..) | f32::NAN.to_bits()),
            1..40 => -0.0,
            _ => rng.f32() - 0.5,
        })
    });
    ensure_repeatable(&|| {
        let results = [
            stream.cumprod(&a, 0).run()?,
            stream.cumprod(&a, 0).grad(&b)?,
            stream.linear_recurrence(&a, &b, 0).run()?,
            stream.logcumsumexp(&a, 0).grad(&b)?,
        ];
        let mut bits = Vec::new();
        for result in &results {
            bits.extend(stream.download_vec(result)?.into_iter().map(|x| f64::from(x.to_bits())));
        }
        Ok(bits)
    })
}
