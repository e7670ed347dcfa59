//! Asynchronous copies and mbarriers.

use super::operands::Decoder;
use super::terms::{ONE, ZERO};
use crate::program::Function::*;
use crate::program::Operand::{self, Constant};
use crate::program::{
    Access, Address, Completion, Copy, MbarrierUpdate, Op, Order, Pipe, Scope, Steering, Type,
};

/// An mbarrier counts up to this from minus its arrivals.
const MOST_ARRIVALS: u64 = 1 << 20;
/// The bit of a token's upper word that holds the phase.
const PHASE: Operand = Constant(31);

impl Decoder<'_> {
    pub fn asynchronous(&mut self, opcode: u64) -> Option<Pipe> {
        match opcode {
            0x1ae => self.copy()?,
            0x1ba => self.bulk_copy()?,
            0x1af | 0x1b7 => {
                self.effects([Op::CommitGroup { bulk: opcode == 0x1b7 }]);
                return Some(Pipe::Control);
            }
            0x1b0 => {
                self.word.ignore(70..72);
                self.word.expect(73..76, 5)?;
                let address = self.mbarrier();
                self.effects([Op::CopyArrive { address }]);
            }
            0x1b1 => {
                let (address, update) = (self.mbarrier(), MbarrierUpdate::Invalidate);
                let (operands, access) = ([ZERO; 2], access());
                self.effects([Op::MbarrierUpdate {
                    destination: None,
                    address,
                    update,
                    operands,
                    access,
                }]);
            }
            0x1b2 => {
                self.word.expect(72..73, 1)?;
                self.word.expect(16..22, 63)?;
                let (address, state) = (self.register(24), self.register(32));
                let address = self.in_own_shared(address, self.word.signed(40..64));
                let counted = self.terms.bits(Type::U32, state, [1, 20]);
                let count = self.terms.on_words(Sub, &[Constant(MOST_ARRIVALS), counted]);
                self.instruction.steering = Steering::Once;
                self.effects([Op::MbarrierInit { address, count }]);
            }
            0x1a7 if self.word.form() == 2 => {
                let (address, token) = (self.mbarrier(), self.register(32));
                let phase = self.terms.on_words(Shr, &[token, PHASE]);
                let destination = self.terms.register(self.predicate_name(81));
                self.instruction.sleeps = self.word.bit(72);
                self.effects([Op::MbarrierWait { destination, address, phase, access: access() }]);
            }
            0x1a7 => self.arrive()?,
            _ => return None,
        }
        Some(Pipe::Memory)
    }

    fn mbarrier(&mut self) -> Address {
        self.word.ignore(70..71);
        let address = self.short_address(64);
        let address =
            self.terms.on_words(Add, &[address, Constant(self.word.signed(40..64) as u64)]);
        Address { base: self.cluster_shared(address), offset: 0 }
    }

    /// `SYNCS.ARRIVE`.
    fn arrive(&mut self) -> Option<()> {
        use MbarrierUpdate::*;
        let (address, amount) = (self.mbarrier(), self.register(32));
        let arrive = if self.word.bit(75) { ArriveAndDrop } else { Arrive };
        self.word.ignore(73..75);
        let (update, operands) = match self.word.field(84..87) {
            0 => (arrive, [ONE, amount]),
            1 => (arrive, [ONE, ZERO]),
            // The card expects a byte, which the arrival of the copies then delivers.
            2 => (Raise, [ONE, ZERO]),
            3 => (arrive, [ZERO, amount]),
            4 => (Complete, [ZERO, amount]),
            5 => (arrive, [amount, ZERO]),
            _ => return None,
        };
        let token = self.terms.temporary();
        self.effects([Op::MbarrierUpdate {
            destination: Some(token),
            address,
            update,
            operands,
            access: access(),
        }]);
        let upper = self.terms.on_words(Shl, &[Operand::Register(token), PHASE]);
        self.terms.write(self.destination(), ZERO);
        self.terms.write(self.destination().plus(1), upper);
        Some(())
    }

    /// `LDGSTS`.
    fn copy(&mut self) -> Option<()> {
        self.descriptor(64, [70, 76])?;
        self.word.ignore(71..72);
        self.word.ignore(81..82);
        self.word.ignore(84..87);
        let (mut source, to) = (self.wide_address(false, 32..44), self.register(16));
        let destination = self.in_own_shared(to, self.word.signed(44..64));
        let size = 4 * u64::from(self.size()?.1);
        let mut copied = Constant(size);
        // The address is aligned, so its last bits are free to count the bytes that are zeros.
        if self.word.bit(82) {
            let marked =
                self.terms.apply(Add, Type::U64, &[source.base, Constant(source.offset as u64)]);
            let zeros = self.terms.on_words(And, &[marked, Constant(size - 1)]);
            source =
                Address { base: self.terms.apply(Sub, Type::U64, &[marked, zeros]), offset: 0 };
            copied = self.terms.on_words(Sub, &[copied, zeros]);
        }
        let reads = self.predicate(87);
        let source_bytes = self.terms.on_words(Select, &[copied, ZERO, reads]);
        let (bytes, completion) = (Constant(size), Completion::Group);
        self.effects([Op::Copy(Copy { destination, source, bytes, source_bytes, completion })]);
        Some(())
    }

    /// `UBLKCP`. The mbarrier follows a shared destination.
    fn bulk_copy(&mut self) -> Option<()> {
        let [to_shared, from_shared] = [73, 74].map(|at| self.word.bit(at));
        let [to, from] = [32, 24].map(|at| self.name(at));
        let mut address = |name, is_shared| {
            let base = match is_shared {
                true => {
                    let address = self.terms.read(name);
                    self.cluster_shared(address)
                }
                false => self.terms.read_pair(name),
            };
            Address { base, offset: 0 }
        };
        let (destination, source) = (address(to, to_shared), address(from, from_shared));
        let completion = if to_shared {
            Completion::Mbarrier(address(to.plus(1), true))
        } else {
            Completion::BulkGroup
        };
        let units = self.register(64);
        let bytes = self.terms.on_words(Shl, &[units, Constant(4)]);
        self.instruction.steering = Steering::Once;
        self.effects([Op::Copy(Copy {
            destination,
            source,
            bytes,
            source_bytes: bytes,
            completion,
        })]);
        Some(())
    }
}

fn access() -> Access {
    Access::new(Type::U64, Order::Relaxed, Scope::Cta)
}
