//! [`LogSumExp`](super::LogSumExp) of f32s, a block at a time and in stages. One long step would leave
//! most of a core waiting on its own results, and only the rest needs f64 lanes.
//!
//! The stages compare each element with an anchor, sweep the rest, and take logarithms.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::pair::{FLOATS, Pair, staggered};
use crate::cpu::fetch::Fetcher;
use crate::cpu::lanes::{LANES, Lanes};
use crate::cpu::level::with_simd;
use crate::cpu::planes::RawPlanes;
use crate::cpu::real::{add_double_atanh, reduce_logarithm};
use crate::cpu::scan::ops::Operator;
use crate::cpu::scan::spot::{FACTORS, HEADS, NOTES, RESULT, VALUES};
use crate::cpu::scan::sweep::{PLAIN_WIDTH, sweep};
use crate::cpu::scan::tile::Sweep;
use crate::cpu::strided::Window;

/// Elements in a block, whose stages stay in the L1 cache.
const BLOCK: usize = 1024;
/// What a stage leaves for the next, in rows of whole vectors.
#[repr(C, align(64))]
pub struct Stages {
    pub anchors: [f32; BLOCK],
    /// The ratio or its excess over a power of two, then the rest.
    pub main: [f32; BLOCK],
    pub words: [u32; BLOCK],
    /// The anchors before each element, for an exclusive scan.
    pub earlier: [f32; BLOCK],
}

/// Some rows and columns of a tile.
pub struct Block {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub pitch: usize,
    pub stages: *mut Stages,
}

macro_rules! stage {
    ($block:expr, $name:ident) => {
        (&raw mut (*$block.stages).$name).cast::<f32>()
    };
}

pub(super) use stage;

/// `Op`, or in a steady block `Steady`, sweeps the rest, and notes the shares if this is `FOR_SHARES`.
pub unsafe fn in_stages<
    Op: Operator<1>,
    Steady: Operator<1>,
    const WRITES: bool,
    const FOR_SHARES: bool,
>(
    tile: &mut Sweep,
    states: RawPlanes,
) {
    let mut stages = MaybeUninit::uninit();
    let width = BLOCK / tile.batch.min(tile.rows) / PLAIN_WIDTH * PLAIN_WIDTH;
    tile.pace();
    for rows in tile.batches() {
        for left in (0..tile.columns).step_by(width) {
            let columns = left..tile.columns.min(left + width);
            let pitch = columns.len().next_multiple_of(FLOATS);
            let block = &Block { rows: rows.clone(), columns, pitch, stages: stages.as_mut_ptr() };
            // SAFETY: the block is within the tile, and each stage reads what the last one wrote.
            unsafe {
                let sweep = if block.is_steady::<FOR_SHARES>(tile, states) {
                    block.find_terms::<WRITES>(tile, states);
                    sweep::<Steady, 1, WRITES>
                } else {
                    block.find_ratios::<FOR_SHARES>(tile, states);
                    sweep::<Op, 1, WRITES>
                };
                sweep(&mut block.of_ratios(tile), states.from(1).right(left));
                if WRITES {
                    block.take_logarithms(tile);
                }
            }
        }
    }
}

impl Block {
    pub fn starts_afresh(&self, tile: &Sweep) -> bool {
        tile.from_identity && self.rows.start == tile.skipped
    }

    /// Of each vector in a stage.
    #[inline(always)]
    pub fn places(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.rows.len() * self.pitch).step_by(FLOATS)
    }

    /// The block as a tile for [`Rest`](super::rest::Rest).
    unsafe fn of_ratios(&self, tile: &Sweep) -> Sweep {
        let (mut windows, pitch) = (tile.windows[0], self.pitch as isize);
        for (window, size) in [(HEADS, 1), (NOTES, size_of::<[f64; 2]>())] {
            if !windows[window].start.is_null() {
                windows[window] = windows[window].moved(
                    self.rows.start as isize,
                    self.columns.start as isize,
                    size,
                );
            }
        }
        // SAFETY: the caller's promise.
        let stages = unsafe {
            [
                (VALUES, stage!(self, main)),
                (RESULT, stage!(self, main)),
                (FACTORS, stage!(self, words)),
            ]
        };
        for (window, start) in stages {
            windows[window] = Window { start: start.cast(), pitch };
        }
        Sweep {
            windows: [windows; 2],
            rows: self.rows.len(),
            skipped: 0,
            columns: self.columns.len(),
            from_identity: self.starts_afresh(tile),
            keeps_states: tile.keeps_states || self.rows.end < tile.rows,
            fetcher: Fetcher::default(),
            ..*tile
        }
    }

    unsafe fn take_logarithms(&self, tile: &Sweep) {
        // SAFETY: the caller's promise.
        with_simd!(simd => unsafe {
            let (rests, anchors) = (stage!(self, main), stage!(self, anchors));
            for column in self.columns.clone().step_by(FLOATS) {
                let top = Pair::new(simd, tile, self.rows.start, column);
                let (first, pitch) = (column - self.columns.start, self.pitch);
                staggered(
                    self.rows.len(),
                    #[inline(always)]
                    |row| {
                        let place = first + row * pitch;
                        reduce_logarithm(read(simd, anchors.add(place)), read(simd, rests.add(place)))
                    },
                    #[inline(always)]
                    |row, reduced| top.below(row).write_floats(RESULT, add_double_atanh(reduced)),
                );
            }
        });
    }
}

#[inline(always)]
pub unsafe fn read<S: Simd>(simd: S, from: *const f32) -> f32x16<S> {
    // SAFETY: the caller's stage holds a vector there.
    f32x16::load_array(simd, unsafe { from.cast::<[f32; FLOATS]>().read() })
}

#[inline(always)]
pub unsafe fn write<S: Simd>(to: *mut f32, floats: f32x16<S>) {
    // SAFETY: the caller's stage has room for a vector there.
    unsafe { to.cast::<[f32; FLOATS]>().write(floats.into()) }
}

pub unsafe fn show(tile: &Sweep, row: usize, states: RawPlanes) {
    // SAFETY: the caller's row, and the tile's columns.
    with_simd!(simd => for column in (0..tile.columns).step_by(LANES) { unsafe {
        let Lanes([anchor, rest]) = states.load(simd, column);
        let result = add_double_atanh(reduce_logarithm(anchor.narrow(anchor), rest.narrow(rest)));
        tile.spot(simd, row, column).write_floats(RESULT, result.split().0);
    }});
}
