//! The derived relations of ISA 8.7 to 8.9, one definition each.

use super::{Action, Edge, Event, EventId, Execution, Model, Relation};
use crate::program::{Proxy, Scope};

impl Model {
    /// 8.7, for two different events: the same thread or mutual scopes, one proxy, the same bytes.
    #[inline]
    pub fn morally_strong(self, a: &Event, b: &Event) -> bool {
        let in_program_order = !a.asynchronous
            && !b.asynchronous
            && a.site.zip(b.site).is_some_and(|(a, b)| a.thread == b.thread);
        let in_scope = a.order.is_strong()
            && b.order.is_strong()
            && a.scope.min(b.scope) >= a.placement.common_scope(b.placement);
        let overlap_completely = match (a.footprint(), b.footprint()) {
            (Some(a), Some(b)) => {
                a.location == b.location
                    && a.extent == b.extent
                    && (a.alias == b.alias || !self.has_proxies())
            }
            _ => true,
        };
        (in_program_order || in_scope)
            && (a.proxy == b.proxy || !self.has_proxies())
            && overlap_completely
    }

    /// 8.8: a release access, or a fence that releases.
    pub fn heads_release_pattern(self, event: &Event) -> bool {
        event.order.releases()
            && match event.action {
                Action::Fence => self.fence_forms_patterns(event.order),
                _ => event.is_write(),
            }
    }

    /// 8.8: a strong read, but not the one inside `red`.
    pub fn begins_acquire_pattern(self, event: &Event) -> bool {
        event.order.is_strong()
            && match event.action {
                Action::ReductionRead(_) => self.reductions_acquire(),
                _ => event.is_read(),
            }
    }

    /// 8.8: an acquire access, or a fence that acquires.
    pub fn ends_acquire_pattern(self, event: &Event) -> bool {
        event.order.acquires()
            && match event.action {
                Action::Fence => self.fence_forms_patterns(event.order),
                _ => self.begins_acquire_pattern(event),
            }
    }

    /// Whether one end of a pattern is a fence, or an access to the address of the other.
    pub fn share_pattern(self, end: &Event, access: &Event) -> bool {
        end.footprint().zip(access.footprint()).is_none_or(|(a, b)| {
            a.location == b.location && (a.alias == b.alias || !self.has_proxies())
        })
    }
}

impl Event {
    /// Whether this is a proxy fence that joins `access` to the generic proxy.
    pub fn is_proxy_fence_for(&self, access: &Event) -> bool {
        let Action::ProxyFence(limit) = self.action else {
            return false;
        };
        self.proxy == access.proxy
            && self.placement.common_scope(access.placement) == Scope::Cta
            && limit.is_none_or(|space| access.footprint().is_some_and(|f| f.space == space))
    }

    pub fn is_alias_fence(&self) -> bool {
        matches!(self.action, Action::ProxyFence(_)) && self.proxy == Proxy::Generic
    }

    /// Whether what follows the access sees it with no proxy fence. A copy's completion includes one.
    pub fn ends_in_generic_proxy(&self) -> bool {
        matches!(self.proxy, Proxy::Generic | Proxy::Async)
    }

    /// Whether a warp in lockstep makes this access before the other.
    pub fn steps_before(&self, later: &Event) -> bool {
        self.placement.warp == later.placement.warp
            && self.lockstep.zip(later.lockstep).is_some_and(|(a, b)| a.precedes(b))
    }
}

/// Every relation that the axioms speak of, for one execution under one model.
#[derive(Clone, Debug)]
pub struct Relations<'a> {
    pub execution: &'a Execution,
    pub model: Model,
    pub program_order: Relation,
    /// Between different events.
    pub same_location: Relation,
    pub reads_from: Relation,
    pub read_modify_write: Relation,
    pub coherence: Relation,
    pub from_read: Relation,
    pub morally_strong: Relation,
    pub observation: Relation,
    /// From the head to the strong write.
    pub release_pattern: Relation,
    /// From the strong read to the tail.
    pub acquire_pattern: Relation,
    pub synchronizes_with: Relation,
    pub base_causality: Relation,
    pub proxy_preserved: Relation,
    pub causality: Relation,
}

impl<'a> Relations<'a> {
    pub fn new(execution: &'a Execution, model: Model) -> Self {
        let event = |id: EventId| &execution.graph[id];
        let given = |kind: Edge| execution.relation(kind);
        let program_order = given(Edge::ProgramOrder).closure();
        let reads_from = given(Edge::ReadsFrom);
        let read_modify_write = given(Edge::ReadModifyWrite);
        let same_location = execution.relate(|a, b| {
            a.footprint().zip(b.footprint()).is_some_and(|(a, b)| a.location == b.location)
        });
        let morally_strong = execution.relate(|a, b| model.morally_strong(a, b));

        // 8.9.6
        let initially = same_location
            .filter(|a, b| matches!(event(a).action, Action::Initial(_)) && event(b).is_write());
        let coherence = (given(Edge::Coherence) | &initially).closure();
        let from_read = reads_from.inverse().then(&coherence);

        // 8.9.2
        let observed = reads_from.clone() & &morally_strong;
        let observation = observed.then(&read_modify_write.then(&observed).closure().optional());

        // 8.8
        let release_pattern = program_order.optional().filter(|head, write| {
            let (head, write) = (event(head), event(write));
            model.heads_release_pattern(head)
                && write.is_write()
                && write.order.is_strong()
                && model.share_pattern(head, write)
        });
        let acquire_pattern = program_order.optional().filter(|read, tail| {
            let (read, tail) = (event(read), event(tail));
            model.begins_acquire_pattern(read)
                && model.ends_acquire_pattern(tail)
                && model.share_pattern(tail, read)
        });

        // 8.9.4
        let patterns = release_pattern.then(&observation).then(&acquire_pattern) & &morally_strong;
        let synchronizes_with = patterns | &given(Edge::FenceSc) | &given(Edge::Barrier);

        // 8.9.5. A copy follows what precedes its issue, but its completion publishes only itself.
        let by_threads = synchronizes_with.filter(|head, _| !event(head).asynchronous);
        let by_copies = synchronizes_with.filter(|head, _| event(head).asynchronous);
        let completion = given(Edge::Completion);
        let completion = completion.optional().then(&by_copies) | &completion;
        let cumulative = (by_threads | &program_order).closure();
        let onward = cumulative.optional().then(&given(Edge::Issue)) | &cumulative;
        let base_causality = completion.then(&onward.optional()) | &onward;

        // A cycle puts a write before itself, which coherence cannot follow.
        let overlap = same_location.optional().filter(|a, b| a != b || event(a).is_write());
        let proxy_preserved = (overlap & &base_causality).filter(|a, b| {
            !model.has_proxies() || preserved_by_proxies(execution, &base_causality, a, b)
        });
        let lockstep = same_location.filter(|a, b| event(a).steps_before(event(b)));
        let causality = observation.optional().then(&(lockstep | &proxy_preserved));

        Relations {
            execution,
            model,
            program_order,
            same_location,
            reads_from,
            read_modify_write,
            coherence,
            from_read,
            morally_strong,
            observation,
            release_pattern,
            acquire_pattern,
            synchronizes_with,
            base_causality,
            proxy_preserved,
            causality,
        }
    }

    /// Orders more pairs of writes. Of the other relations, only from-read rests on coherence.
    pub fn extend_coherence(&mut self, pairs: &Relation) {
        self.coherence = (pairs.clone() | &self.coherence).closure();
        self.from_read = self.reads_from.inverse().then(&self.coherence);
    }

    /// 8.7.1: conflicting accesses that are neither morally strong nor in causality order.
    pub fn races(&self) -> impl Iterator<Item = (EventId, EventId)> {
        self.same_location.pairs().filter(|&(a, b)| {
            let (first, second) = (&self.execution.graph[a], &self.execution.graph[b]);
            a < b
                && (first.is_write() || second.is_write())
                && first.site.is_some()
                && second.site.is_some()
                && !self.morally_strong.contains(a, b)
                && !self.causality.contains(a, b)
                && !self.causality.contains(b, a)
        })
    }

    /// The writes that a read after the launch could return: nothing follows them in coherence.
    pub fn final_writes(&self) -> impl Iterator<Item = EventId> {
        let writes = self.execution.events().filter(|(_, event)| event.is_write());
        writes.map(|(id, _)| id).filter(|&id| self.coherence.successors(id).next().is_none())
    }
}

/// 8.9.5, for two accesses in base causality. The path must leave the first one's proxy, cross to
/// the second one's virtual address, and enter its proxy, in that order.
fn preserved_by_proxies(execution: &Execution, base: &Relation, a: EventId, b: EventId) -> bool {
    let (first, second) = (&execution.graph[a], &execution.graph[b]);
    let one_address = first.footprint().map(|f| f.alias) == second.footprint().map(|f| f.alias);
    let one_cta = first.placement.common_scope(second.placement) == Scope::Cta;
    if one_address && first.proxy == second.proxy && one_cta {
        return true;
    }
    let cross = |from: Vec<EventId>, needed: bool, is_fence: &dyn Fn(&Event) -> bool| {
        if !needed {
            return from;
        }
        let onward = from.iter().flat_map(|&event| base.successors(event));
        onward.filter(|&fence| is_fence(&execution.graph[fence])).collect()
    };
    let left = cross(vec![a], !first.ends_in_generic_proxy(), &|f| f.is_proxy_fence_for(first));
    let crossed = cross(left, !one_address, &Event::is_alias_fence);
    let entered = cross(crossed, second.proxy != Proxy::Generic, &|f| f.is_proxy_fence_for(second));
    entered.iter().any(|&event| base.contains(event, b))
}

impl Execution {
    /// The edges of one kind.
    pub fn relation(&self, kind: Edge) -> Relation {
        Relation::new(self.graph.node_count(), self.edges(kind))
    }

    /// The pairs of different events that pass a symmetric test.
    fn relate(&self, test: impl Fn(&Event, &Event) -> bool) -> Relation {
        let pairs =
            self.events().flat_map(|a| self.events().take(a.0.index()).map(move |b| (a, b)));
        let related = pairs.filter(|(a, b)| test(a.1, b.1));
        Relation::new(self.graph.node_count(), related.flat_map(|(a, b)| [(a.0, b.0), (b.0, a.0)]))
    }
}
