//! Copies between a tile of a strided matrix and rows that are contiguous.

use std::ops::Range;
use std::ptr;

use super::fetch::Footprint;
use super::transpose::{Distance, Route, Rows, transpose};
use crate::plan::{Dim, Matrix, Walk};

/// A loop shorter than this is better off outside a longer one.
const SHORT: usize = 8;

#[derive(Clone, Debug)]
pub struct Tile {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// A tile whose rows are contiguous, `pitch` elements apart.
#[derive(Clone, Copy)]
pub struct Window {
    pub start: *mut u8,
    pub pitch: isize,
}

impl Window {
    pub const NONE: Self = Self { start: ptr::null_mut(), pitch: 0 };

    /// The window from `row` and `column` on, for elements of `size` bytes.
    pub fn moved(self, row: isize, column: isize, size: usize) -> Self {
        Self {
            start: self.start.wrapping_offset((row * self.pitch + column) * size as isize),
            ..self
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Gather,
    Scatter,
}

/// One loop of a copy, with its strides in the matrix and in the window.
#[derive(Clone, Copy)]
struct Loop {
    count: usize,
    matrix: isize,
    window: isize,
}

/// Cuts `range` into rectangles of the walk's two innermost dimensions. `visit` gets their offsets
/// in the matrix and in a window whose indices are `pitch` apart, and their loops, outer first.
fn for_each_patch(
    walk: &Walk,
    range: &Range<usize>,
    pitch: isize,
    mut visit: impl FnMut(isize, isize, [Loop; 2]),
) {
    let inner = walk.innermost();
    let outer = walk.dims().get(1).copied().unwrap_or(Dim { size: 1, stride: 0 });
    let mut index = range.start;
    while index < range.end {
        let (offset, run) = walk.run_at(index);
        let left = range.end - index;
        let length = run.size.min(left);
        let runs = if length == inner.size && length < left {
            (left / length).min(outer.size - index / length % outer.size)
        } else {
            1
        };
        let loops = [
            Loop { count: runs, matrix: outer.stride, window: length as isize * pitch },
            Loop { count: length, matrix: inner.stride, window: pitch },
        ];
        visit(offset, (index - range.start) as isize * pitch, loops);
        index += runs * length;
    }
}

/// A box of a tile. Its loops go forwards through the matrix, innermost first, and count bytes.
struct Patch {
    in_matrix: isize,
    in_window: isize,
    loops: [Loop; 4],
}

impl Patch {
    fn for_each(
        size: usize,
        matrix: &Matrix,
        tile: &Tile,
        pitch: isize,
        mut visit: impl FnMut(Self),
    ) {
        let size = size as isize;
        for_each_patch(&matrix.rows, &tile.rows, pitch, |row, window_row, rows| {
            for_each_patch(&matrix.columns, &tile.columns, 1, |column, window_column, columns| {
                let (mut in_matrix, mut in_window) =
                    ((row + column) * size, (window_row + window_column) * size);
                let mut loops = [columns[1], columns[0], rows[1], rows[0]];
                for each in &mut loops {
                    let sign = if each.matrix < 0 { -1 } else { 1 };
                    if sign < 0 {
                        in_matrix += (each.count as isize - 1) * each.matrix * size;
                        in_window += (each.count as isize - 1) * each.window * size;
                    }
                    (each.matrix, each.window) =
                        (each.matrix * sign * size, each.window * sign * size);
                }
                // A broadcast loop goes by the window's order, and one that runs once goes outermost.
                loops.sort_unstable_by_key(|each| match *each {
                    Loop { count: 1, .. } => isize::MAX,
                    Loop { matrix: 0, window, .. } => 2 * window - 1,
                    Loop { matrix, .. } => 2 * matrix,
                });
                visit(Self { in_matrix, in_window, loops });
            });
        });
    }
}

/// Most of the memory that a tile covers.
pub fn footprint(size: usize, origin: *const u8, matrix: &Matrix, tile: &Tile) -> Footprint {
    let mut largest = Footprint { start: origin, bytes: 0, count: 0, stride: 0 };
    Patch::for_each(size, matrix, tile, 0, |patch| {
        let mut own = Footprint {
            start: origin.wrapping_offset(patch.in_matrix),
            bytes: size,
            count: 1,
            stride: 0,
        };
        for Loop { count, matrix, .. } in patch.loops {
            if matrix as usize <= own.bytes.max(64) {
                own.bytes += (count - 1) * matrix as usize;
            } else if own.count == 1 {
                (own.count, own.stride) = (count, matrix as usize);
            }
        }
        if own.bytes * own.count > largest.bytes * largest.count {
            largest = own;
        }
    });
    largest
}

/// # Safety
/// The tile lies within the matrix at `origin`, the window holds it, and the two do not overlap.
pub unsafe fn copy(
    (direction, distance): (Direction, Distance),
    size: usize,
    origin: *mut u8,
    matrix: &Matrix,
    tile: &Tile,
    window: Window,
) {
    let route = Route { by_source: direction == Direction::Gather, distance };
    Patch::for_each(
        size,
        matrix,
        tile,
        window.pitch,
        |Patch { mut in_matrix, mut in_window, mut loops }| {
            // What is contiguous on both sides moves as one unit.
            let mut unit = size;
            while loops[0].count > 1
                && loops[0].matrix == unit as isize
                && loops[0].window == unit as isize
            {
                unit *= std::mem::replace(&mut loops[0].count, 1);
                loops.rotate_left(1);
            }
            let is_across = |each: &Loop| each.count > 1 && each.window.unsigned_abs() == unit;
            if let Some(across) = loops[1..].iter().position(is_across) {
                loops.swap(1, across + 1);
                // A transpose goes forwards through the window's rows.
                let Loop { count, matrix, window } = loops[1];
                if window < 0 {
                    in_matrix += (count as isize - 1) * matrix;
                    in_window += (count as isize - 1) * window;
                    loops[1] = Loop { count, matrix: -matrix, window: -window };
                }
            }
            let [inner, outer, third, fourth] = loops;
            for i in 0..fourth.count as isize {
                for j in 0..third.count as isize {
                    // SAFETY: the patches cover just the tile.
                    unsafe {
                        let matrix =
                            origin.offset(in_matrix + i * fourth.matrix + j * third.matrix);
                        let window =
                            window.start.offset(in_window + i * fourth.window + j * third.window);
                        copy_sheet(route, unit, matrix, window, inner, outer);
                    }
                }
            }
        },
    );
}

unsafe fn copy_sheet(
    route: Route,
    unit: usize,
    mut matrix: *mut u8,
    mut window: *mut u8,
    mut inner: Loop,
    mut outer: Loop,
) {
    let gathers = route.by_source;
    if inner.matrix == unit as isize && outer.window == unit as isize {
        let matrix = Rows { start: matrix, pitch: outer.matrix, count: outer.count };
        let window = Rows { start: window, pitch: inner.window, count: inner.count };
        let (from, to) = if gathers { (matrix, window) } else { (window, matrix) };
        // SAFETY: the caller's two loops stay within both sides.
        if unsafe { transpose(unit, from, to, route) } {
            return;
        }
    }
    if inner.count < SHORT && outer.count >= SHORT {
        (inner, outer) = (outer, inner);
    }
    if !gathers {
        (matrix, window) = (window, matrix);
        for each in [&mut inner, &mut outer] {
            (each.matrix, each.window) = (each.window, each.matrix);
        }
    }
    let copy = match unit {
        1 => copy_units::<1, true>,
        2 => copy_units::<2, true>,
        3 => copy_units::<2, false>,
        4 => copy_units::<4, true>,
        5..8 => copy_units::<4, false>,
        8 => copy_units::<8, true>,
        9..16 => copy_units::<8, false>,
        16 => copy_units::<16, true>,
        17..32 => copy_units::<16, false>,
        32..=64 => copy_units::<32, false>,
        _ => copy_units::<0, false>,
    };
    // SAFETY: as above.
    unsafe { copy(unit, matrix, window, inner, outer) }
}

/// From the loops' `matrix` side to their `window` side. A unit that is not `EXACT`ly `PIECE` bytes
/// moves as two pieces that overlap, or with no `PIECE` through a call.
unsafe fn copy_units<const PIECE: usize, const EXACT: bool>(
    unit: usize,
    from: *mut u8,
    to: *mut u8,
    inner: Loop,
    outer: Loop,
) {
    for row in 0..outer.count as isize {
        // SAFETY: the caller's two loops stay within both sides.
        unsafe {
            let (from, to) = (from.offset(row * outer.matrix), to.offset(row * outer.window));
            if EXACT && inner.matrix == 0 && inner.window == PIECE as isize {
                let value = from.cast::<[u8; PIECE]>().read();
                (0..inner.count).for_each(|i| to.cast::<[u8; PIECE]>().add(i).write(value));
                continue;
            }
            for i in 0..inner.count as isize {
                let (from, to) = (from.offset(i * inner.matrix), to.offset(i * inner.window));
                ptr::copy_nonoverlapping(from, to, if PIECE == 0 { unit } else { PIECE });
                if !EXACT && PIECE > 0 {
                    ptr::copy_nonoverlapping(from.add(unit - PIECE), to.add(unit - PIECE), PIECE);
                }
            }
        }
    }
}
