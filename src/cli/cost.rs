//! `warpfence cost`.

use std::io::Write;
use std::panic::resume_unwind;
use std::path::PathBuf;

use clap::ValueHint;
use warpfence::machine::{self, Caches, Profile, Schedule};
use warpfence::program::{Cut, Error, Program, Site};
use warpfence::report::cost::{self, Column};

use super::options::one_of;
use super::{Console, Failure, Format, Input, Paths, Shared, Status, batch};

#[derive(clap::Args)]
pub struct Args {
    /// How to print the results
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// Where global memory lies at the start: in every L1, in L2, or in no cache
    #[arg(long, default_value = "l2",
        value_parser = one_of([("l1", Caches::L1), ("l2", Caches::L2), ("dram", Caches::Dram)]))]
    caches: Caches,

    /// A second card, named as for --gpu [default: a100 beside h100, h100 beside any other]
    #[arg(long, value_name = "GPU")]
    beside: Option<String>,

    /// Run this one schedule, as `check` printed it, and show its outcome
    #[arg(long)]
    schedule: Option<Schedule>,

    /// Write every warp's time on the first card to a file that ui.perfetto.dev opens
    #[arg(long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    timeline: Option<PathBuf>,

    #[command(flatten)]
    paths: Paths,

    #[command(flatten)]
    shared: Shared,
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    let profiles = profiles(args)?;
    let inputs = args.paths.gather();
    if args.timeline.is_some() && inputs.len() != 1 {
        return Err(Failure::new("`--timeline` is for one file at a time"));
    }
    inputs.iter().try_for_each(|input| input.protect_from(args.timeline.as_deref()))?;
    let work = |input: &Input, workers| cost_of(input, args, &profiles, workers);
    batch::each(&inputs, &args.shared, console, work, |console, input, result| {
        let (name, paint, json) = (&input.name, console.paint, args.format == Format::Json);
        let (program, columns) = match result {
            Ok(costed) => costed,
            Err(failure) => return Ok(console.file_error(name, &failure, json)?),
        };
        if json {
            cost::json(console, name, &program, &columns)?;
        } else {
            cost::text(console, name, &program, &columns, paint)?;
            console.write_all(if inputs.len() > 1 { b"\n" } else { b"" })?;
        }
        if let (Some(path), Ok(first)) = (&args.timeline, &columns[0].cost) {
            console.save(Some(path), &cost::timeline(&program, &profiles[0], first))?;
            if first.timeline_truncated {
                writeln!(anstream::stderr(), "note: the timeline holds only the start of the run")?;
            }
        }
        Ok(Status::Passed)
    })
}

/// The card that `--gpu` names, and then the one beside it.
fn profiles(args: &Args) -> Result<Vec<Profile>, Failure> {
    let first = args.shared.profile()?;
    let first = first.ok_or_else(|| Failure::new("`cost` needs a card, and `--gpu` is `none`"))?;
    let usual = match args.shared.gpu.as_str() {
        // A schedule's delays are made for one card.
        _ if args.schedule.is_some() => "none",
        "h100" => "a100",
        _ => "h100",
    };
    let mut beside = args.shared.clone();
    beside.gpu = args.beside.clone().unwrap_or(usual.into());
    Ok([first].into_iter().chain(beside.profile()?).collect())
}

fn cost_of<'a>(
    input: &Input,
    args: &Args,
    profiles: &'a [Profile],
    workers: usize,
) -> Result<(Program, Vec<Column<'a>>), Failure> {
    let program = if args.shared.no_compiler {
        input.parse(&args.shared)?
    } else {
        let parsed = input.assemble(&args.shared)?;
        parsed.optimised.unwrap_or(parsed.program)
    };
    let options = args.shared.check_options(None, 1).machine(&program);
    let options = machine::Options { caches: args.caches, ..options };
    let column = |profile| Column {
        profile,
        cost: machine::cost(&program, profile, &options, args.schedule.as_ref()),
    };
    let columns = std::thread::scope(|scope| {
        let beside = profiles.get(1);
        let started = beside.filter(|_| workers > 1).and_then(|it| {
            let worker = std::thread::Builder::new().stack_size(batch::STACK_BYTES);
            worker.spawn_scoped(scope, move || column(it)).ok()
        });
        let first = column(&profiles[0]);
        if let Err(failure) = &first.cost {
            return Err(refusal(&program, first.profile, failure));
        }
        let ended = started.map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)));
        Ok([first].into_iter().chain(ended.or_else(|| beside.map(column))).collect())
    })?;
    Ok((program, columns))
}

fn refusal(program: &Program, profile: &Profile, failure: &machine::Failure) -> Failure {
    let (status, advice) = match *failure {
        machine::Failure::Lacks(..) => (Status::BadInput, String::new()),
        machine::Failure::Cut(Cut::Timeout) => {
            (Status::Incomplete, "; `--timeout` gives it longer".into())
        }
        machine::Failure::Cut(Cut::Loop(_)) => {
            (Status::Incomplete, ", as a loop seems endless; `warpfence check` may say why".into())
        }
        machine::Failure::Cut(_) => (Status::Incomplete, String::new()),
        _ => {
            let crowding = crowding(program, profile, failure);
            (Status::Failed, crowding.unwrap_or("; `warpfence check` says why".into()))
        }
    };
    let message = format!("no cost on the {}: {failure}{advice}", profile.label());
    let code = |site: Site| program.body_of(site.thread).code.get(site.pc as usize);
    let span = failure.site().and_then(code).map(|instruction| instruction.origin.in_user_file());
    Failure { status, ..Failure::at(Error { message, span }, program.sources.clone()) }
}

/// The likely cause of a hang in a launch that does not fit the card.
fn crowding(program: &Program, profile: &Profile, failure: &machine::Failure) -> Option<String> {
    let machine::Failure::Hang(site) = failure else { return None };
    let launch = usize::from(program.thread(site.thread).launch);
    let (blocks, resident) =
        (program.launches[launch].blocks(), profile.resident_blocks(program, launch));
    (blocks > resident).then(|| {
        format!("; it holds {resident} of the {blocks} blocks at once, so one may wait for a block that cannot start")
    })
}
