//! Instructions on the two 16-bit floats of a register.

use super::operands::{Decoder, Source};
use super::terms::ZERO;
use crate::program::Function::{self, *};
use crate::program::Operand::{self, Constant};
use crate::program::Type::{self, Bf16, F16, F32};
use crate::program::{Intrinsic, Pipe};

impl Decoder<'_> {
    pub fn halves(&mut self, opcode: u64) -> Option<Pipe> {
        let is_brain = self.word.bit(match opcode {
            0x033 | 0x034 => 65,
            0x03e => 76,
            _ => 85,
        });
        let ty = if is_brain { Bf16 } else { F16 };
        let [low, high] = match opcode {
            // `HADD2.F32` widens one half.
            0x030 if self.word.bit(78) => {
                let from = [self.a(), self.any()].map(|it| self.half(it, ty, 0));
                let from = [from[0]?, from[1]?].map(|it| self.terms.apply(Convert(ty), F32, &[it]));
                let sum = self.terms.apply(Add, F32, &from);
                self.terms.write(self.destination(), sum);
                return Some(Pipe::Multiply);
            }
            0x030 => self.on_halves(Add, ty)?,
            0x032 => self.on_halves(Mul, ty)?,
            0x031 | 0x035 => self.on_halves(MulAdd, ty)?,
            0x033 => {
                let truth = Constant(if self.word.bit(71) { ty.from_float(1.0) } else { 0xffff });
                self.compare_halves(ty)?
                    .map(|holds| self.terms.on_words(Select, &[truth, ZERO, holds]))
            }
            0x034 => {
                let mut results = self.compare_halves(ty)?;
                if self.word.bit(71) {
                    self.word.expect(84..87, 7)?;
                    results[0] = self.terms.both(results[0], results[1]);
                }
                self.write_predicate(81, results[0]);
                self.write_predicate(84, results[1]);
                return Some(Pipe::Multiply);
            }
            // `F2FP.PACK_AB`.
            0x03e => {
                self.is_zero(64).then_some(())?;
                let from = [self.word_of(self.any())?, self.register(24)];
                from.map(|it| self.terms.apply(Convert(F32), ty, &[it]))
            }
            _ => {
                let is_least = self.predicate(87);
                let [least, most] = [self.on_halves(Min, ty)?, self.on_halves(Max, ty)?];
                [0, 1].map(|at| self.terms.on_words(Select, &[least[at], most[at], is_least]))
            }
        };
        let both = self.terms.halves([low, high]);
        self.terms.write(self.destination(), both);
        Some(match opcode {
            0x035 => Pipe::Double,
            0x03e | 0x040 => Pipe::Integer,
            _ => Pipe::Multiply,
        })
    }

    /// What a source gives to one half of the result.
    fn half(&mut self, source: Source, ty: Type, which: u64) -> Option<Operand> {
        let whole = self.word_of(source)?;
        let Some([choice, negates, magnitude]) = source.half_modifiers() else {
            return Some(self.terms.bits(Type::U32, whole, [16 * which, 16]));
        };
        let which = match self.word.field(choice..choice + 2) {
            0 => which,
            1 => return None,
            always => always - 2,
        };
        let mut value = self.terms.bits(Type::U32, whole, [16 * which, 16]);
        if self.word.bit(magnitude) {
            value = self.terms.intrinsic(Intrinsic::Abs, ty, &[value]);
        }
        Some(if self.word.bit(negates) { self.terms.apply(Neg, ty, &[value]) } else { value })
    }

    fn on_halves(&mut self, function: Function, ty: Type) -> Option<[Operand; 2]> {
        self.word.ignore(80..81);
        let sources = match function {
            MulAdd => vec![self.a(), self.b(), self.c()],
            _ => vec![self.a(), self.any()],
        };
        let (saturates, rectifies) = (self.word.bit(77), self.word.bit(79));
        if rectifies {
            self.word.expect(87..91, 7)?;
        }
        let mut result = |which| {
            let from: Vec<Operand> =
                sources.iter().map(|&it| self.half(it, ty, which)).collect::<Option<_>>()?;
            // ptxas loads a constant as `0 * 0 + c`, and its halves need not be numbers.
            let is_move = function == MulAdd && from[1] == ZERO && matches!(from[0], Constant(_));
            let value = if is_move { from[2] } else { self.terms.apply(function, ty, &from) };
            Some(self.clamp(value, ty, [saturates || rectifies, saturates]))
        };
        Some([result(0)?, result(1)?])
    }

    fn compare_halves(&mut self, ty: Type) -> Option<[Operand; 2]> {
        self.word.ignore(80..81);
        let other = self.predicate(87);
        let mut result = |which| {
            let from = [self.half(self.a(), ty, which)?, self.half(self.any(), ty, which)?];
            let [holds, _] = self.compare_floats(ty, from);
            self.combine(holds, other, 69)
        };
        Some([result(0)?, result(1)?])
    }
}
