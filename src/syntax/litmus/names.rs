//! The locations and registers of a litmus test.

use rustc_hash::FxHashMap;

use super::layout::{self, Entry, Initial, Layout};
use crate::program::{
    Body, Error, Observed, Program, Register, Space, Subject, ThreadId, Type, Variable, VariableId,
};
use crate::syntax::condition::Named;
use crate::syntax::cursor::{Cursor, Number, Token};
use crate::syntax::ptx::item::{Item, push_initial};
use crate::syntax::ptx::spelling::{self, SPACES, TYPES, VECTORS};
use crate::syntax::ptx::statement::{self, Form, Statement};
use crate::syntax::ptx::{Names, Role, Symbol};

/// What the instructions that name a location say about it.
#[derive(Clone, Copy, Default)]
struct Usage {
    space: Option<Space>,
    ty: Option<Type>,
    width: Option<usize>,
}

#[derive(Clone, Copy)]
struct Slot {
    register: Register,
    /// That of its declaration, or else of the first instruction that writes it.
    ty: Option<Type>,
}

pub struct Symbols<'p, 'a> {
    pub program: &'p mut Program,
    locations: FxHashMap<&'a str, VariableId>,
    usages: FxHashMap<&'a str, Usage>,
    registers: Vec<FxHashMap<&'a str, Slot>>,
    /// For each shared variable, the first thread to name it, unless another CTA does too.
    users: FxHashMap<VariableId, Option<usize>>,
}

impl<'p, 'a> Symbols<'p, 'a> {
    pub fn declare(layout: &Layout<'a>, program: &'p mut Program) -> Result<Self, Error> {
        program.bodies = vec![Body::default(); layout.seats.len()];
        let mut symbols = Symbols {
            program,
            locations: FxHashMap::default(),
            usages: FxHashMap::default(),
            registers: vec![FxHashMap::default(); layout.seats.len()],
            users: FxHashMap::default(),
        };
        for item in layout.columns.iter().flatten() {
            if let Item::Statement(statement) = item {
                symbols.note_usage(statement);
            }
        }
        for entry in layout.entries.iter().filter(|entry| entry.thread.is_none()) {
            symbols.declare_location(entry)?;
        }
        for entry in &layout.entries {
            match entry.thread {
                Some(thread) => symbols.declare_register(thread, entry)?,
                None => symbols.initialise(entry)?,
            }
        }
        Ok(symbols)
    }

    fn note_usage(&mut self, statement: &Statement<'a>) {
        let (place, space, ty) = match statement.opcode() {
            "ld" | "ldu" | "atom" => (1, None, None),
            "st" | "red" => (0, None, None),
            "mbarrier" => {
                let first = statement.arguments.first().map(|argument| &argument.form);
                (
                    usize::from(!matches!(first, Some(Form::Address(_)))),
                    Some(Space::Shared),
                    Some(Type::U64),
                )
            }
            _ => return,
        };
        let name = statement.arguments.get(place).map(|argument| match &argument.form {
            Form::Address(inner) => &inner.form,
            bare => bare,
        });
        if let Some(Form::Name(name, _)) = name {
            let usage = self.usages.entry(name.text).or_default();
            let qualifiers = || statement.qualifiers();
            let written = qualifiers().find_map(|text| spelling::find(SPACES, text));
            usage.space = usage.space.or(space).or(written.filter(|&space| space != Space::Local));
            usage.ty =
                usage.ty.or(ty).or(qualifiers().find_map(|text| spelling::find(TYPES, text)));
            usage.width =
                usage.width.max(qualifiers().find_map(|text| spelling::find(VECTORS, text)));
        }
    }

    fn declare_location(&mut self, entry: &Entry<'a>) -> Result<(), Error> {
        let name = entry.name;
        if self.locations.contains_key(name.text) {
            return Err(name.error(format!("`{}` is declared twice", name.text)));
        } else if name.text.contains(['%', '.', ':']) {
            return Err(name.error("a location needs a plain name; a register is written `P0:r0`"));
        }
        let Some((target, generic)) = entry.alias else {
            let usage = self.usages.get(name.text).copied().unwrap_or_default();
            let usage =
                Usage { space: entry.space.or(usage.space), ty: entry.ty.or(usage.ty), ..usage };
            let listed = (entry.values.len() > 1).then_some(entry.values.len() as u64);
            return self.add(name, variable(name, usage, entry.length.or(listed))).map(drop);
        };
        let id = self.known(target)?;
        if !generic {
            self.locations.insert(name.text, id);
            return Ok(());
        }
        let original = self.program.memory.variable(id);
        let alias = Variable {
            alias_of: original.alias_of.or(Some(id)),
            bytes: original.bytes,
            ..Variable::new(name.text, original.space, original.element, 1)
        };
        self.add(name, alias).map(drop)
    }

    fn add(&mut self, name: Token<'a>, variable: Variable) -> Result<VariableId, Error> {
        let id = self.program.memory.declare(Variable { span: name.span, ..variable })?;
        self.locations.insert(name.text, id);
        Ok(id)
    }

    fn known(&self, name: Token) -> Result<VariableId, Error> {
        let id = self.locations.get(name.text).copied();
        id.ok_or_else(|| name.error(format!("unknown location `{}`", name.text)))
    }

    /// A location that is used without being declared starts at 0.
    fn location(&mut self, name: Token<'a>) -> Result<VariableId, Error> {
        if let Some(&id) = self.locations.get(name.text) {
            return Ok(id);
        }
        let usage = self.usages.get(name.text).copied().unwrap_or_default();
        self.add(name, variable(name, usage, None))
    }

    fn initialise(&mut self, entry: &Entry<'a>) -> Result<(), Error> {
        if entry.alias.is_some() {
            return Ok(());
        }
        let id = self.known(entry.name)?;
        let Variable { element, bytes: room, space, .. } = *self.program.memory.variable(id);
        let mut bytes = Vec::new();
        for &value in &entry.values {
            push_initial(&mut bytes, element, self.number(value, false)?);
        }
        if bytes.len() as u64 > room {
            return Err(entry.name.error("there are more values than elements"));
        }
        if space == Space::Global && bytes.iter().all(|&byte| byte == 0) {
            bytes.clear();
        }
        self.program.memory.set_initial(id, bytes);
        Ok(())
    }

    fn number(&mut self, value: Initial<'a>, in_register: bool) -> Result<Number, Error> {
        let (id, offset) = match value {
            Initial::Number(number) => return Ok(number),
            Initial::Address(name, offset) => (self.location(name)?, offset),
            Initial::Name(name) if in_register => (self.location(name)?, 0),
            Initial::Name(name) => {
                let variable = self.program.memory.variable(self.known(name)?);
                let bits = variable.initial_value(0, variable.element.bytes());
                return Ok(Number::Integer(variable.element.extend(bits)));
            }
        };
        Ok(Number::Integer(self.program.memory.address(id).wrapping_add_signed(offset)))
    }

    fn check_thread(&self, thread: usize, at: Token) -> Result<(), Error> {
        if thread >= self.registers.len() {
            return Err(at.error(format!("there is no thread P{thread}")));
        }
        Ok(())
    }

    fn declare_register(&mut self, thread: usize, entry: &Entry<'a>) -> Result<(), Error> {
        self.check_thread(thread, entry.name)?;
        let value = match entry.values[..] {
            [] => 0,
            [value] => self.number(value, true)?.bits(entry.ty.unwrap_or(Type::S64)),
            _ => return Err(entry.name.error("a register holds one value")),
        };
        let register = self.register(thread, entry.name.text, entry.ty);
        self.program.bodies[thread].registers[register.index()] = value;
        Ok(())
    }

    fn register(&mut self, thread: usize, name: &'a str, ty: Option<Type>) -> Register {
        let name = name.trim_start_matches('%');
        let body = &mut self.program.bodies[thread];
        let fresh = || Slot { register: add_register(body, name.into()), ty };
        let slot = self.registers[thread].entry(name).or_insert_with(fresh);
        slot.ty = slot.ty.or(ty);
        slot.register
    }

    pub fn of_thread<'s>(&'s mut self, thread: usize) -> impl Names<'a> + use<'s, 'p, 'a> {
        ThreadNames { symbols: self, thread }
    }

    /// A name in a condition: `x`, `[x]`, `x[1]`, `&x`, `P1:r0`, or `P1:s` for P1's copy of `s`.
    pub fn resolve(&mut self, cursor: &mut Cursor<'a>, compared: bool) -> Result<Named, Error> {
        let first = cursor.peek();
        let (bracketed, addressed) = (cursor.eat("["), cursor.eat("&"));
        let thread = layout::thread_prefix(cursor)?;
        let name = statement::name(cursor, "a location, a register or a number")?;
        if let Some(thread) = thread {
            self.check_thread(thread, first)?;
            let bare = name.text.trim_start_matches('%');
            if let Some(slot) = self.registers[thread].get(bare) {
                return Ok(Named::Column(Observed {
                    name: format!("P{thread}:{bare}"),
                    subject: Subject::Register(ThreadId(thread as u32), slot.register),
                    ty: slot.ty.unwrap_or(Type::S64),
                }));
            } else if !self.locations.contains_key(name.text) {
                return Err(name.error(format!("P{thread} has no register `{}`", name.text)));
            }
        }
        let id = self.known(name)?;
        let index = if cursor.eat("[") { Some(cursor.count::<u32>("an index")?) } else { None };
        for _ in 0..usize::from(bracketed) + usize::from(index.is_some()) {
            cursor.expect("]")?;
        }
        let Variable { element: ty, space, .. } = *self.program.memory.variable(id);
        let offset = u64::from(index.unwrap_or(0)) * u64::from(ty.bytes());
        let address = self.program.memory.address(id) + offset;
        if addressed || compared && !bracketed && index.is_none() && thread.is_none() {
            return Ok(Named::Constant(address));
        }
        let whole = cursor.since(first);
        let user = thread.or(self.users.get(&id).copied().unwrap_or(Some(0))).ok_or_else(|| {
            whole.error(format!("each CTA has its own `{0}`: say whose, as in `P0:{0}`", name.text))
        })?;
        let place = self.program.resolve(&self.program.threads[user], address, ty.bytes()).ok();
        let place = place.filter(|&(_, named)| named == id).map(|found| found.0);
        let place = place.ok_or_else(|| whole.error("the index is out of bounds"))?;
        let owner = thread.filter(|_| space == Space::Shared).map(|thread| format!("P{thread}:"));
        let index = index.map(|index| format!("[{index}]"));
        let name = [&owner.unwrap_or_default(), name.text, &index.unwrap_or_default()].concat();
        Ok(Named::Column(Observed { name, subject: Subject::Memory(place), ty }))
    }
}

fn variable(name: Token, usage: Usage, length: Option<u64>) -> Variable {
    let length = length.unwrap_or(usage.width.unwrap_or(1) as u64);
    Variable::new(
        name.text,
        usage.space.unwrap_or(Space::Global),
        usage.ty.unwrap_or(Type::S64),
        length,
    )
}

fn add_register(body: &mut Body, name: String) -> Register {
    body.registers.push(0);
    body.register_names.push(name);
    Register(body.registers.len() as u32 - 1)
}

/// Whether a name is a register even where nothing declares or writes it.
pub fn looks_like_register(name: &str) -> bool {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    name.starts_with('%') || stem.len() < name.len() && matches!(stem, "r" | "rd")
}

struct ThreadNames<'s, 'p, 'a> {
    symbols: &'s mut Symbols<'p, 'a>,
    thread: usize,
}

impl<'a> Names<'a> for ThreadNames<'_, '_, 'a> {
    fn lookup(&mut self, name: Token<'a>, role: Role) -> Result<Symbol, Error> {
        let (symbols, thread) = (&mut *self.symbols, self.thread);
        let written = if let Role::Destination(ty) = role { Some(ty) } else { None };
        if name.text.contains(['.', ':']) {
            return Err(name.error(format!("unknown name `{}`", name.text)));
        } else if !symbols.locations.contains_key(name.text) {
            let known = symbols.registers[thread].contains_key(name.text);
            if known || written.is_some() || looks_like_register(name.text) {
                return Ok(Symbol::Register(symbols.register(thread, name.text, written)));
            } else if role == Role::Value {
                return Err(name.error(format!("unknown register or location `{}`", name.text)));
            }
        }
        let id = symbols.location(name)?;
        let Variable { space, element, .. } = *symbols.program.memory.variable(id);
        if space == Space::Shared {
            let cta = |thread: usize| symbols.program.threads[thread].placement.cta;
            let user = symbols.users.entry(id).or_insert(Some(thread));
            *user = user.filter(|&first| cta(first) == cta(thread));
        }
        Ok(Symbol::Variable { address: symbols.program.memory.address(id), space, element })
    }

    fn temporary(&mut self) -> Register {
        let body = &mut self.symbols.program.bodies[self.thread];
        add_register(body, format!("${}", body.registers.len()))
    }
}
