//! Verdicts, grades and causes, through the library.

use warpfence::check::{self, Gap, Grade, Missing, Note, Options, Report, Verdict};
use warpfence::machine::Profile;
use warpfence::model::Model;
use warpfence::program::{FindingKind, Program};
use warpfence::syntax;

pub fn parse(text: &str) -> Program {
    syntax::parse("t.litmus", text, &Default::default()).unwrap_or_else(|e| panic!("{e}\n{text}"))
}

fn report(text: &str) -> Report {
    check::check(&parse(text), &Options::default()).unwrap()
}

/// Message passing between blocks, with some code after the store and some before the load.
pub fn passing(release: &str, acquire: &str, ending: &str) -> String {
    format!(
        "CUDA mp
int data; volatile int flag;
P0 @ block 0 {{ data = 1;
    {release}
    flag = 1; }}
P1 @ block 1 {{ while (flag == 0) {{}}
    {acquire}
    int r = data; }}
{ending}"
    )
}

pub const FENCE: &str = "__threadfence();";
const CLAIM: &str = "forall (P1:r == 1)";
const PTX_RACE: &str = "PTX t\n{ x = 0; }\nP0@cta 0,gpu 0 | P1@cta 1,gpu 0;\n\
                        st.weak x, 1 | ld.weak r0, x;\nexists (P1:r0 == 1)\n";
const HANG: &str = "CUDA t\nvolatile int x;\nP0 @ block 0 { while (x == 0) {} }\nexists (x == 1)\n";

#[test]
fn verdicts_follow_the_expect_line() {
    use Verdict::{Failed, Passed};
    let racy = passing("", "", "exists (P1:r == 0)");
    let broken = passing("", "", CLAIM);
    let sound = passing(FENCE, FENCE, "exists (P1:r == 0)");
    for (text, expect, verdict) in [
        (racy.as_str(), "", Failed),
        (&racy, "ok", Failed),
        (&racy, "race", Passed),
        (&racy, "allowed", Passed),
        (&racy, "race forbidden", Failed),
        (&racy, "condition", Failed),
        (&broken, "condition race", Passed),
        (&sound, "", Passed),
        (&sound, "ok forbidden", Passed),
        (&sound, "allowed", Failed),
        (&sound, "race", Failed),
        (PTX_RACE, "", Passed),
        (PTX_RACE, "ok", Passed),
        (HANG, "", Failed),
        (HANG, "forbidden", Failed),
        (HANG, "hang", Passed),
    ] {
        let line = if expect.is_empty() { "" } else { "\n// litmus: expect " };
        assert_eq!(report(&format!("{text}{line}{expect}")).verdict, verdict, "{expect}: {text}");
    }
}

#[test]
fn an_expectation_that_needs_a_condition_is_refused_without_one() {
    let program = parse(&passing("", "", "// litmus: expect forbidden"));
    let error = check::check(&program, &Options::default()).unwrap_err();
    assert!(error.to_string().contains("needs a condition"), "{error}");
}

#[test]
fn a_race_in_ptx_is_shown_and_is_no_fault() {
    let findings = report(PTX_RACE).findings;
    assert_eq!((findings[0].kind, findings[0].is_fault), (FindingKind::Race, false));
}

#[test]
fn a_waiver_accepts_its_own_kind_only() {
    let waiving = |kind| {
        let text =
            passing("", "", "").replace("data; }", &format!("data; }} // litmus: waive {kind}"));
        let report = report(&text);
        (report.verdict, report.findings.len(), report.waived.len())
    };
    assert_eq!(waiving("race"), (Verdict::Passed, 0, 1));
    assert_eq!(waiving("hang"), (Verdict::Failed, 1, 0));
}

#[test]
fn findings_are_graded() {
    let grades = |text: &str| report(text).findings.iter().map(|it| it.grade).collect::<Vec<_>>();
    let unguarded = passing("", "", CLAIM).replace("while (flag == 0) {}", "");
    assert_eq!(grades(&unguarded), [Some(Grade::Interleaving); 2]);
    assert_eq!(grades(&passing("", "", CLAIM)), [Some(Grade::WeakOrdering); 2]);
    assert_eq!(grades(&passing("", "", "forall (P1:r <= 1)")), [Some(Grade::NoWrongValue)]);
}

#[test]
fn each_absent_link_is_named() {
    use Missing::*;
    let block = "__threadfence_block();";
    let buffering = "CUDA sb\nvolatile int x, y;\nP0 @ block 0 { x = 1; int r = y; }\n\
                     P1 @ block 1 { y = 1; __threadfence(); int r = x; }\n~exists (P0:r + P1:r == 0)";
    let counter = "CUDA t\nint x;\nP0 @ block 0 { atomicAdd_block(&x, 1); }\n\
                   P1 @ block 1 { atomicAdd(&x, 1); }\nforall (x == 2)";
    let alias = "PTX t\n{ x = 0; y @ generic aliases x; }\nP0@cta 0,gpu 0;\nst.weak x, 1;\n\
                 ld.weak r0, y;\nforall (P0:r0 == 1)";
    let unguarded = passing("", "", CLAIM).replace("while (flag == 0) {}", "");
    let plain = "CUDA t\nint x;\nP0 @ block 0 { x = 1; }\nP1 @ block 1 { int a = x; int b = x; }\n\
                 forall (P1:a <= P1:b)";
    let too_new = unguarded.replace("P1:r == 1", "P1:r == 0");
    let atomic_flag = include_str!("../../litmus/atomics/atomic-flag-bug.litmus");
    let cases: [(&str, &[Missing]); 11] = [
        (atomic_flag, &[Release, Acquire]),
        (&too_new, &[Barrier]),
        (&passing("", "", CLAIM), &[Release, Acquire]),
        (&passing("", FENCE, CLAIM), &[Release]),
        (&passing(FENCE, "", CLAIM), &[Acquire]),
        (&passing(FENCE, block, CLAIM), &[Scope]),
        (&unguarded, &[Barrier]),
        (plain, &[StrongAccess]),
        (buffering, &[ScFence]),
        (counter, &[Scope]),
        (alias, &[ProxyFence]),
    ];
    for (text, missing) in cases {
        assert_eq!(report(text).findings.last().unwrap().missing, missing, "{text}");
    }
}

#[test]
fn a_hang_says_who_overwrote_the_value() {
    let findings = report(include_str!("../../docs/examples/lost-wakeup.litmus")).findings;
    let cause = "`ready` is set to 1 (P0, line 6), then set to 0 (P1, line 9), and nothing \
                 changes it again";
    assert_eq!(findings[0].cause.as_deref(), Some(cause));
}

#[test]
fn an_ok_says_what_it_rests_on() {
    assert_eq!(
        report(&passing(FENCE, FENCE, CLAIM)).notes,
        [Note::FairScheduling, Note::CoResident]
    );
    assert!(report(HANG).notes.contains(&Note::Vacuous));
    let early = "// litmus: launch k<<<1, 1>>>()\n.version 8.0\n.target sm_90\n.address_size 64
        .entry k() { griddepcontrol.launch_dependents; }";
    let early = syntax::parse("k.ptx", early, &Default::default()).unwrap();
    assert!(
        check::check(&early, &Options::default()).unwrap().notes.contains(&Note::SerialLaunches)
    );
}

#[test]
fn blocks_that_wait_for_each_other_must_fit_on_the_card() {
    let waiting = |blocks: u32| {
        report(&format!(
            "CUDA t\n// litmus: launch k<<<{blocks}, 1024>>>()\nvolatile int go;
            __global__ void k() {{
                if (threadIdx.x == 0 && blockIdx.x == 0) while (go == 0) {{}}
                if (threadIdx.x == 0 && blockIdx.x == gridDim.x - 1) go = 1;
            }}\nforall (go == 1)"
        ))
    };
    assert_eq!(waiting(4).verdict, Verdict::Passed);
    let large = waiting(300);
    assert_eq!((large.verdict, large.holds), (Verdict::Incomplete, None));
    assert!(matches!(large.gap, Some(Gap::NotResident { blocks: 300, resident: 264, .. })));
}

/// The same kernel as a module, with two faults that one search meets one after the other.
fn two_faults(expect: &str, all: bool) -> Report {
    let mut program = parse(&format!(
        "CUDA t\n// litmus: launch k<<<2, 1>>>()\n{expect}\nint x, a[1]; volatile int y;
        __global__ void k() {{ x = blockIdx.x; y = blockIdx.x; assert(y == blockIdx.x); }}"
    ));
    program.dialect = warpfence::program::Dialect::PtxModule;
    check::check(&program, &Options { all, ..Options::default() }).unwrap()
}

#[test]
fn a_kernel_is_searched_until_its_verdict_is_settled() {
    let kinds = |report: &Report| report.findings.iter().map(|it| it.kind).collect::<Vec<_>>();
    let first = two_faults("", false);
    assert_eq!((first.verdict, first.gap), (Verdict::Failed, Some(Gap::Stopped)));
    let awaited = two_faults("// litmus: expect assertion", false);
    assert!(
        awaited.verdict == Verdict::Passed && kinds(&awaited).contains(&FindingKind::Assertion)
    );
    let all = two_faults("", true);
    assert!(all.is_complete() && kinds(&all).len() == 2);
}

#[test]
fn what_the_machine_reaches_beyond_the_source_is_the_compilers() {
    let profile = Profile::h100();
    let options = Options { gpu: Some(&profile), ..Options::default() };
    let storing =
        |value| parse(&format!("CUDA t\nint x;\nP0 @ block 0 {{ x = {value}; }}\nexists (x == 1)"));
    let timed = check::check_compiled(&storing(1), &storing(2), &options).unwrap().timed.unwrap();
    assert_eq!((timed.reached.len(), &timed.added_by_compiler[0].values[..]), (0, &[2][..]));
}

#[test]
fn the_machine_is_held_to_ptx_and_not_to_the_chosen_model() {
    let profile = Profile::h100();
    let options = Options { model: Model::Sc, gpu: Some(&profile), ..Options::default() };
    let report = check::check(&parse(&passing("", "", CLAIM)), &options).unwrap();
    let timed = report.timed.unwrap();
    assert_eq!((report.holds, timed.reached.len()), (Some(true), 1));
    assert!(timed.added_by_compiler.is_empty());
}
