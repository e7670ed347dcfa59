//! Fences, barriers and warp-wide instructions (ISA 9.7.13).

use super::decoder::{Decoder, ONE, ZERO};
use super::spelling::{ATOMIC_OPS, ORDERS, PROXIES, REDUCTIONS, SHUFFLES, SPACES, VOTES};
use crate::program::{
    AtomicOp, Barrier, Compare, Convergence, Error, Function, Intrinsic, Op, Operand, Order, Scope,
    Special, Type, Vote, WARP_SIZE, WarpOp,
};

impl Decoder<'_, '_> {
    pub fn fence(&mut self, membar: bool) -> Result<(), Error> {
        let restricted = |text: &str| {
            let prefixes = ["sync_restrict::", "tensormap::", "async::"];
            prefixes.iter().any(|prefix| text.starts_with(prefix)).then_some(())
        };
        if self.take(restricted).is_some() {
            return self.unsupported();
        }
        self.arity(0..=0)?;
        let op = if self.has("proxy") {
            if self.in_litmus() && self.has("generic") {
                return Ok(());
            }
            let proxy = self.choose(PROXIES, "a proxy, such as `.async` or `.alias`")?;
            Op::ProxyFence { proxy, space: self.pick(SPACES) }
        } else if self.has("mbarrier_init") {
            self.require("release")?;
            self.require("cluster")?;
            Op::MbarrierInitFence
        } else if membar {
            let levels = &[("cta", Scope::Cta), ("gl", Scope::Gpu), ("sys", Scope::Sys)];
            Op::Fence { order: Order::Sc, scope: self.choose(levels, "`.cta`, `.gl` or `.sys`")? }
        } else {
            let order = self.pick(ORDERS).unwrap_or(Order::AcqRel);
            if !order.acquires() && !order.releases() {
                return Err(self.error("has an order that no fence can have"));
            }
            Op::Fence { order, scope: self.scope()? }
        };
        self.emit(op);
        Ok(())
    }

    pub fn barrier(&mut self, short: bool) -> Result<(), Error> {
        if short && self.has("warp") {
            self.require("sync")?;
            self.arity(1..=1)?;
            return self.warp_op(WarpOp::Sync, [ZERO; 3], None);
        } else if !short && self.has("cluster") {
            return self.cluster_barrier();
        }
        let labelled = self.has("cta") && short && self.in_litmus();
        let reduces = self.has("red");
        let waits = reduces
            || self.choose(&[("sync", true), ("arrive", false)], "`.sync`, `.arrive` or `.red`")?;
        if labelled && !reduces {
            return self.labelled_barrier(waits);
        }
        let convergence = if self.in_litmus() && self.has("converged") {
            Convergence::Block
        } else if self.has("aligned") || short {
            Convergence::Warp
        } else {
            Convergence::None
        };
        let mut reduce = None;
        if reduces {
            let reduction = self.choose(REDUCTIONS, "`.popc`, `.and` or `.or`")?;
            self.has_any(&["u32", "pred"]);
            self.arity(3..=4)?;
            let last = self.arguments.len() - 1;
            let predicate = self.value(last, Type::U32)?;
            reduce = Some((reduction, self.destination(&self.arguments[0], Type::U32)?, predicate));
            self.arguments = &self.arguments[1..last];
        }
        self.arity(if waits { 1..=2 } else { 2..=2 })?;
        let (id, count) = (self.value(0, Type::U32)?, self.optional(1, Type::U32)?);
        if matches!(id, Operand::Constant(16..)) {
            return Err(Error::at(self.arguments[0].span, "barriers are numbered 0 to 15"));
        }
        self.emit(Op::Barrier(Barrier { id, count, waits, reduce, convergence }));
        Ok(())
    }

    fn labelled_barrier(&mut self, acquires: bool) -> Result<(), Error> {
        self.arity(1..=3)?;
        let label = self.constant(0)?;
        let (id, quorum) = (self.optional(1, Type::S64)?, self.optional(2, Type::S64)?);
        if matches!(id, Some(Operand::Constant(id)) if id as i64 >= WARP_SIZE as i64) {
            let message = "ambiguous: in a litmus test the second operand of `bar.cta.*` names a \
                           barrier; for a count of threads, write `bar.sync` or `barrier.cta.sync`";
            return Err(Error::at(self.arguments[1].span, message));
        }
        self.emit(Op::LabelledBarrier { label, id, quorum, acquires });
        Ok(())
    }

    fn cluster_barrier(&mut self) -> Result<(), Error> {
        self.arity(0..=0)?;
        self.has("aligned");
        let op = if self.choose(&[("arrive", true), ("wait", false)], "`.arrive` or `.wait`")? {
            Op::ClusterArrive { releases: self.has("release") || !self.has("relaxed") }
        } else {
            self.has("acquire");
            Op::ClusterWait
        };
        self.emit(op);
        Ok(())
    }

    pub fn warp(&mut self, opcode: &str) -> Result<(), Error> {
        if !self.has("sync") || self.has_any(&["abs", "NaN"]) {
            return self.unsupported();
        }
        match opcode {
            "shfl" => {
                let shuffle = self.choose(SHUFFLES, "`.up`, `.down`, `.bfly` or `.idx`")?;
                let ty = self.ty()?;
                let [value, lane, clamp, _] = self.sources(Type::U32)?;
                self.warp_op(WarpOp::Shuffle(shuffle), [value, lane, clamp], Some(ty))
            }
            "vote" => {
                let vote = self.choose(VOTES, "`.all`, `.any`, `.uni` or `.ballot`")?;
                self.has_any(&["pred", "b32"]);
                let [predicate, _] = self.sources(Type::U32)?;
                self.warp_op(WarpOp::Vote(vote), [predicate, ZERO, ZERO], Some(Type::U32))
            }
            "match" => {
                let all = self.choose(&[("all", true), ("any", false)], "`.all` or `.any`")?;
                let ty = self.ty()?;
                let op = if all { WarpOp::MatchAll(ty) } else { WarpOp::MatchAny(ty) };
                let [value, _] = self.sources(ty)?;
                self.warp_op(op, [value, ZERO, ZERO], Some(Type::U32))
            }
            "redux" => {
                let AtomicOp::Apply(function) = self.choose(ATOMIC_OPS, "an operation")? else {
                    return Err(self.error("names an operation that is no reduction"));
                };
                let ty = self.ty()?;
                let [value, _] = self.sources(ty)?;
                self.warp_op(WarpOp::Reduce(function, ty), [value, ZERO, ZERO], Some(ty))
            }
            _ => self.elect(),
        }
    }

    /// The mask is the last operand; the first is the result, if there is a type for one.
    fn warp_op(
        &mut self,
        op: WarpOp,
        operands: [Operand; 3],
        result: Option<Type>,
    ) -> Result<(), Error> {
        let mask = self.value(self.arguments.len() - 1, Type::U32)?;
        let [destination, predicate] = result.map_or(Ok([None; 2]), |ty| self.pair(ty))?;
        self.emit(Op::Warp { op, mask, operands, destination, predicate });
        Ok(())
    }

    pub fn active_mask(&mut self) -> Result<(), Error> {
        let (ty, destination) = (self.ty()?, self.names.temporary());
        let [] = self.sources(ty)?;
        self.emit(Op::ActiveMask { destination });
        self.assign(Function::Move, ty, &[Operand::Register(destination)])
    }

    /// The ISA says only that the choice is deterministic; here it is the lowest lane.
    fn elect(&mut self) -> Result<(), Error> {
        let [mask] = self.sources(Type::U32)?;
        let present = self.names.temporary();
        let (op, operands) = (WarpOp::Vote(Vote::Ballot), [ONE, ZERO, ZERO]);
        self.emit(Op::Warp { op, mask, operands, destination: Some(present), predicate: None });
        let reversed =
            self.intrinsic(Intrinsic::ReverseBits, Type::U32, &[Operand::Register(present)]);
        let leader = self.intrinsic(Intrinsic::LeadingZeros, Type::U32, &[reversed]);
        let [destination, predicate] = self.pair(Type::U32)?;
        if let Some(destination) = destination {
            self.compute_into(destination, Function::Move, Type::U32, &[leader]);
        }
        if let Some(predicate) = predicate {
            let lane = self.read(Special::Lane);
            self.compute_into(
                predicate,
                Function::Compare(Compare::Eq),
                Type::U32,
                &[leader, lane],
            );
        }
        Ok(())
    }
}
