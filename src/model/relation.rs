//! Binary relations over the events of one execution.

use std::collections::VecDeque;
use std::ops::{BitAnd, BitOr};

use fixedbitset::FixedBitSet;

use super::EventId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    successors: Vec<FixedBitSet>,
}

impl Relation {
    pub fn new(events: usize, pairs: impl IntoIterator<Item = (EventId, EventId)>) -> Self {
        let mut successors = vec![FixedBitSet::with_capacity(events); events];
        for (a, b) in pairs {
            successors[a.index()].insert(b.index());
        }
        Relation { successors }
    }

    pub fn contains(&self, a: EventId, b: EventId) -> bool {
        self.successors[a.index()].contains(b.index())
    }

    pub fn successors(&self, a: EventId) -> impl Iterator<Item = EventId> {
        self.successors[a.index()].ones().map(EventId::new)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (EventId, EventId)> {
        let events = (0..self.successors.len()).map(EventId::new);
        events.flat_map(|a| self.successors(a).map(move |b| (a, b)))
    }

    pub fn filter(&self, keep: impl Fn(EventId, EventId) -> bool) -> Relation {
        Relation::new(self.successors.len(), self.pairs().filter(|&(a, b)| keep(a, b)))
    }

    pub fn inverse(&self) -> Relation {
        Relation::new(self.successors.len(), self.pairs().map(|(a, b)| (b, a)))
    }

    /// `self ; next`
    pub fn then(&self, next: &Relation) -> Relation {
        let mut result = Relation::new(self.successors.len(), []);
        for (a, b) in self.pairs() {
            result.successors[a.index()].union_with(&next.successors[b.index()]);
        }
        result
    }

    /// `self?`
    pub fn optional(&self) -> Relation {
        let mut result = self.clone();
        for (event, row) in result.successors.iter_mut().enumerate() {
            row.insert(event);
        }
        result
    }

    /// `self+`
    pub fn closure(&self) -> Relation {
        let mut result = self.clone();
        for middle in 0..result.successors.len() {
            let onward = result.successors[middle].clone();
            for row in result.successors.iter_mut().filter(|row| row.contains(middle)) {
                row.union_with(&onward);
            }
        }
        result
    }

    /// A shortest path of one or more steps, with both its ends.
    pub fn path(&self, from: EventId, to: EventId) -> Option<Vec<EventId>> {
        let mut reached_from = vec![None; self.successors.len()];
        let mut queue = VecDeque::from([from]);
        while let Some(here) = queue.pop_front() {
            if self.contains(here, to) {
                let back = std::iter::successors(Some(here), |event| reached_from[event.index()]);
                let mut path: Vec<EventId> = std::iter::once(to).chain(back).collect();
                path.reverse();
                return Some(path);
            }
            for next in self.successors(here).filter(|&next| next != from) {
                if reached_from[next.index()].is_none() {
                    reached_from[next.index()] = Some(here);
                    queue.push_back(next);
                }
            }
        }
        None
    }

    /// A shortest cycle, with its first event repeated at the end.
    pub fn cycle(&self) -> Option<Vec<EventId>> {
        let closure = self.closure();
        let events = (0..self.successors.len()).map(EventId::new);
        let cyclic = events.filter(|&event| closure.contains(event, event));
        cyclic.filter_map(|event| self.path(event, event)).min_by_key(Vec::len)
    }

    fn combine(mut self, other: &Relation, merge: fn(&mut FixedBitSet, &FixedBitSet)) -> Relation {
        for (row, other) in self.successors.iter_mut().zip(&other.successors) {
            merge(row, other);
        }
        self
    }
}

impl BitOr<&Relation> for Relation {
    type Output = Relation;

    fn bitor(self, other: &Relation) -> Relation {
        self.combine(other, FixedBitSet::union_with)
    }
}

impl BitAnd<&Relation> for Relation {
    type Output = Relation;

    fn bitand(self, other: &Relation) -> Relation {
        self.combine(other, FixedBitSet::intersect_with)
    }
}
