//! The gradient of the initial state of `cumsum`, `cumprod` and `logcumsumexp`.
//!
//! lookback gives that gradient only for a recurrence, so each scan is restated as one.

use candle_core::{DType, Result, Tensor};

use super::op::{Operator, ScanOp};
use super::pass;
use crate::call::Call;
use crate::output::constant;

pub fn gradient(op: &ScanOp, call: &Call, state: &Tensor, upstream: &Tensor) -> Result<Tensor> {
    match op.operator {
        Operator::LogSumExp => of_log_sum_exp(op, call, state, upstream),
        Operator::Product => of_recurrence(op, call, &op.values, upstream),
        _ => of_sum(op, call, upstream),
    }
}

/// With these factors, and the scan's own options. `b` has no effect on it.
fn of_recurrence(op: &ScanOp, call: &Call, a: &Tensor, upstream: &Tensor) -> Result<Tensor> {
    pass::recurrence_gradients(op, call, a, None, upstream).map(|[_, _, dstate]| dstate)
}

fn of_sum(op: &ScanOp, call: &Call, upstream: &Tensor) -> Result<Tensor> {
    of_recurrence(op, call, &Tensor::ones((), op.values.dtype(), &call.device)?, upstream)
}

/// Each output `y` that the state reaches has the derivative `exp(state - y)`. The outputs are
/// recomputed in f64, since rounding a large one would spoil that.
fn of_log_sum_exp(op: &ScanOp, call: &Call, state: &Tensor, upstream: &Tensor) -> Result<Tensor> {
    let widen = |tensor: &Tensor| tensor.detach().to_dtype(DType::F64);
    let mut wide_state = widen(state)?;
    let wide =
        ScanOp { values: widen(&op.values)?, initial: Some(wide_state.clone()), ..op.clone() };
    let y = constant(pass::forward(&wide, call)?);

    let masked = wide_state.eq(f64::NEG_INFINITY)?;
    if let Some(dim) = (op.dim + state.rank() + 1).checked_sub(y.rank())
        && state.rank() < y.rank()
    {
        wide_state = wide_state.unsqueeze(dim)?;
    }
    let terms = (wide_state.broadcast_sub(&y)?.exp()? * widen(upstream)?)?;
    let dstate = of_sum(&wide, call, &terms)?;
    masked.where_cond(&dstate.zeros_like()?, &dstate)?.to_dtype(state.dtype())
}
