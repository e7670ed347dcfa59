//! Moves each plain load, with the arithmetic that it needs, above the unordered accesses, shuffles
//! and short conditionals that would otherwise hold it up. A relaxed arrive at an mbarrier moves
//! above plain global stores, as it is ready before their addresses are.

use super::alias::{Extent, Values};
use super::{Block, Draft, Step};
use crate::machine::Mechanism;
use crate::program::{Op, Register, Space};

/// How far a load moves at most, in steps, and the most blocks of a conditional that it passes.
const WINDOW: usize = 192;
const MOST_SIDES: usize = 8;

struct Placed {
    step: Step,
    extent: Option<Extent>,
    /// A write, a warp-wide instruction, or a load that waits for another load.
    in_the_way: bool,
}

pub(super) fn hoist_loads(draft: &mut Draft) {
    let (mut values, forks) = (Values::new(draft), forks(draft));
    let mut from_memory = vec![false; draft.registers.len()];
    let mut placed: Vec<Vec<Placed>> = Vec::new();
    for index in 0..draft.blocks.len() {
        placed.push(Vec::new());
        for step in std::mem::take(&mut draft.blocks[index].steps) {
            let waits = step.reads().any(|register| from_memory[register.index()]);
            for output in &step.outputs {
                from_memory[output.index()] = waits || !step.is_pure();
            }
            let extent = values.extent(&step);
            values.run(&step);
            let is_load = step.is_plain_load();
            let in_the_way = if is_load { waits } else { !step.is_pure() };
            let moves = is_load || step.is_relaxed_arrive();
            placed[index].push(Placed { step, extent, in_the_way });
            if moves {
                hoist_last(draft, &mut placed, &forks);
            }
        }
        values.end_block();
        let outputs = placed[index].iter().flat_map(|placed| &placed.step.outputs);
        outputs.for_each(|output| from_memory[output.index()] = false);
    }
    for (block, placed) in draft.blocks.iter_mut().zip(placed) {
        block.steps = placed.into_iter().map(|placed| placed.step).collect();
    }
}

/// For each block that ends a conditional, the block that begins it. The two run
/// equally often.
fn forks(draft: &Draft) -> Vec<Option<usize>> {
    let (entries, mut forks) = (draft.entries(), vec![None; draft.blocks.len()]);
    for fork in (0..draft.blocks.len()).filter(|&fork| draft.blocks[fork].target().is_some()) {
        let (mut furthest, mut open) = (0, 0i64);
        for (index, pair) in draft.blocks.windows(2).enumerate().skip(fork).take(MOST_SIDES) {
            let [block, next]: &[Block; 2] = pair.try_into().expect("a window holds two");
            match block.target() {
                Some(target) if target <= draft.blocks[fork].label => break,
                Some(target) => (furthest, open) = (furthest.max(target), open + 1),
                None => {}
            }
            open -= i64::from(entries[next.label as usize]);
            if furthest <= next.label {
                if open == 0 {
                    forks[index + 1] = Some(fork);
                }
                break;
            }
        }
    }
    forks
}

fn hoist_last(draft: &mut Draft, placed: &mut [Vec<Placed>], forks: &[Option<usize>]) {
    let own = placed.len() - 1;
    let last = (own, placed[own].len() - 1);
    let Placed { step: moved, extent, .. } = &placed[own][last.1];
    let read_only = matches!(moved.op, Op::Load { access, .. } if access.non_coherent);
    // Only a global load is slow enough to be worth moving over a branch.
    let fork_of = |&block: &usize| forks[block].filter(|_| moved.space == Some(Space::Global));
    let spine: Vec<usize> = std::iter::successors(Some(own), fork_of).take(WINDOW).collect();
    let upwards = (spine[spine.len() - 1]..=own).rev().flat_map(|block| {
        placed[block].iter().enumerate().rev().map(move |(index, above)| ((block, index), above))
    });
    let mut moving = vec![last];
    let mut reads: Vec<Register> = moved.reads().collect();
    let mut writes = moved.outputs.clone();
    let (mut top, mut passed, mut accesses) = (None, 0, Vec::new());
    for (at, above) in upwards.skip(1).take(WINDOW) {
        let (step, on_spine) = (&above.step, spine.contains(&at.0));
        let tied = step.outputs.iter().any(|r| reads.contains(r) || writes.contains(r))
            || step.reads().any(|register| writes.contains(&register));
        let apart = || {
            let extents = extent.as_ref().zip(above.extent.as_ref());
            read_only || extents.is_some_and(|(a, b)| !a.may_overlap(b, draft.program))
        };
        let passable = if moved.is_relaxed_arrive() {
            step.is_pure() || step.is_plain_store() && step.space == Some(Space::Global)
        } else {
            step.is_pure()
                || step.is_plain_load()
                || step.is_exchange()
                || step.target().is_some()
                || step.is_unordered_write() && apart()
        };
        if step.unit.may_call() && moved.is_global_load() {
            break;
        } else if step.is_pure() && tied && on_spine {
            moving.push(at);
            reads.extend(step.reads());
            writes.extend(&step.outputs);
        } else if tied || !passable {
            break;
        } else {
            accesses.extend(step.op.access().map(|_| draft.site(step)));
            if above.in_the_way && on_spine {
                (top, passed) = (Some(at), accesses.len());
            }
        }
    }
    let Some(top) = top else { return };
    let load = draft.site(moved);
    draft
        .rewrites
        .extend(accesses[..passed].iter().rev().map(|&above| Mechanism::Hoisted { load, above }));
    let below = moving.into_iter().filter(|&at| at > top);
    let lifted: Vec<Placed> = below.map(|(block, index)| placed[block].remove(index)).collect();
    placed[top.0].splice(top.1..top.1, lifted.into_iter().rev());
}
