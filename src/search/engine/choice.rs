//! The choices: a read takes one of the writes issued so far, or waits for a later one.
//!
//! The options are disjoint, so no execution is reached twice that way, and every execution in
//! which no read takes its value from its own future is reached. `ahead` finds the rest.

use super::access::low_bytes;
use super::{Engine, Status};
use crate::model::Model;
use crate::program::{AtomicOp, Op, Subject, ThreadId};
use crate::search::deeper;
use crate::search::graph::{INITIAL, NONE, NodeId, Writes};
use crate::search::pass::{Halt, SPLIT_DEPTH};

enum Next {
    Read(NodeId),
    /// No read has a write that it has not declined.
    Stuck,
    /// A read waits for a write that nothing can make.
    DeadEnd,
}

impl Engine<'_> {
    /// Explores every execution that extends the present one. The caller rewinds.
    pub(super) fn explore(&mut self) -> Result<(), Halt> {
        self.run()?;
        self.tick(1)?;
        if self.now.dead || !self.graph.saturate() {
            return Ok(());
        }
        if self.has_new_label() {
            let mark = self.mark();
            for &publishes in self.label_options() {
                self.settle_label(publishes);
                self.descend(false)?;
                self.rewind(&mark);
            }
            return Ok(());
        }
        let just_exited = std::mem::take(&mut self.now.just_exited);
        if just_exited && self.pass.seeks_witness_only() && self.cannot_witness() {
            self.found.pruned = true;
            return Ok(());
        }
        match self.next_read() {
            Next::Read(read) if !self.begin_group_turn(read) => self.descend(false),
            Next::Read(read) if just_exited && self.may_merge() => self.choose_unless_seen(read),
            Next::Read(read) => self.choose(read),
            Next::Stuck => self.unstick(),
            Next::DeadEnd => Ok(()),
        }
    }

    /// Explores one option. Subtrees at a fixed depth of real choices are shared among the workers.
    #[inline]
    pub(super) fn descend(&mut self, branches: bool) -> Result<(), Halt> {
        self.now.depth += u32::from(branches);
        if !branches || self.now.depth != SPLIT_DEPTH {
            return deeper(|| self.explore());
        }
        // A spin is noticed before any further choice, and all workers must notice it alike.
        self.run()?;
        if !self.now.dead && self.graph.saturate() && self.next_group_turn() {
            if !self.pass.claim(&mut self.found)? {
                self.merger.spoil();
                return Ok(());
            }
            deeper(|| self.explore())?;
            self.found.leave_subtree()?;
        }
        Ok(())
    }

    fn next_group_turn(&mut self) -> bool {
        if !self.has_new_label()
            && let Next::Read(read) = self.next_read()
        {
            self.begin_group_turn(read);
            self.now.fresh = self.pending.iter().rposition(|&other| other == read).unwrap_or(0);
        }
        !self.now.dead
    }

    /// Whether the threads that have exited already rule out a witness of the condition.
    fn cannot_witness(&self) -> bool {
        let Some(condition) = &self.program.condition else { return false };
        let column = |index: usize| {
            let observed = &self.program.observed[index];
            match observed.subject {
                Subject::Register(thread, register)
                    if self.runner(thread).status == Status::Exited =>
                {
                    Some(observed.ty.extend(self.frame(thread)[register.index()]))
                }
                _ => None,
            }
        };
        condition.formula.decide(&column).is_some_and(|holds| !condition.is_witness(holds))
    }

    /// Whether a read still needs a source.
    #[inline]
    pub(super) fn is_waiting(&self, read: NodeId) -> bool {
        self.graph.node(read).source == NONE
            && !self.note(read).promised
            && !(self.now.hanging
                && matches!(self.runner(self.site_of(read).thread).status, Status::Spinning(_)))
    }

    /// The thread that moved last goes on, so that a critical section is explored in one piece.
    #[inline]
    fn next_read(&mut self) -> Next {
        let fresh = std::mem::replace(&mut self.now.fresh, self.pending.len());
        while self.pending.get(self.now.oldest).is_some_and(|&read| !self.is_waiting(read)) {
            self.now.oldest += 1;
        }
        let (older, newer) = self.pending.split_at(fresh);
        let mut best: Option<(usize, NodeId)> = None;
        for &read in newer
            .iter()
            .chain(older.get(self.now.oldest..).unwrap_or_default())
            .filter(|&&read| self.is_waiting(read))
        {
            let note = self.note(read);
            if note.offered == 0
                || self
                    .graph
                    .location_of(read)
                    .writes
                    .last()
                    .is_some_and(|&newest| newest >= note.offered)
            {
                // Work in hand is finished before more is begun, and begun evenly among locations.
                let is_first = self.can_merge() && self.graph.node(read).previous == NONE;
                if !is_first {
                    return Next::Read(read);
                }
                best = best
                    .into_iter()
                    .chain([(self.graph.location_of(read).writes.len(), read)])
                    .min();
            } else if !note.spins && !self.may_be_served(read) {
                return Next::DeadEnd;
            }
        }
        best.map_or(Next::Stuck, |(_, read)| Next::Read(read))
    }

    /// Whether some thread may still make a late write to the read's location.
    fn may_be_served(&self, read: NodeId) -> bool {
        let node = self.graph.node(read);
        let location = &self.knowledge.locations[node.location as usize];
        let own = Some(self.site_of(read).thread)
            .filter(|_| !location.out_of_order && !node.event.asynchronous);
        let can_reach = |thread: ThreadId, pc: u32| {
            let runner = self.runner(thread);
            !matches!(
                runner.status,
                Status::Unstarted | Status::Exited | Status::Stopped | Status::Spinning(_)
            ) && self.plan.relevance(thread).flow.earliest_reachable(runner.pc) <= pc
        };
        let signals = |&other: &NodeId| {
            other != read && self.note(other).signal.is_some() && self.is_waiting(other)
        };
        location
            .late_writers
            .iter()
            .any(|site| Some(site.thread) != own && can_reach(site.thread, site.pc))
            || self.plan.has_copies && self.graph.location_of(read).reads.iter().any(signals)
    }

    pub(super) fn choose(&mut self, read: NodeId) -> Result<(), Halt> {
        if let Some(taken) = self.take_early_source(read) {
            return if taken { self.descend(false) } else { Ok(()) };
        }
        let start = self.options.len();
        self.list_sources(read);
        let end = self.options.len();
        let note = *self.note(read);
        let may_be_late = !self.now.hanging
            && note.waits
            && self.load_of_retry(read).is_none()
            && !self.is_phased_update(read)
            && self.may_be_served(read);
        let branches = end - start + usize::from(may_be_late) > 1;
        let mark = self.mark();
        let mut spun = false;
        for index in start..end {
            self.take(read, self.options[index]);
            self.descend(branches)?;
            spun |= std::mem::take(&mut self.notes[read as usize].spun);
            if index + 1 < end || may_be_late || spun || note.spins {
                self.rewind(&mark);
            }
        }
        let spins = !self.now.hanging && (spun || note.spins && self.may_spin_still(read, start));
        self.options.truncate(start);
        if may_be_late || spins {
            if may_be_late && !self.pass.waits_are_known {
                self.find_delayed_writes(read)?;
            }
            self.decline(read, spun || note.spins);
            self.descend(branches)?;
        }
        Ok(())
    }

    /// For the swap of an optimistic update, the load whose source it shares.
    #[inline]
    fn load_of_retry(&self, swap: NodeId) -> Option<NodeId> {
        let retry = self.retry_of(swap).filter(|retry| retry.swap == self.site_of(swap).pc)?;
        let load =
            self.graph.earlier_in_thread(swap).find(|&node| self.site_of(node).pc == retry.load)?;
        (self.graph.node(load).source != NONE && !self.ghosts.is_active()).then_some(load)
    }

    /// Pushes the sources that are worth trying onto `options`.
    #[inline]
    fn list_sources(&mut self, read: NodeId) {
        if let Some(load) = self.load_of_retry(read) {
            return self.options.push(self.graph.node(load).source);
        }
        let node = self.graph.node(read);
        let (location, is_wide) = (
            node.location,
            node.event.footprint().is_some_and(|f| f.location.offset != f.extent.0),
        );
        let writes = self.writes_after(read);
        let mut options = std::mem::take(&mut self.options);
        let start = options.len();
        self.graph.sources(read, self.note(read).offered, writes, &mut options);
        if self.now.hanging || is_wide || self.ghosts.is_active() {
            let unfit = |source: &mut NodeId| {
                self.now.hanging && !self.graph.may_be_final(location, *source)
                    || is_wide && self.would_tear(read, *source)
                    || self.ghosts.is_active() && self.is_refused(read, *source)
            };
            options.extract_if(start.., unfit).for_each(drop);
        }
        if self.is_phased(read) {
            self.thin_phased_sources(read, &mut options, start);
        }
        self.options = options;
    }

    #[inline]
    pub(super) fn writes_after(&self, read: NodeId) -> Writes {
        let site = self.site_of(read);
        match *self.op(site) {
            Op::Atomic { op: AtomicOp::CompareAndSwap, operands, access, .. }
                if !self.graph.model.failed_swap_writes() =>
            {
                let bytes = self.knowledge.locations[self.graph.node(read).location as usize].bytes;
                let expected = low_bytes(operands[0].value(self.frame(site.thread)), bytes);
                if bytes == access.ty.bytes() { Writes::Given(expected) } else { Writes::Never }
            }
            ref op if op.writes() || self.note(read).signal.is_some() => Writes::Always,
            _ if self.retry_of(read).is_some() && !self.ghosts.is_active() => Writes::Always,
            _ => Writes::Never,
        }
    }

    /// A read that is morally strong with a write does not mix its bytes with older ones (8.10.3).
    fn would_tear(&self, read: NodeId, source: NodeId) -> bool {
        let Some(earlier) = self.graph.earlier_in_thread(read).next() else { return false };
        let other = self.graph.node(earlier).source;
        let is_strong =
            |write: NodeId, read: NodeId| write < INITIAL && self.graph.strong(write, read);
        match (is_strong(other, earlier), is_strong(source, read)) {
            (true, true) => source != other + 1,
            (true, false) => self.graph.overwrites(source, other + 1),
            (false, true) => other != NONE && self.graph.overwrites(other, source - 1),
            (false, false) => false,
        }
    }

    /// Whether a write that the read spun on earlier could still be the last.
    fn may_spin_still(&self, read: NodeId, first_option: usize) -> bool {
        let location = self.graph.node(read).location;
        let writes = self.graph.location_of(read).writes.iter().rev().copied().chain([INITIAL]);
        self.knowledge.knows(crate::search::knowledge::Fact::Spins(self.site_of(read)))
            || writes
                .filter(|write| !self.options[first_option..].contains(write))
                .any(|write| self.graph.may_be_final(location, write))
    }

    /// Makes a read wait. So do its twins: what one of them could do now, it has just done.
    fn decline(&mut self, read: NodeId, spins: bool) {
        let is_first = |engine: &Self, read: NodeId| {
            engine.graph.node(read).previous == NONE
                && engine.runner(engine.site_of(read).thread).accesses == 1
        };
        let (before, offered) = (self.note(read).offered, self.graph.nodes.len() as NodeId);
        let note = self.note_mut(read);
        (note.offered, note.spins) = (offered, spins);
        if !is_first(self, read) || self.ghosts.is_active() {
            return;
        }
        let twins = self.plan.twins();
        let class = twins[self.site_of(read).thread.index()];
        for index in self.now.oldest..self.pending.len() {
            let other = self.pending[index];
            if twins[self.site_of(other).thread.index()] == class
                && self.is_waiting(other)
                && self.note(other).offered == before
                && is_first(self, other)
            {
                let note = self.note_mut(other);
                (note.offered, note.spins) = (offered, spins);
            }
        }
    }

    /// No thread can move: the execution is over, hangs, or needs something out of order.
    fn unstick(&mut self) -> Result<(), Halt> {
        let waiting =
            self.pending[self.now.oldest..].iter().copied().filter(|&read| self.is_waiting(read));
        let waiting: Vec<NodeId> = waiting.collect();
        let at_label = self.first_at_label().filter(|_| !self.now.hanging);
        if waiting.is_empty() && at_label.is_none() {
            return self.leaf();
        }
        let all_spin = waiting.iter().all(|&read| self.note(read).spins);
        let mark = self.mark();
        if waiting.is_empty() {
            self.leaf()?;
        } else if all_spin {
            if self.runners.iter().any(|runner| runner.status == Status::Stopped) {
                self.leaf()?;
            } else {
                self.now.hanging = true;
                waiting.iter().for_each(|&read| self.note_mut(read).offered = 0);
                self.descend(false)?;
            }
        }
        self.rewind(&mark);
        if !waiting.is_empty() {
            self.speculate(&waiting)?;
            self.rewind(&mark);
        }
        if let Some(thread) = at_label.filter(|_| all_spin && self.graph.model != Model::Sc) {
            self.resume(thread);
            self.descend(false)?;
        }
        Ok(())
    }
}
