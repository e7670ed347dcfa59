//! Instructions. Only a branch is conditional: a front end turns a guard into a branch round it.

use super::{
    AtomicOp, Compare, Function, MbarrierUpdate, Origin, Space, Special, Type, WarpOp, index_type,
};

index_type! {
    /// A register of a body.
    Register
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Register(Register),
    Constant(u64),
}

impl Operand {
    /// Fills an operand that the instruction does not use.
    pub const UNUSED: Operand = Operand::Constant(0);

    #[inline]
    pub fn value(self, registers: &[u64]) -> u64 {
        match self {
            Operand::Register(register) => registers[register.index()],
            Operand::Constant(value) => value,
        }
    }

    pub fn register(self) -> Option<Register> {
        match self {
            Operand::Register(register) => Some(register),
            Operand::Constant(_) => None,
        }
    }
}

/// A generic address; see [`Memory`](super::Memory) for the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Operand,
    pub offset: i64,
}

impl Address {
    pub fn constant(address: u64) -> Self {
        Address { base: Operand::Constant(address), offset: 0 }
    }

    #[inline]
    pub fn value(self, registers: &[u64]) -> u64 {
        self.base.value(registers).wrapping_add_signed(self.offset)
    }
}

/// ISA 8.5: each scope contains the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Cta,
    Cluster,
    Gpu,
    Sys,
}

impl Scope {
    pub const ALL: [Scope; 4] = [Scope::Cta, Scope::Cluster, Scope::Gpu, Scope::Sys];

    /// The PTX qualifier, without its dot.
    pub fn name(self) -> &'static str {
        ["cta", "cluster", "gpu", "sys"][self as usize]
    }

    /// The word after `cuda::thread_scope_`, which has none for a cluster.
    pub fn cuda_name(self) -> Option<&'static str> {
        [Some("block"), None, Some("device"), Some("system")][self as usize]
    }
}

/// The `.sem` qualifier. `Sc` is for fences only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Weak,
    /// Relaxed; always given system scope.
    Volatile,
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    Sc,
}

impl Order {
    /// The PTX qualifier, without its dot.
    pub fn name(self) -> &'static str {
        ["weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"][self as usize]
    }

    /// The word after `cuda::memory_order_`.
    pub fn cuda_name(self) -> &'static str {
        if self == Order::Sc { "seq_cst" } else { self.name() }
    }

    pub fn is_strong(self) -> bool {
        self != Order::Weak
    }

    pub fn acquires(self) -> bool {
        matches!(self, Order::Acquire | Order::AcqRel | Order::Sc)
    }

    pub fn releases(self) -> bool {
        matches!(self, Order::Release | Order::AcqRel | Order::Sc)
    }
}

/// ISA 8.6: the method of access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Proxy {
    Generic,
    Texture,
    Surface,
    Constant,
    Async,
}

impl Proxy {
    pub fn name(self) -> &'static str {
        ["generic", "texture", "surface", "constant", "async"][self as usize]
    }
}

/// The qualifiers of a scalar memory access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub ty: Type,
    pub order: Order,
    /// Meaningless for a weak access.
    pub scope: Scope,
    pub proxy: Proxy,
    /// A later element of the vector access that the instruction before it belongs to.
    pub continues_vector: bool,
    /// `.cg`, `.cv` or `.wt`: it changes the cost and nothing else.
    pub bypasses_l1: bool,
    /// `ld.global.nc`: undefined if the launch writes the location.
    pub non_coherent: bool,
}

impl Access {
    pub fn new(ty: Type, order: Order, scope: Scope) -> Self {
        Access {
            ty,
            order,
            scope,
            proxy: Proxy::Generic,
            continues_vector: false,
            bypasses_l1: false,
            non_coherent: false,
        }
    }

    pub fn weak(ty: Type) -> Self {
        Access::new(ty, Order::Weak, Scope::Cta)
    }
}

/// The condition of a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    pub compare: Compare,
    pub ty: Type,
    pub left: Operand,
    pub right: Operand,
}

impl Test {
    /// The test that holds when this one fails. With a NaN, `<` and `>=` both fail.
    pub fn negated(self) -> Option<Test> {
        let compare = match self.compare {
            Compare::Eq => Compare::Ne,
            Compare::Ne => Compare::Eq,
            _ if self.ty.is_float() => return None,
            Compare::Lt => Compare::Ge,
            Compare::Le => Compare::Gt,
            Compare::Gt => Compare::Le,
            Compare::Ge => Compare::Lt,
        };
        Some(Test { compare, ..self })
    }

    #[inline]
    pub fn holds(self, registers: &[u64]) -> bool {
        let (left, right) = (self.left.value(registers), self.right.value(registers));
        self.compare.holds(self.ty, left, right)
    }
}

/// Which threads must reach a barrier through the same instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Convergence {
    /// `barrier.sync`.
    None,
    /// `bar.sync` and `.aligned`: the lanes of a warp, or with no count the whole block.
    Warp,
    /// `__syncthreads()` in source form: every thread of the block that has not left by `Op::Exit`.
    Block,
}

/// What `bar.red` makes of the participants' predicates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Count,
    All,
    Any,
}

impl Reduction {
    pub fn apply(self, holding: usize, participants: usize) -> u64 {
        match self {
            Reduction::Count => holding as u64,
            Reduction::All => (holding == participants).into(),
            Reduction::Any => (holding > 0).into(),
        }
    }
}

/// One of a CTA's sixteen reusable barriers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Barrier {
    pub id: Operand,
    /// Threads, counted in whole warps; `None` for all that have not exited.
    pub count: Option<Operand>,
    /// False for `arrive`.
    pub waits: bool,
    /// The kind, the destination and this thread's predicate.
    pub reduce: Option<(Reduction, Register, Operand)>,
    pub convergence: Convergence,
}

/// How an asynchronous copy reports that it is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Completion {
    /// `cp.async`, in the generic proxy.
    Group,
    /// `cp.async.bulk` with `.bulk_group`, in the async proxy.
    BulkGroup,
    /// `cp.async.bulk` with a complete-tx on this mbarrier, in the async proxy.
    Mbarrier(Address),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Copy {
    pub destination: Address,
    pub source: Address,
    pub bytes: Operand,
    /// Bytes past this many are filled with zeros.
    pub source_bytes: Operand,
    pub completion: Completion,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Compute {
        destination: Register,
        function: Function,
        ty: Type,
        operands: [Operand; 3],
    },
    Special {
        destination: Register,
        special: Special,
    },
    /// Jumps to an index of the body, which may be its length.
    Branch {
        test: Option<Test>,
        target: u32,
    },
    Load {
        destination: Register,
        address: Address,
        access: Access,
    },
    Store {
        address: Address,
        value: Operand,
        access: Access,
    },
    /// `atom`, or `red` when it has no destination.
    Atomic {
        destination: Option<Register>,
        address: Address,
        op: AtomicOp,
        operands: [Operand; 2],
        access: Access,
    },
    Fence {
        order: Order,
        scope: Scope,
    },
    /// `fence.proxy.KIND`, perhaps limited to a state space. `Generic` stands for `.alias`.
    ProxyFence {
        proxy: Proxy,
        space: Option<Space>,
    },
    /// `fence.mbarrier_init.release.cluster`.
    MbarrierInitFence,
    Barrier(Barrier),
    /// Dartagnan's `bar.cta.*`: it waits for each occurrence of `label` in the CTA's text.
    LabelledBarrier {
        label: u64,
        id: Option<Operand>,
        quorum: Option<Operand>,
        /// False for `arrive`, which blocks all the same but receives no ordering.
        acquires: bool,
    },
    ClusterArrive {
        releases: bool,
    },
    ClusterWait,
    /// The lanes in `mask` wait for each other; only `WarpOp::Sync` orders memory.
    Warp {
        op: WarpOp,
        mask: Operand,
        /// The value, then a shuffle's lane and clamp.
        operands: [Operand; 3],
        destination: Option<Register>,
        predicate: Option<Register>,
    },
    MbarrierInit {
        address: Address,
        count: Operand,
    },
    MbarrierUpdate {
        /// Receives the token of the phase that the update fell in.
        destination: Option<Register>,
        address: Address,
        update: MbarrierUpdate,
        /// Arrivals, then bytes.
        operands: [Operand; 2],
        access: Access,
    },
    /// `test_wait` and `try_wait`. It acquires only when it gives 1.
    MbarrierWait {
        destination: Register,
        address: Address,
        /// A token or a parity; a token is the parity of its phase.
        phase: Operand,
        access: Access,
    },
    Copy(Copy),
    /// `cp.async.mbarrier.arrive.noinc`: one arrival once this thread's earlier `cp.async` are done.
    CopyArrive {
        address: Address,
    },
    CommitGroup {
        bulk: bool,
    },
    /// Waits for all committed groups but the newest `pending`.
    WaitGroup {
        bulk: bool,
        pending: u32,
        /// `.read`: only the sources are freed.
        sources_only: bool,
    },
    /// Fails if all 64 bits of `condition` are 0. `trap` is an assertion of 0.
    Assert {
        condition: Operand,
        message: String,
    },
    Sleep {
        nanoseconds: Operand,
    },
    Exit,
    /// `activemask`: the lanes that happen to issue it together. Only the timed machine knows them.
    ActiveMask {
        destination: Register,
    },
    /// A real instruction that has no model here: reaching it is an error that names it.
    Unsupported(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub op: Op,
    pub origin: Origin,
}
