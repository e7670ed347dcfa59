//! The correct versions that are worth timing.

use super::editor::Editor;
use super::estimate::Estimates;
use super::frontier::{self, Bounds};
use super::goal::{Goal, Judgement};
use super::greedy::{self, Summit};
use super::knob::Version;
use super::trials::{Kept, Trials};
use crate::program::Error;

const IN_FULL: Bounds = Bounds { versions: 16, work: 5000 };
/// For a launch of more threads than `MANY_THREADS`, where each version takes long to rule out.
const AT_SCALE: Bounds = Bounds { versions: 8, work: 3000 };
const MANY_THREADS: usize = 64;
/// For the fix that only adds, where a cheaper one will be looked for next.
const IN_BRIEF: Bounds = Bounds { versions: 3, work: 1500 };

/// A faulty version can take far longer to search than any correct one. So each search gets little
/// effort, and more only if no version is found correct with that.
const EFFORTS: [Option<u64>; 4] = [Some(1 << 12), Some(1 << 16), Some(1 << 20), None];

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
    for effort in EFFORTS {
        let mut goal = goal.clone();
        goal.search.effort = effort;
        if let Some(known) = known.as_ref().filter(|_| effort.is_some()) {
            searches += 1;
            if !matches!(goal.judge(editor.program(known))?, Judgement::Correct) {
                continue;
            }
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
    let is_large = trials.editor.slotted.threads.len() > MANY_THREADS;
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
