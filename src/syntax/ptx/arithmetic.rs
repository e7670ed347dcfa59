//! Integer, floating-point and logical arithmetic (ISA 9.7.1 to 9.7.4, and 9.7.8).
//!
//! Subnormals are kept despite `.ftz`, and `.approx` is computed exactly.

use super::decoder::{Decoder, ONE, ZERO};
use super::spelling::{self, FUNCTIONS, PACKED_TYPES, ROUNDINGS, SPACES, TYPES};
use crate::program::{Compare, Error, Function, Intrinsic, Operand, Rounding, Type};

/// One function with the qualifiers that change its result.
#[derive(Clone, Copy)]
struct Formula {
    function: Function,
    ty: Type,
    rounding: Rounding,
    saturates: bool,
    rectifies: bool,
}

impl Decoder<'_, '_> {
    pub fn intrinsic(&mut self, intrinsic: Intrinsic, ty: Type, operands: &[Operand]) -> Operand {
        self.compute(Function::Intrinsic(intrinsic), ty, operands)
    }

    pub fn arithmetic(&mut self, opcode: &str) -> Result<(), Error> {
        if self.has("pred") {
            return self.logic(opcode);
        } else if self.has_any(&["NaN", "xorsign", "oob", "f32x2"])
            || opcode == "prmt" && self.has_any(&["f4e", "b4e", "rc8", "ecl", "ecr", "rc16"])
        {
            return self.unsupported();
        }
        let (function, count) = spelling::find(FUNCTIONS, opcode).unwrap_or((Function::Div, 1));
        let packed = self.pick(PACKED_TYPES);
        let ty = packed.map_or_else(|| self.ty(), Ok)?;
        if opcode == "mapa" {
            self.pick(SPACES);
        } else if ty.is_float() && self.pick(TYPES).is_some() {
            return self.unsupported();
        }
        self.arity(count + 1..=count + 1)?;
        let written = if packed.is_some() { Type::U32 } else { ty };
        let mut operands = Vec::with_capacity(3);
        if opcode == "rcp" {
            operands.push(Operand::Constant(ty.from_float(1.0)));
        }
        for index in 1..=count {
            operands.push(
                self.value(
                    index,
                    if opcode == "selp" && index == 3 { Type::U32 } else { written },
                )?,
            );
        }
        if opcode == "bfind" && self.has("shiftamt") {
            return self.shift_amount(ty, operands[0]);
        } else if matches!(opcode, "mul" | "mad") && !ty.is_float() {
            let halves = &[
                ("hi", Some(Intrinsic::MulHigh)),
                ("wide", Some(Intrinsic::MulWide)),
                ("lo", None),
            ];
            if let Some(Some(product)) = self.pick(halves) {
                return self.multiply(product, ty, &operands);
            }
        }
        let mut rounding = Rounding::Nearest;
        if ty.is_float() {
            self.has_any(&["approx", "full"]);
            self.has("ftz");
            rounding = self.pick(ROUNDINGS).unwrap_or(rounding);
        }
        let formula = Formula {
            function,
            ty,
            rounding,
            saturates: self.has("sat"),
            rectifies: self.has("relu"),
        };
        if ty == Type::F64 && rounding != Rounding::Nearest {
            return self.unsupported();
        } else if packed.is_some() {
            let halves = [0, 1].map(|half| {
                let operands: Vec<_> =
                    operands.iter().map(|&all| self.field(all, 16 * half, 16)).collect();
                self.evaluate(formula, &operands)
            });
            return self.pack(&halves, Type::U32);
        } else if rounding == Rounding::Nearest && !formula.saturates && !formula.rectifies {
            return self.assign(function, ty, &operands);
        }
        let result = self.evaluate(formula, &operands);
        self.assign(Function::Move, ty, &[result])
    }

    /// Directed rounding and integer saturation work in a wider type, and then narrow.
    fn evaluate(&mut self, formula: Formula, operands: &[Operand]) -> Operand {
        let Formula { function, ty, rounding, saturates, rectifies } = formula;
        let mut in_type = |wide: Type| {
            let widen = |&operand: &Operand| self.compute(Function::Convert(ty), wide, &[operand]);
            let operands: Vec<_> = operands.iter().map(widen).collect();
            self.compute(function, wide, &operands)
        };
        let mut result = if rounding != Rounding::Nearest {
            let exact = in_type(Type::F64);
            self.intrinsic(Intrinsic::Narrow(rounding), ty, &[exact])
        } else if saturates && !ty.is_float() {
            in_type(Type::S64)
        } else {
            self.compute(function, ty, operands)
        };
        if saturates {
            result = self.saturate(result, if ty.is_float() { ty } else { Type::S64 }, ty);
        }
        if rectifies { self.compute(Function::Max, ty, &[result, ZERO]) } else { result }
    }

    /// Clamps a value of type `from` to the range of `to`, which for a float is 0 to 1.
    pub fn saturate(&mut self, value: Operand, from: Type, to: Type) -> Operand {
        let range = |ty: Type| match ty.is_signed() {
            true => (-1i128 << (ty.bits() - 1), (1i128 << (ty.bits() - 1)) - 1),
            false => (0, (1i128 << ty.bits()) - 1),
        };
        let (least, most) = match to.is_float() {
            true => (0, to.from_float(1.0)),
            false => (range(from).0.max(range(to).0) as u64, range(from).1.min(range(to).1) as u64),
        };
        let raised = self.compute(Function::Max, from, &[value, Operand::Constant(least)]);
        self.compute(Function::Min, from, &[raised, Operand::Constant(most)])
    }

    fn multiply(
        &mut self,
        product: Intrinsic,
        ty: Type,
        operands: &[Operand],
    ) -> Result<(), Error> {
        let &[a, b, addend] = operands else {
            return self.assign(Function::Intrinsic(product), ty, operands);
        };
        let value = self.intrinsic(product, ty, &[a, b]);
        self.assign(Function::Add, Function::Intrinsic(product).result_type(ty), &[value, addend])
    }

    /// `bfind.shiftamt`.
    fn shift_amount(&mut self, ty: Type, value: Operand) -> Result<(), Error> {
        let position = self.intrinsic(Intrinsic::HighestBit, ty, &[value]);
        let top = Operand::Constant(u64::from(ty.bits() - 1));
        let amount = self.compute(Function::Sub, Type::U32, &[top, position]);
        let none = self.compute(Function::Compare(Compare::Lt), Type::S32, &[position, ZERO]);
        self.assign(Function::Select, Type::U32, &[position, amount, none])
    }

    fn logic(&mut self, opcode: &str) -> Result<(), Error> {
        let truth = |operand| match operand {
            Operand::Constant(value) => Operand::Constant((value != 0).into()),
            register => register,
        };
        match spelling::find(FUNCTIONS, opcode) {
            Some((Function::Not, _)) => {
                let [predicate] = self.sources(Type::U32)?;
                self.assign(Function::Compare(Compare::Eq), Type::U32, &[predicate, ZERO])
            }
            Some((function @ (Function::And | Function::Or | Function::Xor), _)) => {
                let operands = self.sources::<2>(Type::U32)?.map(truth);
                self.assign(function, Type::U32, &operands)
            }
            _ => Err(self.error("cannot work on predicates")),
        }
    }

    /// `add.cc`, `addc` and their kin (ISA 9.7.2).
    pub fn with_carry(&mut self, opcode: &str) -> Result<(), Error> {
        let (reads, writes) = (opcode.ends_with('c'), self.has("cc"));
        let ty = self.ty()?;
        let [a, b] = if opcode.starts_with("mad") {
            let halves = &[("lo", Function::Mul), ("hi", Function::Intrinsic(Intrinsic::MulHigh))];
            let product = self.choose(halves, "`.lo` or `.hi`")?;
            let [a, b, c] = self.sources(ty)?;
            [self.compute(product, ty, &[a, b]), c]
        } else {
            self.sources(ty)?
        };
        let carry = *self.assembler.carry.get_or_insert_with(|| self.names.temporary());
        let (function, wrapped) = if opcode.starts_with("sub") {
            (Function::Sub, Compare::Gt)
        } else {
            (Function::Add, Compare::Lt)
        };
        // The card subtracts by adding the complement, so its flag is clear after a borrow. nvcc's
        // 128-bit division relies on that, by `addc` after `sub.cc`.
        let polarity = if function == Function::Sub { ONE } else { ZERO };
        let unsigned = Type::unsigned(ty.bytes());
        let partial = self.compute(function, unsigned, &[a, b]);
        let incoming = if reads {
            let flag = self.compute(Function::And, unsigned, &[Operand::Register(carry), ONE]);
            self.compute(Function::Xor, unsigned, &[flag, polarity])
        } else {
            ZERO
        };
        let total = self.compute(function, unsigned, &[partial, incoming]);
        if writes {
            let steps = [[partial, a], [total, partial]];
            let flags = steps.map(|step| self.compute(Function::Compare(wrapped), unsigned, &step));
            let wraps = self.compute(Function::Or, Type::U32, &flags);
            self.compute_into(carry, Function::Xor, Type::U32, &[wraps, polarity]);
        }
        self.assign(Function::Move, ty, &[total])
    }
}
