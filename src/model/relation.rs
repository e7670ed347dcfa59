//! Binary relations over the events of one execution.

use std::collections::VecDeque;
use std::ops::{BitAnd, BitOr, Range};

use smallvec::{SmallVec, smallvec};

use super::EventId;

const WORD: usize = u64::BITS as usize;

/// A matrix of bits, with a row of successors for each event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    events: usize,
    words: SmallVec<[u64; 24]>,
}

impl Relation {
    pub fn new(events: usize, pairs: impl IntoIterator<Item = (EventId, EventId)>) -> Self {
        let mut relation = Relation { events, words: smallvec![0; events * events.div_ceil(WORD)] };
        pairs.into_iter().for_each(|(a, b)| relation.insert(a, b));
        relation
    }

    #[inline]
    fn row(&self, event: EventId) -> Range<usize> {
        let width = self.events.div_ceil(WORD);
        event.index() * width..(event.index() + 1) * width
    }

    fn all(&self) -> impl Iterator<Item = EventId> + use<> {
        (0..self.events).map(EventId::new)
    }

    #[inline]
    fn insert(&mut self, a: EventId, b: EventId) {
        let word = self.row(a).start + b.index() / WORD;
        self.words[word] |= 1 << (b.index() % WORD);
    }

    #[inline]
    pub fn contains(&self, a: EventId, b: EventId) -> bool {
        self.words[self.row(a).start + b.index() / WORD] >> (b.index() % WORD) & 1 == 1
    }

    #[inline]
    pub fn successors(&self, a: EventId) -> impl Iterator<Item = EventId> {
        let (row, mut word) = (&self.words[self.row(a)], 0);
        let mut bits = row[0];
        std::iter::from_fn(move || {
            while bits == 0 {
                word += 1;
                bits = *row.get(word)?;
            }
            let successor = word * WORD + bits.trailing_zeros() as usize;
            bits &= bits - 1;
            Some(EventId::new(successor))
        })
    }

    pub fn pairs(&self) -> impl Iterator<Item = (EventId, EventId)> {
        self.all().flat_map(|a| self.successors(a).map(move |b| (a, b)))
    }

    pub fn filter(&self, keep: impl Fn(EventId, EventId) -> bool) -> Relation {
        Relation::new(self.events, self.pairs().filter(|&(a, b)| keep(a, b)))
    }

    pub fn inverse(&self) -> Relation {
        Relation::new(self.events, self.pairs().map(|(a, b)| (b, a)))
    }

    /// `self ; next`
    pub fn then(&self, next: &Relation) -> Relation {
        let mut result = Relation::new(self.events, []);
        self.pairs().for_each(|(a, b)| {
            self.row(a)
                .zip(self.row(b))
                .for_each(|(to, from)| result.words[to] |= next.words[from]);
        });
        result
    }

    /// `self?`
    pub fn optional(&self) -> Relation {
        let mut result = self.clone();
        self.all().for_each(|event| result.insert(event, event));
        result
    }

    /// `self+`
    pub fn closure(&self) -> Relation {
        let mut result = self.clone();
        let width = self.events.div_ceil(WORD);
        for middle in self.all() {
            let (word, bit) = (middle.index() / WORD, middle.index() % WORD);
            for (column, from) in self.row(middle).enumerate() {
                let onward = result.words[from];
                if onward != 0 {
                    // With no branch, as which rows hold the bit cannot be predicted.
                    let rows = result.words.chunks_exact_mut(width);
                    rows.for_each(|row| row[column] |= onward * (row[word] >> bit & 1));
                }
            }
        }
        result
    }

    /// A shortest path of one or more steps, with both its ends.
    pub fn path(&self, from: EventId, to: EventId) -> Option<Vec<EventId>> {
        let mut reached_from = vec![None; self.events];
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
        let cyclic = self.all().filter(|&event| closure.contains(event, event));
        cyclic.filter_map(|event| self.path(event, event)).min_by_key(Vec::len)
    }

    fn combine(mut self, other: &Relation, merge: impl Fn(u64, u64) -> u64) -> Relation {
        self.words.iter_mut().zip(&other.words).for_each(|(own, &other)| *own = merge(*own, other));
        self
    }
}

impl BitOr<&Relation> for Relation {
    type Output = Relation;

    fn bitor(self, other: &Relation) -> Relation {
        self.combine(other, u64::bitor)
    }
}

impl BitAnd<&Relation> for Relation {
    type Output = Relation;

    fn bitand(self, other: &Relation) -> Relation {
        self.combine(other, u64::bitand)
    }
}
