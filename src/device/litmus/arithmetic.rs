//! Arithmetic as PTX. Integers are worked in 64 bits and cut to their type, as `Function` does.

use super::layout::cannot_run;
use super::lower::{Lowering, name, value};
use crate::device::ptx::emit;
use crate::program::{Compare, Error, Function, Intrinsic, Memory, Operand, Register, Test, Type};

/// The PTX spelling of a type.
pub fn spelling(ty: Type) -> String {
    format!("{ty:?}").to_lowercase()
}

/// The integer type that moves a value's bits and extends them as the model does.
pub fn carrier(ty: Type) -> String {
    format!("{}{}", if ty.is_signed() { 's' } else { 'u' }, ty.bits())
}

/// The type that values of `ty` are worked in.
fn working(ty: Type) -> Result<Type, Error> {
    match ty {
        Type::F16 | Type::Bf16 => Err(cannot_run("half-precision arithmetic")),
        Type::F32 | Type::F64 => Ok(ty),
        _ if ty.is_signed() => Ok(Type::S64),
        _ => Ok(Type::U64),
    }
}

/// The opcode that a function has alone and in `atom` and `redux`, and whether it works on bits.
pub fn opcode(function: Function) -> Option<(String, bool)> {
    use Function::{Add, And, Div, Max, Min, Mul, Or, Rem, Sub, Xor};
    let name = format!("{function:?}").to_lowercase();
    match function {
        Add | Sub | Mul | Div | Rem | Min | Max => Some((name, false)),
        And | Or | Xor => Some((name, true)),
        _ => None,
    }
}

impl Lowering<'_> {
    /// Extends the low bits of `from` into a register of the body.
    pub fn assign(&mut self, destination: Register, from: &str, ty: Type) {
        let sign = if ty.is_signed() { 's' } else { 'u' };
        emit!(self.text, "cvt.{sign}64.{} {}, {from};", carrier(ty), name(destination));
    }

    /// An operand in the type that it is worked in.
    fn input(&mut self, operand: Operand, ty: Type) -> String {
        if ty.is_float() {
            return self.narrow(operand, ty.bits());
        }
        let register = self.temporary(64);
        match operand {
            Operand::Constant(raw) => {
                emit!(self.text, "mov.b64 {register}, {:#x};", ty.extend(raw))
            }
            _ => emit!(self.text, "cvt.s64.{} {register}, {};", carrier(ty), value(operand)),
        }
        register
    }

    /// Leaves the result in `%p`.
    pub fn compare(&mut self, Test { compare, ty, left, right }: Test) -> Result<(), Error> {
        let (left, right) = (self.input(left, ty), self.input(right, ty));
        let relation = match compare {
            Compare::Ne if ty.is_float() => "neu".to_owned(),
            _ => format!("{compare:?}").to_lowercase(),
        };
        emit!(self.text, "setp.{relation}.{} %p, {left}, {right};", spelling(working(ty)?));
        Ok(())
    }

    /// A register whose low bits are the result.
    pub fn compute(
        &mut self,
        function: Function,
        ty: Type,
        [a, b, c]: [Operand; 3],
    ) -> Result<String, Error> {
        let result = self.temporary(64);
        match function {
            Function::Move => emit!(self.text, "mov.b64 {result}, {};", value(a)),
            Function::Compare(compare) => {
                self.compare(Test { compare, ty, left: a, right: b })?;
                emit!(self.text, "selp.b64 {result}, 1, 0, %p;");
            }
            Function::Select => {
                let (holds, a, b) = (self.narrow(c, 32), value(a), value(b));
                emit!(self.text, "setp.ne.u32 %p, {holds}, 0; selp.b64 {result}, {a}, {b}, %p;");
            }
            Function::Intrinsic(Intrinsic::MapToRank) => {
                let first = Memory::in_cta_of_rank(0, 0);
                let (step, rank) = (Memory::in_cta_of_rank(0, 1) - first, self.narrow(b, 32));
                emit!(
                    self.text,
                    "and.b64 %a, {}, {}; add.u64 %a, %a, {first};
                    min.u32 %i, {rank}, 30; mad.wide.u32 {result}, %i, {step}, %a;",
                    value(a),
                    step - 1
                );
            }
            Function::Convert(from) if from == ty || !(from.is_float() || ty.is_float()) => {
                return Ok(self.input(a, from));
            }
            Function::Convert(from) => {
                let rounding = match (working(from)?, working(ty)?) {
                    (Type::F32, Type::F64) => "",
                    _ if ty.is_float() => ".rn",
                    _ => ".rzi",
                };
                let (a, from, to) = (self.input(a, from), spelling(working(from)?), spelling(ty));
                let result = self.temporary(ty.bits().max(32));
                emit!(self.text, "cvt{rounding}.{to}.{from} {result}, {a};");
                return Ok(result);
            }
            _ => return self.operate(function, ty, [a, b, c]),
        }
        Ok(result)
    }

    fn operate(
        &mut self,
        function: Function,
        ty: Type,
        operands: [Operand; 3],
    ) -> Result<String, Error> {
        let [a, b, c] = operands.map(|operand| self.input(operand, ty));
        let (float, worked) = (ty.is_float(), working(ty)?);
        let (result, worked) = (self.temporary(worked.bits()), spelling(worked));
        let line = match (function, opcode(function)) {
            (Function::Neg, _) if float => format!("neg.{worked} {result}, {a}"),
            (Function::MulAdd, _) if float => format!("fma.rn.{worked} {result}, {a}, {b}, {c}"),
            (Function::Add | Function::Sub | Function::Mul | Function::Div, Some((name, _)))
                if float =>
            {
                format!("{name}.rn.{worked} {result}, {a}, {b}")
            }
            (Function::Rem, _) if float => return Err(cannot_run("a remainder of floats")),
            (Function::Neg, _) => format!("neg.s64 {result}, {a}"),
            (Function::Not, _) => format!("not.b64 {result}, {a}"),
            (Function::Mul | Function::Intrinsic(Intrinsic::MulWide), _) => {
                format!("mul.lo.u64 {result}, {a}, {b}")
            }
            (Function::MulAdd, _) => format!("mad.lo.u64 {result}, {a}, {b}, {c}"),
            (Function::Shl, _) => {
                format!("shl.b64 {result}, {a}, {}", self.narrow(operands[1], 32))
            }
            (Function::Shr, _) => {
                format!("shr.{worked} {result}, {a}, {}", self.narrow(operands[1], 32))
            }
            (_, Some((name, true))) => format!("{name}.b64 {result}, {a}, {b}"),
            (_, Some((name, false))) => format!("{name}.{worked} {result}, {a}, {b}"),
            _ => return Err(cannot_run(format!("the function {function:?}"))),
        };
        emit!(self.text, "{line};");
        if matches!(function, Function::Div | Function::Rem) && !float {
            // The ISA leaves division by zero to the machine; the model gives all ones.
            emit!(self.text, "setp.eq.u64 %p, {b}, 0; @%p mov.b64 {result}, -1;");
        }
        Ok(result)
    }
}
