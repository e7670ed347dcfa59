//! Recognises the optimistic update: load a value, prepare, compare-and-swap it, and start again
//! if that fails.
//!
//! A failed turn leaves nothing behind, since the next one repeats its stores. A swap that succeeds
//! on a later write of the same value acts as if the load had read that write. So the load and the
//! swap can be searched as one atomic, which never fails.

use rustc_hash::FxHashMap;

use super::relevance::Relevance;
use crate::program::{AtomicOp, Body, Compare, Function, Op, Operand, Order, Type};

/// The longest way back from a failed swap to its load.
const MAX_STEPS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Retry {
    pub load: u32,
    pub swap: u32,
}

/// What is known about a register in a turn that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    /// What it held when the turn began.
    Unchanged,
    Loaded,
    /// What the swap found in its place.
    Found,
    Constant(u64),
    /// Computed from unchanged values only.
    Invariant,
    Unknown,
}

pub(super) fn retries(body: &Body, relevance: &Relevance) -> Vec<Retry> {
    let loads = (0..body.code.len() as u32).filter(|&pc| relevance.flow.loop_at(pc).is_some());
    loads.filter_map(|load| retry_from(body, relevance, load)).collect()
}

fn retry_from(body: &Body, relevance: &Relevance, load: u32) -> Option<Retry> {
    let Op::Load { destination, address, access } = body.code[load as usize].op else {
        return None;
    };
    if !matches!(access.order, Order::Relaxed | Order::Volatile)
        || access.ty.is_float()
        || address.base == Operand::Register(destination)
    {
        return None;
    }
    let mut known = FxHashMap::from_iter([(destination, Value::Loaded)]);
    let (mut pc, mut swap) = (load + 1, None);
    for _ in 0..MAX_STEPS {
        let value = |operand: Operand| match operand {
            Operand::Constant(value) => Value::Constant(value),
            Operand::Register(register) => {
                known.get(&register).copied().unwrap_or(Value::Unchanged)
            }
        };
        let is_fixed = |operand: Operand| {
            matches!(value(operand), Value::Unchanged | Value::Constant(_) | Value::Invariant)
        };
        let compare = |compare: Compare, ty: Type, a: Operand, b: Operand| match (
            compare,
            value(a),
            value(b),
        ) {
            (_, Value::Constant(a), Value::Constant(b)) => Some(compare.holds(ty, a, b)),
            (Compare::Eq | Compare::Ne, Value::Loaded, Value::Found)
            | (Compare::Eq | Compare::Ne, Value::Found, Value::Loaded)
                if keeps(ty, access.ty) =>
            {
                Some(compare == Compare::Ne)
            }
            _ => None,
        };
        let mut next = pc + 1;
        match body.code.get(pc as usize)?.op {
            Op::Compute { destination, function, ty, operands } => {
                let result = match (function, operands.map(value)) {
                    (Function::Compare(kind), _) => compare(kind, ty, operands[0], operands[1])
                        .map_or(Value::Unknown, |holds| Value::Constant(holds.into())),
                    (_, [Value::Constant(a), Value::Constant(b), Value::Constant(c)]) => {
                        Value::Constant(function.apply(ty, [a, b, c]))
                    }
                    (Function::Move, [moved @ (Value::Loaded | Value::Found), ..])
                        if keeps(ty, access.ty) =>
                    {
                        moved
                    }
                    _ if operands.into_iter().all(is_fixed) => Value::Invariant,
                    _ => Value::Unknown,
                };
                known.insert(destination, result);
            }
            Op::Store { address, access, .. }
                if swap.is_none() && access.order == Order::Weak && is_fixed(address.base) => {}
            Op::Fence { order: Order::Release, .. } | Op::Sleep { .. } => {}
            Op::Atomic {
                destination: Some(found),
                address: same,
                op: AtomicOp::CompareAndSwap,
                operands,
                access: swapping,
            } if swap.is_none() => {
                let is_same = same == address
                    && !matches!(value(address.base), Value::Invariant)
                    && is_fixed(address.base);
                if !is_same
                    || value(operands[0]) != Value::Loaded
                    || swapping.ty.bytes() != access.ty.bytes()
                    || swapping.proxy != access.proxy
                {
                    return None;
                }
                known.insert(found, Value::Found);
                swap = Some(pc);
            }
            Op::Branch { test, target } if swap.is_some() => {
                let taken = test.map_or(Some(true), |test| {
                    compare(test.compare, test.ty, test.left, test.right)
                })?;
                next = if taken { target } else { next };
            }
            _ => return None,
        }
        pc = next;
        if pc == load {
            let changes_state = relevance
                .live_at(body, load)
                .all
                .iter()
                .any(|register| known.contains_key(register));
            return swap.filter(|_| !changes_state).map(|swap| Retry { load, swap });
        }
    }
    None
}

/// Whether going through `ty` keeps every bit of a value that was loaded as `loaded`.
fn keeps(ty: Type, loaded: Type) -> bool {
    !ty.is_float() && ty.bytes() >= loaded.bytes()
}
