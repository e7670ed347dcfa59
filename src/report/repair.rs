//! What `fix` and `fuzz FILE` print.

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use serde_json::{Value, json};
use similar::TextDiff;

use super::Paint;
use super::snippet::printable;
use super::text::launch_words;
use crate::check;
use crate::machine::Cycles;
use crate::program::Program;
use crate::repair::{Advice, Choice, Repair};
use crate::strategy::{Standing, Survey, Variation};

/// A repair, with what it was made for.
pub struct Fix<'a> {
    pub program: &'a Program,
    pub repair: &'a Repair,
    pub options: &'a check::Options<'a>,
    /// The best choice has replaced the file.
    pub written: bool,
}

impl Fix<'_> {
    /// The advice as one word for scripts, and as a sentence.
    fn advice(&self) -> (&'static str, &'static str) {
        match self.repair.advice {
            Advice::Fix => ("fix", "faulty; the cheapest fix is:"),
            Advice::Weaken => ("weaken", "correct, and still correct with less:"),
            Advice::Keep if self.repair.only_adds => ("keep", "correct, so nothing is added."),
            Advice::Keep => ("keep", "correct, and nothing cheaper was found."),
            Advice::Unstated => (
                "unstated",
                "no finding. Nothing is weakened, since no condition or assertion states what it must do.",
            ),
            Advice::NoFix => (
                "no-fix",
                "faulty, and there is no fix of this kind: no fence, barrier, order or scope that can be edited removes the fault. `warpfence explain` shows it.",
            ),
            Advice::GaveUp => (
                "gave-up",
                "faulty, and the search for a fix ended undecided: it reached a bound, or no edited text passed its check.",
            ),
            Advice::Undecided => ("undecided", "its search was cut short, so nothing is changed."),
        }
    }

    fn launches(&self) -> Vec<String> {
        self.program
            .launches
            .iter()
            .filter(|launch| !launch.kernel.is_empty())
            .map(launch_words)
            .collect()
    }

    fn diff(&self, choice: &Choice) -> String {
        let source = &self.program.sources[0];
        let diff = TextDiff::from_lines(source.text.as_str(), choice.text.as_str());
        diff.unified_diff().context_radius(2).header(&source.path, &source.path).to_string()
    }

    pub fn text(&self, paint: Paint) -> String {
        let Fix { program, repair, options, written } = *self;
        let mut lines = vec![format!("{}: {}", program.sources[0].path, self.advice().1)];
        let cycles =
            |cycles: Option<Cycles>| cycles.map(|cycles| format!("{} cycles", cycles.median));
        let mut diff = 0..0;
        if let Some((best, others)) = repair.choices.split_first() {
            lines.extend(best.edits.iter().map(|edit| format!("  {edit}")));
            lines.push(String::new());
            diff.start = lines.len() + 2;
            lines.extend(self.diff(best).lines().map(String::from));
            diff.end = lines.len();
            lines.push(String::new());
            if let Some((gpu, after)) = options.gpu.zip(cycles(best.cycles)) {
                let before = cycles(repair.before).unwrap_or("no finished run".into());
                lines.push(format!("{}: {before} before, {after} after", gpu.label()));
            } else {
                lines.push("Not timed: the choices are ranked by an estimate.".into());
            }
            for other in others {
                let cost =
                    cycles(other.cycles).map(|cycles| format!(", {cycles}")).unwrap_or_default();
                let adds = if best.weakens && !other.weakens { " that only adds" } else { "" };
                lines.push(format!("Next best{adds}{cost}:"));
                lines.extend(other.edits.iter().map(|edit| format!("  {edit}")));
            }
            if let Some(question) = program.condition.as_ref().filter(|_| repair.forbids_question) {
                lines.push(format!("Each choice forbids {}.", question.text));
            }
            let launches = self.launches();
            let scope = if launches.is_empty() {
                "this placement of the threads".into()
            } else {
                launches.join(", ")
            };
            lines
                .push(format!("Checked in full under {}, for {scope} only.", options.model.name()));
            lines.extend(best.needs_one_warp.then(|| {
                "A block here is one warp. A larger one may need the barriers that this takes away.".into()
            }));
            lines.extend((!repair.exhaustive).then(|| {
                "Not every correct version was timed, so a cheaper one may exist.".into()
            }));
            lines.push(
                if written { "The file has been changed." } else { "--write makes this change." }
                    .into(),
            );
        }
        lines.extend((repair.advice == Advice::NoFix && repair.only_adds).then(|| {
            "Only additions were tried. To take anything away, `fix` needs a condition or an assertion, and no --only-add.".into()
        }));
        let painted = lines.iter().enumerate().map(|(index, line)| {
            let style = paint.style(match line.chars().next().filter(|_| diff.contains(&index)) {
                Some('+') => AnsiColor::Green.on_default(),
                Some('-') => AnsiColor::Red.on_default(),
                _ => Style::new(),
            });
            format!("{style}{}{style:#}\n", line.split('\t').map(printable).join("\t"))
        });
        painted.collect()
    }

    pub fn json(&self) -> Value {
        let choice = |choice: &Choice| json!({"edits": choice.edits, "cycles": choice.cycles, "weakens": choice.weakens, "diff": self.diff(choice), "text": choice.text});
        json!({
            "file": self.program.sources[0].path,
            "advice": self.advice().0,
            "model": self.options.model.name(),
            "gpu": self.options.gpu.map(|gpu| gpu.label()),
            "launches": self.launches(),
            "before": self.repair.before,
            "choices": self.repair.choices.iter().map(choice).collect_vec(),
            "exhaustive": self.repair.exhaustive,
            "searches": self.repair.searches,
            "written": self.written,
        })
    }
}

fn standing_words(standing: Standing) -> String {
    match standing {
        Standing::Correct => "correct".into(),
        Standing::Broken(kind) => kind.name().into(),
        Standing::Undecided => "undecided".into(),
    }
}

/// A survey, with the smallest breaking change and where it was saved.
pub fn survey(name: &str, survey: &Survey, saved: Option<(&Variation, &str)>) -> String {
    let (original, tried) = (standing_words(survey.original), survey.tried);
    let mut lines = vec![format!("{name}: {original} as written; {tried} variations searched")];
    let mut section = |title: &str, rows: Vec<&(Variation, Standing)>| {
        lines.extend(
            (!rows.is_empty()).then(|| [String::new(), title.into()]).into_iter().flatten(),
        );
        for (variation, standing) in rows {
            lines.push(format!(
                "  {:10} {}",
                standing_words(*standing),
                variation.edits().join(", and ")
            ));
        }
    };
    let (correct, rest): (Vec<_>, Vec<_>) =
        survey.singles.iter().partition(|(_, standing)| *standing == Standing::Correct);
    let together = survey.combinations.iter().collect();
    if survey.original == Standing::Correct {
        section("It stays correct if you:", correct);
        section("It breaks if you:", rest);
        section("It breaks only with these changes together:", together);
    } else {
        section("It becomes correct if you:", correct);
        section("It becomes correct only with these changes together:", together);
    }
    lines.push(String::new());
    lines.push(match saved {
        Some((variation, path)) => format!(
            "Smallest breaking change: {}\nReplay it with: warpfence check {path}",
            variation.edits().join(", and ")
        ),
        None if survey.original == Standing::Correct => "No breaking change was saved.".into(),
        None => "`warpfence fix` looks for the cheapest correct version.".into(),
    });
    lines.extend((!survey.complete).then(|| "Cut short: not every variation was decided.".into()));
    lines
        .iter()
        .flat_map(|line| line.split('\n'))
        .map(|line| format!("{}\n", printable(line)))
        .collect()
}

pub fn survey_json(name: &str, survey: &Survey, saved: Option<(&Variation, &str)>) -> Value {
    let rows = survey.singles.iter().chain(&survey.combinations);
    let rows = rows.map(|(variation, standing)| json!({"edits": variation.edits(), "standing": standing_words(*standing)}));
    json!({
        "file": name,
        "standing": standing_words(survey.original),
        "complete": survey.complete,
        "variations": rows.collect_vec(),
        "smallest_break": saved.map(|(variation, path)| json!({"edits": variation.edits(), "file": path})),
    })
}
