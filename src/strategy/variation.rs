//! Variations of a given program, and a survey of which keep it correct.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;
use rustc_hash::FxHashMap;

use super::{Shrink, seeded};
use crate::program::{Dialect, Error, FindingKind, Program};
use crate::repair::goal::{Goal, Judgement};
use crate::repair::{Editor, Kind, Version};
use crate::search::{self, Fault};
use crate::syntax;

/// A program with some orders, scopes, fences, barriers or its placement changed. It shrinks
/// towards the program as it was written.
#[derive(Clone)]
pub struct Variation {
    editor: Arc<Editor>,
    version: Version,
}

impl Variation {
    pub(super) fn draw(editor: &Arc<Editor>, rng: &mut TestRng) -> Variation {
        let (gaps, written): (Vec<_>, Vec<_>) =
            editor.knobs().iter().enumerate().partition(|(_, knob)| knob.is_gap());
        let mut version = editor.original();
        for _ in 0..rng.random_range(1..=4) {
            let knobs = if written.is_empty() || rng.random_bool(0.2) { &gaps } else { &written };
            if let Some(&(index, knob)) = knobs.get(rng.random_range(0..knobs.len().max(1))) {
                version.0[index] = rng.random_range(1..knob.settings.len()) as u8;
            }
        }
        Variation { editor: editor.clone(), version }
    }

    pub fn program(&self) -> Program {
        self.editor.program(&self.version)
    }

    /// The file, in its own language and layout.
    pub fn text(&self) -> String {
        self.editor.text(&self.version)
    }

    /// Each change, in words.
    pub fn edits(&self) -> Vec<String> {
        self.editor.describe(&self.version)
    }

    fn with(&self, knob: usize, setting: u8) -> Variation {
        Variation { editor: self.editor.clone(), version: self.version.with(knob, setting) }
    }

    /// Orders changes from the slightest: by their number, then by how far their strengths move.
    fn size(&self) -> (usize, u32) {
        let distance = |(knob, setting): (usize, u8)| {
            let knob = &self.editor.knobs()[knob];
            let [old, new] =
                [0, setting].map(|setting| knob.settings[usize::from(setting)].strength);
            if knob.kind == Kind::Placement {
                u8::BITS + u32::from(setting)
            } else {
                old.distance(new)
            }
        };
        (self.version.edits().count(), self.version.edits().map(distance).sum())
    }
}

impl fmt::Debug for Variation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.edits()).finish()
    }
}

impl Shrink for Variation {
    fn simpler(&self) -> Vec<Variation> {
        self.version.edits().map(|(knob, _)| self.with(knob, 0)).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Correct,
    /// `Condition` also stands for an `exists` that has become allowed.
    Broken(FindingKind),
    /// The search was cut short.
    Undecided,
}

/// Which changes to a program keep it correct.
#[derive(Clone, Debug)]
pub struct Survey {
    pub original: Standing,
    /// Each single change that may break a correct program, or that touches a faulty one.
    pub singles: Vec<(Variation, Standing)>,
    /// Changes that turn the verdict together, although no fewer of them do.
    pub combinations: Vec<(Variation, Standing)>,
    /// How many different variations were searched.
    pub tried: usize,
    /// No search was cut short, and none was left out for lack of time.
    pub complete: bool,
}

impl Survey {
    /// Tries every single change, and a random combination for each of the numbers.
    pub fn new(
        program: &Program,
        options: &search::Options,
        seed: u64,
        numbers: impl Iterator<Item = u64>,
    ) -> Result<Survey, Error> {
        let editor = Arc::new(Editor::new(program));
        let original = Variation { version: editor.original(), editor: editor.clone() };
        let mut goal = Goal::new(program, options);
        // A test headed `PTX` may race, so only a race that it did not have counts against a change.
        if program.dialect == Dialect::PtxLitmus {
            let found = search::explore(
                program,
                &search::Options { stop: search::Stop::Never, ..goal.search.clone() },
            )?;
            goal.search.races = !super::Behaviour::from(&found).races;
        }
        let mut judge = Judge { goal, known: FxHashMap::default() };
        let standing = judge.try_standing(&original)?;
        let mut survey = Survey {
            original: standing,
            singles: Vec::new(),
            combinations: Vec::new(),
            tried: 0,
            complete: true,
        };
        let turns = |other: Standing| {
            other != Standing::Undecided
                && (other == Standing::Correct) != (standing == Standing::Correct)
        };
        for (index, knob) in editor.knobs().iter().enumerate().sorted_by_key(|(_, knob)| knob.span)
        {
            // What only strengthens a correct program leaves it correct, and tells nothing.
            let is_telling = |&setting: &u8| {
                let [old, new] =
                    [0, setting].map(|index| knob.settings[usize::from(index)].strength);
                standing != Standing::Correct || knob.kind == Kind::Placement || !new.covers(old)
            };
            for setting in (1..knob.settings.len() as u8).filter(is_telling) {
                let variation = original.with(index, setting);
                let standing = judge.standing(&variation);
                survey
                    .singles
                    .extend((!knob.is_gap() || turns(standing)).then_some((variation, standing)));
            }
        }
        for number in numbers.take_while(|_| options.budget.spent().is_none()) {
            let variation = Variation::draw(&editor, &mut seeded(seed, number));
            if turns(judge.standing(&variation)) {
                let least = variation.minimised(|variation| turns(judge.standing(variation)));
                if least.size().0 > 1
                    && survey.combinations.iter().all(|(known, _)| known.version != least.version)
                {
                    survey.combinations.push((least.clone(), judge.standing(&least)));
                }
            }
        }
        survey
            .combinations
            .sort_by_key(|(variation, _)| (variation.size(), variation.version.clone()));
        survey.tried = judge.known.len() - 1;
        survey.complete = options.budget.spent().is_none()
            && !judge.known.values().contains(&Standing::Undecided);
        Ok(survey)
    }

    /// The slightest change that breaks a correct program, of those whose text is seen to break it.
    pub fn smallest_break(
        &self,
        reading: &syntax::Options,
        options: &search::Options,
    ) -> Option<&Variation> {
        let all = self
            .singles
            .iter()
            .chain(&self.combinations)
            .filter(|_| self.original == Standing::Correct);
        let broken = all
            .filter(|(_, standing)| matches!(standing, Standing::Broken(_)))
            .map(|(variation, _)| variation);
        broken.sorted_by_key(|variation| variation.size()).find(|variation| {
            let original = variation.program();
            syntax::parse(&original.sources[0].path, &variation.text(), reading).is_ok_and(
                |program| {
                    matches!(Goal::new(&original, options).judge(program), Ok(Judgement::Faulty(_)))
                },
            )
        })
    }
}

struct Judge {
    goal: Goal,
    known: FxHashMap<Version, Standing>,
}

impl Judge {
    fn try_standing(&mut self, variation: &Variation) -> Result<Standing, Error> {
        if let Some(&standing) = self.known.get(&variation.version) {
            return Ok(standing);
        }
        let standing = match self.goal.judge(variation.program())? {
            Judgement::Correct => Standing::Correct,
            Judgement::Faulty(failed) => {
                Standing::Broken(failed.fault.as_ref().map_or(FindingKind::Condition, Fault::kind))
            }
            Judgement::Undecided(_) => Standing::Undecided,
        };
        self.known.insert(variation.version.clone(), standing);
        Ok(standing)
    }

    /// A change can lead a thread to an instruction that has no model.
    fn standing(&mut self, variation: &Variation) -> Standing {
        self.try_standing(variation).unwrap_or(Standing::Undecided)
    }
}
