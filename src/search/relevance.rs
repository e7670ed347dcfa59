//! Which registers can still affect anything, so that the search can ignore the rest.
//!
//! A register is live only if it reaches an access, a barrier, an assertion, the outcome, or a
//! branch that decides one of those. A back-off that only sets the length of a sleep is not live.

use std::sync::OnceLock;

use fixedbitset::FixedBitSet;

use super::liveness::{Liveness, Sinks};
use super::region::{Region, Regions, is_meeting};
use crate::program::{AtomicOp, Barrier, Body, Flow, Instruction, Op, Order, Register, WarpOp};

/// How far the result of an instruction matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Use {
    Dead,
    /// It only reaches the values of plain stores.
    Stored,
    Needed,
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
    regions: Regions,
    /// With and without stored values.
    liveness: [Liveness; 2],
    uses: Vec<Use>,
    live: Vec<OnceLock<Live>>,
    /// The loops that hold a barrier or a warp-wide instruction.
    meeting_loops: Vec<u32>,
    last_acquire: Option<u32>,
    /// A branch that rejoins, or a compare-and-swap outside a loop, can leave an effect out.
    pub can_skip_effect: bool,
    /// By block, from its start.
    releases_unordered: OnceLock<FixedBitSet>,
}

impl Relevance {
    /// `observed` are the registers whose final values matter.
    pub fn new(body: &Body, observed: &[Register]) -> Self {
        let flow = Flow::new(body);
        let regions = Regions::new(body, &flow);
        let liveness = [Sinks::Effects, Sinks::EffectsButStoredValues]
            .map(|sinks| Liveness::new(body, &flow, &regions, observed, sinks));
        let mut uses = vec![Use::Dead; body.code.len()];
        for (liveness, level) in liveness.iter().zip([Use::Stored, Use::Needed]) {
            liveness.used(body, &flow).ones().for_each(|pc| uses[pc] = level);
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
        let is_single_swap = |(pc, instruction): (u32, &Instruction)| {
            matches!(instruction.op, Op::Atomic { op: AtomicOp::CompareAndSwap, .. })
                && flow.loop_at(pc).is_none()
        };
        let can_skip_effect = regions.all().any(|region| region.has_effects && !region.stalls)
            || (0..).zip(&body.code).any(is_single_swap);
        Relevance {
            can_skip_effect,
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

    #[inline]
    pub fn region(&self, pc: u32) -> Region {
        self.regions.after(self.flow.block_at(pc))
    }

    pub fn assigned_in_region(&self, body: &Body, pc: u32) -> &[Register] {
        self.regions.assigned(body, &self.flow, pc)
    }

    /// The reads whose values can reach the sinks.
    pub fn reads_into(&self, body: &Body, sinks: Sinks) -> FixedBitSet {
        if sinks == Sinks::Ordering && !self.regions.all().any(|region| sinks.are_in(region)) {
            return FixedBitSet::new();
        }
        let used =
            Liveness::new(body, &self.flow, &self.regions, &[], sinks).used(body, &self.flow);
        used.ones().filter(|&pc| body.code[pc].op.reads()).collect()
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
            Live {
                carries_stored: changed.any(|r| all.contains(r) && !needed.contains(r)),
                all: all.0,
                needed: needed.0,
            }
        })
    }
}
