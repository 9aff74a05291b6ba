//! The graph of queued work, and what each piece is known to follow.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use super::Task;
use crate::memory::lock;

/// A time that orders everything that the driver queues and finishes.
fn tick() -> u64 {
    static NOW: AtomicU64 = AtomicU64::new(1);
    NOW.fetch_add(1, Ordering::SeqCst)
}

/// A sequence of nodes, each of which follows the last: a stream, or a branch of a graph.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane(u64);

impl Lane {
    pub fn unique() -> Self {
        Self(tick())
    }
}

struct Pending {
    after: Vec<Arc<Node>>,
    task: Option<Task>,
}

pub struct Node {
    lane: Lane,
    queued: u64,
    /// When the latest node of each lane that this one waits for was queued, be the wait indirect.
    clock: BTreeMap<Lane, u64>,
    /// Held while the task runs.
    pending: Mutex<Option<Pending>>,
    finished: OnceLock<(u64, Instant)>,
    polled: AtomicBool,
}

impl Node {
    /// A node without a task marks a place in a stream.
    pub fn new(lane: Lane, mut after: Vec<Arc<Self>>, task: Option<Task>) -> Arc<Self> {
        after.retain(|earlier| !earlier.is_finished());
        let queued = tick();
        let mut clock = BTreeMap::from([(lane, queued)]);
        for (&lane, &time) in after.iter().flat_map(|earlier| &earlier.clock) {
            let latest = clock.entry(lane).or_default();
            *latest = time.max(*latest);
        }
        let pending = Mutex::new(Some(Pending { after, task }));
        let (finished, polled) = Default::default();
        Arc::new(Self { lane, queued, clock, pending, finished, polled })
    }

    pub fn is_finished(&self) -> bool {
        self.finished.get().is_some()
    }

    pub fn finish_time(&self) -> Option<Instant> {
        self.finished.get().map(|&(_, time)| time)
    }

    /// Whether a wait orders the two. Work is never run early, so what had finished when this was
    /// queued is what the host had waited for.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.clock.get(&earlier.lane).is_some_and(|&time| time >= earlier.queued)
            || earlier.finished.get().is_some_and(|&(time, _)| time < self.queued)
    }

    /// Runs this node and all that it waits for, and nothing else.
    pub fn finish(self: &Arc<Self>) {
        // One lock is held at a time, so threads that wait for the same nodes cannot deadlock.
        let mut stack = vec![Arc::clone(self)];
        while let Some(node) = stack.pop() {
            let mut pending = lock(&node.pending);
            if let Some(earlier) = pending.as_mut().and_then(Pending::next_unfinished) {
                stack.extend([Arc::clone(&node), earlier]);
            } else if let Some(Pending { task, .. }) = pending.take() {
                if let Some(task) = task {
                    task.run(&node);
                }
                node.finished.get_or_init(|| (tick(), Instant::now()));
            }
        }
    }

    /// Says whether the node has finished. Asking twice finishes it, so that a polling loop ends.
    pub fn poll(self: &Arc<Self>) -> bool {
        if self.polled.swap(true, Ordering::Relaxed) {
            self.finish();
        }
        self.is_finished()
    }
}

impl Pending {
    fn next_unfinished(&mut self) -> Option<Arc<Node>> {
        self.after.retain(|earlier| !earlier.is_finished());
        self.after.last().cloned()
    }
}
