//! Orders a block's arithmetic by its critical path. Everything else keeps its order.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Block, Step, Unit};
use crate::machine::timing::{Tick, Timing};
use crate::program::Register;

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

pub(super) fn schedule(block: &mut Block, timing: &Timing) {
    for steps in block.steps.chunks_mut(WINDOW) {
        let mut nodes = dependencies(steps, timing);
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

fn dependencies(steps: &[Step], timing: &Timing) -> Vec<Node> {
    let mut nodes: Vec<Node> = steps.iter().map(|_| Node::default()).collect();
    let mut writers = FxHashMap::<Register, usize>::default();
    let mut readers = FxHashMap::<Register, Vec<usize>>::default();
    let mut last_effect = None;
    for (index, step) in steps.iter().enumerate() {
        let mut after = |earlier: usize, delay: Tick| {
            if earlier != index {
                nodes[earlier].users.push((index, delay));
                nodes[index].unplaced_inputs += 1;
            }
        };
        for register in step.reads() {
            if let Some(&writer) = writers.get(&register) {
                let extra = if step.guard == Some(register) { timing.guard } else { 0 };
                after(writer, timing.latency[steps[writer].unit as usize] + extra);
            }
            readers.entry(register).or_default().push(index);
        }
        for &register in &step.outputs {
            let earlier = readers.remove(&register).into_iter().flatten();
            earlier.chain(writers.insert(register, index)).for_each(|earlier| after(earlier, 0));
        }
        if !step.is_pure()
            && let Some(earlier) = last_effect.replace(index)
        {
            after(earlier, timing.interval[steps[earlier].unit as usize]);
        }
        if step.ends_block() {
            (0..index).for_each(|earlier| after(earlier, 0));
        }
    }
    nodes
}
