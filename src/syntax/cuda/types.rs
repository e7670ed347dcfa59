//! C's types, as far as the dialect has them.

use std::rc::Rc;

use crate::program::{Access, Order, Scope, Type};

#[derive(Clone, Debug, PartialEq)]
pub enum Ty {
    Void,
    Bool,
    Number(Type),
    Pointer(Rc<Object>),
    Array(Rc<Object>, u64),
}

/// A type with its qualifiers. Those of an array are on its elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub ty: Ty,
    pub constant: bool,
    pub volatile: bool,
    /// The scope of a `cuda::atomic`, or of the `cuda::atomic_ref` that reaches the object.
    pub atomic: Option<Scope>,
    /// Reached through a `const __restrict__` pointer, so loaded with `ld.global.nc`.
    pub read_only: bool,
}

impl Ty {
    pub const INT: Ty = Ty::Number(Type::S32);
    pub const UNSIGNED: Ty = Ty::Number(Type::U32);
    pub const LONG: Ty = Ty::Number(Type::S64);

    /// How a value lies in memory; for an array, how its innermost elements do.
    pub fn scalar(&self) -> Type {
        match self {
            Ty::Void | Ty::Bool => Type::U8,
            Ty::Number(ty) => *ty,
            Ty::Pointer(_) => Type::U64,
            Ty::Array(element, _) => element.ty.scalar(),
        }
    }

    /// The number of scalars.
    pub fn count(&self) -> u64 {
        match self {
            Ty::Array(element, length) => element.ty.count().saturating_mul(*length),
            _ => 1,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.count().saturating_mul(self.scalar().bytes().into())
    }

    /// The type that an operand of arithmetic becomes; `None` if it is no number.
    pub fn promoted(&self) -> Option<Type> {
        match self {
            Ty::Bool => Some(Type::S32),
            Ty::Number(ty) if ty.bytes() < 4 => Some(Type::S32),
            Ty::Number(ty) => Some(*ty),
            _ => None,
        }
    }

    /// The type as a message names it.
    pub fn describe(&self) -> &'static str {
        match self {
            Ty::Void => "`void`",
            Ty::Number(ty) if ty.is_float() => "a floating-point number",
            Ty::Bool | Ty::Number(_) => "an integer",
            Ty::Pointer(_) => "a pointer",
            Ty::Array(..) => "an array",
        }
    }
}

impl From<Ty> for Object {
    fn from(ty: Ty) -> Self {
        Object { ty, constant: false, volatile: false, atomic: None, read_only: false }
    }
}

impl Object {
    /// The qualifiers of an ordinary load or store.
    pub fn access(&self) -> Access {
        match self.volatile {
            true => Access::new(self.ty.scalar(), Order::Volatile, Scope::Sys),
            false => Access::weak(self.ty.scalar()),
        }
    }

    pub fn pointer(self) -> Ty {
        Ty::Pointer(Rc::new(self))
    }

    pub fn make_constant(&mut self) {
        match &mut self.ty {
            Ty::Array(element, _) => Rc::make_mut(element).make_constant(),
            _ => self.constant = true,
        }
    }

    /// The object itself, or the innermost element of an array.
    pub fn innermost(&self) -> &Object {
        match &self.ty {
            Ty::Array(element, _) => element.innermost(),
            _ => self,
        }
    }
}
