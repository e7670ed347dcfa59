//! The timing of one SM: its schedulers, and the queue that all its memory instructions go through.
//!
//! An instruction waits in its scheduler's part of the queue, where it reads its registers, and
//! then in the SM's part. It takes the pipeline for each line that it touches, and a store then
//! takes the port to L2 for each sector. Each stage holds the one before it up when it is full.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::compile::Unit;
use super::timing::{Tick, Timing};
use crate::program::Place;

/// A scheduler keeps this many lines of machine code. It fetches a few ahead, once it is under way.
const FETCHED_LINES: usize = 48;
pub(super) const LINES_AHEAD: u32 = 3;
pub(super) const INSTRUCTIONS_PER_LINE: u32 = 8;

/// Bytes in a line of the outer and of the inner cache of constants.
const CONSTANT_LINES: [u32; 2] = [256, 64];

/// When each of the latest entries leaves a bounded queue.
#[derive(Debug, Default)]
struct Departures(VecDeque<Tick>);

impl Departures {
    /// When there is room for one more.
    fn room(&mut self, capacity: usize) -> Tick {
        if self.0.len() < capacity { 0 } else { self.0.pop_front().unwrap_or(0) }
    }
}

#[derive(Debug, Default)]
struct Scheduler {
    free: Tick,
    unit_free: [Tick; Unit::COUNT],
    queue: Departures,
    queue_free: Tick,
    /// The lines of machine code that it has fetched lately, oldest first.
    fetched: VecDeque<u32>,
}

/// One instruction's way through the queue.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passage {
    /// The warp may go on.
    pub admitted: Tick,
    /// It has left the scheduler's part.
    pub forwarded: Tick,
    /// Its first line is in the pipeline.
    pub start: Tick,
}

#[derive(Debug, Default)]
pub(super) struct Sm {
    /// Which partition of L2 is near.
    pub partition: u8,
    /// What its place on the die adds to each way to L2.
    pub distance: i64,
    schedulers: Vec<Scheduler>,
    warps_started: usize,
    queue: Departures,
    pipeline_free: Tick,
    /// When each line of constants, of either size, arrives.
    constants: FxHashMap<(Place, u32), Tick>,
    constants_free: Tick,
    unit_free: [Tick; Unit::COUNT],
    pub port_free: Tick,
    /// When L2 has served all that has been sent.
    pub served_until: Tick,
    /// The same, for what had been sent by the latest block fence.
    pub released_until: Tick,
    /// When the latest round of device fences left.
    fence_round: Option<Tick>,
    /// When the `fence.sc` of device scope that are under way end.
    pub sc_fences_until: Tick,
    pub barrier_free: Tick,
    /// How often L1 has been emptied.
    pub invalidations: u32,
    /// How many lines have entered L1.
    pub allocations: u64,
}

impl Sm {
    /// As new, keeping its allocations.
    pub fn reset(&mut self, partition: u8, distance: i64) {
        let (mut schedulers, mut queue) =
            (std::mem::take(&mut self.schedulers), std::mem::take(&mut self.queue));
        for scheduler in &mut schedulers {
            scheduler.queue.0.clear();
            scheduler.fetched.clear();
            let (queue, fetched) =
                (std::mem::take(&mut scheduler.queue), std::mem::take(&mut scheduler.fetched));
            *scheduler = Scheduler { queue, fetched, ..<_>::default() };
        }
        queue.0.clear();
        *self = Sm { partition, distance, schedulers, queue, ..Sm::default() };
    }

    /// The scheduler of the next warp to start.
    pub fn assign_scheduler(&mut self, timing: &Timing) -> usize {
        let scheduler = self.warps_started % timing.schedulers;
        self.warps_started += 1;
        if self.schedulers.len() <= scheduler {
            self.schedulers.push(Scheduler::default());
        }
        scheduler
    }

    /// The next issue slot for a warp that is ready now. Warps are served in the order that they ask.
    #[inline]
    pub fn take_slot(
        &mut self,
        scheduler: usize,
        (unit, passes): (Unit, u64),
        now: Tick,
        timing: &Timing,
    ) -> Tick {
        let Scheduler { free, unit_free, .. } = &mut self.schedulers[scheduler];
        // All schedulers share these.
        let is_shared = matches!(unit, Unit::Special | Unit::Convergence);
        let unit_free =
            &mut (if is_shared { &mut self.unit_free } else { unit_free })[unit as usize];
        let (slot, turn) = (now.max(*free), now.max(*unit_free));
        (*free, *unit_free) = (slot + timing.issue, turn + passes * timing.interval[unit as usize]);
        slot.max(turn)
    }

    /// Has a scheduler come to an instruction of machine code, and says whether it had fetched it.
    pub fn fetch(&mut self, scheduler: usize, instruction: u32, ahead: u32) -> bool {
        let (fetched, line) =
            (&mut self.schedulers[scheduler].fetched, instruction / INSTRUCTIONS_PER_LINE);
        let was_there = fetched.contains(&line);
        for line in line..=line + ahead {
            if !fetched.contains(&line) {
                fetched.drain(..fetched.len().saturating_sub(FETCHED_LINES - 1));
                fetched.push_back(line);
            }
        }
        was_there
    }

    /// When one address of a load from constant memory has had its turn and is at hand.
    pub fn read_constant(&mut self, place: Place, now: Tick, timing: &Timing) -> Tick {
        let turn = now.max(self.constants_free);
        self.constants_free = turn + timing.constant_interval;
        self.fetch_constant(place, turn, timing)
    }

    /// When the SM has a constant of the user's at hand. A launch empties both caches of them.
    pub fn fetch_constant(&mut self, place: Place, now: Tick, timing: &Timing) -> Tick {
        let misses = [2 * timing.leg - timing.constant_miss.min(timing.leg), timing.constant_miss];
        CONSTANT_LINES.into_iter().zip(misses).fold(now, |asked, (bytes, miss)| {
            let line = (Place { offset: place.offset / bytes, ..place }, bytes);
            asked.max(*self.constants.entry(line).or_insert(asked + miss))
        })
    }

    /// Queues an instruction that takes its scheduler's part for `interval` and the pipeline for
    /// `occupancy`.
    pub fn enqueue(
        &mut self,
        scheduler: usize,
        now: Tick,
        [interval, occupancy]: [Tick; 2],
        timing: &Timing,
    ) -> Passage {
        let own = &mut self.schedulers[scheduler];
        let admitted = now.max(own.queue.room(timing.scheduler_queue));
        let forwarded = admitted.max(own.queue_free).max(self.queue.room(timing.sm_queue));
        let start =
            forwarded.max(self.pipeline_free).max(self.port_free.saturating_sub(timing.outbound));
        own.queue_free = forwarded + interval;
        own.queue.0.push_back(forwarded);
        self.queue.0.push_back(start);
        self.pipeline_free = start + occupancy;
        Passage { admitted, forwarded, start }
    }

    pub fn has_fenced(&self) -> bool {
        self.fence_round.is_some()
    }

    /// When a device fence that is ready at `ready` leaves: with the round under way if that has
    /// only just left, and otherwise with the next.
    pub fn fence_departure(&mut self, ready: Tick, timing: &Timing) -> Tick {
        let round = match self.fence_round {
            Some(round) if ready <= round + timing.fence_window => round,
            Some(round) => ready.max(round + timing.fence_interval),
            None => ready,
        };
        self.fence_round = Some(round);
        ready.max(round)
    }
}
