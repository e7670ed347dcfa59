//! Messages that point at lines of source.

use std::borrow::Cow;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use anstyle::Style;
use itertools::Itertools;

use crate::program::{Error, SourceFile, Span};

/// Whether text carries terminal colours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Paint {
    /// No escape codes.
    #[default]
    Plain,
    /// ANSI colours.
    Colour,
}

impl Paint {
    /// The style, or none if the text is plain. Show it as `{style}text{style:#}`.
    pub fn style(self, style: Style) -> Style {
        if self == Paint::Colour { style } else { Style::new() }
    }

    pub(super) fn render(self, group: Group) -> String {
        let renderer = if self == Paint::Colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }
}

/// The text without the control characters that a terminal would obey.
pub(super) fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(char::is_control) {
        text.replace(char::is_control, "\u{fffd}").into()
    } else {
        text.into()
    }
}

/// An error, with the line that it points at.
pub fn error(error: &Error, sources: &[SourceFile], paint: Paint) -> String {
    let group = Group::with_title(Level::ERROR.primary_title(&error.message));
    paint.render(match (error.span, sources.first()) {
        (Some(span), _) => group.elements(excerpts(sources, &[(span, "")])),
        (None, Some(source)) => group.element(Origin::path(&source.path)),
        (None, None) => group,
    })
}

/// The labelled lines, file by file. The first label is the main one.
pub(super) fn excerpts<'a>(
    sources: &'a [SourceFile],
    labels: &[(Span, &'a str)],
) -> Vec<Element<'a>> {
    let mut elements = Vec::new();
    for file in labels.iter().map(|(span, _)| span.file).unique() {
        let Some(source) = sources.get(file as usize) else { continue };
        let text = source.text.trim_start_matches('\u{feff}');
        let mut found = Vec::new();
        for (index, &(span, label)) in labels.iter().enumerate().filter(|l| l.1.0.file == file) {
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let label = Some(label).filter(|label| !label.is_empty());
            if let Some(bytes) = span.bytes_in(text) {
                found.push((span.line, bytes, kind, label));
                continue;
            }
            let origin = Origin::path(&source.path);
            let origin = if span.line > 0 { origin.line(span.line as usize) } else { origin };
            elements.push(origin.into());
            elements.extend(label.map(|label| Level::NOTE.no_name().message(label).into()));
        }
        // The renderer indexes all the text that it is given, so it gets only the lines in question.
        let Some((first, last)) = found.iter().minmax_by_key(|it| it.0).into_option() else {
            continue;
        };
        let start = text[..first.1.start].rfind('\n').map_or(0, |newline| newline + 1);
        let end = text[last.1.end..].find('\n').map_or(text.len(), |rest| last.1.end + rest + 1);
        let snippet = Snippet::source(&text[start..end]).line_start(first.0 as usize);
        let annotations = found.into_iter().map(|(_, bytes, kind, label)| {
            kind.span(bytes.start - start..bytes.end - start).label(label)
        });
        elements.push(snippet.path(&source.path).annotations(annotations).into());
    }
    elements
}
