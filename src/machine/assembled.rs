//! A warp issues machine code: each instruction waits for the stall before it and for the
//! scoreboards that it names, and for nothing else.

use super::compile::{Step, Unit};
use super::engine::Machine;
use super::issue::Issue;
use super::sm::{INSTRUCTIONS_PER_LINE, LINES_AHEAD};
use super::timing::{CYCLE, Tick};
use super::warp::{Issued, Path, lanes};
use super::{Cause, Failure};
use crate::program::{MachineInstruction, Op, Operand, Pipe, Register, Steering};

impl<'a> Machine<'a> {
    /// Runs a warp until it must wait for something that another event does first.
    pub(super) fn advance_assembled(&mut self, index: usize) -> Result<(), Failure> {
        while self.warps[index].live != 0 && self.reach_time(index, self.warps[index].next_issue) {
            let chosen = match self.elect(index) {
                Ok(_) if self.warps[index].next_issue > self.now => continue,
                Ok(chosen) => chosen,
                Err(Some(time)) if self.reach_time(index, time) => continue,
                Err(_) => break,
            };
            let path = self.warps[index].storage.paths[chosen];
            let step = self.step(&path);
            let Some(instruction) = step.instruction.as_deref() else { break };
            let Some((ready, writer, cause)) =
                self.scoreboards_free(index, &path, instruction.control.awaits)
            else {
                (self.warps[index].blocked, self.warps[index].shadow) = (true, None);
                break;
            };
            let shadow =
                self.warps[index].shadow.take().filter(|_| instruction.pipe.is_arithmetic());
            let shadow = shadow.map(|time| time.max(ready)).filter(|&time| time < self.now);
            if shadow.is_none() {
                self.hold(index, ready, writer, cause);
                if ready > self.now || !self.take_turn(index, chosen, step) {
                    continue;
                }
            }
            let issue = self.issue(index, chosen)?;
            self.traffic.instructions += 1;
            self.warps[index].last =
                Issued { time: self.now, lanes: path.mask, has_yielded: false };
            self.stall(&issue, instruction, shadow);
            self.perform(issue, chosen, instruction)?;
        }
        Ok(())
    }

    /// Holds the warp for the instruction's stall. `shadow` is when it issued, if that was in the past.
    #[inline]
    fn stall(
        &mut self,
        &Issue { warp: index, ref path, step, active }: &Issue,
        instruction: &MachineInstruction,
        shadow: Option<Tick>,
    ) {
        let (warp, timing) = (&mut self.warps[index], self.timing);
        if path.next.is_multiple_of(INSTRUCTIONS_PER_LINE) {
            self.sms[warp.sm].fetch(warp.scheduler, path.next, LINES_AHEAD);
        }
        let stall = timing.issue.max(Tick::from(instruction.control.stall) * CYCLE);
        let further = match instruction.pipe {
            Pipe::Mask => timing.shuffle,
            Pipe::WideMultiply => timing.wide_multiply,
            _ => 0,
        };
        let next = shadow.unwrap_or(self.now) + stall + further;
        let defers = instruction.pipe == Pipe::Faults
            || matches!(step.op, Op::Barrier(_) | Op::Fence { .. } | Op::ClusterWait);
        warp.shadow = (defers || shadow.is_some()).then_some(next);
        // A thread's time ends where it would issue its exit.
        if !matches!(step.op, Op::Exit) || active != path.mask {
            self.hold(index, next, path.next, Cause::Compute);
        }
    }

    /// When the scoreboards are free and what they wait for, if that is known yet.
    #[inline]
    fn scoreboards_free(
        &mut self,
        warp: usize,
        path: &Path,
        scoreboards: u8,
    ) -> Option<(Tick, u32, Cause)> {
        let mut latest = (0, path.next, Cause::Compute);
        for scoreboard in lanes(scoreboards.into()) {
            let slot = self.warps[warp].slot(path, Register(scoreboard as u32));
            (slot.pending == 0).then_some(())?;
            latest = latest.max((slot.ready, slot.writer, slot.cause));
            latest = latest.max((slot.free, path.next, Cause::Drain));
        }
        Some(latest)
    }

    fn perform(
        &mut self,
        mut issue: Issue<'a>,
        chosen: usize,
        instruction: &MachineInstruction,
    ) -> Result<(), Failure> {
        let Issue { warp, path, step, active } = issue;
        self.compute_all(warp, &path, active, &instruction.before);
        match (instruction.steering, &step.op) {
            (_, &Op::Branch { target, .. }) => {
                return self.jump(&issue, chosen, instruction.steering, target);
            }
            (Steering::None, _) => {}
            (Steering::Once, _) => issue.active &= active.wrapping_neg(),
            (Steering::OnceForEachBank, _) => issue.active = self.first_at_each_bank(&issue),
            (Steering::ByMask(mask), _) => issue.active = self.keep_agreeing(&issue, chosen, mask),
            (steering, _) => {
                self.steer(&issue, chosen, steering);
                self.finish(warp, &path, active, step);
            }
        }
        match step.op {
            _ if instruction.effects.is_empty() => self.take_time(&issue, instruction),
            _ if active == 0 && step.unit != Unit::Memory => {}
            Op::Warp { mask: MachineInstruction::ACTIVE, .. } => self.do_among_active(&issue),
            Op::Warp { .. } | Op::Barrier(_) | Op::ClusterArrive { .. } | Op::ClusterWait => {
                let (mask, own) = (issue.active, self.warps[warp].split(chosen, issue.active));
                return self.execute(&Issue { path: Path { mask, ..path }, ..issue }, own);
            }
            _ => {
                self.execute(&issue, chosen)?;
                self.finish(warp, &path, active, step);
            }
        }
        Ok(())
    }

    /// Does what is left of an instruction once these lanes have its result.
    #[inline]
    pub(super) fn finish(&mut self, warp: usize, path: &Path, lanes: u32, step: &Step) {
        if let Some(instruction) = &step.instruction {
            self.compute_all(warp, path, lanes, &instruction.after);
        }
    }

    #[inline]
    fn compute_all(&mut self, warp: usize, path: &Path, lanes: u32, ops: &[Op]) {
        if lanes != 0 {
            ops.iter().for_each(|op| self.compute(warp, path, lanes, op));
        }
    }

    /// For an instruction without effects, whose latency ptxas may leave to a scoreboard.
    fn take_time(
        &mut self,
        &Issue { warp, ref path, step, active }: &Issue,
        instruction: &MachineInstruction,
    ) {
        let timing = self.timing;
        let latency = match instruction.pipe {
            Pipe::Faults if active != 0 => {
                let until = self.now + timing.fence_faults();
                return self.hold(warp, until, path.next, Cause::Fence);
            }
            // A uniform register is as far away as a predicate.
            Pipe::Check | Pipe::UniformSpecial => timing.latency[step.unit as usize] + timing.guard,
            Pipe::Count => timing.barrier_reduce.saturating_sub(timing.guard),
            _ => timing.latency[step.unit as usize],
        };
        let mut start = self.now;
        if let Some(place) = instruction.constant {
            start = self.sms[self.warps[warp].sm].fetch_constant(place, start, timing);
            if step.outputs.is_empty() {
                self.hold(warp, start, path.next, Cause::Load);
            }
        }
        let warp = &mut self.warps[warp];
        warp.deliver(path, step, start + latency, Cause::Compute);
        for &scoreboard in &step.inputs {
            let slot = warp.slot(path, scoreboard);
            slot.free = slot.free.max(self.now + latency.min(timing.operand_read));
        }
    }

    fn first_at_each_bank(&self, issue: &Issue) -> u32 {
        let Some((address, _)) = issue.step.op.access() else { return issue.active };
        let mut taken = 0u32;
        let is_first = |&lane: &usize| {
            let bank = 1 << (self.warps[issue.warp].address(&issue.path, address, lane) / 4 % 32);
            let is_free = taken & bank == 0;
            taken |= bank;
            is_free
        };
        lanes(issue.active).filter(is_first).fold(0, |mask, lane| mask | 1 << lane)
    }

    pub(super) fn first_value(&self, issue: &Issue, operand: Operand) -> u64 {
        let lane = lanes(issue.active).chain(lanes(issue.path.mask)).next().unwrap_or(0);
        self.warps[issue.warp].read(&issue.path, operand, lane)
    }
}
