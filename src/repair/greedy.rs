//! One way up to a correct version and one way down from it, for where the ways are too many.

use std::cmp::Reverse;

use itertools::Itertools;

use super::estimate::Estimates;
use super::knob::Version;
use super::trials::{Kept, Trials};
use crate::program::Error;

/// The most work for one climb or descent.
const MOST_WORK: usize = 20_000;

pub(super) enum Summit {
    Correct(Version),
    /// An execution stays faulty whatever else is raised.
    Incurable,
    OutOfReach,
}

/// Heeds each lesson by its cheapest step, and never turns back but from a barrier that jams.
pub(super) fn climb(
    trials: &mut Trials,
    estimates: &Estimates,
    kept: &Kept,
) -> Result<Summit, Error> {
    let (floor, mark) = (trials.editor.weakest(kept), trials.work() + MOST_WORK);
    let mut version = floor.clone();
    while !trials.is_past(mark) {
        let ways = trials.ways(&version, kept);
        if let Some(hardest) = ways.first() {
            let open = hardest
                .iter()
                .filter(|&&(knob, setting)| trials.jams(&version.with(knob, setting)).is_none());
            let cheapest = open.min_by_key(|step| {
                let heeded = ways.iter().filter(|steps| steps.contains(step)).count();
                (estimates.extra(&version, **step), Reverse(heeded))
            });
            let Some(&(knob, setting)) = cheapest else { return Ok(Summit::Incurable) };
            version.0[knob] = setting;
        } else if trials.has_failed(&version) {
            break;
        } else if trials.is_correct(&version)? {
            return Ok(Summit::Correct(version));
        } else if let Some(culprits) = trials.jams(&version) {
            culprits.iter().for_each(|&(knob, _)| version.0[knob] = floor.0[knob]);
        }
    }
    Ok(Summit::OutOfReach)
}

/// Lowers a correct version as far as the lessons allow, its dearest knobs first.
pub(super) fn descend(
    trials: &mut Trials,
    estimates: &Estimates,
    kept: &Kept,
    top: Version,
) -> Result<Version, Error> {
    let (knobs, mark) = (trials.editor.knobs(), trials.work() + MOST_WORK);
    let cost = |knob: usize, setting: u8| estimates.of_step((knob, setting));
    let dearest =
        (0..knobs.len()).sorted_by_key(|&knob| Reverse(cost(knob, top.0[knob]))).collect_vec();
    trials.known = Some(top.clone());
    while !trials.is_past(mark) {
        let lowered = dearest.iter().fold(top.clone(), |version, &index| {
            let (knob, now) = (&knobs[index], top.0[index]);
            let below = knob.indices().filter(|&setting| {
                !knob.covers(setting, now)
                    && knob.covers(now, setting)
                    && (!kept[index] || knob.covers(setting, 0))
            });
            let cheapest = below.sorted_by_key(|&setting| cost(index, setting));
            let mut lowered = cheapest.map(|setting| version.with(index, setting));
            lowered.find(|lowered| trials.may_be_correct(lowered)).unwrap_or(version.clone())
        });
        if trials.has_failed(&lowered) {
            break;
        } else if trials.is_correct(&lowered)? {
            return Ok(lowered);
        }
    }
    Ok(top)
}
