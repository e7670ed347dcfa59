//! The correct versions that are worth timing.

use super::editor::Editor;
use super::estimate::Estimates;
use super::frontier::{self, Bounds};
use super::goal::{Goal, Judgement};
use super::greedy::{self, Summit};
use super::is_module;
use super::knob::Version;
use super::trials::{Kept, Trials};
use crate::program::Error;

const IN_FULL: Bounds = Bounds { versions: 16, work: 5000 };
/// For compiled code or many threads, where each version takes long to rule out or to time.
const AT_SCALE: Bounds = Bounds { versions: 8, work: 2400 };
const MANY_THREADS: usize = 64;
/// For the fix that only adds, where a cheaper one will be looked for next.
const IN_BRIEF: Bounds = Bounds { versions: 3, work: 1200 };

/// A faulty version can take far longer to search than any correct one. So each search gets little
/// effort, and more only if no version is found correct with that.
const EFFORTS: [Option<u64>; 4] = [Some(1 << 12), Some(1 << 16), Some(1 << 20), None];
const THREADS_FOR_AN_EFFORT: usize = 4;

#[derive(Default)]
pub(super) struct Finalists {
    pub versions: Vec<Version>,
    /// No other version is worth timing. If there are none, no version is correct.
    pub exhaustive: bool,
    pub searches: usize,
}

/// `known` is the file itself, if that is correct.
pub(super) fn find(
    editor: &Editor,
    goal: &Goal,
    estimates: &Estimates,
    kept: &Kept,
    known: Option<Version>,
) -> Result<Finalists, Error> {
    let (mut found, mut searches) = (Finalists::default(), 0);
    let scale = editor.slotted.threads.len().div_ceil(THREADS_FOR_AN_EFFORT) as u64;
    for effort in EFFORTS {
        let mut goal = goal.clone();
        goal.search.effort = effort.map(|effort| effort * scale);
        // No version is likely to be decided with less than the file itself takes.
        searches += usize::from(effort.is_some());
        if effort.is_some()
            && matches!(goal.judge(editor.program(&editor.original()))?, Judgement::Undecided(_))
        {
            continue;
        }
        let mut trials = Trials::new(editor, goal, known.clone());
        found = search(&mut trials, estimates, kept)?;
        searches += trials.searches();
        if !trials.starved || known.is_some() {
            break;
        }
    }
    Ok(Finalists { searches, ..found })
}

fn search(trials: &mut Trials, estimates: &Estimates, kept: &Kept) -> Result<Finalists, Error> {
    let mut versions = Vec::new();
    // A fix that only adds is the easier to find, and it shows that there is one.
    if trials.known.is_none() && kept.contains(&false) {
        let added = within(trials, estimates, &vec![true; kept.len()], IN_BRIEF)?;
        // Taking something away cures nothing but a barrier that jams.
        if added.versions.is_empty() && added.exhaustive && !trials.jammed {
            return Ok(added);
        }
        trials.known = added.versions.first().cloned();
        versions = added.versions;
    }
    let program = &trials.editor.slotted;
    let is_large = program.threads.len() > MANY_THREADS || is_module(program);
    let mut found = within(trials, estimates, kept, if is_large { AT_SCALE } else { IN_FULL })?;
    versions.retain(|version| !found.versions.contains(version));
    found.versions.extend(versions);
    Ok(found)
}

fn within(
    trials: &mut Trials,
    estimates: &Estimates,
    kept: &Kept,
    bounds: Bounds,
) -> Result<Finalists, Error> {
    let (mut versions, mut exhaustive) = frontier::explore(trials, estimates, kept, bounds)?;
    if versions.is_empty() && (!exhaustive || trials.known.is_some()) {
        let summit = greedy::climb(trials, estimates, kept)?;
        exhaustive = matches!(summit, Summit::Incurable) && trials.known.is_none();
        let climbed = if let Summit::Correct(version) = summit { Some(version) } else { None };
        for top in climbed.into_iter().chain(trials.known.clone()) {
            versions.push(greedy::descend(trials, estimates, kept, top)?);
        }
        versions.dedup();
    }
    Ok(Finalists { versions, exhaustive: exhaustive && !trials.doubtful, searches: 0 })
}
