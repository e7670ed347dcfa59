//! The statements and macros of CUDA text, found by brackets and keywords alone.

use std::ops::Range;

use crate::repair::text::Text;

#[derive(Clone, Debug)]
pub(super) struct Statement {
    pub tokens: Range<usize>,
    /// It holds no other statement, unless in a lambda.
    pub simple: bool,
    /// It stands in a block, and is not the bare body of an `if` or a loop.
    pub braced: bool,
    /// Nothing follows it in its block.
    pub last: bool,
}

#[derive(Default)]
pub(super) struct Outline<'a> {
    /// Inner ones before those that hold them. Those of macros are left out.
    pub statements: Vec<Statement>,
    macros: Vec<(&'a str, Range<usize>)>,
}

/// How many macros deep a call is looked for.
const MACRO_DEPTH: usize = 4;

impl<'a> Outline<'a> {
    pub fn new(text: &Text<'a>) -> Self {
        let mut outline = Outline::default();
        outline.block(text, 0..text.tokens.len());
        outline
    }

    /// The innermost statement that holds a token.
    pub fn around(&self, token: usize) -> Option<&Statement> {
        self.statements.iter().find(|statement| statement.tokens.contains(&token))
    }

    /// Some tokens, then those of each macro that they use.
    pub fn expanded(&self, text: &Text, tokens: Range<usize>) -> Vec<Range<usize>> {
        let mut all = vec![tokens];
        for _ in 0..MACRO_DEPTH {
            for (name, body) in &self.macros {
                if !all.contains(body)
                    && all.iter().cloned().flatten().any(|at| text.word(at) == *name)
                {
                    all.push(body.clone());
                }
            }
        }
        all
    }

    fn block(&mut self, text: &Text<'a>, tokens: Range<usize>) {
        let mut at = tokens.start;
        while at < tokens.end {
            at = self.statement(text, at..tokens.end, true);
        }
    }

    /// Reads the statement that starts `rest`, and gives the index after it.
    fn statement(&mut self, text: &Text<'a>, rest: Range<usize>, braced: bool) -> usize {
        let start = rest.start;
        if rest.is_empty() {
            return start;
        }
        let (end, simple) = match text.word(start) {
            "#" => return self.directive(text, start),
            "{" => return self.braces(text, start),
            "case" | "default" | "public" | "private" | "protected" => {
                return rest.clone().find(|&at| text.word(at) == ":").unwrap_or(rest.end) + 1;
            }
            "if" | "for" | "while" | "switch" => {
                let open = start + 1 + usize::from(text.word(start + 1) == "constexpr");
                let mut end = self.statement(text, text.closing(open) + 1..rest.end, false);
                if text.word(start) == "if" && text.word(end) == "else" {
                    end = self.statement(text, end + 1..rest.end, false);
                }
                (end, false)
            }
            "do" => (text.closing(self.statement(text, start + 1..rest.end, false) + 1) + 2, false),
            _ => match self.simple(text, rest.clone()) {
                Ok(end) => (end, true),
                Err(end) => return end,
            },
        };
        if end <= rest.end {
            self.statements.push(Statement {
                tokens: start..end,
                simple,
                braced,
                last: !braced || end == rest.end,
            });
        }
        end
    }

    /// The index after a statement's `;` or, as an error, after a definition's `}`.
    fn simple(&mut self, text: &Text<'a>, rest: Range<usize>) -> Result<usize, usize> {
        let (mut at, mut depth) = (rest.start, 0);
        while at < rest.end {
            match text.word(at) {
                ";" if depth == 0 => return Ok(at + 1),
                "#" => return Err(at),
                "(" | "[" => depth += 1,
                ")" | "]" => depth -= 1,
                "{" => {
                    at = self.braces(text, at) - 1;
                    if depth == 0 && !matches!(text.word(at + 1), ";" | "," | "." | "(" | "=") {
                        return Err(at + 1);
                    }
                }
                _ => {}
            }
            at += 1;
        }
        Err(at)
    }

    fn braces(&mut self, text: &Text<'a>, open: usize) -> usize {
        let close = text.closing(open);
        self.block(text, open + 1..close);
        close + 1
    }

    fn directive(&mut self, text: &Text<'a>, start: usize) -> usize {
        let mut end = text.tokens_of_line(text.tokens[start].span.line).end;
        while text.word(end - 1) == "\\" && end < text.tokens.len() {
            end = text.tokens_of_line(text.tokens[end].span.line).end;
        }
        if text.word(start + 1) == "define" {
            self.macros.push((text.word(start + 2), start + 3..end));
        }
        end
    }
}
