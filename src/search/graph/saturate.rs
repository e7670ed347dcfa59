//! The axioms (ISA 8.10) as rules that add the coherence and fence edges which they force.

use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Graph, INITIAL, LocationId, NONE, NodeId, rows};
use crate::model::{Edge, Model};

/// An axiom cannot hold, however the rest is ordered.
pub(super) struct Inconsistent;

pub(super) type Checked = Result<(), Inconsistent>;

fn require(holds: bool) -> Checked {
    if holds { Ok(()) } else { Err(Inconsistent) }
}

impl Graph {
    /// Adds every forced edge. False if the execution so far is inconsistent.
    #[inline]
    pub fn saturate(&mut self) -> bool {
        if self.lenient {
            return true;
        }
        let changed = !self.queue.is_empty();
        while let Some(location) = self.queue.pop() {
            self.locations[location as usize].queued = false;
            if self.counts.broken || self.saturate_location(location).is_err() {
                // Queued again, so that a rewind clears its flags.
                self.enqueue(location, false);
                return false;
            }
        }
        !self.counts.broken && (self.model != Model::Sc || !changed || self.interleaves())
    }

    /// Whether coherence must order the two writes, and atomicity holds between them.
    #[inline]
    pub(super) fn bound(&self, a: NodeId, b: NodeId) -> bool {
        self.location_of(a).mixed_at == NONE || self.model == Model::Sc || self.strong(a, b)
    }

    /// Coherence, from a write or `INITIAL`.
    #[inline]
    pub fn overwrites(&self, earlier: NodeId, later: NodeId) -> bool {
        earlier == INITIAL || self.coherence.relates(earlier, later)
    }

    fn saturate_location(&mut self, id: LocationId) -> Checked {
        let index = id as usize;
        for position in 0..self.locations[index].writes.len() {
            let write = self.locations[index].writes[position];
            self.refresh(write);
            self.follow_causality(write)?;
        }
        for position in 0..self.locations[index].reads.len() {
            let read = self.locations[index].reads[position];
            self.refresh(read);
            self.respect_causality(read)?;
        }
        if self.locations[index].writes.len() > 1 {
            for position in 0..self.locations[index].writes.len() {
                self.keep_atomic(self.locations[index].writes[position])?;
            }
        }
        let apart = self.counts.apart.filter(|pair| self.node(pair.0).location == id);
        require(apart.is_none_or(|(a, b)| !self.causes(a, b) && !self.causes(b, a)))?;
        let location = &mut self.locations[index];
        if !location.queued
            && std::mem::take(&mut location.unseparated)
            && location.proxied_at == NONE
            && self.counts.strong_fence_pairs > 0
        {
            self.order_fences(id)?;
            for (a, b) in apart.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]) {
                let (mut later, mut earlier) = (self.scratch(), self.scratch());
                rows::set(&mut later, a);
                let reads = self.locations[index].reads.iter();
                reads
                    .filter(|&&read| self.observed_by(read).any(|write| write == a))
                    .for_each(|&read| rows::set(&mut later, read));
                earlier.copy_from_slice(self.before.row(b));
                self.separate(later, earlier)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn refresh(&mut self, access: NodeId) {
        if std::mem::take(&mut self.nodes[access as usize].stale) {
            self.refresh_seen(access);
        }
    }

    /// Coherence follows causality.
    #[inline]
    fn follow_causality(&mut self, write: NodeId) -> Checked {
        for index in (0..self.seen.stride()).rev() {
            let missing = self.seen.word(write, index) & !self.coherence.word(write, index);
            for earlier in rows::bits_of(index, missing) {
                self.order_writes(earlier, write)?;
            }
        }
        Ok(())
    }

    /// A read does not precede its source, and no write that it has seen replaced its source.
    #[inline]
    fn respect_causality(&mut self, read: NodeId) -> Checked {
        let source = self.node(read).source;
        match source {
            NONE => return Ok(()),
            INITIAL => return require(self.may_read_initial(read)),
            _ => require(!self.ordered(read, source))?,
        }
        for index in (0..self.seen.stride()).rev() {
            let unordered = self.seen.word(read, index) & !self.coherence.word(source, index);
            for seen in rows::bits_of(index, unordered).filter(|&seen| seen != source) {
                require(!self.overwrites(source, seen))?;
                if self.bound(seen, source) {
                    self.order_writes(seen, source)?;
                }
            }
        }
        Ok(())
    }

    /// No bound write lies between an atomic's source and its own write.
    fn keep_atomic(&mut self, write: NodeId) -> Checked {
        let Some(read) = self.nodes.get(self.node(write).atomic_read as usize) else {
            return Ok(());
        };
        let (source, location) = (read.source, read.location as usize);
        let is_next = source < INITIAL
            && self.counts.open_writes == 0
            && self.coherence.succeeds(source, write);
        if source == NONE || is_next {
            return Ok(());
        }
        for position in (0..self.locations[location].writes.len()).rev() {
            let other = self.locations[location].writes[position];
            if other == write || other == source {
                continue;
            }
            let (after_source, before_write) =
                (self.overwrites(source, other), self.overwrites(other, write));
            if after_source && !self.overwrites(write, other) && self.bound(other, write) {
                self.order_writes(write, other)?;
            } else if before_write
                && !after_source
                && !self.overwrites(other, source)
                && self.bound(other, write)
                && self.bound(other, source)
            {
                self.order_writes(other, source)?;
            }
        }
        Ok(())
    }

    /// Adds a coherence edge and closes the order again.
    pub(super) fn order_writes(&mut self, a: NodeId, b: NodeId) -> Checked {
        if self.overwrites(a, b) {
            return Ok(());
        }
        require(a != b && !self.overwrites(b, a) && !self.finals.contains(&a))?;
        let mut earlier = self.scratch();
        rows::unite(&mut earlier, self.coherence.row(a));
        rows::set(&mut earlier, a);
        let location = self.node(a).location;
        for &write in &self.locations[location as usize].writes {
            if write == b || self.coherence.relates(b, write) {
                self.counts.open_writes -= self.coherence.extend(write, &earlier);
            }
        }
        self.recycle(earlier);
        self.reconsider(location);
        // Wide writes that are morally strong have one order in all their parts.
        if self.parts(a).nth(1).is_some() && self.strong(a, b) {
            let (first_a, first_b) = (self.node(a).first_part, self.node(b).first_part);
            for part in 0..self.parts(a).count() as u32 {
                self.order_writes(first_a + part, first_b + part)?;
            }
        }
        Ok(())
    }

    /// All parts of the access that a write belongs to.
    pub fn parts(&self, write: NodeId) -> impl Iterator<Item = NodeId> {
        let first = self.node(write).first_part;
        (first..self.nodes.len() as u32)
            .take_while(move |&part| self.node(part).first_part == first)
    }

    /// Orders fences so that no access comes to precede one that communication puts before it.
    fn order_fences(&mut self, id: LocationId) -> Checked {
        let index = id as usize;
        for position in 0..self.locations[index].writes.len() {
            let location = &self.locations[index];
            let write = location.writes[position];
            let reads_older = |&read: &NodeId| {
                self.node(read).source != NONE && self.overwrites(self.node(read).source, write)
            };
            let reads_it =
                |&read: &NodeId| self.node(read).source == write && self.node(read).followed;
            let is_read = location.reads.iter().any(reads_it);
            if location.writes.len() > 1 || location.reads.iter().any(reads_older) {
                let (mut later, mut earlier) = (self.scratch(), self.scratch());
                let location = &self.locations[index];
                rows::set(&mut later, write);
                for &other in location.writes.iter().filter(|&&other| self.overwrites(other, write))
                {
                    rows::unite(&mut earlier, self.before.row(other));
                }
                for &read in &location.reads {
                    let source = self.node(read).source;
                    if source == write && self.strong(write, read) {
                        rows::set(&mut later, read);
                    } else if source != NONE && self.overwrites(source, write) {
                        rows::unite(&mut earlier, self.before.row(read));
                    }
                }
                self.separate(later, earlier)?;
            }
            if is_read {
                let (mut readers, mut earlier) = (self.scratch(), self.scratch());
                let reads = self.locations[index].reads.iter();
                reads
                    .filter(|&&read| self.node(read).source == write)
                    .for_each(|&read| rows::set(&mut readers, read));
                rows::unite(&mut earlier, self.before.row(write));
                self.separate(readers, earlier)?;
            }
        }
        Ok(())
    }

    /// Puts each fence in `earlier` before each morally strong fence that follows a `later` event.
    #[inline]
    fn separate(&mut self, later: Vec<u64>, earlier: Vec<u64>) -> Checked {
        let mut result = Ok(());
        if rows::meets(&earlier, &self.fence_bits) && later.iter().any(|&word| word != 0) {
            'fences: for position in 0..self.fences.len() {
                let fence = self.fences[position];
                if !rows::meets(self.before.row(fence), &later) {
                    continue;
                }
                for (index, word) in earlier.iter().enumerate().rev() {
                    let missing = word & self.fence_bits[index] & !self.before.word(fence, index);
                    for other in rows::bits_of(index, missing).filter(|&other| other != fence) {
                        if self.precedes(other, fence) || !self.strong(other, fence) {
                            continue;
                        }
                        if self.precedes(fence, other) {
                            result = Err(Inconsistent);
                            break 'fences;
                        }
                        self.link(other, fence, Edge::FenceSc);
                    }
                }
            }
        }
        self.recycle(later);
        self.recycle(earlier);
        result
    }

    /// Where all accesses are morally strong, or none between threads, the other axioms imply
    /// sequential consistency per location.
    pub(super) fn needs_location_check(&self, id: LocationId) -> bool {
        let location = &self.locations[id as usize];
        self.model.has_sc_per_location() && location.mixed_at != NONE && location.shared_at != NONE
    }

    pub(super) fn is_sc_per_location(&self, id: LocationId) -> bool {
        let location = &self.locations[id as usize];
        let accesses: Vec<NodeId> =
            location.reads.iter().chain(&location.writes).copied().collect();
        let mut order: DiGraph<(), ()> = DiGraph::new();
        accesses.iter().for_each(|_| _ = order.add_node(()));
        for (i, &a) in accesses.iter().enumerate() {
            for (j, &b) in accesses.iter().enumerate().filter(|&(j, _)| i != j) {
                let (first, second) = (self.node(a), self.node(b));
                let in_program_order = a < b
                    && !first.event.asynchronous
                    && !second.event.asynchronous
                    && first.event.site.map(|s| s.thread) == second.event.site.map(|s| s.thread);
                let overwritten = if first.event.is_write() { a } else { first.source };
                let communicates = second.source == a
                    || second.event.is_write()
                        && overwritten != NONE
                        && self.overwrites(overwritten, b);
                if (in_program_order || communicates) && self.strong(a, b) {
                    order.add_edge(NodeIndex::new(i), NodeIndex::new(j), ());
                }
            }
        }
        toposort(&order, None).is_ok()
    }

    /// Whether one order of all events agrees with every edge so far.
    pub(super) fn interleaves(&mut self) -> bool {
        let mut done = self.scratch();
        let meetings: Vec<_> =
            self.links.iter().copied().filter(|link| link.2 == Edge::Rendezvous).collect();
        // In the order of their pasts, most nodes are ready at the first try.
        let mut left: Vec<NodeId> = (0..self.nodes.len() as u32).collect();
        left.sort_by_cached_key(|&id| self.before.count(id));
        loop {
            let before = left.len();
            left.retain(|&id| {
                let node = self.node(id);
                let all_done = |row: &[u64]| row.iter().zip(&done).all(|(a, b)| a & !b == 0);
                let must_read_first = |&read: &NodeId| {
                    let source = self.node(read).source;
                    source != NONE && self.overwrites(source, id) && !rows::has(&done, read)
                };
                let is_awaited =
                    |&(from, to, _): &(NodeId, NodeId, Edge)| to == id && !rows::has(&done, from);
                let ready = all_done(self.before.row(id))
                    && !meetings.iter().any(is_awaited)
                    && all_done(self.coherence.row(id))
                    && (node.source >= INITIAL || rows::has(&done, node.source))
                    && !(node.event.is_write()
                        && self.location_of(id).reads.iter().any(must_read_first));
                if ready {
                    rows::set(&mut done, id);
                }
                !ready
            });
            if left.is_empty() || left.len() == before {
                self.recycle(done);
                return left.is_empty();
            }
        }
    }
}
