//! `warpfence run`: litmus tests and kernels on a real GPU.

use std::io::Write;
use std::time::Duration;

use warpfence::device::{self, Card, Effort, Judges, Timing, Trial};
use warpfence::program::Program;
use warpfence::report::hardware::{self, Subject};

use super::options::seconds;
use super::{Console, Failure, Format, Input, Paths, Shared, Status, batch};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,

    /// Time on the card for each litmus test [default: 1, or no limit with --runs]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    seconds: Option<Duration>,

    /// Stop each litmus test after about this many instances
    #[arg(long, value_name = "N")]
    runs: Option<u64>,

    /// Print the PTX that would run on this architecture (90 for an H100); needs no GPU
    #[arg(long, value_name = "SM", value_parser = clap::value_parser!(u32).range(70..))]
    emit_ptx: Option<u32>,

    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    shared: Shared,
}

enum Measured {
    Test(Trial),
    Kernel(Timing),
}

impl From<device::Error> for Failure {
    fn from(error: device::Error) -> Self {
        Failure::new(error.to_string())
    }
}

fn failure(input: &Input, program: &Program, error: device::Error) -> Failure {
    match error {
        device::Error::Refused(error) if error.span.is_some() => Failure::of(program)(error),
        other => Failure::new(format!("{}: {other}", input.name)),
    }
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    let (shared, inputs) = (&args.shared, args.paths.gather());
    if let Some(architecture) = args.emit_ptx {
        return emit_ptx(&inputs, shared, architecture, console);
    }
    let (profile, card) = (shared.profile()?, Card::open()?);
    let judges = Judges { model: shared.model, machine: profile.as_ref() };
    let unlimited = args.runs.map(|_| Duration::MAX);
    let time = args.seconds.or(unlimited).unwrap_or(Duration::from_secs(1));
    let work = |input: &Input, _| {
        let parsed = input.assemble(shared)?;
        let effort = Effort { time, runs: args.runs, seed: shared.seed, budget: shared.budget() };
        let program = parsed.compiled();
        let measured = match &parsed.runnable {
            Some(runnable) => {
                card.try_kernel(program, runnable, judges, &effort).map(Measured::Kernel)
            }
            None => card.try_test(program, judges, &effort).map(Measured::Test),
        };
        let measured = measured.map_err(|error| failure(input, program, error))?;
        Ok((parsed, measured))
    };
    let json = args.format == Format::Json;
    batch::each(&inputs, shared, console, work, |console, input, result| {
        let (parsed, measured) = match result {
            Ok(result) => result,
            Err(failure) => return Ok(console.file_error(&input.name, &failure, json)?),
        };
        let (file, program) = (&input.name, parsed.compiled());
        let subject = Subject { file, program, device: &card.name, machine: judges.machine };
        match &measured {
            Measured::Test(trial) if json => hardware::trial_json(console, subject, trial),
            Measured::Test(trial) => hardware::trial_text(console, subject, trial),
            Measured::Kernel(timing) if json => hardware::timing_json(console, subject, timing),
            Measured::Kernel(timing) => hardware::timing_text(console, subject, timing),
        }?;
        Ok(match measured {
            Measured::Test(trial) if trial.forbidden > 0 => Status::Failed,
            Measured::Test(trial) if !trial.complete => Status::Incomplete,
            _ => Status::Passed,
        })
    })
}

fn emit_ptx(
    inputs: &[Input],
    shared: &Shared,
    architecture: u32,
    console: &mut Console,
) -> Result<Status, Failure> {
    let [input] = inputs else { return Err(Failure::new("`--emit-ptx` takes one file")) };
    let parsed = input.load(shared)?;
    let text = match &parsed.runnable {
        Some(runnable) => device::instrument(parsed.compiled(), runnable),
        None => device::harness(&parsed.program, architecture),
    };
    let text = text.map_err(|error| failure(input, parsed.compiled(), error.into()))?;
    console.write_all(text.as_bytes())?;
    Ok(Status::Passed)
}
