//! The timed A100 and H100.
//!
//! A discrete-event model of warps, SMs, L1, L2 and DRAM that carries real values, so a weak
//! outcome comes from a mechanism: a transaction that waits in the queue, a stale line in L1, a
//! load that the compiler moved. Its times are a [`Profile`]'s, from single primitives. It errs
//! towards order: it is meant to reach what a card shows and never what `ptx` forbids, and
//! `global.rs` gives the rules that this rests on. What it does not have is a [`Lack`].

mod access;
mod arithmetic;
mod assembled;
mod barrier;
mod compile;
mod constant;
mod convergence;
mod copy;
mod cost;
mod engine;
mod events;
mod global;
mod issue;
mod layout;
mod memory;
mod passes;
mod placement;
mod prefetch;
mod profile;
mod reach;
mod recorder;
mod result;
mod schedule;
mod sm;
mod timing;
mod trace;
mod transaction;
mod warp;

pub use constant::Constant;
pub use cost::{cost, cycles};
pub use profile::{Basis, Figure, Profile};
pub use reach::{reach, replay};
pub use result::{
    Caches, Cause, Cost, Cycles, Failure, Lack, Mechanism, Options, Reach, Reached, Replay,
    Stretch, Traffic,
};
pub use schedule::Schedule;
