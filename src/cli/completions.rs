//! `warpfence completions`.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Console, Failure, Status};

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    // The generator panics when a write fails, so it gets a writer that cannot.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "warpfence", &mut script);
    console.write_all(&script)?;
    Ok(Status::Passed)
}
