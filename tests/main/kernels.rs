//! `.cu` files, through nvcc.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::{Value, json};
use warpfence::syntax::{self, Options};

use crate::command::{folder_of, run, warpfence};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The verdict alone, as JSON, for each file.
fn check(folder: &impl AsRef<Path>, arguments: &[&str]) -> Vec<Value> {
    let fixed = ["check", "--gpu", "none", "--format", "json"];
    run(folder, &[&fixed, arguments].concat()).json()
}

fn check_text(text: &str, arguments: &[&str]) -> Value {
    check(&folder_of(&[("test.cu", text)]), &[&["test.cu"], arguments].concat()).remove(0)
}

fn kinds(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap_or_else(|| panic!("{report}"));
    findings.iter().map(|finding| finding["kind"].as_str().unwrap()).sorted().dedup().collect()
}

fn assert_ok(report: &Value) {
    assert!(kinds(report).is_empty() && report["complete"] == true, "{report}");
}

fn files(folder: PathBuf, extension: &str) -> impl Iterator<Item = (String, String)> {
    let paths = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    paths.filter(move |path| path.extension().is_some_and(|end| end == extension)).map(|path| {
        (
            path.file_stem().unwrap().to_string_lossy().into(),
            std::fs::read_to_string(&path).unwrap(),
        )
    })
}

#[test]
fn without_nvcc_the_error_says_how_to_get_it() {
    let folder = folder_of(&[("k.cu", "// litmus: launch k<<<1, 1>>>()\n__global__ void k() {}")]);
    let mut command = warpfence(&folder, &["check", "k.cu"]);
    let output = command.env("PATH", "").env_remove("CUDA_PATH").output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("install the CUDA toolkit"));
}

#[test]
fn bad_directives_are_refused_before_nvcc_runs() {
    let launch = "// litmus: launch k<<<1, 1>>>()\n";
    crate::syntax::assert_refused(
        "k.cu",
        &format!("{launch}// litmus: forall (x ^= 1)"),
        "write `==`",
    );
    crate::syntax::assert_refused(
        "k.cu",
        &format!("{launch}// litmus: forall ^(x == 1"),
        "never closed",
    );
    let unlaunched = syntax::parse("k.cu", "__global__ void k() {}", &Options::default());
    assert!(unlaunched.unwrap_err().error.message.contains("--launch"));
}

#[test]
#[ignore = "needs nvcc and WARPFENCE_SHARED"]
fn the_shared_kernels_give_their_results_without_being_told() {
    let kernels = files(crate::shared("suites/kernels"), "cu").collect_vec();
    assert_eq!(kernels.len(), 30);
    let untold = kernels
        .iter()
        .map(|(name, text)| (format!("{name}.cu"), text.replace("litmus: expect", "")));
    let untold = untold.collect_vec();
    let folder = folder_of(&untold.iter().map(|(name, text)| (&**name, text)).collect_vec());
    let arguments =
        untold.iter().map(|(name, _)| &**name).chain(["--all", "--timeout", "20"]).collect_vec();
    for (report, (_, text)) in check(&folder, &arguments).iter().zip_eq(&kernels) {
        match text.split("litmus: expect").nth(1).unwrap().split_whitespace().next().unwrap() {
            "ok" => assert_ok(report),
            kind => assert!(kinds(report).contains(&kind), "{report}"),
        }
    }
}

#[test]
#[ignore = "needs nvcc"]
fn nvidias_libraries_are_checked_as_they_are() {
    let libraries = root().join("tests/fixtures/libraries");
    let reports = check(&libraries, &["."]);
    assert_eq!(reports.len(), files(libraries.clone(), "cu").count());
    reports.iter().for_each(assert_ok);
    assert!(kinds(&check(&libraries, &["cub-reduce.cu", "-DNO_BARRIER"])[0]).contains(&"race"));
}

#[test]
#[ignore = "needs nvcc"]
fn catalogue_kernels_give_the_same_verdicts_as_cu_files() {
    let kernels =
        files(root().join("litmus"), "litmus").filter(|(_, text)| text.contains("__global__"));
    let mut pairs = Vec::new();
    for (name, text) in kernels {
        let line = |line: &str| match line.split_whitespace().next() {
            Some("CUDA") if text.contains("cuda::") => {
                "#include <assert.h>\n#include <cuda/atomic>".into()
            }
            Some("CUDA") => "#include <assert.h>".into(),
            Some("forall" | "exists" | "~exists") => format!("// litmus: {line}"),
            _ => line.to_owned(),
        };
        pairs.push((format!("{name}.cu"), text.lines().map(line).join("\n")));
        pairs.push((format!("{name}.litmus"), text));
    }
    assert!(pairs.len() > 40);
    let folder = folder_of(&pairs.iter().map(|(name, text)| (&**name, text)).collect_vec());
    let arguments = pairs.iter().map(|(name, _)| &**name).chain(["--verdict-only"]).collect_vec();
    for (compiled, dialect) in check(&folder, &arguments).iter().tuples() {
        assert_eq!(
            (&compiled["verdict"], &dialect["verdict"]),
            (&json!("passed"), &json!("passed")),
            "{compiled}"
        );
    }
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_compiles_the_launches_and_the_condition() {
    let text = "\u{feff}// litmus: launch fill<<<dim3(1, N), 1>>>(out = int[N]{7}, Pair{-1, 2.5})\r
// litmus: launch lib::tally<<<1, 1>>>(out)\r
// litmus: forall (out[N - 1] == LOW && !(state.big < 5u || state.part != 2.5) && sum(out) == -2)\r
// litmus: locations [state.small]\r
constexpr int N = 2;\r
struct Pair { char a; double b; };\r
static __device__ struct { unsigned big; double part; signed char small; } state;\r
__device__ int sum(const int *p) { int s = 0; for (int i = 0; i < N; i++) s += p[i]; return s; }\r
template <class T> __global__ void fill(T *p, Pair q, int step = 1) {\r
  p[blockIdx.y] = q.a * step;\r
  if (blockIdx.y == 0) state.part = q.b;\r
}\r
namespace lib { static __global__ void tally(int *p) { state.big = p[0]; state.small = p[1]; } }\r
int main() { return 1 / 0; }\r
#define T 16\r
#define code 1";
    let report = check_text(text, &["-DLOW=-1"]);
    assert_ok(&report);
    let values = json!({"state.small": -1, "out[N - 1]": -1, "state.big": u32::MAX, "state.part": 2.5, "out[0]": -1});
    assert_eq!(report["outcomes"][0]["values"], values);
    assert_eq!(kinds(&check_text(text, &["-DLOW=0"])), ["condition"]);
}

#[test]
#[ignore = "needs nvcc"]
fn errors_point_at_the_source() {
    let refusal = |text: &str| {
        let error = syntax::parse("k.cu", text, &Options::default()).unwrap_err().error;
        (error.span.unwrap().line, error.message)
    };
    let kernel = "__device__ int a[2], i;\n__global__ void k(int) {}\n";
    for (directives, complaint) in [
        ("int oops = ;\n// litmus: launch k<<<1, 1>>>(0)", "nvcc: expected an expression"),
        ("// litmus: launch k<<<1, 1>>>(missing)", "nvcc: identifier \"missing\""),
        ("// litmus: forall a[i] == 0\n// litmus: launch k<<<1, 1>>>(0)", "not a constant"),
    ] {
        let (line, message) = refusal(&format!("{kernel}{directives}"));
        assert!(line == 3 && message.contains(complaint), "{line}: {message}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_finding_in_a_header_is_waived_there() {
    let main = "// litmus: launch k<<<2, 1>>>(int[1])\n#include \"mark.cuh\"\n__global__ void k(int *p) { mark(p); }";
    let header = "__device__ void mark(int *p) {\n  *p = 1; // litmus: waive race\n}";
    let report =
        check(&folder_of(&[("in/k.cu", main), ("in/mark.cuh", header)]), &["in/k.cu"]).remove(0);
    assert_ok(&report);
    assert_eq!(report["waived"].as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs nvcc"]
fn the_machine_gets_optimised_code_over_the_same_memory() {
    let text = "// litmus: launch k<<<1, 1>>>()\n// litmus: forall (width == 8)\n\
        __device__ int limit, width;\n__global__ void k() { int end = limit; width = end - (end - 8); }";
    let parsed = syntax::load("k.cu", text, &Options::default()).unwrap();
    let accesses = |program: &warpfence::program::Program| {
        program.bodies[0]
            .code
            .iter()
            .filter_map(|instruction| instruction.op.access())
            .collect_vec()
    };
    assert_eq!(accesses(&parsed.program)[1..], accesses(parsed.compiled()));
    assert_eq!(parsed.program.observed, parsed.compiled().observed);
    assert!(!parsed.runnable.unwrap().ptx.contains(".entry __warpfence_"));
}
