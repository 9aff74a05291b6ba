//! Puts an op into candle's graph.

use candle_core::{CpuStorage, CudaStorage, CustomOp3, Layout, Result, Shape, Storage, Tensor};
use parking_lot::Mutex;

use crate::call::Call;
use crate::output::Array;

/// An op that holds its own operands, since it may have more than candle's traits pass.
pub trait Differentiable: Send + Sync + 'static {
    fn name(&self) -> &'static str;

    /// The operands that have gradients. The first chooses the device.
    fn variables(&self) -> (&Tensor, Option<&Tensor>, Option<&Tensor>);

    fn forward(&self, call: &Call) -> Result<Array>;

    /// candle panics unless each of the `variables` that it tracks gets a gradient.
    fn backward(&self, call: &Call, result: &Tensor, upstream: &Tensor) -> Result<Gradients>;

    fn call(&self) -> Result<Call> {
        Call::new(self.name(), self.variables().0.device())
    }
}

pub type Gradients = (Option<Tensor>, Option<Tensor>, Option<Tensor>);

pub fn apply(op: impl Differentiable) -> Result<Tensor> {
    let result = Mutex::new(Some(op.forward(&op.call()?)?));
    let (first, second, third) = op.variables();
    // The first stands in for those that are missing, and gets no gradient there.
    let [first, second, third] = [Some(first), second, third].map(|t| t.unwrap_or(first).clone());
    first.apply_op3(&second, &third, Node { op, result })
}

struct Node<Op> {
    op: Op,
    /// Computed beforehand, because candle asks for it with some of the operands locked.
    result: Mutex<Option<Array>>,
}

macro_rules! hand_over {
    ($method:ident, $storage:ty, $variant:path) => {
        fn $method(
            &self,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
        ) -> Result<($storage, Shape)> {
            match self.result.lock().take() {
                Some(($variant(storage), shape)) => Ok((storage, shape)),
                _ => unreachable!("candle asks once, on the operands' device"),
            }
        }
    };
}

impl<Op: Differentiable> CustomOp3 for Node<Op> {
    fn name(&self) -> &'static str {
        self.op.name()
    }

    hand_over!(cpu_fwd, CpuStorage, Storage::Cpu);
    hand_over!(cuda_fwd, CudaStorage, Storage::Cuda);

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        result: &Tensor,
        upstream: &Tensor,
    ) -> Result<Gradients> {
        self.op.backward(&self.op.call()?, result, upstream)
    }
}
