//! Which unit runs each step, and which steps cost nothing because one instruction does two.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::alias::variable_at;
use super::{Draft, Step, Unit, Usage};
use crate::program::{
    AtomicOp, Compare, Dialect, Function, Intrinsic, Op, Operand, Space, Special, Type,
};

pub(super) fn unit_of(op: &Op) -> Unit {
    match *op {
        Op::Compute { function, ty, operands, .. } => arithmetic_unit(function, ty, operands[1]),
        Op::Special { special, .. } => match special {
            Special::BlockSize(_) | Special::GridSize(_) | Special::DynamicSharedBytes => {
                Unit::Free
            }
            Special::Clock => Unit::Logic,
            _ => Unit::Special,
        },
        Op::Copy(_) | Op::CopyArrive { .. } => Unit::Memory,
        _ if op.access().is_some() => Unit::Memory,
        _ => Unit::Control,
    }
}

fn arithmetic_unit(function: Function, ty: Type, second: Operand) -> Unit {
    use Intrinsic::*;
    match function {
        Function::Move | Function::Neg => Unit::Free,
        Function::Convert(from) if from.is_float() || ty.is_float() => Unit::Transcendental,
        Function::Convert(_) => Unit::Free,
        Function::Div | Function::Rem => match second {
            Operand::Register(_) => Unit::Divide,
            Operand::Constant(by) if by.is_power_of_two() && !ty.is_signed() => Unit::Logic,
            Operand::Constant(_) => Unit::DivideByConstant,
        },
        Function::Intrinsic(
            CountOnes | LeadingZeros | HighestBit | ReverseBits | Sqrt | Rsqrt | Sin | Cos | Log2
            | Exp2 | Tanh | Round(_) | Narrow(_),
        ) => Unit::Transcendental,
        Function::Select => Unit::Logic,
        _ if ty == Type::F64 => Unit::Double,
        Function::Add | Function::Sub | Function::Mul | Function::MulAdd if ty.is_float() => {
            Unit::Float
        }
        Function::Add | Function::Sub | Function::Shl => Unit::Add,
        Function::Mul | Function::MulAdd | Function::Intrinsic(MulHigh | MulWide) => Unit::Multiply,
        _ => Unit::Logic,
    }
}

pub(super) fn fuse(draft: &mut Draft) {
    let usage = draft.usage();
    fuse_arithmetic(draft, &usage);
    simplify_atomics(draft, &usage);
    if matches!(draft.program.dialect, Dialect::PtxModule | Dialect::CudaSource) {
        load_addresses(draft);
    }
}

/// Whether one instruction computes both: IADD3, LEA, IMAD, FFMA or LOP3.
fn fuses(first: Function, second: Function) -> bool {
    use Function::*;
    match second {
        Add | Sub => matches!(first, Add | Sub | Mul | Shl | Intrinsic(self::Intrinsic::MulWide)),
        And | Or | Xor | Not => matches!(first, And | Or | Xor | Not),
        Compare(_) => first == And,
        _ => false,
    }
}

fn fuse_arithmetic(draft: &mut Draft, usage: &[Usage]) {
    let mut is_predicate = vec![false; usage.len()];
    for block in &mut draft.blocks {
        // Steps of this block that one user may absorb, by the register that they write.
        let mut open = FxHashMap::default();
        for index in 0..block.steps.len() {
            let Op::Compute { destination, function, ty, operands } = block.steps[index].op else {
                continue;
            };
            let step = &mut block.steps[index];
            let of_predicates = step.inputs.iter().all(|input| is_predicate[input.index()]);
            let joins_predicates = of_predicates
                && match function {
                    Function::And | Function::Or | Function::Xor | Function::Move => true,
                    Function::Compare(Compare::Eq | Compare::Ne) => step.inputs.len() == 1,
                    _ => false,
                };
            is_predicate[destination.index()] = matches!(function, Function::Compare(_))
                || joins_predicates && !step.inputs.is_empty();
            if joins_predicates || step.inputs.is_empty() {
                step.unit = Unit::Free;
                continue;
            }
            let absorbs = |&(_, first, from): &(usize, Function, Type)| {
                fuses(first, function)
                    && from.is_float() == ty.is_float()
                    && (!ty.is_float() || first == Function::Mul)
            };
            let inputs = operands.iter().filter_map(|operand| operand.register());
            let absorbed = inputs.filter_map(|input| open.remove(&input)).filter(absorbs).last();
            let Usage { writes, reads } = usage[destination.index()];
            if let Some((first, ..)) = absorbed {
                block.steps[first].unit = Unit::Free;
            } else if (writes, reads) == (1, 1) && step.unit != Unit::Free {
                open.insert(destination, (index, function, ty));
            }
        }
    }
}

/// Nothing waits for a result that is unused, and ptxas lets one lane do an integer atomic that
/// every lane does to the same fixed address.
fn simplify_atomics(draft: &mut Draft, usage: &[Usage]) {
    let mut is_fixed = vec![false; usage.len()];
    for step in draft.blocks.iter_mut().flat_map(|block| &mut block.steps) {
        let fixed = |operand: Operand| operand.register().is_none_or(|r| is_fixed[r.index()]);
        match step.op {
            Op::Compute { destination, operands, .. } => {
                is_fixed[destination.index()] =
                    usage[destination.index()].writes == 1 && operands.into_iter().all(fixed);
            }
            Op::Atomic { address, op, access, .. } => {
                step.outputs.retain(|register| usage[register.index()].reads > 0);
                let AtomicOp::Apply(function) = op else { continue };
                step.aggregated = draft.program.dialect != Dialect::PtxLitmus
                    && fixed(address.base)
                    && matches!(access.ty, Type::U32 | Type::S32)
                    && !access.order.releases()
                    && !access.order.acquires()
                    && (function == Function::Add || step.outputs.is_empty());
            }
            _ => {}
        }
    }
}

/// A kernel reads a global's address from constant memory: in the first block once for all, in any
/// other again, and for a loop well ahead of it.
fn load_addresses(draft: &mut Draft) {
    let memory = &draft.program.memory;
    let mut loop_start = usize::MAX;
    let in_loop = |(index, block): (usize, &super::Block)| {
        let head = block.target().map(|label| draft.block_at(label)).filter(|&head| head <= index);
        loop_start = loop_start.min(head.unwrap_or(usize::MAX));
        loop_start <= index
    };
    let in_loop = draft.blocks.iter().enumerate().rev().map(in_loop).collect_vec();
    let mut at_entry = FxHashMap::default();
    for (index, _) in in_loop.into_iter().rev().enumerate().filter(|(_, in_loop)| !in_loop) {
        let mut steps = std::mem::take(&mut draft.blocks[index].steps);
        let (mut loaded, mut loads) = (at_entry.clone(), Vec::<Step>::new());
        for step in &mut steps {
            step.op.clone().visit_operands(|operand| {
                let Operand::Constant(address) = *operand else { return };
                let Some(id) = variable_at(memory, address) else { return };
                let variable = memory.variable(id);
                if variable.constant || variable.space == Space::Shared {
                    return;
                }
                let register = *loaded.entry(id).or_insert_with(|| {
                    let destination = draft.fresh();
                    let (function, operands) = (Function::Move, [Operand::UNUSED; 3]);
                    let op = Op::Compute { destination, function, ty: Type::U64, operands };
                    loads.push(step.helper(op, Unit::ConstantLoad));
                    destination
                });
                step.inputs.push(register);
            });
        }
        loads.append(&mut steps);
        draft.blocks[index].steps = loads;
        if index == 0 {
            at_entry = loaded;
        }
    }
}
