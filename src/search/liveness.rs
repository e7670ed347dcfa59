//! The registers whose values can reach some kind of use, directly or through a branch.

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::region::{Region, Regions};
use crate::program::{Body, Flow, Op, Register};

/// What counts as a use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sinks {
    /// An access, a barrier or an assertion.
    Effects,
    /// The same, but for the values of plain stores.
    EffectsButStoredValues,
    /// A branch that goes round a fence, an acquire or a release, and rejoins.
    Ordering,
    /// The same, or a write, whose value another thread may branch on.
    OrderingOrWrites,
}

/// In order. Few are live at once, however many a body has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Registers(pub Vec<Register>);

impl Registers {
    pub fn contains(&self, register: Register) -> bool {
        self.0.binary_search(&register).is_ok()
    }

    fn insert(&mut self, register: Register) {
        if let Err(index) = self.0.binary_search(&register) {
            self.0.insert(index, register);
        }
    }

    /// Whether it was there.
    fn remove(&mut self, register: Register) -> bool {
        self.0.binary_search(&register).map(|index| self.0.remove(index)).is_ok()
    }
}

#[derive(Debug)]
pub(super) struct Liveness {
    /// The live registers at the start of each block.
    pub entry: Vec<Registers>,
    /// For each block, whether the branch that ends it decides anything.
    decides: Vec<bool>,
    sinks: Sinks,
}

impl Sinks {
    pub fn are_in(self, region: Region) -> bool {
        match self {
            Sinks::Effects | Sinks::EffectsButStoredValues => region.has_effects,
            Sinks::Ordering => region.orders && !region.stalls,
            Sinks::OrderingOrWrites => (region.orders || region.writes) && !region.stalls,
        }
    }

    fn include(self, op: &Op) -> bool {
        match self {
            Sinks::Effects | Sinks::EffectsButStoredValues => {
                !matches!(op, Op::Compute { .. } | Op::Sleep { .. })
            }
            Sinks::Ordering => false,
            Sinks::OrderingOrWrites => op.writes(),
        }
    }
}

impl Liveness {
    /// `observed` are the registers that are live at the exit.
    pub fn new(
        body: &Body,
        flow: &Flow,
        regions: &Regions,
        observed: &[Register],
        sinks: Sinks,
    ) -> Self {
        let mut entry = vec![Registers::default(); flow.blocks()];
        observed.iter().for_each(|&register| entry[flow.blocks() - 1].insert(register));
        let decides = regions.all().map(|region| sinks.are_in(region)).collect();
        let mut liveness = Liveness { entry, decides, sinks };
        // Whether a block, or the region of its branch, assigns a live register.
        let mut assigns_live = vec![false; flow.blocks()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in (0..flow.blocks() - 1).rev() {
                let mut any_used = !regions.after(block).stalls
                    && regions.outermost(block).any(|inner| assigns_live[inner]);
                liveness.decides[block] |= any_used;
                let live = liveness.walk(body, flow, block, |_, used, _| any_used |= used);
                changed |= live != liveness.entry[block] || any_used != assigns_live[block];
                (liveness.entry[block], assigns_live[block]) = (live, any_used);
            }
        }
        liveness
    }

    /// The instructions whose results are live.
    pub fn used(&self, body: &Body, flow: &Flow) -> FixedBitSet {
        let mut all = FixedBitSet::with_capacity(body.code.len());
        for block in 0..flow.blocks() {
            self.walk(body, flow, block, |pc, used, _| all.set(pc as usize, used));
        }
        all
    }

    /// Goes back through a block. `visit` gets each instruction, whether its result is live, and
    /// the registers that are live before it.
    pub fn walk(
        &self,
        body: &Body,
        flow: &Flow,
        block: usize,
        mut visit: impl FnMut(u32, bool, &Registers),
    ) -> Registers {
        let mut onward = flow.successors(block).map(|next| self.entry[next].0.as_slice());
        let [first, second] = [onward.next(), onward.next()].map(Option::unwrap_or_default);
        let mut live = Registers(first.iter().merge(second).dedup().copied().collect());
        for pc in flow.instructions(block).rev() {
            let op = &body.code[pc as usize].op;
            let used = op.outputs().filter(|&register| live.remove(register)).count() > 0;
            let inputs_count = match op {
                Op::Store { address, .. }
                    if self.sinks == Sinks::EffectsButStoredValues && body.local_bytes == 0 =>
                {
                    address.base.register().into_iter().for_each(|base| live.insert(base));
                    false
                }
                Op::Branch { .. } => self.decides[block],
                _ => used || self.sinks.include(op),
            };
            if inputs_count {
                op.for_each_input(|register| live.insert(register));
            }
            visit(pc, used, &live);
        }
        live
    }
}
