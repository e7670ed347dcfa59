//! Why an outcome is allowed or forbidden, and how a finding comes about.

mod chain;
mod diagram;
mod mechanism;
mod question;
mod sketch;
mod thin_air;

pub use diagram::{Arrow, ArrowKind, Column, Diagram, Node, NodeKind};
pub use question::ask_about;

use itertools::Itertools;

use super::finding::of_condition;
use super::grade::short_search;
use super::scene::Scene;
use super::{Error, Finding, Options, Report, hang};
use crate::model::Model;
use crate::program::{Condition, FindingKind, Program, Quantifier};
use crate::search::{self, Fault, Stop, Waiting, Witness};
use mechanism::Narrator;
use sketch::Sketch;

/// The answer to one question about a program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Explanation {
    /// What is explained, with the answer.
    pub title: String,
    /// The reasoning, a sentence at a time.
    pub steps: Vec<String>,
    /// How the timed machine gets there, if it ran.
    pub machine: Vec<String>,
    /// The execution, cut to the events that matter. It is empty if there is none to show.
    pub diagram: Diagram,
}

/// The most candidate executions that are shown for a forbidden outcome.
const MOST_CASES: usize = 4;

/// Explains what a report found: the answer to an `exists` first, then each finding, and then why
/// a claim holds. `compiled` and `options` are those that the report was made with.
pub fn explain(
    program: &Program,
    compiled: &Program,
    report: &Report,
    options: &Options,
) -> Result<Vec<Explanation>, Error> {
    let compiled = if options.compiler { compiled } else { program };
    let narrator = options.gpu.map(|profile| Narrator {
        compiled,
        profile,
        options: options.machine(program),
    });
    let on_machine = |kind| match (kind, narrator.as_ref()?, &program.condition) {
        (FindingKind::Condition, narrator, Some(condition)) => {
            Some(narrator.of_condition(condition, report.outcomes.as_ref()))
        }
        (FindingKind::Assertion | FindingKind::Hang, narrator, _) => {
            Some(narrator.of_failure(kind))
        }
        _ => None,
    };
    let findings = report.findings.iter().map(|finding| Explanation {
        machine: on_machine(finding.kind).unwrap_or_default(),
        ..of_finding(program, finding, options.model)
    });
    let mut explanations = findings.collect_vec();
    let Some(condition) = &program.condition else { return Ok(explanations) };
    let asks = condition.quantifier == Quantifier::Exists;
    let answer = match &report.witness {
        Some(witness) if asks => {
            let allowed = allowed(program, condition, witness, options)?;
            vec![Explanation {
                machine: on_machine(FindingKind::Condition).unwrap_or_default(),
                ..allowed
            }]
        }
        None if report.is_complete() => forbidden(program, condition, options)?,
        _ => Vec::new(),
    };
    let place = if asks { 0 } else { explanations.len() };
    explanations.splice(place..place, answer);
    Ok(explanations)
}

fn allowed(
    program: &Program,
    condition: &Condition,
    witness: &Witness,
    options: &Options,
) -> Result<Explanation, Error> {
    // An interleaving is the simplest account, if one gives the outcome.
    let stop = Stop::AtKinds(vec![FindingKind::Condition]);
    let simpler = short_search(program, options, Model::Sc, stop)?.witness;
    let witness = simpler.as_ref().unwrap_or(witness);
    let finding = of_condition(program, condition, witness, options.model);
    let mut explanation = of_finding(program, &finding, options.model);
    explanation.title = format!("allowed: exists {}", condition.text);
    if simpler.is_some() {
        explanation
            .steps
            .push("Plain interleaving gives this outcome, so no fence removes it.".into());
    } else if finding.diagnosis.weak {
        explanation.steps.push("No interleaving of the threads gives this execution.".into());
    }
    Ok(explanation)
}

fn forbidden(
    program: &Program,
    condition: &Condition,
    options: &Options,
) -> Result<Vec<Explanation>, Error> {
    let answer = if condition.quantifier == Quantifier::Exists { "forbidden" } else { "holds" };
    let title = format!("{answer}: {} {}", condition.quantifier.name(), condition.text);
    let mut candidates = search::refute(program, &options.search(program))?;
    if candidates.is_empty() {
        candidates.extend(thin_air::find(program, &options.search(program))?);
    }
    let cases = candidates
        .iter()
        .map(|(witness, violation)| chain::explain(program, witness, violation, options.model));
    let mut cases = cases.unique_by(|case| case.steps.clone()).take(MOST_CASES).collect_vec();
    if cases.is_empty() {
        let step = "The search covered every execution, and none ends with such values. There is \
                    no chain to show: no choice of writes for the reads was found that gives them, \
                    even with the axioms set aside.";
        cases.push(Explanation { steps: vec![step.into()], ..Explanation::default() });
    }
    let several = cases.len() > 1;
    for (case, number) in cases.iter_mut().zip(1..) {
        case.title = if several { format!("{title} (attempt {number})") } else { title.clone() };
    }
    Ok(cases)
}

/// Capitalises a clause and ends it.
fn sentence(clause: &str) -> String {
    let first = clause.chars().next().map_or(0, char::len_utf8);
    format!("{}{}.", clause[..first].to_uppercase(), &clause[first..])
}

fn of_finding(program: &Program, finding: &Finding, model: Model) -> Explanation {
    let scene = Scene { program, execution: &finding.witness.execution };
    let diagnosis = &finding.diagnosis;
    let mut sketch = Sketch::new(scene);
    let mut steps = finding.marks.iter().map(|mark| mark.describe(program)).collect_vec();
    match &finding.fault {
        None => sketch.context(finding.witness.final_writes.iter().copied()),
        Some(Fault::Race(a, b) | Fault::MixedSizeRace(a, b)) => {
            sketch.arrow(*a, *b, ArrowKind::Race);
        }
        Some(Fault::Hang(stuck)) => {
            for (stuck, _) in hang::places(program, stuck) {
                let Waiting::Spin(reads) = &stuck.waiting else { continue };
                for &read in reads {
                    let history = hang::history(scene, read);
                    sketch.include(history.iter().copied().chain([read]));
                    for (&write, &next) in history.iter().tuple_windows() {
                        sketch.arrow(write, next, ArrowKind::Overwritten);
                    }
                }
            }
            steps.extend(finding.cause.clone());
            sketch.endings(&finding.marks, None);
        }
        Some(_) => sketch.endings(&finding.marks, Some(&finding.title)),
    }
    for &(early, write) in &diagnosis.stale {
        let missed = scene.event(early).is_read();
        sketch.arrow(early, write, if missed { ArrowKind::Misses } else { ArrowKind::Overwritten });
        steps.push(scene.miss(early, write));
    }
    sketch.include(diagnosis.events.iter().copied());
    for link in &diagnosis.links {
        link.also.into_iter().chain([link.at]).for_each(|at| sketch.lack(at, link.missing));
        steps.push(link.text.clone());
    }
    steps.extend(finding.grade.map(|grade| format!("this is {}", grade.describe())));
    Explanation {
        title: format!("finding ({}): {}", finding.kind.name(), finding.title),
        steps: steps.iter().map(|step| sentence(step)).collect(),
        machine: Vec::new(),
        diagram: sketch.finish(model),
    }
}
