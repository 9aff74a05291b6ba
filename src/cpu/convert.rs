//! Between the types that arrays store and the types that the loops compute in.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64;

use bytemuck::cast;
use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u16x8, u16x16, u32x8};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::lanes::LANES;
use super::level::with_simd;
use crate::kind::DType;

/// From a stored type to its computed one, or back.
///
/// # Safety
/// Each side holds `count` elements of its type, and they do not overlap.
pub unsafe fn convert(
    (from, from_type): (*const u8, DType),
    (to, to_type): (*mut u8, DType),
    count: usize,
) {
    use DType::*;
    /// Casts each element of `from`'s type to the f32 or f64 of `to`.
    macro_rules! to_float {
        ($type:ty) => {
            if to_type == F32 {
                cast_each(from, to, count, |x: $type| x as f32)
            } else {
                cast_each(from, to, count, |x: $type| x as f64)
            }
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match (from_type, to_type) {
            (C32, _) => convert((from, F32), (to, F64), 2 * count),
            (C64, _) => convert((from, F64), (to, F32), 2 * count),
            (F16 | Bf16, F64) | (F64, F16 | Bf16) => {
                let mut between = [0f32; 256];
                for start in (0..count).step_by(between.len()) {
                    let (some, between) =
                        (between.len().min(count - start), between.as_mut_ptr().cast());
                    convert((from.add(start * from_type.size()), from_type), (between, F32), some);
                    convert((between, F32), (to.add(start * to_type.size()), to_type), some);
                }
            }
            (F16, _) => convert_halves::<f16, true>(from.cast_mut().cast(), to.cast(), count),
            (_, F16) => convert_halves::<f16, false>(to.cast(), from.cast_mut().cast(), count),
            (Bf16, _) => convert_halves::<bf16, true>(from.cast_mut().cast(), to.cast(), count),
            (_, Bf16) => convert_halves::<bf16, false>(to.cast(), from.cast_mut().cast(), count),
            (Bool | U8, I32 | U32) => cast_each(from, to, count, |x: u8| u32::from(x)),
            (Bool | U8, I64 | U64) => cast_each(from, to, count, |x: u8| u64::from(x)),
            (I32, I64) => cast_each(from, to, count, |x: i32| i64::from(x)),
            (U32, U64) => cast_each(from, to, count, |x: u32| u64::from(x)),
            (Bool | U8, _) => to_float!(u8),
            (I32, _) => to_float!(i32),
            (I64, _) => to_float!(i64),
            (F32, _) => cast_each(from, to, count, |x: f32| f64::from(x)),
            (F64, _) => cast_each(from, to, count, |x: f64| x as f32),
            (U32 | U64, _) => unreachable!("no op computes with {from_type:?} in another type"),
        }
    }
}

unsafe fn cast_each<A, B>(from: *const u8, to: *mut u8, count: usize, cast: impl Fn(A) -> B) {
    with_simd!(_simd => for i in 0..count {
        // SAFETY: the caller's two stretches hold `count` elements.
        unsafe { to.cast::<B>().add(i).write(cast(from.cast::<A>().add(i).read())) };
    });
}

unsafe fn convert_halves<H: Half, const WIDENS: bool>(
    halves: *mut H,
    floats: *mut f32,
    count: usize,
) {
    // SAFETY: the caller's two stretches hold `count` elements.
    with_simd!(simd => unsafe {
        for i in 0..count / LANES {
            let (halves, floats) = (halves.cast::<[H; LANES]>().add(i), floats.cast::<[f32; LANES]>().add(i));
            if WIDENS {
                floats.write(H::widen(simd, halves.read()).into());
            } else {
                halves.write(H::narrow(f32x8::load_array(simd, floats.read())));
            }
        }
        for i in count / LANES * LANES..count {
            if WIDENS {
                floats.add(i).write(H::widen(simd, [halves.add(i).read(); LANES])[0]);
            } else {
                halves.add(i).write(H::narrow(f32x8::splat(simd, floats.add(i).read()))[0]);
            }
        }
    });
}

/// A 16-bit float.
pub trait Half: Copy {
    fn widen<S: Simd>(simd: S, halves: [Self; LANES]) -> f32x8<S>;
    fn narrow<S: Simd>(floats: f32x8<S>) -> [Self; LANES];
}

/// `half` has the x86 instructions too, but makes a call for every vector.
impl Half for f16 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, halves: [Self; LANES]) -> f32x8<S> {
        #[cfg(target_arch = "x86_64")]
        if simd.level().as_avx2().is_some() {
            // SAFETY: the AVX2 level includes F16C.
            return f32x8::load_array(simd, cast(unsafe { x86_64::_mm256_cvtph_ps(cast(halves)) }));
        }
        let mut floats = [0.0; LANES];
        halves.convert_to_f32_slice(&mut floats);
        f32x8::load_array(simd, floats)
    }

    #[inline(always)]
    fn narrow<S: Simd>(floats: f32x8<S>) -> [Self; LANES] {
        #[cfg(target_arch = "x86_64")]
        if floats.simd.level().as_avx2().is_some() {
            const NEAREST: i32 = x86_64::_MM_FROUND_TO_NEAREST_INT;
            // SAFETY: the AVX2 level includes F16C.
            return cast(unsafe { x86_64::_mm256_cvtps_ph::<NEAREST>(cast(floats.to_array())) });
        }
        let mut halves = [Self::ZERO; LANES];
        halves.convert_from_f32_slice(floats.as_slice());
        halves
    }
}

impl Half for bf16 {
    #[inline(always)]
    fn widen<S: Simd>(simd: S, halves: [Self; LANES]) -> f32x8<S> {
        let halves = u16x8::load_array(simd, cast(halves));
        (halves.combine(halves).widen().0 << 16).bitcast()
    }

    #[inline(always)]
    fn narrow<S: Simd>(floats: f32x8<S>) -> [Self; LANES] {
        let bits: u32x8<S> = floats.bitcast();
        let rounded =
            floats.is_nan().select(bits | 1 << 22, bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        let halves: u16x16<S> = u32x8::narrow(rounded, rounded);
        cast(halves.split().0.to_array())
    }
}
