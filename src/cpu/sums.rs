//! Sums an elementwise output in f64, in an order that depends on sizes alone.

use std::ops::Range;
use std::slice;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::lanes::LANES;
use super::level::with_simd;
use super::parts::Parts;
use super::staging::{Array, Pitch, Scratch};
use super::strided::Tile;
use crate::kind::DType;
use crate::plan::Sums;

/// Independent running sums, enough to hide the latency of an addition.
const STRANDS: usize = 4 * LANES;

/// One summed output. A complex sum is two neighbouring real ones.
pub struct Summed<'a> {
    pub sums: Sums,
    /// Computed in f64, or its complex type.
    pub output: Array<'a>,
    pub divisor: f64,
    /// The type of the terms.
    pub terms: DType,
    /// The rows that the terms come in at a time.
    pub step_rows: usize,
}

impl Summed<'_> {
    fn parts(&self) -> usize {
        1 + usize::from(self.terms.is_complex())
    }

    /// Reals in a row of a patch.
    fn width(&self) -> usize {
        self.sums.patch_columns * self.parts()
    }

    /// Reals in a patch.
    pub fn patch_len(&self) -> usize {
        self.sums.patch_rows * self.width()
    }

    /// Readies `patch` for a tile. Narrow column sums get a row of it for each row of a step, which
    /// makes adding a step one long loop.
    pub fn start(&self, patch: &mut Vec<f64>) {
        let copies = if self.sums.rows && !self.sums.columns { self.step_rows } else { 1 };
        patch.clear();
        patch.resize(copies * self.patch_len(), 0.0);
    }

    /// Adds the terms of `step`, a part of `tile`.
    ///
    /// # Safety
    /// They lie densely at `terms`.
    pub unsafe fn add(&self, patch: &mut [f64], tile: &Tile, step: &Tile, terms: *const u8) {
        let count = step.rows.len() * step.columns.len() * self.parts();
        // SAFETY: the caller's promise.
        unsafe {
            match self.terms {
                DType::F32 => self.add_as(
                    patch,
                    tile,
                    step,
                    slice::from_raw_parts(terms.cast::<f32>(), count),
                ),
                _ => self.add_as(
                    patch,
                    tile,
                    step,
                    slice::from_raw_parts(terms.cast::<f64>(), count),
                ),
            }
        }
    }

    fn add_as<T: Parts + Into<f64>>(
        &self,
        patch: &mut [f64],
        tile: &Tile,
        step: &Tile,
        terms: &[T],
    ) {
        let (parts, width) = (self.parts(), self.width());
        let row = if self.sums.rows { 0 } else { step.rows.start - tile.rows.start };
        let column = if self.sums.columns { 0 } else { step.columns.start - tile.columns.start };
        let patch = &mut patch[row * width + column * parts..];
        let run = match (self.sums.rows, self.sums.columns) {
            (true, true) => terms.len(),
            (_, false) if step.columns.len() * parts == width => terms.len(),
            _ => step.columns.len() * parts,
        };
        let sums_runs = self.sums.columns;
        with_simd!(simd => for (i, terms) in terms.chunks_exact(run).enumerate() {
            let sums = &mut patch[i * width..];
            if !sums_runs {
                add_each(sums, terms);
            } else {
                add_run(simd, sums, terms, parts);
            }
        });
    }

    /// Leaves the tile's patch at the start of `patch`.
    pub fn finish(&self, patch: &mut Vec<f64>) {
        let (first, copies) = patch.split_at_mut(self.patch_len());
        copies.chunks_exact(first.len()).for_each(|copy| add_each(first, copy));
        patch.truncate(self.patch_len());
    }

    /// Writes the sums of the group that `tile` belongs to.
    ///
    /// # Safety
    /// The tile lies within the plan, and no other thread writes its group.
    pub unsafe fn store(&self, tile: &Tile, patch: &mut [f64], scratch: &mut Scratch) {
        if self.divisor != 1.0 {
            patch.iter_mut().for_each(|sum| *sum /= self.divisor);
        }
        let kept = |range: &Range<usize>, summed| {
            if summed { range.start..range.start + 1 } else { range.clone() }
        };
        let place = Tile {
            rows: kept(&tile.rows, self.sums.rows),
            columns: kept(&tile.columns, self.sums.columns),
        };
        let (width, used) = (self.width(), place.columns.len() * self.parts());
        // SAFETY: the caller's promise, and the dense window has `used` reals for each row.
        unsafe {
            self.output.write(&place, Pitch::Dense, scratch, |window| {
                if width == used {
                    return window
                        .start
                        .cast::<f64>()
                        .copy_from_nonoverlapping(patch.as_ptr(), place.rows.len() * used);
                }
                for (row, sums) in patch.chunks_exact(width).take(place.rows.len()).enumerate() {
                    window
                        .start
                        .cast::<f64>()
                        .add(row * used)
                        .copy_from_nonoverlapping(sums.as_ptr(), used);
                }
            });
        }
    }
}

/// # Safety
/// `count` terms lie at `terms`.
pub unsafe fn sum_of<T: Parts + Into<f64>>(terms: *const T, count: usize) -> f64 {
    // SAFETY: the caller's promise.
    let terms = unsafe { slice::from_raw_parts(terms, count) };
    with_simd!(simd => {
        let mut sum = [0.0];
        add_run(simd, &mut sum, terms, 1);
        sum[0]
    })
}

/// Into one sum, or by turns into two.
#[inline(always)]
fn add_run<S: Simd, T: Parts + Into<f64>>(simd: S, sums: &mut [f64], terms: &[T], parts: usize) {
    let (whole, ragged) = terms.as_chunks::<STRANDS>();
    if !whole.is_empty() {
        let mut strands = [f64x8::splat(simd, 0.0); STRANDS / LANES];
        for terms in whole {
            for (k, strand) in strands.iter_mut().enumerate() {
                // SAFETY: the chunk has a vector for each strand.
                *strand += unsafe { T::read::<_, 1>(simd, terms.as_ptr().add(k * LANES)) }.0[0];
            }
        }
        let (low, high) = ((strands[0] + strands[1]) + (strands[2] + strands[3])).split();
        add_alternately(sums, (low + high).as_slice(), parts);
    }
    add_alternately(sums, ragged, parts);
}

#[inline(always)]
pub fn add_each<T: Copy + Into<f64>>(sums: &mut [f64], terms: &[T]) {
    for (sum, &term) in sums.iter_mut().zip(terms) {
        *sum += term.into();
    }
}

#[inline(always)]
fn add_alternately<T: Copy + Into<f64>>(sums: &mut [f64], terms: &[T], parts: usize) {
    if parts == 1 {
        sums[0] = terms.iter().fold(sums[0], |sum, &term| sum + term.into());
    } else {
        terms.chunks_exact(2).for_each(|pair| add_each(sums, pair));
    }
}
