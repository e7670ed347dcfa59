//! Completes an execution: one coherence order, one fence order and a source for each open read.

use itertools::Itertools;

use super::{Graph, INITIAL, LocationId, NONE, NodeId, rows};
use crate::model::{Edge, Model};
use crate::program::Budget;
use crate::search::deeper;

/// When the instruction of a read goes on to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Never,
    Always,
    Given(u64),
}

/// Something that is still to be decided.
enum Decision {
    Writes(NodeId, NodeId),
    Fences(NodeId, NodeId),
    Source(NodeId),
}

impl Graph {
    /// Whether a completion is sure to exist, with nothing to decide.
    ///
    /// With coherence total, each constraint on the fence order is an edge that `saturate` has
    /// added. If all fences are morally strong, any order that extends those edges will do.
    #[inline]
    pub fn is_settled(&self) -> bool {
        let counts = &self.counts;
        counts.open_writes == 0
            && counts.irregular == 0
            && (counts.strong_fence_pairs == 0 || counts.weak_fence_pairs == 0)
            && (counts.apart.is_none() || self.model != Model::Sc)
            && self.open_reads.iter().all(|&read| self.node(read).source != NONE)
    }

    /// Whether the axioms can all hold. It leaves the graph as it was.
    #[inline]
    pub fn is_consistent(&mut self, budget: &Budget) -> bool {
        if !self.saturate() {
            return false;
        }
        if self.is_settled() {
            return true;
        }
        let mark = self.mark();
        let solved = self.solve(false, budget);
        self.rewind(&mark);
        solved
    }

    /// Decides what is open, and keeps the decisions if they work. Unless `fully`, it stops once a
    /// completion is sure to exist. It fails when the budget is spent, so ask the budget too.
    pub fn solve(&mut self, fully: bool, budget: &Budget) -> bool {
        if !self.saturate() {
            return false;
        }
        if !fully && self.is_settled() {
            return true;
        }
        // No decision mends such a cycle, so trying them all would only take exponential time.
        let has_cycle = |id| self.needs_location_check(id) && !self.is_sc_per_location(id);
        if self.counts.irregular > 0 && (0..self.locations.len() as LocationId).any(has_cycle) {
            return false;
        }
        let Some(decision) = self.next_decision() else { return true };
        let mark = self.mark();
        let options = match decision {
            Decision::Writes(a, b) | Decision::Fences(a, b) => vec![a, b],
            Decision::Source(read) => self.likely_sources(read),
        };
        for option in options {
            if self.decide(&decision, option) && deeper(|| self.solve(fully, budget)) {
                return true;
            }
            self.rewind(&mark);
            if budget.spent().is_some() {
                break;
            }
        }
        false
    }

    /// Takes the first option of each decision until an axiom fails, to show which one does.
    pub fn solve_until_refuted(&mut self) {
        self.lenient = false;
        self.nodes.iter_mut().for_each(|node| node.stale = node.location != NONE);
        (0..self.locations.len() as LocationId).for_each(|location| self.reconsider(location));
        while self.saturate()
            && let Some(decision) = self.next_decision()
        {
            let option = match decision {
                Decision::Writes(first, _) | Decision::Fences(first, _) => first,
                Decision::Source(read) => self.likely_sources(read).first().map_or(INITIAL, |&w| w),
            };
            if !self.decide(&decision, option) {
                break;
            }
        }
        self.lenient = true;
    }

    fn decide(&mut self, decision: &Decision, option: NodeId) -> bool {
        match *decision {
            Decision::Writes(a, b) => return self.order_writes(option, a ^ b ^ option).is_ok(),
            Decision::Fences(a, b) => {
                self.link(option, a ^ b ^ option, Edge::FenceSc);
                return self.model != Model::Sc || self.interleaves();
            }
            Decision::Source(read) => self.resolve(read, option, true),
        }
        true
    }

    /// Open reads come last: with the orders fixed, the write that a read has seen nearly always works.
    fn next_decision(&self) -> Option<Decision> {
        if self.counts.open_writes > 0 {
            let mut lists = self
                .locations
                .iter()
                .map(|location| &location.writes)
                .filter(|list| list.len() > 1);
            let pair = lists.find_map(|writes| {
                self.unordered_pair(writes, &self.coherence, |a, b| self.bound(a, b))
            });
            if let Some((a, b)) = pair {
                return Some(Decision::Writes(a, b));
            }
        }
        if self.counts.strong_fence_pairs > 0
            && let Some((a, b)) =
                self.unordered_pair(&self.fences, &self.before, |a, b| self.strong(a, b))
        {
            return Some(Decision::Fences(a, b));
        }
        let mut open = self.open_reads.iter().copied();
        open.find(|&read| self.node(read).source == NONE).map(Decision::Source)
    }

    /// Neighbours in a linear extension come first, so that one edge each makes a chain of all.
    fn unordered_pair(
        &self,
        nodes: &[NodeId],
        order: &rows::Rows,
        bound: impl Fn(NodeId, NodeId) -> bool,
    ) -> Option<(NodeId, NodeId)> {
        let mut placed = vec![0; order.stride()];
        let depth = |&node: &NodeId| (order.count(node), node);
        let sorted = nodes.iter().map(depth).sorted_unstable().map(|(_, node)| node).collect_vec();
        for (index, &later) in sorted.iter().enumerate() {
            if placed.iter().zip(order.row(later)).any(|(a, b)| a & !b != 0) {
                let open = |&&a: &&NodeId| {
                    !order.relates(a, later) && !order.relates(later, a) && bound(a, later)
                };
                if let Some(&earlier) = sorted[..index].iter().rev().find(open) {
                    return Some((earlier, later));
                }
            }
            rows::set(&mut placed, later);
        }
        None
    }

    fn likely_sources(&mut self, read: NodeId) -> Vec<NodeId> {
        let mut sources = Vec::new();
        self.sources(read, 0, Writes::Never, &mut sources);
        sources.sort_by_key(|&source| source != INITIAL && !self.seen.relates(source, read));
        sources
    }

    /// Appends the writes from node `from` on that the read might take, newest first, and the
    /// initial value if `from` is 0. An atomic that would write cannot share a source with another.
    #[inline]
    pub fn sources(
        &mut self,
        read: NodeId,
        from: NodeId,
        atomic: Writes,
        sources: &mut Vec<NodeId>,
    ) {
        let mut hidden = self.scratch();
        let mut initial = from == 0;
        let writes = &self.location_of(read).writes;
        for &write in writes.iter().rev().filter(|_| !self.lenient) {
            if self.seen.relates(write, read) && !rows::has(&hidden, write) {
                rows::unite(&mut hidden, self.coherence.row(write));
                initial = false;
            }
            if atomic != Writes::Never
                && let Some(rival) = self.nodes.get(self.node(write).atomic_read as usize)
                && self.bound(write, read)
            {
                match rival.source {
                    NONE => {}
                    taken if matches!(atomic, Writes::Given(value) if value != self.value(rival.location, taken)) =>
                        {}
                    INITIAL => initial = false,
                    taken if self.bound(taken, read) && self.bound(taken, write) => {
                        rows::set(&mut hidden, taken)
                    }
                    _ => {}
                }
            }
        }
        let offered = writes.iter().rev().take_while(|&&write| write >= from);
        sources.extend(offered.filter(|&&write| !rows::has(&hidden, write)));
        sources.extend(initial.then_some(INITIAL));
        self.recycle(hidden);
    }

    pub fn may_read_initial(&self, read: NodeId) -> bool {
        self.seen.row(read).iter().all(|&word| word == 0)
    }

    /// Whether a write, or `INITIAL`, could still be the last of its location.
    #[inline]
    pub fn may_be_final(&self, location: LocationId, write: NodeId) -> bool {
        let writes = &self.locations[location as usize].writes;
        !writes.iter().rev().any(|&other| self.overwrites(write, other))
    }

    /// Requires that nothing follows the write in coherence.
    pub fn assume_final(&mut self, write: NodeId) {
        if write == INITIAL {
            return;
        }
        let location = self.node(write).location;
        self.counts.broken |= !self.may_be_final(location, write);
        self.finals.push(write);
        for position in 0..self.locations[location as usize].writes.len() {
            let other = self.locations[location as usize].writes[position];
            if other != write
                && self.bound(other, write)
                && self.order_writes(other, write).is_err()
            {
                self.counts.broken = true;
            }
        }
    }

    pub fn apart(&self) -> Option<(NodeId, NodeId)> {
        self.counts.apart
    }

    /// Requires that causality leaves the two accesses unordered.
    pub fn assume_apart(&mut self, a: NodeId, b: NodeId) {
        self.counts.apart = Some((a, b));
        self.reconsider(self.node(a).location);
    }
}
