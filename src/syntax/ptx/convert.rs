//! Moves, conversions and questions about addresses (ISA 9.7.9).

use super::decoder::{Decoder, ZERO};
use super::special;
use super::spelling::{INTEGER_ROUNDINGS, PACKED_TYPES, PARAMETER_SPACES, ROUNDINGS, SPACES};
use super::statement::Form;
use crate::program::{Error, Function, Intrinsic, Op, Operand, Rounding, Special, Type};

/// Qualifiers of `cvt` for formats that have no type here.
const NARROW_FORMATS: [&str; 13] = [
    "pack",
    "tf32",
    "satfinite",
    "rs",
    "e4m3x2",
    "e5m2x2",
    "e2m1x2",
    "e2m3x2",
    "e3m2x2",
    "ue8m0x2",
    "e4m3x4",
    "e5m2x4",
    "e2m1x4",
];

impl Decoder<'_, '_> {
    pub fn mov(&mut self) -> Result<(), Error> {
        if self.has_any(&["b128", "v2", "v4"]) {
            return self.unsupported();
        }
        self.arity(2..=2)?;
        let predicate = self.has("pred");
        let ty = if predicate { Type::U32 } else { self.ty()? };
        let splits =
            |parts: &[_]| matches!(parts.len(), 2 | 4) && parts.len() <= ty.bytes() as usize;
        match (&self.arguments[0].form, &self.arguments[1].form) {
            (Form::Vector(parts), _) if splits(parts) => {
                let all = self.value(1, ty)?;
                let all = self.compute(Function::Move, ty, &[all]);
                let narrow = Type::unsigned(ty.bytes() / parts.len() as u32);
                for (part, index) in parts.iter().zip(0..) {
                    if let Some(target) = self.target(part, narrow)? {
                        let value = self.field(all, index * narrow.bits(), narrow.bits());
                        self.compute_into(target, Function::Move, narrow, &[value]);
                    }
                }
                Ok(())
            }
            (_, Form::Vector(parts)) if splits(parts) => {
                let narrow = Type::unsigned(ty.bytes() / parts.len() as u32);
                let parts = parts.iter().map(|part| self.value_of(part, narrow));
                let parts = parts.collect::<Result<Vec<_>, _>>()?;
                self.pack(&parts, ty)
            }
            (_, source) => {
                if let Form::Name(name, 0) = source
                    && let Some(special) = special::primitive(name.text)
                {
                    let destination = self.destination(&self.arguments[0], ty)?;
                    self.emit(Op::Special { destination, special });
                    return Ok(());
                }
                let value = match self.value(1, ty)? {
                    Operand::Constant(value) if predicate => Operand::Constant((value != 0).into()),
                    value => value,
                };
                self.assign(Function::Move, ty, &[value])
            }
        }
    }

    pub fn convert(&mut self) -> Result<(), Error> {
        if self.has_any(&NARROW_FORMATS) {
            return self.unsupported();
        }
        self.has("ftz");
        let packed = self.pick(PACKED_TYPES);
        let (to, from) = (packed.map_or_else(|| self.ty(), Ok)?, self.ty()?);
        let rounding = self.pick(ROUNDINGS).unwrap_or(Rounding::Nearest);
        let whole = self.pick(INTEGER_ROUNDINGS).filter(|_| from.is_float());
        let (saturates, rectifies) = (self.has("sat"), self.has("relu"));
        // A cast to an integer cuts towards zero by itself.
        let whole = whole.filter(|&whole| to.is_float() || whole != Rounding::Zero);
        if packed.is_none()
            && rounding == Rounding::Nearest
            && whole.is_none()
            && !saturates
            && !rectifies
        {
            let operands = self.sources::<1>(from)?;
            return self.assign(Function::Convert(from), to, &operands);
        }
        let convert = |decoder: &mut Self, mut value: Operand| {
            if let Some(whole) = whole {
                value = decoder.intrinsic(Intrinsic::Round(whole), from, &[value]);
            } else if saturates && !from.is_float() && !to.is_float() {
                value = decoder.saturate(value, from, to);
            }
            value = if rounding == Rounding::Nearest {
                decoder.compute(Function::Convert(from), to, &[value])
            } else {
                let exact = decoder.compute(Function::Convert(from), Type::F64, &[value]);
                decoder.intrinsic(Intrinsic::Narrow(rounding), to, &[exact])
            };
            if saturates && to.is_float() {
                value = decoder.saturate(value, to, to);
            }
            if rectifies { decoder.compute(Function::Max, to, &[value, ZERO]) } else { value }
        };
        if packed.is_some() {
            let [high, low] = self.sources(from)?.map(|value| convert(self, value));
            return self.pack(&[low, high], Type::U32);
        }
        let result = self.sources::<1>(from)?.map(|value| convert(self, value));
        self.assign(Function::Move, to, &result)
    }

    /// `cvta`, `isspacep` and `getctarank`.
    pub fn address_query(&mut self, opcode: &str) -> Result<(), Error> {
        let [address] = self.sources(Type::U64)?;
        if opcode == "isspacep" {
            return self.is_in_space(address);
        }
        self.pick(SPACES);
        self.pick(PARAMETER_SPACES);
        let ty = self.ty()?;
        if opcode == "cvta" {
            self.has("to");
            return self.assign(Function::Move, ty, &[address]);
        }
        let own = self.read(Special::ClusterRank);
        self.assign(Function::Intrinsic(Intrinsic::RankOf), Type::U64, &[address, own])
    }

    fn is_in_space(&mut self, address: Operand) -> Result<(), Error> {
        if self.has("const") || self.pick(PARAMETER_SPACES).is_some() {
            return self.unsupported();
        }
        let own_cta_only =
            self.statement.qualifiers().any(|space| matches!(space, "shared" | "shared::cta"));
        let test = Function::Intrinsic(Intrinsic::InSpace(self.choose(SPACES, "a state space")?));
        if !own_cta_only {
            return self.assign(test, Type::U64, &[address]);
        }
        let shared = self.compute(test, Type::U64, &[address]);
        let own = self.read(Special::ClusterRank);
        let rank = self.intrinsic(Intrinsic::RankOf, Type::U64, &[address, own]);
        let near =
            self.compute(Function::Compare(crate::program::Compare::Eq), Type::U32, &[rank, own]);
        self.assign(Function::And, Type::U32, &[shared, near])
    }
}
