//! Brute force over `model`: the oracle that the search is held to.
//!
//! It takes one path through each thread, gives each read every source, and directs every pair of
//! `fence.sc` and of writes that must be ordered. Coherence is the least order that follows
//! causality and those directions, since more edges only remove behaviours. Its one shortcut is
//! that a graph which breaks an axiom stays broken as edges are added. A spin loop has at most one
//! failed turn before its last. It shares no code with the search.

mod barriers;
mod candidate;
mod path;
mod region;

use itertools::Itertools;

use self::candidate::{Candidate, Values};
use self::path::End;
use super::Behaviour;
use crate::model::{Axiom, Edge, EventId, Execution, Model, Relation, Relations};
use crate::program::Program;

/// Why brute force has no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the test is too large for brute force")]
    TooLarge,
    #[error("brute force does not handle {0}")]
    Unsupported(&'static str),
}

impl Refusal {
    const NO_SPIN: Refusal = Refusal::Unsupported("a loop with effects");
}

/// An enumerator of every execution of a small program.
#[derive(Clone, Debug)]
pub struct BruteForce {
    pub model: Model,
    /// Leave one out to see what it forbids.
    pub axioms: Vec<Axiom>,
    /// The most graphs to look at.
    pub limit: u64,
}

impl BruteForce {
    pub fn new(model: Model) -> Self {
        BruteForce { model, axioms: Axiom::ALL.to_vec(), limit: 10_000_000 }
    }

    pub fn behaviour(&self, program: &Program) -> Result<Behaviour, Refusal> {
        if program.launches.len() > 1 {
            return Err(Refusal::Unsupported("several launches"));
        }
        let paths: Vec<_> =
            program.thread_ids().map(|id| path::paths(program, id, self.model)).try_collect()?;
        let mut run = Run { rules: self, graphs: 0, found: Behaviour::default() };
        for paths in paths.iter().map(|paths| paths.iter()).multi_cartesian_product() {
            run.count()?;
            let candidate = Candidate::new(program, &paths);
            for links in barriers::links(program, &paths)? {
                run.extend(&candidate, &mut candidate.execution(&links))?;
            }
        }
        if let Some(filter) = &program.filter {
            run.found.outcomes.retain(|outcome| filter.holds(outcome));
        }
        Ok(run.found)
    }
}

struct Run<'a> {
    rules: &'a BruteForce,
    graphs: u64,
    found: Behaviour,
}

impl Run<'_> {
    fn count(&mut self) -> Result<(), Refusal> {
        self.graphs += 1;
        (self.graphs <= self.rules.limit).then_some(()).ok_or(Refusal::TooLarge)
    }

    /// Chooses the next source or, when every read has one, the next direction between fences.
    fn extend(&mut self, candidate: &Candidate, execution: &mut Execution) -> Result<(), Refusal> {
        self.count()?;
        let Some(values) = candidate.values(execution) else {
            return Ok(());
        };
        let mut relations = Relations::new(execution, self.rules.model);
        let graph = &execution.graph;
        if self.rules.axioms.contains(&Axiom::Coherence) {
            relations.follow_causality();
        }
        if relations.is_beyond_repair(&self.rules.axioms) {
            return Ok(());
        }
        let lacks_source = |&id: &EventId| graph[id].is_read() && execution.source_of(id).is_none();
        let fences = relations.unordered_fences().next();
        let choices = if let Some(read) = graph.node_indices().find(lacks_source) {
            let writes =
                relations.same_location.successors(read).filter(|&id| graph[id].is_write());
            writes.map(|write| (write, read, Edge::ReadsFrom)).collect()
        } else if let Some((a, b)) = fences {
            vec![(a, b, Edge::FenceSc), (b, a, Edge::FenceSc)]
        } else {
            return self.order_writes(candidate, &relations, &values);
        };
        for (from, to, kind) in choices {
            let edge = execution.graph.add_edge(from, to, kind);
            self.extend(candidate, execution)?;
            execution.graph.remove_edge(edge);
        }
        Ok(())
    }

    fn order_writes(
        &mut self,
        candidate: &Candidate,
        relations: &Relations,
        values: &Values,
    ) -> Result<(), Refusal> {
        let graph = &relations.execution.graph;
        let Some((a, b)) = relations.unordered_writes().next() else {
            let mut asking = self.rules.axioms.iter().filter(|axiom| axiom.demands_edges());
            if asking.any(|&axiom| relations.violation_of(axiom).is_some()) {
                return Ok(());
            }
            return self.record(candidate, relations, values);
        };
        for pair in [(a, b), (b, a)] {
            self.count()?;
            let mut directed = relations.clone();
            directed.extend_coherence(&Relation::new(graph.node_count(), [pair]));
            if !directed.is_beyond_repair(&self.rules.axioms) {
                self.order_writes(candidate, &directed, values)?;
            }
        }
        Ok(())
    }

    fn record(
        &mut self,
        candidate: &Candidate,
        relations: &Relations,
        values: &Values,
    ) -> Result<(), Refusal> {
        if candidate.ends().contains(&End::Astray) {
            return Err(Refusal::Unsupported("an access outside the variables"));
        }
        if !candidate.only_spins(values) {
            return Err(Refusal::NO_SPIN);
        }
        self.found.races |= relations.races().next().is_some();
        if candidate.ends().all(|end| end == End::Exited) {
            self.found.outcomes.extend(candidate.outcomes(relations, values));
        } else {
            self.found.hangs |= candidate.spins_for_ever(relations);
        }
        Ok(())
    }
}
