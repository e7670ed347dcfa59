//! Instructions as text, each in a spelling that decodes to that one instruction.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::program::{
    Access, Address, AtomicOp, Barrier, Body, Completion, Convergence, Copy, Function, Intrinsic,
    MbarrierUpdate, Memory, Op, Operand, Order, Program, Reduction, Register, Space, Special, Type,
    Vote, WarpOp,
};
use crate::syntax::cursor::{Cursor, Kind};
use crate::syntax::litmus::looks_like_register;
use crate::syntax::ptx::spelling::{self, Table};

fn word<T: PartialEq>(table: Table<T>, value: T) -> &'static str {
    spelling::name(table, value).unwrap_or("unknown")
}

pub fn type_name(ty: Type) -> &'static str {
    word(spelling::TYPES, ty)
}

/// Nothing for the type that a litmus test assumes.
fn suffix(ty: Type) -> String {
    if ty == Type::S64 { String::new() } else { format!(".{}", type_name(ty)) }
}

/// `x` or `x+8`, for an address within a variable.
fn symbolic(memory: &Memory, address: u64) -> Option<String> {
    let (id, offset) = memory.nearest(address)?;
    let variable = memory.variable(id);
    let own = memory.address(id).wrapping_add_signed(offset) == address;
    (own && (0..variable.bytes as i64).contains(&offset)).then(|| match offset {
        0 => variable.name.clone(),
        _ => format!("{}+{offset}", variable.name),
    })
}

/// A number, or an address with `prefix` before it.
pub fn constant(program: &Program, bits: u64, ty: Type, prefix: &str) -> String {
    if ty.is_float() {
        return match ty.to_float(bits) {
            value if value.is_finite() => ty.show(bits),
            value => format!("0d{:016X}", value.to_bits()),
        };
    }
    let name =
        symbolic(&program.memory, bits).filter(|name| prefix.is_empty() || !name.contains('+'));
    name.map_or_else(|| (bits as i64).to_string(), |name| format!("{prefix}{name}"))
}

fn line(mnemonic: impl Into<String>, operands: impl IntoIterator<Item = String>) -> String {
    format!("{} {}", mnemonic.into(), operands.into_iter().format(", ")).trim_end().into()
}

pub struct Printer<'p> {
    program: &'p Program,
    body: &'p Body,
    registers: Vec<String>,
}

impl<'p> Printer<'p> {
    pub fn new(program: &'p Program, body: &'p Body) -> Self {
        let usable = |name: &&String| {
            let token = Cursor::new(name).peek();
            token.kind == Kind::Word && token.text == *name && !spelling::is_special(name)
        };
        let mut taken = FxHashSet::default();
        let given = (0..body.registers.len()).map(|index| {
            body.register_names.get(index).filter(usable).filter(|&name| taken.insert(name.clone()))
        });
        let given = given.collect_vec();
        let mut fresh = (0..).map(|index| format!("r{index}")).filter(|name| !taken.contains(name));
        let spell = |name: Option<&String>| {
            let name = name.cloned().or_else(|| fresh.next()).unwrap_or_default();
            let is_location =
                program.memory.variables().iter().any(|variable| variable.name == name);
            if looks_like_register(&name) && !is_location { name } else { format!("%{name}") }
        };
        Printer { program, body, registers: given.into_iter().map(spell).collect() }
    }

    pub fn register(&self, register: Register) -> String {
        self.registers[register.index()].clone()
    }

    /// The labels and instructions of the body, as the column of thread `thread`.
    pub fn cells(&self, thread: usize) -> Vec<String> {
        let ops = self.body.code.iter().map(|instruction| &instruction.op).collect_vec();
        let target =
            |op: &&Op| if let Op::Branch { target, .. } = op { Some(*target) } else { None };
        let targets = ops.iter().filter_map(target).sorted().dedup().collect_vec();
        let label = |target| format!("LC{thread}{}", targets.partition_point(|&t| t < target));
        let continues = |before: &&Op, op: &&Op| match before {
            Op::MbarrierUpdate { update: MbarrierUpdate::Raise, .. } => true,
            _ => op.access().is_some_and(|(_, access)| access.continues_vector),
        };
        let mut cells = Vec::new();
        let mut pc = 0;
        for group in ops.chunk_by(continues).chain([&[][..]]) {
            cells.extend(targets.binary_search(&pc).ok().map(|_| label(pc) + ":"));
            cells.extend((!group.is_empty()).then(|| self.instruction(group, &label)));
            pc += group.len() as u32;
        }
        cells
    }

    fn value(&self, operand: Operand, ty: Type) -> String {
        match operand {
            Operand::Register(register) => self.register(register),
            Operand::Constant(bits) => constant(self.program, bits, ty, ""),
        }
    }

    fn integer(&self, operand: Operand) -> String {
        self.value(operand, Type::S64)
    }

    fn target(&self, register: Option<Register>) -> String {
        register.map_or("_".into(), |register| self.register(register))
    }

    fn address(&self, address: Address) -> String {
        match address {
            Address { base: Operand::Constant(_), .. } => {
                format!("[{}]", self.integer(Operand::Constant(address.value(&[]))))
            }
            Address { base, offset: 0 } => format!("[{}]", self.integer(base)),
            Address { base, offset } => format!("[{}+{offset}]", self.integer(base)),
        }
    }

    /// One instruction of the text, which stands for all of `group`.
    pub fn instruction(&self, group: &[&Op], label: &dyn Fn(u32) -> String) -> String {
        let bulk = |bulk| if bulk { "cp.async.bulk" } else { "cp.async" };
        match *group[0] {
            Op::Compute { destination, function, ty, operands } => {
                self.compute(destination, function, ty, operands)
            }
            Op::Special { destination, special: which } => {
                line("mov", [self.register(destination), special(which)])
            }
            Op::Branch { test: None, target } => line("goto", [label(target)]),
            Op::Branch { test: Some(test), target } => line(
                format!("b{}{}", word(spelling::COMPARES, test.compare), suffix(test.ty)),
                [self.value(test.left, test.ty), self.value(test.right, test.ty), label(target)],
            ),
            Op::Load { address, access, .. }
            | Op::Store { address, access, .. }
            | Op::Atomic { address, access, .. } => self.access(group, address, access),
            Op::Fence { order, scope } => format!("fence.{}.{}", order.name(), scope.name()),
            Op::ProxyFence { proxy, space } => {
                let space = space.map(|space| format!(".{}", word(spelling::SPACES, space)));
                format!(
                    "fence.proxy.{}{}",
                    word(spelling::PROXIES, proxy),
                    space.unwrap_or_default()
                )
            }
            Op::MbarrierInitFence => "fence.mbarrier_init.release.cluster".into(),
            Op::Barrier(barrier) => self.barrier(barrier),
            Op::LabelledBarrier { label, id, quorum, acquires } => line(
                if acquires { "bar.cta.sync" } else { "bar.cta.arrive" },
                [Some(Operand::Constant(label)), id, quorum]
                    .into_iter()
                    .flatten()
                    .map(|o| self.integer(o)),
            ),
            Op::ClusterArrive { releases: true } => "barrier.cluster.arrive".into(),
            Op::ClusterArrive { releases: false } => "barrier.cluster.arrive.relaxed".into(),
            Op::ClusterWait => "barrier.cluster.wait".into(),
            Op::Warp { op, mask, operands, destination, predicate } => {
                let (mnemonic, count) = warp(op);
                let results = [Some(self.target(destination)), predicate.map(|p| self.register(p))];
                let results = (count > 0).then(|| results.iter().flatten().join("|"));
                let operands = operands[..count].iter().chain([&mask]).map(|&o| self.integer(o));
                line(mnemonic, results.into_iter().chain(operands))
            }
            Op::MbarrierInit { address, count } => {
                line("mbarrier.init", [self.address(address), self.integer(count)])
            }
            Op::MbarrierUpdate { destination, address, update, operands, access } => {
                let place = self.address(address);
                let (name, amount) = match (update, operands) {
                    (MbarrierUpdate::Raise, _) => return line("cp.async.mbarrier.arrive", [place]),
                    (MbarrierUpdate::Invalidate, _) => return line("mbarrier.inval", [place]),
                    (MbarrierUpdate::Complete, [_, bytes]) => ("complete_tx", bytes),
                    (MbarrierUpdate::Arrive, [Operand::UNUSED, bytes]) => ("expect_tx", bytes),
                    (MbarrierUpdate::Arrive, [count, Operand::UNUSED]) => ("arrive", count),
                    (MbarrierUpdate::Arrive, [_, bytes]) => ("arrive.expect_tx", bytes),
                    (_, [count, Operand::UNUSED]) => ("arrive_drop", count),
                    (_, [_, bytes]) => ("arrive_drop.expect_tx", bytes),
                };
                let result = name.starts_with("arrive").then(|| self.target(destination));
                let mnemonic = format!("mbarrier.{name}.{}", ordering(access));
                line(mnemonic, result.into_iter().chain([place, self.integer(amount)]))
            }
            Op::MbarrierWait { destination, address, phase, access } => line(
                format!("mbarrier.try_wait.parity.{}", ordering(access)),
                [self.register(destination), self.address(address), self.integer(phase)],
            ),
            Op::Copy(copy) => self.copy(copy),
            Op::CopyArrive { address } => {
                line("cp.async.mbarrier.arrive.noinc", [self.address(address)])
            }
            Op::CommitGroup { bulk: is_bulk } => format!("{}.commit_group", bulk(is_bulk)),
            Op::WaitGroup { bulk: is_bulk, pending, sources_only } => {
                let read = if sources_only { ".read" } else { "" };
                format!("{}.wait_group{read} {pending}", bulk(is_bulk))
            }
            Op::Assert { condition, ref message } => {
                let escaped =
                    message.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                line("assert", [self.integer(condition), format!("\"{escaped}\"")])
            }
            Op::Sleep { nanoseconds } => line("nanosleep.u32", [self.integer(nanoseconds)]),
            Op::Exit => "exit".into(),
            Op::ActiveMask { destination } => {
                format!("activemask.b32 {}", self.register(destination))
            }
            Op::Unsupported(ref name) => name.clone(),
        }
    }

    fn compute(
        &self,
        result: Register,
        function: Function,
        ty: Type,
        operands: [Operand; 3],
    ) -> String {
        let name = type_name(ty);
        let mut read_as = [ty; 3];
        let mut table = None;
        let (mnemonic, count) = match function {
            Function::Move if ty == Type::S64 && !self.names_location(operands[0]) => {
                ("ld".into(), 1)
            }
            Function::Move => (format!("mov{}", suffix(ty)), 1),
            Function::Compare(compare) => {
                let unordered =
                    if ty.is_float() && compare == crate::program::Compare::Ne { "u" } else { "" };
                (format!("setp.{}{unordered}{}", word(spelling::COMPARES, compare), suffix(ty)), 2)
            }
            Function::Convert(from) => {
                read_as[0] = from;
                (format!("cvt.{name}.{}", type_name(from)), 1)
            }
            Function::Intrinsic(Intrinsic::MulHigh) => (format!("mul.hi.{name}"), 2),
            Function::Intrinsic(Intrinsic::MulWide) => (format!("mul.wide.{name}"), 2),
            Function::Intrinsic(Intrinsic::Logic(bits)) => {
                table = Some(bits.to_string());
                (format!("lop3.{name}"), 3)
            }
            Function::Intrinsic(Intrinsic::Round(rounding)) => {
                (format!("cvt.{}.{name}.{name}", word(spelling::INTEGER_ROUNDINGS, rounding)), 1)
            }
            Function::Intrinsic(Intrinsic::Narrow(rounding)) => {
                read_as[0] = Type::F64;
                (format!("cvt.{}.{name}.f64", word(spelling::ROUNDINGS, rounding)), 1)
            }
            Function::Intrinsic(Intrinsic::RankOf) => (format!("getctarank.{name}"), 1),
            Function::Intrinsic(Intrinsic::InSpace(Space::Shared)) => {
                ("isspacep.shared::cluster".into(), 1)
            }
            Function::Intrinsic(Intrinsic::InSpace(space)) => {
                (format!("isspacep.{}", word(spelling::SPACES, space)), 1)
            }
            _ => {
                let found = spelling::FUNCTIONS.iter().find(|entry| entry.1.0 == function);
                let (opcode, count) = found.map_or(("unknown", 3), |entry| (entry.0, entry.1.1));
                if function == Function::Select {
                    read_as[2] = Type::U32;
                }
                (format!("{opcode}{}", suffix(ty)), count)
            }
        };
        let operands =
            operands.into_iter().zip(read_as).take(count).map(|(o, ty)| self.value(o, ty));
        line(mnemonic, [self.register(result)].into_iter().chain(operands).chain(table))
    }

    fn names_location(&self, operand: Operand) -> bool {
        matches!(operand, Operand::Constant(bits) if symbolic(&self.program.memory, bits).is_some())
    }

    fn access(&self, group: &[&Op], address: Address, access: Access) -> String {
        let lanes = |each: &dyn Fn(&Op) -> String| match group {
            [only] => each(only),
            _ => format!("{{{}}}", group.iter().map(|op| each(op)).format(", ")),
        };
        let results = lanes(&|op| self.target(op.outputs().next()));
        let values = lanes(&|op| match *op {
            Op::Store { value, .. } | Op::Atomic { operands: [value, _], .. } => {
                self.value(value, access.ty)
            }
            _ => String::new(),
        });
        let memory = &self.program.memory;
        let named =
            address.base.register().is_none().then(|| memory.nearest(address.value(&[]))).flatten();
        let plain = access.ty == Type::S64
            && named.is_none_or(|(id, _)| memory.variable(id).element == Type::S64);
        let mut place = self.address(address);
        if plain && self.names_location(address.base) && !place.contains('+') {
            place = place.trim_matches(['[', ']']).into();
        }
        let (opcodes, detail, operands) = match *group[0] {
            Op::Atomic { destination, op, operands: [_, swapped], .. } => {
                let name = spelling::name(spelling::ATOMIC_OPS, op);
                let name = name.unwrap_or_else(|| word(spelling::LITMUS_ATOMIC_OPS, op));
                let returns = destination.is_some() || !matches!(op, AtomicOp::Apply(_));
                let swapped =
                    (op == AtomicOp::CompareAndSwap).then(|| self.value(swapped, access.ty));
                let operands = returns.then_some(results).into_iter().chain([place, values]);
                let opcodes = if returns { spelling::ATOMS } else { spelling::REDS };
                (opcodes, Some(name), operands.chain(swapped).collect())
            }
            Op::Load { .. } => (spelling::LOADS, None, vec![results, place]),
            _ => (spelling::STORES, None, vec![place, values]),
        };
        let parts = [
            Some(word(opcodes, access.proxy).to_owned()),
            Some(ordering(access)),
            detail.map(Into::into),
            access.non_coherent.then(|| "nc".into()),
            (access.bypasses_l1 && detail.is_none()).then(|| "cg".into()),
            (group.len() > 1).then(|| format!("v{}", group.len())),
            (!plain).then(|| type_name(access.ty).into()),
        ];
        line(parts.iter().flatten().join("."), operands)
    }

    fn barrier(&self, barrier: Barrier) -> String {
        let action = match barrier.reduce {
            Some((Reduction::Count, ..)) => "red.popc.u32".into(),
            Some((reduction, ..)) => format!("red.{}.pred", word(spelling::REDUCTIONS, reduction)),
            None => String::from(if barrier.waits { "sync" } else { "arrive" }),
        };
        let mnemonic = match barrier.convergence {
            Convergence::None => format!("barrier.{action}"),
            Convergence::Warp => format!("bar.{action}"),
            Convergence::Block => format!("bar.{action}.converged"),
        };
        let (result, predicate) = barrier.reduce.map(|(_, d, p)| (Operand::Register(d), p)).unzip();
        let operands = [result, Some(barrier.id), barrier.count, predicate];
        line(mnemonic, operands.into_iter().flatten().map(|operand| self.integer(operand)))
    }

    fn copy(&self, copy: Copy) -> String {
        let (mnemonic, last) = match copy.completion {
            Completion::Group => (
                "cp.async",
                (copy.source_bytes != copy.bytes).then(|| self.integer(copy.source_bytes)),
            ),
            Completion::BulkGroup => ("cp.async.bulk.bulk_group", None),
            Completion::Mbarrier(address) => {
                ("cp.async.bulk.mbarrier::complete_tx::bytes", Some(self.address(address)))
            }
        };
        let operands =
            [self.address(copy.destination), self.address(copy.source), self.integer(copy.bytes)];
        line(mnemonic, operands.into_iter().chain(last))
    }
}

fn ordering(access: Access) -> String {
    match access.order {
        Order::Weak | Order::Volatile => access.order.name().into(),
        order => format!("{}.{}", order.name(), access.scope.name()),
    }
}

fn special(special: Special) -> String {
    let axes = spelling::SPECIALS_BY_AXIS.iter().cartesian_product(spelling::AXES);
    let mut matching = axes.filter(|(stem, axis)| stem.1(axis.1) == special);
    let with_axis = matching.next().map(|(stem, axis)| format!("{}.{}", stem.0, axis.0));
    with_axis.unwrap_or_else(|| word(spelling::SPECIALS, special).into())
}

/// The mnemonic, and the number of operands between the result and the mask.
fn warp(op: WarpOp) -> (String, usize) {
    match op {
        WarpOp::Sync => ("bar.warp.sync".into(), 0),
        WarpOp::Shuffle(mode) => (format!("shfl.sync.{}.b32", word(spelling::SHUFFLES, mode)), 3),
        WarpOp::Vote(Vote::Ballot) => ("vote.sync.ballot.b32".into(), 1),
        WarpOp::Vote(vote) => (format!("vote.sync.{}.pred", word(spelling::VOTES, vote)), 1),
        WarpOp::MatchAny(ty) => (format!("match.any.sync.{}", type_name(ty)), 1),
        WarpOp::MatchAll(ty) => (format!("match.all.sync.{}", type_name(ty)), 1),
        WarpOp::Reduce(function, ty) => {
            let name = word(spelling::ATOMIC_OPS, AtomicOp::Apply(function));
            (format!("redux.sync.{name}.{}", type_name(ty)), 1)
        }
    }
}
