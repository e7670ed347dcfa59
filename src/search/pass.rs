//! One pass over the executions, shared among workers, and what it finds.
//!
//! Every worker walks the top of the tree, and each subtree below it goes to whoever gets there
//! first. Each result carries its place in depth-first order, so merging gives what one worker
//! alone would have found.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::engine::Engine;
use super::knowledge::{Fact, Knowledge};
use super::outcomes::Gathered;
use super::plan::Plan;
use super::{Coverage, Fault, Finding, Goal, Stop, Witness};
use crate::model::Violation;
use crate::program::{Cut, Dialect, Error, FindingKind, Program, Quantifier, Site, Span, ThreadId};

/// How many real choices deep the shared subtrees start.
pub(super) const SPLIT_DEPTH: u32 = 8;
/// A pass is shared out only if one worker has not finished it with this much work.
const SOLO_WORK: u64 = 1 << 14;
/// Nor if states merge this often, since workers would each explore the same ones.
const WORK_FOR_A_MERGE: u64 = 1 << 8;
const WORK_BETWEEN_LOOKS: u64 = 1 << 10;
/// Once a pass is known to be wrong, it goes on this long at most to learn more.
const DOOMED_WORK: u64 = 1 << 24;
const MAX_BYTES: usize = 4 << 30;
const MAX_FINDINGS_OF_A_KIND: usize = 64;
const MAX_REFUTATIONS: usize = 4;

/// Why a worker ends before the pass does.
#[derive(Debug)]
pub(super) enum Halt {
    /// An assumption has failed.
    Restart,
    /// It has found what it was looking for.
    Satisfied,
    /// The outcomes are too many to list.
    Overflow,
    /// The pass is large enough to share out, or another worker has ended it.
    Yield,
    Cut(Cut),
    Error(Error),
}

/// A place in depth-first order: the stretch of the tree, and a count within it.
type Order = (u64, u64);
/// A finding's kind and the source lines that it is about.
type Lines = (FindingKind, [[Span; 2]; 2]);

#[derive(Debug, Default)]
pub(super) struct Found {
    pub outcomes: Gathered,
    pub witness: Option<(Order, Witness)>,
    pub findings: Vec<(Order, Finding)>,
    /// Races that hold although the pass that found them must start again.
    pub plain_races: Vec<Finding>,
    pub refutations: Vec<(Witness, Violation)>,
    pub facts: FxHashSet<Fact>,
    pub cut: Option<Cut>,
    pub coverage: Coverage,
    pub executions: u64,
    /// Branches were left out because they could not witness the condition.
    pub pruned: bool,
    /// States that were skipped because they had been seen.
    pub merges: u64,
    pub work: u64,
    pub next_look: u64,
    pub halt: Option<(Order, Halt)>,
    /// Where and after how much work the first assumption failed.
    doomed: Option<(Order, u64)>,
    /// Odd inside a shared subtree.
    stretch: u64,
    results: u64,
    reported: FxHashSet<Lines>,
    plainly_reported: FxHashSet<Lines>,
    is_satisfied: bool,
}

pub(super) struct Pass<'a> {
    pub plan: &'a Plan<'a>,
    pub knowledge: &'a Knowledge,
    /// How often a loop that is no spin may touch one location.
    pub turns: usize,
    /// The first facts said of every read whether it must wait.
    pub waits_are_known: bool,
    pub goal: Goal,
    /// Work that earlier passes have used.
    pub spent: u64,
    /// Threads that only read, and are left out of this pass.
    pub absent: &'a [ThreadId],
    pub sharing: Sharing,
}

#[derive(Debug, Default)]
pub(super) struct Sharing {
    is_on: bool,
    is_probe: bool,
    /// The stretch of the next subtree that nobody has.
    next: AtomicU64,
    /// The complement of the earliest stretch in which a worker has halted.
    end: AtomicU64,
}

fn lines(program: &Program, kind: FindingKind, site: Site, other: Option<Site>) -> Lines {
    let line = |span: Span| match program.dialect {
        // One line of the column format holds an instruction of each thread.
        Dialect::PtxLitmus => span,
        _ => Span { column: 0, length: 0, ..span },
    };
    let [a, b] = [site, other.unwrap_or(site)].map(|site| {
        let origin = &program.instruction(site).origin;
        [line(origin.in_user_file()), line(origin.span)]
    });
    (kind, [a.min(b), a.max(b)])
}

pub(super) fn lines_of(program: &Program, finding: &Finding) -> Lines {
    lines(program, finding.fault.kind(), finding.site, finding.other)
}

impl Found {
    fn order(&mut self) -> Order {
        self.results += 1;
        (self.stretch, self.results)
    }

    #[inline]
    pub fn is_doomed(&self) -> bool {
        self.doomed.is_some()
    }

    #[cold]
    pub fn learn(&mut self, fact: Fact) {
        self.facts.insert(fact);
        if self.doomed.is_none() {
            self.doomed = Some((self.order(), self.work));
        }
    }

    /// Nothing is recorded once an assumption has failed.
    #[inline]
    pub fn check_assumptions(&self) -> Result<(), Halt> {
        if self.is_doomed() { Err(Halt::Restart) } else { Ok(()) }
    }

    pub fn leave_subtree(&mut self) -> Result<(), Halt> {
        self.stretch += 1;
        self.check_assumptions()
    }

    pub fn cut_short(&mut self, cut: Cut) {
        self.cut = self.cut.into_iter().chain([cut]).min();
    }

    #[inline]
    pub fn add_outcome(&mut self, outcome: &[u64]) -> Result<(), Halt> {
        self.outcomes.insert(outcome);
        if self.outcomes.truncated { Err(Halt::Overflow) } else { Ok(()) }
    }

    pub fn add_refutation(&mut self, witness: Witness, violation: Violation) -> Result<(), Halt> {
        self.refutations.push((witness, violation));
        if self.refutations.len() < MAX_REFUTATIONS { Ok(()) } else { Err(Halt::Satisfied) }
    }

    pub fn is_new(
        &self,
        program: &Program,
        kind: FindingKind,
        site: Site,
        other: Option<Site>,
    ) -> bool {
        let alike = self
            .findings
            .iter()
            .filter(|(_, finding)| finding.fault.kind() == kind && !finding.waived);
        !self.reported.contains(&lines(program, kind, site, other))
            && alike.count() < MAX_FINDINGS_OF_A_KIND
    }

    pub fn is_new_plain_race(
        &mut self,
        program: &Program,
        kind: FindingKind,
        a: Site,
        b: Site,
    ) -> bool {
        self.plainly_reported.insert(lines(program, kind, a, Some(b)))
    }

    pub fn end(mut self, halt: Option<Halt>) -> Found {
        self.halt = match (halt, self.doomed) {
            (
                Some(
                    halt @ (Halt::Yield | Halt::Cut(Cut::Timeout | Cut::Interrupted | Cut::Effort)),
                ),
                _,
            ) if !self.is_satisfied => Some((self.order(), halt)),
            (_, Some((order, _))) => {
                Some((order, if self.is_satisfied { Halt::Satisfied } else { Halt::Restart }))
            }
            (halt, None) => halt.map(|halt| (self.order(), halt)),
        };
        self
    }
}

impl Pass<'_> {
    pub fn run(mut self) -> Found {
        let options = self.plan.options;
        let workers = if options.effort.is_some() || self.plan.refuting { 1 } else { options.jobs };
        self.sharing.is_probe = workers > 1;
        let alone = Engine::new(&self, Found::default()).search();
        if !matches!(alone.halt, Some((_, Halt::Yield))) {
            return self.merge(vec![alone]);
        }
        self.sharing = Sharing { is_on: true, next: 1.into(), ..Sharing::default() };
        let work = || {
            let found = Engine::new(&self, Found::default()).search();
            if let Some(((stretch, _), halt)) = &found.halt {
                let everywhere = matches!(halt, Halt::Overflow | Halt::Cut(_));
                self.sharing.end.fetch_max(if everywhere { u64::MAX } else { !*stretch }, Relaxed);
            }
            found
        };
        let all = std::thread::scope(|scope| {
            let others = (1..workers).map(|_| scope.spawn(work)).collect_vec();
            let own = work();
            let joined = others.into_iter().map(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            joined.chain([own]).collect()
        });
        self.merge(all)
    }

    /// Whether to leave out the branches that cannot witness the condition.
    #[inline]
    pub fn seeks_witness_only(&self) -> bool {
        matches!(self.goal, Goal::Witness | Goal::Refutations)
            && self.waits_are_known
            && self.plan.options.reductions
    }

    /// Whether this worker is to explore the subtree that it has reached.
    pub fn claim(&self, found: &mut Found) -> Result<bool, Halt> {
        found.stretch += 1;
        let mine = !self.sharing.is_on || found.is_doomed() || {
            self.look(found, 0)?;
            self.sharing.next.fetch_max(found.stretch + 2, Relaxed) <= found.stretch
        };
        found.stretch += u64::from(!mine);
        Ok(mine)
    }

    /// Whether a state at this depth may be skipped because this worker has seen it.
    pub fn may_skip(&self, depth: u32) -> bool {
        !self.sharing.is_on || depth >= SPLIT_DEPTH
    }

    /// Ends a worker that has met a limit, or that others have left behind.
    #[cold]
    pub fn look(&self, found: &mut Found, bytes: usize) -> Result<(), Halt> {
        let options = self.plan.options;
        found.next_look = found.work + WORK_BETWEEN_LOOKS;
        let is_shareable = self.sharing.is_probe
            && found.work > SOLO_WORK
            && found.stretch > 1
            && found.merges < found.work / WORK_FOR_A_MERGE;
        let is_past_end = found.doomed.map_or(found.stretch, |(order, _)| order.0)
            > !self.sharing.end.load(Relaxed);
        let cut = options.budget.spent().or((bytes > MAX_BYTES).then_some(Cut::Memory));
        let cut = cut.or(options
            .effort
            .filter(|&effort| self.spent + found.work > effort)
            .map(|_| Cut::Effort));
        match cut {
            _ if found.is_satisfied => Err(Halt::Satisfied),
            Some(cut) => Err(Halt::Cut(cut)),
            None if found.doomed.is_some_and(|(_, work)| found.work > work + DOOMED_WORK) => {
                Err(Halt::Restart)
            }
            None if is_past_end || is_shareable && !found.is_doomed() => Err(Halt::Yield),
            None => Ok(()),
        }
    }

    fn finding(
        &self,
        fault: Fault,
        (site, other): (Site, Option<Site>),
        witness: Witness,
    ) -> Finding {
        let program = self.plan.program;
        let frames = std::iter::once(site)
            .chain(other)
            .flat_map(|site| program.instruction(site).origin.frames());
        let waives = |span: Span| {
            program.waivers.iter().any(|waiver| {
                waiver.kind == fault.kind()
                    && (waiver.span.file, waiver.span.line) == (span.file, span.line)
            })
        };
        let waived = frames.into_iter().any(waives);
        Finding { fault, site, other, witness, waived }
    }

    pub fn add_finding(
        &self,
        found: &mut Found,
        fault: Fault,
        sites: (Site, Option<Site>),
        witness: Witness,
    ) -> Result<(), Halt> {
        let finding = self.finding(fault, sites, witness);
        found.reported.insert(lines_of(self.plan.program, &finding));
        let order = found.order();
        found.findings.push((order, finding));
        self.stop_if_satisfied(found)
    }

    pub fn add_plain_race(
        &self,
        found: &mut Found,
        fault: Fault,
        [a, b]: [Site; 2],
        witness: Witness,
    ) {
        found.plain_races.push(self.finding(fault, (a, Some(b)), witness));
        // A small program is searched on, for a witness that shows more than the two accesses.
        if self.plan.program.threads.len() > 64
            && is_enough(self.plan, found.plain_races.iter(), false)
        {
            (found.is_satisfied, found.next_look) = (true, 0);
        }
    }

    pub fn add_witness(&self, found: &mut Found, witness: Witness) -> Result<(), Halt> {
        found.witness = Some((found.order(), witness));
        if self.goal == Goal::Witness {
            Err(Halt::Satisfied)
        } else {
            self.stop_if_satisfied(found)
        }
    }

    fn stop_if_satisfied(&self, found: &Found) -> Result<(), Halt> {
        let findings = found.findings.iter().map(|(_, finding)| finding);
        if is_enough(self.plan, findings, found.witness.is_some()) {
            Err(Halt::Satisfied)
        } else {
            Ok(())
        }
    }

    /// Keeps what comes before the first halt, in depth-first order.
    fn merge(&self, workers: Vec<Found>) -> Found {
        let mut all = Found::default();
        let mut halts = Vec::new();
        for mut worker in workers {
            all.outcomes.absorb(worker.outcomes);
            all.findings.append(&mut worker.findings);
            all.refutations.append(&mut worker.refutations);
            all.witness =
                all.witness.into_iter().chain(worker.witness).min_by_key(|witness| witness.0);
            all.plain_races = worker.plain_races;
            worker.cut.into_iter().for_each(|cut| all.cut_short(cut));
            all.coverage.include(worker.coverage);
            all.executions += worker.executions;
            all.work += worker.work;
            all.pruned |= worker.pruned;
            halts.extend(
                worker
                    .halt
                    .filter(|halt| !matches!(halt.1, Halt::Yield))
                    .map(|halt| (halt, worker.facts)),
            );
        }
        all.outcomes.drop_repeats();
        halts.extend(
            all.outcomes.truncated.then(|| (((0, 0), Halt::Overflow), FxHashSet::default())),
        );
        // A worker that ran out of time has left a gap before whatever the others found.
        let is_cut = |halt: &Halt| matches!(halt, Halt::Cut(_));
        if let Some((halt, facts)) =
            halts.into_iter().min_by_key(|((order, halt), _)| (!is_cut(halt), *order))
        {
            (all.halt, all.facts) = (Some(halt), facts);
        }
        let end = all.halt.as_ref().filter(|halt| !is_cut(&halt.1)).map(|halt| halt.0.0);
        let program = self.plan.program;
        let findings = std::mem::take(&mut all.findings)
            .into_iter()
            .filter(|(order, _)| end.is_none_or(|end| order.0 <= end));
        let witnessed_at = all.witness.as_ref().map(|witness| witness.0);
        for (order, finding) in findings.sorted_by_key(|(order, _)| *order) {
            let kept = || all.findings.iter().map(|(_, finding)| finding);
            if is_enough(self.plan, kept(), witnessed_at.is_some_and(|at| at < order)) {
                break;
            }
            if all.is_new(program, finding.fault.kind(), finding.site, finding.other) {
                all.reported.insert(lines_of(program, &finding));
                all.findings.push((order, finding));
            }
        }
        all.witness.take_if(|witness| end.is_some_and(|end| witness.0.0 > end));
        all
    }
}

/// Whether these results end the search.
pub(super) fn is_enough<'f>(
    plan: &Plan,
    findings: impl Iterator<Item = &'f Finding> + Clone,
    witnessed: bool,
) -> bool {
    let mut kinds = findings.filter(|finding| !finding.waived).map(|finding| finding.fault.kind());
    match &plan.options.stop {
        Stop::Never => false,
        Stop::AtFirst => {
            let is_claim = plan
                .program
                .condition
                .as_ref()
                .is_some_and(|condition| condition.quantifier != Quantifier::Exists);
            kinds.next().is_some() || witnessed && is_claim
        }
        Stop::AtKinds(wanted) => {
            let is_found = |&kind: &FindingKind| {
                kinds.clone().contains(&kind) || witnessed && kind == FindingKind::Condition
            };
            !wanted.is_empty() && wanted.iter().all(is_found)
        }
    }
}
