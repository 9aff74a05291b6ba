//! Scans an input too large for memory, one chunk at a time. Memory use depends on `CHUNK` alone.

use anyhow::{Result, ensure};
use lookback::ndarray::s;
use lookback::{Carry, Device};

/// Small, so that the example is quick. Nothing else changes if it is billions.
const LENGTH: u64 = 500_000;
const CHUNK: usize = 1 << 14;

/// Stands in for a file or a socket. Whole numbers, so that their exact sum is easy to keep.
fn reading(index: u64) -> u16 {
    (index * 7919 % 60_001) as u16
}

fn main() -> Result<()> {
    let device = Device::best();
    println!("device: {device}");
    let stream = device.stream()?;

    let mut carry = Carry::new();
    let mut on_device = stream.zeros::<f32>(&[CHUNK])?;
    let mut on_host = Vec::with_capacity(CHUNK);
    let (mut exact, mut plain) = (0_u64, 0.0_f32);

    for start in (0..LENGTH).step_by(CHUNK) {
        let indices = start..LENGTH.min(start + CHUNK as u64);
        on_host.clear();
        on_host.extend(indices.clone().map(|index| f32::from(reading(index))));

        // The last chunk is shorter.
        let mut chunk = on_device.slice_mut(s![..on_host.len()])?;
        stream.upload_into(&on_host, &mut chunk)?;
        stream.cumsum_in_place(&mut chunk, 0).run_carrying(&mut carry)?;
        stream.download_into(&chunk, &mut on_host)?;

        for (index, &sum) in indices.zip(&on_host) {
            exact += u64::from(reading(index));
            plain += f32::from(reading(index));
            let ulps = sum.to_bits().abs_diff((exact as f32).to_bits());
            ensure!(ulps <= 1, "the sum at {index} is {sum}, not {exact}");
        }
    }

    let total = stream.download_scalar(&carry.values(&stream)?)?;
    println!("exact total {exact}; in chunks {total:.0}; by a plain f32 loop {plain:.0}");
    ensure!(total == exact as f32, "the carry holds {total}");
    Ok(())
}
