//! The control flow of a body: blocks, loops, and where the paths from a branch rejoin.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use petgraph::algo::{dominators, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Reversed;

use super::{Body, Op};

/// Basic blocks in code order, then an empty one that stands for the exit.
#[derive(Clone, Debug)]
pub struct Flow {
    graph: DiGraph<Range<u32>, ()>,
    block_at: Vec<u32>,
    post_dominator: Vec<usize>,
    /// The strongly connected component of each block that lies on a cycle.
    cycle: Vec<Option<u32>>,
    earliest: Vec<u32>,
}

impl Flow {
    pub fn new(body: &Body) -> Flow {
        let end = body.code.len();
        let mut starts = FixedBitSet::with_capacity(end + 1);
        starts.extend([0, end]);
        for (pc, instruction) in body.code.iter().enumerate() {
            match instruction.op {
                Op::Branch { target, .. } => starts.extend([pc + 1, target as usize]),
                Op::Exit => starts.insert(pc + 1),
                _ => {}
            }
        }
        let mut graph: DiGraph<Range<u32>, ()> = DiGraph::new();
        let mut block_at = Vec::with_capacity(end + 1);
        for (start, next) in starts.ones().zip(starts.ones().skip(1).chain([end])) {
            let block = graph.add_node(start as u32..next as u32);
            block_at.resize(next.max(start + 1), block.index() as u32);
        }
        let exit = NodeIndex::new(graph.node_count() - 1);
        for block in graph.node_indices().take(exit.index()) {
            let next = graph[block].end;
            let targets = match body.code[next as usize - 1].op {
                Op::Branch { test, target } => [Some(target), test.map(|_| next)],
                Op::Exit => [Some(end as u32), None],
                _ => [Some(next), None],
            };
            for target in targets.into_iter().flatten() {
                graph.add_edge(block, block_at[target as usize].into(), ());
            }
        }
        let tree = dominators::simple_fast(Reversed(&graph), exit);
        let after = |block| tree.immediate_dominator(block).unwrap_or(exit).index();
        let post_dominator = graph.node_indices().map(after).collect();
        let mut cycle = vec![None; graph.node_count()];
        let mut earliest = vec![u32::MAX; graph.node_count()];
        // Components come after all that they reach.
        for (index, blocks) in kosaraju_scc(&graph).iter().enumerate() {
            let onward = blocks.iter().flat_map(|&block| graph.neighbors(block));
            let starts = blocks.iter().map(|&block| graph[block].start);
            let first = onward.map(|next| earliest[next.index()]).chain(starts).min();
            let cyclic = blocks.len() > 1 || graph.contains_edge(blocks[0], blocks[0]);
            for block in blocks {
                earliest[block.index()] = first.unwrap_or(0);
                cycle[block.index()] = cyclic.then_some(index as u32);
            }
        }
        Flow { graph, block_at, post_dominator, cycle, earliest }
    }

    /// The number of blocks, the exit included.
    pub fn blocks(&self) -> usize {
        self.graph.node_count()
    }

    /// The block of an instruction, or the exit for the body's length.
    pub fn block_at(&self, pc: u32) -> usize {
        self.block_at[pc as usize] as usize
    }

    pub fn instructions(&self, block: usize) -> Range<u32> {
        self.graph[NodeIndex::new(block)].clone()
    }

    pub fn successors(&self, block: usize) -> impl Iterator<Item = usize> {
        self.graph.neighbors(NodeIndex::new(block)).map(NodeIndex::index)
    }

    /// The first instruction that every path from the branch at `pc` reaches.
    pub fn rejoin(&self, pc: u32) -> u32 {
        self.instructions(self.post_dominator[self.block_at(pc)]).start
    }

    /// Whether every path from `earlier` to the exit goes on through `later`.
    pub fn post_dominates(&self, later: u32, earlier: u32) -> bool {
        let exit = self.blocks() - 1;
        let next = |&block: &usize| (block != exit).then(|| self.post_dominator[block]);
        let mut chain = std::iter::successors(Some(self.block_at(earlier)), next)
            .skip(usize::from(later <= earlier));
        chain.any(|block| block == self.block_at(later))
    }

    /// The blocks that are sure to run on one way out of a block, and not on every way.
    pub fn dependents(&self, block: usize) -> impl Iterator<Item = usize> {
        let ends = [self.post_dominator[block], self.blocks() - 1];
        self.successors(block).flat_map(move |first| {
            let chain =
                std::iter::successors(Some(first), |&inner| Some(self.post_dominator[inner]));
            chain.take_while(move |inner| !ends.contains(inner))
        })
    }

    /// The blocks between the branch at `pc` and its rejoin, and whether they hold a loop.
    pub fn region(&self, pc: u32) -> (Vec<usize>, bool) {
        let branch = self.block_at(pc);
        let mut entered = FixedBitSet::with_capacity(self.blocks());
        let mut left = FixedBitSet::with_capacity(self.blocks());
        for rejoin in [self.post_dominator[branch], self.blocks() - 1] {
            entered.insert(rejoin);
            left.insert(rejoin);
        }
        let (mut blocks, mut loops) = (Vec::new(), false);
        let mut stack: Vec<(usize, bool)> = self.successors(branch).map(|b| (b, false)).collect();
        while let Some((block, leaving)) = stack.pop() {
            if leaving {
                left.insert(block);
            } else if entered.put(block) {
                loops |= !left.contains(block);
            } else {
                blocks.push(block);
                stack.push((block, true));
                stack.extend(self.successors(block).map(|next| (next, false)));
            }
        }
        (blocks, loops)
    }

    /// Names the outermost loop that holds the instruction, if one does.
    pub fn loop_at(&self, pc: u32) -> Option<u32> {
        self.cycle[self.block_at(pc)]
    }

    /// No instruction before this one can run once a thread is at `pc`.
    pub fn earliest_reachable(&self, pc: u32) -> u32 {
        let block = self.block_at(pc);
        let onward = self.successors(block).map(|next| self.earliest[next]);
        onward.fold(pc, u32::min)
    }
}
