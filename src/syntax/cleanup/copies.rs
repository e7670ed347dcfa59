//! Reads the source of a copy in place of the copy, and folds comparisons into branches.

use fixedbitset::FixedBitSet;

use super::Ops;
use super::liveness::Liveness;
use crate::program::{Compare, Function, Intrinsic, Op, Operand, Register, Special, Test, Type};

/// The latest instruction, in code order, that wrote a register.
#[derive(Clone, Copy)]
struct Definition {
    pc: usize,
    /// The type by which the value is extended.
    ty: Option<Type>,
    computed: Option<(Function, Type, [Operand; 3])>,
}

struct Copies {
    definitions: Vec<Option<Definition>>,
    /// Registers that one instruction writes, before every read. If one of them is computed from
    /// another, that other cannot change before the first is read.
    single: FixedBitSet,
    block_start: usize,
}

pub fn propagate(ops: &mut Ops, registers: usize) {
    let liveness = Liveness::of(ops, registers);
    let mut single = FixedBitSet::with_capacity(registers);
    let mut written = FixedBitSet::with_capacity(registers);
    for output in ops.iter().flat_map(|(op, _)| op.outputs()) {
        single.set(output.index(), !written.put(output.index()));
    }
    liveness.live_in.iter().take(1).flatten().for_each(|register| single.remove(register.index()));
    let mut copies = Copies { definitions: vec![None; registers], single, block_start: 0 };
    for block in liveness.blocks {
        copies.block_start = block.start;
        for pc in block {
            copies.rewrite(&mut ops[pc].0);
            copies.record(pc, &ops[pc].0);
        }
    }
}

/// How many bits the instruction reads of its operand number `index`.
fn width(op: &Op, index: usize) -> u32 {
    match (op, index) {
        (Op::Compute { function: Function::Convert(from), .. }, _) => from.bits(),
        (Op::Compute { function: Function::Shl | Function::Shr, .. }, 1)
        | (Op::Compute { function: Function::Select, .. }, 2) => 32,
        (Op::Compute { function: Function::Intrinsic(Intrinsic::MulWide), ty, .. }, _) => ty.bits(),
        (Op::Compute { function: Function::Intrinsic(_), .. }, _) => 64,
        (Op::Compute { ty, .. } | Op::Branch { test: Some(Test { ty, .. }), .. }, _) => ty.bits(),
        (Op::Store { access, .. } | Op::Atomic { access, .. }, 1..) => access.ty.bits(),
        _ => 64,
    }
}

impl Copies {
    fn record(&mut self, pc: usize, op: &Op) {
        let (ty, computed) = match *op {
            Op::Compute { function, ty, operands, .. } => {
                (Some(function.result_type(ty)), Some((function, ty, operands)))
            }
            Op::Load { access, .. } | Op::Atomic { access, .. } => (Some(access.ty), None),
            Op::Special { special, .. } if special != Special::Clock => (Some(Type::U32), None),
            _ => (None, None),
        };
        op.outputs().for_each(|output| {
            self.definitions[output.index()] = Some(Definition { pc, ty, computed })
        });
    }

    /// The definition that reaches the current instruction, if only one does.
    fn definition(&self, register: Register) -> Option<Definition> {
        let definition = self.definitions[register.index()]?;
        (definition.pc >= self.block_start || self.single.contains(register.index()))
            .then_some(definition)
    }

    /// How an operand was computed, if the operands of that still hold the same values.
    fn computation(&self, operand: Operand) -> Option<(Function, Type, [Operand; 3])> {
        let register = operand.register()?;
        let Definition { pc, computed, .. } = self.definition(register)?;
        let unchanged = |source: Register| {
            let in_order = self.definitions[source.index()].is_none_or(|source| source.pc < pc);
            let both_single = [register, source].iter().all(|r| self.single.contains(r.index()));
            in_order && (pc >= self.block_start || both_single)
        };
        computed
            .filter(|(.., operands)| operands.iter().filter_map(|o| o.register()).all(unchanged))
    }

    /// Whether extending the register's value by `ty` changes nothing.
    fn fits(&self, register: Register, ty: Type) -> bool {
        let own = self.definition(register).and_then(|definition| definition.ty);
        ty.bits() == 64
            || own.is_some_and(|own| match own.bits().cmp(&ty.bits()) {
                std::cmp::Ordering::Less => ty.is_signed() || !own.is_signed(),
                std::cmp::Ordering::Equal => ty.is_signed() == own.is_signed(),
                std::cmp::Ordering::Greater => false,
            })
    }

    /// The register that an operand copies, as far as its low `width` bits go.
    fn source(&self, operand: Operand, width: u32) -> Option<Operand> {
        let (function, ty, [source, ..]) = self.computation(operand)?;
        let from = match function {
            Function::Move => ty,
            Function::Convert(from) if !from.is_float() && !ty.is_float() => from,
            _ => return None,
        };
        let register = source.register()?;
        [from, ty].iter().all(|&ty| width <= ty.bits() || self.fits(register, ty)).then_some(source)
    }

    /// The comparison behind a test of a predicate against 0.
    fn comparison(&self, test: Test) -> Option<Test> {
        let (function, ty, [left, right, predicate]) = self.computation(test.left)?;
        let zero = Operand::Constant(0);
        let holds = match function {
            _ if test.right != zero || test.ty.is_float() => return None,
            Function::Compare(compare) => Test { compare, ty, left, right },
            Function::Select if (left, right) == (Operand::Constant(1), zero) => {
                Test { compare: Compare::Ne, ty: Type::U32, left: predicate, right }
            }
            _ => return None,
        };
        match test.compare {
            Compare::Ne => Some(holds),
            Compare::Eq => holds.negated(),
            _ => None,
        }
    }

    fn rewrite(&self, op: &mut Op) {
        // Each copy already names its own furthest source, so a few steps are enough.
        const STEPS: usize = 4;
        let widths = [0, 1, 2].map(|index| width(op, index));
        let mut widths = widths.into_iter().chain(std::iter::repeat(64));
        op.visit_operands(|operand| {
            let width = widths.next().unwrap_or(64);
            let sources = std::iter::successors(Some(*operand), |&copy| self.source(copy, width));
            *operand = sources.take(STEPS).last().unwrap_or(*operand);
        });
        if let Op::Branch { test: Some(test), .. } = op {
            let tests = std::iter::successors(Some(*test), |&test| self.comparison(test));
            *test = tests.take(STEPS).last().unwrap_or(*test);
        }
    }
}
