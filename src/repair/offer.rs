//! From correct versions to texts that have been checked and timed.

use itertools::Itertools;

use super::editor::Editor;
use super::frontier::Estimates;
use super::goal::{Goal, is_question};
use super::knob::{Effect, Splice, Version};
use super::text::Text;
use crate::check::{self, Verdict};
use crate::machine::{self, Cycles};
use crate::program::{Dialect, Expectation, FindingKind, Op, Order, Program};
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

/// A correct version with its cost.
#[derive(Clone)]
struct Timed {
    version: Version,
    cycles: Option<Cycles>,
}

impl Workshop<'_> {
    /// The cheapest versions. `rival` is the cost of the file itself, if that is correct too.
    pub fn choices(&self, versions: Vec<Version>, rival: Option<Option<Cycles>>) -> Vec<Choice> {
        let rival = rival.map(|cycles| Timed { version: self.editor.original(), cycles });
        let timed = versions.into_iter().map(|version| self.timed(version));
        let leading =
            timed.sorted_by_cached_key(|timed| self.rank(timed)).take(CHOICES + MOST_REJECTED);
        let leading = leading
            .enumerate()
            .map(|(place, timed)| if place < CHOICES { self.polished(timed) } else { timed });
        let improves = |timed: &Timed| rival.as_ref().is_none_or(|rival| self.beats(timed, rival));
        let ranked = leading
            .sorted_by_cached_key(|timed| self.rank(timed))
            .dedup_by(|a, b| a.version == b.version);
        let ranked = ranked.filter(|timed| timed.version != self.editor.original());
        let checked =
            ranked.filter(|timed| self.is_compiled() || improves(timed)).filter_map(|mut timed| {
                let (text, parsed) =
                    self.load(&timed.version).filter(|(_, parsed)| self.passes(&parsed.program))?;
                if self.is_compiled() {
                    timed.cycles = self.time(parsed.compiled());
                }
                Some((text, timed))
            });
        let best = checked
            .take(CHOICES)
            .filter(|(_, timed)| improves(timed))
            .sorted_by_cached_key(|(_, timed)| self.rank(timed));
        best.map(|(text, Timed { version, cycles })| Choice {
            text,
            edits: self.editor.describe(&version),
            cycles,
        })
        .collect()
    }

    /// nvcc takes long, so a `.cu` file is ranked by its edited instructions and compiled last.
    fn is_compiled(&self) -> bool {
        self.editor.slotted.dialect == Dialect::CudaSource
    }

    fn timed(&self, version: Version) -> Timed {
        let cycles = match self.is_compiled() {
            true => self.time(&self.editor.program(&version)),
            false => self.load(&version).and_then(|(_, parsed)| self.time(parsed.compiled())),
        };
        Timed { version, cycles }
    }

    /// Cycles first. They are the slowest thread's, so the estimate speaks for the other threads.
    fn rank(&self, Timed { version, cycles }: &Timed) -> (u64, u64, usize, usize) {
        let cycles = cycles.map_or(u64::MAX, |cycles| cycles.median);
        (
            cycles,
            self.estimates.of(version),
            version.edits().count(),
            self.editor.text(version).len(),
        )
    }

    /// An edit that saves no cycle is worth making only if it takes something away.
    fn beats(&self, new: &Timed, own: &Timed) -> bool {
        let lighter = new.cycles.is_none() || self.editor.covers(&own.version, &new.version);
        let (new, own) = (self.rank(new), self.rank(own));
        new.0 < own.0 || lighter && new.0 == own.0 && new.1 < own.1
    }

    /// `fence.sc` orders more than `fence.acq_rel` and can cost less, so it is tried in each place.
    fn polished(&self, timed: Timed) -> Timed {
        (0..self.editor.knobs().len()).fold(timed, |best, index| {
            let Effect::Put(Some(Op::Fence { order: Order::AcqRel, scope })) =
                self.editor.setting(index, best.version.0[index]).effect
            else {
                return best;
            };
            let sc = Effect::Put(Some(Op::Fence { order: Order::Sc, scope }));
            let twin =
                self.editor.knobs()[index].settings.iter().position(|setting| setting.effect == sc);
            // The published models do not let `fence.sc` release or acquire.
            let twin = twin.filter(|_| self.options.model.fence_forms_patterns(Order::Sc));
            let twin = twin.map(|setting| self.timed(best.version.with(index, setting as u8)));
            twin.filter(|twin| self.rank(twin) < self.rank(&best)).unwrap_or(best)
        })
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
