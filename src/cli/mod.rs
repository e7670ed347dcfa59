//! Arguments, files, progress and the exit status. Each command has a file of its own.

mod batch;
mod calibrate;
mod check;
mod completions;
mod console;
mod cost;
mod examples;
mod explain;
mod fix;
mod fuzz;
mod input;
mod options;
mod report;
mod run;
mod status;
mod vary;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use console::Console;
use input::{Input, Paths};
use options::{Format, Shared};
use status::{Failure, Status};

const EXIT_STATUSES: &str = "\
Exit status:
  0  every test met its `expect` line or, without one, had no finding
  1  a finding or an unmet expectation
  2  bad input or a missing tool
  3  nothing found, but the search was cut short";

/// Checks GPU synchronisation under NVIDIA's PTX memory model, with cycle costs.
#[derive(Parser)]
#[command(version, after_help = EXIT_STATUSES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Give the verdict, findings and outcomes of each test, with their cycles
    Check(check::Args),
    /// Say why an outcome is allowed or forbidden, in words and as a picture
    Explain(explain::Args),
    /// Find the cheapest fences, barriers, orders and scopes that make a test correct
    Fix(fix::Args),
    /// Run the timed machine alone: the cycles, and where they go
    Cost(cost::Args),
    /// Turn a folder of tests into a page of guarantees
    Report(report::Args),
    /// Vary the orderings of one test, or hold warpfence itself to its properties on random tests
    Fuzz(fuzz::Args),
    /// List the built-in examples, or print one
    Examples(examples::Args),
    /// Run litmus tests and time kernels on a real GPU
    Run(run::Args),
    /// Measure the GPU at hand and write a profile for `--gpu`
    Calibrate(calibrate::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let console = &mut Console::new();
    let result = match Cli::parse().command {
        Command::Check(args) => check::run(&args, console),
        Command::Explain(args) => explain::run(&args, console),
        Command::Report(args) => report::run(&args, console),
        Command::Fix(args) => fix::run(&args, console),
        Command::Fuzz(args) => fuzz::run(&args, console),
        Command::Examples(args) => examples::run(&args, console),
        Command::Run(args) => run::run(&args, console),
        Command::Calibrate(args) => calibrate::run(&args, console),
        Command::Cost(args) => cost::run(&args, console),
        Command::Completions(args) => completions::run(&args, console),
    };
    let flushed = result.and_then(|status| Ok(console.flush().map(|()| status)?));
    flushed.unwrap_or_else(|failure| console.error(&failure)).into()
}
