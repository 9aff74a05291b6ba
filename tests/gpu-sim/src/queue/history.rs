//! Who last used an allocation, so that a missing wait between streams is caught whichever side
//! happens to run first.

use std::sync::Arc;

use super::Node;
use crate::error::{Result, bail};
use crate::memory::Extent;

/// Older uses are forgotten, which can only hide a race.
const MAX_USES: usize = 64;

pub struct Use {
    pub node: Arc<Node>,
    pub what: Arc<str>,
    pub extent: Extent,
    pub writes: bool,
}

impl std::fmt::Display for Use {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { what, extent: Extent { bytes, line }, writes, .. } = self;
        write!(f, "{what} {} bytes {bytes:?}", if *writes { "writes" } else { "reads" })?;
        line.map_or(Ok(()), |line| write!(f, " from PTX line {line}"))
    }
}

#[derive(Default)]
pub struct History(Vec<Use>);

impl History {
    pub(super) fn record(&mut self, new: Use) -> Result {
        let bytes = &new.extent.bytes;
        let conflicts = |old: &&Use| {
            let overlap = old.extent.bytes.start < bytes.end && bytes.start < old.extent.bytes.end;
            overlap && (old.writes || new.writes) && !new.node.follows(&old.node)
        };
        if let Some(old) = self.0.iter().find(conflicts) {
            bail!(LaunchFailed, "race between streams: {new}, and {old}, with no wait between");
        }
        self.0.retain(|old| {
            let covered =
                bytes.start <= old.extent.bytes.start && old.extent.bytes.end <= bytes.end;
            !(covered && (new.writes || !old.writes) && new.node.follows(&old.node))
        });
        if self.0.len() == MAX_USES {
            self.0.remove(0);
        }
        self.0.push(new);
        Ok(())
    }
}
