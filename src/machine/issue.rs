//! A warp issues in order: each step waits for its operands and then for its scheduler.

use super::compile::{Step, Unit};
use super::engine::Machine;
use super::schedule::{Nudge, Turn};
use super::timing::Tick;
use super::warp::{Path, Spin, State, Unity, lanes};
use super::{Cause, Failure, Lack};
use crate::program::{Cut, MachineInstruction, Op, Operand, Pipe, Proxy, Space, Steering, Warps};

/// A loop that does not poll lets the warp's other paths run after this many turns.
const TURNS_BEFORE_YIELD: u32 = 1024;

/// A shorter sleep takes as long as one of this many nanoseconds.
const SHORTEST_SLEEP: u64 = 31;
/// A run ends once warps have slept through this many nanoseconds in which memory did not change.
const LONGEST_STANDSTILL: u64 = 2_000_000_000;

/// One step of some lanes, as it issues.
#[derive(Clone, Copy)]
pub(super) struct Issue<'a> {
    pub warp: usize,
    /// As it was before the step.
    pub path: Path,
    pub step: &'a Step,
    /// The lanes that the guard lets through.
    pub active: u32,
}

impl<'a> Machine<'a> {
    /// Runs a warp until it must wait for something that another event does first.
    pub(super) fn advance(&mut self, index: usize) -> Result<(), Failure> {
        (self.warps[index].alarm, self.warps[index].blocked) = (None, false);
        if self.code.is_assembled {
            return self.advance_assembled(index);
        }
        while self.reach_time(index, self.warps[index].next_issue) {
            let chosen = match self.warps[index].choose(&self.code.steps, self.now) {
                Ok(chosen) => chosen,
                Err(Some(time)) if self.reach_time(index, time) => continue,
                Err(_) => break,
            };
            let path = self.warps[index].storage.paths[chosen];
            let step = self.step(&path);
            let Some((ready, writer, cause)) = self.operands_ready(index, &path, step) else {
                self.warps[index].blocked = true;
                break;
            };
            if step.unit != Unit::Free {
                self.hold(index, ready, writer, cause);
                if ready > self.now {
                    continue;
                }
                if !self.take_turn(index, chosen, step) {
                    continue;
                }
            }
            let issue = self.issue(index, chosen)?;
            if step.unit == Unit::Free {
                self.compute(index, &path, issue.active, &step.op);
                for &output in &step.outputs {
                    let slot = self.warps[index].slot(&path, output);
                    (slot.ready, slot.writer, slot.cause) = (ready, writer, cause);
                }
            } else {
                self.traffic.instructions += 1;
                self.execute(&issue, chosen)?;
                if self.warps[index].live == 0 {
                    break;
                }
                self.hold(index, self.now + self.timing.issue, path.next, Cause::Compute);
            }
        }
        Ok(())
    }

    /// Moves a path past its next step. No lane is active in one that was computed ahead.
    #[inline]
    pub(super) fn issue(&mut self, index: usize, chosen: usize) -> Result<Issue<'a>, Failure> {
        let path = self.warps[index].storage.paths[chosen];
        self.spend(index, &path)?;
        let step = self.step(&path);
        if self.warps[index].computed_ahead == 0 {
            self.compute_ahead(index);
        }
        let warp = &mut self.warps[index];
        let active = if warp.computed_ahead > 0 { 0 } else { warp.active(&path, step) };
        warp.computed_ahead = warp.computed_ahead.saturating_sub(1);
        warp.storage.paths[chosen].next += 1;
        Ok(Issue { warp: index, path, step, active })
    }

    /// When the step's registers allow it to issue and what it waits for, if that is known yet.
    #[inline]
    fn operands_ready(
        &mut self,
        warp: usize,
        path: &Path,
        step: &Step,
    ) -> Option<(Tick, u32, Cause)> {
        let warp = &mut self.warps[warp];
        let mut latest = (0, path.next, Cause::Compute);
        if step.awaits_reads {
            (warp.pending_reads == 0).then_some(())?;
            latest = (warp.reads_until, path.next, Cause::Load);
        }
        for register in step.reads() {
            let slot = warp.slot(path, register);
            (slot.pending == 0).then_some(())?;
            // A result reaches another unit a cycle later than it reaches its own.
            let from = self.code.steps[slot.writer as usize].unit;
            let crosses = from.is_integer() && from != step.unit && step.unit != Unit::Free;
            let extra = match step.is_guarded_by(register) {
                true => self.timing.guard,
                false => self.timing.issue * Tick::from(crosses),
            };
            if slot.ready + extra > latest.0 {
                latest = (slot.ready + extra, slot.writer, slot.cause);
            }
        }
        for &register in &step.outputs {
            let slot = warp.slot(path, register);
            (slot.pending == 0).then_some(())?;
            if slot.cause != Cause::Compute && slot.ready > latest.0 {
                latest = (slot.ready, slot.writer, slot.cause);
            }
            if slot.free > latest.0 {
                latest = (slot.free, path.next, Cause::Drain);
            }
        }
        Some(latest)
    }

    /// Whether the step issues now. If not, the schedule or the scheduler has put it off.
    #[inline]
    pub(super) fn take_turn(&mut self, index: usize, chosen: usize, step: &Step) -> bool {
        let path = self.warps[index].storage.paths[chosen];
        if step.unit == Unit::Memory && !self.schedule.nudges.is_empty() && !path.stalled {
            let stall = self.nudge(Nudge::Stall(self.turn(index, &path)));
            if stall > 0 {
                let (until, warp) = (self.now + stall, &mut self.warps[index]);
                warp.storage.paths[chosen].stalled = true;
                if self.options.warps == Warps::Lockstep || warp.storage.paths.len() == 1 {
                    self.hold(index, until, path.next, Cause::Contention);
                } else {
                    warp.storage.paths[chosen].asleep_until = until;
                }
                return false;
            }
        }
        let warp = &mut self.warps[index];
        // A thread's time ends where it would issue its exit.
        let exits = matches!(step.op, Op::Exit) && warp.active(&path, step) == path.mask;
        if !warp.has_slot && !exits {
            let is_skipped = step.unit == Unit::Memory && warp.active(&path, step) == 0;
            let passes = match step.instruction.as_deref() {
                Some(MachineInstruction { pipe: Pipe::WideMultiply, .. }) => 2,
                Some(MachineInstruction { steering: Steering::Yield, .. }) => 4,
                _ => 1,
            };
            let unit = if is_skipped { Unit::Control } else { step.unit };
            let slot =
                self.sms[warp.sm].take_slot(warp.scheduler, (unit, passes), self.now, self.timing);
            if slot > self.now {
                warp.has_slot = true;
                self.hold(index, slot, path.next, Cause::Compute);
                return false;
            }
        }
        warp.has_slot = false;
        warp.storage.paths[chosen].stalled = false;
        let cause = if step.suspends { Cause::Barrier } else { Cause::Contention };
        self.charge(index, self.now, path.next, cause);
        true
    }

    /// Which turn of its next step the path is at.
    pub(super) fn turn(&self, warp: usize, path: &Path) -> Turn {
        let (warp, pc) = (warp as u32, path.next);
        Turn { warp, pc, nth: self.turns.get(&(warp, pc)).copied().unwrap_or(0) }
    }

    pub(super) fn execute(&mut self, issue: &Issue<'a>, chosen: usize) -> Result<(), Failure> {
        let Issue { warp, path, step, active } = *issue;
        match step.op {
            Op::Branch { target, .. } => return self.branch(issue, chosen, target),
            Op::Exit if active == path.mask => {
                self.warps[warp].storage.paths[chosen].next = path.next;
                return self.exit(warp, chosen);
            }
            Op::Exit => {
                self.hold(warp, self.now + self.timing.branch_not_taken, path.next, Cause::Compute);
                if active != 0 {
                    let leaving = self.warps[warp].split(chosen, active);
                    return self.exit(warp, leaving);
                }
            }
            _ if step.unit == Unit::Join => {
                self.hold(warp, self.now + self.timing.reconverge, path.next, Cause::Compute);
            }
            _ if step.unit == Unit::Settle => {
                self.hold(warp, self.now + self.timing.branch_not_taken, path.next, Cause::Compute);
            }
            _ if step.unit == Unit::Yield => self.give_way(issue, chosen),
            _ if step.suspends && self.suspend(issue, chosen)? => {}
            _ if step.unit == Unit::Memory => {
                self.access(issue)?;
                if self.trace.is_some() || !self.schedule.nudges.is_empty() {
                    *self.turns.entry((warp as u32, path.next)).or_default() += 1;
                }
            }
            Op::Compute { .. } | Op::Special { .. } | Op::ActiveMask { .. } => {
                self.compute(warp, &path, active, &step.op);
                let ready = self.now + self.timing.latency[step.unit as usize];
                self.warps[warp].deliver(&path, step, ready, Cause::Compute);
                if step.unit.may_call() {
                    self.hold(warp, ready, path.next, Cause::Compute);
                }
            }
            Op::Fence { order, scope } => self.fence(issue, order, scope),
            Op::ProxyFence { .. } | Op::MbarrierInitFence => {
                self.memory.unfenced.clear();
                self.order_in_sm(issue);
                if let Op::ProxyFence { proxy: Proxy::Async, space: None | Some(Space::Global) } =
                    step.op
                {
                    self.hold(warp, self.now + self.timing.fence_proxy, path.next, Cause::Fence);
                }
            }
            Op::CommitGroup { bulk } => self.commit_group(issue, bulk),
            Op::WaitGroup { bulk, pending, sources_only } => {
                self.wait_group(issue, bulk, pending, sources_only)
            }
            Op::Assert { condition, .. } => {
                let fails = |&lane: &usize| self.warps[warp].read(&path, condition, lane) == 0;
                if let Some(lane) = lanes(active).find(fails) {
                    return Err(Failure::Assertion(self.site_of(warp, lane, path.next)));
                }
            }
            Op::Sleep { nanoseconds } => return self.sleep(issue, chosen, nanoseconds),
            Op::Unsupported(ref name) => {
                let site = self.site(warp, &path);
                return Err(Failure::Lacks(Lack::Instruction(name.clone()), Some(site)));
            }
            _ => return self.synchronise(issue, chosen),
        }
        Ok(())
    }

    fn sleep(&mut self, issue: &Issue, chosen: usize, nanoseconds: Operand) -> Result<(), Failure> {
        let Issue { warp, path, .. } = *issue;
        // A wait whose back-off reads a clock never comes back to the same state.
        if self.unchanged_since.0 != self.changes {
            self.unchanged_since = (self.changes, self.now);
        } else if self.now > self.unchanged_since.1 + LONGEST_STANDSTILL * self.timing.nanosecond {
            return Err(Failure::Cut(Cut::Loop(self.site(warp, &path))));
        }
        // The card wakes a warp on the next tick of a period that is a power of two. The ISA caps a
        // sleep at a millisecond.
        let asked = u64::from(self.first_value(issue, nanoseconds) as u32);
        let period = (asked.clamp(SHORTEST_SLEEP, 1_000_000) + 1).next_power_of_two();
        let period = (period * self.timing.nanosecond).max(1);
        let phase = self.draw([3, 0]).map_or(0, |draw| draw % period);
        let until = self.now + period - (self.now + phase) % period;
        if self.warps[warp].last.has_yielded {
            self.warps[warp].storage.paths[chosen].asleep_until = until;
        } else {
            self.hold(warp, until, path.next, Cause::Polling);
        }
        Ok(())
    }

    fn branch(&mut self, issue: &Issue, chosen: usize, target: u32) -> Result<(), Failure> {
        let Issue { warp, path, step, active } = *issue;
        if self.warps[warp].unity == Unity::Regrouping {
            self.warps[warp].unity = Unity::Whole;
        }
        let cycles = match active {
            0 => self.timing.branch_not_taken,
            _ if active != path.mask => self.timing.branch_not_taken + self.timing.divergence,
            _ if step.jumps_ahead => self.timing.branch_ahead,
            _ => self.timing.branch_taken,
        };
        self.hold(warp, self.now + cycles, path.next, Cause::Compute);
        if active == 0 {
            return Ok(());
        }
        let taken = self.warps[warp].split(chosen, active);
        self.warps[warp].storage.paths[taken].next = target;
        if self.code.steps[target as usize].rank <= step.rank {
            self.close_loop(issue, taken, step.polls)?;
        }
        Ok(())
    }

    /// The path `taken` has branched back. It fails if nothing can end the loop.
    pub(super) fn close_loop(
        &mut self,
        issue: &Issue,
        taken: usize,
        polls: bool,
    ) -> Result<(), Failure> {
        self.end_turn(issue.warp, taken, polls);
        let spin = self.warps[issue.warp].storage.paths[taken].spin;
        // Looking at every warp is worth it only now and then.
        if spin.stuck
            && (spin.turns as usize).is_multiple_of(1 + self.live_warps / 4)
            && self.is_hung()
        {
            return Err(Failure::Hang(self.site(issue.warp, &issue.path)));
        }
        Ok(())
    }

    /// A yield takes twice as long while the warp is split, and frees the lanes that wait at a join.
    fn give_way(&mut self, issue: &Issue, chosen: usize) {
        let warp = &mut self.warps[issue.warp];
        let is_split = warp.storage.paths.len() > 1;
        if is_split {
            warp.unity = Unity::Strayed;
        }
        if is_split && self.options.warps == Warps::Independent {
            warp.storage.paths[chosen].yielded = self.work;
        }
        let until = self.now + self.timing.poll * (1 + Tick::from(is_split));
        self.hold(issue.warp, until, issue.path.next, Cause::Polling);
    }

    /// Notices a path that spins, and lets the rest of its warp go ahead of it.
    fn end_turn(&mut self, index: usize, taken: usize, polls: bool) {
        let warp = &mut self.warps[index];
        let path = warp.storage.paths[taken];
        let mut spin = path.spin;
        if spin.changes != self.changes {
            spin = Spin {
                mask: spin.mask,
                turns: spin.turns,
                changes: self.changes,
                ..<_>::default()
            };
        }
        spin.turns = spin.turns.wrapping_add(1);
        spin.quiet_turns = spin.quiet_turns.saturating_add(1);
        // Brent's method, put off for long enough to pay for the hashing.
        let patience = 2 + (warp.storage.values.len() + warp.storage.local.len()) as u32 / 64;
        if let Some(power) = spin.quiet_turns.checked_sub(patience).and_then(u32::checked_ilog2) {
            let since = spin.quiet_turns - patience - (1 << power);
            if since < 8 && !spin.stuck {
                let fingerprint = warp.fingerprint(&path);
                spin.stuck = fingerprint == spin.fingerprint;
                if since == 0 {
                    spin.fingerprint = fingerprint;
                }
            }
        }
        // While lanes still leave a loop, those that left wait for the rest at its end.
        let fruitless = polls && spin.mask == path.mask;
        let yields = fruitless || spin.stuck || spin.turns.is_multiple_of(TURNS_BEFORE_YIELD);
        let is_alone =
            warp.storage.paths.iter().filter(|path| path.state == State::Ready).count() == 1;
        let yields = yields && self.options.warps == Warps::Independent && !is_alone;
        spin.mask = path.mask;
        warp.storage.paths[taken] =
            Path { spin, yielded: if yields { self.work } else { 0 }, ..path };
        if spin.stuck && self.options.warps == Warps::Lockstep {
            // In lockstep the other paths never run again.
            warp.storage.paths.iter_mut().for_each(|other| other.spin = spin);
        }
    }
}
