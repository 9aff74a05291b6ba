//! What the sweep's loops know of a tile.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::spot::{FACTORS, HEADS, Settings, Spot, Windows};
use crate::cpu::fetch::Fetcher;
use crate::cpu::lanes::LANES;
use crate::cpu::level::with_simd;
use crate::cpu::strided::Window;

/// The most rows that a column steps through at once.
pub const MAX_BATCH: usize = 32;

/// A tile, ready for the loops.
pub struct Sweep {
    /// For the whole vectors, and for a last one that is ragged.
    pub windows: [Windows; 2],
    pub rows: usize,
    /// The first rows, which nothing that is wanted depends on.
    pub skipped: usize,
    pub columns: usize,
    /// Rows that a column steps through at once.
    pub batch: usize,
    /// The first columns, in which a scan starts with nothing before it.
    pub fresh: usize,
    /// Whether the states start as the identity, whatever their planes hold.
    pub from_identity: bool,
    /// Whether anything reads the states after the last row.
    pub keeps_states: bool,
    /// Whether an earlier sweep found every factor mild, as far as plain steps take them.
    pub is_mild: bool,
    /// Along the axis, of the first row. Folds have theirs in a plane.
    pub first_index: Option<i64>,
    pub settings: Settings,
    pub fetcher: Fetcher,
}

impl Sweep {
    pub fn is_segmented(&self) -> bool {
        !self.windows[0][HEADS].start.is_null()
    }

    #[inline(always)]
    pub fn has_constant_factors(&self) -> bool {
        self.windows[0][FACTORS].pitch == 0
    }

    pub fn set(&mut self, window: usize, [whole, ragged]: [Window; 2]) {
        (self.windows[0][window], self.windows[1][window]) = (whole, ragged);
    }

    /// Spreads the fetching over one sweep.
    pub fn pace(&mut self) {
        self.fetcher.pace((self.rows - self.skipped) * self.columns);
    }

    /// The rows, in the operator's direction, that come before a head in every column.
    ///
    /// # Safety
    /// The window of heads, if any, holds the tile.
    pub unsafe fn rows_cut_off(&self, backward: bool) -> usize {
        if !self.is_segmented() {
            return 0;
        }
        let cut_off = |column: usize| {
            let lanes = self.columns - column;
            let heads = self.windows[0][HEADS].moved(0, column as isize, 1);
            with_simd!(simd => {
                let mut seen = u8x16::from_fn(simd, #[inline(always)] |lane| u8::from(lane >= lanes));
                let mut left = self.rows;
                while left > 0 && seen.simd_eq(0).any_true() {
                    for _ in 0..left.min(LANES) {
                        left -= 1;
                        let row = if backward { self.rows - 1 - left } else { left };
                        let flags = heads.moved(row as isize, 0, 1).start.cast::<[u8; 2 * LANES]>();
                        // SAFETY: a window of heads can be read a vector past its end.
                        seen |= u8x16::load_array(simd, unsafe { flags.read() });
                    }
                }
                left
            })
        };
        let mut least = self.rows;
        for column in (0..self.columns).step_by(2 * LANES) {
            if least > 0 {
                least = least.min(cut_off(column));
            }
        }
        least
    }

    /// A few rows at a time, so that memory is read in order and columns overlap their latencies.
    #[inline(always)]
    pub fn batches(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let Self { skipped, rows, batch, .. } = *self;
        (skipped..rows).step_by(batch).map(move |first| first..rows.min(first + batch))
    }

    #[inline(always)]
    pub fn is_ragged(&self, column: usize) -> bool {
        column + LANES > self.columns
    }

    #[inline(always)]
    pub fn spot<S: Simd>(&self, simd: S, row: usize, column: usize) -> Spot<S> {
        self.spot_in(simd, self.is_ragged(column), row, column)
    }

    #[inline(always)]
    pub fn spot_in<S: Simd>(&self, simd: S, ragged: bool, row: usize, column: usize) -> Spot<S> {
        Spot {
            row: row as isize,
            column: column as isize,
            ..Spot::new(simd, self.windows[usize::from(ragged)], self.settings)
        }
    }
}
