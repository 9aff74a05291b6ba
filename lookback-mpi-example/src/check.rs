//! Each rank compares its sums with a plain loop over the whole input.

use std::ops::Range;

use anyhow::{Result, ensure};
use lookback::Stream;
use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;

use crate::sharded_cumsum;

/// Rotated through the ranks, so that the empty shard comes first, last and in between.
const SHARD_LENGTHS: [usize; 4] = [40_001, 0, 7, 13_000];

pub fn against_unsharded(world: &SimpleCommunicator, stream: &Stream) -> Result<()> {
    for rotation in 0..SHARD_LENGTHS.len() {
        let mut lengths = SHARD_LENGTHS.into_iter().cycle().skip(rotation);
        let start = lengths.by_ref().take(world.rank() as usize).sum();
        let shard = start..start + lengths.next().expect("a cycle has no end");
        integers(world, stream, shard.clone())?;
        floats(world, stream, shard)?;
    }
    Ok(())
}

/// Spread over all of i64, so that sums wrap.
fn integer_at(index: usize) -> i64 {
    (index as i64 + 1).wrapping_pow(3).wrapping_mul(0x5851_f42d_4c95_7f2d)
}

/// Of both signs, and mostly positive. They have 24 bits, so an f64 loop adds them exactly.
fn float_at(index: usize) -> f32 {
    (integer_at(index) >> 40) as f32 / (1 << 23) as f32 + 0.75
}

fn integers(world: &SimpleCommunicator, stream: &Stream, shard: Range<usize>) -> Result<()> {
    let values = stream.upload(&Vec::from_iter(shard.clone().map(integer_at)))?;
    let sums = stream.download_vec(&sharded_cumsum(world, stream, &values)?)?;

    let mut exact = 0_i64;
    for index in 0..shard.end {
        exact = exact.wrapping_add(integer_at(index));
        if shard.contains(&index) {
            let sum = sums[index - shard.start];
            ensure!(sum == exact, "the i64 sum at {index} is {sum}, not {exact}");
        }
    }
    Ok(())
}

fn floats(world: &SimpleCommunicator, stream: &Stream, shard: Range<usize>) -> Result<()> {
    let values = stream.upload(&Vec::from_iter(shard.clone().map(float_at)))?;
    let sums = stream.download_vec(&sharded_cumsum(world, stream, &values)?)?;

    let (mut exact, mut magnitudes) = (0.0, 0.0);
    for index in 0..shard.end {
        exact += f64::from(float_at(index));
        magnitudes += f64::from(float_at(index).abs());
        if shard.contains(&index) {
            let sum = sums[index - shard.start];
            let ulp = f64::from((magnitudes as f32).next_up() - magnitudes as f32);
            let error = (f64::from(sum) - exact).abs();
            ensure!(error <= 16.0 * ulp, "the f32 sum at {index} is {sum}, not {exact}");
        }
    }
    Ok(())
}
