//! Turns a branch round a few steps into a guard on each of them.

use rustc_hash::FxHashMap;

use super::{Block, Draft, Step, Unit, Usage};
use crate::program::{Function, Op, Operand, Register, Type};

/// The most steps that are issued with a false guard instead of being jumped over.
const MOST_GUARDED: usize = 12;

pub(super) fn convert_branches(draft: &mut Draft) {
    let (mut entries, usage) = (draft.entries(), draft.usage());
    // Going backwards converts inner branches first. The next block is on top.
    let mut later: Vec<Block> = Vec::new();
    while let Some(mut block) = draft.blocks.pop() {
        while let Some(next) = later.last().filter(|next| entries[next.label as usize] == 0) {
            let join = later.iter().rev().nth(1).map(|join| join.label);
            let guarded_jump = block.falls_through() && block.target().is_some();
            if guarded_jump && block.target() == join && can_guard(next) {
                let (Some(branch), Some(side)) = (block.steps.pop(), later.pop()) else { break };
                entries[join.unwrap_or_default() as usize] -= 1;
                block.steps.extend(guard(draft, &branch, side.steps, &usage));
            } else if is_open(&block) && can_guard(next) {
                block.steps.extend(later.pop().into_iter().flat_map(|next| next.steps));
            } else {
                break;
            }
        }
        later.push(block);
    }
    for block in later.into_iter().rev() {
        match draft.blocks.last_mut() {
            Some(last) if is_open(last) && entries[block.label as usize] == 0 => {
                last.steps.extend(block.steps);
            }
            _ => draft.blocks.push(block),
        }
    }
}

fn is_open(block: &Block) -> bool {
    !block.steps.last().is_some_and(Step::ends_block)
}

fn can_guard(block: &Block) -> bool {
    let simple = |step: &Step| match step.op {
        Op::Load { .. } | Op::Store { .. } | Op::Exit => true,
        Op::Branch { target, .. } => target > block.label,
        _ => step.is_pure() && step.unit != Unit::Divide,
    };
    let issued = block.steps.iter().filter(|step| step.unit != Unit::Free);
    issued.take(MOST_GUARDED + 1).count() <= MOST_GUARDED && block.steps.iter().all(simple)
}

/// The steps of `side`, for the lanes that do not take `branch`.
fn guard(draft: &mut Draft, branch: &Step, side: Vec<Step>, usage: &[Usage]) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut combine = |steps: &mut Vec<Step>, function, left: Register, right| {
        let destination = draft.fresh();
        let operands = [Operand::Register(left), right, Operand::UNUSED];
        let op = Op::Compute { destination, function, ty: Type::U32, operands };
        steps.push(branch.helper(op, Unit::Free));
        destination
    };
    let taken = branch.guard.expect("only a guarded branch falls through");
    let stays = combine(&mut steps, Function::Xor, taken, Operand::Constant(1));
    // A value that only the side reads, after computing it, may be computed in every lane.
    let mut reads = FxHashMap::<Register, u32>::default();
    let is_temporary = |step: &Step| {
        let all_later = |register: &Register| {
            usage.get(register.index()).is_none_or(|usage| {
                usage.writes == 1 && usage.reads == reads.get(register).copied().unwrap_or(0)
            })
        };
        let temporary =
            step.is_pure() && step.guard.is_none() && step.outputs.iter().all(all_later);
        step.reads().for_each(|register| *reads.entry(register).or_default() += 1);
        temporary
    };
    let temporaries: Vec<bool> = side.iter().rev().map(is_temporary).collect();
    let mut joined = FxHashMap::default();
    for (mut step, temporary) in side.into_iter().zip(temporaries.into_iter().rev()) {
        step.guard = match step.guard {
            None if temporary => None,
            None => Some(stays),
            Some(own) => Some(*joined.entry(own).or_insert_with(|| {
                combine(&mut steps, Function::And, own, Operand::Register(stays))
            })),
        };
        steps.push(step);
    }
    steps
}
