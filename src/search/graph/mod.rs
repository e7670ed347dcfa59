//! The execution under construction: contended accesses, and the fences and barriers among them.
//!
//! It is `model`'s relations kept up to date as bit rows, with undo. Coherence and the fence order
//! are never enumerated: `saturate` adds the edges that the axioms force, and `solve` looks for
//! one completion.

mod causality;
mod export;
mod rows;
mod saturate;
mod solve;

use rows::Rows;
pub(super) use solve::Writes;

use crate::model::{Edge, Event, Model};
use crate::program::Proxy;

pub(super) type NodeId = u32;
pub(super) type LocationId = u32;

/// No node; as a source, one that is not chosen yet.
pub(super) const NONE: u32 = u32::MAX;
/// The source of a read that takes the initial value.
pub(super) const INITIAL: NodeId = u32::MAX - 1;

/// The most nodes in one execution. Memory grows with its square.
pub(super) const MAX_NODES: usize = 20_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    pub event: Event,
    pub location: LocationId,
    /// The event before it in program order.
    pub previous: NodeId,
    pub source: NodeId,
    /// For the write of an atomic, its read.
    pub atomic_read: NodeId,
    /// The first node of the same access, which differs from this one in a wide access.
    pub first_part: NodeId,
    /// Its row of `seen` may be out of date.
    stale: bool,
    /// Something has followed it, now or before a rewind.
    followed: bool,
}

/// Where a thread stands in the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    /// The thread's last event.
    pub last: NodeId,
    /// That event, or a barrier passed since.
    pub cursor: NodeId,
}

impl Position {
    pub fn at(node: NodeId) -> Self {
        Position { last: node, cursor: node }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Location {
    pub reads: Vec<NodeId>,
    pub writes: Vec<NodeId>,
    pub initial: u64,
    /// The first access that is not morally strong with an earlier one.
    mixed_at: NodeId,
    /// The first access that is morally strong with one in another thread.
    shared_at: NodeId,
    /// The first access through an alias or a proxy.
    proxied_at: NodeId,
    queued: bool,
    /// Its constraints may force new edges between fences.
    unseparated: bool,
}

/// The scalars that a rewind restores.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    /// Pairs of writes to one location that coherence does not order yet.
    open_writes: u32,
    strong_fence_pairs: u32,
    weak_fence_pairs: u32,
    /// Locations whose consistency the fence constraints alone do not settle.
    irregular: u32,
    /// Two accesses that must stay out of causality order.
    apart: Option<(NodeId, NodeId)>,
    broken: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Mark {
    nodes: u32,
    rows: [usize; 3],
    lists: [u32; 5],
    counts: Counts,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Graph {
    pub model: Model,
    /// Apply no axiom, so as to build the executions that they forbid.
    pub lenient: bool,
    pub nodes: Vec<Node>,
    pub locations: Vec<Location>,
    /// Edges that the nodes' own fields do not give.
    pub links: Vec<(NodeId, NodeId, Edge)>,
    /// Conflicting pairs that were in no order when the second was issued.
    pub suspects: Vec<(NodeId, NodeId)>,
    /// Reads whose value nothing needs; `solve` finds them a source.
    pub open_reads: Vec<NodeId>,
    /// Base causality.
    before: Rows,
    /// The writes to an access's location that precede it in causality.
    seen: Rows,
    coherence: Rows,
    fences: Vec<NodeId>,
    fence_bits: Vec<u64>,
    proxy_fences: Vec<NodeId>,
    /// Writes that nothing may follow in coherence.
    finals: Vec<NodeId>,
    resolved: Vec<NodeId>,
    queue: Vec<LocationId>,
    counts: Counts,
    spare_rows: Vec<Vec<u64>>,
}

impl Graph {
    pub fn new(model: Model, lenient: bool, initial_values: impl Iterator<Item = u64>) -> Self {
        let location = |initial| Location {
            reads: Vec::new(),
            writes: Vec::new(),
            initial,
            mixed_at: NONE,
            shared_at: NONE,
            proxied_at: NONE,
            queued: false,
            unseparated: false,
        };
        Graph {
            model,
            lenient,
            locations: initial_values.map(location).collect(),
            ..Graph::default()
        }
    }

    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    #[inline]
    pub fn event(&self, id: NodeId) -> &Event {
        &self.node(id).event
    }

    #[inline]
    pub fn location_of(&self, id: NodeId) -> &Location {
        &self.locations[self.node(id).location as usize]
    }

    pub fn sc_fences(&self) -> &[NodeId] {
        &self.fences
    }

    /// The value that a write, or `INITIAL`, gives a location.
    #[inline]
    pub fn value(&self, location: LocationId, write: NodeId) -> u64 {
        match write {
            INITIAL => self.locations[location as usize].initial,
            _ => self.event(write).footprint().map_or(0, |footprint| footprint.value),
        }
    }

    #[inline]
    pub fn mark(&mut self) -> Mark {
        let lists = [
            self.links.len(),
            self.suspects.len(),
            self.open_reads.len(),
            self.finals.len(),
            self.resolved.len(),
        ];
        Mark {
            nodes: self.nodes.len() as u32,
            rows: [self.before.mark(), self.seen.mark(), self.coherence.mark()],
            lists: lists.map(|length| length as u32),
            counts: self.counts,
        }
    }

    /// Returns to a mark, which must have been made when nothing was left to saturate.
    pub fn rewind(&mut self, mark: &Mark) {
        while let Some(location) = self.queue.pop() {
            let location = &mut self.locations[location as usize];
            (location.queued, location.unseparated) = (false, false);
            for &access in location.reads.iter().chain(&location.writes) {
                self.nodes[access as usize].stale = false;
            }
        }
        let [links, suspects, open_reads, finals, resolved] = mark.lists.map(|n| n as usize);
        for read in self.resolved.drain(resolved..) {
            self.nodes[read as usize].source = NONE;
        }
        while self.nodes.len() > mark.nodes as usize {
            self.pop();
        }
        self.links.truncate(links);
        self.suspects.truncate(suspects);
        self.open_reads.truncate(open_reads);
        self.finals.truncate(finals);
        self.before.rewind(mark.rows[0], mark.nodes);
        self.seen.rewind(mark.rows[1], mark.nodes);
        self.coherence.rewind(mark.rows[2], mark.nodes);
        self.counts = mark.counts;
    }

    fn pop(&mut self) {
        let id = self.nodes.len() as u32 - 1;
        if let Some(location) = self.locations.get_mut(self.nodes[id as usize].location as usize) {
            location.reads.pop_if(|last| *last == id);
            location.writes.pop_if(|last| *last == id);
            for first in [&mut location.mixed_at, &mut location.shared_at, &mut location.proxied_at]
            {
                if *first == id {
                    *first = NONE;
                }
            }
        } else if self.fences.pop_if(|last| *last == id).is_some() {
            self.fence_bits[id as usize / 64] ^= 1 << (id % 64);
        } else {
            self.proxy_fences.pop_if(|last| *last == id);
        }
        self.nodes.pop();
    }

    /// A cleared row to work in. Hand it back with `recycle`.
    #[inline]
    fn scratch(&mut self) -> Vec<u64> {
        let mut row = self.spare_rows.pop().unwrap_or_default();
        row.clear();
        // A push or two is quicker than a call to clear memory.
        (0..self.before.stride()).for_each(|_| row.push(0));
        row
    }

    #[inline]
    fn recycle(&mut self, row: Vec<u64>) {
        self.spare_rows.push(row);
    }

    /// Appends a node that follows `position`, and so far nothing else.
    fn append(&mut self, event: Event, location: LocationId, position: Position) -> NodeId {
        let id = self.nodes.len() as u32;
        let previous = if event.asynchronous { NONE } else { position.last };
        self.nodes.push(Node {
            event,
            location,
            previous,
            source: NONE,
            atomic_read: NONE,
            first_part: id,
            stale: false,
            followed: false,
        });
        self.before.push();
        self.seen.push();
        self.coherence.push();
        self.fence_bits.resize(self.before.stride(), 0);
        if position.cursor != NONE {
            self.before.inherit(position.cursor);
            self.nodes[position.cursor as usize].followed = true;
            if position.cursor != previous {
                let kind = if event.asynchronous { Edge::Issue } else { Edge::Barrier };
                self.links.push((position.cursor, id, kind));
            }
        }
        id
    }

    /// Puts the `done` events before the newest node, without their own past.
    fn complete(&mut self, newest: NodeId, done: &[NodeId]) {
        let mut row = self.scratch();
        for &event in done {
            rows::set(&mut row, event);
            self.nodes[event as usize].followed = true;
            self.links.push((event, newest, Edge::Completion));
        }
        self.before.extend(newest, &row);
        self.recycle(row);
    }

    /// Adds a fence, or a barrier event of one thread.
    pub fn push_fence(&mut self, event: Event, position: Position) -> NodeId {
        let id = self.append(event, NONE, position);
        if matches!(event.action, crate::model::Action::ProxyFence(_)) {
            self.proxy_fences.push(id);
        }
        if self.model.ends_acquire_pattern(&event) {
            self.acquire_earlier_reads(id);
        }
        if event.is_sc_fence() {
            let strong = self.fences.iter().filter(|&&other| self.strong(other, id)).count() as u32;
            self.counts.strong_fence_pairs += strong;
            self.counts.weak_fence_pairs += self.fences.len() as u32 - strong;
            self.fences.push(id);
            rows::set(&mut self.fence_bits, id);
            self.reconsider_past_of(id);
        }
        id
    }

    /// A barrier event that follows the `arrivals` with their past, and the `done` events alone.
    pub fn join(&mut self, event: Event, arrivals: &mut Vec<NodeId>, done: &[NodeId]) -> NodeId {
        arrivals.retain(|&node| node != NONE);
        arrivals.sort_unstable();
        arrivals.dedup();
        if done.is_empty() {
            let Some(&newest) = arrivals.last() else { return NONE };
            let is_barrier = self.event(newest).action == event.action;
            if is_barrier && arrivals.iter().all(|&node| self.covers(newest, node)) {
                return newest;
            }
        }
        let id = self.append(event, NONE, Position::at(NONE));
        for &arrival in arrivals.iter() {
            self.before.inherit(arrival);
            self.nodes[arrival as usize].followed = true;
            self.links.push((arrival, id, Edge::Barrier));
        }
        self.complete(id, done);
        id
    }

    /// Whether `later` is `node`, or follows it and all of its past.
    pub fn covers(&self, later: NodeId, node: NodeId) -> bool {
        let mut past = self.before.row(node).iter().zip(self.before.row(later));
        node == later || self.before.relates(node, later) && past.all(|(a, b)| a & !b == 0)
    }

    /// Adds a read or a write. `done` is what the complete-tx of a copy publishes.
    pub fn push_access(
        &mut self,
        event: Event,
        location: LocationId,
        position: Position,
        done: &[NodeId],
    ) -> NodeId {
        let id = self.append(event, location, position);
        if !done.is_empty() {
            self.complete(id, done);
        }
        let was_irregular = self.is_irregular(location);
        let proxied = event.proxy != Proxy::Generic
            || event
                .footprint()
                .is_some_and(|footprint| footprint.alias != footprint.location.variable);
        if proxied && self.model.has_proxies() {
            let first = &mut self.locations[location as usize].proxied_at;
            *first = id.min(*first);
        }
        if self.model.ends_acquire_pattern(&event) {
            self.acquire_earlier_reads(id);
        }
        let earlier = &self.locations[location as usize];
        if !earlier.writes.is_empty() || !earlier.reads.is_empty() {
            self.refresh_seen(id);
            self.compare_with_earlier(id);
        }
        self.counts.irregular += u32::from(self.is_irregular(location) && !was_irregular);
        let list = &mut self.locations[location as usize];
        if event.is_write() {
            self.counts.open_writes += list.writes.len() as u32;
            list.writes.push(id);
            self.reconsider(location);
        } else {
            list.reads.push(id);
        }
        id
    }

    fn compare_with_earlier(&mut self, id: NodeId) {
        let Node { event, location, .. } = *self.node(id);
        let mut suspects = std::mem::take(&mut self.suspects);
        let (mut mixed, mut shared) = (false, false);
        let earlier = &self.locations[location as usize];
        let reads = if event.is_write() { earlier.reads.as_slice() } else { &[] };
        for &other in earlier.writes.iter().chain(reads) {
            if self.model.morally_strong(self.event(other), &event) {
                shared |= self.event(other).site.map(|s| s.thread) != event.site.map(|s| s.thread);
            } else {
                mixed = true;
                if !self.causes(other, id) {
                    suspects.push((other, id));
                }
            }
        }
        self.suspects = suspects;
        let location = &mut self.locations[location as usize];
        for (first, holds) in [(&mut location.mixed_at, mixed), (&mut location.shared_at, shared)] {
            if holds {
                *first = id.min(*first);
            }
        }
    }

    fn is_irregular(&self, location: LocationId) -> bool {
        self.locations[location as usize].proxied_at != NONE || self.needs_location_check(location)
    }

    /// Records the atomic's read and the first part of the access, for the newest node.
    pub fn attach(&mut self, id: NodeId, atomic_read: NodeId, first_part: NodeId) {
        let node = &mut self.nodes[id as usize];
        (node.atomic_read, node.first_part) = (atomic_read, first_part);
    }

    /// Gives a read its source. `followed` says that events may already come after the read.
    pub fn resolve(&mut self, read: NodeId, source: NodeId, followed: bool) {
        self.nodes[read as usize].source = source;
        self.resolved.push(read);
        let location = self.node(read).location;
        self.reconsider(location);
        if !followed {
            return self.acquire(read, read);
        }
        // The read may be a link in the chain by which other reads observe a write.
        for index in 0..self.locations[location as usize].reads.len() {
            let observer = self.locations[location as usize].reads[index];
            if observer == read
                || self.observed_by(observer).any(|w| self.node(w).atomic_read == read)
            {
                for tail in observer..self.nodes.len() as u32 {
                    self.acquire(observer, tail);
                }
            }
        }
        let location = &self.locations[location as usize];
        for &access in location.reads.iter().chain(&location.writes) {
            self.nodes[access as usize].stale = true;
        }
    }
}
