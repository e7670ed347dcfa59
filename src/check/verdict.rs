//! When a test passes, and how far a search must go to know.

use crate::program::{Dialect, Error, Expectation, FindingKind, Program, Quantifier};
use crate::search::Stop;

use super::Finding;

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

impl Verdict {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Passed => "passed",
            Verdict::Failed => "failed",
            Verdict::Incomplete => "incomplete",
        }
    }
}

fn is_kernel(program: &Program) -> bool {
    matches!(program.dialect, Dialect::PtxModule | Dialect::CudaSource)
}

/// Whether findings of this kind are faults. PTX defines what a race does; CUDA does not.
pub(super) fn is_fault(program: &Program, kind: FindingKind) -> bool {
    kind != FindingKind::Race || program.dialect != Dialect::PtxLitmus
}

fn expects(program: &Program, kind: FindingKind) -> bool {
    program.expectations.contains(&Expectation::Finding(kind))
}

fn expects_a_finding(program: &Program) -> bool {
    FindingKind::ALL.into_iter().any(|kind| expects(program, kind))
}

/// Refuses an expectation that nothing in the file could meet.
pub(super) fn validate(program: &Program) -> Result<(), Error> {
    let quantifier = program.condition.as_ref().map(|condition| condition.quantifier);
    let unanswerable = |expectation: &&Expectation| match expectation {
        Expectation::Allowed | Expectation::Forbidden => quantifier.is_none(),
        _ => false,
    };
    match program.expectations.iter().find(unanswerable) {
        Some(word) => Err(Error::new(format!(
            "`expect {}` needs a condition: `exists`, `~exists` or `forall`",
            word.name()
        ))),
        None => Ok(()),
    }
}

/// A kernel is searched until its verdict is settled, and a litmus test to the end.
pub(super) fn stop(program: &Program, all: bool) -> Stop {
    let claim_waived = program.waivers.iter().any(|waiver| waiver.kind == FindingKind::Condition);
    if all || claim_waived || !is_kernel(program) {
        return Stop::Never;
    }
    if program.expectations.iter().all(|&word| word == Expectation::Ok) {
        return Stop::AtFirst;
    }
    let awaited = program.expectations.iter().map(|word| match *word {
        Expectation::Finding(kind) => Some(kind),
        Expectation::Allowed => Some(FindingKind::Condition),
        Expectation::Ok | Expectation::Forbidden => None,
    });
    let awaited = awaited.collect::<Option<_>>().filter(|_| expects_a_finding(program));
    awaited.map_or(Stop::Never, Stop::AtKinds)
}

/// What the search established.
pub(super) struct Facts<'a> {
    pub program: &'a Program,
    /// Those that are not waived.
    pub findings: &'a [Finding],
    /// Whether the condition has a witness, if that is known.
    pub decided: Option<bool>,
    pub complete: bool,
}

impl Facts<'_> {
    /// Whether there is such a finding, if that is known.
    fn has(&self, wanted: impl Fn(FindingKind) -> bool) -> Option<bool> {
        let found = self.findings.iter().any(|finding| wanted(finding.kind));
        (found || self.complete).then_some(found)
    }

    fn meets(&self, expectation: Expectation) -> Option<bool> {
        let program = self.program;
        let asks = program.condition.as_ref().is_none_or(|c| c.quantifier == Quantifier::Exists);
        match expectation {
            Expectation::Ok => {
                self.has(|kind| is_fault(program, kind) && !expects(program, kind)).map(|any| !any)
            }
            Expectation::Allowed => self.decided,
            Expectation::Forbidden => self.decided.map(|witnessed| !witnessed),
            Expectation::Finding(FindingKind::Condition) if asks => Some(false),
            Expectation::Finding(wanted) => self.has(|kind| kind == wanted),
        }
    }

    pub fn expectations(&self) -> Vec<(Expectation, Option<bool>)> {
        self.program.expectations.iter().map(|&word| (word, self.meets(word))).collect()
    }

    pub fn verdict(&self) -> Verdict {
        let program = self.program;
        // The search of a kernel that is known to be faulty ends at the fault, so whether it meets
        // a hang on the way must not matter.
        let may_hang =
            expects(program, FindingKind::Hang) || is_kernel(program) && expects_a_finding(program);
        let hangs = self.has(|kind| kind == FindingKind::Hang) == Some(true);
        let words = match program.expectations.as_slice() {
            [] => &[Expectation::Ok],
            words => words,
        };
        let any = |answer| words.iter().any(|&word| self.meets(word) == answer);
        if any(Some(false)) || hangs && !may_hang {
            Verdict::Failed
        } else if any(None) {
            Verdict::Incomplete
        } else {
            Verdict::Passed
        }
    }
}
