//! The `fuzz` command, and a seeded share of warpfence's own properties.

use warpfence::strategy::{Campaign, Property};

use crate::command::{folder_of, run};
use crate::fix::message;

#[test]
fn generated_tests_have_every_property() {
    let tally = Campaign::new(0, 400).check(&Property::ALL, || {});
    assert!(tally.failures.is_empty(), "{:#?}", tally.failures);
    for (property, held) in tally.held {
        assert!(held > tally.tests / 3, "{property:?} covers only {held} tests");
    }
}

#[test]
fn shards_share_out_the_tests_and_workers_change_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let summary = |more: &[&str]| {
        let result = run(
            &folder,
            &[
                &[
                    "fuzz",
                    "-n",
                    "21",
                    "--seed",
                    "5",
                    "--gpu",
                    "none",
                    "--accesses",
                    "4",
                    "--format",
                    "json",
                ],
                more,
            ]
            .concat(),
        );
        assert_eq!(result.status, 0, "{result:?}");
        result.json().remove(0)
    };
    assert_eq!(summary(&["--jobs", "1"]), summary(&["--jobs", "3"]));
    assert_eq!(summary(&["--shard", "1/2"])["tests"], 11);
    assert_eq!(summary(&["--shard", "2/2"])["tests"], 10);
}

#[test]
fn written_tests_meet_their_expectations() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(&folder, &["fuzz", "-n", "60", "--for", "device", "--write", "out"]).status, 0);
    let checked = run(&folder, &["check", "out", "--gpu", "none", "--format", "json"]);
    let allowed = checked.json().iter().filter(|test| test["condition"]["holds"] == true).count();
    assert!(
        checked.status == 0 && checked.json().len() == 60 && (10..55).contains(&allowed),
        "{allowed}"
    );
}

#[test]
fn a_listed_difference_tells_the_models_apart() {
    let folder = tempfile::tempdir().unwrap();
    let listed = run(&folder, &["fuzz", "-n", "30", "--differ", "sc", "--format", "json"]).json();
    let smallest =
        listed.iter().find(|found| found["has"].as_str().unwrap().contains("outcome")).unwrap();
    let folder = folder_of(&[("t.litmus", smallest["litmus"].as_str().unwrap())]);
    let holds = |model| {
        run(&folder, &["check", "t.litmus", "--model", model, "--format", "json"]).json().remove(0)
    };
    assert_eq!(holds("ptx")["condition"]["holds"], true);
    assert_eq!(holds("sc")["condition"]["holds"], false);
}

#[test]
fn the_smallest_breaking_change_replays() {
    let folder = folder_of(&[("mp.litmus", message(1, "__threadfence();"))]);
    let result = run(&folder, &["fuzz", "mp.litmus", "--format", "json"]);
    let survey = result.json().remove(0);
    let standing = |edit: &str| {
        let variations = survey["variations"].as_array().unwrap();
        variations.iter().find(|variation| variation["edits"][0] == edit).unwrap()["standing"]
            .clone()
    };
    assert_eq!(result.status, 0);
    assert_eq!(standing("run the threads in one block"), "correct");
    assert_ne!(standing("run the threads on different GPUs"), "correct");
    assert_ne!(standing("change __threadfence() to __threadfence_block() at line 7"), "correct");
    assert_eq!(
        run(&folder, &["check", survey["smallest_break"]["file"].as_str().unwrap()]).status,
        1
    );
}
