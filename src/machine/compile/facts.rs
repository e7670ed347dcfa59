//! What ptxas can tell about a whole body: which values differ between lanes, where a warp may be
//! split, and which state space each address is in.

use super::alias::variable_at;
use crate::program::{
    Body, Compare, Flow, Function, Intrinsic, Memory, Op, Operand, Shuffle, Space, Special, Type,
    WarpOp,
};

/// What a register may hold, over all that write it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Content {
    #[default]
    Unset,
    Number,
    Address(Space),
    Anything,
}

impl Content {
    fn or(self, other: Content) -> Content {
        match (self, other) {
            (Content::Unset, only) | (only, Content::Unset) => only,
            _ if self == other => self,
            _ => Content::Anything,
        }
    }

    fn plus(self, other: Content) -> Content {
        match (self, other) {
            (Content::Unset, _) | (_, Content::Unset) => Content::Unset,
            (Content::Number, only) | (only, Content::Number) => only,
            _ => Content::Anything,
        }
    }
}

pub(super) struct Facts<'a> {
    memory: &'a Memory,
    body: &'a Body,
    flow: Flow,
    /// For each register: its one definition, if it has exactly one.
    definitions: Vec<Option<&'a Op>>,
    varies: Vec<bool>,
    contents: Vec<Content>,
    /// For each block of the flow: some lanes may run it without the others.
    split: Vec<bool>,
    /// For each block: it is under a test for one `threadIdx.x`.
    alone: Vec<bool>,
}

impl<'a> Facts<'a> {
    pub fn new(memory: &'a Memory, body: &'a Body) -> Facts<'a> {
        let (flow, count) = (Flow::new(body), body.registers.len());
        let (mut definitions, mut written) = (vec![None; count], vec![false; count]);
        for op in body.code.iter().map(|instruction| &instruction.op) {
            for output in op.outputs().map(|register| register.index()) {
                definitions[output] =
                    (!std::mem::replace(&mut written[output], true)).then_some(op);
            }
        }
        let mut facts = Facts {
            memory,
            body,
            definitions,
            varies: vec![false; count],
            contents: Vec::new(),
            split: vec![false; flow.blocks()],
            alone: vec![false; flow.blocks()],
            flow,
        };
        let initial = |(&value, written)| match facts.content(Operand::Constant(value)) {
            Content::Number if written => Content::Unset,
            content => content,
        };
        facts.contents = body.registers.iter().zip(written).map(initial).collect();
        while (0..body.code.len() as u32).fold(false, |grew, pc| facts.visit(pc) | grew) {}
        facts
    }

    /// Says whether the instruction adds to what is known.
    fn visit(&mut self, pc: u32) -> bool {
        let (op, block) = (&self.body.code[pc as usize].op, self.flow.block_at(pc));
        let mut varies = false;
        op.for_each_input(|register| varies |= self.varies[register.index()]);
        let mut content = Content::Number;
        match *op {
            Op::Branch { test: Some(test), .. } if varies => {
                let elects = self.names_a_thread(test.compare, [test.left, test.right], true);
                // The sides of a branch hold those of every branch within them.
                if self.split[block] && (self.alone[block] || !elects) {
                    return false;
                }
                let mut grew = false;
                for side in self.flow.region(pc).0 {
                    grew |= !std::mem::replace(&mut self.split[side], true);
                    self.alone[side] |= elects;
                }
                return grew;
            }
            Op::Compute { function, ty, operands, .. } => {
                content = self.result(function, ty, operands);
            }
            Op::Special { special, .. } => varies = is_per_thread(special),
            Op::Load { access, .. } => varies |= access.order.is_strong() && self.split[block],
            Op::Warp { op: WarpOp::Shuffle(Shuffle::Index), mask, operands, .. } => {
                let whole = operands[2] == Operand::Constant(31);
                varies =
                    self.varies(mask) || self.varies(operands[1]) || !whole || self.split[block];
            }
            Op::Barrier(_) => varies = false,
            Op::MbarrierWait { .. } => varies |= self.split[block],
            Op::Warp { op: WarpOp::Vote(_) | WarpOp::Reduce(..), mask, .. } => {
                varies = self.varies(mask) || self.split[block];
            }
            _ => varies = true,
        }
        let mut grew = false;
        for output in op.outputs().map(|register| register.index()) {
            let by_side = self.split[block] && self.definitions[output].is_none();
            let new = (self.varies[output] || varies || by_side, self.contents[output].or(content));
            grew |= new != (self.varies[output], self.contents[output]);
            (self.varies[output], self.contents[output]) = new;
        }
        grew
    }

    fn content(&self, operand: Operand) -> Content {
        match operand {
            Operand::Register(register) => self.contents[register.index()],
            Operand::Constant(bits) => variable_at(self.memory, bits)
                .map_or(Content::Number, |id| Content::Address(self.memory.variable(id).space)),
        }
    }

    fn result(&self, function: Function, ty: Type, operands: [Operand; 3]) -> Content {
        let [a, b, c] = operands.map(|operand| self.content(operand));
        match function {
            Function::Move | Function::Convert(_) => a,
            Function::Add | Function::And | Function::Or | Function::Xor => a.plus(b),
            Function::Sub if matches!(b, Content::Number | Content::Unset) => a.plus(b),
            Function::MulAdd => c,
            Function::Select => a.or(b),
            // A generic address may be in any space.
            Function::Intrinsic(Intrinsic::MapToRank) if ty.bits() == 32 => a,
            Function::Sub | Function::Intrinsic(Intrinsic::MapToRank) => Content::Anything,
            _ => Content::Number,
        }
    }

    fn definition(&self, operand: Operand) -> Option<&'a Op> {
        self.definitions[operand.register()?.index()]
    }

    /// Whether a comparison, or with `through` the one that it tests, is `threadIdx.x == constant`.
    fn names_a_thread(&self, compare: Compare, [left, right]: [Operand; 2], through: bool) -> bool {
        matches!((compare, right), (Compare::Eq | Compare::Ne, Operand::Constant(_)))
            && match self.definition(left) {
                Some(&Op::Special { special, .. }) => special == Special::ThreadIndex(0),
                Some(&Op::Compute { function: Function::Compare(inner), operands, .. }) => {
                    through && self.names_a_thread(inner, [operands[0], operands[1]], false)
                }
                _ => false,
            }
    }

    pub fn varies(&self, operand: Operand) -> bool {
        operand.register().is_some_and(|r| self.varies.get(r.index()).is_none_or(|&it| it))
    }

    pub fn space_of(&self, op: &Op) -> Option<Space> {
        match self.content(op.access()?.0.base) {
            Content::Address(space) => Some(space),
            _ => None,
        }
    }

    /// Whether the instruction is a branch that lanes may take differently.
    pub fn may_split(&self, pc: u32) -> bool {
        let op = self.body.code.get(pc as usize).map(|instruction| &instruction.op);
        matches!(op, Some(&Op::Branch { test: Some(test), .. })
            if self.varies(test.left) || self.varies(test.right))
    }

    pub fn rejoin(&self, pc: u32) -> u32 {
        self.flow.rejoin(pc)
    }

    pub fn is_converged(&self, pc: u32) -> bool {
        !self.split[self.flow.block_at(pc)]
    }

    pub fn is_alone(&self, pc: u32) -> bool {
        self.alone[self.flow.block_at(pc)]
    }
}

fn is_per_thread(special: Special) -> bool {
    matches!(special, Special::ThreadIndex(_) | Special::Lane | Special::Warp | Special::Clock)
}
