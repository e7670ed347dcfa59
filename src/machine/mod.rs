//! The timed A100 and H100.

mod constant;
mod profile;
mod result;
#[allow(dead_code)]
mod schedule;

pub use constant::Constant;
pub use profile::{Basis, Figure, Profile};
pub use result::{
    Caches, Cause, Cost, Cycles, Failure, Lack, Mechanism, Options, Reach, Reached, Replay,
    Stretch, Traffic,
};
pub use schedule::Schedule;

use crate::program::Program;
use crate::search::Outcomes;

fn absent<T>() -> Result<T, Failure> {
    Err(Failure::Lacks(Lack::Instruction("any instruction".into()), None))
}

/// The outcomes that the machine reaches. It stops once it has reached all of `wanted`.
pub fn reach(
    _program: &Program,
    _profile: &Profile,
    _options: &Options,
    _wanted: Option<&Outcomes>,
) -> Result<Reach, Lack> {
    Err(Lack::Instruction("any instruction".into()))
}

/// Runs one schedule again, and says which mechanisms were at work.
pub fn replay(_: &Program, _: &Profile, _: &Options, _: &Schedule) -> Replay {
    Replay { outcome: absent(), cycles: 0, mechanisms: Vec::new() }
}

/// The cycles alone.
pub fn cycles(_: &Program, _: &Profile, _: &Options) -> Result<Cycles, Failure> {
    absent()
}

/// The cycles and where they go, over placements or under one schedule.
pub fn cost(_: &Program, _: &Profile, _: &Options, _: Option<&Schedule>) -> Result<Cost, Failure> {
    absent()
}
