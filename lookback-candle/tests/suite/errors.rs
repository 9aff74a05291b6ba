//! Bad calls get errors that say what is wrong.

use candle_core::{D, DType, Result, Tensor, Var};
use lookback_candle::{cumprod, cumsum, linear_recurrence, logcumsumexp, sigmoid_cross_entropy};

use crate::support::DEVICE;

fn zeros(dims: &[usize], dtype: DType) -> Tensor {
    Tensor::zeros(dims, dtype, &DEVICE).unwrap()
}

/// A backtrace may follow the message.
#[track_caller]
fn assert_refused(result: Result<Tensor>, message: &str) {
    assert_eq!(result.unwrap_err().to_string().lines().next(), Some(message));
}

#[test]
fn unserved_dtypes_are_named_with_those_that_are_served() {
    let [short, byte, index, fp8] =
        [DType::I16, DType::U8, DType::U32, DType::F8E4M3].map(|dtype| zeros(&[2], dtype));
    assert_refused(
        cumsum(&short, 0).run(),
        "cumsum: the dtype of x is i16, but must be f16, bf16, f32, f64, u8, u32, i32 or i64",
    );
    assert_refused(
        cumprod(&byte, 0).run(),
        "cumprod: the dtype of x is u8, but must be f16, bf16, f32, f64, u32, i32 or i64",
    );
    assert_refused(
        logcumsumexp(&fp8, 0).run(),
        "logcumsumexp: the dtype of x is f8e4m3, but must be f16, bf16, f32 or f64",
    );
    assert_refused(
        linear_recurrence(&index, &index, 0).run(),
        "linear_recurrence: the dtype of b is u32, but must be f16, bf16, f32 or f64",
    );
    assert_refused(
        sigmoid_cross_entropy(&byte, &byte).run(),
        "sigmoid_cross_entropy: the dtype of the logits is u8, but must be f16, bf16, f32 or f64",
    );
}

#[test]
fn an_operand_of_another_dtype_is_named() {
    let (x, wide) = (zeros(&[2], DType::F32), zeros(&[], DType::F64));
    assert_refused(
        linear_recurrence(&wide, &x, 0).run(),
        "linear_recurrence: the dtype of a is f64, but must be f32",
    );
    assert_refused(
        cumsum(&x, 0).initial(&wide).run(),
        "cumsum: the dtype of the initial state is f64, but must be f32",
    );
    assert_refused(
        cumsum(&x, 0).segment_ends(&x).run(),
        "cumsum: the dtype of the segment flags is f32, but must be u8",
    );
    assert_refused(
        sigmoid_cross_entropy(&x, &wide).run(),
        "sigmoid_cross_entropy: the dtype of the labels is f64, but must be f32, u8, i32 or i64",
    );
    assert_refused(
        sigmoid_cross_entropy(&x, &x).pos_weight(&wide).run(),
        "sigmoid_cross_entropy: the dtype of pos_weight is f64, but must be f32",
    );
}

#[test]
fn bad_dimensions_and_shapes_are_refused() {
    let (x, row) = (zeros(&[2, 3], DType::F32), zeros(&[2], DType::F32));
    assert_refused(cumsum(&x, 2).run(), "cumsum: dimension index 2 out of range for shape [2, 3]");
    assert_refused(
        cumprod(&zeros(&[], DType::F32), D::Minus1).run(),
        "cumprod: dimension index -1 out of range for shape []",
    );
    assert_refused(
        linear_recurrence(&row, &x, 0).run(),
        "shape mismatch in linear_recurrence, lhs: [2], rhs: [2, 3]",
    );
    assert_refused(
        cumsum(&x, 0).initial(&row).run(),
        "cumsum: the initial state has shape [2], which does not broadcast to [3]",
    );
    let column = zeros(&[2, 1], DType::F32);
    let loss = || sigmoid_cross_entropy(&column, &row);
    for loss in [loss(), loss().mean()] {
        assert_refused(
            loss.run(),
            "sigmoid_cross_entropy: logits [2, 1] and labels [2] would broadcast to [2, 2], the \
             shape of neither; reshape one, or call broadcast_to if that is meant",
        );
    }
}

#[test]
fn a_result_too_large_for_memory_is_an_error() -> Result<()> {
    for rows in [1 << 28, 1 << 30, 1 << 40] {
        let a = zeros(&[], DType::F32).broadcast_as((rows, 1))?;
        let b = zeros(&[], DType::F32).broadcast_as(1 << 31)?;
        let message = linear_recurrence(&a, &b, 0).run().unwrap_err().to_string();
        let expected = format!("linear_recurrence: could not allocate shape [{rows}, 2147483648]");
        assert!(message.contains(&expected), "{message}");
    }
    Ok(())
}

#[test]
fn bad_labels_and_powers_are_refused() -> Result<()> {
    let (x, labels) = (zeros(&[2], DType::F32), Tensor::new(&[1_i64, -100], &DEVICE)?);
    assert_refused(
        sigmoid_cross_entropy(&x, &labels).validate().mean().run(),
        "sigmoid_cross_entropy: the value at index [1] is -100, but must be from 0 to 1",
    );
    assert_refused(
        sigmoid_cross_entropy(&x, &x).focal(-1.0).run(),
        "sigmoid_cross_entropy: focal's gamma must be from 0 to 3.4028235e38, but is -1.0",
    );
    Ok(())
}

#[test]
fn a_gradient_is_never_dropped_in_silence() -> Result<()> {
    let x = zeros(&[2], DType::F32);
    let learned = Var::from_tensor(&x)?.exp()?;
    let loss = || sigmoid_cross_entropy(&x, &x);
    for (loss, role) in [
        (sigmoid_cross_entropy(&x, &learned), "the labels"),
        (loss().weight(&learned), "the weight"),
        (loss().pos_weight(&learned), "pos_weight"),
    ] {
        let problem = format!("there is no gradient for {role}; detach that tensor from its Var");
        assert_refused(loss.run(), &format!("sigmoid_cross_entropy: {problem}"));
    }
    sigmoid_cross_entropy(&x, &learned.detach()).run()?;
    // A comparison has no gradient to lose.
    sigmoid_cross_entropy(&x, &learned.gt(0.5)?).run()?;
    Ok(())
}

#[cfg(feature = "cuda")]
#[test]
fn an_operand_on_another_device_is_refused() -> Result<()> {
    let flags = Tensor::zeros(2, DType::U8, &candle_core::Device::Cpu)?;
    assert_refused(
        cumsum(&zeros(&[2], DType::F32), 0).segment_starts(&flags).run(),
        "device mismatch in cumsum, lhs: Cuda { gpu_id: 0 }, rhs: Cpu",
    );
    Ok(())
}
