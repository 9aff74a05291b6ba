//! How scans are cut into tiles for the sweep. Each scan is a column.
//!
//! Many scans are simply swept from top to bottom. A few long ones are *split*: each tile finds its
//! own total first, so that threads can share a scan, and is *folded* into stretches that lie side
//! by side, so that lanes can. That fixes how results are grouped, so rows and folds depend on sizes
//! and strides alone. Only a strip's width may depend on the threads, and no column changes loops
//! with it.

use std::ops::Range;

use super::sweep::PLAIN_WIDTH;
use super::tile::MAX_BATCH;
use crate::cpu::lanes::LANES;
use crate::cpu::schedule::{Schedule, Turn, threads_for};
use crate::cpu::transpose::keeps_pace;
use crate::job::{Job, ScanOptions, Task, input};
use crate::kind::{DType, ScanOp};
use crate::plan::ScanPlan;

/// A tile that is read twice stays in the L2 cache, beside the next one.
const TILE_BYTES: usize = 96 << 10;
/// A tile that only passes through scratch memory stays in the L1 cache.
const STAGED_BYTES: usize = 32 << 10;
/// A smaller operand is near enough, in the last cache, that fetching ahead only costs time.
const CACHED_BYTES: usize = 8 << 20;
/// With fewer columns, a row is too short to use where it lies.
const MIN_WIDTH: usize = 2 * LANES;
/// Enough columns to hide the latency of a step.
const STAGED_WIDTH: usize = 4 * LANES;
/// The side of a tile that some operands cross and others follow, and the narrowest strip.
const SQUARE: usize = 64;
/// The states of more would spill from the L1 cache.
const MAX_WIDTH: usize = 1024;
/// Rows at once, where they are read as they lie: each is a stream for the CPU to follow.
const WIDE_BATCH: usize = 8;
/// The same for rows that are pages apart, which can all fall into one set of the L1 cache.
const FAR_BATCH: usize = 4;
/// With fewer, threads would run out of scans.
const MANY_SCANS: usize = 256;

/// What the cuts depend on, besides the plan.
pub struct Needs {
    /// Bytes in an element, as the loops see it.
    size: usize,
    /// The same in the arrays.
    stored: usize,
    /// Whether an operand is contiguous along the axis.
    along_axis: bool,
    /// A gradient keeps a state for each tile's edge, so its tiles are tall.
    tall: bool,
    /// About how many times as long as a plain sum it takes.
    effort: usize,
}

impl Needs {
    pub fn of(job: Job, axis: usize, dtype: DType) -> Self {
        let mut tiled = job.inputs.iter().take(input::SAVED).chain(job.outputs).flatten();
        let along_axis =
            tiled.any(|array| array.layout.broadcast_stride(axis, job.shape.len()).abs() == 1);
        let effort = match job.task {
            Task::Scan(ScanOptions { op: ScanOp::Sum, .. }) if !along_axis => 1,
            Task::Scan(ScanOptions { op: ScanOp::LogSumExp, .. }) | Task::Gradient(_) => 5,
            _ => 2,
        };
        Self {
            size: dtype.size(),
            stored: job.dtype.size(),
            along_axis,
            tall: job.input(input::UPSTREAM).is_some(),
            effort,
        }
    }
}

pub struct Cuts {
    pub length: usize,
    pub split: bool,
    /// Whether fetching the next tile ahead pays.
    pub fetches: bool,
    pub schedule: Schedule,
    pub width: usize,
    pub folds: usize,
    /// Rows that a column steps through at once.
    pub batch: usize,
    /// In each fold.
    rows: usize,
    /// Columns that are cut into strips together.
    group: usize,
    strips: usize,
}

/// `folds` stretches of `rows` rows, `fold_rows` apart, side by side. Rows count in scan order.
#[derive(Clone)]
pub struct Piece {
    pub columns: Range<usize>,
    pub first_row: usize,
    pub rows: usize,
    pub folds: usize,
    pub fold_rows: usize,
}

impl Cuts {
    pub fn new(plan: &ScanPlan, Needs { size, stored, along_axis, tall, effort }: Needs) -> Self {
        let ScanPlan { length, columns: inner, .. } = *plan;
        let (elements, staged) = (TILE_BYTES / size.max(4), STAGED_BYTES / size.max(4));
        let (scans, total) = (plan.rows / length * inner, plan.rows * inner);
        // Narrow columns are transposed, like those that lie along the axis.
        let effort = if inner < MIN_WIDTH { effort.max(2) } else { effort };
        let threads = threads_for(total.saturating_mul(size.max(4) * effort));
        // The fewest stretches of `inner` columns that fill whole vectors.
        let filling = |width: usize| {
            if inner >= MIN_WIDTH {
                1
            } else {
                width.div_ceil(inner).next_multiple_of(LANES >> inner.trailing_zeros().min(3))
            }
        };

        let split = scans < LANES - 2 && length >= 128
            || scans < MANY_SCANS && length * inner.max(STAGED_WIDTH) >= 8 * elements;
        let (mut folds, mut group) = (1, inner);
        let (width, rows, batch);
        if split {
            folds = filling(if length < 2048 { LANES } else { STAGED_WIDTH });
            // Longer folds stream better from beyond the L2 cache, unless a gradient's notes fill that.
            let most = if total > 16 * elements && !tall { 2 * elements } else { elements };
            // Aiming at an even number of like tiles keeps two threads equally busy.
            let tiles = (length * inner).div_ceil(most).next_multiple_of(2);
            let even = length.div_ceil(tiles * folds).max(64);
            // An odd number of cache lines keeps the folds out of each other's sets.
            (width, rows) = (inner, (even.div_ceil(16) | 1) * 16);
            batch = if folds > 1 { MAX_BATCH } else { WIDE_BATCH };
        } else if inner >= MIN_WIDTH && (inner == scans || inner * length >= 2048) {
            let widest = if along_axis {
                SQUARE
            } else if tall {
                256
            } else {
                MAX_WIDTH
            };
            // Rows a large power of two apart share their cache sets, which hold only so many.
            let crowded = inner.is_multiple_of(1024) && !along_axis;
            rows = match (crowded, tall) {
                (true, false) => 8,
                (true, true) => 64,
                _ if along_axis => SQUARE,
                _ => (elements / inner.min(widest)).next_multiple_of(16),
            };
            let widest = if crowded && !tall {
                2 * MAX_WIDTH
            } else {
                (widest * (rows / length).max(1)).min(MAX_WIDTH)
            };
            let shared = (scans / threads).clamp(SQUARE, widest);
            width = inner.div_ceil(inner.div_ceil(shared)).next_multiple_of(PLAIN_WIDTH).min(inner);
            batch = if along_axis {
                MAX_BATCH
            } else if crowded || inner > MAX_WIDTH {
                FAR_BATCH
            } else {
                WIDE_BATCH
            };
        } else {
            let unit = inner * filling(STAGED_WIDTH);
            // Scans of a few rows are done in one batch, so their states need no cache.
            rows = length.min((staged / unit / 16 * 16).max(16));
            (group, width) = (scans, unit * (staged / rows).min(4 * MAX_WIDTH).div_ceil(unit));
            batch = MAX_BATCH;
        }

        let (strips, rest) = (group.div_ceil(width), length % (folds * rows));
        let places =
            length / (folds * rows) + usize::from(rest >= folds) + usize::from(rest % folds > 0);
        let chains = scans / group * strips;
        let schedule = if split {
            Schedule::relayable(threads, chains, places)
        } else {
            Schedule { threads, chains, places, relays: false }
        };
        let transposes_fetch = match inner {
            ..MIN_WIDTH => keeps_pace(inner * stored),
            _ => along_axis && keeps_pace(stored),
        };
        Self {
            length,
            split,
            fetches: match (inner == 1 && length <= MAX_BATCH, tall) {
                // Short scans make one stream of each operand, which the CPU follows by itself, unless
                // a gradient's long work on each tile leaves memory idle.
                (true, false) => false,
                (true, true) => total * size > CACHED_BYTES / 4,
                (false, _) => total * size > CACHED_BYTES && !transposes_fetch,
            },
            schedule,
            width,
            folds,
            batch,
            rows,
            group,
            strips,
        }
    }

    /// Whole tiles come first, then a shorter one, then the few rows that folding leaves over.
    pub fn piece(&self, Turn { chain, place }: Turn) -> Piece {
        let (base, left) = (chain / self.strips * self.group, chain % self.strips * self.width);
        let columns = base + left..base + self.group.min(left + self.width);
        let first_row = place * self.folds * self.rows;
        let (first_row, rows, folds) = match self.length.saturating_sub(first_row) / self.folds {
            0 => (self.length - self.length % self.folds, self.length % self.folds, 1),
            rows => (first_row, rows.min(self.rows), self.folds),
        };
        Piece { columns, first_row, rows, folds, fold_rows: rows }
    }
}

impl Piece {
    /// One row, not folded.
    pub fn row(columns: Range<usize>, row: usize) -> Self {
        Self { columns, first_row: row, rows: 1, folds: 1, fold_rows: 1 }
    }

    /// Columns once the folds lie side by side.
    pub fn width(&self) -> usize {
        self.folds * self.columns.len()
    }

    pub fn end_row(&self) -> usize {
        self.first_row + self.folds * self.fold_rows
    }

    /// The row `back` rows before each fold's first, except for a fold that starts the scan. Also
    /// the column at which those lie.
    pub fn edges(&self, back: usize) -> Option<(Self, usize)> {
        let skipped = usize::from(self.first_row == 0);
        let first_row = self.first_row + skipped * self.fold_rows - back;
        let edges = Self { first_row, rows: 1, folds: self.folds - skipped, ..self.clone() };
        (edges.folds > 0).then_some((edges, skipped * self.columns.len()))
    }
}
