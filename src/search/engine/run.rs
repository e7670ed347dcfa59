//! Runs threads until each has exited or waits.

use super::{Engine, Runner, Status};
use crate::model::{Action, Event};
use crate::program::{Cut, Error, Op, Register, Site, Special, ThreadId};
use crate::search::Fault;
use crate::search::graph::{MAX_NODES, NONE, Position};
use crate::search::pass::Halt;
use crate::search::relevance::Use;

/// A loop with no contended read is first suspected of being endless after this many turns.
const FIRST_SUSPICION: u64 = 1 << 10;
/// How many turns after each suspicion are compared with it.
const COMPARED_TURNS: u64 = 64;
/// A pass that must start again anyway follows a loop no further than this.
const DOOMED_TURNS: u64 = 1 << 18;
/// A fence that repeats one of so many before it is left out, which can only allow more.
const FENCES_IN_A_ROW: u32 = 6;

impl Engine<'_> {
    /// Clusters start one at a time, so that a finished one gives its memory to the next.
    #[inline]
    pub(super) fn run(&mut self) -> Result<(), Halt> {
        while !self.now.dead {
            if let Some(thread) = self.ready.pop_front() {
                self.run_thread(thread)?;
            } else if let Some(cluster) = self.stirred.pop() {
                self.tick(self.plan.clusters[cluster as usize].len() as u64)?;
                self.hold_meetings(cluster);
            } else if self.now.started as usize == self.runners.len() || !self.start_cluster() {
                break;
            }
        }
        Ok(())
    }

    fn start_cluster(&mut self) -> bool {
        let (first, threads) = (self.now.started, &self.program.threads);
        if threads[first as usize].launch != threads[self.now.launch_start as usize].launch {
            let signalling = self.pending.iter().any(|&read| self.is_waiting(read));
            if self.now.exited < first || signalling || self.ahead.is_some() {
                return false;
            }
            let ended = &self.runners[self.now.launch_start as usize..first as usize];
            let mut cursors = ended.iter().map(|runner| runner.position.cursor).collect();
            let copies: Vec<_> = self.copies.iter().map(|record| record.node).collect();
            let event = Event::new(Action::Barrier, None, threads[first as usize].placement);
            self.now.launch_node = self.graph.join(event, &mut cursors, &copies);
            self.now.launch_start = first;
        }
        self.now.started =
            self.plan.clusters[threads[first as usize].placement.cluster as usize].end;
        for thread in (first..self.now.started).map(ThreadId) {
            let words = self.frame_words(thread);
            let spare = self.spare_frames.pop_if(|spare| spare.1 == words && self.level == 0);
            let frame = spare.map_or(self.registers.len(), |spare| spare.0);
            self.registers.resize(self.registers.len().max(frame + words), 0);
            let initial = &self.program.body_of(thread).registers;
            self.registers[frame..][..initial.len()].copy_from_slice(initial);
            self.registers[frame + initial.len()..frame + words].fill(0);
            let position = Position { last: NONE, cursor: self.now.launch_node };
            let runner = self.runner_mut(thread);
            (runner.frame, runner.position) = (frame, position);
            self.wake(thread);
            if self.pass.absent.binary_search(&thread).is_ok() {
                self.runner_mut(thread).pc = self.program.body_of(thread).code.len() as u32;
            }
        }
        true
    }

    #[inline]
    pub(super) fn wake(&mut self, thread: ThreadId) {
        self.runner_mut(thread).status = Status::Ready;
        self.ready.push_back(thread);
    }

    /// Lets a waiting thread go on to its next instruction.
    #[inline]
    pub(super) fn resume(&mut self, thread: ThreadId) {
        self.runner_mut(thread).pc += 1;
        self.wake(thread);
    }

    #[inline]
    pub(super) fn assign(&mut self, thread: ThreadId, register: Register, value: u64) {
        let frame = self.runner_mut(thread).frame;
        self.registers[frame + register.index()] = value;
    }

    pub(super) fn stir(&mut self, thread: ThreadId) {
        let cluster = self.program.thread(thread).placement.cluster;
        if !self.stirred.contains(&cluster) {
            self.stirred.push(cluster);
        }
    }

    fn run_thread(&mut self, thread: ThreadId) -> Result<(), Halt> {
        let program = self.program;
        let code = &program.body_of(thread).code;
        let runner = self.runner_mut(thread);
        let (frame, mut pc, mut has_undefined) =
            (runner.frame, runner.pc, runner.following.is_some());
        let (mut turns, mut suspicion) = (0, (0, 0, 0));
        // Only contended accesses have names.
        let laps = (!self.knowledge.locations.is_empty()).then(|| self.plan.relevance(thread));
        while let Some(instruction) = code.get(pc as usize) {
            if self.ahead.is_some() {
                self.runners[thread.index()].pc = pc;
                match self.run_ahead(Site { thread, pc }) {
                    super::ahead::Step::Execute => {}
                    super::ahead::Step::Jump(next) => {
                        pc = next;
                        continue;
                    }
                    super::ahead::Step::Stall => {
                        self.runners[thread.index()].status = Status::Stopped;
                        return Ok(());
                    }
                }
            }
            if let (Op::Branch { .. }, Some(relevance)) = (&instruction.op, laps)
                && relevance.region(pc).loops
            {
                let runner = &mut self.runners[thread.index()];
                runner.laps = runner.laps.wrapping_add(1);
            }
            has_undefined = has_undefined && self.follow_undefined(Site { thread, pc });
            let registers = &mut self.registers[frame..];
            match instruction.op {
                Op::Compute { destination, function, ty, operands } => {
                    registers[destination.index()] =
                        function.apply(ty, operands.map(|operand| operand.value(registers)));
                }
                Op::Branch { test, target } if test.is_none_or(|test| test.holds(registers)) => {
                    let backward = target <= pc;
                    pc = target;
                    if backward {
                        turns += 1;
                        self.runners[thread.index()].pc = pc;
                        self.tick(1)?;
                        if turns >= FIRST_SUSPICION
                            && self.is_endless(thread, turns, &mut suspicion)
                        {
                            return Ok(());
                        }
                    }
                    continue;
                }
                Op::Branch { .. } | Op::Sleep { .. } => {}
                Op::Exit => break,
                ref op => {
                    self.runners[thread.index()].pc = pc;
                    self.execute(Site { thread, pc }, op)?;
                    if self.graph.nodes.len() >= MAX_NODES {
                        return Err(Halt::Cut(Cut::Events));
                    }
                    if self.runner(thread).status != Status::Ready || self.now.dead {
                        return Ok(());
                    }
                }
            }
            pc += 1;
        }
        self.runners[thread.index()].pc = pc;
        self.exit(thread);
        Ok(())
    }

    /// Brent's cycle test on a loop that has run long with no choice to make.
    #[cold]
    fn is_endless(
        &mut self,
        thread: ThreadId,
        turns: u64,
        suspicion: &mut (u64, u32, u64),
    ) -> bool {
        let pc = self.runner(thread).pc;
        let (since, suspect_pc, suspect_state) = *suspicion;
        if turns >= DOOMED_TURNS && self.found.is_doomed() {
            self.runner_mut(thread).status = Status::Stopped;
        } else if turns.is_power_of_two() {
            *suspicion = (turns, pc, self.state_of(thread, true));
        } else if turns - since <= COMPARED_TURNS
            && pc == suspect_pc
            && self.state_of(thread, true) == suspect_state
            && !self.let_time_pass(thread)
        {
            self.runner_mut(thread).status = Status::Spinning(NONE);
        }
        self.runner(thread).status != Status::Ready
    }

    /// Runs an instruction that is more than arithmetic. The thread is still `Ready` if it is done.
    fn execute(&mut self, site: Site, op: &Op) -> Result<(), Halt> {
        let thread = site.thread;
        match *op {
            Op::Special { destination, special } => {
                let value = self.special(site, special);
                self.assign(thread, destination, value);
            }
            Op::Fence { order, scope } => {
                self.now.synchronised = true;
                self.fence(Event { order, scope, ..self.event(Action::Fence, site) });
            }
            Op::ProxyFence { proxy, space } => {
                self.fence(Event { proxy, ..self.event(Action::ProxyFence(space), site) })
            }
            Op::MbarrierInitFence => self.fence(self.event(Action::Fence, site)),
            Op::Barrier(_) | Op::Warp { .. } | Op::ClusterArrive { .. } | Op::ClusterWait => {
                self.arrive(site)
            }
            Op::LabelledBarrier { .. } => self.arrive_at_label(site),
            Op::Copy(_) | Op::CopyArrive { .. } | Op::CommitGroup { .. } | Op::WaitGroup { .. } => {
                self.run_copy(site)
            }
            Op::Assert { condition, .. } if condition.value(self.frame(thread)) == 0 => {
                self.fail(thread, Fault::Assertion)
            }
            Op::Assert { .. } => {}
            Op::ActiveMask { .. } => return self.refuse(site, "activemask.b32"),
            Op::Unsupported(ref name) => return self.refuse(site, name),
            _ => self.access(site, op),
        }
        Ok(())
    }

    fn refuse(&mut self, site: Site, name: &str) -> Result<(), Halt> {
        // A pass that is wrong may be on a path that no execution takes.
        if self.found.is_doomed() {
            self.runner_mut(site.thread).status = Status::Stopped;
            return Ok(());
        }
        let span = self.program.instruction(site).origin.in_user_file();
        Err(Halt::Error(Error::at(span, format!("`{name}` is not supported"))))
    }

    /// A clock stands still until its thread can do nothing else, and then jumps.
    fn special(&mut self, site: Site, special: Special) -> u64 {
        if special != Special::Clock {
            return self.program.special(self.program.thread(site.thread), special);
        }
        if self.plan.relevance(site.thread).use_of(site.pc) == Use::Dead {
            return 0;
        }
        self.found.coverage.reads_clock = true;
        self.runner_mut(site.thread).time.get_or_insert(0);
        self.clock_of(site.thread)
    }

    pub(super) fn clock_of(&self, thread: ThreadId) -> u64 {
        u64::from(self.runner(thread).time.unwrap_or(0)) * (1 << 50 | 1 << 29)
    }

    pub(super) fn let_time_pass(&mut self, thread: ThreadId) -> bool {
        let time = self.runner_mut(thread).time.as_mut();
        time.filter(|jumps| **jumps < 3).map(|jumps| *jumps += 1).is_some()
    }

    fn fence(&mut self, event: Event) {
        if let Some(site) = event.site
            && !self.knowledge.locations.is_empty()
        {
            let Runner { position, fences_in_a_row, .. } = *self.runner(site.thread);
            let follows_fence = position.last != NONE
                && position.cursor == position.last
                && matches!(
                    self.graph.event(position.last).action,
                    Action::Fence | Action::ProxyFence(_)
                );
            let fences_in_a_row = if follows_fence { fences_in_a_row } else { 0 };
            // A loop over quiet memory would fill the graph with fences that have nothing between them.
            if fences_in_a_row >= FENCES_IN_A_ROW {
                let row = std::iter::once(position.last)
                    .chain(self.graph.earlier_in_thread(position.last));
                if row.take(FENCES_IN_A_ROW as usize).any(|fence| self.site_of(fence) == site) {
                    return;
                }
            }
            let node = self.graph.push_fence(event, position);
            let runner = self.runner_mut(site.thread);
            (runner.position, runner.fences_in_a_row) = (Position::at(node), fences_in_a_row + 1);
        }
    }

    fn exit(&mut self, id: ThreadId) {
        self.observe_undefined(id);
        self.now.dead |= self.now.hanging;
        self.now.exited += 1;
        self.now.just_exited = true;
        let rank = self.now.exited;
        let runner = self.runner_mut(id);
        (runner.status, runner.exit_rank) = (Status::Exited, rank);
        let (frame, thread) = (runner.frame, self.program.thread(id));
        if self.level == 0 && self.plan.observed_registers(thread.body).is_empty() {
            self.spare_frames.push((frame, self.frame_words(id)));
        }
        if (self.plan.has_shared || self.plan.has_meetings)
            && (self.level == 0 || self.plan.has_meetings || !self.remote.is_empty())
        {
            self.stir(id);
        }
    }
}
