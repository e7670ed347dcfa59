//! Spin loops. A turn that leaves everything as it was can be dropped from an execution, so the
//! search prunes it and lets the read wait for a value that gets the thread out.

use itertools::Itertools;

use super::{Engine, Status, digest};
use crate::program::{Cut, Op, Register, Site, Space, ThreadId};
use crate::search::graph::{LocationId, NONE, NodeId};
use crate::search::knowledge::Fact;
use crate::search::retry::Retry;

/// A thread's state when it issued a read in a loop.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Turn {
    /// 0 outside a loop.
    pub state: u64,
    /// That of its whole cluster, if the loop holds a meeting; 0 until the read's first choice.
    pub group_state: u64,
    effects: u64,
    /// A digest of its local memory.
    pub local: u64,
    accesses: u32,
    meetings: u32,
    /// Where its live registers are in `Engine::turns`.
    pub registers: u32,
}

impl Turn {
    pub fn in_loop(&self) -> bool {
        self.state != 0
    }
}

impl<'a> Engine<'a> {
    /// Without `exact`, those that only reach the values of plain stores are left out.
    pub(super) fn live_registers(&self, thread: ThreadId, pc: u32, exact: bool) -> &'a [Register] {
        let live = self.plan.live_at(Site { thread, pc });
        if exact { &live.all } else { &live.needed }
    }

    /// Of a thread's local memory, and of which of its bits are undefined.
    pub(super) fn local_digest(&self, thread: ThreadId) -> u64 {
        let local = self.program.body_of(thread).registers.len()..self.frame_words(thread);
        digest(&self.frame(thread)[local]) ^ self.runner(thread).undefined_digest()
    }

    /// A digest of all that decides what a thread will do.
    pub(super) fn state_of(&mut self, thread: ThreadId, exact: bool) -> u64 {
        let runner = &self.runners[thread.index()];
        let live = self.live_registers(thread, runner.pc, exact);
        let (frame, local) = (&self.registers[runner.frame..], self.local_digest(thread));
        self.words.clear();
        self.words.extend([
            runner.pc.into(),
            runner.effects,
            runner.time.unwrap_or(0).into(),
            runner.copying.bytes(),
        ]);
        self.words.extend(live.iter().map(|register| frame[register.index()]));
        self.words.push(local);
        digest(&self.words) | 1
    }

    /// The optimistic update that a read belongs to, if its failed turns can be left out.
    #[inline]
    pub(super) fn retry_of(&self, read: NodeId) -> Option<Retry> {
        let site = self.site_of(read);
        let retry = self.plan.retry_at(site)?;
        let is_whole = self.graph.event(read).footprint()?.extent.1
            == self.knowledge.locations[self.graph.node(read).location as usize].bytes;
        (is_whole && !self.knowledge.knows(Fact::Exposed(Site { pc: retry.load, ..site })))
            .then_some(retry)
    }

    /// A failed turn shows if one of its accesses can race, or it stores where others have been.
    pub(super) fn watch_retries(&mut self, node: NodeId, first_suspect: usize) {
        let (site, location) = (self.site_of(node), self.graph.location_of(node));
        let is_other = |&other: &NodeId| self.site_of(other).thread != site.thread;
        let reuses = matches!(self.op(site), Op::Store { .. })
            && self.plan.retry_at(site).is_some()
            && location.reads.iter().chain(&location.writes).any(is_other);
        let racing = self.graph.suspects[first_suspect..].iter().flat_map(|&(a, b)| [a, b]);
        let start =
            |site: Site| self.plan.retry_at(site).map(|retry| Site { pc: retry.load, ..site });
        let exposed = racing
            .chain(reuses.then_some(node))
            .filter_map(|node| start(self.site_of(node)))
            .collect_vec();
        exposed.into_iter().for_each(|start| self.learn(Fact::Exposed(start)));
    }

    /// Stops the thread if its loop has been at this location as often as the pass allows.
    pub(super) fn is_past_bound(&mut self, site: Site, location: LocationId, writes: bool) -> bool {
        let location = &self.graph.locations[location as usize];
        let earlier = if writes { &location.writes } else { &location.reads };
        let past = earlier.len() >= self.pass.turns
            && earlier.iter().filter(|&&node| self.site_of(node) == site).count()
                >= self.pass.turns;
        if past {
            self.give_up(site.thread, Cut::Loop(site));
        }
        past
    }

    /// Looks for a spin as a read is issued. `None` if the read is not to be made.
    #[inline]
    pub(super) fn begin_turn(&mut self, site: Site, location: LocationId) -> Option<Turn> {
        if self.plan.relevance(site.thread).flow.loop_at(site.pc).is_none() {
            return Some(Turn::default());
        }
        self.begin_turn_of_loop(site, location)
    }

    fn begin_turn_of_loop(&mut self, site: Site, location: LocationId) -> Option<Turn> {
        let thread = site.thread;
        let exact = !self.plan.options.reductions || self.knowledge.knows(Fact::Needed(thread));
        self.runner_mut(thread).junk |= !exact && self.plan.live_at(site).carries_stored;
        let state = self.state_of(thread, exact);
        let (effects, meetings) = (self.runner(thread).effects, self.runner(thread).meetings);
        let reads = self.graph.locations[location as usize].reads.iter().rev().copied();
        let alike = |&read: &NodeId| {
            self.site_of(read) == site
                && self.note(read).turn.meetings == meetings
                && self.note(read).turn.effects == effects
        };
        let mut earlier = reads.filter(alike).peekable();
        let latest = earlier.peek().copied().filter(|_| self.plan.options.reductions);
        let repeated = earlier.find(|&read| self.note(read).turn.state == state);
        if let Some(start) =
            repeated.or_else(|| latest.filter(|&start| self.counts_for_ever(start, exact)))
            && !self.spin(start, &[thread])
        {
            return None;
        }
        if self.runner(thread).status != Status::Ready || self.is_past_bound(site, location, false)
        {
            return None;
        }
        let registers = self.turns.len() as u32;
        let frame = &self.registers[self.runner(thread).frame..];
        let live = self.live_registers(thread, site.pc, exact);
        self.turns.extend(live.iter().map(|register| frame[register.index()]));
        let state = self.state_of(thread, exact);
        let runner = self.runner(thread);
        Some(Turn {
            state,
            group_state: 0,
            effects: runner.effects,
            local: self.local_digest(thread),
            accesses: runner.accesses,
            meetings,
            registers,
        })
    }

    /// Looks for a spin with a meeting in it, once all else has stopped. False if it takes over.
    pub(super) fn begin_group_turn(&mut self, read: NodeId) -> bool {
        let (site, turn) = (self.site_of(read), self.note(read).turn);
        if !turn.in_loop()
            || turn.group_state != 0
            || !self.plan.relevance(site.thread).loops_with_meeting(site.pc)
        {
            return true;
        }
        let cluster = self.program.thread(site.thread).placement.cluster;
        let span = self.plan.clusters[cluster as usize].clone().map(ThreadId);
        let runs = |thread: &ThreadId| {
            self.program.thread(*thread).placement.cluster == cluster
                && self.runner(*thread).status != Status::Exited
        };
        let members = span.filter(runs).collect_vec();
        let states = members.iter().map(|&thread| self.state_of(thread, true)).collect_vec();
        let group_state = digest(&states) | 1;
        self.note_mut(read).turn.group_state = group_state;
        let mut earlier = self.graph.location_of(read).reads.iter().rev().copied();
        let repeats = |&other: &NodeId| {
            other < read
                && self.site_of(other) == site
                && self.note(other).turn.group_state == group_state
                && self.note(other).turn.meetings != turn.meetings
        };
        let Some(start) = earlier.find(repeats) else { return true };
        let moved =
            members.into_iter().filter(|&thread| self.runner(thread).meetings > 0).collect_vec();
        self.spin(start, &moved)
    }

    /// The `threads` are as they were when they issued `start`. True if they go on all the same.
    fn spin(&mut self, start: NodeId, threads: &[ThreadId]) -> bool {
        let thread = self.site_of(start).thread;
        let in_turn = |engine: &Self, node: NodeId| {
            node >= start && threads.contains(&engine.site_of(node).thread)
        };
        let issued = self.pending.iter().rev().copied().take_while(|&read| read >= start);
        let chosen =
            issued.filter(|&read| in_turn(self, read) && !self.is_waiting(read)).collect_vec();
        let is_promised = chosen.iter().any(|&read| self.graph.node(read).source == NONE);
        if is_promised && !self.now.hanging {
            // A turn that fails needs no promise, except to pass its value on.
            self.now.dead = !self.keep_write_back(start);
            return !self.now.dead;
        }
        let is_global = |&read: &NodeId| {
            self.graph.event(read).footprint().is_some_and(|f| f.space == Space::Global)
        };
        self.found.coverage.waits_across_ctas |=
            self.plan.clusters.len() > 1 && chosen.iter().any(is_global);
        self.found.coverage.spins = true;
        if self.now.hanging || chosen.is_empty() {
            if !chosen.iter().all(|&read| self.note(read).hanging) || self.let_time_pass(thread) {
                return true;
            }
            let reading = threads
                .iter()
                .filter(|&&other| other == thread || self.runner(other).status == Status::Reading);
            for other in reading.copied().collect_vec() {
                self.runner_mut(other).status = Status::Spinning(start);
            }
            return false;
        }
        // With a stale source there is a newer one to try, so waiting is not needed on this account.
        let is_fresh = |&read: &NodeId| {
            let source = self.graph.node(read).source;
            let mut writes = self.graph.location_of(read).writes.iter().rev();
            !writes.any(|&write| self.graph.overwrites(source, write) && !in_turn(self, write))
        };
        if chosen.iter().all(is_fresh) {
            match chosen[..] {
                [read] => self.notes[read as usize].spun = true,
                _ => chosen.iter().for_each(|&read| self.learn(Fact::Spins(self.site_of(read)))),
            }
        }
        // One failed turn is kept where it could race though the last turn does not.
        let place = self.knowledge.locations[self.graph.node(start).location as usize].place;
        let accesses = self.runner(thread).accesses.wrapping_sub(self.note(start).turn.accesses);
        let one_access = 1 + u32::from(self.op(self.site_of(start)).writes());
        let may_race = accesses > one_access
            || threads.len() > 1
            || self.knowledge.knows(Fact::Suspect(place));
        if chosen == [start] && !may_race && self.plan.has_atomics && self.now.exited > 0 {
            let node = self.graph.node(start);
            self.merger.futile.insert((
                self.site_of(start),
                self.note(start).turn.state,
                self.graph.value(node.location, node.source),
            ));
        }
        if self.keep_write_back(start) {
            return true;
        }
        let keep = may_race && self.plan.options.races && !self.now.kept_turn;
        if keep {
            // The turn that follows is not to be taken for a repeat of this one.
            self.count_effect(thread);
        }
        self.now.kept_turn |= keep;
        self.now.dead |= !keep;
        keep
    }

    /// Where accesses race, writing a value back can undo a newer write or bring it to a thread that
    /// could not have read it. So each loop that does keeps one failed turn.
    fn keep_write_back(&mut self, start: NodeId) -> bool {
        let (site, node) = (self.site_of(start), self.graph.node(start));
        let place = self.knowledge.locations[node.location as usize].place;
        let mut writes = self.graph.location_of(start).writes.iter().rev();
        let keep = self.knowledge.knows(Fact::Suspect(place))
            && writes.any(|&write| self.graph.node(write).atomic_read == start)
            && self.runner(site.thread).wrote_back_at != Some(site.pc);
        if keep {
            self.runner_mut(site.thread).wrote_back_at = Some(site.pc);
            self.count_effect(site.thread);
        }
        keep
    }
}
