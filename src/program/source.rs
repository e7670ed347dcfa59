//! Positions in the user's files, and errors that point at them.

/// A file that a program came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFile {
    pub path: String,
    /// As saved, byte-order mark and line ends included. Empty for a header that was not read.
    pub text: String,
}

/// A stretch of one line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    /// An index into `Program::sources`.
    pub file: u32,
    /// From 1; 0 when unknown.
    pub line: u32,
    /// From 1, in characters; 0 when unknown.
    pub column: u32,
    /// In characters; 0 when only the start is known.
    pub length: u32,
}

impl Span {
    /// Where the span lies in its file's text. With no length it runs to a comment or the line's end.
    pub fn bytes_in(self, text: &str) -> Option<std::ops::Range<usize>> {
        let mut lines = text.trim_start_matches('\u{feff}').lines();
        let line = lines.nth((self.line as usize).checked_sub(1)?)?;
        let skip = |text: &str, characters: u32| {
            text.char_indices().nth(characters as usize).map_or(text.len(), |(at, _)| at)
        };
        let rest = match self.column {
            0 => line.trim_start(),
            column => &line[skip(line, column - 1)..],
        };
        let length = match self.length {
            0 => rest.split("//").next().unwrap_or(rest).trim_end().len(),
            length => skip(rest, length),
        };
        let start = rest.as_ptr().addr() - text.as_ptr().addr();
        Some(start..start + length)
    }

    /// `path:line:column`, without the parts that are unknown.
    pub fn locate(self, sources: &[SourceFile]) -> String {
        let path = sources.get(self.file as usize).map_or("?", |source| &source.path);
        match (self.line, self.column) {
            (0, _) => path.to_owned(),
            (line, 0) => format!("{path}:{line}"),
            (line, column) => format!("{path}:{line}:{column}"),
        }
    }
}

/// Where an instruction was written.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub span: Span,
    /// The calls that it was inlined through, innermost first.
    pub callers: Vec<Span>,
}

impl Origin {
    /// The span and its callers, innermost first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Span> + '_ {
        std::iter::once(self.span).chain(self.callers.iter().copied())
    }

    /// The innermost frame in the file that the user named, or else the innermost of all.
    pub fn in_user_file(&self) -> Span {
        self.frames().find(|s| s.file == 0).unwrap_or(self.span)
    }
}

impl From<Span> for Origin {
    fn from(span: Span) -> Self {
        Origin { span, callers: Vec::new() }
    }
}

/// Input that cannot be checked: malformed, unsupported or past a limit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub message: String,
    pub span: Option<Span>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Error { message: message.into(), span: None }
    }

    pub fn at(span: Span, message: impl Into<String>) -> Self {
        Error { message: message.into(), span: Some(span) }
    }
}
