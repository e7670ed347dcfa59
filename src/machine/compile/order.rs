//! Orders a block's arithmetic by its critical path, and its shuffles too where the warp is whole.
//! Everything else keeps its order.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Draft, Step, Unit};
use crate::machine::timing::{Tick, Timing};
use crate::program::{Register, Space};

/// Steps are scheduled this many at a time, as registers would not hold more.
const WINDOW: usize = 192;

#[derive(Default)]
struct Node {
    /// Later steps, and how long after this one each may issue.
    users: Vec<(usize, Tick)>,
    unplaced_inputs: u32,
    earliest: Tick,
    /// The longest path from here to the end.
    height: Tick,
}

pub(super) fn schedule(draft: &mut Draft, timing: &Timing) {
    let is_module = draft.is_module();
    for steps in draft.blocks.iter_mut().flat_map(|block| block.steps.chunks_mut(WINDOW)) {
        let is_whole = is_module
            && steps.iter().all(|step| !step.is_exchange() || draft.facts.is_converged(step.pc));
        let mut nodes = dependencies(steps, is_whole, timing);
        for index in (0..nodes.len()).rev() {
            let through = |&(user, delay): &(usize, Tick)| delay + nodes[user].height;
            nodes[index].height = nodes[index].users.iter().map(through).max().unwrap_or(0);
        }
        let mut ready: Vec<usize> =
            (0..nodes.len()).filter(|&index| nodes[index].unplaced_inputs == 0).collect();
        let (mut clock, mut position) = (0, 0);
        while let Some(choice) = (0..ready.len()).min_by_key(|&choice| {
            let node = &nodes[ready[choice]];
            (node.earliest.max(clock), Reverse(node.height), ready[choice])
        }) {
            let index = ready.swap_remove(choice);
            let issued = clock.max(nodes[index].earliest);
            clock = issued + if steps[index].unit == Unit::Free { 0 } else { timing.issue };
            steps[index].rank = position;
            position += 1;
            for (user, delay) in std::mem::take(&mut nodes[index].users) {
                let node = &mut nodes[user];
                node.earliest = node.earliest.max(issued + delay);
                node.unplaced_inputs -= 1;
                if node.unplaced_inputs == 0 {
                    ready.push(user);
                }
            }
        }
        steps.sort_by_cached_key(|step| step.rank);
    }
}

/// How long the compiler expects a step's result to take.
fn planned(step: &Step, timing: &Timing) -> Tick {
    match (step.unit, step.space) {
        (Unit::Memory, Some(Space::Shared)) => timing.shared,
        (Unit::Memory, _) => 2 * timing.leg,
        (unit, _) => timing.latency[unit as usize],
    }
}

fn dependencies(steps: &[Step], is_whole: bool, timing: &Timing) -> Vec<Node> {
    let mut nodes: Vec<Node> = steps.iter().map(|_| Node::default()).collect();
    let mut writers = FxHashMap::<Register, usize>::default();
    let mut readers = FxHashMap::<Register, Vec<usize>>::default();
    let has_global_loads = steps.iter().any(Step::is_global_load);
    // An exchange passes plain accesses and other exchanges, and nothing else.
    let (mut last_effect, mut last_strong, mut exchanges) = (None, None, Vec::new());
    for (index, step) in steps.iter().enumerate() {
        let mut after = |earlier: usize, delay: Tick| {
            if earlier != index {
                nodes[earlier].users.push((index, delay));
                nodes[index].unplaced_inputs += 1;
            }
        };
        for register in step.reads() {
            if let Some(&writer) = writers.get(&register) {
                let extra = if step.is_guarded_by(register) { timing.guard } else { 0 };
                after(writer, planned(&steps[writer], timing) + extra);
            }
            readers.entry(register).or_default().push(index);
        }
        for &register in &step.outputs {
            let earlier = readers.remove(&register).into_iter().flatten();
            earlier.chain(writers.insert(register, index)).for_each(|earlier| after(earlier, 0));
        }
        if is_whole && step.is_exchange() {
            last_strong.into_iter().for_each(|earlier| after(earlier, 0));
            exchanges.push(index);
        } else if !step.is_pure() || step.unit.may_call() && has_global_loads {
            if let Some(earlier) = last_effect.replace(index) {
                after(earlier, timing.interval[steps[earlier].unit as usize]);
            }
            if !step.is_plain_load() && !step.is_plain_store() {
                exchanges.drain(..).for_each(|earlier| after(earlier, 0));
                last_strong = Some(index);
            }
        }
        if step.ends_block() {
            (0..index).for_each(|earlier| after(earlier, 0));
        }
    }
    nodes
}
