//! The updates of one phase of an mbarrier commute, so one order of them stands for all.
//!
//! That holds while each update is sure to fall in its phase, no phase can complete early, and a
//! wait that fails only tries again. Otherwise the mbarrier is searched like any other atomic.

use itertools::Itertools;

use super::Engine;
use crate::program::{Mbarrier, MbarrierUpdate, Op, Place, Site};
use crate::search::graph::{INITIAL, NodeId};
use crate::search::knowledge::Fact;

/// How far after a wait the branch on its result is looked for.
const BRANCH_DISTANCE: u32 = 16;

impl Engine<'_> {
    fn place_of(&self, node: NodeId) -> Place {
        self.knowledge.locations[self.graph.node(node).location as usize].place
    }

    /// Whether the read is of an mbarrier whose updates are taken to commute.
    #[inline]
    pub(super) fn is_phased(&self, read: NodeId) -> bool {
        self.plan.has_mbarriers
            && matches!(
                self.op(self.site_of(read)),
                Op::MbarrierUpdate { .. }
                    | Op::MbarrierWait { .. }
                    | Op::Copy(_)
                    | Op::CopyArrive { .. }
            )
            && self.graph.event(read).order.is_strong()
            && self.plan.options.reductions
            && !self.knowledge.knows(Fact::OrderMatters(self.place_of(read)))
    }

    pub(super) fn is_phased_update(&self, read: NodeId) -> bool {
        self.is_phased(read) && !self.is_wait(read)
    }

    fn is_wait(&self, read: NodeId) -> bool {
        matches!(self.op(self.site_of(read)), Op::MbarrierWait { .. })
    }

    fn state_after(&self, write: NodeId) -> Option<Mbarrier> {
        Mbarrier::unpack(self.graph.nodes.get(write as usize)?.event.footprint()?.value).ok()
    }

    /// The write that an update followed, unless this is an initialisation.
    fn predecessor(&self, write: NodeId) -> Option<NodeId> {
        self.graph
            .nodes
            .get(self.graph.nodes.get(write as usize)?.atomic_read as usize)
            .map(|read| read.source)
    }

    /// Whether a write initialises an mbarrier, or completes or invalidates a phase.
    pub(super) fn begins_phase(&self, write: NodeId) -> bool {
        let phase = |write: NodeId| self.state_after(write).map(|state| state.phase);
        self.predecessor(write).is_none_or(|earlier| phase(earlier) != phase(write))
    }

    /// Of the `sources`, newest first, keeps those that can make a difference.
    pub(super) fn thin_phased_sources(
        &mut self,
        read: NodeId,
        sources: &mut Vec<NodeId>,
        first: usize,
    ) {
        let site = self.site_of(read);
        let Op::MbarrierWait { phase, .. } = *self.op(site) else {
            return sources.truncate(first + 1);
        };
        // A success acquires least from the earliest write; a failure waits on from the newest.
        let succeeds = |write: NodeId| {
            self.state_after(write)
                .map(|state| state.has_completed(phase.value(self.frame(site.thread))))
        };
        // A wait that the phase in progress would satisfy may come before that phase's last update.
        let location = self.graph.location_of(read);

        let has_waited = |write: NodeId| {
            location.reads.iter().any(|other| {
                self.is_wait(*other)
                    && self.graph.precedes(write, *other)
                    && self.graph.precedes(*other, read)
            })
        };
        let known =
            location.writes.iter().copied().rfind(|&write| self.graph.precedes(write, read));
        let is_early = known.is_some_and(|write| {
            self.predecessor(write).and_then(succeeds) == Some(true) && !has_waited(write)
        });
        let all = sources.split_off(first);
        for run in all.chunk_by(|&a, &b| succeeds(a) == succeeds(b)) {
            sources.push(if succeeds(run[0]) == Some(true) { run[run.len() - 1] } else { run[0] });
        }
        if is_early || !self.only_retries(site) {
            self.learn(Fact::OrderMatters(self.place_of(read)));
        }
    }

    fn only_retries(&self, wait: Site) -> bool {
        let (code, relevance) =
            (&self.program.body_of(wait.thread).code, self.plan.relevance(wait.thread));
        let mut onward = wait.pc..(wait.pc + BRANCH_DISTANCE).min(code.len() as u32);
        let branch =
            onward.find(|&pc| matches!(code[pc as usize].op, Op::Branch { test: Some(_), .. }));
        branch.is_some_and(|pc| relevance.region(pc).stalls && !relevance.region(pc).writes)
    }

    /// Checks that an update, just made, would have had the same effect in any order.
    pub(super) fn check_phase(&mut self, read: NodeId, write: NodeId) {
        let chain = std::iter::successors(Some(self.graph.node(read).source), |&write| {
            self.predecessor(write)
        });
        let mut phase: Vec<NodeId> = chain
            .take_while(|&write| write < INITIAL)
            .take_while_inclusive(|&write| !self.begins_phase(write))
            .collect();
        // An update's own read of the phase shows only the one order that was tried.
        let location = self.graph.location_of(read);
        let is_in_its_phase = phase.pop().is_none_or(|start| {
            let saw_start = |&wait: &NodeId| {
                self.is_wait(wait)
                    && (start..INITIAL).contains(&self.graph.node(wait).source)
                    && self.graph.precedes(wait, read)
            };
            location.reads.iter().any(saw_start)
                || location
                    .writes
                    .iter()
                    .all(|&earlier| earlier > start || self.graph.precedes(earlier, read))
        });
        phase.push(write);
        // Whatever raises a count must precede an arrival, or the phase could complete without it.
        let update = |write: NodeId| match *self.op(self.site_of(write)) {
            Op::MbarrierUpdate { update, .. } => update,
            Op::CopyArrive { .. } => MbarrierUpdate::Arrive,
            _ => MbarrierUpdate::Complete,
        };
        let is_arrival = |&write: &NodeId| {
            let pending = |write: NodeId| self.state_after(write).map(|state| state.pending);
            let before = self.predecessor(write).and_then(pending);
            matches!(update(write), MbarrierUpdate::Arrive | MbarrierUpdate::ArriveAndDrop)
                && (pending(write) != before || self.begins_phase(write))
        };
        let is_covered = |&earlier: &NodeId| match update(write) {
            MbarrierUpdate::Invalidate => earlier == write || self.graph.causes(earlier, write),
            _ => {
                update(earlier) == MbarrierUpdate::Complete
                    || is_arrival(&earlier)
                    || phase
                        .iter()
                        .any(|later| is_arrival(later) && self.graph.precedes(earlier, *later))
            }
        };
        let is_strong = phase.iter().all(|&other| self.graph.strong(other, write));
        let ends_soundly = !self.begins_phase(write) || phase.iter().all(is_covered);
        if !is_in_its_phase || !is_strong || !ends_soundly {
            self.learn(Fact::OrderMatters(self.place_of(read)));
        } else if self.begins_phase(write) {
            self.find_late_writes(write);
        }
    }

    /// The fence order can put one update before another, which the one order tried might oppose.
    pub(super) fn check_phases_against_fences(&mut self) {
        let updates =
            self.pending.iter().copied().filter(|&read| self.is_phased_update(read)).collect_vec();
        let fences = self.graph.sc_fences();
        let fenced = |after: bool| {
            let is_fenced = |&&read: &&NodeId| {
                fences.iter().any(|&fence| {
                    if after {
                        self.graph.precedes(read, fence)
                    } else {
                        self.graph.precedes(fence, read)
                    }
                })
            };
            updates.iter().filter(is_fenced).map(|&read| self.place_of(read)).collect_vec()
        };
        let (followed, preceded) = (fenced(true), fenced(false));
        followed
            .into_iter()
            .filter(|place| preceded.contains(place))
            .for_each(|place| self.learn(Fact::OrderMatters(place)));
    }
}
