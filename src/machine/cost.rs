//! What a program costs: its cycles as placements on the card vary, and where they go.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::time::Instant;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::compile::Code;
use super::engine::{Machine, Setup, mix};
use super::schedule::Build;
use super::timing::{CYCLE, Tick};
use super::{Cause, Cost, Cycles, Failure, Options, Profile, Schedule, Stretch};
use crate::program::{Program, Span};

/// Placements are tried up to this many, or until their work passes `SAMPLING_WORK`.
const MOST_RUNS: u64 = 41;
const SAMPLING_WORK: u64 = 400_000;
/// Machine code has already taken the time of nvcc, and is the figure that users rely on.
const ASSEMBLED_SAMPLING_WORK: u64 = 2_000_000;
/// A run that takes more work than this is taken never to end.
const RUN_WORK: u64 = 2_000_000_000;
const MOST_STRETCHES: usize = 200_000;

/// Takes down what each warp spends its time on.
#[derive(Debug, Default)]
pub(super) struct Recorder {
    /// The slowest warp of each launch, in ascending order.
    slowest: Vec<usize>,
    parts: FxHashMap<(u32, Cause), Tick>,
    stretches: Vec<(usize, u32, Cause, Range<Tick>)>,
    truncated: bool,
}

impl Recorder {
    pub fn record(&mut self, warp: usize, step: u32, cause: Cause, time: Range<Tick>) {
        if self.slowest.binary_search(&warp).is_ok() {
            *self.parts.entry((step, cause)).or_default() += time.end - time.start;
        }
        self.truncated |= self.stretches.len() == MOST_STRETCHES;
        if !self.truncated {
            self.stretches.push((warp, step, cause, time));
        }
    }
}

/// One run's cycles, its slowest warps and its schedule.
type Sample = (u64, Vec<usize>, Schedule);

/// Runs in ascending order of cycles.
fn sample(
    machine: &mut Machine,
    schedules: impl Iterator<Item = Schedule>,
) -> Result<Vec<Sample>, Failure> {
    machine.work_limit = RUN_WORK;
    let (mut samples, mut work) = (Vec::new(), 0);
    for schedule in schedules {
        machine.run(&schedule)?;
        let slowest = machine.slowest.iter().map(|slowest| slowest.warp).collect();
        samples.push((machine.cycles(), slowest, schedule));
        work += machine.work;
        // Without L2 or a race every placement takes the same time.
        if machine.traffic.transactions == 0
            && !machine.has_raced
            && machine.sms.iter().all(|sm| !sm.has_fenced())
        {
            break;
        }
        let enough =
            if machine.code.is_assembled { ASSEMBLED_SAMPLING_WORK } else { SAMPLING_WORK };
        if work > enough && samples.len() % 2 == 1 {
            break;
        }
    }
    samples.sort_by_key(|sample| sample.0);
    Ok(samples)
}

/// Runs the most faithful build. Machine code does not tell shared variables apart and takes masks
/// on trust, so one run of the PTX decides whether the program fails. That run's build also stands
/// in if the machine code does not end.
///
/// `then` gets the machine that made the samples, whose memory a further run need not claim anew.
fn sample_best<T>(
    setup: &Setup,
    then: impl FnOnce(Machine, Vec<Sample>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let build = if setup.optimises() { Build::Optimised } else { Build::AsWritten };
    let estimate = setup.compile(build)?;
    let (mut machine, mut rest) = (Machine::new(setup, &estimate), placements(setup, build));
    let Some(Ok(code)) = setup.machine_code().map(|_| setup.compile(Build::Assembled)) else {
        let samples = sample(&mut machine, rest)?;
        return then(machine, samples);
    };
    let first = sample(&mut machine, rest.next().into_iter())?;
    drop(machine);
    let (mut machine, budget) = (Machine::new(setup, &code), &setup.options.budget);
    // Time must be left to run one sample again and follow it.
    if let Some(end) = budget.deadline {
        machine.budget = budget.within(end.saturating_duration_since(Instant::now()) / 3);
    }
    let Ok(samples) = sample(&mut machine, placements(setup, Build::Assembled)) else {
        drop(machine);
        return then(Machine::new(setup, &estimate), first);
    };
    machine.budget = budget.clone();
    then(machine, samples)
}

fn placements(setup: &Setup, build: Build) -> impl Iterator<Item = Schedule> + use<> {
    let first = setup.options.seed;
    let first = if first == 0 { 0 } else { mix([first]) >> 32 };
    (first..first + MOST_RUNS).map(move |placement| Schedule {
        build,
        placement: Some(placement),
        ..<_>::default()
    })
}

fn percentile(runs: usize, percent: usize) -> usize {
    ((runs - 1) * percent + 50) / 100
}

/// Where half the placements are slow, the middle run alone would be of either kind by chance.
fn middle_of(runs: usize) -> RangeInclusive<usize> {
    percentile(runs, 35)..=percentile(runs, 65)
}

impl Cycles {
    /// Of at least one run, in ascending order.
    pub(crate) fn of(runs: &[u64]) -> Cycles {
        let at = |percent| runs[percentile(runs.len(), percent)];
        let middle = &runs[middle_of(runs.len())];
        let (sum, count) = (middle.iter().sum::<u64>(), middle.len() as u64);
        Cycles { median: (sum + count / 2) / count, p10: at(10), p90: at(90) }
    }
}

fn percentiles(samples: &[Sample]) -> Cycles {
    Cycles::of(&samples.iter().map(|sample| sample.0).collect_vec())
}

/// The cycles alone. One seed gives every program the same placements.
pub fn cycles(program: &Program, profile: &Profile, options: &Options) -> Result<Cycles, Failure> {
    sample_best(&Setup::new(program, profile, options)?, |_, samples| Ok(percentiles(&samples)))
}

/// The cycles and where they go, over placements or under one schedule.
pub fn cost(
    program: &Program,
    profile: &Profile,
    options: &Options,
    schedule: Option<&Schedule>,
) -> Result<Cost, Failure> {
    let setup = Setup::new(program, profile, options)?;
    let Some(given) = schedule else { return sample_best(&setup, follow) };
    let code = setup.compile(given.build)?;
    let mut machine = Machine::new(&setup, &code);
    let samples = sample(&mut machine, std::iter::once(given.clone()))?;
    Ok(Cost { replayed: true, ..follow(machine, samples)? })
}

/// Runs the middle samples again, to see where their time goes.
fn follow(mut machine: Machine, mut samples: Vec<Sample>) -> Result<Cost, Failure> {
    let (program, code) = (machine.program, machine.code);
    let (cycles, runs) = (percentiles(&samples), samples.len() as u32);
    // The parts are a mean over the runs that the median is, and the nearest of those comes last.
    let mut middle = samples.drain(middle_of(samples.len())).collect_vec();
    middle.sort_by_key(|sample| Reverse(sample.0.abs_diff(cycles.median)));
    let (mut parts, followed) = (BTreeMap::<(Span, Cause), Tick>::new(), middle.len() as f64);
    let mut recorder = Recorder::default();
    for (_, slowest, schedule) in middle {
        machine.recorder = Some(Recorder { slowest, ..Recorder::default() });
        machine.run(&schedule)?;
        recorder = machine.recorder.take().unwrap_or_default();
        for (&(step, cause), &ticks) in &recorder.parts {
            *parts.entry((span_of(program, code, step), cause)).or_default() += ticks;
        }
    }
    Ok(Cost {
        cycles,
        parts: parts
            .into_iter()
            .map(|((span, cause), ticks)| (span, cause, in_cycles(ticks) / followed))
            .collect(),
        traffic: machine.traffic,
        timeline_truncated: recorder.truncated,
        timeline: timeline(&machine, recorder),
        outcome: machine.outcome,
        schedule: machine.schedule,
        replayed: false,
        runs,
        of_machine_code: code.is_assembled,
    })
}

fn in_cycles(ticks: Tick) -> f64 {
    ticks as f64 / CYCLE as f64
}

fn span_of(program: &Program, code: &Code, step: u32) -> Span {
    let step = &code.steps[step as usize];
    let instruction = program.bodies[step.body.index()].code.get(step.pc as usize);
    instruction.map_or(Span::default(), |instruction| instruction.origin.in_user_file())
}

/// Warp by warp, with neighbours of one line and cause joined.
fn timeline(machine: &Machine, mut recorder: Recorder) -> Vec<Stretch> {
    recorder.stretches.sort_by_key(|stretch| stretch.0);
    let mut timeline: Vec<Stretch> = Vec::new();
    for (warp, step, cause, time) in recorder.stretches {
        let (warp, span) =
            (machine.layout.leader(warp), span_of(machine.program, machine.code, step));
        let (start, cycles) = (in_cycles(time.start), in_cycles(time.end - time.start));
        let key = (warp, span.file, span.line, cause);
        match timeline.last_mut() {
            Some(last) if (last.warp, last.span.file, last.span.line, last.cause) == key => {
                last.cycles += cycles;
            }
            _ => timeline.push(Stretch { warp, span, cause, start, cycles }),
        }
    }
    timeline
}
