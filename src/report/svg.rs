//! Draws a diagram as SVG.
//!
//! Nothing can overlap. Every box has a row of its own, so an arrow leaves it sideways through empty
//! space; it then runs along a track of its own between two columns. Its label stands in the box
//! that it leaves, so the picture needs no legend.

use std::fmt::Write;

use itertools::Itertools;
use textwrap::core::display_width;

use super::snippet::printable;
use crate::check::{Arrow, ArrowKind, Diagram, Explanation, Node, NodeKind};

/// The width of a character of the monospace font, rounded up.
const CHARACTER: f32 = 7.3;
const LINE: f32 = 16.0;
const PAD: f32 = 8.0;
const TRACK: f32 = 12.0;
/// Text in a box wraps at this many characters.
pub(super) const BOX_CHARACTERS: usize = 40;
/// The longest word that is kept whole.
const CODE_WORD: usize = 60;
const INK: &str = "#1f2328";
const FAINT: &str = "#59636e";
const RED: &str = "#cf222e";

/// The text as XML and HTML must have it, in an element or an attribute.
pub fn escape(text: &str) -> String {
    let text = printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

pub(super) fn colour(kind: ArrowKind) -> &'static str {
    match kind {
        ArrowKind::Before | ArrowKind::Feeds => FAINT,
        ArrowKind::ReadsFrom => "#0969da",
        ArrowKind::Synchronizes => "#1a7f37",
        ArrowKind::Overwritten => "#8250df",
        ArrowKind::Misses | ArrowKind::Race | ArrowKind::Unordered => RED,
    }
}

/// One line of text, with its colour and whether it is bold.
struct Line(String, &'static str, bool);

fn wrapped(text: &str, characters: usize, fill: &'static str, bold: bool) -> Vec<Line> {
    wrap(text, characters).map(|line| Line(line, fill, bold)).collect()
}

/// Breaks text at spaces, and inside a word only if that is far too long for a line.
pub(super) fn wrap(text: &str, characters: usize) -> impl Iterator<Item = String> {
    let overlong = text.split(' ').any(|word| word.len() > CODE_WORD);
    let lines = textwrap::wrap(text, textwrap::Options::new(characters).break_words(overlong));
    lines.into_iter().filter(|line| !line.is_empty()).map(String::from)
}

fn lines_of(node: &Node) -> Vec<Line> {
    let ink = if node.kind == NodeKind::Event { INK } else { RED };
    let parts = [
        wrapped(&node.text, BOX_CHARACTERS, ink, true),
        wrapped(&node.source, BOX_CHARACTERS, FAINT, false),
        wrapped(node.flaw.unwrap_or_default(), BOX_CHARACTERS, RED, true),
    ];
    parts.into_iter().flatten().collect()
}

fn width_of(text: &str) -> f32 {
    display_width(text) as f32 * CHARACTER
}

/// The gutter that an arrow runs in; gutter `i` is to the left of column `i`.
fn gutter_of(diagram: &Diagram, arrow: &Arrow) -> usize {
    let (from, to) = (diagram.nodes[arrow.from].column, diagram.nodes[arrow.to].column);
    if from < to || (from, to) == (0, 0) { to } else { to + 1 }
}

/// Where everything stands.
struct Layout {
    /// The left edge and width of each column's boxes.
    columns: Vec<(f32, f32)>,
    /// The top of each box, its height, and the height of the part above its arrows' labels.
    rows: Vec<(f32, f32, f32)>,
    /// The x of each arrow's track.
    tracks: Vec<f32>,
    width: f32,
    height: f32,
}

impl Layout {
    fn new(diagram: &Diagram) -> Self {
        let mut widths = diagram.columns.iter().map(|it| width_of(&it.heading)).collect_vec();
        let (mut rows, mut y) = (Vec::new(), LINE + 2.0 * PAD);
        for (row, node) in diagram.nodes.iter().enumerate() {
            let lines = lines_of(node);
            let labels =
                diagram.arrows.iter().filter(|it| it.from == row).map(|it| it.kind.label());
            let texts = lines.iter().map(|line| line.0.as_str()).chain(labels.clone());
            widths[node.column] = texts.map(width_of).fold(widths[node.column], f32::max);
            let incoming = diagram.arrows.iter().filter(|arrow| arrow.to == row).count();
            let body = (lines.len() as f32 * LINE).max(incoming as f32 * TRACK);
            let height = body + labels.count() as f32 * LINE + PAD;
            rows.push((y, height, body));
            y += height + PAD;
        }
        let (mut columns, mut x) = (Vec::new(), 0.0);
        let mut tracks = vec![0.0; diagram.arrows.len()];
        for gutter in 0..=widths.len() {
            x += 2.0 * PAD;
            let inside = diagram.arrows.iter().positions(|it| gutter_of(diagram, it) == gutter);
            for index in inside {
                tracks[index] = x + TRACK / 2.0;
                x += TRACK;
            }
            x += 2.0 * PAD;
            if let Some(width) = widths.get(gutter).map(|text| (text + 2.0 * PAD).ceil()) {
                columns.push((x, width));
                x += width;
            }
        }
        Layout { columns, rows, tracks, width: x, height: y }
    }
}

/// Writing to a `String` cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{ let _ = writeln!($out, $($format)*); }};
}

fn text(out: &mut String, (x, y): (f32, f32), anchor: &str, Line(text, fill, bold): &Line) {
    let weight = if *bold { r#" font-weight="bold""# } else { "" };
    let (y, text) = (y + LINE * 0.75, escape(text));
    put!(
        out,
        r#"<text x="{x}" y="{y}" fill="{fill}" text-anchor="{anchor}"{weight}>{text}</text>"#
    );
}

fn draw_boxes(out: &mut String, diagram: &Diagram, layout: &Layout) {
    for (column, &(x, width)) in diagram.columns.iter().zip(&layout.columns) {
        let (left, band, height) = (x - PAD / 2.0, width + PAD, layout.height);
        put!(out, r##"<rect x="{left}" width="{band}" height="{height}" rx="6" fill="#f1f3f5"/>"##);
        text(out, (x + width / 2.0, PAD), "middle", &Line(column.heading.clone(), INK, true));
    }
    for (node, &(y, height, _)) in diagram.nodes.iter().zip(&layout.rows) {
        let (x, width) = layout.columns[node.column];
        let style = match node.kind {
            NodeKind::Absent => format!(r#"fill="none" stroke="{RED}" stroke-dasharray="5 3""#),
            NodeKind::Ending => format!(r##"fill="#ffebe9" stroke="{RED}""##),
            NodeKind::Event if node.flaw.is_some() => format!(r#"fill="white" stroke="{RED}""#),
            NodeKind::Event => r##"fill="white" stroke="#afb8c1""##.into(),
        };
        put!(out, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" rx="4" {style}/>"#);
        for (index, line) in lines_of(node).iter().enumerate() {
            text(out, (x + PAD, y + PAD / 2.0 + index as f32 * LINE), "start", line);
        }
    }
}

fn draw_arrow(out: &mut String, diagram: &Diagram, layout: &Layout, index: usize) {
    let (arrow, track) = (&diagram.arrows[index], layout.tracks[index]);
    // The edge of a box that faces the track, and the direction from it to the track.
    let edge = |row: usize| {
        let (x, width) = layout.columns[diagram.nodes[row].column];
        if track < x { (x, -1.0) } else { (x + width, 1.0) }
    };
    let (earlier, all) = (&diagram.arrows[..index], &diagram.arrows);
    let (top, _, body) = layout.rows[arrow.from];
    let label_line = earlier.iter().filter(|it| it.from == arrow.from).count() as f32;
    let y1 = top + PAD / 2.0 + body + (label_line + 0.5) * LINE;
    let (top, _, body) = layout.rows[arrow.to];
    let incoming = |arrows: &[Arrow]| arrows.iter().filter(|it| it.to == arrow.to).count() as f32;
    let y2 = (top + PAD / 2.0 + body * (incoming(earlier) + 0.5) / incoming(all)).round();
    let ((x1, outwards), (x2, away)) = (edge(arrow.from), edge(arrow.to));
    let colour = colour(arrow.kind);
    let anchor = if outwards < 0.0 { "start" } else { "end" };
    let label = Line(arrow.kind.label().into(), colour, false);
    text(out, (x1 - outwards * PAD, y1 - LINE / 2.0), anchor, &label);
    let base = x2 + away * PAD;
    put!(out, r#"<g fill="{colour}"><circle cx="{x1}" cy="{y1}" r="3"/>"#);
    put!(out, r#"<path d="M{x2} {y2}L{base} {}v8z"/></g>"#, y2 - 4.0);
    let stroke = format!(r#"fill="none" stroke="{colour}" stroke-width="1.5""#);
    put!(out, r#"<path d="M{x1} {y1}H{track}V{y2}H{base}" {stroke} stroke-linejoin="round"/>"#);
}

/// The diagram alone, as an element that a page can hold any number of.
pub fn svg(diagram: &Diagram) -> String {
    draw(diagram, "", &[])
}

/// The diagram under its title and over its steps.
pub(super) fn figure(explanation: &Explanation) -> String {
    let caption = explanation.steps.iter().chain(&explanation.machine).collect_vec();
    draw(&explanation.diagram, &explanation.title, &caption)
}

fn draw(diagram: &Diagram, title: &str, caption: &[&String]) -> String {
    const MARGIN: f32 = 12.0;
    const LEAST_CHARACTERS: f32 = 84.0;
    let layout = Layout::new(diagram);
    let width = layout.width.max(if title.is_empty() { 0.0 } else { LEAST_CHARACTERS * CHARACTER });
    let characters = ((width - 2.0 * MARGIN) / CHARACTER) as usize;
    let (mut body, mut y) = (String::new(), MARGIN);
    let paragraph = |body: &mut String, y: &mut f32, lines: Vec<Line>| {
        for line in &lines {
            text(body, (MARGIN, *y), "start", line);
            *y += LINE;
        }
        *y += if lines.is_empty() { 0.0 } else { PAD };
    };
    paragraph(&mut body, &mut y, wrapped(title, characters, INK, true));
    if !diagram.nodes.is_empty() {
        put!(body, r#"<g transform="translate({} {y})">"#, ((width - layout.width) / 2.0).round());
        draw_boxes(&mut body, diagram, &layout);
        (0..diagram.arrows.len()).for_each(|index| draw_arrow(&mut body, diagram, &layout, index));
        put!(body, "</g>");
        y += layout.height + MARGIN;
    }
    let omitted = super::explanation::omitted(diagram).unwrap_or_default();
    paragraph(&mut body, &mut y, wrapped(&omitted, characters, FAINT, false));
    for step in caption {
        paragraph(&mut body, &mut y, wrapped(step, characters, INK, false));
    }
    let (width, height) = (width.ceil(), y.ceil());
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-size=\"12\" \
         font-family=\"ui-monospace, Menlo, Consolas, monospace\" role=\"img\">\n\
         <rect width=\"{width}\" height=\"{height}\" fill=\"white\"/>\n{body}</svg>\n"
    )
}
