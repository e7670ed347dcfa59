//! The little structure that both forms of the page share.

use super::Row;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Good,
    Weak,
    Bad,
}

#[derive(Clone, Debug)]
pub enum Inline {
    Text(String),
    Code(String),
    Strong(String, Tone),
    Emphasis(Line),
    /// The name of a test, and the path of its file from the page.
    Test {
        name: String,
        path: String,
    },
    Break,
}

pub type Line = Vec<Inline>;

impl From<&str> for Inline {
    fn from(text: &str) -> Self {
        Inline::Text(text.into())
    }
}

impl From<String> for Inline {
    fn from(text: String) -> Self {
        Inline::Text(text)
    }
}

pub struct TableRow<'a> {
    pub test: &'a Row,
    pub cells: Vec<Line>,
}

pub enum Block<'a> {
    Title(&'a str),
    /// A link to each heading.
    Contents,
    Heading(&'a str),
    Paragraph(Line),
    List(Vec<Line>),
    /// The columns after the first `words` hold numbers.
    Table {
        columns: Vec<String>,
        words: usize,
        rows: Vec<TableRow<'a>>,
    },
}

impl Block<'_> {
    pub fn is_empty(&self) -> bool {
        match self {
            Block::Paragraph(line) => line.is_empty(),
            Block::List(items) => items.is_empty(),
            _ => false,
        }
    }
}

pub fn headings<'a>(blocks: &[Block<'a>]) -> impl Iterator<Item = &'a str> {
    blocks
        .iter()
        .filter_map(|block| if let Block::Heading(text) = block { Some(*text) } else { None })
}

/// Text in which a pair of backticks marks code.
pub fn prose(text: &str) -> Line {
    let mut line = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('`')
        && let Some((code, after)) = after.split_once('`')
        && !code.is_empty()
    {
        line.extend([before.into(), Inline::Code(code.into())]);
        rest = after;
    }
    line.extend((!rest.is_empty()).then(|| rest.into()));
    line
}
