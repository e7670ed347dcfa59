//! A rough cost for each setting, which is known without running anything.

use itertools::Itertools;

use super::editor::Editor;
use super::knob::{Effect, Step, Version};
use crate::machine::{Constant, Profile};
use crate::program::{Flow, Op, Order, Scope};

/// For each knob and setting, a rough cost in cycles. It only sets the order of trial.
pub(super) struct Estimates(Vec<Vec<u64>>);

impl Estimates {
    pub fn new(editor: &Editor, profile: &Profile) -> Self {
        let round_trip = |scope: Scope| {
            let constant = [
                Constant::FenceBlock,
                Constant::FenceDevice,
                Constant::FenceDevice,
                Constant::FenceSystem,
            ];
            profile.get(constant[scope as usize]) as u64 + scope as u64
        };
        let flows = editor.slotted.bodies.iter().map(Flow::new).collect_vec();
        let costs = editor.knobs().iter().map(|knob| {
            let op = knob.spots.last().map(|&(body, pc)| &editor.slotted.bodies[body].code[pc].op);
            let own = op.and_then(Op::access).map(|(_, access)| access);
            let cost = |effect: &Effect| match *effect {
                Effect::Put(Some(Op::Fence { order: Order::Acquire, scope })) => 20 + scope as u64,
                Effect::Put(Some(Op::Fence { scope, .. })) => round_trip(scope) + 4,
                Effect::Put(Some(Op::Warp { .. })) => 4,
                Effect::Put(Some(Op::ClusterWait)) => 2 * round_trip(Scope::Cluster),
                Effect::Put(Some(_)) => 2 * profile.get(Constant::Barrier) as u64,
                Effect::Qualify(order, scope) => {
                    let scope = scope.or(own.map(|own| own.scope)).unwrap_or(Scope::Cluster);
                    match order.unwrap_or(Order::Relaxed) {
                        Order::Weak => 0,
                        order => {
                            let waits = u64::from(order.releases()) + u64::from(order == Order::Sc);
                            waits * round_trip(scope)
                                + 16 * u64::from(order.acquires())
                                + 2
                                + 2 * scope as u64
                        }
                    }
                }
                Effect::Put(None) | Effect::Seat(_) => 0,
            };
            let runs = knob
                .spots
                .iter()
                .map(|&(body, pc)| if flows[body].loop_at(pc as u32).is_some() { 2 } else { 1 });
            let runs: u64 = runs.sum();
            // Of two settings that cost the same, the file's own is the better.
            knob.settings
                .iter()
                .zip(0..)
                .map(|(s, index)| {
                    cost(&s.effect) * runs * 2 + u64::from(index > 0 && !s.is_absent())
                })
                .collect()
        });
        Estimates(costs.collect())
    }

    pub fn of_step(&self, (knob, setting): Step) -> u64 {
        self.0[knob][usize::from(setting)]
    }

    /// What a step adds to a version.
    pub fn extra(&self, version: &Version, step: Step) -> u64 {
        self.of_step(step).saturating_sub(self.of_step((step.0, version.0[step.0])))
    }

    pub fn of(&self, version: &Version) -> u64 {
        self.0.iter().zip(&version.0).map(|(costs, &setting)| costs[usize::from(setting)]).sum()
    }
}
