//! The models, as small differences from one another.

use crate::program::Order;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Model {
    /// The current ISA.
    #[default]
    Ptx,
    /// The published model with proxies, as Dartagnan reads it.
    Ptx75,
    /// The first published model, as Dartagnan reads it.
    Ptx60,
    /// Plain interleaving. Races are still those of `Ptx`.
    Sc,
}

impl Model {
    pub const ALL: [Model; 4] = [Model::Ptx, Model::Ptx75, Model::Ptx60, Model::Sc];

    pub fn name(self) -> &'static str {
        match self {
            Model::Ptx => "ptx",
            Model::Ptx75 => "ptx-7.5",
            Model::Ptx60 => "ptx-6.0",
            Model::Sc => "sc",
        }
    }

    fn is_published(self) -> bool {
        matches!(self, Model::Ptx75 | Model::Ptx60)
    }

    /// Whether a fence of this order can begin a release pattern or end an acquire pattern.
    pub fn fence_forms_patterns(self, order: Order) -> bool {
        order != Order::Sc || !self.is_published()
    }

    /// Whether the read inside `red` can begin an acquire pattern (8.11.1).
    pub fn reductions_acquire(self) -> bool {
        self.is_published()
    }

    /// Whether aliases and proxies weaken causality.
    pub fn has_proxies(self) -> bool {
        matches!(self, Model::Ptx | Model::Ptx75)
    }

    pub fn has_sc_per_location(self) -> bool {
        self != Model::Ptx75
    }

    /// Whether a compare-and-swap that fails writes the old value back.
    pub fn failed_swap_writes(self) -> bool {
        self.is_published()
    }

    /// Whether the write of `atom.exch` depends on its read.
    pub fn exchange_depends(self) -> bool {
        !self.is_published()
    }

    /// Whether a control dependency ends where the paths rejoin, and `r - r` is no dependency.
    pub fn dependencies_fold(self) -> bool {
        !self.is_published()
    }
}
