//! A scan as an op in candle's graph.

use candle_core::shape::Dim;
use candle_core::{Result, Shape, Tensor};

use super::{initial, pass};
use crate::autograd::{Differentiable, Gradients};
use crate::call::Call;
use crate::output::Array;

#[derive(Clone, Debug)]
pub enum Operator {
    Sum,
    Product,
    LogSumExp,
    /// With its `a`.
    Recurrence(Tensor),
}

impl Operator {
    fn name(&self) -> &'static str {
        match self {
            Self::Sum => "cumsum",
            Self::Product => "cumprod",
            Self::LogSumExp => "logcumsumexp",
            Self::Recurrence(_) => "linear_recurrence",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Boundary {
    Start,
    End,
}

#[derive(Clone, Debug)]
pub struct ScanOp {
    pub operator: Operator,
    /// `x`, or a recurrence's `b`.
    pub values: Tensor,
    /// The result's.
    pub shape: Shape,
    pub dim: usize,
    pub exclusive: bool,
    pub reverse: bool,
    pub initial: Option<Tensor>,
    pub segments: Option<(Boundary, Tensor)>,
}

impl ScanOp {
    pub fn new(operator: Operator, values: &Tensor, dim: impl Dim) -> Result<Self> {
        let name = operator.name();
        let shape = match &operator {
            Operator::Recurrence(a) => a.shape().broadcast_shape_binary_op(values.shape(), name)?,
            _ => values.shape().clone(),
        };
        Ok(Self {
            operator,
            values: values.clone(),
            dim: dim.to_index(&shape, name)?,
            shape,
            exclusive: false,
            reverse: false,
            initial: None,
            segments: None,
        })
    }
}

impl Differentiable for ScanOp {
    fn name(&self) -> &'static str {
        self.operator.name()
    }

    fn variables(&self) -> (&Tensor, Option<&Tensor>, Option<&Tensor>) {
        let a = if let Operator::Recurrence(a) = &self.operator { Some(a) } else { None };
        (&self.values, a, self.initial.as_ref())
    }

    fn forward(&self, call: &Call) -> Result<Array> {
        pass::forward(self, call)
    }

    fn backward(&self, call: &Call, result: &Tensor, upstream: &Tensor) -> Result<Gradients> {
        let state = self.initial.as_ref().filter(|state| state.track_op());
        if let Operator::Recurrence(a) = &self.operator {
            let [da, db, dstate] =
                pass::recurrence_gradients(self, call, a, Some(result), upstream)?;
            // candle would spend two passes on adding up a gradient that nothing reads.
            let (da, db) = (a.track_op().then_some(da), self.values.track_op().then_some(db));
            return Ok((db, da, state.and(Some(dstate))));
        }
        let dx = self.values.track_op().then(|| pass::gradient(self, call, result, upstream));
        let dstate = state.map(|state| initial::gradient(self, call, state, upstream));
        Ok((dx.transpose()?, None, dstate.transpose()?))
    }
}
