//! Where an instruction keeps its operands. Most have a source A, and one or two of B and C.

use super::banks::Banks;
use super::terms::{Name, Terms, ZERO};
use super::word::Word;
use crate::program::{Function, Intrinsic, MachineInstruction, Op, Operand, Steering, Type};

/// Decodes one instruction. Each method gives `None` for what it does not understand.
pub struct Decoder<'a> {
    pub word: &'a Word,
    pub terms: &'a mut Terms,
    pub banks: &'a Banks,
    pub instruction: MachineInstruction,
    /// Its registers are the warp's, not each lane's.
    pub is_uniform: bool,
}

#[derive(Clone, Copy)]
enum Content {
    Register(Name),
    Immediate(u64),
    /// A bank and an offset.
    Constant(u64, i64),
}

#[derive(Clone, Copy)]
pub struct Source {
    content: Content,
    /// The bits that negate it and that take its magnitude.
    modifiers: Option<[u32; 2]>,
}

impl Source {
    /// For a pair of halves: the bits that choose among them, negate them and take their magnitudes.
    pub fn half_modifiers(self) -> Option<[u32; 3]> {
        Some(match self.modifiers? {
            [72, _] => [74, 72, 73],
            [63, _] => [60, 63, 62],
            _ => [81, 84, 83],
        })
    }
}

impl Decoder<'_> {
    pub fn name(&self, at: u32) -> Name {
        match self.is_uniform {
            true => self.uniform_name(at),
            false => Name::General(self.word.field(at..at + 8) as u8),
        }
    }

    pub fn uniform_name(&self, at: u32) -> Name {
        Name::Uniform(self.word.field(at..at + 6) as u8)
    }

    pub fn destination(&self) -> Name {
        self.name(16)
    }

    pub fn predicate_name(&self, at: u32) -> Name {
        let number = self.word.field(at..at + 3) as u8;
        if self.is_uniform { Name::UniformPredicate(number) } else { Name::Predicate(number) }
    }

    /// The predicate in the three bits from `at`, which the fourth negates.
    pub fn predicate(&mut self, at: u32) -> Operand {
        self.signed_predicate(self.predicate_name(at), at)
    }

    pub fn signed_predicate(&mut self, name: Name, at: u32) -> Operand {
        let value = self.terms.read(name);
        if self.word.bit(at + 3) { self.terms.not(value) } else { value }
    }

    /// Lets only the lanes through in which the predicate holds, or fails if that bit says so.
    pub fn guard(&mut self, predicate: Name, negation: u32) {
        let guard = match (predicate.is_kept(), self.word.bit(negation)) {
            (true, is_negated) => (predicate, !is_negated),
            (false, true) => (Name::Never, true),
            (false, false) => return,
        };
        self.instruction.guards.push((self.terms.register(guard.0), guard.1));
    }

    pub fn write_predicate(&mut self, at: u32, value: Operand) {
        self.terms.write(self.predicate_name(at), value);
    }

    pub fn register(&mut self, at: u32) -> Operand {
        self.terms.read(self.name(at))
    }

    pub fn a(&self) -> Source {
        Source { content: Content::Register(self.name(24)), modifiers: Some([72, 73]) }
    }

    /// The source that may be an immediate, a constant or a uniform register.
    pub fn any(&self) -> Source {
        let content = match self.word.form() {
            2 | 4 => {
                return Source {
                    content: Content::Immediate(self.word.field(32..64)),
                    modifiers: None,
                };
            }
            3 | 5 => self.constant(),
            6 | 7 => {
                self.word.ignore(91..92);
                Content::Register(self.uniform_name(32))
            }
            _ => Content::Register(self.name(32)),
        };
        Source { content, modifiers: Some([63, 62]) }
    }

    fn constant(&self) -> Content {
        Content::Constant(self.word.field(54..59), self.word.field(38..54) as i64)
    }

    fn third(&self) -> Source {
        Source { content: Content::Register(self.name(64)), modifiers: Some([75, 74]) }
    }

    fn is_swapped(&self) -> bool {
        matches!(self.word.form(), 2 | 3 | 7)
    }

    pub fn b(&self) -> Source {
        if self.is_swapped() { self.third() } else { self.any() }
    }

    pub fn c(&self) -> Source {
        if self.is_swapped() { self.any() } else { self.third() }
    }

    pub fn is_negated(&self, source: Source) -> bool {
        source.modifiers.is_some_and(|[negates, _]| self.word.bit(negates))
    }

    /// The bits of a source of this type, without its modifiers.
    pub fn value(&mut self, source: Source, ty: Type) -> Option<Operand> {
        Some(match source.content {
            Content::Register(name) if ty.bytes() == 8 => self.terms.read_pair(name),
            Content::Register(name) => self.terms.read(name),
            Content::Immediate(bits) => Operand::Constant(match ty {
                Type::F64 => bits << 32,
                Type::S64 => Type::S32.extend(bits),
                _ => bits,
            }),
            Content::Constant(bank, offset) => {
                Operand::Constant(self.banks.read(bank, offset, ty.bytes().max(4))?)
            }
        })
    }

    pub fn word_of(&mut self, source: Source) -> Option<Operand> {
        self.value(source, Type::U32)
    }

    /// A word whose modifier applies `function`.
    pub fn modified(&mut self, source: Source, function: Function) -> Option<Operand> {
        let value = self.word_of(source)?;
        Some(if self.is_negated(source) { self.terms.on_words(function, &[value]) } else { value })
    }

    pub fn float(&mut self, source: Source, ty: Type) -> Option<Operand> {
        let mut value = self.value(source, ty)?;
        if source.modifiers.is_some_and(|[_, magnitude]| self.word.bit(magnitude)) {
            value = self.terms.intrinsic(Intrinsic::Abs, ty, &[value]);
        }
        if self.is_negated(source) {
            value = self.terms.apply(Function::Neg, ty, &[value]);
        }
        Some(value)
    }

    /// Ends the arithmetic that comes before the effects.
    pub fn effects(&mut self, effects: impl IntoIterator<Item = Op>) {
        let mut wanted = Vec::new();
        self.instruction.effects.extend(effects);
        for effect in &self.instruction.effects {
            effect.for_each_input(|register| wanted.push(register));
        }
        if let Steering::IfApart(operand)
        | Steering::Computed(operand)
        | Steering::Spread { from: operand, .. } = self.instruction.steering
        {
            wanted.extend(operand.register());
        }
        self.instruction.before = self.terms.take(wanted);
    }

    pub fn is_zero(&mut self, at: u32) -> bool {
        self.register(at) == ZERO
    }
}
