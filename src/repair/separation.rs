//! Where a barrier could end a faulty execution.

use itertools::{Itertools, iproduct};
use rustc_hash::{FxHashMap, FxHashSet};

use super::attendance::Attendance;
use super::knob::{Spot, Step};
use super::replay::{Replay, reach};
use crate::model::{Event, EventId, Relation};
use crate::program::{Op, Scope, WarpOp};
use crate::search::Fault;

/// Two instructions, such that a barrier after the first and before the second may end the fault.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pair {
    first: Spot,
    second: Spot,
    /// No barrier for a warp can do it.
    across_warps: bool,
}

impl Replay<'_> {
    fn to_separate(&self, scope: Scope) -> Vec<Pair> {
        let execution = &self.failed.witness.execution;
        let relations = &self.relations;
        let pair = |(a, b): (EventId, EventId)| {
            let (first, second) = self.spots[a.index()].zip(self.spots[b.index()])?;
            let across_warps =
                execution.graph[a].placement.warp != execution.graph[b].placement.warp;
            Some(Pair { first, second, across_warps })
        };
        let (a, b) = match self.failed.fault {
            Some(Fault::Race(a, b) | Fault::MixedSizeRace(a, b)) => (a, b),
            _ => {
                let against =
                    self.interleaving.iter().flat_map(Relation::pairs).map(|(a, b)| (b, a));
                let near = against.filter(|&(a, b)| self.are_within(scope, a, b));
                return near.filter_map(pair).collect();
            }
        };
        if self.are_within(scope, a, b) {
            return [(a, b), (b, a)].into_iter().filter_map(pair).collect();
        }
        // Between CTAs, a barrier joins a thread that does not signal or poll to one that does.
        let bodies = self.editor.slotted.bodies.iter().enumerate();
        let all = bodies.flat_map(|(index, body)| (0..body.code.len()).map(move |pc| (index, pc)));
        let is_strong = |&spot: &Spot| {
            self.own_op(spot)
                .and_then(|op| op.access())
                .is_some_and(|(_, access)| access.order.is_strong())
        };
        let strong = all.filter(is_strong).collect_vec();
        let lacks = |end: EventId, order: &Relation, kind: fn(&Event) -> bool| {
            let mut own = order.successors(end).map(|id| &execution.graph[id]);
            self.spots[end.index()]
                .filter(|_| !own.any(|event| kind(event) && event.order.is_strong()))
        };
        let (later, earlier) = (&relations.program_order, relations.program_order.inverse());
        let silent = [a, b].into_iter().filter_map(|end| lacks(end, later, Event::is_write));
        let deaf = [a, b].into_iter().filter_map(|end| lacks(end, &earlier, Event::is_read));
        let pairs = iproduct!(silent, strong.clone()).chain(iproduct!(strong, deaf.collect_vec()));
        pairs.map(|(first, second)| Pair { first, second, across_warps: false }).collect()
    }

    /// Whether a lane may pass order on to another warp, which makes a warp barrier matter to it.
    fn lanes_may_signal(&self) -> bool {
        let execution = &self.failed.witness.execution;
        let in_race =
            |id| matches!(self.failed.fault, Some(Fault::Race(a, b)) if id == a || id == b);
        let polls = |(id, event): (EventId, &Event)| {
            event.is_read() && event.order.is_strong() && !in_race(id)
        };
        self.failed.is_race() && execution.events().any(polls)
    }

    /// Whether every thread that runs a spot waits there for its whole CTA.
    fn is_wall(&self, spot: Spot, warp_is_cta: bool) -> bool {
        let joins_cta = match self.own_op(spot) {
            Some(Op::Barrier(barrier)) => barrier.count.is_none(),
            op => warp_is_cta && matches!(op, Some(Op::Warp { op: WarpOp::Sync, .. })),
        };
        // A race can show before a thread is seen to go round a new barrier.
        let mut knobs = self.editor.knobs().iter().filter(|knob| knob.spots.contains(&spot));
        joins_cta && knobs.all(|knob| !knob.is_gap() || knob.attendance == Attendance::Whole)
    }

    /// The barrier knobs that lie between such a pair with no barrier between the two yet, each
    /// with a setting that is known not to be enough.
    pub(super) fn separating(&self, barriers: &[usize], fault: Option<Spot>) -> Vec<Step> {
        let (knobs, program) = (self.editor.knobs(), &self.editor.slotted);
        let mut neighbours = program.threads.iter().map(|thread| thread.placement).tuple_windows();
        let warp_is_cta = neighbours.all(|(a, b)| a.cta != b.cta || a.warp == b.warp);
        let scope_of =
            |knob: usize| if knobs[knob].joins_cluster() { Scope::Cluster } else { Scope::Cta };
        let mut known = FxHashMap::default();
        let mut reached = |scope: Scope, spot: Spot, forwards: bool| {
            let find = || {
                // A copy goes on after barriers, until it is waited for.
                let passes =
                    scope == Scope::Cluster || matches!(self.own_op(spot), Some(Op::Copy(_)));
                let is_wall = |pc| self.is_wall((spot.0, pc), warp_is_cta);
                let reached = reach(&program.bodies[spot.0].code, spot.1, forwards, &|pc| {
                    !passes && is_wall(pc)
                });
                let is_open = |own: &Spot| own.0 == spot.0 && reached[own.1] && !is_wall(own.1);
                let has_spot = |&knob: &usize| {
                    scope_of(knob) == scope && knobs[knob].spots.iter().any(is_open)
                };
                barriers.iter().copied().filter(has_spot).collect_vec()
            };
            known.entry((scope, spot, forwards)).or_insert_with(find).clone()
        };
        let (mut found, signals) = (Vec::new(), self.lanes_may_signal());
        for scope in barriers.iter().map(|&knob| scope_of(knob)).unique() {
            for Pair { first, second, across_warps } in
                self.to_separate(scope).into_iter().collect::<FxHashSet<_>>()
            {
                let (after, before) = (reached(scope, first, true), reached(scope, second, false));
                let between = after.into_iter().filter(|knob| before.contains(knob));
                found.extend(between.map(|knob| (knob, across_warps && !signals)));
            }
        }
        let anywhere = match (&self.failed.fault, fault) {
            // These can come before the thread that should have gone first has done anything.
            (Some(Fault::Uninitialized(..) | Fault::Mbarrier(_)), Some(spot)) => {
                [Scope::Cta, Scope::Cluster].map(|scope| reached(scope, spot, false)).concat()
            }
            (Some(Fault::OwnerExited(_) | Fault::OwnerNotStarted(_)), _) => {
                barriers.iter().copied().filter(|&knob| scope_of(knob) == Scope::Cluster).collect()
            }
            _ => Vec::new(),
        };
        let late = barriers
            .iter()
            .copied()
            .filter(|&knob| knobs[knob].attendance == Attendance::Latecomers);
        found.extend(anywhere.into_iter().chain(late).map(|knob| (knob, false)));
        let least = found.into_iter().sorted().dedup_by(|a, b| a.0 == b.0);
        least
            .map(|(knob, needs_cta)| {
                let now = self.version.0[knob];
                let for_warp = knobs[knob]
                    .warp_barrier()
                    .filter(|&it| needs_cta && knobs[knob].covers(it, now));
                (knob, for_warp.unwrap_or(now))
            })
            .collect()
    }
}
