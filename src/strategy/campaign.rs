//! Runs over many numbered tests. A run that finishes gives the same result for any number of workers.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;

use super::property::Trial;
use super::{Behaviour, Failure, Litmus, Property, Shape, Shrink, numbered};
use crate::machine::Profile;
use crate::model::Model;
use crate::program::{Budget, Program};
use crate::search;

/// Which tests to draw. The work is spread over the current rayon pool.
#[derive(Clone, Debug)]
pub struct Campaign {
    pub shape: Shape,
    pub seed: u64,
    /// The numbers of the tests; a shard is a range with a step.
    pub numbers: std::iter::StepBy<std::ops::Range<u64>>,
    pub budget: Budget,
    /// The timed machine to hold to the model.
    pub gpu: Option<Profile>,
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub tests: u64,
    /// On how many tests each property was seen to hold. It does not cover the rest.
    pub held: BTreeMap<Property, u64>,
    /// Shrunk, and at most [`Campaign::MOST_FAILURES`].
    pub failures: Vec<(Litmus, Failure)>,
}

/// A test that tells two models apart. If an outcome does so, the condition asks for it.
#[derive(Clone, Debug)]
pub struct Difference {
    pub test: Litmus,
    /// The model that has more.
    pub wider: Model,
    /// In words, what only that model has.
    pub extra: String,
}

const BATCH: usize = 256;

impl Campaign {
    /// A run stops when it has this many.
    pub const MOST_FAILURES: usize = 5;

    /// The first `count` tests of the default shape.
    pub fn new(seed: u64, count: u64) -> Self {
        Campaign {
            shape: Shape::default(),
            seed,
            numbers: (0..count).step_by(1),
            budget: Budget::default(),
            gpu: Some(Profile::h100()),
        }
    }

    /// What `work` gives for each test, in order, until the budget is spent.
    fn map<T: Send>(&self, work: impl Fn(Litmus) -> T + Sync) -> impl Iterator<Item = T> {
        let mut numbers = self.numbers.clone();
        let batches = std::iter::from_fn(move || {
            let batch = numbers.by_ref().take(BATCH).collect_vec();
            let one = |number| {
                self.budget
                    .spent()
                    .is_none()
                    .then(|| work(numbered(&self.shape, self.seed, number)))
            };
            let results: Vec<T> = batch.into_par_iter().filter_map(one).collect();
            (!results.is_empty()).then_some(results)
        });
        batches.flatten()
    }

    fn trial<'a>(&'a self, test: &'a Litmus) -> Trial<'a> {
        Trial::new(test, self.gpu.as_ref(), self.budget.clone())
    }

    /// Holds warpfence to the properties. `progress` hears of each test.
    pub fn check(&self, properties: &[Property], mut progress: impl FnMut()) -> Tally {
        let mut tally =
            Tally { held: properties.iter().map(|&p| (p, 0)).collect(), ..Tally::default() };
        let results = self.map(|test| {
            let trial = self.trial(&test);
            let results = properties.iter().map(|&property| trial.check(property)).collect_vec();
            (test, results)
        });
        for (test, results) in results {
            tally.tests += 1;
            for (property, _) in
                properties.iter().zip(&results).filter(|(_, result)| **result == Ok(true))
            {
                *tally.held.entry(*property).or_default() += 1;
            }
            if let Some(failure) = results.into_iter().find_map(Result::err) {
                let fails = |test: &Litmus| self.trial(test).check(failure.property).err();
                let smallest = test.minimised(|test| fails(test).is_some());
                let reduced = fails(&smallest);
                tally.failures.push((smallest, reduced.unwrap_or(failure)));
            }
            progress();
            if tally.failures.len() == Self::MOST_FAILURES {
                break;
            }
        }
        tally
    }

    /// The tests as files, each with a condition worth asking and what `model` says of it.
    pub fn files(&self, model: Model) -> impl Iterator<Item = (String, String)> {
        self.map(move |test| {
            let test = self.sharpened(&test, model).unwrap_or(test);
            let mut text = test.to_string();
            if let Some((program, found)) = self.behaviour(&test, model) {
                let verdict = if found.witnesses(&program) { "allowed" } else { "forbidden" };
                let line = format!(
                    "\n// litmus: expect {verdict}{}\n",
                    if found.hangs { " hang" } else { "" }
                );
                text = text.replacen('\n', &line, 1);
            }
            (format!("{}.litmus", test.name), text)
        })
    }

    /// Asks for an outcome that no interleaving gives, but that the test would have if nothing
    /// ordered it. Such an outcome is allowed or forbidden by the test's own orders and fences.
    fn sharpened(&self, test: &Litmus, model: Model) -> Option<Litmus> {
        let (program, loose) = self.behaviour(&test.unordered(), model)?;
        let (_, strict) = self.behaviour(test, Model::Sc)?;
        let mut choices = loose.outcomes.difference(&strict.outcomes).collect_vec();
        if choices.is_empty() {
            choices = strict.outcomes.iter().collect();
        } else if loose.witnesses(&program) && !strict.witnesses(&program) {
            return None;
        }
        Some(test.asking(&program, choices[test.dice().checked_rem(choices.len())?]))
    }

    /// The smallest tests on which two models differ: one for each mix of instructions.
    pub fn differences(&self, models: [Model; 2], mut progress: impl FnMut()) -> Vec<Difference> {
        let found = self.map(|test| {
            self.difference(&test, models)?;
            let smallest = test.minimised(|test| self.difference(test, models).is_some());
            self.difference(&smallest, models)
        });
        let keyed = found.inspect(|_| progress()).flatten().map(|found| (found.test.mix(), found));
        let sorted = keyed.unique_by(|(mix, _)| mix.clone()).sorted_by_key(|(mix, _)| mix.len());
        sorted.map(|(_, found)| found).collect()
    }

    fn difference(&self, test: &Litmus, [a, b]: [Model; 2]) -> Option<Difference> {
        let ((program, left), (_, right)) = (self.behaviour(test, a)?, self.behaviour(test, b)?);
        [(a, &left, &right), (b, &right, &left)].into_iter().find_map(|(wider, more, fewer)| {
            let extra = more.beyond(fewer, &program)?;
            let outcome = more.outcomes.difference(&fewer.outcomes).next();
            Some(Difference {
                test: outcome.map_or(test.clone(), |o| test.asking(&program, o)),
                wider,
                extra,
            })
        })
    }

    fn behaviour(&self, test: &Litmus, model: Model) -> Option<(Program, Behaviour)> {
        let program = test.program().ok()?;
        let options = self.trial(test).options(model);
        let found = search::explore(&program, &options).ok().filter(|found| found.is_complete())?;
        Some((program, Behaviour::from(&found)))
    }
}
