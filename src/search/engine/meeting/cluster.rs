//! The cluster barrier, whose arrive and wait are separate instructions.

use itertools::Itertools;

use super::{Arrival, CLUSTER_BARRIER, Clock, Engine, Status, same_clock};
use crate::model::Action;
use crate::program::{Op, Scope, ThreadId};
use crate::search::graph::{NONE, NodeId};

impl Engine<'_> {
    /// A relaxed arrive publishes what an earlier fence of cluster scope or wider has released.
    pub(super) fn relaxed_arrival(&self, thread: ThreadId) -> Arrival {
        let last = self.runner(thread).position.last;
        let events = || {
            (last != NONE)
                .then(|| std::iter::once(last).chain(self.graph.earlier_in_thread(last)))
                .into_iter()
                .flatten()
        };
        let op = |node: &NodeId| self.op(self.site_of(*node));
        let releases = |node: &NodeId| matches!(*op(node), Op::Fence { order, scope } if order.releases() && scope >= Scope::Cluster);
        let fenced = events().skip_while(|node| *op(node) != Op::MbarrierInitFence);
        Arrival {
            cursor: events().find(releases).unwrap_or(NONE),
            unpublished: self.runner(thread).position.cursor,
            epoch: 0,
            clock: None,
            initialisations: fenced
                .filter(|node| matches!(op(node), Op::MbarrierInit { .. }))
                .collect(),
            ..self.arrival(thread, CLUSTER_BARRIER)
        }
    }

    pub(super) fn meet_in_cluster(&mut self, members: &[ThreadId]) {
        let cluster = self.program.thread(members[0]).placement.cluster;
        let here = |early: &&Arrival| {
            early.barrier == CLUSTER_BARRIER
                && self.program.thread(early.site.thread).placement.cluster == cluster
        };
        let runs = |thread: ThreadId| self.runner(thread).status != Status::Exited;
        let arrived = self.arrivals.early.iter().filter(here);
        let running = arrived.clone().filter(|early| runs(early.site.thread)).count();
        if running > 0 && running == members.iter().filter(|&&thread| runs(thread)).count() {
            let arrivals = arrived.cloned().collect_vec();
            let (node, clock) =
                self.synchronize(&arrivals, self.exits(members.iter().copied(), &arrivals));
            let hub = self
                .gather(arrivals.iter().map(|arrival| arrival.unpublished).collect(), members[0]);
            let release = (node, clock, hub);
            self.forget_early(&arrivals);
            for arrival in &arrivals {
                self.runner_mut(arrival.site.thread).cluster_release = Some(release.clone());
            }
        }
        let mut last_merge: Option<([Clock; 2], Clock)> = None;
        for &thread in members {
            if self.meeting_of(thread) != Some(&Op::ClusterWait)
                || self.runner(thread).cluster_release.is_none()
            {
                continue;
            }
            let Some((node, clock, hub)) = self.runner_mut(thread).cluster_release.take() else {
                continue;
            };
            let clocks = [self.runner(thread).clock.clone(), clock];
            let merged = match &last_merge {
                Some((last, merged))
                    if same_clock(&last[0], &clocks[0]) && same_clock(&last[1], &clocks[1]) =>
                {
                    merged.clone()
                }
                _ => Some(self.merge_clocks(thread, clocks.iter()).into()),
            };
            last_merge = Some((clocks, merged.clone()));
            let own = self.runner(thread).position.cursor;
            let event = self.event(Action::Barrier, self.site(thread));
            let cursor =
                if node == NONE { own } else { self.graph.join(event, &mut vec![node, own], &[]) };
            let runner = self.runner_mut(thread);
            (runner.clock, runner.position.cursor, runner.has_met_cluster) = (merged, cursor, true);
            self.leave(hub, thread);
            self.resume(thread);
        }
    }
}
