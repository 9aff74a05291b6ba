//! Puts work on one stream in the order of the streams that own its arrays.

use smallvec::SmallVec;

use super::lane::Timeline;
use super::{Queue, failed};
use crate::array::{Home, RawView};
use crate::job::Job;
use crate::{Error, Result};

impl Queue {
    /// Refuses borrowed memory that the kernels cannot address.
    pub fn check_lent(&self, op: &'static str, array: &RawView) -> Result<()> {
        let Home::Lent(lent) = &array.home else { return Ok(()) };
        let (context, size) = (lent.timeline().context(), array.dtype.size());
        if *context != self.gpu.context {
            return Err(Error::WrongContext { op });
        }
        if !array.origin.addr().is_multiple_of(size) {
            let problem =
                format!("starts at {:p}, which is not a multiple of {size}", array.origin);
            return Err(Error::View { op, shape: array.shape().to_vec(), problem });
        }
        // This is where cudarc leaves a failure to wait for the memory's events.
        context.check_err().map_err(failed(op))
    }

    /// Runs `work` between joins, both ways, with each other stream that owns one of `arrays`.
    pub fn ordered<'a, R>(
        &self,
        op: &'static str,
        arrays: impl Iterator<Item = &'a RawView<'a>>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let owners = arrays.filter_map(|array| match &array.home {
            Home::Buffer(memory) => Some(memory.on_gpu()?.lane.timeline()),
            Home::Lent(lent) => Some(lent.timeline()),
            Home::Host | Home::Scalar(_) => None,
        });
        self.joined(op, owners, work)
    }

    pub fn joined<'a, R>(
        &self,
        op: &'static str,
        owners: impl Iterator<Item = Timeline<'a>>,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let (own, mut others) = (self.lane.timeline(), SmallVec::<[Timeline; 2]>::new());
        for owner in owners {
            if !own.is(owner) && !others.iter().any(|other| other.is(owner)) {
                others.push(owner);
            }
        }
        others.iter().try_for_each(|&other| own.wait_for(other)).map_err(failed(op))?;
        let done = work();
        let rejoined = own.settled(others.iter().try_for_each(|other| other.wait_for(own)));
        done.and_then(|done| rejoined.map(|()| done).map_err(failed(op)))
    }

    /// Updates the events of a job's cudarc memory, after its streams have joined this one.
    pub fn record_uses(&self, job: Job) -> Result<()> {
        let mut recorded = Ok(());
        for (slots, written) in [(job.inputs, false), (job.outputs, true)] {
            for array in slots.iter().flatten() {
                let Home::Lent(lent) = &array.home else { continue };
                // SAFETY: an output came from an exclusive borrow, and the joins are over.
                unsafe { lent.record_use(written) };
                recorded = recorded.and(lent.timeline().context().check_err());
            }
        }
        self.lane.timeline().settled(recorded).map_err(failed(job.op))
    }
}
