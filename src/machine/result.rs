//! What the machine is asked, and what it answers.

use super::Schedule;
use crate::program::{Budget, Cut, Place, Proxy, Site, Span, ThreadId, Warps};

/// Where global memory lies when the first launch starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Caches {
    /// In L2 and in every SM's L1.
    L1,
    /// Just written by block 0: in L2 and in no L1.
    #[default]
    L2,
    /// In no cache.
    Dram,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Whether the compiler stage runs. A test headed `PTX` is compiled already and never has it.
    pub compiler: bool,
    pub warps: Warps,
    pub caches: Caches,
    pub seed: u64,
    pub budget: Budget,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            compiler: true,
            warps: Warps::Independent,
            caches: Caches::L2,
            seed: 0,
            budget: Budget::default(),
        }
    }
}

/// A feature that the program uses and the machine does not have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lack {
    #[error("the machine has one GPU")]
    SeveralGpus,
    #[error("the machine has no {} proxy", format!("{:?}", .0).to_lowercase())]
    Proxy(Proxy),
    #[error("the machine has no barrier with a quorum or a computed label")]
    QuorumBarrier,
    #[error("this card has no {0}: compute capability 9.0 brought them")]
    Hopper(&'static str),
    #[error("the machine has no `{0}`")]
    Instruction(String),
    #[error("the schedule is for machine code, and there is none")]
    MachineCode,
    #[error("this card gives a block no more than {0} bytes of shared memory")]
    SharedMemory(u64),
    #[error("the launch is too large for the machine")]
    Size,
}

/// Why a run has no outcome.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Lacks(Lack, Option<Site>),
    #[error("an assertion fails on the machine")]
    Assertion(Site),
    /// A bad address, barrier operand or use of an mbarrier.
    #[error("the machine faults")]
    Fault(Site),
    #[error("the machine hangs")]
    Hang(Site),
    #[error("the machine was stopped before the end")]
    Cut(Cut),
}

impl From<Lack> for Failure {
    fn from(lack: Lack) -> Self {
        Failure::Lacks(lack, None)
    }
}

impl Failure {
    pub fn site(&self) -> Option<Site> {
        match *self {
            Failure::Lacks(_, site) => site,
            Failure::Assertion(site) | Failure::Fault(site) | Failure::Hang(site) => Some(site),
            Failure::Cut(Cut::Loop(site)) => Some(site),
            Failure::Cut(_) => None,
        }
    }
}

/// An outcome that the machine reaches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reached {
    /// The values of `Program::observed`.
    pub values: Vec<u64>,
    /// The slowest thread from its entry to its exit, under `schedule`.
    pub cycles: u64,
    /// The cheapest that was found.
    pub schedule: Schedule,
    /// It was reached only with the compiler stage.
    pub by_compiler: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// Those that pass the program's filter, ordered by `values`.
    pub outcomes: Vec<Reached>,
    /// The first failed assertion, fault and hang that were met, each with its schedule.
    pub failures: Vec<(Failure, Schedule)>,
    /// False if the search was cut short: an outcome that is absent may then still be reachable.
    pub complete: bool,
    pub runs: u32,
}

impl Reach {
    pub fn find(&self, values: &[u64]) -> Option<&Reached> {
        let index = self.outcomes.binary_search_by(|known| known.values.as_slice().cmp(values));
        index.ok().map(|index| &self.outcomes[index])
    }
}

/// Something in a run that plain interleaving does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mechanism {
    /// The store had been issued, and was still in its SM's queue when the load was served.
    Queued { store: Site, load: Site, place: Place },
    /// The load hit a line in its SM's L1 that lacked the store.
    StaleLine { store: Site, load: Site, place: Place },
    /// A thread's later access was served while its earlier one was still in the queue.
    Overtaken { earlier: Site, later: Site },
    /// The compiler moved the load, or a relaxed arrive, above an earlier access.
    Hoisted { load: Site, above: Site },
    /// The compiler replaced the load by a register: that of an earlier access or, if the two
    /// sites are the same, of one load before the loop.
    KeptInRegister { load: Site, from: Site },
    /// The compiler dropped a store that a later one overwrites.
    Merged { store: Site, into: Site },
}

impl Mechanism {
    /// The two instructions, in the order that the variant names them.
    pub fn sites(&self) -> [Site; 2] {
        match *self {
            Mechanism::Queued { store: a, load: b, .. }
            | Mechanism::StaleLine { store: a, load: b, .. }
            | Mechanism::Overtaken { earlier: a, later: b }
            | Mechanism::Hoisted { load: a, above: b }
            | Mechanism::KeptInRegister { load: a, from: b }
            | Mechanism::Merged { store: a, into: b } => [a, b],
        }
    }
}

/// One run under a given schedule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replay {
    /// The values of `Program::observed`, or why there are none.
    pub outcome: Result<Vec<u64>, Failure>,
    pub cycles: u64,
    /// One for each kind and pair of instructions.
    pub mechanisms: Vec<Mechanism>,
}

/// The slowest thread from entry to exit, summed over launches, as placements on the card vary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Cycles {
    pub median: u64,
    pub p10: u64,
    pub p90: u64,
}

/// What a warp spends a cycle on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    /// Issue, arithmetic and branches.
    Compute,
    Load,
    Atomic,
    /// A full queue, or a fence waiting for the accesses before it.
    Drain,
    Fence,
    Barrier,
    Polling,
    BankConflict,
    Copy,
    /// A delay that the schedule asked for, or the wait for room on an SM.
    Contention,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Cause::Compute => "compute",
            Cause::Load => "waiting for a load",
            Cause::Atomic => "waiting for an atomic",
            Cause::Drain => "store-buffer drain",
            Cause::Fence => "fence round trip",
            Cause::Barrier => "barrier",
            Cause::Polling => "polling",
            Cause::BankConflict => "bank conflict",
            Cause::Copy => "waiting for a copy",
            Cause::Contention => "contention",
        }
    }
}

/// What all warps together asked of the memory system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Traffic {
    /// Warp instructions of every kind.
    pub instructions: u64,
    /// One for each 128-byte line that a warp's global access touches.
    pub transactions: u64,
    /// The 32-byte sectors in those transactions.
    pub sectors: u64,
    /// Transactions that L1 served.
    pub l1_hits: u64,
    /// Sectors that came from DRAM.
    pub dram_sectors: u64,
    /// Further passes that shared accesses needed.
    pub bank_conflicts: u64,
}

/// A stretch of one warp's time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stretch {
    /// The warp's first thread.
    pub warp: ThreadId,
    /// The instruction that is to blame: for a wait, the load and not its use.
    pub span: Span,
    pub cause: Cause,
    pub start: f64,
    pub cycles: f64,
}

/// Where the cycles of the median run go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cost {
    pub cycles: Cycles,
    /// The slowest warp's cycles, ordered by span and cause. They add up to the median.
    pub parts: Vec<(Span, Cause, f64)>,
    pub traffic: Traffic,
    /// Every warp's time, up to a limit.
    pub timeline: Vec<Stretch>,
    pub timeline_truncated: bool,
    /// The values of `Program::observed` after the median run.
    pub outcome: Vec<u64>,
    /// The schedule of the median run.
    pub schedule: Schedule,
    /// The caller gave the schedule.
    pub replayed: bool,
    /// It was counted on what ptxas made, and not on an estimate of that.
    pub of_machine_code: bool,
    pub runs: u32,
}
