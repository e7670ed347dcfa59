//! Memory that no threads contend for: flat values, with a shadow that checks that barriers really
//! do order each conflict. It makes a kernel with only such memory a single, linear pass.

use rustc_hash::FxHashMap;

use super::knowledge::{Fact, Knowledge};
use super::sum::Sum;
use crate::program::{Memory, Place, Scope, Site, Space, ThreadId};

const PAGE_BYTES: u32 = 1024;
const END: u32 = u32::MAX;

/// Who made an access, and after how many of their barriers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub site: Site,
    pub epoch: u32,
}

impl Stamp {
    /// The epoch of a copy's read, which no barrier completes.
    pub const ASYNCHRONOUS: u32 = u32::MAX;
    const NEVER: Stamp = Stamp { site: Site { thread: ThreadId(u32::MAX), pc: 0 }, epoch: 0 };
}

/// What the shadow needs to know about the thread that makes an access.
pub(super) trait Viewer {
    /// Whether an earlier access is ordered before this one, whatever the schedule.
    fn follows(&self, earlier: Stamp) -> bool;
    fn in_earlier_launch(&self, earlier: Stamp) -> bool;
    /// The narrowest scope that holds both threads.
    fn distance(&self, earlier: Stamp) -> Scope;
    /// Whether an earlier update is the same operation.
    fn commutes(&self, earlier: Stamp) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Touch {
    Read,
    Write,
    /// An atomic of this scope that gives the same result in any order, but for the rounding of floats.
    Update(Scope),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub value: u32,
    pub contended: bool,
    pub initialized: bool,
    /// The value came from a read that was skipped.
    pub junk: bool,
    /// It has been written since the first mark.
    pub varies: bool,
    /// Two clusters have read it in this launch, so any write conflicts.
    read_widely: bool,
    /// Among the updates: the narrowest scope, and the farthest two threads.
    narrowest: Scope,
    farthest: Scope,
    pub sum: Sum,
    /// 1 + the last launch that wrote it, and that read it by `ld.global.nc`.
    pub written_in: u16,
    pub cached_in: u16,
    pub write: Stamp,
    /// Lists, newest first, of the reads and the updates since that write.
    reads: u32,
    updates: u32,
}

#[derive(Debug, Default)]
struct Page {
    /// Cells are `1 << shift` bytes.
    shift: u32,
    cells: Vec<Cell>,
    entries: Vec<(Stamp, u32)>,
    free: Vec<u32>,
}

/// A cell of a page.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    page: u32,
    cell: u32,
    /// The size of the cell.
    pub bytes: u32,
}

impl Slot {
    /// The cells that an aligned access of `bytes` covers, with the position of each in its value.
    #[inline]
    pub fn cover(self, bytes: u32) -> impl Iterator<Item = (Slot, u32)> {
        (0..bytes.div_ceil(self.bytes))
            .map(move |i| (Slot { cell: self.cell + i, ..self }, i * self.bytes * 8))
    }
}

#[derive(Debug, Default)]
pub(super) struct Quiet {
    pages: Vec<Page>,
    index: FxHashMap<Place, u32>,
    shared_pages: FxHashMap<u32, Vec<Place>>,
    spare: Vec<u32>,
    /// Each change since the first mark: the cell as it was, and the length of its page's entries.
    trail: Vec<(Slot, Cell, u32)>,
    logging: bool,
}

impl Quiet {
    #[inline]
    pub fn slot(&mut self, place: Place, memory: &Memory, knowledge: &Knowledge) -> Slot {
        let start = Place { offset: place.offset / PAGE_BYTES * PAGE_BYTES, ..place };
        let page = match self.index.get(&start) {
            Some(&page) => page,
            None => self.open(start, memory, knowledge),
        };
        let shift = self.pages[page as usize].shift;
        Slot { page, cell: (place.offset % PAGE_BYTES) >> shift, bytes: 1 << shift }
    }

    #[cold]
    fn open(&mut self, start: Place, memory: &Memory, knowledge: &Knowledge) -> u32 {
        let variable = memory.variable(start.variable);
        let shift = if knowledge.knows(Fact::Narrow(start.variable)) { 0 } else { 2 };
        let bytes = (variable.bytes - u64::from(start.offset)).min(PAGE_BYTES.into()) as u32;
        let id = self.spare.pop().unwrap_or_else(|| {
            self.pages.push(Page::default());
            self.pages.len() as u32 - 1
        });
        let page = &mut self.pages[id as usize];
        page.shift = shift;
        page.cells.extend((start.offset..start.offset + bytes).step_by(1 << shift).map(|offset| {
            Cell {
                value: variable.initial_value(offset, 1 << shift) as u32,
                contended: false,
                initialized: variable.space == Space::Global
                    || (offset as usize) < variable.initial.len(),
                junk: false,
                varies: false,
                read_widely: false,
                narrowest: Scope::Sys,
                farthest: Scope::Cta,
                sum: Sum::EMPTY,
                written_in: 0,
                cached_in: 0,
                write: Stamp::NEVER,
                reads: END,
                updates: END,
            }
        }));
        for (_, location) in knowledge.overlapping(start, bytes) {
            let first = location.place.offset.saturating_sub(start.offset);
            let end = (location.place.offset + location.bytes - start.offset).min(bytes);
            page.cells[(first >> shift) as usize..(end >> shift) as usize]
                .iter_mut()
                .for_each(|cell| cell.contended = true);
        }
        self.index.insert(start, id);
        if variable.space == Space::Shared {
            self.shared_pages.entry(start.owner).or_default().push(start);
        }
        id
    }

    /// Frees the shared memory of a CTA that has exited, unless a rewind may need it.
    pub fn release(&mut self, cta: u32) {
        if self.logging {
            return;
        }
        for id in self
            .shared_pages
            .remove(&cta)
            .iter()
            .flatten()
            .filter_map(|start| self.index.remove(start))
        {
            let page = &mut self.pages[id as usize];
            page.cells.clear();
            page.entries.clear();
            page.free.clear();
            self.spare.push(id);
        }
    }

    pub fn bytes_used(&self) -> usize {
        self.pages.len() * PAGE_BYTES as usize / 4 * size_of::<Cell>()
            + self.trail.len() * size_of::<(Slot, Cell, u32)>()
    }

    #[inline]
    pub fn cell(&self, slot: Slot) -> &Cell {
        &self.pages[slot.page as usize].cells[slot.cell as usize]
    }

    #[inline]
    pub fn cell_mut(&mut self, slot: Slot) -> &mut Cell {
        let page = &mut self.pages[slot.page as usize];
        let cell = &mut page.cells[slot.cell as usize];
        if self.logging {
            self.trail.push((slot, *cell, page.entries.len() as u32));
        }
        cell
    }

    /// Records an access, and returns an earlier one that it conflicts with, and whether that wrote.
    pub fn touch(
        &mut self,
        slot: Slot,
        touch: Touch,
        stamp: Stamp,
        viewer: &impl Viewer,
    ) -> Option<(Stamp, bool)> {
        let mut cell = *self.cell_mut(slot);
        let recycle = !self.logging;
        let page = &mut self.pages[slot.page as usize];
        let mut conflict = (cell.write != Stamp::NEVER && !viewer.follows(cell.write))
            .then_some((cell.write, true));
        if touch != Touch::Read {
            conflict =
                conflict.or_else(|| page.unordered(cell.reads, viewer).map(|read| (read, false)));
        }
        let commutes = match touch {
            Touch::Update(scope) => cell.admit(page.head(cell.updates), scope, viewer),
            _ => false,
        };
        if !commutes {
            conflict = conflict
                .or_else(|| page.unordered(cell.updates, viewer).map(|update| (update, true)));
        }
        match touch {
            Touch::Write => {
                cell.reads = page.drop_while(cell.reads, recycle, |_| true);
                cell.updates = page.drop_while(cell.updates, recycle, |_| true);
                (cell.write, cell.read_widely, cell.sum) = (stamp, false, Sum::EMPTY);
            }
            Touch::Update(_) => {
                cell.sum.is_unordered |=
                    page.head(cell.updates).is_some_and(|it| !viewer.follows(it));
                cell.updates = page.push(cell.updates, stamp);
            }
            Touch::Read => {
                let head = page.head(cell.reads).filter(|&head| !viewer.in_earlier_launch(head));
                cell.read_widely &= head.is_some();
                if !cell.read_widely {
                    // Whatever follows this read follows those that it follows.
                    let keeps_order = stamp.epoch != Stamp::ASYNCHRONOUS;
                    let rest = page.drop_while(cell.reads, recycle, |read| {
                        keeps_order && viewer.follows(read)
                    });
                    cell.read_widely =
                        head.is_some_and(|head| viewer.distance(head) > Scope::Cluster);
                    cell.reads = page.push(rest, stamp);
                }
            }
        }
        page.cells[slot.cell as usize] = cell;
        conflict
    }

    #[inline]
    pub fn mark(&mut self) -> usize {
        self.logging = true;
        self.trail.len()
    }

    #[inline]
    pub fn rewind(&mut self, mark: usize) {
        for (slot, cell, entries) in self.trail.drain(mark..).rev() {
            let page = &mut self.pages[slot.page as usize];
            page.cells[slot.cell as usize] = cell;
            page.entries.truncate(entries as usize);
        }
    }
}

impl Cell {
    pub fn is_updated(&self) -> bool {
        self.updates != END
    }

    pub fn is_written(&self) -> bool {
        self.write != Stamp::NEVER
    }

    /// Counts an update in, and says whether it commutes with all the earlier ones.
    fn admit(&mut self, latest: Option<Stamp>, scope: Scope, viewer: &impl Viewer) -> bool {
        let Some(latest) = latest.filter(|&latest| !viewer.in_earlier_launch(latest)) else {
            (self.narrowest, self.farthest) = (scope, Scope::Cta);
            return true;
        };
        self.narrowest = self.narrowest.min(scope);
        self.farthest = self.farthest.max(viewer.distance(latest));
        if !viewer.commutes(latest) {
            (self.narrowest, self.farthest) = (Scope::Cta, Scope::Sys);
        }
        self.narrowest >= self.farthest
    }
}

impl Page {
    fn head(&self, list: u32) -> Option<Stamp> {
        self.entries.get(list as usize).map(|entry| entry.0)
    }

    fn unordered(&self, list: u32, viewer: &impl Viewer) -> Option<Stamp> {
        let entries = std::iter::successors(self.entries.get(list as usize), |entry| {
            self.entries.get(entry.1 as usize)
        });
        let mut stamps =
            entries.map(|entry| entry.0).take_while(|&stamp| !viewer.in_earlier_launch(stamp));
        stamps.find(|&stamp| !viewer.follows(stamp))
    }

    fn drop_while(&mut self, mut list: u32, recycle: bool, test: impl Fn(Stamp) -> bool) -> u32 {
        while let Some(&(stamp, next)) = self.entries.get(list as usize)
            && test(stamp)
        {
            self.free.extend(recycle.then_some(list));
            list = next;
        }
        list
    }

    fn push(&mut self, list: u32, stamp: Stamp) -> u32 {
        let index = self.free.pop().unwrap_or(self.entries.len() as u32);
        match self.entries.get_mut(index as usize) {
            Some(entry) => *entry = (stamp, list),
            None => self.entries.push((stamp, list)),
        }
        index
    }
}
