//! How long a job may run, and why one stopped early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Site;

/// A deadline and a way to stop from outside. The default never runs out.
#[derive(Clone, Debug, Default)]
pub struct Budget {
    pub deadline: Option<Instant>,
    /// Set it, from a signal handler say, to stop the job with what it has found.
    pub interrupt: Arc<AtomicBool>,
}

impl Budget {
    /// The same budget, ending no later than `limit` from now.
    pub fn within(&self, limit: Duration) -> Budget {
        let end = Instant::now().checked_add(limit);
        Budget {
            deadline: self.deadline.into_iter().chain(end).min(),
            interrupt: self.interrupt.clone(),
        }
    }

    /// The same budget with one part in `parts` of the time that is left.
    pub(crate) fn part(&self, parts: u32) -> Budget {
        let left = self.deadline.map(|end| end.saturating_duration_since(Instant::now()));
        self.within(left.map_or(Duration::MAX, |left| left / parts))
    }

    /// Why the job must stop now, if it must.
    pub fn spent(&self) -> Option<Cut> {
        if self.interrupt.load(Ordering::Relaxed) {
            return Some(Cut::Interrupted);
        }
        let late = self.deadline.is_some_and(|end| Instant::now() >= end);
        late.then_some(Cut::Timeout)
    }
}

/// Why a search did not cover every execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    Timeout,
    Interrupted,
    /// A loop that is no pure spin kept turning at this instruction.
    Loop(Site),
    /// One execution has more contended events than the stated limit.
    Events,
    /// The search outgrew its memory limit.
    Memory,
    /// The search used up the work that it was allowed.
    Effort,
}
