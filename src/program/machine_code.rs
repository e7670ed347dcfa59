//! The instructions that ptxas makes of a kernel, with the order and the waits that it chose.
//!
//! Only the timed machine reads them, and only for cycles: no verdict rests on them.

use super::{Op, Operand, Place, Register, VariableId};

/// The machine code of each body of a program.
#[derive(Clone, Debug, PartialEq)]
pub struct MachineCode {
    pub kernels: Vec<MachineKernel>,
    /// A block's shared memory as one variable, laid out as ptxas has it.
    pub shared: VariableId,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineKernel {
    /// The target of a branch is an index into these.
    pub instructions: Vec<MachineInstruction>,
    pub registers: u32,
    pub local_bytes: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineInstruction {
    /// Predicates, each with the value of it that lets a lane through.
    pub guards: Vec<(Register, bool)>,
    /// Arithmetic: all that the instruction does, or what `effects` needs.
    pub before: Vec<Op>,
    /// One operation, or the elements of a vector access. A warp-wide one with the mask
    /// [`MachineInstruction::ACTIVE`] is among the lanes that issue it.
    pub effects: Vec<Op>,
    /// Arithmetic on what `effects` gave. It may be done more than once.
    pub after: Vec<Op>,
    pub steering: Steering,
    /// A wait at an mbarrier that sleeps until the phase ends.
    pub sleeps: bool,
    /// An atomic that adds the number of lanes at each word in one step.
    pub counts_lanes: bool,
    /// It is within `WARPSYNC.COLLECTIVE`, the slow path for a warp that is apart.
    pub is_collective: bool,
    /// The constant of the user's whose value is folded into `before`.
    pub constant: Option<Place>,
    pub pipe: Pipe,
    pub control: Control,
    /// An instruction of the body that comes from the same source line.
    pub pc: u32,
    /// It is in a routine of ptxas's own, such as long division, and so has no line but its caller's.
    pub is_routine: bool,
}

impl MachineInstruction {
    pub const BYTES: usize = 16;
    pub const ACTIVE: Operand = Operand::Constant(0);
}

/// When an instruction and the next may issue. The card checks no register: ptxas counts out fixed
/// latencies in stalls, and has every other result release one of six scoreboards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Control {
    /// Cycles until the warp's next instruction.
    pub stall: u8,
    /// The scoreboards that it holds until its result is written, and until its operands are read.
    pub until_written: Option<u8>,
    pub until_read: Option<u8>,
    /// One bit for each scoreboard that it waits for.
    pub awaits: u8,
}

impl Control {
    pub const SCOREBOARDS: u8 = 6;
}

/// What executes an instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pipe {
    Integer,
    Multiply,
    /// A product of 64 bits.
    WideMultiply,
    Float,
    Double,
    Transcendental,
    /// That, for a predicate.
    Check,
    /// Arithmetic on values that a whole warp shares.
    Uniform,
    /// A special register or a constant, by way of a queue.
    Special,
    /// That, into a uniform register.
    UniformSpecial,
    /// The result of a barrier that counts.
    Count,
    /// A constant that is at hand.
    Constant,
    Memory,
    /// `WARPSYNC` on a register, which first finds the lanes that have the same mask.
    Mask,
    /// `NOP`.
    Idle,
    /// What follows a device fence, to report faults in the accesses before it.
    Faults,
    #[default]
    Control,
}

impl Pipe {
    /// Whether it goes on while its warp waits at a barrier or a fence.
    pub fn is_arithmetic(self) -> bool {
        use Pipe::*;
        matches!(self, Integer | Multiply | WideMultiply | Float | Double | Uniform | Idle)
    }
}

/// What an instruction does to the lanes that run together. A number is a convergence barrier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Steering {
    #[default]
    None,
    /// `BSSY`: the lanes join the barrier.
    Enrol(u8),
    /// `BSYNC`: they wait for the others that joined it.
    Gather(u8),
    /// `BREAK`: they leave it.
    Leave(u8),
    /// The warp's other lanes go first, and stop waiting for these.
    Yield,
    /// `BRA.DIV`: all lanes branch, unless those that the guard lets through are this mask.
    IfApart(Operand),
    /// `BRA.U.ANY`: all lanes branch if the guard lets any through.
    IfAny,
    /// The branch is to a routine, whose way back is in a register.
    Call,
    /// The branch goes to the instruction at this many bytes from the kernel's start.
    Computed(Operand),
    /// `WARPSYNC.EXCLUSIVE`: the lanes of each mask go on by themselves.
    ByMask(Operand),
    /// The first lane gives a value to all, whatever their guards.
    Spread { from: Operand, to: Register },
    /// The first lane acts for the warp.
    Once,
    /// Only the first lane at each bank of shared memory acts.
    OnceForEachBank,
}
