//! For executions whose coherence and fence order are still being chosen.

use super::{Axiom, Event, EventId, Relation, Relations};

impl Axiom {
    /// Whether it also demands edges, so that adding some can mend a graph that breaks it.
    pub fn demands_edges(self) -> bool {
        matches!(self, Axiom::Coherence | Axiom::FenceSc)
    }
}

impl Relations<'_> {
    /// Orders the writes that causality orders.
    pub fn follow_causality(&mut self) {
        let graph = &self.execution.graph;
        self.extend_coherence(
            &self.causality.filter(|a, b| graph[a].is_write() && graph[b].is_write()),
        );
    }

    /// Whether the execution breaks one of the axioms, whatever edges are added to it.
    pub fn is_beyond_repair(&self, axioms: &[Axiom]) -> bool {
        let mut events = self.execution.graph.node_indices();
        let mut lasting = axioms.iter().filter(|axiom| !axiom.demands_edges());
        events.any(|id| self.coherence.contains(id, id))
            || lasting.any(|&axiom| self.violation_of(axiom).is_some())
    }

    /// The pairs of `fence.sc` that still need a direction.
    pub fn unordered_fences(&self) -> impl Iterator<Item = (EventId, EventId)> {
        self.unordered(&self.morally_strong, Event::is_sc_fence, &self.base_causality)
    }

    /// The pairs of writes that still need a direction.
    pub fn unordered_writes(&self) -> impl Iterator<Item = (EventId, EventId)> {
        self.unordered(self.bound(), Event::is_write, &self.coherence)
    }

    fn unordered(
        &self,
        pairs: &Relation,
        kind: fn(&Event) -> bool,
        order: &Relation,
    ) -> impl Iterator<Item = (EventId, EventId)> {
        let graph = &self.execution.graph;
        let of_kind =
            pairs.pairs().filter(move |&(a, b)| a < b && kind(&graph[a]) && kind(&graph[b]));
        of_kind.filter(|&(a, b)| !order.contains(a, b) && !order.contains(b, a))
    }
}
