//! `warpfence explain`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{ValueEnum, ValueHint};
use itertools::Itertools;
use warpfence::check::{self, Explanation};
use warpfence::report::{Paint, explanation, text};

use super::{Console, Failure, Input, Shared, Status};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// A picture of the first explanation
    Svg,
    /// Graphviz input
    Dot,
    /// A page with every picture
    Html,
}

#[derive(clap::Args)]
pub struct Args {
    /// A .litmus, .cu or .ptx file, or `-` for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// Ask about this outcome, as in `P1:r0 = 1, x = 0`, instead of the file's condition
    #[arg(long)]
    outcome: Option<String>,

    /// Give only the Nth explanation, from 1
    #[arg(long, value_name = "N")]
    only: Option<NonZeroUsize>,

    /// Keep looking after a kernel's first finding
    #[arg(long)]
    all: bool,

    /// How to write it [default: by the extension of the output, or text]
    #[arg(long, value_enum)]
    format: Option<Format>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    #[command(flatten)]
    shared: Shared,
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    let extension = args.output.as_deref().and_then(|path| path.extension()?.to_str());
    let by_extension = extension.and_then(|name| Format::from_str(name, true).ok());
    let format = args.format.or(by_extension).unwrap_or(Format::Text);
    let input = Input::new(&args.file);
    input.protect_from(args.output.as_deref())?;
    let (status, explanations) = match explain(&input, args) {
        Ok(explained) => explained,
        Err(failure) => {
            return Ok(console.file_error(&input.name, &failure, format == Format::Json)?);
        }
    };
    let document = match format {
        Format::Text => explanations.iter().map(explanation::text).join("\n"),
        Format::Json => explanation::json(&input.name, &explanations),
        Format::Svg => explanation::svg(&explanations[0]),
        Format::Dot => explanations.iter().map(explanation::dot).join("\n"),
        Format::Html => explanation::html(&input.name, &explanations),
    };
    console.save(args.output.as_deref(), &document)?;
    Ok(status)
}

/// The status that `check` would give, and at least one explanation.
fn explain(input: &Input, args: &Args) -> Result<(Status, Vec<Explanation>), Failure> {
    let profile = args.shared.profile()?;
    let (mut program, optimised) = input.parse_for(&args.shared, profile.as_ref())?;
    if let Some(outcome) = &args.outcome {
        check::ask_about(&mut program, outcome).map_err(Failure::of(&program))?;
    }
    let compiled = optimised.as_ref().unwrap_or(&program);
    let options = check::Options {
        // Only the timed machine needs the outcomes.
        outcomes: profile.is_some(),
        all: args.all || args.outcome.is_some(),
        ..args.shared.check_options(profile.as_ref(), args.shared.jobs())
    };
    let report =
        check::check_compiled(&program, compiled, &options).map_err(Failure::of(&program))?;
    let mut explanations =
        check::explain(&program, compiled, &report, &options).map_err(Failure::of(&program))?;
    if explanations.is_empty() || report.verdict == check::Verdict::Incomplete {
        let title = text::brief(&input.name, &program, &report, Paint::Plain);
        let steps = vec![format!("The search covered {}.", text::coverage(&program, &report))];
        explanations.push(Explanation { title, steps, ..Explanation::default() });
    }
    if let Some(number) = args.only.map(usize::from) {
        if number > explanations.len() {
            let known = text::count(explanations.len(), "explanation");
            return Err(Failure::new(format!("`--only {number}`: the file has {known}")));
        }
        explanations = vec![explanations.swap_remove(number - 1)];
    }
    Ok((report.verdict.into(), explanations))
}
