//! The totals of an f32 `logcumsumexp`. They need no state but the last, so a batch's elements can all
//! be compared with its greatest.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use super::LogSumExp;
use super::pair::{FLOATS, Pair, staggered};
use super::rest::Rest;
use super::stages::in_stages;
use crate::cpu::lanes::{LANES, Lanes};
use crate::cpu::level::with_simd;
use crate::cpu::planes::RawPlanes;
use crate::cpu::real::{Real, expm1_near, reduce_exponent};
use crate::cpu::scan::ops::Operator;
use crate::cpu::scan::spot::VALUES;
use crate::cpu::scan::tile::Sweep;

/// With fewer, joining a batch's total to the state costs more than it saves.
const MIN_SUMMED_ROWS: usize = 8;
/// Terms are summed times this power of two, which keeps those that matter normal f32s.
const HEADROOM: u32 = 64;
/// No number of terms from this gap shows in an f32, so it stands in for any lower one.
const LEAST_GAP: f64 = -130.0;
/// Terms that are added up in f32.
const FLOAT_SUM_ROWS: usize = 8;

pub unsafe fn total(tile: &mut Sweep, states: RawPlanes) {
    if tile.is_segmented() || tile.from_identity || tile.batch.min(tile.rows) < MIN_SUMMED_ROWS {
        // SAFETY: the caller's promise.
        return unsafe { in_stages::<Rest<false>, Rest<true>, false, false>(tile, states) };
    }
    tile.pace();
    // SAFETY: these rows and columns are within the tile.
    with_simd!(simd => unsafe {
        for rows in tile.batches() {
            for left in (0..tile.columns).step_by(FLOATS) {
                tile.fetcher.advance(rows.len() * FLOATS);
                let own = sum_up(Pair::new(simd, tile, rows.start, left), rows.len());
                for (own, column) in own.into_iter().zip((left..tile.columns).step_by(LANES)) {
                    states.store(column, LANES, LogSumExp::combine(states.load(simd, column), own));
                }
            }
        }
    });
}

/// The states of just these rows. Ties with the greatest are counted apart, so that a tiny term survives.
#[inline(always)]
unsafe fn sum_up<S: Simd>(top: Pair<S>, rows: usize) -> [Lanes<S, 2>; 2] {
    // SAFETY: the caller's rows.
    unsafe {
        let mut greatest = top.floats(VALUES);
        for row in 1..rows {
            greatest = greatest.max(top.below(row).floats(VALUES));
        }

        let (zero, least) = (greatest.constant(0.0), greatest.constant(LEAST_GAP));
        let (mut ties, mut sums) = (i32x16::splat(zero.simd, -1), zero.widen());
        let mut sum = zero;
        staggered(
            rows,
            #[inline(always)]
            |row| {
                let x = top.below(row).floats(VALUES);
                let is_tie = x.to_bits().simd_eq(greatest.to_bits());
                ties += is_tie.select(i32x16::splat(zero.simd, 1), i32x16::splat(zero.simd, 0));
                let gap = is_tie.select(zero, x - greatest);
                let gap = gap.simd_lt(least).select(least, gap);
                let (reduced, field) = reduce_exponent::<S, { 127 + HEADROOM }>(gap, -zero);
                (reduced, is_tie.select(zero, f32x16::from_bits(field << 23)))
            },
            #[inline(always)]
            |row, (reduced, power)| {
                sum += power.mul_add(expm1_near(reduced), power);
                if (rows - 1 - row).is_multiple_of(FLOAT_SUM_ROWS) {
                    (sums, sum) = ((sums.0 + sum.widen().0, sums.1 + sum.widen().1), zero);
                }
            },
        );
        let (greatest, ties) = (greatest.widen(), ties.to_float::<f32x16<S>>().widen());
        let scale = 1.0 / (1_u128 << HEADROOM) as f64;
        [
            Lanes([greatest.0, sums.0.mul_add(scale, ties.0)]),
            Lanes([greatest.1, sums.1.mul_add(scale, ties.1)]),
        ]
    }
}
