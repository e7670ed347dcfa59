//! `// litmus:` comments, and the comment that describes a file.

use itertools::Itertools;

use super::Options;
use super::cursor::{Cursor, Kind, START, Token, Tokens, after};
use crate::program::{Error, Expectation, FindingKind, Program, SourceFile, Waiver, Warps};

/// What the comments of a file say. Launches and conditions are left for the dialect to read.
#[derive(Default)]
pub struct Directives<'a> {
    /// Each stands after the word `launch`.
    pub launches: Vec<Cursor<'a>>,
    /// Stands at the quantifier.
    pub condition: Option<Cursor<'a>>,
    /// Stands after the word `locations`.
    pub locations: Option<Cursor<'a>>,
    /// Stands after the word `filter`.
    pub filter: Option<Cursor<'a>>,
    pub expectations: Vec<Expectation>,
    pub waivers: Vec<Waiver>,
    pub warps: Option<Warps>,
    /// The `//` comments before the code, joined by spaces.
    pub description: String,
}

impl<'a> Directives<'a> {
    /// Reads the comments of a file whose code starts after line `header_line` (0 for no header).
    pub fn read(text: &'a str, header_line: u32) -> Result<Self, Error> {
        let mut directives = Directives::default();
        let mut tokens = Tokens::new(text, START);
        let mut prose = Vec::new();
        let mut code_line = 0;
        // A waiver on a line of its own is for the next line of code.
        let mut placed = 0;
        loop {
            let token = tokens.read();
            match token.kind {
                Kind::End => break,
                Kind::LineComment | Kind::BlockComment => match directive(token) {
                    Some(cursor) => directives.add(cursor)?,
                    None if token.kind == Kind::LineComment && code_line <= header_line => {
                        prose.extend(token.text.trim_start_matches('/').split_whitespace());
                    }
                    None => {}
                },
                _ => code_line = token.span.line,
            }
            if code_line == token.span.line {
                for waiver in &mut directives.waivers[placed..] {
                    if waiver.span.line != code_line {
                        waiver.span = token.span;
                    }
                }
                placed = directives.waivers.len();
            }
        }
        directives.description = prose.join(" ");
        Ok(directives)
    }

    /// The directives of a `.cu` or `.ptx` file, which is named after its file.
    pub fn for_kernels(
        text: &'a str,
        options: &'a Options,
        program: &mut Program,
    ) -> Result<Self, Error> {
        let mut directives = Directives::read(text, 0)?;
        directives.annotate(program);
        let stem = std::path::Path::new(&program.sources[0].path).file_stem();
        program.name = stem.unwrap_or_default().to_string_lossy().into();
        if let Some(launch) = &options.launch {
            directives.replace_launches(launch, program);
        }
        Ok(directives)
    }

    /// Gives `program` what needs no dialect. A description that it already has stays.
    pub fn annotate(&self, program: &mut Program) {
        program.expectations.clone_from(&self.expectations);
        program.waivers.clone_from(&self.waivers);
        program.warps = self.warps;
        if program.description.is_empty() {
            program.description.clone_from(&self.description);
        }
    }

    /// Puts the text of `--launch` in place of the file's launches, and among `program`'s sources.
    pub fn replace_launches(&mut self, launch: &'a str, program: &mut Program) {
        let file = program.sources.len() as u32;
        program.sources.push(SourceFile { path: "--launch".into(), text: launch.into() });
        let mut start = crate::program::Span { file, ..START };
        self.launches.clear();
        for part in launch.split_inclusive(';') {
            let cursor = Cursor::starting_at(part.trim_end_matches(';'), start);
            self.launches.extend((!cursor.at_end()).then_some(cursor));
            start = after(start, part);
        }
    }

    fn add(&mut self, mut cursor: Cursor<'a>) -> Result<(), Error> {
        let first = cursor.peek();
        let single = if cursor.eat("launch") {
            self.launches.push(cursor);
            return Ok(());
        } else if cursor.eat("expect") {
            for word in words(&mut cursor, "an expectation")? {
                self.expectations.push(expectation(word)?);
            }
            return Ok(());
        } else if cursor.eat("waive") {
            for word in words(&mut cursor, "the kind of finding to waive")? {
                let kind = finding(word).ok_or_else(|| not_among(word, &[]))?;
                self.waivers.push(Waiver { kind, span: word.span });
            }
            return Ok(());
        } else if cursor.eat("warp") {
            let kinds = [("lockstep", Warps::Lockstep), ("independent", Warps::Independent)];
            let kind = kinds.into_iter().find(|kind| cursor.eat(kind.0));
            self.warps = Some(kind.ok_or_else(|| cursor.expected("lockstep or independent"))?.1);
            return cursor.expect_end();
        } else if cursor.eat("locations") {
            &mut self.locations
        } else if cursor.eat("filter") {
            &mut self.filter
        } else if super::condition::starts(&cursor) {
            &mut self.condition
        } else {
            let known = "launch, exists, ~exists, forall, expect, waive, warp, locations or filter";
            return Err(cursor.expected(known));
        };
        match single.replace(cursor) {
            Some(_) => Err(first.error("a file may have only one such directive")),
            None => Ok(()),
        }
    }
}

/// What follows `litmus:` in a comment. Any case and spacing serve, so that no claim is lost.
fn directive(comment: Token) -> Option<Cursor> {
    let text = if comment.kind == Kind::BlockComment {
        comment.text.strip_suffix("*/")?
    } else {
        comment.text
    };
    let (word, rest) = text.split_once(':')?;
    let start = after(comment.span, &text[..=word.len()]);
    let named = word.trim_start_matches(['/', '*', '!']).trim().eq_ignore_ascii_case("litmus");
    named.then(|| Cursor::starting_at(rest, start))
}

/// One or more words such as `out-of-bounds`. A reason may follow, after `:` or in brackets.
fn words<'a>(cursor: &mut Cursor<'a>, what: &str) -> Result<Vec<Token<'a>>, Error> {
    let mut words = Vec::new();
    while words.is_empty() || !(cursor.at_end() || cursor.at(":") || cursor.at("(")) {
        let first = cursor.word(what)?;
        while cursor.touches() && cursor.eat("-") {
            cursor.word(what)?;
        }
        words.push(cursor.since(first));
        cursor.eat(",");
    }
    Ok(words)
}

/// The expectations that are no kind of finding.
pub const VERDICTS: [(&str, Expectation); 3] = [
    ("ok", Expectation::Ok),
    ("allowed", Expectation::Allowed),
    ("forbidden", Expectation::Forbidden),
];

fn expectation(word: Token) -> Result<Expectation, Error> {
    let verdict = VERDICTS.iter().find(|verdict| verdict.0 == word.text).map(|verdict| verdict.1);
    verdict
        .or(finding(word).map(Expectation::Finding))
        .ok_or_else(|| not_among(word, &VERDICTS.map(|verdict| verdict.0)))
}

fn finding(word: Token) -> Option<FindingKind> {
    FindingKind::ALL.into_iter().find(|kind| kind.name() == word.text)
}

fn not_among(word: Token, others: &[&str]) -> Error {
    let known = others.iter().copied().chain(FindingKind::ALL.map(FindingKind::name)).join(", ");
    word.error(format!("`{}` is not one of: {known}", word.text))
}
