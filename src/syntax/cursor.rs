//! Tokens, and the cursor that every parser reads them through.

use logos::Logos;

use super::limits;
use crate::program::{Error, Span};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\x0b\x0c\u{feff}\u{a0}]+")]
pub enum Kind {
    #[regex(r"[A-Za-z_$][A-Za-z0-9_$]*")]
    Word,
    /// Anything that starts like a number; [`Number::parse`] says whether it is one.
    #[regex(r"\.?[0-9]([0-9A-Za-z_.]|[eE][+-])*")]
    #[regex(r"0[xX][0-9A-Za-z_]*", priority = 20)]
    Number,
    /// A string, with its quotes.
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text,
    #[regex(r"[-+*/%&|^<>=!]=?|[~?:;,.@#(){}\[\]]|<<=?|>>=?|<<<|>>>|&&|\|\||\+\+|--|->|::")]
    #[token("/\\")]
    #[token("\\/")]
    Symbol,
    #[regex(r"//[^\r\n]*", allow_greedy = true)]
    LineComment,
    #[token("/*", |lexer| {
        let end = lexer.remainder().find("*/").map(|at| at + 2);
        lexer.bump(end.unwrap_or(lexer.remainder().len()));
        end.is_some()
    })]
    BlockComment,
    /// Text that starts no token.
    Stray,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
    /// In bytes, from the start of the cursor's text.
    pub offset: usize,
}

impl<'a> Token<'a> {
    /// A cursor over this stretch of text alone.
    pub fn cursor(&self) -> Cursor<'a> {
        Cursor::starting_at(self.text, self.span)
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::at(self.span, message)
    }

    fn describe(&self) -> String {
        match self.kind {
            Kind::End => "nothing more".into(),
            Kind::Stray if self.text.starts_with("/*") => "a comment that never ends".into(),
            Kind::Stray if self.text.starts_with('"') => "a string that never ends".into(),
            _ => format!("`{}`", self.text.chars().take(40).collect::<String>().escape_debug()),
        }
    }

    /// The characters of a string, without its quotes and escapes. nvcc writes the bytes of other
    /// scripts in octal.
    pub fn unquoted(&self) -> String {
        let mut bytes = self.text[1..self.text.len() - 1].bytes().peekable();
        let next = || match bytes.next()? {
            b'\\' => bytes.next().map(|escaped| match escaped {
                b'n' => b'\n',
                b't' => b'\t',
                b'0'..=b'7' => {
                    let digits =
                        std::iter::from_fn(|| bytes.next_if(|it| matches!(it, b'0'..=b'7')));
                    digits.take(2).fold(escaped - b'0', |byte, digit| byte << 3 | (digit - b'0'))
                }
                other => other,
            }),
            plain => Some(plain),
        };
        String::from_utf8_lossy(&std::iter::from_fn(next).collect::<Vec<u8>>()).into_owned()
    }
}

/// Every token of a text, comments included, and then `End` for ever.
#[derive(Clone, Debug)]
pub struct Tokens<'a> {
    lexer: logos::Lexer<'a, Kind>,
    /// Where the byte at `counted` stands.
    position: Span,
    counted: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str, start: Span) -> Self {
        Tokens { lexer: Kind::lexer(text), position: start, counted: 0 }
    }

    pub fn read(&mut self) -> Token<'a> {
        let kind = self.lexer.next().map_or(Kind::End, |kind| kind.unwrap_or(Kind::Stray));
        let source = self.lexer.source();
        let range = if kind == Kind::End { source.len()..source.len() } else { self.lexer.span() };
        let passed = &source[self.counted..range.start];
        // An error at the end points after the last token, not at the blank lines below it.
        let passed = if kind == Kind::End { passed.trim_end() } else { passed };
        self.position = after(self.position, passed);
        self.counted = range.start;
        let (offset, text) = (range.start, &source[range]);
        let length = text.chars().take_while(|&c| c != '\n').count() as u32;
        Token { kind, text, span: Span { length, ..self.position }, offset }
    }
}

/// The first character of the user's file.
pub const START: Span = Span { file: 0, line: 1, column: 1, length: 0 };

/// The position that follows `text`, which starts at `start`.
pub fn after(start: Span, text: &str) -> Span {
    text.chars().fold(Span { length: 0, ..start }, |at, c| match c {
        '\n' => Span { line: at.line + 1, column: 1, ..at },
        '\u{feff}' => at,
        _ => Span { column: at.column + 1, ..at },
    })
}

/// A position in a text. A clone is cheap, and serves to look ahead or to come back.
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    tokens: Tokens<'a>,
    current: Token<'a>,
    previous: Token<'a>,
    depth: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor over the whole of the user's file.
    pub fn new(text: &'a str) -> Self {
        Cursor::starting_at(text, START)
    }

    /// A cursor over a part of a file.
    pub fn starting_at(text: &'a str, start: Span) -> Self {
        let none = Token { kind: Kind::End, text: "", span: start, offset: 0 };
        let tokens = Tokens::new(text, start);
        let mut cursor = Cursor { tokens, current: none, previous: none, depth: 0 };
        cursor.bump();
        cursor
    }

    pub fn peek(&self) -> Token<'a> {
        self.current
    }

    /// The token `distance` places after the next one.
    pub fn peek_ahead(&self, distance: usize) -> Token<'a> {
        let mut ahead = self.clone();
        for _ in 0..distance {
            ahead.bump();
        }
        ahead.current
    }

    pub fn bump(&mut self) -> Token<'a> {
        self.previous = self.current;
        loop {
            self.current = self.tokens.read();
            if !matches!(self.current.kind, Kind::LineComment | Kind::BlockComment) {
                return self.previous;
            }
        }
    }

    pub fn at(&self, text: &str) -> bool {
        self.current.text == text
    }

    pub fn at_end(&self) -> bool {
        self.current.kind == Kind::End
    }

    /// Whether nothing, not even a blank, stands between the last token and the next.
    pub fn touches(&self) -> bool {
        self.previous.offset + self.previous.text.len() == self.current.offset
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.bump();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<Token<'a>, Error> {
        if self.at(text) { Ok(self.bump()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expect_end(&self) -> Result<(), Error> {
        if self.at_end() { Ok(()) } else { Err(self.expected("nothing more")) }
    }

    /// "expected `what`, found ...", at the next token.
    pub fn expected(&self, what: &str) -> Error {
        self.current.error(format!("expected {what}, found {}", self.current.describe()))
    }

    /// The next token, which must be of this kind.
    pub fn take(&mut self, kind: Kind, what: &str) -> Result<Token<'a>, Error> {
        if self.current.kind == kind { Ok(self.bump()) } else { Err(self.expected(what)) }
    }

    pub fn word(&mut self, what: &str) -> Result<Token<'a>, Error> {
        self.take(Kind::Word, what)
    }

    /// A number, perhaps with a minus sign.
    pub fn number(&mut self) -> Result<Number, Error> {
        let negative = self.eat("-");
        let number = Number::parse(self.take(Kind::Number, "a number")?)?;
        Ok(if negative { number.negated() } else { number })
    }

    /// A whole number from 0 up to what `T` holds.
    pub fn count<T: TryFrom<u64>>(&mut self, what: &str) -> Result<T, Error> {
        let token = self.take(Kind::Number, what)?;
        let count = Number::parse(token)?.integer().and_then(|value| T::try_from(value).ok());
        count.ok_or_else(|| token.error(format!("`{}` is out of range for {what}", token.text)))
    }

    /// Items with commas between them, up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.at(close) && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// Everything from `first` up to the last token taken, as one token.
    pub fn since(&self, first: Token<'a>) -> Token<'a> {
        let end = (self.previous.offset + self.previous.text.len()).max(first.offset);
        let text = &self.tokens.lexer.source()[first.offset..end];
        let length = text.chars().take_while(|c| !matches!(c, '\r' | '\n')).count() as u32;
        Token { text, span: Span { length, ..first.span }, ..first }
    }

    /// Takes every token that is left, as one.
    pub fn rest(&mut self) -> Token<'a> {
        let first = self.current;
        while !self.at_end() {
            self.bump();
        }
        self.since(first)
    }

    /// Goes one level deeper, unless that passes the limit on nesting. Pair it with `leave`.
    pub fn enter(&mut self) -> Result<(), Error> {
        self.depth += 1;
        if self.depth > limits::NESTING {
            let message = format!("nested too deeply: the limit is {} levels", limits::NESTING);
            return Err(self.current.error(message));
        }
        Ok(())
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }
}

pub use super::number::Number;
