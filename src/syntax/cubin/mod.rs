//! The machine code that ptxas makes of a module, for compute capability 9.0.

mod asynchronous;
mod banks;
mod control;
mod decode;
mod elf;
mod float;
mod half;
mod integer;
mod lines;
mod memory;
mod operands;
mod terms;
mod warp;
mod word;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::module::inline::GRID_WORKSPACE;
use super::nvcc::Assembler;
use super::{KernelCall, Options, Runnable};
use crate::program::{
    Body, Error, MachineCode, MachineKernel, Memory, Op, Program, Space, Type, Variable, VariableId,
};
use banks::{ASSERTION, Banks, PARAMETERS, Setting};
use decode::Unknown;
use elf::Cubin;
use lines::Lines;

/// The shared memory that the driver keeps for itself, and as much again for alignment.
const RESERVED_SHARED: u64 = 2048;

fn unreadable() -> Error {
    Error::new("the file that ptxas made cannot be read")
}

/// The machine code of `program`, whose module is `runnable`. It adds variables of its own.
pub fn assemble(
    program: &mut Program,
    runnable: &Runnable,
    options: &Options,
) -> Result<MachineCode, Error> {
    for instruction in program.bodies.iter().flat_map(|body| &body.code) {
        if let Op::Unsupported(name) = &instruction.op {
            let message = format!("`{name}` has no model");
            return Err(Error::at(instruction.origin.in_user_file(), message));
        }
    }
    let assembler = Assembler::new(&runnable.ptx, options)?;
    let symbols = runnable.calls.iter().map(|call| &*call.symbol).unique();
    let files: FxHashMap<&str, Vec<u8>> = symbols
        .map(|symbol| Ok::<_, Error>((symbol, assembler.assemble(symbol)?)))
        .try_collect()?;
    let parse = |call: &KernelCall| {
        files.get_key_value(&*call.symbol).and_then(|(symbol, bytes)| Cubin::parse(bytes, symbol))
    };
    let cubins: Vec<Cubin> =
        runnable.calls.iter().map(parse).collect::<Option<_>>().ok_or_else(unreadable)?;

    let bytes = |(cubin, call): (&Cubin, &KernelCall)| {
        cubin.shared_bytes() + u64::from(call.launch.dynamic_shared_bytes)
    };
    let bytes = RESERVED_SHARED + cubins.iter().zip(&runnable.calls).map(bytes).max().unwrap_or(0);
    let mut memory = program.memory.clone();
    let shared = memory.declare(Variable::new("shared memory", Space::Shared, Type::U8, bytes))?;
    let mut loader = Loader { memory: &mut memory, program, runnable, shared };
    let launched = cubins.iter().zip(&runnable.calls).zip(&program.bodies);
    let kernels =
        launched.map(|((cubin, call), body)| loader.load(cubin, call, body)).try_collect()?;
    program.memory = memory;
    Ok(MachineCode { kernels, shared })
}

/// Does for a kernel what the driver would.
struct Loader<'a> {
    memory: &'a mut Memory,
    runnable: &'a Runnable,
    shared: VariableId,
    program: &'a Program,
}

impl Loader<'_> {
    fn load(
        &mut self,
        cubin: &Cubin,
        call: &KernelCall,
        body: &Body,
    ) -> Result<MachineKernel, Error> {
        let local_bytes = cubin.stack_bytes();
        let banks = self.banks(cubin, call, local_bytes)?;
        let lines = Lines::new(cubin, self.program, body);
        let decoded = decode::decode(cubin.text().ok_or_else(unreadable)?, &banks);
        let (mut instructions, registers) = decoded.map_err(|Unknown(index, opcode)| {
            let message = format!("the machine instruction {opcode:#05x} is not understood");
            let span =
                body.code.get(lines.pc_of(index) as usize).map(|it| it.origin.in_user_file());
            Error { message, span }
        })?;
        lines.attribute(&mut instructions);
        Ok(MachineKernel { instructions, registers, local_bytes })
    }

    fn banks(
        &mut self,
        cubin: &Cubin,
        call: &KernelCall,
        local_bytes: u32,
    ) -> Result<Banks, Error> {
        let workspace = self.memory.variables().iter().position(|it| it.name == GRID_WORKSPACE);
        let workspace = workspace.map_or(0, |id| self.memory.address(VariableId(id as u32)));
        let setting = Setting { shared: self.memory.address(self.shared), local_bytes, workspace };
        let mut banks = Banks::new(&call.launch, &setting);
        // ptxas aligns each within the bank.
        let mut parameters = vec![0; PARAMETERS];
        for argument in &call.arguments {
            parameters.resize(parameters.len().next_multiple_of(argument.alignment), 0);
            parameters.extend(argument.with_addresses(|id| self.memory.address(id)));
        }
        banks.add(0, parameters, self.memory)?;
        let named = self.runnable.symbols.iter().zip(0..);
        let addresses = named.filter_map(|(symbol, id)| {
            Some((symbol.as_deref()?, self.memory.address(VariableId(id))))
        });
        let addresses: FxHashMap<&str, u64> =
            addresses.chain([("__assertfail", ASSERTION)]).collect();
        for bank in 2..=4 {
            if let Some(bytes) =
                cubin.bank(bank, |symbol| addresses.get(symbol).copied().unwrap_or(0))
            {
                banks.add(bank, bytes, self.memory)?;
            }
        }
        Ok(banks)
    }
}
