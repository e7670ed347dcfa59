//! Where each register is live. The work is the total size of the live ranges, in blocks.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::{Ops, successors};
use crate::program::Register;

pub struct Liveness {
    pub blocks: Vec<Range<usize>>,
    pub live_in: Vec<Vec<Register>>,
    pub live_out: Vec<Vec<Register>>,
}

impl Liveness {
    pub fn of(ops: &Ops, registers: usize) -> Liveness {
        let mut starts = FixedBitSet::with_capacity(ops.len() + 1);
        starts.extend([0, ops.len()]);
        for (pc, (op, _)) in ops.iter().enumerate() {
            if !successors(pc, op).eq([pc + 1]) {
                starts.extend(successors(pc, op).chain([pc + 1]));
            }
        }
        let blocks = starts.ones().tuple_windows().map(|(start, end)| start..end).collect_vec();
        let mut predecessors = vec![Vec::new(); blocks.len() + 1];
        // Each register with a block that reads it before writing it (false) or writes it (true).
        let mut mentions = Vec::new();
        let mut written_in = vec![usize::MAX; registers];
        for (index, block) in blocks.iter().enumerate() {
            for next in successors(block.end - 1, &ops[block.end - 1].0) {
                predecessors[blocks.partition_point(|other| other.start < next)].push(index);
            }
            for (op, _) in &ops[block.clone()] {
                op.for_each_input(|input| {
                    if written_in[input.index()] != index {
                        mentions.push((input, index, false));
                    }
                });
                for output in op.outputs() {
                    written_in[output.index()] = index;
                    mentions.push((output, index, true));
                }
            }
        }
        mentions.sort_unstable();

        let (mut live_in, mut live_out) =
            (vec![Vec::new(); blocks.len()], vec![Vec::new(); blocks.len()]);
        let mut writes = vec![None; blocks.len()];
        let mut pending = Vec::new();
        let add = |list: &mut Vec<Register>, register| {
            let new = list.last() != Some(&register);
            list.extend(new.then_some(register));
            new
        };
        for group in mentions.chunk_by(|a, b| a.0 == b.0) {
            let register = group[0].0;
            for &(_, block, written) in group {
                if written { writes[block] = Some(register) } else { pending.push(block) }
            }
            while let Some(block) = pending.pop() {
                if add(&mut live_in[block], register) {
                    for &before in &predecessors[block] {
                        if add(&mut live_out[before], register) && writes[before] != Some(register)
                        {
                            pending.push(before);
                        }
                    }
                }
            }
        }
        Liveness { blocks, live_in, live_out }
    }
}
