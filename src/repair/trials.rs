//! The versions that have been searched for one goal, and what they say about all the others.
//!
//! A faulty version gives a lesson: a set of knobs, one of which must rise. A version is searched
//! only once it heeds every lesson, so few are. This rests on monotonicity: a stronger version has
//! no execution that a weaker one lacks.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::editor::Editor;
use super::goal::{Goal, Judgement};
use super::knob::{Kind, Step, Version};
use super::lesson::{Demand, Lesson, learn};
use crate::program::{Cut, Error};

/// Work is counted and not timed, so that every run ends at the same point. A faulty search ends
/// early and then costs by its witness; the others cover everything that they can.
const FAULTY_WORK: usize = 16;
const CORRECT_WORK: usize = 96;
const UNDECIDED_WORK: usize = 512;
/// Any search also costs by its threads, up to a point.
const THREADS_FOR_A_UNIT: usize = 3;
const MOST_THREAD_WORK: usize = 256;
/// How many steps can be weighed for one unit of work.
const STEPS_FOR_A_UNIT: usize = 32;

/// Which knobs may not go below the file's own setting.
pub(super) type Kept = [bool];

pub(super) struct Trials<'a> {
    pub editor: &'a Editor,
    goal: Goal,
    raise: Vec<Demand>,
    avoid: Vec<Vec<Step>>,
    verdicts: FxHashMap<Version, bool>,
    /// A version that is known to be correct. No lesson is allowed to rule it out.
    pub known: Option<Version>,
    /// Some version was undecided, or some lesson may have ruled out too much.
    pub doubtful: bool,
    /// Threads were seen stuck at one of the file's own barriers.
    pub jammed: bool,
    /// Some search ran out of the goal's effort, and none has yet found a version correct.
    pub starved: bool,
    has_succeeded: bool,
    /// False for a correct program with no barrier, which one would make another program.
    adds_barriers: bool,
    searching: usize,
    weighed: usize,
}

impl<'a> Trials<'a> {
    pub fn new(editor: &'a Editor, goal: Goal, known: Option<Version>) -> Self {
        Trials {
            editor,
            goal,
            raise: Vec::new(),
            avoid: Vec::new(),
            verdicts: known.iter().map(|version| (version.clone(), true)).collect(),
            adds_barriers: known.is_none()
                || editor.knobs().iter().any(|knob| knob.kind == Kind::Barrier && !knob.is_gap()),
            known,
            doubtful: false,
            jammed: false,
            starved: false,
            has_succeeded: false,
            searching: 0,
            weighed: 0,
        }
    }

    pub fn searches(&self) -> usize {
        self.verdicts.len()
    }

    pub fn work(&self) -> usize {
        self.searching + self.weighed / STEPS_FOR_A_UNIT
    }

    /// Whether the work has reached a mark, or the time is up.
    pub fn is_past(&self, mark: usize) -> bool {
        self.work() >= mark || self.goal.search.budget.spent().is_some()
    }

    pub fn has_failed(&self, version: &Version) -> bool {
        self.verdicts.get(version) == Some(&false)
    }

    pub fn is_correct(&mut self, version: &Version) -> Result<bool, Error> {
        if let Some(&verdict) = self.verdicts.get(version) {
            return Ok(verdict);
        }
        let built = self.editor.build(version);
        let judgement = self.goal.judge(built.program.clone())?;
        self.searching += MOST_THREAD_WORK.min(built.program.threads.len() / THREADS_FOR_A_UNIT);
        match &judgement {
            Judgement::Correct => {
                self.searching += CORRECT_WORK;
                self.starved = false;
                // Its rivals may take somewhat longer.
                if !std::mem::replace(&mut self.has_succeeded, true) {
                    self.goal.search.effort = self.goal.search.effort.map(|effort| 2 * effort);
                }
            }
            Judgement::Undecided(cut) => {
                self.starved |= *cut == Cut::Effort && !self.has_succeeded;
                self.searching += UNDECIDED_WORK;
                self.doubtful = true;
                self.demand(version, Demand::default(), false);
            }
            Judgement::Faulty(failed) => {
                self.searching += FAULTY_WORK + failed.witness.execution.graph.node_count();
                self.doubtful |= failed.witness.is_partial;
                self.jammed |= !failed.stuck_at_barriers().is_empty();
                match learn(self.editor, &self.goal, (version, &built), failed) {
                    Lesson::Avoid(settings) => self.avoid.push(settings),
                    Lesson::Raise(demand) => self.demand(version, demand, true),
                }
            }
        }
        let correct = matches!(judgement, Judgement::Correct);
        self.verdicts.insert(version.clone(), correct);
        Ok(correct)
    }

    /// Takes a lesson down. Whatever else it says, a step towards the known version heeds it.
    fn demand(&mut self, version: &Version, mut demand: Demand, has_witness: bool) {
        demand
            .rising
            .retain(|step| self.adds_barriers || self.editor.knobs()[step.0].kind != Kind::Barrier);
        match self.known.as_ref().filter(|known| !demand.is_heeded_by(self.editor, known)) {
            Some(known) => {
                let knobs = self.editor.knobs();
                let lacking = (0..knobs.len())
                    .filter(|&knob| !knobs[knob].covers(version.0[knob], known.0[knob]))
                    .map(|knob| (knob, version.0[knob]));
                demand.rising = lacking.chain(demand.rising).unique_by(|step| step.0).collect();
                self.doubtful = true;
                self.raise.extend(demand.is_heeded_by(self.editor, known).then_some(demand));
            }
            None => self.raise.extend(has_witness.then_some(demand)),
        }
    }

    /// The new barriers of a version that threads are known to get stuck at, or to confuse.
    pub fn jams(&self, version: &Version) -> Option<Vec<Step>> {
        let knobs = self.editor.knobs();
        let added = version
            .edits()
            .filter(|&(knob, _)| knobs[knob].kind == Kind::Barrier && knobs[knob].is_gap());
        let crossed = added
            .collect_vec()
            .into_iter()
            .array_combinations()
            .find(|[a, b]| knobs[a.0].crosses(&knobs[b.0]));
        let seen = || self.avoid.iter().find(|settings| version.has_all(settings)).cloned();
        crossed.map(Vec::from).or_else(seen)
    }

    pub fn may_be_correct(&self, version: &Version) -> bool {
        self.jams(version).is_none()
            && !self.has_failed(version)
            && self.raise.iter().all(|demand| demand.is_heeded_by(self.editor, version))
    }

    /// For each lesson that a version does not heed, the least steps that would. The hardest first.
    pub fn ways(&mut self, version: &Version, kept: &Kept) -> Vec<Vec<Step>> {
        let unheeded =
            self.raise.iter().filter(|demand| !demand.is_heeded_by(self.editor, version));
        let ways = unheeded.map(|demand| {
            let steps = demand.rising.iter().flat_map(|&(index, failing)| {
                let settings =
                    self.editor.knobs()[index].next_above(version.0[index], failing, kept[index]);
                settings.map(move |setting| (index, setting))
            });
            steps.collect_vec()
        });
        let ways = ways.sorted_by_key(Vec::len).collect_vec();
        self.weighed += self.raise.len() + ways.iter().map(Vec::len).sum::<usize>();
        ways
    }
}
