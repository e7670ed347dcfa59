//! The bits of a thread's registers and local memory that have no defined value.
//!
//! They come from a shuffle that reads a lane with no part in it. Most reductions over part of a
//! warp do that in lanes whose results nobody wants, so only an effect makes them a fault.

use std::collections::BTreeMap;

use super::local::Local;
use crate::program::{
    Body, Compare, Flow, Function, Intrinsic, Memory, Op, Operand, Program, Site, Space, Special,
    Thread, Type,
};

/// The most instructions that are run to see what the sides of one branch have in common.
const MOST_STEPS: u32 = 512;

#[derive(Clone, Copy, Debug, Hash)]
pub(super) struct Bits {
    pub mask: u64,
    /// Where they come from.
    pub shuffle: Site,
}

/// By word of the thread's frame: its registers, and then its local memory.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Undefined(pub BTreeMap<usize, Bits>);

impl Undefined {
    pub fn of(&self, operand: Operand) -> Option<Bits> {
        self.0.get(&operand.register()?.index()).copied()
    }

    pub fn of_inputs(&self, op: &Op) -> Option<Bits> {
        let mut found = None;
        op.for_each_input(|input| found = found.or(self.of(Operand::Register(input))));
        found
    }

    pub fn set(&mut self, word: usize, bits: Option<Bits>) {
        match bits.filter(|bits| bits.mask != 0) {
            Some(bits) => self.0.insert(word, bits),
            None => self.0.remove(&word),
        };
    }

    /// What makes a branch's test undefined.
    pub fn of_test(&self, op: &Op, frame: &[u64]) -> Option<Bits> {
        let Op::Branch { test: Some(test), .. } = *op else { return None };
        let operands = [test.left, test.right, Operand::UNUSED];
        self.of_result(Function::Compare(test.compare), test.ty, operands, frame)
    }

    fn of_result(
        &self,
        function: Function,
        ty: Type,
        operands: [Operand; 3],
        frame: &[u64],
    ) -> Option<Bits> {
        use self::Intrinsic::{HighestBit, LeadingZeros, ReverseBits};
        use Function::*;
        let shuffle = operands.iter().find_map(|&operand| self.of(operand))?.shuffle;
        let [a, b, c] = operands.map(|operand| self.of(operand).map_or(0, |bits| bits.mask));
        let [x, y, z] = operands.map(|operand| operand.value(frame));
        let apply = |first| function.apply(ty, [first, y, z]);
        let mask = match function {
            Select if c == 0 => function.apply(ty, [a, b, z]),
            Select => a | b | x ^ y,
            Move | Intrinsic(ReverseBits) => apply(a),
            Compare(_) if ty.is_float() => 1,
            _ if ty.is_float() => u64::MAX,
            Convert(from) if !from.is_float() => apply(a),
            Not | Xor => ty.extend(a | b),
            And => ty.extend((a | b) & (x | a) & (y | b)),
            Or => ty.extend((a | b) & (!x | a) & (!y | b)),
            Shl | Shr if b == 0 => apply(a),
            Mul | MulAdd if (x | a == 0 || y | b == 0) && c == 0 => 0,
            Compare(self::Compare::Eq | self::Compare::Ne)
                if ty.extend((x ^ y) & !(a | b)) != 0 =>
            {
                0
            }
            Compare(_) => 1,
            Intrinsic(LeadingZeros | HighestBit)
                if !ty.is_signed() && apply(x & !a) == apply(x | a) =>
            {
                0
            }
            _ => u64::MAX,
        };
        (mask != 0).then_some(Bits { mask, shuffle })
    }

    /// The place of a load or a store that is known to be of local memory.
    fn local(&self, body: &Body, op: &Op, frame: &[u64]) -> Option<Local> {
        let (Op::Load { address, access, .. } | Op::Store { address, access, .. }) = *op else {
            return None;
        };
        let at = Some(address.value(frame)).filter(|&at| Memory::space_of(at) == Space::Local)?;
        let offset = at - Memory::LOCAL_BASE;
        (offset < body.local_bytes.into() && self.of(address.base).is_none())
            .then(|| Local::new(body, offset, access.ty))
    }

    /// Passes over an instruction, before it runs. Gives the bits that have an effect by it.
    pub fn step(&mut self, body: &Body, op: &Op, frame: &[u64]) -> Option<Bits> {
        let (effective, result) = match (op, self.local(body, op, frame)) {
            (&Op::Compute { function, ty, operands, .. }, _) => {
                (None, self.of_result(function, ty, operands, frame))
            }
            (&Op::Store { value, .. }, Some(local)) => {
                let both = [self.0.get(&local.word).copied(), self.of(value)];
                let [old, new] = both.map(|bits| bits.map_or(0, |bits| bits.mask));
                let mask = local.write(old, new);
                self.set(local.word, both[1].or(both[0]).map(|bits| Bits { mask, ..bits }));
                return None;
            }
            (_, Some(local)) => {
                let whole = self.0.get(&local.word);
                (None, whole.map(|&bits| Bits { mask: local.read(bits.mask), ..bits }))
            }
            // Its results come when the lanes meet.
            (&Op::Warp { mask, .. }, _) => return self.of(mask),
            (Op::Branch { .. } | Op::Sleep { .. }, _) => return None,
            _ => (self.of_inputs(op), None),
        };
        op.outputs().for_each(|output| self.set(output.index(), result));
        effective
    }
}

/// Runs both sides of a branch whose test is undefined, as far as they are private to the thread.
pub(super) struct Sides<'a> {
    program: &'a Program,
    thread: &'a Thread,
    flow: &'a Flow,
    steps: u32,
}

#[derive(Clone)]
pub(super) struct Side {
    pub pc: u32,
    pub frame: Vec<u64>,
    pub undefined: Undefined,
}

impl<'a> Sides<'a> {
    pub fn new(program: &'a Program, thread: &'a Thread, flow: &'a Flow) -> Self {
        Sides { program, thread, flow, steps: 0 }
    }

    fn body(&self) -> &'a Body {
        &self.program.bodies[self.thread.body.index()]
    }

    /// Where the sides meet, with all that differs undefined; `None` if their effects may differ.
    pub fn join(&mut self, branch: Side, shuffle: Site) -> Option<Side> {
        let Op::Branch { target, .. } = self.body().code[branch.pc as usize].op else {
            return None;
        };
        let rejoin = self.flow.rejoin(branch.pc);
        let other = self.run(Side { pc: target, ..branch.clone() }, rejoin)?;
        let mut own = self.run(Side { pc: branch.pc + 1, ..branch }, rejoin)?;
        for (word, (&first, &second)) in own.frame.iter().zip(&other.frame).enumerate() {
            let known = [&own, &other].map(|side| side.undefined.0.get(&word).copied());
            let mask = known.iter().flatten().fold(first ^ second, |all, bits| all | bits.mask);
            let shuffle = known[0].or(known[1]).map_or(shuffle, |bits| bits.shuffle);
            own.undefined.set(word, Some(Bits { mask, shuffle }));
        }
        (own.pc == other.pc).then_some(own)
    }

    /// Up to `end`, or to the first instruction with an effect.
    fn run(&mut self, mut side: Side, end: u32) -> Option<Side> {
        let body = self.body();
        while let Some(instruction) = body.code.get(side.pc as usize).filter(|_| side.pc != end) {
            self.steps = Some(self.steps + 1).filter(|&steps| steps <= MOST_STEPS)?;
            let (op, frame) = (&instruction.op, &side.frame);
            if let Some(bits) = side.undefined.of_test(op, frame) {
                side = self.join(side, bits.shuffle)?;
                continue;
            }
            let mut next = side.pc + 1;
            let written = match (op, side.undefined.local(body, op, frame)) {
                (&Op::Compute { destination, function, ty, operands }, _) => Some((
                    destination.index(),
                    function.apply(ty, operands.map(|it| it.value(frame))),
                )),
                (&Op::Special { destination, special }, _) if special != Special::Clock => {
                    Some((destination.index(), self.program.special(self.thread, special)))
                }
                (&Op::Load { destination, .. }, Some(local)) => {
                    Some((destination.index(), local.read(frame[local.word])))
                }
                (&Op::Store { value, .. }, Some(local)) => {
                    Some((local.word, local.write(frame[local.word], value.value(frame))))
                }
                (&Op::Branch { test, target }, _) => {
                    next = if test.is_none_or(|test| test.holds(frame)) { target } else { next };
                    None
                }
                (Op::Exit, _) => return Some(Side { pc: body.code.len() as u32, ..side }),
                _ => break,
            };
            side.undefined.step(body, op, frame);
            written.into_iter().for_each(|(word, value)| side.frame[word] = value);
            side.pc = next;
        }
        Some(side)
    }
}
