//! The constants of a profile, each with the single measurement that gives it.

macro_rules! constants {
    ($($name:ident $key:literal $method:literal,)*) => {
        /// One figure of a profile. Times are SM cycles.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Constant {
            $(#[doc = $method] $name,)*
        }

        impl Constant {
            pub const ALL: &[Constant] = &[$(Constant::$name),*];

            /// The name in a profile file.
            pub fn key(self) -> &'static str {
                match self {
                    $(Constant::$name => $key,)*
                }
            }

            /// What it is, in the words of the measurement that gives it.
            pub fn method(self) -> &'static str {
                match self {
                    $(Constant::$name => $method,)*
                }
            }
        }
    };
}

constants! {
    Architecture "architecture" "Compute capability, times ten.",
    ClockMhz "clock_mhz" "The SM clock.",
    Sms "sms" "Streaming multiprocessors.",
    Schedulers "schedulers" "Warp schedulers in an SM.",
    WarpsPerSm "warps_per_sm" "Resident warps in an SM.",
    BlocksPerSm "blocks_per_sm" "Resident blocks in an SM.",
    L1Bytes "l1_bytes" "The size of an SM's L1.",
    BlocksTogether "blocks_together" "The most consecutive blocks that usually share an L2 partition.",

    Issue "issue" "Between two instructions of one scheduler.",
    Integer "integer" "One link of a chain of integer operations.",
    IntegerInterval "integer_interval" "Between independent integer operations of one warp.",
    WideMultiply "wide_multiply" "What a product of 64 bits holds its warp for, beyond its stall.",
    Float "float" "One link of a chain of f32 additions.",
    Double "double" "One link of a chain of f64 additions.",
    Transcendental "transcendental" "One link of a chain of conversions or approximate functions.",
    Divide "divide" "One link of a chain of 32-bit divisions by a variable.",
    FloatDivide "float_divide" "One link of a chain of f32 divisions.",
    Predicate "predicate" "From a comparison to the instruction or branch that it guards.",
    BranchTaken "branch_taken" "A turn of a counted loop, less its addition and its predicate.",
    BranchNotTaken "branch_not_taken" "What a branch round some arithmetic adds when no lane takes it.",
    BranchAhead "branch_ahead" "A branch round much arithmetic that every lane takes.",
    Reconverge "reconverge" "What a branch adds when the compiler cannot tell that lanes agree.",
    Divergence "divergence" "What it adds further when they do not agree.",
    Poll "poll" "A turn of a loop that polls shared memory, less one of a counted loop.",
    Regroup "regroup" "What a shuffle adds, beyond a barrier, after one lane has polled.",
    Special "special" "From a read of threadIdx or blockIdx to its use.",
    ConstantLoad "constant_load" "From a read of a global's address or a parameter to its use.",
    ConstantMiss "constant_miss" "What a constant's first use adds, if one in the same 256 bytes has been used.",
    ConstantInterval "constant_interval" "For each further address in a load from constant memory.",
    Shuffle "shuffle" "One link of a chain of shuffles.",
    Vote "vote" "One link of a chain of ballots.",
    Reduce "reduce" "One link of a chain of warp-wide sums.",
    MatchValue "match_value" "For each further distinct value in a match.",

    MemoryIssue "memory_issue" "Between stores of one warp, in a short burst.",
    GlobalInterval "global_interval" "Between global stores of one warp, in a long burst.",
    OperandRead "operand_read" "What storing its counter to shared memory adds to a turn of a loop.",
    SchedulerQueue "scheduler_queue" "Narrow stores that a warp is ahead by, in a long burst.",
    Queue "queue" "Stores to 32 lines that a warp is ahead by, in a long burst.",
    LineInterval "line_interval" "For each line, in a long burst of stores to 32 lines.",
    SectorInterval "sector_interval" "For each sector, in a long burst of whole lines by four warps.",
    PartialSectorInterval "partial_sector_interval" "For each sector, in a long burst of stores to 32 sectors.",
    Outbound "outbound" "Cycles of stores to 32 sectors that a warp is ahead by, beyond the queue.",

    Shared "shared" "One link of a chain of shared loads.",
    BankConflict "bank_conflict" "For each further word that a shared load needs from one bank.",
    SharedAtomic "shared_atomic" "One link of a chain of shared atomic additions.",
    SharedAtomicLane "shared_atomic_lane" "For each further lane of a shared exchange on one word.",
    RemoteShared "remote_shared" "One link of a chain of loads from another block's shared memory.",
    RemoteSector "remote_sector" "For each sector, in a long burst of stores to another block's shared memory.",
    ClusterSpread "cluster_spread" "What a trip across a cluster adds if that has more than two blocks.",
    ClusterSector "cluster_sector" "For each sector, when eight blocks of a cluster load from each other.",
    L1 "l1" "One link of a chain of loads that hit L1.",
    L2Near "l2_near" "A load from the near L2 partition.",
    L2Far "l2_far" "A load from the far L2 partition.",
    L2Spread "l2_spread" "From the 10th to the 90th percentile of loads from the near partition.",
    Dram "dram" "One link of a chain of loads that miss L2, over both partitions.",
    AfterStore "after_store" "What a store just before it adds to an L2 load of the same word.",
    Atomic "atomic" "What an atomic in the near partition takes beyond a load.",
    AtomicLane "atomic_lane" "For each further lane of a global atomic on one word.",
    AtomicInterval "atomic_interval" "For each sector of atomics on one line, when many SMs send them.",
    FloatAtomicInterval "float_atomic_interval" "Between additions of floats to one word, when many SMs send them.",
    BusyLoadInterval "busy_load_interval" "What a load takes from the atomics that crowd its line.",
    L2Bandwidth "l2_bandwidth" "Bytes a cycle that L2 serves to all SMs.",
    DramBandwidth "dram_bandwidth" "Bytes a cycle that DRAM serves.",

    FenceBlock "fence_block" "fence.sc.cta with nothing before it.",
    FenceDevice "fence_device" "fence.sc.gpu with nothing before it.",
    FenceSystem "fence_system" "fence.sc.sys with nothing before it.",
    FenceProxy "fence_proxy" "One of a row of fence.proxy.async.",
    FenceWindow "fence_window" "How long after one warp's device fence another's still joins it.",
    FenceInterval "fence_interval" "Between the ends of two device fences of an SM that do not join.",
    Invalidate "invalidate" "What acquire adds to a link of a chain of device-scope loads.",
    Barrier "barrier" "One of a row of block barriers, less the part for each warp.",
    BarrierWarp "barrier_warp" "What each warp adds to one of a row of block barriers.",
    BarrierReduce "barrier_reduce" "What counting predicates adds to a block barrier.",
    ClusterBarrier "cluster_barrier" "One of a row of cluster barriers with a relaxed arrive.",
    Mbarrier "mbarrier" "One link of a chain of mbarrier waits that succeed.",
    AsyncCopy "async_copy" "What one cp.async and its wait take beyond a load from L2.",
    BulkCopy "bulk_copy" "What one small bulk copy takes beyond a load from L2.",
}
