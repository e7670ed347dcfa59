//! What one faulty execution says about every correct version.

use itertools::Itertools;

use super::attendance::Attendance;
use super::editor::{Built, Editor};
use super::goal::{Counterexample, Goal};
use super::knob::{Kind, Spot, Step, Version};
use super::replay::Replay;
use crate::program::{Flow, Op, Order};

/// Each correct version with the `given` settings has, for one of the `rising` knobs, a setting
/// that this one does not cover.
#[derive(Default)]
pub(super) struct Demand {
    pub rising: Vec<Step>,
    pub given: Vec<Step>,
}

impl Demand {
    pub fn is_heeded_by(&self, editor: &Editor, version: &Version) -> bool {
        let has_risen =
            |&(knob, failing): &Step| !editor.knobs()[knob].covers(failing, version.0[knob]);
        self.rising.iter().any(has_risen) || !version.has_all(&self.given)
    }
}

pub(super) enum Lesson {
    Raise(Demand),
    /// No correct version has all of these settings: they are barriers that threads get stuck at.
    Avoid(Vec<Step>),
}

pub(super) fn learn(
    editor: &Editor,
    goal: &Goal,
    (version, built): (&Version, &Built),
    failed: &Counterexample,
) -> Lesson {
    let knobs = editor.knobs();
    let barriers = (0..knobs.len()).filter(|&knob| knobs[knob].kind == Kind::Barrier).collect_vec();
    let stuck = failed.stuck_at_barriers();
    let is_stuck_at =
        |knob: usize| stuck.iter().any(|&site| knobs[knob].spots.contains(&built.spot(site)));
    let added = barriers
        .iter()
        .map(|&knob| (knob, version.0[knob]))
        .filter(|&(knob, setting)| setting != 0 && !editor.setting(knob, setting).is_absent());
    let (culprits, bystanders): (Vec<_>, Vec<_>) = added.partition(|&(knob, _)| is_stuck_at(knob));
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
    let written = barriers.iter().copied().filter(|&knob| !knobs[knob].is_gap());
    let restored = written.clone().filter(|_| !stuck.is_empty());
    let arrivals = (0..knobs.len()).filter(|&knob| knobs[knob].kind == Kind::Arrival);
    let at_strongest = |knob: usize| (knob, strongest.0[knob]);
    let others = restored.chain(movable).chain(arrivals).map(at_strongest);
    let can_rise = |&(knob, setting): &Step| {
        knobs[knob].indices().any(|other| !knobs[knob].covers(setting, other))
    };
    let mut rising =
        others.chain(separating).unique_by(|step| step.0).filter(can_rise).collect_vec();
    // A barrier can also help by making a thread wait, which no execution without it shows. So
    // the fault is not called incurable while one of the file's own is missing.
    if rising.is_empty() {
        rising = written.map(at_strongest).filter(can_rise).collect();
    }
    // Lanes may reach a new `__syncwarp()` on different turns of a loop, and then it parts other
    // accesses than the text suggests. What is learnt about barriers beside one holds only with it.
    let is_new_warp_sync = |&(knob, setting): &Step| {
        let knob = &knobs[knob];
        knob.is_gap()
            && knob.attendance == Attendance::Unknown
            && knob.warp_barrier() == Some(setting)
    };
    let only_barriers = rising.iter().all(|&(knob, _)| knobs[knob].kind == Kind::Barrier);
    let given = version.edits().filter(|edit| only_barriers && is_new_warp_sync(edit));
    // A barrier of the file's own that jams may also be taken away.
    let jammed = barriers.iter().filter(|&&knob| is_stuck_at(knob)).map(|&knob| (knob, 0));
    Lesson::Raise(Demand { rising, given: given.chain(jammed).collect() })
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
}
