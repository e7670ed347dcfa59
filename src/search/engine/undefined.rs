//! Follows undefined bits through threads and among the lanes of a warp, up to their effects.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::{Engine, Runner};
use crate::program::{
    Lane, Observed, Op, Operand, Register, Site, Subject, ThreadId, Vote, WARP_SIZE, WarpOp,
};
use crate::search::Fault;
use crate::search::knowledge::Fact;
use crate::search::undefined::{Bits, Side, Sides, Undefined};

/// What a thread that has undefined bits keeps.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Following {
    undefined: Undefined,
    /// It is on one side of an undefined branch, and `undefined` is as it will be at this pc.
    resume: Option<u32>,
}

impl Runner {
    pub(super) fn undefined_digest(&self) -> u64 {
        self.following.as_ref().map_or(0, |following| FxBuildHasher.hash_one(following))
    }
}

impl Engine<'_> {
    /// Passes over the instruction that a thread is about to run. Says whether any bits are left.
    #[cold]
    pub(super) fn follow_undefined(&mut self, site: Site) -> bool {
        let Some(mut following) = self.runner_mut(site.thread).following.take() else {
            return false;
        };
        following.resume.take_if(|pc| *pc == site.pc);
        if following.resume.is_none() {
            self.forget_dead(&mut following.undefined, site);
            if following.undefined.0.is_empty() {
                return false;
            }
            if let Some(bits) = self.step_undefined(&mut following, site) {
                self.fault(Fault::AbsentLane, site, Some(bits.shuffle));
            }
        }
        self.runner_mut(site.thread).following = Some(following);
        true
    }

    /// At the end of a turn, so that a long loop is not followed for nothing.
    fn forget_dead(&self, undefined: &mut Undefined, site: Site) {
        let is_register = |column: &Observed| matches!(column.subject, Subject::Register(..));
        if matches!(*self.op(site), Op::Branch { target, .. } if target <= site.pc)
            && !self.program.observed.iter().any(is_register)
        {
            let (live, local) =
                (self.plan.live_at(site), self.program.body_of(site.thread).registers.len());
            undefined
                .0
                .retain(|&word, _| word >= local || live.all.contains(&Register(word as u32)));
        }
    }

    fn step_undefined(&mut self, following: &mut Following, site: Site) -> Option<Bits> {
        let (program, op, undefined) = (self.program, self.op(site), &mut following.undefined);
        let test = undefined.of_test(op, self.frame(site.thread));
        if self.runner(site.thread).junk
            && (test.is_some() || self.may_choose_by_junk(undefined, site))
        {
            self.learn(Fact::Needed(site.thread));
        }
        let frame = &self.frame(site.thread)[..self.frame_words(site.thread)];
        let Some(bits) = test else {
            return undefined.step(program.body_of(site.thread), op, frame);
        };
        let branch = Side { pc: site.pc, frame: frame.to_vec(), undefined: undefined.clone() };
        let flow = &self.plan.relevance(site.thread).flow;
        let Some(joined) =
            Sides::new(program, program.thread(site.thread), flow).join(branch, bits.shuffle)
        else {
            return test;
        };
        *following = Following { undefined: joined.undefined, resume: Some(joined.pc) };
        None
    }

    /// Whether the stand-in for a skipped read could decide where undefined bits go.
    fn may_choose_by_junk(&self, undefined: &Undefined, site: Site) -> bool {
        let (op, mut is_unsure) = (self.op(site), false);
        if matches!(op, Op::Branch { .. })
            || matches!(op, Op::Compute { .. }) && undefined.of_inputs(op).is_some()
        {
            let live = self.plan.live_at(site);
            op.for_each_input(|input| {
                is_unsure |= undefined.of(Operand::Register(input)).is_none()
                    && live.all.contains(&input)
                    && !live.needed.contains(&input)
            });
        }
        is_unsure
    }

    /// Passes undefined bits among the `threads` of a warp-wide instruction, and makes new ones.
    pub(super) fn exchange_undefined(
        &mut self,
        op: WarpOp,
        threads: &[ThreadId],
        lanes: &[Lane; WARP_SIZE],
    ) {
        let is_defined = |&thread: &ThreadId| self.runner(thread).following.is_none();
        if threads.len() == WARP_SIZE && threads.iter().all(is_defined) {
            return;
        }
        let mut inputs = [[None; 3]; WARP_SIZE];
        for &thread in threads {
            if let Some(following) = &self.runner(thread).following
                && let Op::Warp { operands, .. } = self.op(self.site(thread))
            {
                inputs[self.program.thread(thread).lane()] =
                    operands.map(|it| following.undefined.of(it));
            }
        }
        let mask = match op {
            WarpOp::Vote(Vote::Ballot) => inputs
                .iter()
                .rev()
                .fold(0, |mask, [value, ..]| mask << 1 | u64::from(value.is_some())),
            WarpOp::Vote(_) => 1,
            _ => u64::MAX,
        };
        let of_all = inputs.iter().find_map(|[value, ..]| value.map(|bits| Bits { mask, ..bits }));
        for &thread in threads {
            let (site, lane) = (self.site(thread), self.program.thread(thread).lane());
            let Op::Warp { destination, predicate, .. } = *self.op(site) else { continue };
            let [of_value, of_predicate] = match (op, lanes[lane]) {
                (WarpOp::Shuffle(shuffle), Some([_, b, c])) => {
                    let source = shuffle.source(lane, b, c).unwrap_or(lane);
                    let new = lanes[source].is_none().then_some(Bits { mask, shuffle: site });
                    let of_choice =
                        inputs[lane][1].or(inputs[lane][2]).map(|bits| Bits { mask, ..bits });
                    [of_choice.or(inputs[source][0]).or(new), of_choice]
                }
                _ => [of_all; 2],
            };
            if of_value.is_some() || self.runner(thread).following.is_some() {
                let following = self.runner_mut(thread).following.get_or_insert_default();
                for (register, bits) in [(destination, of_value), (predicate, of_predicate)] {
                    register.into_iter().for_each(|it| following.undefined.set(it.index(), bits));
                }
            }
        }
    }

    /// The registers that the condition names have their effect when the thread exits.
    pub(super) fn observe_undefined(&mut self, id: ThreadId) {
        let Some(following) = &self.runner(id).following else { return };
        let observed = self.program.observed.iter().find_map(|column| match column.subject {
            Subject::Register(thread, register) if thread == id => {
                following.undefined.of(Operand::Register(register))
            }
            _ => None,
        });
        if let Some(bits) = observed {
            self.fault(Fault::AbsentLane, bits.shuffle, None);
        }
    }
}
