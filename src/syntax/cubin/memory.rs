//! Loads, stores and atomics.

use super::banks::{LOCAL_WINDOW, SHARED_WINDOW};
use super::operands::Decoder;
use super::terms::{Name, ZERO};
use crate::program::Function::*;
use crate::program::Operand::{self, Constant};
use crate::program::{
    Access, Address, AtomicOp, Compare, Intrinsic, Op, Order, Pipe, Scope, Space, Steering, Type,
};

/// The rank of a block in its cluster is above this many bits of a shared address.
const SHARED_BITS: u64 = 24;

impl Decoder<'_> {
    pub fn memory(&mut self, opcode: u64) -> Option<Pipe> {
        let word = self.word;
        match opcode {
            0x180 | 0x181 => {
                self.descriptor(32, [76, 90])?;
                word.ignore(68..70);
                word.ignore(81..84);
                let (address, access) =
                    (self.wide_address(opcode == 0x180, 40..64), self.strength());
                self.load(address, access)?;
            }
            0x185 | 0x186 => {
                self.descriptor(64, [76, 90])?;
                let (address, access) =
                    (self.wide_address(opcode == 0x185, 40..64), self.strength());
                // Where no descriptor takes the place of C, a generic store has its values there.
                self.store(
                    self.name(if (opcode, word.form()) == (0x185, 1) { 64 } else { 32 }),
                    address,
                    access,
                )?;
            }
            0x183 | 0x187 => {
                word.ignore(84..87);
                let base = self.short_address(if opcode == 0x183 { 32 } else { 64 });
                // A load's first element may land in the register that has the address.
                let base = self.terms.low(base);
                let (address, access) =
                    (Address { base, offset: word.signed(40..64) }, Access::weak(Type::U32));
                if opcode == 0x183 {
                    self.load(address, access)
                } else {
                    self.store(self.name(32), address, access)
                }?;
            }
            0x184 => {
                let address = self.own_shared(32);
                self.load(address, Access::weak(Type::U32))?;
            }
            0x188 => {
                let address = self.own_shared(64);
                self.store(self.name(32), address, Access::weak(Type::U32))?;
            }
            0x18a | 0x1a8 | 0x1a2 | 0x1a3 | 0x18e | 0x1a6 => self.global_atomic(opcode)?,
            0x18b | 0x1a9 => {
                word.expect(72..73, 1)?;
                self.claim_support();
                let access = Access { ty: self.atomic_type()?, ..self.strength() };
                let address = self.wide_address(opcode == 0x18b, 40..64);
                self.compare_and_swap(address, access)?;
            }
            0x18c | 0x18d => self.shared_atomic(opcode == 0x18d)?,
            0x1aa => {
                word.expect(72..73, 1)?;
                word.expect(16..24, 255)?;
                // The last is the shared memory of the whole cluster.
                let spaces = [Space::Global, Space::Local, Space::Shared, Space::Shared];
                let space = spaces[word.field(73..75) as usize];
                let address = self.wide_address(true, 40..64);
                let is_inside =
                    self.terms.intrinsic(Intrinsic::InSpace(space), Type::U64, &[address.base]);
                self.write_predicate(81, is_inside);
                return Some(Pipe::Special);
            }
            0x182 => return self.load_constant(),
            _ => return None,
        }
        Some(Pipe::Memory)
    }

    /// Accepts a 64-bit address, alone or with a descriptor, which holds nothing but a cache policy.
    pub fn descriptor(&self, at: u32, flags: [u32; 2]) -> Option<()> {
        if self.word.bit(72) && !self.word.bit(91) {
            return Some(());
        }
        self.word.ignore(at..at + 6);
        flags.into_iter().chain([91]).all(|flag| self.word.bit(flag)).then_some(())
    }

    /// A global address, or a generic one, which may lie in the window of another state space.
    pub fn wide_address(&mut self, is_generic: bool, offset: std::ops::Range<u32>) -> Address {
        let (name, offset) = (self.name(24), self.word.signed(offset));
        let mut base = self.terms.read_pair(name);
        if is_generic {
            let [low, high] = [name, name.plus(1)].map(|name| self.terms.read(name));
            for (window, inside) in [(SHARED_WINDOW, self.cluster_shared(low)), (LOCAL_WINDOW, low)]
            {
                let is_inside =
                    self.terms.compare(Compare::Eq, Type::U32, [high, Constant(window)]);
                base = self.terms.apply(Select, Type::U64, &[inside, base, is_inside]);
            }
        }
        Address { base, offset }
    }

    /// A register, and perhaps the uniform register at `at`.
    pub fn short_address(&mut self, at: u32) -> Operand {
        let own = self.register(24);
        let common = if self.word.bit(91) { self.terms.read(self.uniform_name(at)) } else { ZERO };
        self.terms.on_words(Add, &[own, common])
    }

    /// In the block's own shared memory, whatever rank the address names.
    pub fn in_own_shared(&mut self, address: Operand, offset: i64) -> Address {
        let base = self.terms.bits(Type::S32, address, [0, SHARED_BITS]);
        Address { base, offset: offset + self.banks.shared as i64 }
    }

    fn own_shared(&mut self, at: u32) -> Address {
        let address = self.short_address(at);
        self.in_own_shared(address, self.word.signed(40..64))
    }

    /// In the shared memory of the block whose rank the address names.
    pub fn cluster_shared(&mut self, address: Operand) -> Operand {
        let rank = self.terms.on_words(Shr, &[address, Constant(SHARED_BITS)]);
        let offset = self.terms.bits(Type::U32, address, [0, SHARED_BITS]);
        let own = self.terms.on_words(Add, &[offset, Constant(self.banks.shared)]);
        self.terms.intrinsic(Intrinsic::MapToRank, Type::U64, &[own, rank])
    }

    /// How far an access must go. Its fences are instructions of their own.
    fn strength(&self) -> Access {
        self.word.ignore(84..87);
        match self.word.field(77..81) {
            0..5 => Access::weak(Type::U32),
            5 => Access::new(Type::U32, Order::Relaxed, Scope::Cta),
            _ => Access::new(Type::U32, Order::Relaxed, Scope::Gpu),
        }
    }

    /// The type of an element, and how many registers the access has.
    pub fn size(&self) -> Option<(Type, u8)> {
        use Type::*;
        [(U8, 1), (S8, 1), (U16, 1), (S16, 1), (U32, 1), (U32, 2), (U32, 4)]
            .get(self.word.field(73..76) as usize)
            .copied()
    }

    /// Each register of an access from `first` on, with its address.
    fn elements(
        &self,
        first: Name,
        address: Address,
        access: Access,
    ) -> Option<Vec<(Name, Address, Access)>> {
        let (ty, count) = self.size()?;
        let element = |nth| {
            let address = address.plus(4 * i64::from(nth));
            (first.plus(nth), address, Access { ty, continues_vector: nth > 0, ..access })
        };
        Some((0..count).map(element).collect())
    }

    fn load(&mut self, address: Address, access: Access) -> Option<()> {
        let elements = self.elements(self.destination(), address, access)?;
        let load = |&(name, address, access): &_| Op::Load {
            destination: self.terms.register(name),
            address,
            access,
        };
        let loads: Vec<Op> = elements.iter().map(load).collect();
        self.effects(loads);
        self.narrow_result(elements[0].2.ty);
        Some(())
    }

    fn store(&mut self, values: Name, address: Address, access: Access) -> Option<()> {
        let elements = self.elements(values, address, access)?.into_iter();
        let stores: Vec<Op> = elements
            .map(|(name, address, access)| Op::Store {
                address,
                value: self.terms.read(name),
                access,
            })
            .collect();
        self.effects(stores);
        Some(())
    }

    /// Cuts what the effect gives down to a word, or spreads it over two.
    fn narrow_result(&mut self, ty: Type) {
        if ty.is_signed() || ty.bytes() == 8 {
            let whole = self.terms.register(Name::Landing(self.word.field(16..24) as u8));
            for effect in &mut self.instruction.effects {
                effect.visit_outputs(|output| *output = whole);
            }
            self.terms.write_as(self.destination(), ty, Operand::Register(whole));
        }
    }

    fn atomic_type(&self) -> Option<Type> {
        [Type::U32, Type::S32, Type::U64, Type::S64].get(self.word.field(73..76) as usize).copied()
    }

    fn atomic_op(&self, code: u64) -> Option<AtomicOp> {
        use AtomicOp::*;
        [
            Apply(Add),
            Apply(Min),
            Apply(Max),
            Increment,
            Decrement,
            Apply(And),
            Apply(Or),
            Apply(Xor),
            Exchange,
        ]
        .get(code as usize)
        .copied()
    }

    fn atomic_operands(&mut self, op: AtomicOp, ty: Type) -> [Operand; 2] {
        let mut read = |at| match ty.bytes() {
            8 => self.terms.read_pair(self.name(at)),
            _ => self.register(at),
        };
        [read(32), if op == AtomicOp::CompareAndSwap { read(64) } else { Operand::UNUSED }]
    }

    /// An atomic for each element, which has its operands and the place of its result. Says whether
    /// they give results: even with no use for one, something may wait for it.
    fn atomics(
        &mut self,
        (address, op, access): (Address, AtomicOp, Access),
        elements: &[([Operand; 2], Name)],
    ) -> bool {
        let is_awaited = self.instruction.control.until_written.is_some();
        let atomic = |(&(operands, result), nth): (&_, i64)| Op::Atomic {
            destination: is_awaited.then(|| self.terms.register(result)),
            address: address.plus(nth * i64::from(access.ty.bytes())),
            op,
            operands,
            access,
        };
        let atomics: Vec<Op> = elements.iter().zip(0..).map(atomic).collect();
        self.effects(atomics);
        is_awaited
    }

    fn atomic(&mut self, address: Address, op: AtomicOp, access: Access) {
        let element = (self.atomic_operands(op, access.ty), self.destination());
        if self.atomics((address, op, access), &[element]) {
            self.narrow_result(access.ty);
        }
    }

    fn atomic_on_vector(&mut self, atomic: (Address, AtomicOp, Access), count: u8) {
        let (values, results) = (self.name(32), self.destination());
        let element =
            |nth| ([self.terms.read(values.plus(nth)), Operand::UNUSED], results.plus(nth));
        let elements: Vec<_> = (0..count).map(element).collect();
        self.atomics(atomic, &elements);
    }

    fn atomic_on_pair(&mut self, atomic: (Address, AtomicOp, Access)) {
        let (both, number) = (self.register(32), self.word.field(16..24) as u8);
        let halves = [(0, Name::Landing(number)), (16, Name::UpperLanding(number))].map(
            |(first, result)| {
                ([self.terms.bits(Type::U32, both, [first, 16]), Operand::UNUSED], result)
            },
        );
        if self.atomics(atomic, &halves) {
            let results = halves.map(|half| Operand::Register(self.terms.register(half.1)));
            let old = self.terms.halves(results);
            self.terms.write(self.destination(), old);
        }
    }

    /// An atomic says whether the state space has its operation. The machine does it in any case.
    fn claim_support(&mut self) {
        self.write_predicate(81, Constant(1));
    }

    /// `ATOM`, `ATOMG` and `REDG`.
    fn global_atomic(&mut self, opcode: u64) -> Option<()> {
        let is_reduction = matches!(opcode, 0x18e | 0x1a6);
        self.descriptor(64, [71, if is_reduction { 90 } else { 70 }])?;
        let (ty, op, elements) = match opcode {
            0x1a2 | 0x1a3 | 0x1a6 => match self.word.field(73..77) {
                0 => (Type::F16, 0, 1),
                3 => (Type::Bf16, 0, 1),
                code @ 9..=11 => (Type::F32, 0, 1 << (code - 9)),
                15 => (Type::F64, 0, 1),
                _ => return None,
            },
            _ => (self.atomic_type()?, self.word.field(87..if is_reduction { 90 } else { 91 }), 1),
        };
        if !is_reduction {
            self.word.ignore(16..24);
            self.claim_support();
        }
        let address = self.wide_address(matches!(opcode, 0x18a | 0x1a2), 40..64);
        let (op, access) = (self.atomic_op(op)?, Access { ty, ..self.strength() });
        match (ty.bytes(), elements) {
            (2, _) => self.atomic_on_pair((address, op, access)),
            (_, 1) => self.atomic(address, op, access),
            _ => self.atomic_on_vector((address, op, access), elements),
        }
        Some(())
    }

    /// `CAS`, or `CAST.SPIN`, which says whether it stored.
    fn compare_and_swap(&mut self, address: Address, access: Access) -> Option<()> {
        let (op, ty) = (AtomicOp::CompareAndSwap, access.ty);
        if self.word.field(87..91) == 0 {
            self.atomic(address, op, access);
            return Some(());
        }
        self.word.expect(87..91, 3)?;
        // The result may come after temporaries have been used again.
        let number = self.word.field(16..24) as u8;
        let [expected, seen] =
            [Name::Expected(number), Name::Landing(number)].map(|name| self.terms.register(name));
        let operands = self.atomic_operands(op, ty);
        self.instruction.steering = Steering::OnceForEachBank;
        self.effects([Op::Atomic { destination: Some(seen), address, op, operands, access }]);
        // A lane that does not get its turn has failed.
        let keep = [(expected, Move), (seen, Not)]
            .map(|(to, function)| Op::compute(to, function, ty, &operands[..1]));
        self.instruction.before.extend(keep);
        let stored = self.terms.compare(Compare::Eq, ty, [seen, expected].map(Operand::Register));
        self.terms.write_as(self.destination(), ty, stored);
        Some(())
    }

    /// `ATOMS`.
    fn shared_atomic(&mut self, compares: bool) -> Option<()> {
        let (address, code) = (self.own_shared(64), self.word.field(87..91));
        let access = Access::new(self.atomic_type()?, Order::Relaxed, Scope::Cta);
        self.word.ignore(16..24);
        match (compares, code) {
            (true, _) => self.compare_and_swap(address, access)?,
            // `POPC.INC` counts the lanes.
            (false, 11) => {
                let (op, operands) = (AtomicOp::Apply(Add), [Constant(1), Operand::UNUSED]);
                self.instruction.counts_lanes = true;
                self.effects([Op::Atomic { destination: None, address, op, operands, access }]);
            }
            (false, _) => self.atomic(address, self.atomic_op(code)?, access),
        }
        Some(())
    }

    /// `LDC` and `ULDC`.
    pub fn load_constant(&mut self) -> Option<Pipe> {
        let index = if self.word.opcode() == 0x0b9 { ZERO } else { self.register(24) };
        let (bank, (ty, count)) = (self.word.field(54..59), self.size()?);
        if index != ZERO {
            let offset = self.banks.address(bank)? as i64 + self.word.signed(38..54);
            let base = self.terms.apply(Move, Type::S32, &[index]);
            return self.load(Address { base, offset }, Access::weak(ty)).map(|()| Pipe::Memory);
        }
        self.instruction.constant = self.banks.place(bank, self.word.field(38..54) as u32);
        for nth in 0..count {
            let value = self.banks.read(
                bank,
                self.word.field(38..54) as i64 + 4 * i64::from(nth),
                ty.bytes(),
            )?;
            self.terms
                .write(self.destination().plus(nth), Constant(Type::U32.extend(ty.extend(value))));
        }
        Some(if self.is_uniform { Pipe::Constant } else { Pipe::Special })
    }
}
