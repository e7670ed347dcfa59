//! Finds the link that an execution lacks: what would have had to be there to rule it out.

use std::cmp::Reverse;

use itertools::{Itertools, iproduct};

use super::scene::{Scene, scope_words};
use crate::model::{Action, Edge, EventId, Model, Relation, Relations};
use crate::program::{Completion, Copy, Op, Proxy, Scope, ThreadId};

/// The kind of thing whose absence allows an outcome or a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Missing {
    /// A release, or a fence before the write of a flag.
    Release,
    /// An acquire, or a fence after the read of a flag.
    Acquire,
    /// A scope that holds both threads.
    Scope,
    /// An atomic or volatile access where there is a plain one.
    StrongAccess,
    /// A sequentially consistent fence.
    ScFence,
    /// A barrier, or anything else that makes one thread wait for the other.
    Barrier,
    /// A proxy or alias fence.
    ProxyFence,
    /// A wait for an asynchronous copy.
    Wait,
}

impl Missing {
    /// The name in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Missing::Release => "release",
            Missing::Acquire => "acquire",
            Missing::Scope => "scope",
            Missing::StrongAccess => "strong-access",
            Missing::ScFence => "sc-fence",
            Missing::Barrier => "barrier",
            Missing::ProxyFence => "proxy-fence",
            Missing::Wait => "wait",
        }
    }
}

/// One absent link.
#[derive(Clone, Debug)]
pub(super) struct Link {
    pub missing: Missing,
    /// The event that is too weak, or beside which something is absent.
    pub at: EventId,
    /// A second event that is as weak.
    pub also: Option<EventId>,
    pub text: String,
}

impl Link {
    fn new(missing: Missing, at: EventId, text: impl Into<String>) -> Self {
        Link { missing, at, also: None, text: text.into() }
    }
}

/// Why an execution is allowed.
#[derive(Clone, Debug, Default)]
pub(super) struct Diagnosis {
    /// Each access that matters and takes effect before a write, with that write.
    pub stale: Vec<(EventId, EventId)>,
    pub links: Vec<Link>,
    /// The events that the reasoning passes through.
    pub events: Vec<EventId>,
    /// No interleaving of the threads gives this execution.
    pub weak: bool,
}

/// Relations take quadratic room, so a larger execution gets no diagnosis.
const MOST_EVENTS: usize = 4000;

/// An execution with its relations.
pub(super) struct Analysis<'a> {
    pub scene: Scene<'a>,
    pub relations: Relations<'a>,
}

impl<'a> Analysis<'a> {
    pub fn new(scene: Scene<'a>, model: Model) -> Option<Self> {
        // Races under `sc` are those of `ptx`.
        let model = if model == Model::Sc { Model::Ptx } else { model };
        let fits = scene.execution.graph.node_count() <= MOST_EVENTS;
        fits.then(|| Analysis { scene, relations: Relations::new(scene.execution, model) })
    }

    fn at_or_before(&self, a: EventId, b: EventId) -> bool {
        a == b || self.relations.base_causality.contains(a, b)
    }

    /// Why two accesses race.
    pub fn race(&self, a: EventId, b: EventId) -> Diagnosis {
        let (first, second) = (self.scene.event(a), self.scene.event(b));
        let narrow = self.narrow(a, b).filter(|_| first.proxy == second.proxy);
        let by_path = || {
            let paths = [(a, b), (b, a)].into_iter().filter_map(|(from, to)| self.along(from, to));
            paths.min_by_key(|diagnosis| diagnosis.links.len())
        };
        let lone = |link| Diagnosis { links: vec![link], events: vec![a, b], ..Default::default() };
        narrow.map(lone).or_else(by_path).unwrap_or_else(|| lone(self.unordered(a, b)))
    }

    /// Why the execution as a whole is allowed. Reads by `suspects` are looked at first.
    pub fn outcome(&self, suspects: &[ThreadId]) -> Diagnosis {
        let Relations { base_causality, reads_from, coherence, from_read, .. } = &self.relations;
        let Relations { program_order, same_location, .. } = &self.relations;
        let any_order = base_causality.clone() | reads_from | coherence | from_read;
        if let Some(cycle) = any_order.cycle() {
            return self.cycle(&cycle);
        }
        // Atomics that lose an update make no cycle, as coherence leaves their writes unordered.
        let strong = |id: EventId| self.scene.event(id).order.is_strong();
        if let Some((a, b)) = self.relations.races().find(|&(a, b)| strong(a) && strong(b)) {
            return self.race(a, b);
        }
        // A read cannot be blamed for missing a write that it leads to, or that a retry sees.
        let flow = (base_causality.clone() | reads_from).closure();
        let is_stale = |&(read, write): &(EventId, EventId)| {
            let mut retries = program_order.successors(read).filter(|&later| {
                self.scene.event(later).site == self.scene.event(read).site
                    && same_location.contains(read, later)
            });
            !flow.contains(read, write)
                && self.scene.thread(read) != self.scene.thread(write)
                && retries.all(|retry| from_read.contains(retry, write))
        };
        let interest = |&(read, write): &(EventId, EventId)| {
            let suspect = self.scene.thread(read).is_some_and(|thread| suspects.contains(&thread));
            let overtaken = from_read.successors(read).any(|w| coherence.contains(w, write));
            (!suspect, self.scene.thread(read), Reverse(read), overtaken)
        };
        match from_read.pairs().filter(is_stale).min_by_key(interest) {
            Some((read, write)) => Diagnosis {
                stale: vec![(read, write)],
                links: vec![self.unordered(read, write)],
                events: vec![read, write],
                weak: false,
            },
            // No read is too early, so an access that comes too late is to blame, if any is.
            None => self.relations.races().next().map(|(a, b)| self.race(a, b)).unwrap_or_default(),
        }
    }

    /// Why the model tolerates a cycle that no interleaving has.
    fn cycle(&self, cycle: &[EventId]) -> Diagnosis {
        let Relations { base_causality, reads_from, .. } = &self.relations;
        let steps = || cycle.iter().copied().tuple_windows::<(_, _)>();
        let leaps = || steps().filter(|&(a, b)| !base_causality.contains(a, b));
        let mut misses = leaps().filter(|&(a, b)| !reads_from.contains(a, b)).collect_vec();
        // A miss that a flag was to prevent is a cycle by itself.
        let is_flagged = |&(read, write): &_| misses.len() > 1 && self.along(write, read).is_some();
        if let Some(miss) = misses.iter().copied().find(is_flagged) {
            misses = vec![miss];
        }
        // Release and acquire rule out a cycle with one miss at most; more need `fence.sc`.
        let mut diagnosis = match misses.first().copied().or_else(|| leaps().next()) {
            Some((last, first)) if misses.len() <= 1 => {
                self.along(first, last).unwrap_or_else(|| self.race(first, last))
            }
            _ => self.without_sc_fences(cycle),
        };
        diagnosis.stale = misses;
        diagnosis.events.extend(cycle);
        Diagnosis { weak: true, ..diagnosis }
    }

    fn without_sc_fences(&self, cycle: &[EventId]) -> Diagnosis {
        let scene = self.scene;
        let (mut links, mut fences) = (Vec::new(), Vec::new());
        for (&a, &b) in cycle.iter().tuple_windows() {
            if self.relations.reads_from.contains(a, b) {
                links.extend(self.unobserved(a, b));
            } else if self.relations.base_causality.contains(a, b) {
                let between = self.relations.base_causality.successors(a);
                let sc =
                    between.filter(|&f| scene.event(f).is_sc_fence() && self.at_or_before(f, b));
                match sc.max_by_key(|&fence| scene.event(fence).scope) {
                    Some(fence) => fences.push(fence),
                    None => links.push(self.no_sc_fence(a, b)),
                }
                links.extend(self.across_proxies(a, b));
            }
        }
        let pairs = fences.iter().array_combinations();
        links.extend(pairs.filter_map(|[&a, &b]| self.narrow(a, b)).unique_by(|link| link.at));
        Diagnosis { links, events: fences, ..Diagnosis::default() }
    }

    fn no_sc_fence(&self, a: EventId, b: EventId) -> Link {
        let Relations { base_causality, program_order, .. } = &self.relations;
        // A fence stands in one thread: the last one, after the point where the order enters it.
        let entries = std::iter::once(a).chain(base_causality.successors(a));
        let entries = entries.filter(|&entry| program_order.contains(entry, b));
        let entry = entries.max_by_key(|&entry| program_order.successors(entry).count());
        let [from, to] = [entry.unwrap_or(a), b].map(|id| self.scene.name(id));
        let text = format!("no sequentially consistent fence between {from} and {to}");
        Link::new(Missing::ScFence, b, text)
    }

    /// What fails to carry order from one access to another, if values flow that way at all.
    fn along(&self, from: EventId, to: EventId) -> Option<Diagnosis> {
        let Relations { base_causality, reads_from, read_modify_write, observation, .. } =
            &self.relations;
        let path_by = |hops: &Relation| {
            let indirect = hops.filter(|write, read| (write, read) != (from, to));
            (indirect | base_causality).path(from, to)
        };
        let path = path_by(observation).or_else(|| {
            path_by(&reads_from.then(&read_modify_write.then(reads_from).closure().optional()))
        })?;
        let steps = path.iter().copied().tuple_windows();
        let hops = steps.filter(|&(a, b)| !base_causality.contains(a, b)).collect_vec();
        let mut diagnosis = Diagnosis { events: path, ..Diagnosis::default() };
        for (index, &hop) in hops.iter().enumerate() {
            let before = index.checked_sub(1).map_or(from, |previous| hops[previous].1);
            let after = hops.get(index + 1).map_or(to, |next| next.0);
            self.hop(hop, (before, after), &mut diagnosis);
        }
        diagnosis.links.extend(self.across_proxies(from, to));
        (!diagnosis.links.is_empty()).then_some(diagnosis)
    }

    /// What keeps a flag from ordering `before` ahead of `after`.
    fn hop(
        &self,
        (write, read): (EventId, EventId),
        (before, after): (EventId, EventId),
        diagnosis: &mut Diagnosis,
    ) {
        let (scene, relations) = (self.scene, &self.relations);
        let unobserved = self.unobserved(write, read);
        let plain = unobserved.as_ref().is_some_and(|link| link.missing == Missing::StrongAccess);
        diagnosis.links.extend(unobserved);
        // Causality may begin with an observation, which then needs no patterns round it.
        if plain || write == before {
            return;
        }
        let events = || scene.execution.graph.node_indices();
        let heads = events().filter(|&head| relations.release_pattern.contains(head, write));
        let heads = heads.filter(|&head| self.at_or_before(before, head)).collect_vec();
        let tails = relations.acquire_pattern.successors(read);
        let tails = tails.filter(|&tail| self.at_or_before(tail, after)).collect_vec();
        let widest = |ends: &[EventId]| ends.iter().copied().max_by_key(|&e| scene.event(e).scope);
        diagnosis.events.extend(widest(&heads).into_iter().chain(widest(&tails)));
        if heads.is_empty() {
            let text = format!("no release at or before {}", scene.name(write));
            diagnosis.links.push(Link::new(Missing::Release, write, text));
        }
        if tails.is_empty() {
            let text = match scene.event(read).action {
                Action::ReductionRead(_) => {
                    format!("no acquire: {} is a `red`, which cannot acquire", scene.name(read))
                }
                _ => format!("no acquire at or after {}", scene.name(read)),
            };
            diagnosis.links.push(Link::new(Missing::Acquire, read, text));
        }
        if !iproduct!(&heads, &tails).any(|(&a, &b)| relations.morally_strong.contains(a, b)) {
            let narrow = widest(&heads).zip(widest(&tails)).and_then(|(a, b)| self.narrow(a, b));
            let new = |link: &Link| diagnosis.links.iter().all(|known| known.at != link.at);
            diagnosis.links.extend(narrow.filter(new));
        }
    }

    /// Why a read takes a write's value, perhaps through atomics, and yet does not observe it.
    fn unobserved(&self, write: EventId, mut read: EventId) -> Option<Link> {
        let scene = self.scene;
        let source = loop {
            let source = scene.execution.source_of(read)?;
            if !self.relations.morally_strong.contains(source, read) {
                break source;
            }
            let mut atomics = self.relations.read_modify_write.pairs();
            read = atomics.find(|&(_, written)| written == source && source != write)?.0;
        };
        let plain = [read, source].into_iter().find(|&id| !scene.event(id).order.is_strong());
        let plain = plain.map(|at| {
            Link::new(
                Missing::StrongAccess,
                at,
                format!("{} is a plain access, which orders nothing", scene.name(at)),
            )
        });
        plain.or_else(|| self.narrow(source, read)).or_else(|| self.across_proxies(source, read))
    }

    /// The scope of one of two strong events, if it leaves the other's thread out.
    fn narrow(&self, a: EventId, b: EventId) -> Option<Link> {
        let scene = self.scene;
        let needed = scene.event(a).placement.common_scope(scene.event(b).placement);
        let strong = scene.event(a).order.is_strong() && scene.event(b).order.is_strong();
        let (at, other) = [(a, b), (b, a)]
            .into_iter()
            .find(|&(end, _)| strong && scene.event(end).scope < needed)?;
        let also = (scene.event(other).scope < needed).then_some(other);
        let text = format!(
            "{} has {}, which leaves out {}; {} needs {}",
            scene.name(at),
            scope_words(scene.event(at).scope),
            scene.thread_name(other),
            if also.is_some() { "each side" } else { "it" },
            scope_words(needed)
        );
        Some(Link { also, ..Link::new(Missing::Scope, at, text) })
    }

    /// The fence that two accesses to one location need if they reach it in different ways.
    fn across_proxies(&self, a: EventId, b: EventId) -> Option<Link> {
        let scene = self.scene;
        let (first, second) = (scene.event(a), scene.event(b));
        if !self.relations.same_location.contains(a, b) || self.relations.causality.contains(a, b) {
            return None;
        }
        let aliased = first.footprint().map(|f| f.alias) != second.footprint().map(|f| f.alias);
        let leaves = (!first.ends_in_generic_proxy()).then_some(first.proxy);
        let enters = (second.proxy != Proxy::Generic).then_some(second.proxy);
        let kinds = [leaves.map(Proxy::name), aliased.then_some("alias"), enters.map(Proxy::name)];
        let fences = kinds.into_iter().flatten().map(|kind| format!("`fence.proxy.{kind}`"));
        let fences = fences.collect_vec().join(" and then ");
        let text =
            format!("no proxy fence: {} needs {fences} after {}", scene.name(b), scene.name(a));
        (!fences.is_empty()).then_some(Link::new(Missing::ProxyFence, b, text))
    }

    /// What is absent between two accesses that nothing at all connects.
    fn unordered(&self, a: EventId, b: EventId) -> Link {
        let scene = self.scene;
        if let Some(copy) = [a, b].into_iter().find(|&id| scene.event(id).asynchronous) {
            let other = if copy == a { b } else { a };
            // Any thread may wait on an mbarrier, but only the issuer on a group.
            let waited = scene.execution.edges(Edge::Completion).any(|(done, _)| done == copy)
                && !matches!(
                    scene.op(copy),
                    Some(Op::Copy(Copy { completion: Completion::Mbarrier(_), .. }))
                );
            let (missing, lack) = if waited && scene.thread(copy) != scene.thread(other) {
                (Missing::Barrier, "no barrier after the wait")
            } else {
                (Missing::Wait, "no wait")
            };
            let (copy, access) = (scene.name(copy), scene.name(other));
            return Link::new(missing, other, format!("{lack}: {copy} may overlap {access}"));
        }
        let (first, second) = (scene.event(a).placement, scene.event(b).placement);
        let relaxed_arrive = |id: EventId| {
            let code = scene.thread(id).map_or(&[][..], |t| &scene.program.body_of(t).code);
            code.iter().any(|instruction| instruction.op == Op::ClusterArrive { releases: false })
        };
        let scope = first.common_scope(second);
        if scope <= Scope::Cluster && (relaxed_arrive(a) || relaxed_arrive(b)) {
            let text = "no release: a relaxed arrival at the cluster barrier orders nothing";
            return Link::new(Missing::Release, a, text);
        }
        let text = match scope {
            _ if first.warp == second.warp => {
                "no barrier: the threads share a warp, but its lanes need not run in step"
            }
            Scope::Cta => "no barrier: nothing makes either thread wait for the other",
            _ => "no barrier or flag: nothing makes either thread wait for the other",
        };
        Link::new(Missing::Barrier, a, text)
    }
}
