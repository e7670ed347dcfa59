//! The end of an execution: its outcomes, its faults, and a rechecked witness for each.

use itertools::Itertools;

use super::access::low_bytes;
use super::{Engine, Status};
use crate::model::{Axiom, EventId, Relations, Step, Violation};
use crate::program::{Error, Op, Place, Site, Space, Subject, ThreadId};
use crate::search::graph::{INITIAL, LocationId, NONE, NodeId};
use crate::search::knowledge::{Fact, Knowledge};
use crate::search::pass::Halt;
use crate::search::plan::Plan;
use crate::search::{Fault, Goal, Stuck, Waiting, Witness, deeper};

/// The observed memory, and room to build an outcome in.
#[derive(Debug, Default)]
pub(super) struct Finals {
    /// The contended locations that the outcome looks at.
    locations: Vec<LocationId>,
    /// The write taken as the last of each.
    writes: Vec<NodeId>,
    outcome: Vec<u64>,
    pub has_shared: bool,
    passed_filter: bool,
}

impl Finals {
    pub fn new(plan: &Plan, knowledge: &Knowledge) -> Self {
        let places =
            plan.program.observed.iter().filter(|_| plan.observing).filter_map(|observed| {
                match observed.subject {
                    Subject::Memory(place) => Some((place, observed.ty.bytes())),
                    Subject::Register(..) => None,
                }
            });
        let overlapping =
            places.clone().flat_map(|(place, bytes)| knowledge.overlapping(place, bytes));
        Finals {
            locations: overlapping.map(|(id, _)| id).sorted_unstable().dedup().collect(),
            has_shared: places.into_iter().any(|(place, _)| {
                plan.program.memory.variable(place.variable).space == Space::Shared
            }),
            ..Finals::default()
        }
    }
}

impl Engine<'_> {
    pub(super) fn leaf(&mut self) -> Result<(), Halt> {
        if self.plan.has_mbarriers && self.graph.sc_fences().len() > 1 {
            self.check_phases_against_fences();
        }
        self.found.check_assumptions()?;
        if !self.promises_are_kept() || !self.labels_agree() {
            return Ok(());
        }
        let finished = self.now.exited as usize == self.runners.len();
        if self.graph.lenient {
            return if finished { self.choose_final_writes() } else { Ok(()) };
        }
        if !self.is_consistent()? {
            return Ok(());
        }
        self.found.executions += 1;
        self.finals.passed_filter = !self.plan.observing;
        if finished && self.plan.observing {
            self.choose_final_writes()?;
        }
        self.found.coverage.terminates |= finished && self.finals.passed_filter;
        if finished && !self.finals.passed_filter {
            return Ok(());
        }
        if !self.faults.is_empty() || !finished || self.plan.has_shared {
            self.report_faults(finished)?;
        }
        for index in 0..if self.plan.options.races { self.graph.suspects.len() } else { 0 } {
            let (a, b) = self.graph.suspects[index];
            if !self.graph.causes(a, b) && !self.graph.causes(b, a) {
                self.report_race(a, b)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn is_consistent(&mut self) -> Result<bool, Halt> {
        let budget = &self.plan.options.budget;
        if self.graph.is_consistent(budget) {
            return Ok(true);
        }
        budget.spent().map_or(Ok(false), |cut| Err(Halt::Cut(cut)))
    }

    /// Records the outcome for each choice of last writes that some coherence order allows.
    fn choose_final_writes(&mut self) -> Result<(), Halt> {
        let Some(&location) = self.finals.locations.get(self.finals.writes.len()) else {
            return self.record_outcome();
        };
        let writes =
            self.graph.locations[location as usize].writes.iter().rev().copied().chain([INITIAL]);
        let candidates =
            writes.filter(|&write| self.graph.may_be_final(location, write)).collect_vec();
        for &write in &candidates {
            self.merger.consult(write);
            self.finals.writes.push(write);
            let mark = (candidates.len() > 1).then(|| self.graph.mark());
            if mark.is_some() {
                self.graph.assume_final(write);
            }
            if mark.is_none() || self.graph.lenient || self.is_consistent()? {
                deeper(|| self.choose_final_writes())?;
            }
            mark.inspect(|mark| self.graph.rewind(mark));
            self.finals.writes.pop();
        }
        Ok(())
    }

    #[inline]
    fn record_outcome(&mut self) -> Result<(), Halt> {
        let program = self.program;
        self.finals.outcome.clear();
        for observed in &program.observed {
            let value = match observed.subject {
                Subject::Register(thread, register) => self.frame(thread)[register.index()],
                Subject::Memory(place) => self.final_value(place, observed.ty.bytes()),
            };
            self.finals.outcome.push(observed.ty.extend(value));
        }
        self.found.check_assumptions()?;
        let outcome = &self.finals.outcome;
        if program.filter.as_ref().is_some_and(|filter| !filter.holds(outcome)) {
            return Ok(());
        }
        self.finals.passed_filter = true;
        if self.pass.goal == Goal::Outcomes {
            self.found.add_outcome(outcome)?;
        }
        if self.found.witness.is_some()
            || !program
                .condition
                .as_ref()
                .is_some_and(|condition| condition.is_witnessed_by(outcome))
        {
            return Ok(());
        }
        if self.graph.lenient {
            return self.refute();
        }
        let focus =
            self.finals.writes.iter().copied().filter(|&write| write != INITIAL).collect_vec();
        let threads = program.observed.iter().filter_map(|observed| match observed.subject {
            Subject::Register(thread, _) => Some(thread),
            Subject::Memory(_) => None,
        });
        let threads =
            threads.chain(focus.iter().map(|&write| self.site_of(write).thread)).collect_vec();
        let Some((witness, events)) = self.witness(&focus, &threads)? else { return Ok(()) };
        let final_writes = focus.iter().filter_map(|&write| events[write as usize]).collect();
        let witness = Witness { outcome: self.finals.outcome.clone(), final_writes, ..witness };
        self.pass.add_witness(&mut self.found, witness)
    }

    fn final_value(&mut self, place: Place, bytes: u32) -> u64 {
        let (mut value, mut done) = (0, 0);
        while done < bytes {
            let here = Place { offset: place.offset + done, ..place };
            let (bits, start, size) = match self.knowledge.overlapping(here, 1).next() {
                Some((id, location)) => {
                    let write = self.finals.writes
                        [self.finals.locations.partition_point(|&other| other < id)];
                    (self.graph.value(id, write), location.place.offset, location.bytes)
                }
                None => {
                    let slot = self.quiet.slot(here, &self.program.memory, self.knowledge);
                    let cell = *self.quiet.cell(slot);
                    if cell.junk {
                        self.learn(Fact::Needed(cell.write.site.thread));
                    }
                    if cell.sum.depends_on_order() {
                        self.learn(Fact::Contended(place, bytes));
                    }
                    self.pass_on(&cell, here);
                    (cell.value.into(), here.offset / slot.bytes * slot.bytes, slot.bytes)
                }
            };
            let skipped = here.offset - start;
            value |= low_bytes(bits >> (8 * skipped), size - skipped) << (8 * done);
            done += size - skipped;
        }
        value
    }

    /// Completes the execution under the present assumptions, and has `model` check the result.
    #[expect(clippy::type_complexity, reason = "a witness and its events by node")]
    fn witness(
        &mut self,
        focus: &[NodeId],
        threads: &[ThreadId],
    ) -> Result<Option<(Witness, Vec<Option<EventId>>)>, Halt> {
        let budget = &self.plan.options.budget;
        if !self.graph.saturate() {
            return Ok(None);
        }
        let mark = self.graph.mark();
        let exported = self.graph.solve(true, budget).then(|| self.graph.export(focus, threads));
        self.graph.rewind(&mark);
        let Some((execution, events)) = exported else {
            return budget.spent().map_or(Ok(None), |cut| Err(Halt::Cut(cut)));
        };
        let relations = Relations::new(&execution, self.graph.model);
        if let Some(violation) = relations.violation() {
            let message = format!(
                "internal error: the search found an execution that breaks the {} axiom",
                violation.axiom.name()
            );
            return Err(Halt::Error(Error::new(message)));
        }
        let race = self.graph.apart().and_then(|(a, b)| events[a as usize].zip(events[b as usize]));
        if race.is_some_and(|(a, b)| !relations.races().contains(&(a.min(b), a.max(b)))) {
            let message = "internal error: the search found a race that the model does not";
            return Err(Halt::Error(Error::new(message)));
        }
        let is_partial = self.graph.is_too_large_to_export();
        Ok(Some((Witness { execution, is_partial, ..Witness::default() }, events)))
    }

    fn report_race(&mut self, a: NodeId, b: NodeId) -> Result<(), Halt> {
        let (first, second) = (self.graph.event(a), self.graph.event(b));
        let same_size = first.footprint().map(|f| f.extent) == second.footprint().map(|f| f.extent)
            || first.asynchronous
            || second.asynchronous;
        let fault = |a, b| if same_size { Fault::Race(a, b) } else { Fault::MixedSizeRace(a, b) };
        let sites = [a, b].map(|node| self.site_of(node));
        let lacks_value = |node: NodeId| {
            self.graph.event(node).is_read()
                && self.graph.node(node).source == NONE
                && !self.note(node).open
        };
        let skip = lacks_value(a) || lacks_value(b);
        self.merger.spoil();
        if skip
            || !self.found.is_new(
                self.program,
                fault(0.into(), 0.into()).kind(),
                sites[0],
                Some(sites[1]),
            )
        {
            return Ok(());
        }
        let mark = self.graph.mark();
        self.graph.assume_apart(a, b);
        let witness = self.witness(&[a, b], &sites.map(|site| site.thread));
        self.graph.rewind(&mark);
        let Some((witness, events)) = witness? else { return Ok(()) };
        let Some((a, b)) = events[a as usize].zip(events[b as usize]) else { return Ok(()) };
        self.pass.add_finding(&mut self.found, fault(a, b), (sites[0], Some(sites[1])), witness)
    }

    fn report_faults(&mut self, finished: bool) -> Result<(), Halt> {
        for (fault, site, other) in self.faults.clone() {
            // Until it has a witness, an uninitialised read is named by its node.
            let read = match fault {
                Fault::Uninitialized(_, read) => read.map(|read| read.index() as NodeId),
                _ => None,
            };
            self.report(fault, (site, other), read)?;
        }
        for index in 0..self.graph.open_reads.len() {
            let read = self.graph.open_reads[index];
            if let Some(place) =
                self.uninitialized(read).filter(|_| self.graph.may_read_initial(read))
            {
                let mark = self.graph.mark();
                self.graph.resolve(read, INITIAL, true);
                let reported = self.report(
                    Fault::Uninitialized(place, None),
                    (self.site_of(read), None),
                    Some(read),
                );
                self.graph.rewind(&mark);
                reported?;
            }
        }
        if finished {
            return self.report_exited_owners();
        }
        if self.runners.iter().any(|runner| runner.status == Status::Stopped)
            || self.faults.iter().any(|fault| matches!(fault.0, Fault::Mbarrier(_)))
        {
            return Ok(());
        }
        self.report_hang()
    }

    fn report(
        &mut self,
        fault: Fault,
        (site, other): (Site, Option<Site>),
        node: Option<NodeId>,
    ) -> Result<(), Halt> {
        self.merger.spoil();
        if !self.found.is_new(self.program, fault.kind(), site, other) {
            return Ok(());
        }
        let last = Some(self.runner(site.thread).position.last).filter(|&last| last != NONE);
        let Some((witness, events)) = self.witness(node.or(last).as_slice(), &[site.thread])?
        else {
            return Ok(());
        };
        let fault = match fault {
            Fault::Uninitialized(place, _) => {
                Fault::Uninitialized(place, node.and_then(|read| events[read as usize]))
            }
            fault => fault,
        };
        self.pass.add_finding(&mut self.found, fault, (site, other), witness)
    }

    /// Another CTA's shared memory may be used only while a thread there still waits for the access.
    fn report_exited_owners(&mut self) -> Result<(), Halt> {
        for node in 0..self.graph.nodes.len() as NodeId {
            let (event, site) = (self.graph.event(node), self.site_of(node));
            let placement = self.program.thread(site.thread).placement;
            let Some(footprint) = event
                .footprint()
                .filter(|f| f.space == Space::Shared && f.location.owner != placement.cta)
            else {
                continue;
            };
            let place = footprint.location;
            let is_owner =
                |thread: ThreadId| self.program.thread(thread).placement.cta == place.owner;
            let span = self.plan.clusters[placement.cluster as usize].clone().map(ThreadId);
            let mut cursors = span
                .filter(|&thread| is_owner(thread))
                .map(|thread| self.runner(thread).position.cursor);
            let location = self.graph.location_of(node);
            let writes = location
                .writes
                .iter()
                .copied()
                .filter(|&write| write == node || self.graph.node(write).atomic_read == node);
            let has_seen = |write: NodeId| {
                let sources = location
                    .reads
                    .iter()
                    .filter(|&&read| is_owner(self.site_of(read).thread))
                    .map(|&read| self.graph.node(read).source);
                sources.into_iter().any(|source| {
                    source == write || source < INITIAL && self.graph.overwrites(write, source)
                })
            };
            if !cursors.any(|cursor| cursor != NONE && self.graph.precedes(node, cursor))
                && !writes.into_iter().any(has_seen)
            {
                self.report(Fault::OwnerExited(place), (site, None), Some(node))?;
            }
        }
        Ok(())
    }

    fn report_hang(&mut self) -> Result<(), Halt> {
        self.merger.spoil();
        let mut stuck = Vec::new();
        for thread in self.program.thread_ids() {
            let runner = self.runner(thread);
            match runner.status {
                Status::Unstarted | Status::Exited => {}
                Status::Spinning(start) => {
                    let in_turn = |&read: &NodeId| {
                        read >= start
                            && self.site_of(read).thread == thread
                            && self.graph.node(read).source != NONE
                    };
                    stuck.push((
                        self.site(thread),
                        Some(self.pending.iter().copied().filter(in_turn).collect_vec()),
                    ));
                }
                _ => stuck.push((self.site(thread), None)),
            }
        }
        stuck.sort_by_key(|(site, reads)| {
            (reads.is_none(), matches!(self.op(*site), Op::Warp { .. }))
        });
        let Some(&(site, _)) = stuck.first().filter(|first| {
            self.found.is_new(self.program, crate::program::FindingKind::Hang, first.0, None)
        }) else {
            return Ok(());
        };
        let focus = stuck
            .iter()
            .filter_map(|(_, reads)| reads.as_ref())
            .flatten()
            .copied()
            .take(64)
            .collect_vec();
        let threads = focus.iter().map(|&read| self.site_of(read).thread).collect_vec();
        let Some((witness, events)) = self.witness(&focus, &threads)? else { return Ok(()) };
        let waiting = |reads: Vec<NodeId>| {
            Waiting::Spin(reads.into_iter().filter_map(|read| events[read as usize]).collect())
        };
        let stuck = stuck
            .into_iter()
            .map(|(site, reads)| Stuck { site, waiting: reads.map_or(Waiting::Barrier, waiting) });
        self.pass.add_finding(&mut self.found, Fault::Hang(stuck.collect()), (site, None), witness)
    }

    /// Records why the model forbids this execution, which gives the condition's outcome.
    fn refute(&mut self) -> Result<(), Halt> {
        let mut graph = self.graph.clone();
        let focus =
            self.finals.writes.iter().copied().filter(|&write| write != INITIAL).collect_vec();
        focus.iter().for_each(|&write| graph.assume_final(write));
        graph.solve_until_refuted();
        let (execution, events) =
            graph.export(&focus, &self.program.thread_ids().take(8).collect_vec());
        let relations = Relations::new(&execution, graph.model);
        // What is merely undecided so far explains nothing.
        let undecided = |violation: &Violation| {
            violation.cycle.iter().filter(|(_, step)| *step == Step::Unordered).count()
        };
        let violations = Axiom::ALL.into_iter().filter_map(|axiom| relations.violation_of(axiom));
        let Some(violation) =
            violations.filter(|violation| undecided(violation) < 2).min_by_key(undecided)
        else {
            return Ok(());
        };
        let final_writes = focus.iter().filter_map(|&write| events[write as usize]).collect();
        let (outcome, is_partial) = (self.finals.outcome.clone(), graph.is_too_large_to_export());
        self.found
            .add_refutation(Witness { execution, outcome, final_writes, is_partial }, violation)
    }
}
