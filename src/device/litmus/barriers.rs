//! Barriers, mbarriers and warp-wide instructions as PTX. They are the card's own, not emulated.

use itertools::Itertools;

use super::arithmetic::{opcode, spelling};
use super::layout::cannot_run;
use super::lower::{Lowering, name, value};
use crate::device::ptx::emit;
use crate::program::{
    Access, Address, Barrier, Error, MbarrierUpdate, Op, Operand, Order, Reduction, Register,
    Scope, ThreadId, Type, Vote, WARP_SIZE, WarpOp,
};

const BARRIERS: usize = 16;

impl Lowering<'_> {
    pub fn synchronisation(&mut self, op: &Op) -> Result<(), Error> {
        match *op {
            Op::Barrier(barrier) => self.barrier(barrier),
            Op::LabelledBarrier {
                label,
                id: id @ (None | Some(Operand::Constant(_))),
                quorum: None,
                ..
            } => self.labelled_barrier((label, id))?,
            Op::LabelledBarrier { .. } => {
                return Err(cannot_run("`bar.cta` with a quorum or a computed number"));
            }
            Op::ClusterArrive { releases } => {
                self.needs(90, "a cluster barrier")?;
                emit!(
                    self.text,
                    "barrier.cluster.arrive{};",
                    if releases { "" } else { ".relaxed" }
                );
            }
            Op::ClusterWait => self.text += "barrier.cluster.wait;\n",
            Op::Warp { op, mask, operands, destination, predicate } => {
                let result = self.warp(op, mask, operands)?;
                if let Some(destination) = destination {
                    emit!(self.text, "mov.b64 {}, {result};", name(destination));
                }
                predicate.into_iter().for_each(|predicate| self.assign_predicate(predicate));
            }
            Op::MbarrierInitFence => {
                self.needs(90, "`fence.mbarrier_init`")?;
                self.text += "fence.mbarrier_init.release.cluster;\n";
            }
            Op::MbarrierInit { address, count } => {
                self.needs(80, "an mbarrier")?;
                let (address, count) =
                    (self.translate_to("shared", address, 8), self.narrow(count, 32));
                emit!(self.text, "mbarrier.init.shared.b64 [{address}], {count};");
            }
            Op::MbarrierUpdate { destination, address, update, operands, access } => {
                self.update_mbarrier(destination, address, (update, operands), access)?
            }
            Op::MbarrierWait { destination, address, phase, access } => {
                let wait = self.mbarrier_ordering(access, Order::Acquire)?;
                let (address, parity) =
                    (self.translate_to("shared", address, 8), self.narrow(phase, 32));
                // The model's token is a parity. The card's is opaque, and never as small as one.
                emit!(
                    self.text,
                    "mov.b64 %a, {}; setp.le.u64 %q, %a, 1;
                    @%q mbarrier.test_wait.parity{wait}.shared.b64 %p, [{address}], {parity};
                    @!%q mbarrier.test_wait{wait}.shared.b64 %p, [{address}], %a;",
                    value(phase)
                );
                self.assign_predicate(destination);
            }
            Op::CopyArrive { address } => {
                let address = self.translate_to("shared", address, 8);
                // `Raise` before it is the first half of the form without `.noinc`.
                let before = self.program.body_of(self.threads[0]).code[..self.pc].last();
                let raised = before.is_some_and(|before| {
                    matches!(before.op, Op::MbarrierUpdate { update: MbarrierUpdate::Raise, .. })
                });
                let noinc = if raised { "" } else { ".noinc" };
                emit!(self.text, "cp.async.mbarrier.arrive{noinc}.shared.b64 [{address}];");
            }
            _ => return Err(cannot_run("this instruction")),
        }
        Ok(())
    }

    /// Never `.aligned`: the lanes of a warp may run different bodies.
    fn barrier(&mut self, Barrier { id, count, waits, reduce, .. }: Barrier) {
        let operands = [Some(id), count].into_iter().flatten();
        let operands = operands.map(|operand| self.narrow(operand, 32)).join(", ");
        let Some((reduction, destination, holds)) = reduce else {
            return emit!(
                self.text,
                "barrier.{} {operands};",
                if waits { "sync" } else { "arrive" }
            );
        };
        let holds = self.narrow(holds, 32);
        emit!(self.text, "setp.ne.u32 %p, {holds}, 0;");
        if reduction == Reduction::Count {
            emit!(self.text, "barrier.red.popc.u32 %i, {operands}, %p;");
            return self.assign(destination, "%i", Type::U32);
        }
        let operation = if reduction == Reduction::All { "and" } else { "or" };
        emit!(self.text, "barrier.red.{operation}.pred %p, {operands}, %p;");
        self.assign_predicate(destination);
    }

    /// Each label gets a barrier of its own, counting the warps whose text has it.
    fn labelled_barrier(&mut self, key: (u64, Option<Operand>)) -> Result<(), Error> {
        let program = self.program;
        let keys = |thread: ThreadId| {
            program.body_of(thread).code.iter().filter_map(|instruction| match instruction.op {
                Op::LabelledBarrier { label, id, .. } => Some((label, id)),
                _ => None,
            })
        };
        let cta = program.thread(self.threads[0]).placement.cta;
        let peers = program.thread_ids().filter(|&id| program.thread(id).placement.cta == cta);
        let peers = peers.collect_vec();
        let number =
            peers.iter().flat_map(|&id| keys(id)).unique().take(BARRIERS).position(|k| k == key);
        let mut code = peers.iter().flat_map(|&id| &program.body_of(id).code);
        let simple = peers.iter().map(|&id| program.thread(id).placement.warp).all_unique()
            && peers.iter().all(|&id| keys(id).all_unique())
            && !code.any(|instruction| matches!(instruction.op, Op::Barrier(_)));
        let number = number.filter(|_| simple).ok_or_else(|| {
            cannot_run("a `bar.cta` label that no hardware barrier can stand for")
        })?;
        let warps = peers.iter().filter(|&&id| keys(id).contains(&key)).count();
        emit!(self.text, "barrier.sync {number}, {};", warps * WARP_SIZE);
        Ok(())
    }

    /// Gives the register with the result, and leaves the predicate in `%p`.
    fn warp(
        &mut self,
        op: WarpOp,
        mask: Operand,
        [a, b, c]: [Operand; 3],
    ) -> Result<String, Error> {
        let (mask, low, result) = (self.narrow(mask, 32), self.narrow(a, 32), self.temporary(64));
        let code = match op {
            WarpOp::Sync => format!("bar.warp.sync {mask}; mov.u32 %i, 0;"),
            WarpOp::Shuffle(shuffle) => {
                let mode = ["up", "down", "bfly", "idx"][shuffle as usize];
                let rest = format!("{}, {}, {mask}", self.narrow(b, 32), self.narrow(c, 32));
                emit!(
                    self.text,
                    "mov.b64 %a, {}; mov.b64 {{%i, %j}}, %a;
                    shfl.sync.{mode}.b32 %i|%p, %i, {rest}; shfl.sync.{mode}.b32 %j, %j, {rest};
                    mov.b64 {result}, {{%i, %j}};",
                    value(a)
                );
                return Ok(result);
            }
            WarpOp::Vote(Vote::Ballot) => {
                format!("setp.ne.u32 %p, {low}, 0; vote.sync.ballot.b32 %i, %p, {mask};")
            }
            WarpOp::Vote(vote) => format!(
                "setp.ne.u32 %p, {low}, 0; vote.sync.{}.pred %p, %p, {mask}; selp.u32 %i, 1, 0, %p;",
                ["all", "any", "uni"][vote as usize]
            ),
            WarpOp::MatchAny(ty) | WarpOp::MatchAll(ty) => {
                let bits = ty.bits().max(32);
                let mode = if op == WarpOp::MatchAny(ty) { "any" } else { "all" };
                let a = self.narrow(a, bits);
                format!("match.{mode}.sync.b{bits} %i, {a}, {mask}; setp.ne.u32 %p, %i, 0;")
            }
            WarpOp::Reduce(function, ty) => {
                self.needs(80, "`redux.sync`")?;
                let (name, on_bits) =
                    opcode(function).ok_or_else(|| cannot_run("this reduction"))?;
                let worked = if on_bits { "b32".into() } else { spelling(ty) };
                let sign = if ty.is_signed() { 's' } else { 'u' };
                emit!(
                    self.text,
                    "redux.sync.{name}.{worked} %i, {low}, {mask}; cvt.s64.{sign}32 {result}, %i;"
                );
                return Ok(result);
            }
        };
        emit!(self.text, "{code} cvt.u64.u32 {result}, %i;");
        Ok(result)
    }

    /// Nothing for the default ordering, which is all that sm_80 has.
    fn mbarrier_ordering(&self, access: Access, default: Order) -> Result<String, Error> {
        if (access.order, access.scope) == (default, Scope::Cta) {
            return self.needs(80, "an mbarrier").map(|()| String::new());
        }
        self.needs(90, "an mbarrier with an order or a scope")?;
        self.ordering(access.order, access.scope)
    }

    fn update_mbarrier(
        &mut self,
        destination: Option<Register>,
        address: Address,
        (update, [arrivals, bytes]): (MbarrierUpdate, [Operand; 2]),
        access: Access,
    ) -> Result<(), Error> {
        if update == MbarrierUpdate::Raise {
            return Ok(());
        }
        let own = destination.is_some() || update == MbarrierUpdate::Invalidate;
        let remote = !own && self.is_clustered();
        let space = if remote { "shared::cluster" } else { "shared" };
        let address = self.translate_to(space, address, 8);
        let zero = Operand::Constant(0);
        if update == MbarrierUpdate::Invalidate {
            emit!(self.text, "mbarrier.inval.shared.b64 [{address}];");
            return Ok(());
        }
        if bytes != zero {
            self.needs(90, "a transaction count")?;
            let verb = if update == MbarrierUpdate::Complete { "complete" } else { "expect" };
            let (relaxed, bytes) =
                (self.ordering(Order::Relaxed, access.scope)?, self.narrow(bytes, 32));
            emit!(self.text, "mbarrier.{verb}_tx{relaxed}.{space}.b64 [{address}], {bytes};");
        }
        if update != MbarrierUpdate::Complete && arrivals != zero {
            let verb = if update == MbarrierUpdate::Arrive { "arrive" } else { "arrive_drop" };
            let ordering = self.mbarrier_ordering(access, Order::Release)?;
            let token = destination.map_or_else(|| if remote { "_" } else { "%a" }.into(), name);
            let count = match arrivals {
                Operand::Constant(1) => String::new(),
                _ => format!(", {}", self.narrow(arrivals, 32)),
            };
            emit!(self.text, "mbarrier.{verb}{ordering}.{space}.b64 {token}, [{address}]{count};");
        }
        Ok(())
    }
}
