//! The states of a tile's columns, with each 64-bit part in a plane of its own.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::lanes::{LANES, Lanes, Line};

#[derive(Default)]
pub struct Planes {
    lines: Vec<Line>,
    /// Lines in a plane.
    stride: usize,
}

impl Planes {
    /// Leaves the contents arbitrary. A whole vector can be read from any of the columns.
    #[inline]
    pub fn reset(&mut self, planes: usize, columns: usize) {
        // An odd stride keeps the planes out of each other's cache sets.
        self.stride = (columns.div_ceil(LANES) + 1) | 1;
        if self.lines.len() < planes * self.stride {
            self.lines.resize(planes * self.stride, Line::default());
        }
    }

    #[inline(always)]
    pub fn plane(&mut self, plane: usize) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.lines[plane * self.stride..][..self.stride])
    }

    /// The states of just one vector.
    pub fn lines<const N: usize>(&mut self) -> &mut [Line; N] {
        self.reset(N, 0);
        &mut self.lines.as_chunks_mut().0[0]
    }

    #[inline(always)]
    pub fn raw(&mut self) -> RawPlanes {
        RawPlanes { start: self.lines.as_mut_ptr().cast(), stride: self.stride * LANES }
    }
}

/// [`Planes`] without bounds checks. The unsafe methods need planes and columns that it has.
#[derive(Clone, Copy)]
pub struct RawPlanes {
    start: *mut f64,
    stride: usize,
}

impl RawPlanes {
    /// `stride` counts parts.
    pub fn new(start: *mut f64, stride: usize) -> Self {
        Self { start, stride }
    }

    /// One column's first parts.
    pub unsafe fn column<const N: usize>(self, column: usize) -> [f64; N] {
        // SAFETY: the caller's promise.
        std::array::from_fn(|k| unsafe { self.from(k).start.add(column).read() })
    }

    /// The planes from `first` on.
    #[inline(always)]
    pub fn from(self, first: usize) -> Self {
        Self { start: self.start.wrapping_add(first * self.stride), ..self }
    }

    /// The columns from `first` on.
    #[inline(always)]
    pub fn right(self, first: usize) -> Self {
        Self { start: self.start.wrapping_add(first), ..self }
    }

    #[inline(always)]
    pub unsafe fn load<S: Simd, const N: usize>(self, simd: S, column: usize) -> Lanes<S, N> {
        Lanes::from_fn(
            simd,
            #[inline(always)]
            |k| {
                let lanes = self.from(k).start.wrapping_add(column).cast::<[f64; LANES]>();
                // SAFETY: the caller's promise, and a plane has a spare vector.
                f64x8::load_array(simd, unsafe { lanes.read() })
            },
        )
    }

    /// Stores the first `count` lanes, or all if there are fewer.
    #[inline(always)]
    pub unsafe fn store<S: Simd, const N: usize>(
        self,
        column: usize,
        count: usize,
        lanes: Lanes<S, N>,
    ) {
        for (k, part) in lanes.0.into_iter().enumerate() {
            // SAFETY: as for loading. Being volatile keeps the loop from becoming a call.
            unsafe {
                let to = self.from(k).start.add(column);
                match count {
                    1 => to.write(part[0]),
                    LANES.. => to.cast::<[f64; LANES]>().write(part.into()),
                    _ => (0..count).for_each(|lane| to.add(lane).write_volatile(part[lane])),
                }
            }
        }
    }
}
