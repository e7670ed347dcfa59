//! The command line's contract: inputs, exit statuses and the shape of its output.

use std::io::{BufRead, BufReader, Read};

use serde_json::{Value, json};

use crate::command::{Run, folder_of, run, run_with, warpfence};

const HANDOFF: &str = include_str!("../../docs/examples/handoff.litmus");
const BUFFERING: &str = include_str!("../../docs/examples/store-buffering.litmus");
const RACE: &str = "CUDA race\nint x;\nP0 @ block 0 { x = 1; }\nP1 @ block 1 { x = 2; }\n";

/// `n` threads that each read a flag which another sets: `2^n` outcomes.
fn readers(n: usize) -> String {
    let threads = (1..=n).map(|i| format!("P{i} @ block {i} {{ int r = x; }}\n"));
    let terms: Vec<_> = (1..=n).map(|i| format!("P{i}:r == 2")).collect();
    let (threads, terms) = (threads.collect::<String>(), terms.join(" || "));
    format!("CUDA readers\nvolatile int x;\nP0 @ block 0 {{ x = 1; }}\n{threads}exists ({terms})\n")
}

/// A kernel whose threads contend in more ways than any search gets through.
const ENDLESS: &str = "CUDA endless
// litmus: launch k<<<64, 1>>>()
int x;
__global__ void k() { atomicExch(&x, atomicExch(&x, blockIdx.x) * 3 + blockIdx.x); }
forall (x >= 0 || x < 0)
";

fn check(options: &[&str], text: &str) -> Run {
    run_with(".", &[&["check", "-"], options].concat(), text)
}

fn files(run: &Run) -> Vec<String> {
    run.json().iter().map(|line| line["file"].as_str().unwrap().replace('\\', "/")).collect()
}

#[test]
fn json_has_the_promised_fields() {
    let run = check(&["--format", "json"], HANDOFF);
    let [line] = &run.json()[..] else { panic!("{run:?}") };
    assert_eq!((run.status, &line["file"], &line["complete"]), (1, &json!("-"), &json!(true)));
    assert_eq!(line["condition"]["quantifier"], "forall");
    assert_eq!(line["condition"]["holds"], false);
    assert_eq!(line["findings"][0]["kind"], "condition");
    assert!(line["findings"][0]["message"].as_str().unwrap().contains("P1:seen = 0"));
    let right = &line["outcomes"][1];
    assert_eq!((&right["values"], &right["reached"]), (&json!({"P1:seen": 42}), &json!(true)));
    assert!(right["cycles"].as_u64().unwrap() > 0 && right["schedule"].is_string());
}

#[test]
fn json_leaves_out_what_was_not_asked_for() {
    let line = &check(&["--format", "json", "--gpu", "none"], HANDOFF).json()[0];
    assert_eq!(line["outcomes"], json!([{"values": {"P1:seen": 0}}, {"values": {"P1:seen": 42}}]));
    let line = &check(&["--format", "json", "--verdict-only"], HANDOFF).json()[0];
    assert_eq!((line.get("outcomes"), &line["condition"]["holds"]), (None, &json!(false)));
}

#[test]
fn reached_is_null_where_the_machine_lacks_a_feature() {
    let text = "PTX t\n{ x = 0; y @ texture aliases x; }\nP0@cta 0,gpu 0;\ntld.weak r0, y;\n\
                exists (P0:r0 == 0)";
    let line = &check(&["--format", "json"], text).json()[0];
    assert_eq!(line["outcomes"][0].get("reached"), Some(&Value::Null));
}

#[test]
fn a_hang_that_only_the_machine_has_is_a_warning() {
    let text = "PTX t\n{ x = 0; }\nP0@cta 0,gpu 0 | P1@cta 1,gpu 0;\nL: | st.weak x, 1;\n\
                ld.weak r0, x | ;\nbeq r0, 0, L | ;\nexists (x == 0)";
    let run = check(&[], text);
    assert!(run.status == 0 && run.stdout.contains("a loop never ends"), "{run:?}");
    assert!(check(&["--format", "json"], text).json()[0]["machine"]["hang"].is_string());
}

#[test]
fn values_that_json_has_no_number_for_are_strings() {
    let text = "CUDA t\nfloat x, y = -0.5f;\nP0 @ block 0 { x = 1.0f / x; }\nexists (x > y)";
    let line = &check(&["--format", "json", "--gpu", "none"], text).json()[0];
    assert_eq!(line["outcomes"][0]["values"], json!({"x": "inf", "y": -0.5}));
}

#[test]
fn a_long_listing_has_every_outcome_once_in_both_formats() {
    let line = &check(&["--format", "json", "--gpu", "none"], &readers(7)).json()[0];
    let rows = line["outcomes"].as_array().unwrap().iter().map(|outcome| {
        (1..=7).map(|i| outcome["values"][format!("P{i}:r")].to_string()).collect::<String>()
    });
    let expected: Vec<_> = (0..128).map(|number| format!("{number:07b}")).collect();
    assert_eq!(rows.collect::<Vec<_>>(), expected);
    let text = check(&["--gpu", "none"], &readers(7)).stdout;
    let rows = text.lines().skip(3).take(128).map(|line| line.replace(' ', ""));
    assert_eq!(rows.collect::<Vec<_>>(), expected);
}

#[test]
fn bad_files_get_an_error_each_and_the_rest_of_the_batch_runs() {
    let unknown = BUFFERING.replacen("fence.sc.gpu ", "frobnicate r0", 1);
    let label = BUFFERING.replacen("fence.sc.gpu ", "goto NOWHERE ", 1);
    let cases: [(&str, &[u8], &str); 5] = [
        ("binary.litmus", b"PTX\n\x7fELF\xff\xfe\0", "binary.litmus:2: this is not UTF-8"),
        ("empty.litmus", b"", "empty"),
        ("label.litmus", label.as_bytes(), "NOWHERE"),
        ("truncated.litmus", &BUFFERING.as_bytes()[..BUFFERING.len() - 50], "truncated.litmus:7"),
        ("unknown.litmus", unknown.as_bytes(), "unknown.litmus:6:1"),
    ];
    let mut contents = cases.map(|(name, bytes, _)| (name, bytes)).to_vec();
    contents.push(("valid.litmus", BUFFERING.as_bytes()));
    let folder = folder_of(&contents);
    for (name, _, _) in cases {
        let run = run(&folder, &["check", name]);
        assert_eq!((run.status, run.stdout.as_str()), (2, ""), "{name}");
        assert!(run.stderr.starts_with("error: ") && run.stderr.contains(name), "{run:?}");
    }
    let batch = run(&folder, &["check", "--format", "json", ".", "absent.litmus"]);
    let lines = batch.json();
    for (line, (_, _, cause)) in lines.iter().zip(cases) {
        assert!(line["error"].as_str().unwrap().contains(cause), "{line}");
    }
    assert_eq!((batch.status, &lines[5]["condition"]["holds"]), (2, &json!(false)));
    assert!(lines[6]["error"].as_str().unwrap().starts_with("cannot read absent.litmus"));
}

#[test]
fn a_file_as_editors_save_it_is_underlined_like_the_clean_one() {
    let saved = format!("\u{feff}{}", RACE.replace('\n', "\r\n"));
    assert_eq!(check(&[], &saved), check(&[], RACE));
}

#[test]
fn folders_are_walked_by_name_and_shards_split_them() {
    let names = ["b/2.litmus", "a.litmus", "b/1.litmus", "c.litmus", ".git/x.litmus", "notes.md"];
    let folder = folder_of(&names.map(|name| (name, BUFFERING)));
    let listed =
        |more: &[&str]| files(&run(&folder, &[&["check", "--format=json", "."], more].concat()));
    assert_eq!(listed(&[]), ["./a.litmus", "./b/1.litmus", "./b/2.litmus", "./c.litmus"]);
    assert_eq!(listed(&["--shard", "1/3"]), ["./a.litmus", "./c.litmus"]);
    assert_eq!(listed(&["--shard", "3/3"]), ["./b/2.litmus"]);
    assert_eq!(run(&folder, &["check", ".", "--shard", "9/9"]).status, 0);
    assert_eq!(run(&folder, &["check", ".", "--shard", "0/3"]).status, 2);
}

#[test]
fn a_folder_with_no_test_is_bad_input() {
    let folder = folder_of(&[("notes.md", "")]);
    assert_eq!(run(&folder, &["check", "."]).status, 2);
}

#[test]
fn bad_options_are_bad_input() {
    for option in ["--jobs=0", "--timeout=-1", "--timeout=nan", "--model=tso", "--gpu=v100"] {
        assert_eq!(check(&[option], BUFFERING).status, 2, "{option}");
    }
    assert_eq!(check(&["--timeout=1e30"], BUFFERING).status, 0);
}

#[test]
fn the_output_is_the_same_for_any_number_of_jobs() {
    for format in ["text", "json", "sarif"] {
        let with = |jobs| {
            let arguments = ["check", "litmus/fences", "litmus/locks", "--format", format];
            run(env!("CARGO_MANIFEST_DIR"), &[&arguments[..], &["--jobs", jobs]].concat())
        };
        assert_eq!(with("1"), with("5"));
    }
}

#[test]
fn a_search_that_is_cut_short_is_never_ok() {
    let run = check(&["--timeout", "0.3"], ENDLESS);
    assert_eq!(run.status, 3);
    assert!(run.stdout.contains("INCOMPLETE") && run.stdout.contains("undecided"), "{run:?}");
    assert!(!run.stdout.contains("ok") && !run.stdout.contains("forbidden"), "{run:?}");
    let line = &check(&["--timeout", "0.01", "--format", "json"], ENDLESS).json()[0];
    assert_eq!((&line["complete"], &line["condition"]["holds"]), (&json!(false), &Value::Null));
}

#[test]
fn a_finding_outweighs_a_cut_search_in_a_batch() {
    let folder = folder_of(&[("a.litmus", ENDLESS), ("b.litmus", RACE)]);
    let run = run(&folder, &["check", ".", "--timeout", "0.5", "--gpu", "none", "--verdict-only"]);
    assert_eq!(run.status, 1);
    assert!(run.stdout.ends_with("2 tests, 1 incomplete, 1 failed\n"), "{run:?}");
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let folder = folder_of(&[("t.litmus", readers(14))]);
    let mut child = warpfence(&folder, &["check", "--gpu", "none", "t.litmus"]).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(141), Vec::new()));
}

#[test]
#[cfg(unix)]
fn ctrl_c_stops_a_batch_with_what_it_has() {
    let folder =
        folder_of(&[("a.litmus", BUFFERING), ("b.litmus", ENDLESS), ("c.litmus", ENDLESS)]);
    let mut child = warpfence(&folder, &["check", "--format=json", "-j2", "."]).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains(r#""complete":true"#));
    let signal = format!("kill -INT {}", child.id());
    std::process::Command::new("sh").args(["-c", &signal]).status().unwrap();
    assert!(lines.all(|line| line.contains("the search was interrupted")));
    assert_eq!(child.wait().unwrap().code(), Some(3));
}

#[test]
fn sarif_has_both_ends_of_a_race_and_marks_waivers_and_errors() {
    let waived = RACE.replace("x = 2; }", "x = 2; } // litmus: waive race");
    let folder = folder_of(&[("a b.litmus", RACE), ("bad.litmus", ""), ("waived.litmus", &waived)]);
    let output =
        run(&folder, &["check", "--format=sarif", "a b.litmus", "bad.litmus", "waived.litmus"]);
    let document: Value = serde_json::from_str(&output.stdout).unwrap();
    let (results, run) = (&document["runs"][0]["results"], &document["runs"][0]);
    let place = |list: &str| &results[0][list][0]["physicalLocation"];
    assert_eq!((&results[0]["ruleId"], &results[0]["level"]), (&json!("race"), &json!("error")));
    assert_eq!(place("locations")["artifactLocation"]["uri"], "a%20b.litmus");
    assert_eq!(place("locations")["region"]["startLine"], 3);
    assert_eq!(place("relatedLocations")["region"]["startLine"], 4);
    assert_eq!(results[1]["suppressions"][0]["kind"], "inSource");
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn built_in_examples_run_from_any_folder() {
    let folder = tempfile::tempdir().unwrap();
    let listing = run(&folder, &["examples"]).stdout;
    let names = listing.lines().filter_map(|line| line.split(' ').next());
    let statuses = names.filter(|name| name.ends_with(".litmus")).map(|name| {
        let text = run(&folder, &["examples", name]).stdout;
        run_with(&folder, &["check", "--gpu", "a100", "-"], &text).status
    });
    assert_eq!(statuses.collect::<Vec<_>>(), [1, 1, 0, 1]);
}

#[test]
fn completions_know_the_options_and_their_values() {
    let script = run(".", &["completions", "bash"]).stdout;
    assert!(script.contains("--verdict-only") && script.contains("ptx-7.5"));
}
