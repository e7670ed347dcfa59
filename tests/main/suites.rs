//! The conformance suites, whose answers come from other checkers and from a card.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use warpfence::model::Model;
use warpfence::program::{FindingKind, Program, Quantifier};
use warpfence::search::{Exploration, Options, explore};

use crate::explored::{has, parse};
use crate::shared;

/// Both with and without a listing, which take different routes.
fn explore_both_ways(program: &Program, model: Model) -> [Exploration; 2] {
    [true, false].map(|outcomes| {
        explore(program, &Options { model, outcomes, ..Options::default() }).unwrap()
    })
}

fn dartagnan(table: &str, model: Model, rows: usize, verdict: fn(&Program, &Exploration) -> bool) {
    let folder = shared("suites/dartagnan");
    let table = fs::read_to_string(folder.join(table)).unwrap();
    let rows_of = || table.lines().filter_map(|line| line.rsplit_once(','));
    let mut wrong = Vec::new();
    for (file, expected) in rows_of() {
        let program = parse(&fs::read_to_string(folder.join(file)).unwrap());
        for result in explore_both_ways(&program, model) {
            if !result.is_complete() || verdict(&program, &result) != (expected == "1") {
                wrong.push((file, result.cut));
            }
        }
    }
    assert_eq!((rows_of().count(), wrong), (rows, vec![]));
}

fn claim_holds(program: &Program, result: &Exploration) -> bool {
    result.witness.is_some()
        == (program.condition.as_ref().unwrap().quantifier == Quantifier::Exists)
}

fn never_hangs(_: &Program, result: &Exploration) -> bool {
    !has(result, FindingKind::Hang)
}

#[test]
#[ignore = "needs the shared suites"]
fn dartagnan_conditions_agree() {
    dartagnan("PTXv7_5-expected.csv", Model::Ptx75, 264, claim_holds);
    dartagnan("PTXv6_0-expected.csv", Model::Ptx60, 135, claim_holds);
}

#[test]
#[ignore = "needs the shared suites"]
fn dartagnan_liveness_agrees() {
    dartagnan("PTXv7_5-Liveness-expected.csv", Model::Ptx75, 91, never_hangs);
    dartagnan("PTXv6_0-Liveness-expected.csv", Model::Ptx60, 91, never_hangs);
}

fn cases(file: &str) -> Vec<(Value, Program)> {
    let text = fs::read_to_string(shared(file)).unwrap();
    let cases = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    cases.map(|case| (case.clone(), parse(case["litmus"].as_str().unwrap()))).collect()
}

#[test]
#[ignore = "needs the shared suites"]
fn drawn_tests_have_the_listed_states_and_races() {
    let cases = cases("suites/drawn.jsonl");
    assert_eq!(cases.len(), 400);
    for (case, program) in cases {
        let column = |name: &Value| {
            program.observed.iter().position(|observed| *name == observed.name).unwrap()
        };
        let columns: Vec<usize> =
            case["variables"].as_array().unwrap().iter().map(column).collect();
        let [listed, decided] = explore_both_ways(&program, Model::Ptx);
        let states: BTreeSet<Vec<i64>> = listed
            .outcomes
            .iter()
            .map(|row| columns.iter().map(|&column| row[column] as i64).collect())
            .collect();
        let expected: BTreeSet<Vec<i64>> = serde_json::from_value(case["states"].clone()).unwrap();
        assert_eq!(states, expected, "{}", case["litmus"].as_str().unwrap());
        for result in [&listed, &decided] {
            assert!(result.is_complete());
            assert_eq!(has(result, FindingKind::Race), case["race"], "{}", program.name);
        }
        assert_eq!(listed.witness.is_some(), decided.witness.is_some(), "{}", program.name);
    }
}

#[test]
#[ignore = "needs the shared suites"]
fn outcomes_tried_on_the_card_are_allowed_as_listed() {
    let cases = cases("suites/h100-observed.jsonl");
    assert_eq!(cases.len(), 424);
    for (case, program) in cases {
        for result in explore_both_ways(&program, Model::Ptx) {
            assert_eq!(result.witness.is_some(), case["allowed"], "{}", program.name);
        }
    }
}
