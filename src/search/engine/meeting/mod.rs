//! Barriers: who waits for whom, and what each then knows.

mod cluster;
mod convergence;

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Clock, Engine, Status, digest};
use crate::model::{Action, Edge, Model};
use crate::program::{Barrier, Op, Site, ThreadId, WARP_SIZE, Warps};
use crate::search::Fault;
use crate::search::graph::{NONE, NodeId, Position};

/// The number of the cluster barrier, after a CTA's sixteen.
const CLUSTER_BARRIER: u64 = 16;

/// What one thread brings to a barrier.
#[derive(Clone, Debug)]
pub(super) struct Arrival {
    site: Site,
    barrier: u64,
    count: Option<u64>,
    waits: bool,
    cursor: NodeId,
    /// Where the thread stood, if that is more than it publishes.
    unpublished: NodeId,
    /// 0 if it publishes no accesses.
    epoch: u32,
    clock: Clock,
    /// The mbarrier initialisations that a relaxed cluster arrive publishes.
    initialisations: Vec<NodeId>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Arrivals {
    /// Those that did not wait, until their barrier completes.
    early: Vec<Arrival>,
    /// The last use of each barrier with a count, by CTA and number.
    last_uses: Vec<((u32, u64), NodeId, Clock)>,
}

impl Arrivals {
    pub fn is_empty(&self) -> bool {
        self.early.is_empty() && self.last_uses.is_empty()
    }
}

impl Engine<'_> {
    pub(super) fn arrive(&mut self, site: Site) {
        let thread = site.thread;
        self.stir(thread);
        let runner = self.runner_mut(thread);
        runner.meetings = runner.meetings.wrapping_add(1);
        let valid = match *self.op(site) {
            Op::Barrier(barrier) => {
                let (id, count) = self.barrier_operands(thread, barrier);
                id < CLUSTER_BARRIER
                    && count.is_none_or(|count| count > 0 && count % WARP_SIZE as u64 == 0)
            }
            Op::Warp { mask, .. } => {
                mask.value(self.frame(thread)) >> self.program.thread(thread).lane() & 1 == 1
            }
            _ => true,
        };
        let arrival = match *self.op(site) {
            _ if !valid => return self.fail(thread, Fault::BarrierOperand),
            Op::Barrier(barrier) if !barrier.waits => {
                self.count_effect(thread);
                self.barrier_arrival(thread, barrier)
            }
            Op::ClusterArrive { releases } => {
                let again = |early: &Arrival| {
                    early.site.thread == thread && early.barrier == CLUSTER_BARRIER
                };
                if self.runner(thread).cluster_release.is_some()
                    || self.arrivals.early.iter().any(again)
                {
                    return self.fail(thread, Fault::BarrierOverrun);
                }
                if releases {
                    self.arrival(thread, CLUSTER_BARRIER)
                } else {
                    self.relaxed_arrival(thread)
                }
            }
            _ => return self.runner_mut(thread).status = Status::Meeting,
        };
        self.runner_mut(thread).epoch += 1;
        Rc::make_mut(&mut self.arrivals).early.push(Arrival { waits: false, ..arrival });
    }

    fn barrier_operands(&self, thread: ThreadId, barrier: Barrier) -> (u64, Option<u64>) {
        let value =
            |operand: crate::program::Operand| operand.value(self.frame(thread)) & 0xffff_ffff;
        (value(barrier.id), barrier.count.map(value))
    }

    pub(super) fn arrival(&self, thread: ThreadId, barrier: u64) -> Arrival {
        let runner = self.runner(thread);
        Arrival {
            site: self.site(thread),
            barrier,
            count: None,
            waits: true,
            cursor: runner.position.cursor,
            unpublished: NONE,
            epoch: runner.epoch + 1,
            clock: runner.clock.clone(),
            initialisations: Vec::new(),
        }
    }

    fn barrier_arrival(&self, thread: ThreadId, barrier: Barrier) -> Arrival {
        let (id, count) = self.barrier_operands(thread, barrier);
        Arrival { count, ..self.arrival(thread, id) }
    }

    /// Completes every meeting in a cluster that all its participants have reached.
    pub(super) fn hold_meetings(&mut self, cluster: u32) {
        let program = self.program;
        let placement = |thread: &ThreadId| program.thread(*thread).placement;
        let span = self.plan.clusters[cluster as usize].clone().map(ThreadId);
        let mut members = span.filter(|thread| placement(thread).cluster == cluster).collect_vec();
        if members.iter().all(|&thread| self.runner(thread).status == Status::Exited) {
            if !self.arrivals.is_empty() {
                let arrivals = Rc::make_mut(&mut self.arrivals);
                arrivals.early.retain(|early| placement(&early.site.thread).cluster != cluster);
                arrivals
                    .last_uses
                    .retain(|last| !members.iter().any(|thread| placement(thread).cta == last.0.0));
            }
            return self.retire_cluster(&members);
        }
        self.share_delay(&members);
        members.sort_by_key(|thread| placement(thread).warp);
        for warp in members.chunk_by(|a, b| placement(a).warp == placement(b).warp) {
            self.meet_in_warp(warp);
        }
        for cta in members.chunk_by(|a, b| placement(a).cta == placement(b).cta) {
            self.meet_in_cta(cta);
        }
        self.meet_in_cluster(&members);
        if self.plan.options.warps == Warps::Lockstep {
            for warp in members.chunk_by(|a, b| placement(a).warp == placement(b).warp) {
                self.step_in_lockstep(warp);
            }
        }
    }

    /// The instruction that a thread waits at.
    #[inline]
    pub(super) fn meeting_of(&self, thread: ThreadId) -> Option<&Op> {
        (self.runner(thread).status == Status::Meeting).then(|| self.op(self.site(thread)))
    }

    /// Under `sc`, a meeting that orders no memory still orders the interleaving: its event follows
    /// the `cursors`, and `leave` puts each thread after it.
    pub(super) fn gather(&mut self, cursors: Vec<NodeId>, leader: ThreadId) -> NodeId {
        let cursors = cursors.into_iter().filter(|&cursor| cursor != NONE).unique().collect_vec();
        if self.graph.model != Model::Sc || cursors.is_empty() {
            return NONE;
        }
        let hub = self
            .graph
            .push_fence(self.event(Action::Barrier, self.site(leader)), Position::at(NONE));
        self.graph.links.extend(cursors.into_iter().map(|cursor| (cursor, hub, Edge::Rendezvous)));
        hub
    }

    pub(super) fn leave(&mut self, hub: NodeId, thread: ThreadId) {
        if hub != NONE {
            let node = self.graph.push_fence(
                self.event(Action::Barrier, self.site(thread)),
                self.runner(thread).position,
            );
            self.graph.links.push((hub, node, Edge::Rendezvous));
            self.runner_mut(thread).position = Position::at(node);
        }
    }

    fn meet_in_cta(&mut self, cta: &[ThreadId]) {
        let program = self.program;
        let placement = |thread: ThreadId| program.thread(thread).placement;
        let waiting = cta.iter().filter_map(|&thread| match *self.meeting_of(thread)? {
            Op::Barrier(barrier) => Some(self.barrier_arrival(thread, barrier)),
            _ => None,
        });
        let early = self.arrivals.early.iter().filter(|early| {
            early.barrier != CLUSTER_BARRIER
                && placement(early.site.thread).cta == placement(cta[0]).cta
        });
        let mut all = early.cloned().chain(waiting).collect_vec();
        // The sort is stable, so a thread that is a use ahead keeps its earlier arrival.
        all.sort_by_key(|arrival| {
            (arrival.barrier, placement(arrival.site.thread).warp, arrival.site.thread)
        });
        all.dedup_by_key(|arrival| (arrival.barrier, arrival.site.thread));
        for arrivals in all.chunk_by(|a, b| a.barrier == b.barrier) {
            let mut arrived = arrivals.iter().map(|arrival| arrival.site.thread).peekable();
            let (mut whole_warps, mut missing) = (Vec::new(), false);
            for warp in cta.chunk_by(|a, b| placement(*a).warp == placement(*b).warp) {
                let (mut any, mut whole) = (false, true);
                for thread in warp {
                    let present = arrived.next_if_eq(thread).is_some();
                    any |= present;
                    whole &= present || self.runner(*thread).status == Status::Exited;
                }
                missing |= !whole;
                whole_warps.extend((any && whole).then(|| placement(warp[0]).warp));
            }
            match arrivals.iter().find_map(|arrival| arrival.count) {
                None if !missing => self.complete_barrier(cta, arrivals, None),
                Some(count) if (whole_warps.len() * WARP_SIZE) as u64 >= count => {
                    let in_whole_warp = |arrival: &&Arrival| {
                        whole_warps.contains(&placement(arrival.site.thread).warp)
                    };
                    let too_many = (whole_warps.len() * WARP_SIZE) as u64 > count;
                    self.complete_barrier(
                        cta,
                        &arrivals.iter().filter(in_whole_warp).cloned().collect_vec(),
                        Some(too_many),
                    );
                }
                _ => {}
            }
        }
    }

    /// `too_many` is given for a barrier with a count.
    fn complete_barrier(&mut self, cta: &[ThreadId], arrivals: &[Arrival], too_many: Option<bool>) {
        self.check_convergence(cta, arrivals);
        let warp = |thread: ThreadId| self.program.thread(thread).placement.warp;
        let is_awaited = |&thread: &ThreadId| {
            too_many.is_none()
                || arrivals.binary_search_by_key(&warp(thread), |a| warp(a.site.thread)).is_ok()
        };
        let exits = self.exits(cta.iter().copied().filter(is_awaited), arrivals);
        let (node, clock) = self.synchronize(arrivals, exits);
        let first = &arrivals[0];
        if let Some(too_many) = too_many {
            let name = (self.program.thread(cta[0]).placement.cta, first.barrier);
            let last_use = self.arrivals.last_uses.iter().find(|last| last.0 == name);
            let is_early = |arrival: &&Arrival| {
                last_use.is_some_and(|last| !self.knows_use(arrival, last.1, &last.2))
            };
            let distinct = arrivals
                .iter()
                .dedup_by(|a, b| same_clock(&a.clock, &b.clock) && a.cursor == b.cursor);
            if let Some(site) = distinct
                .into_iter()
                .find(is_early)
                .or(too_many.then_some(first))
                .map(|arrival| arrival.site)
            {
                self.fault(Fault::BarrierOverrun, site, None);
            }
            let last_uses = &mut Rc::make_mut(&mut self.arrivals).last_uses;
            last_uses.retain(|last| last.0 != name);
            last_uses.push((name, node, clock));
        }
        self.forget_early(arrivals);
        let reduction = |engine: &Self, arrival: &Arrival| match *engine.op(arrival.site) {
            Op::Barrier(barrier) => barrier.reduce,
            _ => None,
        };
        if arrivals.iter().any(|arrival| reduction(self, arrival).is_some()) {
            if let Some(other) = arrivals.iter().find(|arrival| reduction(self, arrival).is_none())
            {
                self.fault(Fault::BarrierOperand, other.site, None);
            }
            let holds = |arrival: &&Arrival| {
                reduction(self, arrival).is_some_and(|(_, _, predicate)| {
                    predicate.value(self.frame(arrival.site.thread)) as u32 != 0
                })
            };
            let holding = arrivals.iter().filter(holds).count();
            self.share_dependencies(
                &arrivals.iter().filter(|a| a.waits).map(|a| a.site.thread).collect_vec(),
            );
            for arrival in arrivals {
                if let Some((kind, destination, _)) = reduction(self, arrival) {
                    self.assign(
                        arrival.site.thread,
                        destination,
                        kind.apply(holding, arrivals.len()),
                    );
                }
            }
        }
        arrivals
            .iter()
            .filter(|arrival| arrival.waits)
            .for_each(|arrival| self.resume(arrival.site.thread));
    }

    /// Whether an arrival is sure to come after an earlier use of its barrier has completed.
    fn knows_use(&self, arrival: &Arrival, node: NodeId, clock: &Clock) -> bool {
        let by_barriers = same_clock(&arrival.clock, clock)
            || arrival
                .clock
                .as_ref()
                .zip(clock.as_ref())
                .is_some_and(|(own, last)| own.iter().zip(last.iter()).all(|(a, b)| a >= b));
        by_barriers
            || self.now.synchronised
                && (node == NONE
                    || arrival.cursor != NONE && self.graph.covers(arrival.cursor, node))
    }

    fn forget_early(&mut self, arrivals: &[Arrival]) {
        let mut used: FxHashSet<_> =
            arrivals.iter().filter(|a| !a.waits).map(|a| (a.site.thread, a.barrier)).collect();
        if !used.is_empty() {
            Rc::make_mut(&mut self.arrivals)
                .early
                .retain(|early| !used.remove(&(early.site.thread, early.barrier)));
            self.stir(arrivals[0].site.thread);
        }
    }

    fn merge_clocks<'c>(
        &self,
        member: ThreadId,
        clocks: impl Iterator<Item = &'c Clock>,
    ) -> Vec<u32> {
        let mut merged =
            vec![
                0;
                self.plan.clusters[self.program.thread(member).placement.cluster as usize].len()
            ];
        for clock in clocks.dedup_by(|a, b| same_clock(a, b)).flatten() {
            merged
                .iter_mut()
                .zip(clock.iter())
                .for_each(|(known, &epoch)| *known = epoch.max(*known));
        }
        merged
    }

    /// Under `sc`, where those threads last stood that a meeting waited for until they exited.
    pub(super) fn exits(
        &self,
        awaited: impl Iterator<Item = ThreadId>,
        arrivals: &[Arrival],
    ) -> Vec<NodeId> {
        if self.graph.model != Model::Sc {
            return Vec::new();
        }
        let early = arrivals.iter().filter(|arrival| !arrival.waits);
        let early: FxHashSet<_> = early.map(|arrival| arrival.site.thread).collect();
        let runners = awaited.filter(|thread| !early.contains(thread)).map(|t| self.runner(t));
        let exited = runners.filter(|runner| runner.status == Status::Exited);
        exited.map(|runner| runner.position.cursor).collect()
    }

    /// Orders what came before each arrival before what the waiting ones do next.
    pub(super) fn synchronize(
        &mut self,
        arrivals: &[Arrival],
        exits: Vec<NodeId>,
    ) -> (NodeId, Clock) {
        let leader = &arrivals[0];
        let first = self.plan.clusters
            [self.program.thread(leader.site.thread).placement.cluster as usize]
            .start;
        let mut clock =
            self.merge_clocks(leader.site.thread, arrivals.iter().map(|arrival| &arrival.clock));
        for arrival in arrivals {
            let known = &mut clock[(arrival.site.thread.0 - first) as usize];
            *known = arrival.epoch.max(*known);
        }
        if self.level > 0 {
            let members = arrivals
                .iter()
                .map(|a| u64::from(a.site.thread.0) << 32 | u64::from(a.epoch))
                .collect_vec();
            self.now.history = self.now.history.wrapping_add(digest(&members));
        }
        let clock: Clock = Some(clock.into());
        let hub = self.gather(exits, leader.site.thread);
        let mut cursors =
            arrivals.iter().map(|arrival| arrival.cursor).dedup().chain([hub]).collect();
        let done =
            arrivals.iter().flat_map(|arrival| &arrival.initialisations).copied().collect_vec();
        let node = self.graph.join(self.event(Action::Barrier, leader.site), &mut cursors, &done);
        for arrival in arrivals.iter().filter(|arrival| arrival.waits) {
            let runner = self.runner_mut(arrival.site.thread);
            (runner.epoch, runner.position.cursor) = (arrival.epoch, node);
            runner.clock.clone_from(&clock);
        }
        (node, clock)
    }
}

fn same_clock(a: &Clock, b: &Clock) -> bool {
    a.as_ref().map(|clock| clock.as_ptr()) == b.as_ref().map(|clock| clock.as_ptr())
}
