//! Checks an op's axis and operand shapes, and gives its result's shape, before any data exists.
//!
//! Each function applies the rule that the launch of the same name does. Where sizes are unknown,
//! it refuses only what no sizes could make right, so the launch may still refuse.
//!
//! ```
//! use lookback::infer;
//!
//! let losses = infer::sigmoid_cross_entropy([None, Some(10)], [None, None])?;
//! let weighted = infer::pos_weight(&losses, [10])?;
//! assert_eq!(infer::sum_axis(&weighted, 0)?.to_concrete()?, [10]);
//!
//! // A column against a row is wrong for every batch size.
//! assert!(infer::sigmoid_cross_entropy([None, Some(1)], [64]).is_err());
//! # Ok::<(), lookback::Error>(())
//! ```

use super::{AxisArg, rules};
use crate::{IntoAxis, PartialShape, Result};

/// The shape of `x`, which must have `axis`.
pub fn cumsum(x: impl Into<PartialShape>, axis: impl IntoAxis) -> Result<PartialShape> {
    scan("cumsum", x.into(), axis.into_axis())
}

/// The shape of `x`, which must have `axis`.
pub fn cumprod(x: impl Into<PartialShape>, axis: impl IntoAxis) -> Result<PartialShape> {
    scan("cumprod", x.into(), axis.into_axis())
}

/// The shape of `x`, which must have `axis`.
pub fn logcumsumexp(x: impl Into<PartialShape>, axis: impl IntoAxis) -> Result<PartialShape> {
    scan("logcumsumexp", x.into(), axis.into_axis())
}

/// The shape of `x`, which must have `axis`.
pub fn cummax(x: impl Into<PartialShape>, axis: impl IntoAxis) -> Result<PartialShape> {
    scan("cummax", x.into(), axis.into_axis())
}

/// The shape of `x`, which must have `axis`.
pub fn cummin(x: impl Into<PartialShape>, axis: impl IntoAxis) -> Result<PartialShape> {
    scan("cummin", x.into(), axis.into_axis())
}

/// The shape that `a` and `b` broadcast to, which must have `axis`.
pub fn linear_recurrence(
    a: impl Into<PartialShape>,
    b: impl Into<PartialShape>,
    axis: impl IntoAxis,
) -> Result<PartialShape> {
    let op = "linear_recurrence";
    scan(op, elementwise(op, a.into(), b.into())?, axis.into_axis())
}

/// The shape that `x` and `y` broadcast to.
pub fn xdivy(x: impl Into<PartialShape>, y: impl Into<PartialShape>) -> Result<PartialShape> {
    elementwise("xdivy", x.into(), y.into())
}

/// The shape that `x` and `y` broadcast to.
pub fn xlogy(x: impl Into<PartialShape>, y: impl Into<PartialShape>) -> Result<PartialShape> {
    elementwise("xlogy", x.into(), y.into())
}

/// The shape that `x` and `y` broadcast to.
pub fn xlog1py(x: impl Into<PartialShape>, y: impl Into<PartialShape>) -> Result<PartialShape> {
    elementwise("xlog1py", x.into(), y.into())
}

/// The shape that `logits` (or probabilities) and `events` broadcast to.
pub fn bernoulli_log_prob(
    logits: impl Into<PartialShape>,
    events: impl Into<PartialShape>,
) -> Result<PartialShape> {
    elementwise("bernoulli_log_prob", logits.into(), events.into())
}

/// The shape that `logits` and `labels` broadcast to, which must be that of one of them.
pub fn sigmoid_cross_entropy(
    logits: impl Into<PartialShape>,
    labels: impl Into<PartialShape>,
) -> Result<PartialShape> {
    let op = "sigmoid_cross_entropy";
    let loss = logits.into().combine(&labels.into(), |x, z| super::loss(op, x, z))?;
    addressable(op, loss)
}

/// The shape of the unreduced `loss`, which `weight` must broadcast to. The weight may reveal
/// sizes that were unknown.
pub fn weight(
    loss: impl Into<PartialShape>,
    weight: impl Into<PartialShape>,
) -> Result<PartialShape> {
    scaled_by("weight", "weight", loss.into(), weight.into())
}

/// Like [`weight`], for the weight of positive labels.
pub fn pos_weight(
    loss: impl Into<PartialShape>,
    pos_weight: impl Into<PartialShape>,
) -> Result<PartialShape> {
    scaled_by("pos_weight", "pos_weight", loss.into(), pos_weight.into())
}

/// Like [`weight`], for the upstream gradient of any op's `result`. The gradients themselves have
/// their operands' shapes.
pub fn upstream(
    result: impl Into<PartialShape>,
    upstream: impl Into<PartialShape>,
) -> Result<PartialShape> {
    scaled_by("grad", "upstream gradient", result.into(), upstream.into())
}

/// The 0-d shape, even where the rank of `loss` is unknown.
pub fn sum(loss: impl Into<PartialShape>) -> Result<PartialShape> {
    addressable("sum", loss.into()).map(|_| PartialShape::scalar())
}

/// The 0-d shape, even where the rank of `loss` is unknown.
pub fn mean(loss: impl Into<PartialShape>) -> Result<PartialShape> {
    addressable("mean", loss.into()).map(|_| PartialShape::scalar())
}

/// The shape of `loss` without `axis`.
pub fn sum_axis(loss: impl Into<PartialShape>, axis: impl IntoAxis) -> Result<PartialShape> {
    let (op, axis) = ("sum_axis", axis.into_axis());
    let loss = addressable(op, loss.into())?;
    let Some(sizes) = loss.sizes() else { return axis.index(op).map(|_| loss) };
    let (_, reduced) = super::sum_axis(op, sizes, &axis)?;
    Ok(reduced.into_iter().collect())
}

fn scan(op: &'static str, x: PartialShape, axis: AxisArg) -> Result<PartialShape> {
    let Some(rank) = x.rank() else { return axis.index(op).map(|_| x) };
    axis.resolve(op, rank)?;
    addressable(op, x)
}

fn elementwise(op: &'static str, left: PartialShape, right: PartialShape) -> Result<PartialShape> {
    addressable(op, left.combine(&right, |left, right| super::broadcast(op, left, right))?)
}

fn scaled_by(
    op: &'static str,
    role: &'static str,
    result: PartialShape,
    operand: PartialShape,
) -> Result<PartialShape> {
    let (Some(sizes), Some(operand)) = (result.sizes(), operand.sizes()) else {
        return addressable(op, result);
    };
    super::check_broadcasts_to(op, role, operand, sizes)?;
    let mut revealed = super::broadcast(op, operand, sizes)?;
    rules::fill_unknown(&mut revealed, sizes);
    addressable(op, revealed.into_iter().collect())
}

/// Refuses a shape that is too large for an array of any element type.
fn addressable(op: &'static str, shape: PartialShape) -> Result<PartialShape> {
    super::check_size(op, shape.sizes().unwrap_or_default(), 1)?;
    Ok(shape)
}
