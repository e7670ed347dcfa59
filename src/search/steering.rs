//! Reads whose value can steer a thread round a fence, an acquire or a release.
//!
//! What follows the rejoin is then ordered after the read for some values only, yet depends on none.
//! So a write that follows such a read in one execution can be its source in another.

use fixedbitset::FixedBitSet;

use super::relevance::{Region, Relevance};
use crate::program::{Body, Op, Register};

/// The steering reads of a body. With `through_memory`, any value that is stored may steer too.
pub(super) fn reads(body: &Body, relevance: &Relevance, through_memory: bool) -> FixedBitSet {
    let flow = &relevance.flow;
    let is_optional = |region: &Region| region.orders && !region.stalls;
    let mut reads = FixedBitSet::with_capacity(body.code.len());
    if !through_memory && !relevance.regions.iter().any(is_optional) {
        return reads;
    }
    let mut entry = vec![FixedBitSet::with_capacity(body.registers.len()); flow.blocks()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in (0..flow.blocks() - 1).rev() {
            let mut steers = FixedBitSet::with_capacity(body.registers.len());
            flow.successors(block).for_each(|next| steers.union_with(&entry[next]));
            for pc in flow.instructions(block).rev() {
                let op = &body.code[pc as usize].op;
                let mut used = op.outputs().any(|register| steers[register.index()]);
                op.outputs().for_each(|register| steers.remove(register.index()));
                if let Op::Branch { .. } = op {
                    let (region, after) = (relevance.region(pc), flow.block_at(flow.rejoin(pc)));
                    let steers_later = |register: &Register| entry[after][register.index()];
                    used = is_optional(region)
                        || !region.stalls
                            && (through_memory && region.writes
                                || region.assigns.iter().any(steers_later));
                }
                reads.set(pc as usize, used && op.reads());
                if used || through_memory && op.writes() {
                    op.for_each_input(|register| steers.insert(register.index()));
                }
            }
            changed |= steers != entry[block];
            entry[block] = steers;
        }
    }
    reads
}
