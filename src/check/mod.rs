//! The main verb: a verdict on one program, with its findings, outcomes and costs.

/// Why a program could not be checked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The program is malformed, unsupported or past a limit.
    #[error(transparent)]
    Input(#[from] crate::program::Error),
    /// Two engines disagree, so neither can be trusted on this program.
    #[error("INTERNAL ERROR, a fault in warpfence itself: {0}")]
    Internal(String),
}

/// What a script should make of a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It met its `expect` line or, without one, had no finding.
    Passed,
    /// A finding or an unmet expectation.
    Failed,
    /// Nothing was found, but not everything was covered.
    Incomplete,
}
