//! Puts what is known into the code, and moves depots that are not exposed into registers.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::constants::{Facts, Known};
use super::{Depot, Inlined, expand};
use crate::program::{Address, Error, Function, Intrinsic, Memory, Op, Operand, Register, Type};
use crate::syntax::limits;

struct Rewriter<'f> {
    facts: &'f Facts,
    /// What to add to an address in each depot.
    shifts: Vec<u64>,
    /// The register for the bytes from each address up to the next cut.
    pieces: FxHashMap<u64, Register>,
    registers: usize,
}

/// Returns the bytes of local memory that are still needed.
pub fn rewrite(kernel: &mut Inlined, facts: &Facts) -> Result<u32, Error> {
    let (shifts, local_bytes) = stack(&kernel.depots, facts);
    if local_bytes > limits::LOCAL_BYTES {
        let limit = limits::LOCAL_BYTES >> 10;
        return Err(Error::new(format!("a thread's local memory passes the limit of {limit} KB")));
    }
    let mut rewriter =
        Rewriter { facts, shifts, pieces: FxHashMap::default(), registers: kernel.registers };
    expand(&mut kernel.code.ops, |pc, op, emit| {
        if facts.reached.contains(pc) {
            rewriter.instruction(op, emit);
        }
    });
    kernel.registers = rewriter.registers;
    Ok(local_bytes as u32)
}

/// Lays the exposed depots out as a stack, so that calls which never overlap share their memory.
fn stack(depots: &[Depot], facts: &Facts) -> (Vec<u64>, u64) {
    let mut ends: Vec<u64> = Vec::with_capacity(depots.len());
    let mut shifts = vec![0; depots.len()];
    for (index, depot) in depots.iter().enumerate() {
        let mut end = depot.outer.map_or(0, |outer| ends[outer]);
        if facts.exposed.contains(index) {
            let start = end.next_multiple_of(depot.alignment);
            shifts[index] = (Memory::LOCAL_BASE + start).wrapping_sub(depot.address);
            end = start + depot.bytes;
        }
        ends.push(end);
    }
    (shifts, ends.into_iter().max().unwrap_or(0))
}

impl Rewriter<'_> {
    fn constant(&self, known: Known) -> Operand {
        let shift = known.depot.map_or(0, |depot| self.shifts[depot as usize]);
        Operand::Constant(known.bits.wrapping_add(shift))
    }

    fn operand(&self, operand: Operand) -> Operand {
        self.facts.value(operand).known().map_or(operand, |known| self.constant(known))
    }

    fn fresh(&mut self) -> Register {
        self.registers += 1;
        Register(self.registers as u32 - 1)
    }

    fn instruction(&mut self, mut op: Op, emit: &mut dyn FnMut(Op)) {
        let slot = op.access().and_then(|(address, _)| self.facts.slot(address)).map(|slot| slot.1);
        let pure = matches!(op, Op::Compute { .. } | Op::Load { .. });
        if let Some(destination) = op.outputs().next().filter(|_| pure)
            && let Some(known) = self.facts.value(Operand::Register(destination)).known()
        {
            return emit(Op::compute(
                destination,
                Function::Move,
                Type::U64,
                &[self.constant(known)],
            ));
        }
        match (&mut op, slot) {
            (&mut Op::Load { destination, access, .. }, Some(at)) => {
                return self.load(destination, at, access.ty, emit);
            }
            (&mut Op::Store { value, access, .. }, Some(at)) => {
                return self.store(self.operand(value), at, access.ty, emit);
            }
            (Op::Branch { test: Some(test), target }, _) => {
                let sides = [test.left, test.right].map(|side| self.facts.value(side).known());
                if let [Some(left), Some(right)] = sides {
                    if test.compare.holds(test.ty, left.bits, right.bits) {
                        emit(Op::Branch { test: None, target: *target });
                    }
                    return;
                }
            }
            (Op::Compute { function, ty, operands, .. }, _) => {
                // `r & zero` keeps its dependency on `r` when only the launch makes it zero.
                let folded = operands.map(|operand| self.operand(operand));
                let given =
                    |&side: &Operand| self.facts.value(side).known().is_some_and(|k| k.given);
                let constant = folded.iter().all(|operand| operand.register().is_none());
                if function.folds_away(*ty, folded) && operands.iter().any(given) && !constant {
                    return emit(op);
                }
                // The card divides by an argument as by any variable.
                if matches!(function, Function::Div | Function::Rem) && given(&operands[1]) {
                    operands[0] = folded[0];
                    return emit(op);
                }
            }
            _ => {}
        }
        op.visit_operands(|operand| *operand = self.operand(*operand));
        if let Op::Load { address, .. } | Op::Store { address, .. } | Op::Atomic { address, .. } =
            &mut op
            && address.base.register().is_none()
        {
            *address = Address::constant(address.value(&[]));
        }
        emit(op);
    }

    /// The register, first bit and number of bits of each piece of an access.
    fn pieces(&mut self, at: u64, ty: Type) -> Vec<(Register, u64, u64)> {
        let cuts = self.facts.words[&(at / 8)].cuts >> (at % 8);
        let edges = (0..=u64::from(ty.bytes())).filter(|edge| cuts >> edge & 1 == 1);
        let piece = |(start, end): (u64, u64)| {
            let register = self.pieces.get(&(at + start)).copied().unwrap_or_else(|| self.fresh());
            self.pieces.insert(at + start, register);
            (register, start * 8, (end - start) * 8)
        };
        edges.tuple_windows().map(piece).collect()
    }

    fn store(&mut self, value: Operand, at: u64, ty: Type, emit: &mut dyn FnMut(Op)) {
        for (piece, start, length) in self.pieces(at, ty) {
            emit(if length == u64::from(ty.bits()) {
                Op::compute(piece, Function::Move, Type::unsigned(ty.bytes()), &[value])
            } else {
                let field = [value, Operand::Constant(start), Operand::Constant(length)];
                Op::compute(piece, Function::Intrinsic(Intrinsic::ExtractBits), Type::U64, &field)
            });
        }
    }

    fn load(&mut self, destination: Register, at: u64, ty: Type, emit: &mut dyn FnMut(Op)) {
        let pieces = self.pieces(at, ty);
        let mut all = Operand::Register(pieces[0].0);
        for &(piece, start, _) in &pieces[1..] {
            let (sum, weight) = (self.fresh(), Operand::Constant(1 << start));
            emit(Op::compute(
                sum,
                Function::MulAdd,
                Type::U64,
                &[Operand::Register(piece), weight, all],
            ));
            all = Operand::Register(sum);
        }
        emit(Op::compute(destination, Function::Move, ty, &[all]));
    }
}
