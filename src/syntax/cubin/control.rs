//! Branches, barriers and fences.

use super::banks::ASSERTION;
use super::operands::Decoder;
use super::terms::{Name, ZERO};
use crate::program::Function::*;
use crate::program::Operand::{self, Constant};
use crate::program::{
    Barrier, Compare, Convergence, MachineInstruction, Op, Order, Pipe, Reduction, Scope, Steering,
    Type, WarpOp,
};

/// What one instruction of a kernel needs to know of those before it.
#[derive(Default)]
pub struct Context {
    /// Bytes from the kernel's start to the next instruction, and to its end.
    pub next: i64,
    pub end: i64,
    /// The lanes of the `WARPSYNC.COLLECTIVE` that it is within.
    pub collective: Option<Operand>,
    /// For each scoreboard: whether a group of bulk copies held it last, or of others, or none.
    pub groups: [Option<bool>; 8],
}

impl Decoder<'_> {
    pub fn control(&mut self, opcode: u64, context: &mut Context) -> Option<Pipe> {
        let word = self.word;
        let barrier = || word.field(16..20) as u8;
        match opcode {
            0x147 | 0x144 | 0x150 | 0x149 => self.branch(opcode, context)?,
            0x145 => {
                word.ignore(34..64);
                self.steer(Steering::Enrol(barrier()), None);
            }
            0x141 => self.steer(Steering::Gather(barrier()), None),
            0x142 => self.steer(Steering::Leave(barrier()), None),
            0x146 => self.steer(Steering::Yield, None),
            0x14d => self.steer(Steering::None, Some(Op::Exit)),
            0x15d => {
                let nanoseconds = self.word_of(self.any())?;
                self.steer(Steering::Yield, Some(Op::Sleep { nanoseconds }));
            }
            // The driver's functions do nothing here, unless an assertion has failed.
            0x143 => {
                word.ignore(86..87);
                let function = self.register(24);
                let condition =
                    self.terms.compare(Compare::Ne, Type::U32, [function, Constant(ASSERTION)]);
                self.steer(Steering::None, Some(Op::Assert { condition, message: String::new() }));
            }
            0x14e => word.ignore(16..82),
            0x15c => {
                word.ignore(34..87);
                self.effects([Op::Assert { condition: ZERO, message: String::new() }]);
            }
            0x148 => {
                let mask =
                    if word.form() == 1 { self.register(24) } else { Constant(u32::MAX.into()) };
                if word.bit(86) {
                    self.distance();
                    context.collective = Some(mask);
                    self.steer(Steering::None, None);
                } else if word.bit(85) {
                    self.steer(Steering::ByMask(mask), Some(synchronise(mask)));
                    return Some(Pipe::Control);
                } else {
                    self.steer(Steering::None, Some(synchronise(mask)));
                }
                return Some(if word.form() == 1 { Pipe::Mask } else { Pipe::Control });
            }
            0x11b => {
                context.collective = None;
                self.steer(Steering::None, None);
            }
            0x118 if context.collective.is_none() => return Some(Pipe::Idle),
            0x118 => self.effects(context.collective.map(synchronise)),
            0x11a => {
                word.expect(47..48, 1)?;
                let (scoreboard, pending) = (word.field(44..47), word.field(38..44) as u32);
                self.instruction.control.awaits |= word.field(32..38) as u8;
                match context.groups[scoreboard as usize] {
                    Some(bulk) => {
                        self.effects([Op::WaitGroup { bulk, pending, sources_only: bulk }])
                    }
                    None => self.instruction.control.awaits |= 1 << scoreboard,
                }
            }
            0x11d => self.barrier()?,
            0x11c => {
                word.expect(78..80, 1)?;
                let result = self.terms.read(Name::BarrierResult);
                let holds = self.terms.compare(Compare::Ne, Type::U32, [result, ZERO]);
                self.terms.write(self.destination(), result);
                self.write_predicate(81, holds);
                return Some(Pipe::Count);
            }
            0x1c7 => {
                word.ignore(91..92);
                self.effects([if word.form() == 4 {
                    Op::ClusterArrive { releases: false }
                } else {
                    Op::ClusterWait
                }]);
            }
            0x192 => {
                let scope =
                    [Scope::Cta, Scope::Cta, Scope::Gpu, Scope::Sys][word.field(76..78) as usize];
                let order = if word.bit(79) { Order::Release } else { Order::Sc };
                self.effects([Op::Fence { order, scope }]);
            }
            // A prefetch changes nothing for a line that is in L2.
            0x18f if word.field(87..91) < 2 => word.ignore(24..73),
            0x18f => {
                (self.is_zero(24) && word.field(87..91) == 4).then_some(())?;
                self.effects([Op::Fence { order: Order::Acquire, scope: Scope::Gpu }]);
            }
            0x1c6 => {
                word.ignore(72..74);
                self.effects([Op::MbarrierInitFence]);
            }
            // `ERRBAR` is always followed by `CGAERRBAR`, which stands for both.
            0x1ab if word.form() == 2 => return Some(Pipe::Faults),
            0x1ab => {}
            _ => return None,
        }
        Some(Pipe::Control)
    }

    /// For an instruction that has a second predicate beside its guard.
    fn steer(&mut self, steering: Steering, effect: Option<Op>) {
        self.guard(self.predicate_name(87), 90);
        self.instruction.steering = steering;
        self.effects(effect);
    }

    /// Bytes from the next instruction to the target.
    fn distance(&self) -> i64 {
        4 * (self.word.signed(34..82) << 8 | self.word.field(16..24) as i64)
    }

    /// `BRA`, `CALL.REL`, `RET` and `BRX`.
    fn branch(&mut self, opcode: u64, context: &Context) -> Option<()> {
        let to = context.next + self.distance();
        self.word.ignore(86..87);
        let steering = match (opcode, self.word.field(32..34)) {
            (0x150 | 0x149, 0) => {
                let from = self.register(24);
                Steering::Computed(self.terms.on_words(Add, &[from, Constant(to as u64)]))
            }
            (0x144, 0) => Steering::Call,
            (_, 0) => Steering::None,
            (0x147, 1) if self.word.bit(84) => Steering::IfAny,
            (0x147, 2) if self.word.bit(91) => {
                let mask = self.terms.read(self.uniform_name(24));
                Steering::IfApart(if self.word.bit(30) {
                    self.terms.on_words(Not, &[mask])
                } else {
                    mask
                })
            }
            _ => return None,
        };
        let to = if matches!(steering, Steering::Computed(_)) { 0 } else { to };
        (0..context.end).contains(&to).then_some(())?;
        let target = (to as usize / MachineInstruction::BYTES) as u32;
        self.steer(steering, Some(Op::Branch { test: None, target }));
        Some(())
    }

    /// `BAR`.
    fn barrier(&mut self) -> Option<()> {
        let word = self.word;
        let given = || Some(word.field(42..54)).filter(|&count| count > 0).map(Constant);
        let (id, count) = match word.form() {
            5 => (Constant(word.field(54..58)), given()),
            2 => (self.register(32), given()),
            4 => (Constant(word.field(54..58)), Some(self.register(32))),
            _ => {
                let both = self.register(32);
                let [id, count] =
                    [[0, 4], [16, 12]].map(|field| self.terms.bits(Type::U32, both, field));
                (id, Some(count))
            }
        };
        word.ignore(80..81);
        let kind = word.field(77..79);
        let mut reduce = None;
        if kind == 2 {
            let reduction = *[Reduction::Count, Reduction::All, Reduction::Any]
                .get(word.field(74..76) as usize)?;
            reduce =
                Some((reduction, self.terms.register(Name::BarrierResult), self.predicate(87)));
        }
        let barrier =
            Barrier { id, count, waits: kind != 1, reduce, convergence: Convergence::Warp };
        (kind < 3).then(|| self.effects([Op::Barrier(barrier)]))
    }
}

fn synchronise(mask: Operand) -> Op {
    Op::Warp { op: WarpOp::Sync, mask, operands: [ZERO; 3], destination: None, predicate: None }
}
