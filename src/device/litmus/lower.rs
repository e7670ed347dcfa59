//! One body of a test as PTX: its control flow, addresses and results.
//!
//! Registers hold what they hold in the model, pointers included, so outcomes compare directly.
//! An address is translated to the instance's copy of its variable only where it is used.

use itertools::Itertools;

use super::harness::{Harness, lookup};
use super::layout::{Status, cannot_run};
use crate::device::ptx::emit;
use crate::program::{
    Address, Body, Error, Op, Operand, Program, Register, Special, Subject, ThreadId,
};

/// Backward branches that a thread may take before its instance gives up.
pub const MOST_TURNS: u32 = 4096;

/// A range of the model's addresses, and the register that points at it on the card.
pub struct Window {
    pub start: u64,
    pub bytes: u64,
    pub space: &'static str,
    pub register: String,
}

pub struct Lowering<'a> {
    pub program: &'a Program,
    pub threads: &'a [ThreadId],
    pub text: String,
    /// The instruction being lowered.
    pub pc: usize,
    harness: &'a Harness<'a>,
    windows: &'a [Window],
    tables: &'a mut String,
    temporaries: usize,
    /// What was loaded. ptxas must not find any of it unused.
    kept: Vec<String>,
}

/// An operand as 64 bits.
pub fn value(operand: Operand) -> String {
    match operand {
        Operand::Register(register) => name(register),
        Operand::Constant(constant) => format!("{constant:#x}"),
    }
}

pub fn name(register: Register) -> String {
    format!("%r{}", register.0)
}

impl<'a> Lowering<'a> {
    pub fn new(
        harness: &'a Harness<'a>,
        windows: &'a [Window],
        threads: &'a [ThreadId],
        tables: &'a mut String,
    ) -> Self {
        let (program, text, kept) = (harness.program, String::new(), Vec::new());
        Lowering { program, threads, text, pc: 0, harness, windows, tables, temporaries: 0, kept }
    }

    pub fn body(mut self) -> Result<String, Error> {
        let Body { code, registers, .. } = self.program.body_of(self.threads[0]);
        emit!(self.text, ".reg .b64 %r<{}>;", registers.len() + 1);
        for (index, initial) in registers.iter().enumerate() {
            emit!(self.text, "mov.b64 %r{index}, {initial:#x};");
        }
        for (pc, instruction) in code.iter().enumerate() {
            self.pc = pc;
            emit!(self.text, "L{pc}:");
            let span = Some(instruction.origin.in_user_file());
            self.instruction(&instruction.op).map_err(|error| Error { span, ..error })?;
        }
        emit!(self.text, "L{}:", code.len());
        self.save_registers();
        Ok(self.text + "bra FINISH;\n")
    }

    fn instruction(&mut self, op: &Op) -> Result<(), Error> {
        match *op {
            Op::Compute { destination, function, ty, operands } => {
                let result = self.compute(function, ty, operands)?;
                self.assign(destination, &result, function.result_type(ty));
            }
            Op::Special { destination, special } => self.special(destination, special),
            Op::Branch { test, target } => {
                if let Some(test) = test {
                    self.compare(test)?;
                    emit!(self.text, "@!%p bra L{};", self.pc + 1);
                }
                if target as usize <= self.pc {
                    emit!(
                        self.text,
                        "add.u32 %turns, %turns, 1; setp.gt.u32 %p, %turns, {MOST_TURNS};"
                    );
                    self.quit_if("%p", Status::GaveUp);
                }
                emit!(self.text, "bra L{target};");
            }
            Op::Assert { condition, .. } => {
                emit!(self.text, "setp.eq.u64 %p, {}, 0;", value(condition));
                self.quit_if("%p", Status::FailedAssertion);
            }
            Op::Sleep { nanoseconds } => {
                let asked = self.narrow(nanoseconds, 32);
                emit!(self.text, "min.u32 {asked}, {asked}, 1000; nanosleep.u32 {asked};");
            }
            Op::Exit => {
                emit!(self.text, "bra L{};", self.program.body_of(self.threads[0]).code.len())
            }
            Op::ActiveMask { .. } => return Err(cannot_run("activemask.b32")),
            Op::Unsupported(ref what) => return Err(cannot_run(what)),
            _ => self.memory_or_synchronisation(op)?,
        }
        Ok(())
    }

    fn special(&mut self, destination: Register, special: Special) {
        let program = self.program;
        let of = |&id: &ThreadId| program.special(program.thread(id), special);
        if self.threads.iter().map(of).all_equal() {
            return emit!(self.text, "mov.u64 {}, {};", name(destination), of(&self.threads[0]));
        }
        let table = format!("{special:?}").replace(['(', ')'], "_");
        let values = program.thread_ids().map(|id| of(&id));
        self.text += &lookup(self.tables, &table, values, &name(destination));
    }

    fn save_registers(&mut self) {
        for (index, observed) in self.program.observed.iter().enumerate() {
            if let Subject::Register(thread, register) = observed.subject
                && self.threads.contains(&thread)
            {
                let offset = 8 * (self.harness.layout.first_column() + index);
                emit!(self.text, "setp.eq.u32 %p, %thread, {};", thread.0);
                emit!(self.text, "@%p st.global.u64 [%out+{offset}], {};", name(register));
            }
        }
        self.text += "setp.eq.u32 %p, %opaque, 0; @%p bra FINISH;\n";
        for register in &self.kept {
            emit!(self.text, "st.volatile.global.u8 [%scratch], {register};");
        }
    }

    pub fn quit_if(&mut self, predicate: &str, status: Status) {
        emit!(self.text, "mov.u64 %status, {}; @{predicate} bra QUIT;", status as u32);
    }

    /// Whether a thread can reach another block's shared memory.
    pub fn is_clustered(&self) -> bool {
        self.harness.layout.cluster_size > 1
    }

    /// Refuses `what` on a card older than `architecture`.
    pub fn needs(&self, architecture: u32, what: &str) -> Result<(), Error> {
        if self.harness.architecture < architecture {
            return Err(cannot_run(format!("before sm_{architecture}, {what}")));
        }
        Ok(())
    }

    pub fn temporary(&mut self, bits: u32) -> String {
        self.temporaries += 1;
        emit!(self.text, ".reg .b{bits} %t{};", self.temporaries);
        format!("%t{}", self.temporaries)
    }

    /// A temporary for the result of a load, which stays live to the end.
    pub fn kept(&mut self, bits: u32) -> String {
        let register = self.temporary(bits);
        self.kept.push(register.clone());
        register
    }

    /// The low bits of an operand, in a register of that width.
    pub fn narrow(&mut self, operand: Operand, bits: u32) -> String {
        let register = self.temporary(bits);
        match operand {
            Operand::Constant(constant) => {
                emit!(
                    self.text,
                    "mov.b{bits} {register}, {:#x};",
                    constant << (64 - bits) >> (64 - bits)
                )
            }
            Operand::Register(from) => {
                emit!(self.text, "cvt.u{bits}.u64 {register}, {};", name(from))
            }
        }
        register
    }

    /// The state space of an access and a register with its address; the space is empty, for a
    /// generic address, if it is computed. One that lies in no variable ends the instance.
    pub fn translate(&mut self, address: Address, bytes: u64) -> (&'static str, String) {
        let real = self.temporary(64);
        let alignment = 1 << bytes.trailing_zeros().min(4);
        let windows = self.windows.iter().filter(|window| window.bytes >= bytes);
        if let Operand::Constant(_) = address.base {
            let address = address.value(&[]);
            let holds =
                |window: &&Window| address.wrapping_sub(window.start) <= window.bytes - bytes;
            if let Some(window) =
                windows.clone().find(holds).filter(|_| address.is_multiple_of(alignment))
            {
                emit!(
                    self.text,
                    "add.u64 {real}, {}, {};",
                    window.register,
                    address - window.start
                );
                return (window.space, real);
            }
        }
        emit!(
            self.text,
            "add.s64 %a, {}, {}; mov.u64 {real}, 0;",
            value(address.base),
            address.offset
        );
        for Window { start, bytes: length, space, register } in windows {
            emit!(
                self.text,
                "sub.u64 %b, %a, {start:#x}; setp.le.u64 %p, %b, {};
                cvta.{space}.u64 %c, {register}; @%p add.u64 {real}, %c, %b;",
                length - bytes
            );
        }
        emit!(
            self.text,
            "and.b64 %b, %a, {}; setp.ne.u64 %p, %b, 0; setp.eq.or.u64 %p, {real}, 0, %p;",
            alignment - 1
        );
        self.quit_if("%p", Status::BadAddress);
        ("", real)
    }

    /// A register with the address in the given state space.
    pub fn translate_to(&mut self, wanted: &str, address: Address, bytes: u64) -> String {
        let (space, real) = self.translate(address, bytes);
        if space != wanted {
            if !space.is_empty() {
                emit!(self.text, "cvta.{space}.u64 {real}, {real};");
            }
            if !wanted.is_empty() {
                emit!(self.text, "isspacep.{wanted} %p, {real};");
                self.quit_if("!%p", Status::BadAddress);
                emit!(self.text, "cvta.to.{wanted}.u64 {real}, {real};");
            }
        }
        real
    }

    /// Adds a zero that ptxas cannot see through and that differs for each access and each turn,
    /// so that it neither merges weak accesses nor hoists one out of a loop.
    pub fn disguise(&mut self, address: &str) {
        emit!(
            self.text,
            "add.u32 %i, %turns, {}; mad.wide.u32 {address}, %i, %opaque, {address};",
            self.pc + 1
        );
    }
}
