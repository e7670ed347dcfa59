//! The page as one HTML file that loads nothing and runs nothing.

use itertools::Itertools;

use super::TITLE;
use super::document::{Block, Inline, Line, TableRow, Tone, headings, prose};
use crate::check::Explanation;
use crate::report::{escape, svg};

/// The identifier of a test's row.
fn id(path: &str) -> String {
    format!("test-{:016x}", xxhash_rust::xxh3::xxh3_64(path.as_bytes()))
}

fn line(inlines: &Line) -> String {
    let inline = |inline: &Inline| match inline {
        Inline::Text(text) => escape(text),
        Inline::Code(code) => format!("<code>{}</code>", escape(code)),
        Inline::Strong(text, tone) => {
            let class = match tone {
                Tone::Plain => "plain",
                Tone::Good => "good",
                Tone::Weak => "weak",
                Tone::Bad => "bad",
            };
            format!("<strong class=\"{class}\">{}</strong>", escape(text))
        }
        Inline::Emphasis(inner) => format!("<strong>{}</strong>", line(inner)),
        Inline::Test { name, path } => format!("<a href=\"#{}\">{}</a>", id(path), escape(name)),
        Inline::Break => "<br>".into(),
    };
    inlines.iter().map(inline).collect()
}

fn cells(tag: &str, words: usize, contents: impl Iterator<Item = String>) -> String {
    let class = |column| if column < words { "" } else { " class=\"number\"" };
    contents.enumerate().map(|(at, cell)| format!("<{tag}{}>{cell}</{tag}>", class(at))).collect()
}

fn table_row(TableRow { test, cells: contents }: &TableRow, words: usize) -> String {
    let figure = |Explanation { title, steps, machine, diagram }: &Explanation| {
        let steps = steps.iter().chain(machine).map(|step| line(&prose(step))).join("<br>");
        let (title, picture) = (line(&prose(title)), svg(diagram));
        format!("<figure><figcaption>{title}</figcaption>{picture}<p>{steps}</p></figure>")
    };
    format!(
        "<tbody id=\"{}\"><tr>{}</tr>\n<tr><td colspan=\"{}\"><details><summary>{}</summary>\
         <div><pre>{}</pre>{}</div></details></td></tr></tbody>\n",
        id(&test.path),
        cells("td", words, contents.iter().map(line)),
        contents.len(),
        if test.pictures.is_empty() { "Source" } else { "Source and picture" },
        test.source.lines().map(escape).join("\n"),
        test.pictures.iter().map(figure).join(""),
    )
}

pub fn render(blocks: &[Block]) -> String {
    let mut topics = 0..;
    let block = |block: &Block| match block {
        Block::Title(text) => format!("<h1>{}</h1>", escape(text)),
        Block::Contents => {
            let link = |(at, heading)| format!("<a href=\"#topic-{at}\">{}</a>", escape(heading));
            format!("<nav>{}</nav>", headings(blocks).enumerate().map(link).join(" "))
        }
        Block::Heading(text) => {
            format!("<h2 id=\"topic-{}\">{}</h2>", topics.next().unwrap_or(0), escape(text))
        }
        Block::Paragraph(text) => format!("<p>{}</p>", line(text)),
        Block::List(items) => {
            let mut items = items.iter().map(|item| format!("<li>{}</li>", line(item)));
            format!("<ul>\n{}\n</ul>", items.join("\n"))
        }
        Block::Table { columns, words, rows } => format!(
            "<div class=\"table\"><table>\n<thead><tr>{}</tr></thead>\n{}</table></div>",
            cells("th", *words, columns.iter().map(|column| escape(column))),
            rows.iter().map(|row| table_row(row, *words)).join(""),
        ),
    };
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" \
         content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <title>{TITLE}</title>\n<style>\n{}</style>\n</head>\n<body>\n{}\n</body>\n</html>\n",
        include_str!("page.css"),
        blocks.iter().map(block).join("\n"),
    )
}
