//! How types are written: specifiers, pointers and array bounds.

use std::rc::Rc;

use super::types::{Object, Ty};
use super::value::Expr;
use super::{Parser, qualified_name, unknown_type};
use crate::program::{Error, Type};
use crate::syntax::cursor::{Cursor, Kind};

/// Where a declaration says that its variables live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Unstated,
    Global,
    Constant,
    Shared,
}

/// What comes before the names of a declaration.
#[derive(Clone, Debug)]
pub struct Specifiers {
    pub object: Object,
    pub storage: Storage,
    /// `auto`: the type is that of the initialiser.
    pub deduced: bool,
    /// `cuda::atomic_ref`, or a declarator with `&`.
    pub refers: bool,
}

const QUALIFIERS: [&str; 8] = [
    "const",
    "constexpr",
    "volatile",
    "__device__",
    "__managed__",
    "__constant__",
    "__shared__",
    "auto",
];

const INTEGER_WORDS: [&str; 6] = ["signed", "unsigned", "char", "short", "int", "long"];

/// The most pointers and bounds in one declarator.
const MOST_LEVELS: usize = 8;

fn named_type(name: &str) -> Option<Ty> {
    Some(Ty::Number(match name {
        "void" => return Some(Ty::Void),
        "bool" => return Some(Ty::Bool),
        "float" => Type::F32,
        "double" => Type::F64,
        "int8_t" => Type::S8,
        "int16_t" => Type::S16,
        "int32_t" => Type::S32,
        "int64_t" | "ptrdiff_t" | "intptr_t" => Type::S64,
        "uint8_t" => Type::U8,
        "uint16_t" | "ushort" => Type::U16,
        "uint32_t" | "uint" => Type::U32,
        "uint64_t" | "size_t" | "uintptr_t" => Type::U64,
        _ => return None,
    }))
}

/// `long` has 64 bits and `char` is signed, as with nvcc on x86-64 Linux.
fn integer_type(words: &mut [&str]) -> Option<Type> {
    words.sort_unstable();
    let (size, unsigned) = match &*words {
        [size @ .., "unsigned"] => (size, true),
        [size @ .., "signed"] | size => (size, false),
    };
    let both = match size {
        ["char"] => [Type::S8, Type::U8],
        ["short"] | ["int", "short"] => [Type::S16, Type::U16],
        [] | ["int"] => [Type::S32, Type::U32],
        ["long"] | ["int", "long"] | ["long", "long"] | ["int", "long", "long"] => {
            [Type::S64, Type::U64]
        }
        _ => return None,
    };
    Some(both[usize::from(unsigned)])
}

impl Specifiers {
    /// The memory that a reference with these specifiers makes of its initialiser.
    pub fn refer_to(&self, target: Expr) -> Result<Expr, Error> {
        let span = target.span();
        let (address, mut object) = target.into_memory()?;
        if !self.deduced && object.ty != self.object.ty {
            return Err(Error::at(span, "this has another type than the reference to it"));
        }
        object.volatile |= self.object.volatile;
        object.atomic = self.object.atomic.or(object.atomic);
        Ok(Expr::Memory(address, object, span))
    }
}

impl<'a> Parser<'a> {
    pub(super) fn starts_type(&self, cursor: &Cursor<'a>) -> bool {
        let mut ahead = cursor.clone();
        cursor.peek().kind == Kind::Word
            && self.lookup(cursor.peek().text).is_none()
            && qualified_name(&mut ahead, "a type").is_ok_and(|name| {
                QUALIFIERS.contains(&name.text)
                    || INTEGER_WORDS.contains(&name.text)
                    || named_type(name.text).is_some()
                    || matches!(name.text, "atomic" | "atomic_ref") && ahead.at("<")
            })
    }

    /// Whether a type comes next, and is not the start of a construction such as `float(n)`.
    pub(super) fn starts_declaration(&self, cursor: &Cursor<'a>) -> bool {
        let mut ahead = cursor.clone();
        if !self.starts_type(cursor) || qualified_name(&mut ahead, "a type").is_err() {
            return false;
        }
        if ahead.at("<") {
            while !(ahead.eat(">") || ahead.at(";") || ahead.at_end()) {
                ahead.bump();
            }
        }
        !ahead.at("(") && !ahead.at("{")
    }

    pub(super) fn specifiers(&mut self) -> Result<Specifiers, Error> {
        let first = self.cursor.peek();
        let mut found = Specifiers {
            object: Ty::Void.into(),
            storage: Storage::Unstated,
            deduced: false,
            refers: false,
        };
        let (mut words, mut types) = (Vec::new(), Vec::new());
        while self.starts_type(&self.cursor) {
            match qualified_name(&mut self.cursor, "a type")?.text {
                "const" | "constexpr" => found.object.constant = true,
                "volatile" => found.object.volatile = true,
                "__shared__" => found.storage = Storage::Shared,
                "__constant__" => found.storage = Storage::Constant,
                "__device__" | "__managed__" if found.storage != Storage::Unstated => {}
                "__device__" | "__managed__" => found.storage = Storage::Global,
                "auto" => {
                    found.deduced = true;
                    types.push(Ty::Void);
                }
                name @ ("atomic" | "atomic_ref") => {
                    self.cursor.expect("<")?;
                    let inner = self.nested(Self::specifiers)?.object;
                    types.push(self.pointers(inner).ty);
                    found.object.atomic = Some(self.optional_scope()?);
                    found.refers = name == "atomic_ref";
                    self.cursor.expect(">")?;
                }
                name => match named_type(name) {
                    Some(ty) => types.push(ty),
                    None => words.push(name),
                },
            }
        }
        let ty = match (types.as_slice(), words.is_empty()) {
            ([], true) if self.cursor.peek().kind == Kind::Word => {
                return Err(unknown_type(self.cursor.peek()));
            }
            ([], true) => return Err(self.cursor.expected("a type")),
            ([], false) => integer_type(&mut words).map(Ty::Number),
            ([ty], true) => Some(ty.clone()),
            _ => None,
        };
        found.object.ty = ty.ok_or_else(|| self.cursor.since(first).error("this is not a type"))?;
        Ok(found)
    }

    /// The stars of a declarator, each with its qualifiers.
    pub(super) fn pointers(&mut self, mut object: Object) -> Object {
        for _ in 0..MOST_LEVELS {
            if !self.cursor.eat("*") {
                break;
            }
            let mut pointer = Object::from(Ty::Void);
            loop {
                match self.cursor.peek().text {
                    "const" => pointer.constant = true,
                    "volatile" => pointer.volatile = true,
                    "__restrict__" | "__restrict" => object.read_only = object.constant,
                    _ => break,
                }
                self.cursor.bump();
            }
            object = Object { ty: object.pointer(), ..pointer };
        }
        object
    }

    /// The bounds after a name. The first may be empty, and is then 0.
    pub(super) fn bounds(&mut self, element: Object) -> Result<Object, Error> {
        let mut lengths = Vec::new();
        while lengths.len() < MOST_LEVELS && self.cursor.eat("[") {
            let open = lengths.is_empty() && self.cursor.at("]");
            lengths.push(if open { 0 } else { self.size()? });
            self.cursor.expect("]")?;
        }
        let array = |element, length: u32| Ty::Array(Rc::new(element), length.into()).into();
        Ok(lengths.into_iter().rev().fold(element, array))
    }

    /// A type without a name, as in a cast, and the bracket that closes it.
    pub(super) fn type_name(&mut self, close: &str) -> Result<Ty, Error> {
        let base = self.specifiers()?.object;
        let ty = self.pointers(base).ty;
        self.cursor.expect(close)?;
        Ok(ty)
    }
}
