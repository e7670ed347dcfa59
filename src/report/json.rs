//! JSON: one object a line, one line a test.

use std::io::{self, Write};

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::rows::for_each_row;
use super::text::launch_words;
use crate::check::{Finding, Note, Report, Timed};
use crate::machine::Reached;
use crate::program::{Error, Observed, Program, SourceFile, Span, Warps};
use crate::search::Outcomes;

/// The line for a file that cannot be checked.
pub fn error(
    out: &mut impl Write,
    file: &str,
    error: &Error,
    sources: &[SourceFile],
) -> io::Result<()> {
    let place = error.span.map(|span| format!("{}: ", span.locate(sources)));
    let message = place.unwrap_or_default() + &error.message;
    writeln!(out, r#"{{"file":{},"error":{}}}"#, json!(file), json!(message))
}

/// All of a report but its outcomes.
#[derive(Serialize)]
struct Head<'a> {
    file: &'a str,
    name: &'a str,
    verdict: &'static str,
    complete: bool,
    condition: Option<ConditionField<'a>>,
    findings: Vec<FindingField<'a>>,
    waived: Vec<FindingField<'a>>,
    expectations: Vec<Value>,
    covered: Covered,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    outcomes_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    incomplete: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<Value>,
}

#[derive(Serialize)]
struct ConditionField<'a> {
    quantifier: &'static str,
    holds: Option<bool>,
    formula: &'a str,
}

#[derive(Serialize)]
struct Covered {
    model: &'static str,
    warps: &'static str,
    threads: usize,
    launches: Vec<String>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct FindingField<'a> {
    kind: &'static str,
    message: &'a str,
    cause: Option<&'a str>,
    missing: Vec<&'static str>,
    grade: Option<&'static str>,
    locations: Vec<Location<'a>>,
}

#[derive(Serialize)]
struct Location<'a> {
    #[serde(flatten)]
    frame: Frame<'a>,
    thread: Option<String>,
    label: String,
    /// Innermost first.
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    file: Option<&'a str>,
    line: u32,
    column: u32,
}

impl<'a> FindingField<'a> {
    fn new(program: &'a Program, finding: &'a Finding) -> Self {
        let frame = |Span { file, line, column, .. }| {
            let file = program.sources.get(file as usize).map(|source| source.path.as_str());
            Frame { file, line, column }
        };
        let locations = finding.marks.iter().map(|mark| Location {
            frame: frame(mark.origin.in_user_file()),
            thread: mark.thread.map(|thread| program.thread_name(thread)),
            label: mark.label(program),
            frames: mark.origin.frames().map(frame).collect(),
        });
        FindingField {
            kind: finding.kind.name(),
            message: &finding.message,
            cause: finding.cause.as_deref(),
            missing: finding.missing.iter().map(|missing| missing.name()).collect(),
            grade: finding.grade.map(|grade| grade.name()),
            locations: locations.collect(),
        }
    }
}

/// The line for a file that was checked.
pub fn check(
    out: &mut impl Write,
    file: &str,
    program: &Program,
    report: &Report,
) -> io::Result<()> {
    let kernels = program.launches.iter().filter(|launch| !launch.kernel.is_empty());
    let expectations = report.expectations.iter();
    let head = Head {
        file,
        name: &program.name,
        verdict: report.verdict.name(),
        complete: report.is_complete(),
        condition: program.condition.as_ref().map(|condition| ConditionField {
            quantifier: condition.quantifier.name(),
            holds: report.holds,
            formula: &condition.text,
        }),
        findings: report.findings.iter().map(|it| FindingField::new(program, it)).collect(),
        waived: report.waived.iter().map(|it| FindingField::new(program, it)).collect(),
        expectations: expectations
            .map(|(it, met)| json!({"word": it.name(), "met": met}))
            .collect(),
        covered: Covered {
            model: report.model.name(),
            warps: if report.warps == Warps::Lockstep { "lockstep" } else { "independent" },
            threads: program.threads.len(),
            launches: kernels.map(launch_words).collect(),
            notes: report.notes.iter().map(|note| note.describe()).collect(),
        },
        outcomes_truncated: report.notes.contains(&Note::OutcomesTruncated),
        incomplete: report.gap.as_ref().map(|gap| {
            let smaller = report.smaller_launch.iter().flatten().map(launch_words).collect_vec();
            json!({"reason": gap.describe(program), "smaller_launch": smaller})
        }),
        machine: report.timed.as_ref().map(|timed| {
            let lack = timed.lack.as_ref().map(ToString::to_string);
            let mut machine = json!({"gpu": timed.gpu, "measured": timed.measured, "lack": lack});
            if let Some(schedule) = &timed.added_hang {
                machine["hang"] = json!(schedule.to_string());
            }
            machine
        }),
    };
    let mut head = serde_json::to_vec(&head)?;
    // The object is reopened for the outcomes, which are too many to go through a serialiser.
    head.pop();
    out.write_all(&head)?;
    if let Some(listed) = &report.outcomes {
        outcomes(out, program, listed, report.timed.as_ref())?;
    }
    if let Some(timed) = &report.timed {
        out.write_all(br#","compiler_outcomes":["#)?;
        for (index, reached) in timed.added_by_compiler.iter().enumerate() {
            let values = program.observed.iter().zip(&reached.values);
            let values = values.map(|(column, &value)| member(column, value)).format(",");
            write!(out, r#"{}{{"values":{{{values}"#, if index == 0 { "" } else { "," })?;
            reach(out, reached)?;
        }
        out.write_all(b"]")?;
    }
    out.write_all(b"}\n")
}

/// `"x":1`. JSON has no number for an infinity or a NaN, so those are strings.
fn member(column: &Observed, value: u64) -> String {
    let quote = if column.ty.to_float(value).is_finite() { "" } else { "\"" };
    format!("{}:{quote}{}{quote}", json!(column.name), column.ty.show(value))
}

/// Closes an outcome that the machine reaches.
fn reach(out: &mut impl Write, reached: &Reached) -> io::Result<()> {
    let Reached { cycles, schedule, by_compiler, .. } = reached;
    write!(out, r#"}},"reached":true,"cycles":{cycles},"schedule":"{schedule}","#)?;
    write!(out, r#""by_compiler":{by_compiler}}}"#)
}

fn outcomes(
    out: &mut impl Write,
    program: &Program,
    outcomes: &Outcomes,
    timed: Option<&Timed>,
) -> io::Result<()> {
    let cells = program.observed.iter().enumerate().map(|(index, column)| {
        let comma = if index == 0 { "" } else { "," };
        outcomes.domain(index).iter().map(|&v| format!("{comma}{}", member(column, v))).collect()
    });
    let unreached: &[u8] = match timed {
        None => b"}}",
        Some(timed) if timed.complete => br#"},"reached":false,"cycles":null}"#,
        Some(_) => br#"},"reached":null,"cycles":null}"#,
    };
    out.write_all(br#","outcomes":["#)?;
    for_each_row(out, (outcomes, timed), &cells.collect_vec(), |out, row, values, reached| {
        out.write_all(&br#",{"values":{"#[usize::from(row == 0)..])?;
        out.write_all(values)?;
        match reached {
            Some(reached) => reach(out, reached),
            None => out.write_all(unreached),
        }
    })?;
    out.write_all(b"]")
}
