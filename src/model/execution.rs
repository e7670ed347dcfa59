//! One execution as a graph: its events, and the edges that the relations are derived from.

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::program::{Order, Place, Placement, Proxy, Scope, Site, Space, VariableId};

pub type EventId = NodeIndex;

/// The memory that a read or write touches.
///
/// Where accesses of different sizes overlap, a wide one is several events, one for each location.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Footprint {
    /// The first byte of the location; events with one location have the same.
    pub location: Place,
    /// The offset and size of the whole access.
    pub extent: (u32, u32),
    /// The virtual address that the access went through.
    pub alias: VariableId,
    pub space: Space,
    /// The bytes of the location, zero-extended.
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The write that precedes everything.
    Initial(Footprint),
    Read(Footprint),
    /// The read inside `red`.
    ReductionRead(Footprint),
    Write(Footprint),
    Fence,
    /// A fence for the event's proxy, or an alias fence if that is generic.
    ProxyFence(Option<Space>),
    /// A use of a barrier, or the end of a launch. One event may stand for all who take part.
    Barrier,
}

/// When a strong access was made by a warp that runs in lockstep, and by which lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lockstep {
    pub step: u32,
    pub lane: u32,
    pub lanes: u32,
}

impl Lockstep {
    /// Divergent paths run in no set order, so one of the two groups must hold both lanes.
    pub fn precedes(self, later: Lockstep) -> bool {
        self.step < later.step && (self.lanes >> later.lane | later.lanes >> self.lane) & 1 == 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub action: Action,
    /// `None` for an initial write. For a shared barrier event, that of one participant.
    pub site: Option<Site>,
    pub placement: Placement,
    /// Both halves of an atomic carry the instruction's order.
    pub order: Order,
    pub scope: Scope,
    pub proxy: Proxy,
    /// Part of an asynchronous copy, and so outside its thread's program order.
    pub asynchronous: bool,
    pub lockstep: Option<Lockstep>,
}

impl Event {
    /// A weak, generic event.
    pub fn new(action: Action, site: Option<Site>, placement: Placement) -> Self {
        Event {
            action,
            site,
            placement,
            order: Order::Weak,
            scope: Scope::Cta,
            proxy: Proxy::Generic,
            asynchronous: false,
            lockstep: None,
        }
    }

    pub fn footprint(&self) -> Option<&Footprint> {
        match &self.action {
            Action::Initial(footprint)
            | Action::Read(footprint)
            | Action::ReductionRead(footprint)
            | Action::Write(footprint) => Some(footprint),
            Action::Fence | Action::ProxyFence(_) | Action::Barrier => None,
        }
    }

    pub fn is_read(&self) -> bool {
        matches!(self.action, Action::Read(_) | Action::ReductionRead(_))
    }

    /// Initial writes included.
    pub fn is_write(&self) -> bool {
        matches!(self.action, Action::Initial(_) | Action::Write(_))
    }

    pub fn is_sc_fence(&self) -> bool {
        self.action == Action::Fence && self.order == Order::Sc
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Edge {
    /// To the thread's next event.
    ProgramOrder,
    /// From a write to a read that takes its value.
    ReadsFrom,
    /// Between writes to a location; closed transitively. Initial writes need none.
    Coherence,
    /// Between morally strong `fence.sc`.
    FenceSc,
    /// From the read of an atomic to its write.
    ReadModifyWrite,
    /// From a read to an event whose address, data or execution depends on it.
    Dependency,
    /// Into or out of a barrier event.
    Barrier,
    /// From a thread's last event to each event of a copy that it then starts.
    Issue,
    /// From an event to the point where a wait has seen it done. It is not cumulative.
    Completion,
    /// Through a meeting that orders no memory, such as a shuffle or an exit. Only `sc` heeds it.
    Rendezvous,
}

/// An execution, consistent or not.
#[derive(Clone, Debug, Default)]
pub struct Execution {
    pub graph: DiGraph<Event, Edge>,
}

impl Execution {
    pub fn events(&self) -> impl Iterator<Item = (EventId, &Event)> {
        self.graph.node_indices().map(|id| (id, &self.graph[id]))
    }

    pub fn edges(&self, kind: Edge) -> impl Iterator<Item = (EventId, EventId)> {
        let edges = self.graph.edge_references();
        edges.filter(move |edge| *edge.weight() == kind).map(|edge| (edge.source(), edge.target()))
    }

    /// The write that a read takes its value from.
    pub fn source_of(&self, read: EventId) -> Option<EventId> {
        let mut incoming = self.graph.edges_directed(read, petgraph::Incoming);
        incoming.find(|edge| *edge.weight() == Edge::ReadsFrom).map(|edge| edge.source())
    }
}
