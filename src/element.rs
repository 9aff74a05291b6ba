//! The types that arrays hold.

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

use crate::kind::DType;

pub trait Sealed: bytemuck::NoUninit {
    const DTYPE: DType;
}

/// What a buffer can hold: a [`Number`], `bool` or `u8`.
pub trait Element: Sealed + Default + PartialEq + std::fmt::Debug + Send + Sync {}

/// `i32`, `i64`, `u32`, `u64`, or a [`Float`].
pub trait Number: Element + bytemuck::Pod {}

/// A [`Real`], `Complex32` or `Complex64`.
pub trait Float: Number {}

/// `f16`, `bf16`, `f32` or `f64`.
pub trait Real: Float + Ordered + Into<f64> {
    /// The type of a reduced loss: `f64` for `f64`, and otherwise `f32`.
    type Total: Real;
}

/// An integer or a [`Real`]: what has a maximum.
pub trait Ordered: Number {}

/// What marks the edges of segments: `bool`, or `u8`, which is set unless it is 0.
pub trait Flag: Element {}

/// An index at which a segment starts: `i32`, `i64`, `u32` or `u64`.
pub trait Offset: Number + Into<i128> {}

/// A recurrence's `a` for a `b` of type `T`: `T` itself, or `f32` for `f16` and `bf16`.
pub trait Factor<T: Float>: Float {}

impl<T: Float> Factor<T> for T {}
impl Factor<f16> for f32 {}
impl Factor<bf16> for f32 {}

/// A type that a scan can [`output`](crate::Scan::output) as `U`: `f16` and `bf16` as `f32`, `f32`
/// as `f64`, `i32` as `i64`, `u32` as `u64`, `bool` and `u8` as any integer, and a number as itself.
pub trait Widen<U: Number>: Element {}

impl<T: Number> Widen<T> for T {}

macro_rules! widenings {
    ($($from:ty => $($to:ty),*;)*) => {$($(impl Widen<$to> for $from {})*)*};
}
widenings! {
    f16 => f32;
    bf16 => f32;
    f32 => f64;
    i32 => i64;
    u32 => u64;
    bool => i32, i64, u32, u64;
    u8 => i32, i64, u32, u64;
}

/// A label or event for predictions of type `T`: `bool`, `u8`, `i32`, `i64` or `T` itself.
pub trait Label<T: Real>: Element {
    #[doc(hidden)]
    fn value(self) -> f64;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident $(+ $kind:ident)*),* $(,)?) => {$(
        impl Sealed for $type {
            const DTYPE: DType = DType::$dtype;
        }
        impl Element for $type {}
        $(impl $kind for $type {})*
    )*};
}

elements! {
    bool => Bool + Flag,
    u8 => U8 + Flag,
    i32 => I32 + Number + Ordered + Offset,
    i64 => I64 + Number + Ordered + Offset,
    u32 => U32 + Number + Ordered + Offset,
    u64 => U64 + Number + Ordered + Offset,
    f16 => F16 + Number + Ordered + Float,
    bf16 => Bf16 + Number + Ordered + Float,
    f32 => F32 + Number + Ordered + Float,
    f64 => F64 + Number + Ordered + Float,
    Complex32 => C32 + Number + Float,
    Complex64 => C64 + Number + Float,
}

macro_rules! reals {
    ($($type:ty => $total:ty),*) => {$(
        impl Real for $type {
            type Total = $total;
        }
    )*};
}
reals!(f16 => f32, bf16 => f32, f32 => f32, f64 => f64);

impl<T: Real> Label<T> for T {
    fn value(self) -> f64 {
        self.into()
    }
}

macro_rules! integer_labels {
    ($($type:ty),*) => {$(
        impl<T: Real> Label<T> for $type {
            fn value(self) -> f64 {
                i64::from(self) as f64
            }
        }
    )*};
}
integer_labels!(bool, u8, i32, i64);
