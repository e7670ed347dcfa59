//! What the search over strengths leaves out: a stronger setting may cost less or spare an edit,
//! and a `volatile` may have become needless.

use itertools::Itertools;

use super::goal::Judgement;
use super::is_module;
use super::knob::{Kind, Step, Version};
use super::offer::{EDIT_ESTIMATE, Rank, Timed, Workshop};
use crate::program::Order;

/// How many of the best versions are polished.
const POLISHED: usize = 3;
/// A litmus test of no more threads than this is timed so quickly that more can be tried.
const FEW_THREADS: usize = 8;
/// There, each stronger setting is tried whose estimate is at most this much higher, or every one
/// if the accesses and fences have few settings in all.
const NEARBY_ESTIMATE: u64 = 100;
const FEW_SETTINGS: usize = 40;

impl Workshop<'_> {
    /// The versions, with what polishing makes of the best of them, the cheapest first.
    pub fn ranked(&self, versions: Vec<Version>) -> Vec<Timed> {
        let timed = versions.into_iter().map(|version| self.timed(version));
        let timed = timed.sorted_by_cached_key(|timed| self.rank(timed)).collect_vec();
        let program = &self.editor.slotted;
        let is_small = program.threads.len() <= FEW_THREADS && !is_module(program);
        let polished = timed.iter().take(POLISHED).enumerate().map(|(place, timed)| {
            let plain = self.without_volatile(timed.clone());
            self.tidied(if is_small && place == 0 { self.quickened(plain) } else { plain })
        });
        let all = polished.chain(timed.iter().cloned()).unique_by(|timed| timed.version.clone());
        all.sorted_by_cached_key(|timed| self.rank(timed)).collect()
    }

    /// Once barriers or fences order the accesses, `volatile` only holds the compiler back.
    fn without_volatile(&self, timed: Timed) -> Timed {
        let (editor, start) = (self.editor, timed.version.clone());
        let words = editor.knobs().iter().positions(|knob| knob.kind == Kind::Volatile);
        let words = words.filter(|&knob| !self.kept[knob]).collect_vec();
        let plain = words.iter().fold(start.clone(), |version, &knob| {
            let plainer = version.with(knob, 1);
            let program = editor.program(&plainer);
            let suffices = program != editor.program(&version)
                && matches!(self.goal.judge(program), Ok(Judgement::Correct));
            if suffices { plainer } else { version }
        });
        let plain = (plain != start).then(|| self.timed(plain));
        plain.filter(|plain| self.rank(plain).0 < self.rank(&timed).0).unwrap_or(timed)
    }

    /// Takes stronger settings that save cycles, as by keeping two accesses from colliding.
    fn quickened(&self, timed: Timed) -> Timed {
        let (knobs, least) = (self.editor.knobs(), timed.version.clone());
        let is_tiny = self.stronger(&least, u64::MAX).len() <= FEW_SETTINGS;
        let mut steps = self.stronger(&least, if is_tiny { u64::MAX } else { NEARBY_ESTIMATE });
        steps.retain(|&(knob, _)| knobs[knob].kind != Kind::Volatile);
        steps.truncate(FEW_SETTINGS);
        // One step can open the way for another.
        let passes = if is_tiny { 3 } else { 1 };
        (0..passes)
            .try_fold(timed, |best, _| {
                let quicker = self.improved(best.clone(), &steps, |new, old| new.0 < old.0);
                if quicker.version == best.version { Err(best) } else { Ok(quicker) }
            })
            .unwrap_or_else(|best| best)
    }

    /// Undoes edits that save nothing, and tries `fence.sc` for `fence.acq_rel`.
    pub fn tidied(&self, timed: Timed) -> Timed {
        let mut steps = self.stronger(&timed.version, EDIT_ESTIMATE);
        steps.retain(|&(knob, setting)| {
            setting == 0
                || self.editor.knobs()[knob].kind == Kind::Fence
                    && !self.editor.setting(knob, timed.version.0[knob]).is_absent()
        });
        self.improved(timed, &steps, |new, old| new < old)
    }

    /// The steps that leave a correct version correct, and add at most `margin` to its estimate.
    fn stronger(&self, version: &Version, margin: u64) -> Vec<Step> {
        // The published models do not let `fence.sc` release or acquire.
        let fences_rise = self.options.model.fence_forms_patterns(Order::Sc);
        let knobs = self.editor.knobs().iter().enumerate().filter(|(_, knob)| {
            matches!(knob.kind, Kind::Access | Kind::Volatile)
                || knob.kind == Kind::Fence && fences_rise
        });
        let steps = knobs.flat_map(|(index, knob)| {
            let now = version.0[index];
            knob.indices()
                .filter(move |&it| it != now && knob.covers(it, now))
                .map(move |it| (index, it))
        });
        steps.filter(|&step| self.estimates.extra(version, step) <= margin).collect()
    }

    fn improved(&self, start: Timed, steps: &[Step], is_better: fn(Rank, Rank) -> bool) -> Timed {
        steps.iter().fold(start, |best, &(knob, setting)| {
            let tried = self.timed(best.version.with(knob, setting));
            if is_better(self.rank(&tried), self.rank(&best)) { tried } else { best }
        })
    }
}
