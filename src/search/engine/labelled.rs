//! Dartagnan's `bar.cta.*`, which waits for each occurrence of its label in the CTA's text.
//!
//! There, waiting is a constraint and not a schedule: threads that wait for each other in a circle
//! can hang, and can also all pass. Under `sc` they only hang.

use super::{Engine, Status};
use crate::model::{Action, Edge};
use crate::program::{Op, Operand, Site, ThreadId};
use crate::search::graph::{NONE, NodeId, Position};

#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    site: Site,
    /// Arrivals meet when this is equal: CTA, label, number, and turn of any loop.
    instance: (u32, u64, Option<u64>, usize),
    quorum: Option<u64>,
    /// What it publishes, and its own event, which receives unless it is an `arrive`.
    before: NodeId,
    node: NodeId,
    acquires: bool,
}

impl Engine<'_> {
    pub(super) fn arrive_at_label(&mut self, site: Site) {
        let Op::LabelledBarrier { label, id, quorum, acquires } = *self.op(site) else { return };
        let thread = site.thread;
        let turn = self.labelled.iter().filter(|earlier| earlier.site == site).count();
        if turn >= self.pass.turns {
            return self.give_up(thread, crate::program::Cut::Loop(site));
        }
        self.now.synchronised = true;
        self.count_effect(thread);
        let value = |operand: Operand| operand.value(self.frame(thread));
        let (instance, quorum) = (
            (self.program.thread(thread).placement.cta, label, id.map(value), turn),
            quorum.map(value),
        );
        let position = self.runner(thread).position;
        let node = self.graph.push_fence(self.event(Action::Barrier, site), position);
        let runner = self.runner_mut(thread);
        (runner.position, runner.status) = (Position::at(node), Status::Labelled);
        self.labelled.push(Arrival {
            site,
            instance,
            quorum,
            before: position.cursor,
            node,
            acquires,
        });
    }

    /// Whether an arrival is still to be told if it publishes.
    pub(super) fn has_new_label(&self) -> bool {
        self.publishes.len() < self.labelled.len()
    }

    /// Whether that arrival publishes. Of a quorum barrier's arrivals, any quorum may be those that do.
    pub(super) fn label_options(&self) -> &'static [bool] {
        let arrival = &self.labelled[self.publishes.len()];
        match arrival.quorum {
            None => &[true],
            Some(quorum) if self.publishers(arrival) >= quorum => &[false],
            Some(_) => &[true, false],
        }
    }

    pub(super) fn settle_label(&mut self, publishes: bool) {
        let newest = self.labelled[self.publishes.len()];
        self.publishes.push(publishes);
        for index in 0..self.publishes.len() - 1 {
            let other = self.labelled[index];
            for (from, to, published) in
                [(other, newest, self.publishes[index]), (newest, other, publishes)]
            {
                if !published || from.instance != to.instance || from.before == NONE {
                    continue;
                }
                if to.acquires {
                    self.graph.link(from.before, to.node, Edge::Barrier);
                } else {
                    self.graph.links.push((from.before, to.node, Edge::Rendezvous));
                }
            }
        }
        if self.has_new_label() {
            return;
        }
        let blocked: Vec<_> = self
            .blocked_arrivals()
            .filter(|arrival| self.is_complete(arrival))
            .map(|arrival| arrival.site.thread)
            .collect();
        self.share_delay(&blocked);
        blocked.into_iter().for_each(|thread| self.resume(thread));
    }

    fn publishers(&self, arrival: &Arrival) -> u64 {
        let settled = self.labelled.iter().zip(&self.publishes);
        settled
            .filter(|(other, publishes)| **publishes && other.instance == arrival.instance)
            .count() as u64
    }

    fn blocked_arrivals(&self) -> impl Iterator<Item = &Arrival> {
        self.labelled.iter().filter(|arrival| self.is_blocked(arrival))
    }

    fn is_blocked(&self, arrival: &Arrival) -> bool {
        let is_latest = || {
            !self
                .labelled
                .iter()
                .any(|other| other.site == arrival.site && other.instance.3 > arrival.instance.3)
        };
        self.runner(arrival.site.thread).status == Status::Labelled
            && self.site(arrival.site.thread) == arrival.site
            && is_latest()
    }

    fn is_complete(&self, arrival: &Arrival) -> bool {
        if let Some(quorum) = arrival.quorum {
            return self.publishers(arrival) >= quorum;
        }
        let (cta, wanted_label, wanted_id, turn) = arrival.instance;
        let mut threads = self
            .program
            .thread_ids()
            .filter(|&thread| self.program.thread(thread).placement.cta == cta);
        threads.all(|thread| {
            (0..).zip(&self.program.body_of(thread).code).all(|(pc, instruction)| {
                let Op::LabelledBarrier { label, id, .. } = instruction.op else { return true };
                let may_match = match (id, wanted_id) {
                    (Some(Operand::Constant(id)), Some(wanted)) => id == wanted,
                    (id, wanted) => id.is_some() == wanted.is_some(),
                };
                let arrived =
                    |other: &Arrival| other.site == Site { thread, pc } && other.instance.3 == turn;
                label != wanted_label || !may_match || self.labelled.iter().any(arrived)
            })
        })
    }

    /// Lets threads that are running ahead through their barriers. False if none waits at one.
    pub(super) fn pass_labels_ahead(&mut self) -> bool {
        while self.has_new_label() {
            self.settle_label(true);
        }
        if self.ready.is_empty()
            && let Some(thread) = self.first_at_label()
        {
            self.resume(thread);
        }
        !self.ready.is_empty()
    }

    /// A thread that might pass if the others, who wait for it, did too.
    pub(super) fn first_at_label(&self) -> Option<ThreadId> {
        self.blocked_arrivals().next().map(|arrival| arrival.site.thread)
    }

    /// Whether each thread that passed a barrier could, and each that waits at one must.
    pub(super) fn labels_agree(&self) -> bool {
        self.labelled.iter().all(|arrival| {
            let arrived =
                self.labelled.iter().filter(|other| other.instance == arrival.instance).count();
            match self.is_blocked(arrival) {
                true => arrival.quorum.is_none_or(|quorum| (arrived as u64) < quorum),
                false => self.is_complete(arrival),
            }
        })
    }
}
