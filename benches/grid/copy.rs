//! The yardstick: a plain copy that moves as many bytes as a case must.

use std::hint::black_box;

use anyhow::Result;
use lookback::Stream;
use rayon::prelude::*;

use crate::clock::Clock;
use crate::race::Contender;

pub const COPY: &str = "copy";

/// On the CPU, `memcpy` on one thread and on all, of which the faster counts.
#[cfg_attr(not(feature = "cuda"), allow(unused_variables))]
pub fn contenders<'a>(
    stream: &Stream,
    clock: &'a Clock,
    bytes_moved: usize,
    sets: usize,
) -> Result<Vec<Contender<'a>>> {
    let bytes = bytes_moved / 2;
    #[cfg(feature = "cuda")]
    if let Some(stream) = stream.cudarc_stream() {
        let mut copy = crate::cuda::DeviceCopy::new(stream, bytes, sets)?;
        return Ok(vec![Contender::repeating(COPY, clock, move || copy.call())]);
    }

    // Through the stream, so that the memory has the same pages as the ops' own.
    let block =
        || stream.download_vec(lookback::Operand::into_view(0x5A_u8).broadcast_to(&[bytes])?);
    let copy = |threads: usize| -> Result<Contender> {
        let (from, mut to) = (block()?, block()?);
        let share = bytes.div_ceil(threads).next_multiple_of(64);
        Ok(Contender::repeating(COPY, clock, move || {
            let to = black_box(&mut to);
            if threads == 1 {
                to.copy_from_slice(&from);
            } else {
                let shares = to.par_chunks_mut(share).zip(from.par_chunks(share));
                shares.for_each(|(to, from)| to.copy_from_slice(from));
            }
            Ok(())
        }))
    };
    Ok(vec![copy(1)?, copy(rayon::current_num_threads())?])
}
