//! [lookback]'s scans and fused loss, as differentiable ops on [candle](candle_core) tensors.
//!
//! Each function returns a builder, whose `run` gives a tensor that `backward` passes through.
//! Operands are read where they lie, with any strides. The `cuda` feature adds tensors on NVIDIA
//! GPUs, where the work is queued on candle's own stream.
//!
//! ```
//! use candle_core::{D, Device, Var};
//!
//! let x = Var::new(&[2_f32, 0.0, 3.0], &Device::Cpu)?;
//! let y = lookback_candle::cumprod(&x, D::Minus1).run()?;
//! let gradients = y.sum_all()?.backward()?;
//! assert_eq!(gradients.get(&x).unwrap().to_vec1::<f32>()?, [1.0, 8.0, 0.0]);
//! # Ok::<(), candle_core::Error>(())
//! ```
#![warn(missing_docs)]

mod autograd;
mod call;
mod dtype;
mod loss;
mod output;
mod scan;
#[cfg(feature = "cuda")]
mod streams;

pub use loss::{SigmoidCrossEntropy, sigmoid_cross_entropy};
pub use scan::{Scan, cumprod, cumsum, linear_recurrence, logcumsumexp};

#[cfg(doctest)]
#[doc = include_str!("../../docs/candle.md")]
struct ManualExamples;
