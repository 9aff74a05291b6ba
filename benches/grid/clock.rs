//! Times work on a stream.

use std::ops::AddAssign;
use std::time::Instant;

use anyhow::Result;
use lookback::Stream;
use serde::Deserialize;

#[derive(Clone, Copy, Default, Deserialize)]
pub struct Sample {
    /// Between CUDA events on a GPU, and otherwise the same as `wall`.
    pub seconds: f64,
    /// By the host's clock, until the work is done.
    pub wall: f64,
}

impl AddAssign for Sample {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.wall += other.wall;
    }
}

pub struct Clock {
    #[cfg(feature = "cuda")]
    events: Option<crate::cuda::Events>,
}

impl Clock {
    #[cfg_attr(not(feature = "cuda"), allow(unused_variables))]
    pub fn new(stream: &Stream) -> Result<Self> {
        Ok(Self {
            #[cfg(feature = "cuda")]
            events: stream.cudarc_stream().map(crate::cuda::Events::new).transpose()?,
        })
    }

    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Sample> {
        #[cfg(feature = "cuda")]
        if let Some(events) = &self.events {
            return events.time(work);
        }
        let start = Instant::now();
        work()?;
        let wall = start.elapsed().as_secs_f64();
        Ok(Sample { seconds: wall, wall })
    }
}
