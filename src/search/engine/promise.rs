//! Load buffering. A write that `ahead` finds before it is issued is a ghost.
//!
//! A waiting read may take a ghost's value, as a promise that is kept when the write is really
//! issued. No value comes from thin air, since a ghost never depends on a read that lacks a source.

use rustc_hash::FxHashSet;

use super::{Engine, Runner};
use crate::model::{Action, Event, Model};
use crate::program::Site;
use crate::search::graph::{INITIAL, LocationId, NONE, NodeId};
use crate::search::pass::Halt;

/// Names an access before it is issued: its site, its location and its lap. How many like it came
/// before would not do, since that can depend on a read that still waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name(pub Site, pub LocationId, pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Initial,
    Write(Name),
}

#[derive(Debug, Default)]
pub(super) struct Ghosts {
    /// Sources chosen before the read or the write was issued, with the value.
    pub early: Vec<(Name, Source, u64)>,
    /// Reads that have their value and lack their source.
    promises: Vec<(NodeId, Name, u64)>,
    /// Pairs that an earlier option has explored.
    refused: Vec<(Name, Source)>,
    /// Reads on which all that follows depends, so that running ahead of them finds nothing.
    pub barren: FxHashSet<Site>,
}

impl Ghosts {
    pub fn lengths(&self) -> [usize; 3] {
        [self.early.len(), self.promises.len(), self.refused.len()]
    }

    pub fn truncate(&mut self, [early, promises, refused]: [usize; 3]) {
        self.early.truncate(early);
        self.promises.truncate(promises);
        self.refused.truncate(refused);
    }

    pub fn is_active(&self) -> bool {
        !self.early.is_empty() || !self.refused.is_empty()
    }
}

impl Engine<'_> {
    fn name_of(&self, node: NodeId) -> Name {
        Name(self.site_of(node), self.graph.node(node).location, self.note(node).lap)
    }

    /// The lap of an access that its thread makes now.
    #[inline]
    pub(super) fn lap_at(&self, site: Site) -> u32 {
        let in_loop = self.plan.relevance(site.thread).flow.loop_at(site.pc).is_some();
        if in_loop { self.runner(site.thread).laps } else { 0 }
    }

    fn named(&self, Name(site, location, lap): Name, writes: bool) -> Option<NodeId> {
        self.accesses_at(site, location, writes).find(|&node| self.note(node).lap == lap)
    }

    pub(super) fn accesses_at(
        &self,
        site: Site,
        location: LocationId,
        writes: bool,
    ) -> impl Iterator<Item = NodeId> {
        let location = &self.graph.locations[location as usize];
        let nodes = if writes { &location.writes } else { &location.reads };
        nodes.iter().copied().filter(move |&node| self.site_of(node) == site)
    }

    pub(super) fn issued(&self, source: Source) -> Option<NodeId> {
        let Source::Write(name) = source else { return None };
        self.named(name, true)
    }

    fn source_name(&self, write: NodeId) -> Source {
        if write == INITIAL { Source::Initial } else { Source::Write(self.name_of(write)) }
    }

    pub(super) fn is_refused(&self, read: NodeId, source: NodeId) -> bool {
        let (name, source) = (self.name_of(read), self.source_name(source));
        self.ghosts.refused.contains(&(name, source)) || self.goes_back(name, source)
    }

    /// Whether a read would return to a source that its thread has since moved on from. The graph
    /// cannot tell until the promises are kept, and a retry loop would not end before that.
    fn goes_back(&self, Name(site, location, _): Name, source: Source) -> bool {
        let reads = self.graph.locations[location as usize].reads.iter().copied();
        let source_of = |read: NodeId| match self.graph.node(read).source {
            NONE => self
                .ghosts
                .promises
                .iter()
                .find(|promise| promise.0 == read)
                .map(|promise| Source::Write(promise.1)),
            write => Some(self.source_name(write)),
        };
        let observes = |reader: Site, source: Source| match source {
            Source::Write(write) => self.are_strong(reader, write.0),
            Source::Initial => true,
        };
        let own = reads.filter(|&read| self.site_of(read).thread == site.thread);
        let observed = own.filter_map(|read| {
            source_of(read).filter(|&source| observes(self.site_of(read), source))
        });
        !self.knowledge.locations[location as usize].out_of_order
            && observed.skip_while(|&earlier| earlier != source).any(|later| {
                later != source && later != Source::Initial && self.may_bind(source, later)
            })
    }

    fn may_bind(&self, a: Source, b: Source) -> bool {
        !matches!((a, b), (Source::Write(a), Source::Write(b)) if !self.are_strong(a.0, b.0))
    }

    /// Whether two instructions are morally strong, if they access the same bytes.
    pub(super) fn are_strong(&self, a: Site, b: Site) -> bool {
        let event = |site: Site| {
            let (_, access) = self.op(site).access()?;
            Some((
                Event {
                    order: access.order,
                    scope: access.scope,
                    proxy: access.proxy,
                    ..self.event(Action::Fence, site)
                },
                access.ty.bytes(),
            ))
        };
        event(a)
            .zip(event(b))
            .is_some_and(|(a, b)| a.1 == b.1 && self.graph.model.morally_strong(&a.0, &b.0))
    }

    /// Tries each source that only running ahead can give to a read.
    pub(super) fn speculate(&mut self, waiting: &[NodeId]) -> Result<(), Halt> {
        // All that follows a spin on one read depends on that read.
        let is_plain_spin = |&read: &NodeId| {
            self.note(read).spins
                && !self.note(read).waits
                && !self.knowledge.knows(crate::search::knowledge::Fact::Spins(self.site_of(read)))
        };
        if self.graph.model == Model::Sc
            || self.now.hanging
            || waiting.iter().all(is_plain_spin)
            || self.are_coherent(waiting)
        {
            return Ok(());
        }
        let ahead = self.look_ahead(waiting)?;
        if ahead.spun || !ahead.is_promising {
            return Ok(());
        }
        let mut options = Vec::new();
        let is_wanted = |&(index, _): &(usize, _)| ahead.wanted >> (index + 1).min(63) & 1 == 1;
        let early_reads = ahead
            .reads
            .iter()
            .enumerate()
            .filter(is_wanted)
            .map(|(_, (name, seen))| (*name, Some(seen)));
        let real_reads = waiting
            .iter()
            .filter(|&&read| self.note(read).signal.is_none())
            .map(|&read| (self.name_of(read), None));
        for (name, seen) in real_reads.chain(early_reads) {
            let is_issued = seen.is_none();
            let location = name.1;
            let ghosts = ahead.writes.iter().filter(|(write, _, served)| {
                write.1 == location
                    && (!is_issued || served.iter().any(|&read| self.name_of(read) == name))
            });
            options.extend(
                ghosts.map(|&(write, value, _)| (name, Source::Write(write), value, is_issued)),
            );
            let issued = self.graph.locations[location as usize]
                .writes
                .iter()
                .copied()
                .chain([INITIAL])
                .filter(|&write| {
                    seen.is_some_and(|seen| {
                        !seen.iter().any(|&later| self.graph.overwrites(write, later))
                    })
                });
            options.extend(issued.map(|write| {
                (name, self.source_name(write), self.graph.value(location, write), false)
            }));
        }
        options.retain(|option| {
            !self.ghosts.refused.contains(&(option.0, option.1))
                && !self.goes_back(option.0, option.1)
        });
        for (name, source, value, is_issued) in options {
            self.merger.spoil();
            let mark = self.mark();
            self.ghosts.early.push((name, source, value));
            match self.named(name, false).filter(|_| is_issued) {
                Some(read) => self.choose(read)?,
                None => crate::search::deeper(|| self.speculate(waiting))?,
            }
            self.rewind(&mark);
            self.ghosts.refused.push((name, source));
        }
        Ok(())
    }

    /// Whether the reads wait at one location at which all is morally strong. Sequential
    /// consistency per location then forbids any cycle through them.
    fn are_coherent(&self, waiting: &[NodeId]) -> bool {
        let first = self.graph.node(waiting[0]);
        let location = &self.knowledge.locations[first.location as usize];
        let sites = waiting
            .iter()
            .map(|&read| self.site_of(read))
            .chain(location.late_writers.iter().copied());
        let distance = |site: Site| {
            self.program.thread(site.thread).placement.common_scope(first.event.placement)
        };
        let needed = sites.clone().map(distance).max();
        let is_strong = |site: Site| {
            self.op(site).access().is_none_or(|(_, access)| {
                access.order.is_strong()
                    && Some(access.scope) >= needed
                    && access.ty.bytes() == location.bytes
            })
        };
        // A shuffle, or the exit that a barrier waits for, holds a thread up with no ordering.
        !self.runners.iter().any(Runner::is_at_meeting)
            && !location.out_of_order
            && waiting.iter().all(|&read| self.graph.node(read).location == first.location)
            && sites.into_iter().all(is_strong)
    }

    /// Gives a read the source that was chosen for it early. `None` if there is none; else
    /// whether that worked.
    pub(super) fn take_early_source(&mut self, read: NodeId) -> Option<bool> {
        if self.ghosts.early.is_empty() {
            return None;
        }
        let name = self.name_of(read);
        let &(_, source, value) = self.ghosts.early.iter().find(|early| early.0 == name)?;
        let Source::Write(write) = source else {
            self.take(read, INITIAL);
            return Some(true);
        };
        match self.issued(source) {
            Some(node) if self.graph.value(write.1, node) != value => return Some(false),
            Some(node) => self.take(read, node),
            None => {
                if self.op(name.0).writes() {
                    self.find_late_writes(read);
                }
                self.note_mut(read).promised = true;
                self.ghosts.promises.push((read, write, value));
                self.deliver(read, value);
            }
        }
        Some(true)
    }

    /// Makes a new write the source of the reads that were promised it.
    #[inline]
    pub(super) fn keep_promises(&mut self, write: NodeId) {
        for index in 0..self.ghosts.promises.len() {
            let (read, name, value) = self.ghosts.promises[index];
            if name.0 == self.site_of(write) && name == self.name_of(write) {
                self.now.dead |= self.graph.value(name.1, write) != value;
                self.graph.resolve(read, write, true);
            }
        }
    }

    /// Whether each read that was given a source early has been issued, and has it.
    pub(super) fn promises_are_kept(&self) -> bool {
        self.ghosts.early.iter().all(|&(name, ..)| {
            self.named(name, false).is_some_and(|read| self.graph.node(read).source != NONE)
        })
    }
}
