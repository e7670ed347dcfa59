//! Litmus tests on a card: many instances to a launch, under stress, in shuffled places.

mod accesses;
mod arithmetic;
mod barriers;
mod harness;
mod layout;
mod lower;
mod setting;
mod tuner;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::driver::Shape;
use super::{Card, Error};
use crate::program::{self, Barrier, Budget, FindingKind, Op, Program};
use crate::search::{Exploration, Fault, Waiting};
use harness::{Harness, ROW_HEAD, TABLE_ROWS};
use layout::{ARENA_BYTES, Layout, SECTOR, Status, cannot_run, operations};
use setting::{Arguments, SCRATCH_LINES};
use tuner::{Tuner, Yield};

/// Launches under one setting, each with its own addresses and delays.
const BATCH: u32 = 12;
/// The most distinct outcomes that are listed.
const MOST_OUTCOMES: usize = 1 << 16;

/// How long to run a test.
#[derive(Clone, Debug)]
pub struct Effort {
    pub time: Duration,
    /// Stops sooner, at the end of the batch that reaches this many instances.
    pub runs: Option<u64>,
    /// Seeds the placements and the stress. The card's timing still differs from run to run.
    pub seed: u64,
    /// Its deadline is for the model and the machine; an interrupt stops the card too.
    pub budget: Budget,
}

/// What a card did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observations {
    /// How often each final state over `Program::observed` came about.
    pub counts: BTreeMap<Vec<u64>, u64>,
    /// Every instance that was started: those in `counts` and those counted below.
    pub runs: u64,
    /// Those in `counts` that satisfy an `exists`, or break a claim.
    pub witnesses: u64,
    /// A loop reached its bound.
    pub gave_up: u64,
    pub failed_assertions: u64,
    /// A computed address lay in no variable.
    pub bad_addresses: u64,
    /// The final state failed the test's filter.
    pub filtered: u64,
    /// There were too many distinct outcomes to keep this one.
    pub unlisted: u64,
    /// On the card, without compiling.
    pub time: Duration,
}

/// The PTX that runs a test on a card of this architecture (90 for an H100).
pub fn harness(program: &Program, architecture: u32) -> Result<String, program::Error> {
    Harness { program, layout: &Layout::new(program)?, architecture }.text()
}

/// Refuses a test that could wedge or fault the card, going by the model's search of it.
///
/// A spin is bounded by the harness, but a thread cannot leave a hardware barrier. One that gives
/// up exits, which frees the others only from a barrier that has no count.
pub fn check_safety(program: &Program, model: &Exploration) -> Result<(), program::Error> {
    let layout = Layout::new(program)?;
    let counted = operations(program).any(|op| {
        matches!(op, Op::Barrier(Barrier { count: Some(_), .. }) | Op::LabelledBarrier { .. })
    });
    for finding in &model.findings {
        let what = match &finding.fault {
            Fault::Hang(stuck) if stuck.iter().all(|s| s.waiting == Waiting::Barrier) => {
                "can hang at a barrier"
            }
            Fault::Hang(_) | Fault::Assertion if counted => "may abandon a counted barrier",
            fault if fault.kind() == FindingKind::Undefined => "has undefined behaviour",
            fault if fault.kind() == FindingKind::OutOfBounds => "goes out of bounds",
            _ => continue,
        };
        let span = Some(program.instruction(finding.site).origin.in_user_file());
        return Err(program::Error { span, ..cannot_run(format!("a test that {what}")) });
    }
    if counted && model.coverage.spins {
        return Err(cannot_run("a test with both a spin and a counted barrier"));
    }
    if !model.is_complete() && (layout.alone || layout.cluster_size > 1) {
        return Err(cannot_run("a test with barriers or clusters whose search was cut short"));
    }
    Ok(())
}

impl Card {
    /// Runs a litmus test. `model` is a search of it that did not stop at a finding.
    pub fn run(
        &self,
        program: &Program,
        model: &Exploration,
        effort: &Effort,
    ) -> Result<Observations, Error> {
        let layout = &Layout::new(program)?;
        let harness = Harness { program, layout, architecture: self.architecture };
        let text = harness.text()?;
        check_safety(program, model)?;
        let module = self.compile(&text)?;
        let [prepare, test, tally] = ["prepare", "test", "tally"].map(|name| module.kernel(name));
        let (prepare, test, tally) = (prepare?, test?, tally?);

        let _turn = self.take_turn();
        let (instances, row) =
            (u64::from(layout.most_instances()), ROW_HEAD + program.observed.len());
        let most_blocks = self.multiprocessors.max((layout.clusters + 1) * layout.cluster_size);
        let seats = self.allocate(4 * 1024 * u64::from(most_blocks))?;
        let arena = self.allocate(ARENA_BYTES)?;
        let results = self.allocate(8 * instances * harness.result_words() as u64)?;
        let gates = self.allocate(SECTOR * instances)?;
        let scratch = self.allocate(128 * SCRATCH_LINES)?;
        let table = self.allocate((8 * row * (TABLE_ROWS + 1)) as u64)?;
        let buffers = Arguments {
            seats: seats.address,
            arena: arena.address,
            results: results.address,
            gates: gates.address,
            scratch: scratch.address,
            table: table.address,
            ..Arguments::default()
        };

        let (mut rng, mut tuner) = (Rng::with_seed(effort.seed), Tuner::default());
        let mut seen = Observations::default();
        while seen.runs == 0 || !effort.is_spent(&seen) {
            tuner.step(&mut rng, |setting, rng| {
                let start = Instant::now();
                let seating = setting.seat(program, layout, self.multiprocessors, rng);
                seats.write(&seating.seats)?;
                table.clear()?;
                let each_instance = Shape::linear(seating.instances.div_ceil(128), 128);
                for _ in 0..BATCH {
                    let arguments = setting.arguments(layout, &seating, buffers, rng);
                    let arguments = arguments.named().map(|(_, value)| value.to_le_bytes());
                    prepare.launch(each_instance, &arguments)?;
                    test.launch(Shape::linear(seating.blocks, seating.threads), &arguments)?;
                    tally.launch(each_instance, &arguments)?;
                }
                let (runs, witnesses) = (seen.runs, seen.witnesses);
                seen.absorb(program, &table.read()?);
                let time = start.elapsed();
                seen.time += time;
                Ok::<_, Error>(Yield {
                    witnesses: seen.witnesses - witnesses,
                    runs: seen.runs - runs,
                    time,
                })
            })?;
        }
        Ok(seen)
    }
}

impl Effort {
    fn is_spent(&self, seen: &Observations) -> bool {
        let enough = self.runs.is_some_and(|runs| seen.runs >= runs);
        enough || seen.time >= self.time || self.budget.interrupt.load(Ordering::Relaxed)
    }
}

impl Observations {
    /// Adds the table that `tally` filled.
    fn absorb(&mut self, program: &Program, table: &[u64]) {
        let rows = table.chunks_exact(ROW_HEAD + program.observed.len());
        for (index, row) in rows.enumerate().filter(|(_, row)| row[1] > 0) {
            let (count, status) = (row[1], row[2]);
            let columns = program.observed.iter().zip(&row[ROW_HEAD..]);
            let outcome: Vec<u64> = columns.map(|(column, &raw)| column.ty.extend(raw)).collect();
            let full = self.counts.len() >= MOST_OUTCOMES && !self.counts.contains_key(&outcome);
            self.runs += count;
            let counter = match status {
                _ if index == TABLE_ROWS => &mut self.unlisted,
                _ if status == Status::GaveUp as u64 => &mut self.gave_up,
                _ if status == Status::FailedAssertion as u64 => &mut self.failed_assertions,
                _ if status == Status::BadAddress as u64 => &mut self.bad_addresses,
                _ if program.filter.as_ref().is_some_and(|f| !f.holds(&outcome)) => {
                    &mut self.filtered
                }
                _ if full => &mut self.unlisted,
                _ => {
                    if program.condition.as_ref().is_some_and(|c| c.is_witnessed_by(&outcome)) {
                        self.witnesses += count;
                    }
                    self.counts.entry(outcome).or_default()
                }
            };
            *counter += count;
        }
    }
}
