//! `cuda::atomic`, `cuda::atomic_ref` and `cuda::atomic_thread_fence`, lowered as libcu++ does.

use super::code::Code;
use super::types::{Object, Ty};
use super::value::{Expr, Value};
use super::{Parser, qualified_name};
use crate::program::{
    Access, Address, AtomicOp, Compare, Error, Function, Op, Operand, Order, Scope, Span, Type,
};
use crate::syntax::cursor::Token;

const ORDERS: [(&str, Order); 6] = [
    ("memory_order_relaxed", Order::Relaxed),
    ("memory_order_consume", Order::Acquire),
    ("memory_order_acquire", Order::Acquire),
    ("memory_order_release", Order::Release),
    ("memory_order_acq_rel", Order::AcqRel),
    ("memory_order_seq_cst", Order::Sc),
];

const SCOPES: [(&str, Scope); 4] = [
    ("thread_scope_thread", Scope::Cta),
    ("thread_scope_block", Scope::Cta),
    ("thread_scope_device", Scope::Gpu),
    ("thread_scope_system", Scope::Sys),
];

const FETCHES: [(&str, Function); 7] = [
    ("fetch_add", Function::Add),
    ("fetch_sub", Function::Sub),
    ("fetch_and", Function::And),
    ("fetch_or", Function::Or),
    ("fetch_xor", Function::Xor),
    ("fetch_min", Function::Min),
    ("fetch_max", Function::Max),
];

/// The one order of a compare-and-swap that was given two.
fn merge(success: Order, failure: Order) -> Order {
    match (success, failure) {
        (Order::Release, Order::Acquire) => Order::AcqRel,
        (Order::Relaxed, _) | (_, Order::Sc) => failure,
        _ => success,
    }
}

impl Code {
    /// The qualifiers of an access. A `seq_cst` one is a `fence.sc` and then an acquire.
    pub fn begin_atomic(&mut self, object: &Object, order: Order, span: Span) -> Access {
        let scope = object.atomic.unwrap_or(Scope::Sys);
        if order == Order::Sc {
            self.emit(Op::Fence { order, scope }, span);
        }
        let order = if order == Order::Sc { Order::Acquire } else { order };
        Access::new(object.ty.scalar(), order, scope)
    }

    pub fn atomic_load(
        &mut self,
        address: Address,
        of: &Object,
        order: Order,
        span: Span,
    ) -> Value {
        let access = self.begin_atomic(of, order, span);
        let operand = self.produce(span, |destination| Op::Load { destination, address, access });
        Value { operand, ty: of.ty.clone(), span }
    }

    pub fn atomic_store(
        &mut self,
        (address, object): (Address, &Object),
        value: Operand,
        order: Order,
        span: Span,
    ) {
        let mut access = self.begin_atomic(object, order, span);
        if order == Order::Sc {
            access.order = Order::Relaxed;
        }
        self.emit(Op::Store { address, value, access }, span);
    }

    /// An `atom` on operands of the object's type, which gives the old value.
    pub fn modify(
        &mut self,
        (address, object): (Address, &Object),
        (mut op, mut operands): (AtomicOp, [Operand; 2]),
        mut access: Access,
        span: Span,
    ) -> Result<Value, Error> {
        use Function::{Add, And, Max, Min, Neg, Or, Sub, Xor};
        object.check_writable(span)?;
        let integer = matches!(object.ty, Ty::Number(ty) if !ty.is_float());
        let fits = match op {
            AtomicOp::Exchange | AtomicOp::CompareAndSwap => true,
            AtomicOp::Apply(Add | Sub | Min | Max) => matches!(object.ty, Ty::Number(_)),
            AtomicOp::Apply(function) => integer && matches!(function, And | Or | Xor),
            AtomicOp::Increment | AtomicOp::Decrement => object.ty == Ty::UNSIGNED,
        };
        if !fits {
            return Err(Error::at(span, "there is no such atomic operation for this type"));
        }
        // PTX has no atomic subtraction, and compares and swaps only bits.
        match (op, access.ty) {
            (AtomicOp::Apply(Sub), ty) => {
                operands[0] = self.compute(Neg, ty, &operands[..1], span);
                op = AtomicOp::Apply(Add);
            }
            (AtomicOp::CompareAndSwap, Type::F32) => access.ty = Type::U32,
            (AtomicOp::CompareAndSwap, Type::F64) => access.ty = Type::U64,
            _ => {}
        }
        let operand = self.produce(span, |old| Op::Atomic {
            destination: Some(old),
            address,
            op,
            operands,
            access,
        });
        Ok(Value { operand, ty: object.ty.clone(), span })
    }
}

impl<'a> Parser<'a> {
    /// One of a table's names, in its namespace.
    fn enumerator<T: Copy>(&mut self, table: &[(&str, T)]) -> Result<T, Error> {
        let name =
            qualified_name(&mut self.cursor, &format!("a name like `cuda::{}`", table[2].0))?;
        let found = table.iter().find(|entry| entry.0 == name.text);
        found.map(|entry| entry.1).ok_or_else(|| {
            let names = table.iter().map(|entry| entry.0).collect::<Vec<_>>().join(", ");
            name.error(format!("`{}` is not one of: {names}", name.text))
        })
    }

    /// The scope after a comma; without one, the system.
    pub(super) fn optional_scope(&mut self) -> Result<Scope, Error> {
        if self.cursor.eat(",") { self.enumerator(&SCOPES) } else { Ok(Scope::Sys) }
    }

    /// The order after a comma, or as the only argument; without one, `seq_cst`.
    fn order(&mut self, first: bool, excluded: &[Order]) -> Result<Order, Error> {
        if self.cursor.at(")") {
            return Ok(Order::Sc);
        }
        if !first {
            self.cursor.expect(",")?;
        }
        let start = self.cursor.peek();
        let order = self.enumerator(&ORDERS)?;
        match excluded.contains(&order) {
            true => Err(self.cursor.since(start).error("this operation cannot have this order")),
            false => Ok(order),
        }
    }

    /// The arguments of `atomic_thread_fence`, in a call that starts at `first`.
    pub(super) fn thread_fence(&mut self, first: Token<'a>) -> Result<Value, Error> {
        self.cursor.expect("(")?;
        let (order, scope) = (self.enumerator(&ORDERS)?, self.optional_scope()?);
        let span = self.close_call(first)?;
        match order {
            Order::Relaxed => {}
            Order::Sc => self.code.emit(Op::Fence { order, scope }, span),
            _ => self.code.emit(Op::Fence { order: Order::AcqRel, scope }, span),
        }
        Ok(Value::void(span))
    }

    fn close_call(&mut self, first: Token<'a>) -> Result<Span, Error> {
        self.cursor.expect(")")?;
        Ok(self.cursor.since(first).span)
    }

    fn operand_of(&mut self, object: &Object) -> Result<Operand, Error> {
        let value = self.value()?;
        Ok(self.code.convert(value, &object.ty)?.operand)
    }

    /// A member function, after the dot of an expression that starts at `first`.
    pub(super) fn atomic_method(
        &mut self,
        (address, object): (Address, Object),
        first: Token<'a>,
    ) -> Result<Value, Error> {
        let name = self.cursor.word("a member function")?;
        self.cursor.expect("(")?;
        let op = match name.text {
            "load" => {
                let order = self.order(true, &[Order::Release, Order::AcqRel])?;
                let span = self.close_call(first)?;
                return Ok(self.code.atomic_load(address, &object, order, span));
            }
            "store" => {
                let value = self.operand_of(&object)?;
                let order = self.order(false, &[Order::Acquire, Order::AcqRel])?;
                let span = self.close_call(first)?;
                object.check_writable(span)?;
                self.code.atomic_store((address, &object), value, order, span);
                return Ok(Value::void(span));
            }
            "compare_exchange_strong" | "compare_exchange_weak" => {
                return self.compare_exchange(address, &object, first);
            }
            "wait" => return self.wait(address, &object, first),
            "notify_one" | "notify_all" => return self.close_call(first).map(Value::void),
            "exchange" => AtomicOp::Exchange,
            other => match FETCHES.iter().find(|fetch| fetch.0 == other) {
                Some(fetch) => AtomicOp::Apply(fetch.1),
                None => return Err(name.error(format!("an atomic has no member `{other}`"))),
            },
        };
        let operands = [self.operand_of(&object)?, Operand::UNUSED];
        let order = self.order(false, &[])?;
        let span = self.close_call(first)?;
        let access = self.code.begin_atomic(&object, order, span);
        self.code.modify((address, &object), (op, operands), access, span)
    }

    /// The weak form is the same `atom.cas`, which never fails spuriously.
    fn compare_exchange(
        &mut self,
        address: Address,
        object: &Object,
        first: Token<'a>,
    ) -> Result<Value, Error> {
        let expected = match self.assignment()? {
            Expr::Local(register, local, _) if local.ty == object.ty && !local.constant => register,
            other => {
                let message = "the expected value must be a local variable of the atomic's type";
                return Err(Error::at(other.span(), message));
            }
        };
        self.cursor.expect(",")?;
        let operands = [Operand::Register(expected), self.operand_of(object)?];
        let mut order = self.order(false, &[])?;
        if self.cursor.at(",") {
            order = merge(order, self.order(false, &[Order::Release, Order::AcqRel])?);
        }
        let span = self.close_call(first)?;
        let access = self.code.begin_atomic(object, order, span);
        let swap = (AtomicOp::CompareAndSwap, operands);
        let old = self.code.modify((address, object), swap, access, span)?.operand;
        let equal = Function::Compare(Compare::Eq);
        let operand = self.code.compute(equal, Type::U64, &[old, operands[0]], span);
        self.code.copy(expected, access.ty, old, span);
        Ok(Value { operand, ty: Ty::Bool, span })
    }

    /// Polls until the value differs from the argument.
    fn wait(
        &mut self,
        address: Address,
        object: &Object,
        first: Token<'a>,
    ) -> Result<Value, Error> {
        let right = self.operand_of(object)?;
        let order = self.order(false, &[Order::Release, Order::AcqRel])?;
        let (span, again) = (self.close_call(first)?, self.code.label());
        self.code.place([again]);
        let left = self.code.atomic_load(address, object, order, span).operand;
        let test = crate::program::Test { compare: Compare::Eq, ty: Type::U64, left, right };
        self.code.branch(test, again, span);
        Ok(Value::void(span))
    }
}
