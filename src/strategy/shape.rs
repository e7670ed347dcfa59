//! How large generated tests are, and what they may contain.

use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feature {
    /// `atom` and `red`, compare-and-swap included.
    Atomics,
    /// Stored values that are computed from loaded ones.
    Data,
    /// Addresses that are computed from loaded values.
    Addresses,
    /// Forward branches that rejoin.
    Branches,
    /// Spin loops and, with atomics, locks.
    Spins,
    /// The ISA's CTA barriers and, with clusters, the cluster barrier.
    Barriers,
    /// Dartagnan's `bar.cta.*`.
    LabelledBarriers,
    /// Aliases, the texture, surface and constant proxies, and their fences.
    Proxies,
    /// Cluster scope and placements.
    Clusters,
    /// A second GPU.
    Gpus,
    /// `volatile`, `fence.acquire` and `fence.release`.
    RareOrders,
    /// Threads with equal code.
    Twins,
}

impl Feature {
    pub const ALL: [Feature; 12] = [
        Feature::Atomics,
        Feature::Data,
        Feature::Addresses,
        Feature::Branches,
        Feature::Spins,
        Feature::Barriers,
        Feature::LabelledBarriers,
        Feature::Proxies,
        Feature::Clusters,
        Feature::Gpus,
        Feature::RareOrders,
        Feature::Twins,
    ];

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Feature::Atomics => "atomics",
            Feature::Data => "data",
            Feature::Addresses => "addresses",
            Feature::Branches => "branches",
            Feature::Spins => "spins",
            Feature::Barriers => "barriers",
            Feature::LabelledBarriers => "labelled-barriers",
            Feature::Proxies => "proxies",
            Feature::Clusters => "clusters",
            Feature::Gpus => "gpus",
            Feature::RareOrders => "rare-orders",
            Feature::Twins => "twins",
        }
    }
}

/// The tests to draw. Each takes a few of the features, so that those meet often.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub threads: RangeInclusive<usize>,
    /// Loads, stores and atomics in the whole test; a lock may add two.
    pub accesses: RangeInclusive<usize>,
    /// The most locations.
    pub locations: u8,
    pub features: Vec<Feature>,
}

impl Default for Shape {
    fn default() -> Self {
        Shape { threads: 2..=4, accesses: 3..=7, locations: 3, features: Feature::ALL.to_vec() }
    }
}

impl Shape {
    pub fn without(mut self, features: &[Feature]) -> Shape {
        self.features.retain(|feature| !features.contains(feature));
        self
    }

    /// Only what Dartagnan's parser reads.
    pub fn for_dartagnan(self) -> Shape {
        self.without(&[
            Feature::Addresses,
            Feature::Barriers,
            Feature::Clusters,
            Feature::RareOrders,
        ])
    }

    /// Only what one real GPU can run, and always to the end.
    pub fn for_device(self) -> Shape {
        self.without(&[
            Feature::Spins,
            Feature::Barriers,
            Feature::LabelledBarriers,
            Feature::Proxies,
            Feature::Gpus,
        ])
    }
}
