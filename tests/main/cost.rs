//! What the timed machine charges: single primitives as on the card, and the `cost` command.

use warpfence::machine::{self, Basis, Caches, Cause, Constant, Cost, Figure, Options, Profile};

use crate::command::{folder_of, run};
use crate::explored::parse;

fn kernel(body: &str, launch: &str) -> String {
    format!(
        "CUDA timed\nint a[40000]; int out[1024];\n__global__ void k() {{
        __shared__ int s[1024]; int t = threadIdx.x;\n{body}\n}}\n// litmus: launch k<<<{launch}>>>()\n"
    )
}

fn cost_on(profile: &Profile, text: &str, caches: Caches) -> Cost {
    let options = Options { caches, compiler: false, ..Options::default() };
    machine::cost(&parse(text), profile, &options, None).unwrap()
}

fn cycles(text: &str, caches: Caches) -> f64 {
    cost_on(&Profile::h100(), text, caches).cycles.median as f64
}

/// One thread that runs these instructions.
fn column(instructions: &str) -> String {
    let rows: String = instructions.split(';').map(|row| format!("{row} ;\n")).collect();
    format!("PTX timed\n{{}}\nP0@cta 0,gpu 0 ;\n{rows}mov r0, r0 ;\nexists (P0:r0 == 0)")
}

#[track_caller]
fn assert_near(predicted: f64, measured: f64, tolerance: f64) {
    assert!((predicted / measured - 1.0).abs() <= tolerance, "{predicted} against {measured}");
}

#[test]
fn fences_and_atomics_cost_what_they_do_on_the_card() {
    for (instructions, card) in [
        ("st.weak x, 1; fence.acq_rel.cta", 15.0),
        ("st.weak x, 1; fence.sc.gpu", 640.0),
        ("fence.sc.sys", 1332.0),
        ("ld.weak r1, x; fence.acq_rel.cta", 275.0),
        ("ld.weak r1, x; fence.sc.sys", 1571.0),
        ("st.weak x, 1; ld.weak r0, x", 38.0),
        ("st.weak x, 1; ld.relaxed.gpu r0, x", 311.0),
        ("fence.sc.gpu; ld.weak r0, x", 925.0),
    ] {
        assert_near(cycles(&column(instructions), Caches::L2), card, 0.08);
    }
    assert!(cycles(&column("ld.weak r1, x; fence.sc.cta"), Caches::L2) < 20.0);
}

#[test]
fn a_store_and_a_barrier_cost_the_same_wherever_the_line_is() {
    let rounds = |count: usize, caches| {
        let body: String =
            (0..count).map(|round| format!("p[{}] = t; __syncthreads();", 32 * round)).collect();
        let stores = format!("int *p = a + t; {body}");
        cycles(&kernel(&stores, "1, 32"), caches)
    };
    let each =
        [Caches::L1, Caches::L2, Caches::Dram].map(|at| (rounds(33, at) - rounds(1, at)) / 32.0);
    assert_eq!(each, [each[0]; 3]);
    assert_near(each[0], 15.5, 0.3);
}

#[test]
fn four_loads_and_then_four_uses_beat_load_use_four_times() {
    let load = |n: u32| format!("ld.weak r{n}, x{n}");
    let add = |n: u32| format!("add r0, r0, r{n}");
    let batched = [1, 2, 3, 4].map(load).join(";") + ";" + &[1, 2, 3, 4].map(add).join(";");
    let alternating = [1, 2, 3, 4].map(|n| load(n) + ";" + &add(n)).join(";");
    assert_near(cycles(&column(&batched), Caches::L2), 311.0, 0.08);
    assert_near(cycles(&column(&alternating), Caches::L2), 1157.0, 0.08);
}

#[test]
fn the_scoreboard_example_takes_about_800_against_2000_cycles() {
    let profile = Profile::parse(include_str!("../../docs/examples/scoreboard.toml")).unwrap();
    let cycles = |order: [&str; 8]| {
        let seats = (0..25).map(|warp| format!("P{warp}@cta 0,gpu 0")).collect::<Vec<_>>();
        let row = |instruction: &str| {
            let own = |warp| instruction.replace('#', &format!("{warp}"));
            (0..25).map(own).collect::<Vec<_>>().join(" | ") + " ;\n"
        };
        let text =
            format!("PTX example\n{{}}\n{} ;\n{}", seats.join(" | "), order.map(row).concat());
        cost_on(&profile, &(text + "exists (a0 == 0)"), Caches::L2).cycles.median as f64
    };
    let [a, b, c, d] = ["ld.weak r1, a#", "ld.weak r2, b#", "ld.weak r3, c#", "ld.weak r4, d#"];
    let [p, q, r, s] = ["mul r5, r1, r1", "mul r6, r2, r2", "mul r7, r3, r3", "mul r8, r4, r4"];
    assert_near(cycles([a, b, c, d, p, q, r, s]), 800.0, 0.05);
    assert_near(cycles([a, p, b, q, c, r, d, s]), 2000.0, 0.12);
}

#[test]
fn four_lanes_cost_what_a_full_line_does_and_32_lines_cost_more() {
    let stores = |threads: u32, stride: u32| {
        let body: String = (0..32).map(|n| format!("p[{}] = t;", 1024 * n)).collect();
        let text = kernel(
            &format!("int *p = a + t * {stride}; {body} __threadfence();"),
            &format!("1, {threads}"),
        );
        cost_on(&Profile::h100(), &text, Caches::L2)
    };
    let [four, line, sectors, lines] =
        [(4, 1), (32, 1), (32, 8), (32, 32)].map(|(n, by)| stores(n, by));
    assert_near(four.cycles.median as f64, line.cycles.median as f64, 0.01);
    for (cost, card, traffic) in [
        (four, 815.0, (32, 32)),
        (line, 815.0, (32, 128)),
        (sectors, 1916.0, (256, 1024)),
        (lines, 2738.0, (1024, 1024)),
    ] {
        assert_near(cost.cycles.median as f64, card, 0.1);
        assert_eq!((cost.traffic.transactions, cost.traffic.sectors), traffic);
    }
}

#[test]
fn the_causes_add_up_and_name_what_a_warp_waits_for() {
    for (body, launch, cause) in [
        ("out[t] = a[t];", "1, 32", Cause::Load),
        ("out[t] = atomicExch(&a[0], t);", "1, 32", Cause::Atomic),
        ("a[t] = 1; __threadfence();", "1, 32", Cause::Fence),
        (&"a[t * 32] = t;".repeat(64), "1, 32", Cause::Drain),
        ("s[t * 32] = 1; out[t] = s[t * 32];", "1, 32", Cause::BankConflict),
        ("__syncthreads(); __syncthreads(); __syncthreads();", "1, 256", Cause::Barrier),
        (
            "if (blockIdx.x) { __threadfence(); atomicExch(&a[0], 1); } else while (!atomicOr(&a[0], 0));",
            "2, 1",
            Cause::Polling,
        ),
    ] {
        let cost = cost_on(&Profile::h100(), &kernel(body, launch), Caches::L2);
        let share = |wanted: Option<Cause>| -> f64 {
            cost.parts
                .iter()
                .filter(|part| wanted.is_none_or(|it| it == part.1))
                .map(|part| part.2)
                .sum()
        };
        assert!((share(None) - cost.cycles.median as f64).abs() <= 1.0, "{body}: {cost:?}");
        assert!(share(Some(cause)) > 0.4 * share(None), "{body}: {:?}", cost.parts);
    }
}

#[test]
fn the_causes_add_up_in_a_run_that_is_too_long_for_the_timeline() {
    // The first gets several runs, of which one is made again. The second gets one.
    for turns in [700, 3000] {
        let body =
            format!("int x = a[t]; for (int i = 0; i < {turns}; i++) x = x * 3 ^ i; out[t] = x;");
        let cost = cost_on(&Profile::h100(), &kernel(&body, "64, 1"), Caches::L2);
        assert!(cost.timeline_truncated && (cost.runs == 1) == (turns == 3000), "{}", cost.runs);
        assert_near(cost.parts.iter().map(|part| part.2).sum(), cost.cycles.median as f64, 0.001);
    }
}

#[test]
fn lanes_that_step_through_a_line_each_get_their_own_cell() {
    for (ty, stride) in itertools::iproduct!(["char", "int", "long"], [-3, -1, 1, 2, 3, 16, 33]) {
        let body = format!(
            "__shared__ {ty} cells[2048]; int at = 101 + t * {stride};
            if (t % 7 != 3) {{ cells[at] = t + 1; a[at] = t + 2; }}
            __syncthreads();
            assert(cells[at] == (t % 7 != 3) * (t + 1) && a[at] == (t % 7 != 3) * (t + 2));
            assert(cells[101] == 1 && a[101 + t / 8 * {stride}] == (t < 24) * (t / 8 + 2));"
        );
        assert!(cycles(&kernel(&body, "1, 32"), Caches::L2) > 0.0);
    }
}

#[test]
fn blocks_that_do_not_fit_wait_for_room() {
    let mut small = Profile::h100();
    for constant in [Constant::Sms, Constant::BlocksPerSm] {
        small.set(constant, Figure { value: 1.0, basis: Basis::Estimated, source: String::new() });
    }
    let cycles =
        |blocks| cost_on(&small, &kernel("__threadfence();", blocks), Caches::L2).cycles.median;
    assert_near(cycles("3, 32") as f64, 3.0 * cycles("1, 32") as f64, 0.01);
}

#[test]
fn the_a100_is_the_second_paper_scaled_by_the_h100() {
    let (a100, h100) = (Profile::a100(), Profile::h100());
    for (constant, ampere, hopper) in [
        (Constant::Shared, 29.0, 29.0),
        (Constant::L1, 38.0, 41.0),
        (Constant::L2Near, 262.0, 263.0),
        (Constant::Dram, 466.0, 479.0),
    ] {
        assert_near(a100.get(constant), ampere * h100.get(constant) / hopper, 1e-9);
        assert_eq!(Profile::built_in("a100-paper2").unwrap().get(constant), ampere);
    }
    for name in Profile::BUILT_IN {
        let profile = Profile::built_in(name).unwrap();
        assert_eq!(Profile::parse(&profile.to_toml()).as_ref(), Ok(&profile));
        assert_eq!(profile.label().ends_with("(not measured)"), name != "h100");
        for &constant in Constant::ALL {
            let figure = profile.figure(constant);
            assert!(!figure.source.is_empty(), "{name} lacks {constant:?}");
            assert!(name == "h100" || figure.basis != Basis::Measured);
        }
    }
}

#[test]
fn a_faulty_profile_is_refused_at_its_line() {
    let with =
        |line: &str| format!("\u{feff}version = 1\r\nname = \"x\"\r\n[constants]\r\n{line}\r\n");
    let entry = |key, value| {
        with(&format!("{key} = {{ value = {value}, basis = \"measured\", source = \"\" }}"))
    };
    assert_eq!(Profile::parse(&entry("l1", "7")).unwrap().get(Constant::L1), 7.0);
    for (text, line, words) in [
        (entry("l3", "7"), 4, "no constant `l3`"),
        (entry("sms", "0"), 4, "must be from 1"),
        (entry("l1", "nan"), 4, "must be from 0"),
        (with("l1 = 7"), 4, "not a GPU profile"),
        ("version = 2\nnovelty = 1".into(), 1, "up to version 1"),
        (String::new(), 1, "not a GPU profile"),
    ] {
        let error = Profile::parse(&text).unwrap_err();
        assert!(error.message.contains(words) && error.span.unwrap().line == line, "{error:?}");
    }
}

#[test]
fn the_command_prints_both_cards_and_writes_a_timeline() {
    let folder =
        folder_of(&[("k.litmus", kernel("out[t] = a[t]; /* \"</b> */ __syncthreads();", "1, 64"))]);
    let result = run(&folder, &["cost", "k.litmus", "--format", "json", "--timeline", "t.json"]);
    let line = &result.json()[0];
    let [p10, median, p90] =
        ["p10", "median", "p90"].map(|key| line["cycles"][key].as_u64().unwrap());
    assert!(result.status == 0 && p10 <= median && median <= p90 && p10 < p90, "{line}");
    assert_eq!(line["beside"][0]["gpu"], "A100 (not measured)");
    assert_eq!(line["traffic"]["sectors"], 16);
    let timeline = std::fs::read_to_string(folder.path().join("t.json")).unwrap();
    let timeline: serde_json::Value = serde_json::from_str(&timeline).unwrap();
    let slices =
        timeline["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    let ends = slices.map(|event| event["ts"].as_f64().unwrap() + event["dur"].as_f64().unwrap());
    assert!(ends.clone().all(|end| (end * 1000.0).fract() == 0.0), "Perfetto counts nanoseconds");
    assert!((ends.fold(0.0, f64::max) / median as f64 - 1.0).abs() <= 0.01);
    let cold = run(&folder, &["cost", "k.litmus", "--format", "json", "--caches", "dram"]);
    assert!(cold.json()[0]["cycles"]["p10"].as_u64().unwrap() > p90);
}

#[test]
fn the_command_says_why_there_is_no_cost() {
    let folder = folder_of(&[
        ("hang.litmus", kernel("while (!atomicOr(&a[0], 0));", "2, 32")),
        ("outside.litmus", kernel("out[t + 1024] = 1;", "1, 1")),
        ("last.litmus", kernel("a[39969 + t] = a[39968 + t];", "1, 32")),
        ("edge.litmus", kernel("__shared__ int few[31]; few[t] = 1;", "1, 32")),
        ("endless.litmus", kernel("for (long i = 0; i >= 0; i++) a[0] = i;", "1, 1")),
        ("crowded.litmus", kernel("if (t == 0) { atomicAdd(a, 1); while (atomicOr(a, 0) < gridDim.x) {} } __syncthreads();", "300, 1024")),
        ("greedy.ptx", "// litmus: launch k<<<1, 1, 232449>>>()\n.version 8.0\n.target sm_90\n.address_size 64\n.entry k() { ret; }".into()),
        ("drowsy.litmus", kernel("for (long i = 0; !atomicOr(a, 0); i++) __nanosleep(1000000 + i);", "1, 1")),
        ("static.litmus", kernel("__shared__ int many[60000]; many[t] = 1;", "1, 1")),
        ("surface.litmus", column("sust.weak x, 1")),
    ]);
    for (arguments, status, words) in [
        (&["hang.litmus"][..], 1, "hangs"),
        (&["outside.litmus"], 1, "faults"),
        (&["last.litmus"], 1, "faults"),
        (&["edge.litmus"], 1, "faults"),
        (&["endless.litmus", "--timeout", "0.05"], 3, "--timeout"),
        (&["crowded.litmus"], 1, "holds 264 of the 300 blocks"),
        (&["greedy.ptx"], 2, "no more than 232448 bytes of shared memory"),
        (&["drowsy.litmus"], 3, "a loop seems endless"),
        (&["static.litmus"], 2, "bytes of shared memory"),
        (&["surface.litmus"], 2, "no surface proxy"),
        (&["hang.litmus", "--gpu", "none"], 2, "needs a card"),
        (&["hang.litmus", "--schedule", "w0+x"], 2, "no part of a schedule"),
        (&["hang.litmus", "--timeline", "hang.litmus"], 2, "overwrite the input"),
    ] {
        let result = run(&folder, &[&["cost"], arguments].concat());
        assert!(result.status == status && result.stderr.contains(words), "{result:?}");
    }
}
