//! What a block's barriers, fences and acquires have ordered before its threads.

use std::collections::BTreeMap;
use std::ops::Range;

use super::knowledge::{Fact, Facts, Knowledge, Moment};
use super::{GlobalOrder, Time};
use crate::lanes::{Mask, lanes};

#[derive(Clone, Copy, Default)]
struct Thread {
    acquired: Knowledge,
    /// What its relaxed reads have found, which its next fence acquires.
    observed: Knowledge,
    /// What preceded its last fence, which its relaxed writes release.
    fenced: Knowledge,
}

#[derive(Default)]
pub struct BlockOrder {
    pub index: u32,
    block_synced: Time,
    warp_synced: [Time; 32],
    /// What any thread had acquired by the last barrier.
    common: Knowledge,
    /// Only those that have fenced or observed a release.
    threads: BTreeMap<u32, Thread>,
}

impl BlockOrder {
    pub fn new(index: u32) -> Self {
        Self { index, ..Self::default() }
    }

    pub fn sync_block(&mut self, order: &mut GlobalOrder) {
        self.block_synced = order.now();
        let pooled = self.pool(&mut order.facts, 0..u32::MAX);
        self.common = order.facts.union(self.common, pooled);
    }

    /// A barrier for part of a warp is taken to order all of it, which can only hide a race.
    pub fn sync_warp(&mut self, order: &mut GlobalOrder, warp: u32) {
        self.warp_synced[warp as usize] = order.now();
        let members = warp * 32..(warp + 1) * 32;
        let pooled = self.pool(&mut order.facts, members.clone());
        if pooled != Knowledge::NONE {
            members.for_each(|thread| self.threads.entry(thread).or_default().acquired = pooled);
        }
    }

    /// Takes what these threads have acquired.
    fn pool(&mut self, facts: &mut Facts, threads: Range<u32>) -> Knowledge {
        self.threads.range_mut(threads).fold(Knowledge::NONE, |pooled, (_, thread)| {
            facts.union(pooled, std::mem::take(&mut thread.acquired))
        })
    }

    /// A fence at gpu scope or wider, which both acquires and releases.
    pub fn fence(&mut self, order: &mut GlobalOrder, warp: u32, mask: Mask) {
        let now = order.now();
        for index in lanes(mask).map(|lane| warp * 32 + lane as u32) {
            let thread = self.threads.entry(index).or_default();
            thread.acquired = order.facts.union(thread.acquired, thread.observed);
            let fenced = self.snapshot(&mut order.facts, index, now);
            self.threads.entry(index).or_default().fenced = fenced;
        }
    }

    pub(super) fn observe(
        &mut self,
        facts: &mut Facts,
        thread: u32,
        found: Knowledge,
        acquires: bool,
    ) {
        let Thread { acquired, observed, .. } = self.threads.entry(thread).or_default();
        let held = if acquires { acquired } else { observed };
        *held = facts.union(*held, found);
    }

    pub(super) fn moment(&self, thread: u32, time: Time) -> Moment {
        let (block_synced, warp_synced) =
            (self.block_synced, self.warp_synced[thread as usize / 32]);
        Moment { block: self.index, thread, time, warp_synced, block_synced }
    }

    pub(super) fn knowledge(&self, thread: u32) -> [Knowledge; 2] {
        [self.threads.get(&thread).map_or(Knowledge::NONE, |own| own.acquired), self.common]
    }

    /// All that precedes the thread at `time`.
    pub(super) fn snapshot(&self, facts: &mut Facts, thread: u32, time: Time) -> Knowledge {
        let [own, common] = self.knowledge(thread);
        let (acquired, itself) =
            (facts.union(common, own), facts.add(Fact::Moment(self.moment(thread, time))));
        facts.union(acquired, itself)
    }

    pub(super) fn at_last_fence(&self, thread: u32) -> Knowledge {
        self.threads.get(&thread).map_or(Knowledge::NONE, |own| own.fenced)
    }
}
