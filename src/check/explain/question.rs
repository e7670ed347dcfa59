//! Turns one outcome into the question that a program asks.

use itertools::Itertools;

use crate::program::{
    Compare, Condition, Error, Formula, Function, Program, Quantifier, Span, Term, Type,
};

/// Replaces the program's condition by `exists` of an outcome such as `P1:r0 = 1, x = 0`, and
/// drops its expectations. Columns that the outcome leaves out may have any value.
pub fn ask_about(program: &mut Program, outcome: &str) -> Result<(), Error> {
    let outcome = outcome.replace("&&", ",").replace("/\\", ",").replace("==", "=");
    let (mut terms, mut texts) = (Vec::new(), Vec::new());
    for part in outcome.split(',').map(|part| part.trim_matches([' ', '(', ')'])) {
        let (name, value) =
            part.split_once('=').map(|(a, b)| (a.trim(), b.trim())).ok_or_else(|| {
                Error::new(format!("`{part}` is no part of an outcome such as `P1:r0 = 1, x = 0`"))
            })?;
        let (index, column) =
            program.observed.iter().find_position(|it| it.name == name).ok_or_else(|| {
                let known = program.observed.iter().map(|column| &column.name).format(", ");
                Error::new(format!("an outcome has no `{name}`; its columns are ({known})"))
            })?;
        let bits = bits_of(value, column.ty)
            .ok_or_else(|| Error::new(format!("`{name}` cannot hold the value `{value}`")))?;
        let operands = vec![Term::Observed(index), Term::Constant(bits)];
        // Bits are compared, so that a NaN or a negative zero can be asked for.
        terms.push(Formula::Holds(Term::Apply(
            Function::Compare(Compare::Eq),
            Type::U64,
            operands,
        )));
        texts.push(format!("{name} == {value}"));
    }
    program.expectations.clear();
    program.condition = Some(Condition {
        quantifier: Quantifier::Exists,
        formula: Formula::All(terms),
        text: format!("({})", texts.join(" && ")),
        span: Span::default(),
    });
    Ok(())
}

fn bits_of(value: &str, ty: Type) -> Option<u64> {
    if ty.is_float() {
        return value.parse().ok().map(|number| ty.from_float(number));
    }
    let number = value.parse::<i128>().ok()?;
    let bits = ty.extend(number as u64);
    (ty.show(bits) == number.to_string()).then_some(bits)
}
