//! CUDA's built-in functions, and the PTX that nvcc gives each.

use std::ops::RangeInclusive;

use super::code::Code;
use super::types::{Object, Ty};
use super::value::Value;
use super::{Parser, needs_cu_file};
use crate::program::{
    Access, AtomicOp, Barrier, Convergence, Error, Function, Intrinsic, Op, Operand, Order,
    Reduction, Scope, Shuffle, Span, Special, Type, Vote, WarpOp,
};
use crate::syntax::condition::one_line;
use crate::syntax::cursor::{Kind, Token};

#[derive(Clone, Debug)]
enum Builtin {
    /// An instruction with no operands and no result.
    Plain(Op),
    Barrier(Option<Reduction>),
    Warp(WarpOp),
    Atomic(AtomicOp, Scope),
    /// A load with a cache operator.
    Load {
        bypasses_l1: bool,
        non_coherent: bool,
    },
    Store {
        bypasses_l1: bool,
    },
    Special(Special, Ty),
    /// `min` or `max`.
    Extreme(Function),
    Abs,
    /// A count of bits of an `unsigned`.
    Bits(Intrinsic),
    FirstSetBit,
    MapToRank,
    /// A state space shares its addresses with the generic one.
    AddressInSpace,
    Sleep,
    /// With the text of its argument.
    Assert(String),
}

const SYNCTHREADS: Barrier = Barrier {
    id: Operand::Constant(0),
    count: None,
    waits: true,
    reduce: None,
    convergence: Convergence::Block,
};

fn atomic(name: &str) -> Option<Builtin> {
    let name = name.strip_prefix("atomic")?;
    let (operation, scope) = match name.split_once('_') {
        None => (name, Scope::Gpu),
        Some((operation, "block")) => (operation, Scope::Cta),
        Some((operation, "system")) => (operation, Scope::Sys),
        Some(_) => return None,
    };
    let op = match operation {
        "Add" => AtomicOp::Apply(Function::Add),
        "Sub" => AtomicOp::Apply(Function::Sub),
        "Min" => AtomicOp::Apply(Function::Min),
        "Max" => AtomicOp::Apply(Function::Max),
        "And" => AtomicOp::Apply(Function::And),
        "Or" => AtomicOp::Apply(Function::Or),
        "Xor" => AtomicOp::Apply(Function::Xor),
        "Exch" => AtomicOp::Exchange,
        "CAS" => AtomicOp::CompareAndSwap,
        "Inc" => AtomicOp::Increment,
        "Dec" => AtomicOp::Decrement,
        _ => return None,
    };
    Some(Builtin::Atomic(op, scope))
}

impl Builtin {
    fn named(name: &str) -> Option<Builtin> {
        let fence = |scope| Builtin::Plain(Op::Fence { order: Order::Sc, scope });
        Some(match name {
            "__threadfence_block" => fence(Scope::Cta),
            "__threadfence_cluster" => fence(Scope::Cluster),
            "__threadfence" => fence(Scope::Gpu),
            "__threadfence_system" => fence(Scope::Sys),
            "__syncthreads" => Builtin::Barrier(None),
            "__syncthreads_count" => Builtin::Barrier(Some(Reduction::Count)),
            "__syncthreads_and" => Builtin::Barrier(Some(Reduction::All)),
            "__syncthreads_or" => Builtin::Barrier(Some(Reduction::Any)),
            "__syncwarp" => Builtin::Warp(WarpOp::Sync),
            "__shfl_sync" => Builtin::Warp(WarpOp::Shuffle(Shuffle::Index)),
            "__shfl_up_sync" => Builtin::Warp(WarpOp::Shuffle(Shuffle::Up)),
            "__shfl_down_sync" => Builtin::Warp(WarpOp::Shuffle(Shuffle::Down)),
            "__shfl_xor_sync" => Builtin::Warp(WarpOp::Shuffle(Shuffle::Butterfly)),
            "__all_sync" => Builtin::Warp(WarpOp::Vote(Vote::All)),
            "__any_sync" => Builtin::Warp(WarpOp::Vote(Vote::Any)),
            "__uni_sync" => Builtin::Warp(WarpOp::Vote(Vote::Uniform)),
            "__ballot_sync" => Builtin::Warp(WarpOp::Vote(Vote::Ballot)),
            "__match_any_sync" => Builtin::Warp(WarpOp::MatchAny(Type::U64)),
            "__cluster_barrier_arrive" => Builtin::Plain(Op::ClusterArrive { releases: true }),
            "__cluster_barrier_arrive_relaxed" => {
                Builtin::Plain(Op::ClusterArrive { releases: false })
            }
            "__cluster_barrier_wait" => Builtin::Plain(Op::ClusterWait),
            "__clusterRelativeBlockRank" => Builtin::Special(Special::ClusterRank, Ty::UNSIGNED),
            "__cluster_map_shared_rank" => Builtin::MapToRank,
            "__cvta_generic_to_shared" | "__cvta_generic_to_global" => Builtin::AddressInSpace,
            "__ldg" => Builtin::Load { bypasses_l1: false, non_coherent: true },
            "__ldca" | "__ldcs" | "__ldlu" => {
                Builtin::Load { bypasses_l1: false, non_coherent: false }
            }
            "__ldcg" | "__ldcv" => Builtin::Load { bypasses_l1: true, non_coherent: false },
            "__stwb" | "__stcs" => Builtin::Store { bypasses_l1: false },
            "__stcg" | "__stwt" => Builtin::Store { bypasses_l1: true },
            "clock" | "clock64" => Builtin::Special(Special::Clock, Ty::LONG),
            "min" | "fmin" | "fminf" => Builtin::Extreme(Function::Min),
            "max" | "fmax" | "fmaxf" => Builtin::Extreme(Function::Max),
            "abs" | "fabs" | "fabsf" => Builtin::Abs,
            "__popc" => Builtin::Bits(Intrinsic::CountOnes),
            "__clz" => Builtin::Bits(Intrinsic::LeadingZeros),
            "__ffs" => Builtin::FirstSetBit,
            "__nanosleep" => Builtin::Sleep,
            "assert" => Builtin::Assert(String::new()),
            "__trap" => Builtin::Plain(Op::Assert {
                condition: Operand::Constant(0),
                message: "trap".into(),
            }),
            _ => return atomic(name),
        })
    }

    fn arguments(&self) -> RangeInclusive<usize> {
        match self {
            Builtin::Plain(_) | Builtin::Barrier(None) | Builtin::Special(..) => 0..=0,
            Builtin::Warp(WarpOp::Sync) => 0..=1,
            Builtin::Warp(WarpOp::Shuffle(_)) => 3..=4,
            Builtin::Atomic(AtomicOp::CompareAndSwap, _) => 3..=3,
            Builtin::Warp(_)
            | Builtin::Atomic(..)
            | Builtin::Store { .. }
            | Builtin::Extreme(_)
            | Builtin::MapToRank => 2..=2,
            _ => 1..=1,
        }
    }
}

impl<'a> Parser<'a> {
    /// The arguments of the function `name`, in a call that starts at `first`.
    pub(super) fn call(&mut self, name: Token<'a>, first: Token<'a>) -> Result<Value, Error> {
        match name.text {
            "atomic_thread_fence" => return self.thread_fence(first),
            "printf" => return self.print(),
            "__shfl" | "__shfl_up" | "__shfl_down" | "__shfl_xor" | "__all" | "__any"
            | "__ballot" => {
                let message = format!("since Volta this is `{}_sync`, with a mask", name.text);
                return Err(name.error(message));
            }
            _ => {}
        }
        let mut builtin = Builtin::named(name.text).ok_or_else(|| {
            needs_cu_file(name, &format!("`{}` is not built in, and other functions", name.text))
        })?;
        let opening = self.cursor.peek();
        let arguments = self.arguments()?;
        let call = self.cursor.since(first);
        let (least, most) = builtin.arguments().into_inner();
        if !(least..=most).contains(&arguments.len()) {
            let count = match (least, most) {
                (1, 1) => "1 argument".into(),
                _ if least == most => format!("{most} arguments"),
                _ => format!("{least} or {most} arguments"),
            };
            return Err(call.error(format!("`{}` takes {count}", name.text)));
        }
        if let Builtin::Assert(message) = &mut builtin {
            let written = self.cursor.since(opening).text;
            *message = one_line(&written[1..written.len() - 1]).trim().into();
        }
        let (operand, ty) = self.code.builtin(builtin, &arguments, call.span)?;
        Ok(Value { operand, ty, span: call.span })
    }

    /// Values in round brackets, evaluated from left to right.
    pub(super) fn arguments(&mut self) -> Result<Vec<Value>, Error> {
        self.cursor.expect("(")?;
        self.list(")", |parser| parser.nested(Self::value))
    }

    /// `printf` reads its arguments and prints nothing.
    fn print(&mut self) -> Result<Value, Error> {
        self.cursor.expect("(")?;
        let format = self.cursor.take(Kind::Text, "a format string")?;
        while self.cursor.eat(",") {
            self.value()?;
        }
        self.cursor.expect(")")?;
        Ok(Value::void(format.span))
    }
}

impl Code {
    fn argument(&mut self, value: &Value, ty: Ty) -> Result<Operand, Error> {
        Ok(self.convert(value.clone(), &ty)?.operand)
    }

    fn builtin(
        &mut self,
        builtin: Builtin,
        arguments: &[Value],
        span: Span,
    ) -> Result<(Operand, Ty), Error> {
        let void = |code: &mut Code, op| {
            code.emit(op, span);
            (Operand::UNUSED, Ty::Void)
        };
        Ok(match builtin {
            Builtin::Plain(op) => void(self, op),
            Builtin::Assert(message) => {
                let condition = self.argument(&arguments[0], Ty::Bool)?;
                void(self, Op::Assert { condition, message })
            }
            Builtin::Sleep => {
                let nanoseconds = self.argument(&arguments[0], Ty::UNSIGNED)?;
                void(self, Op::Sleep { nanoseconds })
            }
            Builtin::Barrier(None) => void(self, Op::Barrier(SYNCTHREADS)),
            Builtin::Barrier(Some(reduction)) => {
                let predicate = self.predicate(&arguments[0])?;
                let barrier = |result| {
                    Op::Barrier(Barrier {
                        reduce: Some((reduction, result, predicate)),
                        ..SYNCTHREADS
                    })
                };
                (self.produce(span, barrier), Ty::INT)
            }
            Builtin::Warp(op) => self.warp(op, arguments, span)?,
            Builtin::Atomic(op, scope) => {
                let (address, object) = arguments[0].target()?;
                let mut operands = [Operand::UNUSED; 2];
                for (operand, value) in operands.iter_mut().zip(&arguments[1..]) {
                    *operand = self.argument(value, object.ty.clone())?;
                }
                let access = Access::new(object.ty.scalar(), Order::Relaxed, scope);
                (self.modify((address, &object), (op, operands), access, span)?.operand, object.ty)
            }
            Builtin::Load { bypasses_l1, non_coherent } => {
                let (address, object) = arguments[0].target()?;
                if let Ty::Array(..) = object.ty {
                    return Err(Error::at(span, "an array cannot be loaded: give an index"));
                }
                let access =
                    Access { bypasses_l1, non_coherent, ..Access::weak(object.ty.scalar()) };
                (
                    self.produce(span, |destination| Op::Load { destination, address, access }),
                    object.ty,
                )
            }
            Builtin::Store { bypasses_l1 } => {
                let (address, object) = arguments[0].target()?;
                object.check_writable(span)?;
                let access = Access { bypasses_l1, ..Access::weak(object.ty.scalar()) };
                let value = self.argument(&arguments[1], object.ty)?;
                void(self, Op::Store { address, value, access })
            }
            Builtin::Special(special, ty) => {
                (self.produce(span, |destination| Op::Special { destination, special }), ty)
            }
            Builtin::Extreme(function) => {
                let (operands, ty) = self.balance(arguments[0].clone(), arguments[1].clone())?;
                (self.compute(function, ty, &operands, span), Ty::Number(ty))
            }
            Builtin::Abs => {
                let (abs, ty) = (Function::Intrinsic(Intrinsic::Abs), arguments[0].number()?);
                (self.compute(abs, ty, &[arguments[0].operand], span), Ty::Number(ty))
            }
            Builtin::Bits(intrinsic) => {
                let bits = self.argument(&arguments[0], Ty::UNSIGNED)?;
                (self.compute(Function::Intrinsic(intrinsic), Type::U32, &[bits], span), Ty::INT)
            }
            Builtin::FirstSetBit => {
                let bits = self.argument(&arguments[0], Ty::UNSIGNED)?;
                let negated = self.compute(Function::Neg, Type::U32, &[bits], span);
                let lowest = self.compute(Function::And, Type::U32, &[bits, negated], span);
                let highest_bit = Function::Intrinsic(Intrinsic::HighestBit);
                let operands =
                    [self.compute(highest_bit, Type::U32, &[lowest], span), Operand::Constant(1)];
                (self.compute(Function::Add, Type::S32, &operands, span), Ty::INT)
            }
            Builtin::AddressInSpace => {
                let pointer =
                    Object { constant: true, volatile: true, ..Ty::Void.into() }.pointer();
                (self.argument(&arguments[0], pointer)?, Ty::Number(Type::U64))
            }
            Builtin::MapToRank => {
                arguments[0].target()?;
                let operands = [arguments[0].operand, self.argument(&arguments[1], Ty::UNSIGNED)?];
                let map = Function::Intrinsic(Intrinsic::MapToRank);
                (self.compute(map, Type::U64, &operands, span), arguments[0].ty.clone())
            }
        })
    }

    /// An `int` parameter that counts as true or false.
    fn predicate(&mut self, value: &Value) -> Result<Operand, Error> {
        match value.ty {
            Ty::Bool => Ok(value.operand),
            _ => {
                self.convert(value.clone(), &Ty::INT).and_then(|int| self.argument(&int, Ty::Bool))
            }
        }
    }

    fn warp(
        &mut self,
        op: WarpOp,
        arguments: &[Value],
        span: Span,
    ) -> Result<(Operand, Ty), Error> {
        let mask = match arguments.first() {
            Some(mask) => self.argument(mask, Ty::UNSIGNED)?,
            None => Operand::Constant(u32::MAX.into()),
        };
        let mut operands = [Operand::UNUSED; 3];
        let ty = match op {
            WarpOp::Sync => Ty::Void,
            WarpOp::Vote(vote) => {
                operands[0] = self.predicate(&arguments[1])?;
                if vote == Vote::Ballot { Ty::UNSIGNED } else { Ty::INT }
            }
            WarpOp::Shuffle(shuffle) => {
                let width = match arguments.get(3) {
                    Some(width) => self.argument(width, Ty::INT)?,
                    None => Operand::Constant(32),
                };
                // PTX wants `(32 - width) << 8`, with the last lane of a segment in the low bits.
                let clamp = (32 << 8) + if shuffle == Shuffle::Up { 0 } else { 31 };
                let parts = [width, Operand::Constant(-256i64 as u64), Operand::Constant(clamp)];
                let segment = self.compute(Function::MulAdd, Type::U32, &parts, span);
                operands =
                    [arguments[1].operand, self.argument(&arguments[2], Ty::UNSIGNED)?, segment];
                Ty::Number(arguments[1].number()?)
            }
            _ => {
                arguments[1].number()?;
                operands[0] = arguments[1].operand;
                Ty::UNSIGNED
            }
        };
        let destination = (ty != Ty::Void).then(|| self.temporary());
        self.emit(Op::Warp { op, mask, operands, destination, predicate: None }, span);
        Ok((destination.map_or(Operand::UNUSED, Operand::Register), ty))
    }
}
