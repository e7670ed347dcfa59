//! What must be true of warpfence on every test.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use itertools::Itertools;

use super::{Behaviour, BruteForce, Litmus, Refusal};
use crate::machine::{self, Profile};
use crate::model::Model;
use crate::program::{Budget, Cut, FindingKind, Program};
use crate::search::{self, Exploration, Options};
use crate::syntax;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Property {
    /// Under each model, the search finds the outcomes, races and hangs that brute force finds.
    BruteForce,
    /// It decides the same without its reductions, and without listing outcomes.
    Reductions,
    /// It loses nothing when it must learn what threads share, as it does for a kernel.
    Kernel,
    /// A loop with a fixed count means the same as its turns written out.
    Loops,
    /// It decides the same for any order of threads, any names and any number of workers.
    Invariance,
    /// The timed machine reaches only outcomes that `ptx` allows and, without a race, only its hangs.
    Machine,
    /// What `sc` allows, `ptx` allows.
    Interleavings,
    /// Under `ptx`, a stronger order, a wider scope or a further fence adds nothing.
    Monotonicity,
    /// Printing a test and parsing it again changes nothing.
    RoundTrip,
    /// The test means the same in CUDA's words as in PTX's.
    Dialects,
}

/// A property that a test lacks.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {detail}", property.name())]
pub struct Failure {
    pub property: Property,
    pub detail: String,
}

/// Why a trial ended before its property was seen to hold.
enum Halt {
    Failed(String),
    /// The test is too large for the property, or has something that it does not cover.
    Skipped,
}

type Checked<T = ()> = Result<T, Halt>;

impl Property {
    pub const ALL: [Property; 10] = [
        Property::BruteForce,
        Property::Reductions,
        Property::Kernel,
        Property::Loops,
        Property::Invariance,
        Property::Machine,
        Property::Interleavings,
        Property::Monotonicity,
        Property::RoundTrip,
        Property::Dialects,
    ];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Property::BruteForce => "brute-force",
            Property::Reductions => "reductions",
            Property::Kernel => "kernel",
            Property::Loops => "loops",
            Property::Invariance => "invariance",
            Property::Interleavings => "interleavings",
            Property::Monotonicity => "monotonicity",
            Property::RoundTrip => "round-trip",
            Property::Machine => "machine",
            Property::Dialects => "dialects",
        }
    }

    /// Whether the property was seen to hold; `false` if it does not cover the test.
    pub fn check(self, test: &Litmus) -> Result<bool, Failure> {
        Trial::new(test, Some(&Profile::h100()), Budget::default()).check(self)
    }
}

/// One test, with the searches that its properties share.
pub(super) struct Trial<'a> {
    test: &'a Litmus,
    gpu: Option<&'a Profile>,
    budget: Budget,
    program: OnceCell<Program>,
    explored: [OnceCell<Exploration>; Model::ALL.len()],
    dice: usize,
}

/// The most graphs that brute force may look at for one model.
const BRUTE_FORCE_LIMIT: u64 = 3_000;
/// The most effort for one search, so that no rare large test holds up a run.
const SEARCH_LIMIT: u64 = 20_000;
/// Effort leaves the solver out, so a test has a time limit too, far above what any should take.
const TIME_LIMIT: Duration = Duration::from_secs(10);

impl<'a> Trial<'a> {
    pub fn new(test: &'a Litmus, gpu: Option<&'a Profile>, budget: Budget) -> Self {
        let (dice, budget) = (test.dice(), budget.within(TIME_LIMIT));
        Trial { test, gpu, budget, program: OnceCell::new(), explored: Default::default(), dice }
    }

    /// As [`Property::check`]. A panic is a failure.
    pub fn check(&self, property: Property) -> Result<bool, Failure> {
        let checked = catch_unwind(AssertUnwindSafe(|| match property {
            Property::BruteForce => self.brute_force(),
            Property::Reductions => self.reductions(),
            Property::Kernel => self.kernel(),
            Property::Loops => self.loops(),
            Property::Invariance => self.invariance(),
            Property::Interleavings => self.interleavings(),
            Property::Monotonicity => self.monotonicity(),
            Property::RoundTrip => self.round_trip(),
            Property::Machine => self.machine(),
            Property::Dialects => self.dialects(),
        }));
        match checked.unwrap_or_else(|_| Err(Halt::Failed("a panic".into()))) {
            Ok(()) => Ok(true),
            Err(Halt::Skipped) => Ok(false),
            Err(Halt::Failed(detail)) => Err(Failure { property, detail }),
        }
    }

    fn program(&self) -> Checked<&Program> {
        cached(&self.program, || parsed(self.test))
    }

    pub fn options(&self, model: Model) -> Options {
        Options {
            model,
            effort: Some(SEARCH_LIMIT),
            budget: self.budget.clone(),
            ..Options::default()
        }
    }

    fn explored(&self, model: Model) -> Checked<&Exploration> {
        cached(&self.explored[model as usize], || explore(self.program()?, &self.options(model)))
    }

    /// The model for a property that takes only one. Half the time it is `ptx`.
    fn some_model(&self) -> Model {
        Model::ALL.get(self.dice % 6).copied().unwrap_or(Model::Ptx)
    }

    fn brute_force(&self) -> Checked {
        let program = self.program()?;
        for model in Model::ALL {
            let oracle = BruteForce { limit: BRUTE_FORCE_LIMIT, ..BruteForce::new(model) };
            let expected = oracle.behaviour(program).map_err(|_: Refusal| Halt::Skipped)?;
            let found = self.explored(model)?;
            let sides = [&format!("the search under {}", model.name()), "brute force"];
            same(program, sides, [&found.into(), &expected])?;
            if expected.witnesses(program) != found.witness.is_some() {
                return Err(Halt::Failed(format!(
                    "{} decides the condition against its outcomes",
                    sides[0]
                )));
            }
        }
        Ok(())
    }

    fn reductions(&self) -> Checked {
        let (program, model) = (self.program()?, self.some_model());
        let full = self.explored(model)?;
        let name = format!("the search under {}", model.name());
        let plain = explore(program, &Options { reductions: false, ..self.options(model) })?;
        same(program, [&name, "the one without reductions"], [&full.into(), &(&plain).into()])?;
        // The test's own condition is seldom met, so ask for an outcome as well.
        let outcome = full.outcomes.iter().nth(self.dice / 6 % full.outcomes.len().max(1));
        let met =
            outcome.map(|outcome| parsed(&self.test.asking(program, &outcome))).transpose()?;
        let questions =
            met.iter().map(|met| (met, true)).chain([(program, full.witness.is_some())]);
        for (asked, witnessed) in questions {
            let quick = explore(asked, &Options { outcomes: false, ..self.options(model) })?;
            let findings = Behaviour { outcomes: BTreeSet::new(), ..full.into() };
            same(
                program,
                [&name, "the one that lists no outcomes"],
                [&findings, &(&quick).into()],
            )?;
            if quick.witness.is_some() != witnessed {
                let text = asked.condition.as_ref().map_or("", |condition| &condition.text);
                return Err(Halt::Failed(format!(
                    "{name} is wrong about {text} when it lists no outcomes"
                )));
            }
        }
        Ok(())
    }

    fn kernel(&self) -> Checked {
        let (mut program, model) = (self.program()?.clone(), self.some_model());
        // Nothing is read off the text of a launch that has a name.
        program.launches[0].kernel = "kernel".into();
        let learnt = explore(&program, &self.options(model))?;
        let name = format!("the search under {}", model.name());
        within(
            &program,
            [&name, "the one that takes it for a kernel"],
            [&self.explored(model)?.into(), &(&learnt).into()],
        )
    }

    fn loops(&self) -> Checked {
        let [looped, unrolled] = self.test.repeated(self.dice / 6).ok_or(Halt::Skipped)?;
        let options = self.options(self.some_model());
        let behaviour = |test| Ok(Behaviour::from(&explore(&parsed(test)?, &options)?));
        let name = format!("under {}, the test with a loop{looped:?}", options.model.name());
        same(
            self.program()?,
            [&name, "its unrolling"],
            [&behaviour(&looped)?, &behaviour(&unrolled)?],
        )
    }

    fn invariance(&self) -> Checked {
        let (program, model) = (self.program()?, self.some_model());
        let name = format!("the search under {}", model.name());
        let original = self.explored(model)?;
        let (shuffled, names) = self.test.shuffled(self.dice / 6);
        let other = parsed(&shuffled)?;
        let mut found = Behaviour::from(&explore(&other, &self.options(model))?);
        let column_of = |name: &String| {
            let (_, renamed) = names.iter().find(|(old, _)| old == name)?;
            other.observed.iter().position(|column| column.name == *renamed)
        };
        let columns = program
            .observed
            .iter()
            .map(|column| column_of(&column.name).unwrap_or(0))
            .collect_vec();
        found.outcomes =
            found.outcomes.iter().map(|o| columns.iter().map(|&c| o[c]).collect()).collect();
        same(
            program,
            [&name, "the one with threads and names shuffled"],
            [&original.into(), &found],
        )?;

        let shared = explore(program, &Options { jobs: 3, effort: None, ..self.options(model) })?;
        same(
            program,
            [&name, "the one with three workers"],
            [&original.into(), &(&shared).into()],
        )?;
        let shown = |found: &Exploration| {
            let findings =
                found.findings.iter().map(|f| (f.fault.clone(), f.site, f.other)).collect_vec();
            (findings, found.witness.as_ref().map(|witness| witness.outcome.clone()))
        };
        if shown(original) != shown(&shared) {
            return Err(Halt::Failed(format!("{name} shows other witnesses with three workers")));
        }
        Ok(())
    }

    fn machine(&self) -> Checked {
        let (program, allowed) = (self.program()?, self.explored(Model::Ptx)?);
        let options = machine::Options {
            seed: self.dice as u64,
            budget: self.budget.clone(),
            ..Default::default()
        };
        let reach = machine::reach(program, self.gpu.ok_or(Halt::Skipped)?, &options, None)
            .map_err(|_| Halt::Skipped)?;
        // A racing poll can hit a stale line in L1 for ever, where the model takes it to be fair.
        let fair = !Behaviour::from(allowed).races;
        let reached = Behaviour {
            outcomes: reach.outcomes.into_iter().map(|reached| reached.values).collect(),
            races: false,
            hangs: fair
                && reach
                    .failures
                    .iter()
                    .any(|(failure, _)| matches!(failure, machine::Failure::Hang(_))),
        };
        within(program, ["the machine", "ptx"], [&reached, &allowed.into()])
    }

    fn dialects(&self) -> Checked {
        let text = self.test.in_cuda().ok_or(Halt::Skipped)?;
        let found = explore(&reparsed(&text)?, &self.options(Model::Ptx))?;
        // `__syncthreads()` promises more than `bar.sync`, and a test may break the promise.
        if found.findings.iter().any(|finding| finding.fault.kind() == FindingKind::Undefined) {
            return Err(Halt::Skipped);
        }
        let name = format!("its CUDA form\n{text}");
        same(
            self.program()?,
            ["the test", &name],
            [&self.explored(Model::Ptx)?.into(), &(&found).into()],
        )
    }

    fn interleavings(&self) -> Checked {
        let [sc, ptx] = [self.explored(Model::Sc)?.into(), self.explored(Model::Ptx)?.into()];
        within(self.program()?, ["sc", "ptx"], [&sc, &ptx])
    }

    fn monotonicity(&self) -> Checked {
        let stronger = self.test.strengthened(self.dice).ok_or(Halt::Skipped)?;
        let found = explore(&parsed(&stronger)?, &self.options(Model::Ptx))?;
        let name = format!("the stronger test{stronger:?}");
        within(
            self.program()?,
            [&name, "this one"],
            [&(&found).into(), &self.explored(Model::Ptx)?.into()],
        )
    }

    fn round_trip(&self) -> Checked {
        let program = self.program()?;
        let text = syntax::print(program);
        let again = reparsed(&text)?;
        if syntax::print(&again) != text {
            return Err(Halt::Failed(format!("the printed form prints differently\n{text}")));
        }
        let found = explore(&again, &self.options(self.some_model()))?;
        let original = self.explored(self.some_model())?;
        same(program, ["the test", "its printed form"], [&original.into(), &(&found).into()])
    }
}

fn cached<T>(cell: &OnceCell<T>, compute: impl FnOnce() -> Checked<T>) -> Checked<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => compute().map(|value| cell.get_or_init(|| value)),
    }
}

fn parsed(test: &Litmus) -> Checked<Program> {
    test.program().map_err(|error| Halt::Failed(format!("the test does not parse: {error}")))
}

fn reparsed(text: &str) -> Checked<Program> {
    let parsed = syntax::parse("printed.litmus", text, &Default::default());
    parsed.map_err(|error| Halt::Failed(format!("{error}, in the printed form\n{text}")))
}

fn explore(program: &Program, options: &Options) -> Checked<Exploration> {
    let found =
        search::explore(program, options).map_err(|error| Halt::Failed(error.to_string()))?;
    match found.cut {
        None => Ok(found),
        Some(Cut::Timeout | Cut::Interrupted | Cut::Effort) => Err(Halt::Skipped),
        Some(cut) => Err(Halt::Failed(format!(
            "the search under {} is cut short: {cut:?}",
            options.model.name()
        ))),
    }
}

fn within(program: &Program, names: [&str; 2], [inner, outer]: [&Behaviour; 2]) -> Checked {
    match inner.beyond(outer, program) {
        Some(extra) => {
            Err(Halt::Failed(format!("{} has {extra}, and {} has not", names[0], names[1])))
        }
        None => Ok(()),
    }
}

fn same(program: &Program, [a, b]: [&str; 2], [left, right]: [&Behaviour; 2]) -> Checked {
    within(program, [a, b], [left, right]).and(within(program, [b, a], [right, left]))
}
