//! Spins that count their turns, to give up or to back off.
//!
//! Leaving at some count is no different from leaving at once, as long as a turn carries nothing
//! that it loaded into the next, and the counter is dead on each other path that a loaded value
//! opens. Such turns are run on the registers alone, with the values just read, to the one that
//! does something else or until they repeat.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Engine, digest};
use crate::program::{AtomicOp, Cut, Function, Op, Register, Site, Special, ThreadId};
use crate::search::graph::{NONE, NodeId};

const MAX_TURNS: u64 = 1 << 25;
/// A loop that ends this soon is simply searched.
const FEW_TURNS: u64 = 8;
/// In instructions.
const LONGEST_TURN: usize = 4096;

/// Where the turns of a loop lead, by a digest of how they start.
pub(super) type Shortcuts = FxHashMap<u64, Ending>;

#[derive(Clone, Debug)]
pub(super) enum Ending {
    /// The count matters, so the loop is searched turn by turn.
    Counted,
    Repeats,
    /// With these registers, the next turn does something else. The count may be stored later.
    Leaves {
        registers: Vec<u64>,
        is_stored: bool,
    },
    OutOfReach,
}

/// One loop, with what each of its reads gives.
struct Loop<'a> {
    start: Site,
    live: &'a [Register],
    exact: bool,
    values: Vec<(u32, u64)>,
}

#[derive(Default)]
struct Trace {
    branches: u64,
    accesses: u64,
    /// The ways out that a loaded value decides.
    exits: Vec<u32>,
    /// With another value, one of its atomics could write and the loop still go on.
    may_write_on: bool,
    /// The registers that end the turn with something loaded in them.
    loaded: Vec<bool>,
}

fn mix(digest: &mut u64, word: u64) {
    *digest = (digest.rotate_left(23) ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
}

impl Engine<'_> {
    /// Whether the turn since `start` is one of a spin, though it has changed a counter. If the
    /// counting ends in something else, the thread is moved on to there.
    pub(super) fn counts_for_ever(&mut self, start: NodeId, exact: bool) -> bool {
        let site = self.site_of(start);
        let is_local_same = self.note(start).turn.local == self.local_digest(site.thread);
        let Some(values) = self.values_read_since(start).filter(|_| is_local_same) else {
            return false;
        };
        let turns = Loop {
            start: site,
            live: self.live_registers(site.thread, site.pc, exact),
            exact,
            values,
        };
        let mut registers =
            self.frame(site.thread)[..self.program.body_of(site.thread).registers.len()].to_vec();
        let saved = &self.turns[self.note(start).turn.registers as usize..][..turns.live.len()];
        let reads = turns.values.iter().flat_map(|&(pc, value)| [pc.into(), value]);
        let state = turns
            .live
            .iter()
            .map(|register| registers[register.index()])
            .chain(saved.iter().copied());
        let key = [site.thread.0.into(), self.clock_of(site.thread)]
            .into_iter()
            .chain(reads)
            .chain(state)
            .collect_vec();
        let key = digest(&key);
        if !self.shortcuts.contains_key(&key) {
            turns
                .live
                .iter()
                .zip(saved)
                .for_each(|(register, &old)| registers[register.index()] = old);
            let ending = self.run_turns(&turns, registers);
            self.shortcuts.insert(key, ending);
        }
        match self.shortcuts[&key].clone() {
            Ending::Counted => {}
            Ending::Repeats => return true,
            // Two reads may be unable to give the same values again, so the graph has to show it.
            Ending::Leaves { .. }
                if turns.values.len() > 1 && !self.repeats_turn_before(start, &turns.values) => {}
            Ending::Leaves { registers: end, is_stored } => {
                self.runner_mut(site.thread).junk |= is_stored;
                turns.live.iter().for_each(|&register| {
                    self.assign(site.thread, register, end[register.index()])
                });
                self.count_effect(site.thread);
            }
            Ending::OutOfReach => self.give_up(site.thread, Cut::Loop(site)),
        }
        false
    }

    fn repeats_turn_before(&self, start: NodeId, values: &[(u32, u64)]) -> bool {
        let earlier = self.graph.earlier_in_thread(start).find(|&node| {
            self.site_of(node) == self.site_of(start) && self.graph.event(node).is_read()
        });
        earlier
            .and_then(|earlier| self.values_read_since(earlier))
            .is_some_and(|both| both == values.repeat(2))
    }

    fn values_read_since(&self, start: NodeId) -> Option<Vec<(u32, u64)>> {
        let last = self.runner(self.site_of(start).thread).position.last;
        let turn = std::iter::once(last)
            .chain(self.graph.earlier_in_thread(last))
            .take_while(|&node| node >= start);
        let value = |read: NodeId| {
            let node = self.graph.node(read);
            let is_whole = node.event.footprint()?.extent.1
                == self.knowledge.locations[node.location as usize].bytes;
            let value = if node.source == NONE {
                self.note(read).open.then_some(0)?
            } else {
                self.graph.value(node.location, node.source)
            };
            is_whole.then_some((self.site_of(read).pc, value))
        };
        turn.filter(|&node| self.graph.event(node).is_read()).map(value).collect()
    }

    /// `registers` are those at the start of the turn just made, which is run again.
    fn run_turns(&self, turns: &Loop, mut registers: Vec<u64>) -> Ending {
        let mut changed = vec![false; turns.live.len()];
        let state = |registers: &[u64]| {
            turns.live.iter().map(|register| registers[register.index()]).collect_vec()
        };
        let is_in = |registers: &[u64], state: &[u64]| {
            turns
                .live
                .iter()
                .zip(state)
                .all(|(register, value)| registers[register.index()] == *value)
        };
        let mut next = registers.clone();
        let Some(first) = self.replay(turns, &mut next, true) else { return Ending::Counted };
        let (mut branches, mut exits, mut remembered) =
            (first.branches, first.exits, state(&registers));
        let mut loaded = first.loaded;
        let mut ending = Ending::OutOfReach;
        for turn in 1..MAX_TURNS {
            for (changed, register) in changed.iter_mut().zip(turns.live) {
                *changed |= next[register.index()] != registers[register.index()];
            }
            registers.clone_from(&next);
            if is_in(&registers, &remembered) {
                ending = Ending::Repeats;
                break;
            }
            if turn.is_power_of_two() {
                remembered = state(&registers);
            }
            if turn % 4096 == 0 && self.plan.options.budget.spent().is_some() {
                break;
            }
            match self
                .replay(turns, &mut next, false)
                .filter(|trace| trace.accesses == first.accesses)
            {
                Some(trace) if trace.branches == branches => {}
                Some(trace) => {
                    branches = trace.branches;
                    let again =
                        self.replay(turns, &mut registers.clone(), true).unwrap_or_default();
                    exits = exits.into_iter().chain(again.exits).unique().collect();
                    loaded.iter_mut().zip(again.loaded).for_each(|(known, new)| *known |= new);
                }
                None => {
                    if turn < FEW_TURNS || first.may_write_on {
                        return Ending::Counted;
                    }
                    let is_stored = self.escapes(turns, (&exits, &loaded), &changed, true);
                    ending = Ending::Leaves { registers, is_stored };
                    break;
                }
            }
            // Looked at early too, so that a count that matters is not run to the limit.
            if turn == 1 && self.escapes(turns, (&exits, &loaded), &changed, turns.exact) {
                return Ending::Counted;
            }
        }
        let exact = turns.exact || matches!(ending, Ending::Repeats);
        if self.escapes(turns, (&exits, &loaded), &changed, exact) {
            Ending::Counted
        } else {
            ending
        }
    }

    /// Whether the registers that a turn hands on are more than counters.
    fn escapes(
        &self,
        turns: &Loop,
        (exits, loaded): (&[u32], &[bool]),
        changed: &[bool],
        exact: bool,
    ) -> bool {
        let counters = turns
            .live
            .iter()
            .zip(changed)
            .filter(|(_, changed)| **changed)
            .map(|(register, _)| register);
        let live = |&pc: &u32| self.live_registers(turns.start.thread, pc, exact);
        turns.live.iter().any(|register| loaded[register.index()])
            || exits
                .iter()
                .map(live)
                .any(|live| counters.clone().any(|counter| live.contains(counter)))
    }

    /// The result of a load from memory that nothing writes.
    fn constant_read(&self, thread: ThreadId, op: &Op, registers: &[u64]) -> Option<u64> {
        let Op::Load { address, access, .. } = *op else { return None };
        let (place, _) = self
            .program
            .resolve(self.program.thread(thread), address.value(registers), access.ty.bytes())
            .ok()?;
        let value = self
            .program
            .memory
            .variable(place.variable)
            .initial_value(place.offset, access.ty.bytes());
        self.plan.is_read_only(place.variable).then_some(access.ty.extend(value))
    }

    /// Runs one turn on `registers` alone. `None` if it leaves the loop or has any effect.
    fn replay(&self, turns: &Loop, registers: &mut [u64], find_exits: bool) -> Option<Trace> {
        let Site { thread, mut pc } = turns.start;
        let code = &self.program.body_of(thread).code;
        let mut loaded = vec![false; if find_exits { registers.len() } else { 0 }];
        let (mut trace, mut locks) = (Trace::default(), false);
        // What the loop itself assigns and hands on, and all that is computed from it.
        let mut counted = loaded.clone();
        if find_exits {
            let flow = &self.plan.relevance(thread).flow;
            let in_loop = (0..).zip(code).filter(|(at, _)| flow.loop_at(*at) == flow.loop_at(pc));
            let assigned = in_loop.flat_map(|(_, instruction)| instruction.op.outputs());
            assigned
                .filter(|register| turns.live.contains(register))
                .for_each(|register| counted[register.index()] = true);
        }
        let mut is_decided_by_value = None;
        for _ in 0..LONGEST_TURN {
            let op = &code.get(pc as usize)?.op;
            let constant = self.constant_read(thread, op, registers);
            let mut from_load = find_exits && op.reads() && constant.is_none();
            if find_exits {
                op.for_each_input(|register| from_load |= loaded[register.index()]);
                let mut from_count = false;
                op.for_each_input(|register| {
                    from_count |= counted[register.index()] && !op.reads()
                });
                op.outputs().for_each(|register| {
                    (loaded[register.index()], counted[register.index()]) = (from_load, from_count)
                });
                if from_load && matches!(op, Op::Branch { .. }) {
                    is_decided_by_value.get_or_insert(!from_count);
                }
            }
            pc += 1;
            match *op {
                Op::Compute { destination, function, ty, operands } => {
                    registers[destination.index()] =
                        function.apply(ty, operands.map(|operand| operand.value(registers)));
                }
                Op::Special { destination, special: Special::Clock } => {
                    registers[destination.index()] = self.clock_of(thread)
                }
                Op::Special { destination, special } => {
                    registers[destination.index()] =
                        self.program.special(self.program.thread(thread), special)
                }
                Op::Branch { test, target } => {
                    let (next, other) = if test.is_none_or(|test| test.holds(registers)) {
                        (target, pc)
                    } else {
                        (pc, target)
                    };
                    trace.exits.extend(from_load.then_some(other));
                    mix(&mut trace.branches, next.into());
                    pc = next;
                }
                Op::Assert { condition, .. } if condition.value(registers) != 0 => {}
                Op::Sleep { .. } | Op::Fence { .. } => {}
                Op::Load { destination, .. } if constant.is_some() => {
                    registers[destination.index()] = constant?
                }
                _ => {
                    let old =
                        turns.values.iter().filter(|value| value.0 == pc - 1).exactly_one().ok()?.1;
                    let (address, access) = op.access()?;
                    let keeps = |new: u64| access.ty.extend(new) == access.ty.extend(old);
                    let (result, _) =
                        op.perform(registers, old).ok().filter(|(_, new)| new.is_none_or(keeps))?;
                    mix(&mut trace.accesses, address.value(registers));
                    if let Op::Atomic { op, operands, .. } = *op {
                        let is_read = matches!(op, AtomicOp::Apply(Function::Add | Function::Or))
                            && operands[0].value(registers) == 0;
                        let is_lock = matches!(op, AtomicOp::CompareAndSwap | AtomicOp::Exchange);
                        (locks, trace.may_write_on) =
                            (locks || is_lock, trace.may_write_on || !is_read && !is_lock);
                        operands
                            .iter()
                            .for_each(|operand| mix(&mut trace.accesses, operand.value(registers)));
                    }
                    op.outputs().for_each(|register| registers[register.index()] = result);
                }
            }
            if pc == turns.start.pc {
                trace.may_write_on |= locks && is_decided_by_value != Some(true);
                return Some(Trace { loaded, ..trace });
            }
        }
        None
    }
}
