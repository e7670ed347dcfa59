//! PTX declares most arrays as bytes. Their accesses tell what the elements are, so that a
//! finding can give an index.

use rustc_hash::FxHashMap;

use super::linker::Linker;
use crate::program::{Body, Function, Intrinsic, Op, Operand, Type, VariableId};

pub fn infer(linker: &mut Linker, bodies: &[Body]) {
    let mut elements: FxHashMap<VariableId, Type> = FxHashMap::default();
    for body in bodies {
        let mut points_into = vec![None; body.registers.len()];
        for instruction in &body.code {
            let variable = |operand: Operand| match operand {
                Operand::Register(register) => points_into[register.index()],
                Operand::Constant(address) => linker.memory.nearest(address).map(|found| found.0),
            };
            if let Some((address, access)) = instruction.op.access()
                && let Some(id) = variable(address.base)
            {
                // Compilers move floats as integers, and never the other way round.
                let rank = |ty: &Type| (ty.bytes(), !ty.is_float());
                let element = elements.entry(id).or_insert(access.ty);
                *element = std::cmp::min_by_key(*element, access.ty, rank);
            }
            let result = match instruction.op {
                Op::Compute { function, operands, .. } if keeps_variable(function) => {
                    operands.into_iter().find_map(variable)
                }
                _ => None,
            };
            instruction.op.outputs().for_each(|output| points_into[output.index()] = result);
        }
    }
    for id in std::mem::take(&mut linker.untyped) {
        let bytes = linker.memory.variable(id).bytes;
        let element = elements.get(&id).map_or(Type::S32, |ty| ty.signed());
        if bytes.is_multiple_of(element.bytes().into()) {
            linker.memory.set_element(id, element);
        }
    }
}

fn keeps_variable(function: Function) -> bool {
    use Function::{Add, Convert, Move, MulAdd, Or, Select, Sub};
    matches!(function, Add | Convert(_) | Move | MulAdd | Or | Select | Sub)
        || function == Function::Intrinsic(Intrinsic::MapToRank)
}
