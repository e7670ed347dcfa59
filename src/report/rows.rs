//! Prints outcomes quickly: each value is rendered once, and a row reuses what it shares with the
//! row before it.

use std::io::{self, Write};

use crate::check::Timed;
use crate::machine::Reached;
use crate::search::Outcomes;

/// Calls `visit` with each row's number, its cells joined, and what the timed machine made of it.
/// `cells` holds a text for each value of each column's domain.
pub(super) fn for_each_row<W: Write>(
    out: &mut W,
    (outcomes, timed): (&Outcomes, Option<&Timed>),
    cells: &[Vec<String>],
    mut visit: impl FnMut(&mut W, usize, &[u8], Option<&Reached>) -> io::Result<()>,
) -> io::Result<()> {
    let mut reached = timed.iter().flat_map(|timed| &timed.reached).peekable();
    let mut line = Vec::new();
    let mut starts = vec![0; cells.len() + 1];
    let mut previous: &[u16] = &[];
    for row in 0..outcomes.len() {
        let codes = outcomes.codes(row);
        let shared = codes.iter().zip(previous).take_while(|(new, old)| new == old).count();
        line.truncate(starts[shared]);
        for column in shared..codes.len() {
            line.extend_from_slice(cells[column][usize::from(codes[column])].as_bytes());
            starts[column + 1] = line.len();
        }
        previous = codes;
        visit(out, row, &line, reached.next_if(|(at, _)| *at == row).map(|(_, how)| how))?;
    }
    Ok(())
}
