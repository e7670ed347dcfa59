//! Turns a branch round a few steps into a guard on each of them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Block, Draft, Step, Unit, Usage};
use crate::program::{Function, Op, Operand, Register, Space};

/// The most steps that ptxas issues with a false guard instead of jumping over them, when lanes may
/// disagree and when they cannot.
const MOST_GUARDED: usize = 8;
const MOST_GUARDED_UNIFORM: usize = 6;

pub(super) fn convert_branches(draft: &mut Draft) {
    let (mut entries, usage) = (draft.entries(), draft.usage());
    let loads_around = loads_around(draft);
    // Going backwards converts inner branches first. The next block is on top.
    let mut later: Vec<Block> = Vec::new();
    while let Some(mut block) = draft.blocks.pop() {
        while let Some(next) = later.last().filter(|next| entries[next.label as usize] == 0) {
            let join = later.iter().rev().nth(1).map(|join| join.label);
            let guarded_jump = block.falls_through() && block.target().is_some();
            let may_split = block.steps.last().is_some_and(|last| draft.facts.may_split(last.pc));
            let most = if may_split { MOST_GUARDED } else { MOST_GUARDED_UNIFORM };
            let own = next.steps.iter().filter(|step| step.is_global_load()).count();
            let limits = Limits { most, global_loads: loads_around.get(&block.label) > Some(&own) };
            if guarded_jump
                && block.target() == join
                && (limits.allow(next) || limits.allow_both(&later))
            {
                let (Some(branch), Some(side)) = (block.steps.pop(), later.pop()) else { break };
                entries[join.unwrap_or_default() as usize] -= 1;
                block.steps.extend(guard(draft, &branch, side.steps, &usage));
            } else if is_open(&block) && limits.allow(next) {
                block.steps.extend(later.pop().into_iter().flat_map(|next| next.steps));
            } else {
                break;
            }
        }
        later.push(block);
    }
    for block in later.into_iter().rev() {
        match draft.blocks.last_mut() {
            Some(last) if is_open(last) && entries[block.label as usize] == 0 => {
                last.steps.extend(block.steps);
            }
            _ => draft.blocks.push(block),
        }
    }
}

fn is_open(block: &Block) -> bool {
    !block.steps.last().is_some_and(Step::ends_block)
}

/// For each block whose branch does not wait for a global load, how many such loads there are
/// between the barriers or fences on either side of that branch.
fn loads_around(draft: &Draft) -> FxHashMap<u32, usize> {
    let (mut stretches, mut ends, mut loaded) = (vec![0], Vec::new(), FxHashSet::default());
    for block in &draft.blocks {
        for step in &block.steps {
            if matches!(step.op, Op::Barrier(_) | Op::Fence { .. }) {
                stretches.push(0);
                loaded.clear();
            }
            let last = stretches.len() - 1;
            stretches[last] += usize::from(step.is_global_load());
            if step.is_global_load() || step.reads().any(|register| loaded.contains(&register)) {
                loaded.extend(step.outputs.iter().copied());
            } else if step.target().is_some() {
                ends.push((block.label, last));
            }
        }
    }
    ends.into_iter().map(|(label, stretch)| (label, stretches[stretch])).collect()
}

/// What ptxas guards. It never guards an atomic or a fence.
struct Limits {
    most: usize,
    /// It guards a global load only where the warp waits for another anyway.
    global_loads: bool,
}

impl Limits {
    fn is_short<'a>(&self, steps: impl Iterator<Item = &'a Step>) -> bool {
        steps.filter(|step| step.unit != Unit::Free).nth(self.most).is_none()
    }

    fn is_simple(&self, step: &Step) -> bool {
        step.guard.is_none()
            && match step.op {
                Op::Load { .. } if step.space == Some(Space::Global) => {
                    self.global_loads && step.is_plain_load()
                }
                Op::Load { .. } | Op::Store { .. } | Op::MbarrierUpdate { .. } | Op::Exit => true,
                _ => is_arithmetic(step),
            }
    }

    /// One side. With an inner condition, it must be all arithmetic.
    fn allow(&self, side: &Block) -> bool {
        let steps = || side.steps.iter();
        let computes = |step: &Step| {
            is_arithmetic(step) || step.guard.is_some() && step.target() > Some(side.label)
        };
        self.is_short(steps())
            && (steps().all(|step| self.is_simple(step)) || steps().all(computes))
    }

    /// The two sides on top of `later`, the first of which jumps over the second.
    fn allow_both(&self, later: &[Block]) -> bool {
        let [.., join, second, first] = later else { return false };
        let Some((jump, steps)) = first.steps.split_last() else { return false };
        let both = || steps.iter().chain(&second.steps);
        jump.target() == Some(join.label)
            && jump.guard.is_none()
            && self.is_short(both())
            && both().all(|step| self.is_simple(step))
    }
}

fn is_arithmetic(step: &Step) -> bool {
    step.is_pure()
        && !step.unit.may_call()
        && !matches!(step.unit, Unit::Divide | Unit::UniformDivide)
}

/// The steps of `side`, for the lanes that do not take `branch`.
fn guard(draft: &mut Draft, branch: &Step, side: Vec<Step>, usage: &[Usage]) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut combine = |steps: &mut Vec<Step>, function, left, right| {
        draft.combine(steps, branch, function, [Operand::Register(left), right])
    };
    let taken = branch.guard.expect("only a guarded branch falls through");
    let stays = combine(&mut steps, Function::Xor, taken, Operand::Constant(1));
    // A value that only the side reads, after computing it, may be computed in every lane.
    let mut reads = FxHashMap::<Register, u32>::default();
    let is_temporary = |step: &Step| {
        let all_later = |register: &Register| {
            usage.get(register.index()).is_none_or(|usage| {
                usage.writes == 1 && usage.reads == reads.get(register).copied().unwrap_or(0)
            })
        };
        let temporary =
            step.is_pure() && step.guard.is_none() && step.outputs.iter().all(all_later);
        step.reads().for_each(|register| *reads.entry(register).or_default() += 1);
        temporary
    };
    let temporaries: Vec<bool> = side.iter().rev().map(is_temporary).collect();
    let mut joined = FxHashMap::default();
    for (mut step, temporary) in side.into_iter().zip(temporaries.into_iter().rev()) {
        step.guard = match step.guard {
            None if temporary => {
                // ptxas guards it all the same, so it waits for the test.
                if step.unit != Unit::Free && step.predicate.is_none() {
                    step.predicate = Some(stays);
                    step.inputs.push(stays);
                }
                None
            }
            None => Some(stays),
            Some(own) => Some(*joined.entry(own).or_insert_with(|| {
                combine(&mut steps, Function::And, own, Operand::Register(stays))
            })),
        };
        steps.push(step);
    }
    steps
}
