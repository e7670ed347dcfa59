//! Turns blocks of PTX into instructions: scopes, labels and origins.

use rustc_hash::FxHashMap;

use super::decoder::Decoder;
use super::item::{Declaration, Item, Location, Storage};
use super::statement::Statement;
use crate::program::{
    Compare, Error, Instruction, Op, Operand, Origin, Register, Space, Span, Test, Type,
};
use crate::syntax::cursor::Token;
use crate::syntax::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// PTX as the ISA has it. What has no model is an error only if a thread reaches it.
    Module,
    /// Also Dartagnan's spellings, and types may be left out. What has no model is refused.
    Litmus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    Register(Register),
    Predicate(Register),
    Constant(u64),
    Variable { address: u64, space: Space, element: Type },
}

/// The place of a name in an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Destination(Type),
    Value,
    Address,
}

/// What surrounds a block of PTX.
pub trait Names<'a> {
    /// A name that the block does not declare.
    fn lookup(&mut self, name: Token<'a>, role: Role) -> Result<Symbol, Error>;

    /// A register that nothing else uses.
    fn temporary(&mut self) -> Register;

    /// Storage for a variable that is no register.
    fn allocate(&mut self, declaration: &Declaration<'a>) -> Result<Symbol, Error> {
        Err(declaration.name.error("only registers can be declared here"))
    }

    /// Takes note of a `.loc`.
    fn locate(&mut self, _: &mut Assembler<'a>, _: Location) {}

    /// The frame of an instruction that was written at `span`.
    fn frame(&mut self, assembler: &mut Assembler<'a>, span: Span) -> Frame {
        assembler.frame(span, None)
    }

    fn call(&mut self, _: &mut Assembler<'a>, call: &Statement<'a>) -> Result<(), Error> {
        Err(Error::at(call.span, "`call` needs a .ptx or .cu file"))
    }
}

/// A span within a chain of calls. Instructions share these until the dead ones are gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(u32);

/// Instructions whose branch targets are indices, each with its frame.
#[derive(Debug, Default)]
pub struct Code {
    pub ops: Vec<(Op, Frame)>,
    pub starts_dependents: bool,
    frames: Vec<(Span, Option<Frame>)>,
}

impl Code {
    pub fn origin(&self, frame: Frame) -> Origin {
        let (span, caller) = self.frames.get(frame.0 as usize).copied().unwrap_or_default();
        let callers = std::iter::successors(caller, |frame| self.frames[frame.0 as usize].1);
        Origin { span, callers: callers.map(|frame| self.frames[frame.0 as usize].0).collect() }
    }

    pub fn instructions(mut self) -> Vec<Instruction> {
        let ops = std::mem::take(&mut self.ops);
        ops.into_iter().map(|(op, frame)| Instruction { op, origin: self.origin(frame) }).collect()
    }
}

/// The names that one block declares.
#[derive(Default)]
pub struct Scope<'a> {
    symbols: FxHashMap<&'a str, Symbol>,
    /// The stem of each `%r<9>`, its count, and whether they are predicates.
    ranges: FxHashMap<&'a str, (u32, bool)>,
    labels: FxHashMap<&'a str, Label>,
    targets: FxHashMap<&'a str, Vec<Token<'a>>>,
}

impl<'a> FromIterator<(&'a str, Symbol)> for Scope<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, Symbol)>>(symbols: I) -> Self {
        Scope { symbols: symbols.into_iter().collect(), ..Scope::default() }
    }
}

pub struct Assembler<'a> {
    pub flavour: Flavour,
    /// The frame of the instructions that are emitted next.
    pub here: Frame,
    /// Where `ret` goes; `None` in a kernel.
    pub(super) return_to: Option<Label>,
    /// The condition code of `add.cc` and its kin.
    pub(super) carry: Option<Register>,
    pub(super) code: Code,
    positions: Vec<u32>,
    scopes: Vec<Scope<'a>>,
    /// Items read so far, which bounds the work on calls that emit nothing.
    work: usize,
    depth: usize,
}

impl<'a> Assembler<'a> {
    pub fn new(flavour: Flavour) -> Self {
        Assembler {
            flavour,
            here: Frame::default(),
            return_to: None,
            carry: None,
            code: Code::default(),
            positions: Vec::new(),
            scopes: Vec::new(),
            work: 0,
            depth: 0,
        }
    }

    pub fn frame(&mut self, span: Span, caller: Option<Frame>) -> Frame {
        if self.code.frames.last() != Some(&(span, caller)) {
            self.code.frames.push((span, caller));
        }
        Frame(self.code.frames.len() as u32 - 1)
    }

    pub fn origin(&self) -> Origin {
        self.code.origin(self.here)
    }

    pub fn emit(&mut self, op: Op) {
        self.code.ops.push((op, self.here));
    }

    pub fn label(&mut self) -> Label {
        self.positions.push(0);
        Label(self.positions.len() as u32 - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.positions[label.0 as usize] = self.code.ops.len() as u32;
    }

    pub fn branch(&mut self, test: Option<Test>, label: Label) {
        self.emit(Op::Branch { test, target: label.0 });
    }

    /// Branches if the predicate has this value.
    pub fn branch_if(&mut self, predicate: Operand, holds: bool, label: Label) {
        let compare = if holds { Compare::Ne } else { Compare::Eq };
        let test = Test { compare, ty: Type::U32, left: predicate, right: Operand::Constant(0) };
        self.branch(Some(test), label);
    }

    pub fn finish(mut self) -> Code {
        for (op, _) in &mut self.code.ops {
            if let Op::Branch { target, .. } = op {
                *target = self.positions[*target as usize];
            }
        }
        self.code
    }

    /// Assembles a kernel, whose `ret` is an exit.
    pub fn kernel(
        &mut self,
        names: &mut dyn Names<'a>,
        parameters: Scope<'a>,
        items: &[Item<'a>],
    ) -> Result<(), Error> {
        self.scopes = vec![parameters];
        self.block(names, items)
    }

    /// Assembles a called function in place. It sees its parameters and none of its caller's names.
    pub fn function(
        &mut self,
        names: &mut dyn Names<'a>,
        parameters: Scope<'a>,
        items: &[Item<'a>],
    ) -> Result<(), Error> {
        let end = self.label();
        let scopes = std::mem::replace(&mut self.scopes, vec![parameters]);
        let return_to = self.return_to.replace(end);
        self.block(names, items)?;
        (self.scopes, self.return_to) = (scopes, return_to);
        self.place(end);
        Ok(())
    }

    pub fn block(&mut self, names: &mut dyn Names<'a>, items: &[Item<'a>]) -> Result<(), Error> {
        self.work += items.len();
        self.depth += 1;
        let mut scope = Scope::default();
        for item in items {
            match item {
                Item::Label(name) if scope.labels.insert(name.text, self.label()).is_some() => {
                    return Err(name.error(format!("the label `{}` is defined twice", name.text)));
                }
                Item::Targets(name, labels) => {
                    drop(scope.targets.insert(name.text, labels.clone()))
                }
                _ => {}
            }
        }
        self.scopes.push(scope);
        for item in items {
            match item {
                Item::Label(name) => self.place(self.find_label(*name)?),
                Item::Statement(statement) => {
                    self.check_size(statement.span)?;
                    self.here = names.frame(self, statement.span);
                    // Calls recurse through here, and a caller's thread may have a small stack.
                    stacker::maybe_grow(128 << 10, 2 << 20, || {
                        Decoder::new(self, names, statement).decode()
                    })?;
                }
                Item::Declaration(declaration) => self.declare(names, declaration)?,
                Item::Location(location) => names.locate(self, *location),
                Item::Block(inner) => self.block(names, inner)?,
                Item::Targets(..) => {}
            }
        }
        self.scopes.pop();
        self.depth -= 1;
        Ok(())
    }

    fn check_size(&self, span: Span) -> Result<(), Error> {
        let message = if self.code.ops.len().max(self.work / 2) > limits::INSTRUCTIONS {
            limits::too_much_code().message
        } else if self.depth > limits::NESTING {
            format!("calls and blocks nest too deeply: the limit is {} levels", limits::NESTING)
        } else {
            return Ok(());
        };
        Err(Error::at(span, message))
    }

    fn declare(
        &mut self,
        names: &mut dyn Names<'a>,
        declaration: &Declaration<'a>,
    ) -> Result<(), Error> {
        let Some(scope) = self.scopes.last_mut() else { return Ok(()) };
        let Declaration { name, storage, predicate, range, .. } = *declaration;
        if storage != Storage::Register {
            scope.symbols.insert(name.text, names.allocate(declaration)?);
        } else if let Some(count) = range {
            scope.ranges.insert(name.text, (count, predicate));
        } else {
            scope.symbols.insert(name.text, register(names, predicate));
        }
        Ok(())
    }

    /// A name that an open block declares.
    pub fn declared(&mut self, names: &mut dyn Names<'a>, name: &'a str) -> Option<Symbol> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        self.scopes.iter_mut().rev().find_map(|scope| {
            if let Some(&symbol) = scope.symbols.get(name) {
                return Some(symbol);
            }
            let &(count, predicate) = scope.ranges.get(stem)?;
            name[stem.len()..].parse().ok().filter(|&index: &u32| index < count)?;
            Some(*scope.symbols.entry(name).or_insert(register(names, predicate)))
        })
    }

    pub(super) fn find_label(&self, name: Token) -> Result<Label, Error> {
        let found = self.scopes.iter().rev().find_map(|scope| scope.labels.get(name.text));
        found.copied().ok_or_else(|| name.error(format!("undefined label `{}`", name.text)))
    }

    pub(super) fn find_targets(&self, name: Token) -> Result<Vec<Label>, Error> {
        let found = self.scopes.iter().rev().find_map(|scope| scope.targets.get(name.text));
        let labels = found.ok_or_else(|| name.error("expected a list of `.branchtargets`"))?;
        labels.iter().map(|&label| self.find_label(label)).collect()
    }
}

fn register(names: &mut dyn Names, predicate: bool) -> Symbol {
    if predicate {
        Symbol::Predicate(names.temporary())
    } else {
        Symbol::Register(names.temporary())
    }
}
