//! Transposes a matrix of plain bits.

#[cfg(target_arch = "x86_64")]
mod halves;

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u16x8, u16x16, u32x4, u32x16, u64x4, u64x8};

use super::level::{is_avx2, register_bytes, with_simd};

/// Rows of contiguous units, `pitch` bytes apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub start: *mut u8,
    pub pitch: isize,
    pub count: usize,
}

/// Which side of a transpose is an array, to be walked in order. The other is scratch memory.
#[derive(Clone, Copy)]
pub struct Route {
    pub by_source: bool,
    pub distance: Distance,
}

/// Where an array probably lies.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Distance {
    /// In a core's own cache.
    Near,
    /// Far enough to fetch ahead.
    Middle,
    /// Far too large for any cache, so that a transpose should [keep pace](keeps_pace) with memory.
    Far,
}

/// Whether a transpose of whole blocks of these units can itself fetch ahead, and write past the cache.
pub fn keeps_pace(unit: usize) -> bool {
    matches!(unit, 4 | 8 | 16) && is_avx2()
}

/// Row `i` of `to` gets unit `i` of each row of `from`. False, with nothing done, if there is no
/// faster way than a unit at a time.
///
/// # Safety
/// Each side has as many units in a row as the other has rows, and they do not overlap.
pub unsafe fn transpose(unit: usize, from: Rows, to: Rows, route: Route) -> bool {
    let by_source = route.by_source;
    macro_rules! in_blocks {
        ($vector:ident, $side:literal) => {
            // SAFETY: the caller's promise, and both sides have a block's rows.
            with_simd!(simd => unsafe { blocks::<_, $vector<_>, $side>(simd, unit, from, to, by_source) })
        };
    }
    // Narrower levels lack the registers for a block of 64-byte vectors.
    let register = with_simd!(simd => register_bytes(simd));
    let is_wide = register >= 64;
    #[cfg(target_arch = "x86_64")]
    if register >= 32
        && (!is_wide || from.count.min(to.count) * unit < 64)
        // SAFETY: the caller's promise, and the level has AVX2.
        && unsafe { halves::transpose(unit, from, to, route) }
    {
        return true;
    }
    let is_dense = |rows: Rows, other: Rows| rows.pitch == (other.count * unit) as isize;
    match (unit, from.count.min(to.count)) {
        (1, 16..) => in_blocks!(u8x16, 16),
        (2, 16..) => in_blocks!(u16x16, 16),
        (2, 8..) => in_blocks!(u16x8, 8),
        (4, 16..) if is_wide => in_blocks!(u32x16, 16),
        (4, 4..) => in_blocks!(u32x4, 4),
        (8, 8..) if is_wide => in_blocks!(u64x8, 8),
        (8, 4..) => in_blocks!(u64x4, 4),
        (16, 4..) if is_wide => in_blocks!(u64x8, 4),
        // SAFETY: the caller's promise.
        (4 | 8, 2..4) if to.count < 4 && is_dense(from, to) => unsafe {
            weave::<false>(unit, from, to)
        },
        // SAFETY: the caller's promise.
        (4 | 8, 2..4) if from.count < 4 && is_dense(to, from) => unsafe {
            weave::<true>(unit, to, from)
        },
        _ => return false,
    }
    true
}

/// Visits the corners of blocks of `rows` by `columns` units of `from`, and where they go. The last
/// block each way overlaps the one before it.
#[inline(always)]
fn for_each_block(
    unit: usize,
    (from, to, by_source): (Rows, Rows, bool),
    (rows, columns): (usize, usize),
    mut visit: impl FnMut(*mut u8, *mut u8),
) {
    let unit = unit as isize;
    // A count, a block's extent, and the strides on each side.
    let down = (from.count, rows, from.pitch, unit);
    let across = (to.count, columns, unit, to.pitch);
    let (outer, inner) = if by_source { (down, across) } else { (across, down) };
    let (mut i, last) = (0, (inner.0 - inner.1) as isize);
    while i < outer.0 {
        let first = i.min(outer.0 - outer.1) as isize;
        let (source, target) = (
            from.start.wrapping_offset(first * outer.2),
            to.start.wrapping_offset(first * outer.3),
        );
        let mut j = 0;
        while j < inner.0 as isize {
            let at = j.min(last);
            visit(source.wrapping_offset(at * inner.2), target.wrapping_offset(at * inner.3));
            j += inner.1 as isize;
        }
        i += outer.1;
    }
}

#[inline(always)]
unsafe fn blocks<S: Simd, V: SimdBase<S>, const SIDE: usize>(
    _: S,
    unit: usize,
    from: Rows,
    to: Rows,
    by_source: bool,
) {
    for_each_block(
        unit,
        (from, to, by_source),
        (SIDE, SIDE),
        #[inline(always)]
        |source, target| {
            // SAFETY: the block lies within both sides, and the token proves the vector's level.
            unsafe {
                let (mut source, mut target) = (source.cast::<V>(), target.cast::<V>());
                let mut block = [source.read_unaligned(); SIDE];
                for vector in &mut block {
                    *vector = source.read_unaligned();
                    source = source.wrapping_byte_offset(from.pitch);
                }
                // Each perfect shuffle rotates the bits of an index by one.
                for _ in 0..SIDE.ilog2() {
                    let before = block;
                    for k in 0..SIDE / 2 {
                        (block[2 * k], block[2 * k + 1]) =
                            interleave::<S, V, SIDE>(before[k], before[k + SIDE / 2]);
                    }
                }
                for vector in block {
                    target.write_unaligned(vector);
                    target = target.wrapping_byte_offset(to.pitch);
                }
            }
        },
    );
}

/// Of vectors of `SIDE` units, which may each take several lanes.
#[inline(always)]
fn interleave<S: Simd, V: SimdBase<S>, const SIDE: usize>(a: V, b: V) -> (V, V) {
    let lanes = V::LEN / SIDE;
    if lanes == 1 {
        return a.interleave(b);
    }
    let (mut low, mut high) = (a, b);
    for lane in 0..V::LEN {
        let (unit, part) = (lane / lanes, lane % lanes);
        let (from, at) = (if unit % 2 == 0 { a } else { b }, unit / 2 * lanes + part);
        (low[lane], high[lane]) = (from[at], from[at + V::LEN / 2]);
    }
    (low, high)
}

/// Between dense rows of two or three units and as many long rows.
unsafe fn weave<const JOINS: bool>(unit: usize, short: Rows, long: Rows) {
    let weave = match (unit, long.count) {
        (4, 2) => weave_as::<u32, 2, JOINS>,
        (4, _) => weave_as::<u32, 3, JOINS>,
        (_, 2) => weave_as::<u64, 2, JOINS>,
        _ => weave_as::<u64, 3, JOINS>,
    };
    // SAFETY: the caller's promise.
    unsafe { weave(short, long) }
}

/// In loops that the compiler vectorizes.
unsafe fn weave_as<T, const FEW: usize, const JOINS: bool>(short: Rows, long: Rows) {
    let strands: [_; FEW] =
        std::array::from_fn(|k| long.start.wrapping_offset(k as isize * long.pitch).cast::<T>());
    with_simd!(_simd => for i in 0..short.count {
        for (k, strand) in strands.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe {
                let (woven, loose) = (short.start.cast::<T>().add(i * FEW + k), strand.add(i));
                if JOINS { woven.write_unaligned(loose.read_unaligned()) } else { loose.write_unaligned(woven.read_unaligned()) }
            }
        }
    });
}
