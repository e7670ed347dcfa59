//! The main verb: a verdict on one program, with its findings, outcomes and costs.
//!
//! ```
//! use warpfence::{check, syntax};
//!
//! let text = "PTX SB
//! { x = 0; y = 0; }
//! P0@cta 0,gpu 0       | P1@cta 1,gpu 0       ;
//! st.relaxed.gpu x, 1  | st.relaxed.gpu y, 1  ;
//! ld.relaxed.gpu r0, y | ld.relaxed.gpu r0, x ;
//! exists (P0:r0 == 0 /\\ P1:r0 == 0)";
//! let program = syntax::parse("sb.litmus", text, &syntax::Options::default())?;
//! let report = check::check(&program, &check::Options::default())?;
//! assert_eq!(report.holds, Some(true));
//! assert_eq!(report.outcomes.map(|outcomes| outcomes.len()), Some(4));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

mod coverage;
mod explain;
mod finding;
mod grade;
mod hang;
mod link;
mod scene;
mod timed;
mod verdict;

pub use coverage::{Gap, Note};
pub use explain::{
    Arrow, ArrowKind, Column, Diagram, Explanation, Node, NodeKind, ask_about, explain,
};
pub use finding::{Finding, Mark};
pub use grade::Grade;
pub use link::Missing;
pub use timed::Timed;
pub use verdict::Verdict;

use crate::machine::{self, Profile};
use crate::model::Model;
use crate::program::{Budget, Expectation, Launch, Program, Quantifier, Warps};
use crate::search::{self, Outcomes, Witness};

/// Why a program could not be checked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The program is malformed, unsupported or past a limit.
    #[error(transparent)]
    Input(#[from] crate::program::Error),
    /// Two engines disagree, so neither can be trusted on this program.
    #[error("INTERNAL ERROR, a fault in warpfence itself: {0}")]
    Internal(String),
}

/// What to check, and how hard. The default lists outcomes under `ptx`, with no timed machine and
/// no time-out.
#[derive(Clone, Debug)]
pub struct Options<'a> {
    /// The memory model.
    pub model: Model,
    /// List every outcome. Without it the timed machine does not run either.
    pub outcomes: bool,
    /// Keep looking after a kernel's first finding. Litmus tests are always searched to the end.
    pub all: bool,
    /// Grade each finding, which takes up to two further short searches.
    pub grade: bool,
    /// The card that the timed machine stands for.
    pub gpu: Option<&'a Profile>,
    /// Whether the timed machine runs the code as an optimiser leaves it.
    pub compiler: bool,
    /// The seed of the timed machine's random schedules.
    pub seed: u64,
    /// When to give up.
    pub budget: Budget,
    /// Workers for the search. A report that is not cut short is the same for any number.
    pub jobs: usize,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Options {
            model: Model::Ptx,
            outcomes: true,
            all: false,
            grade: true,
            gpu: None,
            compiler: true,
            seed: 0,
            budget: Budget::default(),
            jobs: 1,
        }
    }
}

impl Options<'_> {
    /// A search to the end that lists no outcomes.
    pub(crate) fn search(&self, program: &Program) -> search::Options {
        search::Options {
            model: self.model,
            warps: program.warps.unwrap_or_default(),
            outcomes: false,
            budget: self.budget.clone(),
            jobs: self.jobs,
            ..search::Options::default()
        }
    }

    /// What the timed machine is asked under these options.
    pub fn machine(&self, program: &Program) -> machine::Options {
        machine::Options {
            compiler: self.compiler,
            warps: program.warps.unwrap_or_default(),
            seed: self.seed,
            budget: self.budget.clone(),
            ..machine::Options::default()
        }
    }
}

/// Everything that `check` has to say about one program.
#[derive(Clone, Debug)]
pub struct Report {
    /// What a script should make of it.
    pub verdict: Verdict,
    /// Whether the condition holds as it is stated; `None` if there is none or it is undecided.
    pub holds: Option<bool>,
    /// An example for `exists`, or a counterexample to `forall` or `~exists`.
    pub witness: Option<Witness>,
    /// In the order of their source lines, with a broken claim last.
    pub findings: Vec<Finding>,
    /// The findings that a comment accepts.
    pub waived: Vec<Finding>,
    /// Each word of the `expect` line, and whether it is met; `None` if that is undecided.
    pub expectations: Vec<(Expectation, Option<bool>)>,
    /// The outcomes found, if they were asked for.
    pub outcomes: Option<Outcomes>,
    /// What the timed machine made of them.
    pub timed: Option<Timed>,
    /// The model that the verdict holds under.
    pub model: Model,
    /// What the verdict takes for granted about lanes.
    pub warps: Warps,
    /// What else the verdict rests on.
    pub notes: Vec<Note>,
    /// Why not every execution is accounted for.
    pub gap: Option<Gap>,
    /// After a search that was cut short, the largest smaller launch that was seen to finish.
    pub smaller_launch: Option<Vec<Launch>>,
}

impl Report {
    /// Whether every execution is accounted for.
    pub fn is_complete(&self) -> bool {
        self.gap.is_none()
    }
}

/// Checks a program. Its lanes run as `Program::warps` says.
pub fn check(program: &Program, options: &Options) -> Result<Report, Error> {
    check_compiled(program, program, options)
}

/// As [`check`], where the timed machine runs `compiled`: what an optimiser made of `program`.
pub fn check_compiled(
    program: &Program,
    compiled: &Program,
    options: &Options,
) -> Result<Report, Error> {
    verdict::validate(program)?;
    let allowance = options.budget.deadline.map(|end| end - std::time::Instant::now());
    let asked = search::Options {
        outcomes: options.outcomes,
        stop: verdict::stop(program, options.all),
        ..options.search(program)
    };
    let exploration = search::explore(program, &asked)?;
    let gap = coverage::gap(program, &exploration, options.gpu);
    let witnessed = exploration.witness.is_some();
    let decided = (witnessed || gap.is_none()).then_some(witnessed);
    let holds =
        program.condition.as_ref().zip(decided).map(|(condition, witnessed)| {
            witnessed == (condition.quantifier == Quantifier::Exists)
        });
    let (findings, waived) = finding::describe_all(program, &exploration, options)?;
    let facts = verdict::Facts { program, findings: &findings, decided, complete: gap.is_none() };
    let timed = options.gpu.filter(|_| options.outcomes).map(|profile| {
        let compiled = if options.compiler { compiled } else { program };
        Timed::new([program, compiled], &exploration, profile, options)
    });
    Ok(Report {
        verdict: facts.verdict(),
        expectations: facts.expectations(),
        holds,
        timed: timed.transpose()?,
        model: options.model,
        warps: asked.warps,
        notes: coverage::notes(program, &exploration, options.model),
        smaller_launch: coverage::smaller_launch(program, &exploration, &asked, allowance),
        gap,
        findings,
        waived,
        witness: exploration.witness,
        outcomes: options.outcomes.then_some(exploration.outcomes),
    })
}
