//! The settings that are worth offering for one program, whatever its language.

use itertools::{Itertools, iproduct};

use super::attendance::{self, Attendance};
use super::knob::{Effect, Kind, Knob, Setting, Splice, Spot};
use super::slots::{self, Gap, Passage};
use crate::program::{
    Barrier, Completion, Convergence, Dialect, Flow, Op, Operand, Order, Program, Proxy, Scope,
    Space, WarpOp,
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

/// The most ways to put one barrier into the threads of a litmus test.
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

    fn barriers(&self, body: usize, attendance: Attendance) -> Vec<Op> {
        let threads = &self.program.threads;
        let mut own = threads.iter().filter(|thread| thread.body.index() == body);
        let (home, in_grid) = (own.next().map(|thread| thread.placement), own.next().is_some());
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
        let (lanes, whole) = match attendance {
            Attendance::Ragged => return Vec::new(),
            Attendance::Latecomers => (None, true),
            Attendance::Lanes(lanes) => (Some(lanes), false),
            _ if in_grid => (self.shares_warps.then_some(u32::MAX), true),
            // The threads of a litmus test, if their CTA is one warp.
            _ => {
                let mates = threads
                    .iter()
                    .filter(|it| home.is_some_and(|home| home.cta == it.placement.cta));
                let lanes = mates.map(|it| (Some(it.placement) == home).then(|| 1 << it.lane()));
                (lanes.sum::<Option<u32>>().filter(|lanes| lanes.count_ones() > 1), true)
            }
        };
        let warp = lanes.map(|lanes| Op::Warp {
            op: WarpOp::Sync,
            mask: Operand::Constant(lanes.into()),
            operands: [Operand::UNUSED; 3],
            destination: None,
            predicate: None,
        });
        let cta = (whole && self.scopes.contains(&Scope::Cta)).then_some(Op::Barrier(cta));
        warp.into_iter().chain(cta).collect()
    }

    /// Whether an instruction is a fence or a barrier that can go, and what can stand in its place.
    pub fn alternatives(&self, spot: Spot) -> Option<(Kind, Vec<Op>)> {
        match self.op(spot) {
            Op::Fence { .. } => Some((Kind::Fence, self.fences(&self.access_scopes()))),
            Op::ProxyFence { .. } => Some((Kind::Fence, Vec::new())),
            Op::Warp { op: WarpOp::Sync, .. } => Some((Kind::Barrier, Vec::new())),
            Op::Barrier(Barrier { count: None, waits: true, reduce: None, .. }) => {
                let mut weaker = self.barriers(spot.0, Attendance::Whole);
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
            if !(matches!(ops.first(), Some(Op::Fence { .. })) && self.is_at_an_end(&gap.0)) {
                self.offer(Kind::Fence, &[gap], ops, spell);
            }
        }
        for scope in [Scope::Cta, Scope::Cluster] {
            for bodies in self.bodies_within(scope) {
                let places = self.in_step(&gaps, &bodies, scope);
                let attendances = match bodies[..] {
                    [body] => {
                        let gaps = places.iter().map(|together| &together[0].0).collect_vec();
                        attendance::at(self.program, body, &gaps)
                    }
                    _ => vec![Attendance::Unknown; places.len()],
                };
                for (together, attendance) in places.iter().zip(attendances) {
                    let ops = match (scope, attendance) {
                        (Scope::Cta, _) => self.barriers(bodies[0], attendance),
                        (_, Attendance::Ragged | Attendance::Lanes(_)) => continue,
                        _ => vec![Op::ClusterWait],
                    };
                    if let Some(knob) = self.offer(Kind::Barrier, together, &ops, spell) {
                        knob.attendance = attendance;
                    }
                }
            }
        }
        for bodies in self.bodies_within(Scope::Cta) {
            let barriers = |&body: &usize| {
                self.program.bodies[body]
                    .code
                    .iter()
                    .filter(|i| matches!(i.op, Op::Barrier(_)))
                    .count()
            };
            let most = bodies.iter().map(barriers).max();
            let late =
                bodies.iter().copied().filter(|body| Some(barriers(body)) < most).collect_vec();
            for together in self.in_step(&gaps, &late, Scope::Cta) {
                let ops = self.barriers(late[0], Attendance::Latecomers);
                if let Some(knob) = self.offer(Kind::Barrier, &together, &ops, spell) {
                    knob.attendance = Attendance::Latecomers;
                }
            }
        }
    }

    /// Whether nothing comes before a gap or nothing after it, so that a fence there orders nothing.
    fn is_at_an_end(&self, gap: &Gap) -> bool {
        gap.passages.iter().all(|&(body, (from, to))| {
            let code = &self.program.bodies[body].code;
            from.is_none() || code.get(slots::anchor(code, to)).is_none_or(|i| i.op == Op::Exit)
        })
    }

    /// The ways to take one gap from each of some bodies, for a barrier that they meet at.
    fn in_step<'g, 'i>(
        &self,
        gaps: &'g [(Gap, Inserter<'i>)],
        bodies: &[usize],
        scope: Scope,
    ) -> Vec<Vec<&'g (Gap, Inserter<'i>)>> {
        // Barriers pair off in order, so a new one must have as many before it in each thread.
        let pairs_off = |op: &Op| match scope {
            Scope::Cta => matches!(op, Op::Barrier(_)),
            _ => matches!(op, Op::ClusterArrive { .. } | Op::ClusterWait),
        };
        let phases = bodies.iter().map(|&index| {
            let body = &self.program.bodies[index];
            let flow = Flow::new(body);
            gaps.iter().filter(|(gap, _)| gap.passages[0].0 == index).into_group_map_by(
                |(gap, _)| {
                    let (_, (from, to)) = gap.passages[0];
                    let turns = |pc: usize| flow.loop_at(pc as u32).is_some();
                    let earlier = body.code[..to].iter().filter(|i| pairs_off(&i.op)).count();
                    (from.is_some_and(turns) && turns(to), earlier)
                },
            )
        });
        let phases = phases.filter(|phases| !phases.is_empty()).collect_vec();
        // None may come between an arrival at the cluster barrier and its wait.
        let keys = phases.iter().take(1).flat_map(|phases| phases.keys().sorted());
        let keys = keys.filter(|(_, earlier)| scope == Scope::Cta || earlier % 2 == 0);
        let together = keys.flat_map(|key| {
            let within = phases.iter().map(|phases| phases.get(key).cloned().unwrap_or_default());
            within.multi_cartesian_product()
        });
        together.take(if bodies.len() == 1 { usize::MAX } else { MOST_BARRIERS }).collect()
    }

    /// The bodies that meet in a CTA of several threads, or in a cluster of several CTAs.
    fn bodies_within(&self, scope: Scope) -> Vec<Vec<usize>> {
        let groups = self.program.threads.iter().into_group_map_by(|thread| match scope {
            Scope::Cta => thread.placement.cta,
            _ => thread.placement.cluster,
        });
        let crowded = groups.into_values().filter(|threads| {
            threads[1..]
                .iter()
                .any(|other| other.placement.common_scope(threads[0].placement) == scope)
        });
        let bodies =
            crowded.map(|threads| threads.iter().map(|t| t.body.index()).dedup().collect_vec());
        bodies.sorted().dedup().collect()
    }

    fn offer(
        &mut self,
        kind: Kind,
        gaps: &[&(Gap, Inserter)],
        ops: &[Op],
        spell: &dyn Fn(&Op) -> Option<String>,
    ) -> Option<&mut Knob> {
        if gaps.iter().all(|(gap, _)| ops.last().is_none_or(|op| self.adjoins(gap, op))) {
            return None;
        }
        let setting = |op: &Op| {
            let statement = spell(op)?;
            let splices = gaps.iter().flat_map(|(_, insert)| insert(&statement)).collect();
            Some(Setting::new(statement, Effect::Put(Some(op.clone())), splices))
        };
        let settings =
            [Setting::absent(Vec::new())].into_iter().chain(ops.iter().filter_map(setting));
        let places = gaps.iter().map(|(gap, _)| gap.place.clone()).collect();
        let knob = Knob { places, ..Knob::new(kind, gaps[0].0.span, Vec::new(), settings) };
        self.slots.push((
            self.knobs.len(),
            gaps.iter().flat_map(|(gap, _)| gap.passages.clone()).collect(),
        ));
        self.knobs.push(knob);
        self.knobs.last_mut()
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
        for bodies in self.bodies_within(Scope::Cta).into_iter().filter(|bodies| bodies.len() > 1) {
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
                        self.knobs[joined].places.extend(other.places);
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
