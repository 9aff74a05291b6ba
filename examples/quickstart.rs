//! Turns a batch of token weights into cumulative distributions, and computes a loss.

use std::time::Instant;

use anyhow::{Result, ensure};
use lookback::Device;
use ndarray::{Array2, s};

const BATCH: usize = 64;
const VOCABULARY: usize = 50_257;

fn main() -> Result<()> {
    let device = Device::best();
    println!("device: {device}");
    let stream = device.stream()?;

    // Zipf-like weights. Row 1 is all zero, as a fully masked row would be.
    let mut weights =
        Array2::from_shape_fn((BATCH, VOCABULARY), |(row, token)| 1.0 / (1 + row + token) as f32);
    weights.row_mut(1).fill(0.0);
    let weights = stream.upload(&weights)?;

    // A row's total is its last running sum. Where that is 0, `xdivy` gives 0 and not NaN.
    let mut sums = stream.cumsum(&weights, -1).run()?;
    let mut cdf = stream.xdivy(&sums, sums.slice(s![.., -1..])?).run()?;
    let host = stream.download(&cdf)?;
    for row in [0, 1, BATCH - 1] {
        let values = host.slice(s![row, ..]);
        println!(
            "result: cdf[{row}] = {:.6} .. {:.6}",
            values.slice(s![..3]),
            values[VOCABULARY - 1]
        );
        ensure!(values[VOCABULARY - 1] == if row == 1 { 0.0 } else { 1.0 });
    }

    let logits = [-f32::INFINITY, -2.0, 0.0, 3.0, 20.0];
    let losses = stream.sigmoid_cross_entropy(&logits, &[0.0, 0.0, 1.0, 0.0, 1.0]).run()?;
    let losses: Vec<_> =
        stream.download_vec(&losses)?.iter().map(|loss| format!("{loss:.4e}")).collect();
    println!("result: losses = [{}]", losses.join(", "));

    // In a loop, `run_into` reuses the outputs.
    let (start, mut rounds) = (Instant::now(), 0);
    while start.elapsed().as_millis() < 200 {
        stream.cumsum(&weights, -1).run_into(&mut sums)?;
        stream.xdivy(&sums, sums.slice(s![.., -1..])?).run_into(&mut cdf)?;
        stream.synchronize()?;
        rounds += 1;
    }
    let seconds = start.elapsed().as_secs_f64() / f64::from(rounds);
    let gigabytes = (4 * size_of::<f32>() * weights.len()) as f64 / 1e9;
    println!(
        "throughput: {:.3} ms a batch, {:.1} GB/s read and written",
        seconds * 1e3,
        gigabytes / seconds
    );
    Ok(())
}
