//! What an instruction reads and writes, and what a scalar access does.

use super::{
    Access, Address, Barrier, Completion, Function, Mbarrier, MbarrierMisuse, Op, Operand, Order,
    Register, Type,
};

impl Op {
    /// A `Compute` of up to three operands.
    pub fn compute(destination: Register, function: Function, ty: Type, from: &[Operand]) -> Op {
        let operands = std::array::from_fn(|i| from.get(i).copied().unwrap_or(Operand::UNUSED));
        Op::Compute { destination, function, ty, operands }
    }

    /// Calls `visit` on every register that the instruction writes.
    pub fn visit_outputs(&mut self, mut visit: impl FnMut(&mut Register)) {
        match self {
            Op::Compute { destination, .. }
            | Op::Special { destination, .. }
            | Op::ActiveMask { destination }
            | Op::Load { destination, .. }
            | Op::MbarrierWait { destination, .. }
            | Op::Atomic { destination: Some(destination), .. }
            | Op::MbarrierUpdate { destination: Some(destination), .. }
            | Op::Barrier(Barrier { reduce: Some((_, destination, _)), .. }) => visit(destination),
            Op::Warp { destination, predicate, .. } => {
                destination.iter_mut().chain(predicate).for_each(visit)
            }
            _ => {}
        }
    }

    /// Calls `visit` on every operand that the instruction reads, address bases included.
    pub fn visit_operands(&mut self, mut visit: impl FnMut(&mut Operand)) {
        match self {
            Op::Compute { operands, .. } => operands.iter_mut().for_each(visit),
            Op::Branch { test: Some(test), .. } => {
                [&mut test.left, &mut test.right].into_iter().for_each(visit)
            }
            Op::Load { address, .. } | Op::CopyArrive { address } => visit(&mut address.base),
            Op::Store { address, value, .. }
            | Op::MbarrierInit { address, count: value }
            | Op::MbarrierWait { address, phase: value, .. } => {
                [&mut address.base, value].into_iter().for_each(visit)
            }
            Op::Atomic { address, operands, .. } | Op::MbarrierUpdate { address, operands, .. } => {
                visit(&mut address.base);
                operands.iter_mut().for_each(visit);
            }
            Op::Barrier(barrier) => {
                visit(&mut barrier.id);
                let predicate = barrier.reduce.iter_mut().map(|reduce| &mut reduce.2);
                barrier.count.iter_mut().chain(predicate).for_each(visit);
            }
            Op::LabelledBarrier { id, quorum, .. } => id.iter_mut().chain(quorum).for_each(visit),
            Op::Warp { mask, operands, .. } => {
                visit(mask);
                operands.iter_mut().for_each(visit);
            }
            Op::Copy(copy) => {
                visit(&mut copy.destination.base);
                visit(&mut copy.source.base);
                visit(&mut copy.bytes);
                visit(&mut copy.source_bytes);
                if let Completion::Mbarrier(address) = &mut copy.completion {
                    visit(&mut address.base);
                }
            }
            Op::Assert { condition, .. } => visit(condition),
            Op::Sleep { nanoseconds } => visit(nanoseconds),
            Op::Special { .. }
            | Op::ActiveMask { .. }
            | Op::Branch { test: None, .. }
            | Op::Fence { .. }
            | Op::ProxyFence { .. }
            | Op::MbarrierInitFence
            | Op::ClusterArrive { .. }
            | Op::ClusterWait
            | Op::CommitGroup { .. }
            | Op::WaitGroup { .. }
            | Op::Exit
            | Op::Unsupported(_) => {}
        }
    }

    /// Calls `visit` on every register that the instruction reads.
    pub fn for_each_input(&self, mut visit: impl FnMut(Register)) {
        self.clone().visit_operands(|operand| operand.register().into_iter().for_each(&mut visit));
    }

    /// The registers that the instruction writes.
    pub fn outputs(&self) -> impl Iterator<Item = Register> + use<> {
        let outputs = match *self {
            Op::Compute { destination, .. }
            | Op::Special { destination, .. }
            | Op::ActiveMask { destination }
            | Op::Load { destination, .. }
            | Op::MbarrierWait { destination, .. } => [Some(destination), None],
            Op::Atomic { destination, .. } | Op::MbarrierUpdate { destination, .. } => {
                [destination, None]
            }
            Op::Barrier(barrier) => [barrier.reduce.map(|reduce| reduce.1), None],
            Op::Warp { destination, predicate, .. } => [destination, predicate],
            _ => [None, None],
        };
        outputs.into_iter().flatten()
    }

    /// Whether it is a scalar access that reads memory.
    #[inline]
    pub fn reads(&self) -> bool {
        matches!(
            self,
            Op::Load { .. }
                | Op::Atomic { .. }
                | Op::MbarrierUpdate { .. }
                | Op::MbarrierWait { .. }
        )
    }

    /// Whether it is a scalar access that may write memory.
    #[inline]
    pub fn writes(&self) -> bool {
        matches!(
            self,
            Op::Store { .. }
                | Op::Atomic { .. }
                | Op::MbarrierUpdate { .. }
                | Op::MbarrierInit { .. }
        )
    }

    /// The order of a fence or a scalar access.
    pub fn order(&self) -> Option<Order> {
        match self {
            Op::Fence { order, .. } => Some(*order),
            _ => self.access().map(|(_, access)| access.order),
        }
    }

    /// What a scalar access makes of the `old` bytes: its result, and the value that it writes.
    #[inline]
    pub fn perform(
        &self,
        registers: &[u64],
        old: u64,
    ) -> Result<(u64, Option<u64>), MbarrierMisuse> {
        let values = |operands: [Operand; 2]| operands.map(|operand| operand.value(registers));
        Ok(match *self {
            Op::Load { access, .. } => (access.ty.extend(old), None),
            Op::Store { value, .. } => (0, Some(value.value(registers))),
            Op::Atomic { op, operands, access, .. } => {
                (access.ty.extend(old), op.apply(access.ty, old, values(operands)))
            }
            Op::MbarrierInit { count, .. } => (0, Some(Mbarrier::init(count.value(registers))?)),
            Op::MbarrierUpdate { update, operands, .. } => {
                let state = Mbarrier::unpack(old)?;
                (state.token(), Some(state.update(update, values(operands))?))
            }
            Op::MbarrierWait { phase, .. } => {
                (Mbarrier::unpack(old)?.has_completed(phase.value(registers)).into(), None)
            }
            _ => (0, None),
        })
    }

    /// The address and qualifiers of a scalar memory access.
    #[inline]
    pub fn access(&self) -> Option<(Address, Access)> {
        match *self {
            Op::Load { address, access, .. }
            | Op::Store { address, access, .. }
            | Op::Atomic { address, access, .. }
            | Op::MbarrierUpdate { address, access, .. }
            | Op::MbarrierWait { address, access, .. } => Some((address, access)),
            Op::MbarrierInit { address, .. } => Some((address, Access::weak(Type::U64))),
            _ => None,
        }
    }
}
