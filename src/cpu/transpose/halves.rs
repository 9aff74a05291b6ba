//! Transposes for AVX2, whose cheap shuffles stay within each half of a register.

use std::arch::x86_64::*;
use std::ops::Range;

use super::{Distance, Route, Rows, for_each_block};
use crate::cpu::level::{finish_streaming, prefetch};

const HALF: usize = 16;
const LINE: usize = 64;
/// Blocks. Many rows are under way at once, so this covers the latency of memory.
const AHEAD: usize = 2;

/// As [`super::transpose`].
#[target_feature(enable = "avx2")]
pub unsafe fn transpose(unit: usize, from: Rows, to: Rows, route: Route) -> bool {
    // SAFETY: the caller's promise, and both sides have a small block's rows.
    unsafe {
        match unit {
            _ if from.count * unit < 2 * HALF || to.count * unit < HALF => return false,
            4 => in_halves::<4>(from, to, route),
            8 => in_halves::<8>(from, to, route),
            16 => in_halves::<16>(from, to, route),
            _ => return false,
        }
    }
    true
}

/// Where it can, it finishes with a cache line on each side before the next.
#[target_feature(enable = "avx2")]
unsafe fn in_halves<const UNIT: usize>(from: Rows, to: Rows, Route { by_source, distance }: Route) {
    let (half, side) = (HALF / UNIT, LINE / UNIT);
    let sides = |rows: Range<usize>, columns: Range<usize>| {
        let part = |whole: Rows, own: &Range<usize>, other: &Range<usize>| Rows {
            start: whole
                .start
                .wrapping_offset(own.start as isize * whole.pitch)
                .wrapping_add(other.start * UNIT),
            count: own.len(),
            ..whole
        };
        (part(from, &rows, &columns), part(to, &columns, &rows), by_source)
    };
    let (rows, columns) = (from.count / side * side, to.count / side * side);
    let streams = distance == Distance::Far
        && !by_source
        && (to.start.addr() | to.pitch as usize).is_multiple_of(LINE);

    // SAFETY: the blocks lie within both sides, and only aligned ones are streamed.
    unsafe {
        if rows > 0 && columns > 0 {
            let lines = sides(0..rows, 0..columns);
            // Along the array's rows: all blocks, and those from this one on.
            let blocks = if by_source { columns } else { rows } / side;
            let (ahead, mut left) = (AHEAD.min(blocks), 1);
            for_each_block(UNIT, lines, (side, side), |source, target| {
                let block = (Rows { start: source, ..from }, Rows { start: target, ..to });
                if streams {
                    return whole_lines::<UNIT, false, true>(block);
                }
                if distance != Distance::Near {
                    let Rows { start, pitch, .. } = if by_source { block.0 } else { block.1 };
                    left = if left == 1 { blocks } else { left - 1 };
                    // The CPU would be slow to notice that the next rows have begun.
                    let first = if left <= ahead {
                        start
                            .wrapping_sub((blocks - ahead) * LINE)
                            .wrapping_offset(side as isize * pitch)
                    } else {
                        start.wrapping_add(ahead * LINE)
                    };
                    (0..side as isize).for_each(|row| prefetch(first.wrapping_offset(row * pitch)));
                }
                if by_source {
                    whole_lines::<UNIT, true, false>(block)
                } else {
                    whole_lines::<UNIT, false, false>(block)
                }
            });
        }
        if streams {
            finish_streaming();
        }
        // What is left over goes in small blocks, which may overlap what is done.
        for (rows, columns) in [(0..rows, columns..to.count), (rows..from.count, 0..to.count)] {
            if rows.is_empty() || columns.is_empty() {
                continue;
            }
            // In so thin a strip, blocks would mostly do again what is done.
            if rows.len().min(columns.len()) * UNIT <= 8 {
                let (from, to, _) = sides(rows, columns);
                for_each_block(
                    UNIT,
                    (from, to, from.count < to.count),
                    (1, 1),
                    |source, target| source.copy_to_nonoverlapping(target, UNIT),
                );
            } else {
                let rows = rows.start.min(rows.end - 2 * half)..rows.end;
                let columns = columns.start.min(columns.end - half)..columns.end;
                for_each_block(UNIT, sides(rows, columns), (2 * half, half), |source, target| {
                    two_squares::<UNIT, false>(
                        Rows { start: source, ..from },
                        Rows { start: target, ..to },
                    )
                });
            }
        }
    }
}

/// It has only a few of the array's lines under way, since they can all fall into one cache set.
#[target_feature(enable = "avx2")]
#[inline]
unsafe fn whole_lines<const UNIT: usize, const BY_SOURCE: bool, const STREAMS: bool>(
    (from, to): (Rows, Rows),
) {
    let part = |down: isize, across: isize| {
        let (row, column) = (down * (2 * HALF / UNIT) as isize, across * (HALF / UNIT) as isize);
        // SAFETY: the caller's block lies within both sides.
        unsafe {
            let source = from.start.offset(row * from.pitch + column * UNIT as isize);
            let target = to.start.offset(column * to.pitch + row * UNIT as isize);
            two_squares::<UNIT, STREAMS>(
                Rows { start: source, ..from },
                Rows { start: target, ..to },
            );
        }
    };
    if BY_SOURCE {
        for down in [0, 1] {
            for across in [0, 1, 2, 3] {
                part(down, across);
            }
        }
    } else {
        for across in [0, 1, 2, 3] {
            part(0, across);
            part(1, across);
        }
    }
}

/// Transposes one square of units in each half of the registers. The second lies below the first.
#[target_feature(enable = "avx2")]
#[inline]
unsafe fn two_squares<const UNIT: usize, const STREAMS: bool>(from: Rows, to: Rows) {
    // SAFETY: the caller's block lies within both sides, and is aligned if it is streamed.
    unsafe {
        let row = |k: isize| from.start.offset(k * from.pitch).cast();
        let read = |k| _mm256_loadu2_m128i(row(k + (HALF / UNIT) as isize), row(k));
        let write = |k: isize, units| {
            let target = to.start.offset(k * to.pitch).cast();
            if STREAMS {
                _mm256_stream_si256(target, units)
            } else {
                _mm256_storeu_si256(target, units)
            }
        };
        let write_two = |k, upper, lower| {
            write(k, _mm256_unpacklo_epi64(upper, lower));
            write(k + 1, _mm256_unpackhi_epi64(upper, lower));
        };
        match UNIT {
            4 => {
                let (a, b, c, d) = (read(0), read(1), read(2), read(3));
                write_two(0, _mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
                write_two(2, _mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
            }
            8 => write_two(0, read(0), read(1)),
            _ => write(0, read(0)),
        }
    }
}
