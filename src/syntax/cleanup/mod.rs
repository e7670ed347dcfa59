//! Makes inlined code small, so that threads have few registers and loops show as spins.
//!
//! No step removes, merges, moves or adds a global or shared access of the source, a fence or a barrier that can
//! execute. A dependency is lost only where the source itself folds it away. Special registers
//! stay as they are, so a body suits a grid of any shape.

mod constants;
mod copies;
mod jumps;
mod liveness;
mod promote;
mod registers;

use super::ptx::assembler::{Code, Frame};
use crate::program::{Body, Error, Op, Register};

type Ops = Vec<(Op, Frame)>;

/// One `.local` or `.param` variable of one call.
#[derive(Clone, Copy, Debug)]
pub struct Depot {
    /// Holds the address. No instruction writes it.
    pub base: Register,
    /// Unique, until the depots that must stay in memory get their real addresses.
    pub address: u64,
    pub bytes: u64,
    pub alignment: u64,
    /// The newest depot that is still in use when this one is made.
    pub outer: Option<usize>,
    /// It holds an argument of the launch, which no compiler can know.
    pub argument: bool,
}

/// A kernel as the inliner leaves it.
pub struct Inlined {
    pub code: Code,
    pub registers: usize,
    pub depots: Vec<Depot>,
    /// The address and bytes of each constant that the compiler, not the source, put in memory.
    pub literals: Vec<(u64, Vec<u8>)>,
}

/// Whether values that are never live together may share a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reuse {
    /// For the search, which copies and compares register files.
    Freely,
    /// For the timed machine, where a shared register would be a false hazard.
    Never,
}

pub fn clean(mut inlined: Inlined, reuse: Reuse) -> Result<Body, Error> {
    let facts = constants::propagate(&inlined);
    let local_bytes = promote::rewrite(&mut inlined, &facts)?;
    drop(facts);
    let Inlined { mut code, registers: count, .. } = inlined;
    let ops = &mut code.ops;
    // The first round joins blocks, which lets the second follow more copies.
    for _ in 0..2 {
        registers::remove_unused(ops, count);
        jumps::simplify(ops);
        copies::propagate(ops, count);
    }
    registers::remove_overwritten(ops, count);
    registers::remove_unused(ops, count);
    jumps::simplify(ops);
    let registers = vec![0; registers::allocate(ops, count, reuse)];
    Ok(Body {
        starts_dependents: code.starts_dependents,
        code: code.instructions(),
        registers,
        register_names: Vec::new(),
        local_bytes,
    })
}

pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// Replaces each instruction with those that `expand` appends, and keeps branches on target.
fn expand(ops: &mut Ops, mut expand: impl FnMut(usize, Op, &mut dyn FnMut(Op))) {
    let mut moved = Vec::with_capacity(ops.len() + 1);
    for (pc, (op, frame)) in std::mem::take(ops).into_iter().enumerate() {
        moved.push(ops.len() as u32);
        expand(pc, op, &mut |op| ops.push((op, frame)));
    }
    moved.push(ops.len() as u32);
    for (op, _) in ops {
        if let Op::Branch { target, .. } = op {
            *target = moved[*target as usize];
        }
    }
}

fn retain(ops: &mut Ops, keep: impl Fn(usize, &Op) -> bool) {
    expand(ops, |pc, op, emit| {
        if keep(pc, &op) {
            emit(op);
        }
    });
}

/// Where control may go after the instruction at `pc`.
fn successors(pc: usize, op: &Op) -> impl Iterator<Item = usize> + use<> {
    let (next, jump) = match *op {
        Op::Branch { test, target } => (test.is_some(), Some(target as usize)),
        Op::Exit | Op::Unsupported(_) => (false, None),
        _ => (true, None),
    };
    jump.into_iter().chain(next.then_some(pc + 1))
}
