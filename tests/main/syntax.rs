//! Reading and printing litmus tests headed `PTX`.

use std::path::{Path, PathBuf};

use warpfence::program::{Memory, Origin, Program, Span, Variable};
use warpfence::syntax::{self, Options};

fn parse(text: &str) -> Program {
    syntax::parse("test.litmus", text, &Options::default())
        .unwrap_or_else(|failure| panic!("{:?}\n{text}", failure.error))
}

/// What printing is meant to keep.
fn essence(mut program: Program) -> Program {
    program.sources.clear();
    program.waivers.clear();
    for instruction in program.bodies.iter_mut().flat_map(|body| &mut body.code) {
        instruction.origin = Origin::default();
    }
    let mut memory = Memory::default();
    for variable in program.memory.variables() {
        memory.declare(Variable { span: Span::default(), ..variable.clone() }).unwrap();
    }
    if let Some(condition) = &mut program.condition {
        (condition.text, condition.span) = Default::default();
    }
    Program { memory, ..program }
}

fn assert_survives_printing(text: &str) {
    let program = parse(text);
    let printed = syntax::print(&program);
    assert_eq!(essence(parse(&printed)), essence(program), "{text}\n{printed}");
}

const EVERY_SPELLING: &str = include_str!("../fixtures/spellings.litmus");

#[test]
fn every_spelling_survives_printing() {
    assert_survives_printing(EVERY_SPELLING);
}

fn litmus_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all = entries.flat_map(|path| if path.is_dir() { litmus_files(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|extension| extension == "litmus")).collect()
}

#[test]
#[ignore = "needs WARPFENCE_SHARED"]
fn every_shared_test_survives_printing() {
    let suites = PathBuf::from(std::env::var("WARPFENCE_SHARED").unwrap()).join("suites");
    let read = |path| std::fs::read_to_string(path).unwrap();
    let mut texts: Vec<_> = litmus_files(&suites.join("dartagnan")).into_iter().map(read).collect();
    for suite in ["drawn.jsonl", "h100-observed.jsonl"] {
        for line in read(suites.join(suite)).lines() {
            let test: serde_json::Value = serde_json::from_str(line).unwrap();
            texts.push(test["litmus"].as_str().unwrap().into());
        }
    }
    assert_eq!(texts.len(), 334 + 400 + 424);
    for text in texts {
        assert_survives_printing(&text);
    }
}
