//! What lies between a branch and the point where its paths rejoin.
//!
//! This is worked out from the definitions, apart from the analysis that the search uses, so that
//! each checks the other.

use crate::program::{Instruction, Op, Register};

/// The instructions whose execution one branch decides.
pub(super) struct Region {
    /// By index, with one more entry for the thread's end.
    inside: Vec<bool>,
    /// It holds a loop or a barrier, so a thread may never leave it.
    pub may_block: bool,
    pub assigned: Vec<Register>,
}

impl Region {
    pub fn of(code: &[Instruction], branch: usize) -> Region {
        let end = code.len();
        let on_every_path =
            |pc: usize| pc != branch && !reachable(code, branch, |at| at == pc)[end];
        let inside = reachable(code, branch, on_every_path);
        let members = || (0..end).filter(|&pc| inside[pc]).map(|pc| (pc, &code[pc].op));
        let may_block = members().any(|(pc, op)| match *op {
            Op::Branch { target, .. } => target as usize <= pc,
            Op::Barrier(_) => true,
            _ => matches!(op, Op::ClusterArrive { .. } | Op::ClusterWait),
        });
        let assigned = members().flat_map(|(_, op)| op.outputs()).collect();
        Region { inside, may_block, assigned }
    }

    pub fn contains(&self, pc: usize) -> bool {
        self.inside[pc]
    }
}

/// The instructions that one or more steps from `start` reach without entering a `barred` one.
fn reachable(code: &[Instruction], start: usize, barred: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut reached = vec![false; code.len() + 1];
    let mut pending = successors(code, start);
    while let Some(pc) = pending.pop() {
        if !reached[pc] && !barred(pc) {
            reached[pc] = true;
            pending.extend(successors(code, pc));
        }
    }
    reached
}

fn successors(code: &[Instruction], pc: usize) -> Vec<usize> {
    match code.get(pc).map(|instruction| &instruction.op) {
        None => vec![],
        Some(Op::Exit) => vec![code.len()],
        Some(&Op::Branch { test: None, target }) => vec![target as usize],
        Some(&Op::Branch { target, .. }) => vec![pc + 1, target as usize],
        Some(_) => vec![pc + 1],
    }
}
