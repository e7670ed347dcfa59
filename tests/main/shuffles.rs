//! Values that a shuffle takes from lanes with no part in it.

use warpfence::search::Fault;

use crate::explored::{parse, reduced};

/// Whether such a value has an effect when eight lanes run this after a shuffle down by four.
fn has_effect(rest: &str) -> bool {
    let program = parse(&format!(
        "CUDA test\n// litmus: launch k<<<1, 8>>>()\n__device__ int out[8]; __device__ volatile int flag;
        __global__ void k() {{
            int t = threadIdx.x, v = __shfl_down_sync(0xffffffff, t, 4);\n{rest}
        }}"
    ));
    let findings = reduced(&program).findings;
    assert!(findings.iter().all(|it| it.fault == Fault::AbsentLane), "{findings:?}");
    !findings.is_empty()
}

#[test]
fn a_value_from_an_absent_lane_is_a_fault_once_it_has_an_effect() {
    for rest in [
        "out[t] = v + 1;",
        "atomicAdd(&out[v & 7], 1);",
        "if (v == 100) out[t] = 1;",
        "assert(v != 100);",
        "int w = 0; if (v == 100) w = 1; out[t] = w;",
        "int w = 0; if (v != 100) w = 1; out[t] = w;",
        "v = __shfl_sync(0xff, v, 7); if (t == 0) out[0] = v;",
        "v = __shfl_sync(0xff, t, v & 7); out[t] = v;",
        "v = __any_sync(0xff, v == 100); if (t == 0) out[0] = v;",
        "int a[2] = {0, 0}; a[t & 1] = v; out[t] = a[1];",
        "int a[2] = {0, 0}; if (v == 100) a[t & 1] = 1; out[t] = a[1];",
        "if (v == 100) out[t] = 1; else out[t] = 2;",
        "out[t] = __ballot_sync(0xff, v == 100) & 0x1f;",
        "out[t] = (v | 0xff) >> 4;",
        "int n = 0; while (v > n) n++; out[t] = n;",
        "int w = t; if (t == 0) flag = 1; while (flag == 0) w = max(w, v); out[t] = w;",
        "if (t == 0) flag = 1; out[t] = flag ? v : 0;",
    ] {
        assert!(has_effect(rest), "{rest}");
    }
}

#[test]
fn one_that_is_dropped_is_none() {
    for rest in [
        "if (t < 4) out[t] = v;",
        "out[t] = t < 4 ? v : 0;",
        "out[t] = v * (t < 4) + (v & -(t < 4));",
        "if (v > t) v = t; if (t < 4) out[t] = v;",
        "if (v > t) v = t; v = t; out[t] = v;",
        "v = __shfl_sync(0xff, v, 3); out[t] = v;",
        "for (int d = 2; d > 0; d /= 2) v += __shfl_down_sync(0xff, v, d); if (t == 0) out[0] = v;",
        "int a[2] = {0, 0}; a[t >> 2] = v; out[t] = a[0];",
        "out[t] = __shfl_down_sync(0xff, t, 4, 8);",
        "int w = t; if (v > w && t < 4) w = v; out[t] = w;",
        "if (v != t || threadIdx.x >= 4) out[t] = 1;",
        "out[t] = (t >= 4) | (v != t);",
        "out[t] = __ballot_sync(0xff, v != t) & 0xf;",
        "out[t] = (v | 0xff) & 0x3c;",
        "int a[2] = {0, 0}; if (v > a[t & 1]) a[t & 1] = v; if (t < 4) out[t] = a[1];",
    ] {
        assert!(!has_effect(rest), "{rest}");
    }
}

#[test]
fn a_lane_is_absent_if_it_has_exited_or_is_outside_the_mask() {
    let faults = |mask: u32, second: &str| {
        let program = parse(&format!(
            "CUDA test
            P0 @ warp 0, lane 0 {{ int r = __shfl_sync({mask}, 1, 1); }}
            P1 @ warp 0, lane 1 {{ {second} }}
            exists (P0:r == 2)"
        ));
        reduced(&program).findings.into_iter().map(|it| it.fault).collect::<Vec<_>>()
    };
    assert_eq!(faults(3, "__shfl_sync(3, 2, 1);"), []);
    assert_eq!(faults(3, ""), [Fault::AbsentLane]);
    assert_eq!(faults(1, "__shfl_sync(2, 2, 1);"), [Fault::AbsentLane]);
}
