//! From correct versions to texts that have been checked and timed.

use itertools::Itertools;

use super::editor::Editor;
use super::estimate::Estimates;
use super::goal::{Goal, is_question};
use super::knob::{Effect, Kind, Splice, Step, Version};
use super::text::Text;
use super::trials::Kept;
use crate::check::{self, Verdict};
use crate::machine::{self, Cycles};
use crate::program::{Dialect, Expectation, FindingKind, Launch, Op, Program, WARP_SIZE};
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
    /// It takes something away, and does not only add or strengthen.
    pub weakens: bool,
    /// It takes a CTA barrier from a kernel whose blocks were launched as single warps.
    pub needs_one_warp: bool,
}

/// The best and the next best.
const CHOICES: usize = 3;
/// Between versions of equal cycles, an edit must save this much of the estimate to be worth making.
pub(super) const EDIT_ESTIMATE: u64 = 16;
/// How many texts may fail their check before the rest are given up.
const MOST_REJECTED: usize = 6;

pub(super) struct Workshop<'a> {
    pub editor: &'a Editor,
    pub goal: &'a Goal,
    pub estimates: &'a Estimates,
    pub kept: &'a Kept,
    pub reading: &'a syntax::Options,
    pub options: &'a check::Options<'a>,
}

/// Cycles, then the estimate, then the length of the text. The least is the best.
pub(super) type Rank = (u64, u64, usize);

/// A correct version with its cost.
#[derive(Clone)]
pub(super) struct Timed {
    pub version: Version,
    pub cycles: Option<Cycles>,
}

impl Workshop<'_> {
    /// The cheapest versions, and for a faulty file the cheapest that only adds. `rival` is the
    /// cost of the file itself, if that is correct too.
    pub fn choices(&self, versions: Vec<Version>, rival: Option<Option<Cycles>>) -> Vec<Choice> {
        let rival = rival.map(|cycles| Timed { version: self.editor.original(), cycles });
        let improves = |timed: &Timed| rival.as_ref().is_none_or(|rival| self.beats(timed, rival));
        let mut pending = self.ranked(versions);
        pending.retain(|timed| {
            timed.version != self.editor.original() && (self.is_compiled() || improves(timed))
        });
        let (mut chosen, mut rejected) = (Vec::<(String, Timed)>::new(), Vec::new());
        while rejected.len() < MOST_REJECTED {
            let is_wanted = |timed: &Timed| {
                let adds = |timed: &Timed| !self.weakens(&timed.version);
                let is_first_to_add = adds(timed) && !chosen.iter().any(|(_, it)| adds(it));
                let embellishes = |(_, better): &(String, Timed)| {
                    timed.version.has_all(&better.version.edits().collect_vec())
                };
                (chosen.len() < CHOICES || is_first_to_add && rival.is_none())
                    && !chosen.iter().any(embellishes)
            };
            // What a compiler refused once, it will refuse again.
            let suspicion = |timed: &Timed| {
                timed
                    .version
                    .edits()
                    .filter(|edit| rejected.iter().flatten().contains(edit))
                    .count()
            };
            pending.retain(is_wanted);
            let Some(next) = pending.iter().map(suspicion).position_min() else { break };
            let mut timed = pending.remove(next);
            // Only the best have been polished, and this one may stand in for them.
            if !rejected.is_empty() {
                timed = self.tidied(timed);
            }
            match self.load(&timed.version).filter(|(_, parsed)| self.passes(&parsed.program)) {
                Some((text, parsed)) => {
                    if self.is_compiled() {
                        timed.cycles = super::assembled_cycles(parsed, self.reading, self.options);
                    }
                    chosen.push((text, timed));
                }
                None => rejected.push(self.rewrites(&timed.version)),
            }
        }
        chosen.retain(|(_, timed)| improves(timed));
        chosen.sort_by_cached_key(|(_, timed)| self.rank(timed));
        let chosen = chosen.into_iter().unique_by(|(text, _)| text.clone());
        chosen.map(|(text, timed)| self.choice(text, &timed)).collect()
    }

    fn choice(&self, text: String, Timed { version, cycles }: &Timed) -> Choice {
        let (editor, launches) = (self.editor, &self.editor.slotted.launches);
        let is_one_warp = |launch: &Launch| {
            !launch.kernel.is_empty() && launch.block.iter().product::<u32>() <= WARP_SIZE as u32
        };
        let was_barrier =
            |(knob, _)| matches!(editor.setting(knob, 0).effect, Effect::Put(Some(Op::Barrier(_))));
        Choice {
            text,
            edits: editor.describe(version),
            cycles: *cycles,
            weakens: self.weakens(version),
            needs_one_warp: launches.iter().any(is_one_warp) && version.edits().any(was_barrier),
        }
    }

    fn weakens(&self, version: &Version) -> bool {
        !self.editor.covers(version, &self.editor.original())
    }

    /// The edits of a version that change an expression or a type, as a compiler may refuse.
    fn rewrites(&self, version: &Version) -> Vec<Step> {
        let knobs = self.editor.knobs();
        let rewrites =
            |&(knob, _): &Step| matches!(knobs[knob].kind, Kind::Access | Kind::Volatile);
        version.edits().filter(rewrites).collect()
    }

    /// nvcc takes long, so a `.cu` file is ranked by its edited instructions and compiled last.
    fn is_compiled(&self) -> bool {
        self.editor.slotted.dialect == Dialect::CudaSource
    }

    pub fn timed(&self, version: Version) -> Timed {
        let cycles = match self.is_compiled() {
            true => self.time(&self.editor.program(&version)),
            false => self.load(&version).and_then(|(_, parsed)| self.time(parsed.compiled())),
        };
        Timed { version, cycles }
    }

    /// Cycles are the slowest thread's, so the estimate speaks for the other threads.
    pub fn rank(&self, Timed { version, cycles }: &Timed) -> Rank {
        let cycles = cycles.map_or(u64::MAX, |cycles| cycles.median);
        let trouble = EDIT_ESTIMATE * version.edits().count() as u64;
        (cycles, self.estimates.of(version) + trouble, self.editor.text(version).len())
    }

    /// An edit that saves no cycle is worth making only if it takes something away.
    fn beats(&self, new: &Timed, own: &Timed) -> bool {
        let lighter = new.cycles.is_none() || self.editor.covers(&own.version, &new.version);
        let (new, own) = (self.rank(new), self.rank(own));
        new.0 < own.0 || lighter && new.0 == own.0 && new.1 < own.1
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
