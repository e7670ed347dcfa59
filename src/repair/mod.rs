//! The cheapest correct version of a program, over its fences, barriers, orders and scopes.
//!
//! An [`Editor`] finds what can be changed in the file. The frontier searches over those changes
//! on the instructions alone; the timed machine ranks what it finds; and the best are written out,
//! parsed again and checked in full before they are offered.

mod cuda;
mod editor;
mod frontier;
pub(crate) mod goal;
mod knob;
mod lesson;
mod menu;
mod offer;
mod placement;
mod ptx;
mod replay;
mod slots;
mod text;

pub use editor::Editor;
pub use knob::{Kind, Knob, Setting, Strength, Version};
pub use offer::Choice;

use self::frontier::{Estimates, Frontier};
use self::goal::{Goal, Judgement, is_question};
use self::offer::Workshop;
use crate::check;
use crate::machine::{self, Cycles, Profile};
use crate::program::{Dialect, Error, Program, Span};
use crate::syntax::{self, Parsed};

/// What came of looking for a fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// The program is faulty, and the choices are correct.
    Fix,
    /// The program is correct, and so are the choices, which cost less.
    Weaken,
    /// The program is correct, and nothing cheaper was found.
    Keep,
    /// The program has no finding, but neither a condition nor an assertion that a weaker version
    /// could be held to.
    Unstated,
    /// The program is faulty, and no fence, barrier, order or scope helps.
    NoFix,
    /// The program is faulty, and the search for a fix was cut short.
    GaveUp,
    /// The search of the program itself was cut short before it found anything.
    Undecided,
}

/// The answer of [`fix`].
#[derive(Clone, Debug)]
pub struct Repair {
    pub advice: Advice,
    /// The cost of the file as it stands, if the machine runs it to its end.
    pub before: Option<Cycles>,
    /// The cheapest first. The text of each has been checked in full.
    pub choices: Vec<Choice>,
    /// Every correct version with nothing to spare was timed.
    pub exhaustive: bool,
    /// The outcome that the file's `exists` asks about was taken as one that must not happen.
    pub forbids_question: bool,
    /// How many versions were searched.
    pub searches: usize,
}

/// The most correct versions that are timed.
const FINALISTS: usize = 16;

/// Finds the cheapest correct version. `reading` must be what `parsed` was loaded with. Without
/// `options.gpu`, choices are ranked by an estimate and have no cycles.
pub fn fix(
    parsed: &Parsed,
    reading: &syntax::Options,
    options: &check::Options,
) -> Result<Repair, Error> {
    let program = &parsed.program;
    let editor = Editor::new(program);
    let estimates = Estimates::new(&editor, options.gpu.unwrap_or(&Profile::h100()));
    let cost = options.gpu.and_then(|gpu| {
        machine::cost(parsed.compiled(), gpu, &options.machine(program), None).ok()
    });
    let mut repair = Repair {
        advice: Advice::NoFix,
        before: cost.as_ref().map(|cost| cost.cycles),
        choices: Vec::new(),
        exhaustive: true,
        forbids_question: is_question(program),
        searches: 0,
    };
    for (attempt, goal) in goals(program, options).into_iter().enumerate() {
        repair.searches += 1;
        let faulty = match goal.judge(program.clone())? {
            Judgement::Faulty(_) => true,
            _ if attempt > 0 => continue,
            Judgement::Undecided(_) => {
                return Ok(Repair { advice: Advice::Undecided, exhaustive: false, ..repair });
            }
            Judgement::Correct if !goal.is_stated(program) => {
                return Ok(Repair { advice: Advice::Unstated, ..repair });
            }
            Judgement::Correct => false,
        };
        let weakens = goal.is_stated(program) && goal.search.races;
        let kept = editor
            .knobs()
            .iter()
            .map(|knob| !weakens || !runs(&editor, knob, parsed, cost.as_ref()));
        let mut frontier = Frontier::new(&editor, &goal, &estimates, kept.collect());
        let mut finalists: Vec<Version> = Vec::new();
        // The estimate is rough, but not so rough that a version at thrice the least could win.
        let limit = |finalists: &[Version]| {
            finalists.first().map_or(u64::MAX, |first| 3 * estimates.of(first) + 1000)
        };
        while finalists.len() < FINALISTS
            && let Some(version) = frontier.next(limit(&finalists))?
        {
            finalists.push(version);
        }
        repair.searches += frontier.searches;
        repair.exhaustive &=
            !frontier.gave_up && frontier.cut.is_none() && finalists.len() < FINALISTS;
        let workshop =
            Workshop { editor: &editor, goal: &goal, estimates: &estimates, reading, options };
        let found = !finalists.is_empty();
        repair.choices = workshop.choices(finalists, (!faulty).then_some(repair.before));
        repair.advice = match (faulty, repair.choices.is_empty()) {
            (false, false) => Advice::Weaken,
            (false, true) => Advice::Keep,
            (true, false) => Advice::Fix,
            (true, true) if found || !repair.exhaustive => Advice::GaveUp,
            (true, true) => Advice::NoFix,
        };
        if !matches!(repair.advice, Advice::NoFix | Advice::GaveUp) || found {
            repair.forbids_question &= goal.forbids_question;
            break;
        }
    }
    Ok(repair)
}

/// What to aim for, and then what to settle for.
fn goals(program: &Program, options: &check::Options) -> Vec<Goal> {
    let mut goals = Vec::new();
    for forbids_question in [true].into_iter().chain(is_question(program).then_some(false)) {
        let goal = Goal { forbids_question, ..Goal::new(program, &options.search(program)) };
        // Making data atomic ends a race and orders nothing, so only a stated result can justify it.
        let promoting = Goal { promotes_data: goal.is_stated(program), ..goal.clone() };
        goals.extend((promoting.promotes_data && is_kernel(program)).then_some(goal));
        goals.push(promoting.clone());
        // PTX defines the outcomes of a race, and some, as between proxies, cannot be ended.
        if program.dialect == Dialect::PtxLitmus {
            goals.push(Goal {
                search: crate::search::Options { races: false, ..promoting.search },
                ..promoting
            });
        }
    }
    goals
}

fn is_kernel(program: &Program) -> bool {
    program.launches.iter().any(|launch| !launch.kernel.is_empty())
}

/// Whether the launch runs a knob's instructions. What it does not run, another launch may need.
fn runs(editor: &Editor, knob: &Knob, parsed: &Parsed, cost: Option<&machine::Cost>) -> bool {
    let Some(cost) = cost
        .filter(|cost| is_kernel(&parsed.program) && !cost.timeline_truncated && !knob.is_gap())
    else {
        return true;
    };
    let is_timed = |span: Span| {
        cost.timeline
            .iter()
            .any(|stretch| (stretch.span.file, stretch.span.line) == (span.file, span.line))
    };
    knob.spots
        .iter()
        .any(|&(body, pc)| is_timed(editor.slotted.bodies[body].code[pc].origin.in_user_file()))
}
