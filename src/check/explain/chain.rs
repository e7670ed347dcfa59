//! The chain that forbids an execution, one primitive step at a time.

use itertools::{Itertools, iproduct};

use super::sketch::Sketch;
use super::{ArrowKind, Explanation, sentence};
use crate::check::scene::Scene;
use crate::model::{Action, Axiom, Edge, EventId, Model, Relations, Step, Violation};
use crate::program::Program;
use crate::search::Witness;

struct Chain<'a> {
    scene: Scene<'a>,
    relations: Relations<'a>,
    sketch: Sketch<'a>,
    steps: Vec<String>,
}

/// Says how a candidate execution breaks an axiom. The title is left empty.
pub(super) fn explain(
    program: &Program,
    candidate: &Witness,
    violation: &Violation,
    model: Model,
) -> Explanation {
    let scene = Scene { program, execution: &candidate.execution };
    let mut chain = Chain {
        scene,
        relations: Relations::new(scene.execution, model),
        sketch: Sketch::new(scene),
        steps: vec![format!("suppose it ended with {}", program.show_outcome(&candidate.outcome))],
    };
    for (&(from, step), &(to, _)) in violation.cycle.iter().circular_tuple_windows() {
        chain.follow(from, to, step);
    }
    let axiom = violation.axiom;
    chain.steps.push(match axiom.section() {
        Some(section) => {
            format!("that breaks the {} axiom (PTX ISA {section}): {}", axiom.name(), rule(axiom))
        }
        None => format!("the model `sc` forbids that: {}", rule(axiom)),
    });
    if chain.steps.iter().any(|step| step.ends_with(FENCE_ORDER)) {
        chain
            .steps
            .push("every other order of those fences was searched too, and is ruled out".into());
    }
    Explanation {
        steps: chain.steps.iter().map(|step| sentence(step)).collect(),
        diagram: chain.sketch.finish(model),
        ..Explanation::default()
    }
}

fn rule(axiom: Axiom) -> &'static str {
    match axiom {
        Axiom::Causality => {
            "a read neither misses a write that causally precedes it, nor sees one that follows it"
        }
        Axiom::Coherence => "writes to one location take effect in an order that follows causality",
        Axiom::FenceSc => "sequentially consistent fences have an order that follows causality",
        Axiom::Atomicity => "no write that is in scope comes between the two halves of an atomic",
        Axiom::NoThinAir => "no value is its own cause",
        Axiom::ScPerLocation => "accesses to one location that are in scope can be interleaved",
        Axiom::Interleaving => "no interleaving has such a cycle",
    }
}

impl Chain<'_> {
    fn say(&mut self, from: EventId, to: EventId, kind: ArrowKind, why: &str) {
        let [subject, object] = [from, to].map(|id| self.scene.name_with_value(id));
        self.steps.push(format!("{subject} {} {object}{why}", kind.label()));
        self.sketch.arrow(from, to, kind);
    }

    fn follow(&mut self, from: EventId, to: EventId, step: Step) {
        match step {
            Step::ProgramOrder => self.say(from, to, ArrowKind::Before, " in program order"),
            Step::ReadsFrom => self.say(from, to, ArrowKind::ReadsFrom, ""),
            Step::Coherence => self.say(from, to, ArrowKind::Overwritten, ""),
            Step::FromRead => self.say(from, to, ArrowKind::Misses, ""),
            Step::Dependency => self.say(from, to, ArrowKind::Feeds, ", through a dependency"),
            Step::FenceSc => self.say(from, to, ArrowKind::Synchronizes, FENCE_ORDER),
            Step::Unordered => self.say(from, to, ArrowKind::Unordered, ""),
            Step::SameAtomic => {
                let [write, read] = [from, to].map(|id| self.scene.name_with_value(id));
                self.steps.push(format!("{write} and {read} are one atomic"));
            }
            Step::BaseCausality => self.base_causality(from, to),
            Step::Causality => self.causality(from, to),
        }
    }

    fn causality(&mut self, from: EventId, to: EventId) {
        let Relations { proxy_preserved, observation, .. } = &self.relations;
        let leads_on = |&start: &EventId| {
            proxy_preserved.contains(start, to)
                || self.scene.event(start).steps_before(self.scene.event(to))
        };
        let start = std::iter::once(from).chain(observation.successors(from)).find(leads_on);
        let start = start.unwrap_or(from);
        if start != from {
            self.say(from, start, ArrowKind::ReadsFrom, ", which observes it");
        }
        self.base_causality(start, to);
    }

    fn base_causality(&mut self, from: EventId, to: EventId) {
        let Relations { program_order, synchronizes_with, execution, .. } = &self.relations;
        let copies = execution.relation(Edge::Issue) | &execution.relation(Edge::Completion);
        let Some(path) = (copies | program_order | synchronizes_with).path(from, to) else {
            return self.say(from, to, ArrowKind::Before, ", as the warp runs in lockstep");
        };
        for (a, b) in path.into_iter().tuple_windows() {
            let (first, second) = (self.scene.event(a), self.scene.event(b));
            if [first, second].iter().any(|event| event.action == Action::Barrier) {
                self.say(a, b, ArrowKind::Before, "");
            } else if self.relations.program_order.contains(a, b) {
                self.follow(a, b, Step::ProgramOrder);
            } else if self.relations.synchronizes_with.contains(a, b) {
                self.synchronizes(a, b);
            } else {
                self.say(a, b, ArrowKind::Before, "");
            }
        }
    }

    fn synchronizes(&mut self, head: EventId, tail: EventId) {
        let Relations { release_pattern, acquire_pattern, observation, .. } = &self.relations;
        let reads = acquire_pattern.pairs().filter(|&(_, end)| end == tail).map(|(read, _)| read);
        let flag = iproduct!(release_pattern.successors(head), reads.collect_vec())
            .find(|&(write, read)| observation.contains(write, read));
        let why = match flag {
            Some(flag) if flag == (head, tail) => ": an acquire observes a release".into(),
            Some((write, read)) => {
                self.sketch.arrow(write, read, ArrowKind::ReadsFrom);
                let (read, write) = (self.scene.name_with_value(read), self.scene.name(write));
                format!(", because {read} observes {write}")
            }
            None if self.scene.event(head).is_sc_fence() => FENCE_ORDER.into(),
            None => String::new(),
        };
        self.say(head, tail, ArrowKind::Synchronizes, &why);
    }
}

const FENCE_ORDER: &str = ", if it is the earlier of these two sequentially consistent fences";
