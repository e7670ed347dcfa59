//! Takes down what each warp spends its time on.
//!
//! Which warps are the slowest is known only when a run ends, so the first run keeps every warp's
//! time. If that is too much, or there are other runs, they are made again to follow those warps.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Cause;
use super::timing::Tick;

/// How many stretches the timeline shows, and how many more are kept in brief.
const MOST_SHOWN: usize = 200_000;
const MOST_IN_BRIEF: usize = 8_000_000;

/// A warp, its step, what it waits for, and when.
pub(super) type Stretch = (usize, u32, Cause, Range<Tick>);

#[derive(Clone, Debug, Default)]
pub(super) struct Recorder {
    shown: Vec<Stretch>,
    /// The later ones' warps, steps, causes and lengths.
    brief: Vec<(u32, u32, Cause, u32)>,
    /// If any warps are followed, in ascending order, their later stretches are summed instead.
    followed: Vec<usize>,
    sums: FxHashMap<(u32, Cause), Tick>,
    has_lost: bool,
}

impl Recorder {
    pub fn following(warps: Vec<usize>) -> Self {
        Recorder { followed: warps, ..Recorder::default() }
    }

    #[inline]
    pub fn record(&mut self, (warp, step, cause, time): Stretch) {
        let ticks = time.end - time.start;
        if self.shown.len() < MOST_SHOWN {
            self.shown.push((warp, step, cause, time));
        } else if self.followed.binary_search(&warp).is_ok() {
            *self.sums.entry((step, cause)).or_default() += ticks;
        } else if self.followed.is_empty()
            && self.brief.len() < MOST_IN_BRIEF
            && let Ok(ticks) = ticks.try_into()
        {
            self.brief.push((warp as u32, step, cause, ticks));
        } else {
            self.has_lost = true;
        }
    }

    /// Whether it has the parts of every warp.
    pub fn is_whole(&self) -> bool {
        !self.has_lost && self.sums.is_empty()
    }

    /// What these warps spent at each step on each cause. They are in ascending order.
    pub fn parts(&self, warps: &[usize]) -> FxHashMap<(u32, Cause), Tick> {
        let shown = self.shown.iter().map(|it| (it.0, it.1, it.2, it.3.end - it.3.start));
        let brief = self.brief.iter().map(|it| (it.0 as usize, it.1, it.2, it.3.into()));
        let mut parts = self.sums.clone();
        for (_, step, cause, ticks) in
            shown.chain(brief).filter(|it| warps.binary_search(&it.0).is_ok())
        {
            *parts.entry((step, cause)).or_default() += ticks;
        }
        parts
    }

    pub fn is_timeline_truncated(&self) -> bool {
        !self.is_whole() || !self.brief.is_empty()
    }

    /// Warp by warp.
    pub fn into_timeline(mut self) -> Vec<Stretch> {
        self.shown.sort_by_key(|stretch| stretch.0);
        self.shown
    }
}
