//! Elements as the 64-bit parts that scans compute with.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, f64x8, u32x8, u64x8};

use super::convert::Half;
use super::lanes::{LANES, Lanes};

pub trait Parts: Copy + Default {
    /// Whether the parts are wider than the element's own.
    const WIDENED: bool;

    /// Parts past the element's own are zero.
    ///
    /// # Safety
    /// Eight elements lie at `from`.
    unsafe fn read<S: Simd, const N: usize>(simd: S, from: *const Self) -> Lanes<S, N>;

    /// # Safety
    /// Eight elements fit at `to`.
    unsafe fn write<S: Simd, const N: usize>(to: *mut Self, lanes: Lanes<S, N>);
}

/// `$split` turns eight elements' scalars into an array of parts, and `$join` turns them back.
macro_rules! parts {
    ($type:ty, $scalar:ty, |$simd:ident, $from:ident| $split:expr, |$parts:ident, $to:ident| $join:expr) => {
        impl Parts for $type {
            const WIDENED: bool = size_of::<$scalar>() < 8;

            #[inline(always)]
            unsafe fn read<S: Simd, const N: usize>($simd: S, from: *const Self) -> Lanes<S, N> {
                // SAFETY: the caller's promise.
                let items = unsafe { from.cast::<[Self; LANES]>().read() };
                let $from: &[$scalar] = bytemuck::cast_slice(&items);
                let own = $split;
                let mut lanes = Lanes::splat($simd, [0.0; N]);
                lanes.0[..own.len()].copy_from_slice(&own);
                lanes
            }

            #[inline(always)]
            unsafe fn write<S: Simd, const N: usize>($to: *mut Self, Lanes($parts): Lanes<S, N>) {
                // SAFETY: the caller's promise. `$join` has the size of eight elements.
                unsafe { write_vector($to.cast(), $join) }
            }
        }
    };
}

#[inline(always)]
unsafe fn write_vector<V>(to: *mut V, vector: V) {
    // SAFETY: the caller's promise.
    unsafe { to.write_unaligned(vector) }
}

parts!(
    u32,
    u32,
    |simd, from| {
        let items = u32x8::from_slice(simd, from);
        [items.combine(items).widen().0.bitcast()]
    },
    |parts, to| {
        let wide: u64x8<S> = parts[0].bitcast();
        wide.narrow(wide).split().0
    }
);
parts!(u64, u64, |simd, from| [u64x8::from_slice(simd, from).bitcast()], |parts, to| parts[0]);
parts!(
    f32,
    f32,
    |simd, from| {
        let items = f32x8::from_slice(simd, from);
        [items.combine(items).widen().0]
    },
    |parts, to| parts[0].narrow(parts[0]).split().0
);
parts!(f64, f64, |simd, from| [f64x8::from_slice(simd, from)], |parts, to| parts[0]);
parts!(
    [f32; 2],
    f32,
    |simd, from| {
        let (low, high) = f32x16::from_slice(simd, from).widen();
        [low.unzip_low(high), low.unzip_high(high)]
    },
    |parts, to| parts[0].zip_low(parts[1]).narrow(parts[0].zip_high(parts[1]))
);
parts!(
    [f64; 2],
    f64,
    |simd, from| {
        let (low, high) =
            (f64x8::from_slice(simd, &from[..LANES]), f64x8::from_slice(simd, &from[LANES..]));
        [low.unzip_low(high), low.unzip_high(high)]
    },
    |parts, to| [parts[0].zip_low(parts[1]), parts[0].zip_high(parts[1])]
);

macro_rules! halves {
    ($($type:ty),*) => {$(
        parts!(
            $type,
            $type,
            |simd, from| {
                let items = <$type>::widen(simd, from.as_chunks().0[0]);
                [items.combine(items).widen().0]
            },
            |parts, to| <$type>::narrow(parts[0].narrow(parts[0]).split().0)
        );
    )*};
}
halves!(half::f16, half::bf16);
