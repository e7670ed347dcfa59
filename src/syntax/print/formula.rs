//! Formulas as text.

use itertools::Itertools;

use super::instruction::{Printer, constant};
use crate::program::{Dialect, Formula, Function, Program, Space, Subject, Term, Type};
use crate::syntax::condition::OPERATORS;

/// The columns that the formulas name, in order of first mention.
pub fn mentions<'f>(formulas: impl Iterator<Item = &'f Formula>) -> Vec<usize> {
    fn in_term(term: &Term, found: &mut Vec<usize>) {
        match term {
            Term::Constant(_) => {}
            Term::Observed(index) => found.push(*index),
            Term::Apply(_, _, terms) => terms.iter().for_each(|term| in_term(term, found)),
        }
    }
    fn in_formula(formula: &Formula, found: &mut Vec<usize>) {
        match formula {
            Formula::Holds(term) => in_term(term, found),
            Formula::Not(inner) => in_formula(inner, found),
            Formula::All(parts) | Formula::Any(parts) => {
                parts.iter().for_each(|part| in_formula(part, found))
            }
        }
    }
    let mut found = Vec::new();
    formulas.for_each(|formula| in_formula(formula, &mut found));
    found.into_iter().unique().collect()
}

pub struct Columns<'p> {
    program: &'p Program,
}

impl<'p> Columns<'p> {
    pub fn new(program: &'p Program) -> Self {
        Columns { program }
    }

    pub fn name(&self, index: usize) -> String {
        let Program { memory, threads, observed, dialect, .. } = self.program;
        let column = &observed[index];
        let place = match column.subject {
            Subject::Memory(place) => place,
            Subject::Register(thread, register) => {
                let printer = Printer::new(self.program, self.program.body_of(thread));
                return format!(
                    "P{}:{}",
                    thread.0,
                    printer.register(register).trim_start_matches('%')
                );
            }
        };
        let stem = column.name.split(['[', ':']).nth(column.name.contains(':').into());
        let declared = memory.variables().iter().any(|variable| Some(&*variable.name) == stem);
        if declared && *dialect == Dialect::PtxLitmus {
            return column.name.clone();
        }
        let shared = memory.variable(place.variable).space == Space::Shared;
        let owner = threads.iter().position(|thread| shared && thread.placement.cta == place.owner);
        owner.map(|thread| format!("P{thread}:")).unwrap_or_default() + &memory.name_of(place)
    }

    pub fn formula(&self, formula: &Formula) -> String {
        let part = |part: &Formula| match part {
            Formula::All(_) | Formula::Any(_) => format!("({})", self.formula(part)),
            _ => self.formula(part),
        };
        match formula {
            Formula::Holds(term) => self.term(term, Type::S64),
            Formula::Not(inner) => format!("~({})", self.formula(inner)),
            Formula::All(parts) if parts.is_empty() => "0 == 0".into(),
            Formula::Any(parts) if parts.is_empty() => "0 != 0".into(),
            Formula::All(parts) => parts.iter().map(part).join(" /\\ "),
            Formula::Any(parts) => parts.iter().map(part).join(" \\/ "),
        }
    }

    fn term(&self, term: &Term, ty: Type) -> String {
        let (function, ty, terms) = match term {
            Term::Constant(value) => return constant(self.program, *value, ty, "&"),
            Term::Observed(index) => return self.name(*index),
            Term::Apply(function, ty, terms) => (*function, *ty, terms),
        };
        let operand = |term: &Term| match term {
            Term::Apply(..) => format!("({})", self.term(term, ty)),
            _ => self.term(term, ty),
        };
        let operator = OPERATORS.iter().find(|operator| operator.2 == function);
        match (function, operator, &terms[..]) {
            // Bare, a location on the right would stand for its address.
            (Function::Compare(_), Some((sign, ..)), [left, Term::Observed(index)])
                if matches!(self.program.observed[*index].subject, Subject::Memory(_)) =>
            {
                format!("{} {sign} [{}]", operand(left), self.name(*index))
            }
            (_, Some((sign, ..)), [left, right, ..]) => {
                format!("{} {sign} {}", operand(left), operand(right))
            }
            (Function::Neg, _, [only, ..]) => format!("-({})", self.term(only, ty)),
            (Function::Not, _, [only, ..]) => format!("{} ^ -1", operand(only)),
            (Function::Move | Function::Convert(_), _, [only, ..]) => self.term(only, ty),
            _ => format!("{function:?}({})", terms.iter().map(operand).format(", ")),
        }
    }
}
