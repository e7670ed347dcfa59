//! Splits a body into blocks, and its instructions into what ptxas emits for them.

use super::facts::Facts;
use super::{Block, Draft, Meeting, Step, Unit};
use crate::machine::timing::Timing;
use crate::machine::{Failure, Lack};
use crate::program::{
    Access, AtomicOp, Compare, Completion, Dialect, Function, Op, Operand, Order, Program, Proxy,
    Scope, Site, Space, Subject, Test, ThreadId, Type,
};

/// Lowers the body that `thread` runs.
pub(super) fn lower<'a>(
    program: &'a Program,
    thread: ThreadId,
    timing: &Timing,
    optimised: bool,
) -> Result<Draft<'a>, Failure> {
    let (id, body) = (program.thread(thread).body, program.body_of(thread));
    let mut leaders = vec![false; body.code.len() + 1];
    for instruction in &body.code {
        if let Op::Branch { target, .. } = instruction.op {
            leaders[target as usize] = true;
        }
    }
    let observed = program.observed.iter().filter_map(|column| match column.subject {
        Subject::Register(owner, register) if program.thread(owner).body == id => Some(register),
        _ => None,
    });
    let observed: Vec<_> = observed.collect();
    let registers = body.registers.clone();
    let facts = Facts::new(&program.memory, body);
    let mut draft =
        Draft { program, facts, blocks: Vec::new(), registers, thread, rewrites: Vec::new() };
    let mut block = Block::new(Block::label_of(0), Vec::new());
    let last = body.code.len().saturating_sub(1);
    let ops = body.code.iter().map(|instruction| &instruction.op).chain([&Op::Exit]);
    for (pc, op) in ops.enumerate() {
        let mut step = Step::new(op.clone(), id, pc.min(last) as u32);
        if let Some(lack) = lack_of(op, program, timing) {
            return Err(Failure::Lacks(lack, Some(Site { thread, pc: step.pc })));
        }
        step.space = draft.facts.space_of(op);
        let retries = optimised && has_no_instruction(&step);
        if pc > 0 && (leaders[pc] || retries || block.steps.last().is_some_and(Step::ends_block)) {
            let next = Block::new(Block::label_of(pc as u32), Vec::new());
            draft.blocks.push(std::mem::replace(&mut block, next));
        }
        match &mut step.op {
            Op::Exit => step.inputs.clone_from(&observed),
            Op::Branch { target, .. } => *target = Block::label_of(*target),
            Op::MbarrierWait { .. } => step.suspends = timing.is_hopper && draft.is_module(),
            Op::Warp { mask, .. } if draft.is_module() => {
                let is_checked = block.steps.iter().rev().any(|earlier| earlier.checks_lanes);
                step.checks_lanes = (draft.facts.varies(*mask)
                    || !draft.facts.is_converged(step.pc))
                    && !is_checked;
            }
            _ => {}
        }
        if retries {
            let after = retry(&mut draft, &mut block, &step);
            draft.blocks.push(std::mem::replace(&mut block, after));
        } else {
            push(&mut draft, &mut block.steps, step);
        }
    }
    draft.blocks.push(block);
    Ok(draft)
}

/// Shared memory has atomic arithmetic only on 32-bit integers.
fn has_no_instruction(step: &Step) -> bool {
    step.space == Some(Space::Shared)
        && matches!(step.op, Op::Atomic { op: AtomicOp::Apply(_), access, .. }
            if access.order == Order::Relaxed && !matches!(access.ty, Type::U32 | Type::S32))
}

/// Fills `block` with a loop of load and compare-and-swap, and gives the block after it.
fn retry(draft: &mut Draft, block: &mut Block, atomic: &Step) -> Block {
    let mut after = Block::new(block.label + 1, Vec::new());
    let Op::Atomic { destination, address, op: AtomicOp::Apply(function), operands, access } =
        atomic.op
    else {
        return after;
    };
    let (ty, bits) = (access.ty, Type::unsigned(access.ty.bytes()));
    let registers = [draft.fresh(), draft.fresh(), draft.fresh()];
    let ([old, new, seen], access) =
        (registers.map(Operand::Register), Access { ty: bits, ..access });
    let (op, swap) = (AtomicOp::CompareAndSwap, [old, new]);
    let test = Some(Test { compare: Compare::Ne, ty: bits, left: seen, right: old });
    for op in [
        Op::Load { destination: registers[0], address, access },
        Op::compute(registers[1], function, ty, &[old, operands[0]]),
        Op::Atomic { destination: Some(registers[2]), address, op, operands: swap, access },
        Op::Branch { test, target: block.label },
    ] {
        let step = Step::new(op, atomic.body, atomic.pc);
        push(
            draft,
            &mut block.steps,
            Step { space: atomic.space, meeting: Meeting::AtOnce, ..step },
        );
    }
    after.steps.push(atomic.pause(Unit::Join));
    let result = |to| atomic.helper(Op::compute(to, Function::Move, ty, &[old]), Unit::Free);
    after.steps.extend(destination.map(result));
    after
}

fn lack_of(op: &Op, program: &Program, timing: &Timing) -> Option<Lack> {
    // A kernel never writes its constant memory, so there the proxy changes nothing.
    let harmless = |proxy| proxy == Proxy::Constant && program.dialect != Dialect::PtxLitmus;
    match *op {
        Op::LabelledBarrier { quorum: Some(_), .. }
        | Op::LabelledBarrier { id: Some(Operand::Register(_)), .. } => Some(Lack::QuorumBarrier),
        Op::ClusterArrive { .. } | Op::ClusterWait if !timing.is_hopper => {
            Some(Lack::Hopper("clusters"))
        }
        Op::Fence { order: Order::Acquire | Order::Release, .. } if !timing.is_hopper => {
            Some(Lack::Hopper("one-sided fences"))
        }
        Op::Copy(copy) if copy.completion != Completion::Group && !timing.is_hopper => {
            Some(Lack::Hopper("bulk copies"))
        }
        _ => {
            let proxy = op.access()?.1.proxy;
            (proxy != Proxy::Generic && !harmless(proxy)).then_some(Lack::Proxy(proxy))
        }
    }
}

fn push(draft: &mut Draft, steps: &mut Vec<Step>, mut step: Step) {
    if let Some(head) = steps.last_mut().filter(|head| continues(head, &step)) {
        head.inputs.extend(step.inputs);
        head.outputs.extend(step.outputs);
        return head.rest.push(step.op);
    }
    let (order, scope) = match step.op {
        Op::Branch { test: Some(test), target } => {
            let destination = draft.fresh();
            let (function, operands) =
                (Function::Compare(test.compare), [test.left, test.right, Operand::UNUSED]);
            let compare = Op::Compute { destination, function, ty: test.ty, operands };
            steps.push(step.helper(compare, Unit::Logic));
            step = step.helper(Op::Branch { test: None, target }, Unit::Control);
            step.guard = Some(destination);
            return steps.push(step);
        }
        Op::Fence { order, scope } => {
            // A device fence that drains the queue overlaps with the reads that are in it.
            step.awaits_reads = order == Order::Acquire
                || (order, scope) == (Order::AcqRel, Scope::Cta)
                || scope == Scope::Sys;
            return steps.push(step);
        }
        Op::ClusterArrive { releases: true } => (Order::Release, Scope::Cluster),
        Op::ClusterWait => (Order::Acquire, Scope::Cluster),
        // The queue keeps a block's accesses in order, so an mbarrier needs no fence there.
        Op::MbarrierUpdate { access, .. } | Op::MbarrierWait { access, .. }
            if access.scope == Scope::Cta =>
        {
            return steps.push(step);
        }
        _ => match step.op.access() {
            Some((_, access)) => (access.order, access.scope),
            None => return steps.push(step),
        },
    };
    let fence = |order| step.helper(Op::Fence { order, scope }, Unit::Control);
    steps.extend(order.releases().then(|| fence(Order::Release)));
    let acquire =
        order.acquires().then(|| Step { inputs: step.outputs.clone(), ..fence(Order::Acquire) });
    steps.push(step);
    steps.extend(acquire);
}

/// Whether `step` is a later element of the vector access `head`.
fn continues(head: &Step, step: &Step) -> bool {
    let one_kind = matches!(
        (&head.op, &step.op),
        (Op::Load { .. }, Op::Load { .. }) | (Op::Store { .. }, Op::Store { .. })
    );
    one_kind
        && head.op.access().zip(step.op.access()).is_some_and(|((_, first), (_, later))| {
            later.continues_vector && (first.order, first.scope) == (later.order, later.scope)
        })
        && !step.inputs.iter().any(|input| head.outputs.contains(input))
}
