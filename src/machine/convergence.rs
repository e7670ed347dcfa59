//! How a warp that runs machine code splits, and meets again at its convergence barriers.
//!
//! One path runs until it waits, yields or ends. Then the warp elects another, with all lanes that
//! are ready at the same instruction.

use std::cmp::Reverse;

use super::engine::Machine;
use super::issue::Issue;
use super::timing::Tick;
use super::warp::{Path, State, Warp, lanes};
use super::{Cause, Failure};
use crate::program::{MachineInstruction, Operand, Steering, Warps};

/// What `Path::yielded` holds for a path that is ready and not running. The least goes first, and
/// one that has yielded holds more than any of these.
const OTHER_SIDE: u64 = 1;
const LEFT_BEHIND: u64 = 2;
const FREED: u64 = 3;

fn lanes_of(paths: &[Path], is_wanted: impl Fn(&Path) -> bool) -> u32 {
    paths.iter().filter(|path| is_wanted(path)).fold(0, |all, path| all | path.mask)
}

fn has_yielded(path: &Path) -> bool {
    path.yielded > FREED
}

impl Machine<'_> {
    /// The path to run, or else when a sleeping one wakes.
    #[inline]
    pub(super) fn elect(&mut self, index: usize) -> Result<usize, Option<Tick>> {
        let now = self.now;
        let can_run = |path: &Path| path.state == State::Ready && path.asleep_until <= now;
        if let [only] = &self.warps[index].storage.paths[..]
            && can_run(only)
            && only.yielded == 0
        {
            return Ok(0);
        }
        self.open_joins(index);
        let paths = &mut self.warps[index].storage.paths;
        let awake = (0..paths.len()).filter(|&at| can_run(&paths[at]));
        let Some(mut chosen) = awake.min_by_key(|&at| (paths[at].yielded, Reverse(at))) else {
            let ready = paths.iter().filter(|path| path.state == State::Ready);
            return Err(ready.map(|path| path.asleep_until).min());
        };
        let (is_switch, next) = (paths[chosen].yielded != 0, paths[chosen].next);
        for at in (0..paths.len()).rev() {
            let other = paths[at];
            if at != chosen
                && other.next == next
                && can_run(&other)
                && (is_switch || other.yielded == 0)
            {
                (paths[chosen].mask, paths[chosen].spin.stuck) =
                    (paths[chosen].mask | other.mask, false);
                paths.remove(at);
                chosen -= usize::from(at < chosen);
            }
        }
        if is_switch {
            self.switch_to(index, chosen);
        }
        Ok(chosen)
    }

    /// Only the other side of the latest branch is at hand. Any other path takes an election.
    fn switch_to(&mut self, index: usize, chosen: usize) {
        let (warp, timing) = (&mut self.warps[index], self.timing);
        let paths = &mut warp.storage.paths;
        let (quick, election) = (timing.divergence.saturating_sub(timing.issue), timing.poll);
        let is_awaited = paths.iter().any(|path| matches!(path.state, State::AtJoin(_)));
        let (delay, cause) = match std::mem::take(&mut paths[chosen].yielded) {
            OTHER_SIDE => (quick, Cause::Compute),
            LEFT_BEHIND => (election, Cause::Compute),
            FREED => (quick + election * (1 + Tick::from(is_awaited)), Cause::Compute),
            // The first election found no other path.
            _ if warp.last.has_yielded && warp.last.lanes & paths[chosen].mask != 0 => {
                (2 * election, Cause::Polling)
            }
            _ => (election, Cause::Polling),
        };
        let (next, issued) = (paths[chosen].next, warp.last.time);
        let delay = if cause == Cause::Polling { self.jitter(delay) } else { delay };
        let until = issued + delay + self.fetch_time(index, next);
        self.hold(index, until, next, cause);
    }

    /// What going on at an instruction adds, if its scheduler has not fetched that.
    fn fetch_time(&mut self, warp: usize, instruction: u32) -> Tick {
        let (warp, timing) = (&self.warps[warp], self.timing);
        let miss =
            timing.branch_ahead.saturating_sub(timing.branch_not_taken + timing.branch_taken);
        if self.sms[warp.sm].fetch(warp.scheduler, instruction, 1) { 0 } else { miss }
    }

    /// Frees the lanes at each convergence barrier that all others have come to, left or yielded.
    fn open_joins(&mut self, index: usize) {
        let warp = &mut self.warps[index];
        let paths = &mut warp.storage.paths;
        for at in 0..paths.len() {
            let state @ State::AtJoin(barrier) = paths[at].state else { continue };
            let is_idle = paths.iter().all(|path| path.state != State::Ready);
            let waiting = lanes_of(paths, |path| path.state == state);
            // Lanes at a warp-wide instruction may be waiting for these.
            let aside = lanes_of(paths, |path| {
                has_yielded(path)
                    || is_idle && matches!(path.state, State::AtWarpOp | State::Gathering)
            });
            let enrolled = &mut warp.enrolled[usize::from(barrier)];
            if *enrolled & warp.live & !waiting & !aside == 0 {
                *enrolled = 0;
                for path in paths.iter_mut().filter(|path| path.state == state) {
                    (path.state, path.yielded) = (State::Ready, FREED);
                }
            }
        }
    }

    pub(super) fn steer(&mut self, issue: &Issue, chosen: usize, steering: Steering) {
        let Issue { warp: index, path, active, .. } = *issue;
        let (warp, timing) = (&mut self.warps[index], self.timing);
        let delay = match steering {
            _ if active == 0 => return,
            Steering::Spread { from, to } => {
                let value = warp.read(&path, from, active.trailing_zeros() as usize);
                return lanes(path.mask).for_each(|lane| warp.write(&path, to, lane, value));
            }
            Steering::Enrol(barrier) => return warp.enrolled[usize::from(barrier)] |= active,
            Steering::Leave(barrier) => return warp.enrolled[usize::from(barrier)] &= !active,
            Steering::Gather(barrier) => {
                warp.gather(chosen, active, barrier);
                timing.reconverge
            }
            Steering::Yield => {
                if warp.storage.paths.len() > 1 && self.options.warps == Warps::Independent {
                    warp.last.has_yielded = true;
                    return warp.storage.paths[chosen].yielded = self.work + FREED;
                }
                self.jitter(timing.poll + timing.issue)
            }
            _ => return,
        };
        self.hold(index, self.now + delay, path.next, Cause::Compute);
    }

    /// What these lanes take to come together for a warp-wide instruction with a mask.
    pub(super) fn regroup(&mut self, index: usize, lanes: u32) -> Tick {
        let (warp, timing) = (&mut self.warps[index], self.timing);
        let takes_part = |path: &Path| path.mask & lanes != 0;
        let is_collective = |path: &Path| {
            self.code.steps[path.next as usize]
                .instruction
                .as_ref()
                .is_some_and(|it| it.is_collective)
        };
        let paths = &mut warp.storage.paths;
        if lanes_of(paths, is_collective) & lanes == 0 {
            let is_apart = paths.iter().filter(|path| takes_part(path)).count() > 1;
            return if is_apart { timing.poll } else { 0 };
        }
        // They part again after it, and the last to come goes on first.
        let earlier =
            paths.iter_mut().filter(|path| takes_part(path) && path.mask & warp.last.lanes == 0);
        earlier.for_each(|path| path.yielded = FREED);
        timing.divergence
    }

    /// The active lanes that agree with the first on an operand. The others issue the step later.
    pub(super) fn keep_agreeing(&mut self, issue: &Issue, chosen: usize, operand: Operand) -> u32 {
        let (first, warp) = (self.first_value(issue, operand), &mut self.warps[issue.warp]);
        let differs = |&lane: &usize| warp.read(&issue.path, operand, lane) != first;
        let others = lanes(issue.active).filter(differs).fold(0, |mask, lane| mask | 1 << lane);
        if others != 0 {
            let later = warp.split(chosen, others);
            let later = &mut warp.storage.paths[later];
            (later.next, later.yielded) = (issue.path.next, LEFT_BEHIND);
        }
        issue.active & !others
    }

    pub(super) fn jump(
        &mut self,
        issue: &Issue,
        chosen: usize,
        steering: Steering,
        mut target: u32,
    ) -> Result<(), Failure> {
        let Issue { warp: index, path, active, .. } = *issue;
        let all_or_none = |all: bool| if all { path.mask } else { 0 };
        let taking = match steering {
            Steering::IfAny => all_or_none(active != 0),
            Steering::IfApart(mask) => {
                all_or_none(self.first_value(issue, mask) as u32 & self.warps[index].live != active)
            }
            Steering::Computed(offset) if active != 0 => {
                let first = self.first_value(issue, offset);
                target = target.saturating_add(first as u32 / MachineInstruction::BYTES as u32);
                if self.code.steps.get(target as usize).is_none() {
                    return Err(Failure::Fault(self.site(index, &path)));
                }
                self.keep_agreeing(issue, chosen, offset)
            }
            _ => active,
        };
        if taking == 0 {
            return Ok(());
        }
        if steering == Steering::Call && !issue.step.is_routine() {
            self.warps[index].caller = path.next;
        }
        let taken = self.warps[index].split(chosen, taking);
        self.warps[index].storage.paths[taken].next = target;
        if target <= path.next {
            self.close_loop(issue, taken, false)?;
        }
        // The smaller side goes first.
        let jumps = taken == chosen || 2 * taking.count_ones() < path.mask.count_ones();
        if taken != chosen {
            let paths = &mut self.warps[index].storage.paths;
            paths
                .iter_mut()
                .filter(|path| path.yielded == OTHER_SIDE)
                .for_each(|path| path.yielded = LEFT_BEHIND);
            let behind = &mut paths[if jumps { chosen } else { taken }];
            behind.yielded = behind.yielded.max(OTHER_SIDE);
        }
        let delay = match jumps {
            // Lanes first find those that have the same target.
            true if matches!(steering, Steering::Computed(_)) => {
                self.timing.branch_taken + self.timing.shuffle + self.fetch_time(index, target)
            }
            true => self.timing.branch_taken + self.fetch_time(index, target),
            false => self.timing.branch_not_taken + self.timing.issue,
        };
        self.hold(index, self.now + delay, path.next, Cause::Compute);
        Ok(())
    }
}

impl Warp {
    /// The `arriving` lanes of a path wait at a convergence barrier, unless they are the last.
    fn gather(&mut self, chosen: usize, arriving: u32, barrier: u8) {
        let (enrolled, state) = (&mut self.enrolled[usize::from(barrier)], State::AtJoin(barrier));
        // It may have opened while they had yielded.
        if *enrolled & arriving == 0 {
            return;
        }
        let paths = &mut self.storage.paths;
        let accounted = arriving | lanes_of(paths, |path| path.state == state || has_yielded(path));
        if *enrolled & self.live & !accounted == 0 {
            *enrolled = 0;
            paths
                .iter_mut()
                .filter(|path| path.state == state)
                .for_each(|path| path.state = State::Ready);
        } else {
            let waiting = self.split(chosen, arriving);
            self.storage.paths[waiting].state = state;
        }
    }
}
