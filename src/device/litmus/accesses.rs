//! Memory accesses, fences and asynchronous copies as PTX.

use itertools::Itertools;

use super::arithmetic::{carrier, opcode, spelling};
use super::layout::cannot_run;
use super::lower::{Lowering, name};
use crate::device::ptx::emit;
use crate::program::{
    Access, Address, AtomicOp, Completion, Copy, Error, Function, Memory, Op, Operand, Order,
    Proxy, Register, Scope, Space, Type,
};

fn vector(registers: &[String]) -> String {
    match registers {
        [scalar] => scalar.clone(),
        _ => format!("{{{}}}", registers.join(", ")),
    }
}

impl<'a> Lowering<'a> {
    /// The instruction being lowered and the rest of its vector, which is one access on the card.
    fn elements(&self) -> Vec<&'a Op> {
        let code = &self.program.body_of(self.threads[0]).code[self.pc..];
        let continues = |op: &&Op| matches!(op, Op::Load { access, .. } | Op::Store { access, .. } if access.continues_vector);
        let rest = code[1..].iter().map(|instruction| &instruction.op).take_while(continues);
        std::iter::once(&code[0].op).chain(rest).collect()
    }

    pub fn memory_or_synchronisation(&mut self, op: &Op) -> Result<(), Error> {
        match *op {
            Op::Load { access, .. } | Op::Store { access, .. } if access.continues_vector => {}
            Op::Load { address, access, .. } => {
                let (elements, bits) = (self.elements(), access.ty.bits().max(32));
                let (qualifiers, address) = self.plain(address, access, Order::Acquire)?;
                let loaded = elements.iter().map(|_| self.kept(bits)).collect_vec();
                emit!(self.text, "ld{qualifiers} {}, [{address}];", vector(&loaded));
                for (destination, loaded) in
                    elements.iter().flat_map(|op| op.outputs()).zip(&loaded)
                {
                    self.assign(destination, loaded, access.ty);
                }
            }
            Op::Store { address, access, .. } => {
                let (qualifiers, address) = self.plain(address, access, Order::Release)?;
                let values = self.elements().into_iter().filter_map(|op| match *op {
                    Op::Store { value, .. } => Some(self.narrow(value, access.ty.bits().max(32))),
                    _ => None,
                });
                let values = vector(&values.collect_vec());
                emit!(self.text, "st{qualifiers} [{address}], {values};");
            }
            Op::Atomic { destination, address, op, operands, access } => {
                self.atomic(destination, address, (op, operands), access)?;
            }
            Op::Fence { order, scope } => {
                if matches!(order, Order::Acquire | Order::Release) {
                    self.needs(90, "a one-sided fence")?;
                }
                emit!(self.text, "fence{};", self.ordering(order, scope)?);
            }
            Op::ProxyFence { proxy: Proxy::Async, space } => {
                self.needs(90, "the async proxy")?;
                let space = space.map(|space| match space {
                    Space::Shared => ".shared::cluster",
                    _ => ".global",
                });
                emit!(self.text, "fence.proxy.async{};", space.unwrap_or_default());
            }
            Op::ProxyFence { proxy, .. } => {
                let kind = if proxy == Proxy::Generic { "alias" } else { proxy.name() };
                return Err(cannot_run(format!("`fence.proxy.{kind}`")));
            }
            Op::Copy(copy) => self.copy(copy)?,
            Op::CommitGroup { bulk } => emit!(self.text, "{}.commit_group;", self.copier(bulk)?),
            Op::WaitGroup { bulk, pending, sources_only } => {
                let read = if sources_only { ".read" } else { "" };
                emit!(self.text, "{}.wait_group{read} {pending};", self.copier(bulk)?);
            }
            _ => self.synchronisation(op)?,
        }
        Ok(())
    }

    pub fn ordering(&self, order: Order, scope: Scope) -> Result<String, Error> {
        if scope == Scope::Cluster {
            self.needs(90, "cluster scope")?;
        }
        let order =
            if matches!(order, Order::Weak | Order::Volatile) { Order::Relaxed } else { order };
        Ok(format!(".{}.{}", order.name(), scope.name()))
    }

    fn locate(&mut self, address: Address, access: Access) -> Result<(String, String), Error> {
        if access.proxy != Proxy::Generic {
            return Err(cannot_run(format!("an access through the {} proxy", access.proxy.name())));
        }
        let bytes = u64::from(access.ty.bytes()) * self.elements().len() as u64;
        if bytes > 16 || self.elements().len() > 4 {
            return Err(cannot_run("a vector of over 4 elements or 16 bytes"));
        }
        let (space, address) = self.translate(address, bytes);
        Ok((if space.is_empty() { String::new() } else { format!(".{space}") }, address))
    }

    /// The qualifiers and address of a load or a store, which may be as strong as `strongest`.
    fn plain(
        &mut self,
        address: Address,
        access: Access,
        strongest: Order,
    ) -> Result<(String, String), Error> {
        let (space, address) = self.locate(address, access)?;
        let qualifiers = match access.order {
            _ if space == ".local" => space,
            Order::Weak => {
                self.disguise(&address);
                let global = space == ".global";
                match (access.non_coherent && global, access.bypasses_l1 && global) {
                    (true, _) => space + ".nc",
                    (_, true) => space + ".cg",
                    _ => space,
                }
            }
            Order::Volatile => format!(".volatile{space}"),
            order if order == Order::Relaxed || order == strongest => {
                self.ordering(order, access.scope)? + &space
            }
            order => return Err(cannot_run(format!("this access with `.{}`", order.name()))),
        };
        let length = match self.elements().len() {
            1 => String::new(),
            length => format!(".v{length}"),
        };
        Ok((format!("{qualifiers}{length}.{}", carrier(access.ty)), address))
    }

    fn atomic(
        &mut self,
        destination: Option<Register>,
        address: Address,
        (op, [b, c]): (AtomicOp, [Operand; 2]),
        access: Access,
    ) -> Result<(), Error> {
        let (ty, bits) = (access.ty, access.ty.bits());
        if bits < 32 {
            return Err(cannot_run(format!("an atomic of {bits} bits")));
        }
        let mut operands = self.narrow(b, bits);
        let sum = if ty.is_float() { spelling(ty) } else { format!("u{bits}") };
        let operation = match op {
            AtomicOp::Exchange => format!("exch.b{bits}"),
            AtomicOp::CompareAndSwap => {
                operands = format!("{operands}, {}", self.narrow(c, bits));
                format!("cas.b{bits}")
            }
            AtomicOp::Increment if ty == Type::U32 => "inc.u32".into(),
            AtomicOp::Decrement if ty == Type::U32 => "dec.u32".into(),
            AtomicOp::Apply(Function::Add) => format!("add.{sum}"),
            AtomicOp::Apply(Function::Sub) => {
                emit!(self.text, "neg.{} {operands}, {operands};", sum.replace('u', "s"));
                format!("add.{sum}")
            }
            AtomicOp::Apply(function) if !ty.is_float() => match (function, opcode(function)) {
                (_, Some((name, true))) => format!("{name}.b{bits}"),
                (Function::Min | Function::Max, Some((name, _))) => {
                    format!("{name}.{}", spelling(ty))
                }
                _ => return Err(cannot_run(format!("an atomic {function:?}, which PTX lacks,"))),
            },
            _ => {
                return Err(cannot_run(format!(
                    "this atomic on {}, which PTX lacks,",
                    spelling(ty)
                )));
            }
        };
        let (space, address) = self.locate(address, access)?;
        let qualifiers =
            format!("{}{space}.{operation}", self.ordering(access.order, access.scope)?);
        let reduces = !matches!(op, AtomicOp::Exchange | AtomicOp::CompareAndSwap);
        if destination.is_none() && reduces && !access.order.acquires() {
            emit!(self.text, "red{qualifiers} [{address}], {operands};");
            return Ok(());
        }
        let old = self.kept(bits);
        emit!(self.text, "atom{qualifiers} {old}, [{address}], {operands};");
        if let Some(destination) = destination {
            self.assign(destination, &old, ty);
        }
        Ok(())
    }

    fn copier(&self, bulk: bool) -> Result<&'static str, Error> {
        let (architecture, name) = if bulk { (90, "cp.async.bulk") } else { (80, "cp.async") };
        self.needs(architecture, &format!("`{name}`")).map(|()| name)
    }

    fn copy(&mut self, copy: Copy) -> Result<(), Error> {
        let Copy { destination, source, completion, .. } = copy;
        let name = self.copier(completion != Completion::Group)?;
        let bytes = match copy.bytes {
            Operand::Constant(bytes) => bytes,
            Operand::Register(_) => return Err(cannot_run("a copy of a computed size")),
        };
        let (to, from) = match completion {
            Completion::Group => ("shared", "global"),
            Completion::BulkGroup => ("global", "shared"),
            Completion::Mbarrier(_) => ("shared::cluster", source_space(source)),
        };
        let destination = self.translate_to(to, destination, bytes);
        let source = self.translate_to(from, source, bytes);
        let operands = format!("[{destination}], [{source}], {bytes}");
        match completion {
            Completion::Group => {
                let filled = self.narrow(copy.source_bytes, 32);
                emit!(self.text, "{name}.ca.shared.global {operands}, {filled};");
            }
            Completion::BulkGroup => {
                emit!(self.text, "{name}.global.shared::cta.bulk_group {operands};")
            }
            Completion::Mbarrier(address) => {
                let mbarrier = self.translate_to("shared::cluster", address, 8);
                let from = if from == "shared" { "shared::cta" } else { from };
                let completion = "mbarrier::complete_tx::bytes";
                emit!(self.text, "{name}.{to}.{from}.{completion} {operands}, [{mbarrier}];");
            }
        }
        Ok(())
    }

    /// Sets a register of the body to 1 or 0, as `%p` is.
    pub fn assign_predicate(&mut self, destination: Register) {
        emit!(self.text, "selp.b64 {}, 1, 0, %p;", name(destination));
    }
}

/// Where a bulk copy's source lies. A computed address is taken to be global, and is checked.
fn source_space(source: Address) -> &'static str {
    let shared =
        source.base.register().is_none() && Memory::space_of(source.value(&[])) == Space::Shared;
    if shared { "shared" } else { "global" }
}
