//! Whether a faulty execution of one version is also a faulty execution of a stronger one.
//!
//! The answer errs towards "no": a fence that may lie between two events is taken to lie there.
//! So "yes" rules a version out with no search, and "no" only leaves it to be searched.

use itertools::Itertools;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::visit::EdgeRef;
use rustc_hash::FxHashMap;

use super::editor::{Built, Editor};
use super::goal::Counterexample;
use super::knob::{Kind, Spot, Strength, Version};
use super::slots;
use crate::model::{Action, Axiom, Edge, Event, EventId, Execution, Model, Relation, Relations};
use crate::program::{Instruction, Op, Scope};
use crate::search::{Fault, Waiting};

/// The most graphs that one answer may take.
const PATIENCE: u32 = 32;

/// Empty slots that a thread may have passed, and the event that they are next to.
struct Stretch {
    beside: EventId,
    after: bool,
    slots: Vec<Spot>,
}

pub(super) struct Replay<'a> {
    pub editor: &'a Editor,
    pub model: Model,
    pub failed: &'a Counterexample,
    pub version: &'a Version,
    /// The instruction of each event that has one.
    pub spots: Vec<Option<Spot>>,
    /// The knobs that act on each spot.
    knobs_at: FxHashMap<Spot, Vec<usize>>,
    stretches: Vec<Stretch>,
    pub relations: Relations<'a>,
    /// The [flow](Replay::flow) of a fault that is no race.
    pub interleaving: Option<Relation>,
}

/// The instructions on some way from `start`, or to it, that passes through no wall.
pub(super) fn reach(
    code: &[Instruction],
    start: usize,
    forwards: bool,
    wall: &dyn Fn(usize) -> bool,
) -> Vec<bool> {
    let steps = slots::passages(code)
        .filter_map(|(from, to)| Some(if forwards { (from?, to) } else { (to, from?) }));
    let steps = steps.into_group_map();
    let (mut reached, mut pending) = (vec![false; code.len() + 1], vec![start]);
    while let Some(pc) = pending.pop() {
        for &next in steps.get(&pc).into_iter().flatten() {
            if !std::mem::replace(&mut reached[next], true) && !wall(next) {
                pending.push(next);
            }
        }
    }
    reached
}

impl<'a> Replay<'a> {
    pub fn new(
        editor: &'a Editor,
        (version, built): (&'a Version, &Built),
        failed: &'a Counterexample,
        model: Model,
    ) -> Self {
        let events = failed.witness.execution.events();
        let acting = editor
            .knobs()
            .iter()
            .enumerate()
            .flat_map(|(index, knob)| knob.spots.iter().map(move |&spot| (spot, index)));
        let relations = Relations::new(&failed.witness.execution, model);
        let mut replay = Replay {
            editor,
            model,
            failed,
            version,
            spots: events.map(|(_, event)| event.site.map(|site| built.spot(site))).collect(),
            knobs_at: acting.into_group_map().into_iter().collect(),
            stretches: Vec::new(),
            relations,
            interleaving: None,
        };
        replay.interleaving = (!failed.is_race()).then(|| replay.flow(&replay.relations));
        replay.stretches = replay.find_stretches();
        replay
    }

    pub fn op_at(&self, spot: Spot, version: &Version) -> Option<Op> {
        self.editor.op_at(spot, self.knobs_at.get(&spot).map_or(&[], Vec::as_slice), version)
    }

    /// The failed version's instruction at a spot.
    pub fn own_op(&self, spot: Spot) -> Option<Op> {
        self.op_at(spot, self.version)
    }

    fn find_stretches(&self) -> Vec<Stretch> {
        let graph = &self.failed.witness.execution.graph;
        let is_own = |id: EventId| graph[id].action != Action::Barrier && !graph[id].asynchronous;
        let is_free = |&(spot, knobs): &(&Spot, &Vec<usize>)| {
            self.editor.knobs()[knobs[0]].kind == Kind::Fence && self.own_op(*spot).is_none()
        };
        let free =
            self.knobs_at.iter().filter(is_free).map(|(&spot, _)| spot).sorted().collect_vec();
        let mut known = FxHashMap::default();
        let mut reached = |id: EventId, forwards: bool| -> Vec<Spot> {
            let Some((body, pc)) = self.spots[id.index()] else { return Vec::new() };
            let find = || {
                let wall = |pc| {
                    matches!(self.own_op((body, pc)), Some(Op::Barrier(_)))
                        || self.spots.contains(&Some((body, pc))) && self.always_shows((body, pc))
                };
                let reached = reach(&self.editor.slotted.bodies[body].code, pc, forwards, &wall);
                free.iter().copied().filter(|spot| spot.0 == body && reached[spot.1]).collect_vec()
            };
            known.entry((body, pc, forwards)).or_insert_with(find).clone()
        };
        let mut stretches = Vec::new();
        for edge in graph.edge_references().filter(|edge| is_step(*edge.weight())) {
            let (a, b) = (edge.source(), edge.target());
            let (beside, after, slots) = match (is_own(a), is_own(b)) {
                // The halves of an atomic, or the parts of a wide access.
                (true, true)
                    if self.spots[a.index()] == self.spots[b.index()]
                        && graph[a].is_read()
                        && graph[b].is_write() =>
                {
                    continue;
                }
                (true, true) => {
                    let before = reached(b, false);
                    (
                        b,
                        false,
                        reached(a, true).into_iter().filter(|spot| before.contains(spot)).collect(),
                    )
                }
                (true, false) => (a, true, reached(a, true)),
                (false, true) => (b, false, reached(b, false)),
                (false, false) => continue,
            };
            stretches.extend((!slots.is_empty()).then_some(Stretch { beside, after, slots }));
        }
        stretches.into_iter().unique_by(|stretch| (stretch.beside, stretch.after)).collect()
    }

    /// Whether every run of an instruction is an event, so that no stretch runs through it.
    fn always_shows(&self, spot: Spot) -> bool {
        match self.own_op(spot) {
            Some(op) => op.access().is_none_or(|(address, _)| address.base.register().is_none()),
            None => false,
        }
    }

    /// Whether a knob acts on an event, or may put a fence between two.
    pub fn is_touched_by(&self, knob: usize) -> bool {
        self.editor.knobs()[knob].spots.iter().any(|spot| {
            self.spots.contains(&Some(*spot))
                || self.stretches.iter().any(|stretch| stretch.slots.contains(spot))
        })
    }

    pub fn survives(&self, version: &Version) -> bool {
        // What needs no race and no reordering survives every order, scope and fence.
        let is_order = |flow: &Relation| flow.pairs().all(|(a, b)| a != b);
        if self.interleaving.as_ref().is_some_and(is_order)
            && self.relations.races().next().is_none()
        {
            return true;
        }
        let mut execution = self.failed.witness.execution.clone();
        for (event, spot) in execution.graph.node_weights_mut().zip(&self.spots) {
            let Some(spot) = spot.filter(|spot| self.knobs_at.contains_key(spot)) else { continue };
            let op = self.op_at(spot, version);
            if op != self.own_op(spot) {
                (event.order, event.scope) = match op {
                    Some(Op::Fence { order, scope }) => (order, scope),
                    _ => op
                        .and_then(|op| op.access())
                        .map_or((event.order, event.scope), |(_, a)| (a.order, a.scope)),
                };
            }
        }
        for stretch in &self.stretches {
            let ops =
                stretch.slots.iter().filter_map(|&spot| self.op_at(spot, version)).collect_vec();
            let only_fences = ops.iter().all(|op| matches!(op, Op::Fence { .. }));
            let outdone = |op: &Op| {
                ops.iter()
                    .any(|other| other != op && Strength::of_op(other).covers(Strength::of_op(op)))
            };
            let ops = if only_fences {
                ops.iter().filter(|op| !outdone(op)).unique().collect_vec()
            } else {
                ops.iter().collect()
            };
            // Each goes in right next to the event, so the nearest goes in last.
            let ops = if stretch.after { ops.into_iter().rev().collect() } else { ops };
            ops.into_iter().for_each(|op| insert_fence(&mut execution, stretch, op));
        }
        self.can_complete(&mut execution, &mut { PATIENCE })
    }

    /// Whether the pairs that are newly morally strong can be ordered so that the fault stays.
    fn can_complete(&self, execution: &mut Execution, patience: &mut u32) -> bool {
        let Some(left) = patience.checked_sub(1) else { return false };
        *patience = left;
        let mut relations = Relations::new(execution, self.model);
        relations.follow_causality();
        if relations.is_beyond_repair(&Axiom::ALL) || !self.is_still_faulty(&relations) {
            return false;
        }
        let fences = relations.unordered_fences().map(|(a, b)| (a, b, Edge::FenceSc));
        let open = fences
            .chain(relations.unordered_writes().map(|(a, b)| (a, b, Edge::Coherence)))
            .collect_vec();
        let Some(&(a, b, kind)) = open.first() else { return true };
        // An order that agrees with everything else in the execution can break no axiom.
        let flow = self.flow(&relations);
        let ancestors = flow.optional().inverse();
        let rank = |id: EventId| (ancestors.successors(id).count(), id);
        let free = open.iter().filter(|&&(a, b, _)| !(flow.contains(a, b) && flow.contains(b, a)));
        let directed = free
            .map(|&(a, b, kind)| if rank(a) < rank(b) { (a, b, kind) } else { (b, a, kind) })
            .collect_vec();
        let choices = if directed.is_empty() {
            vec![vec![(a, b, kind)], vec![(b, a, kind)]]
        } else {
            vec![directed]
        };
        choices.into_iter().any(|edges| {
            let mut execution = execution.clone();
            edges
                .into_iter()
                .for_each(|(from, to, kind)| _ = execution.graph.add_edge(from, to, kind));
            self.can_complete(&mut execution, patience)
        })
    }

    fn is_still_faulty(&self, relations: &Relations) -> bool {
        match self.failed.fault {
            Some(Fault::Race(a, b) | Fault::MixedSizeRace(a, b)) => {
                relations.races().contains(&(a.min(b), a.max(b)))
            }
            _ => self.last_writes().all(|write| {
                let is_own = |later| {
                    self.spinning().any(|read| relations.read_modify_write.contains(read, later))
                };
                relations.coherence.successors(write).all(is_own)
            }),
        }
    }

    fn spinning(&self) -> impl Iterator<Item = EventId> {
        let stuck =
            if let Some(Fault::Hang(stuck)) = &self.failed.fault { &stuck[..] } else { &[] };
        stuck
            .iter()
            .flat_map(
                |stuck| if let Waiting::Spin(reads) = &stuck.waiting { &reads[..] } else { &[] },
            )
            .copied()
    }

    /// The writes that the fault needs to be last.
    fn last_writes(&self) -> impl Iterator<Item = EventId> {
        let witness = &self.failed.witness;
        let polled = self.spinning().filter_map(|read| witness.execution.source_of(read));
        polled.chain(witness.final_writes.iter().copied())
    }

    /// What must come first if the execution is to be an interleaving with the same fault. Only a
    /// pair that this orders both ways can be at the heart of it.
    pub fn flow(&self, relations: &Relations) -> Relation {
        let graph = &relations.execution.graph;
        let overwritten = self.last_writes().flat_map(|last| {
            let others =
                relations.same_location.successors(last).filter(|&other| graph[other].is_write());
            others.map(move |other| (other, last))
        });
        let race = match self.failed.fault {
            Some(Fault::Race(a, b) | Fault::MixedSizeRace(a, b)) => vec![(a, b), (b, a)],
            _ => Vec::new(),
        };
        let demanded = Relation::new(graph.node_count(), overwritten.chain(race));
        (demanded
            | &relations.base_causality
            | &relations.reads_from
            | &relations.coherence
            | &relations.from_read)
            .closure()
    }

    /// Whether two events are of different threads within one scope.
    pub fn are_within(&self, scope: Scope, a: EventId, b: EventId) -> bool {
        let graph = &self.failed.witness.execution.graph;
        graph[a].site.zip(graph[b].site).is_some_and(|(a, b)| a.thread != b.thread)
            && graph[a].placement.common_scope(graph[b].placement) <= scope
    }
}

/// Whether an edge leads from one thing that a thread does to the next.
fn is_step(edge: Edge) -> bool {
    matches!(edge, Edge::ProgramOrder | Edge::Barrier | Edge::Issue | Edge::Completion)
}

fn insert_fence(execution: &mut Execution, &Stretch { beside, after, .. }: &Stretch, op: &Op) {
    let graph = &mut execution.graph;
    let plain = |action| Event::new(action, graph[beside].site, graph[beside].placement);
    let fence = match *op {
        Op::Fence { order, scope } => Event { order, scope, ..plain(Action::Fence) },
        Op::ProxyFence { proxy, space } => Event { proxy, ..plain(Action::ProxyFence(space)) },
        _ => return,
    };
    let fence = graph.add_node(fence);
    let steps = graph
        .edges_directed(beside, if after { Outgoing } else { Incoming })
        .filter(|edge| is_step(*edge.weight()));
    let inherited = steps.map(|edge| match after {
        true => (fence, edge.target(), *edge.weight()),
        false => (edge.source(), fence, *edge.weight()),
    });
    let own = if after {
        (beside, fence, Edge::ProgramOrder)
    } else {
        (fence, beside, Edge::ProgramOrder)
    };
    for (from, to, kind) in inherited.chain([own]).collect_vec() {
        graph.add_edge(from, to, kind);
    }
}
