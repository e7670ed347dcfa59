//! Loads, stores and atomics: local ones at once, contended ones as nodes of the graph.

use super::{Engine, Note, Status, digest};
use crate::model::{Action, Event, Footprint};
use crate::program::{
    Access, BadAddress, Memory, Op, Order, Place, Proxy, Site, Space, ThreadId, Type, VariableId,
    Warps,
};
use crate::search::Fault;
use crate::search::graph::{INITIAL, LocationId, NONE, NodeId, Position};
use crate::search::knowledge::Fact;
use crate::search::local::Local;
use crate::search::relevance::Use;

/// An access with its address resolved.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    pub site: Site,
    pub place: Place,
    pub alias: VariableId,
    pub access: Access,
    pub asynchronous: bool,
}

impl Request {
    #[inline]
    pub fn bytes(&self) -> u32 {
        self.access.ty.bytes()
    }
}

#[inline]
pub(super) fn low_bytes(value: u64, bytes: u32) -> u64 {
    value & u64::MAX >> (64 - 8 * bytes)
}

impl Engine<'_> {
    /// Resolves an address, or stops the thread at it.
    #[inline]
    pub(super) fn request(&mut self, site: Site, address: u64, access: Access) -> Option<Request> {
        match self.program.resolve(self.program.thread(site.thread), address, access.ty.bytes()) {
            Ok((place, alias)) => {
                if self.plan.has_shared
                    && Memory::space_of(address) == Space::Shared
                    && !self.owner_has_started(site.thread, place)
                {
                    self.fault(Fault::OwnerNotStarted(place), site, None);
                }
                Some(Request { site, place, alias, access, asynchronous: false })
            }
            Err(bad) => {
                self.fail(site.thread, Fault::BadAddress(bad));
                None
            }
        }
    }

    pub(super) fn access(&mut self, site: Site, op: &Op) {
        let Some((address, access)) = op.access() else { return };
        let address = address.value(self.frame(site.thread));
        if Memory::space_of(address) == Space::Local {
            return self.access_local(site, op, address - Memory::LOCAL_BASE, access.ty.bytes());
        }
        self.runner_mut(site.thread).last_access = Some(site.pc);
        let in_lockstep = self.plan.options.warps == Warps::Lockstep && access.order.is_strong();
        if in_lockstep && self.runner(site.thread).lockstep.is_none() {
            self.runner_mut(site.thread).status = Status::Converging;
            return self.stir(site.thread);
        }
        let Some(request) = self.request(site, address, access) else { return };
        if self.plan.has_non_coherent_loads {
            self.check_non_coherent(&request, op.writes());
        }
        if Self::is_proxied(&request) {
            self.learn(Fact::OutOfOrder(request.place));
        }
        match self.knowledge.extent(request.place, request.bytes()) {
            None => self.access_quiet(&request, op),
            Some((first, _)) if op.reads() => self.issue_read(&request, first),
            Some((first, _)) => {
                if self.runner(site.thread).junk
                    && matches!(op, Op::Store { value, .. } if value.register().is_some())
                {
                    self.learn(Fact::Needed(site.thread));
                }
                if !self.is_past_bound(site, first, true)
                    && let Some(Some(value)) = self.perform(site, op, 0)
                {
                    self.issue_write(&request, value, None);
                }
            }
        }
        if in_lockstep && self.runner(site.thread).status != Status::Reading {
            self.runner_mut(site.thread).lockstep = None;
        }
    }

    /// Sets the result of an access from the old bytes. `None` if the thread fails; else what it writes.
    #[inline]
    pub(super) fn perform(&mut self, site: Site, op: &Op, old: u64) -> Option<Option<u64>> {
        match op.perform(self.frame(site.thread), old) {
            Ok((result, written)) => {
                op.outputs().for_each(|register| self.assign(site.thread, register, result));
                let writes_back =
                    matches!(op, Op::Atomic { .. }) && self.graph.model.failed_swap_writes();
                Some(written.or(writes_back.then_some(old)))
            }
            Err(misuse) => {
                self.fail(site.thread, Fault::Mbarrier(misuse));
                None
            }
        }
    }

    fn access_local(&mut self, site: Site, op: &Op, offset: u64, bytes: u32) {
        let body = self.program.body_of(site.thread);
        if offset + u64::from(bytes) > body.local_bytes.into() {
            return self.fail(site.thread, Fault::BadAddress(BadAddress::Wild));
        }
        if !offset.is_multiple_of(bytes.into()) {
            return self.fail(site.thread, Fault::BadAddress(BadAddress::Misaligned));
        }
        let local = Local::new(body, offset, Type::unsigned(bytes));
        let word = self.runner(site.thread).frame + local.word;
        if let Some(Some(new)) = self.perform(site, op, local.read(self.registers[word])) {
            self.registers[word] = local.write(self.registers[word], new);
        }
    }

    /// The event for one location of an access.
    #[inline]
    pub(super) fn access_event(
        &self,
        request: &Request,
        location: Place,
        action: fn(Footprint) -> Action,
        value: u64,
    ) -> Event {
        let footprint = Footprint {
            location,
            extent: (request.place.offset, request.bytes()),
            alias: request.alias,
            space: self.program.memory.variable(location.variable).space,
            value,
        };
        let Access { order, scope, proxy, .. } = request.access;
        let lockstep = self.runner(request.site.thread).lockstep;
        Event {
            order,
            scope,
            proxy,
            asynchronous: request.asynchronous,
            lockstep,
            ..self.event(action(footprint), request.site)
        }
    }

    /// The request that a node was made for.
    pub(super) fn request_of(&self, node: NodeId) -> Option<Request> {
        let event = self.graph.event(node);
        let (site, footprint) = (event.site?, event.footprint()?);
        let (_, access) = self.op(site).access()?;
        let place = Place { offset: footprint.extent.0, ..footprint.location };
        Some(Request { site, place, alias: footprint.alias, access, asynchronous: false })
    }

    /// Adds an access to the graph, after `position`.
    #[inline]
    pub(super) fn push(
        &mut self,
        event: Event,
        location: LocationId,
        position: Position,
        done: &[NodeId],
    ) -> NodeId {
        let suspects = self.graph.suspects.len();
        let node = self.graph.push_access(event, location, position, done);
        if self.notes.len() <= node as usize {
            self.notes.resize(node as usize + 1, Note::default());
        }
        // A copy is never named before it is issued, and several may end in one lap.
        let lap = if event.asynchronous { node } else { self.lap_at(self.site_of(node)) };
        self.notes[node as usize] = Note { lap, ..Note::default() };
        let polls = |node: NodeId| {
            let site = self.site_of(node);
            self.op(site).reads()
                && self.plan.relevance(site.thread).flow.loop_at(site.pc).is_some()
        };
        // The write of a failed turn is not in the graph, so its read stands for it.
        let writes_back = |&other: &NodeId| {
            self.op(self.site_of(other)).writes() && !self.graph.strong(other, node) && polls(other)
        };
        let is_load = || matches!(self.op(self.site_of(node)), Op::Load { .. });
        if self.graph.suspects[suspects..].iter().any(|&(a, b)| polls(a) || polls(b))
            || self.plan.has_atomics
                && is_load()
                && self.graph.location_of(node).reads.iter().any(writes_back)
        {
            self.learn(Fact::Suspect(self.knowledge.locations[location as usize].place));
        }
        if self.plan.has_atomics {
            self.watch_retries(node, suspects);
        }
        if let Some(site) = event.site {
            let runner = self.runner_mut(site.thread);
            runner.accesses = runner.accesses.wrapping_add(1);
            if !event.asynchronous {
                runner.position = Position::at(node);
            }
        }
        node
    }

    /// Issues the part of a read that lies at `location`, and blocks the thread if it needs the value.
    pub(super) fn issue_read(&mut self, request: &Request, location: LocationId) {
        let site = request.site;
        let (op, part) = (self.op(site), &self.knowledge.locations[location as usize]);
        let mut turn = super::spin::Turn::default();
        if part.place == request.place {
            self.runner_mut(site.thread).partial = 0;
            match self.begin_turn(site, location) {
                Some(begun) => turn = begun,
                None => return,
            }
        }
        let is_reduction =
            matches!(op, Op::Atomic { destination: None, .. } | Op::MbarrierUpdate { .. });
        let mut event = self.access_event(
            request,
            part.place,
            if is_reduction { Action::ReductionRead } else { Action::Read },
            0,
        );
        if matches!(op, Op::MbarrierWait { .. }) {
            // It acquires only once it is known to succeed.
            event.order = Order::Relaxed;
        }
        let node = self.push(event, location, self.runner(site.thread).position, &[]);
        let usage = match op {
            Op::Load { .. } if self.plan.options.reductions && part.bytes == request.bytes() => {
                self.plan.relevance(site.thread).use_of(site.pc)
            }
            _ => Use::Needed,
        };
        let open = usage == Use::Dead
            || usage == Use::Stored && !self.knowledge.knows(Fact::Needed(site.thread));
        if open {
            self.runner_mut(site.thread).junk |= usage == Use::Stored;
            self.graph.open_reads.push(node);
            self.perform(site, op, 0);
        } else {
            self.runner_mut(site.thread).status = Status::Reading;
            self.pending.push(node);
        }
        let mut waits = self.knowledge.knows(Fact::Waits(site, part.place));
        if !self.pass.waits_are_known {
            let is_delayed = self.knowledge.knows(Fact::Delayed(part.place));
            waits |= is_delayed;
            self.runner_mut(site.thread).delayed |= is_delayed;
        }
        let spins = turn.in_loop() && self.knowledge.knows(Fact::Spins(site));
        self.notes[node as usize] = Note { waits, spins, open, turn, ..*self.note(node) };
    }

    /// Gives a pending read its source, and lets whatever waits for it go on.
    pub(super) fn take(&mut self, read: NodeId, source: NodeId) {
        let (site, location) = (self.site_of(read), self.graph.node(read).location);
        let (op, value) = (self.op(site), self.graph.value(location, source));
        let is_phased = self.is_phased_update(read);
        if (op.writes() || self.note(read).signal.is_some()) && !is_phased {
            self.find_late_writes(read);
        }
        if let Op::MbarrierWait { access, .. } = op {
            let succeeds = matches!(op.perform(self.frame(site.thread), value), Ok((1, _)));
            self.graph.nodes[read as usize].event.order =
                if succeeds { access.order } else { Order::Relaxed };
        }
        if self.now.hanging {
            self.note_mut(read).hanging = true;
            self.graph.assume_final(source);
        }
        self.merger.consult(source);
        self.graph.resolve(read, source, false);
        if source == INITIAL
            && let Some(place) = self.uninitialized(read)
        {
            self.fault(
                Fault::Uninitialized(place, Some(crate::model::EventId::new(read as usize))),
                site,
                None,
            );
        }
        let write = self.graph.nodes.len() as NodeId;
        self.deliver(read, value);
        if is_phased
            && self.graph.nodes.get(write as usize).is_some_and(|node| node.atomic_read == read)
        {
            self.check_phase(read, write);
        }
    }

    /// The place of a read, if its initial bytes are no value.
    pub(super) fn uninitialized(&self, read: NodeId) -> Option<Place> {
        let footprint = self
            .graph
            .event(read)
            .footprint()
            .filter(|footprint| footprint.space == Space::Shared)?;
        let is_mbarrier = self.note(read).signal.is_some()
            || matches!(
                self.op(self.site_of(read)),
                Op::MbarrierUpdate { .. } | Op::MbarrierWait { .. }
            );
        let known = self.program.memory.variable(footprint.location.variable).initial.len();
        (footprint.location.offset as usize >= known && !is_mbarrier).then_some(footprint.location)
    }

    /// Hands the value of one part to the instruction that waits for it.
    pub(super) fn deliver(&mut self, read: NodeId, value: u64) {
        if let Some(signal) = self.note(read).signal {
            return self.finish_signal(read, signal, value);
        }
        let (site, location) = (self.site_of(read), self.graph.node(read).location);
        let Some(request) = self.request_of(read).or_else(|| self.copy_source(site)) else {
            return;
        };
        let part = &self.knowledge.locations[location as usize];
        let offset = part.place.offset - request.place.offset;
        let runner = self.runner_mut(site.thread);
        runner.partial |= value << (8 * offset);
        runner.status = Status::Ready;
        let old = runner.partial;
        if offset + part.bytes < request.bytes() {
            return self.issue_read(&request, location + 1);
        }
        if request.asynchronous {
            return self.finish_copied_word(site, old);
        }
        let Some(written) = self.perform(site, self.op(site), old) else { return };
        if let Some(new) = written {
            self.issue_write(&request, new, Some(old));
        }
        // Only now, as an atomic's own write cannot be made ahead of it.
        self.runner_mut(site.thread).delayed |=
            !self.pass.waits_are_known && self.knowledge.knows(Fact::RunsAhead(site));
        if self.runner_mut(site.thread).lockstep.take().is_some() {
            self.stir(site.thread);
        }
        self.resume(site.thread);
    }

    /// Issues every part of a write. For an atomic, `old` is what the thread has just read.
    pub(super) fn issue_write(&mut self, request: &Request, value: u64, old: Option<u64>) {
        let Some((first, parts)) = self.knowledge.extent(request.place, request.bytes()) else {
            return;
        };
        let thread = request.site.thread;
        if old != Some(low_bytes(value, request.bytes())) {
            self.now.dead |= self.now.hanging;
            self.count_effect(thread);
        } else if self.now.hanging {
            return;
        }
        let (first_part, last_read) =
            (self.graph.nodes.len() as NodeId, self.runner(thread).position.last);
        for index in 0..parts {
            let part = &self.knowledge.locations[(first + index) as usize];
            let bits =
                low_bytes(value >> (8 * (part.place.offset - request.place.offset)), part.bytes);
            let event = self.access_event(request, part.place, Action::Write, bits);
            let node = self.push(event, first + index, self.runner(thread).position, &[]);
            let mut reads = old.into_iter().flat_map(|_| {
                std::iter::once(last_read).chain(self.graph.earlier_in_thread(last_read))
            });
            let atomic_read = reads.nth((parts - 1 - index) as usize).unwrap_or(NONE);
            drop(reads);
            self.graph.attach(node, atomic_read, first_part);
            if old.is_none() {
                self.find_late_writes(node);
            }
            if self.runner(thread).delayed {
                self.learn_delayed(request.site, first + index);
            }
            self.keep_promises(node);
        }
    }

    /// Makes the thread's state differ from every earlier one.
    #[inline]
    pub(super) fn count_effect(&mut self, thread: ThreadId) {
        let runner = self.runner_mut(thread);
        runner.effects = digest(&[runner.effects, thread.0.into()]);
    }

    /// Learns of each read that has had its choice, and could have waited for this write or atomic.
    pub(super) fn find_late_writes(&mut self, writer: NodeId) {
        let location = self.graph.node(writer).location;
        let (place, site) =
            (self.knowledge.locations[location as usize].place, self.site_of(writer));
        let mut any = false;
        for index in 0..self.graph.locations[location as usize].reads.len() {
            let read = self.graph.locations[location as usize].reads[index];
            let own =
                self.site_of(read).thread == site.thread && !self.graph.event(read).asynchronous;
            let follows = self.graph.ordered(read, writer)
                && (own || !self.graph.lenient && !self.plan.steers(self.site_of(read)));
            if self.graph.node(read).source == NONE || follows || self.is_phased_update(read) {
                continue;
            }
            any = true;
            if own && !self.graph.event(writer).asynchronous {
                self.learn(Fact::OutOfOrder(place));
            }
            if !self.note(read).waits {
                self.learn(Fact::Waits(self.site_of(read), place));
            }
        }
        if any {
            self.learn(Fact::LateWriter(place, site));
        }
    }

    /// Whether the access needs the graph even with no conflict in sight.
    pub(super) fn is_proxied(request: &Request) -> bool {
        request.alias != request.place.variable
            || !matches!(request.access.proxy, Proxy::Generic | Proxy::Async)
    }
}
