//! The axioms of ISA 8.10. Each gives the cycle that breaks it.

use itertools::Itertools;

use super::{Edge, EventId, Model, Relation, Relations};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Axiom {
    Causality,
    Coherence,
    FenceSc,
    Atomicity,
    NoThinAir,
    ScPerLocation,
    /// Not PTX: the one further axiom of the `sc` model.
    Interleaving,
}

impl Axiom {
    pub const ALL: [Axiom; 7] = [
        Axiom::Causality,
        Axiom::Coherence,
        Axiom::FenceSc,
        Axiom::Atomicity,
        Axiom::NoThinAir,
        Axiom::ScPerLocation,
        Axiom::Interleaving,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Axiom::Causality => "Causality",
            Axiom::Coherence => "Coherence",
            Axiom::FenceSc => "Fence-SC",
            Axiom::Atomicity => "Atomicity",
            Axiom::NoThinAir => "No Thin Air",
            Axiom::ScPerLocation => "Sequential Consistency Per Location",
            Axiom::Interleaving => "Interleaving",
        }
    }

    /// The section of the PTX ISA.
    pub fn section(self) -> Option<&'static str> {
        match self {
            Axiom::Coherence => Some("8.10.1"),
            Axiom::FenceSc => Some("8.10.2"),
            Axiom::Atomicity => Some("8.10.3"),
            Axiom::NoThinAir => Some("8.10.4"),
            Axiom::ScPerLocation => Some("8.10.5"),
            Axiom::Causality => Some("8.10.6"),
            Axiom::Interleaving => None,
        }
    }
}

/// The relation that leads from one event of a cycle to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    ProgramOrder,
    ReadsFrom,
    Coherence,
    FromRead,
    Dependency,
    BaseCausality,
    Causality,
    FenceSc,
    /// Back from the write of an atomic to its read.
    SameAtomic,
    /// The two must be ordered, and the execution leaves them unordered.
    Unordered,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub axiom: Axiom,
    /// Each event, with the step to the next; the last step leads back to the first event.
    pub cycle: Vec<(EventId, Step)>,
}

type Cycle = Vec<(EventId, Step)>;

impl Relations<'_> {
    /// The first axiom that the execution breaks; `None` if the model allows it.
    pub fn violation(&self) -> Option<Violation> {
        Axiom::ALL.into_iter().find_map(|axiom| self.violation_of(axiom))
    }

    pub fn violation_of(&self, axiom: Axiom) -> Option<Violation> {
        let cycle = match axiom {
            Axiom::Causality => self.causality_axiom(),
            Axiom::Coherence => self.coherence_axiom(),
            Axiom::FenceSc => self.fence_sc_axiom(),
            Axiom::Atomicity => self.atomicity_axiom(),
            Axiom::NoThinAir => self.no_thin_air_axiom(),
            Axiom::ScPerLocation => self.sc_per_location_axiom(),
            Axiom::Interleaving => self.interleaving_axiom(),
        };
        cycle.map(|cycle| Violation { axiom, cycle })
    }

    /// The pairs that coherence and atomicity bind: under `sc`, every pair at a location.
    pub fn bound(&self) -> &Relation {
        match self.model {
            Model::Sc => &self.same_location,
            _ => &self.morally_strong,
        }
    }

    /// A read takes its value neither from a write that it precedes, nor from one that a write
    /// before it has replaced.
    fn causality_axiom(&self) -> Option<Cycle> {
        self.causality.pairs().find_map(|(a, b)| {
            let back = [(&self.reads_from, Step::ReadsFrom), (&self.from_read, Step::FromRead)];
            let (_, step) = back.into_iter().find(|(relation, _)| relation.contains(b, a))?;
            Some(vec![(a, Step::Causality), (b, step)])
        })
    }

    /// Coherence is a partial order that follows causality and orders morally strong writes.
    fn coherence_axiom(&self) -> Option<Cycle> {
        let graph = &self.execution.graph;
        let writes = |&(a, b): &(EventId, EventId)| graph[a].is_write() && graph[b].is_write();
        let ordered = |a, b| self.coherence.contains(a, b);
        let against = self.causality.pairs().filter(writes).find(|&(a, b)| !ordered(a, b));
        if let Some((a, b)) = against {
            let back = if ordered(b, a) { Step::Coherence } else { Step::Unordered };
            return Some(vec![(a, Step::Causality), (b, back)]);
        }
        let open =
            self.bound().pairs().filter(writes).find(|&(a, b)| !ordered(a, b) && !ordered(b, a));
        open.map(|(a, b)| vec![(a, Step::Unordered), (b, Step::Unordered)])
            .or_else(|| cycle_in(&[(&self.execution.relation(Edge::Coherence), Step::Coherence)]))
    }

    /// The fence order covers morally strong `fence.sc`, and does not oppose base causality.
    fn fence_sc_axiom(&self) -> Option<Cycle> {
        let graph = &self.execution.graph;
        let given = self.execution.relation(Edge::FenceSc);
        if let Some((a, b)) = given.pairs().find(|&(a, b)| self.base_causality.contains(b, a)) {
            return Some(vec![(a, Step::FenceSc), (b, Step::BaseCausality)]);
        }
        let ordered = |a, b| self.base_causality.contains(a, b);
        let mut fences = self
            .morally_strong
            .pairs()
            .filter(|&(a, b)| graph[a].is_sc_fence() && graph[b].is_sc_fence());
        let (a, b) = fences.find(|&(a, b)| !ordered(a, b) && !ordered(b, a))?;
        Some(vec![(a, Step::Unordered), (b, Step::Unordered)])
    }

    /// No morally strong write comes between an atomic's source and its own write.
    fn atomicity_axiom(&self) -> Option<Cycle> {
        self.read_modify_write.pairs().find_map(|(read, write)| {
            let between = self.from_read.successors(read).find(|&other| {
                self.bound().contains(other, write) && self.coherence.contains(other, write)
            })?;
            Some(vec![
                (read, Step::FromRead),
                (between, Step::Coherence),
                (write, Step::SameAtomic),
            ])
        })
    }

    /// No value justifies itself.
    fn no_thin_air_axiom(&self) -> Option<Cycle> {
        let dependency = self.execution.relation(Edge::Dependency);
        cycle_in(&[(&self.reads_from, Step::ReadsFrom), (&dependency, Step::Dependency)])
    }

    /// Morally strong accesses to one location can be interleaved.
    fn sc_per_location_axiom(&self) -> Option<Cycle> {
        if !self.model.has_sc_per_location() {
            return None;
        }
        let strong =
            |relation: &Relation| relation.clone() & &self.morally_strong & &self.same_location;
        cycle_in(&[
            (&strong(&self.program_order), Step::ProgramOrder),
            (&strong(&self.reads_from), Step::ReadsFrom),
            (&strong(&self.coherence), Step::Coherence),
            (&strong(&self.from_read), Step::FromRead),
        ])
    }

    /// All events can be interleaved.
    fn interleaving_axiom(&self) -> Option<Cycle> {
        if self.model != Model::Sc {
            return None;
        }
        cycle_in(&[
            (&self.program_order, Step::ProgramOrder),
            (&self.reads_from, Step::ReadsFrom),
            (&self.coherence, Step::Coherence),
            (&self.from_read, Step::FromRead),
            (&self.base_causality, Step::BaseCausality),
            (&self.execution.relation(Edge::Rendezvous), Step::BaseCausality),
        ])
    }
}

/// A shortest cycle in the union of some relations.
fn cycle_in(parts: &[(&Relation, Step)]) -> Option<Cycle> {
    let ((first, _), rest) = parts.split_first()?;
    let union = rest.iter().fold((*first).clone(), |all, (part, _)| all | part);
    let steps = union.cycle()?.into_iter().tuple_windows().map(|(a, b)| {
        let (_, step) = parts.iter().find(|(part, _)| part.contains(a, b))?;
        Some((a, *step))
    });
    steps.collect()
}
