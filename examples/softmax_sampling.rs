//! Samples tokens from a softmax by searching its cumulative sum.

use anyhow::{Result, ensure};
use lookback::Device;
use lookback::ndarray::Array2;

const BATCH: usize = 4;
const VOCABULARY: usize = 5_000;
const DRAWS: usize = 1 << 16;

/// The token at `uniform`, which is in [0, 1). Running sums never step down and stay level over a
/// zero, so the search is valid and cannot land on a masked token.
fn sample(running_sums: &[f32], uniform: f64) -> usize {
    let target = uniform * f64::from(running_sums[VOCABULARY - 1]);
    running_sums.partition_point(|&sum| f64::from(sum) <= target)
}

fn main() -> Result<()> {
    let device = Device::best();
    println!("device: {device}");
    let stream = device.stream()?;

    let mut random = fastrand::Rng::with_seed(1);
    let logits = Array2::from_shape_fn((BATCH, VOCABULARY), |(_, token)| {
        let masked = token % 3 == 0;
        if masked { f32::NEG_INFINITY } else { 12.0 * random.f32() }
    });

    // The last running sum is the softmax's denominator, so nothing needs normalizing.
    let mut weights = logits.clone();
    for mut row in weights.rows_mut() {
        let greatest = row.fold(f32::NEG_INFINITY, |greatest, &logit| greatest.max(logit));
        row.mapv_inplace(|logit| (logit - greatest).exp());
    }
    let running_sums = stream.download_vec(&stream.cumsum(&weights, -1).run()?)?;

    for (logits, running_sums) in logits.rows().into_iter().zip(running_sums.chunks(VOCABULARY)) {
        println!("sampled token {}", sample(running_sums, random.f64()));

        // Evenly spaced draws give each token its share, rounded up or down.
        let mut counts = vec![0_u32; VOCABULARY];
        for draw in 0..DRAWS {
            counts[sample(running_sums, draw as f64 / DRAWS as f64)] += 1;
        }
        let exponentials = logits.mapv(|logit| f64::from(logit).exp());
        let shares = &exponentials * (DRAWS as f64 / exponentials.sum());
        // Each end of a token's interval may be 16 ulp off.
        let allowed = 1.0 + 32.0 * f64::from(f32::EPSILON) * DRAWS as f64;
        for (token, (&count, &share)) in counts.iter().zip(&shares).enumerate() {
            ensure!(share > 0.0 || count == 0, "masked token {token} was drawn");
            let error = (f64::from(count) - share).abs();
            ensure!(error < allowed, "token {token} was drawn {count} times, not {share}");
        }
    }
    println!("{DRAWS} draws a row match the softmax");
    Ok(())
}
