//! SARIF 2.1.0, for code-scanning tools: one document for a whole batch.

use itertools::Itertools;
use serde_json::{Value, json};

use super::text::verdict_words;
use crate::check::{Finding, Report, Verdict};
use crate::program::{Error, FindingKind, Program, SourceFile, Span};

const UNMET: &str = "expectation";
const INCOMPLETE: &str = "incomplete";

/// The results of the files that have been added so far.
#[derive(Clone, Debug, Default)]
pub struct Sarif {
    results: Vec<Value>,
    errors: Vec<Value>,
}

impl Sarif {
    /// Adds the findings of a file, an unmet expectation, and a search that was cut short.
    pub fn add(&mut self, program: &Program, report: &Report) {
        for finding in &report.findings {
            let fails = finding.is_fault && report.verdict == Verdict::Failed;
            self.results.push(result(program, finding, if fails { "error" } else { "note" }));
        }
        for finding in &report.waived {
            let mut waived = result(program, finding, "note");
            waived["suppressions"] = json!([{"kind": "inSource"}]);
            self.results.push(waived);
        }
        let unmet = report.expectations.iter().any(|&(_, met)| met == Some(false));
        let (rule, level) = match report.verdict {
            Verdict::Failed if unmet => (UNMET, "error"),
            Verdict::Incomplete => (INCOMPLETE, "warning"),
            _ => return,
        };
        self.results.push(json!({
            "ruleId": rule,
            "level": level,
            "message": {"text": verdict_words(program, report)},
            "locations": [location(&program.sources, Span::default())],
        }));
    }

    /// Adds a file that cannot be checked.
    pub fn add_error(&mut self, error: &Error, sources: &[SourceFile]) {
        let place =
            (!sources.is_empty()).then(|| location(sources, error.span.unwrap_or_default()));
        self.errors.push(json!({
            "level": "error",
            "message": {"text": error.message},
            "locations": place.as_slice(),
        }));
    }

    /// The document.
    pub fn finish(self) -> String {
        let kinds = FindingKind::ALL.map(|kind| (kind.name(), summary(kind)));
        let rules = kinds.into_iter().chain([
            (UNMET, "A test does not meet its `expect` line"),
            (INCOMPLETE, "The search was cut short, so findings may be missing"),
        ]);
        let rules = rules.map(|(id, text)| json!({"id": id, "shortDescription": {"text": text}}));
        let version = env!("CARGO_PKG_VERSION");
        let document = json!({
            "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
            "version": "2.1.0",
            "runs": [{
                "tool": {
                    "driver": {"name": "warpfence", "version": version, "rules": rules.collect_vec()}
                },
                "columnKind": "unicodeCodePoints",
                "invocations": [{
                    "executionSuccessful": self.errors.is_empty(),
                    "toolExecutionNotifications": self.errors,
                }],
                "results": self.results,
            }],
        });
        format!("{document:#}\n")
    }
}

fn summary(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::Race => "Two accesses conflict, and nothing orders them",
        FindingKind::Assertion => "An assertion can fail",
        FindingKind::Hang => "A thread can wait for ever",
        FindingKind::Condition => "A claim about the final state can fail",
        FindingKind::Uninitialized => "Shared memory is read before it is written",
        FindingKind::OutOfBounds => "An access lies outside every variable",
        FindingKind::Undefined => "The ISA leaves this behaviour undefined",
    }
}

fn result(program: &Program, finding: &Finding, level: &str) -> Value {
    let labelled = |span, text: &str| {
        let mut place = location(&program.sources, span);
        place["message"] = json!({"text": text});
        place
    };
    let places =
        finding.marks.iter().map(|mark| labelled(mark.origin.in_user_file(), &mark.label(program)));
    let places = places.collect_vec();
    let inlined = finding.marks.iter().filter(|mark| !mark.origin.callers.is_empty());
    let stacks = inlined.map(|mark| {
        let frames =
            mark.origin.frames().map(|s| json!({"location": location(&program.sources, s)}));
        json!({"message": {"text": mark.label(program)}, "frames": frames.collect_vec()})
    });
    let grade = finding.grade.map(|grade| grade.describe());
    let parts = [Some(finding.message.as_str()), finding.cause.as_deref(), grade];
    let (main, related) = places.split_at(places.len().min(1));
    json!({
        "ruleId": finding.kind.name(),
        "level": level,
        "message": {"text": parts.into_iter().flatten().join("\n")},
        "locations": main,
        "relatedLocations": related.iter().unique().collect_vec(),
        "stacks": stacks.unique().collect_vec(),
    })
}

fn location(sources: &[SourceFile], span: Span) -> Value {
    let path = sources.get(span.file as usize).map_or("", |source| &source.path);
    let mut place = json!({"artifactLocation": {"uri": uri(path)}});
    if span.line > 0 {
        place["region"] = json!({"startLine": span.line, "startColumn": span.column.max(1)});
        if span.length > 0 {
            place["region"]["endColumn"] = json!(span.column.max(1) + span.length);
        }
    }
    json!({"physicalLocation": place})
}

fn uri(path: &str) -> String {
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let escaped = path.bytes().map(|byte| match byte {
        b'/' | b'.' | b'-' | b'_' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    });
    format!("{scheme}{}", escaped.format(""))
}
