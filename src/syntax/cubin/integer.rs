//! Instructions on integers and predicates.

use super::operands::{Decoder, Source};
use super::terms::{Name, ONE, Terms, ZERO};
use crate::program::Function::*;
use crate::program::Operand::{self, Constant};
use crate::program::{Compare, Intrinsic, Pipe, Type};

impl Decoder<'_> {
    /// `opcode` is that of the form for each lane.
    pub fn integer(&mut self, opcode: u64) -> Option<Pipe> {
        let word = self.word;
        let result = match opcode {
            0x002 => {
                word.expect(72..76, if self.is_uniform { 0 } else { 15 })?;
                self.word_of(self.any())?
            }
            0x003 => self.predicates_to_register()?,
            0x004 => return self.register_to_predicates(),
            0x007 => {
                let from = [self.register(24), self.word_of(self.any())?, self.predicate(87)];
                self.terms.on_words(Select, &from)
            }
            0x00c => return self.set_predicate(),
            0x00f | 0x046 | 0x048 => self.extreme(opcode)?,
            0x010 => self.add()?,
            0x011 => self.shift_and_add()?,
            0x012 => self.logic()?,
            0x013 => {
                let value = self.word_of(self.any())?;
                let magnitude = self.terms.intrinsic(Intrinsic::Abs, Type::S32, &[value]);
                self.terms.low(magnitude)
            }
            0x014 => {
                word.expect(81..84, 7)?;
                let ([a, b, c], ty) = (self.words()?, self.sign(73));
                let [most, least] = [Max, Min].map(|it| self.terms.apply(it, ty, &[a, b]));
                let difference = self.terms.on_words(Sub, &[most, least]);
                let sum = self.terms.on_words(Add, &[difference, c]);
                self.terms.low(sum)
            }
            0x016 => {
                let [a, b, c] = self.words()?;
                self.terms.intrinsic(Intrinsic::PermuteBytes, Type::U32, &[a, c, b])
            }
            0x019 => self.funnel_shift()?,
            0x01a => {
                let from = [self.register(24), ZERO, self.word_of(self.any())?];
                let value = self.terms.intrinsic(Intrinsic::ExtractBits, self.sign(73), &from);
                self.terms.low(value)
            }
            0x01b => {
                let (first, count) = (self.register(24), self.word_of(self.any())?);
                let above = self.terms.on_words(Shl, &[Constant(u32::MAX.into()), count]);
                let mask = self.terms.on_words(Not, &[above]);
                self.terms.on_words(Shl, &[mask, first])
            }
            0x01c => return self.predicate_logic(),
            0x024 | 0x025 | 0x027 => return self.multiply(opcode),
            0x026 => self.dot_product()?,
            0x036 => {
                let sum = self.add_two()?;
                self.terms.write(self.destination(), sum);
                return Some(Pipe::Multiply);
            }
            0x100 | 0x101 | 0x109 => return self.count_bits(opcode),
            _ => return None,
        };
        self.terms.write(self.destination(), result);
        Some(Pipe::Integer)
    }

    fn words(&mut self) -> Option<[Operand; 3]> {
        Some([self.register(24), self.word_of(self.b())?, self.word_of(self.c())?])
    }

    pub fn sign(&self, at: u32) -> Type {
        if self.word.bit(at) { Type::S32 } else { Type::U32 }
    }

    /// Adds words, each perhaps negated, and writes the carries to the predicates at `carries`.
    fn sum(&mut self, terms: &[(Operand, bool)], carry: Operand, carries: &[u32]) -> Operand {
        // In the upper half of a long sum a negation is only a complement.
        let is_upper = self.word.bit(74);
        let is_long = carries.iter().any(|&at| self.predicate_name(at).is_kept());
        let ty = if is_long { Type::U64 } else { Type::U32 };
        let mut total = if is_upper { carry } else { ZERO };
        for &(mut term, is_negated) in terms {
            if is_negated && (is_long || is_upper) {
                let from = Constant((1 << 32) - u64::from(is_upper));
                term = self.terms.apply(Sub, ty, &[from, term]);
            }
            let subtracts = is_negated && !is_long && !is_upper;
            total = self.terms.apply(if subtracts { Sub } else { Add }, ty, &[total, term]);
        }
        for (&at, nth) in carries.iter().zip(1..) {
            let carried = self.terms.compare(Compare::Ge, Type::U64, [total, Constant(nth << 32)]);
            self.write_predicate(at, carried);
        }
        if is_long { self.terms.low(total) } else { total }
    }

    fn term(&mut self, source: Source) -> Option<(Operand, bool)> {
        Some((self.word_of(source)?, self.is_negated(source)))
    }

    /// `IADD3`.
    fn add(&mut self) -> Option<Operand> {
        let terms = [self.term(self.a())?, self.term(self.b())?, self.term(self.c())?];
        let carries = [self.predicate(87), self.predicate(77)];
        let carry = self.terms.on_words(Add, &carries);
        Some(self.sum(&terms, carry, &[81, 84]))
    }

    /// `LEA`.
    fn shift_and_add(&mut self) -> Option<Operand> {
        let (a, upper, by) = (self.register(24), self.register(64), self.word.field(75..80));
        let shifted = if self.word.bit(80) {
            let wide = match self.word.bit(73) {
                true => self.terms.apply(Move, Type::S32, &[a]),
                false => self.terms.pair(a, upper),
            };
            self.terms.bits(Type::U64, wide, [32 - by, 32])
        } else {
            self.terms.on_words(Shl, &[a, Constant(by)])
        };
        let (terms, carry) =
            ([(shifted, self.word.bit(72)), self.term(self.any())?], self.predicate(87));
        Some(self.sum(&terms, carry, &[81]))
    }

    /// `IMAD`, `IMAD.WIDE` and `IMAD.HI`.
    fn multiply(&mut self, opcode: u64) -> Option<Pipe> {
        let (a, b, ty) = (self.register(24), self.word_of(self.b())?, self.sign(73));
        let (is_upper, carry) = (self.word.bit(74), self.predicate(87));
        let carry = if is_upper { carry } else { ZERO };
        let negation = if is_upper { Not } else { Neg };
        if opcode == 0x024 {
            self.word.expect(81..84, 7)?;
            let c = self.modified(self.c(), negation)?;
            let sum = self.terms.on_words(MulAdd, &[a, b, c]);
            let sum = self.terms.on_words(Add, &[sum, carry]);
            self.terms.write(self.destination(), sum);
            return Some(Pipe::Multiply);
        }
        let mut c = self.value(self.c(), if ty.is_signed() { Type::S64 } else { Type::U64 })?;
        if self.is_negated(self.c()) {
            c = self.terms.apply(negation, Type::U64, &[c]);
        }
        let product = self.terms.intrinsic(Intrinsic::MulWide, ty, &[a, b]);
        let product = self.terms.apply(Add, Type::U64, &[product, carry]);
        let sum = self.terms.apply(Add, Type::U64, &[product, c]);
        let carried = self.terms.compare(Compare::Lt, Type::U64, [sum, product]);
        self.write_predicate(81, carried);
        if opcode == 0x025 {
            self.terms.write_pair(self.destination(), sum);
        } else {
            let high = self.terms.high(sum);
            self.terms.write(self.destination(), high);
        }
        Some(Pipe::WideMultiply)
    }

    /// `IDP.4A` and `IDP.2A`.
    fn dot_product(&mut self) -> Option<Operand> {
        let [a, b, mut sum] = self.words()?;
        let (bits, first) =
            if self.word.bit(76) { (16, 16 * self.word.field(77..78)) } else { (8, 0) };
        for nth in 0..32 / bits {
            let a = self.terms.bits(self.sign(73), a, [nth * bits, bits]);
            let b = self.terms.bits(self.sign(74), b, [first + nth * 8, 8]);
            sum = self.terms.on_words(MulAdd, &[a, b, sum]);
        }
        Some(sum)
    }

    /// Applies `each` to whole words, or to their halves in the `16x2` form.
    fn by_halves(
        &mut self,
        is_signed: bool,
        from: [Operand; 3],
        each: impl Fn(&mut Terms, Type, [Operand; 3]) -> Operand,
    ) -> Operand {
        let is_packed = self.word.bit(73);
        let terms = &mut *self.terms;
        if !is_packed {
            let result = each(terms, if is_signed { Type::S32 } else { Type::U32 }, from);
            return if is_signed { terms.low(result) } else { result };
        }
        let ty = if is_signed { Type::S16 } else { Type::U16 };
        let upper = from.map(|word| terms.bits(Type::U32, word, [16, 16]));
        let halves = [from, upper].map(|from| each(terms, ty, from));
        terms.halves(halves)
    }

    /// `VIADD`.
    fn add_two(&mut self) -> Option<Operand> {
        let [(a, is_a_negated), (b, is_b_negated)] = [self.term(self.a())?, self.term(self.any())?];
        Some(self.by_halves(false, [a, b, ZERO], |terms, ty, [a, b, _]| {
            let a = if is_a_negated { terms.apply(Neg, ty, &[a]) } else { a };
            terms.apply(if is_b_negated { Sub } else { Add }, ty, &[a, b])
        }))
    }

    /// `VIMNMX` of two or of three, and `VIADDMNMX`.
    fn extreme(&mut self, opcode: u64) -> Option<Operand> {
        let (is_least, is_clamped) = (self.predicate(87), self.word.bit(76));
        let subtracts = opcode == 0x046 && self.is_negated(self.b());
        let from = if opcode == 0x048 {
            self.word.expect(81..87, 0o77)?;
            [self.register(24), ZERO, self.word_of(self.any())?]
        } else {
            self.words()?
        };
        Some(self.by_halves(self.word.bit(72), from, |terms, ty, [a, b, c]| {
            let pick = |terms: &mut Terms, from: [Operand; 2]| {
                let [least, most] = [Min, Max].map(|it| terms.apply(it, ty, &from));
                terms.on_words(Select, &[least, most, is_least])
            };
            let first = match opcode {
                0x00f => pick(terms, [a, b]),
                _ => terms.apply(if subtracts { Sub } else { Add }, ty, &[a, b]),
            };
            let extreme = pick(terms, [first, c]);
            if is_clamped { terms.apply(Max, ty, &[extreme, ZERO]) } else { extreme }
        }))
    }

    fn table(&mut self, table: u64, [a, b, c]: [Operand; 3]) -> Operand {
        match (table, c) {
            (0xc0, _) => self.terms.on_words(And, &[a, b]),
            (0xfc, _) => self.terms.on_words(Or, &[a, b]),
            (0x3c, _) => self.terms.on_words(Xor, &[a, b]),
            _ => self.terms.intrinsic(Intrinsic::Logic(table as u8), Type::U32, &[a, b, c]),
        }
    }

    /// `LOP3`.
    fn logic(&mut self) -> Option<Operand> {
        let from = self.words()?;
        let result = self.table(self.word.field(72..80), from);
        let from = [self.terms.compare(Compare::Ne, Type::U32, [result, ZERO]), self.predicate(87)];
        let holds = self.terms.on_words(if self.word.bit(80) { And } else { Or }, &from);
        self.write_predicate(81, holds);
        Some(result)
    }

    /// `PLOP3`.
    fn predicate_logic(&mut self) -> Option<Pipe> {
        let third = match self.word.bit(67) {
            true => Name::UniformPredicate(self.word.field(68..71) as u8),
            false => self.predicate_name(68),
        };
        let from = [self.predicate(87), self.predicate(77), self.signed_predicate(third, 68)];
        let first = self.word.field(64..67) | self.word.field(72..77) << 3;
        for (table, at) in [(first, 81), (self.word.field(16..24), 84)] {
            let all = self.table(table, from);
            let lowest = self.terms.on_words(And, &[all, ONE]);
            self.write_predicate(at, lowest);
        }
        Some(Pipe::Integer)
    }

    /// `SHF`.
    fn funnel_shift(&mut self) -> Option<Operand> {
        let [low, by, high] = self.words()?;
        let [is_unsigned, is_short, wraps, is_right, is_high] =
            [73, 74, 75, 76, 80].map(|at| self.word.bit(at));
        let width = if is_short { 32 } else { 64 };
        let by = match wraps {
            true => self.terms.on_words(And, &[by, Constant(width - 1)]),
            false => self.terms.on_words(Min, &[by, Constant(width)]),
        };
        let [word, long] =
            if is_unsigned { [Type::U32, Type::U64] } else { [Type::S32, Type::S64] };
        let shifted = match (is_right, is_high) {
            (false, false) => return Some(self.terms.on_words(Shl, &[low, by])),
            (true, true) if is_unsigned => return Some(self.terms.on_words(Shr, &[high, by])),
            (true, true) => self.terms.apply(Shr, word, &[high, by]),
            (true, false) => {
                let both = self.terms.pair(low, high);
                self.terms.apply(Shr, long, &[both, by])
            }
            (false, true) => {
                let both = self.terms.pair(low, high);
                let shifted = self.terms.apply(Shl, Type::U64, &[both, by]);
                return Some(self.terms.high(shifted));
            }
        };
        Some(self.terms.low(shifted))
    }

    /// `ISETP`.
    fn set_predicate(&mut self) -> Option<Pipe> {
        let from = [self.register(24), self.word_of(self.any())?];
        let mut holds = self.ordered(self.word.field(76..79), self.sign(73), from);
        let of_lower_half = self.predicate(68);
        if self.word.bit(72) {
            let is_level = self.terms.compare(Compare::Eq, Type::U32, from);
            holds = self.terms.on_words(Select, &[of_lower_half, holds, is_level]);
        }
        let fails = self.terms.not(holds);
        self.write_comparison([holds, fails]).map(|()| Pipe::Integer)
    }

    /// A comparison that has one bit for each of less, equal and greater, and fails for a NaN.
    pub fn ordered(&mut self, accepted: u64, ty: Type, from: [Operand; 2]) -> Operand {
        let mut either = |first, second| {
            let parts = [first, second].map(|it| self.terms.compare(it, ty, from));
            self.terms.on_words(Or, &parts)
        };
        let compare = match accepted {
            0 => return ZERO,
            1 => Compare::Lt,
            2 => Compare::Eq,
            3 => Compare::Le,
            4 => Compare::Gt,
            5 if ty.is_float() => return either(Compare::Lt, Compare::Gt),
            5 => Compare::Ne,
            6 => Compare::Ge,
            _ => return either(Compare::Le, Compare::Gt),
        };
        self.terms.compare(compare, ty, from)
    }

    /// Combines each of two results with a further predicate.
    pub fn write_comparison(&mut self, results: [Operand; 2]) -> Option<()> {
        let other = self.predicate(87);
        for (result, at) in results.into_iter().zip([81, 84]) {
            let combined = self.combine(result, other, 74)?;
            self.write_predicate(at, combined);
        }
        Some(())
    }

    /// By the function in the two bits from `at`.
    pub fn combine(&mut self, a: Operand, b: Operand, at: u32) -> Option<Operand> {
        match self.word.field(at..at + 2) {
            0 => Some(self.terms.both(a, b)),
            1 => Some(self.terms.on_words(Or, &[a, b])),
            2 => Some(self.terms.on_words(Xor, &[a, b])),
            _ => None,
        }
    }

    /// The predicates that `P2R` or `R2P` names, each with its bit of the register.
    fn predicate_bits(&self) -> Option<impl Iterator<Item = (Name, u64)> + use<>> {
        self.word.expect(9..12, 4)?;
        let (mask, first) = (self.word.field(32..40), 8 * self.word.field(76..78));
        let name = if self.is_uniform { Name::UniformPredicate } else { Name::Predicate };
        Some(
            (0..7)
                .filter(move |at| mask >> at & 1 == 1)
                .map(move |at| (name(at as u8), first + at)),
        )
    }

    fn predicates_to_register(&mut self) -> Option<Operand> {
        let mut result = self.register(24);
        for (name, at) in self.predicate_bits()? {
            let rest = self.terms.on_words(And, &[result, Constant(!(1 << at))]);
            let bit = self.terms.read(name);
            result = self.terms.on_words(MulAdd, &[bit, Constant(1 << at), rest]);
        }
        Some(result)
    }

    fn register_to_predicates(&mut self) -> Option<Pipe> {
        let value = self.register(24);
        for (name, at) in self.predicate_bits()? {
            let bit = self.terms.bits(Type::U32, value, [at, 1]);
            self.terms.write(name, bit);
        }
        Some(Pipe::Integer)
    }

    /// `FLO`, `BREV` and `POPC`.
    fn count_bits(&mut self, opcode: u64) -> Option<Pipe> {
        let value = self.modified(self.any(), Not)?;
        let result = match opcode {
            0x100 => {
                self.word.expect(81..84, 7)?;
                let position = self.terms.intrinsic(Intrinsic::HighestBit, self.sign(73), &[value]);
                // As a shift it counts from the other end. With no bit it stays all ones.
                let is_found = self.terms.compare(Compare::Lt, Type::U32, [position, Constant(32)]);
                let flip = Constant(if self.word.bit(74) { 31 } else { 0 });
                let flip = self.terms.on_words(MulAdd, &[is_found, flip]);
                self.terms.on_words(Xor, &[position, flip])
            }
            0x101 => self.terms.intrinsic(Intrinsic::ReverseBits, Type::U32, &[value]),
            _ => self.terms.intrinsic(Intrinsic::CountOnes, Type::U32, &[value]),
        };
        self.terms.write(self.destination(), result);
        Some(Pipe::Transcendental)
    }
}
