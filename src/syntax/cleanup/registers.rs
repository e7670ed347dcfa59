//! Removes computations whose results are never read, and numbers the registers densely.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::liveness::Liveness;
use super::{Ops, Reuse, retain};
use crate::program::{Op, Operand, Register};

/// The result of an instruction that does nothing else.
fn pure_result(op: &Op) -> Option<usize> {
    match op {
        Op::Compute { destination, .. } | Op::Special { destination, .. } => {
            Some(destination.index())
        }
        _ => None,
    }
}

/// Removes what no access or branch depends on, such as a count of polls that nothing reads.
pub fn remove_unused(ops: &mut Ops, registers: usize) {
    let mut pending = Vec::new();
    // The computations of each register, as linked lists.
    let (mut last, mut earlier) = (vec![None; registers], vec![None; ops.len()]);
    for (pc, (op, _)) in ops.iter().enumerate() {
        match pure_result(op) {
            Some(result) => earlier[pc] = last[result].replace(pc),
            None => op.for_each_input(|input| pending.push(input)),
        }
    }
    let mut used = FixedBitSet::with_capacity(registers);
    while let Some(register) = pending.pop() {
        if !used.put(register.index()) {
            for pc in std::iter::successors(last[register.index()], |&pc| earlier[pc]) {
                ops[pc].0.for_each_input(|input| pending.push(input));
            }
        }
    }
    retain(ops, |_, op| pure_result(op).is_none_or(|result| used.contains(result)));
}

/// Removes computations whose result is overwritten on every path before it is read.
pub fn remove_overwritten(ops: &mut Ops, registers: usize) {
    let liveness = Liveness::of(ops, registers);
    let mut dead = FixedBitSet::with_capacity(ops.len());
    let mut live_in = vec![None; registers];
    for (index, block) in liveness.blocks.iter().enumerate() {
        liveness.live_out[index]
            .iter()
            .for_each(|register| live_in[register.index()] = Some(index));
        for pc in block.clone().rev() {
            let op = &ops[pc].0;
            if pure_result(op).is_some_and(|result| live_in[result] != Some(index)) {
                dead.insert(pc);
            } else {
                op.outputs().for_each(|output| live_in[output.index()] = None);
                op.for_each_input(|input| live_in[input.index()] = Some(index));
            }
        }
    }
    retain(ops, |pc, _| !dead.contains(pc));
}

/// A linear scan. It returns the number of registers.
pub fn allocate(ops: &mut Ops, registers: usize, reuse: Reuse) -> usize {
    let liveness = Liveness::of(ops, registers);
    let mut extents = vec![(usize::MAX, 0); registers];
    let mut touch = |register: Register, pc: usize| {
        let (first, last) = &mut extents[register.index()];
        (*first, *last) = (pc.min(*first), pc.max(*last));
    };
    for (index, block) in liveness.blocks.iter().enumerate() {
        liveness.live_in[index].iter().for_each(|&register| touch(register, block.start));
        liveness.live_out[index].iter().for_each(|&register| touch(register, block.end - 1));
        for pc in block.clone() {
            ops[pc].0.for_each_input(|input| touch(input, pc));
            ops[pc].0.outputs().for_each(|output| touch(output, pc));
        }
    }
    let mut numbers = vec![Register(0); registers];
    let mut busy_until = BinaryHeap::new();
    let used = extents.iter().enumerate().filter(|(_, extent)| extent.0 != usize::MAX);
    for (old, &(first, last)) in used.sorted_by_key(|(_, extent)| extent.0) {
        numbers[old] = match busy_until.peek() {
            Some(&Reverse((end, free))) if end < first && reuse == Reuse::Freely => {
                busy_until.pop();
                free
            }
            _ => Register(busy_until.len() as u32),
        };
        busy_until.push(Reverse((last, numbers[old])));
    }
    for (op, _) in ops {
        op.visit_outputs(|output| *output = numbers[output.index()]);
        op.visit_operands(|operand| {
            if let Operand::Register(input) = operand {
                *input = numbers[input.index()];
            }
        });
    }
    busy_until.len()
}
