//! From correct versions to texts that have been checked and timed.

use itertools::Itertools;

use super::editor::Editor;
use super::frontier::Estimates;
use super::goal::{Goal, is_question};
use super::knob::{Splice, Version};
use super::text::Text;
use crate::check::{self, Verdict};
use crate::machine::{self, Cycles};
use crate::program::{Dialect, Expectation, FindingKind, Program};
use crate::syntax::{self, Parsed};

/// One correct version of the file.
#[derive(Clone, Debug)]
pub struct Choice {
    /// The whole file.
    pub text: String,
    /// Each change, in words.
    pub edits: Vec<String>,
    /// Absent when there is no machine, or it lacks something that the program uses.
    pub cycles: Option<Cycles>,
}

/// The best and the next best.
const CHOICES: usize = 3;
/// How many texts may fail their check before the rest are given up.
const MOST_REJECTED: usize = 4;

pub(super) struct Workshop<'a> {
    pub editor: &'a Editor,
    pub goal: &'a Goal,
    pub estimates: &'a Estimates,
    pub reading: &'a syntax::Options,
    pub options: &'a check::Options<'a>,
}

impl Workshop<'_> {
    /// The cheapest versions. `rival` is the cost of the file itself, if that is correct too.
    pub fn choices(&self, versions: Vec<Version>, rival: Option<Option<Cycles>>) -> Vec<Choice> {
        let original = self.editor.original();
        let key = |version: &Version, cycles: Option<Cycles>| {
            (
                cycles.map_or(u64::MAX, |cycles| cycles.median),
                self.estimates.of(version),
                version.edits().count(),
            )
        };
        // An edit that saves nothing is worth making only if it takes something away.
        let improves = |version: &Version, cycles| match rival.map(|rival| key(&original, rival)) {
            None => true,
            Some(rival) if self.editor.covers(&original, version) => key(version, cycles) < rival,
            Some(rival) => {
                key(version, cycles).0 < rival.0
                    || rival.0 == u64::MAX && key(version, cycles) < rival
            }
        };
        let compiled = self.editor.slotted.dialect == Dialect::CudaSource;
        let ranked = versions.into_iter().filter(|version| *version != original).map(|version| {
            // Compiling takes long, so only the best few are compiled.
            let loaded = if compiled { None } else { self.load(&version) };
            let cycles = match &loaded {
                Some((_, parsed)) => self.time(parsed.compiled()),
                None => self.time(&self.editor.program(&version)),
            };
            (version, loaded, cycles)
        });
        let ranked = ranked.filter(|(version, _, cycles)| compiled || improves(version, *cycles));
        let ranked = ranked.sorted_by_key(|(version, _, cycles)| key(version, *cycles));
        let checked =
            ranked.take(CHOICES + MOST_REJECTED).filter_map(|(version, loaded, cycles)| {
                let (text, parsed) = loaded
                    .or_else(|| self.load(&version))
                    .filter(|(_, parsed)| self.passes(&parsed.program))?;
                let cycles = if compiled { self.time(parsed.compiled()) } else { cycles };
                Some((Choice { text, edits: self.editor.describe(&version), cycles }, version))
            });
        let best =
            checked.take(CHOICES).filter(|(choice, version)| improves(version, choice.cycles));
        best.sorted_by_key(|(choice, version)| key(version, choice.cycles))
            .map(|(choice, _)| choice)
            .collect()
    }

    fn load(&self, version: &Version) -> Option<(String, Parsed)> {
        let original = &self.editor.slotted;
        let text = self.editor.text_with(version, &self.expectations());
        let mut parsed = syntax::load(&original.sources[0].path, &text, self.reading).ok()?;
        parsed.program.warps = original.warps;
        Some((text, parsed))
    }

    fn time(&self, program: &Program) -> Option<Cycles> {
        machine::cycles(program, self.options.gpu?, &self.options.machine(&self.editor.slotted))
            .ok()
    }

    fn passes(&self, program: &Program) -> bool {
        let options = check::Options { outcomes: false, grade: false, ..self.options.clone() };
        check::check(program, &options).is_ok_and(|report| {
            let tolerated = |kind| kind == FindingKind::Race && !self.goal.search.races;
            report.verdict == Verdict::Passed
                && report.is_complete()
                && report.findings.iter().all(|finding| tolerated(finding.kind))
                && !(self.goal.forbids_question && report.witness.is_some())
        })
    }

    /// An `expect` line that names the fault would fail the fixed file, so it is brought up to date.
    fn expectations(&self) -> Vec<Splice> {
        let program = &self.editor.slotted;
        if program
            .expectations
            .iter()
            .all(|word| matches!(word, Expectation::Ok | Expectation::Forbidden))
        {
            return Vec::new();
        }
        let words =
            match (self.goal.search.races, is_question(program) && self.goal.forbids_question) {
                (true, true) => "ok forbidden",
                (false, true) => "forbidden",
                (_, false) => "ok",
            };
        let comments = Text::new(&program.sources[0].text).comments;
        let stale = comments.into_iter().filter_map(|comment| {
            let directive =
                comment.text.trim_start_matches('/').trim_start().strip_prefix("litmus:")?;
            let rest = directive.trim_start().strip_prefix("expect")?.trim_start();
            let old = rest.split([':', '(']).next()?.trim_end();
            let start = comment.offset + comment.text.len() - rest.len();
            Some(Splice::new(start..start + old.len(), words))
        });
        stale.collect()
    }
}
