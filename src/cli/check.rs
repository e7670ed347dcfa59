//! `warpfence check`.

use std::io::Write;

use itertools::Itertools;
use warpfence::check::{self, Report, Verdict};
use warpfence::machine::Profile;
use warpfence::program::Program;
use warpfence::report::{Sarif, json, text};

use super::{Console, Failure, Input, Paths, Shared, Status, batch};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    /// One object a line, one line a test
    Json,
    /// One SARIF 2.1.0 document, for code scanning
    Sarif,
}

#[derive(clap::Args)]
pub struct Args {
    /// How to print the results
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    /// Decide the condition and the findings without listing outcomes
    #[arg(long)]
    verdict_only: bool,

    /// Keep looking after a kernel's first finding
    #[arg(long)]
    all: bool,

    /// Print one line for a test that passes
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    paths: Paths,

    #[command(flatten)]
    shared: Shared,
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    let profile = args.shared.profile()?;
    let inputs = args.paths.gather();
    let mut sarif = Sarif::default();
    let mut statuses = Vec::new();
    let work = |input: &Input, jobs| check_file(input, args, profile.as_ref(), jobs);
    let status = batch::each(&inputs, &args.shared, console, work, |console, input, checked| {
        let (name, paint) = (&input.name, console.paint);
        match (&checked, args.format) {
            (Ok((program, report)), Format::Json) => json::check(console, name, program, report)?,
            (Ok((program, report)), Format::Sarif) => sarif.add(program, report),
            (Ok((program, report)), _) if args.quiet && report.verdict == Verdict::Passed => {
                writeln!(console, "{}", text::brief(name, program, report, paint))?;
            }
            (Ok((program, report)), _) => {
                text::check(console, name, program, report, paint)?;
                console.write_all(if inputs.len() > 1 { b"\n" } else { b"" })?;
            }
            (Err(failure), Format::Sarif) => sarif.add_error(&failure.error, &failure.sources),
            (Err(_), _) => {}
        }
        let status = match checked {
            Ok((_, report)) => report.verdict.into(),
            Err(failure) => console.file_error(name, &failure, args.format == Format::Json)?,
        };
        statuses.push(status);
        Ok(status)
    })?;
    match args.format {
        Format::Sarif => console.write_all(sarif.finish().as_bytes())?,
        Format::Text if inputs.len() != 1 => summarise(console, &inputs, &statuses)?,
        _ => {}
    }
    Ok(status)
}

fn check_file(
    input: &Input,
    args: &Args,
    profile: Option<&Profile>,
    jobs: usize,
) -> Result<(Program, Report), Failure> {
    let outcomes = !args.verdict_only && args.format != Format::Sarif;
    let (program, optimised) = input.parse_for(&args.shared, profile.filter(|_| outcomes))?;
    let options =
        check::Options { outcomes, all: args.all, ..args.shared.check_options(profile, jobs) };
    let report = check::check_compiled(&program, optimised.as_ref().unwrap_or(&program), &options)
        .map_err(Failure::of(&program))?;
    Ok((program, report))
}

/// Names the files that did not pass, and counts them all.
fn summarise(console: &mut Console, inputs: &[Input], statuses: &[Status]) -> std::io::Result<()> {
    let word = |status| match status {
        Status::Passed => "passed",
        Status::Failed => "failed",
        Status::Incomplete => "incomplete",
        _ => "not checked",
    };
    for (input, &status) in inputs.iter().zip(statuses).filter(|(_, it)| **it != Status::Passed) {
        writeln!(console, "{}: {}", word(status), input.name)?;
    }
    let unstarted = std::iter::repeat_n("not started", inputs.len() - statuses.len());
    let words = statuses.iter().copied().sorted().map(word).chain(unstarted);
    let counts = words.dedup_with_count().map(|(number, word)| format!(", {number} {word}"));
    writeln!(console, "{}{}", text::count(inputs.len(), "test"), counts.format(""))
}
