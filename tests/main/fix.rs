//! `fix`: what it finds, what it leaves alone, and that its edits mean what it searched.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use proptest::prelude::*;
use warpfence::check::{self, Verdict};
use warpfence::machine::{self, Profile};
use warpfence::program::Program;
use warpfence::repair::{self, Advice, Editor, Kind, Repair, Version};
use warpfence::strategy::{self, Behaviour, Feature, Shape};
use warpfence::{search, syntax};

use crate::command::{folder_of, run};
use crate::strategies::runner;

fn load(path: &str, text: &str) -> syntax::Parsed {
    syntax::load(path, text, &Default::default()).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn fix(path: &str, text: &str) -> Repair {
    let profile = Profile::h100();
    let options = check::Options { gpu: Some(&profile), ..Default::default() };
    repair::fix(&load(path, text), &Default::default(), &options).unwrap()
}

fn cycles(program: &Program) -> Option<u64> {
    let options = check::Options::default().machine(program);
    machine::cycles(program, &Profile::h100(), &options).ok().map(|cycles| cycles.median)
}

fn behaviour(program: &Program) -> Behaviour {
    Behaviour::from(&search::explore(program, &Default::default()).unwrap())
}

/// Message passing from block 0 to another block, with this after the data and after the flag.
pub fn message(block: u32, fence: &str) -> String {
    format!(
        "CUDA message
__device__ int data;
__device__ volatile int flag;

P0 @ block 0 {{
    data = 42;  // die Größe
    {fence}
    flag = 1;
}}

P1 @ block {block} {{
    while (flag == 0) {{}}
    {fence}
    int r0 = data;
}}

forall (P1:r0 == 42)
"
    )
}

/// Each faulty file under a folder has a fix that costs no more than the one written for it, or
/// is named in `beyond` and gets none.
fn assert_fixes(folder: &Path, beyond: &[&str]) {
    let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let mut wrong = Vec::new();
    let mut faulty = 0;
    for path in files.map(|entry| entry.unwrap().into_path()) {
        let Some((stem, _)) = path.to_str().unwrap().split_once("-bug") else { continue };
        let read =
            |path: &Path| (path.display().to_string(), std::fs::read_to_string(path).unwrap());
        let (name, text) = read(&path);
        let repair = fix(&name, &text);
        faulty += 1;
        if beyond.contains(&path.file_stem().unwrap().to_str().unwrap()) {
            wrong.extend(
                (!repair.choices.is_empty())
                    .then(|| format!("{name}: {:?}", repair.choices[0].edits)),
            );
            continue;
        }
        let Some(best) = repair.choices.first() else {
            wrong.push(format!("{name}: {:?}", repair.advice));
            continue;
        };
        let report = check::check(&load(&name, &best.text).program, &Default::default()).unwrap();
        assert!(report.verdict == Verdict::Passed && report.findings.is_empty(), "{}", best.text);
        // Its written fix also takes `volatile` off a declaration, which `fix` never edits.
        if name.ends_with("neighbour-bug-volatile.litmus") {
            continue;
        }
        let (name, text) =
            read(&PathBuf::from(format!("{stem}-ok")).with_extension(path.extension().unwrap()));
        let (ours, written) =
            (best.cycles.map(|cycles| cycles.median), cycles(load(&name, &text).compiled()));
        wrong.extend(
            (ours > written).then(|| format!("{}: {ours:?} against {written:?}", path.display())),
        );
    }
    assert!(faulty > 10 && wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_catalogue_gets_fixes_no_dearer_than_the_written_ones() {
    assert_fixes(&Path::new(env!("CARGO_MANIFEST_DIR")).join("litmus"), &["treiber-aba-bug"]);
}

#[test]
#[ignore = "needs the shared suites and nvcc"]
fn the_kernels_get_fixes_no_dearer_than_the_written_ones() {
    let folder = Path::new(&std::env::var("WARPFENCE_SHARED").unwrap()).join("suites/kernels");
    assert_fixes(
        &folder,
        &[
            "gridbar-reset-bug",
            "ll-line-bug",
            "lookback-bug",
            "mbar-parity-bug",
            "optimiser-bug",
            "tail-barrier-bug",
            "warp-volatile-bug",
        ],
    );
}

#[test]
fn system_fences_within_a_block_come_down_to_block_scope() {
    let repair = fix("mp.litmus", &message(0, "__threadfence_system();"));
    let best = &repair.choices[0];
    assert_eq!(repair.advice, Advice::Weaken);
    assert!(!best.text.contains("system") && !best.text.contains("scope_device"), "{}", best.text);
    assert!(best.cycles.unwrap().median * 2 < repair.before.unwrap().median);
}

#[test]
fn system_fences_across_blocks_come_down_to_a_release_and_an_acquire() {
    let text = &fix("mp.litmus", &message(1, "__threadfence_system();")).choices[0].text;
    assert!(!text.contains("system") && text.contains("memory_order_acquire"), "{text}");
    assert!(text.contains("    data = 42;  // die Größe\n"), "{text}");
}

#[test]
fn nothing_is_weakened_where_nothing_is_stated() {
    let text = message(1, "__threadfence_system();").replace("forall (P1:r0 == 42)", "");
    assert_eq!(fix("mp.litmus", &text).advice, Advice::Unstated);
    let faulty = text.replacen("__threadfence_system();", "", 1);
    assert!(fix("mp.litmus", &faulty).choices[0].text.contains("__threadfence_system();"));
}

#[test]
fn nothing_is_weakened_on_a_search_that_was_cut_short() {
    let text = "CUDA endless\n__device__ volatile int x;\nP0 @ block 0 { while (x >= 0) { x = x + 1; __threadfence_system(); } }\nP1 @ block 1 { int r0 = x; }\nforall (P1:r0 >= 0 || x < 0)\n";
    let folder = folder_of(&[("endless.litmus", text)]);
    let result =
        run(&folder, &["fix", "--write", "endless.litmus", "--timeout", "0.3", "--gpu", "none"]);
    assert_eq!(result.status, 3, "{result:?}");
    assert_eq!(std::fs::read_to_string(folder.path().join("endless.litmus")).unwrap(), text);
}

#[test]
fn a_logic_error_gets_no_fix() {
    let folder =
        folder_of(&[("mp.litmus", message(1, "__threadfence();").replace("== 42", "== 43"))]);
    let result = run(&folder, &["fix", "--write", "mp.litmus"]);
    assert!(result.status == 1 && result.stdout.contains("no fix of this kind"), "{result:?}");
}

#[test]
fn write_keeps_the_marks_and_line_ends_of_the_file() {
    let clean = message(1, "");
    let saved =
        |text: &str| format!("\u{feff}{}", text.replace("    ", "\t").replace('\n', "\r\n"));
    let folder = folder_of(&[("mp.litmus", saved(&clean))]);
    assert_eq!(run(&folder, &["fix", "mp.litmus"]).status, 1);
    assert_eq!(run(&folder, &["fix", "--write", "mp.litmus"]).status, 0);
    let written = std::fs::read_to_string(folder.path().join("mp.litmus")).unwrap();
    assert_eq!(written, saved(&fix("mp.litmus", &clean).choices[0].text));
    assert_eq!(run(&folder, &["check", "mp.litmus"]).status, 0);
    assert_eq!(run(&folder, &["fix", "mp.litmus", "--format", "json"]).json()[0]["advice"], "keep");
}

#[test]
fn an_edit_means_the_same_as_text_and_as_instructions() {
    let shape =
        Shape { threads: 2..=3, accesses: 3..=5, ..Shape::default() }.without(&[Feature::Twins]);
    let programs = (strategy::litmus(shape), any::<bool>()).prop_map(|(test, cuda)| {
        load("test.litmus", &test.in_cuda().filter(|_| cuda).unwrap_or(test.to_string())).program
    });
    let variations = programs.prop_flat_map(|program| strategy::variations(&program));
    let result = runner(300).run(&variations, |variation| {
        let reparsed = load("test.litmus", &variation.text()).program;
        prop_assert_eq!(
            behaviour(&variation.program()),
            behaviour(&reparsed),
            "{}",
            variation.text()
        );
        Ok(())
    });
    result.unwrap();
}

/// Every version that could differ in its verdict: across blocks, no fence at a thread's start
/// and no access of block scope orders anything.
fn every_version(editor: &Editor) -> Vec<Version> {
    const FIRST_ROW: u32 = 4;
    let settings = editor.knobs().iter().map(|knob| {
        let idle = knob.kind == Kind::Placement || knob.is_gap() && knob.span.line == FIRST_ROW;
        let useful = |&index: &u8| {
            index == 0 || !idle && !knob.settings[usize::from(index)].name.contains(".cta")
        };
        (0..knob.settings.len() as u8).filter(useful).collect_vec()
    });
    settings.multi_cartesian_product().map(Version).collect()
}

#[test]
fn the_fix_is_the_cheapest_of_all_candidates() {
    let shape = Shape { threads: 2..=2, accesses: 4..=4, locations: 2, features: Vec::new() };
    let apart = strategy::cycles(shape)
        .no_shrink()
        .prop_filter("two blocks", |test| test.threads[1].seat.cta == 1);
    let result = runner(6).run(&apart, |test| {
        let program = test.program().unwrap();
        let editor = Editor::new(&program);
        let correct = every_version(&editor).into_iter().filter(|version| {
            let found = behaviour(&editor.program(version));
            !found.races && !found.witnesses(&program)
        });
        let least = correct.map(|version| cycles(&editor.program(&version))).min().unwrap();
        let repair = fix("test.litmus", &test.to_string());
        let found = repair.choices.first().map_or(repair.before, |best| best.cycles);
        prop_assert_eq!(found.map(|cycles| cycles.median), least);
        Ok(())
    });
    result.unwrap();
}
