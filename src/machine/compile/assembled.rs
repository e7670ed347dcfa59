//! Machine code as steps. ptxas has made every choice, so there is no pass.

use rustc_hash::FxHashSet;

use super::{Code, Kernel, Meeting, Step, Unit};
use crate::program::{
    BodyId, Control, MachineCode, MachineInstruction, Op, Operand, Pipe, Program, Register,
    Steering,
};

impl Code {
    /// `estimate` is the same program after the compiler stage, and tells which lines poll.
    pub fn assembled(program: &Program, machine_code: &MachineCode, estimate: &Code) -> Code {
        let line = |body: BodyId, pc: u32| {
            let instruction = program.bodies[body.index()].code.get(pc as usize);
            (body, instruction.map(|it| it.origin.in_user_file().line))
        };
        let polling = estimate.steps.iter().filter(|step| step.polls);
        let polling: FxHashSet<_> = polling.map(|step| line(step.body, step.pc)).collect();
        let mut code = Code { is_assembled: true, ..Code::default() };
        for (kernel, body) in machine_code.kernels.iter().zip((0..).map(BodyId)) {
            let (entry, mut loop_start) = (code.steps.len() as u32, u32::MAX);
            let step = |(instruction, rank)| step(instruction, body, [entry, rank]);
            code.steps.extend(kernel.instructions.iter().zip(entry..).map(step));
            for step in code.steps[entry as usize..].iter_mut().rev() {
                loop_start = loop_start.min(step.target().unwrap_or(u32::MAX));
                step.polls = loop_start <= step.rank && polling.contains(&line(body, step.pc));
            }
            let registers = vec![0; kernel.registers.max(Control::SCOREBOARDS.into()) as usize];
            code.kernels.push(Kernel { entry, registers, local_bytes: kernel.local_bytes });
        }
        code
    }
}

/// The step stands for its instruction's effects. It writes the scoreboard that waits for their
/// result, and reads the one that waits for their operands.
fn step(instruction: &MachineInstruction, body: BodyId, [entry, rank]: [u32; 2]) -> Step {
    let mut effects = instruction.effects.iter().cloned();
    let mut op = effects.next().unwrap_or(Op::Sleep { nanoseconds: Operand::UNUSED });
    if let Op::Branch { target, .. } = &mut op {
        *target += entry;
    }
    let Control { until_written, until_read, .. } = instruction.control;
    let scoreboard = |number: u8| Register(number.into());
    Step {
        rest: effects.collect(),
        inputs: until_read.map(scoreboard).into_iter().collect(),
        outputs: until_written.map(scoreboard).into_iter().collect(),
        unit: match instruction.pipe {
            _ if matches!(
                instruction.steering,
                Steering::Enrol(_) | Steering::Gather(_) | Steering::Leave(_) | Steering::Yield
            ) =>
            {
                Unit::Convergence
            }
            Pipe::Integer => Unit::Logic,
            Pipe::Multiply | Pipe::WideMultiply => Unit::Multiply,
            Pipe::Float => Unit::Float,
            Pipe::Double => Unit::Double,
            Pipe::Transcendental | Pipe::Check => Unit::Transcendental,
            Pipe::Uniform | Pipe::Constant => Unit::Uniform,
            Pipe::Special | Pipe::UniformSpecial | Pipe::Count => Unit::Special,
            Pipe::Memory => Unit::Memory,
            Pipe::Mask | Pipe::Idle | Pipe::Faults | Pipe::Control => Unit::Control,
        },
        rank,
        meeting: if instruction.counts_lanes || instruction.steering == Steering::OnceForEachBank {
            Meeting::AtOnce
        } else {
            Meeting::InTurn
        },
        suspends: instruction.sleeps,
        instruction: Some(Box::new(instruction.clone())),
        ..Step::new(op, body, instruction.pc)
    }
}
