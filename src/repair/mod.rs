//! The cheapest correct version of a program, over its fences, barriers, orders and scopes.
//!
//! An [`Editor`] finds what can be changed in the file. Those changes are searched on the
//! instructions alone; the timed machine ranks the correct versions; and the best are written out,
//! parsed again and checked in full before they are offered.

mod attendance;
mod cuda;
mod editor;
mod estimate;
mod finalists;
mod frontier;
pub(crate) mod goal;
mod greedy;
mod knob;
mod lesson;
mod menu;
mod offer;
mod placement;
mod polish;
mod ptx;
mod replay;
mod separation;
mod slots;
mod text;
mod trials;
mod wording;

use std::cell::LazyCell;

use itertools::Itertools;

pub use editor::Editor;
pub use knob::{Kind, Knob, Setting, Strength, Version};
pub use offer::Choice;

use self::estimate::Estimates;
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
    /// Every correct version with nothing to spare was timed, but for those far dearer than the best.
    pub exhaustive: bool,
    /// The outcome that the file's `exists` asks about was taken as one that must not happen.
    pub forbids_question: bool,
    /// Nothing could be taken away: nothing states what the program must do, or none was to be.
    pub only_adds: bool,
    /// How many versions were searched.
    pub searches: usize,
}

/// Finds the cheapest correct version. `reading` must be what `parsed` was loaded with. Without
/// `options.gpu`, choices are ranked by an estimate and have no cycles.
pub fn fix(
    parsed: &Parsed,
    reading: &syntax::Options,
    options: &check::Options,
) -> Result<Repair, Error> {
    repair(parsed, reading, options, true)
}

/// As [`fix`], among the versions that keep all that the file has.
pub fn strengthen(
    parsed: &Parsed,
    reading: &syntax::Options,
    options: &check::Options,
) -> Result<Repair, Error> {
    repair(parsed, reading, options, false)
}

fn repair(
    parsed: &Parsed,
    reading: &syntax::Options,
    options: &check::Options,
    may_weaken: bool,
) -> Result<Repair, Error> {
    let program = &parsed.program;
    let editor = LazyCell::new(|| {
        let is_compiled = program.dialect == Dialect::CudaSource;
        let exact = is_compiled.then(|| cuda::by_statement(program, reading)).flatten();
        Editor::new(exact.as_ref().unwrap_or(program))
    });
    // Only on PTX does a timeline tell exactly which lines run.
    let on_ptx = Program { machine_code: None, ..parsed.compiled().clone() };
    // A faulty program may never end on the machine.
    let brief = check::Options { budget: options.budget.part(4), ..options.clone() };
    let cost =
        options.gpu.and_then(|gpu| machine::cost(&on_ptx, gpu, &brief.machine(program), None).ok());
    let before = match program.dialect {
        Dialect::CudaSource => assembled_cycles(parsed.clone(), reading, &brief),
        _ => cost.as_ref().map(|cost| cost.cycles),
    };
    let mut repair = Repair {
        advice: Advice::NoFix,
        before,
        choices: Vec::new(),
        exhaustive: true,
        forbids_question: is_question(program),
        only_adds: true,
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
            Judgement::Correct if !may_weaken => {
                return Ok(Repair { advice: Advice::Keep, ..repair });
            }
            Judgement::Correct => false,
        };
        let weakens = may_weaken && goal.is_stated(program) && goal.search.races;
        repair.only_adds &= !weakens;
        let (editor, estimates) =
            (&*editor, &Estimates::new(&editor, options.gpu.unwrap_or(&Profile::h100())));
        let is_kept = |knob| !weakens || !runs(editor, knob, parsed, cost.as_ref());
        let kept = editor.knobs().iter().map(is_kept).collect_vec();
        // Whether a `volatile` can go is asked only of the best versions.
        let held = editor.knobs().iter().map(|knob| knob.kind == Kind::Volatile || is_kept(knob));
        let known = (!faulty).then(|| editor.original());
        let hurried = leaving_time_to_check(&goal);
        let finalists = finalists::find(editor, &hurried, estimates, &held.collect_vec(), known)?;
        repair.searches += finalists.searches;
        repair.exhaustive &= finalists.exhaustive;
        let workshop = Workshop { editor, goal: &goal, estimates, kept: &kept, reading, options };
        let found = !finalists.versions.is_empty();
        repair.choices = workshop.choices(finalists.versions, (!faulty).then_some(repair.before));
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

/// What `cost` says of a `.cu` file.
fn assembled_cycles(
    mut parsed: Parsed,
    reading: &syntax::Options,
    options: &check::Options,
) -> Option<Cycles> {
    let gpu = options.gpu?;
    parsed.assemble(reading);
    machine::cycles(parsed.compiled(), gpu, &options.machine(&parsed.program)).ok()
}

/// The goal with half of the time that is left, as nothing is offered until its text is checked.
fn leaving_time_to_check(goal: &Goal) -> Goal {
    let mut hurried = goal.clone();
    hurried.search.budget = goal.search.budget.part(2);
    hurried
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

/// Whether the instructions came from a compiler.
fn is_module(program: &Program) -> bool {
    matches!(program.dialect, Dialect::PtxModule | Dialect::CudaSource)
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
