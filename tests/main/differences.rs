//! Where the ISA and the published models part ways. `docs/model.md` has the same table.

use warpfence::model::Model;
use warpfence::search::{Options, explore};

use crate::explored::columns;

const STALE: &str = r"P1:r0 == 1 /\ P1:r1 == 0";

/// `expected` has A or F for `ptx`, `ptx-6.0` and `ptx-7.5`.
#[track_caller]
fn assert_verdicts(expected: &str, start: &str, ctas: &[u32], threads: &str, outcome: &str) {
    let program = columns(start, ctas, threads, &format!("exists ({outcome})"));
    for outcomes in [true, false] {
        let verdicts = [Model::Ptx, Model::Ptx60, Model::Ptx75].map(|model| {
            let result =
                explore(&program, &Options { model, outcomes, ..Options::default() }).unwrap();
            assert!(result.is_complete());
            if result.witness.is_some() { 'A' } else { 'F' }
        });
        assert_eq!(String::from_iter(verdicts), expected);
    }
}

#[test]
fn an_sc_fence_releases_only_in_the_isa() {
    let threads =
        "st.weak x, 1; fence.sc.gpu; st.relaxed.gpu f, 1 // ld.acquire.gpu r0, f; ld.weak r1, x";
    assert_verdicts("FAA", "x=0; f=0;", &[0, 1], threads, STALE);
}

#[test]
fn fences_form_patterns_in_every_model() {
    let threads = "st.weak x, 1; fence.acq_rel.gpu; st.relaxed.gpu f, 1 // ld.relaxed.gpu r0, f; fence.acq_rel.gpu; ld.weak r1, x";
    assert_verdicts("FFF", "x=0; f=0;", &[0, 1], threads, STALE);
}

#[test]
fn a_reduction_acquires_only_in_the_published_models() {
    let threads = "st.weak x, 1; st.release.gpu f, 1 // red.relaxed.gpu.add f, 1; fence.acq_rel.gpu; ld.weak r1, x";
    assert_verdicts("AFF", "x=0; f=0;", &[0, 1], threads, r"f == 2 /\ P1:r1 == 0");
}

#[test]
fn the_first_model_ignores_aliases() {
    assert_verdicts(
        "AFA",
        "x=0; y @ generic aliases x;",
        &[0],
        "st.weak x, 1; ld.weak r0, y",
        "P0:r0 == 0",
    );
}

#[test]
fn a_flag_read_through_an_alias_is_not_morally_strong() {
    let threads = "st.weak x, 1; st.release.gpu f, 1 // ld.acquire.gpu r0, g; ld.weak r1, x";
    assert_verdicts("AFA", "x=0; f=0; g @ generic aliases f;", &[0, 1], threads, STALE);
}

#[test]
fn the_proxy_model_lacks_sc_per_location() {
    let threads = "st.weak x, 1; st.relaxed.cta x, 2; ld.relaxed.gpu r0, x // st.weak x, 3; st.relaxed.gpu x, 4 // ld.relaxed.gpu r0, x; ld.relaxed.cta r1, x";
    assert_verdicts("FFA", "x=0;", &[0, 1, 0], threads, r"P0:r0 == 3 /\ P2:r0 == 4 /\ P2:r1 == 1");
}

#[test]
fn a_failed_swap_writes_only_in_the_published_models() {
    assert_verdicts(
        "FAA",
        "x=0;",
        &[0, 1],
        "st.weak x, 1 // atom.relaxed.gpu.cas r0, x, 5, 6",
        "x == 0",
    );
}

#[test]
fn an_exchange_depends_on_its_read_only_in_the_isa() {
    let threads = "atom.relaxed.gpu.exch r0, x, 1 // ld.weak r0, x; st.weak x, r0";
    assert_verdicts("FAA", "x=0;", &[0, 1], threads, r"P0:r0 == 1 /\ P1:r0 == 1");
}

#[test]
fn no_model_makes_values_from_thin_air() {
    let threads = "ld.weak r0, x; st.weak y, r0 // ld.weak r0, y; st.weak x, r0";
    assert_verdicts("FFF", "x=0; y=0;", &[0, 1], threads, "P0:r0 == 7");
}

#[test]
fn a_barrier_is_no_fence_towards_others() {
    let threads =
        "st.weak x, 1; bar.cta.sync 0; st.relaxed.cta f, 1 // ld.acquire.cta r0, f; ld.weak r1, x";
    assert_verdicts("AAA", "x=0; f=0;", &[0, 0], threads, STALE);
}

#[test]
fn a_pattern_may_span_proxies() {
    let threads = "st.weak x, 1; st.release.gpu f, 1; sust.relaxed.gpu s, 2 // suld.relaxed.gpu r0, s; ld.acquire.gpu r2, f; ld.weak r1, x";
    assert_verdicts(
        "FFF",
        "x=0; f=0; s @ surface aliases f;",
        &[0, 1],
        threads,
        r"P1:r0 == 2 /\ P1:r1 == 0",
    );
}

#[test]
fn a_dependency_folds_away_only_in_the_isa() {
    let threads = "ld.weak r0, x; sub r1, r0, r0; add r1, r1, 1; st.weak y, r1 // ld.weak r0, y; st.weak x, r0";
    assert_verdicts("AFF", "x=0; y=0;", &[0, 1], threads, "P0:r0 == 1");
}

#[test]
fn a_control_dependency_ends_at_the_rejoin_only_in_the_isa() {
    let threads = "ld.weak r0, x; beq r0, 0, LC0; st.weak z, 1; LC0:; st.weak y, 1 // ld.weak r0, y; st.weak x, r0";
    assert_verdicts("AFF", "x=0; y=0; z=0;", &[0, 1], threads, "P0:r0 == 1");
}
