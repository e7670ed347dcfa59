//! What one faulty execution says about every correct version.

use itertools::Itertools;

use super::editor::{Built, Editor};
use super::goal::{Counterexample, Goal};
use super::knob::{Kind, Spot, Version};
use super::replay::{Replay, reach};
use crate::model::Relations;
use crate::program::{Flow, Op, Order};
use crate::search::{Fault, Waiting};

pub(super) enum Lesson {
    /// Each correct version has, for one of these knobs, a setting that this one does not cover.
    Raise(Vec<(usize, u8)>),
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
    let restored =
        barriers.iter().copied().filter(|&knob| !stuck.is_empty() && !knobs[knob].is_gap());
    let arrivals = (0..knobs.len()).filter(|&knob| knobs[knob].kind == Kind::Arrival);
    let all = movable.into_iter().chain(separating).chain(restored).chain(arrivals).unique();
    let can_rise = |&(knob, setting): &(usize, u8)| {
        knobs[knob].indices().any(|other| !knobs[knob].covers(setting, other))
    };
    Lesson::Raise(all.map(|knob| (knob, strongest.0[knob])).filter(can_rise).collect())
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

    /// The barrier knobs that could come between two neighbours' events against the fault's flow.
    fn separating(&self, barriers: &[usize], fault: Option<Spot>) -> Vec<usize> {
        let execution = &self.failed.witness.execution;
        let flow = self.flow(&Relations::new(execution, self.model));
        let pairs = match self.failed.fault {
            Some(Fault::Race(a, b)) if self.are_neighbours(a, b) => vec![(a, b), (b, a)],
            _ => flow
                .pairs()
                .filter(|&(a, b)| self.are_neighbours(a, b))
                .map(|(a, b)| (b, a))
                .collect(),
        };
        let spots = pairs
            .into_iter()
            .filter_map(|(a, b)| self.spots[a.index()].zip(self.spots[b.index()]))
            .unique()
            .collect_vec();
        // A copy goes on after barriers, until it is waited for.
        let is_copy = |spot: Spot| matches!(self.own_op(spot), Some(Op::Copy(_)));
        let reached = |spot: Spot, forwards: bool| {
            let wall = |pc| {
                !is_copy(spot)
                    && matches!(self.own_op((spot.0, pc)), Some(Op::Barrier(barrier)) if barrier.count.is_none())
            };
            let reached = reach(&self.editor.slotted.bodies[spot.0].code, spot.1, forwards, &wall);
            let has_spot = |&knob: &usize| {
                self.editor.knobs()[knob].spots.iter().any(|own| own.0 == spot.0 && reached[own.1])
            };
            barriers.iter().copied().filter(has_spot).collect_vec()
        };
        let mut found = Vec::new();
        for (first, seconds) in spots.into_iter().into_group_map().into_iter().sorted() {
            let before =
                seconds.into_iter().flat_map(|second| reached(second, false)).collect_vec();
            found.extend(reached(first, true).into_iter().filter(|knob| before.contains(knob)));
        }
        // These faults can come before the thread that should have gone first has done anything.
        match (&self.failed.fault, fault) {
            (Some(Fault::Uninitialized(..) | Fault::Mbarrier(_)), Some(spot)) => {
                found.extend(reached(spot, false))
            }
            (Some(Fault::OwnerExited(_)), _) => found.extend(barriers),
            _ => {}
        }
        found
    }
}
