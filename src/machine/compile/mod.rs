//! From a program's instructions to the steps that a warp issues.
//!
//! Every build lowers orders to fences as ptxas does, and fuses what one machine instruction would
//! do. The optimised build is the compiler stage: it also predicates short branches, keeps plain
//! values in registers, hoists plain loads and schedules arithmetic. Only plain accesses and relaxed
//! arrives move, and never past a volatile access, a fence or a barrier, so the stage adds no outcome
//! to the model's.

mod address;
mod alias;
mod arrange;
mod assembled;
mod facts;
mod flow;
mod fuse;
mod hoist;
mod lower;
mod order;
mod predicate;
mod promote;
mod unroll;
mod vector;

use super::timing::Timing;
use super::{Failure, Mechanism};
use crate::program::{
    AtomicOp, BodyId, Dialect, Function, MachineInstruction, MbarrierUpdate, Op, Operand, Order,
    Pipe, Program, Register, Site, Space, Special, Steering, ThreadId, Type, WarpOp,
};
use facts::Facts;

/// What executes a step, which fixes its latency and its rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    /// Fused into its user, or a move that register allocation removes.
    Free,
    /// Either integer pipe can add.
    Add,
    Logic,
    Multiply,
    /// A 64-bit operation that takes two instructions.
    Wide,
    Float,
    Double,
    Transcendental,
    /// That, between a test and two guarded products which look after tiny numbers.
    Scaled,
    /// A division by a constant, or a 64-bit product.
    ThreeSteps,
    Divide,
    /// By what the whole warp shares, whose reciprocal is worked out ahead.
    UniformDivide,
    WideDivide,
    FloatDivide,
    /// Arithmetic on values that a whole warp shares.
    Uniform,
    Special,
    ConstantLoad,
    Memory,
    /// Where the sides of a branch that may split a warp wait for each other.
    Join,
    /// Before a loop, where arithmetic that is under way must end.
    Settle,
    /// Where a loop that waits for memory lets the warp's other lanes run.
    Yield,
    /// The convergence barriers of machine code.
    Convergence,
    Control,
}

impl Unit {
    pub const COUNT: usize = Unit::Control as usize + 1;

    /// Whether it branches to a slow path for hard cases, so that nothing overlaps with it.
    pub fn may_call(self) -> bool {
        matches!(self, Unit::FloatDivide | Unit::WideDivide)
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Unit::Add | Unit::Logic | Unit::Multiply | Unit::Wide)
    }
}

/// How the lanes of an atomic that meet on one word are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meeting {
    InTurn,
    /// The instruction counts them, or picks one.
    AtOnce,
    /// One lane acts for all, which have the same operand.
    Elected,
    /// That, after a reduction of their operands.
    Reduced,
    /// That, after a scan by shuffles, as each needs its own result.
    Scanned,
}

/// One instruction as a warp issues it.
#[derive(Clone, Debug)]
pub(super) struct Step {
    /// A branch has no test, and its target is a label until the steps are linked.
    pub op: Op,
    /// The later elements of a vector access.
    pub rest: Vec<Op>,
    /// Only lanes in which this is 1 execute the step.
    pub guard: Option<Register>,
    /// An input that it needs as early as a guard.
    pub predicate: Option<Register>,
    /// What it waits for, besides the guard.
    pub inputs: Vec<Register>,
    pub outputs: Vec<Register>,
    pub unit: Unit,
    pub body: BodyId,
    /// The instruction that it came from.
    pub pc: u32,
    /// A divergent warp runs its path of least rank, so paths meet where they rejoin.
    pub rank: u32,
    /// It is in a loop that waits for memory to change.
    pub polls: bool,
    /// It is in a loop that yields on each turn.
    pub yields: bool,
    /// A fence that waits for all of the warp's earlier reads.
    pub awaits_reads: bool,
    pub meeting: Meeting,
    /// A warp-wide instruction before which a branch makes sure that its lanes are together.
    pub checks_lanes: bool,
    /// The state space of an access, if the compiler can tell.
    pub space: Option<Space>,
    /// A forward branch outside any loop, whose target has not been fetched.
    pub jumps_ahead: bool,
    /// An mbarrier wait that sleeps until its phase ends, as `try_wait` does.
    pub suspends: bool,
    /// The machine code that it stands for.
    pub instruction: Option<Box<MachineInstruction>>,
}

/// Whether it only computes a register from others.
fn is_pure(op: &Op) -> bool {
    match *op {
        Op::Special { special, .. } => special != Special::Clock,
        _ => matches!(op, Op::Compute { .. }),
    }
}

impl Step {
    fn new(op: Op, body: BodyId, pc: u32) -> Step {
        let mut inputs = Vec::new();
        op.for_each_input(|register| inputs.push(register));
        Step {
            inputs,
            outputs: op.outputs().collect(),
            unit: fuse::unit_of(&op),
            op,
            rest: Vec::new(),
            guard: None,
            predicate: None,
            checks_lanes: false,
            body,
            pc,
            rank: 0,
            polls: false,
            yields: false,
            awaits_reads: false,
            meeting: Meeting::InTurn,
            space: None,
            jumps_ahead: false,
            suspends: false,
            instruction: None,
        }
    }

    /// A step that the compiler adds on behalf of this one.
    fn helper(&self, op: Op, unit: Unit) -> Step {
        Step { unit, ..Step::new(op, self.body, self.pc) }
    }

    /// A step that only takes time.
    fn pause(&self, unit: Unit) -> Step {
        self.helper(Op::Sleep { nanoseconds: Operand::UNUSED }, unit)
    }

    pub fn reads(&self) -> impl Iterator<Item = Register> {
        self.inputs.iter().copied().chain(self.guard)
    }

    pub fn is_guarded_by(&self, register: Register) -> bool {
        [self.guard, self.predicate].contains(&Some(register))
    }

    pub fn elements(&self) -> impl Iterator<Item = &Op> {
        std::iter::once(&self.op).chain(&self.rest)
    }

    /// All that it does to values, if that is arithmetic whose results do not depend on time.
    #[inline]
    pub fn arithmetic(&self) -> Option<&[Op]> {
        let ops = match self.instruction.as_deref() {
            None => std::slice::from_ref(&self.op),
            Some(MachineInstruction { pipe: Pipe::Memory | Pipe::Faults, .. }) => return None,
            Some(it) if it.effects.is_empty() && it.steering == Steering::None => &it.before,
            Some(_) => return None,
        };
        Some(ops).filter(|ops| ops.iter().all(is_pure))
    }

    pub fn is_routine(&self) -> bool {
        self.instruction.as_ref().is_some_and(|instruction| instruction.is_routine)
    }

    /// The words of memory that an access takes for each lane.
    pub fn words_moved(&self) -> u64 {
        let bytes = self.elements().filter_map(Op::access).map(|(_, access)| access.ty.bytes());
        bytes.sum::<u32>().div_ceil(4).into()
    }

    /// The words that an access sends for each lane, beside its address.
    pub fn words_sent(&self) -> u64 {
        let words = |op: &Op| match *op {
            Op::Store { access, .. } => access.ty.bytes().div_ceil(4),
            Op::Atomic { op, access, .. } => {
                access.ty.bytes() / 4 * (1 + u32::from(op == AtomicOp::CompareAndSwap))
            }
            _ => 0,
        };
        self.elements().map(words).sum::<u32>().into()
    }

    fn is_pure(&self) -> bool {
        is_pure(&self.op)
    }

    fn is_plain_load(&self) -> bool {
        matches!(self.op, Op::Load { access, .. } if !access.order.is_strong())
    }

    fn is_global_load(&self) -> bool {
        self.is_plain_load() && self.space == Some(Space::Global)
    }

    fn is_plain_store(&self) -> bool {
        matches!(self.op, Op::Store { access, .. } if !access.order.is_strong())
    }

    fn is_relaxed_arrive(&self) -> bool {
        matches!(self.op, Op::MbarrierUpdate { update: MbarrierUpdate::Arrive, access, .. }
            if access.order == Order::Relaxed)
    }

    /// A plain store, or an atomic that orders nothing.
    fn is_unordered_write(&self) -> bool {
        self.is_plain_store()
            || matches!(self.op, Op::Atomic { access, .. } if access.order == Order::Relaxed)
    }

    /// A warp-wide instruction that passes values and orders no memory.
    fn is_exchange(&self) -> bool {
        !self.checks_lanes && matches!(self.op, Op::Warp { op, .. } if op != WarpOp::Sync)
    }

    fn target(&self) -> Option<u32> {
        match self.op {
            Op::Branch { target, .. } => Some(target),
            _ => None,
        }
    }

    fn ends_block(&self) -> bool {
        matches!(self.op, Op::Branch { .. } | Op::Exit)
    }
}

/// Steps that run from first to last. Only the last may branch.
#[derive(Debug)]
struct Block {
    /// Ascending, with a gap before each for blocks that passes add.
    label: u32,
    /// Its label before the blocks were laid out.
    origin: u32,
    steps: Vec<Step>,
}

impl Block {
    fn new(label: u32, steps: Vec<Step>) -> Block {
        Block { label, origin: label, steps }
    }

    fn label_of(pc: u32) -> u32 {
        8 * pc + 7
    }

    fn target(&self) -> Option<u32> {
        self.steps.last()?.target()
    }

    fn falls_through(&self) -> bool {
        self.steps.last().is_none_or(|last| !last.ends_block() || last.guard.is_some())
    }
}

/// One body on its way through the passes.
struct Draft<'a> {
    program: &'a Program,
    facts: Facts<'a>,
    blocks: Vec<Block>,
    /// The starting value of each register.
    registers: Vec<u64>,
    /// The first thread that runs the body stands for all in `rewrites`.
    thread: ThreadId,
    rewrites: Vec<Mechanism>,
}

/// How often a register is written and read in the text.
#[derive(Clone, Copy, Default)]
struct Usage {
    writes: u32,
    reads: u32,
}

impl Draft<'_> {
    fn fresh(&mut self) -> Register {
        self.registers.push(0);
        Register(self.registers.len() as u32 - 1)
    }

    /// Whether every thread of a launch runs this one body, which nvcc or its like has compiled.
    fn is_module(&self) -> bool {
        matches!(self.program.dialect, Dialect::PtxModule | Dialect::CudaSource)
    }

    /// Adds a free step that combines predicates on behalf of `branch`, and gives its result.
    fn combine(
        &mut self,
        steps: &mut Vec<Step>,
        branch: &Step,
        function: Function,
        from: [Operand; 2],
    ) -> Register {
        let destination = self.fresh();
        steps.push(branch.helper(Op::compute(destination, function, Type::U32, &from), Unit::Free));
        destination
    }

    fn site(&self, step: &Step) -> Site {
        Site { thread: self.thread, pc: step.pc }
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.blocks.iter().flat_map(|block| &block.steps)
    }

    fn usage(&self) -> Vec<Usage> {
        let mut usage = vec![Usage::default(); self.registers.len()];
        for step in self.steps() {
            step.reads().for_each(|register| usage[register.index()].reads += 1);
            step.outputs.iter().for_each(|register| usage[register.index()].writes += 1);
        }
        usage
    }

    /// How many branches go to each label.
    fn entries(&self) -> Vec<u32> {
        let end = self.blocks.last().map_or(0, |last| last.label);
        let mut entries = vec![0; end as usize + 1];
        self.blocks.iter().filter_map(Block::target).for_each(|label| entries[label as usize] += 1);
        entries
    }

    /// Whether each block lies between a backward branch and its target.
    fn in_loop(&self) -> Vec<bool> {
        let (mut in_loop, mut start) = (vec![false; self.blocks.len()], u32::MAX);
        for (index, block) in self.blocks.iter().enumerate().rev() {
            start = start.min(block.target().unwrap_or(u32::MAX));
            in_loop[index] = start <= block.label;
        }
        in_loop
    }

    fn block_at(&self, label: u32) -> usize {
        self.blocks.partition_point(|block| block.label < label)
    }
}

/// Where a body starts, and its registers.
#[derive(Debug, Default)]
pub(super) struct Kernel {
    pub entry: u32,
    pub registers: Vec<u64>,
    pub local_bytes: u32,
}

/// The steps of all bodies of a program.
#[derive(Debug, Default)]
pub(super) struct Code {
    pub steps: Vec<Step>,
    pub kernels: Vec<Kernel>,
    /// What the compiler stage did to memory accesses.
    pub rewrites: Vec<Mechanism>,
    /// The steps are machine code.
    pub is_assembled: bool,
}

impl Code {
    /// Whether the program is still open to a compiler.
    pub fn can_optimise(program: &Program) -> bool {
        program.dialect != Dialect::PtxLitmus
    }

    pub fn new(program: &Program, timing: &Timing, optimised: bool) -> Result<Code, Failure> {
        let mut firsts = vec![None; program.bodies.len()];
        for thread in program.thread_ids().rev() {
            firsts[program.thread(thread).body.index()] = Some(thread);
        }
        let mut code = Code::default();
        for first in firsts {
            let Some(thread) = first else {
                code.kernels.push(Kernel::default());
                continue;
            };
            let optimised = optimised && Code::can_optimise(program);
            let mut draft = lower::lower(program, thread, timing, optimised)?;
            fuse::fuse(&mut draft);
            if optimised {
                if draft.is_module() {
                    arrange::arrange(&mut draft);
                }
                predicate::convert_branches(&mut draft);
                // nvcc has done this to a module already, with all that it knows of C++.
                if program.dialect == Dialect::CudaLitmus {
                    promote::keep_in_registers(&mut draft);
                }
                if draft.is_module() {
                    unroll::unroll_loops(&mut draft);
                }
                hoist::hoist_loads(&mut draft);
                vector::widen_loads(&mut draft);
            }
            if draft.is_module() {
                address::load_addresses(&mut draft);
            }
            if optimised {
                order::schedule(&mut draft, timing);
            }
            code.link(draft);
        }
        Ok(code)
    }

    fn link(&mut self, mut draft: Draft) {
        flow::mark_polling(&mut draft);
        flow::add_joins(&mut draft);
        flow::rank(&mut draft);
        let entry = self.steps.len() as u32;
        let mut next = entry;
        let place = |block: &Block| {
            next += block.steps.len() as u32;
            (block.label, next - block.steps.len() as u32)
        };
        let starts: Vec<_> = draft.blocks.iter().map(place).collect();
        for mut step in draft.blocks.into_iter().flat_map(|block| block.steps) {
            if let Op::Branch { target, .. } = &mut step.op {
                *target = starts[starts.partition_point(|start| start.0 < *target)].1;
            }
            self.steps.push(step);
        }
        let local_bytes = draft.program.body_of(draft.thread).local_bytes;
        self.kernels.push(Kernel { entry, registers: draft.registers, local_bytes });
        self.rewrites.extend(draft.rewrites);
    }
}
