//! A global transaction's way through L1, the SM's queue, L2 and DRAM, and the fences that wait
//! for it.
//!
//! An SM's transactions for one line are served in the order of issue, and those for different
//! lines in any order. So the threads of one SM see each other's accesses in the order of issue,
//! and other SMs do not. Three rules keep that within the PTX model:
//!
//! 1. An access that goes past L1 drops its sectors there, and it or a store keeps earlier loads
//!    from filling them. No later load of the SM then reads an older value.
//! 2. A device fence waits for all that the SM sent before it, whichever thread sent it, and so is
//!    cumulative. If it acquires, it empties L1 when it ends.
//! 3. A `fence.sc` of block scope waits for those of device scope that are under way in its SM. The
//!    times at which they all end are then a Fence-SC order.

use super::compile::{Meeting, Step, Unit};
use super::engine::Machine;
use super::events::Event;
use super::issue::Issue;
use super::memory::{ByteMask, CachedLine, initial_data, sector_mask, sectors};
use super::schedule::{Nudge, Turn};
use super::timing::Tick;
use super::transaction::Kind;
use super::warp::Path;
use super::{Caches, Cause, Failure};
use crate::program::{Access, AtomicOp, Order, Scope};

impl Machine<'_> {
    /// Serves a transaction from L1 or sends it to L2. It is in the pipeline at `time`, and the
    /// result is when it is served.
    pub(super) fn send(&mut self, issue: &Issue, index: usize, time: Tick) -> Tick {
        let cached = self.look_up(issue, index);
        let transaction = &mut self.transactions.all[index];
        let (kind, bytes, ticket) = (transaction.kind, transaction.bytes, transaction.ticket);
        transaction.cached = cached;
        self.traffic.transactions += 1;
        self.traffic.sectors += sectors(bytes).count() as u64;
        let (copy, warp) = (&mut self.memory.cached[cached], &mut self.warps[issue.warp]);
        match kind {
            Kind::CachedLoad if copy.valid & bytes == bytes => {
                let filled = sectors(bytes).map(|(sector, _)| copy.filled[sector]);
                let ready = filled.fold(time + self.timing.l1, Tick::max);
                let effect = transaction.apply(&mut copy.data, &mut warp.storage.values);
                warp.deliver(&issue.path, issue.step, ready, Cause::Load);
                warp.reads_until = warp.reads_until.max(ready);
                self.traffic.l1_hits += 1;
                self.note(issue, index, self.now, true);
                self.note_value(index, effect.digest);
                self.transactions.close(index);
                return self.now;
            }
            Kind::CachedLoad => {}
            Kind::Store => {
                self.changes += u64::from(transaction.apply(&mut copy.data, &mut []).changed);
                copy.valid |= bytes;
                copy.touch(bytes, ticket);
            }
            _ => {
                copy.drop_sectors(bytes);
                copy.touch(bytes, ticket);
            }
        }
        if transaction.answers {
            warp.pending_reads += 1;
            issue
                .step
                .outputs
                .iter()
                .for_each(|&output| warp.slot(&issue.path, output).pending += 1);
        }
        let mut served = self.arrival(issue, index, time);
        if !self.schedule.nudges.is_empty() {
            served += self.nudge(Nudge::Hold(self.turn(issue.warp, &issue.path)));
        }
        // Its own fence came before it read, yet it passes on what it acquires from its block.
        let relays = |access: Access| {
            access.order.acquires() && access.order.releases() && access.scope > Scope::Cta
        };
        if issue.step.op.access().is_some_and(|(_, access)| relays(access)) {
            served = served.max(self.sms[self.warps[issue.warp].sm].released_until);
        }
        let copy = &mut self.memory.cached[cached];
        let gap = if copy.last_was_store && kind.reads() { self.timing.after_store } else { 0 };
        served = served.max(copy.last_served + gap);
        // The copy engine writes by its own route, which later accesses do not wait for.
        if kind != Kind::CopyOut {
            (copy.last_served, copy.last_was_store) = (served, !kind.reads());
        }
        let sm = &mut self.sms[self.warps[issue.warp].sm];
        sm.served_until = sm.served_until.max(served);
        if kind.writes() && !(issue.path.spin.stuck && issue.path.spin.changes == self.changes) {
            self.unsettled_until = self.unsettled_until.max(served);
        }
        self.note(issue, index, served, false);
        self.events.post(served, Event::Serve(index as u32));
        served
    }

    /// The SM's copy of the transaction's line, emptied if L1 has lost it.
    fn look_up(&mut self, issue: &Issue, index: usize) -> usize {
        let turn = (!self.schedule.nudges.is_empty()).then(|| self.turn(issue.warp, &issue.path));
        let nudged = |nudge: fn(Turn) -> Nudge| turn.is_some_and(|it| self.schedule.has(nudge(it)));
        let evicted = nudged(Nudge::Evicted);
        let preloaded = self.options.caches == Caches::L1 || nudged(Nudge::Cached);
        let sm = self.warps[issue.warp].sm;
        // A line that the SM has not used yet may as well have been there from the start.
        let cached = self.memory.cached(sm, self.transactions.all[index].line, |line| {
            self.sms[sm].allocations += 1;
            let mut copy = CachedLine::new(0, self.sms[sm].allocations);
            if preloaded {
                copy.data = initial_data(&self.program.memory, line.start);
                copy.valid = ByteMask::MAX;
            }
            copy
        });
        self.renew(sm, cached);
        if evicted {
            self.memory.cached[cached].valid = 0;
        }
        cached
    }

    /// L1 loses a line when it is emptied, or once as many lines as it holds have entered since.
    fn renew(&mut self, sm: usize, cached: usize) {
        let (sm, copy) = (&mut self.sms[sm], &mut self.memory.cached[cached]);
        if copy.invalidations != sm.invalidations
            || sm.allocations - copy.allocations >= self.timing.l1_lines
        {
            sm.allocations += 1;
            (copy.valid, copy.invalidations, copy.allocations) =
                (0, sm.invalidations, sm.allocations);
        }
    }

    /// One way between the transaction's SM and the near partition of L2.
    fn leg(&self, index: usize) -> Tick {
        let transaction = &self.transactions.all[index];
        let sm = &self.sms[self.warps[transaction.warp].sm];
        let distance = sm.distance + self.memory.lines[transaction.line].distance;
        self.timing.leg.saturating_add_signed(distance)
    }

    /// When L2 would serve the transaction if nothing of the SM's own were before it.
    fn arrival(&mut self, issue: &Issue, index: usize, time: Tick) -> Tick {
        let (timing, leg) = (self.timing, self.leg(index));
        let transaction = &self.transactions.all[index];
        let line = &mut self.memory.lines[transaction.line];
        let sm = &mut self.sms[self.warps[issue.warp].sm];
        let turn = self.now.max(self.l2_free);
        self.l2_free = turn + sectors(transaction.bytes).count() as u64 * timing.l2_sector;
        let sent = time.max(sm.port_free);
        if transaction.kind.writes() {
            let interval = |(_, whole)| {
                if whole { timing.sector_interval } else { timing.partial_sector_interval }
            };
            let operands =
                1 + u64::from(transaction.kind == Kind::Atomic(AtomicOp::CompareAndSwap));
            sm.port_free = sent + operands * sectors(transaction.bytes).map(interval).sum::<Tick>();
        }
        let mut turn = turn.max(line.busy_until);
        // An SM has only so much in flight, so a backlog at L2 reaches its port.
        sm.port_free = sm.port_free.max(turn.saturating_sub(2 * (timing.leg + timing.hop)));
        let mut further = 0;
        if let Kind::Atomic(_) = transaction.kind {
            let in_turn = issue.step.meeting == Meeting::InTurn;
            let passes = if in_turn { transaction.collisions() } else { 1 };
            further = (passes - 1) * timing.atomic_lane;
            let is_float = transaction.pieces[0].ty.is_float();
            let pass = sectors(transaction.bytes).count() as u64 * timing.atomic_interval;
            let pass = pass.max(if is_float { timing.float_atomic_interval } else { 0 });
            let slice = self.memory.slices.entry(line.slice).or_default();
            turn = turn.max(*slice);
            *slice = turn + pass + further.max((passes - 1) * pass);
            (line.busy_until, line.last_atomic) = (*slice, Some(*slice));
        } else if line.last_atomic.is_some_and(|last| self.now < last + timing.leg) {
            // No copy serves it, so it takes a turn among the atomics.
            let slice = self.memory.slices.entry(line.slice).or_default();
            *slice = turn.max(*slice) + timing.busy_load_interval;
            line.busy_until = *slice;
        }
        let (is_home, needed) = (line.home == sm.partition, sector_mask(transaction.bytes, false));
        let crosses = match transaction.kind {
            // A write is done at the line's home, once the other partition has dropped its copy.
            kind if kind.writes() => !is_home || line.is_copied,
            _ => !is_home && line.copied_sectors & needed != needed,
        };
        if matches!(transaction.kind, Kind::Atomic(_)) && !is_home {
            line.copied_sectors = 0;
        }
        // On its way home a store passes the copy, which serves it from then on.
        let is_passing = matches!(transaction.kind, Kind::Store | Kind::CopyOut)
            && !is_home
            && line.copied_sectors & needed == needed
            && !line.is_polled_at_home;
        let arrival =
            sent.max(turn) + leg + further + if crosses && !is_passing { timing.hop } else { 0 };
        self.transactions.all[index].crosses = crosses;
        match self.transactions.all[index].kind {
            Kind::CopyIn => arrival + self.answer_time(index),
            _ => arrival,
        }
    }

    /// How long the answer to a read takes from now, which brings the line nearer.
    fn answer_time(&mut self, index: usize) -> Tick {
        let (timing, leg) = (self.timing, self.leg(index));
        let transaction = &self.transactions.all[index];
        let line = &mut self.memory.lines[transaction.line];
        let is_home = line.home == self.sms[self.warps[transaction.warp].sm].partition;
        let missing = sector_mask(transaction.bytes, false) & line.in_dram;
        if missing != 0 {
            self.dram_free = self.dram_free.max(self.now);
            self.dram_free += Tick::from(missing.count_ones()) * timing.dram_sector;
            self.traffic.dram_sectors += u64::from(missing.count_ones());
            (line.in_dram, line.fetched) = (line.in_dram & !missing, self.dram_free + timing.dram);
        }
        let mut across = if transaction.crosses { timing.hop } else { 0 };
        if let Kind::Atomic(_) = transaction.kind {
            (line.is_copied, line.copied_sectors, line.is_polled_at_home) = (false, 0, false);
            // It costs as much again in each partition that it passes.
            across += timing.atomic * if is_home { 1 } else { 2 };
        } else if is_home {
            line.is_polled_at_home = true;
        } else if transaction.crosses {
            (line.is_copied, line.copied_sectors) = (true, !line.in_dram);
        }
        let further = sectors(transaction.bytes).skip(1).count() as u64 * timing.line_interval;
        line.fetched.saturating_sub(self.now) + across + leg + further
    }

    /// What an atomic that one lane did for all takes to share out its result.
    pub(super) fn broadcast_time(&self, step: &Step) -> Tick {
        let timing = self.timing;
        let is_shared_out = matches!(step.meeting, Meeting::Elected | Meeting::Scanned);
        if is_shared_out { timing.shuffle + timing.latency[Unit::Add as usize] } else { 0 }
    }

    /// A transaction takes effect.
    pub(super) fn serve(&mut self, index: usize) -> Result<(), Failure> {
        match self.transactions.all[index].kind {
            Kind::CopyIn => self.land_copy(index),
            Kind::Signal(update) => self.signal(index, update)?,
            Kind::Store | Kind::CopyOut => {
                self.apply_to_line(index);
                let transaction = &self.transactions.all[index];
                if transaction.kind == Kind::CopyOut {
                    self.memory.cached[transaction.cached].drop_sectors(transaction.bytes);
                }
                let line = &mut self.memory.lines[transaction.line];
                let whole = sector_mask(transaction.bytes, true);
                line.is_copied = line.home != self.sms[self.warps[transaction.warp].sm].partition;
                line.copied_sectors = if line.is_copied { line.copied_sectors | whole } else { 0 };
                (line.in_dram, line.is_polled_at_home) = (line.in_dram & !whole, false);
            }
            Kind::CachedLoad | Kind::Load | Kind::Atomic(_) => self.answer(index),
        }
        self.transactions.close(index);
        Ok(())
    }

    fn answer(&mut self, index: usize) {
        self.apply_to_line(index);
        let ready = self.now + self.answer_time(index);
        let transaction = &self.transactions.all[index];
        let (warp, cached, kind) = (transaction.warp, transaction.cached, transaction.kind);
        if !transaction.answers {
            return;
        }
        let path = Path { next: transaction.step, base: transaction.base, ..Path::default() };
        if kind == Kind::CachedLoad {
            let (line, bytes, ticket) = (transaction.line, transaction.bytes, transaction.ticket);
            self.renew(self.warps[warp].sm, cached);
            self.memory.cached[cached].fill(&self.memory.lines[line], bytes, ticket, ready);
        }
        let step = self.step(&path);
        let ready = ready + self.broadcast_time(step);
        let pieces = self.transactions.all[index].pieces.iter();
        self.finish(warp, &path, pieces.fold(0, |lanes, piece| lanes | piece.mask()), step);
        let state = &mut self.warps[warp];
        state.deliver(&path, step, ready, if kind.writes() { Cause::Atomic } else { Cause::Load });
        step.outputs.iter().for_each(|&output| state.slot(&path, output).pending -= 1);
        state.pending_reads -= 1;
        state.reads_until = state.reads_until.max(ready);
        if state.blocked {
            self.wake(warp, ready);
        }
    }

    /// A fence that only follows the warp's earlier accesses through the pipeline.
    pub(super) fn order_in_sm(&mut self, issue: &Issue) {
        let start = self.enqueue(issue, [0, self.timing.memory_issue]).start;
        self.hold(issue.warp, start, issue.path.next, Cause::Drain);
        self.hold(issue.warp, start + self.timing.fence_block, issue.path.next, Cause::Fence);
    }

    pub(super) fn fence(&mut self, issue: &Issue, order: Order, scope: Scope) {
        let (timing, warp, step) = (self.timing, issue.warp, issue.path.next);
        let index = self.warps[warp].sm;
        match (order, scope) {
            (Order::Acquire, Scope::Cta) => {}
            (Order::Acquire, _) => {
                self.sms[index].invalidations += 1;
                // Machine code has the wait in its stalls.
                if !self.code.is_assembled {
                    self.hold(warp, self.now + timing.invalidate, step, Cause::Fence);
                }
            }
            (_, Scope::Cta) => {
                self.sms[index].released_until = self.sms[index].served_until;
                self.order_in_sm(issue);
                if order == Order::Sc {
                    self.hold(warp, self.sms[index].sc_fences_until, step, Cause::Fence);
                }
            }
            _ => {
                let start = self.enqueue(issue, [0, 3 * timing.issue]).start;
                let sm = &mut self.sms[index];
                let drained = start.max(sm.port_free);
                let trip =
                    if scope == Scope::Sys { timing.fence_system } else { timing.fence_device };
                // Machine code reports faults by an instruction of its own, which stalls as well.
                let apart =
                    if self.code.is_assembled { timing.fence_faults() + timing.issue } else { 0 };
                let trip = trip.saturating_sub(apart).saturating_add_signed(4 * sm.distance);
                let returned = sm.fence_departure(drained, timing) + trip;
                // The warp goes on just after L1 is emptied.
                let end = returned.max(sm.served_until + timing.leg);
                if order == Order::Sc {
                    sm.sc_fences_until = sm.sc_fences_until.max(end + 1);
                }
                if order.acquires() {
                    self.events.post(end, Event::Invalidate(index as u32));
                }
                self.hold(warp, drained, step, Cause::Drain);
                self.hold(warp, returned, step, Cause::Fence);
                self.hold(warp, end + 1, step, Cause::Drain);
            }
        }
    }
}
