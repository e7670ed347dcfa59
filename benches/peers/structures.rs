//! Lock-free structures, written once in the statements that CUDA and C11 share.
//!
//! `LOAD`, `STORE`, `ADD`, `SWAP` and `FENCE` stand for each language's atomics.

use itertools::Itertools;
use regex_lite::Regex;

use crate::families::{Twins, c_program};

pub fn twins(structure: &str, n: usize) -> Twins {
    let (atomics, plain, bodies) = match structure {
        "treiber" | "treiber-pop" => {
            ("top", format!("next[{0}], value[{0}]", n + 1), treiber(n, structure == "treiber-pop"))
        }
        "queue" => ("head, tail, turn[2]", "slot[2]".into(), queue(n)),
        "seqlock" => ("sequence, low, high", "unused_".into(), seqlock(n)),
        other => panic!("no family is called {other}"),
    };
    let cuda = [
        (r"LOAD\(([^,]+), (\w+)\)", "$1.load(cuda::memory_order_$2)"),
        (r"STORE\(([^,]+), ([^,]+), (\w+)\)", "$1.store($2, cuda::memory_order_$3)"),
        (r"ADD\((\w+)\)", "$1.fetch_add(1, cuda::memory_order_relaxed)"),
        (
            r"SWAP\((\w+), (\w+), (\w+), (\w+)\)",
            "$1.compare_exchange_strong($2, $3, cuda::memory_order_$4)",
        ),
        (
            r"FENCE\((\w+)\)",
            "cuda::atomic_thread_fence(cuda::memory_order_$1, cuda::thread_scope_device)",
        ),
    ];
    let c = [
        "atomic_load_explicit(&$1, memory_order_$2)",
        "atomic_store_explicit(&$1, $2, memory_order_$3)",
        "atomic_fetch_add_explicit(&$1, 1, memory_order_relaxed)",
        "atomic_compare_exchange_strong_explicit(&$1, &$2, $3, memory_order_$4, memory_order_relaxed)",
        "atomic_thread_fence(memory_order_$1)",
    ];
    let spell = |body: &String, spellings: [&str; 5]| {
        let replace = |text: String, ((pattern, _), spelling): (&(&str, &str), &str)| {
            rewrite(&text, pattern, spelling)
        };
        cuda.iter().zip(spellings).fold(body.clone(), replace)
    };
    let threads = bodies
        .iter()
        .enumerate()
        .map(|(i, body)| format!("P{i} @ block {i} {{ {} }}", spell(body, cuda.map(|form| form.1))))
        .join("\n");
    let (globals, c_bodies) = match structure.starts_with("treiber") {
        true => (NODES.into(), bodies.iter().map(|body| with_nodes(body)).collect()),
        false => (format!("atomic_int {atomics};\nint {plain};"), bodies.clone()),
    };
    Twins {
        litmus: format!(
            "CUDA {structure}\ncuda::atomic<int, cuda::thread_scope_device> {atomics};\nint {plain};\n{threads}\n"
        ),
        c: c_program(&globals, &c_bodies.iter().map(|body| spell(body, c)).collect_vec(), None),
    }
}

/// Each thread pushes a node of its own, unless the last one `pops` and checks what it gets.
fn treiber(n: usize, pops: bool) -> Vec<String> {
    let push = |node: usize| {
        format!(
            "value[{node}] = {node};
            for (;;) {{ int old = LOAD(top, relaxed); next[{node}] = old; if (SWAP(top, old, {node}, release)) break; }}"
        )
    };
    let pop = "int node;
        for (;;) {
            node = LOAD(top, acquire);
            if (node == 0) break;
            int old = node, rest = next[node];
            if (SWAP(top, old, rest, acquire)) break;
        }
        assert(value[node] == node);";
    (1..n).map(push).chain([if pops { pop.into() } else { push(n) }]).collect()
}

const NODES: &str = "struct node { int value; struct node *next; };\n_Atomic(struct node *) top;";

/// A thread of the stack with fresh nodes in place of array elements. Only then does GenMC see
/// that a failed push has no effect.
fn with_nodes(body: &str) -> String {
    let rewrites = [
        (r"value\[\d+\] =", "struct node *node = malloc(sizeof *node); node->value ="),
        (r"next\[\w+\]", "node->next"),
        (r"SWAP\(top, old, \d+,", "SWAP(top, old, node,"),
        (r"int (node|old)", "struct node *$1"),
        (r", rest =", ", *rest ="),
        (r"value\[node\] == node", "!node || node->value"),
    ];
    rewrites.iter().fold(body.into(), |text, (pattern, new)| rewrite(&text, pattern, new))
}

fn rewrite(text: &str, pattern: &str, new: &str) -> String {
    Regex::new(pattern).expect("a valid pattern").replace_all(text, new).into_owned()
}

/// Half the threads put a value into a ring of two slots, and half take one out.
fn queue(n: usize) -> Vec<String> {
    let put = |value: usize| {
        format!(
            "int t = ADD(tail);
            while (LOAD(turn[t % 2], acquire) != t / 2 * 2) {{}}
            slot[t % 2] = {value};
            STORE(turn[t % 2], t / 2 * 2 + 1, release);"
        )
    };
    let take = "int t = ADD(head);
        while (LOAD(turn[t % 2], acquire) != t / 2 * 2 + 1) {}
        int got = slot[t % 2];
        slot[t % 2] = 0;
        STORE(turn[t % 2], t / 2 * 2 + 2, release);
        assert(got != 0);";
    (1..=n / 2).map(put).chain(vec![take.into(); n / 2]).collect()
}

/// One thread writes a pair three times, and the others each read a consistent pair.
fn seqlock(n: usize) -> Vec<String> {
    let write = |round: usize| {
        format!(
            "STORE(sequence, {}, relaxed); FENCE(release);
            STORE(low, {round}, relaxed); STORE(high, {round}, relaxed);
            STORE(sequence, {}, release);",
            2 * round - 1,
            2 * round
        )
    };
    let read = "int a, b;
        for (;;) {
            int before = LOAD(sequence, acquire);
            a = LOAD(low, relaxed); b = LOAD(high, relaxed);
            FENCE(acquire);
            int after = LOAD(sequence, relaxed);
            if (before % 2 == 0 && after == before) break;
        }
        assert(a == b);";
    std::iter::once((1..=3).map(write).join("\n")).chain(vec![read.into(); n - 1]).collect()
}
