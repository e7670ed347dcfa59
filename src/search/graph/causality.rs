//! Observation, synchronisation and causality (ISA 8.9), kept up to date as events are added.

use super::{Graph, INITIAL, LocationId, NONE, NodeId, rows};
use crate::model::{Action, Edge, Event};
use crate::program::{Proxy, Scope};

/// Whether a path needs a certain kind of proxy fence, and the test for that kind.
type Stage<'a> = (bool, &'a dyn Fn(&Event) -> bool);

impl Graph {
    #[inline]
    pub fn strong(&self, a: NodeId, b: NodeId) -> bool {
        self.model.morally_strong(self.event(a), self.event(b))
    }

    /// Whether `a` precedes `b` in base causality.
    #[inline]
    pub fn precedes(&self, a: NodeId, b: NodeId) -> bool {
        self.before.relates(a, b)
    }

    /// The events before `node` in program order, latest first.
    pub fn earlier_in_thread(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let previous = |&node: &NodeId| Some(self.node(node).previous).filter(|&p| p != NONE);
        std::iter::successors(Some(node), previous).skip(1)
    }

    /// The write that a read takes its value from, if the two are morally strong.
    #[inline]
    pub fn strong_source(&self, read: NodeId) -> Option<NodeId> {
        let source = self.nodes.get(read as usize)?.source;
        (source < INITIAL && self.strong(source, read)).then_some(source)
    }

    /// The writes that a read observes, through a chain of atomics, nearest first.
    pub(super) fn observed_by(&self, read: NodeId) -> impl Iterator<Item = NodeId> {
        let next = |&write: &NodeId| self.strong_source(self.node(write).atomic_read);
        // A chain that closes on itself is inconsistent, but is walked before that is noticed.
        std::iter::successors(self.strong_source(read), next).take(self.nodes.len())
    }

    /// Causality between two accesses to one location, with no observation first.
    #[inline]
    pub fn ordered(&self, a: NodeId, b: NodeId) -> bool {
        if self.precedes(a, b) && (self.location_of(a).proxied_at == NONE || self.preserved(a, b)) {
            return true;
        }
        self.event(a).lockstep.is_some() && self.event(a).steps_before(self.event(b))
    }

    /// Causality between two accesses to one location.
    #[inline]
    pub fn causes(&self, a: NodeId, b: NodeId) -> bool {
        if self.event(a).is_write() { self.seen.relates(a, b) } else { self.ordered(a, b) }
    }

    fn preserved(&self, a: NodeId, b: NodeId) -> bool {
        let (first, second) = (self.event(a), self.event(b));
        let one_address = first.footprint().map(|f| f.alias) == second.footprint().map(|f| f.alias);
        let one_cta = first.placement.common_scope(second.placement) == Scope::Cta;
        if one_address && first.proxy == second.proxy && one_cta {
            return true;
        }
        let stages: [Stage; 3] = [
            (!first.ends_in_generic_proxy(), &|fence| fence.is_proxy_fence_for(first)),
            (!one_address, &Event::is_alias_fence),
            (second.proxy != Proxy::Generic, &|fence| fence.is_proxy_fence_for(second)),
        ];
        self.crosses(a, &stages, b)
    }

    fn crosses(&self, from: NodeId, stages: &[Stage], to: NodeId) -> bool {
        match stages {
            [] => true,
            [(false, _), rest @ ..] => self.crosses(from, rest, to),
            [(true, is_fence), rest @ ..] => self.proxy_fences.iter().any(|&fence| {
                self.precedes(from, fence)
                    && self.precedes(fence, to)
                    && is_fence(self.event(fence))
                    && self.crosses(fence, rest, to)
            }),
        }
    }

    /// Recomputes the writes that precede an access in causality.
    pub(super) fn refresh_seen(&mut self, access: NodeId) {
        let mut row = self.scratch();
        let location = self.location_of(access);
        let mut missing = 0;
        for &write in &location.writes {
            if self.ordered(write, access) {
                rows::set(&mut row, write);
            } else {
                missing += 1;
            }
        }
        if missing > 0 {
            let mut walked = NONE;
            for &read in location.reads.iter().rev().filter(|&&read| self.ordered(read, access)) {
                // The read of the atomic just walked through observes the rest of the same chain.
                if walked != read {
                    self.observed_by(read).for_each(|write| rows::set(&mut row, write));
                }
                walked =
                    self.strong_source(read).map_or(NONE, |write| self.node(write).atomic_read);
            }
        }
        self.seen.extend(access, &row);
        self.recycle(row);
    }

    /// Synchronises a new tail with whatever its thread's earlier reads observed.
    pub(super) fn acquire_earlier_reads(&mut self, tail: NodeId) {
        let mut read = self.node(tail).previous;
        while read != NONE {
            let event = self.event(read);
            let covered = event.action == Action::Fence
                && self.model.ends_acquire_pattern(event)
                && event.scope >= self.event(tail).scope
                && self.event(tail).action == Action::Fence;
            if covered {
                break;
            }
            self.acquire(read, tail);
            read = self.node(read).previous;
        }
    }

    /// Adds the edges into `tail`, if it ends an acquire pattern that `read` begins.
    #[inline]
    pub(super) fn acquire(&mut self, read: NodeId, tail: NodeId) {
        let (first, last) = (self.event(read), self.event(tail));
        let is_pattern = self.model.ends_acquire_pattern(last)
            && self.model.begins_acquire_pattern(first)
            && self.model.share_pattern(last, first)
            && (read == tail || self.earlier_in_thread(tail).any(|earlier| earlier == read));
        if !is_pattern {
            return;
        }
        let mut observed = self.strong_source(read);
        for _ in 0..self.nodes.len() {
            let Some(write) = observed else { break };
            // Earlier heads precede the latest in program order, so they need no edge.
            let is_head = |&head: &NodeId| {
                self.model.heads_release_pattern(self.event(head))
                    && self.model.share_pattern(self.event(head), self.event(write))
                    && self.strong(head, tail)
            };
            let head = std::iter::once(write).chain(self.earlier_in_thread(write)).find(is_head);
            if let Some(head) = head.filter(|_| self.event(write).order.is_strong()) {
                self.synchronize(head, tail, false);
            }
            observed = self.strong_source(self.node(write).atomic_read);
        }
    }

    /// Adds an edge that the program gives, between events that may already have successors.
    pub fn link(&mut self, a: NodeId, b: NodeId, kind: Edge) {
        self.links.push((a, b, kind));
        self.synchronize(a, b, kind == Edge::FenceSc);
    }

    /// Puts `a` before `b` in base causality, and closes it again.
    fn synchronize(&mut self, a: NodeId, b: NodeId, between_fences: bool) {
        let mut past = self.scratch();
        if self.event(a).asynchronous {
            let done = self.links.iter().filter(|link| link.1 == a && link.2 == Edge::Completion);
            done.for_each(|link| rows::set(&mut past, link.0));
        } else {
            rows::unite(&mut past, self.before.row(a));
        }
        rows::set(&mut past, a);
        self.nodes[a as usize].followed = true;
        let closes_cycle = rows::has(&past, b);
        if self.before.extend(b, &past) > 0 {
            self.past_grew(b, between_fences);
            let mut from = if self.node(b).followed { 0 } else { self.nodes.len() as u32 };
            while let Some(later) = self.before.next_after(b, from) {
                if self.before.extend(later, &past) > 0 {
                    self.past_grew(later, between_fences);
                }
                from = later + 1;
            }
        }
        self.recycle(past);
        if closes_cycle {
            let opposed = |&(f, g, kind): &(NodeId, NodeId, Edge)| {
                kind == Edge::FenceSc && self.precedes(g, f)
            };
            self.counts.broken |= self.links.iter().any(opposed);
        }
    }

    /// An edge between fences forces no further one by itself: what a path through it would
    /// force, the path's first and last fence already do.
    #[inline]
    fn past_grew(&mut self, id: NodeId, between_fences: bool) {
        let node = &mut self.nodes[id as usize];
        let location = node.location;
        if location != NONE {
            node.stale = true;
            self.enqueue(location, !between_fences);
        } else if !between_fences && node.event.is_sc_fence() {
            self.reconsider_past_of(id);
        } else if matches!(node.event.action, Action::ProxyFence(_)) {
            // A path that was there already may now pass through the fence.
            let mut from = 0;
            while let Some(later) = self.before.next_after(id, from) {
                if self.node(later).location != NONE {
                    self.past_grew(later, between_fences);
                }
                from = later + 1;
            }
        }
    }

    #[inline]
    pub(super) fn enqueue(&mut self, id: LocationId, separate: bool) {
        let location = &mut self.locations[id as usize];
        location.unseparated |= separate;
        if !std::mem::replace(&mut location.queued, true) {
            self.queue.push(id);
        }
    }

    #[inline]
    pub(super) fn reconsider(&mut self, location: LocationId) {
        self.enqueue(location, true);
    }

    pub(super) fn reconsider_past_of(&mut self, fence: NodeId) {
        if self.counts.strong_fence_pairs == 0 {
            return;
        }
        for index in 0..self.before.stride() {
            for earlier in rows::bits_of(index, self.before.word(fence, index)) {
                if self.node(earlier).location != NONE {
                    self.reconsider(self.node(earlier).location);
                }
            }
        }
    }
}
