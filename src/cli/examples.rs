//! `warpfence examples`: the files that the documentation uses, built into the binary.

use std::io::Write;

use super::options::one_of;
use super::{Console, Failure, Status};

macro_rules! examples {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../docs/examples/", $name)))),*]
    };
}

const EXAMPLES: [(&str, &str); 5] = examples![
    "handoff.litmus",
    "neighbour.litmus",
    "store-buffering.litmus",
    "lost-wakeup.litmus",
    "last-block.cu"
];

#[derive(clap::Args)]
pub struct Args {
    /// The example to print
    #[arg(value_name = "NAME", value_parser = one_of(EXAMPLES))]
    text: Option<&'static str>,
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    if let Some(text) = args.text {
        console.write_all(text.as_bytes())?;
        return Ok(Status::Passed);
    }
    for (name, text) in EXAMPLES {
        let summary = text.lines().find_map(|line| line.strip_prefix("// ")).unwrap_or_default();
        writeln!(console, "{name:<24}{summary}")?;
    }
    Ok(Status::Passed)
}
