//! Trains a minGRU layer to recall the last marked bit of a sequence.
//!
//! Its gates depend on the input alone, so all time steps are one linear recurrence:
//! `h[t] = (1 - z[t]) h[t - 1] + z[t] c[t]`.

use candle_core::{DType, Device, Result, Tensor, Var};
use lookback_candle::{linear_recurrence, sigmoid_cross_entropy};

const HIDDEN: usize = 4;
const LEARNING_RATE: f64 = 1.0;

struct MinGru {
    gate: Var,
    candidate: Var,
    readout: Var,
}

impl MinGru {
    /// From inputs of shape (batch, time, 3) to logits of shape (batch, time).
    fn logits(&self, x: &Tensor) -> Result<Tensor> {
        // The sigmoid, from an op that candle-core has.
        let z = x.broadcast_matmul(&self.gate)?.tanh()?.affine(0.5, 0.5)?;
        let c = x.broadcast_matmul(&self.candidate)?;
        let h = linear_recurrence(&(1.0 - &z)?, &(z * c)?, 1).run()?;
        h.broadcast_matmul(&self.readout)?.squeeze(2)
    }
}

/// Each step's input is a random sign, a mark and a 1. Its label is the sign at the latest mark.
fn sequences(batch: usize, time: usize, device: &Device) -> Result<(Tensor, Tensor)> {
    let (mut inputs, mut labels, mut latest) = (Vec::new(), Vec::new(), false);
    for step in 0..batch * time {
        let (bit, marked) = (fastrand::bool(), step % time == 0 || fastrand::u8(..8) == 0);
        latest = if marked { bit } else { latest };
        inputs.extend([if bit { 1.0 } else { -1.0 }, f32::from(marked), 1.0]);
        labels.push(u8::from(latest));
    }
    let inputs = Tensor::from_vec(inputs, (batch, time, 3), device)?;
    Ok((inputs, Tensor::from_vec(labels, (batch, time), device)?))
}

fn main() -> Result<()> {
    fastrand::seed(1);
    let device = Device::cuda_if_available(0)?;
    let random = |rows: usize, columns: usize| {
        let values = (0..rows * columns).map(|_| fastrand::f32() - 0.5).collect();
        Var::from_vec(values, (rows, columns), &device)
    };
    let (gate, candidate) = (random(3, HIDDEN)?, random(3, HIDDEN)?);
    let model = MinGru { gate, candidate, readout: random(HIDDEN, 1)? };

    for step in 0..=200 {
        let (x, labels) = sequences(8, 32, &device)?;
        let loss = sigmoid_cross_entropy(&model.logits(&x)?, &labels).mean().run()?;
        let gradients = loss.backward()?;
        for weights in [&model.gate, &model.candidate, &model.readout] {
            let gradient = gradients.get(weights).expect("the loss depends on every weight");
            weights.set(&weights.sub(&(gradient * LEARNING_RATE)?)?)?;
        }
        if step % 50 == 0 {
            println!("step {step:3}: loss {:.4}", loss.to_scalar::<f32>()?);
        }
    }

    // With no memory, a model would be right 9 times in 16.
    let (x, labels) = sequences(8, 512, &device)?;
    let right = model.logits(&x)?.gt(0.0)?.eq(&labels)?;
    let accuracy = right.to_dtype(DType::F32)?.mean_all()?.to_scalar::<f32>()?;
    println!("accuracy on new sequences, 16 times as long: {accuracy:.4}");
    assert!(accuracy > 0.99);
    Ok(())
}
