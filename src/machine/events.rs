//! What is still to happen, in the order of time and then of posting.
//!
//! A full card has hundreds of events a cycle, and a heap of them all misses the host's cache at
//! each level. So most of a cycle's events are sorted only when it comes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::timing::{CYCLE, Tick};

/// A heap of this many events is quick.
const FEW: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    Wake(u32),
    /// L2 serves this transaction.
    Serve(u32),
    /// A fence of this SM ends and empties its L1.
    Invalidate(u32),
}

/// The greatest is the earliest, and then the first posted.
type Entry = Reverse<(Tick, u64, Event)>;

#[derive(Debug, Default)]
pub(super) struct Events {
    heap: BinaryHeap<Entry>,
    /// What the heap had no room for: the earliest cycle in order, and then the others by cycle.
    next: Vec<Entry>,
    later: BTreeMap<u64, Vec<Entry>>,
    posted: u64,
}

impl Events {
    pub fn clear(&mut self) {
        self.heap.clear();
        self.next.clear();
        self.later.clear();
    }

    #[inline]
    pub fn next_time(&self) -> Option<Tick> {
        self.heap.peek().max(self.next.last()).map(|entry| entry.0.0)
    }

    #[inline]
    pub fn post(&mut self, time: Tick, event: Event) {
        self.posted += 1;
        let (entry, cycle) = (Reverse((time, self.posted, event)), time / CYCLE);
        match self.next.last() {
            _ if self.heap.len() < FEW => self.heap.push(entry),
            None => self.next.push(entry),
            Some(next) if cycle <= next.0.0 / CYCLE => self.heap.push(entry),
            Some(_) => self.later.entry(cycle).or_default().push(entry),
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(Tick, Event)> {
        let is_in_heap = self.heap.peek() >= self.next.last();
        let Reverse((time, _, event)) = if is_in_heap { self.heap.pop() } else { self.next.pop() }?;
        if self.next.is_empty()
            && let Some((_, entries)) = self.later.pop_first()
        {
            self.next = entries;
            self.next.sort_unstable();
        }
        Some((time, event))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn events_come_in_the_order_of_time_and_then_of_posting() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut events, mut expected, mut now) = (Events::default(), BTreeSet::new(), 0);
        for number in 0..200_000 {
            // The queue grows and drains by turns.
            if random.u32(..10) < if number / 2000 % 2 == 0 { 7 } else { 2 } {
                let reach = [1, 8, 64, 4000][random.usize(..4)];
                let time = now + random.u64(..reach) * CYCLE / 4;
                events.post(time, Event::Wake(number));
                expected.insert((time, number));
            } else {
                let next = expected.pop_first().map(|(time, number)| (time, Event::Wake(number)));
                assert_eq!(events.pop(), next);
                now = next.map_or(now, |next| next.0);
            }
            assert_eq!(events.next_time(), expected.first().map(|next| next.0));
        }
    }
}
