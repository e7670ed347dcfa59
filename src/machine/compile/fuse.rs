//! Which unit runs each step, and which steps cost nothing because one instruction does two.

use rustc_hash::FxHashMap;

use super::{Draft, Meeting, Step, Unit, Usage};
use crate::program::{
    AtomicOp, Compare, Dialect, Function, Intrinsic, Op, Operand, Space, Special, Type,
};

pub(super) fn unit_of(op: &Op) -> Unit {
    match *op {
        Op::Compute { function, ty, operands, .. } => arithmetic_unit(function, ty, operands),
        Op::Special { special, .. } => match special {
            Special::BlockSize(_) | Special::GridSize(_) | Special::DynamicSharedBytes => {
                Unit::Free
            }
            Special::Clock => Unit::Logic,
            _ => Unit::Special,
        },
        Op::ActiveMask { .. } => Unit::Logic,
        Op::Copy(_) | Op::CopyArrive { .. } => Unit::Memory,
        _ if op.access().is_some() => Unit::Memory,
        _ => Unit::Control,
    }
}

fn arithmetic_unit(function: Function, ty: Type, [_, second, third]: [Operand; 3]) -> Unit {
    use Intrinsic::*;
    match function {
        Function::Move | Function::Neg => Unit::Free,
        // These pick one register of a pair.
        Function::Shl | Function::Shr if ty.bits() == 64 && second == Operand::Constant(32) => {
            Unit::Free
        }
        Function::Intrinsic(ExtractBits) if third == Operand::Constant(32) => Unit::Free,
        Function::Or if ty.bits() == 64 => Unit::Logic,
        Function::Convert(Type::U32 | Type::S32) if ty == Type::F32 => Unit::Logic,
        Function::Convert(from) if from.is_float() || ty.is_float() => Unit::Transcendental,
        Function::Convert(_) => Unit::Free,
        Function::Div | Function::Intrinsic(Sqrt) if ty == Type::F64 => Unit::Divide,
        Function::Div | Function::Intrinsic(Sqrt) if ty.is_float() => Unit::FloatDivide,
        Function::Div | Function::Rem => match second {
            Operand::Register(_) if ty.bits() == 64 => Unit::WideDivide,
            Operand::Register(_) => Unit::Divide,
            Operand::Constant(by) if by.is_power_of_two() && !ty.is_signed() => Unit::Logic,
            Operand::Constant(_) => Unit::ThreeSteps,
        },
        // A search by halves, which takes about as many instructions.
        Function::Intrinsic(NthBit) => Unit::Divide,
        Function::Intrinsic(Rsqrt | Log2 | Exp2) => Unit::Scaled,
        Function::Intrinsic(
            CountOnes | LeadingZeros | HighestBit | ReverseBits | Sin | Cos | Tanh | Round(_)
            | Narrow(_),
        ) => Unit::Transcendental,
        Function::Select => Unit::Logic,
        _ if ty == Type::F64 => Unit::Double,
        Function::Add | Function::Sub | Function::Mul | Function::MulAdd if ty.is_float() => {
            Unit::Float
        }
        Function::Mul | Function::MulAdd | Function::Min | Function::Max if ty.bits() == 64 => {
            Unit::ThreeSteps
        }
        _ if ty.bits() == 64 => Unit::Wide,
        Function::Add | Function::Sub | Function::Shl => Unit::Add,
        Function::Mul | Function::MulAdd | Function::Intrinsic(MulHigh | MulWide) => Unit::Multiply,
        _ => Unit::Logic,
    }
}

pub(super) fn fuse(draft: &mut Draft) {
    let usage = draft.usage();
    if !draft.is_module() {
        narrow(draft);
    }
    fuse_shift_amounts(draft);
    fuse_scaling(draft, &usage);
    fuse_arithmetic(draft, &usage);
    simplify_atomics(draft, &usage);
}

/// Whether one instruction computes both: IADD3, LEA, IMAD, FFMA or LOP3.
fn fuses(first: Function, second: Function) -> bool {
    use Function::*;
    match second {
        Add | Sub => {
            matches!(first, Add | Sub | Mul | Shl | Shr | Intrinsic(self::Intrinsic::MulWide))
        }
        And | Or | Xor | Not => matches!(first, And | Or | Xor | Not),
        Compare(_) => first == And,
        _ => false,
    }
}

/// A litmus test keeps addresses, and often everything, in 64 bits where a compiler would not.
fn narrow(draft: &mut Draft) {
    for step in draft.blocks.iter_mut().flat_map(|block| &mut block.steps) {
        if let Op::Compute { function, ty: ty @ (Type::U64 | Type::S64), operands, .. } = step.op {
            let ty = if ty.is_signed() { Type::S32 } else { Type::U32 };
            step.unit = arithmetic_unit(function, ty, operands);
        }
    }
}

/// `bfind.shiftamt` is one instruction, and comes as a search, a test for no bit, a difference and a choice.
fn fuse_shift_amounts(draft: &mut Draft) {
    let function = |step: &Step| match step.op {
        Op::Compute { function, .. } => Some(function),
        _ => None,
    };
    for block in &mut draft.blocks {
        for index in 0..block.steps.len().saturating_sub(3) {
            let [search, rest @ ..] = &mut block.steps[index..index + 4] else { continue };
            if function(search) == Some(Function::Intrinsic(Intrinsic::HighestBit))
                && function(&rest[2]) == Some(Function::Select)
                && rest
                    .iter()
                    .all(|step| step.is_pure() && step.inputs.contains(&search.outputs[0]))
            {
                rest.iter_mut().for_each(|step| step.unit = Unit::Free);
            }
        }
    }
}

/// An index that is scaled only to be added to several bases is scaled by each addition.
fn fuse_scaling(draft: &mut Draft, usage: &[Usage]) {
    let is_addition = |step: &Step| matches!(step.op, Op::Compute { function: Function::Add, .. });
    let mut added = vec![0; usage.len()];
    for step in draft.steps().filter(|step| is_addition(step)) {
        step.inputs.iter().for_each(|input| added[input.index()] += 1);
    }
    let mut is_product = vec![false; usage.len()];
    for step in draft.blocks.iter_mut().flat_map(|block| &mut block.steps) {
        if is_addition(step) && step.inputs.iter().any(|input| is_product[input.index()]) {
            step.unit = Unit::Multiply;
        } else if let Op::Compute {
            destination,
            function,
            operands: [_, Operand::Constant(_), _],
            ..
        } = step.op
            && matches!(function, Function::Shl | Function::Intrinsic(Intrinsic::MulWide))
            && usage[destination.index()].reads == added[destination.index()]
        {
            is_product[destination.index()] = function != Function::Shl;
            step.unit = Unit::Free;
        }
    }
}

fn fuse_arithmetic(draft: &mut Draft, usage: &[Usage]) {
    let mut is_predicate = vec![false; usage.len()];
    for block in &mut draft.blocks {
        // Steps of this block that one user may absorb, by the register that they write.
        let mut open = FxHashMap::<_, (usize, Function, Type)>::default();
        for index in 0..block.steps.len() {
            let Op::Compute { destination, function, ty, operands } = block.steps[index].op else {
                if let Op::MbarrierWait { destination, .. } = block.steps[index].op {
                    is_predicate[destination.index()] = true;
                }
                continue;
            };
            let step = &mut block.steps[index];
            if step.unit == Unit::Divide && !ty.is_float() && !draft.facts.varies(operands[1]) {
                step.unit = Unit::UniformDivide;
            }
            let of_predicates = step.inputs.iter().all(|input| is_predicate[input.index()]);
            let joins_predicates = of_predicates
                && match function {
                    Function::And | Function::Or | Function::Xor | Function::Move => true,
                    Function::Compare(Compare::Eq | Compare::Ne) => step.inputs.len() == 1,
                    Function::Select => {
                        operands[..2] == [Operand::Constant(1), Operand::Constant(0)]
                    }
                    _ => false,
                };
            is_predicate[destination.index()] = matches!(function, Function::Compare(_))
                || joins_predicates && !step.inputs.is_empty();
            if joins_predicates || step.inputs.is_empty() {
                step.unit = Unit::Free;
                continue;
            }
            // ptxas guards the step that computes one choice, so the predicate comes later.
            let is_open =
                |choice: &Operand| choice.register().is_some_and(|it| open.contains_key(&it));
            if function == Function::Select
                && step.unit != Unit::Free
                && operands[..2].iter().any(is_open)
            {
                step.predicate = operands[2].register();
                let choice = operands[..2].iter().find_map(|it| open.remove(&it.register()?));
                choice.into_iter().for_each(|(first, ..)| block.steps[first].unit = Unit::Free);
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
                if std::mem::replace(&mut block.steps[first].unit, Unit::Free) == Unit::Multiply {
                    block.steps[index].unit = Unit::Multiply;
                }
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
            Op::Atomic { address, op, access, operands: [operand, _], .. } => {
                step.outputs.retain(|register| usage[register.index()].reads > 0);
                let (AtomicOp::Apply(function), Type::U32 | Type::S32) = (op, access.ty) else {
                    continue;
                };
                let elects = draft.program.dialect != Dialect::PtxLitmus
                    && fixed(address.base)
                    && !draft.facts.is_alone(step.pc);
                let (adds, is_unused) = (function == Function::Add, step.outputs.is_empty());
                let is_shared = step.space == Some(Space::Shared);
                step.meeting = match draft.facts.varies(operand) {
                    _ if adds && is_unused && is_shared && operand == Operand::Constant(1) => {
                        Meeting::AtOnce
                    }
                    false if elects && (adds || is_unused) => Meeting::Elected,
                    true if elects && is_unused => Meeting::Reduced,
                    true if elects && adds => Meeting::Scanned,
                    _ => Meeting::InTurn,
                };
            }
            _ => {}
        }
    }
}
