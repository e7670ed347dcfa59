//! What an expression stands for, and the code that reads, writes and converts it.

use super::code::Code;
use super::flow::Pending;
use super::types::{Object, Ty};
use crate::program::{
    Address, AtomicOp, Compare, Error, Function, Memory, Op, Operand, Order, Register, Space, Span,
    Type,
};

/// A value that has been read. Its operand is always extended by its type.
#[derive(Clone, Debug)]
pub struct Value {
    pub operand: Operand,
    pub ty: Ty,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Expr {
    Value(Value),
    Local(Register, Object, Span),
    Memory(Address, Object, Span),
    /// It must be consumed before any other code is emitted.
    Test(Pending),
}

impl Value {
    pub fn int(value: u64, span: Span) -> Self {
        Value { operand: Operand::Constant(value), ty: Ty::INT, span }
    }

    pub fn void(span: Span) -> Self {
        Value { operand: Operand::UNUSED, ty: Ty::Void, span }
    }

    pub fn is_not(&self, wanted: &str) -> Error {
        Error::at(self.span, format!("expected {wanted}, found {}", self.ty.describe()))
    }

    /// The promoted type of a number.
    pub fn number(&self) -> Result<Type, Error> {
        self.ty.promoted().ok_or_else(|| self.is_not("a number"))
    }

    /// The promoted type of an integer.
    pub fn integer(&self) -> Result<Type, Error> {
        self.ty.promoted().filter(|ty| !ty.is_float()).ok_or_else(|| self.is_not("an integer"))
    }

    /// C's usual arithmetic conversions.
    pub fn common_type(&self, other: &Value) -> Result<Type, Error> {
        let rank = |ty: &Type| (ty.is_float(), ty.bytes(), !ty.is_signed());
        Ok(std::cmp::max_by_key(self.number()?, other.number()?, rank))
    }

    pub fn constant(&self) -> Result<u64, Error> {
        match self.operand {
            Operand::Constant(value) => Ok(value),
            Operand::Register(_) => Err(Error::at(self.span, "this must be a constant")),
        }
    }

    /// What a pointer points at.
    pub fn target(&self) -> Result<(Address, Object), Error> {
        match &self.ty {
            Ty::Pointer(object) if object.ty != Ty::Void => {
                Ok((Address { base: self.operand, offset: 0 }, Object::clone(object)))
            }
            Ty::Pointer(_) => Err(Error::at(self.span, "cast this `void *` to a type first")),
            _ => Err(self.is_not("a pointer or an array")),
        }
    }
}

impl Expr {
    pub fn span(&self) -> Span {
        match self {
            Expr::Value(Value { span, .. })
            | Expr::Local(_, _, span)
            | Expr::Memory(_, _, span)
            | Expr::Test(Pending { span, .. }) => *span,
        }
    }

    /// The same thing, as written somewhere else.
    pub fn at(mut self, place: Span) -> Self {
        let (Expr::Value(Value { span, .. })
        | Expr::Local(_, _, span)
        | Expr::Memory(_, _, span)
        | Expr::Test(Pending { span, .. })) = &mut self;
        *span = place;
        self
    }

    pub fn ty(&self) -> Ty {
        match self {
            Expr::Value(value) => value.ty.clone(),
            Expr::Local(_, object, _) | Expr::Memory(_, object, _) => object.ty.clone(),
            Expr::Test(_) => Ty::Bool,
        }
    }

    /// The memory that the expression names.
    pub fn into_memory(self) -> Result<(Address, Object), Error> {
        let span = self.span();
        match self {
            Expr::Memory(address, object, _) => Ok((address, object)),
            Expr::Local(..) => Err(Error::at(
                span,
                "a local variable lives in a register and has no address: \
                 declare it `__shared__` or outside the body",
            )),
            _ => Err(Error::at(span, "expected a variable or an element of an array")),
        }
    }
}

impl Object {
    pub fn check_writable(&self, span: Span) -> Result<(), Error> {
        match self.ty {
            Ty::Array(..) => Err(Error::at(span, "an array cannot be assigned: give an index")),
            _ if self.constant => Err(Error::at(span, "this is `const` and cannot be written")),
            _ => Ok(()),
        }
    }
}

impl Code {
    /// Loads what lies in memory; an array gives a pointer to its first element.
    pub fn read(&mut self, expr: Expr) -> Value {
        match expr {
            Expr::Value(value) => value,
            Expr::Local(register, object, span) => {
                Value { operand: Operand::Register(register), ty: object.ty, span }
            }
            Expr::Memory(address, Object { ty: Ty::Array(element, _), .. }, span) => {
                Value { operand: address.base, ty: Ty::Pointer(element), span }
            }
            Expr::Memory(address, object, span) if object.atomic.is_some() => {
                self.atomic_load(address, &object, Order::Sc, span)
            }
            Expr::Memory(address, object, span) => {
                let mut access = object.access();
                access.non_coherent = object.read_only && !object.volatile;
                let operand =
                    self.produce(span, |destination| Op::Load { destination, address, access });
                Value { operand, ty: object.ty, span }
            }
            Expr::Test(pending) => self.truth(pending),
        }
    }

    /// Evaluates an expression whose value nobody wants.
    pub fn discard(&mut self, expr: Expr) {
        if matches!(expr, Expr::Test(_) | Expr::Memory(_, Object { volatile: true, .. }, _)) {
            self.read(expr);
        }
    }

    /// An assignment, which gives the value assigned.
    pub fn write(&mut self, target: Expr, value: Value, span: Span) -> Result<Value, Error> {
        if let Expr::Local(_, object, at) | Expr::Memory(_, object, at) = &target {
            object.check_writable(*at)?;
        }
        let value = self.convert(value, &target.ty())?;
        match target {
            Expr::Local(register, ..) => {
                self.assign(register, value.ty.scalar(), value.operand, span);
                return Ok(Value { operand: Operand::Register(register), ..value });
            }
            Expr::Memory(address, object, _) if object.atomic.is_some() => {
                self.atomic_store((address, &object), value.operand, Order::Sc, span);
            }
            Expr::Memory(address, object, _) => {
                let access = object.access();
                self.emit(Op::Store { address, value: value.operand, access }, span);
            }
            _ => return Err(Error::at(target.span(), "only a variable can be assigned")),
        }
        Ok(value)
    }

    /// An implicit conversion. Dropping `volatile` would change the verdict, so C's rules hold.
    pub fn convert(&mut self, value: Value, to: &Ty) -> Result<Value, Error> {
        match (&value.ty, to) {
            (Ty::Pointer(from), Ty::Pointer(to)) => {
                let null = from.ty == Ty::Void && value.operand == Operand::Constant(0);
                let alike = from.ty == to.ty && from.atomic == to.atomic;
                if !(alike || null || to.ty == Ty::Void) {
                    return Err(Error::at(value.span, "this points at another type: add a cast"));
                }
                if from.volatile && !to.volatile || from.constant && !to.constant {
                    let message = "this would drop `volatile` or `const` from a pointer";
                    return Err(Error::at(value.span, message));
                }
            }
            (_, Ty::Pointer(_)) if value.operand != Operand::Constant(0) => {
                return Err(value.is_not("a pointer"));
            }
            (Ty::Pointer(_), Ty::Number(_)) => return Err(value.is_not("a number")),
            _ => {}
        }
        self.cast(value, to)
    }

    pub fn cast(&mut self, value: Value, to: &Ty) -> Result<Value, Error> {
        let (from, into, span) = (value.ty.scalar(), to.scalar(), value.span);
        let widens = into.bytes() == 8
            || from.bytes() < into.bytes() && (into.is_signed() || !from.is_signed());
        let operand = match to {
            _ if value.ty == *to || *to == Ty::Void => value.operand,
            _ if value.ty == Ty::Void => return Err(value.is_not("a value")),
            Ty::Bool => {
                let operands = [value.operand, Operand::Constant(0)];
                self.compute(Function::Compare(Compare::Ne), from, &operands, span)
            }
            _ if from == into || widens && !from.is_float() && !into.is_float() => value.operand,
            _ => self.compute(Function::Convert(from), into, &[value.operand], span),
        };
        let mut ty = to.clone();
        // Only global memory has a non-coherent load.
        if let Ty::Pointer(object) = &mut ty
            && object.read_only
            && !matches!(operand, Operand::Constant(at) if Memory::space_of(at) == Space::Global)
        {
            std::rc::Rc::make_mut(object).read_only = false;
        }
        Ok(Value { operand, ty, span })
    }

    /// Two numbers in their common type.
    pub fn balance(&mut self, left: Value, right: Value) -> Result<([Operand; 2], Type), Error> {
        let ty = left.common_type(&right)?;
        let (left, right) = (self.cast(left, &Ty::Number(ty))?, self.cast(right, &Ty::Number(ty))?);
        Ok(([left.operand, right.operand], ty))
    }

    /// A binary operator other than a comparison, `&&` and `||`.
    pub fn arithmetic(
        &mut self,
        function: Function,
        [left, right]: [Value; 2],
        span: Span,
    ) -> Result<Value, Error> {
        use Function::{Add, And, Div, Or, Rem, Shl, Shr, Sub, Xor};
        let (operands, ty) = match (function, &left.ty, &right.ty) {
            (Sub, Ty::Pointer(_), Ty::Pointer(_)) => {
                let size = Operand::Constant(left.target()?.1.ty.bytes());
                let bytes = self.compute(Sub, Type::S64, &[left.operand, right.operand], span);
                let operand = self.compute(Div, Type::S64, &[bytes, size], span);
                return Ok(Value { operand, ty: Ty::LONG, span });
            }
            (Add | Sub, Ty::Pointer(_), _) => {
                right.integer()?;
                let size = function.apply(Type::U64, [0, left.target()?.1.ty.bytes(), 0]);
                let operands = [right.operand, Operand::Constant(size), left.operand];
                let operand = self.compute(Function::MulAdd, Type::U64, &operands, span);
                return Ok(Value { operand, ty: left.ty, span });
            }
            (Add, _, Ty::Pointer(_)) => return self.arithmetic(Add, [right, left], span),
            (Shl | Shr, ..) => {
                right.integer()?;
                ([left.operand, right.operand], left.integer()?)
            }
            (Rem | And | Or | Xor, ..) => {
                left.integer().and(right.integer())?;
                self.balance(left, right)?
            }
            _ => self.balance(left, right)?,
        };
        if matches!(function, Div | Rem) && !ty.is_float() && operands[1] == Operand::Constant(0) {
            return Err(Error::at(span, "division by zero"));
        }
        Ok(Value { operand: self.compute(function, ty, &operands, span), ty: Ty::Number(ty), span })
    }

    /// `target op= amount`. It gives the value from before if `postfix`, else the one from after.
    pub fn update(
        &mut self,
        target: Expr,
        (function, amount): (Function, Value),
        postfix: bool,
        span: Span,
    ) -> Result<Value, Error> {
        if let Expr::Memory(address, object @ Object { atomic: Some(_), .. }, _) = &target {
            let amount = self.convert(amount, &object.ty)?;
            let access = self.begin_atomic(object, Order::Sc, span);
            let change = (AtomicOp::Apply(function), [amount.operand, Operand::UNUSED]);
            let old = self.modify((*address, object), change, access, span)?;
            if postfix {
                return Ok(old);
            }
            let new = self.arithmetic(function, [old, amount], span)?;
            return self.cast(new, &object.ty);
        }
        let mut old = self.read(target.clone());
        if postfix && matches!(target, Expr::Local(..)) {
            old.operand = self.compute(Function::Move, old.ty.scalar(), &[old.operand], span);
        }
        let new = self.arithmetic(function, [old.clone(), amount], span)?;
        let new = self.write(target, new, span)?;
        Ok(if postfix { old } else { new })
    }
}
