//! What makes a version correct.

use std::cmp::Reverse;

use crate::program::{Condition, Cut, Error, Op, Program, Quantifier, Site};
use crate::search::{self, Fault, Stop, Waiting, Witness};

/// Two accesses and an initial write.
const BARE_EVENTS: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct Goal {
    pub search: search::Options,
    /// The outcome that an `exists` asks about counts as a fault.
    pub forbids_question: bool,
    /// A plain access to data may become an atomic one.
    pub promotes_data: bool,
}

/// An execution that makes a version faulty.
#[derive(Clone, Debug)]
pub(crate) struct Counterexample {
    /// `None` for an outcome that must not happen.
    pub fault: Option<Fault>,
    pub sites: Vec<Site>,
    pub witness: Witness,
}

impl Counterexample {
    pub fn is_race(&self) -> bool {
        matches!(self.fault, Some(Fault::Race(..) | Fault::MixedSizeRace(..)))
    }

    /// The barriers that are misused or that threads wait at for ever.
    pub fn stuck_at_barriers(&self) -> Vec<Site> {
        match &self.fault {
            Some(Fault::BarrierDivergence | Fault::BarrierOperand | Fault::BarrierOverrun) => {
                self.sites.clone()
            }
            Some(Fault::Hang(all)) => {
                let waiting = all.iter().filter(|one| one.waiting == Waiting::Barrier);
                waiting.map(|one| one.site).collect()
            }
            _ => Vec::new(),
        }
    }
}

pub(crate) enum Judgement {
    Correct,
    Faulty(Box<Counterexample>),
    /// The search was cut short before it found anything.
    Undecided(Cut),
}

pub(crate) fn is_question(program: &Program) -> bool {
    program.condition.as_ref().is_some_and(|condition| condition.quantifier == Quantifier::Exists)
}

impl Goal {
    pub fn new(program: &Program, search: &search::Options) -> Goal {
        let warps = program.warps.unwrap_or_default();
        Goal {
            search: search::Options {
                warps,
                outcomes: false,
                stop: Stop::AtFirst,
                ..search.clone()
            },
            forbids_question: true,
            promotes_data: false,
        }
    }

    /// Whether anything says what the program must compute. Freedom from races does not.
    pub fn is_stated(&self, program: &Program) -> bool {
        let mut code = program.bodies.iter().flat_map(|body| &body.code);
        program.condition.is_some() && (self.forbids_question || !is_question(program))
            || code.any(|instruction| matches!(instruction.op, Op::Assert { .. }))
    }

    pub fn judge(&self, mut program: Program) -> Result<Judgement, Error> {
        if is_question(&program) {
            let claim = |question| Condition { quantifier: Quantifier::NotExists, ..question };
            program.condition = program.condition.filter(|_| self.forbids_question).map(claim);
        }
        let found = search::explore(&program, &self.search)?;
        let findings =
            found.findings.into_iter().filter(|finding| !finding.waived).map(|finding| {
                Counterexample {
                    sites: [finding.site].into_iter().chain(finding.other).collect(),
                    fault: Some(finding.fault),
                    witness: finding.witness,
                }
            });
        let outcome =
            found.witness.map(|witness| Counterexample { fault: None, sites: Vec::new(), witness });
        // A barrier that jams explains whatever else goes wrong. A witness of just two accesses
        // hides the plain flag between them, which the fuller witness of another race shows.
        let first = findings.chain(outcome).min_by_key(|failed| {
            let events = failed.witness.execution.graph.node_count();
            (failed.fault != Some(Fault::BarrierDivergence), Reverse(events.min(BARE_EVENTS + 1)))
        });
        Ok(match (first, found.cut) {
            (Some(failed), _) => Judgement::Faulty(Box::new(failed)),
            (None, Some(cut)) => Judgement::Undecided(cut),
            (None, None) => Judgement::Correct,
        })
    }
}
