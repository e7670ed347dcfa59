//! What the search must do beyond the reach of brute force: loops, sizes, bounds and workers.

use std::time::Duration;

use warpfence::model::{Axiom, Model};
use warpfence::program::{Budget, Cut, Program};
use warpfence::search::{Exploration, Fault, Options, Stop, explore, refute};
use warpfence::strategy::BruteForce;

use crate::explored::{self, columns, complete, kinds, parse};

pub fn cuda(text: &str) -> Exploration {
    complete(&parse(&format!("CUDA test\n{text}")), Options::default())
}

fn reduced(text: &str) -> Exploration {
    explored::reduced(&parse(&format!("CUDA test\n{text}")))
}

pub fn values(result: &Exploration) -> Vec<Vec<u64>> {
    result.outcomes.iter().collect()
}

const PUBLISH: &str =
    "int data, polled; volatile int flag; P0 @ block 0 { data = 1; __threadfence(); flag = 1; }";

#[test]
fn a_back_off_is_a_spin() {
    let result = cuda(&format!(
        "{PUBLISH} P1 @ block 1 {{ int ns = 8; while (flag == 0) {{ __nanosleep(ns); if (ns < 4096) ns *= 2; }}
        __threadfence(); assert(data == 1); }}"
    ));
    assert!(
        kinds(&result).is_empty() && result.coverage.spins && result.coverage.waits_across_ctas
    );
}

#[test]
fn a_poll_count_that_is_only_stored_is_a_spin() {
    let reader = "P1 @ block 1 { int polls = 0; while (flag == 0) polls++; __threadfence(); assert(data == 1); polled = polls; }";
    assert!(kinds(&cuda(&format!("{PUBLISH} {reader}"))).is_empty());
    let counted = parse(&format!("CUDA test\n{PUBLISH} {reader}\nexists (polled == 100000)"));
    let result =
        explore(&counted, &Options { effort: Some(20_000), ..Options::default() }).unwrap();
    assert!(matches!(result.cut, Some(Cut::Loop(_))));
}

#[test]
fn a_spin_that_gives_up_can_give_up() {
    let result = cuda(&format!(
        "{PUBLISH} P1 @ block 1 {{ int polls = 0; while (flag == 0 && polls < 100000) polls++;
        __threadfence(); int seen = data; }}\nexists (P1:seen == 0)"
    ));
    assert_eq!((values(&result), kinds(&result)), (vec![vec![0], vec![1]], vec!["race"]));
}

#[test]
fn every_count_is_reached_when_the_count_is_looked_at() {
    for bound in [3, 12] {
        let result = cuda(&format!(
            "{PUBLISH} P1 @ block 1 {{ int polls = 0; while (flag == 0 && polls < {bound}) polls++; polled = polls; }}\nexists (polled == 1)"
        ));
        assert_eq!(values(&result).concat(), Vec::from_iter(0..=bound));
    }
}

#[test]
fn a_loop_that_sums_what_it_reads_is_no_spin() {
    let result = cuda(&format!(
        "{PUBLISH} P1 @ block 1 {{ int sum = 0; for (int i = 0; i < 12; i++) sum += flag; }}\nexists (P1:sum == 1)"
    ));
    assert_eq!(values(&result).concat(), Vec::from_iter(0..=12));
}

#[test]
fn a_turn_that_cannot_repeat_does_not_use_up_the_tries() {
    let result = cuda(
        "volatile int x; __global__ void add() { int old, tries = 0;
        do { old = x; tries++; } while (atomicCAS(&x, old, old + 1) != old && tries < 50); }
        add<<<3, 1>>>();\nforall (x == 3)",
    );
    assert_eq!(values(&result), [[3]]);
}

#[test]
fn a_loop_that_compares_with_its_last_value_is_no_spin() {
    let result = reduced(
        "volatile int x; P0 @ block 0 { x = 5; x = 6; }
        P1 @ block 1 { int last = -9, left = 0;
            while (true) { int now = x; if (now == last + 1) { left = 1; break; } if (now == 6) break; last = now; } }
        exists (P1:left == 1)",
    );
    assert_eq!(values(&result), [[0], [1]]);
}

#[test]
fn a_race_in_a_failed_turn_is_found() {
    let result = reduced(
        "int z; volatile int a, flag, done;
        P0 @ block 0 { while (true) { int v = a; if (flag + v != 0) break; int peek = z; } done = 1; }
        P1 @ block 1 { flag = 1; while (done == 0) {} z = 1; }",
    );
    assert_eq!(kinds(&result), ["race"]);
}

#[test]
fn a_loop_that_nothing_can_end_hangs() {
    for waiter in [
        "while (flag == 2) {}",
        "while (quiet == 0) {}",
        "while (true) {}",
        "while (!__syncthreads_or(flag == 7)) {}",
        "while (!__syncthreads_or(never)) {}",
    ] {
        let result = cuda(&format!(
            "int quiet; volatile int flag, never; P0 @ block 0 {{ flag = 2; }} P1 @ block 1 {{ {waiter} }}"
        ));
        assert_eq!(kinds(&result), ["hang"], "{waiter}");
    }
}

#[test]
fn an_endless_loop_with_effects_is_cut_and_says_so() {
    let program = parse(
        "CUDA test\nvolatile int x; P0 @ block 0 { while (true) x = x + 1; } P1 @ block 1 { int r = x; }",
    );
    let result = explore(&program, &Options { effort: Some(200), ..Options::default() }).unwrap();
    assert!(result.cut.is_some() && !result.coverage.terminates);
}

#[test]
fn a_spent_budget_cuts_the_search() {
    let program = parse(
        "CUDA test\nint x; __global__ void k() { for (long long i = 0; ; i++) x = i; }\nk<<<1, 1>>>();",
    );
    let budget = Budget::default().within(Duration::ZERO);
    assert_eq!(
        explore(&program, &Options { budget, ..Options::default() }).unwrap().cut,
        Some(Cut::Timeout)
    );
}

fn stack(threads: usize, push: &str, pop: &str) -> String {
    let push = |node| {
        format!(
            "P{} @ block {node} {{ value[{node}] = 1; for (;;) {{ int old = top.load(cuda::memory_order_relaxed); next[{node}] = old;
            if (top.compare_exchange_strong(old, {node}, cuda::memory_order_{push})) break; }} }}",
            node - 1
        )
    };
    format!(
        "cuda::atomic<int, cuda::thread_scope_device> top; int next[9], value[9];\n{}
        P{threads} @ block 0 {{ int node = top.load(cuda::memory_order_{pop}); int below = next[node]; assert(node == 0 || value[node] == 1); }}
        exists (top == 1 && P{threads}:node == 2 && P{threads}:below == 0)",
        (1..=threads).map(push).collect::<String>()
    )
}

#[test]
fn optimistic_updates_are_fused_without_loss() {
    assert!(kinds(&reduced(&stack(3, "release", "acquire"))).is_empty());
    assert_eq!(kinds(&reduced(&stack(2, "relaxed", "acquire"))), ["race", "assertion"]);
    let large = complete(
        &parse(&format!("CUDA test\n{}", stack(5, "release", "acquire"))),
        Options::default(),
    );
    assert!(large.witness.is_some() && large.executions <= 6 * 120);
}

fn lock(threads: usize, update: &str) -> String {
    let thread = |i: usize| {
        format!(
            "P{i} @ block {i} {{ while (atomicCAS(&lock, 0, 1) != 0) {{}} __threadfence(); {} __threadfence(); atomicExch(&lock, 0); }}",
            update.replace('#', &(i + 1).to_string())
        )
    };
    format!("int lock, sum;\n{}\nexists (sum == 0)", (0..threads).map(thread).collect::<String>())
}

#[test]
fn merged_states_keep_every_order_that_shows() {
    assert_eq!(reduced(&lock(4, "sum = 10 * sum + #;")).outcomes.len(), 24);
    let commuting = cuda(&lock(7, "sum += #;"));
    assert_eq!(values(&commuting), [[28]]);
    assert!(commuting.executions < 100, "{}", commuting.executions);
}

#[test]
fn observers_are_each_searched() {
    let reader =
        |i, claim| format!("P{i} @ block {i} {{ int a = x; int b = y; assert({claim}); }}");
    let readers = [reader(1, "a <= 1"), reader(2, "a <= 1"), reader(3, "a <= b")].concat();
    let result = reduced(&format!("volatile int x, y; P0 @ block 0 {{ y = 1; x = 1; }} {readers}"));
    assert_eq!(
        result.findings.iter().map(|finding| finding.site.thread.0).collect::<Vec<_>>(),
        [3]
    );
}

fn mbarrier(threads: usize, count: usize, order: &str) -> Program {
    let thread = |i: usize| {
        let init =
            if i == 0 { format!("mbarrier.init.shared.b64 [b], {count};") } else { String::new() };
        format!(
            "{init} bar.sync 0; st.weak x{i}, 1; mbarrier.arrive.{order}.cta.shared.b64 _, [b]; LC0:;
            mbarrier.try_wait.parity.shared.b64 r0, [b], 0; beq r0, 0, LC0; ld.weak r1, x{}",
            (i + 1) % threads
        )
    };
    let code: Vec<String> = (0..threads).map(thread).collect();
    columns(".shared .u64 b;", &vec![0; threads], &code.join("//"), "exists (P0:r1 == 0)")
}

#[test]
fn one_order_of_arrivals_stands_for_all() {
    for (count, order, expected) in [
        (3, "release", vec![]),
        (3, "relaxed", vec!["race"]),
        (2, "release", vec!["race"]),
        (4, "release", vec!["hang"]),
    ] {
        let [plain, reduced] = [false, true].map(|reductions| {
            complete(&mbarrier(3, count, order), Options { reductions, ..Options::default() })
        });
        assert_eq!(
            (kinds(&plain), kinds(&reduced), &plain.outcomes),
            (expected.clone(), expected, &reduced.outcomes)
        );
    }
    assert_eq!(complete(&mbarrier(32, 32, "release"), Options::default()).executions, 1);
}

#[test]
fn accesses_that_overlap_in_part_are_undefined_only_when_they_race() {
    let start = ".global .u64 x;";
    let narrow = "st.weak.u32 [x], 1; st.weak.u32 [x+4], 2";
    let racing = columns(
        start,
        &[0, 1],
        &format!("{narrow} // ld.relaxed.gpu.u64 r0, [x]"),
        "exists (P1:r0 == 0)",
    );
    let result = complete(&racing, Options::default());
    assert!(matches!(result.findings[0].fault, Fault::MixedSizeRace(..)));
    let add = "bar.sync 0; atom.relaxed.gpu.add.u64 r0, [x], 4294967297";
    let ordered = columns(
        start,
        &[0, 0],
        &format!("{narrow}; {add} // {add}"),
        "exists (P1:r0 == 0 /\\ x == 0)",
    );
    let result = complete(&ordered, Options::default());
    assert_eq!(
        (values(&result), kinds(&result)),
        (vec![vec![2 << 32 | 1, 4 << 32 | 3], vec![3 << 32 | 2, 4 << 32 | 3]], vec![])
    );
}

fn tree(barrier: &str) -> Program {
    parse(&format!(
        "CUDA test\nint out[4], total;\n__global__ void sum() {{ __shared__ int s[256]; int t = threadIdx.x; s[t] = 1; __syncthreads();
        for (int half = 128; half > 0; half /= 2) {{ if (t < half) s[t] += s[t + half]; {barrier} }}
        if (t == 0) {{ out[blockIdx.x] = s[0]; atomicAdd(&total, s[0]); }} }}\nsum<<<4, 256>>>();\nforall (out[3] == 256 && total == 1024)"
    ))
}

#[test]
fn barriers_alone_make_one_execution() {
    let result = complete(&tree("__syncthreads();"), Options::default());
    assert!(result.coverage.single_execution && result.findings.is_empty());
    assert_eq!(values(&result), [[256, 1024]]);
    let racy = explore(&tree(""), &Options { stop: Stop::AtFirst, ..Options::default() }).unwrap();
    assert_eq!((kinds(&racy), racy.stopped, racy.executions), (vec!["race"], true, 0));
}

fn ring(threads: u32, thread: &str) -> Program {
    let code = |i: u32| {
        thread.replace("OWN", &format!("x{i}")).replace("NEXT", &format!("x{}", (i + 1) % threads))
    };
    let code: Vec<String> = (0..threads).map(code).collect();
    let all: Vec<String> = (0..threads).map(|i| format!("P{i}:r0 == 1")).collect();
    columns(
        "",
        &Vec::from_iter(0..threads),
        &code.join("//"),
        &format!("exists ({})", all.join(" /\\ ")),
    )
}

#[test]
fn rings_have_each_execution_once() {
    let buffering = ring(8, "st.relaxed.gpu OWN, 1; fence.sc.gpu; ld.relaxed.gpu r0, NEXT");
    let result = complete(&buffering, Options::default());
    assert_eq!((result.executions, result.outcomes.len()), (255, 255));
    let loading = ring(8, "ld.relaxed.gpu r0, OWN; st.relaxed.gpu NEXT, 1");
    for (model, executions) in [(Model::Ptx, 256), (Model::Sc, 255)] {
        assert_eq!(
            complete(&loading, Options { model, ..Options::default() }).executions,
            executions
        );
    }
}

#[test]
fn workers_do_not_change_the_result() {
    let program = ring(14, "ld.weak r0, OWN; st.weak NEXT, 1");
    let [one, three] =
        [1, 3].map(|jobs| complete(&program, Options { jobs, ..Options::default() }));
    assert_eq!(one.outcomes.len(), 1 << 14);
    assert_eq!(one.outcomes, three.outcomes);
    assert_eq!(
        format!("{:?}", (one.findings, one.witness)),
        format!("{:?}", (three.findings, three.witness))
    );
}

#[test]
fn a_vote_orders_an_interleaving_and_no_memory() {
    let program = parse(
        "CUDA test\nvolatile int x; P0 @ warp 0, lane 0 { x = 1; int v = __any_sync(3, 1); }
        P1 @ warp 0, lane 1 { int v = __any_sync(3, 1); int r = x; }\nexists (P1:r == 0)",
    );
    let allowed = [Model::Ptx, Model::Sc]
        .map(|model| complete(&program, Options { model, ..Options::default() }).witness.is_some());
    assert_eq!(allowed, [true, false]);
}

#[test]
fn a_lost_update_is_refuted_by_atomicity() {
    let program = columns(
        "x=0;",
        &[0, 1],
        "red.relaxed.gpu.add x, 1 // red.relaxed.gpu.add x, 1",
        "exists (x == 1)",
    );
    let refutations = refute(&program, &Options::default()).unwrap();
    assert_eq!(refutations[0].1.axiom, Axiom::Atomicity);
}

#[test]
fn another_blocks_shared_memory_needs_that_block_running() {
    let faults = |before: bool, after: bool| {
        let meet = |wanted: bool| {
            if wanted { "barrier.cluster.arrive; barrier.cluster.wait;" } else { "" }
        };
        let text = format!(
            ".version 8.0\n.target sm_90\n.address_size 64\n// litmus: launch k<<<2, 1>>>()
            .visible .entry k() .reqnctapercluster 2, 1, 1 {{ .reg .b32 %r<4>; .shared .u32 s;
            mov.u32 %r0, %cluster_ctarank; xor.b32 %r1, %r0, 1; mov.u32 %r2, s; mapa.shared::cluster.u32 %r3, %r2, %r1;
            {} st.shared::cluster.u32 [%r3], 1; {} ret; }}",
            meet(before),
            meet(after)
        );
        let program = warpfence::syntax::parse("k.ptx", &text, &Default::default()).unwrap();
        let findings = complete(&program, Options::default()).findings;
        findings.into_iter().map(|finding| finding.fault).collect::<Vec<_>>()
    };
    assert!(faults(true, true).is_empty());
    assert!(matches!(faults(false, true)[..], [Fault::OwnerNotStarted(_)]));
    assert!(matches!(faults(true, false)[..], [Fault::OwnerExited(_)]));
}

#[test]
fn a_label_is_passed_while_a_barrier_waits_for_an_exit() {
    let threads = "ld.weak r0, z // bar.sync 0; bar.cta.sync 1 // bar.cta.sync 1; st.weak z, 1";
    let program = columns("z=0;", &[0, 0, 0], threads, "exists (P0:r0 == 1)");
    let under = |model| values(&complete(&program, Options { model, ..Options::default() }));
    assert_eq!(under(Model::Ptx), [[0], [1]]);
    assert!(under(Model::Sc).is_empty());
}

#[test]
fn an_exit_that_releases_a_barrier_orders_only_interleavings() {
    let program = columns(
        "y=0;",
        &[0, 0],
        "st.weak y, 1 // bar.sync 0; ld.weak r0, y",
        "exists (P1:r0 == 0)",
    );
    let under = |model| values(&complete(&program, Options { model, ..Options::default() }));
    assert_eq!(under(Model::Sc), [[1]]);
    assert_eq!(under(Model::Ptx), [[0], [1]]);
}

#[test]
fn labels_pass_in_a_circle_unless_that_is_no_interleaving_or_a_write_precedes_itself() {
    let passes = |model, second: &str| {
        let threads = format!("bar.cta.sync 2; bar.sync 0 // bar.sync 0; {second}");
        let program = columns("x=0;", &[0, 0], &threads, "exists (x == 1)");
        let result = complete(&program, Options { model, ..Options::default() });
        assert_eq!(kinds(&result), ["hang"]);
        assert_eq!(BruteForce::new(model).behaviour(&program).unwrap(), (&result).into());
        result.witness.is_some()
    };
    assert!(passes(Model::Ptx, "bar.cta.arrive 2; st.weak x, 1"));
    assert!(!passes(Model::Sc, "bar.cta.arrive 2; st.weak x, 1"));
    assert!(!passes(Model::Ptx, "st.weak x, 1; bar.cta.arrive 2"));
}

#[test]
fn a_fenced_wait_for_what_nobody_writes_is_a_hang() {
    let result = cuda(
        "int never, ticket, out; __global__ void k() { if (threadIdx.x == 0) out = atomicAdd(&ticket, 1);
        while (never == 0) __threadfence(); }\nk<<<2, 16>>>();",
    );
    assert!(kinds(&result).contains(&"hang"));
}

#[test]
fn a_plain_read_of_a_held_lock_races_with_a_failed_exchange() {
    let findings = |inside: &str| {
        kinds(&cuda(&format!(
            "int lock, out; __global__ void k() {{ while (atomicExch(&lock, 1) == 1) {{}} __threadfence();
            if (blockIdx.x == 0) out = {inside}; __threadfence(); atomicExch(&lock, 0); }}\nk<<<2, 1>>>();"
        )))
    };
    assert_eq!((findings("lock"), findings("1")), (vec!["race"], vec![]));
    let threads = "LC1:; ld.relaxed.gpu r0, x; beq r0, 0, LC1; ld.weak r1, x
        // red.relaxed.gpu.add x, 1; LC2:; atom.relaxed.gpu.exch r0, x, 1; beq r0, 1, LC2";
    let program = columns("x=0;", &[0, 0], threads, "exists (x == 0)");
    assert_eq!(kinds(&complete(&program, Options::default())), ["race", "hang"]);
}

#[test]
fn a_path_can_come_to_pass_through_a_proxy_fence() {
    let lock = |more: &str| {
        format!(
            "LC0:; atom.relaxed.gpu.exch r0, g, 1; beq r0, 1, LC0; fence.sc.gpu; fence.proxy.alias; {more} st.release.gpu x, 0"
        )
    };
    let threads = [lock("fence.sc.sys;"), lock(""), lock("")].join(" // ");
    let program = columns("x=0; g @ generic aliases x;", &[0, 1, 2], &threads, "exists (x == 1)");
    assert_eq!(values(&complete(&program, Options::default())), [[0]]);
}
