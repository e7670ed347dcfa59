//! Finds the correct versions that have nothing to spare, those of least estimated cost first.
//!
//! It starts from the weakest version, and raises knobs as the lessons of faulty versions demand.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::estimate::Estimates;
use super::knob::{Step, Version};
use super::trials::{Kept, Trials};
use crate::program::Error;

/// How far to go. Past a bound, a result is not known to be the cheapest.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    pub versions: usize,
    pub work: usize,
}

/// The versions, and whether they are all that there are.
pub(super) fn explore(
    trials: &mut Trials,
    estimates: &Estimates,
    kept: &Kept,
    bounds: Bounds,
) -> Result<(Vec<Version>, bool), Error> {
    let (editor, mark) = (trials.editor, trials.work() + bounds.work);
    // By the least that a version can cost once it heeds the lessons, then by how near it is.
    let mut queue = BinaryHeap::from([(Reverse(0), 0, Reverse(editor.weakest(kept)))]);
    let (mut seen, mut correct) = (FxHashSet::default(), Vec::<Version>::new());
    while let Some((Reverse(promised), spent, Reverse(version))) = queue.pop() {
        if trials.jams(&version).is_some()
            || correct.iter().any(|known| editor.covers(&version, known))
        {
            continue;
        }
        let ways = trials.ways(&version, kept);
        let Some(least) = least_cost(estimates, &version, &ways) else { continue };
        // The estimate is rough, but not so rough that a version at thrice the least could win.
        if correct.first().is_some_and(|first| least > 3 * estimates.of(first) + 1000) {
            continue;
        }
        if correct.len() == bounds.versions || trials.is_past(mark) {
            return Ok((correct, false));
        }
        if least > promised {
            queue.push((Reverse(least), spent, Reverse(version)));
        } else if let Some(hardest) = ways.first() {
            for next in hardest.iter().map(|&(knob, setting)| version.with(knob, setting)) {
                if seen.insert(next.clone()) {
                    let spent = estimates.of(&next);
                    queue.push((Reverse(spent.max(least)), spent, Reverse(next)));
                }
            }
        } else if trials.has_failed(&version) {
            trials.doubtful = true;
        } else if trials.is_correct(&version)? {
            correct.push(version);
        } else {
            queue.push((Reverse(least), spent, Reverse(version)));
        }
    }
    Ok((correct, true))
}

/// A bound on what a version must come to. `None` if some lesson cannot be heeded.
fn least_cost(estimates: &Estimates, version: &Version, ways: &[Vec<Step>]) -> Option<u64> {
    // Lessons that share no knob are paid for one by one.
    let (mut least, mut used) = (estimates.of(version), vec![false; version.0.len()]);
    for steps in ways {
        let cheapest = steps.iter().map(|&step| estimates.extra(version, step)).min()?;
        if steps.iter().all(|&(knob, _)| !used[knob]) {
            steps.iter().for_each(|&(knob, _)| used[knob] = true);
            least += cheapest;
        }
    }
    Some(least)
}
