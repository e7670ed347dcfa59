//! Asynchronous copies. Each is made at its issue, a word at a time, as events outside program
//! order; only a wait puts them before anything.

use super::access::{Request, low_bytes};
use super::{Engine, Note, Status};
use crate::model::{Action, Event};
use crate::program::{
    Access, Address, Completion, Copy, Mbarrier, MbarrierUpdate, Op, Order, Proxy, Scope, Site,
    Space, ThreadId, Type,
};
use crate::search::Fault;
use crate::search::graph::{NodeId, Position};
use crate::search::knowledge::Fact;
use crate::search::quiet::Touch;

const WORD: u32 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    /// Bytes done of the copy in hand.
    bytes: u32,
    /// Groups committed, of `cp.async` and of bulk copies.
    groups: [u32; 2],
    /// The first record of the copy in hand.
    first: u32,
}

/// One event of a copy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    pub node: NodeId,
    thread: ThreadId,
    /// Whether it is in a bulk group, and which; `None` if an mbarrier tracks it.
    group: Option<(bool, u32)>,
}

/// An update of an mbarrier that follows some of a thread's copies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Signal {
    /// The bytes that it completes; `None` for an arrival.
    bytes: Option<u32>,
    records: (u32, u32),
    cursor: NodeId,
}

impl Engine<'_> {
    pub(super) fn run_copy(&mut self, site: Site) {
        let thread = site.thread;
        self.now.synchronised = true;
        match *self.op(site) {
            Op::Copy(copy) => self.continue_copy(site, copy),
            Op::CopyArrive { address } => self.signal(site, address, None, 0),
            Op::CommitGroup { bulk } => {
                self.runner_mut(thread).copying.groups[usize::from(bulk)] += 1
            }
            Op::WaitGroup { bulk, pending, sources_only } => {
                let runner = self.runner(thread);
                let (cursor, complete) = (
                    runner.position.cursor,
                    runner.copying.groups[usize::from(bulk)].saturating_sub(pending),
                );
                let awaited = |record: &&Record| {
                    record.thread == thread
                        && record
                            .group
                            .is_some_and(|(is_bulk, group)| is_bulk == bulk && group < complete)
                        && (!sources_only || self.graph.event(record.node).is_read())
                        && (cursor as usize >= self.graph.nodes.len()
                            || !self.graph.precedes(record.node, cursor))
                };
                let done: Vec<NodeId> =
                    self.copies.iter().filter(awaited).map(|record| record.node).collect();
                if !done.is_empty() {
                    let node = self.graph.join(
                        self.event(Action::Barrier, site),
                        &mut vec![cursor],
                        &done,
                    );
                    self.runner_mut(thread).position.cursor = node;
                }
            }
            _ => {}
        }
    }

    /// The word of a copy that is next, at one of its two ends.
    fn word_at(&mut self, site: Site, copy: Copy, end: Address) -> Option<Request> {
        let proxy =
            if copy.completion == Completion::Group { Proxy::Generic } else { Proxy::Async };
        let address = end
            .value(self.frame(site.thread))
            .wrapping_add(self.runner(site.thread).copying.bytes.into());
        let request = self.request(site, address, Access { proxy, ..Access::weak(Type::U32) })?;
        Some(Request { asynchronous: true, ..request })
    }

    pub(super) fn copy_source(&mut self, site: Site) -> Option<Request> {
        let Op::Copy(copy) = *self.op(site) else { return None };
        self.word_at(site, copy, copy.source)
    }

    fn continue_copy(&mut self, site: Site, copy: Copy) {
        let thread = site.thread;
        let [bytes, source_bytes] =
            [copy.bytes, copy.source_bytes].map(|size| size.value(self.frame(thread)) as u32);
        if self.runner(thread).copying.bytes == 0 {
            self.runner_mut(thread).copying.first = self.copies.len() as u32;
        }
        while self.runner(thread).copying.bytes < bytes
            && self.runner(thread).status == Status::Ready
        {
            if self.graph.nodes.len() >= crate::search::graph::MAX_NODES {
                return;
            }
            let mut value = 0;
            if self.runner(thread).copying.bytes < source_bytes {
                let Some(request) = self.copy_source(site) else { return };
                if let Some((location, _)) = self.knowledge.extent(request.place, WORD) {
                    return self.issue_read(&request, location);
                }
                let slot = self.quiet.slot(request.place, &self.program.memory, self.knowledge);
                value = self.quiet_value(&request, slot, true);
                self.touch(&request, slot, Touch::Read, [value; 2]);
            }
            self.write_word(site, copy, value);
        }
        let first = std::mem::take(&mut self.runner_mut(thread).copying.first);
        self.runner_mut(thread).copying.bytes = 0;
        if let Completion::Mbarrier(address) = copy.completion {
            self.signal(site, address, Some(bytes), first);
        }
    }

    /// Goes on with a copy whose contended source has been read.
    pub(super) fn finish_copied_word(&mut self, site: Site, value: u64) {
        let Op::Copy(copy) = *self.op(site) else { return };
        let reads = self
            .pending
            .iter()
            .rev()
            .copied()
            .filter(|&read| self.site_of(read) == site && self.note(read).signal.is_none());
        let recorded = self
            .copies
            .iter()
            .rfind(|record| record.thread == site.thread)
            .map(|record| record.node);
        let mut reads: Vec<NodeId> = reads.take_while(|&read| Some(read) > recorded).collect();
        reads.drain(..).rev().for_each(|read| self.record(site, copy, read));
        self.write_word(site, copy, value);
        if self.runner(site.thread).status == Status::Ready {
            self.wake(site.thread);
        }
    }

    fn write_word(&mut self, site: Site, copy: Copy, value: u64) {
        let Some(request) = self.word_at(site, copy, copy.destination) else { return };
        let kept = (copy.source_bytes.value(self.frame(site.thread)) as u32)
            .saturating_sub(self.runner(site.thread).copying.bytes);
        let first = self.graph.nodes.len() as NodeId;
        self.learn(Fact::Contended(request.place, WORD));
        self.issue_write(&request, low_bytes(value, kept.clamp(1, WORD)), None);
        (first..self.graph.nodes.len() as NodeId).for_each(|node| self.record(site, copy, node));
        self.runner_mut(site.thread).copying.bytes += WORD;
    }

    fn record(&mut self, site: Site, copy: Copy, node: NodeId) {
        let bulk = match copy.completion {
            Completion::Group => Some(false),
            Completion::BulkGroup => Some(true),
            Completion::Mbarrier(_) => None,
        };
        let group =
            bulk.map(|bulk| (bulk, self.runner(site.thread).copying.groups[usize::from(bulk)]));
        self.copies.push(Record { node, thread: site.thread, group });
    }

    /// Issues the read of the update. It is taken to be made in the CTA that owns the mbarrier.
    fn signal(&mut self, site: Site, address: Address, bytes: Option<u32>, first: u32) {
        let access = Access::new(Type::U64, Order::Release, Scope::Cluster);
        let Some(request) = self.request(site, address.value(self.frame(site.thread)), access)
        else {
            return;
        };
        let request = Request { asynchronous: true, ..request };
        self.count_effect(site.thread);
        let location = match self.knowledge.extent(request.place, 8) {
            Some((location, 1)) => location,
            Some(_) => {
                return self.fail(
                    site.thread,
                    Fault::Mbarrier(crate::program::MbarrierMisuse::Uninitialized),
                );
            }
            None => return self.learn(Fact::Contended(request.place, 8)),
        };
        let mut event = self.access_event(&request, request.place, Action::ReductionRead, 0);
        if self.program.memory.variable(request.place.variable).space == Space::Shared {
            event.placement.cta = request.place.owner;
        }
        let position = self.runner(site.thread).position;
        let node = self.push(event, location, position, &[]);
        let signal =
            Signal { bytes, records: (first, self.copies.len() as u32), cursor: position.cursor };
        let waits = self.knowledge.knows(Fact::Waits(site, request.place));
        self.notes[node as usize] = Note { waits, signal: Some(signal), ..*self.note(node) };
        self.pending.push(node);
    }

    pub(super) fn finish_signal(&mut self, read: NodeId, signal: Signal, old: u64) {
        let (site, event, location) =
            (self.site_of(read), *self.graph.event(read), self.graph.node(read).location);
        let (update, operands) = match signal.bytes {
            Some(bytes) => (MbarrierUpdate::Complete, [0, bytes.into()]),
            None => (MbarrierUpdate::Arrive, [1, 0]),
        };
        let value = match Mbarrier::unpack(old).and_then(|state| state.update(update, operands)) {
            Ok(value) => value,
            Err(misuse) => return self.fault(Fault::Mbarrier(misuse), site, None),
        };
        let Some(&footprint) = event.footprint() else { return };
        let records = self.copies[signal.records.0 as usize..signal.records.1 as usize].iter();
        let tracked = |record: &&Record| {
            record.thread == site.thread
                && record.group.map(|group| group.0) == signal.bytes.is_none().then_some(false)
        };
        let done: Vec<NodeId> =
            records.filter(tracked).map(|record| record.node).chain([read]).collect();
        let write = Event {
            action: Action::Write(crate::model::Footprint { value, ..footprint }),
            ..event
        };
        let node = self.push(write, location, Position::at(signal.cursor), &done);
        self.graph.attach(node, read, node);
        self.copies.extend([read, node].map(|node| Record {
            node,
            thread: ThreadId(u32::MAX),
            group: None,
        }));
    }
}

impl Progress {
    pub fn bytes(self) -> u64 {
        self.bytes.into()
    }
}
