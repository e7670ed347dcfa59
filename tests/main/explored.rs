//! Shorthand for tests that search a program given as text.

use warpfence::program::{FindingKind, Program};
use warpfence::search::Exploration;
use warpfence::syntax;

pub fn parse(text: &str) -> Program {
    let parsed = syntax::parse("test.litmus", text, &syntax::Options::default());
    parsed.unwrap_or_else(|failure| panic!("{:?} in\n{text}", failure.error))
}

pub fn has(result: &Exploration, kind: FindingKind) -> bool {
    result.findings.iter().any(|finding| finding.fault.kind() == kind)
}
