//! Declarations: what becomes memory, what a register, and what a constant.

use std::cmp::Ordering;

use super::specifier::{Specifiers, Storage};
use super::types::{Object, Ty};
use super::value::{Expr, Value};
use super::{Local, Parser, needs_cu_file};
use crate::program::{Address, Error, Memory, Op, Operand, Space, Type, Variable};
use crate::syntax::cursor::Token;
use crate::syntax::limits;

/// The bytes of all the local arrays of one body.
const MOST_LOCAL_BYTES: u64 = 1 << 16;

/// The scalars of an initialiser, each with its position among those of the variable.
type Elements = Vec<(u64, Value)>;

impl<'a> Parser<'a> {
    /// A declaration, with its `;`.
    pub(super) fn declaration(&mut self) -> Result<(), Error> {
        let base = self.specifiers()?;
        loop {
            let mut specifiers = base.clone();
            // `auto *p` takes its whole type from the initialiser, as `auto p` does.
            let object = self.pointers(specifiers.object);
            specifiers.refers |= self.cursor.eat("&");
            let name = self.cursor.word("a name")?;
            if self.cursor.at("(") && object.atomic.is_none() {
                return Err(needs_cu_file(name, "functions"));
            }
            if object.ty == Ty::Void && !specifiers.deduced {
                return Err(name.error("a variable cannot be `void`"));
            }
            specifiers.object = self.bounds(object)?;
            let meaning = self.variable(name, specifiers)?;
            self.bind(name, meaning)?;
            if !self.cursor.eat(",") {
                return self.cursor.expect(";").map(drop);
            }
        }
    }

    fn variable(&mut self, name: Token<'a>, specifiers: Specifiers) -> Result<Expr, Error> {
        let Specifiers { object, storage, .. } = &specifiers;
        let in_body = self.scopes.len() > 1;
        let array = matches!(object.ty, Ty::Array(..));
        if in_body && matches!(storage, Storage::Global | Storage::Constant) {
            return Err(name.error("declare a global variable outside the bodies"));
        }
        if specifiers.refers || specifiers.deduced {
            self.deduced(name, specifiers)
        } else if *storage != Storage::Unstated || !in_body && (array || !object.constant) {
            self.in_memory(name, specifiers)
        } else if object.innermost().atomic.is_some() {
            Err(name.error("no other thread could reach this atomic: declare it `__shared__`"))
        } else if array {
            self.local_array(name, specifiers.object)
        } else {
            let value = self.initializer(&object.ty)?.and_then(|mut elements| elements.pop());
            self.local(name, specifiers.object, value.map(|element| element.1))
        }
    }

    /// `(value)` or `{value}`.
    pub(super) fn direct_initializer(&mut self) -> Result<Expr, Error> {
        if !self.cursor.eat("{") {
            return self.bracketed();
        }
        let inner = self.assignment()?;
        self.cursor.expect("}")?;
        Ok(inner)
    }

    /// A reference, or an `auto` variable.
    fn deduced(&mut self, name: Token<'a>, mut specifiers: Specifiers) -> Result<Expr, Error> {
        if specifiers.storage != Storage::Unstated {
            return Err(name.error("a variable in memory needs a type, and cannot be a reference"));
        }
        let assigned = self.cursor.eat("=");
        let constructs = self.starts_type(&self.cursor);
        let initial = if assigned { self.assignment()? } else { self.direct_initializer()? };
        specifiers.refers |= constructs && matches!(initial, Expr::Memory(..));
        if !specifiers.refers {
            let value = self.code.read(initial);
            let object = Object { ty: value.ty.clone(), ..specifiers.object };
            return self.local(name, object, Some(value));
        }
        let (mut address, object) = specifiers.refer_to(initial)?.into_memory()?;
        if address.base.register().is_some() {
            self.require_body(name)?;
            let register = self.code.variable(name.text);
            self.code.assign(register, Type::U64, address.base, name.span);
            address.base = Operand::Register(register);
        }
        Ok(Expr::Memory(address, object, name.span))
    }

    fn require_body(&self, name: Token) -> Result<(), Error> {
        match self.scopes.len() {
            1 => Err(name.error("outside a body, this must be `const` with a constant value")),
            _ => Ok(()),
        }
    }

    /// A scalar of one thread. One that is known never to change takes no register, so that the
    /// addresses made from it are constants.
    pub(super) fn local(
        &mut self,
        name: Token<'a>,
        mut object: Object,
        initial: Option<Value>,
    ) -> Result<Expr, Error> {
        let initial = initial.map(|value| self.code.convert(value, &object.ty)).transpose()?;
        let fixed = object.constant
            || matches!(object.ty, Ty::Pointer(_)) && !self.body.assigned.contains(name.text);
        if let Some(value) = &initial {
            if value.ty == Ty::Void {
                return Err(value.is_not("a value"));
            }
            if fixed && value.operand.register().is_none() {
                return Ok(Expr::Value(value.clone()));
            }
            object.ty = value.ty.clone();
        }
        self.require_body(name)?;
        let (register, ty) = (self.code.variable(name.text), object.ty.scalar());
        if let Some(value) = initial {
            self.code.assign(register, ty, value.operand, name.span);
        }
        let (depth, namesakes) =
            (self.scopes.len(), self.body.locals.entry(name.text).or_default());
        match namesakes.first().map(|other| other.depth.cmp(&depth)) {
            Some(Ordering::Less) => {}
            Some(Ordering::Equal) => namesakes.push(Local { register, ty, depth }),
            _ => *namesakes = vec![Local { register, ty, depth }],
        }
        Ok(Expr::Local(register, object, name.span))
    }

    fn local_array(&mut self, name: Token<'a>, mut object: Object) -> Result<Expr, Error> {
        let elements = self.sized_initializer(name, &mut object)?;
        let start = u64::from(self.code.local_bytes).next_multiple_of(8);
        let end = start.saturating_add(object.ty.bytes());
        if end > MOST_LOCAL_BYTES {
            let message = format!("a body's local arrays are limited to {MOST_LOCAL_BYTES} bytes");
            return Err(name.error(message));
        }
        self.code.local_bytes = end as u32;
        if let Some(elements) = elements {
            let access = object.innermost().access();
            let mut given = elements.into_iter().peekable();
            for index in 0..object.ty.count() {
                let element = given.next_if(|element| element.0 == index);
                let value = element.map_or(Operand::Constant(0), |element| element.1.operand);
                let offset = start + index * u64::from(access.ty.bytes());
                let address = Address::constant(Memory::LOCAL_BASE + offset);
                self.code.emit(Op::Store { address, value, access }, name.span);
            }
        }
        Ok(Expr::Memory(Address::constant(Memory::LOCAL_BASE + start), object, name.span))
    }

    fn in_memory(&mut self, name: Token<'a>, specifiers: Specifiers) -> Result<Expr, Error> {
        let Specifiers { mut object, storage, .. } = specifiers;
        let elements = self.sized_initializer(name, &mut object)?;
        let space = if storage == Storage::Shared { Space::Shared } else { Space::Global };
        let element = object.ty.scalar();
        let id = self.memory.declare(Variable {
            constant: storage == Storage::Constant,
            span: name.span,
            ..Variable::new(name.text, space, element, object.ty.count())
        })?;
        if let Some(elements) = elements {
            let size = element.bytes() as usize;
            let count = match space {
                Space::Shared => object.ty.count(),
                _ => elements.last().map_or(0, |last| last.0 + 1),
            };
            self.initial_bytes += count * size as u64;
            if self.initial_bytes > limits::INITIAL_BYTES {
                let limit = limits::INITIAL_BYTES;
                return Err(name.error(format!("initialisers are limited to {limit} bytes in all")));
            }
            let mut bytes = vec![0; count as usize * size];
            for (index, value) in elements {
                let bits = value.constant()?.to_le_bytes();
                bytes[index as usize * size..][..size].copy_from_slice(&bits[..size]);
            }
            self.memory.set_initial(id, bytes);
        }
        if storage == Storage::Constant {
            object.make_constant();
        }
        Ok(Expr::Memory(Address::constant(self.memory.address(id)), object, name.span))
    }

    /// An initialiser, which gives an array with an empty bound its length.
    fn sized_initializer(
        &mut self,
        name: Token,
        object: &mut Object,
    ) -> Result<Option<Elements>, Error> {
        let elements = self.initializer(&object.ty)?;
        if let Ty::Array(row, length @ 0) = &mut object.ty {
            let last = elements.as_ref().and_then(|elements| elements.last());
            let last = last.ok_or_else(|| name.error("this array needs a length"))?;
            *length = last.0 / row.ty.count() + 1;
        }
        Ok(elements)
    }

    fn initializer(&mut self, ty: &Ty) -> Result<Option<Elements>, Error> {
        if !(self.cursor.eat("=") || self.cursor.at("{") || self.cursor.at("(")) {
            return Ok(None);
        }
        if matches!(ty, Ty::Array(..)) && !self.cursor.at("{") {
            return Err(self.cursor.expected("`{`"));
        }
        let mut elements = Vec::new();
        self.elements(ty, 0, &mut elements)?;
        Ok(Some(elements))
    }

    /// A value or a list in braces, for the part of a variable that starts at scalar `start`.
    /// It gives the position after what it has filled.
    fn elements(&mut self, ty: &Ty, start: u64, found: &mut Elements) -> Result<u64, Error> {
        let scalar = Object::from(ty.clone()).innermost().ty.clone();
        let opening = self.cursor.peek();
        if !self.cursor.eat("{") {
            let value = self.value()?;
            found.push((start, self.code.convert(value, &scalar)?));
            return Ok(start.saturating_add(1));
        }
        let row = if let Ty::Array(row, _) = ty { &row.ty } else { ty };
        let room = if ty.count() == 0 { u64::MAX } else { ty.count() };
        let mut next = start;
        let values = self.list("}", |parser| {
            if next - start >= room {
                return Err(parser.cursor.peek().error("too many values for this variable"));
            }
            let part = if (next - start).is_multiple_of(row.count()) { row } else { &scalar };
            next = parser.nested(|parser| parser.elements(part, next, found))?;
            Ok(())
        })?;
        if values.is_empty() && ty.count() > 0 {
            found.push((start, self.code.cast(Value::int(0, opening.span), &scalar)?));
        }
        Ok(start.saturating_add(ty.count()))
    }
}
