//! Which outcomes the machine reaches.
//!
//! The search starts from a run with no delays. From each run that is new to it, it tries every way
//! to reverse one race: a later start, a stall, a longer stay in the queue, a line that is in L1
//! from the start. It goes breadth first, so schedules are short and their delays small. A few
//! random delays then look for what that missed. It is a search and no proof: what it does not
//! reach may have a schedule that it did not try.

use std::collections::{BTreeMap, VecDeque};
use std::mem::discriminant;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::compile::Code;
use super::engine::{Machine, Setup, mix};
use super::schedule::{Build, Nudge};
use super::timing::CYCLE;
use super::trace::Trace;
use super::{Failure, Lack, Options, Profile, Reach, Reached, Replay, Schedule};
use crate::program::Program;
use crate::search::Outcomes;

/// The work of all runs of one build together, in steps weighted by their lanes.
const SEARCH_WORK: u64 = 150_000;
/// The work of the first run of a build, which is always tried.
const FIRST_RUN_WORK: u64 = 20_000_000;
/// The accesses of a run that the search and a replay look at.
const SEARCH_ACCESSES: usize = 2048;
const REPLAY_ACCESSES: usize = 1 << 18;
/// How many runs with one signature are followed up. They differ in their timing.
const RUNS_PER_SIGNATURE: u8 = 2;
const RANDOM_RUNS: u64 = 16;

struct Search<'a> {
    setup: &'a Setup<'a>,
    wanted: Option<&'a Outcomes>,
    found: BTreeMap<Vec<u64>, Reached>,
    /// How many of `wanted` have been reached.
    settled: usize,
    reach: Reach,
}

/// The outcomes that the machine reaches. It stops once it has reached all of `wanted`.
///
/// The result depends only on the arguments, unless the budget runs out.
pub fn reach(
    program: &Program,
    profile: &Profile,
    options: &Options,
    wanted: Option<&Outcomes>,
) -> Result<Reach, Lack> {
    let search = || {
        let setup = Setup::new(program, profile, options)?;
        let reach = Reach { complete: true, ..Reach::default() };
        let mut search =
            Search { setup: &setup, wanted, found: BTreeMap::new(), settled: 0, reach };
        let optimised = setup.optimises().then(|| setup.compile(Build::Optimised)).transpose()?;
        search.explore(&setup.compile(Build::AsWritten)?, Build::AsWritten, true)?;
        if let Some(code) = &optimised {
            // Code whose accesses are as written can only make the quiet run cheaper.
            search.explore(code, Build::Optimised, !code.rewrites.is_empty())?;
        }
        let complete = search.reach.complete || search.has_all();
        Ok(Reach { outcomes: search.found.into_values().collect(), complete, ..search.reach })
    };
    search().map_err(|failure| match failure {
        Failure::Lacks(lack, _) => lack,
        _ => Lack::Size,
    })
}

impl Search<'_> {
    fn has_all(&self) -> bool {
        self.wanted.is_some_and(|wanted| self.settled == wanted.len())
    }

    fn explore(&mut self, code: &Code, build: Build, widely: bool) -> Result<(), Failure> {
        let mut machine = Machine::new(self.setup, code);
        (machine.trace, machine.work_limit) = (Some(Trace::new(SEARCH_ACCESSES)), FIRST_RUN_WORK);
        let quiet = Schedule { build, ..Schedule::default() };
        let mut queue = VecDeque::from([(quiet.clone(), None)]);
        let outlast_fence = (self.setup.timing.fence_system / CYCLE) as u32;
        let mut tried = FxHashSet::default();
        let mut signatures = FxHashMap::<u64, u8>::default();
        let (mut work, mut random_runs) = (0, 0);
        // A delay comes with the signature of the run that it is meant to change.
        while let Some((schedule, attempt)) = queue.pop_front() {
            let ending = machine.run(&schedule);
            work += machine.work;
            let outcome = ending.is_ok().then(|| mix(machine.outcome.iter().copied()));
            self.record(&machine, ending)?;
            let Some(trace) = machine.trace.as_mut().filter(|_| widely && !self.has_all()) else {
                break;
            };
            let signature = trace.summarise() ^ outcome.unwrap_or(0);
            if let Some((nudge, _)) = attempt.filter(|&(_, before)| before == signature) {
                // The delay held up the rival too, through a fence that they share.
                queue.push_back((schedule.with(nudge, outlast_fence), None));
            }
            let seen = signatures.entry(signature).or_default();
            if *seen < RUNS_PER_SIGNATURE {
                *seen += 1;
                trace.reversals(|nudge, cycles| {
                    if tried.insert(schedule.hash_with(nudge, cycles)) {
                        let delays = matches!(nudge, Nudge::Start { .. } | Nudge::Stall(_));
                        queue.push_back((
                            schedule.with(nudge, cycles),
                            delays.then_some((nudge, signature)),
                        ));
                    }
                });
            }
            if queue.is_empty() && !tried.is_empty() && random_runs < RANDOM_RUNS {
                random_runs += 1;
                queue.push_back((self.random(&quiet, trace, random_runs), None));
            }
            self.reach.complete &= !trace.overflowed;
            machine.work_limit = SEARCH_WORK;
            let spent =
                work + machine.work > SEARCH_WORK || self.setup.options.budget.spent().is_some();
            if spent {
                self.reach.complete &= queue.is_empty();
                break;
            }
        }
        Ok(())
    }

    fn random(&self, quiet: &Schedule, trace: &Trace, run: u64) -> Schedule {
        let draw = |part: u64| mix([self.setup.options.seed, run, part]);
        (0..2 + run % 4).fold(quiet.clone(), |schedule, part| {
            // From a few cycles to several fences, evenly in magnitude.
            let cycles = (draw(part) >> 52) >> (draw(part + 8) % 8);
            let nudge = trace.any_delay(draw(part + 16));
            nudge.map_or(schedule.clone(), |nudge| schedule.with(nudge, cycles as u32 + 1))
        })
    }

    fn record(&mut self, machine: &Machine, ending: Result<(), Failure>) -> Result<(), Failure> {
        self.reach.runs += 1;
        let (values, schedule) = (&machine.outcome, &machine.schedule);
        match ending {
            Err(lack @ Failure::Lacks(..)) => return Err(lack),
            Err(Failure::Cut(_)) => self.reach.complete = false,
            Err(failure) => {
                let failures = &mut self.reach.failures;
                if failures.iter().all(|known| discriminant(&known.0) != discriminant(&failure)) {
                    failures.push((failure, schedule.clone()));
                }
            }
            Ok(()) if self.setup.program.filter.as_ref().is_some_and(|f| !f.holds(values)) => {}
            Ok(()) => match self.found.get_mut(values) {
                Some(known) if known.cycles <= machine.cycles() => {}
                Some(known) => {
                    (known.cycles, known.schedule) = (machine.cycles(), schedule.clone())
                }
                None => {
                    self.settled +=
                        usize::from(self.wanted.is_some_and(|w| w.row_of(values).is_some()));
                    let reached = Reached {
                        values: values.clone(),
                        cycles: machine.cycles(),
                        schedule: schedule.clone(),
                        by_compiler: schedule.build != Build::AsWritten,
                    };
                    self.found.insert(values.clone(), reached);
                }
            },
        }
        Ok(())
    }
}

/// Runs one schedule again, and says which mechanisms were at work.
pub fn replay(
    program: &Program,
    profile: &Profile,
    options: &Options,
    schedule: &Schedule,
) -> Replay {
    let run = || {
        let setup = Setup::new(program, profile, options)?;
        let code = setup.compile(schedule.build)?;
        let mut machine = Machine::new(&setup, &code);
        (machine.trace, machine.work_limit) = (Some(Trace::new(REPLAY_ACCESSES)), FIRST_RUN_WORK);
        let outcome = machine.run(schedule).map(|()| machine.outcome.clone());
        let mut trace = machine.trace.take().unwrap_or_default();
        trace.summarise();
        let mechanisms = trace.mechanisms().into_iter().chain(code.rewrites.iter().copied());
        let mechanisms = mechanisms.unique_by(|mechanism| {
            let sites = mechanism.sites().map(|site| (program.thread(site.thread).body, site.pc));
            (discriminant(mechanism), sites)
        });
        Ok(Replay { outcome, cycles: machine.cycles(), mechanisms: mechanisms.collect() })
    };
    run().unwrap_or_else(|failure| Replay {
        outcome: Err(failure),
        cycles: 0,
        mechanisms: Vec::new(),
    })
}
