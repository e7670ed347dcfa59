//! Brute force against answers that were worked out apart from it, and each axiom's own test.

use std::collections::BTreeSet;

use warpfence::model::{Action, Axiom, Edge, Event, Execution, Model, Relations};
use warpfence::program::{Order, Placement, Program, Scope, Site, ThreadId};
use warpfence::strategy::BruteForce;
use warpfence::syntax;

fn parse(text: &str) -> Program {
    syntax::parse("test.litmus", text, &Default::default()).unwrap()
}

/// A test with a CTA for each thread, whose instructions are separated by `;`.
fn litmus(threads: &[&str], condition: &str) -> Program {
    let columns: Vec<Vec<&str>> = threads.iter().map(|code| code.split(';').collect()).collect();
    let heads: Vec<_> = (0..threads.len()).map(|i| format!("P{i}@cta {i},gpu 0")).collect();
    let mut text = format!("PTX test\n{{ x=0; y=0; }}\n{} ;\n", heads.join(" | "));
    for row in 0..columns.iter().map(Vec::len).max().unwrap() {
        let cells: Vec<_> = columns.iter().map(|column| *column.get(row).unwrap_or(&"")).collect();
        text += &format!("{} ;\n", cells.join(" | "));
    }
    parse(&format!("{text}exists ({condition})\n"))
}

fn allows(oracle: &BruteForce, program: &Program) -> bool {
    oracle.behaviour(program).unwrap().witnesses(program)
}

fn assert_needed(axiom: Axiom, model: Model, program: &Program) {
    let mut oracle = BruteForce::new(model);
    assert!(!allows(&oracle, program), "allowed with every axiom");
    oracle.axioms.retain(|&other| other != axiom);
    assert!(allows(&oracle, program), "forbidden without {axiom:?} too");
}

#[test]
fn causality_forbids_stale_data() {
    let threads = ["st.weak x, 1; st.release.gpu y, 1", "ld.acquire.gpu r0, y; ld.weak r1, x"];
    assert_needed(Axiom::Causality, Model::Ptx, &litmus(&threads, "P1:r0 == 1 /\\ P1:r1 == 0"));
}

#[test]
fn coherence_makes_the_later_write_final() {
    let threads = ["st.weak x, 1; st.release.gpu y, 1", "ld.acquire.gpu r0, y; st.weak x, 2"];
    assert_needed(Axiom::Coherence, Model::Ptx, &litmus(&threads, "P1:r0 == 1 /\\ x == 1"));
}

#[test]
fn atomicity_forbids_a_lost_update() {
    let threads = ["atom.relaxed.gpu.add r0, x, 1"; 2];
    assert_needed(Axiom::Atomicity, Model::Ptx, &litmus(&threads, "x == 1"));
}

#[test]
fn no_thin_air_forbids_stores_that_enable_each_other() {
    let threads = [
        "ld.weak r0, x; beq r0, 0, LC0; st.weak y, 1; LC0:",
        "ld.weak r0, y; beq r0, 0, LC1; st.weak x, 1; LC1:",
    ];
    assert_needed(Axiom::NoThinAir, Model::Ptx, &litmus(&threads, "P0:r0 == 1"));
}

#[test]
fn sc_per_location_forbids_a_cycle_through_mixed_scopes() {
    let program = parse(
        "PTX test
        { x=0; }
        P0@cta 0,gpu 0        | P1@cta 1,gpu 0      | P2@cta 0,gpu 0       ;
        st.weak x, 1          | st.weak x, 3        | ld.relaxed.gpu r0, x ;
        st.relaxed.cta x, 2   | st.relaxed.gpu x, 4 | ld.relaxed.cta r1, x ;
        ld.relaxed.gpu r0, x  |                     |                      ;
        exists (P0:r0 == 3 /\\ P2:r0 == 4 /\\ P2:r1 == 1)",
    );
    assert_needed(Axiom::ScPerLocation, Model::Ptx, &program);
}

#[test]
fn interleaving_forbids_store_buffering() {
    let threads = ["st.weak x, 1; ld.weak r0, y", "st.weak y, 1; ld.weak r0, x"];
    assert_needed(Axiom::Interleaving, Model::Sc, &litmus(&threads, "P0:r0 == 0 /\\ P1:r0 == 0"));
}

/// It changes no outcome, so only a graph can show it.
#[test]
fn fence_sc_forbids_an_order_against_causality() {
    let broken = |backwards: bool| {
        let mut execution = Execution::default();
        let [first, second] = [0, 1].map(|pc| {
            let site = Site { thread: ThreadId(0), pc };
            let fence = Event::new(Action::Fence, Some(site), Placement::default());
            execution.graph.add_node(Event { order: Order::Sc, scope: Scope::Gpu, ..fence })
        });
        execution.graph.add_edge(first, second, Edge::ProgramOrder);
        let (from, to) = if backwards { (second, first) } else { (first, second) };
        execution.graph.add_edge(from, to, Edge::FenceSc);
        let relations = Relations::new(&execution, Model::Ptx);
        Axiom::ALL
            .into_iter()
            .filter(|&axiom| relations.violation_of(axiom).is_some())
            .collect::<Vec<_>>()
    };
    assert_eq!(broken(false), []);
    assert_eq!(broken(true), [Axiom::FenceSc]);
}

#[test]
fn a_control_dependency_ends_at_the_rejoin_unless_a_loop_or_a_register_carries_it() {
    let reader = "ld.relaxed.gpu r0, y; st.relaxed.gpu x, r0";
    let allowed = |model, middle: &str, stored: &str| {
        let code = format!(
            "ld r1, 1; ld.relaxed.gpu r0, x; bne r0, 0, LC0; {middle}; LC0:; st.relaxed.gpu y, {stored}"
        );
        allows(&BruteForce::new(model), &litmus(&[&code, reader], "P0:r0 == 1"))
    };
    assert!(allowed(Model::Ptx, "ld r1, 2", "1"));
    assert!(!allowed(Model::Ptx75, "ld r1, 2", "1"));
    assert!(!allowed(Model::Ptx, "ld r1, 2", "r1"));
    assert!(!allowed(Model::Ptx, "LC1:; ld.relaxed.gpu r2, y; beq r2, 7, LC1", "1"));
}

#[test]
fn a_relaxed_cluster_arrive_publishes_what_a_fence_has_released() {
    let races = |fence: &str| {
        let meet = "barrier.cluster.arrive.relaxed; barrier.cluster.wait";
        let threads = format!("ld.weak r0, x; {fence}; {meet} // {meet}; st.weak x, 1");
        let program = crate::explored::columns("x=0;", &[0, 0], &threads, "exists (x == 1)");
        BruteForce::new(Model::Ptx).behaviour(&program).unwrap().races
    };
    assert!(races("fence.acq_rel.cta") && !races("fence.acq_rel.gpu"));
}

#[test]
fn a_spin_hangs_only_on_a_last_write() {
    let hangs = |writer| {
        let program = litmus(&[writer, "LC0:; ld.relaxed.gpu r0, x; beq r0, 0, LC0"], "x == 0");
        BruteForce::new(Model::Ptx).behaviour(&program).unwrap().hangs
    };
    assert!(!hangs("st.relaxed.gpu x, 1"));
    assert!(hangs("st.relaxed.gpu x, 1; st.relaxed.gpu x, 0"));
}

#[test]
#[ignore = "needs the shared suites"]
fn brute_force_gives_the_drawn_states() {
    #[derive(serde::Deserialize)]
    struct Drawn {
        name: String,
        litmus: String,
        race: bool,
        variables: Vec<String>,
        states: BTreeSet<Vec<u64>>,
    }
    let path = std::env::var("WARPFENCE_SHARED").unwrap() + "/suites/drawn.jsonl";
    let mut wrong = Vec::new();
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let drawn: Drawn = serde_json::from_str(line).unwrap();
        let program = parse(&drawn.litmus);
        let found = BruteForce::new(Model::Ptx).behaviour(&program).unwrap();
        let column = |name: &String| {
            program.observed.iter().position(|column| column.name == *name).unwrap()
        };
        let reordered =
            found.outcomes.iter().map(|o| drawn.variables.iter().map(|v| o[column(v)]).collect());
        if (reordered.collect::<BTreeSet<_>>(), found.races) != (drawn.states, drawn.race) {
            wrong.push(drawn.name);
        }
    }
    assert_eq!(wrong, [""; 0]);
}
