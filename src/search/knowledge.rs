//! What the search has learnt about a program from running it.
//!
//! A pass assumes that nothing is so until it is a fact: that barriers order all accesses to a
//! place, that no write comes too late for a read, that a value is never looked at. It checks each
//! assumption as it goes, and starts again when one fails. The last pass learns nothing.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::LocationId;
use crate::program::{Place, Site, ThreadId, VariableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Fact {
    /// An access to this many bytes at the place is contended.
    Contended(Place, u32),
    /// The variable is written in pieces smaller than a word.
    Narrow(VariableId),
    /// This read can take its value from a write that is issued after it.
    Waits(Site, Place),
    /// This instruction makes such a write.
    LateWriter(Place, Site),
    /// A read can take its value from a later write of its own thread, through another proxy.
    OutOfOrder(Place),
    /// Accesses to the place that are not morally strong have been seen unordered.
    Suspect(Place),
    /// This read is one of several in a loop that can spin.
    Spins(Site),
    /// Something looks at a value that this thread stored after skipping a read.
    Needed(ThreadId),
    /// Another thread could tell a failed turn of the optimistic update that starts here.
    Exposed(Site),
    /// Writes can be made ahead of this read while it waits.
    RunsAhead(Site),
    /// Such a write, or one that waits for it, goes to the place, so any read of it may have to wait.
    Delayed(Place),
    /// The order of the updates of this mbarrier can make a difference.
    OrderMatters(Place),
    /// The variable is quiet, and one thread looks at what another wrote after the first choice.
    PassedOn(VariableId),
}

/// A run of bytes that every contended access covers whole or not at all.
#[derive(Clone, Debug)]
pub(super) struct Contended {
    pub place: Place,
    pub bytes: u32,
    pub late_writers: Vec<Site>,
    pub out_of_order: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Knowledge {
    facts: FxHashSet<Fact>,
    /// In the order of their places.
    pub locations: Vec<Contended>,
    /// The first location of each contended access, and how many it covers.
    extents: FxHashMap<(Place, u32), (LocationId, u32)>,
}

impl Knowledge {
    #[inline]
    pub fn knows(&self, fact: Fact) -> bool {
        self.facts.contains(&fact)
    }

    #[inline]
    pub fn extent(&self, place: Place, bytes: u32) -> Option<(LocationId, u32)> {
        self.extents.get(&(place, bytes)).copied()
    }

    /// The locations that overlap some bytes.
    pub fn overlapping(
        &self,
        place: Place,
        bytes: u32,
    ) -> impl Iterator<Item = (LocationId, &Contended)> {
        let first = self
            .locations
            .partition_point(|location| end_of(location.place, location.bytes) <= place);
        let rest = (first as LocationId..).zip(&self.locations[first..]);
        rest.take_while(move |(_, location)| location.place < end_of(place, bytes))
    }

    pub fn learn(&mut self, facts: impl IntoIterator<Item = Fact>) {
        self.facts.extend(facts);
        let extents = self.facts.iter().filter_map(|fact| match *fact {
            Fact::Contended(place, bytes) => Some((place, bytes)),
            _ => None,
        });
        let extents = extents.collect_vec();
        let mut edges: BTreeMap<Place, i32> = BTreeMap::new();
        for &(place, bytes) in &extents {
            *edges.entry(place).or_default() += 1;
            *edges.entry(end_of(place, bytes)).or_default() -= 1;
            if (place.offset | bytes) % 4 != 0 {
                self.facts.insert(Fact::Narrow(place.variable));
            }
        }
        let mut depth = 0;
        self.locations.clear();
        for ((&place, change), (next, _)) in edges.iter().tuple_windows() {
            depth += change;
            if depth > 0 {
                let out_of_order = self.knows(Fact::OutOfOrder(place));
                self.locations.push(Contended {
                    place,
                    bytes: next.offset - place.offset,
                    late_writers: Vec::new(),
                    out_of_order,
                });
            }
        }
        for fact in &self.facts {
            if let Fact::LateWriter(place, site) = *fact
                && let Ok(index) =
                    self.locations.binary_search_by_key(&place, |location| location.place)
            {
                self.locations[index].late_writers.push(site);
            }
        }
        // Threads mostly finish in order, so the last is the likeliest to be running still.
        self.locations
            .iter_mut()
            .for_each(|location| location.late_writers.sort_unstable_by(|a, b| b.cmp(a)));
        let covered = |(place, bytes): (Place, u32)| {
            let mut parts = self.overlapping(place, bytes);
            Some(((place, bytes), (parts.next()?.0, 1 + parts.count() as u32)))
        };
        self.extents = extents.into_iter().filter_map(covered).collect();
    }
}

fn end_of(place: Place, bytes: u32) -> Place {
    Place { offset: place.offset + bytes, ..place }
}
