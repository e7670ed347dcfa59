//! What lies between each branch and its rejoin.

use std::sync::OnceLock;

use fixedbitset::FixedBitSet;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::program::{Body, Flow, Op, Register};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Region {
    pub loops: bool,
    /// It holds a loop or a barrier, so everything after it depends on the branch too.
    pub stalls: bool,
    pub has_effects: bool,
    pub writes: bool,
    /// It holds a fence, an acquire or a release.
    pub orders: bool,
}

/// The region of each block. Nested ones are summed up once, so a long `else if` takes linear time.
#[derive(Debug)]
pub(super) struct Regions {
    /// From each block to those whose running it decides directly.
    control: DiGraph<Region, ()>,
    assigned: Vec<OnceLock<Vec<Register>>>,
}

pub(super) fn is_meeting(op: &Op) -> bool {
    matches!(op, Op::Barrier(_) | Op::Warp { .. } | Op::ClusterArrive { .. } | Op::ClusterWait)
}

impl Region {
    fn of(op: &Op) -> Region {
        let is_pure = matches!(
            op,
            Op::Compute { .. }
                | Op::Special { .. }
                | Op::Branch { .. }
                | Op::Sleep { .. }
                | Op::Exit
        );
        Region {
            loops: false,
            stalls: is_meeting(op),
            has_effects: !is_pure,
            writes: op.writes(),
            orders: matches!(op, Op::ProxyFence { .. })
                || op.order().is_some_and(|order| order.acquires() || order.releases()),
        }
    }

    fn with(self, other: Region) -> Region {
        Region {
            loops: self.loops | other.loops,
            stalls: self.stalls | other.stalls,
            has_effects: self.has_effects | other.has_effects,
            writes: self.writes | other.writes,
            orders: self.orders | other.orders,
        }
    }
}

impl Regions {
    pub fn new(body: &Body, flow: &Flow) -> Self {
        let mut control = DiGraph::with_capacity(flow.blocks(), 0);
        (0..flow.blocks()).for_each(|_| _ = control.add_node(Region::default()));
        for block in 0..flow.blocks() {
            for inner in flow.dependents(block) {
                control.add_edge(NodeIndex::new(block), NodeIndex::new(inner), ());
            }
        }
        let own = |block: usize| {
            let ops = flow.instructions(block).map(|pc| Region::of(&body.code[pc as usize].op));
            ops.fold(Region::default(), Region::with)
        };
        let own: Vec<Region> = (0..flow.blocks()).map(own).collect();
        // Components come after all that they reach.
        for blocks in kosaraju_scc(&control) {
            let loops = blocks.len() > 1 || control.contains_edge(blocks[0], blocks[0]);
            let cycle = Region { loops, stalls: loops, has_effects: loops, ..Region::default() };
            let inner = blocks.iter().flat_map(|&block| control.neighbors(block));
            let region = inner
                .map(|inner| own[inner.index()].with(control[inner]))
                .fold(cycle, Region::with);
            blocks.into_iter().for_each(|block| control[block] = region);
        }
        Regions { control, assigned: (0..flow.blocks()).map(|_| OnceLock::new()).collect() }
    }

    /// The region of the branch that ends a block.
    #[inline]
    pub fn after(&self, block: usize) -> Region {
        self.control[NodeIndex::new(block)]
    }

    pub fn all(&self) -> impl Iterator<Item = Region> {
        self.control.node_weights().copied()
    }

    /// The blocks of a region that lie in no region within it.
    pub fn outermost(&self, block: usize) -> impl Iterator<Item = usize> {
        self.control.neighbors(NodeIndex::new(block)).map(NodeIndex::index)
    }

    /// The registers that either path from the branch at `pc` may assign.
    pub fn assigned(&self, body: &Body, flow: &Flow, pc: u32) -> &[Register] {
        self.assigned[flow.block_at(pc)].get_or_init(|| {
            let inside = flow.region(pc).0.into_iter().flat_map(|block| flow.instructions(block));
            let outputs = inside.flat_map(|pc| body.code[pc as usize].op.outputs());
            let assigned: FixedBitSet = outputs.map(Register::index).collect();
            assigned.ones().map(|index| Register(index as u32)).collect()
        })
    }
}
