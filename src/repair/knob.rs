//! The one notion of an edit: a place in the source with a few settings, each of which is both a
//! change to the text and a change to the instructions.

use std::ops::Range;

use itertools::Itertools;

use super::attendance::Attendance;
use crate::program::{Op, Order, Scope, Seat, Span};

/// How much a setting orders. One strength covers another if it has all its bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Strength(u8);

impl Strength {
    pub(super) fn of(order: Option<Order>, scope: Option<Scope>) -> Strength {
        let scope = scope.filter(|_| order != Some(Order::Weak));
        let order = order.map_or(0, |order| {
            let bits = [order.is_strong(), order.acquires(), order.releases(), order == Order::Sc];
            bits.iter().fold(0, |all, &bit| all << 1 | u8::from(bit))
        });
        Strength(order << 4 | scope.map_or(0, |scope| (1 << scope as u8) - 1))
    }

    pub(super) fn of_op(op: &Op) -> Strength {
        match *op {
            Op::Fence { order, scope } => Strength::of(Some(order), Some(scope)),
            Op::Barrier(_) => Strength::of(Some(Order::Sc), None),
            _ => Strength::of(Some(Order::Relaxed), None),
        }
    }

    pub fn covers(self, other: Strength) -> bool {
        self.0 & other.0 == other.0
    }

    /// How many steps of order and scope lie between two strengths.
    pub fn distance(self, other: Strength) -> u32 {
        (self.0 ^ other.0).count_ones()
    }

    /// Grows along every chain of strengths.
    pub(super) fn rank(self) -> u32 {
        self.0.count_ones()
    }
}

/// Text to put in place of some bytes of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Splice {
    pub range: Range<usize>,
    pub text: String,
}

impl Splice {
    pub fn new(range: Range<usize>, text: impl Into<String>) -> Self {
        Splice { range, text: text.into() }
    }

    pub fn insert(at: usize, text: impl Into<String>) -> Self {
        Splice::new(at..at, text)
    }
}

/// What a setting does to each instruction of its knob.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Effect {
    /// Sets the order, the scope or both. A new order drops the fence of a `seq_cst` access.
    Qualify(Option<Order>, Option<Scope>),
    /// Puts this instruction there, or none. A `ClusterWait` brings its arrival with it.
    Put(Option<Op>),
    /// Places the threads anew.
    Seat(Vec<Seat>),
}

#[derive(Clone, Debug)]
pub struct Setting {
    /// In the file's own words, such as `__threadfence()` or `acquire.gpu`; `none` for an absence.
    pub name: String,
    pub strength: Strength,
    pub(super) effect: Effect,
    pub(super) splices: Vec<Splice>,
}

impl Setting {
    pub(super) fn new(name: impl Into<String>, effect: Effect, splices: Vec<Splice>) -> Self {
        let strength = match &effect {
            Effect::Qualify(order, scope) => Strength::of(*order, *scope),
            Effect::Put(Some(op)) => Strength::of_op(op),
            Effect::Put(None) | Effect::Seat(_) => Strength::default(),
        };
        Setting { name: name.into(), strength, effect, splices }
    }

    pub(super) fn absent(splices: Vec<Splice>) -> Self {
        Setting::new("none", Effect::Put(None), splices)
    }

    pub fn is_absent(&self) -> bool {
        self.effect == Effect::Put(None)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The order or scope of accesses.
    Access,
    /// The word `volatile` in a declaration or a cast.
    Volatile,
    /// A memory fence or a proxy fence.
    Fence,
    /// A barrier for a warp, a CTA or a cluster.
    Barrier,
    /// Whether a cluster barrier's arrival releases.
    Arrival,
    /// Where the threads of a litmus test run.
    Placement,
}

/// A body's index, and an index into its code.
pub(super) type Spot = (usize, usize);

/// A knob's index, and that of one of its settings.
pub(super) type Step = (usize, u8);

/// One thing about a program that can be changed by itself.
#[derive(Clone, Debug)]
pub struct Knob {
    pub kind: Kind,
    pub span: Span,
    /// The first is what the file has.
    pub settings: Vec<Setting>,
    pub(super) spots: Vec<Spot>,
    /// Where it is, as in `at line 7`. A barrier of a litmus test has a place in each thread.
    pub(super) places: Vec<String>,
    /// For a new barrier, the threads that come to it.
    pub(super) attendance: Attendance,
}

impl Knob {
    /// Keeps the first of settings that do the same, and so always the file's own.
    pub(super) fn new(
        kind: Kind,
        span: Span,
        spots: Vec<Spot>,
        offered: impl IntoIterator<Item = Setting>,
    ) -> Self {
        let mut settings: Vec<Setting> = Vec::new();
        for setting in offered {
            if settings.iter().all(|known| known.effect != setting.effect) {
                settings.push(setting);
            }
        }
        let places = vec![format!("at line {}", span.line)];
        Knob { kind, span, settings, spots, places, attendance: Attendance::Unknown }
    }

    /// Whether the file has nothing here.
    pub fn is_gap(&self) -> bool {
        self.settings[0].is_absent()
    }

    pub(super) fn covers(&self, setting: u8, other: u8) -> bool {
        let strength = |index: u8| self.settings[usize::from(index)].strength;
        strength(setting).covers(strength(other))
    }

    /// The weakest settings from `now` up that `failing` does not cover. Those of a knob that is
    /// `kept` cover the file's own.
    pub(super) fn next_above(&self, now: u8, failing: u8, kept: bool) -> impl Iterator<Item = u8> {
        let helps = move |&setting: &u8| {
            self.covers(setting, now)
                && !self.covers(failing, setting)
                && (!kept || self.covers(setting, 0))
        };
        // Of two settings that order alike, the earlier is the file's own.
        let outdoes = move |other: u8, setting: u8| {
            self.covers(setting, other) && (other < setting || !self.covers(other, setting))
        };
        let helping = move || self.indices().filter(helps);
        helping().filter(move |&setting| !helping().any(|other| outdoes(other, setting)))
    }

    /// Whether it comes before another knob in one thread of a litmus test, and after it in another.
    pub(super) fn crosses(&self, other: &Knob) -> bool {
        let pairs = self.spots.iter().cartesian_product(&other.spots).filter(|(a, b)| a.0 == b.0);
        self.places.len() > 1 && !pairs.map(|(a, b)| a.1 < b.1).all_equal()
    }

    /// The setting that is a barrier for a warp.
    pub(super) fn warp_barrier(&self) -> Option<u8> {
        let is_for_warp = |it: &Setting| matches!(it.effect, Effect::Put(Some(Op::Warp { .. })));
        self.settings.iter().position(is_for_warp).map(|index| index as u8)
    }

    /// Whether it adds a barrier for a whole cluster.
    pub(super) fn joins_cluster(&self) -> bool {
        self.settings.iter().any(|setting| setting.effect == Effect::Put(Some(Op::ClusterWait)))
    }

    pub(super) fn indices(&self) -> Range<u8> {
        0..self.settings.len() as u8
    }
}

/// For each knob, the index of a setting. All zeros is the file as it stands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(pub Vec<u8>);

impl Version {
    pub fn with(&self, knob: usize, setting: u8) -> Version {
        let mut version = self.clone();
        version.0[knob] = setting;
        version
    }

    pub(super) fn has_all(&self, steps: &[Step]) -> bool {
        steps.iter().all(|&(knob, setting)| self.0[knob] == setting)
    }

    /// The knobs that differ from the file, with their settings.
    pub fn edits(&self) -> impl Iterator<Item = (usize, u8)> {
        self.0.iter().copied().enumerate().filter(|&(_, setting)| setting != 0)
    }
}

impl Effect {
    /// What becomes of an instruction; `None` is no instruction.
    pub(super) fn apply(&self, op: Option<Op>) -> Option<Op> {
        let &Effect::Qualify(order, scope) = self else {
            return if let Effect::Put(new) = self { new.clone() } else { op };
        };
        let mut op = op?;
        match &mut op {
            Op::Load { access, .. }
            | Op::Store { access, .. }
            | Op::Atomic { access, .. }
            | Op::MbarrierUpdate { access, .. }
            | Op::MbarrierWait { access, .. } => {
                access.order = order.unwrap_or(access.order);
                access.scope = if access.order == Order::Volatile {
                    Scope::Sys
                } else {
                    scope.unwrap_or(access.scope)
                };
            }
            Op::Fence { .. } if order.is_some() => return None,
            Op::Fence { scope: own, .. } => *own = scope.unwrap_or(*own),
            Op::ClusterArrive { releases } => *releases = order.is_some_and(Order::releases),
            _ => {}
        }
        Some(op)
    }
}
