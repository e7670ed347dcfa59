//! What a real card did, as text and as JSON.

use std::io::{self, Write};

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::device::{Reading, Row, Timing, Trial};
use crate::machine::{Cycles, Profile};
use crate::program::Program;

/// Rows of outcomes in text; witnesses and forbidden outcomes come first if there are more.
const MOST_ROWS: usize = 64;

/// Where a result comes from.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub file: &'a str,
    pub program: &'a Program,
    pub device: &'a str,
    pub machine: Option<&'a Profile>,
}

fn word(answer: Option<bool>, yes: &'static str, no: &'static str) -> &'static str {
    answer.map_or("undecided", |answer| if answer { yes } else { no })
}

/// The runs that have no row, each with its JSON key and its words.
fn set_apart(trial: &Trial) -> [(u64, &'static str, &'static str); 5] {
    let seen = &trial.observations;
    [
        (seen.gave_up, "gave_up", "gave up waiting"),
        (seen.failed_assertions, "failed_assertions", "failed an assertion"),
        (seen.bad_addresses, "bad_addresses", "computed an address outside every variable"),
        (seen.filtered, "filtered", "failed the filter"),
        (seen.unlisted, "unlisted", "had outcomes past the number that can be listed"),
    ]
}

pub fn trial_text(out: &mut impl Write, subject: Subject, trial: &Trial) -> io::Result<()> {
    let Subject { file, program, device, machine } = subject;
    let seen = &trial.observations;
    let seconds = seen.time.as_secs_f64();
    writeln!(out, "{file}: {} runs in {seconds:.2} s on {device}", seen.runs)?;

    let names = program.observed.iter().map(|column| column.name.clone());
    let heads = ["seen", "model"].map(String::from).into_iter().chain(machine.map(Profile::label));
    let mut table = vec![names.chain(heads).collect_vec()];
    let notable = |row: &&Row| (row.allowed != Some(false), !row.witnesses);
    let mut rows = trial.rows.iter().collect_vec();
    if rows.len() > MOST_ROWS {
        rows.sort_by_key(notable);
    }
    for row in rows.iter().take(MOST_ROWS) {
        let values =
            program.observed.iter().zip(&row.values).map(|(column, &raw)| column.ty.show(raw));
        let mut cells = values.chain([row.count.to_string()]).collect_vec();
        cells.push(word(row.allowed, "allowed", "FORBIDDEN").into());
        cells.extend(machine.map(|_| word(row.reached, "reached", "not reached").into()));
        cells.extend(row.witnesses.then(|| "<- witness".into()));
        table.push(cells);
    }
    let width = |column: usize| {
        table.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max()
    };
    for cells in &table {
        let padded = cells
            .iter()
            .enumerate()
            .map(|(at, cell)| format!("{cell:>0$}", width(at).unwrap_or(0)));
        writeln!(out, "  {}", padded.format("  "))?;
    }
    if rows.len() > MOST_ROWS {
        writeln!(
            out,
            "  and {} more outcomes, which `--format json` lists",
            rows.len() - MOST_ROWS
        )?;
    }
    for (count, _, what) in set_apart(trial).into_iter().filter(|apart| apart.0 > 0) {
        writeln!(out, "  {count} runs {what}")?;
    }
    if let Some(condition) = &program.condition {
        writeln!(out, "  {} {}", condition.quantifier.name(), condition.text)?;
        let witnesses = seen.witnesses as f64;
        let (share, rate) = (100.0 * witnesses / seen.runs as f64, witnesses / seconds);
        let allowed = word(trial.allowed, "allowed", "forbidden");
        write!(
            out,
            "  witnesses: {witnesses} ({share:.4}%, {rate:.0} a second); model: {allowed}"
        )?;
        match machine {
            Some(profile) => writeln!(
                out,
                "; {} machine: {}",
                profile.label(),
                word(trial.reached, "reached", "not reached")
            )?,
            None => writeln!(out)?,
        }
    }
    match (trial.forbidden, trial.complete) {
        (0, true) => writeln!(out, "  the card did nothing that the model forbids\n"),
        (0, false) => {
            writeln!(out, "  incomplete: not every run could be held against the model\n")
        }
        (count, _) => {
            writeln!(out, "  finding: in {count} runs the card did what the model forbids\n")
        }
    }
}

pub fn trial_json(out: &mut impl Write, subject: Subject, trial: &Trial) -> io::Result<()> {
    let seen = &trial.observations;
    let outcomes = trial.rows.iter().map(|row| {
        let values = subject.program.observed.iter().zip(&row.values).map(|(column, &raw)| {
            let shown = column.ty.show(raw);
            (column.name.clone(), shown.parse().unwrap_or(Value::String(shown)))
        });
        let values: Map<_, _> = values.collect();
        json!({"values": values, "count": row.count, "allowed": row.allowed, "reached": row.reached})
    });
    let message = format!("in {} runs the card did what the model forbids", trial.forbidden);
    let finding = (trial.forbidden > 0).then(|| json!({"kind": "forbidden", "message": message}));
    let mut line = json!({
        "file": subject.file,
        "device": subject.device,
        "complete": trial.complete,
        "runs": seen.runs,
        "seconds": (seen.time.as_secs_f64() * 1e4).round() / 1e4,
        "witnesses": seen.witnesses,
        "allowed": trial.allowed,
        "reached": trial.reached,
        "forbidden": trial.forbidden,
        "outcomes": outcomes.collect_vec(),
        "findings": finding.as_slice(),
    });
    for (count, key, _) in set_apart(trial) {
        line[key] = count.into();
    }
    writeln!(out, "{line}")
}

fn spread(&Cycles { median, p10, p90 }: &Cycles) -> String {
    format!("{median} cycles (p10 {p10}, p90 {p90})")
}

pub fn timing_text(out: &mut impl Write, subject: Subject, timing: &Timing) -> io::Result<()> {
    writeln!(out, "{}: the slowest thread, from entry to exit", subject.file)?;
    let (measured, samples) = (spread(&timing.measured.cycles()), timing.measured.count());
    writeln!(out, "  measured   {measured}, {samples} samples on {}", subject.device)?;
    match (subject.machine, timing.predicted.as_ref().zip(timing.error())) {
        (Some(profile), Some((cycles, error))) => {
            let (cycles, card) = (spread(cycles), profile.label());
            writeln!(out, "  predicted  {cycles} for {card}: {:+.1}%\n", 100.0 * error)
        }
        (Some(_), None) => writeln!(out, "  no prediction: `warpfence cost` says why\n"),
        (None, _) => writeln!(out),
    }
}

pub fn timing_json(out: &mut impl Write, subject: Subject, timing: &Timing) -> io::Result<()> {
    let Cycles { median, p10, p90 } = timing.measured.cycles();
    let predicted = timing.predicted.as_ref().zip(subject.machine).map(|(cycles, profile)| {
        json!({"median": cycles.median, "p10": cycles.p10, "p90": cycles.p90, "gpu": profile.label()})
    });
    let line = json!({
        "file": subject.file,
        "device": subject.device,
        "measured": {"median": median, "p10": p10, "p90": p90, "samples": timing.measured.count()},
        "predicted": predicted,
    });
    writeln!(out, "{line}")
}

/// The measurements behind a profile, as CSV.
pub fn readings(readings: &[Reading]) -> String {
    let rows = readings.iter().map(|Reading { primitive, copies, cycles }| {
        let figures = [50, 10, 90].map(|percent| cycles.percentile(percent));
        format!("\"{primitive}\",{copies},{},{}\n", figures.iter().format(","), cycles.count())
    });
    format!("primitive,copies,median,p10,p90,samples\n{}", rows.format(""))
}
