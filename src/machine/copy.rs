//! Asynchronous copies, their groups, and mbarriers.

use super::engine::Machine;
use super::events::Event;
use super::issue::Issue;
use super::memory::{LINE_BYTES, get, put};
use super::schedule::Nudge;
use super::timing::{CYCLE, Tick};
use super::transaction::{Kind, Piece};
use super::warp::{CopyGroup, Path, Suspension, lanes};
use super::{Cause, Failure};
use crate::program::{
    Address, Completion, Copy, Mbarrier, MbarrierUpdate, Memory, Op, Operand, Place, Space, Type,
    WARP_SIZE,
};

/// A wait that has slept this long gives up.
const LONGEST_SUSPENSION: Tick = 4096 * CYCLE;

impl Machine<'_> {
    pub(super) fn copy(&mut self, issue: &Issue, copy: &Copy) -> Result<(), Failure> {
        let timing = self.timing;
        let bulk = copy.completion != Completion::Group;
        let mut sizes = [0; WARP_SIZE];
        for lane in lanes(issue.active) {
            sizes[lane] = self.gather_copy(issue, copy, lane)?;
        }
        let lines = self.transactions.batch.len() as u64;
        // The copy engine takes a bulk copy off the pipeline.
        let occupancy = timing.line_interval.max(if bulk { 0 } else { lines * timing.issue });
        let start = self.enqueue(issue, [timing.global_interval, occupancy]).start;
        let start = start + if bulk { timing.bulk_copy } else { timing.async_copy };
        let mut done = start;
        for position in 0..self.transactions.batch.len() {
            let index = self.transactions.batch[position];
            let time =
                start + position as u64 * if bulk { timing.issue } else { timing.line_interval };
            done = done.max(match self.transactions.all[index].space {
                Space::Shared => {
                    self.apply_now(issue, index);
                    time + timing.remote_shared
                }
                _ => self.send(issue, index, time),
            });
        }
        self.end_batch(issue);
        // What waits for the copy comes after its last part.
        done += 1;
        self.unsettled_until = self.unsettled_until.max(done);
        if let Completion::Mbarrier(address) = copy.completion {
            for lane in lanes(issue.active) {
                let update = (MbarrierUpdate::Complete, [0, sizes[lane]]);
                self.signal_at(issue, lane, address, update, done)?;
            }
        } else {
            let warp = &mut self.warps[issue.warp];
            warp.sources_until = done.min(start.max(self.sms[warp.sm].port_free) + timing.shared);
            let until = &mut warp.copies_until[usize::from(bulk)];
            *until = done.max(*until);
        }
        Ok(())
    }

    /// Adds one lane's copy to the batch, and gives its size.
    fn gather_copy(&mut self, issue: &Issue, copy: &Copy, lane: usize) -> Result<u64, Failure> {
        let (warp, path) = (&self.warps[issue.warp], &issue.path);
        let bytes = warp.read(path, copy.bytes, lane) as u32;
        let copied = bytes.min(warp.read(path, copy.source_bytes, lane) as u32);
        let [to, from] = [copy.destination, copy.source].map(|a| warp.address(path, a, lane));
        let inward = Memory::space_of(from) == Space::Global;
        let to = self.resolve(issue, lane, to, bytes)?;
        let mut at = 0;
        while at < bytes {
            let whole = at + 4 <= if at < copied { copied } else { bytes } && at % 4 == 0;
            let ty = if whole { Type::U32 } else { Type::U8 };
            let to = Place { offset: to.offset + at, ..to };
            let piece = Piece::new(lane, ty, [0; 2]);
            let source = (at < copied)
                .then(|| self.resolve(issue, lane, from.wrapping_add(at.into()), ty.bytes()));
            match source.transpose()? {
                Some(source) if inward => {
                    let operands =
                        [self.line_at(to) as u64, u64::from(to.offset) % LINE_BYTES as u64];
                    self.gather(issue, Kind::CopyIn, source, Piece { operands, ..piece });
                }
                source => {
                    let value = source.map_or(0, |source| self.read_source(issue, source, ty));
                    self.gather(issue, Kind::CopyOut, to, Piece { operands: [value, 0], ..piece });
                }
            }
            at += ty.bytes();
        }
        self.work += u64::from(bytes / 16);
        Ok(bytes.into())
    }

    /// What a bulk copy reads from shared memory: under a schedule that says so, not yet the stores
    /// that no proxy fence has followed.
    fn read_source(&mut self, issue: &Issue, source: Place, ty: Type) -> u64 {
        let line = self.line_at(source);
        let stale = || self.schedule.has(Nudge::Cached(self.turn(issue.warp, &issue.path)));
        let unfenced = self.memory.unfenced.get(&line).filter(|_| stale());
        let data = unfenced.unwrap_or(&self.memory.lines[line].data);
        get(data, source.offset as usize % LINE_BYTES, ty.bytes() as usize)
    }

    /// Moves a copy's bytes from L2 to shared memory.
    pub(super) fn land_copy(&mut self, index: usize) {
        let transaction = &self.transactions.all[index];
        for &Piece { offset, ty, operands: [line, at], .. } in &transaction.pieces {
            let bytes = ty.bytes() as usize;
            let value = get(&self.memory.lines[transaction.line].data, offset.into(), bytes);
            let data = &mut self.memory.lines[line as usize].data;
            self.changes += u64::from(put(data, at as usize, bytes, value));
            self.memory.unfenced.remove(&(line as usize));
        }
    }

    pub(super) fn commit_group(&mut self, issue: &Issue, bulk: bool) {
        let warp = &mut self.warps[issue.warp];
        let groups = &mut warp.storage.groups;
        groups.drain(..groups.iter().take_while(|group| group.done <= self.now).count());
        let done = warp.copies_until[usize::from(bulk)];
        groups.push(CopyGroup { mask: issue.active, bulk, sources_read: warp.sources_until, done });
        // Machine code may wait for the group on a scoreboard.
        warp.deliver(&issue.path, issue.step, done, Cause::Copy);
    }

    pub(super) fn wait_group(
        &mut self,
        issue: &Issue,
        bulk: bool,
        pending: u32,
        sources_only: bool,
    ) {
        let groups = &self.warps[issue.warp].storage.groups;
        let newest_awaited = |lane: usize| {
            let own = |group: &&CopyGroup| group.bulk == bulk && group.mask >> lane & 1 == 1;
            groups
                .iter()
                .rev()
                .filter(own)
                .nth(pending as usize)
                .map(|group| if sources_only { group.sources_read } else { group.done })
        };
        let done = lanes(issue.active).filter_map(newest_awaited).max().unwrap_or(0);
        self.hold(issue.warp, done, issue.path.next, Cause::Copy);
    }

    /// Puts one lane's access to an mbarrier in the batch.
    fn gather_mbarrier(
        &mut self,
        issue: &Issue,
        lane: usize,
        address: Address,
        (kind, operands): (Kind, [u64; 2]),
    ) -> Result<Place, Failure> {
        let address = self.warps[issue.warp].address(&issue.path, address, lane);
        let place = self.resolve(issue, lane, address, Type::U64.bytes())?;
        self.gather(issue, kind, place, Piece::new(lane, Type::U64, operands));
        Ok(place)
    }

    fn signal_at(
        &mut self,
        issue: &Issue,
        lane: usize,
        address: Address,
        (update, operands): (MbarrierUpdate, [u64; 2]),
        time: Tick,
    ) -> Result<(), Failure> {
        self.gather_mbarrier(issue, lane, address, (Kind::Signal(update), operands))?;
        self.events.post(time, Event::Serve(self.transactions.batch[0] as u32));
        self.unsettled_until = self.unsettled_until.max(time);
        self.end_batch(issue);
        Ok(())
    }

    /// A copy that is done updates its mbarrier.
    pub(super) fn signal(&mut self, index: usize, update: MbarrierUpdate) -> Result<(), Failure> {
        let transaction = &self.transactions.all[index];
        let Piece { lane, offset, operands, .. } = transaction.pieces[0];
        let fault = Failure::Fault(self.site_of(transaction.warp, lane.into(), transaction.step));
        let data = &mut self.memory.lines[transaction.line].data;
        let old = Mbarrier::unpack(get(data, offset.into(), 8));
        let new = old.and_then(|old| old.update(update, operands)).map_err(|_| fault)?;
        self.changes += u64::from(put(data, offset.into(), 8, new));
        self.rouse(Place {
            offset: transaction.start.offset + u32::from(offset),
            ..transaction.start
        });
        Ok(())
    }

    /// What one lane's operation on the mbarrier at `place` gives, and the bits that it leaves.
    fn operate(&self, issue: &Issue, lane: usize, place: Place) -> Result<(u64, u64), Failure> {
        let bits = self.memory.value(&self.program.memory, place, Type::U64.bytes());
        let (warp, mut op) = (&self.warps[issue.warp], issue.step.op.clone());
        op.visit_operands(|it| *it = Operand::Constant(warp.read(&issue.path, *it, lane)));
        let (result, new) = op.perform(&[], bits).map_err(|_| self.fault(issue, lane))?;
        Ok((result, new.unwrap_or(bits)))
    }

    /// Puts a path whose wait would fail to sleep, unless it has just slept in vain. Says if it did.
    pub(super) fn suspend(&mut self, issue: &Issue, chosen: usize) -> Result<bool, Failure> {
        let Issue { warp, path, step, active } = *issue;
        self.warps[warp].storage.paths[chosen].suspension = Suspension::Untried;
        let Some(((address, _), lane)) = step.op.access().zip(lanes(active).next()) else {
            return Ok(false);
        };
        let address = self.warps[warp].address(&path, address, lane);
        let place = self.resolve(issue, lane, address, Type::U64.bytes())?;
        if path.suspension == Suspension::Asleep || self.operate(issue, lane, place)?.0 != 0 {
            self.suspended.retain(|&sleeper| sleeper != (place, warp));
            return Ok(false);
        }
        let asleep_until = self.now + LONGEST_SUSPENSION;
        self.warps[warp].storage.paths[chosen] =
            Path { suspension: Suspension::Asleep, asleep_until, ..path };
        self.suspended.push((place, warp));
        Ok(true)
    }

    /// Has those that sleep at an mbarrier look at it again.
    fn rouse(&mut self, place: Place) {
        let sleepers: Vec<_> = self.suspended.extract_if(.., |it| it.0 == place).collect();
        for (_, warp) in sleepers {
            for path in self.warps[warp]
                .storage
                .paths
                .iter_mut()
                .filter(|path| path.suspension == Suspension::Asleep)
            {
                (path.suspension, path.asleep_until) = (Suspension::Roused, self.now);
            }
            self.wake(warp, self.now);
        }
    }

    pub(super) fn mbarrier(&mut self, issue: &Issue) -> Result<(), Failure> {
        let Issue { warp, ref path, step, active } = *issue;
        let waits = matches!(step.op, Op::MbarrierWait { .. });
        let occupancy = if waits { self.timing.memory_issue } else { self.timing.operand_word() };
        let start = self.enqueue(issue, [0, occupancy]).start;
        let Some((address, _)) = step.op.access() else {
            let Op::CopyArrive { address } = step.op else { return Ok(()) };
            let done = self.warps[warp].copies_until[0].max(start);
            let arrival = (MbarrierUpdate::Arrive, [1, 0]);
            return lanes(active)
                .try_for_each(|l| self.signal_at(issue, l, address, arrival, done));
        };
        for lane in lanes(active) {
            let kind = if waits { Kind::Load } else { Kind::Store };
            let place = self.gather_mbarrier(issue, lane, address, (kind, [0; 2]))?;
            let (result, new) = self.operate(issue, lane, place)?;
            let index = self.transactions.batch[0];
            let transaction = &mut self.transactions.all[index];
            transaction.fill(transaction.pieces[0], |_| new);
            // A wait that slept was in the pipeline already.
            let own = match path.suspension {
                Suspension::Roused => 0,
                _ if waits => self.timing.mbarrier,
                _ => self.timing.shared_atomic,
            };
            let ready = self.shared_ready(issue, index, [start, own]);
            self.apply_now(issue, index);
            self.end_batch(issue);
            if !waits {
                self.rouse(place);
            }
            step.op.outputs().for_each(|output| self.warps[warp].write(path, output, lane, result));
            self.warps[warp].deliver(path, step, ready, Cause::Barrier);
        }
        Ok(())
    }
}
