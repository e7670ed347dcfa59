//! Which registers can still affect anything, so that the search can ignore the rest.
//!
//! A register is live only if it reaches an access, a barrier, an assertion, the outcome, or a
//! branch that decides one of those. A back-off that only sets the length of a sleep is not live.

use std::sync::OnceLock;

use fixedbitset::FixedBitSet;

use crate::program::{Barrier, Body, Flow, Op, Order, Register, WarpOp};

/// The live registers at the start of each block.
#[derive(Debug)]
struct Liveness {
    entry: Vec<FixedBitSet>,
    /// For each block, whether the branch that ends it decides anything.
    decides: Vec<bool>,
    /// Whether the value of a plain store counts as a use.
    stores_count: bool,
}

/// How far the result of an instruction matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Dead,
    /// It only reaches the values of plain stores.
    Stored,
    Needed,
}

/// What lies between a branch and its rejoin.
#[derive(Debug, Default)]
pub(super) struct Region {
    pub assigns: Vec<Register>,
    pub loops: bool,
    /// It holds a loop or a barrier, so everything after it depends on the branch too.
    pub stalls: bool,
    pub has_effects: bool,
    pub writes: bool,
    /// It holds a fence, an acquire or a release.
    pub orders: bool,
    blocks: Vec<usize>,
}

/// The live registers before one instruction.
#[derive(Debug)]
pub(super) struct Live {
    pub all: Vec<Register>,
    /// Without those that only reach the values of plain stores.
    pub needed: Vec<Register>,
    /// The loop changes a register that is in `all` but not in `needed`.
    pub carries_stored: bool,
}

#[derive(Debug)]
pub(super) struct Relevance {
    pub flow: Flow,
    /// By the block that the branch ends.
    pub regions: Vec<Region>,
    /// With and without stored values.
    liveness: [Liveness; 2],
    uses: Vec<Use>,
    live: Vec<OnceLock<Live>>,
    /// The loops that hold a barrier or a warp-wide instruction.
    meeting_loops: Vec<u32>,
    last_acquire: Option<u32>,
    /// By block, from its start.
    releases_unordered: OnceLock<FixedBitSet>,
}

pub(super) fn is_meeting(op: &Op) -> bool {
    matches!(op, Op::Barrier(_) | Op::Warp { .. } | Op::ClusterArrive { .. } | Op::ClusterWait)
}

fn is_pure(op: &Op) -> bool {
    matches!(
        op,
        Op::Compute { .. } | Op::Special { .. } | Op::Branch { .. } | Op::Sleep { .. } | Op::Exit
    )
}

impl Relevance {
    /// `observed` are the registers whose final values matter.
    pub fn new(body: &Body, observed: &[Register]) -> Self {
        let flow = Flow::new(body);
        let regions: Vec<Region> =
            (0..flow.blocks()).map(|block| region_after(body, &flow, block)).collect();
        let liveness = [true, false]
            .map(|stores_count| Liveness::new(body, &flow, &regions, observed, stores_count));
        let mut uses = vec![Use::Dead; body.code.len()];
        for (liveness, level) in liveness.iter().zip([Use::Stored, Use::Needed]) {
            for block in 0..flow.blocks() {
                liveness.walk(body, &flow, block, |pc, used, _| {
                    if used {
                        uses[pc as usize] = level;
                    }
                });
            }
        }
        let meetings =
            (0..body.code.len() as u32).filter(|&pc| is_meeting(&body.code[pc as usize].op));
        let meeting_loops = meetings.filter_map(|pc| flow.loop_at(pc)).collect();
        let live = (0..=body.code.len()).map(|_| OnceLock::new()).collect();
        let last_acquire = body
            .code
            .iter()
            .rposition(|i| i.op.order().is_some_and(Order::acquires))
            .map(|pc| pc as u32);
        Relevance {
            flow,
            regions,
            liveness,
            uses,
            live,
            meeting_loops,
            last_acquire,
            releases_unordered: OnceLock::new(),
        }
    }

    pub fn has_loop(&self) -> bool {
        (0..self.uses.len() as u32).any(|pc| self.flow.loop_at(pc).is_some())
    }

    /// Whether a thread at the branch can exit, or come to a meeting that may order no memory,
    /// before it has met its whole CTA.
    pub fn may_release_unordered(&self, body: &Body, pc: u32) -> bool {
        let flow = &self.flow;
        let releases = self.releases_unordered.get_or_init(|| {
            let first_meeting = |block: usize| {
                flow.instructions(block).find_map(|pc| match body.code[pc as usize].op {
                    Op::Barrier(Barrier { count: None, waits: true, .. }) => Some(false),
                    Op::Warp { op, .. } if op != WarpOp::Sync => Some(true),
                    _ => None,
                })
            };
            let meetings: Vec<_> = (0..flow.blocks()).map(first_meeting).collect();
            let mut releases = FixedBitSet::with_capacity(flow.blocks());
            releases.insert(flow.blocks() - 1);
            let mut grew = true;
            while std::mem::take(&mut grew) {
                for (block, meeting) in meetings.iter().enumerate().rev() {
                    if meeting.unwrap_or_else(|| flow.successors(block).any(|next| releases[next]))
                    {
                        grew |= !releases.put(block);
                    }
                }
            }
            releases
        });
        !matches!(body.code[pc as usize].op, Op::Branch { .. })
            || flow.successors(flow.block_at(pc)).any(|next| releases[next])
    }

    pub fn may_acquire_from(&self, pc: u32) -> bool {
        self.last_acquire.is_some_and(|last| last >= self.flow.earliest_reachable(pc))
    }

    #[inline]
    pub fn use_of(&self, pc: u32) -> Use {
        self.uses[pc as usize]
    }

    pub fn region(&self, pc: u32) -> &Region {
        &self.regions[self.flow.block_at(pc)]
    }

    pub fn loops_with_meeting(&self, pc: u32) -> bool {
        self.flow.loop_at(pc).is_some_and(|cycle| self.meeting_loops.contains(&cycle))
    }

    pub fn live_at(&self, body: &Body, pc: u32) -> &Live {
        self.live[pc as usize].get_or_init(|| {
            let block = self.flow.block_at(pc);
            let [all, needed] = self.liveness.each_ref().map(|liveness| {
                let mut found = liveness.entry[block].clone();
                liveness.walk(body, &self.flow, block, |at, _, live| {
                    if at == pc {
                        found.clone_from(live);
                    }
                });
                found
            });
            let cycle = self.flow.loop_at(pc);
            let in_loop = (0..body.code.len() as u32)
                .filter(|&at| cycle.is_some() && self.flow.loop_at(at) == cycle);
            let mut changed = in_loop.flat_map(|at| body.code[at as usize].op.outputs());
            let list = |set: &FixedBitSet| set.ones().map(|index| Register(index as u32)).collect();
            Live {
                carries_stored: changed
                    .any(|r| all.contains(r.index()) && !needed.contains(r.index())),
                all: list(&all),
                needed: list(&needed),
            }
        })
    }
}

fn region_after(body: &Body, flow: &Flow, block: usize) -> Region {
    let last = flow.instructions(block).next_back();
    let Some(pc) =
        last.filter(|&pc| matches!(body.code[pc as usize].op, Op::Branch { test: Some(_), .. }))
    else {
        return Region::default();
    };
    let (blocks, loops) = flow.region(pc);
    let mut region = Region { loops, stalls: loops, has_effects: loops, ..Region::default() };
    let mut assigned = FixedBitSet::with_capacity(body.registers.len());
    for pc in blocks.iter().flat_map(|&block| flow.instructions(block)) {
        let op = &body.code[pc as usize].op;
        assigned.extend(op.outputs().map(Register::index));
        region.stalls |= is_meeting(op);
        region.has_effects |= !is_pure(op);
        region.writes |= op.writes();
        region.orders |= matches!(op, Op::ProxyFence { .. })
            || op.order().is_some_and(|o| o.acquires() || o.releases());
    }
    region.assigns = assigned.ones().map(|index| Register(index as u32)).collect();
    // A branch with effects always decides something, so its blocks are not looked at again.
    if !region.has_effects {
        region.blocks = blocks;
    }
    region
}

impl Liveness {
    fn new(
        body: &Body,
        flow: &Flow,
        regions: &[Region],
        observed: &[Register],
        stores_count: bool,
    ) -> Self {
        let mut entry = vec![FixedBitSet::with_capacity(body.registers.len()); flow.blocks()];
        entry[flow.blocks() - 1].extend(observed.iter().map(|register| register.index()));
        let decides = regions.iter().map(|region| region.has_effects).collect();
        let mut liveness = Liveness { entry, decides, stores_count };
        let mut assigns_live = vec![false; flow.blocks()];
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in (0..flow.blocks() - 1).rev() {
                if !liveness.decides[block]
                    && regions[block].blocks.iter().any(|&inner| assigns_live[inner])
                {
                    liveness.decides[block] = true;
                }
                let mut any_used = false;
                let live = liveness.walk(body, flow, block, |_, used, _| any_used |= used);
                changed |= live != liveness.entry[block] || any_used != assigns_live[block];
                (liveness.entry[block], assigns_live[block]) = (live, any_used);
            }
        }
        liveness
    }

    /// Goes back through a block. `visit` gets each instruction, whether its result is live, and
    /// the registers that are live before it.
    fn walk(
        &self,
        body: &Body,
        flow: &Flow,
        block: usize,
        mut visit: impl FnMut(u32, bool, &FixedBitSet),
    ) -> FixedBitSet {
        let mut live = FixedBitSet::with_capacity(body.registers.len());
        flow.successors(block).for_each(|next| live.union_with(&self.entry[next]));
        for pc in flow.instructions(block).rev() {
            let op = &body.code[pc as usize].op;
            let used = op.outputs().any(|register| live.contains(register.index()));
            op.outputs().for_each(|register| live.remove(register.index()));
            match op {
                Op::Store { address, .. } if !self.stores_count && body.local_bytes == 0 => {
                    live.extend(address.base.register().map(Register::index));
                }
                Op::Branch { .. } if !self.decides[block] => {}
                Op::Compute { .. } | Op::Sleep { .. } if !used => {}
                _ => op.for_each_input(|register| live.insert(register.index())),
            }
            visit(pc, used, &live);
        }
        live
    }
}
