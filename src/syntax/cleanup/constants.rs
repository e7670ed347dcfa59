//! Finds the code that can run, the values that never vary, and the depots that must stay in
//! memory, all in one optimistic fixed point.
//!
//! A register or a byte of a depot has one value for the whole kernel: the meet of all that is
//! written to it. Compilers write each register once, or once on each path into a join, so little
//! is lost by that. Reading what was never written is undefined, and gives any value.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Inlined, successors};
use crate::program::{Address, Function, Intrinsic, Op, Operand, Register, Space, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Unset,
    Known(Known),
    /// `local` says that it may be an address in an exposed depot.
    Varying {
        local: bool,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Known {
    pub bits: u64,
    /// It is an address in this depot.
    pub depot: Option<u32>,
    /// It comes from an argument of the launch.
    pub given: bool,
}

impl Value {
    fn plain(bits: u64) -> Value {
        Value::Known(Known { bits, ..Known::default() })
    }

    pub fn known(self) -> Option<Known> {
        if let Value::Known(known) = self { Some(known) } else { None }
    }

    fn depot(self) -> Option<u32> {
        self.known()?.depot
    }

    fn may_be_local(self) -> bool {
        self.depot().is_some() || self == Value::Varying { local: true }
    }
}

/// Eight aligned bytes of a depot.
#[derive(Default)]
pub struct Word {
    bytes: [Value; 8],
    readers: Vec<u32>,
    /// Bit `i` is set if some access starts or ends before byte `i`.
    pub cuts: u16,
}

#[derive(Default)]
struct DepotUse {
    readers: Vec<u32>,
    /// The depots whose addresses are stored in this one.
    points_to: Vec<u32>,
}

pub struct Facts {
    pub reached: FixedBitSet,
    pub values: Vec<Value>,
    /// Depots that something may access through a varying address.
    pub exposed: FixedBitSet,
    /// By address, divided by 8.
    pub words: FxHashMap<u64, Word>,
}

impl Facts {
    pub fn value(&self, operand: Operand) -> Value {
        match operand {
            Operand::Constant(bits) => Value::plain(bits),
            Operand::Register(register) => self.values[register.index()],
        }
    }

    /// The address, if it is known and lies in a depot that is not exposed.
    pub fn slot(&self, address: Address) -> Option<(usize, u64)> {
        let known = self.value(address.base).known()?;
        let depot = known.depot.filter(|&depot| !self.exposed.contains(depot as usize))?;
        Some((depot as usize, known.bits.wrapping_add_signed(address.offset)))
    }
}

struct Analysis<'k> {
    kernel: &'k Inlined,
    facts: Facts,
    users: Vec<Vec<u32>>,
    uses: Vec<DepotUse>,
    pending: Vec<u32>,
    /// A local address may have been stored in global or shared memory.
    leaked: bool,
}

pub fn propagate(kernel: &Inlined) -> Facts {
    let ops = &kernel.code.ops;
    let mut analysis = Analysis {
        kernel,
        facts: Facts {
            reached: FixedBitSet::with_capacity(ops.len()),
            values: vec![Value::Unset; kernel.registers],
            exposed: FixedBitSet::with_capacity(kernel.depots.len()),
            words: FxHashMap::default(),
        },
        users: vec![Vec::new(); kernel.registers],
        uses: kernel.depots.iter().map(|_| DepotUse::default()).collect(),
        pending: Vec::new(),
        leaked: false,
    };
    for (depot, index) in kernel.depots.iter().zip(0..) {
        let address = Known { bits: depot.address, depot: Some(index), given: false };
        analysis.facts.values[depot.base.index()] = Value::Known(address);
    }
    analysis.reach(0);
    while let Some(pc) = analysis.pending.pop() {
        analysis.visit(pc);
    }
    analysis.facts
}

impl Analysis<'_> {
    fn reach(&mut self, pc: usize) {
        if let Some((op, _)) = self.kernel.code.ops.get(pc)
            && !self.facts.reached.put(pc)
        {
            op.for_each_input(|register| self.users[register.index()].push(pc as u32));
            self.pending.push(pc as u32);
        }
    }

    fn read(&mut self, operand: Operand) -> Value {
        if let Operand::Register(register) = operand
            && self.facts.value(operand) == Value::Unset
        {
            self.facts.values[register.index()] = Value::plain(0);
        }
        self.facts.value(operand)
    }

    fn meet(&mut self, old: Value, new: Value) -> Value {
        match (old, new) {
            (Value::Unset, _) => new,
            (Value::Known(a), Value::Known(b)) if (a.bits, a.depot) == (b.bits, b.depot) => {
                Value::Known(Known { given: a.given || b.given, ..a })
            }
            _ => self.lose(&[old, new]),
        }
    }

    /// Something that is made from these values, and can no longer be followed.
    fn lose(&mut self, values: &[Value]) -> Value {
        let mut depots: Vec<u32> = values.iter().filter_map(|value| value.depot()).collect();
        while let Some(depot) = depots.pop() {
            if !self.facts.exposed.put(depot as usize) {
                let used = std::mem::take(&mut self.uses[depot as usize]);
                self.pending.extend(used.readers);
                depots.extend(used.points_to);
            }
        }
        Value::Varying { local: values.iter().any(|value| value.may_be_local()) }
    }

    fn write(&mut self, register: Register, value: Value) {
        let old = self.facts.values[register.index()];
        let new = self.meet(old, value);
        if new != old {
            self.facts.values[register.index()] = new;
            self.pending.extend(&self.users[register.index()]);
        }
    }

    fn visit(&mut self, pc: u32) {
        let op = &self.kernel.code.ops[pc as usize].0;
        let result = match *op {
            Op::Compute { function, ty, operands, .. } => {
                let operands = operands.map(|operand| self.read(operand));
                self.compute(function, ty, operands)
            }
            Op::Special { .. } => Value::Varying { local: false },
            Op::Branch { test: Some(test), target } => {
                if let [Value::Known(a), Value::Known(b)] =
                    [self.read(test.left), self.read(test.right)]
                {
                    let taken = test.compare.holds(test.ty, a.bits, b.bits);
                    return self.reach(if taken { target } else { pc + 1 } as usize);
                }
                Value::Unset
            }
            Op::Load { address, access, .. } => self.load(pc, address, access.ty),
            Op::Store { address, value, access } => {
                self.store(address, value, access.ty);
                Value::Unset
            }
            _ => {
                op.for_each_input(|register| {
                    let value = self.read(Operand::Register(register));
                    self.lose(&[value]);
                });
                Value::Varying { local: self.leaked }
            }
        };
        op.outputs().for_each(|register| self.write(register, result));
        successors(pc as usize, op).for_each(|next| self.reach(next));
    }

    fn compute(&mut self, function: Function, ty: Type, operands: [Value; 3]) -> Value {
        let only_tests =
            matches!(function, Function::Compare(_) | Function::Intrinsic(Intrinsic::InSpace(_)));
        let [Value::Known(a), Value::Known(b), Value::Known(c)] = operands else {
            let asks_if_local = function == Function::Intrinsic(Intrinsic::InSpace(Space::Local));
            return match only_tests {
                true if asks_if_local && !operands[0].may_be_local() => Value::plain(0),
                true => Value::Varying { local: false },
                false => self.lose(&operands),
            };
        };
        let bits = function.apply(ty, [a.bits, b.bits, c.bits]);
        let known = Known { bits, depot: None, given: a.given || b.given || c.given };
        if only_tests || function == Function::Sub && a.depot == b.depot {
            return Value::Known(known);
        }
        self.derived(known, &operands)
    }

    /// A result stays an address in its sources' depot as long as it lies within that.
    fn derived(&mut self, known: Known, sources: &[Value]) -> Value {
        let mut depots = sources.iter().filter_map(|source| source.depot());
        let Some(first) = depots.next() else { return Value::Known(known) };
        let depot = self.kernel.depots[first as usize];
        if known.bits.wrapping_sub(depot.address) <= depot.bytes
            && depots.all(|other| other == first)
        {
            return Value::Known(Known { depot: Some(first), ..known });
        }
        self.lose(sources)
    }

    /// The depot and the address of an access that can be followed. Any other exposes its depot.
    fn follow(&mut self, address: Address, bytes: u32) -> Option<(usize, u64)> {
        let base = self.read(address.base);
        let (index, at) = self.facts.slot(address)?;
        let depot = self.kernel.depots[index];
        let inside = at.wrapping_sub(depot.address).saturating_add(bytes.into()) <= depot.bytes;
        if !inside || at % 8 + u64::from(bytes) > 8 {
            self.lose(&[base]);
            return None;
        }
        self.facts.words.entry(at / 8).or_default().cuts |= (1 | 1 << bytes) << (at % 8);
        Some((index, at))
    }

    fn literal(&self, address: Address, ty: Type) -> Option<u64> {
        let at = self.facts.value(address.base).known()?.bits.wrapping_add_signed(address.offset);
        let bytes = self.kernel.literals.iter().find_map(|(start, bytes)| {
            bytes.get(at.checked_sub(*start)? as usize..)?.get(..ty.bytes() as usize)
        })?;
        Some(ty.extend(super::little_endian(bytes)))
    }

    fn load(&mut self, pc: u32, address: Address, ty: Type) -> Value {
        if let Some(bits) = self.literal(address, ty) {
            return Value::plain(bits);
        }
        let Some((depot, at)) = self.follow(address, ty.bytes()) else {
            let from_local = self.facts.value(address.base).may_be_local();
            return Value::Varying { local: ty.bytes() == 8 && (from_local || self.leaked) };
        };
        self.uses[depot].readers.push(pc);
        let word = self.facts.words.entry(at / 8).or_default();
        word.readers.push(pc);
        let range = (at % 8) as usize..(at % 8) as usize + ty.bytes() as usize;
        for byte in word.bytes[range.clone()].iter_mut().filter(|byte| **byte == Value::Unset) {
            *byte = Value::plain(0);
        }
        let all = word.bytes;
        let bytes = &all[range];
        let start = Known { given: self.kernel.depots[depot].argument, ..Known::default() };
        let joined = bytes.iter().rev().try_fold(start, |all, byte| {
            let byte = byte.known()?;
            Some(Known {
                bits: all.bits << 8 | byte.bits,
                given: all.given || byte.given,
                depot: None,
            })
        });
        match joined {
            Some(known) => self.derived(Known { bits: ty.extend(known.bits), ..known }, bytes),
            None => self.lose(bytes),
        }
    }

    fn store(&mut self, address: Address, value: Operand, ty: Type) {
        let value = self.read(value);
        let Some((depot, at)) = self.follow(address, ty.bytes()) else {
            self.lose(&[value]);
            let stays_local = self.facts.value(address.base).depot().is_some();
            if ty.bytes() == 8 && value.may_be_local() && !stays_local && !self.leaked {
                self.leaked = true;
                self.pending.extend(self.facts.reached.ones().map(|pc| pc as u32));
            }
            return;
        };
        self.uses[depot].points_to.extend(value.depot());
        let mut bytes = self.facts.words[&(at / 8)].bytes;
        for (index, byte) in
            bytes[(at % 8) as usize..][..ty.bytes() as usize].iter_mut().enumerate()
        {
            // Local addresses fit in four bytes.
            let part = value.known().map_or(value, |known| {
                let depot = known.depot.filter(|_| index < 4);
                Value::Known(Known { bits: known.bits >> (8 * index) & 0xff, depot, ..known })
            });
            *byte = self.meet(*byte, part);
        }
        let word = self.facts.words.entry(at / 8).or_default();
        if std::mem::replace(&mut word.bytes, bytes) != bytes {
            self.pending.append(&mut word.readers);
        }
    }
}
