//! `fix`: what it finds, what it leaves alone, and that its edits mean what it searched.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use proptest::prelude::*;
use warpfence::check::{self, Verdict};
use warpfence::machine::{self, Profile};
use warpfence::program::{FindingKind, Program};
use warpfence::repair::{self, Advice, Editor, Kind, Knob, Repair, Version};
use warpfence::strategy::{self, Behaviour, Feature, Shape};
use warpfence::{search, syntax};

use crate::command::{folder_of, run};
use crate::strategies::runner;

fn load(path: &str, text: &str) -> syntax::Parsed {
    let mut parsed = syntax::load(path, text, &Default::default())
        .unwrap_or_else(|error| panic!("{error}\n{text}"));
    if path.ends_with(".cu") {
        parsed.assemble(&Default::default());
    }
    parsed
}

pub fn fix(path: &str, text: &str) -> Repair {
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

fn passes(path: &str, text: &str) -> bool {
    let report = check::check(&load(path, text).program, &Default::default()).unwrap();
    report.verdict == Verdict::Passed && report.findings.iter().all(|finding| !finding.is_fault)
}

/// The text of the best choice, which passes `check`.
pub fn best_text(path: &str, text: &str) -> String {
    let repair = fix(path, text);
    let best = repair.choices.first().unwrap_or_else(|| panic!("{:?}: {text}", repair.advice));
    assert!(passes(path, &best.text), "{}", best.text);
    best.text.clone()
}

/// Each faulty file under a folder gets a fix that passes, or a plain no. A `-bug` file's fix costs
/// no more than the one written for it, and only those in `beyond` get none.
fn assert_fixes(folder: &Path, beyond: &[&str]) {
    let read = |path: &Path| (path.display().to_string(), std::fs::read_to_string(path).unwrap());
    let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let files = files.map(|entry| entry.unwrap().into_path());
    let (mut wrong, mut paired) = (Vec::new(), 0);
    for path in files.filter(|path| path.extension().is_some_and(|it| it == "litmus" || it == "cu"))
    {
        let (name, text) = read(&path);
        let stem = name.split_once("-bug").map(|(stem, _)| stem);
        let names_a_fault = |line: &str| {
            line.contains("litmus: expect")
                && FindingKind::ALL.iter().any(|kind| line.contains(kind.name()))
        };
        if stem.is_none() && !text.lines().any(names_a_fault) {
            continue;
        }
        let repair = fix(&name, &text);
        let is_beyond = beyond.contains(&path.file_stem().unwrap().to_str().unwrap());
        let is_right = match (repair.choices.first(), stem) {
            (None, _) => repair.advice == Advice::NoFix && (is_beyond || stem.is_none()),
            (Some(best), None) => passes(&name, &best.text),
            (Some(best), Some(stem)) => {
                let twin =
                    PathBuf::from(format!("{stem}-ok")).with_extension(path.extension().unwrap());
                let (twin, text) = read(&twin);
                let written = cycles(load(&twin, &text).compiled());
                // A `.cu` file's versions are ranked on PTX, and only the best are assembled.
                let slack = |cycles: u64| if twin.ends_with(".cu") { cycles / 100 } else { 0 };
                let written = written.map(|cycles| cycles + slack(cycles));
                let ours = best.cycles.map(|cycles| cycles.median);
                !is_beyond && passes(&name, &best.text) && ours <= written
            }
        };
        paired += usize::from(stem.is_some());
        let best = repair.choices.first().map(|best| (best.cycles, &best.edits));
        wrong.extend((!is_right).then(|| format!("{name}: {:?}, {best:?}", repair.advice)));
    }
    assert!(paired > 10 && wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_catalogue_gets_fixes_no_dearer_than_the_written_ones() {
    assert_fixes(&Path::new(env!("CARGO_MANIFEST_DIR")).join("litmus"), &["treiber-aba-bug"]);
}

#[test]
#[ignore = "needs the shared suites and nvcc"]
fn the_kernels_get_fixes_no_dearer_than_the_written_ones() {
    let folder = Path::new(&std::env::var("WARPFENCE_SHARED").unwrap()).join("suites/kernels");
    let logic_errors = ["gridbar-reset-bug", "lookback-bug", "mbar-parity-bug", "optimiser-bug"];
    let need_other_statements = ["ll-line-bug", "tail-barrier-bug", "warp-volatile-bug"];
    assert_fixes(&folder, &[&logic_errors[..], &need_other_statements].concat());
}

/// The card's figures are in `docs/fix.md`.
#[test]
#[ignore = "needs nvcc"]
fn the_machine_orders_fixes_as_an_h100_does() {
    let time = |name: &str, side: &str| {
        let path = format!("{}/tests/fixes/{name}.{side}.cu", env!("CARGO_MANIFEST_DIR"));
        cycles(load(&path, &std::fs::read_to_string(&path).unwrap()).compiled()).unwrap()
    };
    for name in ["counter", "dekker", "message-block", "message-grid", "scan", "tree"] {
        assert!(time(name, "after") < time(name, "before"), "{name}");
    }
    assert!(time("last-block", "after") > time("last-block", "before"));
}

#[test]
#[ignore = "needs nvcc"]
fn an_order_on_a_later_line_of_a_loops_head_is_changed() {
    let text = "// litmus: launch k<<<2, 1>>>()
        #include <cuda/atomic>
        __device__ int data, out;
        __device__ cuda::atomic<int, cuda::thread_scope_device> flag;
        __global__ void k() {
            if (blockIdx.x == 0) {
                data = 1;
                for (int seen = 0; !flag.compare_exchange_weak(seen, 1,
                    cuda::memory_order_relaxed,
                    cuda::memory_order_relaxed);) {}
            } else if (flag.load(cuda::memory_order_acquire)) out = data;
        }";
    let repair = fix("k.cu", text);
    assert!(
        repair.choices.iter().any(|it| it.text.contains("memory_order_release,")),
        "{repair:?}"
    );
}

#[test]
fn a_program_that_never_ends_on_the_machine_leaves_time_for_its_fix() {
    let text = "CUDA stale
        int flag;
        P0 @ block 0 { __nanosleep(1000); flag = 1; }
        P1 @ block 1 { for (long i = 0; flag == 0; i++) __nanosleep(1000000 + i); }";
    assert_eq!(fix("stale.litmus", text).advice, Advice::Fix);
}

#[test]
fn system_fences_within_a_block_come_down_to_block_scope() {
    let repair = fix("mp.litmus", &message(0, "__threadfence_system();"));
    let best = &repair.choices[0];
    assert_eq!(repair.advice, Advice::Weaken);
    assert!(!best.text.contains("system") && !best.text.contains("scope_device"), "{}", best.text);
    assert!(best.text.contains("_block") && !best.text.contains("__syncthreads"), "{}", best.text);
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

const MOST_CANDIDATES: usize = 6000;

fn is_new_barrier(knob: &Knob) -> bool {
    knob.kind == Kind::Barrier && knob.is_gap()
}

/// Every version with at most one new barrier, unless there are more than `most`.
fn every_version(editor: &Editor, most: usize) -> Option<Vec<Version>> {
    let knobs = editor.knobs();
    let settings = |knob: &Knob| match knob.kind == Kind::Placement || is_new_barrier(knob) {
        true => 0..1,
        false => 0..knob.settings.len() as u8,
    };
    let barriers = knobs.iter().positions(is_new_barrier).collect_vec();
    let versions = knobs.iter().map(settings).multi_cartesian_product().map(Version);
    let versions = versions.flat_map(|version| {
        barriers.iter().map(|&knob| version.with(knob, 1)).chain([version.clone()]).collect_vec()
    });
    Some(versions.take(most + 1).collect_vec()).filter(|versions| versions.len() <= most)
}

fn is_correct(program: &Program) -> bool {
    let found = search::explore(program, &Default::default()).unwrap();
    found.is_complete() && found.findings.is_empty() && found.witness.is_none()
}

/// The cycles of the cheapest correct candidate, by searching each and timing its text. A barrier
/// is a candidate only where it is needed, and not in a correct test that has none.
fn least_cycles(text: &str) -> Option<u64> {
    let editor = Editor::new(&load("test.litmus", text).program);
    let mut correct = every_version(&editor, MOST_CANDIDATES)?;
    correct.retain(|version| is_correct(&editor.program(version)));
    let has_barrier =
        editor.knobs().iter().any(|knob| knob.kind == Kind::Barrier && !knob.is_gap());
    let takes_barriers = has_barrier || !correct.contains(&editor.original());
    let is_candidate = |version: &&Version| {
        let mut added = version.edits().filter(|&(knob, _)| is_new_barrier(&editor.knobs()[knob]));
        added.all(|(knob, _)| takes_barriers && !correct.contains(&version.with(knob, 0)))
    };
    let texts = correct.iter().filter(is_candidate).map(|version| editor.text(version));
    texts.filter_map(|text| cycles(load("test.litmus", &text).compiled())).min()
}

#[test]
fn the_fix_is_the_cheapest_of_all_candidates() {
    let cases = std::env::var("PROPTEST_CASES").map_or(40, |cases| cases.parse().unwrap());
    let shape = Shape { threads: 2..=3, accesses: 3..=4, locations: 2, ..Shape::default() };
    let tests = prop_oneof![strategy::cycles(shape.clone()), strategy::random(shape)];
    let tests = (tests, any::<bool>()).prop_filter_map("too many candidates", |(test, cuda)| {
        let text = test.in_cuda().filter(|_| cuda).unwrap_or(test.to_string());
        every_version(&Editor::new(&load("test.litmus", &text).program), MOST_CANDIDATES)
            .map(|_| text)
    });
    let compared = Cell::new(0);
    let result = runner(cases).run(&tests.no_shrink(), |text| {
        let Some(least) = least_cycles(&text) else { return Ok(()) };
        let repair = fix("test.litmus", &text);
        let best = repair.choices.first();
        let fixed = load("test.litmus", best.map_or(&text, |best| &best.text));
        prop_assert!(is_correct(&fixed.program), "{repair:?}");
        // It is less only where several new barriers beat one.
        let found = cycles(fixed.compiled());
        prop_assert!(found.is_some_and(|found| found <= least), "{found:?} for {least}: {best:?}");
        compared.set(compared.get() + 1);
        Ok(())
    });
    result.unwrap();
    assert!(compared.get() >= cases / 2);
}
