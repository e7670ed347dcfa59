//! What it takes a kernel to come by the address of a variable.
//!
//! A global's address is read from constant memory, and a shared one's is worked out from the block's
//! place in its cluster. ptxas keeps them from the first block and through a loop, and gets them
//! again anywhere else. Where the warp may be split it keeps nothing round an outer loop, nor past an
//! inner one.

use rustc_hash::FxHashMap;

use super::alias::variable_at;
use super::{Draft, Unit};
use crate::program::{Function, Op, Operand, Space, Type};

pub(super) fn load_addresses(draft: &mut Draft) {
    let (memory, in_loop) = (&draft.program.memory, draft.in_loop());
    let in_inner_loop = in_inner_loop(draft);
    let (mut at_entry, mut loaded, mut home) = (FxHashMap::default(), FxHashMap::default(), None);
    let mut has_forgotten = false;
    for index in 0..draft.blocks.len() {
        let mut steps = std::mem::take(&mut draft.blocks[index].steps);
        let is_split = steps.first().is_some_and(|first| !draft.facts.is_converged(first.pc));
        let follows_loop = index > 0 && in_inner_loop[index - 1];
        let forgets = is_split && !in_inner_loop[index] && (in_loop[index] || follows_loop);
        if forgets || !in_loop[index] {
            loaded = if forgets { FxHashMap::default() } else { at_entry.clone() };
            (home, has_forgotten) = (Some(index), forgets);
        }
        let mut loads = Vec::new();
        for step in steps.iter_mut().filter(|_| home.is_some()) {
            step.op.clone().visit_operands(|operand| {
                let Operand::Constant(address) = *operand else { return };
                let Some(id) = variable_at(memory, address) else { return };
                let (key, unit) = match memory.variable(id).space {
                    _ if memory.variable(id).constant => return,
                    Space::Shared if has_forgotten => (None, Unit::Special),
                    Space::Shared if step.unit == Unit::Memory => return,
                    Space::Shared => (Some(id), Unit::ThreeSteps),
                    _ => (Some(id), Unit::ConstantLoad),
                };
                let register = *loaded.entry(key).or_insert_with(|| {
                    let destination = draft.fresh();
                    let op = Op::compute(destination, Function::Move, Type::U64, &[]);
                    loads.push(step.helper(op, unit));
                    destination
                });
                step.inputs.push(register);
            });
        }
        draft.blocks[index].steps = steps;
        draft.blocks[home.unwrap_or(index)].steps.splice(0..0, loads);
        if home == Some(0) {
            at_entry.clone_from(&loaded);
        }
    }
}

/// Whether each block is in a loop that holds no other.
fn in_inner_loop(draft: &Draft) -> Vec<bool> {
    let (mut inside, mut last_end) = (vec![false; draft.blocks.len()], None);
    for (end, block) in draft.blocks.iter().enumerate() {
        if let Some(head) =
            block.target().map(|label| draft.block_at(label)).filter(|&head| head <= end)
            && last_end.replace(end) < Some(head)
        {
            inside[head..=end].fill(true);
        }
    }
    inside
}
