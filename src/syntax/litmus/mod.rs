//! Litmus tests headed `PTX`: Dartagnan's column format, with real PTX spellings too.

mod layout;
mod names;

use std::borrow::Cow;

use itertools::Itertools;

use super::condition::ConditionParser;
use super::cursor::{Cursor, Kind, START, Tokens, after};
use super::directive::Directives;
use super::ptx::assembler::{Assembler, Flavour};
use crate::program::{Dialect, Error, Program};
use layout::Layout;
use names::Symbols;
pub use names::looks_like_register;

pub fn parse(text: &str, program: &mut Program) -> Result<(), Error> {
    let (header, text) = header(text)?;
    let text = without_herd_comments(&text)?;
    let mut cursor = Cursor::new(&text);
    let mut directives = Directives::read(&text, cursor.bump().span.line)?;
    if let Some(launch) = directives.launches.first() {
        return Err(launch.peek().error("a test headed `PTX` has columns, and takes no launch"));
    }
    let layout = Layout::parse(&mut cursor)?;
    program.dialect = Dialect::PtxLitmus;
    program.name = header.name;
    program.description = header.description;
    directives.annotate(program);
    program
        .seat_threads(&layout.seats)
        .map_err(|error| Error::at(layout.heading, error.message))?;

    let mut symbols = Symbols::declare(&layout, program)?;
    for (thread, column) in layout.columns.iter().enumerate() {
        let mut assembler = Assembler::new(Flavour::Litmus);
        assembler.block(&mut symbols.of_thread(thread), column)?;
        symbols.program.bodies[thread].code = assembler.finish().instructions();
    }

    let mut resolve = |cursor: &mut _, compared| symbols.resolve(cursor, compared);
    (program.observed, program.filter, program.condition) =
        ConditionParser::new(&mut resolve).clauses(&mut cursor, &mut directives)?;
    Ok(())
}

struct Header {
    name: String,
    description: String,
}

/// Reads the free text between `PTX` and the `{`, and blanks it out. Its `//` comments stay.
fn header(text: &str) -> Result<(Header, String), Error> {
    let keyword = Cursor::new(text).peek();
    let start = keyword.offset + keyword.text.len();
    let mut clean = text[..start].to_owned();
    let mut rest = &text[start..];
    let (mut name, mut prose) = (String::new(), Vec::new());
    let mut on_first_line = true;
    while let Some(next) = rest.chars().next().filter(|&next| next != '{') {
        let up_to = |close: &str| rest[1..].find(close).map(|at| 1 + at + close.len());
        let length = match next {
            '/' if rest.starts_with("//") => rest.find('\n'),
            '"' => up_to("\""),
            '(' if rest.starts_with("(*") => up_to("*)"),
            _ => Some(next.len_utf8()),
        };
        let unclosed =
            || Error::at(after(START, &text[..text.len() - rest.len()]), "this is never closed");
        let (part, others) = rest.split_at(
            length.or(rest.starts_with("//").then_some(rest.len())).ok_or_else(unclosed)?,
        );
        on_first_line &= next != '\n';
        if next == '"' {
            prose.extend(part.trim_matches('"').split_whitespace());
        } else if on_first_line && part.len() == next.len_utf8() {
            name.push(next);
        }
        if part.starts_with("//") {
            clean.push_str(part)
        } else {
            clean.extend(blanked(part))
        }
        rest = others;
    }
    clean.push_str(rest);
    Ok((Header { name: name.split_whitespace().join(" "), description: prose.join(" ") }, clean))
}

/// Blanks that keep every line and column in place.
fn blanked(text: &str) -> impl Iterator<Item = char> + '_ {
    text.chars().map(|c| if c == '\n' { c } else { ' ' })
}

/// Blanks out `(* ... *)`.
fn without_herd_comments(text: &str) -> Result<Cow<'_, str>, Error> {
    if !text.contains("(*") {
        return Ok(text.into());
    }
    let mut clean = String::with_capacity(text.len());
    let mut rest = text;
    let mut tokens = Tokens::new(rest, START);
    loop {
        let token = tokens.read();
        if token.kind == Kind::End {
            return Ok((clean + rest).into());
        } else if rest[token.offset..].starts_with("(*") {
            let (before, comment) = rest.split_at(token.offset);
            let length =
                comment[2..].find("*)").ok_or_else(|| token.error("this is never closed"))?;
            let (comment, others) = comment.split_at(length + 4);
            clean.extend(before.chars().chain(blanked(comment)));
            rest = others;
            tokens = Tokens::new(rest, after(token.span, comment));
        }
    }
}
