//! Which threads of a kernel come to each gap, and so which barrier could stand there.
//!
//! Each thread is followed alone, with what it loads left unknown.

use itertools::Itertools;

use super::slots::{self, Gap};
use crate::program::{Flow, Op, Operand, Program, Thread, WARP_SIZE};

/// Instructions followed in all. Past this many, the remaining CTAs are taken to be like the rest.
const MOST_STEPS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Attendance {
    /// All threads of a CTA, equally often.
    Whole,
    /// Likewise, but for some that exit instead.
    Remaining,
    /// These lanes of some warps, equally often. The other threads go round it.
    Lanes(u32),
    /// The threads of a litmus test that lack a barrier which the others of their CTA have.
    Latecomers,
    /// No barrier can stand there.
    Ragged,
    /// It depends on what is loaded.
    #[default]
    Unknown,
}

impl Attendance {
    /// What holds of two CTAs together.
    fn and(self, other: Attendance) -> Attendance {
        use Attendance::*;
        match (self, other) {
            _ if self == other => self,
            (Ragged, _) | (_, Ragged) => Ragged,
            (Whole, Remaining) | (Remaining, Whole) => Remaining,
            _ => Unknown,
        }
    }
}

/// One thread's way through its code.
struct Walk {
    /// For each gap, how often it is crossed; `None` if that depends on what is loaded.
    crossings: Vec<Option<u32>>,
    /// The last instruction in the text that it ran, but for jumps and its exit.
    furthest: usize,
}

struct Walker<'a> {
    program: &'a Program,
    body: usize,
    flow: Flow,
    /// For each instruction, the gaps on the ways into it, each with where that way comes from.
    entries: Vec<Vec<(Option<usize>, usize)>>,
    gaps: usize,
    steps: usize,
}

/// The attendance at each of some gaps, among the threads that run one body.
pub(super) fn at(program: &Program, body: usize, gaps: &[&Gap]) -> Vec<Attendance> {
    let mut entries = vec![Vec::new(); program.bodies[body].code.len() + 1];
    for (index, gap) in gaps.iter().enumerate() {
        for &(_, (from, to)) in gap.passages.iter().filter(|passage| passage.0 == body) {
            entries[to].push((from, index));
        }
    }
    let flow = Flow::new(&program.bodies[body]);
    let mut walker = Walker { program, body, flow, entries, gaps: gaps.len(), steps: 0 };
    let ctas = program.threads.chunk_by(|a, b| a.placement.cta == b.placement.cta);
    let mut ctas = ctas.filter(|cta| cta[0].body.index() == body);
    let mut found = vec![None::<Attendance>; gaps.len()];
    // The last CTA is the one most likely to differ.
    for cta in ctas.next_back().into_iter().chain(ctas) {
        let walks = cta.iter().map(|thread| walker.walk(thread)).collect::<Option<Vec<_>>>();
        let Some(walks) = walks else { break };
        for (index, (gap, found)) in gaps.iter().zip(&mut found).enumerate() {
            let here = in_cta(&walks, index, gap.passages[0].1.1);
            *found = found.iter().copied().chain(here).reduce(Attendance::and);
        }
    }
    found.into_iter().map(Option::unwrap_or_default).collect()
}

/// `None` if no thread comes to the gap, which lies before the instruction `next`.
fn in_cta(walks: &[Walk], gap: usize, next: usize) -> Option<Attendance> {
    if walks.iter().any(|walk| walk.crossings[gap].is_none()) {
        return Some(Attendance::Unknown);
    }
    let most = |walks: &[Walk]| walks.iter().map(|walk| walk.crossings[gap]).max().flatten();
    let often = most(walks).filter(|&often| often > 0);
    let mut absent = walks.iter().filter(|walk| walk.crossings[gap] < often).peekable();
    if absent.peek().is_none() {
        return often.map(|_| Attendance::Whole);
    } else if absent.all(|walk| walk.furthest < next) {
        return Some(Attendance::Remaining);
    }
    let warps = walks.chunks(WARP_SIZE).filter(|lanes| most(lanes) > Some(0));
    let masks = warps.map(|lanes| {
        let present = lanes.iter().positions(|walk| walk.crossings[gap] > Some(0)).collect_vec();
        let mask = present.iter().map(|lane| 1 << lane).sum();
        let mask = if present.len() == lanes.len() { u32::MAX } else { mask };
        present.iter().map(|&lane| lanes[lane].crossings[gap]).all_equal().then_some(mask)
    });
    // Any other number of lanes comes from a bounds check, and a mask for it would suit one size.
    let is_tile = |mask: &u32| mask.count_ones() > 1 && mask.count_ones().is_power_of_two();
    let mask = masks.dedup().exactly_one().ok().flatten().filter(is_tile);
    Some(mask.map_or(Attendance::Ragged, Attendance::Lanes))
}

impl Walker<'_> {
    /// `None` once the steps have run out.
    fn walk(&mut self, thread: &Thread) -> Option<Walk> {
        let body = &self.program.bodies[self.body];
        let (mut registers, mut known) = (body.registers.clone(), vec![true; body.registers.len()]);
        let mut walk = Walk { crossings: vec![Some(0); self.gaps], furthest: 0 };
        let (mut from, mut pc) = (None, 0);
        loop {
            self.steps = Some(self.steps + 1).filter(|&steps| steps < MOST_STEPS)?;
            for &(_, gap) in self.entries[pc].iter().filter(|entry| entry.0 == from) {
                walk.crossings[gap] = walk.crossings[gap].map(|count| count + 1);
            }
            let op = body.code.get(pc).map_or(&Op::Exit, |instruction| &instruction.op);
            let is_known =
                |operand: &Operand| operand.register().is_none_or(|it| known[it.index()]);
            let mut next = (Some(pc), pc + 1);
            match *op {
                Op::Exit => return Some(walk),
                Op::Branch { test: None, target } => {
                    (from, pc) = (Some(pc), target as usize);
                    continue;
                }
                Op::Branch { test: Some(test), target } => {
                    if ![test.left, test.right].iter().all(is_known) {
                        next = self.skip(pc, &mut walk, &mut known);
                    } else if test.holds(&registers) {
                        next.1 = target as usize;
                    }
                }
                Op::Compute { destination, function, ty, operands } => {
                    let values = operands.map(|operand| operand.value(&registers));
                    known[destination.index()] = operands.iter().all(is_known);
                    registers[destination.index()] = function.apply(ty, values);
                }
                Op::Special { destination, special } => {
                    known[destination.index()] = true;
                    registers[destination.index()] = self.program.special(thread, special);
                }
                _ => op.outputs().for_each(|output| known[output.index()] = false),
            }
            walk.furthest = walk.furthest.max(pc);
            (from, pc) = next;
        }
    }

    /// Passes over all that a branch on an unknown value decides. Gives a way to where it rejoins.
    fn skip(
        &mut self,
        branch: usize,
        walk: &mut Walk,
        known: &mut [bool],
    ) -> (Option<usize>, usize) {
        let code = &self.program.bodies[self.body].code;
        let blocks = self.flow.region(branch as u32).0.into_iter();
        let inside = blocks.flat_map(|block| self.flow.instructions(block));
        let inside = inside.map(|pc| pc as usize).sorted().collect_vec();
        self.steps += inside.len();
        for &pc in &inside {
            code[pc].op.outputs().for_each(|output| known[output.index()] = false);
            let within = |from: Option<usize>| {
                from.is_some_and(|from| from == branch || inside.binary_search(&from).is_ok())
            };
            for &(_, gap) in self.entries[pc].iter().filter(|entry| within(entry.0)) {
                walk.crossings[gap] = None;
            }
        }
        let rejoin = self.flow.rejoin(branch as u32) as usize;
        let leads_out = |&pc: &usize| slots::successors(code, pc).contains(&rejoin);
        let exits = inside.iter().copied().chain([branch]).filter(leads_out).collect_vec();
        // A gap is surely crossed only if it lies on every way out.
        let entries = &self.entries[rejoin];
        for &(_, gap) in
            entries.iter().filter(|entry| entry.0.is_some_and(|it| exits.contains(&it)))
        {
            if !exits.iter().all(|&exit| entries.contains(&(Some(exit), gap))) {
                walk.crossings[gap] = None;
            }
        }
        (exits.first().copied().or(Some(branch)), rejoin)
    }
}
