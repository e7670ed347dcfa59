//! Where nvcc has unrolled a short counted loop four times, ptxas goes on: it runs four of those turns
//! at a time while as many are left, then two, then one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Block, Draft, Step, Unit};
use crate::program::{Function, Op, Operand, Register};

/// The longest turn that is unrolled.
const MOST_STEPS: usize = 48;
/// ptxas keeps to few registers, so a load waits for the one this many before it.
const MOST_IN_FLIGHT: usize = 14;

pub(super) fn unroll_loops(draft: &mut Draft) {
    let entries = draft.entries();
    let mut blocks = std::mem::take(&mut draft.blocks).into_iter().peekable();
    while let Some(block) = blocks.next() {
        if let Some(exit) = blocks.peek().filter(|_| entries[block.label as usize] == 1)
            && let Some(counted) = Counted::new(&block)
        {
            counted.unroll(draft, block.label, exit.label);
        }
        draft.blocks.push(block);
    }
}

struct Counted<'a> {
    turn: &'a [Step],
    branch: &'a Step,
    /// It holds if there is another turn.
    goes_on: Register,
    /// The steps of the turn that decide that.
    counting: Vec<Step>,
}

impl<'a> Counted<'a> {
    fn new(block: &'a Block) -> Option<Self> {
        let (branch, turn) = block.steps.split_last()?;
        let goes_on = branch.guard.filter(|_| branch.target() == Some(block.label))?;
        let is_access = |step: &&Step| step.is_plain_load() || step.is_plain_store();
        let accesses = turn.iter().filter(is_access).count();
        let is_simple = |step: &Step| step.guard.is_none() && (step.is_pure() || is_access(&step));
        if turn.len() > MOST_STEPS
            || accesses == 0
            || accesses % 4 != 0
            || !turn.iter().all(is_simple)
        {
            return None;
        }
        let mut needed = FxHashSet::from_iter([goes_on]);
        let decides =
            |step: &Step, needed: &FxHashSet<_>| step.outputs.iter().any(|r| needed.contains(r));
        for _ in turn {
            let found: Vec<_> = turn.iter().filter(|step| decides(step, &needed)).collect();
            needed.extend(found.into_iter().flat_map(Step::reads));
        }
        let counting: Vec<Step> =
            turn.iter().filter(|step| decides(step, &needed)).cloned().collect();
        let counts = |step: &Step| match step.op {
            Op::Compute { function: Function::Add, .. } => step.inputs.len() == 1,
            Op::Compute { function, .. } => {
                matches!(function, Function::Move | Function::Compare(_))
            }
            _ => false,
        };
        counting.iter().all(counts).then_some(Counted { turn, branch, goes_on, counting })
    }

    /// Adds the blocks that come before the loop at `head`.
    fn unroll(&self, draft: &mut Draft, head: u32, exit: u32) {
        let [first, fours, after_fours, middle, two] = [5, 4, 3, 2, 1].map(|gap| head - gap);
        for (label, turns, ahead, target) in [
            (first, 0, 3, middle),
            (fours, 4, 3, fours),
            (after_fours, 0, 0, exit),
            (middle, 0, 1, head),
            (two, 2, 0, exit),
        ] {
            let mut steps = self.repeat(draft, turns);
            let mut tests = Vec::from_iter((turns > 0 || ahead == 0).then_some(self.goes_on));
            let mut names = FxHashMap::default();
            for _ in 0..ahead {
                for step in &self.counting {
                    let step = renamed(step, &mut names, |_| draft.fresh());
                    steps.push(Step { unit: Unit::Free, ..step });
                }
                tests.push(names[&self.goes_on]);
            }
            let mut guard = tests[0];
            for &test in &tests[1..] {
                let both = [guard, test].map(Operand::Register);
                guard = draft.combine(&mut steps, self.branch, Function::And, both);
            }
            if target != label {
                let flipped = [Operand::Register(guard), Operand::Constant(1)];
                guard = draft.combine(&mut steps, self.branch, Function::Xor, flipped);
            }
            if let Some(compare) = steps.last_mut().filter(|_| ahead > 0) {
                compare.unit = Unit::Logic;
            }
            let op = Op::Branch { test: None, target };
            steps.push(Step { op, guard: Some(guard), ..self.branch.clone() });
            draft.blocks.push(Block::new(label, steps));
        }
    }

    /// Turns in a row. Only the last writes the loop's own registers.
    fn repeat(&self, draft: &mut Draft, turns: usize) -> Vec<Step> {
        let (mut steps, mut names) = (Vec::new(), FxHashMap::default());
        let mut loaded = Vec::<Register>::new();
        for left in (0..turns).rev() {
            for step in self.turn {
                let mut step =
                    renamed(step, &mut names, |own| if left == 0 { own } else { draft.fresh() });
                let only_counts = self.counting.iter().any(|it| it.pc == step.pc);
                if left > 0 && only_counts {
                    step.unit = Unit::Free;
                }
                if step.is_global_load() {
                    step.inputs
                        .extend(loaded.len().checked_sub(MOST_IN_FLIGHT).map(|at| loaded[at]));
                    loaded.push(step.outputs[0]);
                }
                steps.push(step);
            }
        }
        steps
    }
}

/// A copy that reads registers by their latest names, and gives what it writes a new one.
fn renamed(
    step: &Step,
    names: &mut FxHashMap<Register, Register>,
    mut name: impl FnMut(Register) -> Register,
) -> Step {
    let mut step = step.clone();
    let latest = |register: &mut Register| *register = *names.get(register).unwrap_or(register);
    step.inputs.iter_mut().chain(&mut step.predicate).for_each(latest);
    for op in std::iter::once(&mut step.op).chain(&mut step.rest) {
        op.visit_operands(|operand| {
            if let Operand::Register(register) = operand {
                latest(register);
            }
        });
    }
    for output in &mut step.outputs {
        let new = name(*output);
        names.insert(std::mem::replace(output, new), new);
    }
    for op in std::iter::once(&mut step.op).chain(&mut step.rest) {
        op.visit_outputs(|register| *register = names[register]);
    }
    step
}
