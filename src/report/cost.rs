//! What a program costs on one or two cards: as text, as JSON, and as a timeline.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::Style;
use itertools::Itertools;
use serde_json::{Value, json};

use super::Paint;
use super::snippet::printable;
use super::text::count;
use crate::machine::{Cause, Cost, Failure, Profile, Traffic};
use crate::program::{Dialect, Error, Program, Span};

/// The most source lines in the text, and the most characters of each.
const MOST_LINES: usize = 20;
const CODE_WIDTH: usize = 44;

/// One card's answer.
#[derive(Clone, Debug)]
pub struct Column<'a> {
    pub profile: &'a Profile,
    pub cost: Result<Cost, Failure>,
}

/// A whole line or, in a test that has a column for each thread, one instruction.
fn row_of(program: &Program, span: Span) -> Span {
    match program.dialect {
        Dialect::PtxLitmus => span,
        _ => Span { column: 0, length: 0, ..span },
    }
}

fn code_at(program: &Program, span: Span) -> &str {
    let text = program.sources.get(span.file as usize).map_or("", |source| &source.text);
    let cell = (span.length > 0).then(|| text.get(span.bytes_in(text)?)).flatten();
    cell.or_else(|| text.lines().nth((span.line as usize).checked_sub(1)?)).unwrap_or("").trim()
}

fn sums<K: Ord>(cost: &Cost, key: impl Fn(Span, Cause) -> K) -> BTreeMap<K, f64> {
    let mut sums = BTreeMap::new();
    for &(span, cause, cycles) in &cost.parts {
        *sums.entry(key(span, cause)).or_default() += cycles;
    }
    sums
}

fn line_name(program: &Program, span: Span) -> String {
    let place = match span.file {
        0 => format!("{:>4}", span.line),
        _ => span.locate(&program.sources),
    };
    let code = code_at(program, span).split_whitespace().join(" ");
    let shown: String = code.chars().take(CODE_WIDTH).collect();
    format!("{place}  {shown}{}", if shown.len() < code.len() { "..." } else { "" })
}

/// The cycles, where the slowest warp spends them, and the traffic, with the cards side by side.
pub fn text(
    out: &mut impl Write,
    file: &str,
    program: &Program,
    columns: &[Column],
    paint: Paint,
) -> io::Result<()> {
    let bold = paint.style(Style::new().bold());
    let (names, costs): (Vec<String>, Vec<&Cost>) = columns
        .iter()
        .filter_map(|it| {
            Some((printable(&it.profile.label()).into_owned(), it.cost.as_ref().ok()?))
        })
        .unzip();
    let cells = |cell: &dyn Fn(&Cost) -> String| costs.iter().map(|cost| cell(cost)).collect_vec();
    let heading = |text: &str| [(String::new(), Vec::new()), (text.to_owned(), Vec::new())];
    let mut rows = vec![
        (String::new(), names),
        ("cycles, median".into(), cells(&|cost| cost.cycles.median.to_string())),
        ("p10 to p90".into(), cells(&|cost| format!("{} to {}", cost.cycles.p10, cost.cycles.p90))),
    ];
    rows.extend(heading("the slowest warp, by cause"));
    let by_cause = costs.iter().map(|cost| sums(cost, |_, cause| cause)).collect_vec();
    for cause in largest(&by_cause) {
        rows.push((format!("  {}", cause.name()), figures(&by_cause, &[cause])));
    }
    rows.extend(heading("the slowest warp, by line"));
    let by_line =
        costs.iter().map(|cost| sums(cost, |span, _| row_of(program, span))).collect_vec();
    let lines = largest(&by_line);
    let (shown, others) = lines.split_at(lines.len().min(MOST_LINES));
    for &span in shown.iter().sorted() {
        rows.push((printable(&line_name(program, span)).into(), figures(&by_line, &[span])));
    }
    if !others.is_empty() {
        rows.push((
            format!("      {}", count(others.len(), "other line")),
            figures(&by_line, others),
        ));
    }
    rows.extend(heading("all warps"));
    type Counter = fn(&Traffic) -> u64;
    let counters: [(&str, Counter); 6] = [
        ("instructions", |traffic| traffic.instructions),
        ("transactions", |traffic| traffic.transactions),
        ("sectors", |traffic| traffic.sectors),
        ("L1 hits", |traffic| traffic.l1_hits),
        ("sectors from DRAM", |traffic| traffic.dram_sectors),
        ("bank conflicts", |traffic| traffic.bank_conflicts),
    ];
    for (name, counter) in counters {
        if costs.iter().any(|cost| counter(&cost.traffic) > 0) {
            rows.push((format!("  {name}"), cells(&|cost| counter(&cost.traffic).to_string())));
        }
    }
    writeln!(out, "{bold}{}{bold:#}\n", printable(file))?;
    write_rows(out, &rows)?;
    for Column { profile, cost } in columns {
        let remark = match cost {
            Err(failure) => failure.to_string(),
            Ok(cost) if cost.replayed && !cost.outcome.is_empty() => {
                format!(
                    "under `{}` the outcome is {}",
                    cost.schedule,
                    program.show_outcome(&cost.outcome)
                )
            }
            Ok(_) => continue,
        };
        writeln!(out, "\n{}: {}", printable(&profile.label()), printable(&remark))?;
    }
    if let Some(why) = costs.first().and_then(|cost| why_estimated(program, cost)) {
        writeln!(
            out,
            "\nnote: this rests on an estimate of what ptxas does, as {}",
            printable(&why)
        )?;
    }
    Ok(())
}

/// Why a kernel's cycles are not those of its machine code, although that was asked for.
fn why_estimated(program: &Program, cost: &Cost) -> Option<String> {
    match program.machine_code.as_ref()? {
        _ if cost.of_machine_code || cost.replayed => None,
        Ok(_) => Some("its machine code failed".into()),
        Err(Error { message, span: Some(span) }) => {
            Some(format!("at {} {message}", span.locate(&program.sources)))
        }
        Err(error) => Some(error.to_string()),
    }
}

/// The keys that round to a cycle on some card, dearest first.
fn largest<K: Ord + Copy>(cards: &[BTreeMap<K, f64>]) -> Vec<K> {
    let all = cards.iter().flatten().filter(|(_, cycles)| **cycles >= 0.5);
    let mut seen = std::collections::BTreeSet::new();
    let sorted = all.sorted_by(|a, b| b.1.total_cmp(a.1)).map(|(key, _)| *key);
    sorted.filter(|key| seen.insert(*key)).collect()
}

fn figures<K: Ord>(cards: &[BTreeMap<K, f64>], keys: &[K]) -> Vec<String> {
    let total = |card: &BTreeMap<K, f64>| keys.iter().filter_map(|key| card.get(key)).sum::<f64>();
    cards.iter().map(|card| (total(card).round() as u64).to_string()).collect()
}

fn write_rows(out: &mut impl Write, rows: &[(String, Vec<String>)]) -> io::Result<()> {
    let width = textwrap::core::display_width;
    let names = rows.iter().map(|row| width(&row.0)).max().unwrap_or(0);
    let widest =
        |column| rows.iter().filter_map(|row| row.1.get(column)).map(|c: &String| width(c)).max();
    let widths = (0..).map_while(widest).collect_vec();
    for (name, cells) in rows {
        let mut line = format!("{name}{}", " ".repeat(names - width(name)));
        for (cell, wide) in cells.iter().zip(&widths) {
            line += &" ".repeat(3 + wide - width(cell));
            line += cell;
        }
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

fn card_json(program: &Program, Column { profile, cost }: &Column) -> Value {
    let (gpu, measured) = (profile.label(), profile.measured);
    let cost = match cost {
        Ok(cost) => cost,
        Err(why) => return json!({"gpu": gpu, "measured": measured, "error": why.to_string()}),
    };
    let tenths = |cycles: f64| (cycles * 10.0).round() / 10.0;
    let values = program.observed.iter().zip(&cost.outcome).map(|(column, &value)| {
        let shown = column.ty.show(value);
        (&column.name, shown.parse().unwrap_or(Value::String(shown)))
    });
    let by_cause = sums(cost, |_, cause| cause.name()).into_iter();
    let by_line = sums(cost, |span, cause| (span.file, span.line, cause)).into_iter();
    let by_line = by_line.map(|((file, line, cause), cycles)| {
        let file = program.sources.get(file as usize).map(|source| &source.path);
        json!({"file": file, "line": line, "cause": cause.name(), "cycles": tenths(cycles)})
    });
    json!({
        "gpu": gpu,
        "measured": measured,
        "cycles": cost.cycles,
        "by_cause": by_cause.map(|(name, cycles)| (name, tenths(cycles))).collect::<BTreeMap<_, _>>(),
        "by_line": by_line.collect_vec(),
        "traffic": cost.traffic,
        "schedule": cost.schedule.to_string(),
        "values": values.collect::<BTreeMap<_, _>>(),
        "runs": cost.runs,
        "machine_code": cost.of_machine_code,
        "estimated_because": why_estimated(program, cost),
    })
}

/// One line: the first card's fields, and the other cards under `beside`.
pub fn json(
    out: &mut impl Write,
    file: &str,
    program: &Program,
    columns: &[Column],
) -> io::Result<()> {
    let mut cards = columns.iter().map(|column| card_json(program, column));
    let mut line = cards.next().unwrap_or_default();
    line["file"] = json!(file);
    line["beside"] = cards.collect();
    writeln!(out, "{line}")
}

/// Every warp's time in the Trace Event format, which Perfetto opens: a process for each block and
/// a thread for each warp. One microsecond there is one cycle.
pub fn timeline(program: &Program, profile: &Profile, cost: &Cost) -> String {
    // Perfetto gives process 0 and thread 0 a meaning of their own.
    let ids = |warp| {
        let at = program.thread(warp).placement;
        (at.cta + 1, at.warp + 1)
    };
    let mut events = Vec::new();
    for warp in cost.timeline.iter().map(|stretch| stretch.warp).dedup() {
        let ((pid, tid), thread) = (ids(warp), program.thread(warp));
        let kernel = &program.launches[usize::from(thread.launch)].kernel;
        let block = format!("{}: {kernel} block {}", profile.label(), thread.block);
        let warp = format!("warp of {}", program.thread_name(warp));
        for (kind, name) in [("process_name", block), ("thread_name", warp)] {
            let event =
                json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}});
            events.push(event.to_string());
        }
    }
    let mut code = BTreeMap::new();
    for stretch in &cost.timeline {
        let ((pid, tid), span) = (ids(stretch.warp), row_of(program, stretch.span));
        // Eighths are whole nanoseconds, so that rounding cannot make two slices overlap.
        let [start, end] =
            [stretch.start, stretch.start + stretch.cycles].map(|at| (at * 8.0).round() / 8.0);
        let event = json!({
            "ph": "X", "name": stretch.cause.name(), "pid": pid, "tid": tid,
            "ts": start, "dur": end - start,
            "args": {
                "line": span.locate(&program.sources),
                "code": code.entry(span).or_insert_with(|| code_at(program, span)),
            },
        });
        events.push(event.to_string());
    }
    let about = json!({"microsecond": "one cycle", "truncated": cost.timeline_truncated});
    format!("{{\"otherData\":{about},\"traceEvents\":[\n{}\n]}}\n", events.join(",\n"))
}
