//! nvcc says which line an instruction came from, but not which statement of that line. So a copy
//! of the file is compiled in which each statement has a line to itself.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::outline::Outline;
use crate::program::{Program, Span};
use crate::repair::knob::Splice;
use crate::repair::text::{Text, spliced};
use crate::syntax;

/// The program of a `.cu` file, with spans that start at their statements. `None` if no line with
/// instructions holds more than one.
pub fn by_statement(program: &Program, reading: &syntax::Options) -> Option<Program> {
    let source = &program.sources[0];
    let text = Text::new(&source.text);
    let frames = program.bodies.iter().flat_map(|body| &body.code).flat_map(|i| i.origin.frames());
    let lines: FxHashSet<u32> =
        frames.filter(|span| span.file == 0).map(|span| span.line).collect();
    let edges =
        Outline::new(&text).statements.into_iter().flat_map(|s| [s.tokens.start, s.tokens.end]);
    let breaks = edges.unique().filter_map(|at| {
        let (before, token) = (text.tokens.get(at.checked_sub(1)?)?, text.tokens.get(at)?);
        let is_crowded = before.span.line == token.span.line && lines.contains(&token.span.line);
        is_crowded.then(|| Splice::insert(token.offset, "\n"))
    });
    let breaks = Some(breaks.collect_vec()).filter(|breaks| !breaks.is_empty())?;
    let spread = spliced(&source.text, &breaks);
    let mut exact = syntax::parse(&source.path, &spread, reading).ok()?;
    // The two texts have the same tokens.
    let spread = Text::new(&spread);
    for instruction in exact.bodies.iter_mut().flat_map(|body| &mut body.code) {
        let origin = &mut instruction.origin;
        for span in origin.callers.iter_mut().chain([&mut origin.span]) {
            if let Some(token) = spread.token_at(*span) {
                *span = Span { length: 0, ..text.tokens[token].span };
            }
        }
    }
    exact.sources[0].text.clone_from(&source.text);
    Some(Program { waivers: program.waivers.clone(), warps: program.warps, ..exact })
}
