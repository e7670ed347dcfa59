//! Arithmetic as it is spelt out for one instruction: folded where it can be, and dropped where
//! nothing uses it.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::program::{Compare, Function, Intrinsic, Op, Operand, Register, Special, Type};

pub const ZERO: Operand = Operand::Constant(0);
pub const ONE: Operand = Operand::Constant(1);

/// A register of the card. All but a temporary hold no more than 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    General(u8),
    Uniform(u8),
    Predicate(u8),
    UniformPredicate(u8),
    /// What the last barrier made of its predicates.
    BarrierResult,
    /// Where a result for this register lands, if it has yet to be cut to size.
    Landing(u8),
    /// The same for the second of a pair of halves.
    UpperLanding(u8),
    /// What a compare-and-swap for this register expects.
    Expected(u8),
    /// A predicate that never holds.
    Never,
    /// Lasts for one instruction.
    Temporary(u32),
}

impl Name {
    /// The last register of each file is a constant.
    fn constant(self) -> Option<Operand> {
        match self {
            Name::General(255) | Name::Uniform(63) => Some(ZERO),
            Name::Predicate(7) | Name::UniformPredicate(7) => Some(ONE),
            _ => None,
        }
    }

    /// A later register of a pair or a vector.
    pub fn plus(self, words: u8) -> Name {
        match self {
            Name::General(number) => Name::General(number.saturating_add(words)),
            Name::Uniform(number) => Name::Uniform((number + words).min(63)),
            other => other,
        }
    }

    pub fn is_kept(self) -> bool {
        self.constant().is_none()
    }
}

#[derive(Default)]
pub struct Terms {
    pub registers: FxHashMap<Name, Register>,
    temporaries: Vec<Register>,
    ops: Vec<Op>,
    /// They take effect together, after all reads.
    writes: Vec<(Register, Operand)>,
}

impl Terms {
    pub fn register(&mut self, name: Name) -> Register {
        let next = Register(self.registers.len() as u32);
        *self.registers.entry(name).or_insert(next)
    }

    pub fn temporary(&mut self) -> Register {
        let register = self.register(Name::Temporary(self.temporaries.len() as u32));
        self.temporaries.push(register);
        register
    }

    pub fn read(&mut self, name: Name) -> Operand {
        name.constant().unwrap_or_else(|| Operand::Register(self.register(name)))
    }

    pub fn read_pair(&mut self, name: Name) -> Operand {
        let [low, high] = [name, name.plus(1)].map(|name| self.read(name));
        self.pair(low, high)
    }

    /// `value` has no bit above the 32nd.
    pub fn write(&mut self, name: Name, value: Operand) {
        if name.is_kept() {
            let register = self.register(name);
            self.writes.push((register, value));
        }
    }

    pub fn write_pair(&mut self, name: Name, value: Operand) {
        let (low, high) = (self.low(value), self.high(value));
        self.write(name, low);
        self.write(name.plus(1), high);
    }

    /// Writes one register or two, as the type needs.
    pub fn write_as(&mut self, name: Name, ty: Type, value: Operand) {
        if ty.bytes() == 8 {
            return self.write_pair(name, value);
        }
        let value = if ty.is_signed() { self.low(value) } else { value };
        self.write(name, value);
    }

    pub fn apply(&mut self, function: Function, ty: Type, from: &[Operand]) -> Operand {
        use Function::*;
        let [a, b, c] = [0, 1, 2].map(|at| from.get(at).copied().unwrap_or(Operand::UNUSED));
        if let [Operand::Constant(a), Operand::Constant(b), Operand::Constant(c)] = [a, b, c] {
            return Operand::Constant(function.apply(ty, [a, b, c]));
        }
        match (function, a, b, c) {
            (Select, _, _, Operand::Constant(holds)) => return if holds != 0 { a } else { b },
            _ if ty.is_float() => {}
            (Add | Or | Xor, ZERO, only, _) | (Add | Sub | Or | Xor | Shl | Shr, only, ZERO, _) => {
                return only;
            }
            (MulAdd, ZERO, ..) | (MulAdd, _, ZERO, _) => return c,
            (And | Shl | Shr, ZERO, ..) | (And, _, ZERO, _) => return ZERO,
            _ => {}
        }
        let destination = self.temporary();
        self.ops.push(Op::Compute { destination, function, ty, operands: [a, b, c] });
        Operand::Register(destination)
    }

    pub fn intrinsic(&mut self, intrinsic: Intrinsic, ty: Type, from: &[Operand]) -> Operand {
        self.apply(Function::Intrinsic(intrinsic), ty, from)
    }

    pub fn on_words(&mut self, function: Function, from: &[Operand]) -> Operand {
        self.apply(function, Type::U32, from)
    }

    pub fn compare(&mut self, compare: Compare, ty: Type, from: [Operand; 2]) -> Operand {
        self.apply(Function::Compare(compare), ty, &from)
    }

    /// Of two predicates.
    pub fn both(&mut self, a: Operand, b: Operand) -> Operand {
        match (a, b) {
            (ONE, only) | (only, ONE) => only,
            _ => self.on_words(Function::And, &[a, b]),
        }
    }

    pub fn not(&mut self, predicate: Operand) -> Operand {
        self.on_words(Function::Xor, &[predicate, ONE])
    }

    pub fn bits(&mut self, ty: Type, of: Operand, [first, count]: [u64; 2]) -> Operand {
        let from = [of, Operand::Constant(first), Operand::Constant(count)];
        self.intrinsic(Intrinsic::ExtractBits, ty, &from)
    }

    pub fn pair(&mut self, low: Operand, high: Operand) -> Operand {
        self.apply(Function::MulAdd, Type::U64, &[high, Operand::Constant(1 << 32), low])
    }

    /// A word of the low 16 bits of each.
    pub fn halves(&mut self, [low, high]: [Operand; 2]) -> Operand {
        self.intrinsic(Intrinsic::PermuteBytes, Type::U32, &[low, high, Operand::Constant(0x5410)])
    }

    pub fn low(&mut self, of: Operand) -> Operand {
        self.on_words(Function::Move, &[of])
    }

    pub fn high(&mut self, of: Operand) -> Operand {
        self.apply(Function::Shr, Type::U64, &[of, Operand::Constant(32)])
    }

    pub fn special(&mut self, special: Special) -> Operand {
        let destination = self.temporary();
        self.ops.push(Op::Special { destination, special });
        Operand::Register(destination)
    }

    /// What has been spelt out so far, as far as the writes and the `wanted` registers need it.
    pub fn take(&mut self, wanted: impl IntoIterator<Item = Register>) -> Vec<Op> {
        let mut needed: FxHashSet<Register> = wanted.into_iter().collect();
        let copy = |to, from| Op::compute(to, Function::Move, Type::U32, &[from]);
        let mut writes = std::mem::take(&mut self.writes);
        for index in 1..writes.len() {
            if writes[..index].iter().any(|earlier| writes[index].1.register() == Some(earlier.0)) {
                writes[index].1 = self.low(writes[index].1);
            }
        }
        let mut ops = std::mem::take(&mut self.ops);
        ops.extend(writes.iter().map(|&(to, from)| copy(to, from)));
        needed.extend(writes.iter().map(|write| write.0));
        let mut kept: Vec<Op> = Vec::new();
        for mut op in ops.into_iter().rev() {
            let Some(output) = op.outputs().next().filter(|it| needed.contains(it)) else {
                continue;
            };
            // A temporary that is only copied is computed in its place.
            if let Some(&(to, _)) = writes.iter().find(|write| write.1.register() == Some(output))
                && self.temporaries.contains(&output)
                && let Some(at) = sole_use(&kept, output, to)
            {
                kept.remove(at);
                op.visit_outputs(|register| *register = to);
            }
            op.for_each_input(|register| _ = needed.insert(register));
            kept.push(op);
        }
        kept.reverse();
        kept
    }

    pub fn end_instruction(&mut self) {
        self.temporaries.clear();
    }
}

/// Which of the `later` ops reads `temporary`, if it is the only one, and none reads `destination`.
fn sole_use(later: &[Op], temporary: Register, destination: Register) -> Option<usize> {
    let reads = |op: &Op, register| {
        let mut found = false;
        op.for_each_input(|input| found |= input == register);
        found
    };
    let mut users = (0..later.len()).filter(|&at| reads(&later[at], temporary));
    let is_free = !later.iter().any(|op| reads(op, destination));
    users.next().filter(|_| is_free && users.next().is_none())
}
