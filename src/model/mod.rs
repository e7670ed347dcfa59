//! The PTX memory model (ISA chapter 8) on petgraph event graphs.
//!
//! It is written to be read beside the ISA, with no search state and no caching. Where the ISA is
//! silent it errs towards allowing an execution. `docs/model.md` lists the readings.

mod axioms;
mod completion;
mod execution;
mod reading;
mod relation;
mod relations;

pub use axioms::{Axiom, Step, Violation};
pub use execution::{Action, Edge, Event, EventId, Execution, Footprint, Lockstep};
pub use reading::Model;
pub use relation::Relation;
pub use relations::Relations;
