//! What is fixed about a program before it is searched.

use std::ops::Range;
use std::sync::OnceLock;

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Options;
use super::knowledge::Fact;
use super::liveness::Sinks;
use super::relevance::{Live, Relevance, Use};
use super::retry::{Retry, retries};
use crate::program::{
    Access, AtomicOp, BodyId, Function, Memory, Op, Operand, Order, Place, Program, Register, Site,
    Space, Subject, ThreadId, VariableId, Warps,
};

const FEW_ACCESSES: usize = 16;

pub(super) struct Plan<'a> {
    pub program: &'a Program,
    pub options: &'a Options,
    /// Whether the final values of `Program::observed` matter.
    pub observing: bool,
    /// Whether the search is for executions that the axioms forbid.
    pub refuting: bool,
    /// The thread numbers that each cluster's threads lie among.
    pub clusters: Vec<Range<u32>>,
    pub has_non_coherent_loads: bool,
    pub has_copies: bool,
    pub has_atomics: bool,
    pub has_mbarriers: bool,
    pub has_shared: bool,
    pub has_labels: bool,
    /// Whether a thread can wait for another to arrive or to exit.
    pub has_meetings: bool,
    /// Whether it can also be held up by a cluster barrier, a label or lockstep.
    pub meets_beyond_barriers: bool,
    observed_registers: FxHashMap<BodyId, Vec<Register>>,
    relevance: Vec<OnceLock<Relevance>>,
    retries: Vec<OnceLock<Vec<Retry>>>,
    twins: OnceLock<Vec<u32>>,
    writable: OnceLock<Vec<bool>>,
    steering: OnceLock<Vec<FixedBitSet>>,
}

impl<'a> Plan<'a> {
    pub fn new(program: &'a Program, options: &'a Options, observing: bool) -> Self {
        let mut clusters: Vec<Range<u32>> = Vec::new();
        for (id, thread) in (0..).zip(&program.threads) {
            let cluster = thread.placement.cluster as usize;
            clusters.resize(clusters.len().max(cluster + 1), 0..0);
            let span = &mut clusters[cluster];
            *span = if span.end == 0 { id } else { span.start }..id + 1;
        }
        let mut observed_registers: FxHashMap<BodyId, Vec<Register>> = FxHashMap::default();
        for observed in program.observed.iter().filter(|_| observing) {
            if let Subject::Register(thread, register) = observed.subject {
                observed_registers.entry(program.thread(thread).body).or_default().push(register);
            }
        }
        let ops =
            || program.bodies.iter().flat_map(|body| &body.code).map(|instruction| &instruction.op);
        Plan {
            program,
            options,
            observing,
            refuting: false,
            clusters,
            has_non_coherent_loads: ops()
                .any(|op| op.access().is_some_and(|(_, a)| a.non_coherent)),
            has_copies: ops().any(|op| matches!(op, Op::Copy(_) | Op::CopyArrive { .. })),
            has_atomics: ops().any(|op| op.reads() && op.writes()),
            has_shared: program
                .memory
                .variables()
                .iter()
                .any(|variable| variable.space == Space::Shared),
            has_meetings: options.warps == Warps::Lockstep || ops().any(super::region::is_meeting),
            meets_beyond_barriers: options.warps == Warps::Lockstep
                || ops().any(|op| matches!(op, Op::ClusterWait | Op::LabelledBarrier { .. })),
            has_labels: ops().any(|op| matches!(op, Op::LabelledBarrier { .. })),
            has_mbarriers: ops().any(|op| matches!(op, Op::MbarrierInit { .. })),
            observed_registers,
            relevance: program.bodies.iter().map(|_| OnceLock::new()).collect(),
            retries: program.bodies.iter().map(|_| OnceLock::new()).collect(),
            twins: OnceLock::new(),
            writable: OnceLock::new(),
            steering: OnceLock::new(),
        }
    }

    #[inline]
    pub fn relevance(&self, thread: ThreadId) -> &Relevance {
        self.relevance_of(self.program.thread(thread).body)
    }

    #[inline]
    fn relevance_of(&self, body: BodyId) -> &Relevance {
        self.relevance[body.index()].get_or_init(|| {
            Relevance::new(&self.program.bodies[body.index()], self.observed_registers(body))
        })
    }

    /// Whether a read's value can steer a thread round a fence, an acquire or a release. What comes
    /// next then follows the read in one execution, depends on it in none, and so may be its source.
    pub fn steers(&self, read: Site) -> bool {
        let program = self.program;
        let steering = self.steering.get_or_init(|| {
            let reads = |sinks: Sinks| {
                let bodies = (0..).map(BodyId).zip(&program.bodies);
                bodies.map(|(id, body)| self.relevance_of(id).reads_into(body, sinks)).collect_vec()
            };
            let direct = reads(Sinks::Ordering);
            if direct.iter().all(FixedBitSet::is_clear) {
                direct
            } else {
                reads(Sinks::OrderingOrWrites)
            }
        });
        steering[program.thread(read.thread).body.index()].contains(read.pc as usize)
    }

    /// Whether a global variable keeps its initial value: its address goes nowhere but to loads.
    #[inline]
    pub fn is_read_only(&self, variable: VariableId) -> bool {
        let writable = self.writable.get_or_init(|| {
            let memory = &self.program.memory;
            let mut writable = memory
                .variables()
                .iter()
                .map(|variable| variable.space != Space::Global)
                .collect_vec();
            let mut escapes = |address: u64| {
                if let Some((id, _)) = memory.nearest(address) {
                    writable[memory.variable(id).alias_of.unwrap_or(id).index()] = true;
                }
            };
            for body in &self.program.bodies {
                body.registers.iter().copied().for_each(&mut escapes);
                for instruction in body.code.iter().filter(|i| !matches!(i.op, Op::Load { .. })) {
                    escapes(
                        instruction.op.access().map_or(0, |(address, _)| address.offset as u64),
                    );
                    instruction.op.clone().visit_operands(|operand| {
                        if let Operand::Constant(value) = *operand {
                            escapes(value);
                        }
                    });
                }
            }
            let words =
                memory.variables().iter().flat_map(|variable| variable.initial.as_chunks::<8>().0);
            words.copied().map(u64::from_le_bytes).for_each(escapes);
            writable
        });
        !writable[variable.index()]
    }

    /// The optimistic update that an instruction is part of.
    #[inline]
    pub fn retry_at(&self, site: Site) -> Option<Retry> {
        if !self.has_atomics || !self.options.reductions || self.refuting {
            return None;
        }
        let body = self.program.thread(site.thread).body.index();
        let all = self.retries[body]
            .get_or_init(|| retries(&self.program.bodies[body], self.relevance(site.thread)));
        all.iter().copied().find(|retry| (retry.load..=retry.swap).contains(&site.pc))
    }

    pub fn live_at(&self, site: Site) -> &Live {
        self.relevance(site.thread).live_at(self.program.body_of(site.thread), site.pc)
    }

    pub fn observed_registers(&self, body: BodyId) -> &[Register] {
        self.observed_registers.get(&body).map_or(&[], Vec::as_slice)
    }

    /// Whether an atomic can run in any order with its like: the sum is the same, nothing looks at
    /// the old value, and nothing acquires through it. A sum of floats is checked when it is read.
    pub fn commutes(&self, site: Site) -> bool {
        use Function::{Add, And, Max, Min, Or, Sub, Xor};
        let Op::Atomic {
            op: AtomicOp::Apply(function @ (Add | Sub | And | Or | Xor | Min | Max)),
            access,
            ..
        } = self.program.instruction(site).op
        else {
            return false;
        };
        if !self.options.reductions || self.refuting || access.ty.is_float() && function != Add {
            return false;
        }
        let relevance = self.relevance(site.thread);
        relevance.use_of(site.pc) == Use::Dead && !relevance.may_acquire_from(site.pc)
    }

    /// Facts that can be read off a litmus test's text, and whether they say of every read whether
    /// it must wait.
    ///
    /// Learning that by running is far cheaper for locks, but misses a write that only its own value
    /// leads to. So a test with a loop is told only if it is small and can skip an access.
    pub fn evident_facts(&self) -> (Vec<Fact>, bool) {
        let program = self.program;
        if program.launches.iter().any(|launch| !launch.kernel.is_empty()) {
            return (Vec::new(), false);
        }
        let mut all_constant = !self.has_copies;
        let mut computes_address = false;
        let mut accesses: Vec<(Place, Site, Access, bool)> = Vec::new();
        for thread in program.thread_ids() {
            for (pc, instruction) in (0..).zip(&program.body_of(thread).code) {
                let Some((address, access)) = instruction.op.access() else { continue };
                if address.base.register().is_some() {
                    computes_address = true;
                } else if Memory::space_of(address.value(&[])) != Space::Local
                    && let Ok((place, alias)) = program.resolve(
                        program.thread(thread),
                        address.value(&[]),
                        access.ty.bytes(),
                    )
                {
                    let proxied =
                        alias != place.variable || access.proxy != crate::program::Proxy::Generic;
                    accesses.push((place, Site { thread, pc }, access, proxied));
                }
            }
        }
        all_constant &= accesses.iter().map(|access| access.2.ty.bytes()).all_equal();
        let relevances = || program.thread_ids().map(|thread| self.relevance(thread));
        let can_skip = accesses.len() <= FEW_ACCESSES
            && (computes_address || relevances().any(|relevance| relevance.can_skip_effect));
        let told = can_skip || !relevances().any(Relevance::has_loop);
        accesses.sort_unstable_by_key(|access| (access.0, access.1));
        let mut facts = Vec::new();
        for group in accesses.chunk_by(|a, b| a.0 == b.0) {
            let op = |site: Site| &program.instruction(site).op;
            let writers = group.iter().map(|access| access.1).filter(|&site| op(site).writes());
            let proxied = group.iter().any(|access| access.3);
            let shared = group[0].1.thread != group[group.len() - 1].1.thread
                && writers.clone().next().is_some();
            // Running ahead may skip a write to it, and only the graph holds a read to its source.
            let may_be_skipped = can_skip
                && group.iter().any(|access| op(access.1).reads() && !self.commutes(access.1))
                && !self.is_read_only(group[0].0.variable);
            let contended = may_be_skipped
                || proxied
                || shared && !group.iter().all(|access| self.commutes(access.1));
            for &(place, site, access, _) in group {
                facts.extend(contended.then_some(Fact::Contended(place, access.ty.bytes())));
                facts.extend(proxied.then_some(Fact::OutOfOrder(place)));
                if told && (shared || proxied) {
                    facts.extend(op(site).reads().then_some(Fact::Waits(site, place)));
                    facts.extend(op(site).writes().then_some(Fact::LateWriter(place, site)));
                }
            }
        }
        (facts, told && all_constant && !computes_address)
    }

    /// The threads that only read, if the findings are all that is wanted.
    ///
    /// Such a thread can only rule executions out, and a finding involves at most one of them, so
    /// each can be searched with the others left out.
    pub fn observers(&self) -> Vec<ThreadId> {
        let program = self.program;
        if self.observing
            || self.has_meetings
            || !self.options.reductions
            || program.launches.len() > 1
        {
            return Vec::new();
        }
        let only_reads = |op: &Op| match *op {
            Op::Fence { order, .. } => order != Order::Sc,
            Op::Compute { .. } | Op::Special { .. } | Op::Branch { .. } | Op::Load { .. } => true,
            _ => matches!(op, Op::Assert { .. } | Op::Sleep { .. } | Op::Exit),
        };
        let observes = program
            .bodies
            .iter()
            .map(|body| body.code.iter().all(|i| only_reads(&i.op)))
            .collect_vec();
        let is_seated = |thread: &ThreadId| {
            program.launches[usize::from(program.thread(*thread).launch)].kernel.is_empty()
        };
        program
            .thread_ids()
            .take_while(is_seated)
            .filter(|&thread| observes[program.thread(thread).body.index()])
            .collect()
    }

    /// For each thread, the first thread that nothing tells it from.
    pub fn twins(&self) -> &[u32] {
        self.twins.get_or_init(|| {
            let program = self.program;
            let mut first_of_class = FxHashMap::default();
            let mut first_of_code = FxHashMap::default();
            let code_of = |(index, body): (u32, &'a crate::program::Body)| {
                let ops = body.code.iter().map(|instruction| &instruction.op).collect_vec();
                let plain = |op: &&Op| match op {
                    Op::Compute { .. } | Op::Branch { .. } | Op::Fence { .. } => true,
                    Op::Assert { .. } | Op::Sleep { .. } | Op::Exit => true,
                    _ => op.access().is_some(),
                };
                let anonymous =
                    ops.iter().all(plain) && self.observed_registers(BodyId(index)).is_empty();
                anonymous.then(|| *first_of_code.entry((ops, &body.registers)).or_insert(index))
            };
            let codes = (0..).zip(&program.bodies).map(code_of).collect_vec();
            // A waiver tells one thread's line from another's.
            let possible =
                self.options.reductions && !self.has_meetings && program.waivers.is_empty();
            let class = |(id, thread): (u32, &crate::program::Thread)| {
                let Some(code) = codes[thread.body.index()].filter(|_| possible) else { return id };
                let alone =
                    self.clusters[thread.placement.cluster as usize].len() == 1 && !self.has_shared;
                let seat = if alone { Ok(thread.placement.gpu) } else { Err(thread.placement.cta) };
                *first_of_class.entry((code, seat, thread.launch)).or_insert(id)
            };
            (0..).zip(&program.threads).map(class).collect()
        })
    }
}
