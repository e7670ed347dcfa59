//! Which outcomes the timed machine reaches, and the check that `ptx` allows each of them.

use itertools::Itertools;

use super::{Error, Options};
use crate::machine::{self, Failure, Lack, Profile, Reached, Schedule};
use crate::model::Model;
use crate::program::{FindingKind, Program};
use crate::search::{self, Exploration};

/// What the timed machine does with a program.
#[derive(Clone, Debug, Default)]
pub struct Timed {
    /// The card, as it must be named beside a figure.
    pub gpu: String,
    /// Whether the card itself was measured.
    pub measured: bool,
    /// The listed outcomes that it reaches, by ascending row of `Report::outcomes`.
    pub reached: Vec<(usize, Reached)>,
    /// Outcomes that the source does not have, and that optimisation adds.
    pub added_by_compiler: Vec<Reached>,
    /// Failed assertions and hangs that it met.
    pub failures: Vec<(Failure, Schedule)>,
    /// A run that hangs although the search found no hang: the model takes plain loads to be fair.
    pub added_hang: Option<Schedule>,
    /// Whether an outcome that is not in `reached` is out of its reach.
    pub complete: bool,
    /// The feature whose absence kept it from running.
    pub lack: Option<Lack>,
}

impl Timed {
    /// A schedule under which the machine meets a finding of this kind.
    pub fn failure_of(&self, kind: FindingKind) -> Option<&Schedule> {
        schedule_of(&self.failures, kind)
    }

    pub(super) fn new(
        [program, compiled]: [&Program; 2],
        found: &Exploration,
        profile: &Profile,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut timed =
            Timed { gpu: profile.label(), measured: profile.measured, ..Timed::default() };
        // A failed assertion or a hang is no outcome, so reaching every outcome is no reason to stop.
        let may_fail = (found.findings.iter())
            .any(|it| matches!(it.fault.kind(), FindingKind::Assertion | FindingKind::Hang));
        let may_fail = may_fail && found.is_complete();
        if found.outcomes.is_empty() && !may_fail {
            return Ok(timed);
        }
        let wanted = Some(&found.outcomes).filter(|_| !may_fail);
        let reach = match machine::reach(compiled, profile, &options.machine(program), wanted) {
            Ok(reach) => reach,
            Err(lack) => return Ok(Timed { lack: Some(lack), ..timed }),
        };
        let mut unlisted = Vec::new();
        for reached in reach.outcomes {
            match found.outcomes.row_of(&reached.values) {
                Some(row) => timed.reached.push((row, reached)),
                None => unlisted.push(reached),
            }
        }
        timed.reached.sort_by_key(|&(row, _)| row);
        (timed.complete, timed.failures) = (reach.complete, reach.failures);
        let hangs = found.findings.iter().any(|it| it.fault.kind() == FindingKind::Hang);
        timed.added_hang = timed.failure_of(FindingKind::Hang).filter(|_| !hangs).cloned();
        if !lists_all(found) {
            return Ok(timed);
        }
        // What `sc` allows, `ptx` allows. The published models allow a little more.
        let published = matches!(options.model, Model::Ptx75 | Model::Ptx60);
        let listed = timed.reached.iter().map(|(_, reached)| reached).filter(|_| published);
        let doubtful = unlisted.iter().chain(listed).collect_vec();
        if doubtful.is_empty() {
            return Ok(timed);
        }
        let under_ptx = |program: &Program| {
            let listing = search::Options { outcomes: true, ..options.search(program) };
            search::explore(program, &search::Options { model: Model::Ptx, ..listing })
        };
        let further = (options.model != Model::Ptx).then(|| under_ptx(program)).transpose()?;
        let of_source = further.as_ref().unwrap_or(found);
        let optimised = !std::ptr::eq(program, compiled);
        let mut of_compiled = None;
        for reached in doubtful.into_iter().filter(|reached| forbids(of_source, reached)) {
            if optimised && of_compiled.is_none() {
                of_compiled = Some(under_ptx(compiled)?);
            }
            if !reached.by_compiler && forbids(of_compiled.as_ref().unwrap_or(of_source), reached) {
                return Err(Error::Internal(format!(
                    "the timed {} reaches {}, which the model `ptx` forbids (schedule `{}`)",
                    profile.name,
                    program.show_outcome(&reached.values),
                    reached.schedule
                )));
            }
            timed.added_by_compiler.push(reached.clone());
        }
        Ok(timed)
    }
}

/// Whether the outcomes are all that there are. Undefined behaviour voids the list.
fn lists_all(found: &Exploration) -> bool {
    let undefined = found.findings.iter().any(|it| it.fault.kind() == FindingKind::Undefined);
    found.is_complete() && !found.outcomes_truncated && !undefined
}

fn forbids(found: &Exploration, reached: &Reached) -> bool {
    lists_all(found) && found.outcomes.row_of(&reached.values).is_none()
}

pub(super) fn schedule_of(
    failures: &[(Failure, Schedule)],
    kind: FindingKind,
) -> Option<&Schedule> {
    failures.iter().find_map(|(failure, schedule)| match (failure, kind) {
        (Failure::Assertion(_), FindingKind::Assertion) | (Failure::Hang(_), FindingKind::Hang) => {
            Some(schedule)
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reaching_an_outcome_that_the_search_forbids_is_an_internal_error() {
        let storing = |value| {
            let text = format!("CUDA t\nint x;\nP0 @ block 0 {{ x = {value}; }}\nexists (x == 1)");
            crate::syntax::parse("t.litmus", &text, &Default::default()).unwrap()
        };
        let mistaken = search::explore(&storing(1), &search::Options::default()).unwrap();
        let (program, options) = (storing(2), Options { compiler: false, ..Options::default() });
        let error = Timed::new([&program; 2], &mistaken, &Profile::h100(), &options).unwrap_err();
        assert!(matches!(error, Error::Internal(text) if text.contains("reaches x = 2")));
    }
}
