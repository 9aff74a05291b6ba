//! From candle's run-time dtypes to lookback's element types.

use candle_core::WithDType;
use lookback::half::{bf16, f16};
#[cfg(feature = "cuda")]
use {candle_core::cuda::CudaDType, lookback::cudarc::driver::DeviceRepr};

/// What candle needs to keep a type on a GPU.
#[cfg(feature = "cuda")]
pub trait OnGpu: CudaDType + DeviceRepr {}
#[cfg(not(feature = "cuda"))]
pub trait OnGpu {}

/// An element type of both libraries.
pub trait Stored: lookback::Element + WithDType + bytemuck::Pod + OnGpu {
    /// The type of its `cumsum`.
    type Sum;
}

macro_rules! stored {
    ($($type:ty => $sum:ty),*) => {$(
        impl OnGpu for $type {}
        impl Stored for $type {
            type Sum = $sum;
        }
    )*};
}
stored!(u8 => u32, u32 => u32, i32 => i32, i64 => i64);
stored!(f16 => f16, bf16 => bf16, f32 => f32, f64 => f64);

/// Evaluates `$body` with `$T` as the type of `$input`'s elements: one of those listed, or an error.
macro_rules! with_type {
    ($input:expr, $T:ident in [$($type:ty),*] => $body:expr) => {
        match $input.dtype() {
            $(dtype if dtype == <$type as candle_core::WithDType>::DTYPE => {
                type $T = $type;
                $body
            })*
            _ => Err($input.wrong_dtype(&[$(<$type as candle_core::WithDType>::DTYPE),*])),
        }
    };
    ($input:expr, $T:ident in floats $(and $($other:ty),*)? => $body:expr) => {
        with_type!(
            $input,
            $T in [lookback::half::f16, lookback::half::bf16, f32, f64 $($(, $other)*)?] => $body
        )
    };
}
pub(crate) use with_type;
