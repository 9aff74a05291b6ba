//! The first stage of an f32 `logcumsumexp`: each element's ratio to its scan's *anchor*.
//!
//! The anchor is an earlier element, not far below the greatest, so it seldom moves. A block in which
//! none does is *steady*, and takes a shorter way to the same bits.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};

use super::pair::{FLOATS, Pair, staggered};
use super::rest::{MASKED, RISES};
use super::stages::{Block, read, stage, write};
use crate::cpu::lanes::{LANES, Lanes};
use crate::cpu::level::with_simd;
use crate::cpu::planes::RawPlanes;
use crate::cpu::real::{exact_difference, expm1_near, reduce_exponent};
use crate::cpu::scan::spot::VALUES;
use crate::cpu::scan::tile::Sweep;

/// How far an element may lie above the anchor. An early element's share of the gradient is the product
/// of all later moves' ratios, and after a few such moves it is too small for their errors to matter.
const SLACK: f32 = 32.0;
/// A lower gap's exponential is near the end of f32's normal range.
const FAINT_GAP: f32 = -86.0;
/// The same for f64, where it counts as zero.
const VANISHING_GAP: f32 = -700.0;
/// No faint term changes a rest from this size on.
const DEAF_REST: f32 = 1e-18;

/// An element above this becomes the anchor. A greatest element near 0 always does, or a negative
/// anchor would cancel the logarithm, and tiny terms would be lost.
#[inline(always)]
fn ceiling<S: Simd>(anchor: f32x16<S>) -> f32x16<S> {
    let raised = anchor + SLACK;
    anchor.simd_lt(0.0).select(anchor.max(raised.min(-1.0)), raised)
}

impl Block {
    /// # Safety
    /// For all of these, the block is within the tile and the planes.
    pub unsafe fn is_steady<const FOR_SHARES: bool>(
        &self,
        tile: &Sweep,
        states: RawPlanes,
    ) -> bool {
        if self.starts_afresh(tile) {
            return false;
        }
        let segmented = tile.is_segmented();
        // SAFETY: the caller's promise.
        with_simd!(simd => unsafe {
            for column in self.columns.clone().step_by(FLOATS) {
                let top = Pair::new(simd, tile, self.rows.start, column);
                let (anchor, rest) = (top.part(states), top.part(states.from(1)));
                let (mut fit, ceiling) = (anchor.is_finite() & rest.simd_ge(DEAF_REST), ceiling(anchor));
                for row in 0..self.rows.len() {
                    let x = top.below(row).floats(VALUES);
                    fit &= x.simd_le(ceiling);
                    if FOR_SHARES {
                        fit &= (x - anchor).simd_ge(FAINT_GAP) | (x - anchor).simd_lt(VANISHING_GAP);
                    }
                }
                if segmented {
                    for row in 0..self.rows.len() {
                        fit &= !top.below(row).heads();
                    }
                }
                if !fit.all_true() {
                    return false;
                }
            }
            true
        })
    }

    /// The ratios of a steady block, which are f32s.
    pub unsafe fn find_terms<const WRITES: bool>(&self, tile: &mut Sweep, states: RawPlanes) {
        // SAFETY: the caller's promise.
        with_simd!(simd => unsafe {
            let (anchors, terms) = (stage!(self, anchors), stage!(self, main));
            for column in self.columns.clone().step_by(FLOATS) {
                tile.fetcher.advance(self.rows.len() * FLOATS);
                let top = Pair::new(simd, tile, self.rows.start, column);
                let (anchor, first, pitch) = (top.part(states), column - self.columns.start, self.pitch);
                staggered(
                    self.rows.len(),
                    #[inline(always)]
                    |row| {
                        let (gap, lost) = exact_difference(top.below(row).floats(VALUES), anchor);
                        let (reduced, field) = reduce_exponent::<_, 127>(gap, lost);
                        let (is_faint, zero) = (gap.simd_lt(FAINT_GAP), f32x16::splat(simd, 0.0));
                        (is_faint.select(zero, reduced), is_faint.select(zero, f32x16::from_bits(field << 23)))
                    },
                    #[inline(always)]
                    |row, (reduced, power)| {
                        write(terms.add(first + row * pitch), (expm1_near(reduced) + 1.0) * power);
                        if WRITES {
                            write(anchors.add(first + row * pitch), anchor);
                        }
                    },
                );
            }
        });
    }

    /// Moves the anchors down the block, and compares each element with them.
    pub unsafe fn find_ratios<const FOR_SHARES: bool>(&self, tile: &mut Sweep, states: RawPlanes) {
        let (segmented, exclusive) = (tile.is_segmented(), tile.settings.exclusive);
        // SAFETY: the caller's promise.
        with_simd!(simd => unsafe {
            let (anchors, others, words) = (stage!(self, anchors), stage!(self, main), stage!(self, words));
            let (earlier, lowest) = (stage!(self, earlier), f32x16::splat(simd, f32::NEG_INFINITY));
            for column in self.columns.clone().step_by(FLOATS) {
                tile.fetcher.advance(self.rows.len() * FLOATS);
                let mut pair = Pair::new(simd, tile, self.rows.start, column);
                let mut anchor = if self.starts_afresh(tile) { lowest } else { pair.part(states) };
                let mut place = column - self.columns.start;
                for _ in self.rows.clone() {
                    let (x, mut before) = (pair.floats(VALUES), anchor);
                    if segmented {
                        before = pair.heads().select(lowest, before);
                    }
                    let rises = x.simd_gt(ceiling(before));
                    anchor = rises.select(x, before);
                    let mut word = rises.select(u32x16::splat(simd, RISES), u32x16::splat(simd, 0));
                    if FOR_SHARES {
                        word = x.to_bits().simd_eq(lowest.to_bits()).select(word | MASKED, word);
                    } else if exclusive {
                        write(earlier.add(place), before);
                    }
                    write(anchors.add(place), anchor);
                    write(others.add(place), rises.select(before, x));
                    write(words.add(place), f32x16::from_bits(word));
                    (pair, place) = (pair.below(1), place + self.pitch);
                }
                let wide = anchor.widen();
                states.store(pair.1.column as usize, LANES, Lanes([wide.1]));
                states.store(column, LANES, Lanes([wide.0]));
            }
            for place in self.places() {
                let (reduced, power) = reduce_difference(read(simd, others.add(place)), read(simd, anchors.add(place)));
                write(others.add(place), reduced);
                write(words.add(place), f32x16::from_bits(read(simd, words.add(place)).to_bits() | power));
            }
            for place in self.places() {
                let excess = expm1_near(read(simd, others.add(place)));
                // Any other ratio is rounded as a steady block's is.
                let rises = read(simd, words.add(place)).is_sign_negative();
                write(others.add(place), rises.select(excess, (excess + 1.0) - 1.0));
                if exclusive && !FOR_SHARES {
                    write(anchors.add(place), read(simd, earlier.add(place)));
                }
            }
        });
    }
}

/// exp(x - anchor) as exp(r) * power. The power of two comes as the high half of an f64.
#[inline(always)]
fn reduce_difference<S: Simd>(x: f32x16<S>, anchor: f32x16<S>) -> (f32x16<S>, u32x16<S>) {
    const BIAS: u32 = f64::MAX_EXP as u32 - 1;
    let (zero, (gap, lost)) = (f32x16::splat(x.simd, 0.0), exact_difference(x, anchor));
    // Equal infinities have no difference.
    let equal = x.to_bits().simd_eq(anchor.to_bits());
    let vanishes = gap.simd_lt(VANISHING_GAP);
    let gap = vanishes.select(zero - BIAS as f32 * std::f32::consts::LN_2, equal.select(zero, gap));
    let (r, field) = reduce_exponent::<S, BIAS>(gap, (equal | vanishes).select(zero, lost));
    (r, field << 20)
}
