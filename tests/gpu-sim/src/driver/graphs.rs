//! Captured graphs, and replaying them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::boundary::{Out, call_in_context, put};
use super::state::{Handle, state};
use super::submit::{call_on_stream, new_node};
use crate::Status;
use crate::error::bail;
use crate::queue::{Lane, Node, Work};

#[derive(Clone)]
pub(super) struct Step {
    /// The stream that captured it.
    pub branch: Handle,
    /// Indices of earlier steps.
    pub after: BTreeSet<usize>,
    pub work: Work,
}

/// It holds addresses, and keeps no memory alive.
#[derive(Clone)]
pub(super) struct Graph {
    pub device: usize,
    pub steps: Vec<Step>,
}

impl Graph {
    /// The steps that no other follows.
    pub fn leaves(&self) -> BTreeSet<usize> {
        let followed: BTreeSet<_> = self.steps.iter().flat_map(|step| &step.after).collect();
        (0..self.steps.len()).filter(|index| !followed.contains(index)).collect()
    }
}

pub(super) struct Executable {
    graph: Graph,
    lanes: BTreeMap<Handle, Lane>,
    /// A launch follows the one before, on whichever stream that was.
    last_launch: Option<Arc<Node>>,
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphInstantiateWithFlags(
    executable: Out<Handle>,
    graph: Handle,
    flags: u64,
) -> Status {
    // Neither matters to a graph with no allocations and no priorities.
    const AUTO_FREE_ON_LAUNCH: u64 = 1;
    const USE_NODE_PRIORITY: u64 = 8;
    call_in_context(c"cuGraphInstantiateWithFlags", |_| {
        if flags & !(AUTO_FREE_ON_LAUNCH | USE_NODE_PRIORITY) != 0 {
            bail!(InvalidValue, "unknown instantiation flags {flags}");
        }
        let mut state = state();
        let graph = state.graphs.get(graph)?.clone();
        let made = Executable { graph, lanes: BTreeMap::new(), last_launch: None };
        put(executable, state.executables.create(made))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> Status {
    call_on_stream(c"cuGraphLaunch", stream, |stream| {
        let mut state = state();
        state.refuse_uncapturable(stream, "a graph's launch")?;
        let mut start = state.predecessors(stream)?;
        let Executable { graph, lanes, last_launch } = state.executables.get(executable)?;
        start.extend(last_launch.clone());
        let mut nodes: Vec<Arc<Node>> = Vec::new();
        for Step { branch, after, work } in &graph.steps {
            let after = after.iter().map(|&index| &nodes[index]).chain(&start).cloned().collect();
            let lane = *lanes.entry(*branch).or_insert_with(Lane::unique);
            nodes.push(new_node(graph.device, lane, after, Some(work.clone()))?);
        }
        let leaves = graph.leaves().iter().map(|&index| Arc::clone(&nodes[index])).collect();
        let end = state.enqueue(stream, leaves, None)?;
        state.executables.get(executable)?.last_launch = Some(end);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphUpload(executable: Handle, stream: Handle) -> Status {
    call_on_stream(c"cuGraphUpload", stream, |stream| {
        let mut state = state();
        state.refuse_uncapturable(stream, "a graph's upload")?;
        state.executables.get(executable).map(drop)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphDestroy(graph: Handle) -> Status {
    call_in_context(c"cuGraphDestroy", |_| state().graphs.remove(graph).map(drop))
}

/// Launches that are queued still run.
#[unsafe(no_mangle)]
pub extern "C" fn cuGraphExecDestroy(executable: Handle) -> Status {
    call_in_context(c"cuGraphExecDestroy", |_| state().executables.remove(executable).map(drop))
}
