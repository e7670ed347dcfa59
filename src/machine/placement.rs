//! Where a schedule's placement puts SMs and lines on the card, and what else it draws by lot.

use super::Caches;
use super::engine::{Machine, mix};
use super::memory::{Line, Lines, PAGE_BYTES, initial_data};
use super::timing::Tick;
use crate::program::Place;

/// The driver starts an allocation at a multiple of this.
const ALLOCATION_BYTES: u64 = 512;

impl Machine<'_> {
    /// Makes each SM as new, by one partition of L2.
    pub(super) fn place_sms(&mut self) {
        // Blocks go to the partitions in alternating runs, and a cluster stays in one.
        let run = (2 * self.timing.blocks_together).saturating_sub(1).max(1);
        let cluster = self.layout.clusters.first().map_or(1, |ctas| ctas.len().max(1));
        // Multiples of the golden ratio spread even a few placements evenly over a run, from its middle.
        let spread = |placement: u64| {
            ((placement.wrapping_mul(0x9e37_79b9).wrapping_add(1 << 31) & 0xffff_ffff) * run) >> 32
        };
        let offset = self.schedule.placement.map(spread);
        for index in 0..self.sms.len() {
            let first = (index - index % cluster) as u64;
            let partition = offset.map_or(0, |offset| (offset + first) / run % 2) as u8;
            let distance = self.distance([1, index as u64], 8);
            self.sms[index].reset(partition, distance);
        }
    }

    /// The line that holds a place.
    #[inline]
    pub(super) fn line_at(&mut self, place: Place) -> usize {
        let start = Lines::start_of(place);
        self.memory.find(start).unwrap_or_else(|| self.memory.add(self.new_line(start)))
    }

    fn new_line(&self, start: Place) -> Line {
        let (placement, offset) = (self.schedule.placement, u64::from(start.offset));
        let first = placement.map_or(0, |it| mix([it / 2]) % (PAGE_BYTES / ALLOCATION_BYTES));
        let address =
            first * ALLOCATION_BYTES + self.layout.addresses[start.variable.index()] + offset;
        // Placements come in pairs with opposite homes, so that half are near however few there are.
        // On the median card loads find a near copy, and atomics go to the far home.
        let home = placement.map_or(1, |it| (mix([it / 2, address / PAGE_BYTES]) ^ it) as u8 & 1);
        let in_dram = self.options.caches == Caches::Dram;
        let is_copied = !in_dram && home != self.sms[0].partition;
        Line {
            data: initial_data(&self.program.memory, start),
            start,
            home,
            slice: Lines::slice_of(address),
            is_copied,
            is_polled_at_home: false,
            copied_sectors: if is_copied { u8::MAX } else { 0 },
            distance: self.distance([2, u64::from(start.variable.0) << 32 | offset], 4),
            in_dram: if in_dram { u8::MAX } else { 0 },
            fetched: 0,
            busy_until: 0,
            last_atomic: None,
        }
    }

    /// Random bits for one part of the card, unless the schedule asks for the median card.
    pub(super) fn draw(&self, [kind, index]: [u64; 2]) -> Option<u64> {
        self.schedule.placement.map(|placement| mix([placement, kind, index]))
    }

    /// A step of a race, give or take a sixteenth. One cycle can decide who wins, and the machine is
    /// not true to the cycle, so its placements try several.
    pub(super) fn jitter(&mut self, time: Tick) -> Tick {
        let Some(draw) = self.draw([4, self.work]).filter(|_| self.code.is_assembled) else {
            return time;
        };
        self.has_raced = true;
        time - time / 16 + draw % (time / 8 + 1)
    }

    /// Up to a `share`th of L2's spread, either way, for one part of the card. Placements come in
    /// pairs with opposite distances, so that those cancel however few there are.
    fn distance(&self, [kind, index]: [u64; 2], share: u64) -> i64 {
        let Some(placement) = self.schedule.placement else { return 0 };
        let most = self.timing.l2_spread / share;
        let distance = (mix([placement / 2, kind, index]) % (2 * most + 1)) as i64 - most as i64;
        if placement % 2 == 0 { distance } else { -distance }
    }
}
