//! The one intermediate form: instructions, threads, memory layout, source spans and conditions.
//!
//! What an instruction computes is written here once, for the search and the machine alike.

mod budget;
mod compute;
mod condition;
mod flow;
mod instruction;
mod intrinsic;
mod machine_code;
mod mbarrier;
mod memory;
mod operation;
mod source;
mod thread;
mod value;
mod warp;

pub use budget::{Budget, Cut};
pub use compute::{AtomicOp, Compare, Function};
pub use condition::{
    Condition, Expectation, FindingKind, Formula, Observed, Quantifier, Subject, Term, Waiver,
};
pub use flow::Flow;
pub use instruction::{
    Access, Address, Barrier, Completion, Convergence, Copy, Instruction, Op, Operand, Order,
    Proxy, Reduction, Register, Scope, Test,
};
pub use intrinsic::{Intrinsic, Rounding};
pub use machine_code::{Control, MachineCode, MachineInstruction, MachineKernel, Pipe, Steering};
pub use mbarrier::{Mbarrier, MbarrierMisuse, MbarrierUpdate};
pub use memory::{BadAddress, Memory, Place, Space, Variable, VariableId};
pub use source::{Error, Origin, SourceFile, Span};
pub use thread::{BodyId, Launch, Placement, Seat, Special, Thread, ThreadId, WARP_SIZE, Warps};
pub use value::Type;
pub use warp::{Lane, Shuffle, Vote, WarpOp};

/// The language that a program was written in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// A `.litmus` file headed `PTX`.
    #[default]
    PtxLitmus,
    /// A `.litmus` file headed `CUDA`.
    CudaLitmus,
    /// A `.ptx` module.
    PtxModule,
    /// A `.cu` file, through nvcc.
    CudaSource,
}

/// The code of one or more threads, with every call inlined and every argument in place.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Body {
    /// A thread starts at index 0 and exits when it runs off the end.
    pub code: Vec<Instruction>,
    /// The starting value of each register; its length is the number of registers.
    pub registers: Vec<u64>,
    /// Names for messages and printing. Registers past its end have none.
    pub register_names: Vec<String>,
    /// Bytes of local memory for each thread.
    pub local_bytes: u32,
    /// A kernel of a module that would let the next launch start early, if launches overlapped.
    pub starts_dependents: bool,
}

/// A litmus test or a kernel launch, ready to be searched or timed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    pub name: String,
    pub description: String,
    pub dialect: Dialect,
    /// The file that the user named comes first.
    pub sources: Vec<SourceFile>,
    pub memory: Memory,
    pub bodies: Vec<Body>,
    /// Ordered by launch. The threads of a grid are in rank order, cluster by cluster.
    pub threads: Vec<Thread>,
    /// Each starts when the one before it has ended.
    pub launches: Vec<Launch>,
    /// The columns of an outcome.
    pub observed: Vec<Observed>,
    pub condition: Option<Condition>,
    /// Executions whose final state fails this are discarded.
    pub filter: Option<Formula>,
    pub expectations: Vec<Expectation>,
    pub waivers: Vec<Waiver>,
    /// What a `warp` directive says about the lanes of a warp.
    pub warps: Option<Warps>,
    /// What ptxas makes of `bodies`, or why that is not known, once it has been asked.
    pub machine_code: Option<Result<MachineCode, Error>>,
}

impl Program {
    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id.index()]
    }

    pub fn body_of(&self, id: ThreadId) -> &Body {
        &self.bodies[self.thread(id).body.index()]
    }

    pub fn instruction(&self, site: Site) -> &Instruction {
        &self.body_of(site.thread).code[site.pc as usize]
    }

    /// `P1:r0 = 1, x = 0`.
    pub fn show_outcome(&self, outcome: &[u64]) -> String {
        let show = |(column, &value): (&Observed, _)| {
            format!("{} = {}", column.name, column.ty.show(value))
        };
        self.observed.iter().zip(outcome).map(show).collect::<Vec<_>>().join(", ")
    }

    pub fn thread_ids(&self) -> impl DoubleEndedIterator<Item = ThreadId> + use<> {
        (0..self.threads.len() as u32).map(ThreadId)
    }
}

/// One instruction of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub thread: ThreadId,
    pub pc: u32,
}

/// Declares an index type, so that indices of different things cannot mix.
macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use index_type;
