//! What a warp needs to know of loops and joins.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::{Block, Draft, Meeting, Step, Unit};
use crate::program::{Function, Op, Operand, Order, Register};

/// ptxas unrolls a loop of fixed bound in full if that makes no more steps than this.
const MOST_UNROLLED: u64 = 4000;
/// A branch over more steps than this lands on code that has not been fetched: two lines of it.
const FETCHED_AHEAD: usize = 16;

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
pub(super) fn block_order(draft: &Draft) -> Vec<usize> {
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

/// Marks the loops that end on what a strong read or an mbarrier wait gives. Those that store nothing
/// poll. ptxas has them yield on each turn, unless they wait in some other way, or it
/// knows that they end or that the warp is whole.
pub(super) fn mark_polling(draft: &mut Draft) {
    let is_module = draft.is_module();
    for end in 0..draft.blocks.len() {
        let Some(head) = draft.blocks[end].target().map(|label| draft.block_at(label)) else {
            continue;
        };
        let inside = draft.blocks.get_mut(head..=end).unwrap_or_default();
        let Some(polled) = polled_by(inside) else { continue };
        let ops = || {
            inside
                .iter()
                .flat_map(|block| &block.steps)
                .filter(|s| s.unit != Unit::Yield)
                .map(|step| &step.op)
        };
        let polls = !ops().any(|op| matches!(op, Op::Store { .. } | Op::Barrier(_)));
        let waits = ops().any(|op| matches!(op, Op::Barrier(_) | Op::Sleep { .. }));
        let closing = inside[inside.len() - 1].steps.last();
        let is_whole = closing.is_some_and(|branch| draft.facts.is_converged(branch.pc));
        let yields = !(waits || is_whole && is_module || is_bounded(inside, &polled));
        let steps = &mut inside[0].steps;
        if yields && steps.iter().all(|step| step.unit != Unit::Yield) {
            // It comes after a load that leads the loop, and so overlaps with that unless it acquires.
            let mut effects = steps.iter().enumerate().filter(|(_, step)| !step.is_pure());
            let at = match [effects.next(), effects.next()]
                .map(|it| it.map(|(at, step)| (at, &step.op)))
            {
                [
                    Some((_, Op::Load { .. })),
                    Some((at, Op::Fence { order: Order::Acquire, .. })),
                ]
                | [Some((at, Op::Load { .. })), _] => at + 1,
                _ => 0,
            };
            let pause = steps.get(at.saturating_sub(1)).map(|step| step.pause(Unit::Yield));
            steps.splice(at..at, pause);
        }
        for step in inside.iter_mut().flat_map(|block| &mut block.steps) {
            step.polls |= polls;
            step.yields |= yields;
        }
    }
}

/// The guards of the branches that decide whether a loop goes on.
fn exits(inside: &[Block]) -> impl Iterator<Item = Register> {
    let leaves = |block: &&Block| {
        let within = inside[0].label + 1..=inside[inside.len() - 1].label;
        block.target().is_some_and(|target| !within.contains(&target))
    };
    inside.iter().filter(leaves).filter_map(|block| block.steps.last()?.guard)
}

/// The registers that come from a loop's strong reads, if a way out of it depends on one.
fn polled_by(inside: &[Block]) -> Option<FxHashSet<Register>> {
    let mut polled = FxHashSet::default();
    for step in inside.iter().flat_map(|block| &block.steps) {
        let is_strong = step.op.access().is_some_and(|(_, access)| access.order.is_strong());
        if is_strong && step.meeting != Meeting::AtOnce
            || step.reads().any(|register| polled.contains(&register))
        {
            polled.extend(step.outputs.iter().copied());
        }
    }
    exits(inside).any(|guard| polled.contains(&guard)).then_some(polled)
}

/// Whether a counter ends the loop by a branch of its own, or so soon that ptxas unrolls it in full.
fn is_bounded(inside: &[Block], polled: &FxHashSet<Register>) -> bool {
    let steps = || inside.iter().flat_map(|block| &block.steps);
    let counter = |step: &Step| match step.op {
        Op::Compute {
            destination,
            function: Function::Add,
            operands: [from, Operand::Constant(_), _],
            ..
        } => (from.register() == Some(destination) && !polled.contains(&destination))
            .then_some(destination),
        _ => None,
    };
    let counters: FxHashSet<Register> = steps().filter_map(counter).collect();
    let (exits, length) = (FxHashSet::from_iter(exits(inside)), steps().count() as u64);
    steps().any(|step| match step.op {
        Op::Compute {
            destination,
            function: Function::Compare(_),
            operands: [left, bound, _],
            ..
        } => {
            let is_short =
                matches!(bound, Operand::Constant(turns @ 2..) if turns <= MOST_UNROLLED / length);
            left.register().is_some_and(|left| counters.contains(&left))
                && !polled.contains(&destination)
                && (is_short || exits.contains(&destination))
        }
        _ => false,
    })
}

/// Adds a step where the sides of each branch that may split a warp meet, and one before each loop.
pub(super) fn add_joins(draft: &mut Draft) {
    let (in_loop, mut joins) = (draft.in_loop(), FxHashSet::default());
    let mut heads = FxHashSet::default();
    for (index, in_loop) in in_loop.into_iter().enumerate() {
        let Some(target) = draft.blocks[index].target() else { continue };
        let skipped = draft.blocks[index + 1..].iter().take_while(|block| block.label < target);
        let mut issued =
            skipped.flat_map(|block| &block.steps).filter(|step| step.unit != Unit::Free);
        let is_far = issued.nth(FETCHED_AHEAD).is_some();
        let block = &mut draft.blocks[index];
        let Some(branch) = block.steps.last_mut() else { continue };
        branch.jumps_ahead = is_far && !in_loop;
        heads.extend((target <= block.label).then_some(target));
        if draft.facts.may_split(branch.pc) {
            joins.insert(Block::label_of(draft.facts.rejoin(branch.pc)));
        }
    }
    for index in 1..draft.blocks.len() {
        if heads.contains(&draft.blocks[index].label) {
            let before = &mut draft.blocks[index - 1].steps;
            let last = before.last().filter(|last| !last.ends_block());
            before.extend(last.map(|last| last.pause(Unit::Settle)));
        }
    }
    let is_join =
        |block: &&mut Block| joins.contains(&block.origin) && !heads.contains(&block.label);
    for block in draft.blocks.iter_mut().filter(is_join) {
        let goes_on = |first: &&Step| !matches!(first.op, Op::Exit);
        let pause = block.steps.first().filter(goes_on).map(|first| first.pause(Unit::Join));
        block.steps.splice(0..0, pause);
    }
}
