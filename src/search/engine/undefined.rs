//! Values that a shuffle took from a lane with no part in it, which the ISA leaves undefined.
//!
//! Most reductions over part of a warp make such values in lanes whose results nobody wants. So each
//! is followed through its thread, and is a fault only once it has an effect.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::Engine;
use crate::program::{
    Function, Lane, Memory, Op, Operand, Register, Site, Space, Subject, ThreadId, Type, WARP_SIZE,
    WarpOp,
};
use crate::search::Fault;
use crate::search::knowledge::Fact;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Holder {
    Register(Register),
    LocalByte(u64),
}

/// What one thread holds of such values.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Undefined {
    /// Each with the shuffle that it comes from.
    holders: BTreeMap<Holder, Site>,
    /// The end of a conditional that one of them decides, whose results are among them already.
    rejoin: Option<u32>,
}

impl Undefined {
    pub fn digest(&self) -> u64 {
        FxBuildHasher.hash_one(self)
    }

    fn origin(&self, operand: Operand) -> Option<Site> {
        self.holders.get(&Holder::Register(operand.register()?)).copied()
    }

    fn first(&self, operands: &[Operand]) -> Option<Site> {
        operands.iter().find_map(|&operand| self.origin(operand))
    }

    fn of_inputs(&self, op: &Op) -> Option<Site> {
        let mut found = None;
        op.for_each_input(|input| found = found.or(self.origin(Operand::Register(input))));
        found
    }

    fn set(&mut self, holder: Holder, origin: Option<Site>) {
        match origin {
            Some(origin) => self.holders.insert(holder, origin),
            None => self.holders.remove(&holder),
        };
    }

    /// A selection leaves one operand out, and so does a mask or a factor of zero.
    fn of_result(
        &self,
        (function, ty): (Function, Type),
        [a, b, c]: [Operand; 3],
        frame: &[u64],
    ) -> Option<Site> {
        let known = |operand: Operand| self.origin(operand).is_none().then(|| operand.value(frame));
        let has_zero = !ty.is_float() && [a, b].map(known).contains(&Some(0));
        match (function, known(c)) {
            (Function::Select, Some(condition)) => {
                self.origin(if condition as u32 != 0 { a } else { b })
            }
            (Function::And | Function::Mul | Function::MulAdd, _) if has_zero => self.origin(c),
            _ => self.first(&[a, b, c]),
        }
    }
}

impl Engine<'_> {
    /// Follows a thread's undefined values through the instruction that it is about to run.
    #[cold]
    pub(super) fn follow_undefined(&mut self, site: Site) {
        // A skipped read's value could decide a selection.
        if self.runner(site.thread).junk {
            self.learn(Fact::Needed(site.thread));
        }
        let Some(mut undefined) = self.runner_mut(site.thread).undefined.take() else { return };
        undefined.rejoin.take_if(|rejoin| *rejoin == site.pc);
        if undefined.rejoin.is_none()
            && let Some(shuffle) = self.step_undefined(&mut undefined, site)
        {
            self.fault(Fault::AbsentLane, site, Some(shuffle));
        }
        self.runner_mut(site.thread).undefined = Some(undefined);
    }

    /// Gives the shuffle whose value the instruction lets have an effect.
    fn step_undefined(&self, undefined: &mut Undefined, site: Site) -> Option<Site> {
        let (op, frame) = (self.op(site), self.frame(site.thread));
        let local = op.access().filter(|it| Memory::space_of(it.0.value(frame)) == Space::Local);
        let bytes = local.into_iter().flat_map(|(address, access)| {
            (address.value(frame)..).take(access.ty.bytes() as usize).map(Holder::LocalByte)
        });
        let (used, result) = match *op {
            Op::Compute { function, ty, operands, .. } => {
                (None, undefined.of_result((function, ty), operands, frame))
            }
            Op::Branch { .. } if !self.plan.relevance(site.thread).region(site.pc).has_effects => {
                let (origin, relevance) =
                    (undefined.of_inputs(op)?, self.plan.relevance(site.thread));
                for &register in
                    relevance.assigned_in_region(self.program.body_of(site.thread), site.pc)
                {
                    undefined.set(Holder::Register(register), Some(origin));
                }
                undefined.rejoin = Some(relevance.flow.rejoin(site.pc));
                return None;
            }
            Op::Store { address, value, .. } if local.is_some() => {
                let origin = undefined.origin(value);
                bytes.for_each(|byte| undefined.set(byte, origin));
                return undefined.origin(address.base);
            }
            Op::Warp { mask, .. } => return undefined.origin(mask),
            Op::Sleep { .. } => return None,
            _ => {
                let loaded = bytes.filter_map(|byte| undefined.holders.get(&byte)).next().copied();
                (undefined.of_inputs(op), loaded)
            }
        };
        op.outputs().for_each(|output| undefined.set(Holder::Register(output), result));
        used
    }

    /// Passes undefined values among the `threads` of a warp-wide instruction, and makes new ones.
    pub(super) fn exchange_undefined(
        &mut self,
        op: WarpOp,
        threads: &[ThreadId],
        lanes: &[Lane; WARP_SIZE],
    ) {
        let mut inputs = [[None; 3]; WARP_SIZE];
        for &thread in threads {
            if let Some(undefined) = &self.runner(thread).undefined
                && let Op::Warp { operands, .. } = self.op(self.site(thread))
            {
                inputs[self.program.thread(thread).lane()] =
                    operands.map(|it| undefined.origin(it));
            }
        }
        let of_any = inputs.iter().find_map(|[value, ..]| *value);
        for &thread in threads {
            let (site, lane) = (self.site(thread), self.program.thread(thread).lane());
            let Op::Warp { destination, predicate, .. } = *self.op(site) else { continue };
            let [of_value, of_predicate] = match (op, lanes[lane]) {
                (WarpOp::Shuffle(shuffle), Some([_, b, c])) => {
                    let source = shuffle.source(lane, b, c).unwrap_or(lane);
                    let is_new = lanes[source].is_none();
                    let of_choice = inputs[lane][1].or(inputs[lane][2]);
                    [of_choice.or(inputs[source][0]).or(is_new.then_some(site)), of_choice]
                }
                _ => [of_any; 2],
            };
            if of_value.is_some() || self.runner(thread).undefined.is_some() {
                let undefined = self.runner_mut(thread).undefined.get_or_insert_default();
                for (register, origin) in [(destination, of_value), (predicate, of_predicate)] {
                    register.into_iter().for_each(|it| undefined.set(Holder::Register(it), origin));
                }
            }
        }
    }

    /// The registers that the condition names have their effect when the thread exits.
    pub(super) fn observe_undefined(&mut self, id: ThreadId) {
        let Some(undefined) = &self.runner(id).undefined else { return };
        let origins = self.program.observed.iter().filter_map(|column| match column.subject {
            Subject::Register(thread, register) if thread == id => {
                undefined.origin(Operand::Register(register))
            }
            _ => None,
        });
        if let Some(shuffle) = origins.min() {
            self.fault(Fault::AbsentLane, shuffle, None);
        }
    }
}
