//! Finds the executions that a model allows.
//!
//! The search only goes forward: a read takes a write that has been issued, or waits for one.
//! Coherence and the fence order are solved for rather than enumerated, and only places that
//! threads really contend for enter the graph. `docs/architecture.md` gives the whole argument.

mod engine;
mod graph;
mod knowledge;
mod liveness;
mod local;
mod outcomes;
mod pass;
mod plan;
mod quiet;
mod region;
mod relevance;
mod result;
mod retry;
mod sum;
mod undefined;

use itertools::Itertools;

pub use outcomes::Outcomes;
pub use result::{Coverage, Exploration, Fault, Finding, Options, Stop, Stuck, Waiting, Witness};

use crate::model::{Axiom, Violation};
use crate::program::{Cut, Error, Program, ThreadId};
use knowledge::Knowledge;
use pass::{Found, Halt, Pass, Sharing, is_enough, lines_of};
use plan::Plan;

/// How often a loop that is no spin may touch one location, at first and at most. The bound grows
/// fourfold whenever it is met, but past the middle one only while passes stay small.
const TURNS: [usize; 3] = [4, 16, 1024];
const SMALL_PASS: u64 = 1 << 14;
/// The work allowed for finding executions to refute.
const REFUTATION_EFFORT: u64 = 1 << 19;

/// What a series of passes is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    Outcomes,
    Witness,
    Findings,
    Refutations,
}

/// Explores a program under `options.model`.
///
/// It fails only at an unsupported instruction that some execution reaches.
pub fn explore(program: &Program, options: &Options) -> Result<Exploration, Error> {
    let mut result = Exploration::default();
    let mut spent = 0;
    let mut goal = match (options.outcomes && !program.observed.is_empty(), &program.condition) {
        (true, _) => Goal::Outcomes,
        (false, Some(_)) => Goal::Witness,
        (false, None) => Goal::Findings,
    };
    loop {
        let plan = Plan::new(program, options, goal != Goal::Findings || program.filter.is_some());
        let mut found = Found::default();
        for absent in absences(&plan) {
            found = pursue(&plan, goal, &absent, &mut spent, &mut result)?;
            result.include(&plan, &mut found);
            if result.stopped || found.halt.is_some() {
                break;
            }
        }
        goal = match found.halt.map(|(_, halt)| halt) {
            _ if result.stopped => return Ok(Exploration { cut: None, ..result }),
            Some(Halt::Overflow) => {
                result.outcomes_truncated = true;
                if program.condition.is_some() && result.witness.is_none() {
                    Goal::Witness
                } else {
                    Goal::Findings
                }
            }
            Some(Halt::Satisfied) if goal == Goal::Witness => Goal::Findings,
            None if found.pruned && found.cut.is_none() => Goal::Findings,
            _ => {
                if options.outcomes && program.observed.is_empty() && result.coverage.terminates {
                    found.outcomes.insert(&[]);
                }
                return Ok(Exploration {
                    outcomes: found.outcomes.into_sorted(&program.observed),
                    ..result
                });
            }
        };
        result.cut = None;
    }
}

/// The threads to leave out of each of a series of searches that together find everything.
fn absences(plan: &Plan) -> Vec<Vec<ThreadId>> {
    let observers = plan.observers();
    if observers.len() < 2 {
        return vec![Vec::new()];
    }
    let distinct = observers.iter().unique_by(|thread| plan.twins()[thread.index()]);
    distinct
        .map(|present| observers.iter().copied().filter(|other| other != present).collect())
        .collect()
}

impl Exploration {
    fn include(&mut self, plan: &Plan, found: &mut Found) {
        let lines = |finding: &Finding| lines_of(plan.program, finding);
        // A later witness of the same lines shows more than a plain race does.
        let findings =
            found.findings.drain(..).map(|(_, finding)| finding).chain(self.findings.drain(..));
        self.findings = findings.unique_by(lines).sorted_by_cached_key(lines).collect();
        self.witness = self.witness.take().or(found.witness.take().map(|(_, witness)| witness));
        self.coverage.include(found.coverage);
        self.executions += found.executions;
        self.cut = self.cut.or(found.cut);
        self.stopped = is_enough(plan, self.findings.iter(), self.witness.is_some());
    }
}

/// A few executions that would witness the condition, each with the axiom that forbids it.
///
/// There are none if no choice of sources gives the values, or if only thin air could.
pub fn refute(program: &Program, options: &Options) -> Result<Vec<(Witness, Violation)>, Error> {
    let options = Options {
        races: false,
        stop: Stop::Never,
        effort: options.effort.or(Some(REFUTATION_EFFORT)),
        ..options.clone()
    };
    let mut plan = Plan::new(program, &options, true);
    plan.refuting = true;
    let mut refutations =
        pursue(&plan, Goal::Refutations, &[], &mut 0, &mut Exploration::default())?.refutations;
    // That an overwritten value cannot be the last is true, but seldom what was asked.
    refutations.sort_by_key(|(_, violation)| violation.axiom == Axiom::Coherence);
    Ok(refutations)
}

/// Runs passes until one learns nothing. What the others find that still holds goes to `result`.
fn pursue(
    plan: &Plan,
    goal: Goal,
    absent: &[ThreadId],
    spent: &mut u64,
    result: &mut Exploration,
) -> Result<Found, Error> {
    let (facts, waits_are_known) = plan.evident_facts();
    let mut knowledge = Knowledge::default();
    knowledge.learn(facts);
    let mut turns = TURNS[0];
    loop {
        let mut found = Pass {
            plan,
            knowledge: &knowledge,
            turns,
            waits_are_known,
            goal,
            spent: *spent,
            absent,
            sharing: Sharing::default(),
        }
        .run();
        *spent += found.work;
        result.findings.append(&mut found.plain_races);
        found.coverage.single_execution = knowledge.locations.is_empty();
        let is_small = found.work < SMALL_PASS * turns as u64;
        match found.halt.take() {
            Some((_, Halt::Error(error))) => return Err(error),
            Some((_, Halt::Restart)) => knowledge.learn(found.facts),
            None if matches!(found.cut, Some(Cut::Loop(_)))
                && (turns < TURNS[1] || turns < TURNS[2] && is_small) =>
            {
                turns *= 4;
                result.findings.extend(found.findings.into_iter().map(|(_, finding)| finding));
                result.witness =
                    result.witness.take().or(found.witness.map(|(_, witness)| witness));
            }
            halt => {
                if let Some((_, Halt::Cut(cut))) = halt {
                    // Ordinary loops pass the first bound.
                    let is_endless = |cut: &Cut| matches!(cut, Cut::Loop(_)) && turns > TURNS[0];
                    found.cut = found.cut.filter(is_endless).or(Some(cut));
                }
                found.halt = halt;
                return Ok(found);
            }
        }
    }
}

/// Runs one more level of a recursion that can be as deep as an execution is long.
#[inline]
fn deeper<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 4 << 20, level)
}
