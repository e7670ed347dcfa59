//! What is still to happen, in the order of time and then of posting.
//!
//! A full card has hundreds of events a cycle, and a heap of them all misses the host's cache at
//! each level. So most of a cycle's events are sorted only when it comes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::timing::{CYCLE, Tick};

/// A heap of this many events is quick.
const FEW: usize = 64;
/// The wheel goes round in this many cycles.
const WHEEL: u64 = 4096;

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
    /// Any event may be here. All are, while there are few.
    heap: BinaryHeap<Entry>,
    /// The latest cycle that has come, and what the wheel had for it, in order.
    cycle: u64,
    due: Vec<Entry>,
    /// For each of the cycles after it, in the order of posting.
    wheel: Vec<Vec<Entry>>,
    on_wheel: usize,
    first_on_wheel: Option<Tick>,
    spare: Vec<Vec<Entry>>,
    posted: u64,
}

impl Events {
    pub fn clear(&mut self) {
        if self.on_wheel > 0 {
            *self = Events::default();
        }
        self.heap.clear();
        self.due.clear();
        self.cycle = 0;
    }

    #[inline]
    pub fn next_time(&self) -> Option<Tick> {
        let time = |entry: Option<&Entry>| entry.map_or(Tick::MAX, |entry| entry.0.0);
        let next = time(self.heap.peek()).min(time(self.due.last()));
        Some(next.min(self.first_on_wheel.unwrap_or(Tick::MAX))).filter(|&it| it < Tick::MAX)
    }

    /// An event that at least `others` come before, if there are so many in this cycle.
    #[inline]
    pub fn after(&self, others: usize) -> Option<Event> {
        self.due.iter().nth_back(others).map(|entry| entry.0.2)
    }

    #[inline]
    pub fn post(&mut self, time: Tick, event: Event) {
        self.posted += 1;
        let (entry, cycle) = (Reverse((time, self.posted, event)), time / CYCLE);
        let is_in_reach = (self.cycle + 1..self.cycle + WHEEL).contains(&cycle);
        if self.heap.len() + self.due.len() + self.on_wheel < FEW || !is_in_reach {
            return self.heap.push(entry);
        }
        if self.wheel.is_empty() {
            self.wheel.resize(WHEEL as usize, Vec::new());
        }
        let entries = &mut self.wheel[(cycle % WHEEL) as usize];
        if entries.is_empty() {
            *entries = self.spare.pop().unwrap_or_default();
        }
        entries.push(entry);
        self.on_wheel += 1;
        self.first_on_wheel = Some(self.first_on_wheel.map_or(time, |first| first.min(time)));
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(Tick, Event)> {
        if self.due.is_empty()
            && let Some(first) = self.first_on_wheel
            && self.heap.peek().is_none_or(|next| first / CYCLE <= next.0.0 / CYCLE)
        {
            self.turn_to(first / CYCLE);
        }
        let is_in_heap = self.heap.peek() >= self.due.last();
        let Reverse((time, _, event)) = if is_in_heap { self.heap.pop() } else { self.due.pop() }?;
        self.cycle = self.cycle.max(time / CYCLE);
        Some((time, event))
    }

    fn turn_to(&mut self, cycle: u64) {
        let entries = std::mem::take(&mut self.wheel[(cycle % WHEEL) as usize]);
        self.spare.push(std::mem::replace(&mut self.due, entries));
        self.due.reverse();
        self.due.sort_by_key(|entry| Reverse(entry.0.0));
        (self.cycle, self.on_wheel) = (cycle, self.on_wheel - self.due.len());
        let reach = if self.on_wheel > 0 { WHEEL } else { 0 };
        self.first_on_wheel = (cycle + 1..cycle + reach).find_map(|later| {
            self.wheel[(later % WHEEL) as usize].iter().map(|entry| entry.0.0).min()
        });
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
                let reach = [1, 8, 64, 4000, 40_000][random.usize(..5)];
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
