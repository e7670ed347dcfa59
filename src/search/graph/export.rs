//! Hands an execution to `model`, cut to the events that matter when it is large.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Graph, INITIAL, NONE, NodeId};
use crate::model::{Action, Edge, Event, EventId, Execution, Footprint};
use crate::program::{Placement, ThreadId};

/// Up to this many events, an execution is handed over whole.
const WHOLE: usize = 400;

impl Graph {
    /// The execution, and each node's event in it. A large one keeps the `focus` nodes, the
    /// latest events of the `threads`, the latest flags and their fences, the writes that those read
    /// or miss, and the barriers around.
    pub fn export(
        &self,
        focus: &[NodeId],
        threads: &[ThreadId],
    ) -> (Execution, Vec<Option<EventId>>) {
        let kept = self.select(focus, threads);
        let mut execution = Execution::default();
        let graph = &mut execution.graph;
        let mut initials = FxHashMap::default();
        let mut ids = vec![None; self.nodes.len()];
        for &id in &kept {
            let node = self.node(id);
            let mut event = node.event;
            if let Some(&footprint) = event.footprint() {
                initials.entry(node.location).or_insert_with(|| {
                    let value = self.value(node.location, INITIAL);
                    let initial =
                        Footprint { value, alias: footprint.location.variable, ..footprint };
                    graph.add_node(Event::new(Action::Initial(initial), None, Placement::default()))
                });
            }
            if let Action::Read(footprint) | Action::ReductionRead(footprint) = &mut event.action {
                footprint.value = self.value(node.location, node.source);
            }
            ids[id as usize] = Some(graph.add_node(event));
        }
        let event_of = |node: NodeId| ids.get(node as usize).copied().flatten();
        let mut add = |from: Option<EventId>, to: NodeId, kind: Edge| {
            if let Some((from, to)) = from.zip(event_of(to)) {
                graph.add_edge(from, to, kind);
            }
        };
        for &id in &kept {
            let node = self.node(id);
            add(self.earlier_in_thread(id).find_map(event_of), id, Edge::ProgramOrder);
            add(event_of(node.atomic_read), id, Edge::ReadModifyWrite);
            match node.source {
                INITIAL => add(initials.get(&node.location).copied(), id, Edge::ReadsFrom),
                source => add(event_of(source), id, Edge::ReadsFrom),
            }
            if node.event.is_write() {
                let writes = self.location_of(id).writes.iter().copied();
                let earlier = writes
                    .filter(|&w| event_of(w).is_some() && self.overwrites(w, id))
                    .collect_vec();
                for &write in
                    earlier.iter().filter(|&&a| !earlier.iter().any(|&b| self.overwrites(a, b)))
                {
                    add(event_of(write), id, Edge::Coherence);
                }
            }
        }
        for &(a, b, kind) in &self.links {
            add(event_of(a), b, kind);
        }
        if self.is_too_large_to_export() {
            // The events through which a kept one reached a barrier or a fence may be gone.
            let (barriers, others): (Vec<NodeId>, Vec<NodeId>) =
                kept.iter().partition(|&&id| self.event(id).action == Action::Barrier);
            for &id in others.iter().filter(|&&id| !self.event(id).asynchronous) {
                add(
                    barriers
                        .iter()
                        .rfind(|&&barrier| self.precedes(barrier, id))
                        .and_then(|&barrier| event_of(barrier)),
                    id,
                    Edge::Barrier,
                );
                let next = barriers.iter().find(|&&barrier| self.covers(barrier, id));
                next.into_iter().for_each(|&barrier| add(event_of(id), barrier, Edge::Barrier));
            }
            let fences = self.fences.iter().copied().filter(|&fence| event_of(fence).is_some());
            for (a, b) in fences.clone().cartesian_product(fences) {
                if self.precedes(a, b) && !self.precedes(b, a) && self.strong(a, b) {
                    add(event_of(a), b, Edge::FenceSc);
                }
            }
        }
        (execution, ids)
    }

    /// Whether `export` leaves events out.
    pub fn is_too_large_to_export(&self) -> bool {
        self.nodes.len() > WHOLE
    }

    fn select(&self, focus: &[NodeId], threads: &[ThreadId]) -> Vec<NodeId> {
        let has_value = |&id: &NodeId| !self.event(id).is_read() || self.node(id).source != NONE;
        let all = (0..self.nodes.len() as u32).filter(has_value);
        if !self.is_too_large_to_export() {
            return all.collect();
        }
        let in_threads =
            |id: NodeId| self.event(id).site.is_some_and(|site| threads.contains(&site.thread));
        let is_barrier = |id: NodeId| self.event(id).action == Action::Barrier;
        let latest = all.clone().filter(|&id| !is_barrier(id) && in_threads(id)).tail(WHOLE / 4);
        let mut kept = latest.chain(focus.iter().copied().filter(has_value)).collect_vec();
        // One thread often signals for its whole CTA.
        let is_fence = |id: NodeId| self.event(id).action == Action::Fence;
        let is_flag =
            |&id: &NodeId| self.event(id).footprint().is_some() && self.event(id).order.is_strong();
        let flags = all.clone().filter(is_flag).tail(WHOLE / 4).collect_vec();
        let thread = |id: NodeId| self.event(id).site.map(|site| site.thread);
        let signals = |&id: &NodeId| flags.iter().any(|&flag| thread(flag) == thread(id));
        kept.extend(all.clone().filter(|&id| is_fence(id)).filter(signals).tail(WHOLE / 8));
        kept.extend(flags);
        for read in kept.clone().into_iter().filter(|&id| self.event(id).is_read()) {
            let source = self.node(read).source;
            let missed = self
                .location_of(read)
                .writes
                .iter()
                .copied()
                .find(|&write| self.overwrites(source, write));
            kept.extend(missed.into_iter().chain((source < INITIAL).then_some(source)));
        }
        let touches = |&barrier: &NodeId| {
            kept.iter().any(|&id| self.precedes(barrier, id) || self.precedes(id, barrier))
        };
        let barriers =
            all.filter(|&id| is_barrier(id)).filter(touches).tail(WHOLE / 4).collect_vec();
        kept.extend(barriers);
        kept.into_iter().sorted_unstable().dedup().collect()
    }
}
