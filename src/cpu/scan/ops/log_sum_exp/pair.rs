//! Sixteen columns of f32s, which fill the vector that eight f64s do.

use std::hint::black_box;
use std::mem::MaybeUninit;

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, mask32x16};

use crate::cpu::lanes::{LANES, Lanes};
use crate::cpu::planes::RawPlanes;
use crate::cpu::scan::spot::Spot;
use crate::cpu::scan::tile::{MAX_BATCH, Sweep};

pub const FLOATS: usize = 2 * LANES;

/// Two neighbouring vectors of f32s, or at a tile's edge the last one twice.
#[derive(Clone, Copy)]
pub struct Pair<S: Simd>(pub Spot<S>, pub Spot<S>);

impl<S: Simd> Pair<S> {
    #[inline(always)]
    pub fn new(simd: S, tile: &Sweep, row: usize, column: usize) -> Self {
        let next = if column + LANES < tile.columns { column + LANES } else { column };
        Self(tile.spot(simd, row, column), tile.spot(simd, row, next))
    }

    #[inline(always)]
    pub fn below(mut self, rows: usize) -> Self {
        (self.0.row, self.1.row) = (self.0.row + rows as isize, self.1.row + rows as isize);
        self
    }

    #[inline(always)]
    pub unsafe fn floats(&self, window: usize) -> f32x16<S> {
        // SAFETY: the caller's spots are within the window.
        unsafe { self.0.floats(window).combine(self.1.floats(window)) }
    }

    #[inline(always)]
    pub unsafe fn heads(&self) -> mask32x16<S> {
        // SAFETY: the caller's spots are within the window.
        unsafe { self.0.heads().beside(self.1.heads(), self.0.simd) }
    }

    /// The first part of these columns' states.
    #[inline(always)]
    pub unsafe fn part(&self, states: RawPlanes) -> f32x16<S> {
        // SAFETY: the caller's planes hold the columns.
        let (Lanes([low]), Lanes([high])) = unsafe {
            (
                states.load(self.0.simd, self.0.column as usize),
                states.load(self.0.simd, self.1.column as usize),
            )
        };
        low.narrow(high)
    }

    #[inline(always)]
    pub unsafe fn write_floats(&self, window: usize, floats: f32x16<S>) {
        // SAFETY: the caller's spots are within the window.
        unsafe {
            // Where the two are one, the lower half is the one that counts.
            self.1.write_floats(window, floats.split().1);
            self.0.write_floats(window, floats.split().0);
        }
    }
}

/// Takes each row of a batch through two stages, the first some rows ahead. A core looks too few
/// instructions ahead to overlap such long chains by itself.
#[inline(always)]
pub fn staggered<T>(rows: usize, mut begin: impl FnMut(usize) -> T, mut end: impl FnMut(usize, T)) {
    let begun = &mut [const { MaybeUninit::uninit() }; MAX_BATCH][..rows];
    // Were it known, the rows in between would be kept in registers, which are too few.
    let lead = black_box(8).min(rows);
    for (row, slot) in begun[..lead].iter_mut().enumerate() {
        slot.write(begin(row));
    }
    // SAFETY: each row is read once, after it is written.
    unsafe {
        for row in lead..rows {
            end(row - lead, begun.get_unchecked(row - lead).assume_init_read());
            begun[row].write(begin(row));
        }
        for (row, slot) in (rows - lead..).zip(&begun[rows - lead..]) {
            end(row, slot.assume_init_read());
        }
    }
}
