//! What a program can do, in the form in which two engines are compared.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::program::{FindingKind, Program};
use crate::search::Exploration;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Behaviour {
    /// Final states over `Program::observed`.
    pub outcomes: BTreeSet<Vec<u64>>,
    pub races: bool,
    pub hangs: bool,
}

impl From<&Exploration> for Behaviour {
    fn from(found: &Exploration) -> Self {
        let has = |kind| found.findings.iter().any(|finding| finding.fault.kind() == kind);
        Behaviour {
            outcomes: found.outcomes.iter().collect(),
            races: has(FindingKind::Race),
            hangs: has(FindingKind::Hang),
        }
    }
}

impl Behaviour {
    /// Whether an outcome meets the program's `exists`, or breaks its claim.
    pub fn witnesses(&self, program: &Program) -> bool {
        let condition = program.condition.as_ref();
        condition.is_some_and(|c| self.outcomes.iter().any(|outcome| c.is_witnessed_by(outcome)))
    }

    /// In words, something that this has and the other lacks.
    pub fn beyond(&self, other: &Behaviour, program: &Program) -> Option<String> {
        if let Some(outcome) = self.outcomes.difference(&other.outcomes).next() {
            let columns = program.observed.iter().zip(outcome);
            let mut values = columns
                .map(|(column, &value)| format!("{}={}", column.name, column.ty.show(value)));
            return Some(format!("the outcome {}", values.join(" ")));
        }
        let findings =
            [(self.races && !other.races, "a race"), (self.hangs && !other.hangs, "a hang")];
        findings.into_iter().find(|&(extra, _)| extra).map(|(_, name)| name.into())
    }
}
