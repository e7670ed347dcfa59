//! Skips a state that has been explored before, as after a lock's critical sections in any order.
//!
//! Threads that have exited are told apart only by the order in which they did. The values of
//! earlier writes are left out of a state's name: a record lists those that its subtree looked at,
//! and stands for any state of that name in which they are the same.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Engine, Status, digest};
use crate::model::Action;
use crate::program::{Site, ThreadId, Warps};
use crate::search::graph::{NONE, NodeId};
use crate::search::pass::Halt;

/// Merging is given up when this many states have been recorded for each that was met again.
const RECORDS_FOR_A_HIT: u64 = 64;
const TRIAL_RECORDS: u64 = 4096;
const MAX_RECORDS: u64 = 1 << 18;
/// Naming a state takes time in proportion to the threads.
const MAX_THREADS: usize = 256;

/// The writes that a subtree looked at, by canonical number, and a digest of their values.
type Record = (Box<[u32]>, u64);

#[derive(Debug, Default)]
pub(super) struct Merger {
    records: FxHashMap<u128, Vec<Record>>,
    /// Reads, in a state, and values that make them spin at once with nothing to keep.
    pub futile: FxHashSet<(Site, u64, u64)>,
    recorded: u64,
    /// When each node's value was last looked at.
    consulted: Vec<u64>,
    time: u64,
    /// When a subtree last held something that another state would have to find for itself.
    spoiled: u64,
}

impl Merger {
    #[inline]
    pub fn consult(&mut self, write: NodeId) {
        if let Some(time) = self.consulted.get_mut(write as usize) {
            *time = self.time;
        }
    }

    #[inline]
    pub fn spoil(&mut self) {
        self.spoiled = self.time;
    }
}

impl Engine<'_> {
    pub(super) fn can_merge(&self) -> bool {
        self.plan.has_atomics
            && self.plan.options.reductions
            && (3..=MAX_THREADS).contains(&self.runners.len())
    }

    #[inline]
    pub(super) fn may_merge(&self) -> bool {
        let merger = &self.merger;
        self.can_merge()
            && merger.recorded < TRIAL_RECORDS + self.found.merges * RECORDS_FOR_A_HIT
            && self.now.exited > 1
            && self.now.started as usize == self.runners.len()
            && self.plan.options.warps == Warps::Independent
            && !(self.plan.has_copies
                || self.graph.lenient
                || self.now.hanging
                || self.found.is_doomed()
                || self.ghosts.is_active())
            && self.labelled.is_empty()
            && self.faults.is_empty()
            && self.remote.is_empty()
            && self.arrivals.is_empty()
    }

    pub(super) fn choose_unless_seen(&mut self, read: NodeId) -> Result<(), Halt> {
        let (name, order) = self.name_state(read);
        let values = |engine: &Self, writes: &[u32]| {
            let value = |&index: &u32| engine.graph.value(0, order[index as usize]);
            digest(&writes.iter().map(value).collect_vec())
        };
        let mut records = self.merger.records.get(&name).into_iter().flatten();
        let seen = records
            .find(|(writes, known)| values(self, writes) == *known)
            .map(|record| record.0.clone());
        // Workers must agree on the subtrees that they share out, whatever each has seen.
        if let Some(writes) = seen.filter(|_| self.pass.may_skip(self.now.depth)) {
            self.found.merges += 1;
            writes.iter().for_each(|&index| self.merger.consult(order[index as usize]));
            return Ok(());
        }
        self.merger.consulted.resize(self.merger.consulted.len().max(order.len()), 0);
        self.merger.time += 1;
        let start = self.merger.time;
        let mark = self.mark();
        self.choose(read)?;
        self.rewind(&mark);
        self.merger.recorded += 1;
        if self.merger.spoiled < start
            && !self.found.is_doomed()
            && (self.merger.records.len() as u64) < MAX_RECORDS
        {
            let looked_at =
                |&index: &u32| self.merger.consulted[order[index as usize] as usize] >= start;
            let writes: Box<[u32]> = (0..order.len() as u32).filter(looked_at).collect();
            let known = values(self, &writes);
            self.merger.records.entry(name).or_default().push((writes, known));
        }
        Ok(())
    }

    /// A digest of the state, and the nodes in canonical order.
    fn name_state(&mut self, next: NodeId) -> (u128, Vec<NodeId>) {
        let threads = self.runners.len() as u32;
        let rank = |thread: ThreadId| match self.runner(thread) {
            runner if runner.status == Status::Exited => threads + runner.exit_rank,
            _ => thread.0,
        };
        let nodes = 0..self.graph.nodes.len() as NodeId;
        let order =
            nodes.sorted_by_cached_key(|&node| rank(self.site_of(node).thread)).collect_vec();
        let mut canonical = vec![0; order.len()];
        (0..).zip(&order).for_each(|(index, &node)| canonical[node as usize] = index);
        let number =
            |node: NodeId| canonical.get(node as usize).copied().unwrap_or(u64::from(node));
        let mut words = vec![self.now.history, self.now.kept_turn.into(), number(next)];
        let mut seats: [FxHashMap<u32, u64>; 3] = Default::default();
        for thread in self.program.thread_ids().sorted_by_key(|&thread| rank(thread)) {
            let (runner, placement) = (self.runner(thread), self.program.thread(thread).placement);
            for (seats, seat) in
                seats.iter_mut().zip([placement.gpu, placement.cluster, placement.cta])
            {
                let fresh = seats.len() as u64;
                words.push(*seats.entry(seat).or_insert(fresh));
            }
            if runner.status != Status::Exited {
                let status = match runner.status {
                    Status::Reading => 0,
                    Status::Meeting => 1,
                    Status::Spinning(start) => 2 | number(start) << 8,
                    _ => 3,
                };
                let (cursor, time) = (
                    number(runner.position.cursor),
                    runner.time.map_or(0, |time| u64::from(time) + 1),
                );
                words.extend([
                    thread.0.into(),
                    runner.pc.into(),
                    status,
                    cursor,
                    runner.effects,
                    runner.partial,
                    runner.junk.into(),
                    runner.undefined_digest(),
                    time,
                ]);
                words.extend_from_slice(&self.frame(thread)[..self.frame_words(thread)]);
            }
        }
        for thread in
            self.program.thread_ids().filter(|&thread| self.runner(thread).status == Status::Exited)
        {
            let observed = self.plan.observed_registers(self.program.thread(thread).body);
            words.extend(observed.iter().map(|register| self.frame(thread)[register.index()]));
        }
        for &id in &order {
            let (node, site) = (self.graph.node(id), self.site_of(id));
            let event = &node.event;
            let (action, extent, alias) = match event.action {
                Action::Read(f) => (0, f.extent, f.alias.0),
                Action::ReductionRead(f) => (1, f.extent, f.alias.0),
                Action::Write(f) | Action::Initial(f) => (2, f.extent, f.alias.0),
                Action::Fence => (3, (0, 0), 0),
                Action::ProxyFence(space) => (4, (0, 0), space.map_or(0, |space| space as u32 + 1)),
                Action::Barrier => (5, (0, 0), 0),
            };
            let pair = |a: u32, b: u32| u64::from(a) << 32 | u64::from(b);
            let qualifiers = u32::from_le_bytes([
                action,
                event.order as u8,
                event.scope as u8,
                event.proxy as u8,
            ]);
            let pc = if rank(site.thread) < threads { site.pc } else { NONE };
            words.extend([
                pair(rank(site.thread), qualifiers),
                pair(node.location, alias),
                pair(extent.0, extent.1),
                pair(pc, number(node.previous) as u32),
            ]);
            words.push(pair(number(node.source) as u32, number(node.atomic_read) as u32));
            if event.is_read() {
                let note = self.note(id);
                let turn = if pc == NONE {
                    0
                } else {
                    note.turn.state ^ note.turn.group_state.rotate_left(1)
                };
                words.extend([
                    turn,
                    u64::from(u32::from_le_bytes([note.waits.into(), note.open.into(), 0, 0])),
                ]);
            }
        }
        let links = self
            .graph
            .links
            .iter()
            .map(|&(a, b, kind)| digest(&[number(a), number(b), kind as u64]));
        words.push(links.fold(0, u64::wrapping_add));
        let waiting = order
            .iter()
            .copied()
            .filter(|&id| {
                self.graph.event(id).is_read() && !self.note(id).open && self.is_waiting(id)
            })
            .collect_vec();
        let mut sources = Vec::new();
        for read in waiting {
            // What it has declined matters only through what is left that could get it anywhere.
            let (note, writes, location) =
                (*self.note(read), self.writes_after(read), self.graph.node(read).location);
            sources.clear();
            self.graph.sources(read, note.offered, writes, &mut sources);
            let is_futile = |source: NodeId| {
                self.merger.futile.contains(&(
                    self.site_of(read),
                    note.turn.state,
                    self.graph.value(location, source),
                )) && !self.graph.may_be_final(location, source)
            };
            let left = sources.iter().filter(|&&source| !is_futile(source));
            words.push(left.map(|&source| digest(&[number(source)])).fold(0, u64::wrapping_add));
            // Whether it can wait for ever follows from the graph, once it has been offered a write.
            words.push((note.spins && sources.is_empty()).into());
        }
        (xxhash_rust::xxh3::xxh3_128(bytemuck::cast_slice(&words)), order)
    }
}
