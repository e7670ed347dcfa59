//! The accesses of one run: which of them raced, how to turn each race round, and why the run saw
//! what it saw.

use itertools::Itertools;

use super::Mechanism;
use super::engine::{Machine, mix};
use super::issue::Issue;
use super::memory::ByteMask;
use super::schedule::{Nudge, Turn};
use super::timing::{CYCLE, Tick};
use super::transaction::Kind;
use crate::program::{Place, Site, Space};

/// How many earlier accesses to its line an access is compared with.
const WINDOW: usize = 12;
/// Warps of one SM hold each other up by a few cycles, which would undo a delay that only just does.
const MARGIN: Tick = 8 * CYCLE;

#[derive(Clone, Copy, Debug)]
struct Access {
    kind: Kind,
    turn: Turn,
    /// The lanes of the path, and the first that has a part in this line.
    path: u32,
    site: Site,
    sm: usize,
    line: usize,
    start: Place,
    bytes: ByteMask,
    issued: Tick,
    served: Tick,
    /// It went through the queue to L2.
    queued: bool,
    hit: bool,
    /// Delaying the start of its warp delays it and nothing before it.
    leads_warp: bool,
    digest: u64,
}

impl Access {
    /// Whether different threads make them, on common bytes, and one writes.
    fn races_with(&self, other: &Access) -> bool {
        self.bytes & other.bytes != 0
            && (self.kind.writes() || other.kind.writes())
            && (self.turn.warp != other.turn.warp || self.path & other.path == 0)
    }

    fn name(&self) -> u64 {
        u64::from(self.site.thread.0) << 32 | u64::from(self.turn.pc)
    }

    fn place_shared_with(&self, other: &Access) -> Place {
        Place {
            offset: self.start.offset + (self.bytes & other.bytes).trailing_zeros(),
            ..self.start
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Trace {
    accesses: Vec<Access>,
    limit: usize,
    /// There were more accesses than the limit.
    pub overflowed: bool,
}

impl Machine<'_> {
    /// Records a transaction, if the run is traced.
    #[inline]
    pub(super) fn note(&mut self, issue: &Issue, index: usize, served: Tick, hit: bool) {
        let Some(trace) = &mut self.trace else { return };
        if trace.accesses.len() == trace.limit {
            trace.overflowed = true;
            return;
        }
        let (transaction, warp) = (&self.transactions.all[index], &self.warps[issue.warp]);
        let access = Access {
            kind: transaction.kind,
            turn: self.turn(issue.warp, &issue.path),
            path: issue.path.mask,
            site: self.site_of(issue.warp, transaction.pieces[0].lane.into(), issue.path.next),
            sm: warp.sm,
            line: transaction.line,
            start: transaction.start,
            bytes: transaction.bytes,
            issued: self.now,
            served,
            queued: transaction.space == Space::Global && served > self.now,
            hit,
            leads_warp: !warp.has_met_others && warp.storage.paths.len() == 1,
            digest: 0,
        };
        if let Some(trace) = &mut self.trace {
            self.transactions.all[index].traced = Some(trace.accesses.len());
            trace.accesses.push(access);
        }
    }

    #[inline]
    pub(super) fn note_value(&mut self, index: usize, digest: u64) {
        if let Some((trace, at)) = self.trace.as_mut().zip(self.transactions.all[index].traced) {
            trace.accesses[at].digest = digest;
        }
    }
}

impl Trace {
    pub fn new(limit: usize) -> Trace {
        Trace { limit, ..Trace::default() }
    }

    pub fn clear(&mut self) {
        self.accesses.clear();
        self.overflowed = false;
    }

    /// Orders the accesses by line and time, and drops the turns of a spin that learnt nothing.
    /// Gives a hash that is the same for runs in which the same accesses met in the same order.
    pub fn summarise(&mut self) -> u64 {
        self.accesses.sort_unstable_by_key(|access| (access.line, access.served, access.issued));
        let (mut kept, mut signature) = (0, 0u64);
        for index in 0..self.accesses.len() {
            let access = self.accesses[index];
            let earlier = || recent(&self.accesses[..kept], &access);
            let own = earlier().find(|earlier| earlier.name() == access.name());
            if access.kind.reads() && own.is_some_and(|own| own.digest == access.digest) {
                continue;
            }
            let source = earlier().find(|e| e.kind.writes() && e.bytes & access.bytes != 0);
            let source = source.map_or(u64::MAX, Access::name);
            signature = signature.wrapping_add(mix([access.name(), source, access.digest]));
            self.accesses[kept] = access;
            kept += 1;
        }
        self.accesses.truncate(kept);
        signature
    }

    /// Each pair of racing accesses, the one that was served first on the left.
    fn races(&self) -> impl Iterator<Item = (&Access, &Access)> {
        self.accesses.iter().enumerate().flat_map(|(index, later)| {
            let earlier = recent(&self.accesses[..index], later);
            earlier.filter(|earlier| earlier.races_with(later)).map(move |earlier| (earlier, later))
        })
    }

    /// Every way to make the loser of a race win it, with the least delay that does.
    pub fn reversals(&self, mut propose: impl FnMut(Nudge, u32)) {
        let past = |from: Tick, to: Tick| ((to - from) / CYCLE + 1).min(u32::MAX.into()) as u32;
        let delay = |access: &Access| match access.leads_warp {
            true => Nudge::Start { warp: access.turn.warp },
            false => Nudge::Stall(access.turn),
        };
        for (a, b) in self.races() {
            if a.sm == b.sm {
                let (a, b) = if a.issued <= b.issued { (a, b) } else { (b, a) };
                propose(delay(a), past(a.issued, b.issued + MARGIN));
                continue;
            }
            propose(delay(a), past(a.served, b.served));
            if a.queued {
                propose(Nudge::Hold(a.turn), past(a.served, b.served));
            }
            if b.kind == Kind::CachedLoad {
                propose(if b.hit { Nudge::Evicted(b.turn) } else { Nudge::Cached(b.turn) }, 0);
            }
        }
        // A copy races with its own thread too, and with accesses to its other end.
        for copy in
            self.accesses.iter().filter(|it| matches!(it.kind, Kind::CopyIn | Kind::CopyOut))
        {
            if copy.kind == Kind::CopyOut {
                propose(Nudge::Cached(copy.turn), 0);
            }
            let later = self.accesses.iter().filter(|other| other.issued > copy.issued);
            for other in later.take(WINDOW) {
                match other.served >= copy.served {
                    true => propose(Nudge::Hold(copy.turn), past(copy.served, other.served)),
                    false => propose(delay(other), past(other.served, copy.served)),
                }
            }
        }
    }

    /// One of the delays that a run could meet, for a random number.
    pub fn any_delay(&self, draw: u64) -> Option<Nudge> {
        let access = self.accesses.get((draw >> 8) as usize % self.accesses.len().max(1))?;
        Some(match draw % 4 {
            0 => Nudge::Start { warp: access.turn.warp },
            1 | 2 if access.queued => Nudge::Hold(access.turn),
            _ => Nudge::Stall(access.turn),
        })
    }

    /// What the hardware did that plain interleaving cannot. Call `summarise` first.
    pub fn mechanisms(&self) -> Vec<Mechanism> {
        let mut found = Vec::new();
        for (a, b) in self.races().filter(|(a, b)| a.sm != b.sm) {
            let place = a.place_shared_with(b);
            if b.hit && a.kind.writes() {
                found.push(Mechanism::StaleLine { store: a.site, load: b.site, place });
            } else if a.kind.reads() && b.kind.writes() && b.issued <= a.served {
                found.push(Mechanism::Queued { store: b.site, load: a.site, place });
            }
        }
        let racing = self.races().flat_map(|(a, b)| [a, b]).unique_by(|a| (a.turn, a.line));
        let racing = racing.sorted_by_key(|access| (access.turn.warp, access.issued)).collect_vec();
        for (index, later) in racing.iter().enumerate() {
            let own = racing[..index].iter().rev().take(WINDOW);
            let own = own.filter(|a| a.turn.warp == later.turn.warp && a.path & later.path != 0);
            for earlier in own.filter(|a| a.issued < later.issued && a.served > later.served) {
                found.push(Mechanism::Overtaken { earlier: earlier.site, later: later.site });
            }
        }
        found
    }
}

/// The latest of `accesses` that are to the line of `access`, newest first.
fn recent<'a>(
    accesses: &'a [Access],
    access: &Access,
) -> impl Iterator<Item = &'a Access> + use<'a> {
    let line = access.line;
    accesses.iter().rev().take_while(move |earlier| earlier.line == line).take(WINDOW)
}
