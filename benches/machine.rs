//! How fast the timed machine is: `cargo bench --bench machine [PART OF A NAME]`.

use std::time::Instant;

use warpfence::machine::{self, Options, Profile, Schedule};
use warpfence::program::Program;
use warpfence::syntax;

/// A name, a launch and a kernel's body.
const KERNELS: [(&str, &str, &str); 6] = [
    (
        "arithmetic",
        "16, 256",
        "unsigned x = t; for (int i = 0; i < 500; i++) x = (x ^ x >> 7) * 33 + i; data[id] = x;",
    ),
    (
        "reduction in shared memory",
        "132, 1024",
        "s[t] = data[id]; __syncthreads();
        for (int half = 512; half > 0; half >>= 1) { if (t < half) s[t] += s[t + half]; __syncthreads(); }
        if (t == 0) atomicAdd(&total, s[0]);",
    ),
    (
        "streaming copy",
        "32, 256",
        "for (int i = id; i < 500000; i += 8192) data[i + 500000] = data[i] + 1;",
    ),
    (
        "sum on a full card",
        "264, 1024",
        "int sum = 0; for (int i = id; i < 1000000; i += 270336) sum += data[i];
        for (int step = 16; step > 0; step >>= 1) sum += __shfl_down_sync(~0u, sum, step);
        if (t % 32 == 0) atomicAdd(&total, sum);",
    ),
    (
        "stencil on a full card",
        "264, 1024",
        "s[t] = data[id]; __syncthreads(); int sum = 0;
        for (int j = 0; j < 16; j++) sum += s[(t + j) % 1024] * (j + 2);
        data[id + 500000] = sum;",
    ),
    (
        "ticket lock",
        "132, 1",
        "int ticket = atomicAdd(&total, 1); while (turn != ticket) {}
        __threadfence(); data[0] += 1; __threadfence(); turn = ticket + 1;",
    ),
];

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    for (name, launch, body) in KERNELS.into_iter().filter(|it| it.0.contains(&wanted)) {
        let text = |global: &str| {
            format!(
                "{global} int data[1000000]; {global} int total; {global} volatile int turn;
                __global__ void k() {{
                  __shared__ int s[1024]; int t = threadIdx.x; int id = blockIdx.x * blockDim.x + t;
                  {body}
                }}\n// litmus: launch k<<<{launch}>>>()"
            )
        };
        let reading = syntax::Options::default();
        let litmus = syntax::parse(name, &format!("CUDA bench\n{}", text("")), &reading);
        let estimated = rate(&litmus.expect("it parses"), "opt,p0");
        let assembled = match syntax::load("bench.cu", &text("__device__"), &reading) {
            Ok(mut parsed) => {
                parsed.assemble(&reading);
                format!("{:5.1} on machine code", rate(parsed.compiled(), "sass,p0"))
            }
            Err(_) => "machine code needs nvcc".into(),
        };
        println!("{name:28} {estimated:5.1} million warp instructions a second; {assembled}");
    }
}

/// Millions of warp instructions a second, at best.
fn rate(program: &Program, schedule: &str) -> f64 {
    let (profile, options) = (Profile::h100(), Options::default());
    let schedule: Schedule = schedule.parse().expect("the schedule is valid");
    let once = |_| {
        let start = Instant::now();
        let cost = machine::cost(program, &profile, &options, Some(&schedule)).expect("it ends");
        1e-6 * cost.traffic.instructions as f64 / start.elapsed().as_secs_f64()
    };
    (0..7).map(once).fold(0.0, f64::max)
}
