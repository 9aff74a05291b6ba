//! One array of a scan, as the sweep sees it: each scan is a column, with its rows in scan order.

use super::cuts::Piece;
use crate::array::RawView;
use crate::cpu::fetch::Fetcher;
use crate::cpu::lanes::LANES;
use crate::cpu::level::MIN_STREAMED_BYTES;
use crate::cpu::staging::{Array, Pitch, Scratch};
use crate::cpu::strided::{Direction, Tile, Window};
use crate::cpu::transpose::{Distance, keeps_pace};
use crate::kind::DType;
use crate::plan::{Dim, Matrix, ScanPlan, Walk};

/// A smaller array can stay in the L2 cache.
const NEAR_BYTES: usize = 1 << 20;

/// The unsafe methods need a piece within the plan, which no other thread writes meanwhile, nor
/// reads if this one writes it.
pub struct Operand {
    origin: *mut u8,
    stored: DType,
    computed: DType,
    stride: isize,
    /// The columns that a fold repeats.
    inner: Walk,
    unfolded: Matrix,
    /// Only the transposes of its folds count as far.
    distance: Distance,
}

// SAFETY: threads share it to work on different pieces.
unsafe impl Sync for Operand {}

impl Operand {
    /// It must not outlive `view`.
    #[inline(always)]
    pub fn new(view: &RawView, plan: &ScanPlan, reverse: bool, computed: DType) -> Self {
        let (mut stride, inner, outer) = plan.by_scans(&view.layout);
        let mut origin = view.host_origin();
        if reverse {
            origin = origin
                .wrapping_offset((plan.length - 1) as isize * stride * view.dtype.size() as isize);
            stride = -stride;
        }
        let unit = plan.columns * view.dtype.size();
        let is_dense = stride.unsigned_abs() == plan.columns;
        let distance = match plan.rows.saturating_mul(unit) {
            ..NEAR_BYTES => Distance::Near,
            MIN_STREAMED_BYTES.. if is_dense && keeps_pace(unit) => Distance::Far,
            _ => Distance::Middle,
        };
        let rows = [Dim { size: plan.length, stride }].into_iter().collect();
        let columns = inner.dims().iter().chain(outer.dims()).copied().collect();
        Self {
            origin,
            stored: view.dtype,
            computed,
            stride,
            distance,
            inner,
            unfolded: Matrix { rows, columns },
        }
    }

    pub fn varies_along_axis(&self) -> bool {
        self.stride != 0
    }

    /// The same layout, `elements` further on.
    pub fn moved(&self, elements: usize) -> Self {
        let origin = self.origin.wrapping_add(elements * self.stored.size());
        Self { origin, inner: self.inner.clone(), unfolded: self.unfolded.clone(), ..*self }
    }

    #[inline]
    fn with_tile<R>(&self, piece: &Piece, work: impl FnOnce(Array, Tile) -> R) -> R {
        let Self { origin, stored, computed, .. } = *self;
        let (rows, columns) =
            (piece.first_row..piece.first_row + piece.rows, piece.columns.clone());
        if piece.folds == 1 {
            let distance = self.distance.min(Distance::Middle);
            return work(
                Array { origin, stored, computed, matrix: &self.unfolded, distance },
                Tile { rows, columns },
            );
        }
        let folds = Dim { size: piece.folds, stride: piece.fold_rows as isize * self.stride };
        let matrix = &Matrix {
            rows: self.unfolded.rows.clone(),
            columns: self.inner.dims().iter().copied().chain([folds]).collect(),
        };
        let origin = origin.wrapping_offset(
            self.unfolded.columns.run_at(columns.start).0 * stored.size() as isize,
        );
        work(
            Array { origin, stored, computed, matrix, distance: self.distance },
            Tile { rows, columns: 0..piece.width() },
        )
    }

    /// Whole vectors that can be used where they lie leave only the ragged one to scratch memory.
    /// `stage` gets whatever part of the tile is left.
    #[inline]
    fn windows(&self, piece: &Piece, stage: impl FnOnce(Array, &Tile) -> Window) -> [Window; 2] {
        self.with_tile(piece, |array, tile| {
            let (rows, columns) = (&tile.rows, &tile.columns);
            let edge = columns.end - columns.len() % LANES;
            if columns.start < edge
                && edge < columns.end
                && self.stored == self.computed
                && let Some(body) = array.in_place(
                    &Tile { rows: rows.clone(), columns: columns.start..edge },
                    Pitch::Vectors,
                )
            {
                let ragged = stage(array, &Tile { rows: rows.clone(), columns: edge..columns.end });
                return [
                    body,
                    ragged.moved(0, columns.start as isize - edge as isize, self.computed.size()),
                ];
            }
            [stage(array, &tile); 2]
        })
    }

    /// Valid until `scratch` is used again.
    pub unsafe fn read(&self, piece: &Piece, scratch: &mut Scratch) -> [Window; 2] {
        // SAFETY: the caller's promise.
        let read = |array: Array, tile: &Tile| unsafe { array.read(tile, Pitch::Vectors, scratch) };
        if self.stride == 0 {
            let row = self.windows(&Piece { rows: 1, ..piece.clone() }, read);
            return row.map(|window| Window { pitch: 0, ..window });
        }
        self.windows(piece, read)
    }

    /// Where to write the piece, before [`commit`](Self::commit).
    pub fn open(&self, piece: &Piece, scratch: &mut Scratch) -> [Window; 2] {
        self.windows(piece, |array, tile| array.open(tile, Pitch::Vectors, scratch))
    }

    pub unsafe fn commit(&self, piece: &Piece, scratch: &mut Scratch) {
        self.windows(piece, |array, tile| {
            // SAFETY: the caller's promise.
            unsafe { array.commit(tile, Pitch::Vectors, scratch) };
            Window::NONE
        });
    }

    /// The window holds the piece in the stored type.
    pub unsafe fn copy(&self, direction: Direction, piece: &Piece, window: Window) {
        // SAFETY: the caller's promise.
        self.with_tile(piece, |array, tile| unsafe { array.copy(direction, &tile, window) });
    }

    pub fn fetch(&self, piece: &Piece, fetcher: &mut Fetcher) {
        self.with_tile(piece, |array, tile| fetcher.add(array.footprint(&tile)));
    }
}
