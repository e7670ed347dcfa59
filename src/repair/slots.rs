//! Makes room in a body for instructions that an edit may add, and closes what stays empty.
//!
//! An empty slot is a jump to the next instruction, so every version has the same indices.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::program::{Body, Instruction, Op, Span};

/// A way from one instruction to the next; `None` is the thread's start.
pub(super) type Passage = (Option<usize>, usize);

/// A place between two statements of the source.
pub(super) struct Gap {
    pub span: Span,
    /// Where it is, as in `before line 7`.
    pub place: String,
    /// Where control crosses it, in each body that it lies in.
    pub passages: Vec<(usize, Passage)>,
}

pub(super) fn successors(code: &[Instruction], pc: usize) -> impl Iterator<Item = usize> + use<> {
    let (next, jump) = match code.get(pc).map(|instruction| &instruction.op) {
        None | Some(Op::Exit) => (false, None),
        Some(&Op::Branch { test, target }) => (test.is_some(), Some(target as usize)),
        Some(_) => (true, None),
    };
    next.then_some(pc + 1).into_iter().chain(jump.filter(|&target| !next || target != pc + 1))
}

pub(super) fn passages(code: &[Instruction]) -> impl Iterator<Item = Passage> {
    let from = |pc| successors(code, pc).map(move |next| (Some(pc), next));
    [(None, 0)].into_iter().chain((0..code.len()).flat_map(from))
}

/// The first instruction from `start` on that is more than arithmetic or a plain jump. A compiler
/// moves those between statements, so they count as part of it.
pub(super) fn anchor(code: &[Instruction], start: usize) -> usize {
    let next = |&pc: &usize| match code.get(pc)?.op {
        Op::Compute { .. } | Op::Special { .. } | Op::Branch { test: None, .. } => {
            successors(code, pc).next()
        }
        _ => None,
    };
    std::iter::successors(Some(start), next).take(code.len() + 1).last().unwrap_or(start)
}

pub(super) fn empty_slot(pc: usize) -> Op {
    Op::Branch { test: None, target: pc as u32 + 1 }
}

/// The passages of one gap, moved on to where they join. A barrier must be one instruction for all
/// the threads that meet at it, whichever arm of an `if` they come from.
pub(super) fn joined(code: &[Instruction], mut crossing: Vec<Passage>) -> Vec<Passage> {
    loop {
        let targets = crossing.iter().map(|passage| passage.1).sorted().dedup().collect_vec();
        let can_advance = |&&pc: &&usize| {
            let end = anchor(code, pc);
            end != pc
                && targets.iter().any(|&other| other > pc && anchor(code, other) == end)
                && passages(code).all(|passage| passage.1 != pc || crossing.contains(&passage))
                && successors(code, pc).all(|next| next > pc)
        };
        let Some(&pc) = targets.iter().find(can_advance) else { return crossing };
        crossing.retain(|passage| passage.1 != pc);
        crossing.extend(successors(code, pc).map(|next| (Some(pc), next)));
    }
}

/// Room for some instructions on some passages.
pub(super) struct Request {
    pub label: usize,
    pub span: Span,
    pub slots: usize,
    pub passages: Vec<Passage>,
}

/// Opens the slots. Gives the new index of each old instruction, and that of the last slot of each
/// run with the label that it was asked for under.
pub(super) fn open(body: &mut Body, requests: &[Request]) -> (Vec<usize>, Vec<(usize, usize)>) {
    let old = std::mem::take(&mut body.code);
    let by_target = requests.iter().flat_map(|request| {
        let sources = request.passages.iter().map(|&(from, to)| (to, from)).into_group_map();
        sources.into_iter().map(move |(to, sources)| (to, (request, sources)))
    });
    let mut by_target = by_target.into_group_map();
    let (mut moved, mut slots, mut entries) = (Vec::new(), Vec::new(), FxHashMap::default());
    let jump = |target: usize| Op::Branch { test: None, target: target as u32 };
    for pc in 0..=old.len() {
        // Gaps nest, so one that lies on fewer of the ways here leads on to one that lies on more.
        let mut runs = by_target.remove(&pc).unwrap_or_default();
        runs.sort_by_key(|(_, sources)| sources.len());
        // A jump for the way that falls through comes first, and each run ends in one.
        let mut starts = vec![body.code.len() + usize::from(!runs.is_empty())];
        runs.iter()
            .for_each(|(request, _)| starts.push(starts[starts.len() - 1] + request.slots + 1));
        let next = |first: usize, sources: &[Option<usize>]| {
            let lies_on = |&run: &usize| sources.iter().all(|from| runs[run].1.contains(from));
            starts[(first..runs.len()).find(lies_on).unwrap_or(runs.len())]
        };
        let mut push = |op, span: Span| body.code.push(Instruction { op, origin: span.into() });
        if !runs.is_empty() {
            push(jump(next(0, &[pc.checked_sub(1)])), Span::default());
        }
        for (run, (request, sources)) in runs.iter().enumerate() {
            let end = starts[run] + request.slots;
            (starts[run]..end).for_each(|slot| push(empty_slot(slot), request.span));
            push(jump(next(run + 1, sources)), Span::default());
            slots.push((request.label, end - 1));
            for &from in sources {
                entries.entry((from, pc)).or_insert(starts[run]);
            }
        }
        moved.push(body.code.len());
        body.code.extend(old.get(pc).cloned());
    }
    for (pc, &new) in moved[..old.len()].iter().enumerate() {
        if let Op::Branch { target, .. } = &mut body.code[new].op {
            let to = *target as usize;
            *target = entries.get(&(Some(pc), to)).copied().unwrap_or(moved[to]) as u32;
        }
    }
    (moved, slots)
}

/// Drops every jump that leads to the next instruction. Gives the old index of those that stay.
pub(super) fn close(body: &mut Body) -> Vec<usize> {
    let mut kept: Vec<usize> = Vec::new();
    for (pc, instruction) in body.code.iter().enumerate().rev() {
        let next = kept.last().copied().unwrap_or(body.code.len());
        match instruction.op {
            Op::Branch { test: None, target } if (pc + 1..=next).contains(&(target as usize)) => {}
            _ => kept.push(pc),
        }
    }
    kept.reverse();
    let relinked = kept.iter().map(|&pc| {
        let mut instruction = body.code[pc].clone();
        if let Op::Branch { target, .. } = &mut instruction.op {
            *target = kept.partition_point(|&old| old < *target as usize) as u32;
        }
        instruction
    });
    body.code = relinked.collect();
    kept
}
