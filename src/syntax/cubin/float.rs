//! Instructions on floats. Tiny numbers are not flushed, and approximate functions are exact.

use std::ops::Range;

use super::operands::Decoder;
use super::terms::ZERO;
use crate::program::Function::{self, *};
use crate::program::Operand::{self, Constant};
use crate::program::Type::{self, Bf16, F16, F32, F64};
use crate::program::{Compare, Intrinsic, Pipe, Rounding};

fn number(ty: Type, value: f64) -> Operand {
    Constant(ty.from_float(value))
}

impl Decoder<'_> {
    pub fn floating(&mut self, opcode: u64) -> Option<Pipe> {
        let (ty, result, pipe) = match opcode {
            0x008 | 0x009 => (F32, self.choose(opcode == 0x009)?, Pipe::Integer),
            0x00a => (F32, self.set_float()?, Pipe::Integer),
            0x00b => return self.set_float_predicate(F32).map(|()| Pipe::Integer),
            0x02a => return self.set_float_predicate(F64).map(|()| Pipe::Double),
            0x020 => (F32, self.arithmetic(Mul, F32)?, Pipe::Float),
            0x021 => (F32, self.arithmetic(Add, F32)?, Pipe::Float),
            0x023 => (F32, self.arithmetic(MulAdd, F32)?, Pipe::Float),
            0x028 => (F64, self.arithmetic(Mul, F64)?, Pipe::Double),
            0x029 => (F64, self.arithmetic(Add, F64)?, Pipe::Double),
            0x02b => (F64, self.arithmetic(MulAdd, F64)?, Pipe::Double),
            0x030..=0x035 | 0x03e | 0x040 => return self.halves(opcode),
            0x045 => return self.integer_to_float().map(|()| Pipe::Integer),
            0x102 => return self.check_division().map(|()| Pipe::Check),
            0x104 | 0x110 | 0x107 | 0x113 => {
                return self
                    .float_to_float(matches!(opcode, 0x107 | 0x113))
                    .map(|()| Pipe::Transcendental);
            }
            0x105 | 0x111 => return self.float_to_integer().map(|()| Pipe::Transcendental),
            0x106 | 0x112 => return self.integer_to_float().map(|()| Pipe::Transcendental),
            0x108 => (F32, self.approximate()?, Pipe::Transcendental),
            _ => return None,
        };
        self.terms.write_as(self.destination(), ty, result);
        Some(pipe)
    }

    fn rounding(&self) -> Rounding {
        self.word.ignore(80..81);
        [Rounding::Nearest, Rounding::Down, Rounding::Up, Rounding::Zero]
            [self.word.field(78..80) as usize]
    }

    fn float_type(&self, size: Range<u32>) -> Option<Type> {
        [F16, F32, F64, Bf16].get(self.word.field(size).checked_sub(1)? as usize).copied()
    }

    fn integer_type(&self, size: Range<u32>, sign: u32) -> Type {
        use Type::*;
        [[U8, U16, U32, U64], [S8, S16, S32, S64]][usize::from(self.word.bit(sign))]
            [self.word.field(size) as usize]
    }

    fn arithmetic(&mut self, function: Function, ty: Type) -> Option<Operand> {
        let sources = match function {
            MulAdd => vec![self.a(), self.b(), self.c()],
            Add if ty == F64 => vec![self.a(), self.c()],
            _ => vec![self.a(), self.any()],
        };
        let mut from: Vec<Operand> =
            sources.into_iter().map(|it| self.float(it, ty)).collect::<Option<_>>()?;
        if (function, ty) == (Mul, F32) {
            let power = self.word.field(84..87) as i32 - 4;
            if power != 0 {
                from[0] = self.terms.apply(Mul, ty, &[from[0], number(ty, 2f64.powi(power))]);
            }
        }
        let rounding = self.rounding();
        let result = if rounding == Rounding::Nearest || ty == F64 {
            self.terms.apply(function, ty, &from)
        } else {
            from.iter_mut().for_each(|it| *it = self.terms.apply(Convert(ty), F64, &[*it]));
            let exact = self.terms.apply(function, F64, &from);
            self.terms.intrinsic(Intrinsic::Narrow(rounding), ty, &[exact])
        };
        Some(self.clamp(result, ty, [self.word.bit(77); 2]))
    }

    /// Keeps a value from going below 0, and above 1.
    pub fn clamp(&mut self, mut value: Operand, ty: Type, [below, above]: [bool; 2]) -> Operand {
        if below {
            value = self.terms.apply(Max, ty, &[value, ZERO]);
        }
        if above { self.terms.apply(Min, ty, &[value, number(ty, 1.0)]) } else { value }
    }

    /// `FSEL`, or `FMNMX`.
    fn choose(&mut self, extreme: bool) -> Option<Operand> {
        self.word.ignore(80..81);
        let mut from = [self.float(self.a(), F32)?, self.float(self.any(), F32)?];
        if extreme {
            from = [Min, Max].map(|it| self.terms.apply(it, F32, &from));
        }
        let first = self.predicate(87);
        Some(self.terms.on_words(Select, &[from[0], from[1], first]))
    }

    /// `FSET`, which gives 1.0 or 0.
    fn set_float(&mut self) -> Option<Operand> {
        let ([holds, _], other) = (self.compare_sources(F32)?, self.predicate(87));
        let holds = self.combine(holds, other, 74)?;
        Some(self.terms.on_words(Select, &[number(F32, 1.0), ZERO, holds]))
    }

    /// `FSETP` and `DSETP`.
    fn set_float_predicate(&mut self, ty: Type) -> Option<()> {
        let results = self.compare_sources(ty)?;
        self.write_comparison(results)
    }

    fn compare_sources(&mut self, ty: Type) -> Option<[Operand; 2]> {
        self.word.ignore(80..81);
        let from = [self.float(self.a(), ty)?, self.float(self.any(), ty)?];
        Some(self.compare_floats(ty, from))
    }

    /// Whether it holds, and whether it fails. The fourth bit of the comparison accepts a NaN.
    pub fn compare_floats(&mut self, ty: Type, from: [Operand; 2]) -> [Operand; 2] {
        let accepted = self.word.field(76..80);
        match accepted {
            // Whether the first is the minimum or the maximum, and whether both are NaN.
            0 | 15 if ty == F64 => {
                let [a, b] = from.map(|it| self.terms.compare(Compare::Ne, ty, [it, it]));
                let wins = self.ordered(if accepted == 0 { 1 } else { 4 }, ty, from);
                [self.terms.on_words(Or, &[wins, b]), self.terms.both(a, b)]
            }
            ..8 => {
                let holds = self.ordered(accepted, ty, from);
                [holds, self.terms.not(holds)]
            }
            _ => {
                let fails = self.ordered(15 - accepted, ty, from);
                [self.terms.not(fails), fails]
            }
        }
    }

    /// `FCHK`: whether a division needs the slow path, as a part of it could leave the normal range.
    fn check_division(&mut self) -> Option<()> {
        let from = [self.float(self.a(), F32)?, self.float(self.any(), F32)?];
        let [above, below] = from.map(|it| self.terms.bits(Type::U32, it, [23, 8]));
        let quotient = self.terms.on_words(Sub, &[above, below]);
        let mut is_hard = ZERO;
        for (exponent, least, most) in [(above, 25, 254), (below, 2, 251), (quotient, -124i64, 126)]
        {
            let from_least = self.terms.on_words(Sub, &[exponent, Constant(least as u64)]);
            let range = Constant((most - least) as u64);
            let is_outside = self.terms.compare(Compare::Gt, Type::U32, [from_least, range]);
            is_hard = self.terms.on_words(Or, &[is_hard, is_outside]);
        }
        self.write_predicate(81, is_hard);
        Some(())
    }

    fn convert(&mut self, value: Operand, [from, to]: [Type; 2]) {
        let result = match self.rounding() {
            Rounding::Nearest => self.terms.apply(Convert(from), to, &[value]),
            rounding => {
                let exact = self.terms.apply(Convert(from), F64, &[value]);
                self.terms.intrinsic(Intrinsic::Narrow(rounding), to, &[exact])
            }
        };
        self.terms.write_as(self.destination(), to, result);
    }

    fn integer_to_float(&mut self) -> Option<()> {
        let (from, to) = (self.integer_type(84..86, 74), self.float_type(75..78)?);
        let mut value = self.value(self.any(), from)?;
        if from.bytes() < 4 && self.word.form() == 1 {
            let first = self.word.field(60..62) * u64::from(from.bits());
            value = self.terms.on_words(Shr, &[value, Constant(first)]);
        }
        self.convert(value, [from, to]);
        Some(())
    }

    /// The source of a conversion, rounded to a whole number.
    fn whole_number(&mut self, ty: Type) -> Option<Operand> {
        let value = self.float(self.any(), ty)?;
        Some(self.terms.intrinsic(Intrinsic::Round(self.rounding()), ty, &[value]))
    }

    fn float_to_integer(&mut self) -> Option<()> {
        self.word.ignore(77..78);
        let (from, to) = (self.float_type(84..87)?, self.integer_type(75..77, 72));
        let whole = self.whole_number(from)?;
        let result = self.terms.apply(Convert(from), to, &[whole]);
        self.terms.write_as(self.destination(), to, result);
        Some(())
    }

    /// `F2F`, or `FRND`.
    fn float_to_float(&mut self, to_whole: bool) -> Option<()> {
        let (from, to) = (self.float_type(84..87)?, self.float_type(75..78)?);
        if to_whole {
            let whole = self.whole_number(from)?;
            self.terms.write_as(self.destination(), to, whole);
        } else {
            let value = self.float(self.any(), from)?;
            self.convert(value, [from, to]);
        }
        Some(())
    }

    /// `MUFU`. Angles are in turns.
    fn approximate(&mut self) -> Option<Operand> {
        use Intrinsic::*;
        let (mut value, kind) = (self.float(self.any(), F32)?, self.word.field(74..78));
        // Two of them work on the upper half of a double.
        let ty = if matches!(kind, 6 | 7) { F64 } else { F32 };
        if ty == F64 {
            value = self.terms.pair(ZERO, value);
        } else if kind < 2 {
            value = self.terms.apply(Mul, ty, &[value, number(ty, std::f64::consts::TAU)]);
        }
        let result = match kind {
            4 | 6 => self.terms.apply(Div, ty, &[number(ty, 1.0), value]),
            5 | 7 => self.terms.intrinsic(Rsqrt, ty, &[value]),
            ..4 => self.terms.intrinsic([Cos, Sin, Exp2, Log2][kind as usize], ty, &[value]),
            _ => self.terms.intrinsic(*[Sqrt, Tanh].get(kind as usize - 8)?, ty, &[value]),
        };
        Some(if ty == F64 { self.terms.high(result) } else { result })
    }
}
