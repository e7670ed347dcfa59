//! The page as GitHub's Markdown.

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::document::{Block, Inline, Line, headings};

const PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'+');

/// Text that no reader takes for markup, on one line.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut only_digits = true;
    for (at, c) in text.char_indices() {
        let marks = match c {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '&' | '|' | '#' | '~' | '$' | '@' => {
                true
            }
            '-' | '+' | '=' => at == 0,
            '.' | ')' => only_digits && at > 0 || text[..at].ends_with("www"),
            ':' => text[at..].starts_with("://"),
            '!' => at + 1 == text.len(),
            _ => false,
        };
        only_digits &= c.is_ascii_digit();
        escaped.extend(marks.then_some('\\'));
        escaped.push(if c.is_control() { ' ' } else { c });
    }
    escaped
}

fn line(inlines: &Line) -> String {
    let inline = |inline: &Inline| match inline {
        Inline::Text(text) => escape(text),
        // Between backticks nothing can be escaped, and a bar would end a cell.
        Inline::Code(code) if code.contains(|c: char| matches!(c, '`' | '|') || c.is_control()) => {
            format!("<code>{}</code>", escape(code))
        }
        Inline::Code(code) => format!("`{code}`"),
        Inline::Strong(text, _) => format!("**{}**", escape(text)),
        Inline::Emphasis(inner) => format!("**{}**", line(inner)),
        Inline::Test { name, path } => {
            format!("[{}]({})", escape(name), utf8_percent_encode(path, PATH))
        }
        Inline::Break => "<br>".into(),
    };
    inlines.iter().map(inline).collect()
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|&c| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_'));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

pub fn render(blocks: &[Block]) -> String {
    let block = |block: &Block| match block {
        Block::Title(text) => format!("# {}\n", escape(text)),
        Block::Contents => {
            let link = |heading| format!("[{}](#{})", escape(heading), anchor(heading));
            format!("{}\n", headings(blocks).map(link).join(" · "))
        }
        Block::Heading(text) => format!("## {}\n", escape(text)),
        Block::Paragraph(text) => format!("{}\n", line(text)),
        Block::List(items) => items.iter().map(|item| format!("- {}\n", line(item))).collect(),
        Block::Table { columns, words, rows } => {
            let heads = columns.iter().map(|column| escape(column)).join(" | ");
            let rule =
                (0..columns.len()).map(|at| if at < *words { "---" } else { "--:" }).join(" | ");
            let rows = rows.iter().map(|row| row.cells.iter().map(line).join(" | "));
            [heads, rule].into_iter().chain(rows).map(|cells| format!("| {cells} |\n")).collect()
        }
    };
    blocks.iter().map(block).join("\n")
}
