//! What it takes a kernel to come by the address of a variable.
//!
//! A global's address is read from constant memory, and a shared one's is worked out from the block's
//! place in its cluster. ptxas keeps what the first block needs in any case, and gets the others near
//! their use: under its guard, or in its block, or before its loop.

use rustc_hash::FxHashMap;

use super::alias::variable_at;
use super::{Draft, Step, Unit};
use crate::program::{Function, Op, Operand, Register, Space, Type, VariableId};

/// The addresses that are at hand, each under a guard or under none.
type Known = FxHashMap<(VariableId, Option<Register>), Register>;

pub(super) fn load_addresses(draft: &mut Draft) {
    let (memory, in_loop) = (&draft.program.memory, draft.in_loop());
    let in_inner_loop = in_inner_loop(draft);
    let (mut kept, mut known) = (Known::default(), Known::default());
    // The block that gets addresses for this one, and whether it must read its place again for that.
    let (mut home, mut is_afresh) = (None, false);
    for index in 0..draft.blocks.len() {
        let before = index.checked_sub(1).map(|before| &draft.blocks[before]);
        let is_side = before.is_some_and(|before| before.target() > Some(before.label));
        let old = std::mem::take(&mut draft.blocks[index].steps);
        let is_split = old.first().is_some_and(|first| !draft.facts.is_converged(first.pc));
        let is_by_loop = in_loop[index] || index > 0 && in_inner_loop[index - 1];
        let forgets = is_split && is_by_loop && !in_inner_loop[index];
        if forgets || !in_loop[index] {
            known = kept.clone();
            known.retain(|key, _| !forgets || memory.variable(key.0).space == Space::Shared);
            (home, is_afresh) = (Some(index), forgets);
        }
        let (mut steps, mut ahead, mut own) = (Vec::new(), Vec::new(), Known::default());
        for mut step in old {
            for id in variables(draft, &step).into_iter().filter(|_| home.is_some()) {
                let (is_shared, computes) =
                    (memory.variable(id).space == Space::Shared, step.is_pure());
                let in_side = is_shared && computes && is_side && in_loop[index];
                let unit = match is_shared {
                    false => Unit::ConstantLoad,
                    true if is_afresh || in_side => Unit::Special,
                    true if computes => Unit::ThreeSteps,
                    true => continue,
                };
                let is_here = home == Some(index) || in_side;
                let guard = step.guard.or(step.predicate).filter(|_| is_here);
                if let Some(&register) = known.get(&(id, None)).or(own.get(&(id, guard))) {
                    step.inputs.push(register);
                    continue;
                }
                let register = draft.fresh();
                let load = step.helper(Op::compute(register, Function::Move, Type::U64, &[]), unit);
                let load = Step { inputs: Vec::from_iter(guard), predicate: guard, ..load };
                let is_local = guard.is_some() || in_side;
                if is_local { &mut own } else { &mut known }.insert((id, guard), register);
                if is_local { &mut steps } else { &mut ahead }.push(load);
                step.inputs.push(register);
            }
            steps.push(step);
        }
        draft.blocks[index].steps = steps;
        draft.blocks[home.unwrap_or(index)].steps.splice(0..0, ahead);
        if home == Some(0) {
            kept.clone_from(&known);
        }
    }
}

/// The variables whose addresses the step names, kernel parameters and constants aside.
fn variables(draft: &Draft, step: &Step) -> Vec<VariableId> {
    let (memory, mut found) = (&draft.program.memory, Vec::new());
    step.op.clone().visit_operands(|operand| {
        if let Operand::Constant(address) = *operand {
            found.extend(variable_at(memory, address).filter(|&id| !memory.variable(id).constant));
        }
    });
    found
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
