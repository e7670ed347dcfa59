//! What a card did, beside what the model allows and what the timed machine does.

use std::collections::{BTreeMap, BTreeSet};

use super::{Card, Effort, Error, Observations, Samples};
use crate::machine::{self, Cycles, Profile};
use crate::model::Model;
use crate::program::{Program, Warps};
use crate::search::{self, Fault};
use crate::syntax::Runnable;

/// Allowed outcomes that the card never showed are listed if there are at most this many in all.
const MOST_UNSEEN: usize = 64;

/// What to hold the card against.
#[derive(Clone, Copy, Debug)]
pub struct Judges<'a> {
    pub model: Model,
    pub machine: Option<&'a Profile>,
}

/// An answer is `None` if its search was cut short, or if the machine was not or cannot be asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub values: Vec<u64>,
    pub count: u64,
    /// It satisfies the `exists`, or breaks the claim.
    pub witnesses: bool,
    pub allowed: Option<bool>,
    pub reached: Option<bool>,
}

/// A litmus test, run on a card and judged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trial {
    pub observations: Observations,
    pub rows: Vec<Row>,
    /// Whether the model has a witness of the condition.
    pub allowed: Option<bool>,
    /// Whether the machine reaches one.
    pub reached: Option<bool>,
    /// Runs that the model rules out: by their outcome, a failed assertion or a bad address.
    pub forbidden: u64,
    /// Whether the model could judge every run.
    pub complete: bool,
}

impl Trial {
    pub fn judge(
        program: &Program,
        observations: Observations,
        model: &search::Exploration,
        reach: Option<&machine::Reach>,
    ) -> Trial {
        let listed = model.is_complete() && !model.outcomes_truncated;
        let allowed: BTreeSet<_> = model.outcomes.iter().collect();
        let answer = |found: bool, complete: bool| (found || complete).then_some(found);
        let witnesses =
            |values: &[u64]| program.condition.as_ref().is_some_and(|c| c.is_witnessed_by(values));
        let unseen =
            allowed.iter().filter(|_| allowed.len() <= MOST_UNSEEN).map(|values| (values, &0));
        let counts: BTreeMap<_, _> = unseen.chain(&observations.counts).collect();
        let rows = counts.into_iter().map(|(values, &count)| Row {
            values: values.clone(),
            count,
            witnesses: witnesses(values),
            allowed: answer(allowed.contains(values), listed),
            reached: reach.and_then(|reach| answer(reach.find(values).is_some(), reach.complete)),
        });
        let rows: Vec<Row> = rows.collect();

        let mut forbidden =
            rows.iter().filter(|row| row.allowed == Some(false)).map(|row| row.count).sum();
        if model.is_complete() {
            let may_fail = model.findings.iter().any(|finding| finding.fault == Fault::Assertion);
            forbidden +=
                observations.bad_addresses + u64::from(!may_fail) * observations.failed_assertions;
        }
        let reached = reach.and_then(|reach| {
            answer(reach.outcomes.iter().any(|outcome| witnesses(&outcome.values)), reach.complete)
        });
        let asked = program.condition.is_some();
        Trial {
            allowed: answer(model.witness.is_some(), model.is_complete()).filter(|_| asked),
            reached: reached.filter(|_| asked),
            complete: listed && observations.unlisted == 0,
            observations,
            rows,
            forbidden,
        }
    }
}

/// A kernel's cycles on a card and on the timed machine.
#[derive(Clone, Debug)]
pub struct Timing {
    pub measured: Samples,
    /// `None` if there is no machine, or it lacks something that the kernel uses.
    pub predicted: Option<Cycles>,
}

impl Timing {
    /// How far the prediction is above the measurement, as a fraction of it.
    pub fn error(&self) -> Option<f64> {
        let measured = self.measured.cycles().median.max(1) as f64;
        self.predicted.as_ref().map(|predicted| predicted.median as f64 / measured - 1.0)
    }
}

fn machine_options(effort: &Effort) -> machine::Options {
    machine::Options { seed: effort.seed, budget: effort.budget.clone(), ..Default::default() }
}

impl Card {
    /// Searches a litmus test, runs it, and compares. The card's lanes are independent, and the
    /// harness keeps every access as written, so the model and the machine are asked likewise.
    pub fn try_test(
        &self,
        program: &Program,
        judges: Judges,
        effort: &Effort,
    ) -> Result<Trial, Error> {
        super::harness(program, self.architecture)?;
        let (model, budget) = (judges.model, effort.budget.clone());
        let options =
            search::Options { model, budget, warps: Warps::Independent, ..Default::default() };
        let model = search::explore(program, &options)?;
        let options = machine::Options { compiler: false, ..machine_options(effort) };
        let reach = judges.machine.and_then(|profile| {
            machine::reach(program, profile, &options, Some(&model.outcomes)).ok()
        });
        Ok(Trial::judge(program, self.run(program, &model, effort)?, &model, reach.as_ref()))
    }

    /// Times a kernel, unless it hangs, faults or fails an assertion on the machine.
    pub fn try_kernel(
        &self,
        program: &Program,
        runnable: &Runnable,
        judges: Judges,
        effort: &Effort,
    ) -> Result<Timing, Error> {
        let predicted = match judges
            .machine
            .map(|profile| machine::cycles(program, profile, &machine_options(effort)))
        {
            Some(Ok(cycles)) => Some(cycles),
            None | Some(Err(machine::Failure::Lacks(..) | machine::Failure::Cut(_))) => None,
            Some(Err(failure)) => {
                let span =
                    failure.site().map(|site| program.instruction(site).origin.in_user_file());
                let message = format!("{failure}, so the kernel is not run on a card");
                return Err(crate::program::Error { message, span }.into());
            }
        };
        Ok(Timing { measured: self.time(program, runnable)?, predicted })
    }
}
