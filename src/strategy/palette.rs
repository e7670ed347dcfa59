//! The random choices that every generator makes: features, seats, scopes, orders and fences.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::litmus::{Statement, Target};
use super::{Feature, Shape};
use crate::program::{Order, Proxy, Scope, Seat};

/// A source of choices, with the leanings of one test.
pub(super) struct Palette<'a> {
    pub rng: &'a mut TestRng,
    features: Vec<Feature>,
    /// How often a scope is drawn freely, and not wide enough for every thread.
    stray_scopes: f64,
    weak_accesses: f64,
    ordered_accesses: f64,
    wide_scope: Scope,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Load,
    Store,
    Atomic,
    Reduction,
}

impl<'a> Palette<'a> {
    pub fn new(rng: &'a mut TestRng, shape: &Shape) -> Self {
        let share = |feature: &Feature| match feature {
            Feature::Atomics | Feature::Data | Feature::Branches => 0.5,
            Feature::Spins | Feature::Clusters | Feature::RareOrders => 0.3,
            _ => 0.15,
        };
        // With few features to choose from, each must come up more often.
        let scale = (3.0 / shape.features.iter().map(share).sum::<f64>()).max(1.0);
        let chosen = |feature: &Feature| rng.random_bool((share(feature) * scale).min(0.85));
        let features = shape.features.iter().copied().filter(chosen).collect();
        let mut lean = |levels: [f64; 3]| levels[rng.random_range(0..levels.len())];
        Palette {
            stray_scopes: lean([0.0, 0.25, 0.8]),
            weak_accesses: lean([0.0, 0.2, 0.5]),
            ordered_accesses: lean([0.1, 0.4, 0.8]),
            wide_scope: Scope::Gpu,
            features,
            rng,
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.random_bool(probability)
    }

    /// True with this probability, if the test has the feature.
    pub fn uses(&mut self, feature: Feature, probability: f64) -> bool {
        self.has(feature) && self.chance(probability)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.random_range(0..choices.len())]
    }

    pub fn seats(&mut self, threads: usize) -> Vec<Seat> {
        let meets = self.has(Feature::Barriers) || self.has(Feature::LabelledBarriers);
        let together = if meets { 0.7 } else { self.pick(&[0.0, 0.3, 0.6]) };
        let mut seats: Vec<Seat> = Vec::new();
        for _ in 0..threads {
            let seat = if !seats.is_empty() && self.chance(together) {
                self.pick(&seats)
            } else {
                let cta = seats.iter().map(|seat| seat.cta + 1).max().unwrap_or(0);
                let cluster = self.has(Feature::Clusters).then(|| self.pick(&[0, 0, 1]));
                let gpu = (cta > 0 && self.uses(Feature::Gpus, 0.5)).into();
                Seat { gpu, cluster, cta, ..Seat::default() }
            };
            seats.push(seat);
        }
        if seats.iter().any(|seat| seat.gpu > 0) {
            self.wide_scope = Scope::Sys;
        }
        seats
    }

    fn scope(&mut self) -> Scope {
        if !self.chance(self.stray_scopes) {
            self.wide_scope
        } else if self.uses(Feature::Clusters, 0.35) {
            Scope::Cluster
        } else {
            self.pick(&[Scope::Cta, Scope::Cta, Scope::Gpu, Scope::Sys])
        }
    }

    pub fn target(&mut self, kind: Kind, location: u8) -> Target {
        let plain = matches!(kind, Kind::Load | Kind::Store);
        let order = if plain && self.chance(self.weak_accesses) {
            Order::Weak
        } else if self.chance(self.ordered_accesses) {
            match kind {
                Kind::Load => Order::Acquire,
                Kind::Store | Kind::Reduction => Order::Release,
                Kind::Atomic => self.pick(&[Order::Acquire, Order::Release, Order::AcqRel]),
            }
        } else if plain && self.uses(Feature::RareOrders, 0.3) {
            Order::Volatile
        } else {
            Order::Relaxed
        };
        let mut target = Target::new(location, order, self.scope());
        target.aliased = self.uses(Feature::Proxies, 0.2);
        if order != Order::Volatile && self.uses(Feature::Proxies, 0.25) {
            let read_only = kind == Kind::Load && order == Order::Weak;
            let proxies = [Proxy::Surface, Proxy::Texture, Proxy::Constant];
            target.proxy = if read_only { self.pick(&proxies) } else { Proxy::Surface };
        }
        target
    }

    pub fn fence(&mut self) -> Statement {
        if self.uses(Feature::Proxies, 0.6) {
            let kinds = [
                Proxy::Generic,
                Proxy::Generic,
                Proxy::Surface,
                Proxy::Surface,
                Proxy::Texture,
                Proxy::Constant,
            ];
            return Statement::ProxyFence(self.pick(&kinds));
        }
        let orders = match self.uses(Feature::RareOrders, 0.4) {
            true => [Order::Acquire, Order::Release],
            false => [Order::AcqRel, Order::Sc],
        };
        Statement::Fence(self.pick(&orders), self.scope())
    }
}
