//! What a test asks about its final state, and what it expects the answer to be.

use super::{Function, Place, Register, Span, ThreadId, Type};

/// Something whose final value an outcome lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Register(ThreadId, Register),
    Memory(Place),
}

/// One column of an outcome.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed {
    /// `P1:r0`, `x` or `out[3]`.
    pub name: String,
    pub subject: Subject,
    /// Values are [extended](Type::extend) by it.
    pub ty: Type,
}

/// A value computed from an outcome.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Constant(u64),
    /// An index into `Program::observed`.
    Observed(usize),
    /// Up to three operands, as in `Op::Compute`.
    Apply(Function, Type, Vec<Term>),
}

impl Term {
    /// `None` if a column that it needs is not known.
    #[inline(always)]
    pub fn value(&self, column: &impl Fn(usize) -> Option<u64>) -> Option<u64> {
        match self {
            Term::Constant(value) => Some(*value),
            Term::Observed(index) => column(*index),
            Term::Apply(function, ty, terms) => Term::apply(*function, *ty, terms, column),
        }
    }

    fn apply(
        function: Function,
        ty: Type,
        terms: &[Term],
        column: &impl Fn(usize) -> Option<u64>,
    ) -> Option<u64> {
        let mut operands = [0; 3];
        for (operand, term) in operands.iter_mut().zip(terms) {
            *operand = term.value(column)?;
        }
        Some(match function {
            Function::Compare(compare) => compare.holds(ty, operands[0], operands[1]).into(),
            _ => function.apply(ty, operands),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    /// The term, usually a comparison, is not 0.
    Holds(Term),
    Not(Box<Formula>),
    All(Vec<Formula>),
    Any(Vec<Formula>),
}

impl Formula {
    pub fn holds(&self, outcome: &[u64]) -> bool {
        self.decide(&|index| outcome.get(index).copied()) == Some(true)
    }

    /// The truth value, if the columns that are known settle it.
    pub fn decide(&self, column: &impl Fn(usize) -> Option<u64>) -> Option<bool> {
        let (parts, settling) = match self {
            Formula::Holds(term) => return term.value(column).map(|value| value != 0),
            Formula::Not(inner) => return inner.decide(column).map(|holds| !holds),
            Formula::All(parts) => (parts, false),
            Formula::Any(parts) => (parts, true),
        };
        let mut answer = Some(!settling);
        for part in parts {
            match part.decide(column) {
                Some(holds) if holds == settling => return Some(settling),
                Some(_) => {}
                None => answer = None,
            }
        }
        answer
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    Exists,
    NotExists,
    Forall,
}

impl Quantifier {
    /// The word in conditions and reports.
    pub fn name(self) -> &'static str {
        match self {
            Quantifier::Exists => "exists",
            Quantifier::NotExists => "~exists",
            Quantifier::Forall => "forall",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub quantifier: Quantifier,
    pub formula: Formula,
    /// The formula as the user wrote it, on one line.
    pub text: String,
    pub span: Span,
}

impl Condition {
    /// Whether one such outcome settles the condition: an example for `exists`, else a counterexample.
    pub fn is_witnessed_by(&self, outcome: &[u64]) -> bool {
        self.is_witness(self.formula.holds(outcome))
    }

    /// The same, given whether the formula holds.
    pub fn is_witness(&self, holds: bool) -> bool {
        holds != (self.quantifier == Quantifier::Forall)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FindingKind {
    Race,
    Assertion,
    Hang,
    Condition,
    Uninitialized,
    OutOfBounds,
    Undefined,
}

impl FindingKind {
    pub const ALL: [FindingKind; 7] = [
        FindingKind::Race,
        FindingKind::Assertion,
        FindingKind::Hang,
        FindingKind::Condition,
        FindingKind::Uninitialized,
        FindingKind::OutOfBounds,
        FindingKind::Undefined,
    ];

    /// The name in directives and reports.
    pub fn name(self) -> &'static str {
        match self {
            FindingKind::Race => "race",
            FindingKind::Assertion => "assertion",
            FindingKind::Hang => "hang",
            FindingKind::Condition => "condition",
            FindingKind::Uninitialized => "uninitialized",
            FindingKind::OutOfBounds => "out-of-bounds",
            FindingKind::Undefined => "undefined",
        }
    }
}

/// One word of an `expect` directive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expectation {
    Ok,
    Allowed,
    Forbidden,
    Finding(FindingKind),
}

impl Expectation {
    /// The word in directives and reports.
    pub fn name(self) -> &'static str {
        match self {
            Expectation::Ok => "ok",
            Expectation::Allowed => "allowed",
            Expectation::Forbidden => "forbidden",
            Expectation::Finding(kind) => kind.name(),
        }
    }
}

/// A comment that accepts findings of one kind on its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiver {
    pub kind: FindingKind,
    pub span: Span,
}
