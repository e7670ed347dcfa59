//! What a verdict rests on, and what a search left out.

use std::time::Duration;

use itertools::Itertools;

use super::scene::line_of;
use crate::machine::Profile;
use crate::model::Model;
use crate::program::{AtomicOp, Completion, Cut, Launch, Op, Program, Proxy, Subject};
use crate::search::{self, Exploration, Outcomes, Stop};

/// Why not every execution is accounted for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    /// The search ended once its findings had settled the verdict.
    Stopped,
    /// A bound or the budget cut the search short.
    Cut(Cut),
    /// Blocks wait for each other, and the card cannot hold them all at once.
    NotResident {
        /// The blocks of the launch.
        blocks: u64,
        /// The most that the card holds.
        resident: u64,
        /// The card's name.
        gpu: String,
    },
}

impl Gap {
    /// The gap in words.
    pub fn describe(&self, program: &Program) -> String {
        match self {
            Gap::Stopped => "the search ended at this finding; `--all` goes on".into(),
            Gap::Cut(Cut::Timeout) => {
                "the search ran out of time; `--timeout` gives it more".into()
            }
            Gap::Cut(Cut::Interrupted) => "the search was interrupted".into(),
            Gap::Cut(Cut::Loop(site)) => format!(
                "the loop at {} changes something on every turn, and passed the bound on turns; limit its tries to check it",
                line_of(program, *site)
            ),
            Gap::Cut(Cut::Events) => "one execution has too many contended accesses".into(),
            Gap::Cut(Cut::Memory) => "the search outgrew its memory limit".into(),
            Gap::Cut(Cut::Effort) => "the search used up the work that it was allowed".into(),
            Gap::NotResident { blocks, resident, gpu } => format!(
                "blocks wait for each other, and the {gpu} holds only {resident} of the {blocks} \
                 at once, so one may wait for a block that cannot start"
            ),
        }
    }
}

/// Something that a verdict takes for granted, or that limits what it means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Note {
    /// No execution ends and passes the filter, so a claim holds with nothing to show for it.
    Vacuous,
    /// Barriers order every conflict.
    SingleExecution,
    /// A thread spins.
    FairScheduling,
    /// A thread spins on another block.
    CoResident,
    /// A kernel lets the next launch start early.
    SerialLaunches,
    /// A clock decides a branch or is stored.
    ConstantClock,
    /// There are too many outcomes to list.
    OutcomesTruncated,
    /// The ISA leaves open whether a compare-and-swap that fails writes.
    FailedSwap,
    /// The ISA leaves open which block signals the end of a bulk copy.
    CopyCompletion,
    /// The ISA leaves open where the async proxy fence must stand.
    AsyncProxyFence,
    /// The ISA leaves open what a relaxed arrival at a cluster barrier orders.
    RelaxedArrive,
}

impl Note {
    /// Whether it makes a passing verdict worth less than it seems.
    pub fn is_warning(self) -> bool {
        matches!(self, Note::Vacuous | Note::OutcomesTruncated | Note::SerialLaunches)
    }

    /// The note in words.
    pub fn describe(self) -> String {
        match self {
            Note::Vacuous => "no execution runs to its end, so the condition is decided vacuously",
            Note::SingleExecution => "no threads contend, so there is one execution",
            Note::FairScheduling => "a thread spins, so scheduling is taken to be fair",
            Note::CoResident => "blocks wait for each other, so they must be resident together",
            Note::SerialLaunches => {
                "each launch starts when the one before it has ended, so programmatic dependent \
                 launch is not checked"
            }
            Note::ConstantClock => "clocks are read as a constant",
            Note::OutcomesTruncated => {
                return format!("there are over {} outcomes, too many to list", Outcomes::LIMIT);
            }
            Note::FailedSwap => "the ISA is read as: a compare-and-swap that fails does not write",
            Note::CopyCompletion => {
                "the ISA is read as: a bulk copy signals an mbarrier from the block that owns it"
            }
            Note::AsyncProxyFence => {
                "the ISA is read as: the async proxy fence may stand anywhere in the issuer's \
                 block between the access and the copy, and reads need it too"
            }
            Note::RelaxedArrive => {
                "the ISA is read as: a relaxed cluster arrival orders only what a cluster fence \
                 before it covers"
            }
        }
        .into()
    }
}

pub(super) fn gap(program: &Program, found: &Exploration, gpu: Option<&Profile>) -> Option<Gap> {
    if !found.is_complete() {
        return Some(found.cut.map_or(Gap::Stopped, Gap::Cut));
    }
    // Two blocks always fit, which spares small tests the reading of a profile.
    if !found.coverage.waits_across_ctas || program.launches.iter().all(|it| it.blocks() <= 2) {
        return None;
    }
    let profile = gpu.cloned().unwrap_or_else(Profile::h100);
    program.launches.iter().enumerate().find_map(|(index, launch)| {
        let (blocks, resident) = (launch.blocks(), profile.resident_blocks(program, index));
        let gpu = profile.name.clone();
        (blocks > resident).then_some(Gap::NotResident { blocks, resident, gpu })
    })
}

pub(super) fn notes(program: &Program, found: &Exploration, model: Model) -> Vec<Note> {
    let coverage = found.coverage;
    let complete = found.is_complete();
    let facts = [
        (Note::Vacuous, complete && !coverage.terminates && program.condition.is_some()),
        (Note::SingleExecution, complete && coverage.single_execution),
        (Note::FairScheduling, complete && coverage.spins),
        (Note::CoResident, complete && coverage.waits_across_ctas),
        (
            Note::SerialLaunches,
            complete && program.bodies.iter().any(|body| body.starts_dependents),
        ),
        (Note::ConstantClock, complete && coverage.reads_clock),
        (Note::OutcomesTruncated, found.outcomes_truncated),
    ];
    let code = program.bodies.iter().flat_map(|body| &body.code);
    let readings = code.flat_map(|instruction| match &instruction.op {
        Op::Atomic { op: AtomicOp::CompareAndSwap, .. } if !model.failed_swap_writes() => {
            &[Note::FailedSwap]
        }
        Op::Copy(copy) if copy.completion != Completion::Group => {
            &[Note::CopyCompletion, Note::AsyncProxyFence][..]
        }
        Op::ProxyFence { proxy: Proxy::Async, .. } => &[Note::AsyncProxyFence],
        Op::ClusterArrive { releases: false } => &[Note::RelaxedArrive],
        _ => &[],
    });
    let holding = facts.into_iter().filter_map(|(note, holds)| holds.then_some(note));
    holding.chain(readings.copied()).sorted().dedup().collect()
}

/// The most time that is spent on smaller launches.
const TRIAL_TIME: Duration = Duration::from_secs(3);

/// Tries launches from the smallest up, for a tenth of the time that the search had.
pub(super) fn smaller_launch(
    program: &Program,
    found: &Exploration,
    asked: &search::Options,
    allowance: Option<Duration>,
) -> Option<Vec<Launch>> {
    let too_large = matches!(found.cut, Some(Cut::Timeout | Cut::Events | Cut::Memory));
    if !too_large || program.launches.iter().any(|launch| launch.kernel.is_empty()) {
        return None;
    }
    let mut budget = asked.budget.clone();
    budget.deadline = None;
    let budget = budget.within(allowance.map_or(TRIAL_TIME, |time| TRIAL_TIME.min(time / 10)));
    let trial = search::Options { budget, stop: Stop::Never, ..asked.clone() };
    let finishes = |launches: &Vec<Launch>| {
        let found = relaunched(program, launches).and_then(|it| search::explore(&it, &trial).ok());
        found.is_some_and(|found| found.is_complete())
    };
    let halved = |launches: &Vec<Launch>| {
        let smaller = launches.iter().map(halve).collect_vec();
        (smaller != *launches).then_some(smaller)
    };
    let candidates = std::iter::successors(halved(&program.launches), halved).collect_vec();
    candidates.into_iter().rev().take_while(finishes).last()
}

/// Halves the longest side of the grid or the block. Two threads in all are the least.
fn halve(launch: &Launch) -> Launch {
    let clusters = [0, 1, 2].map(|axis| launch.grid[axis] / launch.cluster[axis]);
    let mut sides = [clusters, launch.block].concat();
    let longest = sides.iter().position_max().unwrap_or(0);
    if sides.iter().map(|&side| u64::from(side)).product::<u64>() > 2 {
        sides[longest] = sides[longest].div_ceil(2);
    }
    Launch {
        grid: [0, 1, 2].map(|axis| sides[axis] * launch.cluster[axis]),
        block: [sides[3], sides[4], sides[5]],
        ..launch.clone()
    }
}

/// The same code and arguments under other launches.
fn relaunched(program: &Program, launches: &[Launch]) -> Option<Program> {
    let mut smaller = Program { threads: Vec::new(), launches: Vec::new(), ..program.clone() };
    for (index, launch) in launches.iter().enumerate() {
        let thread = program.threads.iter().find(|thread| usize::from(thread.launch) == index)?;
        smaller.launch_grid(launch.clone(), thread.body).ok()?;
    }
    // A register or a shared variable may belong to a thread that no longer runs.
    let is_global = |subject| matches!(subject, Subject::Memory(place) if place.owner == 0);
    if !program.observed.iter().all(|column| is_global(column.subject)) {
        (smaller.observed, smaller.condition, smaller.filter) = (Vec::new(), None, None);
    }
    Some(smaller)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_launch_that_is_offered_is_smaller_and_keeps_whole_clusters() {
        let text = "CUDA t\n// litmus: launch k<<<6, 2>>>()\n__global__ void k() {}";
        let program = crate::syntax::parse("t.litmus", text, &Default::default()).unwrap();
        let cut = Exploration { cut: Some(Cut::Events), ..Exploration::default() };
        let offered = smaller_launch(&program, &cut, &search::Options::default(), None).unwrap();
        assert_eq!((offered[0].grid, offered[0].block), ([3, 1, 1], [2, 1, 1]));
        let clustered = Launch { cluster: [2, 1, 1], block: [1; 3], ..program.launches[0].clone() };
        assert_eq!(halve(&clustered).grid, [4, 1, 1]);
    }
}
