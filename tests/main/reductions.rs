//! Each reduction against the search without it, on programs made of the idioms that set it off.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use warpfence::search::Options;

use crate::explored::{columns, complete, parse, reduced};

fn seeded() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(48, |cases| cases.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Each body runs in a block of its own, with `#` as its number from 1.
fn compare(bodies: &[String], condition: &str) {
    let thread = |(i, body): (usize, &String)| {
        format!(
            "P{i} @ block {i} {{ int a = 0, b = 0, c = 0; {} }}\n",
            body.replace('#', &(i + 1).to_string())
        )
    };
    let threads: String = bodies.iter().enumerate().map(thread).collect();
    reduced(&parse(&format!(
        "CUDA test\nvolatile int x, y; float sum; int data, out, next[8];\n{threads}{condition}"
    )));
}

fn one_of(texts: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(texts).prop_map(String::from)
}

fn fence() -> impl Strategy<Value = String> {
    one_of(&[
        "",
        "__threadfence_block();",
        "cuda::atomic_thread_fence(cuda::memory_order_acq_rel);",
    ])
}

fn writer() -> impl Strategy<Value = String> {
    one_of(&[
        "x = 1;",
        "x = 1; x = 2;",
        "x = 1; x = 0;",
        "data = 1; __threadfence(); x = 1;",
        "y = 1; x = 1; y = 2;",
        "atomicAdd(&x, 1);",
    ])
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn counting_spins(
        writer in writer(),
        turn in one_of(&["a = x;", "a += x;", "b = a; a = x;", "a = x; b = x;", "a = x; if (a == 2) b = 1;", "a = atomicCAS(&x, 1, 3);", "a = atomicOr(&x, 0);"]),
        stay in one_of(&["a == 0", "a != 1", "a != b", "a != c", "a != 1 || c < 5", "true"]),
        after in one_of(&["", "out = c;", "out = a;", "out = c < 11;", "__threadfence(); out = data;", "assert(c != 4);"]),
        condition in one_of(&["", "exists (out == 3)", "exists (P1:a == 1)", "exists (P1:c == 3)"]),
    ) {
        compare(&[writer, format!("do {{ {turn} c++; }} while (({stay}) && c < 11); {after}")], &condition);
    }

    #[test]
    fn optimistic_updates(
        prepare in one_of(&["", "next[#] = a;", "data = a;"]),
        new in one_of(&["#", "a + #", "1 - a"]),
        fence in fence(),
        third in one_of(&["x = 0;", "a = x; b = next[a & 7];", "a = atomicExch(&x, 0); __threadfence(); b = next[a & 7];", "a = x; b = x;"]),
        condition in one_of(&["", "exists (x == 1 && P2:a == 1 && P2:b == 0)"]),
    ) {
        let update = format!("{fence} do {{ a = x; {prepare} }} while (atomicCAS(&x, a, {new}) != a);");
        compare(&[update.clone(), update, third], &condition);
    }

    #[test]
    fn twins_and_merged_states(
        threads in 3..5usize,
        lock in select(&[("while (atomicCAS(&x, 0, 1) != 0) {}", "atomicExch(&x, 0);"), ("a = atomicAdd(&x, 1); while (y != a) {}", "y = a + 1;")][..]),
        section in one_of(&["data += 1;", "data += #;", "data = 2 * data + #;", "next[#] = data; data = #;", "assert(data != 2); data = #;"]),
        condition in one_of(&["", "exists (data == 3)", "exists (next[1] == 2)"]),
    ) {
        let (enter, leave) = lock;
        let fence = "cuda::atomic_thread_fence(cuda::memory_order_acq_rel);";
        compare(&vec![format!("{enter} {fence} {section} {fence} {leave}"); threads], &condition);
    }

    #[test]
    fn observers_and_open_reads(
        writer in writer(),
        readers in prop::collection::vec((one_of(&["a = x;", "while (x == 0) {}", "a = y;"]), fence(), one_of(&["b = data;", "out = y;", "b = x; assert(b >= a);", "b = y; assert(b >= a);"])), 2..4),
        condition in one_of(&["", "exists (out == 1)", "exists (P1:a == 1 && P2:b == 0)"]),
    ) {
        let readers = readers.into_iter().map(|(first, fence, second)| format!("{first} {fence} {second}"));
        compare(&std::iter::once(writer).chain(readers).collect::<Vec<_>>(), &condition);
    }

    #[test]
    fn commuting_atomics(
        updates in prop::collection::vec((one_of(&["", "data = 1;"]), fence(), one_of(&["atomicAdd(&x, #);", "atomicMax(&x, #);", "atomicAdd_block(&x, 1);", "a = x;"]), fence()), 2..4),
    ) {
        let bodies: Vec<String> = updates.into_iter().map(|(a, b, c, d)| format!("{a} {b} {c} {d}")).collect();
        compare(&bodies, "exists (x == 2)");
    }

    #[test]
    fn sums_of_floats(
        terms in prop::collection::vec(one_of(&["1", "3", "0.5f", "0.1f", "0.7f", "-1", "16777216", "16777214", "1e20f", "-1e20f"]), 3..5),
    ) {
        let bodies: Vec<String> = terms.iter().map(|term| format!("atomicAdd(&sum, {term});")).collect();
        compare(&bodies, "exists (sum == 2)");
    }

    #[test]
    fn mbarrier_phases(count in 1..4, steps in prop::collection::vec(prop::collection::vec(0..6usize, 1..4), 2..4)) {
        let step = |(at, &kind): (usize, &usize)| match kind {
            0 | 1 => "mbarrier.arrive.shared.b64 _, [b]".to_owned(),
            2 | 3 => format!("LC{at}:; mbarrier.try_wait.parity.shared.b64 r0, [b], {}; beq r0, 0, LC{at}", kind - 2),
            4 => "st.relaxed.cta x, 1".to_owned(),
            _ => "ld.relaxed.cta r1, x".to_owned(),
        };
        let threads: Vec<String> = steps.iter().map(|kinds| format!("bar.sync 0; {}", kinds.iter().enumerate().map(step).collect::<Vec<_>>().join("; "))).collect();
        let code = format!("mbarrier.init.shared.b64 [b], {count}; {}", threads.join(" // "));
        reduced(&columns(".shared .u64 b; x=0; P0:r1=2; P1:r1=2;", &vec![0; threads.len()], &code, r"exists (P0:r1 == 0 /\ P1:r1 == 0)"));
    }
}

#[test]
fn floats_are_added_in_one_order_unless_another_could_show() {
    let program = |threads, term, rest| {
        parse(&format!(
            "CUDA test\n// litmus: launch add<<<2, {threads}>>>()\n{rest}
            __device__ float sum, copy;
            __global__ void add() {{ atomicAdd(&sum, {term}); }}
            __global__ void read() {{ copy = sum; }}"
        ))
    };
    let explored =
        |program| complete(&program, Options { effort: Some(100_000), ..<_>::default() });
    assert!(explored(program(256, "threadIdx.x * 0.1f", "")).coverage.single_execution);
    let exact = explored(program(256, "threadIdx.x * 0.25f", "// litmus: forall (sum == 16320)"));
    assert!(exact.coverage.single_execution && exact.witness.is_none());
    let read = "// litmus: launch read<<<1, 1>>>()\n// litmus: exists (copy == 0)";
    assert!(
        reduced(&program(2, "blockIdx.x + threadIdx.x ? 1 : 16777216", read)).outcomes.len() > 1
    );
}

#[test]
fn equal_sums_of_unequal_terms_are_different_states() {
    for (first, second) in [(0, 1), (1, 0)] {
        let adder = |own: u32| {
            format!(
                "int t = atomicAdd(&ticket, 1); atomicAdd(&sum, t == {own} ? 1.0f : {own} * 2.0f);"
            )
        };
        let program = parse(&format!(
            "CUDA test\nint ticket; float sum;
            P0 @ block 0 {{ {} }}\nP1 @ block 1 {{ {} }}
            P2 @ block 2 {{ if (atomicAdd(&ticket, 1) == 2) atomicAdd(&sum, 16777216.0f); }}
            exists (sum == 16777216)",
            adder(first),
            adder(second)
        ));
        assert!(reduced(&program).witness.is_some());
    }
}
