//! Whether the threads that reach an aligned barrier have come by the same instruction.

use itertools::Itertools;

use super::{Arrival, Engine, Status};
use crate::program::{Convergence, Op, Site, ThreadId};
use crate::search::Fault;

impl Engine<'_> {
    pub(super) fn check_convergence(&mut self, cta: &[ThreadId], arrivals: &[Arrival]) {
        let program = self.program;
        let thread = |site: Site| program.thread(site.thread);
        let convergence = |site: Site| match program.instruction(site).op {
            Op::Barrier(barrier) => barrier.convergence,
            _ => Convergence::None,
        };
        let is_whole = arrivals.iter().all(|arrival| arrival.count.is_none());
        for (a, b) in arrivals.iter().map(|arrival| arrival.site).tuple_windows() {
            let must_agree = match convergence(a) {
                Convergence::None => false,
                Convergence::Warp => {
                    is_whole || thread(a).placement.warp == thread(b).placement.warp
                }
                Convergence::Block => true,
            };
            if a.pc != b.pc && thread(a).body == thread(b).body && must_agree {
                return self.fault(Fault::BarrierDivergence, a, Some(b));
            }
        }
        let site = arrivals[0].site;
        // A body of its own with no such barrier stands for a thread that has returned.
        let went_round = |&thread: &ThreadId| {
            let end = program.body_of(thread).code.len() as u32;
            self.runner(thread).pc == end
                && (0..end).any(|pc| convergence(Site { thread, pc }) == Convergence::Block)
        };
        // Compiled code has no `return` to tell by, but such a thread runs what follows the barrier.
        let ran_on = |&other: &ThreadId| {
            let (runner, flow) = (self.runner(other), &self.plan.relevance(site.thread).flow);
            let follows = |pc: u32| {
                flow.post_dominates(pc, site.pc)
                    && (flow.loop_at(pc).is_none() || flow.loop_at(pc) != flow.loop_at(site.pc))
            };
            runner.status == Status::Exited
                && program.thread(other).body == thread(site).body
                && runner.last_access.is_some_and(follows)
        };
        let is_skipped = || match convergence(site) {
            Convergence::None => false,
            Convergence::Warp => is_whole && cta.iter().any(ran_on),
            Convergence::Block => cta.iter().any(went_round),
        };
        if arrivals.len() < cta.len() && is_skipped() {
            self.fault(Fault::BarrierDivergence, site, None);
        }
    }
}
