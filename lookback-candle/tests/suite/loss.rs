//! The fused loss and its gradient, against the formula in candle's own ops.

use candle_core::{DType, Result, Tensor, Var};
use lookback_candle::{SigmoidCrossEntropy, sigmoid_cross_entropy};

use crate::support::{DEVICE, FLOATS, assert_matches, exact, flags, random, values};

const DIMS: [usize; 2] = [6, 5];

fn sigmoid(x: &Tensor) -> Result<Tensor> {
    (x.neg()?.exp()? + 1.0)?.recip()
}

/// `f(sigmoid(x))` weighted by `positive`, plus `f(sigmoid(-x))` weighted by `1 - z`.
fn mix(
    x: &Tensor,
    z: &Tensor,
    positive: &Tensor,
    f: fn(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let negative = f(&sigmoid(&x.neg()?)?)?.broadcast_mul(&(1.0 - z)?)?;
    f(&sigmoid(x)?)?.broadcast_mul(positive)? + negative
}

fn composed(x: &Tensor, labels: &Tensor) -> Result<Tensor> {
    let z = exact(labels)?;
    mix(x, &z, &z, Tensor::log)?.neg()
}

/// Checks the terms, their sum and their mean.
fn check(
    what: &str,
    logits: Tensor,
    ours: impl Fn(&Tensor) -> Result<SigmoidCrossEntropy>,
    terms: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<()> {
    let (dtype, x) = (logits.dtype(), [logits]);
    let what = format!("{what}, {dtype:?} logits");
    let each = assert_matches(&what, &x, |x| ours(&x[0])?.run(), |x| terms(&x[0]))?;
    assert_eq!(each.dtype(), dtype);
    let total_dtype = if dtype == DType::F64 { dtype } else { DType::F32 };
    let sum = assert_matches(&what, &x, |x| ours(&x[0])?.sum().run(), |x| terms(&x[0])?.sum_all())?;
    let mean =
        assert_matches(&what, &x, |x| ours(&x[0])?.mean().run(), |x| terms(&x[0])?.mean_all())?;
    assert_eq!([sum.dtype(), mean.dtype()], [total_dtype; 2]);
    Ok(())
}

#[test]
fn every_dtype_of_logits_and_labels_matches_the_formula() -> Result<()> {
    for dtype in FLOATS {
        let soft = random(&DIMS, dtype)?.abs()? * 0.5;
        let hard = [DType::U8, DType::I32, DType::I64].map(|dtype| flags(&DIMS, dtype));
        for labels in hard.into_iter().chain([soft]) {
            let labels = labels?;
            let ours = |x: &Tensor| Ok(sigmoid_cross_entropy(x, &labels).validate());
            check(&format!("{labels:?}"), random(&DIMS, dtype)?, ours, |x| composed(x, &labels))?;
        }
    }
    Ok(())
}

#[test]
fn weights_and_focusing_match_the_formula() -> Result<()> {
    for dtype in FLOATS {
        let labels = flags(&DIMS, DType::U8)?;
        let (pos_weight, weight) = (random(&[5], dtype)?.abs()?, random(&[6, 1], dtype)?.abs()?);
        let ours = |x: &Tensor| {
            Ok(sigmoid_cross_entropy(x, &labels).pos_weight(&pos_weight).weight(&weight).focal(2.0))
        };
        check("all options", random(&DIMS, dtype)?, ours, |x| {
            let z = exact(&labels)?;
            let terms = mix(x, &z, &z.broadcast_mul(&exact(&pos_weight)?)?, Tensor::log)?.neg()?;
            let focus = (1.0 - mix(x, &z, &z, |p| Ok(p.clone()))?)?.sqr()?;
            (terms * focus)?.broadcast_mul(&exact(&weight)?)
        })?;
    }
    Ok(())
}

#[test]
fn operands_may_be_strided_or_broadcast() -> Result<()> {
    let labels = flags(&[7, 6], DType::U8)?.narrow(0, 2, 5)?.t()?;
    let view = |x: &Tensor| x.narrow(1, 1, 6)?.t();
    let ours = |x: &Tensor| Ok(sigmoid_cross_entropy(&view(x)?, &labels));
    check("strided", random(&[5, 8], DType::F64)?, ours, |x| composed(&view(x)?, &labels))?;

    for (logits, labels) in [(&DIMS[..], &DIMS[1..]), (&DIMS[1..], &DIMS[..])] {
        let labels = flags(labels, DType::U8)?;
        let ours = |x: &Tensor| Ok(sigmoid_cross_entropy(x, &labels));
        check("broadcast", random(logits, DType::F64)?, ours, |x| composed(x, &labels))?;
    }
    Ok(())
}

#[test]
fn extreme_logits_give_limits_and_a_zero_weight_masks_nan() -> Result<()> {
    let logits = Var::new(&[f32::INFINITY, f32::NEG_INFINITY, 1000.0, f32::NAN], &DEVICE)?;
    let labels = Tensor::new(&[1_u8, 0, 0, 1], &DEVICE)?;
    let weight = Tensor::new(&[1_f32, 1.0, 1.0, 0.0], &DEVICE)?;
    let loss = sigmoid_cross_entropy(&logits, &labels).weight(&weight).run()?;
    assert_eq!(values(&loss)?, [0.0, 0.0, 1000.0, 0.0]);
    assert_eq!(values(loss.backward()?.get(&logits).unwrap())?, [0.0, 0.0, 1.0, 0.0]);
    Ok(())
}

#[test]
fn no_terms_have_a_sum_of_zero_and_no_mean() -> Result<()> {
    let empty = Tensor::zeros((0, 3), DType::F32, &DEVICE)?;
    let loss = || sigmoid_cross_entropy(&empty, &empty);
    assert_eq!(loss().run()?.dims(), [0, 3]);
    assert_eq!(loss().sum().run()?.to_scalar::<f32>()?, 0.0);
    assert!(loss().mean().run()?.to_scalar::<f32>()?.is_nan());
    Ok(())
}
