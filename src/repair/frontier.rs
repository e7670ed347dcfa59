//! Finds the correct versions that have nothing to spare, those of least estimated cost first.
//!
//! It starts from the weakest version. A faulty one gives a lesson: a set of knobs, one of which
//! must rise. A version is searched only once it heeds every lesson, so few are. This rests on
//! monotonicity: a stronger version has no execution that a weaker one lacks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::editor::Editor;
use super::goal::{Goal, Judgement};
use super::knob::{Effect, Kind, Version};
use super::lesson::{Demand, Lesson, learn};
use crate::machine::{Constant, Profile};
use crate::program::{Cut, Error, Flow, Op, Order, Scope};

/// Bounds on the work. Past one, a result is not known to be the cheapest.
const MOST_SEARCHES: usize = 400;
const MOST_VERSIONS: usize = 200_000;
const MOST_NEW_BARRIERS: usize = 4;

/// For each knob and setting, a rough cost in cycles. It only sets the order of trial.
pub(super) struct Estimates(Vec<Vec<u64>>);

impl Estimates {
    pub fn new(editor: &Editor, profile: &Profile) -> Self {
        let round_trip = |scope: Scope| {
            let constant = [
                Constant::FenceBlock,
                Constant::FenceDevice,
                Constant::FenceDevice,
                Constant::FenceSystem,
            ];
            profile.get(constant[scope as usize]) as u64 + scope as u64
        };
        let flows = editor.slotted.bodies.iter().map(Flow::new).collect_vec();
        let costs = editor.knobs().iter().map(|knob| {
            let op = knob.spots.last().map(|&(body, pc)| &editor.slotted.bodies[body].code[pc].op);
            let own = op.and_then(Op::access).map(|(_, access)| access);
            let cost = |effect: &Effect| match *effect {
                Effect::Put(Some(Op::Fence { order: Order::Acquire, scope })) => 20 + scope as u64,
                Effect::Put(Some(Op::Fence { scope, .. })) => round_trip(scope) + 4,
                Effect::Put(Some(Op::Warp { .. })) => 4,
                Effect::Put(Some(_)) => 2 * profile.get(Constant::Barrier) as u64,
                Effect::Qualify(order, scope) => {
                    let scope = scope.or(own.map(|own| own.scope)).unwrap_or(Scope::Cluster);
                    match order.unwrap_or(Order::Relaxed) {
                        Order::Weak => 0,
                        order => {
                            let waits = u64::from(order.releases()) + u64::from(order == Order::Sc);
                            waits * round_trip(scope)
                                + 16 * u64::from(order.acquires())
                                + 2
                                + 2 * scope as u64
                        }
                    }
                }
                Effect::Put(None) | Effect::Seat(_) => 0,
            };
            let runs = knob
                .spots
                .iter()
                .map(|&(body, pc)| if flows[body].loop_at(pc as u32).is_some() { 2 } else { 1 });
            let runs: u64 = runs.sum();
            // Of two settings that cost the same, the file's own is the better.
            knob.settings
                .iter()
                .zip(0..)
                .map(|(s, index)| {
                    cost(&s.effect) * runs * 2 + u64::from(index > 0 && !s.is_absent())
                })
                .collect()
        });
        Estimates(costs.collect())
    }

    pub fn of(&self, version: &Version) -> u64 {
        self.0.iter().zip(&version.0).map(|(costs, &setting)| costs[usize::from(setting)]).sum()
    }
}

pub(super) struct Frontier<'a> {
    editor: &'a Editor,
    goal: &'a Goal,
    estimates: &'a Estimates,
    /// The knobs that may not go below the file's own setting.
    kept: Vec<bool>,
    /// By the least that a version can cost once it heeds the lessons, then by how near it is.
    queue: BinaryHeap<(Reverse<u64>, u64, Reverse<Version>)>,
    seen: FxHashSet<Version>,
    raise: Vec<Demand>,
    avoid: Vec<Vec<(usize, u8)>>,
    correct: Vec<Version>,
    pub searches: usize,
    /// Why some version was passed over unjudged.
    pub cut: Option<Cut>,
    pub gave_up: bool,
}

impl<'a> Frontier<'a> {
    pub fn new(
        editor: &'a Editor,
        goal: &'a Goal,
        estimates: &'a Estimates,
        kept: Vec<bool>,
    ) -> Self {
        let floor = editor.knobs().iter().zip(&kept).map(|(knob, &kept)| {
            let least = knob
                .indices()
                .find(|&setting| knob.indices().all(|other| knob.covers(other, setting)));
            least.filter(|_| !kept).unwrap_or(0)
        });
        let floor = Version(floor.collect());
        Frontier {
            editor,
            goal,
            estimates,
            kept,
            queue: BinaryHeap::from([(Reverse(0), 0, Reverse(floor))]),
            seen: FxHashSet::default(),
            raise: Vec::new(),
            avoid: Vec::new(),
            correct: Vec::new(),
            searches: 0,
            cut: None,
            gave_up: false,
        }
    }

    /// The next correct version, if there is one with an estimate up to `limit`.
    pub fn next(&mut self, limit: u64) -> Result<Option<Version>, Error> {
        while let Some((Reverse(promised), spent, Reverse(version))) = self.queue.pop() {
            self.cut = self.goal.search.budget.spent().or(self.cut);
            if promised > limit
                || self.searches >= MOST_SEARCHES
                || self.seen.len() >= MOST_VERSIONS
                || self.goal.search.budget.spent().is_some()
            {
                self.gave_up = true;
                return Ok(None);
            }
            let Some((least, ways)) = self.outlook(&version) else { continue };
            if least > promised {
                self.queue.push((Reverse(least), spent, Reverse(version)));
            } else if !ways.is_empty() {
                for (knob, setting) in ways {
                    let next = version.with(knob, setting);
                    let spent = self.estimates.of(&next);
                    if self.seen.insert(next.clone()) {
                        self.queue.push((Reverse(spent.max(least)), spent, Reverse(next)));
                    }
                }
            } else if self.is_correct(&version)? {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    fn is_correct(&mut self, version: &Version) -> Result<bool, Error> {
        self.searches += 1;
        let built = self.editor.build(version);
        match self.goal.judge(built.program.clone())? {
            Judgement::Correct => {
                self.correct.push(version.clone());
                return Ok(true);
            }
            Judgement::Undecided(cut) => self.cut = Some(cut),
            Judgement::Faulty(failed) => {
                match learn(self.editor, self.goal, (version, &built), &failed) {
                    Lesson::Avoid(settings) => self.avoid.push(settings),
                    Lesson::Raise(demand) => {
                        self.raise.push(demand);
                        self.queue.push((
                            Reverse(0),
                            self.estimates.of(version),
                            Reverse(version.clone()),
                        ));
                    }
                }
            }
        }
        Ok(false)
    }

    /// A bound on what the version must come to, and the steps that heed its hardest lesson.
    /// `None` if it leads to nothing new.
    fn outlook(&mut self, version: &Version) -> Option<(u64, Vec<(usize, u8)>)> {
        let knobs = self.editor.knobs();
        let has_all = |settings: &Vec<(usize, u8)>| {
            settings.iter().all(|&(knob, setting)| version.0[knob] == setting)
        };
        if self.avoid.iter().any(has_all)
            || self.correct.iter().any(|known| self.editor.covers(version, known))
        {
            return None;
        }
        if version
            .edits()
            .filter(|&(knob, _)| knobs[knob].kind == Kind::Barrier && knobs[knob].is_gap())
            .count()
            > MOST_NEW_BARRIERS
        {
            self.gave_up = true;
            return None;
        }
        let binding = self.raise.iter().filter(|demand| has_all(&demand.given));
        let unheeded = binding.map(|demand| &demand.rising).filter(|lesson| {
            lesson.iter().all(|&(knob, failing)| knobs[knob].covers(failing, version.0[knob]))
        });
        let choices = unheeded.map(|lesson| {
            lesson
                .iter()
                .flat_map(|&(knob, failing)| self.steps(knob, version.0[knob], failing))
                .collect_vec()
        });
        let choices = choices.sorted_by_key(Vec::len).collect_vec();
        // Lessons that share no knob are paid for one by one.
        let (mut least, mut used) = (self.estimates.of(version), Vec::new());
        for ways in &choices {
            let extra = |&(knob, setting): &(usize, u8)| {
                let costs = &self.estimates.0[knob];
                costs[usize::from(setting)].saturating_sub(costs[usize::from(version.0[knob])])
            };
            let cheapest = ways.iter().map(extra).min()?;
            if ways.iter().all(|(knob, _)| !used.contains(knob)) {
                used.extend(ways.iter().map(|&(knob, _)| knob));
                least += cheapest;
            }
        }
        Some((least, choices.into_iter().next().unwrap_or_default()))
    }

    /// The weakest settings above `now` that `failing` does not cover.
    fn steps(&self, index: usize, now: u8, failing: u8) -> Vec<(usize, u8)> {
        let knob = &self.editor.knobs()[index];
        let helps = |&setting: &u8| {
            knob.covers(setting, now)
                && !knob.covers(failing, setting)
                && (!self.kept[index] || knob.covers(setting, 0))
        };
        let helping = knob.indices().filter(helps).collect_vec();
        // Of two settings that order alike, the earlier is the file's own.
        let outdone = |setting: u8| {
            helping.iter().any(|&other| {
                knob.covers(setting, other) && (other < setting || !knob.covers(other, setting))
            })
        };
        helping
            .iter()
            .filter(|&&setting| !outdone(setting))
            .map(|&setting| (index, setting))
            .collect()
    }
}
