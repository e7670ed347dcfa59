//! The user's file as tokens and lines, and splices that keep its layout.

use std::ops::Range;

use itertools::Itertools;

use super::knob::Splice;
use crate::program::Span;
use crate::syntax::cursor::{Kind, START, Token, Tokens};

/// A longer statement is cut down when it is quoted.
const QUOTED_CHARACTERS: usize = 32;

pub(super) struct Text<'a> {
    pub all: &'a str,
    /// Without comments.
    pub tokens: Vec<Token<'a>>,
    pub comments: Vec<Token<'a>>,
    line_starts: Vec<usize>,
}

impl<'a> Text<'a> {
    pub fn new(all: &'a str) -> Self {
        let mut lexer = Tokens::new(all, START);
        let tokens = std::iter::repeat_with(|| lexer.read()).take_while(|t| t.kind != Kind::End);
        let (comments, tokens) =
            tokens.partition(|t| matches!(t.kind, Kind::LineComment | Kind::BlockComment));
        let first = all.len() - all.trim_start_matches('\u{feff}').len();
        let line_starts = [first].into_iter().chain(all.match_indices('\n').map(|(at, _)| at + 1));
        Text { all, tokens, comments, line_starts: line_starts.collect() }
    }

    /// The text of a token; empty past either end.
    pub fn word(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    /// The bytes from the first of some tokens to the last.
    pub fn bytes(&self, tokens: Range<usize>) -> Range<usize> {
        let last = &self.tokens[tokens.end - 1];
        self.tokens[tokens.start].offset..last.offset + last.text.len()
    }

    pub fn slice(&self, tokens: Range<usize>) -> &'a str {
        &self.all[self.bytes(tokens)]
    }

    /// The token at a position of the user's file: the nearest on that line, where there is one.
    pub fn token_at(&self, span: Span) -> Option<usize> {
        let line = self.tokens_of_line(span.line);
        let after = self.tokens[line.clone()].partition_point(|t| t.span.column <= span.column);
        (span.file == 0 && !line.is_empty()).then(|| line.start + after.saturating_sub(1))
    }

    pub fn tokens_of_line(&self, line: u32) -> Range<usize> {
        let before = |line: u32| self.tokens.partition_point(|token| token.span.line < line);
        before(line)..before(line + 1)
    }

    /// The tokens that an exact span covers.
    pub fn tokens_of(&self, span: Span) -> Option<Range<usize>> {
        let last = Span { column: span.column + span.length.saturating_sub(1), ..span };
        Some(self.token_at(span)?..self.token_at(last)? + 1)
    }

    /// The index of the bracket that closes the one at `open`, or the end of the file.
    pub fn closing(&self, open: usize) -> usize {
        let mut depth = 0;
        let closes = |&index: &usize| {
            match self.word(index) {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
            depth <= 0
        };
        (open..self.tokens.len()).find(closes).unwrap_or(self.tokens.len())
    }

    /// Those of some tokens that are outside all brackets, and the brackets that open there.
    pub fn outermost(&self, tokens: Range<usize>) -> impl Iterator<Item = usize> {
        let next = |&at: &usize| Some(self.closing(at).max(at) + 1);
        std::iter::successors(Some(tokens.start), next).take_while(move |&at| at < tokens.end)
    }

    /// The place next to a statement: by its line if it has that to itself, or else by its words.
    pub fn place(&self, tokens: Range<usize>, after: bool, stands_alone: bool) -> String {
        let line = |at: usize| self.tokens.get(at).map(|token| token.span.line);
        let (side, edge) = if after { ("after", tokens.end - 1) } else { ("before", tokens.start) };
        let number = self.tokens[edge].span.line;
        let starts_line = line(tokens.start.wrapping_sub(1)) != line(tokens.start);
        if stands_alone && starts_line && (!after || line(tokens.end) != line(edge)) {
            return format!("{side} line {number}");
        }
        let code = self.slice(tokens).trim_end_matches(';').split_whitespace().join(" ");
        let code = match code.char_indices().nth(QUOTED_CHARACTERS) {
            Some((end, _)) => format!("{}…", code[..end].trim_end()),
            None => code,
        };
        format!("{side} `{code}` in line {number}")
    }

    /// The bytes of the line that holds `offset`, without its line end.
    pub fn line(&self, offset: usize) -> Range<usize> {
        let start =
            self.line_starts[self.line_starts.partition_point(|&start| start <= offset).max(1) - 1];
        start..start + self.all[start..].lines().next().map_or(0, str::len)
    }

    /// The line end that the file uses at `offset`.
    pub fn newline(&self, offset: usize) -> &'static str {
        let end = self.line(offset).end;
        let crlf =
            self.all[end..].starts_with('\r') || end == self.all.len() && self.all.contains('\r');
        if crlf { "\r\n" } else { "\n" }
    }

    /// A statement ahead of the one at `offset`: on a line of its own, if that one starts its line.
    pub fn insert_before(&self, offset: usize, statement: &str) -> Splice {
        let line = self.line(offset);
        let indent = &self.all[line.start..offset];
        if indent.trim().is_empty() {
            Splice::insert(line.start, format!("{indent}{statement}{}", self.newline(offset)))
        } else {
            Splice::insert(offset, format!("{statement} "))
        }
    }

    /// A statement after the one in `bytes`: on a line of its own, if that one ends its line.
    pub fn insert_after(&self, bytes: Range<usize>, statement: &str) -> Splice {
        let (first, last) = (self.line(bytes.start), self.line(bytes.end - 1));
        let rest = self.all[bytes.end..last.end].trim();
        if rest.is_empty() || rest.starts_with("//") {
            let indent = self.all[first].chars().take_while(|c| c.is_whitespace()).join("");
            // At the start of the next line, so that it outlasts the removal of this one.
            let newline = self.newline(bytes.end - 1);
            let next = (last.end + newline.len()).min(self.all.len());
            Splice::insert(next, format!("{indent}{statement}{newline}"))
        } else {
            Splice::insert(bytes.end, format!(" {statement}"))
        }
    }

    /// Removes some bytes with the blanks after them, and their line if nothing else is on it.
    pub fn remove(&self, bytes: Range<usize>) -> Splice {
        let (first, last) = (self.line(bytes.start), self.line(bytes.end - 1));
        let (before, after) = (&self.all[first.start..bytes.start], &self.all[bytes.end..last.end]);
        if before.trim().is_empty() && matches!(after.trim(), "" | "\\") {
            let end = last.end + self.newline(last.end).len();
            Splice::new(first.start..end.min(self.all.len()), "")
        } else {
            Splice::new(bytes.start..last.end - after.trim_start().len(), "")
        }
    }
}

/// The text after some splices. Those at one place keep their order.
pub(super) fn spliced<'a>(text: &str, splices: impl IntoIterator<Item = &'a Splice>) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for splice in splices.into_iter().sorted_by_key(|splice| (splice.range.start, splice.range.end))
    {
        result += &text[copied..splice.range.start.max(copied)];
        result += &splice.text;
        copied = copied.max(splice.range.end);
    }
    result + &text[copied..]
}
