//! Lays blocks out in the order in which they run, as ptxas does. nvcc may put a loop's head in its
//! middle, or a side of a branch after the join.

use rustc_hash::FxHashMap;

use super::flow::block_order;
use super::{Block, Draft, Step};
use crate::program::{Function, Op, Operand};

pub(super) fn arrange(draft: &mut Draft) {
    let order = block_order(draft);
    if order.is_sorted() {
        return;
    }
    let labels: Vec<u32> = draft.blocks.iter().map(|block| block.label).collect();
    let mut old: Vec<Option<Block>> = draft.blocks.drain(..).map(Some).collect();
    for (position, &index) in order.iter().enumerate() {
        let Some(mut block) = old[index].take() else { continue };
        let next = order.get(position + 1).map(|&next| labels[next]);
        let falls_to = labels.get(index + 1).filter(|_| block.falls_through()).copied();
        let mut jump = None;
        match (falls_to, block.steps.last().cloned()) {
            (None, _) if block.target() == next && next.is_some() => drop(block.steps.pop()),
            (None, _) => {}
            _ if falls_to == next => {}
            (Some(target), Some(mut branch @ Step { guard: Some(guard), .. }))
                if block.target() == next =>
            {
                block.steps.pop();
                let flipped = [Operand::Register(guard), Operand::Constant(1)];
                branch.guard =
                    Some(draft.combine(&mut block.steps, &branch, Function::Xor, flipped));
                block.steps.push(Step { op: Op::Branch { test: None, target }, ..branch });
            }
            (Some(target), _) => {
                let body = draft.program.thread(draft.thread).body;
                let pc = block.steps.last().map_or(0, |last| last.pc);
                let step = Step::new(Op::Branch { test: None, target }, body, pc);
                jump = Some(Block::new(0, vec![step]));
            }
        }
        draft.blocks.extend([block].into_iter().chain(jump));
    }
    let relabel = |(block, position): (&mut Block, u32)| {
        (std::mem::replace(&mut block.label, Block::label_of(position)), block.label)
    };
    let new: FxHashMap<u32, u32> = draft.blocks.iter_mut().zip(0..).map(relabel).collect();
    for last in draft.blocks.iter_mut().filter_map(|block| block.steps.last_mut()) {
        if let Op::Branch { target, .. } = &mut last.op {
            *target = new[target];
        }
    }
}
