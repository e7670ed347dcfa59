//! Explanations as text, JSON, SVG, DOT and HTML.

use itertools::Itertools;
use serde_json::json;
use textwrap::core::display_width;

use super::snippet::printable;
use super::svg::{BOX_CHARACTERS, colour, escape, figure, wrap};
use super::text::count;
use crate::check::{Diagram, Explanation, NodeKind};

/// Sentences wrap at this column.
const TEXT_WIDTH: usize = 100;

pub(super) fn omitted(diagram: &Diagram) -> Option<String> {
    (diagram.omitted > 0).then(|| format!("Not shown: {}.", count(diagram.omitted, "other event")))
}

/// The title, the execution with one column for each thread, and the steps.
pub fn text(explanation: &Explanation) -> String {
    let mut paragraphs = vec![printable(&explanation.title).into_owned()];
    if !explanation.diagram.nodes.is_empty() {
        paragraphs.push(columns(&explanation.diagram));
    }
    let wrapping = textwrap::Options::new(TEXT_WIDTH).initial_indent("- ").subsequent_indent("  ");
    for steps in [&explanation.steps, &explanation.machine].into_iter().filter(|it| !it.is_empty())
    {
        paragraphs
            .push(steps.iter().map(|it| textwrap::fill(&printable(it), &wrapping)).join("\n"));
    }
    paragraphs.join("\n\n") + "\n"
}

fn columns(diagram: &Diagram) -> String {
    let is_numbered = |row: &usize| diagram.nodes[*row].kind == NodeKind::Event;
    let number = |row: usize| (0..=row).filter(is_numbered).count();
    let mut lines = Vec::new();
    for (row, node) in diagram.nodes.iter().enumerate() {
        let tag = if is_numbered(&row) { format!("[{}]", number(row)) } else { "!!".into() };
        let arrows = diagram.arrows.iter().filter(|arrow| arrow.from == row);
        let arrows =
            arrows.map(|arrow| format!("-> {} [{}]", arrow.kind.label(), number(arrow.to)));
        let source = wrap(&node.source, BOX_CHARACTERS);
        let details = source.chain(node.flaw.map(|it| format!("!! {it}"))).chain(arrows);
        lines.push((node.column, format!("{tag:<3} {}", node.text)));
        lines.extend(details.map(|detail| (node.column, format!("    {detail}"))));
    }
    let mut widths = diagram.columns.iter().map(|it| display_width(&it.heading)).collect_vec();
    for (column, line) in &lines {
        widths[*column] = widths[*column].max(display_width(line));
    }
    let row = |cell: &dyn Fn(usize) -> String| {
        let cells = widths.iter().enumerate().map(|(column, width)| {
            let text = printable(&cell(column)).into_owned();
            format!("{text}{}", " ".repeat(width.saturating_sub(display_width(&text))))
        });
        format!("  {}", cells.format(" | ")).trim_end().to_owned()
    };
    let head = [row(&|it| diagram.columns[it].heading.clone()), row(&|it| "-".repeat(widths[it]))];
    let body = lines
        .iter()
        .map(|(column, line)| row(&|it| if it == *column { line.clone() } else { String::new() }));
    head.into_iter().chain(body).chain(omitted(diagram).map(|it| format!("  {it}"))).join("\n")
}

/// One line for the file.
pub fn json(file: &str, explanations: &[Explanation]) -> String {
    let items = explanations.iter().map(|Explanation { title, steps, machine, diagram }| {
        let nodes = diagram.nodes.iter().map(|node| {
            let thread = &diagram.columns[node.column].heading;
            let absent = node.kind == NodeKind::Absent;
            json!({"thread": thread, "text": node.text, "source": node.source, "absent": absent})
        });
        let arrows = diagram.arrows.iter();
        let arrows = arrows.map(|it| json!({"from": it.from, "to": it.to, "label": it.kind.label()}));
        let (nodes, arrows) = (nodes.collect_vec(), arrows.collect_vec());
        json!({"title": title, "steps": steps, "machine": machine, "nodes": nodes, "arrows": arrows})
    });
    format!("{}\n", json!({"file": file, "explanations": items.collect_vec()}))
}

/// A picture that stands alone, with the title and the steps.
pub fn svg(explanation: &Explanation) -> String {
    figure(explanation)
}

/// A Graphviz graph, with one cluster for each thread.
pub fn dot(explanation: &Explanation) -> String {
    let quote = |lines: &[&str]| {
        let lines = lines.iter().filter(|line| !line.is_empty()).map(|line| {
            printable(line).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
        });
        format!("\"{}\"", lines.format("\\n"))
    };
    let Diagram { columns, nodes, arrows, .. } = &explanation.diagram;
    let mut lines = vec![
        format!("label={}; labelloc=t; fontname=monospace;", quote(&[&explanation.title])),
        "node [shape=box, fontname=monospace]; edge [fontname=monospace];".into(),
    ];
    for (index, column) in columns.iter().enumerate() {
        lines.push(format!("subgraph cluster_{index} {{"));
        lines.push(format!("  label={};", quote(&[&column.heading])));
        let rows = nodes.iter().positions(|node| node.column == index).collect_vec();
        lines.extend(rows.iter().map(|&row| {
            let node = &nodes[row];
            let style = match node.kind {
                NodeKind::Event if node.flaw.is_none() => "",
                NodeKind::Absent => ", color=red, style=dashed",
                _ => ", color=red",
            };
            let label = quote(&[&node.text, &node.source, node.flaw.unwrap_or_default()]);
            format!("  n{row} [label={label}{style}];")
        }));
        lines.extend(
            rows.iter().tuple_windows().map(|(a, b)| format!("  n{a} -> n{b} [color=gray];")),
        );
        lines.push("}".into());
    }
    lines.extend(arrows.iter().map(|arrow| {
        let (label, colour) = (arrow.kind.label(), colour(arrow.kind));
        let style = format!(r#"color="{colour}", fontcolor="{colour}", constraint=false"#);
        format!(r#"n{} -> n{} [label="{label}", {style}];"#, arrow.from, arrow.to)
    }));
    format!("digraph {{\n  {}\n}}\n", lines.join("\n  "))
}

/// One self-contained page.
pub fn html(file: &str, explanations: &[Explanation]) -> String {
    let list = |tag: &str, items: &[String]| {
        let items = items.iter().map(|item| format!("<li>{}</li>\n", with_code(item)));
        format!("<{tag}>\n{}</{tag}>\n", items.format(""))
    };
    let sections = explanations.iter().map(|Explanation { title, steps, machine, diagram }| {
        let picture = if diagram.nodes.is_empty() { String::new() } else { super::svg(diagram) };
        let (steps, machine) = (list("ol", steps), list("ul", machine));
        format!("<h2>{}</h2>\n<div>{picture}</div>\n{steps}{machine}", with_code(title))
    });
    let file = escape(file);
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>{file}</title>\n\
         <style>body{{font:16px/1.5 system-ui,sans-serif;max-width:72rem;margin:2rem auto;\
         padding:0 1rem}}h2{{font-size:1.15rem}}div{{overflow-x:auto}}</style>\n\
         <h1>{file}</h1>\n{}</html>\n",
        sections.format("")
    )
}

/// Escapes a sentence, and sets what it has in backquotes as code.
fn with_code(sentence: &str) -> String {
    let parts = sentence.split('`').map(escape).zip([false, true].into_iter().cycle());
    parts.map(|(part, code)| if code { format!("<code>{part}</code>") } else { part }).collect()
}
