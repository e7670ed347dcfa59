//! Loads, stores and atomics (ISA 9.7.9.8 to 9.7.9.11, 9.7.13.5 and 9.7.13.6).

use super::assembler::{Role, Symbol};
use super::decoder::{Decoder, ZERO};
use super::spelling::{
    ATOMIC_OPS, LITMUS_ATOMIC_OPS, ORDERS, PACKED_TYPES, PARAMETER_SPACES, SCOPES, SPACES, VECTORS,
};
use super::statement::{Argument, Form};
use crate::program::{
    Access, Address, AtomicOp, Error, Function, Op, Operand, Order, Proxy, Scope, Type,
};

const CACHE_HINTS: [&[&str]; 3] = [
    &[
        "L1::evict_normal",
        "L1::evict_unchanged",
        "L1::evict_first",
        "L1::evict_last",
        "L1::no_allocate",
    ],
    &["L2::evict_normal", "L2::evict_first", "L2::evict_last"],
    &["L2::64B", "L2::128B", "L2::256B"],
];

/// One scalar of an access, which may be a vector.
struct Element<'d, 'a> {
    argument: &'d Argument<'a>,
    address: Address,
    access: Access,
}

impl<'d, 'a> Decoder<'d, 'a> {
    pub fn load(&mut self, proxy: Proxy) -> Result<(), Error> {
        if self.is_dartagnan_move()? {
            return self.mov();
        } else if self.has("b128") {
            return self.unsupported();
        }
        let mut access = self.plain_access(proxy, Order::Acquire)?;
        access.non_coherent = self.has("nc");
        access.bypasses_l1 = self.has_any(&["cg", "cv"]);
        self.has_any(&["ca", "cs", "lu"]);
        self.cache_hints(2)?;
        let elements = self.elements(0, 1, access)?;
        self.read_into(&elements, |decoder, _, element| {
            let destination = decoder.destination(element.argument, element.access.ty)?;
            Ok(Op::Load { destination, address: element.address, access: element.access })
        })
    }

    /// `ld r0, 5` and `ld r0, r1`.
    fn is_dartagnan_move(&mut self) -> Result<bool, Error> {
        if !self.in_litmus() || self.statement.mnemonic.text != "ld" {
            return Ok(false);
        }
        Ok(match self.arguments.get(1).map(|argument| &argument.form) {
            Some(Form::Number(_)) => true,
            Some(Form::Name(name, _)) => {
                !matches!(self.symbol(*name, Role::Address)?, Symbol::Variable { .. })
            }
            _ => false,
        })
    }

    pub fn store(&mut self, proxy: Proxy) -> Result<(), Error> {
        if self.has_any(&["async", "bulk", "b128"]) {
            return self.unsupported();
        }
        let mut access = self.plain_access(proxy, Order::Release)?;
        access.bypasses_l1 = self.has_any(&["cg", "wt"]);
        self.has_any(&["wb", "cs"]);
        self.cache_hints(2)?;
        for Element { argument, address, access } in self.elements(1, 0, access)? {
            if !matches!(argument.form, Form::Sink) {
                let value = self.value_of(argument, access.ty)?;
                self.emit(Op::Store { address, value, access });
            }
        }
        Ok(())
    }

    pub fn atomic(&mut self, proxy: Proxy, returns: bool) -> Result<(), Error> {
        let packed = self.pick(PACKED_TYPES);
        if self.has_any(&["async", "b128"]) || packed.is_some() && self.pick(VECTORS).is_some() {
            return self.unsupported();
        }
        let extra = if self.in_litmus() { self.pick(LITMUS_ATOMIC_OPS) } else { None };
        let op =
            extra.map_or_else(|| self.choose(ATOMIC_OPS, "an operation, such as `.add`"), Ok)?;
        let order = self.pick(ORDERS).unwrap_or(Order::Relaxed);
        let may_acquire = returns || self.in_litmus();
        if matches!(order, Order::Weak | Order::Volatile | Order::Sc)
            || order.acquires() && !may_acquire
        {
            return Err(self.error("has an order that this atomic cannot have"));
        }
        let scope = self.pick(SCOPES).unwrap_or(Scope::Gpu);
        self.has("noftz");
        let first = usize::from(returns) + 1;
        let swaps = op == AtomicOp::CompareAndSwap;
        self.cache_hints(first + 1 + usize::from(swaps))?;
        let access = Access { proxy, ..Access::new(Type::S64, order, scope) };
        if let Some(ty) = packed {
            if op != AtomicOp::Apply(Function::Add) || !ty.is_float() {
                return Err(self.error("is no atomic on a pair: those add `.f16x2` or `.bf16x2`"));
            }
            return self.atomic_on_pair(op, Access { ty, ..access }, returns);
        }
        let elements = self.elements(first, first - 1, access)?;
        let results = if returns { self.lanes(0, elements.len())? } else { &[] };
        self.read_into(&elements, |decoder, lane, &Element { argument, address, access }| {
            let swapped = if swaps { decoder.value(first + 1, access.ty)? } else { ZERO };
            let operands = [decoder.value_of(argument, access.ty)?, swapped];
            let result = results.get(lane).map(|result| decoder.target(result, access.ty));
            Ok(Op::Atomic {
                destination: result.transpose()?.flatten(),
                address,
                op,
                operands,
                access,
            })
        })
    }

    /// The ISA makes each half an atomic of its own, as in a vector.
    fn atomic_on_pair(&mut self, op: AtomicOp, access: Access, returns: bool) -> Result<(), Error> {
        let (place, space) = (usize::from(returns), self.pick(SPACES));
        let (start, both) = (self.address(place, space)?.0, self.value(place + 1, Type::U32)?);
        let halves = [0, 16].map(|first| (self.field(both, first, 16), self.names.temporary()));
        for ((value, result), nth) in halves.into_iter().zip(0..) {
            self.emit(Op::Atomic {
                destination: returns.then_some(result),
                address: start.plus(2 * nth),
                op,
                operands: [value, ZERO],
                access: Access { continues_vector: nth > 0, ..access },
            });
        }
        if returns {
            self.pack(&halves.map(|half| Operand::Register(half.1)), Type::U32)
        } else {
            Ok(())
        }
    }

    /// Emits each element. The address is kept aside if one of them overwrites it too early.
    fn read_into(
        &mut self,
        elements: &[Element<'d, 'a>],
        build: impl Fn(&mut Self, usize, &Element<'d, 'a>) -> Result<Op, Error>,
    ) -> Result<(), Error> {
        let ops = elements.iter().enumerate().map(|(lane, element)| build(self, lane, element));
        let mut ops = ops.collect::<Result<Vec<_>, _>>()?;
        let base = elements[0].address.base;
        let mut early = ops[..ops.len() - 1].iter().flat_map(Op::outputs);
        if early.any(|output| Operand::Register(output) == base) {
            let kept = self.compute(Function::Move, Type::U64, &[base]);
            for op in &mut ops {
                op.visit_operands(|operand| {
                    *operand = if *operand == base { kept } else { *operand }
                });
            }
        }
        ops.into_iter().for_each(|op| self.emit(op));
        Ok(())
    }

    /// The order and scope of a load or a store, whose strongest order is `ordering`.
    fn plain_access(&mut self, proxy: Proxy, ordering: Order) -> Result<Access, Error> {
        let order = self.pick(ORDERS).unwrap_or(Order::Weak);
        self.has("mmio");
        let scope = match order {
            Order::Weak => Scope::Cta,
            Order::Volatile => Scope::Sys,
            _ if order == Order::Relaxed || order == ordering => self.scope()?,
            _ if ordering == Order::Acquire => {
                return Err(self.error("has an order that no load can have"));
            }
            _ => return Err(self.error("has an order that no store can have")),
        };
        Ok(Access { proxy, ..Access::new(Type::S64, order, scope) })
    }

    pub fn scope(&mut self) -> Result<Scope, Error> {
        self.choose(SCOPES, "a scope: `.cta`, `.cluster`, `.gpu` or `.sys`")
    }

    /// Takes the cache hints, and checks for `operands` operands before the cache policy.
    pub fn cache_hints(&mut self, operands: usize) -> Result<(), Error> {
        self.take_cache_hints();
        self.arity(operands..=operands)
    }

    /// Takes the cache hints, and drops the cache policy from the operands.
    pub fn take_cache_hints(&mut self) {
        for hints in CACHE_HINTS {
            self.has_any(hints);
        }
        if self.has("L2::cache_hint") {
            self.arguments = self.arguments.split_last().map_or(&[], |(_, others)| others);
        }
    }

    /// The scalars of the operand at `data`, which go to or come from the address at `place`.
    fn elements(
        &mut self,
        data: usize,
        place: usize,
        access: Access,
    ) -> Result<Vec<Element<'d, 'a>>, Error> {
        let space = self.pick(SPACES);
        self.pick(PARAMETER_SPACES);
        let (start, element) = self.address(place, space)?;
        let ty = self.ty_or(element.unwrap_or(Type::S64))?;
        let width = self.pick(VECTORS).unwrap_or(1);
        let element = |(argument, lane): (&'d Argument<'a>, i64)| Element {
            argument,
            address: start.plus(lane * i64::from(ty.bytes())),
            access: Access { ty, continues_vector: lane > 0, ..access },
        };
        Ok(self.lanes(data, width)?.iter().zip(0..).map(element).collect())
    }

    fn lanes(&self, index: usize, width: usize) -> Result<&'d [Argument<'a>], Error> {
        let argument = &self.arguments[index];
        match &argument.form {
            _ if width == 1 => Ok(std::slice::from_ref(argument)),
            Form::Vector(lanes) if lanes.len() == width => Ok(lanes),
            _ => Err(Error::at(argument.span, format!("expected a vector of {width} operands"))),
        }
    }
}

impl Address {
    /// A constant address stays one number, as the printer expects.
    pub(crate) fn plus(self, bytes: i64) -> Address {
        match self.base {
            Operand::Constant(base) if self.offset == 0 => {
                Address::constant(base.wrapping_add_signed(bytes))
            }
            _ => Address { offset: self.offset.wrapping_add(bytes), ..self },
        }
    }
}
