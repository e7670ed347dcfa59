//! Finds the executions that a model allows.

mod outcomes;
mod result;

pub use outcomes::Outcomes;
pub use result::{Coverage, Exploration, Fault, Finding, Options, Stop, Stuck, Waiting, Witness};
