//! Spin loops. A turn that leaves everything as it was can be dropped from an execution, so the
//! search prunes it and lets the read wait for a value that gets the thread out.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Engine, Status, digest};
use crate::program::{Cut, Op, Register, Site, Space, Special, ThreadId};
use crate::search::graph::{LocationId, NONE, NodeId};
use crate::search::knowledge::Fact;
use crate::search::retry::Retry;

/// The most turns of a counting spin that are run to see where it ends.
const MAX_COUNT: u64 = 1 << 25;
/// The longest turn of a counting spin, in instructions.
const MAX_TURN: usize = 4096;

/// A thread's state when it issued a read in a loop.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Turn {
    /// 0 outside a loop.
    pub state: u64,
    /// That of its whole cluster, if the loop holds a meeting; 0 until the read's first choice.
    pub group_state: u64,
    effects: u64,
    accesses: u32,
    meetings: u32,
    /// Where its live registers are in `Engine::turns`.
    registers: u32,
}

impl Turn {
    pub fn in_loop(&self) -> bool {
        self.state != 0
    }
}

/// The registers at the last turn of each counting spin that has been run.
pub(super) type Shortcuts = FxHashMap<u64, Option<Vec<u64>>>;

/// What one turn does, when its reads give known values.
#[derive(Default)]
struct Trace {
    /// The branches taken and the accesses made.
    path: u64,
    /// The ways out that a loaded value decides.
    exits: Vec<u32>,
}

impl<'a> Engine<'a> {
    /// Without `exact`, those that only reach the values of plain stores are left out.
    fn live_registers(&self, thread: ThreadId, pc: u32, exact: bool) -> &'a [Register] {
        let live = self.plan.live_at(Site { thread, pc });
        if exact { &live.all } else { &live.needed }
    }

    /// A digest of all that decides what a thread will do.
    pub(super) fn state_of(&mut self, thread: ThreadId, exact: bool) -> u64 {
        let runner = &self.runners[thread.index()];
        let live = self.live_registers(thread, runner.pc, exact);
        let frame = &self.registers[runner.frame..][..self.frame_words(thread)];
        self.words.clear();
        self.words.extend([
            runner.pc.into(),
            runner.effects,
            runner.time.unwrap_or(0).into(),
            runner.copying.bytes(),
        ]);
        self.words.extend(live.iter().map(|register| frame[register.index()]));
        self.words.extend_from_slice(&frame[self.program.body_of(thread).registers.len()..]);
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
        let latest = earlier.peek().copied();
        if let Some(start) = earlier.find(|&read| self.note(read).turn.state == state) {
            if !self.spin(start, &[thread]) {
                return None;
            }
        } else if let Some(start) = latest {
            self.skip_counted_turns(start, exact);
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
        if chosen.iter().any(|&read| self.graph.node(read).source == NONE) && !self.now.hanging {
            // A promise is never needed for a turn that fails.
            self.now.dead = true;
            return false;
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
        let keep = may_race && self.plan.options.races && !self.now.kept_turn;
        if keep {
            // The turn that follows is not to be taken for a repeat of this one.
            self.count_effect(thread);
        }
        self.now.kept_turn |= keep;
        self.now.dead |= !keep;
        keep
    }

    /// If the turn since `start` changed only a poll counter, runs on to the last such turn.
    ///
    /// Leaving at a count in between is no different from leaving at once, as long as the counter
    /// is dead on each way out that a loaded value opens.
    fn skip_counted_turns(&mut self, start: NodeId, exact: bool) {
        let site = self.site_of(start);
        let thread = site.thread;
        let body = self.program.body_of(thread);
        let live = self.live_registers(thread, site.pc, exact);
        let mut registers = self.frame(thread)[..body.registers.len()].to_vec();
        let saved = &self.turns[self.note(start).turn.registers as usize..];
        let counters = live
            .iter()
            .zip(saved)
            .filter(|(register, old)| registers[register.index()] != **old)
            .map(|(&register, _)| register)
            .collect_vec();
        let last = self.runner(thread).position.last;
        let turn = std::iter::once(last)
            .chain(self.graph.earlier_in_thread(last))
            .take_while(|&node| node >= start);
        let value = |read: NodeId| match self.graph.node(read) {
            node if node.source == NONE => self.note(read).open.then_some(0),
            node => node
                .event
                .footprint()
                .filter(|f| f.extent.1 == self.knowledge.locations[node.location as usize].bytes)
                .map(|_| self.graph.value(node.location, node.source)),
        };
        let reads = turn.filter(|&node| self.graph.event(node).is_read());
        let Some(values) = reads
            .map(|read| Some((self.site_of(read).pc, value(read)?)))
            .collect::<Option<Vec<_>>>()
        else {
            return;
        };
        if counters.is_empty() || body.local_bytes > 0 && !self.keeps_local_memory(site) {
            return;
        }
        let mut next = registers.clone();
        let Some(first) = self.replay_turn(site, &values, &mut next, true) else { return };
        let only_counts =
            live.iter().all(|r| counters.contains(r) != (next[r.index()] == registers[r.index()]));
        let escapes =
            |&pc: &u32| self.live_registers(thread, pc, exact).iter().any(|r| counters.contains(r));
        if !only_counts || first.exits.iter().any(escapes) {
            return;
        }
        let shape = [self.program.thread(thread).body.0.into(), site.pc.into(), first.path];
        let key = shape
            .into_iter()
            .chain(values.iter().map(|value| value.1))
            .chain(live.iter().map(|r| registers[r.index()]))
            .collect_vec();
        let key = digest(&key);
        if !self.shortcuts.contains_key(&key) {
            let has_time =
                |turn: &u64| turn % 4096 != 0 || self.plan.options.budget.spent().is_none();
            let ends = (0..MAX_COUNT).take_while(has_time).any(|_| {
                if counters.iter().all(|r| next[r.index()] == registers[r.index()]) {
                    return true;
                }
                registers.clone_from(&next);
                self.replay_turn(site, &values, &mut next, false)
                    .is_none_or(|turn| turn.path != first.path)
            });
            self.shortcuts.insert(key, ends.then_some(registers));
        }
        let Some(end) = self.shortcuts[&key].clone() else {
            return self.give_up(thread, Cut::Loop(site));
        };
        live.iter().for_each(|&register| self.assign(thread, register, end[register.index()]));
        self.found.coverage.spins = true;
        self.count_effect(thread);
    }

    /// Whether the loop has no store, so that its turns cannot differ in local memory.
    fn keeps_local_memory(&self, site: Site) -> bool {
        let flow = &self.plan.relevance(site.thread).flow;
        let code = (0..).zip(&self.program.body_of(site.thread).code);
        !code
            .filter(|(pc, _)| flow.loop_at(*pc) == flow.loop_at(site.pc))
            .any(|(_, i)| matches!(i.op, Op::Store { .. }))
    }

    /// Runs one turn on `registers` alone. `None` if it leaves the loop or has any effect.
    fn replay_turn(
        &self,
        start: Site,
        values: &[(u32, u64)],
        registers: &mut [u64],
        find_exits: bool,
    ) -> Option<Trace> {
        let code = &self.program.body_of(start.thread).code;
        let mut loaded = vec![false; if find_exits { registers.len() } else { 0 }];
        let (mut trace, mut pc) = (Trace::default(), start.pc);
        for _ in 0..MAX_TURN {
            let op = &code.get(pc as usize)?.op;
            let mut from_load = op.reads();
            if find_exits {
                op.for_each_input(|register| from_load |= loaded[register.index()]);
                op.outputs().for_each(|register| loaded[register.index()] = from_load);
            }
            let (mut next, mut step) = (pc + 1, 0);
            match *op {
                Op::Compute { destination, function, ty, operands } => {
                    registers[destination.index()] =
                        function.apply(ty, operands.map(|operand| operand.value(registers)));
                }
                Op::Special { special: Special::Clock, .. }
                    if self.runner(start.thread).time > Some(0) =>
                {
                    return None;
                }
                Op::Special { destination, special } => {
                    registers[destination.index()] =
                        self.program.special(self.program.thread(start.thread), special)
                }
                Op::Branch { test, target } => {
                    let taken = test.is_none_or(|test| test.holds(registers));
                    trace.exits.extend(
                        from_load
                            .then_some(if taken { next } else { target })
                            .filter(|_| find_exits),
                    );
                    next = if taken { target } else { next };
                    step = next.into();
                }
                Op::Assert { condition, .. } if condition.value(registers) != 0 => {}
                Op::Sleep { .. } | Op::Fence { .. } => {}
                _ => {
                    let old = values.iter().filter(|value| value.0 == pc).exactly_one().ok()?.1;
                    let (address, access) = op.access()?;
                    step = address.value(registers);
                    let (result, _) = op.perform(registers, old).ok().filter(|(_, new)| {
                        new.is_none_or(|new| access.ty.extend(new) == access.ty.extend(old))
                    })?;
                    // What a swap expects is part of what it does.
                    if let Op::Atomic { operands, .. } = op {
                        step = digest(&[
                            step,
                            operands[0].value(registers),
                            operands[1].value(registers),
                        ]);
                    }
                    op.outputs().for_each(|register| registers[register.index()] = result);
                }
            }
            trace.path = if step == 0 {
                trace.path
            } else {
                (trace.path.rotate_left(23) ^ step).wrapping_mul(0x9e37_79b9_7f4a_7c15)
            };
            pc = next;
            if pc == start.pc {
                return Some(trace);
            }
        }
        None
    }
}
