//! The tests in `litmus/`, and the statements that their descriptions make beyond `expect`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use warpfence::check::{self, Report, Verdict};
use warpfence::machine::{self, Profile};
use warpfence::program::{Budget, Expectation, FindingKind, Program};
use warpfence::syntax;

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let paths = walk.map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == extension)).collect()
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

fn text_of(name: &str) -> String {
    let found = files_in("litmus", "litmus").into_iter().filter(|path| stem(path) == name);
    std::fs::read_to_string(found.exactly_one().unwrap()).unwrap()
}

fn parse(path: &str, text: &str) -> Program {
    let parsed = syntax::parse(path, text, &syntax::Options::default());
    parsed.unwrap_or_else(|error| panic!("{path}: {:?}", error.error))
}

fn test_named(name: &str) -> Program {
    parse(&format!("{name}.litmus"), &text_of(name))
}

fn report(program: &Program) -> Report {
    let budget = Budget::default().within(Duration::from_secs(60));
    let options = check::Options { all: true, grade: false, budget, ..check::Options::default() };
    check::check(program, &options).unwrap()
}

fn kinds(report: &Report) -> BTreeSet<FindingKind> {
    report.findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn every_test_has_exactly_the_findings_that_it_expects() {
    let paths = files_in("litmus", "litmus");
    assert!(paths.len() >= 100);
    let wrong = paths.iter().filter_map(|path| {
        let program = parse(path.to_str().unwrap(), &std::fs::read_to_string(path).unwrap());
        assert_eq!(program.name, stem(path));
        assert!(!program.description.is_empty() && !program.expectations.is_empty(), "{path:?}");
        let expected = program.expectations.iter().filter_map(|expectation| match expectation {
            Expectation::Finding(kind) => Some(*kind),
            _ => None,
        });
        let report = report(&program);
        let right = report.verdict == Verdict::Passed
            && report.is_complete()
            && kinds(&report) == expected.collect();
        (!right).then(|| format!("{}: {:?} {:?}", program.name, kinds(&report), report.holds))
    });
    assert_eq!(wrong.collect_vec(), [""; 0]);
}

#[test]
fn every_faulty_test_has_its_fix_beside_it() {
    for path in files_in("litmus", "litmus") {
        if let Some((name, _)) = stem(&path).split_once("-bug") {
            assert!(path.with_file_name(format!("{name}-ok.litmus")).exists(), "{path:?}");
        }
    }
}

#[test]
fn the_neighbour_kernel_is_decided_for_all_of_its_lanes() {
    let every_lane = (0..31).map(|lane| format!("out[{lane}] == 8.0")).join(" && ");
    for (variant, only_eight) in [
        ("bug", false),
        ("bug-volatile", false),
        ("bug-fence", false),
        ("lockstep-plain", false),
        ("ok", true),
        ("ok-syncthreads", true),
        ("ok-own-cell", true),
        ("ok-shuffle", true),
        ("lockstep-volatile", true),
    ] {
        let text = text_of(&format!("neighbour-{variant}"));
        let (kernel, _) = text.split_once("\nexists").unwrap();
        let program =
            parse("all.litmus", &format!("{kernel}\nforall ({every_lane} && out[31] == 0.3)"));
        let options = check::Options { outcomes: false, ..check::Options::default() };
        let report = check::check(&program, &options).unwrap();
        assert!(report.is_complete(), "{variant}");
        assert_eq!(report.holds, Some(only_eight), "{variant}");
    }
}

#[test]
fn only_the_compiler_takes_the_plain_neighbour_kernel_to_seven() {
    let program = test_named("neighbour-bug");
    for compiler in [false, true] {
        let options = machine::Options { compiler, ..machine::Options::default() };
        let reach = machine::reach(&program, &Profile::h100(), &options, None).unwrap();
        let seven = reach.outcomes.iter().any(|reached| reached.values[0] == 7f64.to_bits());
        assert_eq!((seven, reach.complete), (compiler, true));
    }
}

#[test]
fn costs_are_as_the_descriptions_say() {
    for card in Profile::BUILT_IN {
        let profile = Profile::built_in(card).unwrap();
        let cycles = |name| {
            machine::cycles(&test_named(name), &profile, &machine::Options::default())
                .unwrap()
                .median
        };
        assert!((10..100).contains(&cycles("store-barrier-cost")), "{card}");
        assert!(cycles("store-fence-barrier-cost") > cycles("store-barrier-cost") + 200, "{card}");
        assert!(cycles("loads-chained") > 3 * cycles("loads-batched"), "{card}");
        assert!(cycles("loads-interleaved") < cycles("loads-batched") * 11 / 10, "{card}");
        assert!(cycles("stores-four-lanes") >= cycles("stores-coalesced"), "{card}");
        assert!(cycles("stores-strided") < cycles("loads-batched"), "{card}");
        assert!(cycles("neighbour-ok") <= cycles("neighbour-ok-syncthreads"), "{card}");
        assert!(cycles("within-block-system") > cycles("within-block"), "{card}");
        assert!(cycles("default-order") > cycles("release-acquire-ok") * 5 / 4, "{card}");
    }
}

fn assert_same_verdict(name: &str, source: &str) {
    let folder = crate::command::folder_of(&[("twin.cu", source)]);
    let twin = parse(folder.path().join("twin.cu").to_str().unwrap(), source);
    let [ours, theirs] = [test_named(name), twin].map(|program| {
        let report = report(&program);
        assert!(report.is_complete(), "{name}");
        (kinds(&report), report.holds, report.outcomes.map(|all| all.iter().collect_vec()))
    });
    assert_eq!(ours, theirs, "{name}");
}

#[test]
#[ignore = "needs nvcc"]
fn kernels_rewritten_in_cpp_have_the_same_verdicts() {
    let twins = files_in("tests/twins", "cu");
    assert!(!twins.is_empty());
    for path in twins {
        assert_same_verdict(stem(&path), &std::fs::read_to_string(&path).unwrap());
    }
}

/// A test in kernel form is CUDA, apart from its first and last lines.
#[test]
#[ignore = "needs nvcc"]
fn kernels_given_to_nvcc_as_they_are_have_the_same_verdicts() {
    for name in [
        "neighbour-bug-volatile",
        "neighbour-ok",
        "last-warp-lockstep",
        "tile-reuse-bug",
        "spin-lock-bug-scope",
        "treiber-stack-ok",
        "grid-barrier-reset",
        "look-back-bug",
    ] {
        let text =
            text_of(name).replacen("CUDA", "#include <assert.h>\n#include <cuda/atomic>\n//", 1);
        let directives = text.replace("\nexists", "\n// litmus: exists");
        assert_same_verdict(name, &directives.replace("\nforall", "\n// litmus: forall"));
    }
}

#[test]
fn the_examples_of_the_manual_pass() {
    let manual = include_str!("../../docs/cuda-litmus.md");
    let examples = manual.split("```cuda").skip(1).map(|rest| rest.split("```").next().unwrap());
    let verdicts = examples.map(|example| report(&parse("example.litmus", example)).verdict);
    assert_eq!(verdicts.collect_vec(), [Verdict::Passed; 3]);
}
