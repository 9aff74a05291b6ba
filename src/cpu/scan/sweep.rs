//! The loops that serve every operator and layout: each lane steps down a column of its own.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, i64x8, mask64x8};

use super::kernel::{CUT_PLANE, INDEX_PLANE};
use super::ops::Operator;
use super::spot::{FACTORS, Flags, Spot};
use super::tile::Sweep;
use crate::cpu::fetch::Fetcher;
use crate::cpu::lanes::{LANES, Lanes};
use crate::cpu::level::{register_bytes, with_simd};
use crate::cpu::planes::RawPlanes;
use crate::cpu::scaled::{MILD_STEPS, Sizes};

/// Registers of each part of a state that the plain loop steps side by side, which hides the latency
/// of a step.
const ABREAST: usize = 4;
/// Columns that those hold at the widest level.
pub const PLAIN_WIDTH: usize = ABREAST * LANES;

#[inline(always)]
fn plain_vectors<S: Simd>(simd: S) -> usize {
    ABREAST * register_bytes(simd) / size_of::<[f64; LANES]>()
}

/// Moves the states down the tile, by plain steps where it can.
pub unsafe fn sweep<Op: Operator<N>, const N: usize, const WRITES: bool>(
    tile: &mut Sweep,
    states: RawPlanes,
) {
    tile.pace();
    if !Op::PLAIN_LOOP || tile.columns < LANES {
        // SAFETY: the caller's promise.
        return tile.batches().for_each(|rows| unsafe {
            step_generally::<Op, N, WRITES>(tile, states, rows, 0..tile.columns)
        });
    }
    // Forward totals are the same either way, and need no second loop.
    let step = match (tile.is_segmented(), tile.settings.exclusive) {
        (false, true) if const { WRITES || Op::BACKWARD } => {
            step_plainly::<Op, N, WRITES, false, true>
        }
        (true, true) if const { WRITES || Op::BACKWARD } => {
            step_plainly::<Op, N, WRITES, true, true>
        }
        (false, _) => step_plainly::<Op, N, WRITES, false, false>,
        (true, _) => step_plainly::<Op, N, WRITES, true, false>,
    };
    // SAFETY: the caller's promise.
    unsafe { step(tile, states) }
}

/// Leaves the rows and columns that plain steps cannot take to general ones.
unsafe fn step_plainly<
    Op: Operator<N>,
    const N: usize,
    const WRITES: bool,
    const SEGMENTED: bool,
    const EXCLUSIVE: bool,
>(
    tile: &mut Sweep,
    states: RawPlanes,
) {
    // SAFETY: these rows and columns are within the tile.
    with_simd!(simd => unsafe {
        let width = LANES * plain_vectors(simd);
        let (edge, mut is_mild) = (tile.columns / width * width, Op::SCALED && tile.skipped == 0);
        // The compiler can see that no output changes a copy.
        let fixed = &Sweep { fetcher: Fetcher::default(), ..*tile };
        for rows in tile.batches() {
            let mut left = 0;
            while left < edge {
                tile.fetcher.advance(rows.len() * width);
                let mut unchecked = MILD_STEPS;
                if Op::SCALED && !fixed.is_mild {
                    unchecked = sizes(simd, fixed, &rows, left, Op::BACKWARD).plain_steps();
                    is_mild &= unchecked == MILD_STEPS;
                }
                let manner = Manner {
                    abreast: true,
                    segmented: SEGMENTED,
                    exclusive: EXCLUSIVE,
                    holds_factors: false,
                    unchecked,
                };
                let mut done = if unchecked == 0 {
                    rows.start
                } else if Op::HOLDS_FACTORS && fixed.has_constant_factors() {
                    let manner = Manner { holds_factors: true, ..manner };
                    step_down::<_, Op, N, WRITES, true>(simd, fixed, states, &rows, left, manner)
                } else {
                    step_down::<_, Op, N, WRITES, true>(simd, fixed, states, &rows, left, manner)
                };
                if Op::SELDOM_PLAIN && done < rows.end {
                    done = step_down::<_, Op, N, WRITES, false>(simd, fixed, states, &rows, left, manner);
                }
                if done < rows.end {
                    step_generally::<Op, N, WRITES>(tile, states, done..rows.end, left..left + width);
                }
                left += width;
            }
            if edge < tile.columns {
                step_generally::<Op, N, WRITES>(tile, states, rows, edge..tile.columns);
            }
        }
        tile.is_mild |= is_mild;
    });
}

/// Of the f32 factors that plain steps would take from these rows.
#[inline(always)]
unsafe fn sizes<S: Simd>(
    simd: S,
    tile: &Sweep,
    rows: &Range<usize>,
    left: usize,
    backward: bool,
) -> Sizes<S> {
    let top = if backward { tile.rows - rows.end } else { rows.start };
    let (corner, mut sizes) = (tile.spot_in(simd, false, top, left), Sizes::none(simd));
    for down in 0..if tile.has_constant_factors() { 1 } else { rows.len() as isize } {
        for vector in 0..plain_vectors(simd) {
            let column = corner.column + (vector * LANES) as isize;
            // SAFETY: the caller's rows and columns.
            sizes.include(unsafe {
                Spot { row: corner.row + down, column, ..corner }.floats(FACTORS)
            });
        }
    }
    sizes
}

/// A call of its own leaves the registers to the plain loop.
#[inline(never)]
unsafe fn step_generally<Op: Operator<N>, const N: usize, const WRITES: bool>(
    tile: &mut Sweep,
    states: RawPlanes,
    rows: Range<usize>,
    columns: Range<usize>,
) {
    let manner = Manner {
        abreast: false,
        holds_factors: false,
        segmented: tile.is_segmented(),
        exclusive: tile.settings.exclusive,
        unchecked: rows.len(),
    };
    with_simd!(simd => for left in columns.step_by(LANES) {
        tile.fetcher.advance(rows.len() * LANES);
        // SAFETY: the caller's rows and columns.
        unsafe { step_down::<_, Op, N, WRITES, false>(simd, tile, states, &rows, left, manner) };
    });
}

/// A loop that goes abreast is built for each choice of these flags, whose branches would cost registers.
#[derive(Clone, Copy)]
struct Manner {
    abreast: bool,
    segmented: bool,
    exclusive: bool,
    /// Whether it reads the factors once, since every row has the same.
    holds_factors: bool,
    /// Rows between two looks at the states.
    unchecked: usize,
}

/// Moves one vector of states, or several abreast, through `rows`, which count in the operator's
/// direction. It returns the first row left undone: `PLAIN` steps stop at a state that is not plain.
#[inline(always)]
unsafe fn step_down<
    S: Simd,
    Op: Operator<N>,
    const N: usize,
    const WRITES: bool,
    const PLAIN: bool,
>(
    simd: S,
    tile: &Sweep,
    planes: RawPlanes,
    rows: &Range<usize>,
    left: usize,
    Manner { abreast, segmented, exclusive, holds_factors, unchecked }: Manner,
) -> usize {
    let (vectors, mut done) = (if abreast { plain_vectors(simd) } else { 1 }, rows.start);
    let (top, down) = if Op::BACKWARD { (tile.rows - 1 - done, -1) } else { (done, 1) };
    let mut corner = tile.spot_in(simd, !abreast && tile.is_ragged(left), top, left);
    corner.settings.exclusive = exclusive;
    let (identity, seed) =
        (Op::pack(Lanes::splat(simd, Op::IDENTITY)), Lanes::splat(simd, Op::SEED));
    let index_step = if corner.settings.reverse { -1 } else { 1 };
    let mut states = [identity; ABREAST];
    let mut indices = [i64x8::splat(simd, 0); ABREAST];
    let mut factors = [None; ABREAST];
    let mut cuts = [Flags::default(); ABREAST];
    // A macro, because a closure that is not inlined would lose the SIMD level.
    macro_rules! each {
        ($vector:ident, $at:ident => $body:expr) => {
            for $vector in 0..vectors {
                let column = corner.column + ($vector * LANES) as isize;
                let $at =
                    &Spot { column, index: indices[$vector], factors: factors[$vector], ..corner };
                $body;
            }
        };
    }

    // SAFETY: the caller's rows and columns.
    unsafe {
        let is_identity = tile.from_identity && done == tile.skipped;
        if !is_identity {
            each!(k, at => states[k] = Op::pack(planes.load(simd, at.column as usize)));
        }
        if Op::INDEXED {
            each!(k, at => {
                let first = match tile.first_index {
                    Some(index) => i64x8::splat(simd, index),
                    None => planes.from(N + INDEX_PLANE).load::<_, 1>(simd, at.column as usize).0[0].bitcast(),
                };
                indices[k] = first + done as i64 * index_step;
            });
        }

        if holds_factors {
            each!(k, at => factors[k] = Some(at.read::<f32, 1>(FACTORS)));
        }

        let first_states = states;
        while done < rows.end {
            if PLAIN && (Op::SCALED || Op::SELDOM_PLAIN) {
                if done > rows.start || !is_identity {
                    let mut fit = mask64x8::splat(simd, true);
                    each!(k, _at => fit &= Op::is_plain::<S, WRITES>(states[k]));
                    if !fit.all_true() {
                        break;
                    }
                }
                each!(k, _at => states[k] = Op::assume_plain::<S, WRITES>(states[k]));
            }
            let end = if PLAIN && Op::SCALED { rows.end.min(done + unchecked) } else { rows.end };
            while done < end {
                each!(k, at => {
                    let heads = if segmented { at.heads() } else { Flags::default() };
                    let (mut before, is_head) = (states[k], heads.mask(simd));
                    if segmented && !Op::BACKWARD {
                        before = Lanes::select(is_head, identity, before);
                    }
                    states[k] = Op::step::<S, WRITES, PLAIN>(at, before);
                    if Op::SEEDED && segmented && exclusive {
                        before = Lanes::select(is_head, seed, before);
                    }
                    if WRITES {
                        Op::emit::<S, PLAIN>(at, if exclusive || Op::BACKWARD { before } else { states[k] });
                    }
                    if segmented && Op::BACKWARD {
                        states[k] = Lanes::select(is_head, identity, states[k]);
                    }
                    cuts[k] = cuts[k].or(heads);
                });
                each!(k, _at => indices[k] += index_step);
                corner.row += down;
                done += 1;
            }
            if done < tile.rows || tile.keeps_states {
                each!(k, at => planes.store(at.column as usize, LANES, Op::unpack(states[k])));
            }
        }

        // Mending the first row afterwards keeps a branch out of the loop.
        if WRITES && Op::SEEDED && exclusive && rows.start == 0 && done > 0 && left < tile.fresh {
            corner.row = 0;
            each!(k, at => {
                let fresh = Flags::first(tile.fresh.saturating_sub(at.column as usize));
                let heads = if segmented { at.heads() } else { Flags::default() };
                Op::store(at, Lanes::select(fresh.or(heads).mask(simd), seed, first_states[k]));
            });
        }
        if segmented && !WRITES {
            each!(k, at => {
                let (column, plane) = (at.column as usize, planes.from(N + CUT_PLANE));
                // A choice between the old and the new would be compiled to a slow masked store.
                let cut = plane.load::<_, 1>(simd, column).0[0].to_bits() | cuts[k].widened(simd);
                plane.store(column, LANES, Lanes([f64x8::from_bits(cut)]));
            });
        }
    }
    done
}
