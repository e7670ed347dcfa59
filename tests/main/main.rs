//! The integration tests, in one binary because linking many is slow.

mod accuracy;
mod brute_force;
mod catalogue;
mod command;
mod cost;
mod cuda_dialect;
mod device;
mod differences;
mod explored;
mod fix;
mod fuzz;
mod guarantees;
mod machine;
mod machine_code;
mod reductions;
mod search;
mod shuffles;
mod strategies;
mod suites;
mod syntax;

/// A path under the folder of shared material, which opt-in tests need.
fn shared(path: &str) -> std::path::PathBuf {
    std::path::Path::new(&std::env::var("WARPFENCE_SHARED").expect("set WARPFENCE_SHARED"))
        .join(path)
}
mod check;
mod cli;
mod docs;
mod edits;
mod explain;
mod kernels;
mod limits;
mod load_buffering;
mod modules;
