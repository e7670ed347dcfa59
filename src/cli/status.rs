//! Exit statuses, and the failures that end a command or one file of a batch.

use std::io;
use std::process::ExitCode;

use warpfence::check::Verdict;
use warpfence::program::{Error, Program, SourceFile};

/// How a run ended. A batch ends with the greatest status of its files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    #[default]
    Passed,
    /// Nothing was found, but a search was cut short.
    Incomplete,
    /// A finding or an unmet expectation.
    Failed,
    /// Bad input or a missing tool.
    BadInput,
    /// Two of our engines disagree.
    Internal,
    /// Nobody reads the output any more.
    ClosedPipe,
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        ExitCode::from(match status {
            Status::Passed => 0,
            Status::Failed => 1,
            Status::BadInput => 2,
            Status::Incomplete => 3,
            Status::Internal => 4,
            // What a shell shows for a process that SIGPIPE ended.
            Status::ClosedPipe => 141,
        })
    }
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Passed => Status::Passed,
            Verdict::Failed => Status::Failed,
            Verdict::Incomplete => Status::Incomplete,
        }
    }
}

/// An error, with the files that its span points into.
#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    pub sources: Vec<SourceFile>,
    pub status: Status,
}

impl Failure {
    /// Bad input or a missing tool, with no place in any file.
    pub fn new(message: impl Into<String>) -> Self {
        Failure::at(Error::new(message), Vec::new())
    }

    pub fn at(error: Error, sources: Vec<SourceFile>) -> Self {
        Failure { error, sources, status: Status::BadInput }
    }

    /// For `map_err`, on work done with a program that has been parsed.
    pub fn of<E: Into<warpfence::check::Error>>(program: &Program) -> impl FnOnce(E) -> Failure {
        |error| match error.into() {
            warpfence::check::Error::Input(error) => Failure::at(error, program.sources.clone()),
            internal => Failure {
                status: Status::Internal,
                ..Failure::at(Error::new(internal.to_string()), program.sources.clone())
            },
        }
    }
}

/// An error in writing the output.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let closed = error.kind() == io::ErrorKind::BrokenPipe;
        let status = if closed { Status::ClosedPipe } else { Status::BadInput };
        Failure { status, ..Failure::new(format!("cannot write the output: {error}")) }
    }
}
