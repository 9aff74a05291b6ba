//! Trains a logistic regression, and checks that it reaches scikit-learn's loss.
//!
//! The data is the Breast Cancer Wisconsin (Diagnostic) set of W. H. Wolberg, W. N. Street and
//! O. L. Mangasarian, as the `smartcore` crate ships it.

use anyhow::{Result, ensure};
use lookback::Device;
use ndarray::{Array1, Array2, Axis, arr0, s};

/// `log_loss` of scikit-learn 1.9.1's `LogisticRegression(C=1, tol=1e-12)`, fitted to the whole set
/// with standardized features.
const SCIKIT_LEARN_LOSS: f32 = 0.053_391_86;

fn main() -> Result<()> {
    let data = smartcore::dataset::breast_cancer::load_dataset();
    let (samples, features) = (data.num_samples, data.num_features);
    let raw = Array2::from_shape_vec((samples, features), data.data)?;
    // Standardized features, and a last column of ones for the intercept.
    let mut x = Array2::ones((samples, features + 1));
    let centred = &raw - raw.sum_axis(Axis(0)) / samples as f32;
    x.slice_mut(s![.., ..-1]).assign(&(centred / raw.std_axis(Axis(0), 0.0)));

    let device = Device::best();
    println!("device: {device}");
    let stream = device.stream()?;
    let labels = stream.upload(&Vec::from_iter(data.target.iter().map(|&class| class == 1)))?;

    // Gradient descent with momentum. As in scikit-learn, the intercept has no penalty.
    let [mut weights, mut velocity] = [0; 2].map(|_| Array1::<f32>::zeros(features + 1));
    let (mut loss, mut dlogits) = (arr0(0.0), Array1::zeros(samples));
    for step in 0..=600 {
        let logits = x.dot(&weights);
        stream
            .sigmoid_cross_entropy(&logits, &labels)
            .mean()
            .value_and_grad_into(&mut loss, &mut dlogits)?;
        let mut penalty = &weights / samples as f32;
        penalty[features] = 0.0;
        velocity = 0.95 * velocity - 0.5 * (x.t().dot(&dlogits) + penalty);
        weights += &velocity;
        if step % 100 == 0 {
            println!("step {step:>3}: loss {loss:.7}");
        }
    }

    println!("scikit-learn: loss {SCIKIT_LEARN_LOSS:.7}");
    ensure!((loss[()] - SCIKIT_LEARN_LOSS).abs() < 1e-6, "the loss is {loss}");
    Ok(())
}
