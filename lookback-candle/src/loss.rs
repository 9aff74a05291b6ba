//! The fused sigmoid cross-entropy.

use candle_core::{DType, Error, Result, Tensor, bail};
use lookback::{Real, infer};

use crate::autograd::{self, Differentiable, Gradients};
use crate::call::{Call, Input, UPSTREAM};
use crate::dtype::{Stored, with_type};
use crate::output::{Array, Output, constant};

const NAME: &str = "sigmoid_cross_entropy";

/// `-z ln(sigmoid(x)) - (1 - z) ln(sigmoid(-x))` for each logit `x` and label `z`, in one pass. It
/// and its gradient take their limits at large and infinite logits.
///
/// Logits are floats. Labels are `u8`, `i32`, `i64` or of the logits' dtype. One may broadcast to
/// the other's shape, but two that would both grow, such as (64, 1) and (64), are refused.
///
/// Only the logits have a gradient. Labels or weights that depend on a `Var` are refused until they
/// are detached.
///
/// ```
/// # use candle_core::{Device, Tensor, Var};
/// let logits = Var::new(&[0_f32, f32::INFINITY], &Device::Cpu)?;
/// let labels = Tensor::new(&[1_u8, 1], &Device::Cpu)?;
/// let loss = lookback_candle::sigmoid_cross_entropy(&logits, &labels).mean().run()?;
/// assert_eq!(loss.to_scalar::<f32>()?, 2_f32.ln() / 2.0);
/// assert_eq!(loss.backward()?.get(&logits).unwrap().to_vec1::<f32>()?, [-0.25, 0.0]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn sigmoid_cross_entropy(logits: &Tensor, labels: &Tensor) -> SigmoidCrossEntropy {
    SigmoidCrossEntropy {
        logits: logits.clone(),
        labels: labels.clone(),
        pos_weight: None,
        weight: None,
        gamma: 0.0,
        validate: false,
        reduction: None,
    }
}

/// A loss that has not run yet. See [`sigmoid_cross_entropy`].
#[must_use = "a loss does nothing until `run`"]
#[derive(Debug)]
pub struct SigmoidCrossEntropy {
    logits: Tensor,
    labels: Tensor,
    pos_weight: Option<Tensor>,
    weight: Option<Tensor>,
    gamma: f64,
    validate: bool,
    reduction: Option<Reduction>,
}

#[derive(Clone, Copy, Debug)]
enum Reduction {
    Sum,
    Mean,
}

impl SigmoidCrossEntropy {
    /// Multiplies the positive label's part, `-z ln(sigmoid(x))`. It has the logits' dtype, and
    /// broadcasts to the shape of the terms.
    pub fn pos_weight(self, pos_weight: &Tensor) -> Self {
        Self { pos_weight: Some(pos_weight.clone()), ..self }
    }

    /// Multiplies each term. An exact 0 masks the term and its gradient, even if they are NaN. It
    /// has the logits' dtype, and broadcasts to the shape of the terms.
    pub fn weight(self, weight: &Tensor) -> Self {
        Self { weight: Some(weight.clone()), ..self }
    }

    /// The focal loss: multiplies each term by `(1 - p_t)^gamma`, where
    /// `p_t = z sigmoid(x) + (1 - z) sigmoid(-x)`. `gamma` must be from 0 to `f32::MAX`.
    pub fn focal(self, gamma: f64) -> Self {
        Self { gamma, ..self }
    }

    /// Checks first that every label is from 0 to 1, and names the first that is not. The check
    /// takes a pass of its own, and on a GPU waits for the stream.
    pub fn validate(self) -> Self {
        Self { validate: true, ..self }
    }

    /// The sum of all terms, as a 0-d tensor. It is f32 for f16 and bf16 logits.
    pub fn sum(self) -> Self {
        Self { reduction: Some(Reduction::Sum), ..self }
    }

    /// Like [`sum`](Self::sum), divided by the number of terms, whatever their weights.
    pub fn mean(self) -> Self {
        Self { reduction: Some(Reduction::Mean), ..self }
    }

    /// Checks the call and runs it.
    pub fn run(self) -> Result<Tensor> {
        autograd::apply(self)
    }
}

impl Differentiable for SigmoidCrossEntropy {
    fn name(&self) -> &'static str {
        NAME
    }

    fn variables(&self) -> (&Tensor, Option<&Tensor>, Option<&Tensor>) {
        (&self.logits, None, None)
    }

    fn forward(&self, call: &Call) -> Result<Array> {
        let pass = Pass::new(self, call)?;
        with_type!(pass.logits, T in floats => pass.value::<T>())
    }

    fn backward(&self, call: &Call, _: &Tensor, upstream: &Tensor) -> Result<Gradients> {
        let (pass, upstream) = (Pass::new(self, call)?, call.read(UPSTREAM, upstream)?);
        let dlogits = with_type!(pass.logits, T in floats => pass.gradient::<T>(&upstream))?;
        Ok((Some(constant(dlogits)), None, None))
    }
}

/// A loss with the operands that both its passes read.
struct Pass<'t> {
    loss: &'t SigmoidCrossEntropy,
    call: &'t Call,
    logits: Input<'t>,
    labels: Input<'t>,
    pos_weight: Option<Input<'t>>,
    weight: Option<Input<'t>>,
}

impl<'t> Pass<'t> {
    fn new(loss: &'t SigmoidCrossEntropy, call: &'t Call) -> Result<Self> {
        let read_constant = |role, tensor: &'t Tensor| {
            if tensor.track_op() && tensor.dtype().is_float() {
                bail!("{NAME}: there is no gradient for {role}; detach that tensor from its Var");
            }
            call.read(role, tensor)
        };
        let [pos_weight, weight] = [("pos_weight", &loss.pos_weight), ("the weight", &loss.weight)]
            .map(|(role, given)| given.as_ref().map(|t| read_constant(role, t)).transpose());
        let logits = call.read("the logits", &loss.logits)?;
        let labels = read_constant("the labels", &loss.labels)?;
        Ok(Self { loss, call, logits, labels, pos_weight: pos_weight?, weight: weight? })
    }

    fn terms<T: Stored + Real>(&self) -> Result<lookback::SigmoidCrossEntropy<'_, T>> {
        let (stream, logits, labels) = (&self.call.stream, self.logits.view::<T>()?, &self.labels);
        let own = self.logits.dtype();
        let mut terms = match labels.dtype() {
            DType::U8 => stream.sigmoid_cross_entropy(logits, labels.view::<u8>()?),
            DType::I32 => stream.sigmoid_cross_entropy(logits, labels.view::<i32>()?),
            DType::I64 => stream.sigmoid_cross_entropy(logits, labels.view::<i64>()?),
            dtype if dtype == own => stream.sigmoid_cross_entropy(logits, labels.view::<T>()?),
            _ => return Err(labels.wrong_dtype(&[own, DType::U8, DType::I32, DType::I64])),
        };
        if let Some(pos_weight) = &self.pos_weight {
            terms = terms.pos_weight(pos_weight.view::<T>()?);
        }
        if let Some(weight) = &self.weight {
            terms = terms.weight(weight.view::<T>()?);
        }
        Ok(terms.focal(self.loss.gamma))
    }

    fn value<T: Stored + Real<Total: Stored>>(&self) -> Result<Array> {
        let terms = if self.loss.validate { self.terms::<T>()?.validate() } else { self.terms()? };
        if let Some(reduction) = self.loss.reduction {
            return Output::filled(self.call, &[], |total| reduction.of(terms).run_into(total));
        }
        let shape = infer::sigmoid_cross_entropy(self.logits.dims(), self.labels.dims());
        let dims = shape.and_then(|shape| shape.to_concrete()).map_err(Error::wrap)?;
        Output::filled(self.call, &dims, |values| terms.run_into(values))
    }

    fn gradient<T: Stored + Real<Total: Stored>>(&self, upstream: &Input) -> Result<Array> {
        let (terms, dims) = (self.terms::<T>()?, self.logits.dims());
        if let Some(reduction) = self.loss.reduction {
            let upstream = upstream.view::<T::Total>()?;
            return Output::filled(self.call, dims, |dx| {
                reduction.of(terms).grad_into(upstream, dx)
            });
        }
        let upstream = upstream.view::<T>()?;
        Output::filled(self.call, dims, |dx| terms.grad_into(upstream, dx))
    }
}

impl Reduction {
    fn of<T: Real>(self, terms: lookback::SigmoidCrossEntropy<T>) -> lookback::ReducedLoss<T> {
        match self {
            Self::Sum => terms.sum(),
            Self::Mean => terms.mean(),
        }
    }
}
