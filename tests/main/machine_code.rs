//! `cost` on what ptxas makes of a kernel.

use serde_json::Value;

use crate::command::{folder_of, run};

fn cost(name: &str, text: &str, arguments: &[&str]) -> Value {
    let arguments = [&["cost", name, "--format", "json", "--beside", "none"], arguments].concat();
    let folder = folder_of(&[(name, text)]);
    run(&folder, &arguments).json().remove(0)
}

fn kernel(launch: &str, body: &str) -> String {
    format!(
        "// litmus: launch k<<<{launch}>>>(0)\n#include <cassert>
        __device__ int out[1024]; __constant__ int table[1024] = {{1}};
        __global__ void k(int zero) {{ __shared__ volatile int s[1024]; int t = threadIdx.x;\n{body}\n}}"
    )
}

fn cycles(launch: &str, body: &str) -> f64 {
    let line = cost("k.cu", &kernel(launch, body), &[]);
    assert_eq!(line["machine_code"], true, "{line}");
    line["cycles"]["median"].as_f64().unwrap()
}

#[test]
#[ignore = "needs nvcc"]
fn machine_code_computes_what_its_ptx_does() {
    let fold = "__device__ unsigned long long total;
        __global__ void fold() { for (auto digest : digests) total = total * 1000003 + digest; }
        // litmus: launch fold<<<1, 1>>>()\n// litmus: exists (total == 0)";
    let files =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/instructions")).unwrap();
    let paths: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    assert!(paths.len() >= 6);
    for path in paths {
        let text = std::fs::read_to_string(&path).unwrap() + fold;
        let [ptx, assembled] = ["opt", "sass"].map(|it| cost("k.cu", &text, &["--schedule", it]));
        assert!(ptx["values"]["total"].as_f64().is_some_and(|it| it != 0.0), "{path:?}: {ptx}");
        assert_eq!(assembled["values"], ptx["values"], "{path:?}: {assembled}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn cycles_count_against_the_users_lines() {
    let body = "long long x = out[t] + (1ll << 60);\nx /= zero + t + 3;\n__threadfence();
        x /= zero + t + 5;\nout[t] = x;";
    let text = kernel("1, 32", body);
    let (launch, header) = (text.lines().next().unwrap(), text.replacen("litmus", "", 1));
    let folder = folder_of(&[
        ("k.cu", &text),
        ("ядро 核.cu", &text),
        ("outer.cu", &format!("{launch}\n#include \"inner.cuh\"")),
        ("inner.cuh", &header),
    ]);
    for (name, source) in
        [("k.cu", "k.cu"), ("ядро 核.cu", "ядро 核.cu"), ("outer.cu", "inner.cuh")]
    {
        let line = run(&folder, &["cost", name, "--format", "json"]).json().remove(0);
        // A trip to L2, a routine of ptxas's own, a fence from a header, and that routine again.
        for (number, range) in
            [(5, 250.0..400.0), (6, 200.0..600.0), (7, 600.0..720.0), (8, 200.0..600.0)]
        {
            assert!(range.contains(&of_line(&line, source, number)), "line {number}: {line}");
        }
        assert!(line["schedule"].as_str().unwrap().starts_with("sass,p"), "{line}");
    }
}

fn of_line(cost: &Value, file: &str, number: u64) -> f64 {
    let is_there =
        |part: &&Value| part["line"] == number && part["file"].as_str().unwrap().ends_with(file);
    cost["by_line"]
        .as_array()
        .unwrap()
        .iter()
        .filter(is_there)
        .map(|part| part["cycles"].as_f64().unwrap())
        .sum()
}

/// On the card a first constant takes 315 cycles and a known one 50, and 32 addresses take 390.
#[test]
#[ignore = "needs nvcc"]
fn constants_start_cold_and_are_read_one_address_at_a_time() {
    let reads = |indices: &[&str]| {
        let read = |index: &&str| format!("s[t] = table[s[t] * zero + {index}];");
        cycles("1, 32", &indices.iter().map(read).collect::<String>())
    };
    let first = reads(&["0"]);
    let [known, cold, spread] = ["1", "512", "t % 16"].map(|it| reads(&["0", it]) - first);
    assert!((240.0..290.0).contains(&(cold - known)), "{known} {cold}");
    assert!((150.0..190.0).contains(&(spread - known)), "{known} {spread}");
}

#[track_caller]
fn assert_link(card: f64, link: &str) {
    let chain = |links| {
        let body = format!("unsigned x = t + zero; {} out[t] = x;", link.repeat(links));
        cycles("1, 32", &body)
    };
    let each = (chain(48) - chain(16)) / 32.0;
    assert!((each / card - 1.0).abs() < 0.05, "{link}: {each} against {card}");
}

#[test]
#[ignore = "needs nvcc"]
fn a_link_of_a_chain_takes_what_it_does_on_the_card() {
    assert_link(9.0, "x = __umulhi(x, x);");
    assert_link(24.0, "x = __shfl_xor_sync(~0u, x, 1);");
    assert_link(26.0, "x = __shfl_sync(~0u, x, x);");
    // The card takes 26, and 2 for each further lane at a word.
    assert_link(28.0, "x = atomicExch((unsigned *)s + t % 16, x);");
}

/// On the card atomics on 4 KiB are all near or all far, and those on more always wait for a far one.
#[test]
#[ignore = "needs nvcc"]
fn the_lines_of_a_page_have_one_home() {
    let spread = |stride: u32| {
        let text = format!(
            "// litmus: launch k<<<1, 32>>>(int[65536])\n__global__ void k(int *words) {{
            for (int i = 0, x = 1; i < 8; i++) x = atomicExch(words + threadIdx.x * {stride}, x); }}"
        );
        let cycles = &cost("k.cu", &text, &[])["cycles"];
        cycles["p10"].as_f64().unwrap() / cycles["p90"].as_f64().unwrap()
    };
    let [page, pages] = [8, 2048].map(spread);
    assert!(page < 0.7 && pages > 0.9, "{page} {pages}");
}

#[test]
#[ignore = "needs nvcc"]
fn a_race_within_a_block_is_run_with_several_timings() {
    let runs = |body| cost("k.cu", &kernel("1, 128", body), &[])["runs"].as_u64().unwrap();
    let lock = "s[0] = 0; __syncthreads(); if (t % 32) return;
        while (atomicExch((int *)s, 1)) {} s[1] = t; s[0] = 0;";
    assert_eq!([runs("s[t] = t;"), runs(lock)], [1, 41]);
}

#[test]
#[ignore = "needs nvcc"]
fn a_lock_within_a_warp_is_taken_by_each_lane() {
    let lock =
        "while (atomicCAS(out, 0, 1)) {} s[0] = s[0] + 1; __threadfence(); atomicExch(out, 0);";
    let [few, many] = ["1, 4", "1, 16"].map(|launch| cycles(launch, lock));
    assert!((3.5..4.5).contains(&(many / few)), "{few} {many}");
}

#[test]
#[ignore = "needs nvcc"]
fn a_kernel_that_fails_has_no_cost() {
    for (body, words) in [
        ("assert(zero);", "k.cu:5: no cost on the H100: an assertion fails"),
        ("out[t + 1024 + zero] = 1;", "k.cu:5: no cost on the H100: the machine faults"),
        ("s[t + 1024 + zero] = 1;", "k.cu:5: no cost on the H100: the machine faults"),
        ("s[t] = 0; while (!s[zero]) {}", "k.cu:5: no cost on the H100: the machine hangs"),
    ] {
        let line = cost("k.cu", &kernel("1, 32", body), &[]);
        assert!(line["error"].as_str().is_some_and(|it| it.contains(words)), "{line}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_long_kernel_keeps_its_faults_and_its_clock() {
    let work = "unsigned x = t; for (int i = 0; i < 4000 + zero; i++) x = x * x + i; out[t] = x;";
    let line = cost("k.cu", &kernel("1, 256", &format!("{work} s[t + 1000] = 1;")), &[]);
    assert!(line["error"].as_str().is_some_and(|it| it.contains("the machine faults")), "{line}");
    let timed = format!("{work} auto start = clock64(); assert(clock64() > start);");
    assert!(cycles("1, 256", &timed) > 4000.0);
}

const MODULE: &str = "// litmus: launch k<<<1, 32>>>()\n.version 8.0\n.target sm_90\n.address_size 64
    .global .u32 x; .global .u32 y;\n.visible .entry k() { .reg .b32 %r; st.global.u32 [y], 1;\nld.volatile.global.u32 %r, [x];\nst.global.u32 [x], %r; ret; }";

#[test]
fn without_nvcc_a_module_is_estimated_and_says_so() {
    let folder = folder_of(&[("k.ptx", MODULE)]);
    let result = run(&folder, &["cost", "k.ptx", "--nvcc", "./absent"]);
    assert!(
        result.status == 0 && result.stdout.contains("note: this rests on an estimate"),
        "{result:?}"
    );
    let line = cost("k.ptx", MODULE, &["--nvcc", "./absent"]);
    assert!(
        line["machine_code"] == false && line["cycles"]["median"].as_u64() > Some(250),
        "{line}"
    );
    let replay = cost("k.ptx", MODULE, &["--nvcc", "./absent", "--schedule", "sass"]);
    assert!(replay["error"].as_str().unwrap().contains("there is none"), "{replay}");
}

#[test]
#[ignore = "needs nvcc"]
fn with_nvcc_a_module_is_assembled() {
    let line = cost("k.ptx", MODULE, &[]);
    assert!(line["machine_code"] == true && of_line(&line, "k.ptx", 7) > 250.0, "{line}");
    assert_eq!(cost("k.ptx", MODULE, &["--no-compiler"])["machine_code"], false);
}
