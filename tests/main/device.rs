//! `run` and `calibrate`: what can be checked without a card, and opt-in tests on one.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use warpfence::device::{self, Observations, Trial};
use warpfence::machine::{Constant, Profile};
use warpfence::program::Program;
use warpfence::report::hardware::{self, Subject};
use warpfence::search::{self, Exploration};
use warpfence::syntax;

use crate::command::{folder_of, run, warpfence};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn parsed(text: &str) -> Program {
    syntax::parse("test.litmus", text, &Default::default()).unwrap()
}

fn explored(program: &Program) -> Exploration {
    search::explore(program, &Default::default()).unwrap()
}

fn message_passing(fence: &str) -> String {
    format!(
        "CUDA mp\nvolatile int data, flag;\nP0 @ block 0 {{ data = 1; {fence} flag = 1; }}
        P1 @ block 1 {{ int r0 = flag; {fence} int r1 = data; }}\nexists (P1:r0 == 1 && P1:r1 == 0)"
    )
}

/// A test of two threads with these rows.
fn columns(start: &str, second: &str, rows: &str) -> Program {
    parsed(&format!(
        "PTX t\n{{ x=0; {start} }}\nP0@cta 0,gpu 0 | P1@{second} ;\n{rows}\nexists (x == 1)"
    ))
}

#[test]
fn without_a_gpu_both_commands_say_so() {
    let folder = folder_of(&[("mp.litmus", message_passing(""))]);
    for arguments in [&["run", "mp.litmus"][..], &["calibrate", "-o", "card.toml"]] {
        let output =
            warpfence(&folder, arguments).env("CUDA_VISIBLE_DEVICES", "").output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("no NVIDIA GPU can be used"));
    }
    assert!(!folder.path().join("card.toml").exists());
}

#[test]
fn the_harness_keeps_orders_scopes_and_vectors() {
    let rows = "st.release.cluster.global.u32 [w], 1 | atom.acquire.sys.global.add.u32 r0, [w], 1 ;
        fence.acq_rel.cta | ld.volatile.global.v2.u32 {r1, r2}, [w] ;";
    let ptx = device::harness(&columns(".global .u32 w[2];", "cta 1,gpu 0", rows), 90).unwrap();
    for instruction in [
        "st.release.cluster.global.u32",
        "atom.acquire.sys.global.add.u32",
        "fence.acq_rel.cta",
        "ld.volatile.global.v2.u32",
    ] {
        assert_eq!(ptx.matches(instruction).count(), 1, "{instruction}");
    }
}

#[test]
fn none_of_the_users_text_reaches_the_harness() {
    let test = "CUDA zebra_name\n\"zebra; trap;\"\nint zebra_global;\n__shared__ int zebra_shared;
        P0 @ block 0 { int zebra_local = zebra_global; zebra_shared = 1; assert(zebra_local == 0); }
        exists (P0:zebra_local == 1)";
    let folder = folder_of(&[("zebra.litmus", test)]);
    let emitted = run(&folder, &["run", "--emit-ptx", "90", "zebra.litmus"]);
    assert!(emitted.stdout.contains(".entry test"), "{emitted:?}");
    assert!(!emitted.stdout.contains("zebra"));
}

#[test]
fn a_loop_gives_up_at_its_bound() {
    let turns = |body: &str| {
        let test =
            parsed(&format!("CUDA t\nvolatile int x;\nP0 @ block 0 {{ {body} }}\nexists (x == 1)"));
        device::harness(&test, 90).unwrap().matches("setp.gt.u32 %p, %turns").count()
    };
    assert_eq!(turns("if (x == 0) x = 1;"), 0);
    assert_eq!(turns("while (x == 0) {} while (x == 1) {}"), 2);
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    let stores = "st.weak x, 1 | st.weak x, 2 ;";
    for (program, architecture, named) in [
        (columns("", "cta 0,gpu 1", stores), 90, "several GPUs"),
        (columns("y @ generic aliases x;", "cta 1,gpu 0", stores), 90, "the alias `y`"),
        (columns("", "cta 1,gpu 0", "tld.weak r0, x | ;"), 90, "the texture proxy"),
        (columns("", "cta 1,gpu 0", "atom.relaxed.gpu.mul r0, x, 2 | ;"), 90, "which PTX lacks"),
        (columns("", "cta 0,gpu 0", "bar.cta.sync 1, 1, 1 | bar.cta.sync 1, 1, 1 ;"), 90, "quorum"),
        (columns("", "cta 1,gpu 0", "fence.sc.cluster | ;"), 80, "before sm_90, cluster scope"),
    ] {
        let message = device::harness(&program, architecture).unwrap_err().message;
        assert!(message.contains(named), "{message}");
    }
}

#[test]
fn a_test_that_could_wedge_the_card_is_refused() {
    let safety = |rows: &str| {
        let program = columns("", "cta 0,gpu 0", rows);
        device::check_safety(&program, &explored(&program)).map_err(|error| error.message)
    };
    assert_eq!(safety("bar.sync 0 | bar.sync 0 ;"), Ok(()));
    assert!(safety("bar.sync 0 | bar.sync 1 ;").unwrap_err().contains("hang at a barrier"));
    let spin = |barrier: &str| {
        safety(&format!(
            "st.relaxed.gpu x, 1 | L: ;\n | ld.relaxed.gpu r0, x ;\n | beq r0, 0, L ;\n{barrier} | {barrier} ;"
        ))
    };
    assert_eq!(spin("bar.sync 1"), Ok(()));
    assert!(spin("bar.sync 1, 64").unwrap_err().contains("counted barrier"));
}

#[test]
fn an_outcome_that_the_model_forbids_is_a_finding() {
    let counts = [(vec![1, 1], 90), (vec![1, 0], 7)].into();
    let seen = Observations { counts, runs: 100, witnesses: 7, gave_up: 3, ..Default::default() };
    let judged = |fence| {
        let program = parsed(&message_passing(fence));
        let trial = Trial::judge(&program, seen.clone(), &explored(&program), None);
        let subject =
            Subject { file: "mp.litmus", program: &program, device: "GPU", machine: None };
        let (mut text, mut json) = (Vec::new(), Vec::new());
        hardware::trial_text(&mut text, subject, &trial).unwrap();
        hardware::trial_json(&mut json, subject, &trial).unwrap();
        (String::from_utf8(text).unwrap(), serde_json::from_slice::<Value>(&json).unwrap())
    };
    let (text, json) = judged("");
    assert!(text.contains("nothing that the model forbids") && text.contains("3 runs gave up"));
    assert_eq!((&json["forbidden"], &json["allowed"]), (&0.into(), &true.into()));
    assert_eq!(json["outcomes"].as_array().unwrap().len(), 4);

    let (text, json) = judged("__threadfence();");
    assert!(text.contains("FORBIDDEN") && text.contains("finding: in 7 runs"), "{text}");
    assert_eq!((&json["forbidden"], &json["allowed"]), (&7.into(), &false.into()));
    assert_eq!(json["findings"][0]["kind"], "forbidden");
}

#[test]
fn a_search_that_was_cut_short_forbids_nothing() {
    let program = parsed(&message_passing("__threadfence();"));
    let cut = Exploration { cut: Some(warpfence::program::Cut::Timeout), ..explored(&program) };
    let seen = Observations { counts: [(vec![1, 0], 1)].into(), runs: 1, ..Default::default() };
    let trial = Trial::judge(&program, seen, &cut, None);
    assert_eq!((trial.forbidden, trial.allowed, trial.complete), (0, None, false));
}

#[test]
fn a_kernel_reads_the_clock_on_every_way_out() {
    let module = "// litmus: launch k<<<3, 1>>>()\n.version 8.0\n.target sm_90\n.address_size 64
        .global .align 4 .u32 x;\n.visible .entry k() { // }\n.reg .pred %p; .reg .b32 %r;
        mov.u32 %r, %ctaid.x; setp.eq.u32 %p, %r, 0;\n@%p ret;\nst.global.u32 [x], %r;\nexit;\n}";
    let folder = folder_of(&[("k.ptx", module)]);
    let emitted = run(&folder, &["run", "--emit-ptx", "90", "k.ptx"]);
    assert_eq!(emitted.stdout.matches("bra $WF_END;").count(), 2, "{emitted:?}");
    assert!(emitted.stdout.contains(".global .align 128 .u32 x;"));
    assert!(emitted.stdout.contains("mov.u32 %r, %wf_block;"));
    assert!(!emitted.stdout.contains("fence") && !emitted.stdout.contains(".shared"));
}

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(Path::new(ROOT).join(folder)).sort_by_file_name();
    let paths = walk.into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

#[test]
#[ignore = "needs nvcc"]
fn ptxas_accepts_what_is_generated() {
    let toolkit = std::env::var_os("CUDA_PATH").map(|root| Path::new(&root).join("bin/ptxas"));
    let ptxas = toolkit.unwrap_or_else(|| "ptxas".into());
    let kernels = files_in("tests/hardware", "cu").into_iter().step_by(7);
    let tests = files_in("litmus", "litmus").into_iter().step_by(5);
    let mut accepted = 0;
    for file in kernels.chain(tests).chain(files_in("litmus/hopper", "litmus")) {
        let emitted = run(ROOT, &["run", "--emit-ptx", "90", file.to_str().unwrap()]);
        if emitted.stderr.contains("cannot be run on a card") {
            continue;
        }
        let folder = folder_of(&[("h.ptx", emitted.stdout)]);
        let output = Command::new(&ptxas)
            .args(["-O0", "-arch=sm_90", "h.ptx"])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{file:?}: {}", String::from_utf8_lossy(&output.stderr));
        accepted += 1;
    }
    assert!(accepted > 50);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_only_a_fence_removes_the_stale_read() {
    let folder = folder_of(&[
        ("a.litmus", message_passing("")),
        ("b.litmus", message_passing("__threadfence();")),
    ]);
    let ran = run(&folder, &["run", ".", "--format", "json"]);
    let witnesses: Vec<_> =
        ran.json().iter().map(|line| line["witnesses"].as_u64().unwrap()).collect();
    assert!(ran.status == 0 && witnesses[0] > 0 && witnesses[1] == 0, "{ran:?}");
    assert_eq!(run(&folder, &["run", "a.litmus", "--model", "sc"]).status, 1);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_only_the_catalogue_shows_nothing_forbidden() {
    for line in run(ROOT, &["run", "litmus", "--seconds", "0.05", "--format", "json"]).json() {
        let refused = line["error"].as_str().is_some_and(|e| e.contains("cannot be run on a card"));
        assert!(refused || line["forbidden"] == 0, "{line}");
    }
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn gpu_only_a_calibrated_profile_predicts_a_chain_of_loads() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("card.toml");
    let path = path.to_str().unwrap();
    assert_eq!(run(ROOT, &["calibrate", "-o", path]).status, 0);
    let profile = Profile::parse(&std::fs::read_to_string(path).unwrap()).unwrap();
    assert!(profile.get(Constant::L1) < profile.get(Constant::L2Near));
    let timed =
        run(ROOT, &["run", "tests/hardware/chase_l2.cu", "--gpu", path, "--format", "json"]);
    let median = |of: &str| timed.json()[0][of]["median"].as_f64().unwrap();
    assert!((median("predicted") / median("measured") - 1.0).abs() < 0.2, "{timed:?}");
}
