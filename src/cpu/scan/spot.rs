//! Where a scan's loop stands in each of its operands.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x16, i64x8, mask32x16, mask64x8, u64x8};

use crate::cpu::lanes::{LANES, Lanes};
use crate::cpu::parts::Parts;
use crate::cpu::strided::Window;
use crate::job::ScanOptions;
use crate::kind::DType;

pub type Windows = [Window; 8];
pub const VALUES: usize = 0;
pub const FACTORS: usize = 1;
pub const UPSTREAM: usize = 2;
/// A byte for each element, which is [`HEAD`] where a segment begins in scan order.
pub const HEADS: usize = 3;
/// What a gradient's forward pass leaves for its backward one.
pub const NOTES: usize = 4;
pub const RESULT: usize = 5;
pub const SECOND: usize = 6;
/// The second half of the room for notes, for those that seldom need it.
pub const SPILLS: usize = 7;

/// What operators need to know of the call.
#[derive(Clone, Copy)]
pub struct Settings {
    pub exclusive: bool,
    pub reverse: bool,
    /// See [`ScanOp::order_mask`](crate::kind::ScanOp::order_mask).
    pub order_mask: u64,
}

impl Settings {
    pub fn new(ScanOptions { op, exclusive, reverse, .. }: ScanOptions, dtype: DType) -> Self {
        // Floats are widened, and 32-bit integers padded with zeros. Lanes compare as signed.
        let order_mask = match dtype {
            DType::I32 | DType::U32 => op.order_mask(dtype, 32),
            DType::I64 | DType::U64 => op.order_mask(dtype, 64) ^ 1 << 63,
            _ => op.order_mask(dtype, 64),
        };
        Self { exclusive, reverse, order_mask }
    }
}

/// Its sign can pick a lane as it is.
pub const HEAD: u8 = u8::MAX;

/// A byte for each lane, which is [`HEAD`] or zero.
#[derive(Clone, Copy, Default)]
pub struct Flags(u64);

impl Flags {
    #[inline(always)]
    pub fn first(lanes: usize) -> Self {
        Self(!u64::MAX.unbounded_shl(8 * lanes.min(LANES) as u32))
    }

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline(always)]
    pub fn mask<S: Simd>(self, simd: S) -> mask64x8<S> {
        let bytes = self.0.to_le_bytes();
        i64x8::from_fn(
            simd,
            #[inline(always)]
            |lane| (bytes[lane] as i8).into(),
        )
        .simd_lt(0)
    }

    /// Each lane's own byte, wherever in the lane it lies.
    #[inline(always)]
    pub fn widened<S: Simd>(self, simd: S) -> u64x8<S> {
        u64x8::from_fn(
            simd,
            #[inline(always)]
            |lane| 0xff << (8 * lane),
        ) & self.0
    }

    /// The mask of these and the `next` eight, for 32-bit lanes.
    #[inline(always)]
    pub fn beside<S: Simd>(self, next: Self, simd: S) -> mask32x16<S> {
        let bytes = [self.0.to_le_bytes(), next.0.to_le_bytes()];
        i32x16::from_fn(
            simd,
            #[inline(always)]
            |lane| (bytes[lane / LANES][lane % LANES] as i8).into(),
        )
        .simd_lt(0)
    }
}

/// Up to eight neighbouring elements, one for each of the first lanes.
#[derive(Clone, Copy)]
pub struct Spot<S: Simd> {
    pub simd: S,
    pub windows: Windows,
    pub row: isize,
    pub column: isize,
    pub count: usize,
    /// Whether the last element goes in the first lane.
    pub mirrored: bool,
    /// Each lane's index along the axis, for the operators that ask for it.
    pub index: i64x8<S>,
    /// Real factors that need not be read again.
    pub factors: Option<Lanes<S, 1>>,
    pub settings: Settings,
}

impl<S: Simd> Spot<S> {
    #[inline(always)]
    pub fn new(simd: S, windows: Windows, settings: Settings) -> Self {
        Self {
            simd,
            windows,
            row: 0,
            column: 0,
            count: LANES,
            mirrored: false,
            index: i64x8::splat(simd, 0),
            factors: None,
            settings,
        }
    }

    #[inline(always)]
    pub fn address<T>(&self, window: usize) -> *mut T {
        let Window { start, pitch } = self.windows[window];
        start.cast::<T>().wrapping_offset(self.row * pitch + self.column)
    }

    #[inline(always)]
    fn oriented<const N: usize>(&self, lanes: Lanes<S, N>) -> Lanes<S, N> {
        if self.mirrored { lanes.permute(|lane| LANES - 1 - lane) } else { lanes }
    }

    /// # Safety
    /// The window holds `T`s, and the spot is within it.
    #[inline(always)]
    pub unsafe fn read<T: Parts, const N: usize>(&self, window: usize) -> Lanes<S, N> {
        if let (FACTORS, Some(factors)) = (window, self.factors) {
            let mut parts = Lanes::splat(self.simd, [0.0; N]);
            parts.0[0] = factors.0[0];
            return parts;
        }
        let from = self.address::<T>(window);
        // SAFETY: the caller's promise, and `padded` is a whole vector.
        unsafe {
            if self.count == LANES {
                return self.oriented(T::read(self.simd, from));
            }
            let mut padded = [T::default(); LANES];
            copy_ragged(from, padded.as_mut_ptr(), self.count, self.mirrored);
            T::read(self.simd, padded.as_ptr())
        }
    }

    /// # Safety
    /// As for [`read`](Self::read).
    #[inline(always)]
    pub unsafe fn write<T: Parts, const N: usize>(&self, window: usize, lanes: Lanes<S, N>) {
        let to = self.address::<T>(window);
        // SAFETY: the caller's promise, and `padded` is a whole vector.
        unsafe {
            if self.count == LANES {
                return T::write(to, self.oriented(lanes));
            }
            let mut padded = [T::default(); LANES];
            T::write(padded.as_mut_ptr(), lanes);
            copy_ragged(padded.as_ptr(), to, self.count, self.mirrored);
        }
    }

    /// # Safety
    /// The window holds f32s, and the spot is a whole vector within it.
    #[inline(always)]
    pub unsafe fn floats(&self, window: usize) -> f32x8<S> {
        // SAFETY: the caller's promise.
        f32x8::load_array(self.simd, unsafe {
            self.address::<f32>(window).cast::<[f32; LANES]>().read()
        })
    }

    /// # Safety
    /// As for [`floats`](Self::floats).
    #[inline(always)]
    pub unsafe fn write_floats(&self, window: usize, floats: f32x8<S>) {
        // SAFETY: the caller's promise.
        unsafe { self.address::<f32>(window).cast::<[f32; LANES]>().write(floats.into()) }
    }

    /// # Safety
    /// The spot is a whole vector within the window of heads.
    #[inline(always)]
    pub unsafe fn heads(&self) -> Flags {
        // SAFETY: the caller's promise.
        Flags(u64::from_le_bytes(unsafe { self.address::<u8>(HEADS).cast::<[u8; LANES]>().read() }))
    }

    /// # Safety
    /// The spot is a whole vector within the window of notes, which have `N` parts.
    #[inline(always)]
    pub unsafe fn notes<const N: usize>(&self) -> *mut Lanes<S, N> {
        self.address::<[f64; N]>(NOTES).cast()
    }
}

/// Inline, because a call would make the loop around it keep its vectors on the stack.
#[inline(always)]
unsafe fn copy_ragged<T: Copy>(from: *const T, to: *mut T, count: usize, mirrored: bool) {
    for i in 0..count {
        // SAFETY: the caller has `count` elements on each side. Being volatile keeps this a short
        // loop, where the compiler would unroll it or call `memcpy`.
        unsafe {
            to.add(i).write(from.add(if mirrored { count - 1 - i } else { i }).read_volatile())
        };
    }
}
