//! The edits that `fix` can make, and its words for them.

use itertools::Itertools;
use warpfence::repair::Advice;

use crate::command::{folder_of, run};
use crate::fix::{best_text, fix, message};

/// A kernel `k` as a litmus test. Without its first line it is a `.cu` file.
fn kernel(launch: &str, claim: &str, code: &str) -> String {
    format!("CUDA t\n// litmus: launch k<<<{launch}>>>()\n// litmus: forall ({claim})\n{code}\n")
}

fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in {text}");
}

fn lock() -> String {
    let code = "__device__ int m, sum;
__global__ void k() { while (atomicCAS(&m, 0, 1) != 0) {} sum += 2; atomicExch(&m, 0); }";
    kernel("2, 1", "sum == 4", code)
}

fn tree_sum() -> String {
    let folds = [32, 16, 8, 4, 2, 1].map(|gap| format!("  if (t < {gap}) s[t] += s[t + {gap}];"));
    let code = format!(
        "__device__ int total;\n__global__ void k() {{\n  __shared__ int s[64];\n  int t = threadIdx.x;
  if (t % 2) s[t] = 1; else s[t] = 3;\n{}\n  if (t == 0) total = s[0];\n}}",
        folds.join("\n")
    );
    kernel("1, 64", "total == 128", &code)
}

fn operators() -> String {
    let code = "__device__ cuda::atomic<int> flag;\n__device__ int data, seen;
__global__ void k() {
  if (blockIdx.x == 0) {
    data = 5;
    flag += 1;
  } else {
    while (flag == 0) {}
    seen = data;
  }
}";
    kernel("2, 1", "seen == 5", code)
}

#[test]
fn an_atomic_function_is_given_an_order() {
    let text = best_text("t.litmus", &lock());
    assert_has(&text, &["for (int expected = 0; !", "(expected, 1, cuda::memory_order_acquire)"]);
    let ticket = "__device__ unsigned next, now;\n__device__ int sum;
__global__ void k() {
  unsigned mine = atomicAdd(&next, 1);
  while (atomicAdd(&now, 0) != mine) {}
  sum += 2;
  atomicAdd(&now, 1);
}";
    let text = best_text("t.litmus", &kernel("2, 1", "sum == 4", ticket));
    assert_has(&text, &["atomicAdd(&next, 1)", "(now).fetch_add(0, cuda::memory_order_acquire)"]);
}

#[test]
fn an_operator_on_an_atomic_is_given_an_order() {
    let choices = fix("t.litmus", &operators()).choices;
    assert_has(
        &choices.into_iter().map(|choice| choice.text).collect::<String>(),
        &["flag.fetch_add(1, cuda::memory_order_", "flag.load(cuda::memory_order_acquire) == 0"],
    );
}

#[test]
fn many_barriers_are_added_after_branches() {
    let text = best_text("t.litmus", &tree_sum());
    assert_eq!(text.matches("__syncthreads").count(), 1, "{text}");
    assert!(text.matches("__syncwarp").count() >= 5, "{text}");
}

#[test]
fn a_barrier_for_some_lanes_names_them() {
    let code = "__device__ int out[32];
__global__ void k() {
  __shared__ int s[8];
  int t = threadIdx.x, v = 0;
  if (t < 8) {
    s[t] = t;
    v = s[t ^ 1];
  }
  out[t] = v;
}";
    let text = best_text("t.litmus", &kernel("1, 32", "out[0] == 1", code));
    assert_has(&text, &["    s[t] = t;\n    __syncwarp(0xff);\n"]);
}

#[test]
fn named_threads_get_the_barrier_that_they_lack() {
    let test = |seat: &str, barrier: &str| {
        format!(
            "CUDA t\n__device__ int x;\nP0 @ warp 0, lane 0 {{ x = 1; {barrier} }}
P1 @ {seat} {{ int r0 = x; }}\nforall (P1:r0 == 1)"
        )
    };
    let added = best_text("t.litmus", &test("warp 1, lane 0", "__syncthreads();"));
    assert_has(&added, &["x = 1; __syncthreads(); }", "{ __syncthreads(); int r0"]);
    let lanes = best_text("t.litmus", &test("warp 0, lane 2", ""));
    assert_eq!(lanes.matches("__syncwarp(0x5)").count(), 2, "{lanes}");
}

#[test]
fn a_cluster_barrier_keeps_the_owner_of_shared_memory_alive() {
    let text =
        best_text("t.litmus", include_str!("../../litmus/hopper/remote-shared-exited.litmus"));
    assert_eq!(text.matches("barrier.cluster.wait").count(), 4, "{text}");
}

#[test]
fn places_on_one_line_are_told_apart() {
    let text = message(1, "").replace("\n    ", " ").replace("// die Größe", "");
    let choices = fix("t.litmus", &text).choices;
    assert!(choices.len() > 1 && choices.iter().map(|choice| &choice.edits).all_unique());
    let edits = choices.iter().flat_map(|choice| &choice.edits).join("\n");
    assert_has(&edits, &["before `flag = 1` in line 5"]);
}

#[test]
fn a_barrier_that_goes_elsewhere_is_said_to_move() {
    let code = "__device__ int out[64];
__global__ void k() {
  __shared__ int s[64];
  __syncthreads();
  s[threadIdx.x] = 1;
  out[threadIdx.x] = s[63 - threadIdx.x];
}";
    let text = kernel("1, 64", "out[0] == 1", code);
    let choices = fix("t.litmus", &text).choices;
    assert_eq!(choices[0].edits, ["move __syncthreads() at line 7, so that it is before line 9"]);
    assert_has(&choices[0].text, &["[64];\n  s[threadIdx.x] = 1;\n  __syncthreads();\n  out"]);
    assert_eq!(choices.iter().map(|choice| choice.weakens).collect_vec(), [true, false]);

    let folder = folder_of(&[("t.litmus", text)]);
    let added = run(&folder, &["fix", "t.litmus", "--only-add", "--format", "json"]).json();
    assert_eq!(
        added[0]["choices"][0]["edits"],
        serde_json::json!(["add __syncthreads() before line 9"])
    );
}

#[test]
fn a_plain_flag_in_a_module_is_ordered_and_its_data_stays_plain() {
    let text = "// litmus: launch k<<<2, 1>>>()\n// litmus: forall (seen == 7)
.version 8.0\n.target sm_90\n.address_size 64
.global .u32 data;\n.global .u32 flag;\n.global .u32 seen;
.visible .entry k()
{
    .reg .pred %p; .reg .b32 %r;
    mov.u32 %r, %ctaid.x;
    setp.eq.u32 %p, %r, 0;
    @%p st.global.u32 [data], 7;
    @%p st.global.u32 [flag], 1;
    @%p ret;
L:  ld.global.u32 %r, [flag]; setp.eq.u32 %p, %r, 0;
    @%p bra L;
    ld.global.u32 %r, [data];
    st.global.u32 [seen], %r;
    ret;
}";
    let text = best_text("t.ptx", text);
    assert_has(&text, &["ld.acquire.gpu.global.u32 %r, [flag]", "ld.global.u32 %r, [data]"]);
}

#[test]
#[ignore = "needs nvcc"]
fn compiled_files_get_the_same_edits() {
    let best = |test: String, header| best_text("t.cu", &test.replace("CUDA t", header));
    assert_has(&best(lock(), ""), &["__nv_atomic_compare_exchange_n"]);
    assert_has(&best(tree_sum(), ""), &["__syncthreads", "__syncwarp"]);
    assert_has(
        &best(operators(), "#include <cuda/atomic>"),
        &["flag.load(cuda::memory_order_acquire)"],
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_needless_sync_of_a_group_is_removed() {
    let code = "__device__ int out[64];
__global__ void k() {
  __shared__ int s[64];
  auto block = cooperative_groups::this_thread_block();
  block.sync();
  s[threadIdx.x] = 1;
  block.sync();
  out[threadIdx.x] = s[63 - threadIdx.x];
}";
    let text =
        kernel("1, 64", "out[0] == 1", code).replace("CUDA t", "#include <cooperative_groups.h>");
    let repair = fix("t.cu", &text);
    assert_eq!(repair.advice, Advice::Weaken);
    assert_eq!(repair.choices[0].edits, ["remove block.sync() at line 8"]);
}
