//! What a program costs: its cycles as placements on the card vary, and where they go.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::compile::Code;
use super::engine::{Machine, Setup, mix};
use super::recorder::Recorder;
use super::schedule::Build;
use super::timing::{CYCLE, Tick};
use super::{Cause, Cost, Cycles, Failure, Options, Profile, Schedule, Stretch};
use crate::program::{Cut, Program, Span};

/// Placements are tried up to this many, or until their work passes `SAMPLING_WORK`.
const MOST_RUNS: u64 = 41;
const SAMPLING_WORK: u64 = 400_000;
/// Machine code has already taken the time of nvcc, and is the figure that users rely on.
const ASSEMBLED_SAMPLING_WORK: u64 = 2_000_000;
/// A run that takes more work than this is taken never to end.
const RUN_WORK: u64 = 2_000_000_000;
/// So is machine code that takes this many times the work of its PTX. Long division comes nearest.
const MOST_EXPANSION: u64 = 200;

/// One run's cycles, its slowest warps and its schedule.
type Sample = (u64, Vec<usize>, Schedule);

/// Runs in ascending order of cycles.
fn sample(
    machine: &mut Machine,
    schedules: impl Iterator<Item = Schedule>,
    work_limit: u64,
) -> Result<Vec<Sample>, Failure> {
    machine.work_limit = work_limit;
    let (mut samples, mut work) = (Vec::new(), 0);
    for schedule in schedules {
        // A long program gets one run, and that is then on record.
        machine.recorder.take_if(|_| !samples.is_empty());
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

/// Machine code does not tell shared variables apart and takes masks on trust, so one run of the PTX
/// decides whether the program fails. A long one is made in haste, and again only if that fails.
///
/// Gives the work that a run of the machine code may take.
fn look_for_faults(setup: &Setup, code: &Code, build: Build) -> Result<u64, Failure> {
    let (hasty, mut machine) = (setup.timing.hasty(), Machine::new(setup, code));
    let schedule = placements(setup, build).next().unwrap_or_default();
    machine.work_limit = SAMPLING_WORK;
    match machine.run(&schedule) {
        Err(Failure::Cut(Cut::Loop(_))) => {
            (machine.work_limit, machine.timing) = (RUN_WORK, &hasty)
        }
        ended => return ended.map(|()| SAMPLING_WORK + MOST_EXPANSION * machine.work),
    }
    machine.run(&schedule).or_else(|_| {
        machine.timing = &setup.timing;
        machine.run(&schedule)
    })?;
    Ok(RUN_WORK)
}

/// Runs the most faithful build that does not fail.
///
/// `then` gets the machine that made the samples, whose memory a further run need not claim anew.
fn sample_best<T>(
    setup: &Setup,
    recorder: Option<Recorder>,
    then: impl FnOnce(Machine, Vec<Sample>) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let build = if setup.optimises() { Build::Optimised } else { Build::AsWritten };
    let estimate = setup.compile(build)?;
    if let Some(Ok(code)) = setup.machine_code().map(|_| setup.compile(Build::Assembled)) {
        let work_limit = look_for_faults(setup, &estimate, build)?;
        let mut machine = Machine::new(setup, &code);
        machine.recorder = recorder.clone();
        if let Ok(samples) = sample(&mut machine, placements(setup, Build::Assembled), work_limit) {
            return then(machine, samples);
        }
    }
    let mut machine = Machine::new(setup, &estimate);
    machine.recorder = recorder;
    let samples = sample(&mut machine, placements(setup, build), RUN_WORK)?;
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
    let setup = Setup::new(program, profile, options)?;
    sample_best(&setup, None, |_, samples| Ok(percentiles(&samples)))
}

/// The cycles and where they go, over placements or under one schedule.
pub fn cost(
    program: &Program,
    profile: &Profile,
    options: &Options,
    schedule: Option<&Schedule>,
) -> Result<Cost, Failure> {
    let setup = Setup::new(program, profile, options)?;
    let Some(given) = schedule else {
        return sample_best(&setup, Some(Recorder::default()), follow);
    };
    let code = setup.compile(given.build)?;
    let mut machine = Machine::new(&setup, &code);
    machine.recorder = Some(Recorder::default());
    let samples = sample(&mut machine, std::iter::once(given.clone()), RUN_WORK)?;
    Ok(Cost { replayed: true, ..follow(machine, samples)? })
}

/// Sees where the middle samples' time goes, by running them again unless they are on record.
fn follow(mut machine: Machine, mut samples: Vec<Sample>) -> Result<Cost, Failure> {
    let (program, code) = (machine.program, machine.code);
    let (cycles, runs) = (percentiles(&samples), samples.len() as u32);
    // The parts are a mean over the runs that the median is, and the nearest of those comes last.
    let mut middle = samples.drain(middle_of(samples.len())).collect_vec();
    middle.sort_by_key(|sample| Reverse(sample.0.abs_diff(cycles.median)));
    let (mut parts, followed) = (BTreeMap::<(Span, Cause), Tick>::new(), middle.len() as f64);
    let mut recorder = Recorder::default();
    for (_, slowest, schedule) in middle {
        if !machine.recorder.as_ref().is_some_and(Recorder::is_whole) {
            machine.recorder = Some(Recorder::following(slowest.clone()));
            machine.run(&schedule)?;
        }
        recorder = machine.recorder.take().unwrap_or_default();
        for ((step, cause), ticks) in recorder.parts(&slowest) {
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
        timeline_truncated: recorder.is_timeline_truncated(),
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
fn timeline(machine: &Machine, recorder: Recorder) -> Vec<Stretch> {
    let mut timeline: Vec<Stretch> = Vec::new();
    for (warp, step, cause, time) in recorder.into_timeline() {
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
