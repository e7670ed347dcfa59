//! Assembles a kernel with every call in place.

use rustc_hash::FxHashMap;

use super::linker::Linker;
use super::text::{Module, Routine};
use crate::program::{
    Access, Address, Error, Memory, Op, Operand, Register, Space, Span, Type, Variable, VariableId,
};
use crate::syntax::cleanup::{Depot, Inlined, little_endian};
use crate::syntax::cursor::Token;
use crate::syntax::ptx::assembler::{Assembler, Flavour, Frame};
use crate::syntax::ptx::item::{Declaration, Location, Position, Storage};
use crate::syntax::ptx::statement::Statement;
use crate::syntax::ptx::{Names, Role, Symbol};

/// Depots get their first addresses from here, above any that they may get in the end.
const DEPOTS: std::ops::Range<u64> = Memory::LOCAL_BASE + (1 << 24)..Memory::LOCAL_BASE + (1 << 29);

/// What a kernel is started with.
#[derive(Clone, Copy, Default)]
pub struct Start<'s> {
    /// The bytes of each parameter.
    pub arguments: &'s [Vec<u8>],
    pub dynamic_shared_bytes: u32,
    /// The kernel is one that we added to a `.cu` file, and it may launch another.
    pub is_harness: bool,
}

/// One call that is being assembled.
#[derive(Default)]
pub(super) struct Activation<'a> {
    pub name: &'a str,
    pub caller: Option<Frame>,
    /// The frame of the latest `.loc`.
    pub located: Option<Frame>,
    /// The latest frame at each position, for `inlined_at`.
    pub frames: FxHashMap<Position, Frame>,
}

pub(super) struct Inliner<'m, 'a> {
    pub module: &'m Module<'a>,
    pub linker: &'m mut Linker,
    pub start: Start<'m>,
    pub stack: Vec<Activation<'a>>,
    pub depots: Vec<Depot>,
    /// The newest depot that is in use.
    pub newest: Option<usize>,
    /// The number of functions that the first indirect call could choose from.
    pub choices: Option<usize>,
    registers: u32,
    files: FxHashMap<u32, u32>,
    cooperative: bool,
}

/// The variable in which the blocks of a cooperative launch meet.
pub const GRID_WORKSPACE: &str = "grid workspace";

/// The kernel, and whether it uses the workspace of a cooperative launch.
pub fn inline<'a>(
    module: &Module<'a>,
    linker: &mut Linker,
    kernel: &Routine<'a>,
    start: Start,
) -> Result<(Inlined, bool), Error> {
    loop {
        let mut inliner = Inliner {
            module,
            linker,
            start,
            stack: vec![Activation { name: kernel.name.text, ..Activation::default() }],
            depots: Vec::new(),
            newest: None,
            choices: None,
            registers: 0,
            files: FxHashMap::default(),
            cooperative: false,
        };
        let mut assembler = Assembler::new(Flavour::Module);
        if let Err(error) = inliner.kernel(&mut assembler, kernel) {
            // The user has never seen the PTX of a `.cu` file.
            let in_source =
                linker.compiled_from.is_some().then(|| assembler.origin().in_user_file());
            return Err(Error { span: in_source.or(error.span), ..error });
        }
        // An address that is taken after an indirect call may still reach it, round a loop.
        if inliner.choices.is_none_or(|count| count == inliner.linker.functions.len()) {
            let Inliner { depots, registers, cooperative, .. } = inliner;
            let code = assembler.finish();
            return Ok((
                Inlined {
                    code,
                    registers: registers as usize,
                    depots,
                    literals: linker.literals(),
                },
                cooperative,
            ));
        }
    }
}

impl<'a> Inliner<'_, 'a> {
    fn kernel(&mut self, assembler: &mut Assembler<'a>, kernel: &Routine<'a>) -> Result<(), Error> {
        assembler.here = self.frame(assembler, kernel.name.span);
        let mut parameters = Vec::new();
        for (parameter, bytes) in kernel.parameters.iter().zip(self.start.arguments) {
            let base = self.depot(parameter, true)?;
            let size = 1 << bytes.len().trailing_zeros().min(3);
            for (chunk, offset) in bytes.chunks(size).zip((0..).step_by(size)) {
                let bits = little_endian(chunk);
                assembler.emit(Op::Store {
                    address: Address { base: Operand::Register(base), offset },
                    value: Operand::Constant(bits),
                    access: Access::weak(Type::unsigned(size as u32)),
                });
            }
            parameters.push((parameter.name.text, Symbol::Register(base)));
        }
        assembler.kernel(self, parameters.into_iter().collect(), kernel.items()?)
    }

    fn depot(&mut self, declaration: &Declaration, argument: bool) -> Result<Register, Error> {
        let (bytes, alignment) = (declaration.bytes(), declaration.alignment.max(8));
        // The gap keeps the address just past one depot out of the next.
        let free = self.depots.last().map_or(DEPOTS.start, |last| last.address + last.bytes + 1);
        let address = free.next_multiple_of(alignment);
        if address.saturating_add(bytes) >= DEPOTS.end {
            return Err(declaration.name.error("the kernel has too much local memory"));
        }
        let base = self.temporary();
        let outer = self.newest.replace(self.depots.len());
        self.depots.push(Depot { base, address, bytes, alignment, outer, argument });
        Ok(base)
    }

    fn symbol(&self, id: VariableId) -> Symbol {
        let Variable { space, element, .. } = *self.linker.memory.variable(id);
        Symbol::Variable { address: self.linker.memory.address(id), space, element }
    }

    /// Every `extern __shared__` array names the same bytes.
    fn dynamic_shared(&mut self, name: &str) -> Result<Symbol, Error> {
        let bytes = self.start.dynamic_shared_bytes;
        let name = super::symbol::variable_name(name);
        let make = || Variable::new(name, Space::Shared, Type::U8, bytes.into());
        let id = self.linker.declare(&format!("dynamic shared {bytes}"), make)?;
        Ok(self.symbol(id))
    }

    /// Registers through which the driver hands memory to cooperative groups.
    fn driver_register(&mut self, name: Token) -> Result<Symbol, Error> {
        let (key, space, words, shift) = match name.text {
            "%envreg1" => (GRID_WORKSPACE, Space::Global, 2, 32),
            "%envreg2" => (GRID_WORKSPACE, Space::Global, 2, 0),
            "%reserved_smem_offset_1" => ("reserved shared memory", Space::Shared, 256, 0),
            other if other.starts_with("%envreg") => return Ok(Symbol::Constant(0)),
            other => return Err(name.error(format!("`{other}` is not declared"))),
        };
        self.cooperative |= space == Space::Global;
        // Cooperative groups relies on the card to clear the barriers at the start of either.
        let make = || Variable {
            initial: vec![0; 4 * words.min(8) as usize],
            ..Variable::new(key, space, Type::U32, words)
        };
        let id = self.linker.declare(key, make)?;
        Ok(Symbol::Constant(self.linker.memory.address(id) >> shift & 0xffff_ffff))
    }

    fn span(&mut self, [file, line, column]: Position) -> Option<Span> {
        let path = self.module.files.get(&file).filter(|_| line > 0)?;
        let file = *self.files.entry(file).or_insert_with(|| self.linker.source(path));
        // nvcc counts columns after macros are expanded.
        let column = if self.linker.compiled_from.is_some() { 0 } else { column };
        Some(Span { file, line, column, length: 0 })
    }
}

impl<'a> Names<'a> for Inliner<'_, 'a> {
    fn lookup(&mut self, name: Token<'a>, _: Role) -> Result<Symbol, Error> {
        match self.module.variables.get(name.text) {
            Some((variable, true)) if variable.storage == Storage::Shared => {
                self.dynamic_shared(name.text)
            }
            Some((_, true)) => {
                Err(name.error(format!("`{}` is defined in another file", name.text)))
            }
            Some((variable, false)) => {
                let id = self.linker.define(self.module, name.text, variable)?;
                Ok(self.symbol(id))
            }
            None if self.module.functions.contains_key(name.text) => {
                Ok(Symbol::Constant(self.linker.function_address(name.text)))
            }
            None => self.driver_register(name),
        }
    }

    fn temporary(&mut self) -> Register {
        self.registers += 1;
        Register(self.registers - 1)
    }

    fn allocate(&mut self, declaration: &Declaration<'a>) -> Result<Symbol, Error> {
        if matches!(declaration.storage, Storage::Local | Storage::Parameter) {
            return self.depot(declaration, false).map(Symbol::Register);
        }
        // A mangled name is unique, and one compilation may declare it where another does not.
        let name = declaration.name;
        let key = if name.text.starts_with("_Z") {
            name.text.into()
        } else {
            format!("{} {}", name.text, name.offset)
        };
        let id = self.linker.define(self.module, &key, declaration)?;
        Ok(self.symbol(id))
    }

    fn locate(&mut self, assembler: &mut Assembler<'a>, location: Location) {
        let Some(span) = self.span(location.position) else { return };
        let site = location.inlined_at.map(|position| (position, self.span(position)));
        let Some(call) = self.stack.last_mut() else { return };
        let caller = site.and_then(|(position, span)| {
            let known = call.frames.get(&position).copied();
            known.or_else(|| Some(assembler.frame(span?, call.caller)))
        });
        let frame = assembler.frame(span, caller.or(call.caller));
        call.frames.insert(location.position, frame);
        call.located = Some(frame);
    }

    /// In a `.ptx` file the line of PTX comes first, and then the source that it names.
    fn frame(&mut self, assembler: &mut Assembler<'a>, span: Span) -> Frame {
        let source = self.stack.last().and_then(|call| call.located.or(call.caller));
        match self.linker.compiled_from {
            None => assembler.frame(span, source),
            Some(_) => source.unwrap_or_else(|| assembler.frame(Span::default(), None)),
        }
    }

    fn call(&mut self, assembler: &mut Assembler<'a>, call: &Statement<'a>) -> Result<(), Error> {
        super::call::assemble(self, assembler, call)
    }
}
