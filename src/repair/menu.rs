//! The settings that are worth offering for one program, whatever its language.

use itertools::{Itertools, iproduct};

use super::knob::{Effect, Kind, Knob, Setting, Splice, Spot};
use super::slots::{self, Gap, Passage};
use crate::program::{
    Barrier, Completion, Convergence, Dialect, Op, Operand, Order, Program, Proxy, Scope, Space,
    WarpOp,
};

/// The splices that put a statement into one gap.
pub(super) type Inserter<'a> = Box<dyn Fn(&str) -> Vec<Splice> + 'a>;

/// Gathers a program's knobs as its language's reader finds them.
pub(super) struct Menu<'a> {
    pub program: &'a Program,
    /// The narrowest scope of each pair of threads. Any other costs more, or orders no more.
    scopes: Vec<Scope>,
    proxies: Vec<Proxy>,
    shares_warps: bool,
    pub knobs: Vec<Knob>,
    /// For each knob that has no instruction yet, where it needs slots.
    pub slots: Vec<(usize, Vec<(usize, Passage)>)>,
}

/// The most ways to put one barrier into the threads of a litmus test's CTA.
const MOST_BARRIERS: usize = 256;

impl<'a> Menu<'a> {
    pub fn new(program: &'a Program) -> Self {
        let placements = program.threads.iter().map(|t| (t.launch, t.placement));
        let sorted =
            placements.sorted_by_key(|(launch, p)| (*launch, p.gpu, p.cluster, p.cta, p.warp));
        let neighbours = sorted
            .tuple_windows()
            .filter(|(a, b)| a.0 == b.0)
            .map(|(a, b)| (a.1, b.1))
            .collect_vec();
        let ops =
            program.bodies.iter().flat_map(|body| &body.code).map(|instruction| &instruction.op);
        let proxies = ops.filter_map(|op| match op {
            Op::Copy(copy) if copy.completion != Completion::Group => Some(Proxy::Async),
            _ => Some(op.access()?.1.proxy).filter(|&proxy| proxy != Proxy::Generic),
        });
        let aliased = program.memory.variables().iter().any(|variable| variable.alias_of.is_some());
        Menu {
            program,
            scopes: neighbours.iter().map(|(a, b)| a.common_scope(*b)).sorted().dedup().collect(),
            proxies: proxies.chain(aliased.then_some(Proxy::Generic)).unique().collect(),
            shares_warps: neighbours.iter().any(|(a, b)| a.warp == b.warp),
            knobs: Vec::new(),
            slots: Vec::new(),
        }
    }

    pub fn op(&self, (body, pc): Spot) -> &'a Op {
        &self.program.bodies[body].code[pc].op
    }

    /// The scopes for an access. An atomic needs one even when no other thread is in it.
    pub fn access_scopes(&self) -> Vec<Scope> {
        [Scope::Cta].into_iter().chain(self.scopes.iter().copied()).dedup().collect()
    }

    /// The strong orders that an instruction can have.
    pub fn orders(op: &Op) -> &'static [Order] {
        match op {
            Op::Load { .. } | Op::MbarrierWait { .. } => &[Order::Relaxed, Order::Acquire],
            Op::Atomic { destination: Some(_), .. } => {
                &[Order::Relaxed, Order::Acquire, Order::Release, Order::AcqRel]
            }
            _ => &[Order::Relaxed, Order::Release],
        }
    }

    /// The one-sided fences need a recent card, so only a file that has one is given more.
    fn fences(&self, scopes: &[Scope]) -> Vec<Op> {
        let mut code = self.program.bodies.iter().flat_map(|body| &body.code);
        let one_sided =
            code.any(|i| matches!(i.op, Op::Fence { order: Order::Acquire | Order::Release, .. }));
        let orders = [Order::Acquire, Order::Release, Order::AcqRel, Order::Sc];
        let qualifiers = iproduct!(&orders[if one_sided { 0 } else { 2 }..], scopes);
        qualifiers.map(|(&order, &scope)| Op::Fence { order, scope }).collect()
    }

    fn barriers(&self, body: usize) -> Vec<Op> {
        let in_grid = self
            .program
            .threads
            .iter()
            .filter(|thread| thread.body.index() == body)
            .nth(1)
            .is_some();
        // Compiled or not, a barrier that we add to a kernel must be one that its whole block reaches.
        let convergence = if in_grid || self.program.dialect == Dialect::CudaLitmus {
            Convergence::Block
        } else {
            Convergence::Warp
        };
        let cta = Barrier {
            id: Operand::Constant(0),
            count: None,
            waits: true,
            reduce: None,
            convergence,
        };
        let mask = Operand::Constant(u32::MAX.into());
        let operands = [Operand::UNUSED; 3];
        let warp =
            Op::Warp { op: WarpOp::Sync, mask, operands, destination: None, predicate: None };
        let cta = self.scopes.contains(&Scope::Cta).then_some(Op::Barrier(cta));
        (self.shares_warps && in_grid).then_some(warp).into_iter().chain(cta).collect()
    }

    /// Whether an instruction is a fence or a barrier that can go, and what can stand in its place.
    pub fn alternatives(&self, spot: Spot) -> Option<(Kind, Vec<Op>)> {
        match self.op(spot) {
            Op::Fence { .. } => Some((Kind::Fence, self.fences(&self.access_scopes()))),
            Op::ProxyFence { .. } => Some((Kind::Fence, Vec::new())),
            Op::Warp { op: WarpOp::Sync, .. } => Some((Kind::Barrier, Vec::new())),
            Op::Barrier(Barrier { count: None, waits: true, reduce: None, .. }) => {
                let mut weaker = self.barriers(spot.0);
                weaker.retain(|op| !matches!(op, Op::Barrier(_)));
                Some((Kind::Barrier, weaker))
            }
            _ => None,
        }
    }

    /// Offers every fence and barrier at each gap. `spell` writes one as a statement, if it can.
    pub fn fill(&mut self, gaps: Vec<(Gap, Inserter)>, spell: &dyn Fn(&Op) -> Option<String>) {
        let gaps = gaps.into_iter().filter(|(gap, _)| !gap.passages.is_empty());
        let gaps = gaps.unique_by(|(gap, _)| gap.passages.clone()).collect_vec();
        let proxy_fence = |&proxy: &Proxy| vec![Op::ProxyFence { proxy, space: None::<Space> }];
        let fences =
            self.proxies.iter().map(proxy_fence).chain([self.fences(&self.scopes)]).collect_vec();
        for (gap, ops) in iproduct!(&gaps, &fences) {
            self.offer(Kind::Fence, &[gap], ops, spell);
        }
        let program = self.program;
        for bodies in self.bodies_by_cta() {
            let within = |&body: &usize| {
                gaps.iter().filter(move |gap| gap.0.passages[0].0 == body).collect_vec()
            };
            let together =
                bodies.iter().map(within).filter(|gaps| !gaps.is_empty()).multi_cartesian_product();
            // Barriers pair off in order, so a new one must have as many before it in each thread.
            let earlier = |&(body, (_, to)): &(usize, Passage)| {
                program.bodies[body].code[..to]
                    .iter()
                    .filter(|i| matches!(i.op, Op::Barrier(_)))
                    .count()
            };
            let in_step = |together: &Vec<&(Gap, Inserter)>| {
                !together.is_empty()
                    && together.iter().map(|(gap, _)| earlier(&gap.passages[0])).all_equal()
            };
            let most = if bodies.len() == 1 { usize::MAX } else { MOST_BARRIERS };
            for together in together.filter(in_step).take(most) {
                self.offer(Kind::Barrier, &together, &self.barriers(bodies[0]), spell);
            }
        }
    }

    /// The bodies that meet in a CTA of several threads.
    fn bodies_by_cta(&self) -> Vec<Vec<usize>> {
        let ctas =
            self.program.threads.iter().map(|t| (t.placement.cta, t.body.index())).into_group_map();
        let crowded = ctas.into_values().filter(|bodies| bodies.len() > 1);
        crowded.map(|bodies| bodies.into_iter().dedup().collect_vec()).sorted().dedup().collect()
    }

    fn offer(
        &mut self,
        kind: Kind,
        gaps: &[&(Gap, Inserter)],
        ops: &[Op],
        spell: &dyn Fn(&Op) -> Option<String>,
    ) {
        if gaps.iter().all(|(gap, _)| ops.last().is_none_or(|op| self.adjoins(gap, op))) {
            return;
        }
        let setting = |op: &Op| {
            let statement = spell(op)?;
            let splices = gaps.iter().flat_map(|(_, insert)| insert(&statement)).collect();
            Some(Setting::new(statement, Effect::Put(Some(op.clone())), splices))
        };
        let settings =
            [Setting::absent(Vec::new())].into_iter().chain(ops.iter().filter_map(setting));
        let knob = Knob::new(kind, gaps[0].0.span, Vec::new(), settings);
        self.slots.push((
            self.knobs.len(),
            gaps.iter().flat_map(|(gap, _)| gap.passages.clone()).collect(),
        ));
        self.knobs.push(knob);
    }

    /// Whether a gap lies next to a knob that already offers what an instruction would do there.
    fn adjoins(&self, gap: &Gap, op: &Op) -> bool {
        let offers = |spot: Spot| {
            let mut knobs = self
                .knobs
                .iter()
                .filter(|knob| knob.kind != Kind::Access && knob.spots.contains(&spot));
            knobs.next().is_some()
                && matches!(
                    (self.op(spot), op),
                    (Op::Fence { .. }, Op::Fence { .. }) | (Op::Barrier(_), Op::Barrier(_))
                )
        };
        gap.passages.iter().all(|&(body, (from, to))| {
            from.is_some_and(|from| offers((body, from)))
                || offers((body, slots::anchor(&self.program.bodies[body].code, to)))
        })
    }

    /// In a litmus test a barrier is written once in each thread. Makes one knob of the first
    /// barriers of a CTA's threads, one of the second, and so on.
    pub fn join_barriers(&mut self) {
        for bodies in self.bodies_by_cta().into_iter().filter(|bodies| bodies.len() > 1) {
            let own = |&body: &usize| {
                let is_own = |knob: &Knob| {
                    knob.kind == Kind::Barrier && knob.spots.first().is_some_and(|s| s.0 == body)
                };
                self.knobs.iter().positions(is_own).collect_vec()
            };
            let columns = bodies.iter().map(own).filter(|own| !own.is_empty()).collect_vec();
            for (first, rest) in columns
                .split_first()
                .filter(|_| columns.iter().map(Vec::len).all_equal())
                .into_iter()
            {
                for (rank, &joined) in first.iter().enumerate() {
                    for column in rest {
                        let other = self.knobs[column[rank]].clone();
                        self.knobs[column[rank]].settings.truncate(1);
                        self.knobs[joined].spots.extend(other.spots);
                        for (setting, more) in
                            self.knobs[joined].settings.iter_mut().zip(other.settings)
                        {
                            setting.splices.extend(more.splices);
                        }
                    }
                }
            }
        }
    }
}
