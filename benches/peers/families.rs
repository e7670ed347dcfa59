//! Tests that scale, each as a litmus test and as its C11 twin.

use itertools::Itertools;

/// The same work in two languages.
pub struct Twins {
    pub litmus: String,
    pub c: String,
}

/// Some instructions of a thread, in PTX and in C.
#[derive(Clone)]
struct Step(Vec<String>, String);

fn step(ptx: &str, c: &str) -> Step {
    Step(ptx.split("; ").map(String::from).collect(), c.into())
}

fn load(register: usize, x: usize, order: &str) -> Step {
    step(
        &format!("ld.{order}.gpu r{register}, x{x}"),
        &format!("atomic_load_explicit(&x{x}, memory_order_{order});"),
    )
}

fn store(x: usize, value: usize, order: &str) -> Step {
    step(
        &format!("st.{order}.gpu x{x}, {value}"),
        &format!("atomic_store_explicit(&x{x}, {value}, memory_order_{order});"),
    )
}

pub fn twins(family: &str, n: usize) -> Twins {
    let fence = || step("fence.sc.gpu", "atomic_thread_fence(memory_order_seq_cst);");
    let ticket = || {
        step(
            "atom.relaxed.gpu.add r1, x0, 1",
            "int t = atomic_fetch_add_explicit(&x0, 1, memory_order_relaxed);",
        )
    };
    let each = |thread: &dyn Fn(usize) -> Vec<Step>| (0..n).map(thread).collect_vec();
    let all = |threads: std::ops::Range<usize>, test: &dyn Fn(usize) -> String| {
        threads.map(test).join(" /\\ ")
    };
    let lock = |enter: Vec<Step>, leave: Step| {
        let amount = |i: usize| if family.ends_with("-distinct") { i + 1 } else { 1 };
        let add = |i| {
            step(
                &format!("ld.weak r3, sum; add r3, r3, {}; st.weak sum, r3", amount(i)),
                &format!("sum += {};", amount(i)),
            )
        };
        let total: usize = (0..n).map(amount).sum();
        columns(
            each(&|i| [enter.clone(), vec![add(i), leave.clone()]].concat()),
            &format!("sum != {total}"),
            Some(format!("sum == {total}")),
        )
    };
    match family.trim_end_matches("-distinct") {
        "sb-ring" => columns(
            each(&|i| vec![store(i, 1, "relaxed"), fence(), load(0, (i + 1) % n, "relaxed")]),
            &all(0..n, &|i| format!("P{i}:r0 == 0")),
            None,
        ),
        "lb-ring" => columns(
            each(&|i| vec![load(0, i, "relaxed"), store((i + 1) % n, 1, "relaxed")]),
            &all(0..n, &|i| format!("P{i}:r0 == 1")),
            None,
        ),
        "mp-chain" => {
            let link = |i: usize| {
                let first = if i == 0 { store(0, 1, "relaxed") } else { load(0, i, "acquire") };
                vec![
                    first,
                    if i + 1 < n { store(i + 1, 1, "release") } else { load(1, 0, "relaxed") },
                ]
            };
            columns(
                each(&link),
                &format!("{} /\\ P{}:r1 == 0", all(1..n, &|i| format!("P{i}:r0 == 1")), n - 1),
                None,
            )
        }
        "iriw" => {
            let reader =
                |side: usize| vec![load(0, side, "acquire"), fence(), load(1, 1 - side, "acquire")];
            let writers = (0..2).map(|x| vec![store(x, 1, "release")]);
            let threads = writers.chain((0..n).map(|i| i % 2).sorted().map(reader));
            columns(
                threads.collect(),
                &all(2..n + 2, &|i| format!("P{i}:r0 == 1 /\\ P{i}:r1 == 0")),
                None,
            )
        }
        "co" => {
            let reader = vec![vec![load(0, 0, "relaxed"), load(1, 0, "relaxed")]];
            columns(
                [each(&|i| vec![store(0, i + 1, "relaxed")]), reader].concat(),
                &format!("P{n}:r0 == 1 /\\ P{n}:r1 == 0"),
                None,
            )
        }
        "inc" => {
            columns(each(&|_| vec![ticket()]), &format!("x0 != {n}"), Some(format!("x0 == {n}")))
        }
        "ticket" => {
            let wait = step(
                "LC0:; ld.acquire.gpu r2, x1; bne r1, r2, LC0",
                "while (atomic_load_explicit(&x1, memory_order_acquire) != t);",
            );
            lock(
                vec![ticket(), wait],
                step(
                    "add r4, r1, 1; st.release.gpu x1, r4",
                    "atomic_store_explicit(&x1, t + 1, memory_order_release);",
                ),
            )
        }
        "caslock" => {
            let seize = "for (;;) { int e = 0; if (atomic_compare_exchange_strong_explicit(&x0, &e, 1, memory_order_acquire, memory_order_acquire)) break; }";
            lock(
                vec![step("LC0:; atom.acquire.gpu.cas r1, x0, 0, 1; bne r1, 0, LC0", seize)],
                store(0, 0, "release"),
            )
        }
        structure => crate::structures::twins(structure, n),
    }
}

fn columns(threads: Vec<Vec<Step>>, condition: &str, final_check: Option<String>) -> Twins {
    let locations = (0..threads.len().max(2)).map(|i| format!("x{i}")).collect_vec();
    let cells = |(i, steps): (usize, &Vec<Step>)| {
        [
            vec![format!("P{i}@cta {i},gpu 0")],
            steps.iter().flat_map(|step| step.0.clone()).collect(),
        ]
        .concat()
    };
    let cells = threads.iter().enumerate().map(cells).collect_vec();
    let row = |row: usize| {
        cells.iter().map(|column| column.get(row).map_or("", String::as_str)).join(" | ") + " ;"
    };
    let rows = (0..cells.iter().map(Vec::len).max().unwrap_or(0)).map(row).join("\n");
    let bodies =
        threads.iter().map(|steps| steps.iter().map(|step| &step.1).join(" ")).collect_vec();
    Twins {
        litmus: format!(
            "PTX family\n{{ {}=0; sum=0; }}\n{rows}\nexists ({condition})\n",
            locations.join("=0; ")
        ),
        c: c_program(
            &format!("atomic_int {};\nint sum;", locations.join(", ")),
            &bodies,
            final_check,
        ),
    }
}

/// Equal threads share a function and are spawned as symmetric, so that GenMC is at its best.
pub fn c_program(globals: &str, bodies: &[String], final_check: Option<String>) -> String {
    let includes = ["assert", "pthread", "stdatomic", "stdlib", "genmc"]
        .map(|name| format!("#include <{name}.h>"))
        .join("\n");
    let first = |body: &String| bodies.iter().position(|other| other == body).unwrap_or(0);
    let functions = bodies
        .iter()
        .unique()
        .map(|body| format!("void *t{}(void *unused) {{ {body} return NULL; }}", first(body)))
        .join("\n");
    let spawn = |(i, body): (usize, &String)| match first(body) {
        f if f < i => {
            format!("pthread_t p{i} = __VERIFIER_spawn_symmetric(t{f}, NULL, p{});", i - 1)
        }
        f => format!("pthread_t p{i} = __VERIFIER_spawn(t{f}, NULL);"),
    };
    let joins = (0..bodies.len()).map(|i| format!("__VERIFIER_join(p{i});")).join("\n");
    let check = final_check.map_or(String::new(), |check| format!("{joins}\nassert({check});"));
    format!(
        "{includes}\n{globals}\n{functions}\nint main(void) {{\n{}\n{check}\nreturn 0;\n}}\n",
        bodies.iter().enumerate().map(spawn).join("\n")
    )
}
