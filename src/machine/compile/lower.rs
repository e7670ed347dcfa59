//! Splits a body into blocks, and its instructions into what ptxas emits for them.

use super::{Block, Draft, Step, Unit};
use crate::machine::timing::Timing;
use crate::machine::{Failure, Lack};
use crate::program::{
    Completion, Dialect, Function, Op, Operand, Order, Program, Proxy, Scope, Site, Subject,
    ThreadId,
};

/// Lowers the body that `thread` runs.
pub(super) fn lower<'a>(
    program: &'a Program,
    thread: ThreadId,
    timing: &Timing,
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
    let mut draft = Draft { program, blocks: Vec::new(), registers, thread, rewrites: Vec::new() };
    let mut block = Block { label: Block::label_of(0), steps: Vec::new() };
    let last = body.code.len().saturating_sub(1);
    let ops = body.code.iter().map(|instruction| &instruction.op).chain([&Op::Exit]);
    for (pc, op) in ops.enumerate() {
        let mut step = Step::new(op.clone(), id, pc.min(last) as u32);
        if let Some(lack) = lack_of(op, program, timing) {
            return Err(Failure::Lacks(lack, Some(Site { thread, pc: step.pc })));
        }
        if pc > 0 && (leaders[pc] || block.steps.last().is_some_and(Step::ends_block)) {
            let next = Block { label: Block::label_of(pc as u32), steps: Vec::new() };
            draft.blocks.push(std::mem::replace(&mut block, next));
        }
        match &mut step.op {
            Op::Exit => step.inputs.clone_from(&observed),
            Op::Branch { target, .. } => *target = Block::label_of(*target),
            _ => {}
        }
        push(&mut draft, &mut block.steps, step);
    }
    draft.blocks.push(block);
    Ok(draft)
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
