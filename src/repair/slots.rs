//! Makes room in a body for instructions that an edit may add, and closes what stays empty.
//!
//! An empty slot is a jump to the next instruction, so every version has the same indices.

use itertools::Itertools;

use crate::program::{Body, Instruction, Op, Span};

/// A way from one instruction to the next; `None` is the thread's start.
pub(super) type Passage = (Option<usize>, usize);

/// A place between two statements of the source.
pub(super) struct Gap {
    pub span: Span,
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

/// Opens a slot on each of the passages. Gives the new index of each old instruction, and of each
/// slot with the label that it was asked for under.
pub(super) fn open(
    body: &mut Body,
    wanted: &[(Passage, usize, Span)],
) -> (Vec<usize>, Vec<(usize, usize)>) {
    let old = std::mem::take(&mut body.code);
    let slots_on =
        wanted.iter().map(|&(passage, label, span)| (passage, (label, span))).into_group_map();
    let mut into = passages(&old).map(|passage| (passage.1, passage)).into_group_map();
    let (mut moved, mut slots, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for pc in 0..=old.len() {
        // Passages with the same slots share a run of them. The one that falls through comes first.
        let mut incoming = into.remove(&pc).unwrap_or_default();
        incoming.sort_by_key(|&(from, _)| from != pc.checked_sub(1));
        let runs = incoming.iter().map(|passage| slots_on.get(passage)).unique().collect_vec();
        let mut exits = Vec::new();
        for run in runs.iter().filter(|_| runs.iter().any(Option::is_some)) {
            let sharing = incoming.iter().filter(|&passage| slots_on.get(passage) == *run);
            entries.extend(
                sharing.filter(|_| run.is_some()).map(|&passage| (passage, body.code.len())),
            );
            for &(label, span) in run.iter().copied().flatten() {
                slots.push((label, body.code.len()));
                body.code
                    .push(Instruction { op: empty_slot(body.code.len()), origin: span.into() });
            }
            exits.push(body.code.len());
            body.code.push(Instruction { op: Op::Exit, origin: Default::default() });
        }
        for exit in exits {
            body.code[exit].op = Op::Branch { test: None, target: body.code.len() as u32 };
        }
        moved.push(body.code.len());
        body.code.extend(old.get(pc).cloned());
    }
    let entries: rustc_hash::FxHashMap<Passage, usize> = entries.into_iter().collect();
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
