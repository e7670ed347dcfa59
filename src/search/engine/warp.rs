//! Warp-wide instructions, and lanes in lockstep.

use itertools::Itertools;

use super::{Engine, Status};
use crate::model::Lockstep;
use crate::program::{Op, ThreadId, WARP_SIZE, WarpOp};
use crate::search::graph::NodeId;

impl Engine<'_> {
    pub(super) fn meet_in_warp(&mut self, warp: &[ThreadId]) {
        let waits_for = |engine: &Self, thread: ThreadId| match *engine.meeting_of(thread)? {
            Op::Warp { op, mask, .. } => Some((op, mask.value(engine.frame(thread)) as u32)),
            _ => None,
        };
        let mut tried = None;
        for &leader in warp {
            let Some((op, mask)) =
                waits_for(self, leader).filter(|&meeting| tried != Some(meeting))
            else {
                continue;
            };
            tried = Some((op, mask));
            let named = |thread: &ThreadId| mask >> self.program.thread(*thread).lane() & 1 == 1;
            let lanes = warp
                .iter()
                .copied()
                .filter(named)
                .filter(|&thread| self.runner(thread).status != Status::Exited)
                .collect_vec();
            if !lanes.iter().all(|&thread| waits_for(self, thread) == tried) {
                continue;
            }
            let exits = self.exits(warp.iter().copied().filter(named), &[]);
            if op == WarpOp::Sync {
                let arrivals = lanes.iter().map(|&thread| self.arrival(thread, 0)).collect_vec();
                self.synchronize(&arrivals, exits);
            } else {
                self.exchange(op, &lanes, exits);
            }
            lanes.iter().for_each(|&thread| self.resume(thread));
        }
    }

    fn exchange(&mut self, op: WarpOp, threads: &[ThreadId], exits: Vec<NodeId>) {
        let mut lanes = [None; WARP_SIZE];
        for &thread in threads {
            if let Op::Warp { operands, .. } = self.op(self.site(thread)) {
                lanes[self.program.thread(thread).lane()] =
                    Some(operands.map(|operand| operand.value(self.frame(thread))));
            }
        }
        self.exchange_undefined(op, threads, &lanes);
        self.share_dependencies(threads);
        let hub = self.gather(
            threads
                .iter()
                .map(|&thread| self.runner(thread).position.cursor)
                .chain(exits)
                .collect(),
            threads[0],
        );
        threads.iter().for_each(|&thread| self.leave(hub, thread));
        for &thread in threads {
            if let Op::Warp { destination, predicate, .. } = *self.op(self.site(thread)) {
                let (value, holds) = op.apply(&lanes, self.program.thread(thread).lane());
                for (register, value) in [(destination, value), (predicate, holds.into())] {
                    register.into_iter().for_each(|register| self.assign(thread, register, value));
                }
            }
        }
    }

    /// The lanes that are furthest behind go first, so that diverged paths meet again.
    pub(super) fn step_in_lockstep(&mut self, warp: &[ThreadId]) {
        let status = |thread: ThreadId| self.runner(thread).status;
        if warp.iter().any(|&thread| {
            matches!(status(thread), Status::Ready | Status::Reading | Status::Spinning(_))
        }) {
            return;
        }
        let place = |thread: ThreadId| (self.program.thread(thread).body, self.runner(thread).pc);
        let group = warp
            .iter()
            .copied()
            .filter(|&thread| status(thread) == Status::Converging)
            .min_set_by_key(|&thread| place(thread));
        let lane = |thread: ThreadId| self.program.thread(thread).lane() as u32;
        let lanes = group.iter().map(|&thread| 1 << lane(thread)).sum();
        self.now.lockstep += 1;
        for thread in group {
            let lockstep = Lockstep {
                step: self.now.lockstep,
                lane: self.program.thread(thread).lane() as u32,
                lanes,
            };
            self.runner_mut(thread).lockstep = Some(lockstep);
            self.wake(thread);
        }
    }
}
