//! A real GPU, through a driver that is loaded at run time.
//!
//! Nothing here needs the CUDA toolkit: it writes PTX text, and the driver compiles it.

mod calibrate;
mod driver;
mod kernel;
mod litmus;
mod ptx;
mod samples;
mod trial;

use std::time::Duration;

pub use calibrate::{Calibration, Reading};
pub use driver::Card;
pub use kernel::instrument;
pub use litmus::{Effort, Observations, check_safety, harness};
pub use samples::Samples;
pub use trial::{Judges, Row, Timing, Trial};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no NVIDIA GPU can be used: {0}")]
    NoGpu(String),
    /// The program uses something that cannot be run.
    #[error(transparent)]
    Refused(#[from] crate::program::Error),
    #[error("{0}")]
    Driver(String),
    /// The card is of no further use to this process.
    #[error("the kernel did not end within {0:?}")]
    Stuck(Duration),
}
