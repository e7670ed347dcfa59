//! Comparisons and selection (ISA 9.7.6).

use super::decoder::{Decoder, ZERO};
use super::spelling::{COMPARES, PACKED_TYPES, Table};
use crate::program::{Compare, Error, Function, Intrinsic, Operand, Type};

/// The comparisons that hold with a NaN, each by the ordered one that it negates.
const UNORDERED: Table<Compare> = &[
    ("equ", Compare::Ne),
    ("ltu", Compare::Ge),
    ("leu", Compare::Gt),
    ("gtu", Compare::Le),
    ("geu", Compare::Lt),
];

const COMBINERS: Table<Function> =
    &[("and", Function::And), ("or", Function::Or), ("xor", Function::Xor)];

/// The last step of a computation, not yet emitted.
type Step = (Function, Type, [Operand; 2]);

impl Decoder<'_, '_> {
    /// `setp` and `set`.
    pub fn set(&mut self, to_predicate: bool) -> Result<(), Error> {
        if self.pick(PACKED_TYPES).is_some() {
            return self.unsupported();
        }
        let result = if to_predicate { Type::U32 } else { self.ty()? };
        let ty = self.ty()?;
        self.has("ftz");
        let combiner = self.pick(COMBINERS);
        let count = 3 + usize::from(combiner.is_some());
        self.arity(count..=count)?;
        let operands = [self.value(1, ty)?, self.value(2, ty)?];
        let (function, ty, operands) = self.comparison(ty, operands)?;
        let targets = self.pair(result)?;
        if let ([Some(only), None], None, true) = (targets, combiner, to_predicate) {
            self.compute_into(only, function, ty, &operands);
            return Ok(());
        }
        let holds = self.compute(function, ty, &operands);
        let mut answers = [holds, self.negate(holds)];
        if let Some(combiner) = combiner {
            let other = self.value(3, Type::U32)?;
            answers = answers.map(|answer| self.compute(combiner, Type::U32, &[answer, other]));
        }
        let yes = match to_predicate {
            true => 1,
            false if result.is_float() => result.from_float(1.0),
            false => u64::MAX,
        };
        for (target, answer) in targets.into_iter().zip(answers) {
            if let Some(target) = target {
                self.compute_into(
                    target,
                    Function::Select,
                    result,
                    &[Operand::Constant(yes), ZERO, answer],
                );
            }
        }
        Ok(())
    }

    fn comparison(&mut self, ty: Type, operands: [Operand; 2]) -> Result<Step, Error> {
        if self.has("neu") {
            return Ok((Function::Compare(Compare::Ne), ty, operands));
        } else if let Some(opposite) = self.pick(UNORDERED) {
            let (function, ty, operands) = self.ordered(opposite, ty, operands);
            let fails = self.compute(function, ty, &operands);
            return Ok((Function::Compare(Compare::Eq), Type::U32, [fails, ZERO]));
        }
        let classes =
            &[("num", (Compare::Eq, Function::And)), ("nan", (Compare::Ne, Function::Or))];
        if let Some((compare, join)) = self.pick(classes) {
            let each =
                operands.map(|side| self.compute(Function::Compare(compare), ty, &[side, side]));
            return Ok((join, Type::U32, each));
        }
        let compare = self.choose(COMPARES, "a comparison, such as `.eq`")?;
        Ok(self.ordered(compare, ty, operands))
    }

    /// A comparison that fails with a NaN, as PTX's `.ne` does and C's `!=` does not.
    fn ordered(&mut self, compare: Compare, ty: Type, operands: [Operand; 2]) -> Step {
        if compare != Compare::Ne || !ty.is_float() {
            return (Function::Compare(compare), ty, operands);
        }
        let sides = [Compare::Lt, Compare::Gt]
            .map(|side| self.compute(Function::Compare(side), ty, &operands));
        (Function::Or, Type::U32, sides)
    }

    /// `slct`.
    pub fn select_by_sign(&mut self) -> Result<(), Error> {
        self.has("ftz");
        let (ty, selector) = (self.ty()?, self.ty()?);
        self.arity(4..=4)?;
        let [a, b, c] = [self.value(1, ty)?, self.value(2, ty)?, self.value(3, selector)?];
        let first = self.compute(Function::Compare(Compare::Ge), selector, &[c, ZERO]);
        self.assign(Function::Select, ty, &[a, b, first])
    }

    /// `testp`: each class is a range of magnitudes, which are ordered as their bits are.
    pub fn test_float(&mut self) -> Result<(), Error> {
        let ty = self.ty()?;
        let [value] = self.sources(ty)?;
        let infinity = ty.from_float(f64::INFINITY);
        let least_normal = infinity & infinity.wrapping_neg();
        let class = |name: &str| match name {
            "finite" => Some((0, infinity.wrapping_sub(1))),
            "infinite" => Some((infinity, infinity)),
            "number" => Some((0, infinity)),
            "notanumber" => Some((infinity.wrapping_add(1), u64::MAX >> 1)),
            "normal" => Some((least_normal, infinity.wrapping_sub(1))),
            "subnormal" => Some((1, least_normal.wrapping_sub(1))),
            _ => None,
        };
        let (least, most) =
            self.take(class).ok_or_else(|| self.lacks("a class, such as `.finite`"))?;
        let mut magnitude = self.field(value, 0, ty.bits() - 1);
        if self.statement.qualifiers().any(|qualifier| qualifier == "normal") {
            // The ISA counts both zeros as normal.
            let zero = self.intrinsic(Intrinsic::CountOnes, Type::U64, &[magnitude]);
            magnitude = self.compute(
                Function::Select,
                Type::U64,
                &[magnitude, Operand::Constant(least), zero],
            );
        }
        let above = self.compute(Function::Sub, Type::U64, &[magnitude, Operand::Constant(least)]);
        let width = Operand::Constant(most.wrapping_sub(least));
        self.assign(Function::Compare(Compare::Le), Type::U64, &[above, width])
    }
}
