//! Every way through one thread's code, with the values that it reads left open.

use std::rc::Rc;

use super::Refusal;
use super::region::Region;
use crate::model::{Action, Event, Footprint, Model};
use crate::program::{
    Access, Address, AtomicOp, Barrier, Compare, Function, Op, Operand, Program, Register, Site,
    Term, Test, Thread, ThreadId, Type, VariableId, WARP_SIZE,
};

/// A set of a path's steps, one bit for each.
pub(super) type Steps = u64;

/// What threads meet at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meeting {
    /// `warps` is `None` when it waits for all who have not exited.
    Cta {
        id: u64,
        warps: Option<usize>,
    },
    Cluster,
    Labelled {
        label: u64,
        id: Option<u64>,
        quorum: Option<usize>,
    },
}

#[derive(Clone, Debug)]
pub(super) enum Role {
    Fence,
    Read(Type),
    /// `atomic` joins it to the read that is the step before it.
    Write {
        value: Term,
        atomic: bool,
    },
    Arrive {
        meeting: Meeting,
        publishes: bool,
    },
    Wait {
        meeting: Meeting,
        acquires: bool,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub event: Event,
    pub role: Role,
    pub depends_on: Steps,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum End {
    #[default]
    Exited,
    /// The steps from this one on are a turn of a loop, which failed.
    Spinning(usize),
    /// The last step is a wait that never ends.
    Blocked,
    /// The next access is to no element of any variable.
    Astray,
}

/// A value in which `Term::Observed(i)` stands for what step `i` read.
#[derive(Clone, Debug)]
pub(super) struct Value {
    pub term: Term,
    depends_on: Steps,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Path {
    pub steps: Vec<Step>,
    /// The thread goes this way when none of these is 0.
    pub guards: Vec<Term>,
    pub registers: Vec<Value>,
    /// What everything that follows depends on, the thread's exit included.
    pub lasting_control: Steps,
    /// The steps in failed turns of loops.
    pub failed_turns: Steps,
    pub end: End,
}

/// A path that is still being followed.
#[derive(Clone, Default)]
struct Walk {
    path: Path,
    pc: usize,
    /// Each instruction run so far, with the number of steps before it.
    trail: Vec<(usize, usize)>,
    /// Branches whose paths have not yet rejoined.
    open: Vec<(Rc<Region>, Steps)>,
    /// The heads of the loops that have had their failed turn.
    retried: Vec<usize>,
}

struct Walker<'a> {
    program: &'a Program,
    id: ThreadId,
    thread: &'a Thread,
    model: Model,
    pending: Vec<Walk>,
    paths: Vec<Path>,
}

const MOST_PATHS: usize = 1 << 12;
const MOST_ADDRESSES: usize = 16;

pub(super) fn paths(program: &Program, id: ThreadId, model: Model) -> Result<Vec<Path>, Refusal> {
    let mut start = Walk::default();
    start.path.registers = program.body_of(id).registers.iter().map(|&v| constant(v)).collect();
    let thread = program.thread(id);
    let mut walker = Walker { program, id, thread, model, pending: vec![start], paths: vec![] };
    while let Some(walk) = walker.pending.pop() {
        if walker.paths.len() > MOST_PATHS || walk.path.steps.len() + 2 >= Steps::BITS as usize {
            return Err(Refusal::TooLarge);
        }
        walker.advance(walk)?;
    }
    Ok(walker.paths)
}

fn constant(value: u64) -> Value {
    Value { term: Term::Constant(value), depends_on: 0 }
}

fn apply(function: Function, ty: Type, operands: &[&Value]) -> Value {
    let term = Term::Apply(function, ty, operands.iter().map(|value| value.term.clone()).collect());
    Value {
        term: term.value(&|_| None).map_or(term, Term::Constant),
        depends_on: operands.iter().fold(0, |all, value| all | value.depends_on),
    }
}

fn equal(ty: Type, left: &Value, right: &Value) -> Value {
    apply(Function::Compare(Compare::Eq), ty, &[left, right])
}

impl Walk {
    fn value(&self, operand: Operand) -> Value {
        match operand {
            Operand::Register(register) => self.path.registers[register.index()].clone(),
            Operand::Constant(value) => constant(value),
        }
    }

    fn fixed(&self, operand: Operand) -> Result<u64, Refusal> {
        match self.value(operand) {
            Value { term: Term::Constant(value), depends_on: 0 } => Ok(value),
            _ => Err(Refusal::Unsupported("a barrier operand that depends on a read")),
        }
    }

    /// Adds a step, and gives its bit.
    fn push(&mut self, event: Event, role: Role, data: Steps) -> Steps {
        let control = self.open.iter().fold(self.path.lasting_control, |all, open| all | open.1);
        self.path.steps.push(Step { event, role, depends_on: data | control });
        1 << (self.path.steps.len() - 1)
    }

    /// The same walk, if the condition can come out this way.
    fn assuming(&self, condition: &Value, holds: bool) -> Option<Walk> {
        let guard =
            if holds { condition.clone() } else { equal(Type::U64, condition, &constant(0)) };
        (guard.term != Term::Constant(0)).then(|| {
            let mut walk = self.clone();
            walk.path.guards.push(guard.term);
            walk
        })
    }

    fn rejoin(&mut self) {
        for (region, condition) in self.open.extract_if(.., |open| !open.0.contains(self.pc)) {
            for register in &region.assigned {
                self.path.registers[register.index()].depends_on |= condition;
            }
        }
    }
}

impl Walker<'_> {
    fn finish(&mut self, walk: Walk, end: End) {
        self.paths.push(Path { end, ..walk.path });
    }

    fn advance(&mut self, mut walk: Walk) -> Result<(), Refusal> {
        walk.rejoin();
        let site = Site { thread: self.id, pc: walk.pc as u32 };
        let code = &self.program.body_of(self.id).code;
        let op = code.get(walk.pc).map_or(&Op::Exit, |instruction| &instruction.op);
        walk.trail.push((walk.pc, walk.path.steps.len()));
        walk.pc += 1;
        let event = |action| Event::new(action, Some(site), self.thread.placement);
        match *op {
            Op::Exit => {
                self.finish(walk, End::Exited);
                return Ok(());
            }
            Op::Branch { test, target } => return self.branch(walk, test, target as usize),
            Op::Load { address, access, .. }
            | Op::Store { address, access, .. }
            | Op::Atomic { address, access, .. } => {
                for (walk, footprint, depends_on) in self.aim(walk, address, access)? {
                    let Access { order, scope, proxy, .. } = access;
                    let template = Event { order, scope, proxy, ..event(Action::Fence) };
                    self.access(walk, op, &Aimed { template, footprint, depends_on })?;
                }
                return Ok(());
            }
            Op::Compute { destination, function, ty, operands } => {
                walk.path.registers[destination.index()] =
                    self.compute(&walk, function, ty, operands);
            }
            Op::Special { destination, special } => {
                let value = self.program.special(self.thread, special);
                walk.path.registers[destination.index()] = constant(value);
            }
            Op::Fence { order, scope } => {
                walk.push(Event { order, scope, ..event(Action::Fence) }, Role::Fence, 0);
            }
            Op::ProxyFence { proxy, space } => {
                walk.push(Event { proxy, ..event(Action::ProxyFence(space)) }, Role::Fence, 0);
            }
            Op::Sleep { .. } => {}
            _ => {
                for role in barrier_roles(&walk, op)? {
                    self.meet(&mut walk, event(Action::Barrier), role);
                }
            }
        }
        self.pending.push(walk);
        Ok(())
    }

    fn compute(&self, walk: &Walk, function: Function, ty: Type, operands: [Operand; 3]) -> Value {
        let values = operands.map(|operand| walk.value(operand));
        let mut result = apply(function, ty, &values.each_ref());
        if function.folds_away(ty, operands) {
            result.term = Term::Constant(function.apply(ty, [0; 3]));
            if self.model.dependencies_fold() {
                result.depends_on = 0;
            }
        }
        result
    }

    fn meet(&mut self, walk: &mut Walk, event: Event, role: Role) {
        let step = walk.push(event, role.clone(), 0);
        if let Role::Wait { meeting, .. } = role {
            self.finish(walk.clone(), End::Blocked);
            if !matches!(meeting, Meeting::Labelled { .. }) {
                walk.path.lasting_control |= step;
            }
        }
    }

    fn branch(&mut self, mut walk: Walk, test: Option<Test>, target: usize) -> Result<(), Refusal> {
        let here = walk.pc - 1;
        let condition = test.map_or(constant(1), |Test { compare, ty, left, right }| {
            self.compute(&walk, Function::Compare(compare), ty, [left, right, Operand::UNUSED])
        });
        if condition.depends_on != 0 {
            let region = Region::of(&self.program.body_of(self.id).code, here);
            if region.may_block || !self.model.dependencies_fold() {
                walk.path.lasting_control |= condition.depends_on;
            }
            walk.open.push((Rc::new(region), condition.depends_on));
        }
        self.pending.extend(walk.assuming(&condition, false));
        let Some(mut taken) = walk.assuming(&condition, true) else {
            return Ok(());
        };
        taken.pc = target;
        if target <= here {
            let first = self.failed_turn(&taken)?;
            taken.path.failed_turns |= (1 << taken.path.steps.len()) - (1 << first);
            // A turn that writes back what it read can make a last write for the next turn to hang on.
            let again = taken.retried.contains(&target);
            if !again || taken.path.steps[first..].iter().any(|step| step.event.is_write()) {
                self.finish(taken.clone(), End::Spinning(first));
            }
            if again {
                return Ok(());
            }
            taken.retried.push(target);
        }
        self.pending.push(taken);
        Ok(())
    }

    /// The first step of the turn that has just ended, which must carry no register into the next.
    fn failed_turn(&self, walk: &Walk) -> Result<usize, Refusal> {
        let start =
            walk.trail.iter().rposition(|&(pc, _)| pc == walk.pc).ok_or(Refusal::NO_SPIN)?;
        let (mut inputs, mut outputs) = (Vec::<Register>::new(), Vec::new());
        for &(pc, _) in &walk.trail[start..] {
            let op = &self.program.body_of(self.id).code[pc].op;
            op.for_each_input(|input| inputs.extend((!outputs.contains(&input)).then_some(input)));
            outputs.extend(op.outputs());
        }
        let first = walk.trail[start].1;
        let spins = |step: &Step| {
            matches!(step.role, Role::Fence | Role::Read(_) | Role::Write { atomic: true, .. })
        };
        let pure = walk.path.steps[first..].iter().all(spins)
            && !inputs.iter().any(|input| outputs.contains(input));
        pure.then_some(first).ok_or(Refusal::NO_SPIN)
    }

    /// One walk for each element that an address may turn out to name.
    fn aim(
        &mut self,
        walk: Walk,
        address: Address,
        access: Access,
    ) -> Result<Vec<(Walk, Footprint, Steps)>, Refusal> {
        let (memory, bytes) = (&self.program.memory, access.ty.bytes());
        let offset = constant(address.offset as u64);
        let address = apply(Function::Add, Type::U64, &[&walk.value(address.base), &offset]);
        let guesses: Vec<u64> = match address.term {
            Term::Constant(known) => vec![known],
            _ => (0..memory.variables().len() as u32)
                .map(VariableId)
                .map(|id| memory.address(id)..memory.address(id) + memory.variable(id).bytes)
                .flat_map(|extent| extent.step_by(bytes as usize))
                .take(MOST_ADDRESSES + 1)
                .collect(),
        };
        if guesses.len() > MOST_ADDRESSES {
            return Err(Refusal::TooLarge);
        }
        let (mut aimed, mut astray) = (Vec::new(), Some(walk.clone()));
        for guess in guesses {
            let Ok((location, alias)) = self.program.resolve(self.thread, guess, bytes) else {
                continue;
            };
            let variable = memory.variable(location.variable);
            if variable.element.bytes() != bytes || access.continues_vector || access.non_coherent {
                return Err(Refusal::Unsupported("a mixed-size, vector or non-coherent access"));
            }
            let extent = (location.offset, bytes);
            let footprint = Footprint { location, extent, alias, space: variable.space, value: 0 };
            let hits = equal(Type::U64, &address, &constant(guess));
            aimed.extend(walk.assuming(&hits, true).map(|w| (w, footprint, address.depends_on)));
            astray = astray.and_then(|walk| walk.assuming(&hits, false));
        }
        if let Some(walk) = astray {
            self.finish(walk, End::Astray);
        }
        Ok(aimed)
    }

    fn access(&mut self, mut walk: Walk, op: &Op, aimed: &Aimed) -> Result<(), Refusal> {
        match *op {
            Op::Load { destination, access, .. } => {
                walk.path.registers[destination.index()] =
                    aimed.read(&mut walk, Action::Read, access);
            }
            Op::Store { value, .. } => {
                let value = walk.value(value);
                aimed.write(&mut walk, value, false);
            }
            Op::Atomic { destination, op, operands, access, .. } => {
                let [b, c] = operands.map(|operand| walk.value(operand));
                let action =
                    if destination.is_some() { Action::Read } else { Action::ReductionRead };
                let old = aimed.read(&mut walk, action, access);
                if let Some(destination) = destination {
                    walk.path.registers[destination.index()] = old.clone();
                }
                let mut new = match op {
                    AtomicOp::Apply(function) => apply(function, access.ty, &[&old, &b]),
                    AtomicOp::Exchange => b,
                    AtomicOp::CompareAndSwap => {
                        let matches = equal(access.ty, &old, &b);
                        if self.model.failed_swap_writes() {
                            apply(Function::Select, access.ty, &[&c, &old, &matches])
                        } else {
                            self.pending.extend(walk.assuming(&matches, false));
                            walk.path.guards.push(matches.term);
                            Value { depends_on: c.depends_on | matches.depends_on, ..c }
                        }
                    }
                    _ => return Err(Refusal::Unsupported("`atom.inc` or `atom.dec`")),
                };
                if self.model.exchange_depends() {
                    new.depends_on |= old.depends_on;
                }
                aimed.write(&mut walk, new, true);
            }
            _ => {}
        }
        self.pending.push(walk);
        Ok(())
    }
}

/// An access whose address has been chosen.
struct Aimed {
    template: Event,
    footprint: Footprint,
    depends_on: Steps,
}

impl Aimed {
    fn read(&self, walk: &mut Walk, action: fn(Footprint) -> Action, access: Access) -> Value {
        let term = Term::Observed(walk.path.steps.len());
        let event = Event { action: action(self.footprint), ..self.template };
        Value { term, depends_on: walk.push(event, Role::Read(access.ty), self.depends_on) }
    }

    fn write(&self, walk: &mut Walk, value: Value, atomic: bool) {
        let event = Event { action: Action::Write(self.footprint), ..self.template };
        let depends_on = self.depends_on | value.depends_on;
        walk.push(event, Role::Write { value: value.term, atomic }, depends_on);
    }
}

impl Meeting {
    pub(super) fn labelled(op: &Op) -> Option<Meeting> {
        let &Op::LabelledBarrier { label, id, quorum, .. } = op else {
            return None;
        };
        let literal = |operand: Option<Operand>| match operand {
            Some(Operand::Register(_)) => None,
            Some(Operand::Constant(value)) => Some(Some(value)),
            None => Some(None),
        };
        let quorum = literal(quorum)?.map(|quorum| quorum as usize);
        Some(Meeting::Labelled { label, id: literal(id)?, quorum })
    }
}

/// A barrier instruction as an arrival, a wait, or both.
fn barrier_roles(walk: &Walk, op: &Op) -> Result<Vec<Role>, Refusal> {
    let arrive = |meeting, publishes| Role::Arrive { meeting, publishes };
    let wait = |meeting, acquires| Role::Wait { meeting, acquires };
    match (op, Meeting::labelled(op)) {
        (&Op::Barrier(Barrier { id, count, waits, reduce: None, .. }), _) => {
            let count = count.map(|count| walk.fixed(count)).transpose()?;
            let warps = count.map(|count| count as usize / WARP_SIZE);
            let meeting = Meeting::Cta { id: walk.fixed(id)?, warps };
            Ok([arrive(meeting, true)]
                .into_iter()
                .chain(waits.then(|| wait(meeting, true)))
                .collect())
        }
        (&Op::LabelledBarrier { acquires, .. }, Some(meeting)) => {
            Ok(vec![arrive(meeting, true), wait(meeting, acquires)])
        }
        (&Op::ClusterArrive { releases }, _) => Ok(vec![arrive(Meeting::Cluster, releases)]),
        (Op::ClusterWait, _) => Ok(vec![wait(Meeting::Cluster, true)]),
        _ => Err(Refusal::Unsupported("an instruction beyond accesses, fences and plain barriers")),
    }
}
