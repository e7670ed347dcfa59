//! What the timed machine reaches, and that the model allows all of it.

use std::collections::BTreeSet;
use std::path::Path;

use warpfence::machine::{
    self, Failure, Lack, Mechanism, Options, Profile, Reach, Reached, Schedule,
};
use warpfence::model::Model;
use warpfence::program::{FindingKind, Program, Proxy};
use warpfence::search;
use warpfence::strategy::{self, Shape};

use crate::explored::{has, parse};
use crate::shared;

fn options(program: &Program) -> Options {
    Options { warps: program.warps.unwrap_or_default(), ..Options::default() }
}

fn reach(program: &Program) -> Reach {
    machine::reach(program, &Profile::h100(), &options(program), None).unwrap()
}

/// The reached outcome that witnesses the condition.
fn witness(program: &Program, reach: Reach) -> Option<Reached> {
    let condition = program.condition.as_ref().unwrap();
    reach.outcomes.into_iter().find(|reached| condition.is_witnessed_by(&reached.values))
}

fn mechanisms(text: &str) -> Option<Vec<Mechanism>> {
    let program = parse(text);
    let reached = witness(&program, reach(&program))?;
    let schedule = reached.schedule.to_string().parse().unwrap();
    let replay = machine::replay(&program, &Profile::h100(), &options(&program), &schedule);
    assert_eq!((replay.outcome, replay.cycles), (Ok(reached.values), reached.cycles));
    Some(replay.mechanisms)
}

fn explore(program: &Program, model: Model) -> search::Exploration {
    let warps = program.warps.unwrap_or_default();
    let options = search::Options { model, warps, effort: Some(5_000_000), ..Default::default() };
    search::explore(program, &options).unwrap()
}

/// Panics if the machine reaches what `ptx` forbids. Says whether it could tell.
fn is_held_to_ptx(program: &Program, name: &str) -> bool {
    let Ok(reach) = machine::reach(program, &Profile::h100(), &options(program), None) else {
        return false;
    };
    let allowed = explore(program, Model::Ptx);
    if !allowed.is_complete() || allowed.outcomes_truncated || has(&allowed, FindingKind::Undefined)
    {
        return false;
    }
    for Reached { values, schedule, .. } in &reach.outcomes {
        assert!(allowed.outcomes.row_of(values).is_some(), "{name}: {values:?} under {schedule}");
    }
    for (failure, schedule) in &reach.failures {
        let fails = matches!(failure, Failure::Assertion(_));
        assert!(
            !fails || has(&allowed, FindingKind::Assertion),
            "{name}: {failure} under {schedule}"
        );
    }
    true
}

fn litmus_files(folder: &Path) -> impl Iterator<Item = (String, Program)> {
    let files = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    files.filter(|file| file.path().extension().is_some_and(|e| e == "litmus")).map(|file| {
        (file.path().display().to_string(), parse(&std::fs::read_to_string(file.path()).unwrap()))
    })
}

fn message_passing(writer: &str, reader: &str, block: u32) -> String {
    format!(
        "CUDA mp\nint data; volatile int flag;
        P0 @ block 0 {{ data = 1; {writer}; flag = 1; }}
        P1 @ block {block} {{ int r0 = flag; {reader}; int r1 = data; }}
        exists (P1:r0 == 1 && P1:r1 == 0)"
    )
}

#[test]
fn a_store_that_is_still_in_the_queue_breaks_message_passing() {
    let found = mechanisms(&message_passing("", "__threadfence()", 1)).unwrap();
    assert!(found.iter().any(|it| matches!(it, Mechanism::Queued { .. })), "{found:?}");
    assert!(found.iter().any(|it| matches!(it, Mechanism::Overtaken { .. })), "{found:?}");
}

#[test]
fn a_stale_line_in_l1_breaks_it_with_a_block_fence_in_the_reader() {
    let fence = "cuda::atomic_thread_fence(cuda::memory_order_acq_rel, cuda::thread_scope_block)";
    let found = mechanisms(&message_passing("__threadfence()", fence, 1)).unwrap();
    assert!(found.iter().any(|it| matches!(it, Mechanism::StaleLine { .. })), "{found:?}");
}

#[test]
fn device_fences_or_one_sm_keep_it_in_order() {
    assert_eq!(mechanisms(&message_passing("__threadfence()", "__threadfence()", 1)), None);
    assert_eq!(mechanisms(&message_passing("", "", 0)), None);
}

#[test]
fn a_block_fence_takes_its_place_among_the_device_fences_of_its_sm() {
    // P1's fence follows P2's and precedes P3's, so P0's is before P3's or after P2's.
    let program = parse(
        "PTX fence-order\n{}
        P0@cta 0,gpu 0 | P1@cta 0,gpu 0 | P2@cta 1,gpu 0 | P3@cta 2,gpu 0 ;
        st.weak x, 1   | st.weak z, 1   | st.weak y, 1   | st.weak v, 1   ;
        fence.sc.cta   | fence.sc.gpu   | fence.sc.gpu   | fence.sc.gpu   ;
        ld.weak r0, y  | ld.weak r0, v  | ld.weak r0, z  | ld.weak r0, x  ;
        exists (P0:r0 == 0 /\\ P1:r0 == 0 /\\ P2:r0 == 0 /\\ P3:r0 == 0)",
    );
    assert!(explore(&program, Model::Ptx).witness.is_none());
    let schedule = "w0+100,w0i0q9000,w1i4q3000,w2+500,w3+3500".parse().unwrap();
    let replay = machine::replay(&program, &Profile::h100(), &Options::default(), &schedule);
    assert_eq!(replay.outcome, Ok(vec![1, 0, 0, 0]));
    assert!(is_held_to_ptx(&program, "fence-order"));
}

#[test]
fn only_the_compiler_gives_a_converged_warp_its_neighbours_old_value() {
    let text = |name| std::fs::read_to_string(format!("litmus/warps/{name}.litmus")).unwrap();
    let plain = parse(&text("neighbour-bug"));
    assert!(witness(&plain, reach(&plain)).unwrap().by_compiler);
    let found = mechanisms(&text("neighbour-bug")).unwrap();
    assert!(found.iter().all(|it| matches!(it, Mechanism::Hoisted { .. })) && !found.is_empty());
    let as_written = Options { compiler: false, ..Options::default() };
    let reached = machine::reach(&plain, &Profile::h100(), &as_written, None).unwrap();
    assert_eq!(witness(&plain, reached), None);
    for stopped in ["neighbour-bug-volatile", "neighbour-bug-fence", "neighbour-ok"] {
        assert_eq!(mechanisms(&text(stopped)), None, "{stopped}");
    }
}

#[test]
fn the_compiler_lets_a_relaxed_arrive_pass_a_global_store() {
    let hand_over = |order| {
        format!(
            r#"CUDA arrive
            __shared__ unsigned long long full;
            int data;
            P0 @ block 0 {{
                asm volatile("mbarrier.init.b64 [%0], 1;" :: "l"(&full));
                __syncthreads();
                data = 1;
                asm volatile("mbarrier.arrive.{order}.cta.b64 _, [%0];" :: "l"(&full));
            }}
            P1 @ block 0 {{
                __syncthreads();
                asm volatile("{{ .reg .pred p; W: mbarrier.try_wait.parity.b64 p, [%0], 0; @!p bra W; }}"
                    :: "l"(&full));
                int seen = data;
            }}
            exists (P1:seen == 0)"#
        )
    };
    let found = mechanisms(&hand_over("relaxed")).unwrap();
    assert!(matches!(found[..], [Mechanism::Hoisted { .. }]), "{found:?}");
    assert_eq!(mechanisms(&hand_over("release")), None);
}

#[test]
fn the_compiler_merges_plain_stores_and_keeps_a_plain_flag_in_a_register() {
    let rewrites = |body: &str| {
        let program = parse(&format!(
            "CUDA plain\nint x; int y;\nP0 @ block 0 {{ {body} }}\nP1 @ block 0 {{ y = 1; }}\nexists (x == 0)"
        ));
        let schedule = "opt,w1+500".parse().unwrap();
        machine::replay(&program, &Profile::h100(), &Options::default(), &schedule)
    };
    let merged = rewrites("x = 2; x = 3; x = 4;");
    assert_eq!(merged.outcome, Ok(vec![4]));
    assert!(matches!(merged.mechanisms[..], [Mechanism::Merged { .. }, Mechanism::Merged { .. }]));
    assert_eq!(rewrites("x = 2; __threadfence_block(); x = 3;").mechanisms, []);
    let spin = rewrites("while (y == 0) {}");
    assert!(matches!(spin.outcome, Err(Failure::Hang(_))));
    assert!(matches!(spin.mechanisms[..], [Mechanism::KeptInRegister { .. }]));
    assert_eq!(rewrites("while (y == 0) { __threadfence_block(); }").outcome, Ok(vec![0]));
}

#[test]
fn copies_race_as_they_did_on_the_card() {
    for name in ["bulk-store-bug", "bulk-store-read-wait", "cp-async-bug"] {
        let program =
            parse(&std::fs::read_to_string(format!("litmus/hopper/{name}.litmus")).unwrap());
        assert_eq!(reach(&program).outcomes.len(), 2, "{name}");
    }
}

#[test]
fn lanes_of_one_warp_take_a_lock_in_turn() {
    let program = parse(
        "CUDA lock\nint lock; int count;
        __global__ void k() {
          while (atomicCAS(&lock, 0, 1) != 0) {}
          __threadfence(); count = count + 1; __threadfence();
          atomicExch(&lock, 0);
        }
        // litmus: launch k<<<2, 32>>>()
        forall (count == 64)",
    );
    let replay =
        machine::replay(&program, &Profile::h100(), &Options::default(), &Schedule::default());
    assert_eq!(replay.outcome, Ok(vec![64]));
}

#[test]
fn what_the_machine_does_not_have_is_a_value() {
    let lack = |columns: &str, profile: Profile| {
        let program = parse(&format!("PTX lack\n{{ x=0; }}\n{columns}\nexists (x == 0)"));
        machine::reach(&program, &profile, &Options::default(), None).err()
    };
    let two_gpus = "P0@cta 0,gpu 0 | P1@cta 0,gpu 1 ;\nst.weak x, 1 | st.weak x, 2 ;";
    assert_eq!(lack(two_gpus, Profile::h100()), Some(Lack::SeveralGpus));
    let surface = "P0@cta 0,gpu 0 ;\nsust.weak x, 1 ;";
    assert_eq!(lack(surface, Profile::h100()), Some(Lack::Proxy(Proxy::Surface)));
    let quorum = "P0@cta 0,gpu 0 ;\nbar.cta.sync 1, 1, 1 ;";
    assert_eq!(lack(quorum, Profile::h100()), Some(Lack::QuorumBarrier));
    let cluster = "P0@cta 0,gpu 0 ;\nbarrier.cluster.arrive ;\nbarrier.cluster.wait ;";
    let one_sided = "P0@cta 0,gpu 0 ;\nfence.acquire.gpu ;";
    assert_eq!(lack(one_sided, Profile::a100()), Some(Lack::Hopper("one-sided fences")));
    assert_eq!(lack(cluster, Profile::h100()), None);
    assert_eq!(lack(cluster, Profile::a100()), Some(Lack::Hopper("clusters")));
}

#[test]
fn the_search_stops_at_what_is_wanted_and_says_when_it_was_cut_short() {
    let small = parse(&message_passing("", "", 1));
    let allowed = explore(&small, Model::Ptx).outcomes;
    let early =
        machine::reach(&small, &Profile::h100(), &Options::default(), Some(&allowed)).unwrap();
    assert!(early.complete && early.outcomes.len() == 4 && early.runs < reach(&small).runs);
    assert_eq!(reach(&small), reach(&small));
    let large = parse(
        "CUDA large\nint last;\n__global__ void k() { last = blockIdx.x; }
        // litmus: launch k<<<200, 1>>>()\nexists (last == 0)",
    );
    assert!(!reach(&large).complete);
}

#[test]
fn the_catalogue_stays_within_ptx() {
    let held = litmus_files(Path::new("litmus")).filter(|(name, it)| is_held_to_ptx(it, name));
    assert!(held.count() > 150);
}

#[test]
fn random_tests_stay_within_ptx_and_reach_every_interleaving() {
    let (mut held, mut missed) = (0, Vec::new());
    for number in 0..300 {
        let litmus = strategy::numbered(&Shape::default().for_device(), 1, number);
        let program = litmus.program().unwrap();
        if is_held_to_ptx(&program, &litmus.to_string()) {
            held += 1;
            let reach = reach(&program);
            let interleaved = explore(&program, Model::Sc).outcomes;
            let absent =
                interleaved.iter().find(|values| reach.complete && reach.find(values).is_none());
            missed
                .extend(absent.map(|values| format!("{litmus}{}", program.show_outcome(&values))));
        }
    }
    assert!(held > 200, "{held}");
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

#[test]
#[ignore = "needs the shared suites"]
fn dartagnans_tests_stay_within_ptx() {
    let folder = shared("suites/dartagnan");
    assert!(litmus_files(&folder).filter(|(name, it)| is_held_to_ptx(it, name)).count() > 150);
}

#[test]
#[ignore = "needs the shared suites"]
fn it_reaches_just_what_the_card_showed() {
    let (mut seen, mut reached) = (BTreeSet::new(), BTreeSet::new());
    for line in std::fs::read_to_string(shared("suites/h100-observed.jsonl")).unwrap().lines() {
        let test: serde_json::Value = serde_json::from_str(line).unwrap();
        let (name, program) = (test["name"].to_string(), parse(test["litmus"].as_str().unwrap()));
        seen.extend((test["seen"] != 0).then(|| name.clone()));
        let reach = reach(&program);
        assert!(reach.complete, "{name}");
        reached.extend(witness(&program, reach).map(|_| name));
    }
    assert_eq!(seen.len(), 137);
    assert_eq!(seen.symmetric_difference(&reached).collect::<Vec<_>>(), [""; 0]);
}

/// Each thread sums a different number of words, so every mix of unrolled turns is run.
#[test]
#[ignore = "needs nvcc"]
fn unrolling_widening_and_retry_loops_keep_a_kernels_values() {
    let text = "// litmus: launch sums<<<1, 64>>>()
        #include <cassert>
        __device__ int data[64], copies[64 * 64];
        __global__ void sums() {
          __shared__ int cells[64];
          __shared__ float total;
          int t = threadIdx.x, sum = 0, node = t, hops = 0;
          data[t] = cells[t] = t, total = 0;
          __syncthreads();
          for (int i = 0; i < t; i++) sum += data[i];
          assert(sum == t * (t - 1) / 2);
          for (int i = 0; i < t; i++) copies[t * 64 + i] = cells[i] + 1;
          assert(t == 0 || copies[t * 64 + t - 1] == t);
          const int *four = cells + t / 4 * 4;
          assert(four[2] * 1000 + four[0] * 100 + four[3] * 10 + four[1] == t / 4 * 4444 + 2031);
          atomicAdd(&total, t);
          while (__syncthreads_or(node > 0)) {
            if (node > 0) node = cells[node / 2], hops++;
            __syncthreads();
          }
          assert(hops == 32 - __clz(t) && total == 2016);
        }";
    let parsed = warpfence::syntax::load("sums.cu", text, &Default::default()).unwrap();
    let cycles = |compiler| {
        let options = Options { compiler, ..Options::default() };
        machine::cycles(parsed.compiled(), &Profile::h100(), &options).unwrap().median
    };
    assert_ne!(cycles(true), cycles(false));
}

#[test]
fn an_atomic_passes_on_what_it_acquires_from_its_block() {
    let threads =
        "atom.acquire.gpu.add r0, y, 1; ld.weak r1, x // st.release.gpu x, 1; st.release.cta y, 1
        // atom.acq_rel.gpu.add r0, y, 0";
    let stale = r"exists (P0:r1 == 0 /\ P2:r0 == 1 /\ y == 2)";
    let program = crate::explored::columns("x=0; y=0;", &[0, 1, 1], threads, stale);
    let reach =
        warpfence::machine::reach(&program, &Profile::h100(), &Default::default(), None).unwrap();
    let condition = program.condition.as_ref().unwrap();
    assert!(reach.outcomes.len() > 3);
    assert!(!reach.outcomes.iter().any(|reached| condition.is_witnessed_by(&reached.values)));
}
