//! Presents any tile to the SIMD loops as contiguous rows of the type they compute in: in place
//! where it already is that, and otherwise through scratch memory.

use super::convert::convert;
use super::fetch::Footprint;
use super::lanes::{LANES, Line};
use super::strided::{self, Direction, Tile, Window};
use super::transpose::Distance;
use crate::array::RawView;
use crate::kind::DType;
use crate::plan::{Matrix, Walk};

/// Memory that a thread keeps for one operand's tiles.
#[derive(Default)]
pub struct Scratch {
    stored: Vec<Line>,
    computed: Vec<Line>,
}

/// What a loop needs of a window's rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Pitch {
    /// That they follow each other directly.
    Dense,
    /// That they are whole vectors. Padding reads as zero.
    Vectors,
}

impl Scratch {
    /// Room for a tile that belongs to no array, of elements of `size` bytes.
    pub fn window(&mut self, size: usize, tile: &Tile, pitch: Pitch) -> Window {
        window_in(&mut self.computed, size, tile, pitch)
    }
}

/// The same arguments give the same window again, with its contents.
#[inline]
fn window_in(memory: &mut Vec<Line>, size: usize, tile: &Tile, pitch: Pitch) -> Window {
    let mut width = tile.columns.len();
    if pitch == Pitch::Vectors {
        // The extra elements keep a column from falling into a few cache sets.
        width =
            width.next_multiple_of(LANES) + if width.is_multiple_of(128) { 2 * LANES } else { 0 };
    }
    let lines = (tile.rows.len() * width * size).div_ceil(size_of::<Line>());
    if memory.len() < lines {
        memory.reserve_exact(lines - memory.len());
        memory.resize(lines, Line::default());
    }
    Window { start: memory.as_mut_ptr().cast(), pitch: width as isize }
}

/// One operand of a plan.
///
/// The unsafe methods need a tile within the matrix, which no other thread writes meanwhile, nor
/// reads if this one writes it.
#[derive(Clone, Copy)]
pub struct Array<'a> {
    pub origin: *mut u8,
    pub stored: DType,
    /// The type that the loops see.
    pub computed: DType,
    pub matrix: &'a Matrix,
    pub distance: Distance,
}

// SAFETY: threads share it to work on different tiles.
unsafe impl Sync for Array<'_> {}

impl<'a> Array<'a> {
    pub fn new(view: &'a RawView, matrix: &'a Matrix, computed: DType) -> Self {
        Self {
            origin: view.host_origin(),
            stored: view.dtype,
            computed,
            matrix,
            distance: Distance::Near,
        }
    }

    /// The tile where it lies, if its rows are contiguous there.
    #[inline]
    pub fn in_place(&self, tile: &Tile, pitch: Pitch) -> Option<Window> {
        let (row, down) = self.matrix.rows.run_at(tile.rows.start);
        let (column, across) = self.matrix.columns.run_at(tile.columns.start);
        let (rows, columns) = (tile.rows.len(), tile.columns.len());
        let fits = down.size >= rows
            && across.size >= columns
            && (columns == 1 || across.stride == 1)
            && match pitch {
                Pitch::Dense => rows == 1 || down.stride == columns as isize,
                Pitch::Vectors => columns.is_multiple_of(LANES),
            };
        let start = self.origin.wrapping_offset((row + column) * self.stored.size() as isize);
        fits.then_some(Window { start, pitch: down.stride })
    }

    pub fn footprint(&self, tile: &Tile) -> Footprint {
        strided::footprint(self.stored.size(), self.origin, self.matrix, tile)
    }

    /// Whether every index is the same element.
    pub fn is_constant(&self) -> bool {
        let still = |walk: &Walk| walk.dims().iter().all(|dim| dim.stride == 0);
        still(&self.matrix.rows) && still(&self.matrix.columns)
    }

    /// The window holds the tile in the stored type.
    pub unsafe fn copy(&self, direction: Direction, tile: &Tile, window: Window) {
        // SAFETY: the caller's promise.
        unsafe {
            strided::copy(
                (direction, self.distance),
                self.stored.size(),
                self.origin,
                self.matrix,
                tile,
                window,
            )
        }
    }

    /// The tile in the computed type, valid until `scratch` is used again.
    #[inline]
    pub unsafe fn read(&self, tile: &Tile, pitch: Pitch, scratch: &mut Scratch) -> Window {
        let stored = self.in_place(tile, pitch).unwrap_or_else(|| {
            let window = window_in(&mut scratch.stored, self.stored.size(), tile, pitch);
            // SAFETY: the window was sized for the tile and its padding.
            unsafe {
                if pitch == Pitch::Vectors && !tile.columns.len().is_multiple_of(LANES) {
                    window.start.write_bytes(
                        0,
                        tile.rows.len() * window.pitch as usize * self.stored.size(),
                    );
                }
                self.copy(Direction::Gather, tile, window);
            }
            window
        });
        if self.computed == self.stored {
            return stored;
        }
        let computed = scratch.window(self.computed.size(), tile, pitch);
        // SAFETY: both windows hold the tile.
        unsafe { convert_tile(tile, (stored, self.stored), (computed, self.computed), pitch) };
        computed
    }

    /// Where to write the tile, in the computed type, before [`commit`](Self::commit).
    #[inline]
    pub fn open(&self, tile: &Tile, pitch: Pitch, scratch: &mut Scratch) -> Window {
        if self.computed != self.stored {
            return scratch.window(self.computed.size(), tile, pitch);
        }
        self.in_place(tile, pitch)
            .unwrap_or_else(|| window_in(&mut scratch.stored, self.stored.size(), tile, pitch))
    }

    /// Stores the whole tile that was written to `open`'s window.
    #[inline]
    pub unsafe fn commit(&self, tile: &Tile, pitch: Pitch, scratch: &mut Scratch) {
        let in_place = self.in_place(tile, pitch);
        let stored = in_place
            .unwrap_or_else(|| window_in(&mut scratch.stored, self.stored.size(), tile, pitch));
        // SAFETY: every window holds the tile.
        unsafe {
            if self.computed != self.stored {
                convert_tile(
                    tile,
                    (scratch.window(self.computed.size(), tile, pitch), self.computed),
                    (stored, self.stored),
                    pitch,
                );
            }
            if in_place.is_none() {
                self.copy(Direction::Scatter, tile, stored);
            }
        }
    }

    /// Stores the whole tile that `fill` writes.
    #[inline]
    pub unsafe fn write(
        &self,
        tile: &Tile,
        pitch: Pitch,
        scratch: &mut Scratch,
        fill: impl FnOnce(Window),
    ) {
        fill(self.open(tile, pitch, scratch));
        // SAFETY: the caller's promise.
        unsafe { self.commit(tile, pitch, scratch) }
    }
}

unsafe fn convert_tile(
    tile: &Tile,
    (from, from_type): (Window, DType),
    (to, to_type): (Window, DType),
    pitch: Pitch,
) {
    let (mut rows, mut count) = (tile.rows.len(), tile.columns.len());
    if pitch == Pitch::Vectors {
        count = count.next_multiple_of(LANES);
    }
    if from.pitch == count as isize && to.pitch == count as isize {
        (rows, count) = (1, rows * count);
    }
    for row in 0..rows as isize {
        let (from, to) = (from.moved(row, 0, from_type.size()), to.moved(row, 0, to_type.size()));
        // SAFETY: each window holds `rows` rows of `count` elements of its type.
        unsafe { convert((from.start, from_type), (to.start, to_type), count) };
    }
}
