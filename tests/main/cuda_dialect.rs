//! The `CUDA` litmus dialect: C's semantics, the mapping to PTX, and bad input.

use itertools::Itertools;
use proptest::prelude::*;
use warpfence::program::{FindingKind, Op, Order, Program, Scope};
use warpfence::search::{self, Exploration};
use warpfence::syntax::{self, ParseError};

fn parse(text: &str) -> Result<Program, ParseError> {
    syntax::parse("test.litmus", text, &syntax::Options::default())
}

fn program(test: &str) -> Program {
    parse(&format!("CUDA test\n{test}")).unwrap_or_else(|error| panic!("{:?}", error.error))
}

fn explore(program: &Program) -> Exploration {
    let exploration = search::explore(program, &search::Options::default()).unwrap();
    assert!(exploration.is_complete());
    exploration
}

/// Requires that the test runs to its end with every assertion holding.
fn assert_clean(test: &str) {
    let program = program(test);
    let exploration = explore(&program);
    let failed = exploration.findings.iter().map(|finding| &program.instruction(finding.site).op);
    assert_eq!(failed.collect_vec(), Vec::<&Op>::new());
    assert!(exploration.coverage.terminates && exploration.witness.is_none());
}

fn kinds(test: &str) -> Vec<FindingKind> {
    explore(&program(test)).findings.iter().map(|finding| finding.fault.kind()).collect()
}

#[test]
fn expressions_and_statements_mean_what_they_do_in_c() {
    assert_clean(&format!(
        "// litmus: launch semantics<<<1, 1>>>()\n{}",
        include_str!("semantics.cuh")
    ));
}

#[test]
fn a_false_assertion_is_found() {
    assert_eq!(kinds("P0 { int r = 1; assert(r == 2); }"), [FindingKind::Assertion]);
    assert_eq!(kinds("P0 { float f = -0.0f; assert(f); }"), [FindingKind::Assertion]);
}

#[test]
fn warp_primitives_exchange_values() {
    assert_clean(
        "__global__ void k() {
            int lane = threadIdx.x;
            assert(__shfl_sync(~0, lane, 5) == 5 && __shfl_sync(~0, lane, 1, 8) == lane / 8 * 8 + 1);
            assert(__shfl_up_sync(~0, lane, 1, 8) == (lane % 8 ? lane - 1 : lane));
            assert(__shfl_down_sync(~0, -0.5 * lane, 2) == -0.5 * (lane < 30 ? lane + 2 : lane));
            assert(__ballot_sync(~0, lane & 2) == 0xcccccccc && __match_any_sync(~0, lane / 4) == 15u << (lane & 28));
            assert(__any_sync(~0, lane == 3) && !__all_sync(~0, lane));
            assert(__syncthreads_and(2) == 1 && __syncthreads_or(0) == 0);
        }
        k<<<1, 32>>>();",
    );
}

#[test]
fn launches_bind_shapes_and_arguments() {
    assert_clean(
        "int cell[2][3], total;
        __global__ void fill(int *to, int step) { to += 3 * threadIdx.y; to[blockIdx.x] = step++; }
        __global__ void add(const int from[], int *sum, int n) { while (n--) *sum += from[n]; }
        fill<<<3, dim3(1, 2)>>>(cell[0], 7);
        add<<<1, 1>>>(&cell[0][0], &total, 2 * 3);
        forall (total == 42 && cell[1][2] == 7)",
    );
}

#[test]
fn placements_share_what_they_name() {
    for (first, second, scope, one_warp) in [
        ("@ lane 0", "@ lane 1", Scope::Cta, true),
        ("@ warp 0", "@ warp 1", Scope::Cta, false),
        ("@ block 0", "@cta 0,gpu 0", Scope::Cta, false),
        ("@ cluster 0", "@ cluster 0", Scope::Cluster, false),
        ("", "", Scope::Gpu, false),
        ("@ block 1", "", Scope::Gpu, false),
        ("", "@ warp 0", Scope::Gpu, false),
        ("@ gpu 0, block 0", "@ gpu 1, block 0", Scope::Sys, false),
    ] {
        let threads = program(&format!("P0 {first} {{}} P1 {second} {{}}")).threads;
        let (a, b) = (threads[0].placement, threads[1].placement);
        assert_eq!((a.common_scope(b), a.warp == b.warp), (scope, one_warp), "{first}, {second}");
    }
}

#[test]
fn constructs_lower_as_nvcc_lowers_them() {
    use Order::{AcqRel, Acquire, Relaxed, Release, Sc, Volatile};
    use Scope::{Cta, Gpu, Sys};
    type Lowered = (&'static str, Order, Scope);
    let cases: &[(&str, &[Lowered])] = &[
        ("v = 1;", &[("st", Volatile, Sys)]),
        ("v;", &[("ld", Volatile, Sys)]),
        ("__threadfence();", &[("fence", Sc, Gpu)]),
        ("atomicAdd(&x, 1);", &[("atom", Relaxed, Gpu)]),
        ("atomicCAS_block(&x, 0, 1);", &[("atom", Relaxed, Cta)]),
        ("int r = a;", &[("fence", Sc, Gpu), ("ld", Acquire, Gpu)]),
        ("a = 1;", &[("fence", Sc, Gpu), ("st", Relaxed, Gpu)]),
        ("a++;", &[("fence", Sc, Gpu), ("atom", Acquire, Gpu)]),
        ("cuda::atomic_ref<int>(x).store(1, cuda::memory_order_release);", &[("st", Release, Sys)]),
        ("auto r = atomic_ref<int>{x}; r.load(memory_order_relaxed);", &[("ld", Relaxed, Sys)]),
        (
            "int e = 0; a.compare_exchange_weak(e, 1, memory_order_release, memory_order_acquire);",
            &[("atom", AcqRel, Gpu)],
        ),
        ("cuda::atomic_thread_fence(cuda::std::memory_order_release);", &[("fence", AcqRel, Sys)]),
        ("cuda::atomic_thread_fence(cuda::memory_order_relaxed);", &[]),
    ];
    for (statement, expected) in cases {
        let declarations = "int x; volatile int v; cuda::atomic<int, cuda::thread_scope_device> a;";
        let program = program(&format!("{declarations} P0 {{ {statement} }}"));
        let lowered =
            program.bodies[0].code.iter().filter_map(|instruction| match instruction.op {
                Op::Load { access, .. } => Some(("ld", access.order, access.scope)),
                Op::Store { access, .. } => Some(("st", access.order, access.scope)),
                Op::Atomic { access, .. } => Some(("atom", access.order, access.scope)),
                Op::Fence { order, scope } => Some(("fence", order, scope)),
                _ => None,
            });
        assert_eq!(lowered.collect_vec(), *expected, "{statement}");
    }
}

#[test]
fn accesses_have_exact_spans_and_constant_addresses() {
    let line = "\t/* é */ to[1] = a[2]; __threadfence(); atomicAdd(&a[0], 1);";
    let program =
        program(&format!("int a[4]; __global__ void k(int *to) {{\n{line}\n}} k<<<1, 1>>>(a);"));
    let written = program.bodies[0].code.iter().map(|instruction| {
        let span = instruction.origin.span;
        assert_eq!(span.line, 3);
        assert!(
            instruction.op.access().is_none_or(|(address, _)| address.base.register().is_none())
        );
        line.chars().skip(span.column as usize - 1).take(span.length as usize).collect::<String>()
    });
    assert_eq!(
        written.collect_vec(),
        ["a[2]", "to[1] = a[2]", "__threadfence()", "atomicAdd(&a[0], 1)"]
    );
}

#[test]
fn a_thread_with_a_body_of_its_own_may_not_go_round_a_barrier() {
    let with = |body| {
        kinds(&format!("int x; P0 @ warp 0 {{ __syncthreads(); }} P1 @ warp 1 {{ {body} }}"))
    };
    assert_eq!(with("if (x) __syncthreads();"), [FindingKind::Undefined]);
    assert_eq!(with("if (!x) return; __syncthreads();"), []);
    assert_eq!(with("x = 1;"), []);
}

#[test]
fn a_read_only_pointer_to_written_memory_is_undefined() {
    let test = "int x; __global__ void k(const int *__restrict__ p) { x = 1; int r = *p; } k<<<1, 1>>>(&x);";
    assert_eq!(kinds(test), [FindingKind::Undefined]);
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let clean = include_str!("../../litmus/fences/between-blocks-bug.litmus");
    let saved = parse(&format!("\u{feff}{}", clean.replace('\n', "\r\n"))).unwrap();
    let clean = parse(clean).unwrap();
    assert_eq!(Program { sources: clean.sources.clone(), ..saved }, clean);
}

/// Each case has `^` before the place that its error must point at.
#[test]
fn bad_input_is_refused_at_its_place() {
    for (marked, message) in [
        (
            "^struct S { int a; }; P0 {}",
            "structs are not part of a CUDA litmus test: use a `.cu` file",
        ),
        ("^template <int N> __global__ void k() {}", "templates are not part"),
        ("^#define N 4\nP0 {}", "macros are not part"),
        ("__device__ int ^f(int a) { return a; }", "functions are not part"),
        ("P0 { ^helper(); }", "use a `.cu` file"),
        ("P0 { ^float4 v; }", "use a `.cu` file"),
        ("P0 { ^cg::this_grid().sync(); }", "use a `.cu` file"),
        ("int x; P0 { ^r0 = x; }", "write `int r0 = ...`"),
        ("int x; P0 { x = 1 ^}", "expected `;`"),
        ("int x; P0 ^{ x = 1;", "never closed"),
        ("^P1 {}", "this is `P0`"),
        ("P0 @ ^grid 0 {}", "expected `gpu`, `cluster`"),
        ("P0 { int r; atomicAdd(&^r, 1); }", "has no address"),
        ("int x; P0 { ^atomicAdd(&x); }", "takes 2 arguments"),
        ("int x; P0 { atomicAdd(^x, 1); }", "expected a pointer"),
        ("float f; P0 { ^atomicOr(&f, 1); }", "no such atomic operation"),
        ("volatile int v; P0 { int *p = ^&v; }", "would drop `volatile`"),
        ("const int N = 1; P0 { ^N = 2; }", "only a variable can be assigned"),
        ("int n; int a[^n]; P0 {}", "must be a constant"),
        ("int a[2] = {1, 2, ^3}; P0 {}", "too many values"),
        ("int x, ^x; P0 {}", "already declared"),
        (
            "cuda::atomic<int> a; P0 { a.load(^cuda::memory_order_release); }",
            "cannot have this order",
        ),
        ("P0 { int r; ^asm(\"mov.u32 %0, 1;\" :: \"r\"(r)); }", "is an input"),
        ("P0 @ lane 1 {} ^P1 @ lane 1 {} P2 {}", "needs a free lane"),
        ("P0 { ^break; }", "outside any loop"),
        ("P0 { goto ^out; }", "no label `out`"),
        ("P0 { int r = 1 ^/ 0; }", "division by zero"),
        ("P0 { int r = ^__syncthreads(); }", "found `void`"),
        ("P0 { int r; } exists (^r == 1)", "write `P0:r`"),
        ("P0 { { int r; } { int r; } } exists (P0:^r == 1)", "more than one variable"),
        ("int a[2]; P0 {} exists (^a[2] == 1)", "outside the array"),
        ("__shared__ int s; P0 {} P1 {} exists (^s == 1)", "its own copy"),
        ("__global__ void k() {}^", "nothing is launched"),
        ("__global__ void k(int n) {} ^k<<<1, 1>>>();", "takes 1 argument"),
        ("__global__ void k() {} ^k<<<1, 2048>>>();", "the limit is 1,024"),
    ] {
        let error = parse(&format!("CUDA test\n{}", marked.replace('^', ""))).unwrap_err().error;
        assert!(error.message.contains(message), "{marked}: {}", error.message);
        let place = error.span.map(|span| (span.line, span.column as usize - 1));
        assert_eq!(place, Some((2, marked.find('^').unwrap())), "{marked}");
    }
}

#[test]
fn deep_nesting_is_refused_and_long_chains_are_not() {
    for opening in
        ["(", "{", "-", "x = ", "x ? 1 : ", "while (x) ", "(int)", "a[", "min(1, ", "x | x + ("]
    {
        let text = format!(
            "CUDA test\nint x, a[1]; P0 {{ {} {}",
            opening.repeat(5_000),
            "}".repeat(5_001)
        );
        let error = parse(&text).unwrap_err().error;
        assert!(error.message.contains("nested too deeply"), "{opening}: {}", error.message);
    }
    let (sum, ladder) = (" + r".repeat(999), "if (r == 0) r = 2; else ".repeat(300));
    assert_clean(&format!("P0 {{ int r = 1; {ladder} assert(r{sum} == 1000); }}"));
}

proptest! {
    #[test]
    fn a_damaged_test_never_panics(edits in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 1..4)) {
        let whole = format!("CUDA test\n{}\nsemantics<<<1, 1>>>();", include_str!("semantics.cuh"));
        let mut pieces = whole.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_').collect_vec();
        for (to, from) in edits {
            let to = to.index(pieces.len());
            pieces[to] = *from.get(&pieces);
        }
        if let Err(ParseError { error, .. }) = parse(&pieces.concat()) {
            prop_assert!(error.span.is_some(), "{}", error.message);
        }
    }
}
