//! A profile's constants in the machine's own unit of time.

use super::compile::Unit;
use super::{Constant, Profile};

/// A fraction of a cycle, fine enough for the bandwidth of the whole card.
pub(super) type Tick = u64;

pub(super) const CYCLE: Tick = 1 << 10;
pub(super) const SECTOR_BYTES: u32 = 32;

/// Fields that bear a constant's name hold that constant.
#[derive(Clone, Debug)]
pub(super) struct Timing {
    pub is_hopper: bool,
    pub sms: usize,
    pub schedulers: usize,
    pub blocks_together: u64,
    pub l1_lines: u64,
    pub nanosecond: Tick,

    pub issue: Tick,
    /// For each unit, from issue to the result.
    pub latency: [Tick; Unit::COUNT],
    /// For each unit, between two issues of one scheduler.
    pub interval: [Tick; Unit::COUNT],
    /// What a predicate takes beyond an ordinary result.
    pub guard: Tick,
    pub wide_multiply: Tick,
    pub branch_taken: Tick,
    pub branch_not_taken: Tick,
    pub branch_ahead: Tick,
    pub reconverge: Tick,
    pub divergence: Tick,
    pub poll: Tick,
    pub regroup: Tick,
    pub constant_miss: Tick,
    pub constant_interval: Tick,
    pub shuffle: Tick,
    pub vote: Tick,
    pub match_value: Tick,
    pub reduce: Tick,

    pub memory_issue: Tick,
    pub global_interval: Tick,
    pub operand_read: Tick,
    pub scheduler_queue: usize,
    /// The part of the queue that all schedulers share.
    pub sm_queue: usize,
    pub line_interval: Tick,
    pub sector_interval: Tick,
    pub partial_sector_interval: Tick,
    pub outbound: Tick,

    pub shared: Tick,
    pub bank_conflict: Tick,
    pub shared_atomic: Tick,
    pub shared_atomic_lane: Tick,
    pub remote_shared: Tick,
    pub remote_sector: Tick,
    pub cluster_spread: Tick,
    pub cluster_sector: Tick,
    pub l1: Tick,
    /// One way between an SM and its own partition of L2.
    pub leg: Tick,
    /// One way between the partitions.
    pub hop: Tick,
    pub l2_spread: Tick,
    /// What a miss adds at the line's own partition.
    pub dram: Tick,
    pub after_store: Tick,
    pub atomic: Tick,
    pub atomic_lane: Tick,
    pub atomic_interval: Tick,
    pub float_atomic_interval: Tick,
    pub busy_load_interval: Tick,
    pub l2_sector: Tick,
    pub dram_sector: Tick,

    pub fence_block: Tick,
    pub fence_device: Tick,
    pub fence_system: Tick,
    pub fence_proxy: Tick,
    pub fence_window: Tick,
    pub fence_interval: Tick,
    pub invalidate: Tick,
    pub barrier: Tick,
    pub barrier_warp: Tick,
    pub barrier_reduce: Tick,
    pub cluster_barrier: Tick,
    pub mbarrier: Tick,
    pub async_copy: Tick,
    pub bulk_copy: Tick,
}

impl Timing {
    /// The part of a device fence that reports faults, which a proxy fence does without.
    pub fn fence_faults(&self) -> Tick {
        self.fence_device.saturating_sub(self.fence_proxy)
    }

    /// What each register of a memory instruction takes to leave its scheduler.
    pub fn operand_word(&self) -> Tick {
        self.memory_issue / 2
    }

    /// With no time for what an SM does by itself, so that a warp runs on until it loops or waits for
    /// others. That is much quicker to simulate, where only the values matter.
    pub fn hasty(&self) -> Timing {
        Timing {
            issue: 0,
            latency: [0; Unit::COUNT],
            interval: [0; Unit::COUNT],
            guard: 0,
            branch_not_taken: 0,
            branch_ahead: 0,
            reconverge: 0,
            divergence: 0,
            shuffle: 0,
            vote: 0,
            memory_issue: 0,
            operand_read: 0,
            shared: 0,
            bank_conflict: 0,
            ..self.clone()
        }
    }

    pub fn new(profile: &Profile) -> Timing {
        use Constant::*;
        let of_cycles = |cycles: f64| (cycles * CYCLE as f64).round() as Tick;
        let ticks = |constant| of_cycles(profile.get(constant));
        let count = |constant| profile.get(constant) as usize;
        let per_sector = |constant| of_cycles(f64::from(SECTOR_BYTES) / profile.get(constant));
        let (issue, narrow) = (ticks(Issue), ticks(IntegerInterval));
        let (mut latency, mut interval) = ([0; Unit::COUNT], [0; Unit::COUNT]);
        for (unit, result, next) in [
            (Unit::Add, ticks(Integer), issue),
            (Unit::Logic, ticks(Integer), narrow),
            (Unit::Multiply, ticks(Integer), narrow),
            (Unit::Wide, ticks(Integer) + narrow, 2 * narrow),
            (Unit::Float, ticks(Float), issue),
            (Unit::Double, ticks(Double), narrow),
            // A quarter as many lanes as an integer pipe.
            (Unit::Transcendental, ticks(Transcendental), 4 * narrow),
            (Unit::Scaled, ticks(Transcendental) + ticks(Predicate) + 2 * ticks(Float), 4 * narrow),
            (Unit::ThreeSteps, 3 * ticks(Integer), 3 * narrow),
            (Unit::Divide, ticks(Divide), ticks(Divide) / 4),
            (Unit::UniformDivide, ticks(Divide) / 2, ticks(Divide) / 8),
            // Three times as many instructions.
            (Unit::WideDivide, 3 * ticks(Divide), 3 * ticks(Divide) / 4),
            (Unit::FloatDivide, ticks(FloatDivide), ticks(FloatDivide) / 4),
            (Unit::Uniform, ticks(Integer), issue),
            (Unit::Special, ticks(Special), narrow),
            (Unit::ConstantLoad, ticks(ConstantLoad), narrow),
            (Unit::Memory, 0, ticks(MemoryIssue) / 2),
            (Unit::Convergence, 0, issue),
            (Unit::Control, ticks(Shuffle), issue),
        ] {
            (latency[unit as usize], interval[unit as usize]) = (result, next);
        }
        let hop = ticks(L2Far).saturating_sub(ticks(L2Near)) / 2;
        Timing {
            is_hopper: count(Architecture) >= 90,
            sms: count(Sms),
            schedulers: count(Schedulers),
            blocks_together: count(BlocksTogether) as u64,
            l1_lines: count(L1Bytes) as u64 / 128,
            nanosecond: ticks(ClockMhz) / 1000,
            issue,
            latency,
            interval,
            guard: ticks(Predicate).saturating_sub(ticks(Integer)),
            wide_multiply: ticks(WideMultiply),
            branch_taken: ticks(BranchTaken),
            branch_not_taken: ticks(BranchNotTaken),
            branch_ahead: ticks(BranchAhead),
            reconverge: ticks(Reconverge),
            divergence: ticks(Divergence),
            poll: ticks(Poll),
            regroup: ticks(Regroup),
            constant_miss: ticks(ConstantMiss),
            constant_interval: ticks(ConstantInterval),
            shuffle: ticks(Shuffle),
            vote: ticks(Vote),
            reduce: ticks(Reduce),
            match_value: ticks(MatchValue),
            memory_issue: ticks(MemoryIssue),
            global_interval: ticks(GlobalInterval),
            operand_read: ticks(OperandRead),
            scheduler_queue: count(SchedulerQueue),
            sm_queue: count(Queue).saturating_sub(count(SchedulerQueue)).max(1),
            line_interval: ticks(LineInterval),
            sector_interval: ticks(SectorInterval),
            partial_sector_interval: ticks(PartialSectorInterval),
            outbound: ticks(Outbound),
            shared: ticks(Shared),
            bank_conflict: ticks(BankConflict),
            shared_atomic: ticks(SharedAtomic),
            shared_atomic_lane: ticks(SharedAtomicLane),
            remote_shared: ticks(RemoteShared),
            remote_sector: ticks(RemoteSector),
            cluster_spread: ticks(ClusterSpread),
            cluster_sector: ticks(ClusterSector),
            l1: ticks(L1),
            leg: ticks(L2Near) / 2,
            hop,
            l2_spread: ticks(L2Spread).min(ticks(L2Near)),
            dram: ticks(Dram).saturating_sub(ticks(L2Near) + hop),
            after_store: ticks(AfterStore),
            atomic: ticks(Atomic),
            atomic_lane: ticks(AtomicLane),
            atomic_interval: ticks(AtomicInterval),
            float_atomic_interval: ticks(FloatAtomicInterval),
            busy_load_interval: ticks(BusyLoadInterval),
            l2_sector: per_sector(L2Bandwidth),
            dram_sector: per_sector(DramBandwidth),
            fence_block: ticks(FenceBlock),
            fence_device: ticks(FenceDevice),
            fence_system: ticks(FenceSystem),
            fence_proxy: ticks(FenceProxy),
            fence_window: ticks(FenceWindow),
            fence_interval: ticks(FenceInterval),
            invalidate: ticks(Invalidate),
            barrier: ticks(Barrier),
            barrier_warp: ticks(BarrierWarp),
            barrier_reduce: ticks(BarrierReduce),
            cluster_barrier: ticks(ClusterBarrier),
            mbarrier: ticks(Mbarrier),
            async_copy: ticks(AsyncCopy),
            bulk_copy: ticks(BulkCopy),
        }
    }
}
