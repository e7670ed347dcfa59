//! The places between CUDA statements, and where control crosses them.

use itertools::Itertools;

use super::outline::{Outline, Statement};
use crate::program::{Instruction, Program, Span};
use crate::repair::knob::Splice;
use crate::repair::menu::Inserter;
use crate::repair::slots::{self, Gap, Passage};
use crate::repair::text::Text;

/// For each instruction and the end, the tokens of the frames that it counts under, innermost first.
fn frames(text: &Text, code: &[Instruction]) -> Vec<Vec<usize>> {
    let tokens = |instruction: &Instruction| {
        instruction.origin.frames().filter_map(|span| text.token_at(span)).collect()
    };
    (0..=code.len())
        .map(|pc| code.get(slots::anchor(code, pc)).map(tokens).unwrap_or_default())
        .collect()
}

pub(super) fn find<'a>(
    text: &'a Text,
    outline: &Outline,
    program: &Program,
) -> Vec<(Gap, Inserter<'a>)> {
    let bodies = program.bodies.iter().map(|body| {
        let frames = frames(text, &body.code);
        let crosses = |&(from, to): &Passage| from.is_none_or(|from| frames[from] != frames[to]);
        (slots::passages(&body.code).filter(crosses).collect_vec(), frames)
    });
    let bodies = bodies.collect_vec();
    let mut gaps = Vec::new();
    // Outer statements first: of two gaps that control crosses alike, the first is kept.
    for statement in outline.statements.iter().sorted_by_key(|statement| statement.tokens.start) {
        let (mut entering, mut leaving) = (Vec::new(), Vec::new());
        for (body, (passages, frames)) in bodies.iter().enumerate() {
            // The calls that led to the statement tell its inlined copies apart.
            let copy = |pc: usize| {
                let depth =
                    frames[pc].iter().rposition(|token| statement.tokens.contains(token))?;
                Some(&frames[pc][depth + 1..])
            };
            for &(from, to) in passages {
                let (before, after) = (from.and_then(copy), copy(to));
                entering.extend((after.is_some() && after != before).then_some((body, (from, to))));
                leaving.extend((before.is_some() && after != before).then_some((body, (from, to))));
            }
        }
        gaps.push(gap(text, statement, joined(program, entering), false));
        let jumps = |at: usize| matches!(text.word(at), "return" | "break" | "continue" | "goto");
        if statement.last && !statement.tokens.clone().any(jumps) {
            gaps.push(gap(text, statement, joined(program, leaving), true));
        }
    }
    // A gap that needs no new braces is the better of two alike.
    gaps.into_iter()
        .sorted_by_key(|(_, _, braced)| !braced)
        .map(|(gap, insert, _)| (gap, insert))
        .collect()
}

fn joined(program: &Program, passages: Vec<(usize, Passage)>) -> Vec<(usize, Passage)> {
    let by_body = passages.into_iter().into_group_map().into_iter().sorted();
    let joined = by_body.flat_map(|(body, passages)| {
        let passages = slots::joined(&program.bodies[body].code, passages);
        passages.into_iter().sorted().map(move |passage| (body, passage))
    });
    joined.collect()
}

fn gap<'a>(
    text: &'a Text,
    statement: &Statement,
    passages: Vec<(usize, Passage)>,
    after: bool,
) -> (Gap, Inserter<'a>, bool) {
    let Statement { tokens, braced, .. } = statement.clone();
    let mut bytes = text.bytes(tokens.clone());
    // `#pragma unroll` must stay with its loop.
    let previous = text.tokens_of_line(text.tokens[tokens.start.saturating_sub(1)].span.line).start;
    if text.word(previous) == "#" && text.word(previous + 1) == "pragma" {
        bytes.start = text.tokens[previous].offset;
    }
    let insert = move |new: &str| match (braced, after) {
        (true, false) => vec![text.insert_before(bytes.start, &format!("{new};"))],
        (true, true) => vec![text.insert_after(bytes.clone(), &format!("{new};"))],
        (false, false) => vec![
            Splice::insert(bytes.start, format!("{{ {new}; ")),
            Splice::insert(bytes.end, " }"),
        ],
        (false, true) => vec![
            Splice::insert(bytes.start, "{ "),
            Splice::insert(bytes.end, format!(" {new}; }}")),
        ],
    };
    let beside = text.tokens[if after { tokens.end - 1 } else { tokens.start }].span;
    let span = Span { line: beside.line + u32::from(after && braced), ..beside };
    (Gap { span, place: text.place(tokens, after, braced), passages }, Box::new(insert), braced)
}
