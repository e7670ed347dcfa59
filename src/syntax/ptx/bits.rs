//! Instructions on bit fields, each written in terms of simpler ones.

use super::decoder::{Decoder, ZERO};
use crate::program::{Compare, Error, Function, Intrinsic, Operand, Type};

impl Decoder<'_, '_> {
    pub fn bit_operation(&mut self, opcode: &str) -> Result<(), Error> {
        let ty = self.ty()?;
        match opcode {
            "cnot" => {
                let [a] = self.sources(ty)?;
                self.assign(Function::Compare(Compare::Eq), ty, &[a, ZERO])
            }
            "lop3" if self.has_any(&["or", "and"]) => self.unsupported(),
            "lop3" => {
                let [a, b, c, _] = self.sources(ty)?;
                let table = self.constant(4)? as u8;
                self.assign(Function::Intrinsic(Intrinsic::Logic(table)), ty, &[a, b, c])
            }
            "bfi" => {
                let [field, base, start, length] = self.sources(ty)?;
                let [start, length] = [start, length].map(|amount| self.field(amount, 0, 8));
                let mask = self.mask(ty, start, length);
                let moved = self.compute(Function::Shl, ty, &[field, start]);
                const SECOND_WHERE_FIRST_ELSE_THIRD: u8 = 0xca;
                let merge = Intrinsic::Logic(SECOND_WHERE_FIRST_ELSE_THIRD);
                self.assign(Function::Intrinsic(merge), ty, &[mask, moved, base])
            }
            "bmsk" => {
                let amounts = self.sources(ty)?;
                let [start, length] = self.limited(amounts)?;
                let mask = self.mask(ty, start, length);
                self.assign(Function::Move, ty, &[mask])
            }
            "szext" => {
                let [a, length] = self.sources(ty)?;
                let [length] = self.limited([length])?;
                self.assign(Function::Intrinsic(Intrinsic::ExtractBits), ty, &[a, ZERO, length])
            }
            "shf" => {
                let left = self.choose(&[("l", true), ("r", false)], "`.l` or `.r`")?;
                let [low, high, amount] = self.sources(ty)?;
                let [amount] = self.limited([amount])?;
                let both = self.joined(&[low, high], Type::U64);
                let shift = if left { Function::Shl } else { Function::Shr };
                let shifted = self.compute(shift, Type::U64, &[both, amount]);
                let result = self.field(shifted, if left { 32 } else { 0 }, 32);
                self.assign(Function::Move, ty, &[result])
            }
            "sad" => {
                let [a, b, c] = self.sources(ty)?;
                let ends = [Function::Max, Function::Min].map(|end| self.compute(end, ty, &[a, b]));
                let distance = self.compute(Function::Sub, ty, &ends);
                self.assign(Function::Add, ty, &[distance, c])
            }
            "mad24" if self.has("sat") => self.unsupported(),
            "mul24" | "mad24" => {
                let shift = self.choose(&[("lo", 0), ("hi", 16)], "`.lo` or `.hi`")?;
                let [a, b, c] = match opcode {
                    "mad24" => self.sources(ty)?,
                    _ => self.sources(ty).map(|[a, b]| [a, b, ZERO])?,
                };
                let factors = [a, b].map(|factor| self.extract(ty, factor, 0, 24));
                let product = self.intrinsic(Intrinsic::MulWide, ty, &factors);
                let part = self.field(product, shift, 32);
                self.assign(if c == ZERO { Function::Move } else { Function::Add }, ty, &[part, c])
            }
            _ => {
                let (bits, first) = match opcode {
                    "dp2a" => (16, self.choose(&[("lo", 0), ("hi", 16)], "`.lo` or `.hi`")?),
                    _ => (8, 0),
                };
                let other = self.ty()?;
                let [a, b, mut sum] = self.sources(ty)?;
                for nth in 0..32 / bits {
                    let a = self.extract(ty, a, nth * bits, bits);
                    let b = self.extract(other, b, first + nth * 8, 8);
                    sum = self.compute(Function::MulAdd, ty, &[a, b, sum]);
                }
                self.assign(Function::Move, ty, &[sum])
            }
        }
    }

    /// Shift amounts under `.clamp` or `.wrap`.
    fn limited<const N: usize>(&mut self, amounts: [Operand; N]) -> Result<[Operand; N], Error> {
        let modes = &[("clamp", (Function::Min, 32)), ("wrap", (Function::And, 31))];
        let (function, limit) = self.choose(modes, "`.clamp` or `.wrap`")?;
        Ok(amounts
            .map(|amount| self.compute(function, Type::U32, &[amount, Operand::Constant(limit)])))
    }

    fn mask(&mut self, ty: Type, start: Operand, length: Operand) -> Operand {
        let above = self.compute(Function::Shl, ty, &[Operand::Constant(u64::MAX), length]);
        let below = self.compute(Function::Not, ty, &[above]);
        self.compute(Function::Shl, ty, &[below, start])
    }

    fn extract(&mut self, ty: Type, value: Operand, start: u32, length: u32) -> Operand {
        let [start, length] = [start, length].map(|amount| Operand::Constant(amount.into()));
        self.intrinsic(Intrinsic::ExtractBits, ty, &[value, start, length])
    }

    /// Some bits of a value, without a sign.
    pub fn field(&mut self, value: Operand, start: u32, length: u32) -> Operand {
        self.extract(Type::U64, value, start, length)
    }

    /// Equal parts side by side, the lowest first.
    fn joined(&mut self, parts: &[Operand], ty: Type) -> Operand {
        let width = ty.bits() / parts.len() as u32;
        let mut all = self.field(parts[0], 0, width);
        for (&part, index) in parts[1..].iter().zip(1..) {
            let part = self.field(part, 0, width);
            let moved =
                self.compute(Function::Shl, ty, &[part, Operand::Constant((index * width).into())]);
            all = self.compute(Function::Or, ty, &[all, moved]);
        }
        all
    }

    /// Writes the parts, side by side, to the first operand.
    pub fn pack(&mut self, parts: &[Operand], ty: Type) -> Result<(), Error> {
        let all = self.joined(parts, Type::unsigned(ty.bytes()));
        self.assign(Function::Move, ty, &[all])
    }
}
