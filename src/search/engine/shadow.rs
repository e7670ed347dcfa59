//! Accesses to quiet memory, and what follows when one turns out not to be quiet.

use super::access::{Request, low_bytes};
use super::{Engine, Status, digest};
use crate::model::{Action, Edge, Event, Execution, Footprint};
use crate::program::{Op, Place, Placement, Program, Proxy, Scope, Site, Space, ThreadId};
use crate::search::graph::{NONE, NodeId};
use crate::search::knowledge::Fact;
use crate::search::quiet::{Cell, Slot, Stamp, Touch, Viewer};
use crate::search::{Fault, Witness};

/// How often a thread may read one place, changing nothing, before that counts as polling.
const STRONG_POLLS: u32 = 64;
const WEAK_POLLS: u32 = 1 << 17;

/// Watches for a place that a thread keeps reading.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Polling {
    reads: u32,
    repeats: u32,
    place: u32,
}

/// A quiet access to the shared memory of another CTA.
#[derive(Clone, Copy, Debug)]
pub(super) struct RemoteAccess {
    stamp: Stamp,
    place: Place,
    bytes: u32,
}

struct View<'a> {
    program: &'a Program,
    site: Site,
    clock: &'a [u32],
    /// The thread that the clock starts at.
    first: u32,
    launch_start: u32,
    ignores_barriers: bool,
}

impl Viewer for View<'_> {
    #[inline]
    fn follows(&self, earlier: Stamp) -> bool {
        let known = || self.clock.get(earlier.site.thread.0.wrapping_sub(self.first) as usize);
        earlier.site.thread == self.site.thread && earlier.epoch != Stamp::ASYNCHRONOUS
            || self.in_earlier_launch(earlier)
            || !self.ignores_barriers && known().is_some_and(|&epoch| epoch > earlier.epoch)
    }

    #[inline]
    fn in_earlier_launch(&self, earlier: Stamp) -> bool {
        earlier.site.thread.0 < self.launch_start
    }

    fn distance(&self, earlier: Stamp) -> Scope {
        let placement = |site: Site| self.program.thread(site.thread).placement;
        placement(earlier.site).common_scope(placement(self.site))
    }

    fn commutes(&self, earlier: Stamp) -> bool {
        let update = |site: Site| match self.program.instruction(site).op {
            Op::Atomic { op, access, .. } => Some((op, access.ty)),
            _ => None,
        };
        update(earlier.site) == update(self.site)
    }
}

impl Engine<'_> {
    pub(super) fn access_quiet(&mut self, request: &Request, op: &Op) {
        let site = request.site;
        let slot = self.quiet.slot(request.place, &self.program.memory, self.knowledge);
        let commutes = op.reads() && op.writes() && self.plan.commutes(site);
        self.now.synchronised |= op.reads() && request.access.order.is_strong() && !commutes;
        // Labels that pass in a circle can put any write before itself.
        if self.plan.has_labels && op.writes() {
            self.learn(Fact::Contended(request.place, request.bytes()));
        }
        let old = self.quiet_value(request, slot, op.reads());
        let term = match *op {
            Op::Atomic { operands: [term, _], access, .. } if commutes && access.ty.is_float() => {
                Some(term.value(self.frame(site.thread)))
            }
            _ => None,
        };
        let Some(written) = self.perform(site, op, old) else { return };
        // A swap that fails here could succeed in another order, so it conflicts as a write does.
        let touch = match op.writes() {
            true if commutes => Touch::Update(request.access.scope),
            true => Touch::Write,
            false => Touch::Read,
        };
        let new = written.map_or(old, |new| low_bytes(new, request.bytes()));
        self.touch(request, slot, touch, [old, new]);
        let mut changed = new != old;
        if written.is_some() {
            let junk = self.runner(site.thread).junk
                && matches!(op, Op::Store { value, .. } if value.register().is_some());
            if request.bytes() < slot.bytes {
                self.learn(Fact::Narrow(request.place.variable));
            }
            let shift = 8 * (request.place.offset % slot.bytes);
            for (slot, position) in slot.cover(request.bytes()) {
                let cell = self.quiet.cell_mut(slot);
                cell.value ^= low_bytes((old ^ new) << shift >> position, slot.bytes) as u32;
                changed |= !cell.initialized;
                (cell.initialized, cell.junk, cell.varies) = (true, junk, self.level > 0);
            }
        }
        if let Some(term) = term {
            self.add_to_sum(request, slot, [old, term]);
        }
        let name = digest_place(request.place);
        if changed {
            let change = digest(&[name, new]).wrapping_sub(digest(&[name, old]));
            if self.level > 0 && self.knowledge.knows(Fact::PassedOn(request.place.variable)) {
                self.now.history = self.now.history.wrapping_add(change);
            }
            let runner = self.runner_mut(site.thread);
            runner.effects = runner.effects.wrapping_add(change);
            runner.polling = Polling::default();
        } else if op.reads() && !commutes {
            self.watch_polling(request, name as u32);
        }
    }

    fn add_to_sum(&mut self, request: &Request, slot: Slot, terms: [u64; 2]) {
        for (slot, _) in slot.cover(request.bytes()) {
            let sum = &mut self.quiet.cell_mut(slot).sum;
            let before = *sum;
            sum.add(request.access.ty, terms);
            // Equal sums may differ in how later terms can round.
            let [before, after] =
                [before, *sum].map(|sum| digest(&[digest_place(request.place), sum.grain as u64]));
            self.now.history = self.now.history.wrapping_add(after).wrapping_sub(before);
        }
    }

    /// The bytes of a quiet place. If the thread `reads` them, they must be a real value.
    pub(super) fn quiet_value(&mut self, request: &Request, slot: Slot, reads: bool) -> u64 {
        let (mut value, mut initialized) = (0, true);
        for (slot, position) in slot.cover(request.bytes()) {
            let cell = *self.quiet.cell(slot);
            value |= u64::from(cell.value) << position;
            initialized &= cell.initialized;
            let is_unsure =
                cell.sum.depends_on_order() && reads && !self.plan.commutes(request.site);
            if cell.contended || is_unsure || Self::is_proxied(request) {
                self.learn(Fact::Contended(request.place, request.bytes()));
            } else if cell.junk && reads {
                self.learn(Fact::Needed(cell.write.site.thread));
            } else if reads && (cell.write.site.thread != request.site.thread || cell.is_updated())
            {
                self.pass_on(&cell, request.place);
            }
        }
        if reads
            && !initialized
            && !matches!(self.op(request.site), Op::MbarrierUpdate { .. } | Op::MbarrierWait { .. })
        {
            self.fault(Fault::Uninitialized(request.place, None), request.site, None);
        }
        low_bytes(value >> (8 * (request.place.offset % slot.bytes)), request.bytes())
    }

    /// Values that nobody else looks at are left out of a state's name, so that more states merge.
    pub(super) fn pass_on(&mut self, cell: &Cell, place: Place) {
        if cell.varies && self.can_merge() {
            self.learn(Fact::PassedOn(place.variable));
        }
    }

    /// Enters an access in the shadow. `values` are those before and after it.
    pub(super) fn touch(&mut self, request: &Request, slot: Slot, touch: Touch, values: [u64; 2]) {
        let site = request.site;
        let variable = self.program.memory.variable(request.place.variable);
        if touch == Touch::Read
            && (variable.constant || self.plan.is_read_only(request.place.variable))
        {
            return;
        }
        let placement = self.program.thread(site.thread).placement;
        let runner = &mut self.runners[site.thread.index()];
        runner.accesses = runner.accesses.wrapping_add(1);
        let stamp = Stamp {
            site,
            epoch: if request.asynchronous { Stamp::ASYNCHRONOUS } else { runner.epoch },
        };
        let view = View {
            program: self.program,
            site,
            clock: runner.clock.as_deref().unwrap_or_default(),
            first: self.plan.clusters[placement.cluster as usize].start,
            launch_start: self.now.launch_start,
            ignores_barriers: self.graph.lenient,
        };
        let mut conflict = None;
        let mut crosses_proxies = false;
        for (slot, _) in slot.cover(request.bytes()) {
            crosses_proxies |= request.access.proxy == Proxy::Async
                && !view.in_earlier_launch(self.quiet.cell(slot).write)
                && self.quiet.cell(slot).is_written();
            let found = self.quiet.touch(slot, touch, stamp, &view);
            conflict = conflict.or(found);
        }
        if self.level > 0 {
            let access = [
                digest_place(request.place),
                site.thread.0.into(),
                site.pc.into(),
                stamp.epoch.into(),
            ];
            self.now.history = self.now.history.wrapping_add(digest(&access));
        }
        if variable.space == Space::Shared && request.place.owner != placement.cta {
            self.remote.push(RemoteAccess { stamp, place: request.place, bytes: request.bytes() });
        }
        if conflict.is_some() || crosses_proxies {
            self.learn(Fact::Contended(request.place, request.bytes()));
        }
        // A cell is wider than a narrow write, so it may show a conflict where there is none.
        let fills_cell = |site: Site| {
            self.op(site).access().is_some_and(|(_, access)| access.ty.bytes() >= slot.bytes)
        };
        if let Some((earlier, wrote)) =
            conflict.filter(|&(earlier, _)| fills_cell(earlier.site) || fills_cell(site))
        {
            self.report_plain_race(request, (touch != Touch::Read, values), (earlier.site, wrote));
        }
    }

    /// Until something other than a barrier can order accesses, a conflict is a race as it stands.
    /// A large launch is then answered without the graph.
    fn report_plain_race(
        &mut self,
        request: &Request,
        (writes, [old, new]): (bool, [u64; 2]),
        (other, wrote): (Site, bool),
    ) {
        let Some((_, access)) = self.op(other).access() else { return };
        if self.now.synchronised
            || !self.graph.nodes.is_empty()
            || !self.plan.options.races
            || self.graph.lenient
            || request.asynchronous
        {
            return;
        }
        let offset = request.place.offset / access.ty.bytes() * access.ty.bytes();
        let earlier =
            Request { site: other, access, place: Place { offset, ..request.place }, ..*request };
        let action = |writes: bool| {
            if writes { Action::Write as fn(Footprint) -> Action } else { Action::Read }
        };
        let first = self.access_event(&earlier, request.place, action(wrote), old);
        let second = self.access_event(request, request.place, action(writes), new);
        let same_size = access.ty.bytes() == request.bytes();
        let fault = |a, b| if same_size { Fault::Race(a, b) } else { Fault::MixedSizeRace(a, b) };
        let kind = fault(0.into(), 0.into()).kind();
        if self.graph.model.morally_strong(&first, &second)
            || !self.found.is_new_plain_race(self.program, kind, other, request.site)
        {
            return;
        }
        let mut execution = Execution::default();
        let [a, b] = [first, second].map(|event| execution.graph.add_node(event));
        if !wrote && let Some(&footprint) = first.footprint() {
            let initial = execution.graph.add_node(Event::new(
                Action::Initial(footprint),
                None,
                Placement::default(),
            ));
            execution.graph.add_edge(initial, a, Edge::ReadsFrom);
        } else if !writes {
            execution.graph.add_edge(a, b, Edge::ReadsFrom);
        }
        let witness = Witness { execution, ..Witness::default() };
        self.pass.add_plain_race(&mut self.found, fault(a, b), [other, request.site], witness);
    }

    /// A thread that polls a place waits for another that has not run yet, so the place is contended.
    fn watch_polling(&mut self, request: &Request, name: u32) {
        let doomed = self.found.is_doomed();
        let polling = &mut self.runners[request.site.thread.index()].polling;
        polling.reads = polling.reads.wrapping_add(1);
        if polling.place == name {
            polling.repeats += 1;
        } else if polling.reads.is_power_of_two() {
            (polling.place, polling.repeats) = (name, 0);
        }
        let is_strong = request.access.order.is_strong();
        if polling.repeats >= if is_strong || doomed { STRONG_POLLS } else { WEAK_POLLS }
            && !self.program.memory.variable(request.place.variable).constant
        {
            if is_strong || !doomed {
                self.learn(Fact::Contended(request.place, request.bytes()));
            }
            self.runner_mut(request.site.thread).status = Status::Stopped;
        }
    }

    pub(super) fn check_non_coherent(&mut self, request: &Request, writes: bool) {
        if !writes && !request.access.non_coherent {
            return;
        }
        let launch = self.program.thread(request.site.thread).launch.wrapping_add(1);
        let slot = self.quiet.slot(request.place, &self.program.memory, self.knowledge);
        for (slot, _) in slot.cover(request.bytes()) {
            let cell = self.quiet.cell_mut(slot);
            *(if writes { &mut cell.written_in } else { &mut cell.cached_in }) = launch;
            if cell.written_in == cell.cached_in {
                self.fault(Fault::NonCoherentLoad(request.place), request.site, None);
            }
        }
    }

    /// Whether a thread knows that the CTA which owns a shared place is running: from a cluster
    /// barrier, or from something that it wrote. Threads with bodies of their own start together.
    #[inline]
    pub(super) fn owner_has_started(&self, id: ThreadId, place: Place) -> bool {
        let (thread, runner) = (self.program.thread(id), self.runner(id));
        let cursor = runner.position.cursor;
        let tells = |&read: &NodeId| {
            let source = self.graph.nodes.get(self.graph.node(read).source as usize);
            source.is_some_and(|source| source.event.placement.cta == place.owner)
                && (read == cursor || self.graph.precedes(read, cursor))
        };
        thread.placement.cta == place.owner
            || runner.has_met_cluster
            || self.program.launches[usize::from(thread.launch)].kernel.is_empty()
            || cursor != NONE && self.pending.iter().any(tells)
    }

    /// Checks the cluster's remote accesses against their owners' exits, and frees its memory.
    pub(super) fn retire_cluster(&mut self, members: &[ThreadId]) {
        let program = self.program;
        let cta_of = |thread: &ThreadId| program.thread(*thread).placement.cta;
        let first = self.plan.clusters[program.thread(members[0]).placement.cluster as usize].start;
        for index in 0..self.remote.len() {
            let RemoteAccess { stamp, place, bytes } = self.remote[index];
            let knows = |owner: &ThreadId| {
                let clock = self.runner(*owner).clock.as_deref().unwrap_or_default();
                clock
                    .get(stamp.site.thread.0.wrapping_sub(first) as usize)
                    .is_some_and(|&epoch| epoch > stamp.epoch)
            };
            let mut owners =
                members.iter().filter(|thread| cta_of(thread) == place.owner).peekable();
            if owners.peek().is_some() && !owners.any(knows) {
                // Something other than a barrier may keep the owner alive; the graph will tell.
                self.learn(Fact::Contended(place, bytes));
            }
        }
        if self.level == 0 && self.pending.is_empty() {
            self.remote.clear();
            for &thread in members {
                self.runners[thread.index()].clock = None;
            }
            if !self.finals.has_shared {
                members
                    .chunk_by(|a, b| cta_of(a) == cta_of(b))
                    .for_each(|cta| self.quiet.release(cta_of(&cta[0])));
            }
        }
    }
}

#[inline]
fn digest_place(place: Place) -> u64 {
    (u64::from(place.variable.0) << 32 | u64::from(place.offset))
        .wrapping_add(u64::from(place.owner).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        .rotate_left(5)
        ^ u64::from(place.variable.0)
}
