//! What a search is asked, and what it answers.

use super::Outcomes;
use crate::model::{EventId, Execution, Model};
use crate::program::{BadAddress, Budget, Cut, FindingKind, MbarrierMisuse, Place, Site, Warps};

/// When findings end a search before it has covered everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Stop {
    #[default]
    Never,
    /// At the first finding that is not waived, a broken claim included.
    AtFirst,
    /// Once each of these kinds has been found; `Condition` stands for a witness of the condition.
    AtKinds(Vec<FindingKind>),
}

#[derive(Clone, Debug)]
pub struct Options {
    pub model: Model,
    pub warps: Warps,
    /// List every outcome. Without it the search only decides the condition and the findings.
    pub outcomes: bool,
    /// Look for races. Without it, racing accesses still have their outcomes.
    pub races: bool,
    pub stop: Stop,
    pub budget: Budget,
    /// A limit on choices made and loop turns run. Unlike a deadline, it ends every run at the
    /// same point. With it, one worker is used.
    pub effort: Option<u64>,
    /// Workers for one search. The result is the same for any number.
    pub jobs: usize,
    /// Skip executions that cannot add to the result. Off only to test that they cannot.
    pub reductions: bool,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            model: Model::Ptx,
            warps: Warps::Independent,
            outcomes: true,
            races: true,
            stop: Stop::Never,
            budget: Budget::default(),
            effort: None,
            jobs: 1,
            reductions: true,
        }
    }
}

/// An execution that `model` has rechecked, cut to the accesses that threads contend for and the
/// fences and barriers between them.
#[derive(Clone, Debug, Default)]
pub struct Witness {
    pub execution: Execution,
    /// The values of `Program::observed`, for a witness of the condition.
    pub outcome: Vec<u64>,
    /// The writes that give the observed locations those values, where threads contend for them.
    pub final_writes: Vec<EventId>,
    /// The execution was too large to keep whole, so some contended accesses are left out too.
    pub is_partial: bool,
}

/// What a thread of a hung execution waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Waiting {
    /// It repeats these reads of the witness, each of a last write. Empty if nothing that the loop
    /// reads is ever written by another thread.
    Spin(Vec<EventId>),
    /// A barrier or a warp-wide instruction that some thread never reaches.
    Barrier,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stuck {
    pub site: Site,
    pub waiting: Waiting,
}

/// What went wrong. Events are those of the finding's witness.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    Race(EventId, EventId),
    /// A race between accesses that overlap in part, which voids the axioms.
    MixedSizeRace(EventId, EventId),
    Assertion,
    /// Every thread that has not exited, spinning ones first.
    Hang(Vec<Stuck>),
    /// The event is absent when no thread contends for the place.
    Uninitialized(Place, Option<EventId>),
    BadAddress(BadAddress),
    /// Threads reach one use of a barrier through different instructions, or go round it.
    BarrierDivergence,
    /// A barrier number, count or member mask that the ISA does not allow.
    BarrierOperand,
    /// More warps can arrive at one use of a barrier than it counts.
    BarrierOverrun,
    /// A value that a shuffle took from a lane with no part in it has an effect. The other site is
    /// the shuffle; there is none if the effect is on the outcome, and the site is the shuffle then.
    AbsentLane,
    Mbarrier(MbarrierMisuse),
    /// `ld.global.nc` of a place that the launch writes.
    NonCoherentLoad(Place),
    /// An access to the shared memory of a CTA that may have exited.
    OwnerExited(Place),
    /// An access to the shared memory of a CTA that may not have started.
    OwnerNotStarted(Place),
}

impl Fault {
    pub fn kind(&self) -> FindingKind {
        match self {
            Fault::Race(..) => FindingKind::Race,
            Fault::Assertion => FindingKind::Assertion,
            Fault::Hang(_) => FindingKind::Hang,
            Fault::Uninitialized(..) => FindingKind::Uninitialized,
            Fault::BadAddress(BadAddress::Outside(..) | BadAddress::Wild) => {
                FindingKind::OutOfBounds
            }
            _ => FindingKind::Undefined,
        }
    }
}

/// One fault for each kind and pair of source lines.
#[derive(Clone, Debug)]
pub struct Finding {
    pub fault: Fault,
    pub site: Site,
    /// The other access of a race, or the other thread at a divergent barrier.
    pub other: Option<Site>,
    pub witness: Witness,
    /// A comment on one of its lines accepts it.
    pub waived: bool,
}

/// What a verdict rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// Barriers order every conflict, so there is one execution.
    pub single_execution: bool,
    /// A thread spins, so the verdict takes scheduling to be fair.
    pub spins: bool,
    /// A thread spins on memory that another CTA writes, so CTAs must be resident together.
    pub waits_across_ctas: bool,
    /// A clock decides a branch or is stored; it was read as a constant.
    pub reads_clock: bool,
    /// Some execution runs to its end and passes the filter. If none does, claims hold vacuously.
    pub terminates: bool,
}

impl Coverage {
    pub(super) fn include(&mut self, other: Coverage) {
        self.single_execution = other.single_execution;
        self.spins |= other.spins;
        self.waits_across_ctas |= other.waits_across_ctas;
        self.reads_clock |= other.reads_clock;
        self.terminates |= other.terminates;
    }
}

#[derive(Clone, Debug, Default)]
pub struct Exploration {
    /// Empty unless they were asked for, and when the search was stopped or they are too many.
    pub outcomes: Outcomes,
    /// There are more outcomes than the limit; the rest of the result is still complete.
    pub outcomes_truncated: bool,
    /// An example for `exists`, or a counterexample to `forall` or `~exists`.
    pub witness: Option<Witness>,
    /// In the order of their source lines. A broken claim is `witness`, and is not among them.
    pub findings: Vec<Finding>,
    /// `Options::stop` ended the search, so what it did not find may still exist.
    pub stopped: bool,
    /// A bound or the budget cut the search short.
    pub cut: Option<Cut>,
    pub coverage: Coverage,
    /// Executions visited. It varies with `jobs`, so reports leave it out.
    pub executions: u64,
}

impl Exploration {
    /// Whether every execution is accounted for.
    pub fn is_complete(&self) -> bool {
        !self.stopped && self.cut.is_none()
    }
}
