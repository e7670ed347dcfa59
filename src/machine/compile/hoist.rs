//! Moves each plain load, with the arithmetic that it needs, above the unordered accesses that would
//! otherwise hold it up.

use super::alias::{Extent, Values};
use super::{Draft, Step};
use crate::machine::Mechanism;
use crate::program::{Op, Register};

/// How far a load moves at most.
const WINDOW: usize = 192;

struct Placed {
    step: Step,
    extent: Option<Extent>,
    /// A write, or a load that waits for another load.
    in_the_way: bool,
}

pub(super) fn hoist_loads(draft: &mut Draft) {
    let mut values = Values::new(draft);
    let mut from_memory = vec![false; draft.registers.len()];
    for index in 0..draft.blocks.len() {
        let mut placed = Vec::new();
        for step in std::mem::take(&mut draft.blocks[index].steps) {
            let waits = step.reads().any(|register| from_memory[register.index()]);
            for output in &step.outputs {
                from_memory[output.index()] = waits || !step.is_pure();
            }
            let extent = values.extent(&step);
            values.run(&step);
            let (is_load, is_store) = (step.is_plain_load(), step.is_unordered_write());
            placed.push(Placed { step, extent, in_the_way: is_store || is_load && waits });
            if is_load {
                hoist_last(draft, &mut placed);
            }
        }
        values.end_block();
        for Placed { step, .. } in placed {
            step.outputs.iter().for_each(|output| from_memory[output.index()] = false);
            draft.blocks[index].steps.push(step);
        }
    }
}

fn hoist_last(draft: &mut Draft, placed: &mut Vec<Placed>) {
    let last = placed.len() - 1;
    let Placed { step: load, extent, .. } = &placed[last];
    let read_only = matches!(load.op, Op::Load { access, .. } if access.non_coherent);
    let mut moving = vec![last];
    let mut reads: Vec<Register> = load.reads().collect();
    let mut writes = load.outputs.clone();
    let mut top = None;
    for (index, above) in placed.iter().enumerate().take(last).rev().take(WINDOW) {
        let step = &above.step;
        let tied = step.outputs.iter().any(|r| reads.contains(r) || writes.contains(r))
            || step.reads().any(|register| writes.contains(&register));
        let apart = || {
            let extents = extent.as_ref().zip(above.extent.as_ref());
            read_only || extents.is_some_and(|(a, b)| !a.may_overlap(b, draft.program))
        };
        if step.is_pure() && tied {
            moving.push(index);
            reads.extend(step.reads());
            writes.extend(&step.outputs);
        } else if tied
            || !(step.is_pure() || step.is_plain_load() || step.is_unordered_write() && apart())
        {
            break;
        } else if above.in_the_way {
            top = Some(index);
        }
    }
    let Some(top) = top else { return };
    let load = draft.site(load);
    for passed in placed[top..last].iter().filter(|passed| !passed.step.is_pure()) {
        draft.rewrites.push(Mechanism::Hoisted { load, above: draft.site(&passed.step) });
    }
    let mut tail: Vec<_> = (top..).zip(placed.drain(top..)).collect();
    tail.sort_by_key(|(index, _)| !moving.contains(index));
    placed.extend(tail.into_iter().map(|(_, placed)| placed));
}
