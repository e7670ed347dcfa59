//! What one faulty execution says about every correct version.

use itertools::{Itertools, iproduct};
use rustc_hash::FxHashMap;

use super::editor::{Built, Editor};
use super::goal::{Counterexample, Goal};
use super::knob::{Effect, Kind, Spot, Version};
use super::replay::{Replay, reach};
use crate::model::{Event, EventId, Relation, Relations};
use crate::program::{Flow, Op, Order, WarpOp};
use crate::search::{Fault, Waiting};

/// Each correct version with the `given` settings has, for one of the `rising` knobs, a setting
/// that this one does not cover.
pub(super) struct Demand {
    pub rising: Vec<(usize, u8)>,
    pub given: Vec<(usize, u8)>,
}

pub(super) enum Lesson {
    Raise(Demand),
    /// No correct version has all of these settings: they are barriers that threads get stuck at.
    Avoid(Vec<(usize, u8)>),
}

pub(super) fn learn(
    editor: &Editor,
    goal: &Goal,
    (version, built): (&Version, &Built),
    failed: &Counterexample,
) -> Lesson {
    let knobs = editor.knobs();
    let barriers = (0..knobs.len()).filter(|&knob| knobs[knob].kind == Kind::Barrier).collect_vec();
    let stuck = match &failed.fault {
        Some(Fault::BarrierDivergence | Fault::BarrierOperand | Fault::BarrierOverrun) => {
            failed.sites.clone()
        }
        Some(Fault::Hang(all)) => {
            all.iter().filter(|one| one.waiting == Waiting::Barrier).map(|one| one.site).collect()
        }
        _ => Vec::new(),
    };
    let added = barriers
        .iter()
        .map(|&knob| (knob, version.0[knob]))
        .filter(|&(knob, setting)| setting != 0 && !editor.setting(knob, setting).is_absent());
    let (culprits, bystanders): (Vec<_>, Vec<_>) = added.partition(|&(knob, _)| {
        stuck.iter().any(|&site| knobs[knob].spots.contains(&built.spot(site)))
    });
    if !culprits.is_empty() || !stuck.is_empty() && !bystanders.is_empty() {
        return Lesson::Avoid(if culprits.is_empty() { bystanders } else { culprits });
    }

    let replay = Replay::new(editor, (version, built), failed, goal.search.model);
    let is_movable = |&knob: &usize| match knobs[knob].kind {
        Kind::Access => {
            replay.is_touched_by(knob) && (goal.promotes_data || !replay.is_plain_data(knob))
        }
        Kind::Fence => replay.is_touched_by(knob),
        _ => false,
    };
    let movable = (0..knobs.len())
        .filter(is_movable)
        .sorted_by_key(|&knob| knobs[knob].kind == Kind::Fence)
        .collect_vec();
    let mut strongest = version.clone();
    replay.grow(&mut strongest, &movable);

    let separating =
        replay.separating(&barriers, failed.sites.first().map(|&site| built.spot(site)));
    let mut written = barriers.iter().copied().filter(|&knob| !knobs[knob].is_gap());
    let restored = written.clone().filter(|_| !stuck.is_empty());
    let arrivals = (0..knobs.len()).filter(|&knob| knobs[knob].kind == Kind::Arrival);
    let all = movable.into_iter().chain(separating).chain(restored).chain(arrivals).unique();
    let can_rise = |&(knob, setting): &(usize, u8)| {
        knobs[knob].indices().any(|other| !knobs[knob].covers(setting, other))
    };
    let lesson = |knobs: &mut dyn Iterator<Item = usize>| {
        knobs.map(|knob| (knob, strongest.0[knob])).filter(can_rise).collect_vec()
    };
    let mut rising = lesson(&mut { all });
    // A barrier can also help by making a thread wait, which no execution without it shows. So
    // the fault is not called incurable while one of the file's own is missing.
    if rising.is_empty() {
        rising = lesson(&mut written);
    }
    // Lanes may reach a new `__syncwarp()` on different turns of a loop, and then it parts other
    // accesses than the text suggests. What is learnt about barriers beside one holds only with it.
    let is_new_warp_sync = |&(knob, setting): &(usize, u8)| {
        knobs[knob].is_gap()
            && matches!(editor.setting(knob, setting).effect, Effect::Put(Some(Op::Warp { .. })))
    };
    let only_barriers = rising.iter().all(|&(knob, _)| knobs[knob].kind == Kind::Barrier);
    let given = version.edits().filter(|edit| only_barriers && is_new_warp_sync(edit)).collect();
    Lesson::Raise(Demand { rising, given })
}

impl Replay<'_> {
    /// Raises the knobs as far as the fault survives. Most do not matter, so they rise by halves.
    fn grow(&self, version: &mut Version, knobs: &[usize]) {
        let above = |version: &Version, index: usize| {
            let (knob, now) = (&self.editor.knobs()[index], version.0[index]);
            let higher = knob
                .indices()
                .filter(move |&setting| knob.covers(setting, now) && !knob.covers(now, setting));
            higher
                .sorted_by_key(move |&setting| self.editor.setting(index, setting).strength.rank())
        };
        let mut top = version.clone();
        knobs
            .iter()
            .for_each(|&knob| top.0[knob] = above(version, knob).last().unwrap_or(version.0[knob]));
        if top == *version || self.survives(&top) {
            *version = top;
        } else if let &[knob] = knobs {
            let mut fatal = vec![top.0[knob]];
            for setting in above(version, knob) {
                let covers = |other: u8| self.editor.knobs()[knob].covers(setting, other);
                if covers(version.0[knob]) && !fatal.iter().any(|&known| covers(known)) {
                    match self.survives(&version.with(knob, setting)) {
                        true => version.0[knob] = setting,
                        false => fatal.push(setting),
                    }
                }
            }
        } else {
            let (first, second) = knobs.split_at(knobs.len() / 2);
            self.grow(version, first);
            self.grow(version, second);
        }
    }

    /// Whether a knob is on a plain access to data, and not to a flag. A flag is a location that
    /// some loop polls or that something accesses as an atomic.
    fn is_plain_data(&self, knob: usize) -> bool {
        let written = |(body, pc): Spot| &self.editor.slotted.bodies[body].code[pc].op;
        let is_plain =
            |spot| written(spot).access().is_some_and(|(_, access)| access.order == Order::Weak);
        let own = &self.editor.knobs()[knob].spots;
        let events = self.failed.witness.execution.events().zip(&self.spots);
        let accesses = events.filter_map(|((_, event), spot)| {
            Some((event.footprint()?.location.variable, (*spot)?))
        });
        let accesses = accesses.unique().collect_vec();
        let is_flag = |variable| {
            accesses
                .iter()
                .any(|&(other, spot)| other == variable && (!is_plain(spot) || self.polls(spot)))
        };
        is_plain(own[0])
            && !accesses.iter().any(|&(variable, spot)| own.contains(&spot) && is_flag(variable))
    }

    /// Whether an instruction is a load whose value decides a branch of a loop that it lies in.
    fn polls(&self, (body, pc): Spot) -> bool {
        let body = &self.editor.slotted.bodies[body];
        let (flow, mut tainted) = (Flow::new(body), body.code[pc].op.outputs().collect_vec());
        let mut later = body
            .code
            .iter()
            .zip(0..)
            .skip(pc + 1)
            .take_while(|&(_, at)| flow.loop_at(at).is_some());
        later.any(|(instruction, at)| {
            let mut uses = false;
            instruction.op.for_each_input(|input| uses |= tainted.contains(&input));
            tainted.extend(instruction.op.outputs().filter(|_| uses));
            let (blocks, repeats) = match instruction.op {
                Op::Branch { .. } if uses => flow.region(at),
                _ => return false,
            };
            repeats && blocks.contains(&flow.block_at(pc as u32))
        })
    }

    /// Pairs of instructions such that a barrier after one and before the other may end the fault.
    fn to_separate(&self) -> Vec<(Spot, Spot)> {
        let execution = &self.failed.witness.execution;
        let relations = Relations::new(execution, self.model);
        let spots = |(a, b): (EventId, EventId)| self.spots[a.index()].zip(self.spots[b.index()]);
        let (a, b) = match self.failed.fault {
            Some(Fault::Race(a, b) | Fault::MixedSizeRace(a, b)) => (a, b),
            _ => {
                let against = self.flow(&relations).inverse();
                return against
                    .pairs()
                    .filter(|&(a, b)| self.are_neighbours(a, b))
                    .filter_map(spots)
                    .collect();
            }
        };
        if self.are_neighbours(a, b) {
            return [(a, b), (b, a)].into_iter().filter_map(spots).collect();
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
        iproduct!(silent, strong.clone()).chain(iproduct!(strong, deaf.collect_vec())).collect()
    }

    /// The barrier knobs that lie between such a pair, with no barrier between the two yet.
    fn separating(&self, barriers: &[usize], fault: Option<Spot>) -> Vec<usize> {
        let warps = self
            .editor
            .slotted
            .threads
            .iter()
            .map(|thread| (thread.placement.cta, thread.placement.warp));
        let warp_is_cta = warps.unique().map(|(cta, _)| cta).all_unique();
        let is_wall = |spot: Spot| match self.own_op(spot) {
            Some(Op::Barrier(barrier)) => barrier.count.is_none(),
            op => warp_is_cta && matches!(op, Some(Op::Warp { op: WarpOp::Sync, .. })),
        };
        let mut known = FxHashMap::default();
        let mut reached = |spot: Spot, forwards: bool| {
            let find = || {
                // A copy goes on after barriers, until it is waited for.
                let is_copy = matches!(self.own_op(spot), Some(Op::Copy(_)));
                let wall = |pc| !is_copy && is_wall((spot.0, pc));
                let reached =
                    reach(&self.editor.slotted.bodies[spot.0].code, spot.1, forwards, &wall);
                let is_open = |own: &Spot| own.0 == spot.0 && reached[own.1] && !is_wall(*own);
                let has_spot = |&knob: &usize| self.editor.knobs()[knob].spots.iter().any(is_open);
                barriers.iter().copied().filter(has_spot).collect_vec()
            };
            known.entry((spot, forwards)).or_insert_with(find).clone()
        };
        let mut found = Vec::new();
        for (first, second) in self.to_separate().into_iter().unique() {
            let before = reached(second, false);
            found.extend(reached(first, true).into_iter().filter(|knob| before.contains(knob)));
        }
        match (&self.failed.fault, fault) {
            // These can come before the thread that should have gone first has done anything.
            (Some(Fault::Uninitialized(..) | Fault::Mbarrier(_)), Some(spot)) => {
                found.extend(reached(spot, false))
            }
            (Some(Fault::OwnerExited(_) | Fault::OwnerNotStarted(_)), _) => found.extend(barriers),
            _ => {}
        }
        found
    }
}
