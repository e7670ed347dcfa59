//! Loads, stores and atomics as they issue: coalescing, local memory and shared memory.

use itertools::Itertools;
use smallvec::SmallVec;

use super::compile::{Meeting, Unit};
use super::engine::Machine;
use super::issue::Issue;
use super::memory::{LINE_BYTES, Lines, sectors};
use super::sm::Passage;
use super::timing::Tick;
use super::transaction::{Kind, Piece, Transaction};
use super::warp::lanes;
use super::{Cause, Failure};
use crate::program::{AtomicOp, Memory, Op, Operand, Place, Scope, Space, Type, WARP_SIZE};

impl Machine<'_> {
    pub(super) fn access(&mut self, issue: &Issue) -> Result<(), Failure> {
        let kind = match issue.step.op {
            _ if issue.active == 0 => {
                // With no lane to act for, it still passes through the pipeline.
                let (next, ready) = (self.timing.operand_word(), self.timing.shared);
                self.warps[issue.warp].deliver(
                    &issue.path,
                    issue.step,
                    self.now + ready,
                    Cause::Load,
                );
                self.hold(issue.warp, self.now + next, issue.path.next, Cause::Compute);
                return Ok(());
            }
            Op::Load { access, .. } => {
                let wide = access.order.is_strong() && access.scope > Scope::Cta;
                if wide || access.bypasses_l1 { Kind::Load } else { Kind::CachedLoad }
            }
            Op::Store { .. } => Kind::Store,
            Op::Atomic { op, .. } => Kind::Atomic(op),
            Op::Copy(ref copy) => return self.copy(issue, copy),
            _ => return self.mbarrier(issue),
        };
        let timing = self.timing;
        let local_lines = self.coalesce(issue, kind)?;
        let passes = self.passes(issue, kind, local_lines);
        let mut passage = self.enqueue(issue, [passes.interval, passes.occupancy]);
        if let Some(election) = self.election_time(issue) {
            passage.start += election;
            self.hold(issue.warp, passage.start, issue.path.next, Cause::Compute);
        }
        if local_lines > 0 {
            let ready = passage.start + timing.l1 + (local_lines - 1) * timing.line_interval;
            self.warps[issue.warp].deliver(&issue.path, issue.step, ready, Cause::Load);
        }
        self.traffic.bank_conflicts += passes.conflicts;
        let last_pass = passage.start + passes.last_shared;
        let mut line_time = passage.start + passes.first_line;
        for position in 0..self.transactions.batch.len() {
            let index = self.transactions.batch[position];
            let transaction = &self.transactions.all[index];
            if self.program.memory.variable(transaction.start.variable).constant {
                let ready = self.read_constants(issue, index);
                // A uniform load has no scoreboard, and stalls the warp if it misses.
                if issue.step.outputs.is_empty() {
                    let at_hand = ready - timing.latency[Unit::Special as usize];
                    self.hold(issue.warp, at_hand, issue.path.next, Cause::Load);
                }
                self.warps[issue.warp].deliver(&issue.path, issue.step, ready, Cause::Load);
                self.apply_now(issue, index);
            } else if transaction.space == Space::Shared {
                self.warps[issue.warp].queued_until = last_pass;
                self.time_shared(issue, index, last_pass, passes.is_serial);
                self.apply_now(issue, index);
            } else {
                self.send(issue, index, line_time);
                line_time += timing.line_interval;
            }
        }
        self.end_batch(issue);
        Ok(())
    }

    /// When a load from constant memory is done. It reads one address at a time.
    fn read_constants(&mut self, issue: &Issue, index: usize) -> Tick {
        let (transaction, timing) = (&self.transactions.all[index], self.timing);
        let (start, sm) = (transaction.start, &mut self.sms[self.warps[issue.warp].sm]);
        let first = transaction
            .pieces
            .iter()
            .unique_by(|piece| piece.lane)
            .flat_map(Piece::offsets)
            .unique();
        let each = first.map(|offset| {
            sm.read_constant(
                Place { offset: start.offset + offset as u32, ..start },
                self.now,
                timing,
            )
        });
        each.max().unwrap_or(self.now) + timing.latency[Unit::Special as usize]
    }

    /// What it takes to choose the lane that does an atomic for all, and to gather their operands.
    fn election_time(&self, issue: &Issue) -> Option<Tick> {
        let (timing, integer) = (self.timing, self.timing.latency[Unit::Add as usize]);
        let choice = timing.latency[Unit::Special as usize] + integer + timing.guard;
        match issue.step.meeting {
            Meeting::InTurn | Meeting::AtOnce => None,
            Meeting::Elected => Some(choice),
            Meeting::Reduced => Some(choice.max(timing.reduce)),
            Meeting::Scanned if issue.active == u32::MAX => {
                Some(choice + Tick::from(WARP_SIZE.ilog2()) * (timing.shuffle + integer))
            }
            Meeting::Scanned => Some(choice),
        }
    }

    /// Does the lanes' local accesses, and gathers the others by line. Gives the lines of local
    /// memory, where the lanes' words at one offset lie side by side.
    fn coalesce(&mut self, issue: &Issue, kind: Kind) -> Result<u64, Failure> {
        let Issue { warp: index, ref path, step, active } = *issue;
        let mut local_words = Vec::new();
        for op in step.elements() {
            let (destination, operands) = match *op {
                Op::Load { destination, .. } => (Some(destination), [Operand::UNUSED; 2]),
                Op::Store { value, .. } => (None, [value, Operand::UNUSED]),
                Op::Atomic { destination, operands, .. } => (destination, operands),
                _ => continue,
            };
            let Some((address, access)) = op.access() else { continue };
            // The line of the lane before: its address, how much of it is the variable's, and its transaction.
            let (mut last, mut rest) = ((0, 0, 0), active);
            let bytes = u64::from(access.ty.bytes());
            while let Some(lane) = lanes(rest).next() {
                let warp = &self.warps[index];
                let own = warp.address(path, address, lane);
                let mut piece = Piece {
                    target: destination.map(|register| warp.index(path, register, lane) as u32),
                    ..Piece::new(lane, access.ty, operands.map(|it| warp.read(path, it, lane)))
                };
                rest &= rest - 1;
                if Memory::space_of(own) == Space::Local {
                    self.access_local(issue, kind, piece, own - Memory::LOCAL_BASE)?;
                    if !local_words.contains(&(own / 4)) {
                        local_words.push(own / 4);
                    }
                    continue;
                }
                let offset = own.wrapping_sub(last.0);
                if offset >= last.1 || offset + bytes > last.1 || offset & (bytes - 1) != 0 {
                    let place = self.resolve(issue, lane, own, access.ty.bytes())?;
                    let start = Lines::start_of(place);
                    let room = self.program.memory.variable(place.variable).bytes
                        - u64::from(start.offset);
                    let line = own - u64::from(place.offset - start.offset);
                    last = (line, room.min(LINE_BYTES as u64), self.batched(issue, kind, start));
                }
                piece.offset = (own - last.0) as u8;
                let (warp, transaction) = (&self.warps[index], &mut self.transactions.all[last.2]);
                if !matches!(kind, Kind::Atomic(_)) {
                    let followers =
                        lane + 1..lane + 1 + (rest >> lane >> 1).trailing_ones() as usize;
                    let away =
                        followers.map(|it| warp.address(path, address, it).wrapping_sub(own));
                    piece.take_along(away, last.1);
                    rest &= !piece.mask();
                }
                if kind == Kind::Store {
                    transaction.fill(piece, |lane| warp.read(path, operands[0], lane));
                }
                transaction.add(piece);
            }
        }
        Ok(local_words.len() as u64)
    }

    pub(super) fn fault(&self, issue: &Issue, lane: usize) -> Failure {
        Failure::Fault(self.site_of(issue.warp, lane, issue.path.next))
    }

    #[inline]
    pub(super) fn resolve(
        &self,
        issue: &Issue,
        lane: usize,
        address: u64,
        bytes: u32,
    ) -> Result<Place, Failure> {
        let resolved = self.program.resolve(&self.warps[issue.warp].leader, address, bytes);
        resolved.map(|(place, _)| place).map_err(|_| self.fault(issue, lane))
    }

    fn access_local(
        &mut self,
        issue: &Issue,
        kind: Kind,
        piece: Piece,
        at: u64,
    ) -> Result<(), Failure> {
        let (lane, bytes) = (usize::from(piece.lane), piece.ty.bytes() as usize);
        let warp = &mut self.warps[issue.warp];
        if at as usize + bytes > warp.local_bytes {
            return Err(self.fault(issue, lane));
        }
        let (at, storage) = (lane * warp.local_bytes + at as usize, &mut warp.storage);
        piece.apply(kind, &mut storage.local, at, &mut storage.values);
        Ok(())
    }

    /// Adds one lane's piece to the batch.
    #[inline]
    pub(super) fn gather(&mut self, issue: &Issue, kind: Kind, place: Place, piece: Piece) {
        let start = Lines::start_of(place);
        let piece = Piece { offset: (place.offset - start.offset) as u8, ..piece };
        let index = self.batched(issue, kind, start);
        self.transactions.all[index].add(piece);
        if !kind.reads() {
            self.transactions.all[index].fill(piece, |_| piece.operands[0]);
        }
    }

    /// The batch's transaction for a line.
    #[inline]
    fn batched(&mut self, issue: &Issue, kind: Kind, start: Place) -> usize {
        let transactions = &self.transactions;
        let found = transactions.batch.iter().rev().find(|&&i| transactions.all[i].start == start);
        found.copied().unwrap_or_else(|| self.open(issue, kind, start))
    }

    fn open(&mut self, issue: &Issue, kind: Kind, start: Place) -> usize {
        let line = self.line_at(start);
        self.tickets += 1;
        self.transactions.open(Transaction {
            kind,
            warp: issue.warp,
            step: issue.path.next,
            base: issue.path.base,
            start,
            space: self.program.memory.variable(start.variable).space,
            line,
            cached: 0,
            bytes: 0,
            pieces: SmallVec::new(),
            stored: [0; LINE_BYTES],
            ticket: self.tickets,
            answers: !issue.step.op.outputs().eq([]),
            crosses: false,
            traced: None,
        })
    }

    pub(super) fn end_batch(&mut self, issue: &Issue) {
        self.transactions.batch.clear();
        self.warps[issue.warp].has_met_others = true;
    }

    /// Puts the step in the queue, which holds its operands until it has read them.
    pub(super) fn enqueue(&mut self, issue: &Issue, times: [Tick; 2]) -> Passage {
        let warp = &mut self.warps[issue.warp];
        let passage = self.sms[warp.sm].enqueue(warp.scheduler, self.now, times, self.timing);
        warp.queued_until = warp.queued_until.max(passage.forwarded);
        let read = (passage.forwarded
            + self.timing.operand_read
            + times[0].min(5 * self.timing.operand_word()))
        .saturating_sub(self.timing.memory_issue + self.timing.issue);
        for &input in &issue.step.inputs {
            let slot = warp.slot(&issue.path, input);
            slot.free = slot.free.max(read);
        }
        self.hold(issue.warp, passage.admitted, issue.path.next, Cause::Drain);
        passage
    }

    /// When a shared access that takes `own` in its own block is done. Another block's goes by the
    /// SM's port.
    pub(super) fn shared_ready(
        &mut self,
        issue: &Issue,
        index: usize,
        [start, own]: [Tick; 2],
    ) -> Tick {
        let (transaction, timing) = (&self.transactions.all[index], self.timing);
        if transaction.start.owner == self.warps[issue.warp].leader.placement.cta {
            return start + own;
        }
        let port = &mut self.sms[self.warps[issue.warp].sm].port_free;
        let is_atomic = matches!(transaction.kind, Kind::Atomic(_));
        // Each lane of an atomic sends its own operand.
        let packets = sectors(transaction.bytes).count() as u64
            + if is_atomic { 2 * (transaction.collisions() - 1) } else { 0 };
        let sent = start.max(*port);
        *port = sent + packets * timing.remote_sector;
        // The blocks of a cluster share one network, which an atomic crosses both ways.
        let cluster = self.layout.ctas[self.layout.warps[issue.warp].cta].cluster;
        let network = &mut self.clusters[cluster].network_free;
        let crossing = sectors(transaction.bytes).count() as u64 * (1 + u64::from(is_atomic));
        let turn = self.now.max(*network);
        *network = turn + crossing * timing.cluster_sector;
        let sent = sent.max(turn);
        *port = turn.max(*port);
        let own = if is_atomic { own } else { 0 };
        let is_wide = self.layout.clusters[cluster].len() > 2;
        sent + timing.remote_shared + own + if is_wide { timing.cluster_spread } else { 0 }
    }

    fn time_shared(&mut self, issue: &Issue, index: usize, last_pass: Tick, conflicts: bool) {
        let timing = self.timing;
        let (own, cause) = match self.transactions.all[index].kind {
            Kind::Atomic(op) => {
                let further = issue.step.words_sent().saturating_sub(1) * timing.operand_word();
                let time = timing.shared_atomic + further;
                let competes = !matches!(op, AtomicOp::Apply(_));
                (if competes { self.jitter(time) } else { time }, Cause::Atomic)
            }
            _ => (timing.shared, Cause::Load),
        };
        let mut ready = self.shared_ready(issue, index, [last_pass, own]);
        let transaction = &self.transactions.all[index];
        let ty = transaction.pieces[0].ty;
        if matches!(transaction.kind, Kind::Atomic(AtomicOp::Apply(_)))
            && !matches!(ty, Type::U32 | Type::S32)
        {
            // There is no such instruction: lanes take turns in a loop of load and compare-and-swap.
            let arithmetic = 2 * timing.latency[Unit::Add as usize] + timing.guard;
            let turn = timing.shared + timing.shared_atomic + arithmetic + timing.branch_taken;
            ready = last_pass + transaction.collisions() * turn;
            self.hold(issue.warp, ready, issue.path.next, Cause::Atomic);
        }
        let cause = if conflicts { Cause::BankConflict } else { cause };
        let ready = ready + self.broadcast_time(issue.step);
        self.warps[issue.warp].deliver(&issue.path, issue.step, ready, cause);
    }

    /// Does a transaction to memory that the SM holds itself.
    pub(super) fn apply_now(&mut self, issue: &Issue, index: usize) {
        self.note(issue, index, self.now, false);
        let Transaction { kind, line, .. } = self.transactions.all[index];
        if kind == Kind::CopyOut {
            self.memory.unfenced.remove(&line);
        } else if kind.writes() && !self.schedule.nudges.is_empty() {
            self.memory.unfenced.entry(line).or_insert(self.memory.lines[line].data);
        }
        self.apply_to_line(index);
        self.transactions.close(index);
    }

    pub(super) fn apply_to_line(&mut self, index: usize) {
        let transaction = &self.transactions.all[index];
        let data = &mut self.memory.lines[transaction.line].data;
        let effect = transaction.apply(data, &mut self.warps[transaction.warp].storage.values);
        self.changes += u64::from(effect.changed);
        self.note_value(index, effect.digest);
    }
}
