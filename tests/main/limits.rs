//! Input at ten times each stated limit is refused, by a process that may use 1 GB.
#![cfg(unix)]

use std::fs::File;
use std::process::Command;

use warpfence::program::{Memory, Program};
use warpfence::syntax::limits;

use crate::command::folder_of;

fn assert_refused(name: &str, text: &str, length: usize) {
    let folder = folder_of(&[(name, text)]);
    // A sparse file costs neither time nor disk.
    let file = File::options().write(true).open(folder.path().join(name)).unwrap();
    file.set_len(length.max(text.len()) as u64).unwrap();
    let script = r#"ulimit -v 1000000; exec "$0" check --jobs 1 "$1""#;
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_warpfence"), name]).current_dir(&folder);
    let output = shell.output().unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{error}");
    assert!(error.contains("limit") && error.len() < 2000, "{error}");
}

fn kernel(launch: &str, declarations: &str, body: &str) -> String {
    format!(
        "CUDA t\n// litmus: launch k<<<{launch}>>>()\n{declarations}\n__global__ void k() {{ {body} }}"
    )
}

fn module(declarations: &str, body: &str) -> String {
    format!(
        "// litmus: launch k<<<1, 1>>>()\n.version 8.0\n.target sm_90\n.address_size 64\n\
         {declarations}\n.visible .entry k() {{ {body} ret; }}"
    )
}

#[test]
fn large_files() {
    assert_refused("t.litmus", &kernel("1, 1", "", ""), 10 * limits::LITMUS_BYTES);
    assert_refused("t.ptx", &module("", ""), 10 * limits::FILE_BYTES);
}

#[test]
fn deep_nesting() {
    let nest = |open: &str, middle: &str, close: &str| {
        format!(
            "{}{middle}{}",
            open.repeat(10 * limits::NESTING),
            close.repeat(10 * limits::NESTING)
        )
    };
    for body in
        [format!("x = {};", nest("(", "1", ")")), nest("{", "", "}"), nest("if (x) ", ";", "")]
    {
        assert_refused("t.litmus", &kernel("1, 1", "int x;", &body), 0);
    }
    let condition =
        format!("{}\nexists {}", kernel("1, 1", "int x;", ""), nest("(", "x == 1", ")"));
    assert_refused("t.litmus", &condition, 0);
    assert_refused("t.ptx", &module("", &nest("{", "", "}")), 0);
}

#[test]
fn many_threads() {
    let launch = format!("{}, 1024", 10 * Program::MAX_THREADS / 1024);
    assert_refused("t.litmus", &kernel(&launch, "", ""), 0);
    assert_refused("t.litmus", &kernel("1, 10240", "", ""), 0);
    let clusters =
        module("", "").replace("<<<1,", "<<<160,").replace("k() {", "k() .reqnctapercluster 160 {");
    assert_refused("t.ptx", &clusters, 0);
}

#[test]
fn many_launches() {
    let launches = format!("CUDA t\n__global__ void k() {{}}\n{}", "k<<<1, 1>>>();\n".repeat(2560));
    assert_refused("t.litmus", &launches, 0);
}

#[test]
fn large_initialisers() {
    // Only its last row is given, but all that comes before must be stored.
    let array = |i| format!("char a{i}[2][{}] = {{{{0}}, {{1}}}};", limits::INITIAL_BYTES);
    assert_refused("t.litmus", &kernel("1, 1", &(0..10).map(array).collect::<String>(), ""), 0);
}

#[test]
fn much_local_memory() {
    let bytes = 10 * limits::LOCAL_BYTES;
    assert_refused("t.litmus", &kernel("1, 1", "", &format!("char a[{bytes}];")), 0);
    let indexed = format!(
        ".local .b8 a[{bytes}]; .reg .b64 %r<2>; .reg .b32 %t; mov.u32 %t, %tid.x; cvt.u64.u32 %r0, %t;
        mov.u64 %r1, a; add.u64 %r1, %r1, %r0; st.local.u8 [%r1], 1;"
    );
    assert_refused("t.ptx", &module("", &indexed), 0);
}

#[test]
#[ignore = "needs nvcc"]
fn long_conditions() {
    for (turns, term) in [(10 * limits::EVALUATION_STEPS, "i"), (10 * limits::TERM_SIZE, "x")] {
        let text = format!(
            "// litmus: launch k<<<1, 1>>>()\n// litmus: forall (sum() == 0)\n__device__ int x;
            __device__ int sum() {{ int s = 0; for (int i = 0; i < {turns}; i++) s ^= {term}; return s; }}
            __global__ void k() {{}}"
        );
        assert_refused("t.cu", &text, 0);
    }
}

#[test]
fn large_variables() {
    let array = format!(".global .b8 a[{}];", 10 * Memory::MAX_VARIABLE_BYTES);
    assert_refused("t.ptx", &module(&array, "st.global.u8 [a], 1;"), 0);
}

#[test]
fn calls_that_multiply_when_inlined() {
    let levels = (10 * limits::INSTRUCTIONS).ilog2() + 1;
    let callers =
        (1..=levels).map(|i| format!(".func f{i}() {{ call f{0}; call f{0}; ret; }}\n", i - 1));
    let functions = format!(".func f0() {{ membar.gl; ret; }}\n{}", callers.collect::<String>());
    assert_refused("t.ptx", &module(&functions, &format!("call f{levels};")), 0);
}
