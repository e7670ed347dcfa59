//! What arithmetic, comparisons and atomics compute.

use std::cmp::Ordering;

use super::{Intrinsic, Operand, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Compare {
    /// As in C: with a NaN, only `Ne` holds.
    #[inline(always)]
    pub fn holds(self, ty: Type, left: u64, right: u64) -> bool {
        let order = if ty.is_float() {
            ty.to_float(left).partial_cmp(&ty.to_float(right))
        } else if ty.is_signed() {
            Some((ty.extend(left) as i64).cmp(&(ty.extend(right) as i64)))
        } else {
            Some(ty.extend(left).cmp(&ty.extend(right)))
        };
        order.map_or(self == Compare::Ne, |order| self.accepts(order))
    }

    #[inline]
    fn accepts(self, order: Ordering) -> bool {
        match self {
            Compare::Eq => order.is_eq(),
            Compare::Ne => order.is_ne(),
            Compare::Lt => order.is_lt(),
            Compare::Le => order.is_le(),
            Compare::Gt => order.is_gt(),
            Compare::Ge => order.is_ge(),
        }
    }
}

/// A pure function of up to three operands `a`, `b`, `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Move,
    Add,
    Sub,
    Mul,
    /// An integer divided by zero gives all ones, as on the card.
    Div,
    Rem,
    Min,
    Max,
    Neg,
    And,
    Or,
    Xor,
    Not,
    Shl,
    Shr,
    /// 1 or 0; the instruction's type is that of the operands.
    Compare(Compare),
    /// `a` if the predicate `c` holds, else `b`.
    Select,
    /// A C cast from the given type to the instruction's.
    Convert(Type),
    /// `a * b + c`, with one rounding for floats.
    MulAdd,
    /// What only compiled code needs.
    Intrinsic(Intrinsic),
}

impl Function {
    #[inline(always)]
    pub fn apply(self, ty: Type, [a, b, c]: [u64; 3]) -> u64 {
        match self {
            Function::Move => ty.extend(a),
            Function::Compare(compare) => compare.holds(ty, a, b).into(),
            Function::Select => ty.extend(if c as u32 != 0 { a } else { b }),
            Function::Convert(from) if from.is_float() || ty.is_float() => {
                ty.from_float(from.to_float(a))
            }
            Function::Convert(from) => ty.extend(from.extend(a)),
            Function::Intrinsic(intrinsic) => intrinsic.apply(ty, [a, b, c]),
            Function::MulAdd if ty == Type::F32 => {
                let float = |bits| f32::from_bits(bits as u32);
                float(a).mul_add(float(b), float(c)).to_bits().into()
            }
            Function::MulAdd if ty.is_float() => {
                ty.from_float(ty.to_float(a).mul_add(ty.to_float(b), ty.to_float(c)))
            }
            Function::MulAdd => ty.extend(a.wrapping_mul(b).wrapping_add(c)),
            _ if ty.is_float() => ty.from_float(self.on_floats(ty.to_float(a), ty.to_float(b))),
            _ => ty.extend(self.on_integers(ty, a, b)),
        }
    }

    /// The type by which the result is extended, when the instruction's type is `ty`.
    pub fn result_type(self, ty: Type) -> Type {
        match self {
            Function::Compare(_) => Type::U32,
            Function::Intrinsic(intrinsic) => intrinsic.result_type(ty),
            _ => ty,
        }
    }

    /// Whether the result is the same whatever the registers hold, as in `r - r` and `r & 0`.
    pub fn folds_away(self, ty: Type, [a, b, _]: [Operand; 3]) -> bool {
        let zero = Operand::Constant(0);
        !ty.is_float()
            && match self {
                Function::Sub | Function::Xor | Function::Compare(_) => a == b,
                Function::And | Function::Mul => a == zero || b == zero,
                _ => false,
            }
    }

    #[inline]
    fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Function::Add => a + b,
            Function::Sub => a - b,
            Function::Mul => a * b,
            Function::Div => a / b,
            Function::Rem => a % b,
            Function::Min => a.min(b),
            Function::Max => a.max(b),
            Function::Neg => -a,
            _ => f64::NAN,
        }
    }

    #[inline(always)]
    fn on_integers(self, ty: Type, a: u64, b: u64) -> u64 {
        let shift = b as u32;
        let (a, b) = (ty.extend(a), ty.extend(b));
        let signed = ty.is_signed();
        match self {
            Function::Add => a.wrapping_add(b),
            Function::Sub => a.wrapping_sub(b),
            Function::Mul => a.wrapping_mul(b),
            Function::Div | Function::Rem if b == 0 => u64::MAX,
            Function::Div if signed => (a as i64).wrapping_div(b as i64) as u64,
            Function::Div => a / b,
            Function::Rem if signed => (a as i64).wrapping_rem(b as i64) as u64,
            Function::Rem => a % b,
            Function::Min if Compare::Lt.holds(ty, b, a) => b,
            Function::Max if Compare::Gt.holds(ty, b, a) => b,
            Function::Neg => a.wrapping_neg(),
            Function::And => a & b,
            Function::Or => a | b,
            Function::Xor => a ^ b,
            Function::Not => !a,
            Function::Shl => a.checked_shl(shift).unwrap_or(0),
            Function::Shr if signed => (a as i64 >> shift.min(63)) as u64,
            Function::Shr => a.checked_shr(shift).unwrap_or(0),
            _ => a,
        }
    }
}

/// The update of an `atom` or `red`, from the old value and operands `b`, `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    /// `function(old, b)`.
    Apply(Function),
    Exchange,
    /// Writes `c` if the old value is `b`.
    CompareAndSwap,
    /// Counts up, and wraps to 0 after `b`.
    Increment,
    /// Counts down, and wraps to `b` after 0.
    Decrement,
}

impl AtomicOp {
    /// The value to write; `None` for a compare-and-swap that fails.
    pub fn apply(self, ty: Type, old: u64, [b, c]: [u64; 2]) -> Option<u64> {
        let (old, b) = (ty.extend(old), ty.extend(b));
        let new = match self {
            AtomicOp::Apply(function) => function.apply(ty, [old, b, 0]),
            AtomicOp::Exchange => b,
            AtomicOp::CompareAndSwap if old == b => c,
            AtomicOp::CompareAndSwap => return None,
            AtomicOp::Increment if old >= b => 0,
            AtomicOp::Increment => old.wrapping_add(1),
            AtomicOp::Decrement if old == 0 || old > b => b,
            AtomicOp::Decrement => old - 1,
        };
        Some(ty.extend(new))
    }
}
