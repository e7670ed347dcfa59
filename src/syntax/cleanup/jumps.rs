//! Shortens chains of jumps, and removes jumps that go nowhere and code that nothing reaches.

use fixedbitset::FixedBitSet;

use super::{Ops, retain, successors};
use crate::program::Op;

/// Each round can free more. Compiled code settles in two or three.
const ROUNDS: usize = 8;

pub fn simplify(ops: &mut Ops) {
    for _ in 0..ROUNDS {
        let before = ops.len();
        thread(ops);
        invert(ops);
        let kept = needed(ops);
        retain(ops, |pc, _| kept.contains(pc));
        if ops.len() == before {
            break;
        }
    }
}

fn jump_at(ops: &Ops, pc: usize) -> Option<u32> {
    match ops.get(pc)?.0 {
        Op::Branch { test: None, target } => Some(target),
        _ => None,
    }
}

/// Going backwards, a forward jump's own target is already final.
fn thread(ops: &mut Ops) {
    for pc in (0..ops.len()).rev() {
        if let Op::Branch { test, target } = ops[pc].0
            && let Some(target) = jump_at(ops, target as usize)
        {
            ops[pc].0 = Op::Branch { test, target };
        }
    }
}

/// A branch over a jump becomes the opposite branch.
fn invert(ops: &mut Ops) {
    let mut targets = FixedBitSet::with_capacity(ops.len() + 1);
    for (op, _) in ops.iter() {
        if let Op::Branch { target, .. } = *op {
            targets.insert(target as usize);
        }
    }
    for pc in 0..ops.len() {
        if let Op::Branch { test: Some(test), target: over } = ops[pc].0
            && over as usize == pc + 2
            && !targets.contains(pc + 1)
            && let (Some(target), Some(test)) = (jump_at(ops, pc + 1), test.negated())
        {
            ops[pc].0 = Op::Branch { test: Some(test), target };
            ops[pc + 1].0 = Op::Branch { test: None, target: over };
        }
    }
}

fn needed(ops: &Ops) -> FixedBitSet {
    let mut kept = FixedBitSet::with_capacity(ops.len() + 1);
    let mut pending = vec![0];
    while let Some(pc) = pending.pop() {
        if !kept.put(pc) && pc < ops.len() {
            pending.extend(successors(pc, &ops[pc].0));
        }
    }
    let mut next = ops.len();
    for (pc, (op, _)) in ops.iter().enumerate().rev() {
        match *op {
            Op::Branch { target, .. } if (pc + 1..=next).contains(&(target as usize)) => {
                kept.remove(pc)
            }
            _ if kept.contains(pc) => next = pc,
            _ => {}
        }
    }
    kept
}
