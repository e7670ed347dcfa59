//! Runs threads ahead of the reads that they wait at, with those values unknown, to find the
//! writes that do not depend on them.

use rustc_hash::FxHashMap;

use super::access::low_bytes;
use super::promise::Name;
use super::{Engine, Runner, Status};
use crate::model::Model;
use crate::program::{AtomicOp, Memory, Op, Operand, Site, Space, ThreadId};
use crate::search::graph::{LocationId, NONE, NodeId};
use crate::search::knowledge::Fact;
use crate::search::pass::Halt;

/// The reads that a value depends on. Bit 0 stands for all that threads really wait at, and each
/// other bit for a read met on the way ahead; the last bit is shared by any beyond.
type Taint = u64;
const WAITING: Taint = 1;

/// The most instructions that one look ahead runs for each thread, up to so many threads.
const STEPS: usize = 20_000;
const MAX_THREADS: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Ahead {
    /// By index into `Engine::registers`.
    registers: FxHashMap<usize, Taint>,
    /// Quiet and local memory, by word. Threads are not told apart, but for local memory.
    memory: FxHashMap<(u64, u32), Taint>,
    counts: FxHashMap<(Site, LocationId, bool), u32>,
    /// Each with the issued writes that its thread has seen at that location.
    pub reads: Vec<(Name, Vec<NodeId>)>,
    /// The issued writes that each thread has observed on the way ahead.
    observed: Vec<(ThreadId, NodeId)>,
    /// Each with its value, and the waiting reads that it may serve.
    pub writes: Vec<(Name, u64, Vec<NodeId>)>,
    waiting: Vec<NodeId>,
    /// Some write, known or not, may serve a waiting read.
    pub is_promising: bool,
    /// A thread that has stalled could let others go on with no ordering, if more were known.
    may_release: bool,
    /// A thread has got as far as a meeting or its exit, and one of its cluster is yet to read.
    meets_reader: bool,
    /// The reads whose values would let more writes be known.
    pub wanted: Taint,
    /// The threads that are still at the read that they really wait for.
    heads: Vec<ThreadId>,
    steps: usize,
    /// The threads that have so far done only what they would do from their read in any state.
    plain: FxHashMap<ThreadId, Site>,
    /// The state of a thread at each read in a loop, and how many early sources had been used.
    turns: FxHashMap<(Site, u64), u32>,
    early_reads: u32,
    /// An early source only makes a thread spin, so it adds nothing.
    pub spun: bool,
}

pub(super) enum Step {
    Execute,
    Jump(u32),
    Stall,
}

impl Engine<'_> {
    /// Writes that are sure to precede a thread's next access to a location.
    fn seen_by(&self, ahead: &Ahead, thread: ThreadId, location: LocationId) -> Vec<NodeId> {
        let (cursor, accesses) =
            (self.runner(thread).position.cursor, &self.graph.locations[location as usize]);
        let observed = ahead.observed.iter().filter(|seen| seen.0 == thread).map(|seen| seen.1);
        let is_past = |node: &NodeId| cursor != NONE && self.graph.precedes(*node, cursor);
        let by_reads = accesses
            .reads
            .iter()
            .copied()
            .filter(is_past)
            .filter_map(|read| self.graph.strong_source(read));
        let seen = accesses.writes.iter().copied().filter(is_past).chain(by_reads).chain(observed);
        let is_plain = !self.knowledge.locations[location as usize].out_of_order;
        seen.filter(|&write| is_plain && self.graph.node(write).location == location).collect()
    }

    /// A read that waits holds back the writes after it. Those that do not depend on it can still
    /// be read, so their readers must be able to wait too, though no write has come late for them.
    pub(super) fn find_delayed_writes(&mut self, read: NodeId) -> Result<(), Halt> {
        let site = self.site_of(read);
        if self.graph.model == Model::Sc
            || self.ghosts.barren.contains(&site)
            || self.knowledge.knows(Fact::RunsAhead(site))
        {
            return Ok(());
        }
        let ahead = self.look_ahead(&[read])?;
        if ahead.wanted != 0 || !ahead.writes.is_empty() || ahead.meets_reader {
            self.learn(Fact::RunsAhead(site));
        }
        ahead
            .writes
            .iter()
            .for_each(|&(Name(site, location, _), ..)| self.learn_delayed(site, location));
        Ok(())
    }

    pub(super) fn learn_delayed(&mut self, writer: Site, location: LocationId) {
        let place = self.knowledge.locations[location as usize].place;
        self.learn(Fact::Delayed(place));
        self.learn(Fact::LateWriter(place, writer));
    }

    /// A thread that is held back holds back those who wait to meet it.
    pub(super) fn share_delay(&mut self, threads: &[ThreadId]) {
        if threads.iter().any(|&thread| self.runner(thread).delayed) {
            for &thread in threads {
                let runner = self.runner(thread);
                if runner.is_at_meeting() && !runner.delayed {
                    self.runner_mut(thread).delayed = true;
                }
            }
        }
    }

    pub(super) fn look_ahead(&mut self, waiting: &[NodeId]) -> Result<Box<Ahead>, Halt> {
        let mark = self.mark();
        let blocks = |&&read: &&NodeId| {
            self.note(read).signal.is_none() && !self.ghosts.barren.contains(&self.site_of(read))
        };
        let heads: Vec<ThreadId> =
            waiting.iter().filter(blocks).map(|&read| self.site_of(read).thread).collect();
        let plain = heads.iter().map(|&thread| (thread, self.site(thread))).collect();
        heads.iter().for_each(|&thread| self.wake(thread));
        self.ahead = Some(Box::new(Ahead {
            steps: STEPS * self.runners.len().min(MAX_THREADS),
            heads,
            plain,
            waiting: waiting.to_vec(),
            ..Ahead::default()
        }));
        let mut ran = self.run();
        while ran.is_ok() && self.pass_labels_ahead() {
            ran = self.run();
        }
        let mut ahead = self.ahead.take().unwrap_or_default();
        ahead.is_promising |= ahead.may_release && self.runners.iter().any(Runner::is_at_meeting);
        ahead.meets_reader =
            waiting.iter().any(|&read| self.meets_reader(self.site_of(read).thread));
        self.rewind(&mark);
        ran.map(|()| ahead)
    }

    fn meets_reader(&self, thread: ThreadId) -> bool {
        let runner = self.runner(thread);
        let cluster = &self.plan.clusters[self.program.thread(thread).placement.cluster as usize];
        (self.plan.has_meetings || self.plan.has_labels)
            && (runner.is_at_meeting() || runner.status == Status::Exited)
            && cluster.clone().any(|other| self.runner(ThreadId(other)).status == Status::Reading)
    }

    /// What a meeting computes depends on the operands of all who take part.
    pub(super) fn share_dependencies(&mut self, threads: &[ThreadId]) {
        let Some(mut ahead) = self.ahead.take() else { return };
        let taint = threads
            .iter()
            .fold(0, |all, &thread| all | self.input_taint(&ahead, self.site(thread)));
        threads.iter().for_each(|&thread| self.taint_outputs(&mut ahead, self.site(thread), taint));
        self.ahead = Some(ahead);
    }

    fn operand_taint(&self, ahead: &Ahead, thread: ThreadId, operand: Operand) -> Taint {
        let index = operand.register().map(|register| self.runner(thread).frame + register.index());
        index.and_then(|index| ahead.registers.get(&index)).copied().unwrap_or(0)
    }

    fn input_taint(&self, ahead: &Ahead, site: Site) -> Taint {
        let mut taint = 0;
        self.op(site).for_each_input(|register| {
            taint |= self.operand_taint(ahead, site.thread, Operand::Register(register))
        });
        taint
    }

    fn taint_outputs(&self, ahead: &mut Ahead, site: Site, taint: Taint) {
        let frame = self.runner(site.thread).frame;
        ahead
            .registers
            .extend(self.op(site).outputs().map(|register| (frame + register.index(), taint)));
    }

    /// Decides what a thread that is running ahead does with its next instruction.
    pub(super) fn run_ahead(&mut self, site: Site) -> Step {
        let Some(mut ahead) = self.ahead.take() else { return Step::Execute };
        let step = match ahead.steps.checked_sub(1) {
            Some(steps) => {
                ahead.steps = steps;
                self.step_ahead(&mut ahead, site)
            }
            None => {
                self.found.cut_short(crate::program::Cut::Loop(site));
                Step::Stall
            }
        };
        self.ahead = Some(ahead);
        step
    }

    fn step_ahead(&mut self, ahead: &mut Ahead, site: Site) -> Step {
        let (op, thread) = (self.op(site), site.thread);
        let folds = self.graph.model.dependencies_fold();
        let (taint, skip) = (self.input_taint(ahead, site), Step::Jump(site.pc + 1));
        let is_straight = matches!(op, Op::Compute { .. } | Op::Special { .. } | Op::Fence { .. })
            || op.access().is_some() && (taint & WAITING != 0 || ahead.heads.contains(&thread));
        if matches!(op, Op::Branch { test: Some(_), .. })
            && taint & WAITING != 0
            && self.plan.relevance(thread).region(site.pc).stalls
        {
            self.ghosts.barren.extend(ahead.plain.remove(&thread));
        } else if !is_straight || op.writes() && !self.graph.model.exchange_depends() {
            ahead.plain.remove(&thread);
        }
        let control = match *op {
            Op::Compute { function, ty, operands, .. } => {
                self.taint_outputs(
                    ahead,
                    site,
                    if folds && function.folds_away(ty, operands) { 0 } else { taint },
                );
                return Step::Execute;
            }
            Op::Branch { test: Some(test), .. }
                if folds && test.left == test.right && !test.ty.is_float() =>
            {
                return Step::Execute;
            }
            Op::Branch { .. } if taint != 0 => return self.pass_branch(ahead, site, taint),
            Op::Assert { .. } if taint != 0 => return skip,
            Op::Fence { .. } | Op::ProxyFence { .. } | Op::MbarrierInitFence => return skip,
            Op::LabelledBarrier { quorum, .. } if taint != 0 || quorum.is_some() => return skip,
            Op::CommitGroup { .. } | Op::WaitGroup { .. } => return skip,
            Op::Copy(_) | Op::CopyArrive { .. } => return Step::Stall,
            Op::ActiveMask { .. } | Op::Unsupported(_) => return Step::Stall,
            Op::Barrier(barrier) => [Some(barrier.id), barrier.count],
            Op::Warp { mask, .. } => [Some(mask), None],
            _ if op.access().is_some() => return self.access_ahead(ahead, site, taint),
            _ => [None, None],
        };
        let control = control
            .into_iter()
            .flatten()
            .fold(0, |all, operand| all | self.operand_taint(ahead, thread, operand));
        if control != 0 {
            return self.stall(ahead, site, control);
        }
        if matches!(op, Op::Special { .. }) {
            self.taint_outputs(ahead, site, 0);
        }
        Step::Execute
    }

    /// Notes a write, at this location or an unknown one, that would be known if some reads were.
    /// Returns the waiting reads that it may serve: not those that precede it.
    fn want(
        &self,
        ahead: &mut Ahead,
        thread: ThreadId,
        taint: Taint,
        location: Option<LocationId>,
    ) -> Vec<NodeId> {
        if taint & WAITING != 0 {
            return Vec::new();
        }
        let cursor = self.runner(thread).position.cursor;
        let may_serve = |&read: &NodeId| {
            let at = self.graph.node(read).location;
            let precedes = cursor != NONE && (read == cursor || self.graph.precedes(read, cursor));
            location.is_none_or(|location| location == at)
                && (!precedes
                    || self.graph.lenient && self.site_of(read).thread != thread
                    || self.knowledge.locations[at as usize].out_of_order)
        };
        let served: Vec<NodeId> = ahead.waiting.iter().copied().filter(may_serve).collect();
        ahead.wanted |= taint;
        ahead.is_promising |= !served.is_empty();
        served
    }

    /// Stops a thread at an instruction on which all that follows depends.
    fn stall(&self, ahead: &mut Ahead, site: Site, taint: Taint) -> Step {
        let Site { thread, pc } = site;
        self.want(ahead, thread, taint, None);
        ahead.may_release |= taint & WAITING == 0
            && (self.plan.meets_beyond_barriers
                || self
                    .plan
                    .relevance(thread)
                    .may_release_unordered(self.program.body_of(thread), pc));
        Step::Stall
    }

    /// Jumps to the rejoin of a branch that cannot be decided.
    fn pass_branch(&mut self, ahead: &mut Ahead, site: Site, taint: Taint) -> Step {
        let relevance = self.plan.relevance(site.thread);
        let region = relevance.region(site.pc);
        if region.stalls || !self.graph.model.dependencies_fold() {
            return self.stall(ahead, site, taint);
        }
        if region.writes {
            self.want(ahead, site.thread, taint, None);
        }
        for register in relevance.assigned_in_region(self.program.body_of(site.thread), site.pc) {
            *ahead
                .registers
                .entry(self.runner(site.thread).frame + register.index())
                .or_default() |= taint;
        }
        Step::Jump(relevance.flow.rejoin(site.pc))
    }

    fn access_ahead(&mut self, ahead: &mut Ahead, site: Site, inputs: Taint) -> Step {
        let (op, thread, skip) = (self.op(site), site.thread, Step::Jump(site.pc + 1));
        let Some((address, access)) = op.access() else { return skip };
        let is_head = ahead
            .heads
            .iter()
            .position(|&head| head == thread)
            .map(|index| ahead.heads.swap_remove(index))
            .is_some();
        let address_taint = self.operand_taint(ahead, thread, address.base);
        if address_taint != 0 {
            if op.writes() {
                self.want(ahead, thread, address_taint, None);
            }
            self.taint_outputs(ahead, site, address_taint);
            return skip;
        }
        // An atomic's operands reach only its write.
        let into_result = if matches!(op, Op::Atomic { .. }) { 0 } else { inputs };
        let (address, bytes) = (address.value(self.frame(thread)), access.ty.bytes());
        let is_local = Memory::space_of(address) == Space::Local;
        let resolved = self
            .program
            .resolve(self.program.thread(thread), address, bytes)
            .ok()
            .filter(|_| !is_local);
        let Some((location, parts)) =
            resolved.and_then(|(place, _)| self.knowledge.extent(place, bytes))
        else {
            let owner =
                if is_local { thread.0 } else { resolved.map_or(0, |(place, _)| place.owner) };
            let words =
                (address / 4..=(address + u64::from(bytes) - 1) / 4).map(|word| (word, owner));
            let old =
                words.clone().fold(0, |all, word| all | ahead.memory.get(&word).unwrap_or(&0));
            self.taint_outputs(ahead, site, old | into_result);
            if op.writes() {
                let kept = if op.reads() || bytes < 4 { old } else { 0 };
                ahead.memory.extend(words.map(|word| (word, inputs | kept)));
            }
            return Step::Execute;
        };
        let (mut old, mut read_taint) = (0, 0);
        if op.reads() && (is_head || parts > 1) {
            read_taint = WAITING;
        } else if op.reads() {
            let name = Name(site, location, self.lap_at(site));
            let state = (site, self.state_of(thread, true));
            if let Some(early_reads) = ahead.turns.insert(state, ahead.early_reads) {
                ahead.spun |= early_reads < ahead.early_reads;
                return Step::Stall;
            }
            match self.ghosts.early.iter().find(|early| early.0 == name) {
                Some(&(_, source, value)) => {
                    (old, ahead.early_reads) = (value, ahead.early_reads + 1);
                    let observed = self
                        .issued(source)
                        .filter(|&write| self.are_strong(self.site_of(write), site));
                    ahead.observed.extend(observed.map(|write| (thread, write)));
                }
                None => {
                    ahead.reads.push((name, self.seen_by(ahead, thread, location)));
                    read_taint = 1 << ahead.reads.len().min(63);
                }
            }
            if self.counts_past_bound(ahead, site, location, false) {
                return Step::Stall;
            }
        }
        let is_free = matches!(op, Op::Atomic { op: AtomicOp::Exchange, .. })
            && !self.graph.model.exchange_depends();
        let write_taint = inputs | if is_free { 0 } else { read_taint };
        let performed = op.perform(self.frame(thread), old).unwrap_or_default();
        op.outputs().for_each(|register| self.assign(thread, register, performed.0));
        self.taint_outputs(ahead, site, read_taint | into_result);
        let written =
            performed.1.or((op.writes() && self.graph.model.failed_swap_writes()).then_some(old));
        if op.writes() && (write_taint != 0 || written.is_some()) {
            if !op.reads()
                || write_taint != 0
                || written.map(|new| low_bytes(new, bytes)) != Some(old)
            {
                self.count_effect(thread);
            }
            let mut rest = written.unwrap_or(0);
            for location in location..location + parts {
                let name = Name(site, location, self.lap_at(site));
                if self.counts_past_bound(ahead, site, location, true) {
                    return Step::Stall;
                }
                let bytes = self.knowledge.locations[location as usize].bytes;
                let served = self.want(ahead, thread, write_taint, Some(location));
                ahead.writes.extend((write_taint == 0).then_some((
                    name,
                    low_bytes(rest, bytes),
                    served,
                )));
                rest = rest.unbounded_shr(8 * bytes);
            }
        }
        debug_assert_eq!(self.runner(thread).status, Status::Ready);
        skip
    }

    fn counts_past_bound(
        &self,
        ahead: &mut Ahead,
        site: Site,
        location: LocationId,
        writes: bool,
    ) -> bool {
        let count = ahead
            .counts
            .entry((site, location, writes))
            .or_insert_with(|| self.accesses_at(site, location, writes).count() as u32);
        *count += 1;
        *count as usize > self.pass.turns + 1
    }
}
