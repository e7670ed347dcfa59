//! A report of `check`, for a person.

use std::io::{self, Write};

use annotate_snippets::{Group, Level};
use anstyle::{AnsiColor, Style};
use itertools::Itertools;

use super::Paint;
use super::snippet::{excerpts, printable};
use super::table::{cost_words, table};
use crate::check::{Finding, Gap, Report, Verdict};
use crate::program::{Expectation, FindingKind, Launch, Program, Quantifier, Warps};

/// The outcomes, the findings, the condition and what was covered, with the verdict last.
pub fn check(
    out: &mut impl Write,
    file: &str,
    program: &Program,
    report: &Report,
    paint: Paint,
) -> io::Result<()> {
    let bold = paint.style(Style::new().bold());
    write!(out, "{bold}{}{bold:#}", printable(file))?;
    match program.description.split_inclusive(". ").next() {
        Some(first_sentence) => writeln!(out, ": {}", printable(first_sentence.trim_end()))?,
        None => writeln!(out)?,
    }
    let listed =
        report.outcomes.as_ref().filter(|it| !it.is_empty() && !program.observed.is_empty());
    if let Some(outcomes) = listed {
        writeln!(out)?;
        table(out, program, report, outcomes)?;
    }
    for found in &report.findings {
        writeln!(out, "\n{}", finding(program, report, found, paint))?;
    }
    writeln!(out)?;
    for (label, text) in remarks(program, report) {
        writeln!(out, "{label:>9}: {}", printable(&text))?;
    }
    let style = verdict_style(report.verdict, paint);
    writeln!(out, "{:>9}: {style}{}{style:#}", "verdict", verdict_words(program, report))
}

/// The file and its verdict, on one line.
pub fn brief(file: &str, program: &Program, report: &Report, paint: Paint) -> String {
    let style = verdict_style(report.verdict, paint);
    let asks = program.condition.as_ref().is_some_and(|it| it.quantifier == Quantifier::Exists);
    let answer = match report.holds.filter(|_| asks && report.expectations.is_empty()) {
        Some(true) => "; the outcome is allowed",
        Some(false) => "; the outcome is forbidden",
        None => "",
    };
    format!("{}: {style}{}{style:#}{answer}", printable(file), verdict_words(program, report))
}

fn verdict_style(verdict: Verdict, paint: Paint) -> Style {
    let colour = match verdict {
        Verdict::Passed => AnsiColor::Green,
        Verdict::Failed => AnsiColor::Red,
        Verdict::Incomplete => AnsiColor::Yellow,
    };
    paint.style(colour.on_default().bold())
}

/// `1 race`, `2 races`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn tally(findings: &[Finding]) -> String {
    let noun = |kind| match kind {
        FindingKind::Assertion => "failed assertion",
        FindingKind::Condition => "broken claim",
        FindingKind::Uninitialized => "uninitialized read",
        FindingKind::OutOfBounds => "out-of-bounds reference",
        FindingKind::Undefined => "undefined operation",
        FindingKind::Race | FindingKind::Hang => kind.name(),
    };
    let kinds = findings.iter().map(|finding| finding.kind).sorted().dedup_with_count();
    kinds.map(|(number, kind)| count(number, noun(kind))).join(", ")
}

/// The verdict. Only a complete search with no fault is "ok".
pub(super) fn verdict_words(program: &Program, report: &Report) -> String {
    let words = |wanted| {
        let chosen = report.expectations.iter().filter(|&&(_, met)| met == Some(wanted));
        chosen.map(|(word, _)| word.name()).join(" ")
    };
    let faults = report.findings.iter().any(|finding| finding.is_fault);
    let found = tally(&report.findings);
    let expected = report.expectations.iter().any(|&(word, _)| word != Expectation::Ok);
    let mut text = match report.verdict {
        Verdict::Incomplete => {
            let why = report.gap.as_ref().map(|gap| gap.describe(program)).unwrap_or_default();
            format!("INCOMPLETE: {why}")
        }
        Verdict::Failed => match words(false) {
            unmet if unmet.is_empty() => format!("FAILED: {found}"),
            unmet if found.is_empty() => format!("FAILED: `expect {unmet}` is not met"),
            unmet => format!("FAILED: `expect {unmet}` is not met; {found}"),
        },
        Verdict::Passed if faults || !report.is_complete() => {
            format!("as expected ({})", words(true))
        }
        Verdict::Passed if expected => format!("ok, as expected ({})", words(true)),
        Verdict::Passed => "ok".into(),
    };
    let foreseen = |it: &Finding| program.expectations.contains(&Expectation::Finding(it.kind));
    if report.verdict == Verdict::Passed && !report.findings.iter().all(foreseen) {
        text += &format!(", with {found}");
    }
    if !report.waived.is_empty() {
        text += &format!("; {} waived", tally(&report.waived));
    }
    text
}

/// `k<<<2, 64>>>`, with `dim3` for more than one axis.
pub(super) fn launch_words(launch: &Launch) -> String {
    let shape = |sides: [u32; 3]| match sides {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("dim3({x}, {y})"),
        [x, y, z] => format!("dim3({x}, {y}, {z})"),
    };
    format!("{}<<<{}, {}>>>", launch.kernel, shape(launch.grid), shape(launch.block))
}

fn finding(program: &Program, report: &Report, finding: &Finding, paint: Paint) -> String {
    let fails = finding.is_fault && report.verdict == Verdict::Failed;
    let level = if fails { Level::ERROR } else { Level::WARNING };
    let mut labels = Vec::new();
    let mut inlined = Vec::new();
    for mark in &finding.marks {
        let shown = mark.origin.in_user_file();
        labels.push((shown, mark.label(program)));
        let callers = mark.origin.frames().skip_while(|&span| span != shown).skip(1);
        labels.extend(
            callers.filter(|span| span.file == 0).map(|span| (span, "called from here".into())),
        );
        if mark.origin.span != shown {
            let place = mark.origin.span.locate(&program.sources);
            let place = place.rsplit(['/', '\\']).next().unwrap_or(&place);
            inlined.push(format!("line {} leads to {place}", shown.line));
        }
    }
    let labels = labels.iter().unique().map(|(span, it)| (*span, it.as_str())).collect_vec();
    let met = report.timed.as_ref().and_then(|timed| {
        let schedule = timed.failure_of(finding.kind)?;
        Some(format!("the timed {} meets such a failure too ({schedule})", timed.gpu))
    });
    let defined = (!finding.is_fault).then(|| "PTX defines the outcomes of a race".to_owned());
    let footers = inlined.into_iter().unique().map(|text| ("inlined", text));
    let footers = footers
        .chain(finding.cause.clone().map(|cause| ("cause", cause)))
        .chain(finding.grade.map(|grade| ("grade", grade.describe().to_owned())))
        .chain(met.into_iter().chain(defined).map(|note| ("note", note)))
        .map(|(name, text)| Level::NOTE.with_name(name).message(fold(&text)));
    let title = level.primary_title(&finding.title).id(finding.kind.name());
    let group = Group::with_title(title).elements(excerpts(&program.sources, &labels));
    paint.render(group.elements(footers))
}

/// Breaks a remark that is too long for one line between its clauses.
fn fold(remark: &str) -> String {
    const WIDTH: usize = 90;
    let remark = printable(remark);
    if remark.len() > WIDTH { remark.replace("; ", ";\n") } else { remark.into() }
}

/// The labelled lines between the findings and the verdict.
fn remarks(program: &Program, report: &Report) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    if let Some(condition) = &program.condition {
        let answer = match (condition.quantifier, report.holds) {
            (_, None) => "undecided",
            (Quantifier::Exists, Some(true)) => "allowed",
            (Quantifier::Exists, Some(false)) => "forbidden",
            (_, Some(true)) => "holds",
            (_, Some(false)) => "broken",
        };
        lines.push((answer, format!("{} {}", condition.quantifier.name(), condition.text)));
    }
    if let Some(timed) = &report.timed {
        lines.extend(timed.lack.as_ref().map(|lack| ("machine", format!("not timed: {lack}"))));
        let only = timed.reached.first().filter(|_| program.observed.is_empty());
        lines.extend(
            only.map(|(_, it)| ("machine", format!("{}, {}", timed.gpu, cost_words(it, 0)))),
        );
        lines.extend(timed.added_hang.iter().map(|schedule| {
            let why =
                "a plain load can keep its stale value, so poll with a volatile or atomic one";
            ("warning", format!("on the timed {} a loop never ends ({schedule}): {why}", timed.gpu))
        }));
        lines.extend(timed.added_by_compiler.iter().map(|reached| {
            let (values, cost) = (program.show_outcome(&reached.values), cost_words(reached, 0));
            ("compiler", format!("optimisation adds {values}: {cost}"))
        }));
    }
    lines.extend(report.waived.iter().map(|finding| ("waived", finding.message.clone())));
    lines.push((
        if report.is_complete() { "covered" } else { "searched" },
        coverage(program, report),
    ));
    lines.extend(
        report
            .notes
            .iter()
            .map(|note| (if note.is_warning() { "warning" } else { "note" }, note.describe())),
    );
    if let Some(gap) = report.gap.as_ref().filter(|_| report.verdict != Verdict::Incomplete) {
        lines
            .push((if *gap == Gap::Stopped { "note" } else { "cut short" }, gap.describe(program)));
    }
    if let Some(launches) = &report.smaller_launch {
        let launches = launches.iter().map(launch_words).format("; ");
        lines.push(("help", format!("the search finishes for {launches}")));
    }
    lines
}

/// The executions, the launch and the model that a report speaks of.
pub fn coverage(program: &Program, report: &Report) -> String {
    let shape = match program.launches.as_slice() {
        [seated] if seated.kernel.is_empty() => {
            let blocks = count(seated.grid[0] as usize, "block");
            format!("{} in {blocks}", count(program.threads.len(), "thread"))
        }
        launches => launches.iter().map(launch_words).join(", then "),
    };
    let extent = if report.is_complete() { "every execution" } else { "some executions" };
    let lanes = if report.warps == Warps::Lockstep { ", warps in lockstep" } else { "" };
    format!("{extent} of {shape}, under the model {}{lanes}", report.model.name())
}
