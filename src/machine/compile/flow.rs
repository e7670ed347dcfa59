//! What a warp needs to know of loops and joins.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::Draft;
use crate::program::Op;

/// Ranks the steps so that a join comes after all its sides, wherever the text puts them.
pub(super) fn rank(draft: &mut Draft) {
    let mut next = 0;
    for index in block_order(draft) {
        for step in &mut draft.blocks[index].steps {
            step.rank = next;
            next += 1;
        }
    }
}

/// A topological order without the edges that close loops, as near to the text's as it can be.
fn block_order(draft: &Draft) -> Vec<usize> {
    let count = draft.blocks.len();
    let target = |index: usize| draft.blocks[index].target().map(|label| draft.block_at(label));
    if (0..count).all(|index| target(index).is_none_or(|to| to > index)) {
        return (0..count).collect();
    }
    let successors = |index: usize| {
        let next = (draft.blocks[index].falls_through() && index + 1 < count).then_some(index + 1);
        next.into_iter().chain(target(index))
    };
    // An explicit stack, as a long kernel would overflow the call stack.
    let (mut visited, mut open) = (vec![false; count], vec![false; count]);
    let (mut forward, mut waiting) = (vec![Vec::new(); count], vec![0; count]);
    let mut stack = vec![(0, successors(0))];
    (visited[0], open[0]) = (true, true);
    while let Some((from, rest)) = stack.last_mut() {
        let Some(to) = rest.next() else {
            open[*from] = false;
            stack.pop();
            continue;
        };
        if !open[to] {
            forward[*from].push(to);
            waiting[to] += 1;
        }
        if !visited[to] {
            (visited[to], open[to]) = (true, true);
            stack.push((to, successors(to)));
        }
    }
    let (mut ready, mut order) = (BinaryHeap::from([Reverse(0)]), Vec::new());
    while let Some(Reverse(index)) = ready.pop() {
        order.push(index);
        for &to in &forward[index] {
            waiting[to] -= 1;
            if waiting[to] == 0 {
                ready.push(Reverse(to));
            }
        }
    }
    order
}

/// Marks the loops that store nothing and end on what a strong read or an mbarrier wait gives.
pub(super) fn mark_polling(draft: &mut Draft) {
    for end in 0..draft.blocks.len() {
        let Some(head) = draft.blocks[end].target().map(|label| draft.block_at(label)) else {
            continue;
        };
        let inside = draft.blocks.get_mut(head..=end).unwrap_or_default();
        let mut polled = FxHashSet::default();
        let mut polls = false;
        for step in inside.iter().flat_map(|block| &block.steps) {
            let depends = step.reads().any(|register| polled.contains(&register));
            match step.op {
                Op::Store { .. } | Op::Barrier(_) => {
                    polls = false;
                    break;
                }
                Op::Branch { .. } => polls |= depends,
                _ if depends || step.op.access().is_some_and(|(_, a)| a.order.is_strong()) => {
                    polled.extend(step.outputs.iter().copied());
                }
                _ => {}
            }
        }
        if polls {
            let mut steps = inside.iter().flat_map(|block| &block.steps);
            let yields = !steps.any(|step| matches!(step.op, Op::MbarrierWait { .. }));
            for step in inside.iter_mut().flat_map(|block| &mut block.steps) {
                (step.polls, step.yields) = (true, yields);
            }
        }
    }
}
