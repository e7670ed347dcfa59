//! How bad a finding is: whether plain interleaving is enough to get a wrong value from it.

use super::Options;
use super::verdict::is_fault;
use crate::model::Model;
use crate::program::{Cut, Error, FindingKind, Program};
use crate::search::{self, Exploration, Stop};

/// What it takes for a finding to do harm. Harm is a failed assertion, a hang, any other finding
/// but a race, a broken claim, or the outcome that an `exists` asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grade {
    /// Some interleaving of the threads goes wrong, so no fence helps.
    Interleaving,
    /// Every interleaving is right, and the model allows more than interleavings.
    WeakOrdering,
    /// The accesses race, and nothing that the program states is ever broken.
    NoWrongValue,
}

impl Grade {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Grade::Interleaving => "interleaving",
            Grade::WeakOrdering => "weak-ordering",
            Grade::NoWrongValue => "no-wrong-value",
        }
    }

    /// The grade in words.
    pub fn describe(self) -> &'static str {
        match self {
            Grade::Interleaving => "wrong under plain interleaving",
            Grade::WeakOrdering => "wrong only under weak ordering",
            Grade::NoWrongValue => "a race with no wrong value: no assertion or claim fails",
        }
    }
}

/// The work that one further search may do. It is no time limit, so that grades are repeatable.
const SHORT_EFFORT: u64 = 300_000;

/// A short search that looks for harm and not for races. It is skipped, as if it had been cut
/// short, where even one execution would be too much work.
pub(super) fn short_search(
    program: &Program,
    options: &Options,
    model: Model,
    stop: Stop,
) -> Result<Exploration, Error> {
    let lengths = program.thread_ids().map(|thread| program.body_of(thread).code.len() as u64);
    if lengths.sum::<u64>() > SHORT_EFFORT {
        return Ok(Exploration { cut: Some(Cut::Effort), ..Exploration::default() });
    }
    let short =
        search::Options { races: false, effort: Some(SHORT_EFFORT), ..options.search(program) };
    search::explore(program, &search::Options { model, stop, jobs: 1, ..short })
}

/// Whether some execution does harm, if the search could tell.
fn does_harm(exploration: &Exploration) -> Option<bool> {
    let found = exploration.witness.is_some() || harms(exploration).next().is_some();
    (found || exploration.is_complete()).then_some(found)
}

fn harms(exploration: &Exploration) -> impl Iterator<Item = &search::Finding> {
    let findings = exploration.findings.iter();
    findings.filter(|finding| !finding.waived && finding.fault.kind() != FindingKind::Race)
}

/// The results of the further searches.
#[derive(Default)]
pub(super) struct Grader {
    /// The search under plain interleaving, if one was needed.
    interleaved: Option<Exploration>,
    /// Races share a grade: a search cannot tell which of them caused a wrong value.
    of_races: Option<Grade>,
}

impl Grader {
    pub fn new(
        program: &Program,
        found: &Exploration,
        claim_broken: bool,
        options: &Options,
    ) -> Result<Self, Error> {
        let races = is_fault(program, FindingKind::Race)
            && found.findings.iter().any(|f| !f.waived && f.fault.kind() == FindingKind::Race);
        let mut kinds: Vec<_> = harms(found).map(|finding| finding.fault.kind()).collect();
        kinds.extend(claim_broken.then_some(FindingKind::Condition));
        if !options.grade || !races && kinds.is_empty() {
            return Ok(Grader::default());
        }
        if does_harm(found) == Some(false) {
            return Ok(Grader { interleaved: None, of_races: Some(Grade::NoWrongValue) });
        }
        let search = |model, stop| short_search(program, options, model, stop);
        let stop = match kinds.len() {
            0 => Stop::AtFirst,
            1 => Stop::AtKinds(kinds),
            _ => Stop::Never,
        };
        let interleaved = search(Model::Sc, stop)?;
        let weak_harm = || match does_harm(found) {
            None => search(options.model, Stop::AtFirst).map(|further| does_harm(&further)),
            known => Ok(known),
        };
        let of_races = match does_harm(&interleaved).filter(|_| races) {
            Some(true) => Some(Grade::Interleaving),
            Some(false) => weak_harm()?
                .map(|harm| if harm { Grade::WeakOrdering } else { Grade::NoWrongValue }),
            None => None,
        };
        Ok(Grader { interleaved: Some(interleaved), of_races })
    }

    pub fn of_races(&self) -> Option<Grade> {
        self.of_races
    }

    /// The grade of a harm, and its twin under plain interleaving, which is easier to follow.
    pub fn of<'a, T>(
        &'a self,
        twin: impl FnOnce(&'a Exploration) -> Option<&'a T>,
    ) -> (Option<Grade>, Option<&'a T>) {
        let Some(interleaved) = &self.interleaved else { return (None, None) };
        match twin(interleaved) {
            Some(twin) => (Some(Grade::Interleaving), Some(twin)),
            None => (interleaved.is_complete().then_some(Grade::WeakOrdering), None),
        }
    }
}
