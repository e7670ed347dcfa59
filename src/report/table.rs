//! The table of outcomes, as text.

use std::io::{self, Write};

use itertools::Itertools;

use super::rows::for_each_row;
use crate::check::{Report, Timed};
use crate::machine::Reached;
use crate::program::{Program, Quantifier};
use crate::search::Outcomes;

/// One row for each outcome. Those that witness the condition are marked `>`.
pub(super) fn table(
    out: &mut impl Write,
    program: &Program,
    report: &Report,
    outcomes: &Outcomes,
) -> io::Result<()> {
    let timed = report.timed.as_ref().filter(|timed| timed.lack.is_none());
    let mut cells = Vec::new();
    out.write_all(b"  ")?;
    for (index, column) in program.observed.iter().enumerate() {
        let values = outcomes.domain(index).iter().map(|&v| column.ty.show(v)).collect_vec();
        let width = values.iter().map(String::len).fold(column.name.chars().count(), usize::max);
        write!(out, "  {:>width$}", column.name)?;
        cells.push(values.iter().map(|value| format!("  {value:>width$}")).collect_vec());
    }
    match timed {
        Some(timed) => writeln!(out, "   {}", timed.gpu)?,
        None => writeln!(out)?,
    }
    let unreached: &[u8] = match timed {
        None => b"\n",
        Some(timed) if timed.complete => b"   not reached\n",
        Some(_) => b"   unknown\n",
    };
    let digits = timed.map_or(0, cycle_digits);
    let condition = program.condition.as_ref().filter(|_| report.witness.is_some());
    for_each_row(out, (outcomes, timed), &cells, |out, row, values, reached| {
        let witnesses = condition.is_some_and(|condition| {
            let codes = outcomes.codes(row);
            let column = |index: usize| Some(outcomes.domain(index)[usize::from(codes[index])]);
            let sought = condition.quantifier != Quantifier::Forall;
            condition.formula.decide(&column) == Some(sought)
        });
        out.write_all(if witnesses { b" >" } else { b"  " })?;
        out.write_all(values)?;
        match reached {
            Some(reached) => writeln!(out, "   {}", cost_words(reached, digits)),
            None => out.write_all(unreached),
        }
    })
}

fn cycle_digits(timed: &Timed) -> usize {
    let most = timed.reached.iter().map(|(_, reached)| reached.cycles).max();
    most.map_or(0, |cycles| cycles.to_string().len())
}

/// `731 cycles  (w1+200)`.
pub(super) fn cost_words(reached: &Reached, digits: usize) -> String {
    let Reached { cycles, schedule, by_compiler, .. } = reached;
    let agent = if *by_compiler { ", through the compiler" } else { "" };
    format!("{cycles:>digits$} cycles{agent}  ({schedule})")
}
