//! Element types, at run time and at compile time.

use half::{bf16, f16};
use lookback::Element;
use num_complex::{Complex32, Complex64};
use serde::Serialize;

/// A complex type is named for its parts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    Bool,
    I32,
    I64,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
    C32,
    C64,
}

/// Evaluates `$body` with `$T` as the type that `$dtype` names, and `$bool` for `Bool`.
macro_rules! with_number {
    ($dtype:expr, $T:ident => $body:expr, bool => $bool:expr) => {
        $crate::dtype::with_number!(@ $dtype, $T, $body, $bool, I32 i32, I64 i64, U32 u32, U64 u64, F16 half::f16,
            Bf16 half::bf16, F32 f32, F64 f64, C32 num_complex::Complex32, C64 num_complex::Complex64)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $bool:expr, $($name:ident $type:ty),*) => {
        match $dtype {
            $($crate::dtype::DType::$name => {
                type $T = $type;
                $body
            })*
            $crate::dtype::DType::Bool => $bool,
        }
    };
}

macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::dtype::with_number!($dtype, $T => $body, bool => {
            type $T = bool;
            $body
        })
    };
}
pub(crate) use {with_element, with_number};

impl DType {
    pub const NUMBERS: [Self; 10] = {
        use DType::*;
        [F32, I32, I64, U32, U64, F16, Bf16, F64, C32, C64]
    };

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    pub fn parts(self) -> usize {
        with_element!(self, T => T::PARTS)
    }

    /// 0 for the exact types.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::F16 => f16::EPSILON.into(),
            Self::Bf16 => bf16::EPSILON.into(),
            Self::F32 | Self::C32 => f32::EPSILON.into(),
            Self::F64 | Self::C64 => f64::EPSILON,
            Self::Bool | Self::I32 | Self::I64 | Self::U32 | Self::U64 => 0.0,
        }
    }
}

/// An element as one real number, or as two if it is complex.
pub trait Value: Element + 'static {
    const PARTS: usize;
    fn from_parts(parts: &[f64]) -> Self;
    fn part(self, index: usize) -> f64;
}

macro_rules! values {
    ($($type:ty, $count:literal: |$parts:ident| $from:expr, |$x:ident, $index:tt| $part:expr;)*) => {$(
        #[allow(clippy::unnecessary_cast, reason = "the same words serve several types")]
        impl Value for $type {
            const PARTS: usize = $count;

            fn from_parts($parts: &[f64]) -> Self {
                $from
            }

            fn part(self, $index: usize) -> f64 {
                let $x = self;
                $part
            }
        }
    )*};
    ($($type:ty),*) => {
        values!($($type, 1: |parts| parts[0] as $type, |x, _| x as f64;)*);
    };
}
values!(i32, i64, u32, u64, f32, f64);
values! {
    bool, 1: |parts| parts[0] != 0.0, |x, _| x.into();
    f16, 1: |parts| f16::from_f64(parts[0]), |x, _| x.into();
    bf16, 1: |parts| bf16::from_f64(parts[0]), |x, _| x.into();
    Complex32, 2: |parts| Self::new(parts[0] as f32, parts[1] as f32), |x, k| [x.re, x.im][k].into();
    Complex64, 2: |parts| Self::new(parts[0], parts[1]), |x, k| [x.re, x.im][k];
}
