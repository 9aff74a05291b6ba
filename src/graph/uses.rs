//! The captured buffers that some work reads and writes.

use crate::Result;
use crate::array::{Claim, Home, Memory};
use crate::job::Job;

/// Each buffer once, with whether it is written.
#[derive(Default)]
pub struct Uses(Vec<(Memory, bool)>);

impl Uses {
    pub fn of(job: Job) -> Self {
        let mut uses = Self::default();
        uses.add(job);
        uses
    }

    pub fn add(&mut self, job: Job) {
        for (slots, writes) in [(job.inputs, false), (job.outputs, true)] {
            for array in slots.iter().flatten() {
                let Home::Buffer(memory) = array.home else { continue };
                match self.0.iter_mut().find(|(known, _)| known.is(memory)) {
                    Some((_, written)) => *written |= writes,
                    None => self.0.push((memory.clone(), writes)),
                }
            }
        }
    }

    #[cfg(feature = "cuda")]
    pub fn buffers(&self) -> impl Iterator<Item = &Memory> {
        self.0.iter().map(|(memory, _)| memory)
    }

    /// Runs `work` while no other thread's call conflicts with it.
    pub fn claimed(&self, op: &'static str, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let claims = self.0.iter().map(|(memory, writes)| memory.claim(op, *writes));
        let _held: Vec<Claim> = claims.collect::<Result<_>>()?;
        work()
    }
}
