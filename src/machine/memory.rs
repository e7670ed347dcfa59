//! The lines of global and shared memory, and the copies that each SM's L1 holds.
//!
//! L2 has one value for each byte, so its partitions change only the time that an access takes.
//! Nothing tells an L1 that its copy is stale.

use rustc_hash::FxHashMap;

use super::timing::{SECTOR_BYTES, Tick};
use crate::program::{Memory, Place};

pub(super) const LINE_BYTES: usize = 128;
/// Lines within this many aligned bytes have their home in one group of slices of L2.
pub(super) const PAGE_BYTES: u64 = 4096;
pub(super) const SECTORS: usize = LINE_BYTES / SECTOR_BYTES as usize;
const SECTOR: ByteMask = (1 << SECTOR_BYTES) - 1;

/// One bit for each byte of a line.
pub(super) type ByteMask = u128;

#[inline]
pub(super) fn byte_mask(offset: usize, bytes: usize) -> ByteMask {
    ByteMask::MAX >> (LINE_BYTES - bytes) << offset
}

/// The sectors that hold any of `bytes`, each with whether they cover it.
#[inline]
pub(super) fn sectors(bytes: ByteMask) -> impl Iterator<Item = (usize, bool)> {
    let part = move |sector: usize| bytes >> (sector * SECTOR_BYTES as usize) & SECTOR;
    (0..SECTORS).filter(move |&sector| part(sector) != 0).map(move |s| (s, part(s) == SECTOR))
}

/// One bit for each sector that `bytes` touch, or if `whole` that they cover.
#[inline]
pub(super) fn sector_mask(bytes: ByteMask, whole: bool) -> u8 {
    sectors(bytes).filter(|sector| sector.1 || !whole).fold(0, |all, (sector, _)| all | 1 << sector)
}

/// Little-endian.
#[inline]
pub(super) fn get(data: &[u8], offset: usize, bytes: usize) -> u64 {
    if let Some(word) = data[offset..].first_chunk() {
        return u64::from_le_bytes(*word) & u64::MAX >> (64 - 8 * bytes);
    }
    data[offset..offset + bytes].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// Whether that changed anything.
#[inline]
pub(super) fn put(data: &mut [u8], offset: usize, bytes: usize, value: u64) -> bool {
    let old = get(data, offset, bytes);
    match bytes {
        4 => data[offset..offset + 4].copy_from_slice(&(value as u32).to_le_bytes()),
        _ => data[offset..offset + bytes].copy_from_slice(&value.to_le_bytes()[..bytes]),
    }
    (old ^ value) << (64 - 8 * bytes) != 0
}

/// The contents of the line that starts at `start`, before any write.
pub(super) fn initial_data(memory: &Memory, start: Place) -> [u8; LINE_BYTES] {
    let initial = &memory.variable(start.variable).initial;
    let known = initial.get(start.offset as usize..).unwrap_or_default();
    let (mut data, bytes) = ([0; LINE_BYTES], known.len().min(LINE_BYTES));
    data[..bytes].copy_from_slice(&known[..bytes]);
    data
}

#[derive(Debug)]
pub(super) struct Line {
    pub data: [u8; LINE_BYTES],
    pub start: Place,
    /// The partition of L2 that owns it, and the slice there.
    pub home: u8,
    pub slice: u64,
    /// The other partition has a copy, and the sectors of that which can serve a load.
    pub is_copied: bool,
    pub copied_sectors: u8,
    /// Its own partition has read it since the last write.
    pub is_polled_at_home: bool,
    /// What its slice adds to each way from an SM.
    pub distance: i64,
    /// One bit for each sector that only DRAM has.
    pub in_dram: u8,
    /// When what was last fetched from DRAM arrives.
    pub fetched: Tick,
    /// When the atomics that have been sent to it are done.
    pub busy_until: Tick,
    /// When the last of them is done, without the accesses behind it.
    pub last_atomic: Option<Tick>,
}

/// What one SM knows of one line.
#[derive(Debug)]
pub(super) struct CachedLine {
    pub data: [u8; LINE_BYTES],
    pub valid: ByteMask,
    /// The SM's counts when the line entered L1.
    pub invalidations: u32,
    pub allocations: u64,
    /// When each sector's fill is back.
    pub filled: [Tick; SECTORS],
    /// For each sector, the ticket of the last access that made an earlier load's fill out of date.
    pub touched: [u64; SECTORS],
    /// When L2 serves the SM's last transaction for the line, and whether it is a store.
    pub last_served: Tick,
    pub last_was_store: bool,
}

impl CachedLine {
    pub fn new(invalidations: u32, allocations: u64) -> Self {
        CachedLine {
            data: [0; LINE_BYTES],
            valid: 0,
            invalidations,
            allocations,
            filled: [0; SECTORS],
            touched: [0; SECTORS],
            last_served: 0,
            last_was_store: false,
        }
    }

    /// Keeps loads that are already in the queue from filling these sectors.
    pub fn touch(&mut self, bytes: ByteMask, ticket: u64) {
        sectors(bytes).for_each(|(sector, _)| self.touched[sector] = ticket);
    }

    pub fn drop_sectors(&mut self, bytes: ByteMask) {
        for (sector, _) in sectors(bytes) {
            self.valid &= !(SECTOR << (sector * SECTOR_BYTES as usize));
        }
    }

    /// Takes the sectors of `bytes` from L2, for the load with this ticket.
    pub fn fill(&mut self, line: &Line, bytes: ByteMask, ticket: u64, ready: Tick) {
        for (sector, _) in sectors(bytes) {
            if self.touched[sector] < ticket {
                let range = sector * SECTOR_BYTES as usize..(sector + 1) * SECTOR_BYTES as usize;
                let whole = SECTOR << range.start;
                if self.valid & whole != whole {
                    self.filled[sector] = ready;
                }
                self.valid |= whole;
                self.data[range.clone()].copy_from_slice(&line.data[range]);
            }
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Lines {
    pub lines: Vec<Line>,
    pub cached: Vec<CachedLine>,
    /// Shared lines as they were at the last proxy fence, which a bulk copy may still read.
    pub unfenced: FxHashMap<usize, [u8; LINE_BYTES]>,
    /// Until when each slice of L2 is busy with atomics.
    pub slices: FxHashMap<u64, Tick>,
    by_start: FxHashMap<Place, u32>,
    by_sm: FxHashMap<(u32, u32), u32>,
}

impl Lines {
    /// The most lines and copies of lines in one run.
    pub const LIMIT: usize = 1 << 22;

    pub fn clear(&mut self) {
        self.lines.clear();
        self.cached.clear();
        self.unfenced.clear();
        self.slices.clear();
        self.by_start.clear();
        self.by_sm.clear();
    }

    #[inline]
    pub fn start_of(place: Place) -> Place {
        Place { offset: place.offset & !(LINE_BYTES as u32 - 1), ..place }
    }

    /// Atomics on 2, 4, 8, 16 and 32 neighbouring lines run 1, 2, 2, 4 and 8 times as fast as on one.
    pub fn slice_of(address: u64) -> u64 {
        (address / LINE_BYTES as u64) & !0b101
    }

    #[inline]
    pub fn find(&self, start: Place) -> Option<usize> {
        self.by_start.get(&start).map(|&line| line as usize)
    }

    pub fn add(&mut self, line: Line) -> usize {
        self.by_start.insert(line.start, self.lines.len() as u32);
        self.lines.push(line);
        self.lines.len() - 1
    }

    /// An index into `cached`.
    #[inline]
    pub fn cached(
        &mut self,
        sm: usize,
        line: usize,
        new: impl FnOnce(&Line) -> CachedLine,
    ) -> usize {
        *self.by_sm.entry((sm as u32, line as u32)).or_insert_with(|| {
            self.cached.push(new(&self.lines[line]));
            self.cached.len() as u32 - 1
        }) as usize
    }

    /// The value in L2 or in shared memory.
    pub fn value(&self, memory: &Memory, place: Place, bytes: u32) -> u64 {
        let byte = |index: u32| {
            let place = Place { offset: place.offset + index, ..place };
            match self.find(Lines::start_of(place)) {
                Some(line) => self.lines[line].data[place.offset as usize % LINE_BYTES].into(),
                None => memory.variable(place.variable).initial_value(place.offset, 1),
            }
        };
        (0..bytes).rev().fold(0, |value, index| value << 8 | byte(index))
    }
}
