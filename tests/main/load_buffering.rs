//! Reads that take their value from a write which is issued after them.

use warpfence::search::Options;

use crate::explored::{self, columns, complete, kinds};
use crate::search::{cuda, values};

#[test]
fn load_buffering_is_learnt_in_a_kernel_and_past_a_spin() {
    for (first, second) in [(0, 1), (1, 0)] {
        let result = cuda(&format!(
            "volatile int x, y; int out; __global__ void k() {{
            if (blockIdx.x == {first}) {{ int r = x; y = 1; out = r; }}
            if (blockIdx.x == {second} && y == 1) x = 1; }}\nk<<<2, 1>>>();\nexists (out == 1)"
        ));
        assert_eq!(values(&result), [[0], [1]]);
    }
    let threads = "LC0:; ld.weak r0, z; beq r0, 0, LC0; st.weak x, 1 // ld.weak r0, x; st.weak y, 1 // ld.weak r0, y; st.weak z, r0";
    let program = columns("", &[0, 0, 0], threads, "exists (P1:r0 == 1)");
    assert_eq!(values(&complete(&program, Options::default())), [[0], [1]]);
}

#[test]
fn a_promise_completes_a_chain_of_observation() {
    let threads = "atom.relaxed.gpu.add r0, y, 1; st.release.gpu x, 1 // atom.relaxed.gpu.add r0, x, 0 // atom.relaxed.cta.add r0, x, 2
        // ld.relaxed.gpu r0, x; fence.acq_rel.gpu; atom.relaxed.gpu.add r1, y, 0";
    let outcome = r"exists (P1:r0 == 0 /\ P2:r0 == 0 /\ P3:r0 == 0 /\ P3:r1 == 0 /\ x == 0)";
    assert_eq!(
        kinds(&explored::reduced(&columns("x=0; y=0;", &[0, 1, 1, 0], threads, outcome))),
        ["race"]
    );
}

#[test]
fn load_buffering_goes_through_a_spin_and_an_exit() {
    let threads = "bar.sync 0; st.weak x, 1 // ld.weak r0, x; LC1:; ld.weak r1, y; beq r1, 0, LC1 // st.weak y, 1";
    let program = columns("x=0; y=0;", &[0, 0, 0], threads, "exists (P1:r0 == 1)");
    assert_eq!(values(&complete(&program, Options::default())), [[0], [1]]);
}

#[test]
fn a_later_turn_is_promised_whether_or_not_an_earlier_one_writes() {
    let threads = "LC1:; atom.relaxed.gpu.cas r0, y, 0, 1; add r1, r1, 1; bne r1, 2, LC1 // red.relaxed.cta.add y, 1";
    let program = columns("y=0; P0:r1=0;", &[0, 1], threads, r"exists (P0:r0 == 0 /\ y == 2)");
    assert!(complete(&program, Options::default()).witness.is_some());
}

#[test]
fn load_buffering_is_learnt_along_a_chain_of_dependent_threads() {
    for link in
        ["y = x;", "{ if (threadIdx.x == 0) s = x; __syncthreads(); if (threadIdx.x == 1) y = s; }"]
    {
        let threads = 1 + usize::from(link.contains("threadIdx"));
        let result = cuda(&format!(
            "volatile int x, y, z; int seen; __global__ void k() {{ __shared__ int s;
            if (blockIdx.x == 1) {link}
            else if (threadIdx.x == 0 && blockIdx.x == 0) {{ int r = z; x = 1; seen = r; }}
            else if (threadIdx.x == 0 && y == 1) z = 1; }}\nk<<<3, {threads}>>>();\nexists (seen == 1)"
        ));
        assert_eq!(values(&result), [[0], [1]], "{link}");
    }
}

#[test]
fn a_failed_turn_can_pass_a_racing_value_on() {
    let threads = "LC1:; atom.relaxed.gpu.exch r0, x, 1; beq r0, 1, LC1 // red.relaxed.gpu.add x, 1; st.weak x, 1";
    let program = columns("x=0;", &[0, 0], threads, "exists (P0:r0 == 2)");
    assert_eq!(values(&complete(&program, Options::default())), [[0], [2]]);
}

#[test]
fn load_buffering_is_learnt_through_exits_and_atomics() {
    let as_kernel = |threads: &str, ctas: &[u32], condition: &str| {
        let mut program = columns("x=0; y=0; z=0;", ctas, threads, condition);
        program.launches[0].kernel = "k".into();
        complete(&program, Options::default()).witness.is_some()
    };
    let atomic = "red.relaxed.gpu.add y, 1 // ld.weak r0, y; bar.sync 0; st.weak y, 1";
    assert!(as_kernel(atomic, &[0, 0], "exists (P1:r0 == 2)"));
    let spin = "ld.weak r0, x; atom.relaxed.gpu.add r1, x, 1; LC0:; ld.weak r2, x; beq r2, 0, LC0
        // atom.relaxed.gpu.cas r0, x, 1, 1";
    assert!(as_kernel(spin, &[0, 0], "exists (P0:r0 == 1)"));
    let late = "ld.weak r0, x // ld.weak r0, z; bar.sync 0; st.weak y, 1
        // st.weak z, 1; ld.weak r0, y; beq r0, 0, LC0; st.weak x, 1; LC0:";
    assert!(as_kernel(late, &[0, 0, 1], r"exists (P0:r0 == 1 /\ P1:r0 == 1)"));
}

#[test]
fn the_result_of_a_private_atomic_does_not_depend_on_its_operand() {
    let threads = "ld.weak r0, x; atom.relaxed.gpu.add r1, z, r0; add r1, r1, 1; st.weak y, r1
        // ld.weak r0, y; st.weak x, r0";
    let program = columns("x=0; y=0; z=0;", &[0, 1], threads, "exists (P0:r0 == 1)");
    assert_eq!(values(&complete(&program, Options::default())), [[0], [1]]);
}

#[test]
fn load_buffering_can_steer_a_kernel_round_its_fence() {
    let seen = |guard: &str| {
        values(&cuda(&format!(
            "volatile int x, y; int seen; __global__ void k() {{
            if (blockIdx.x == 0) {{ int r = x; if ({guard}) __threadfence(); y = 1; seen = r; }}
            else if (y == 1) {{ __threadfence(); x = 1; }} }}\nk<<<2, 1>>>();\nexists (seen == 1)"
        )))
    };
    assert_eq!(seen("r == 0"), [[0], [1]]);
    assert_eq!(seen("r < 2"), [[0]]);
}

#[test]
fn a_dependency_runs_through_a_skipped_write_to_private_memory() {
    let threads = "ld.weak r0, x; beq r0, 0, LC0; st.weak z, 2; LC0:; ld.weak r1, z; and r1, r1, 1; add r1, r1, 1; st.weak y, r1
        // ld.weak r0, y; st.weak x, r0";
    let program = columns("x=0; y=0; z=0;", &[0, 1], threads, "exists (P0:r0 == 1)");
    assert_eq!(values(&complete(&program, Options::default())), [[0]]);
}
