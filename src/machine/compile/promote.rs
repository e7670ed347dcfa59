//! Keeps plain values in registers: no second load of one, and no store that the next replaces.

use super::alias::{Extent, Values};
use super::{Block, Draft, Step, Unit};
use crate::machine::Mechanism;
use crate::program::{Function, Op, Operand, Register};

/// How many accesses are remembered.
const WINDOW: usize = 32;

/// An earlier access whose value is still at hand.
struct Known {
    extent: Extent,
    value: Operand,
    /// The number of `value` just after the access.
    number: u32,
    index: usize,
    /// A store that no load may have read.
    unread: bool,
}

pub(super) fn keep_in_registers(draft: &mut Draft) {
    load_before_loops(draft);
    let mut values = Values::new(draft);
    for index in 0..draft.blocks.len() {
        let steps = std::mem::take(&mut draft.blocks[index].steps);
        draft.blocks[index].steps = promote(draft, steps, &mut values);
        values.end_block();
    }
}

fn promote(draft: &mut Draft, mut steps: Vec<Step>, values: &mut Values) -> Vec<Step> {
    let mut known: Vec<Known> = Vec::new();
    let mut dropped = vec![false; steps.len()];
    for index in 0..steps.len() {
        let step = &steps[index];
        let Some(extent) = values
            .extent(step)
            .filter(|_| step.rest.is_empty() && !matches!(step.op, Op::Atomic { .. }))
        else {
            if !step.is_pure() {
                known.clear();
            }
            values.run(step);
            continue;
        };
        let same = known.iter().rposition(|earlier| earlier.extent.is(&extent));
        let same = same.map(|same| &known[same]);
        let overlaps = |earlier: &Known| earlier.extent.may_overlap(&extent, draft.program);
        let site = draft.site(step);
        let value = match step.op {
            Op::Store { value, .. } => {
                let covered = |guard| step.guard.is_none() || guard == step.guard;
                if let Some(dead) = same.filter(|s| s.unread && covered(steps[s.index].guard)) {
                    dropped[dead.index] = true;
                    let store = draft.site(&steps[dead.index]);
                    draft.rewrites.push(Mechanism::Merged { store, into: site });
                }
                known.retain(|earlier| !overlaps(earlier));
                value
            }
            Op::Load { destination, access, .. } => {
                let covers = |guard: Option<Register>| guard.is_none() || guard == step.guard;
                let kept = |s: &&Known| {
                    covers(steps[s.index].guard) && values.of(s.value).number == s.number
                };
                if let Some(source) = same.filter(kept) {
                    let from = draft.site(&steps[source.index]);
                    draft.rewrites.push(Mechanism::KeptInRegister { load: site, from });
                    let operands = [source.value, Operand::UNUSED, Operand::UNUSED];
                    let (function, ty) = (Function::Move, access.ty);
                    let copy = Op::Compute { destination, function, ty, operands };
                    steps[index] = Step { guard: step.guard, ..step.helper(copy, Unit::Free) };
                }
                known.iter_mut().filter(|e| overlaps(e)).for_each(|store| store.unread = false);
                Operand::Register(destination)
            }
            _ => continue,
        };
        values.run(&steps[index]);
        let (number, unread) = (values.of(value).number, steps[index].is_plain_store());
        if known.len() == WINDOW {
            known.remove(0);
        }
        known.push(Known { extent, value, number, index, unread });
    }
    let kept = steps.into_iter().zip(dropped).filter(|(_, dropped)| !dropped);
    kept.map(|(step, _)| step).collect()
}

/// A loop that only computes and makes plain loads reads a fixed address once, before it starts.
fn load_before_loops(draft: &mut Draft) {
    let entries = draft.entries();
    let mut preheaders = Vec::new();
    for end in 0..draft.blocks.len() {
        let Some(head) = draft.blocks[end].target().map(|label| draft.block_at(label)) else {
            continue;
        };
        let inside = draft.blocks.get(head..=end).unwrap_or_default();
        let quiet = |step: &Step| step.is_pure() || step.is_plain_load() || step.ends_block();
        if inside.is_empty() || !inside.iter().flat_map(|block| &block.steps).all(quiet) {
            continue;
        }
        let labels = inside[0].label..=inside[inside.len() - 1].label;
        let inner = inside.iter().filter_map(Block::target).filter(|t| labels.contains(t)).count();
        if inner as u32 != inside.iter().map(|block| entries[block.label as usize]).sum::<u32>() {
            continue;
        }
        let written = inside.iter().flat_map(|block| &block.steps).flat_map(|step| &step.outputs);
        let written: Vec<Register> = written.copied().collect();
        let mut steps = std::mem::take(&mut draft.blocks[head].steps);
        let mut before = Block::new(draft.blocks[head].label - 1, Vec::new());
        for step in &mut steps {
            let fixed = step.rest.is_empty()
                && step.guard.is_none()
                && step.reads().all(|register| !written.contains(&register));
            if let (Op::Load { destination, address, access }, true) = (&step.op, fixed) {
                let (destination, address, access) = (*destination, *address, *access);
                let kept = draft.fresh();
                let load = Op::Load { destination: kept, address, access };
                before.steps.push(step.helper(load, Unit::Memory));
                let operands = [Operand::Register(kept), Operand::UNUSED, Operand::UNUSED];
                let (function, ty) = (Function::Move, access.ty);
                *step =
                    step.helper(Op::Compute { destination, function, ty, operands }, Unit::Free);
                let load = draft.site(step);
                draft.rewrites.push(Mechanism::KeptInRegister { load, from: load });
            }
        }
        draft.blocks[head].steps = steps;
        preheaders.push(before);
    }
    draft.blocks.extend(preheaders.into_iter().filter(|block| !block.steps.is_empty()));
    draft.blocks.sort_by_key(|block| block.label);
}
