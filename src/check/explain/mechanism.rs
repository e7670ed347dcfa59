//! How the timed machine reaches an outcome or a failure, in words.

use itertools::Itertools;

use super::sentence;
use crate::check::scene::whereabouts;
use crate::check::timed::schedule_of;
use crate::machine::{self, Mechanism, Profile, Reach, Schedule};
use crate::program::{Condition, FindingKind, Op, Program, Site};
use crate::search::Outcomes;

/// The most mechanisms that are told for one run.
const MOST_MECHANISMS: usize = 6;

/// The timed machine's runs of one program.
pub(super) struct Narrator<'a> {
    pub compiled: &'a Program,
    pub profile: &'a Profile,
    pub options: machine::Options,
}

impl Narrator<'_> {
    /// The cheapest run that witnesses the condition: given the outcomes, one that `check` lists.
    pub fn of_condition(&self, condition: &Condition, outcomes: Option<&Outcomes>) -> Vec<String> {
        self.tell_of(outcomes.filter(|outcomes| !outcomes.is_empty()), |reach| {
            let witnesses =
                reach.outcomes.iter().filter(|it| condition.is_witnessed_by(&it.values));
            witnesses.min_by_key(|reached| reached.cycles).map(|reached| &reached.schedule)
        })
    }

    /// A run that fails an assertion or hangs.
    pub fn of_failure(&self, kind: FindingKind) -> Vec<String> {
        self.tell_of(None, |reach| schedule_of(&reach.failures, kind))
    }

    fn tell_of(
        &self,
        wanted: Option<&Outcomes>,
        choose: impl Fn(&Reach) -> Option<&Schedule>,
    ) -> Vec<String> {
        let gpu = self.profile.label();
        let reach = machine::reach(self.compiled, self.profile, &self.options, wanted);
        match reach.as_ref().map(|reach| (choose(reach), reach.complete)) {
            Ok((Some(schedule), _)) => self.of_run(&gpu, schedule),
            Ok((None, true)) => vec![format!(
                "The timed {gpu} does not get there. The model allows it, so another card may."
            )],
            Ok((None, false)) => {
                vec![format!("The timed {gpu} did not get there in the runs that were tried.")]
            }
            Err(lack) => vec![format!("The timed {gpu} cannot run this: {lack}.")],
        }
    }

    fn of_run(&self, gpu: &str, schedule: &Schedule) -> Vec<String> {
        let replay = machine::replay(self.compiled, self.profile, &self.options, schedule);
        let cycles = replay.outcome.is_ok().then(|| format!(" in {} cycles", replay.cycles));
        let mut told = vec![format!(
            "The timed {gpu} gets there{}, under the schedule `{schedule}`.",
            cycles.unwrap_or_default()
        )];
        let origin = |site| &self.compiled.instruction(site).origin;
        let mechanisms = replay.mechanisms.iter().map(|&mechanism| self.tell(mechanism));
        let distinct = mechanisms.unique_by(|(sites, _)| sites.map(origin));
        told.extend(distinct.take(MOST_MECHANISMS).map(|(_, clause)| sentence(&clause)));
        if replay.mechanisms.is_empty() {
            told.push("Timing alone does it: nothing is reordered or stale.".into());
        }
        told
    }

    fn tell(&self, mechanism: Mechanism) -> ([Site; 2], String) {
        let at = |site| whereabouts(self.compiled, site);
        let name = |place| self.compiled.memory.name_of(place);
        match mechanism {
            Mechanism::Queued { store, load, place } => (
                [store, load],
                format!(
                    "the store to `{}` ({}) is still in its SM's buffer when the load ({}) is served",
                    name(place),
                    at(store),
                    at(load)
                ),
            ),
            Mechanism::StaleLine { store, load, place } => (
                [store, load],
                format!(
                    "the load of `{}` ({}) hits a stale line in its SM's L1, which lacks the store ({})",
                    name(place),
                    at(load),
                    at(store)
                ),
            ),
            Mechanism::Overtaken { earlier, later } => (
                [earlier, later],
                format!(
                    "an access ({}) overtakes an earlier one ({}) that is still in the buffer",
                    at(later),
                    at(earlier)
                ),
            ),
            Mechanism::Hoisted { load, above } => (
                [load, above],
                format!(
                    "the compiler hoists the {} ({}) above an earlier access ({})",
                    match self.compiled.instruction(load).op {
                        Op::MbarrierUpdate { .. } => "arrive",
                        _ => "load",
                    },
                    at(load),
                    at(above)
                ),
            ),
            Mechanism::KeptInRegister { load, from } if load == from => (
                [load, from],
                format!("the compiler moves the load ({}) out of its loop", at(load)),
            ),
            Mechanism::KeptInRegister { load, from } => (
                [load, from],
                format!(
                    "the compiler drops the load ({}) and reuses the value of an earlier access ({})",
                    at(load),
                    at(from)
                ),
            ),
            Mechanism::Merged { store, into } => (
                [store, into],
                format!(
                    "the compiler drops the store ({}), which a later one ({}) overwrites",
                    at(store),
                    at(into)
                ),
            ),
        }
    }
}
