//! `warpfence calibrate`: a profile of the GPU at hand.

use std::path::PathBuf;

use clap::ValueHint;
use warpfence::device::Card;
use warpfence::report::hardware;

use super::{Console, Failure, Status};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the profile, which `--gpu FILE` reads [default: standard output]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,

    /// Also write every measurement here, as CSV
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    readings: Option<PathBuf>,
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    let calibration = Card::open()?.calibrate()?;
    console.save(args.output.as_deref(), &calibration.profile.to_toml())?;
    if let Some(path) = &args.readings {
        console.save(Some(path), &hardware::readings(&calibration.readings))?;
    }
    Ok(Status::Passed)
}
