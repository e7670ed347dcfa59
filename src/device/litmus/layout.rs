//! What one instance of a test needs of the card, and where its results go.

use itertools::Itertools;

use crate::program::{Error, Op, Program, Space, ThreadId, VariableId, WARP_SIZE};

const MOST_THREADS: usize = 2048;
const MOST_COLUMNS: usize = 256;
/// The largest cluster that every card with clusters takes.
const MOST_CLUSTER: u32 = 8;
const MOST_BYTES: u64 = 1 << 15;
/// The most instances that share a block.
const MOST_PACKED: u32 = 256;
pub const MOST_INSTANCES: u64 = 1 << 16;
/// Room for every instance's globals.
pub const ARENA_BYTES: u64 = 1 << 26;
pub const SECTOR: u64 = 32;

/// Why an instance has no outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    GaveUp = 1,
    FailedAssertion = 2,
    BadAddress = 3,
}

/// The threads of one CTA of the test, warp by warp.
#[derive(Debug)]
pub struct Cta {
    /// Its block among those that hold the same instances.
    pub block: u32,
    pub warps: Vec<Vec<ThreadId>>,
}

#[derive(Debug)]
pub struct Layout {
    /// Barriers and warp-wide instructions act on whole blocks and warps, so a test that has them
    /// gets blocks of its own shape. Other tests are packed many to a block.
    pub alone: bool,
    pub ctas: Vec<Cta>,
    pub clusters: u32,
    /// Blocks to a cluster on the card: those of the test's largest.
    pub cluster_size: u32,
    pub globals: Vec<VariableId>,
    /// The room for the largest global, in whole sectors.
    pub global_bytes: u64,
    /// Each shared variable, with its offset in an instance's part of shared memory.
    pub shared: Vec<(VariableId, u64)>,
    pub shared_bytes: u64,
}

pub fn operations(program: &Program) -> impl Iterator<Item = &Op> {
    program.bodies.iter().flat_map(|body| &body.code).map(|instruction| &instruction.op)
}

/// The refusal of something that the harness cannot run.
pub fn cannot_run(what: impl std::fmt::Display) -> Error {
    Error::new(format!("{what} cannot be run on a card"))
}

impl Layout {
    pub fn new(program: &Program) -> Result<Layout, Error> {
        let threads = &program.threads;
        let variables = program.memory.variables();
        if let Some(alias) = variables.iter().find(|variable| variable.alias_of.is_some()) {
            let span = Some(alias.span);
            return Err(Error { span, ..cannot_run(format!("the alias `{}`", alias.name)) });
        }
        let of = |space| {
            let ids = (0..variables.len() as u32).map(VariableId);
            ids.filter(move |id| variables[id.index()].space == space)
        };
        let room = |id: VariableId| variables[id.index()].bytes.max(1).next_multiple_of(SECTOR);
        let mut shared_bytes = 0;
        let shared = of(Space::Shared).map(|id| {
            shared_bytes += room(id);
            (id, shared_bytes - room(id))
        });
        let shared = shared.collect_vec();
        let globals = of(Space::Global).collect_vec();
        let global_bytes = globals.iter().map(|&id| room(id)).max().unwrap_or(SECTOR);
        let cluster_size = threads.iter().map(|t| u32::from(t.cluster_size)).max().unwrap_or(1);

        let refusals = [
            (threads.is_empty(), "no threads".to_owned()),
            (threads.iter().any(|t| t.placement.gpu > 0), "several GPUs".into()),
            (program.launches.len() > 1, "several launches".into()),
            (threads.len() > MOST_THREADS, format!("more than {MOST_THREADS} threads")),
            (threads.iter().any(|t| t.rank >= 1024), "more than 32 warps in a CTA".into()),
            (cluster_size > MOST_CLUSTER, format!("more than {MOST_CLUSTER} CTAs in a cluster")),
            (program.observed.len() > MOST_COLUMNS, format!("over {MOST_COLUMNS} observed values")),
            (
                shared_bytes.max(global_bytes) > MOST_BYTES || variables.len() > MOST_COLUMNS,
                format!("over {MOST_COLUMNS} variables or {MOST_BYTES} bytes of them"),
            ),
        ];
        if let Some((_, what)) = refusals.iter().find(|(refused, _)| *refused) {
            return Err(cannot_run(format!("a test with {what}")));
        }

        let by_cta = program.thread_ids().into_group_map_by(|&id| program.thread(id).placement.cta);
        let ctas = by_cta.into_iter().sorted().map(|(_, members)| {
            let first = program.thread(members[0]);
            let warp = |id: &ThreadId| usize::from(program.thread(*id).rank) / WARP_SIZE;
            let warps = members.into_iter().into_group_map_by(warp).into_iter().sorted();
            Cta {
                block: first.placement.cluster * cluster_size + u32::from(first.cluster_rank),
                warps: warps.map(|(_, lanes)| lanes).collect(),
            }
        });
        Ok(Layout {
            alone: operations(program).any(is_collective),
            ctas: ctas.collect(),
            clusters: threads.iter().map(|t| t.placement.cluster + 1).max().unwrap_or(1),
            cluster_size,
            globals,
            global_bytes,
            shared,
            shared_bytes,
        })
    }

    /// The most instances in a launch; a power of two.
    pub fn most_instances(&self) -> u32 {
        let fit = ARENA_BYTES / self.global_bytes / self.globals.len().max(1) as u64;
        1 << fit.min(MOST_INSTANCES).ilog2()
    }

    /// The most instances that one block holds; a power of two.
    pub fn most_per_block(&self) -> u32 {
        let fit = (MOST_BYTES / self.shared_bytes.max(1)).min(MOST_PACKED.into());
        if self.alone { 1 } else { self.most_instances().min(1 << fit.ilog2()) }
    }

    /// An instance's results are words: its [`Status`], a count of finished CTAs, a count of
    /// finished threads for each CTA, and from this word on the observed values.
    pub fn first_column(&self) -> usize {
        2 + self.ctas.len()
    }
}

fn is_collective(op: &Op) -> bool {
    matches!(
        op,
        Op::Barrier(_)
            | Op::LabelledBarrier { .. }
            | Op::ClusterArrive { .. }
            | Op::ClusterWait
            | Op::Warp { .. }
    )
}
