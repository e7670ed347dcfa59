//! Threads, where they run, and the special registers that tell them so.

use itertools::{Itertools, iproduct};

use super::{Error, Program, Scope, index_type};

pub const WARP_SIZE: usize = 32;

index_type! {
    /// A thread of a program.
    ThreadId
}

index_type! {
    /// A body of a program.
    BodyId
}

/// What is guaranteed about the lanes of a warp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Warps {
    /// Nothing, as since Volta.
    #[default]
    Independent,
    /// Converged lanes make each strong access together, as before Volta.
    Lockstep,
}

/// Where a thread runs. Each number is dense and unique across the whole program, and the CTAs
/// of a cluster are consecutive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub gpu: u32,
    pub cluster: u32,
    pub cta: u32,
    pub warp: u32,
}

impl Placement {
    /// The narrowest scope that holds both threads.
    #[inline]
    pub fn common_scope(self, other: Placement) -> Scope {
        if self.cta == other.cta {
            Scope::Cta
        } else if self.cluster == other.cluster {
            Scope::Cluster
        } else if self.gpu == other.gpu {
            Scope::Gpu
        } else {
            Scope::Sys
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    pub body: BodyId,
    pub placement: Placement,
    /// The linear `blockIdx`.
    pub block: u32,
    /// The linear `threadIdx`; its low five bits are the lane.
    pub rank: u16,
    /// An index into `Program::launches`.
    pub launch: u16,
    pub cluster_rank: u8,
    pub cluster_size: u8,
}

impl Thread {
    pub fn lane(&self) -> usize {
        usize::from(self.rank) % WARP_SIZE
    }
}

/// The shape of one launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The kernel's name; empty when each thread has a body of its own.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub dynamic_shared_bytes: u32,
}

impl Launch {
    pub fn blocks(&self) -> u64 {
        self.grid.iter().map(|&side| u64::from(side)).product()
    }
}

/// A placement as a litmus test writes it. CTA and cluster numbers are for each GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seat {
    pub gpu: u32,
    /// `None` for a CTA that is alone in its cluster.
    pub cluster: Option<u32>,
    pub cta: u32,
    /// `None` for a warp of the thread's own.
    pub warp: Option<u32>,
    /// `None` for the first free lane.
    pub lane: Option<u32>,
}

/// A special register. An axis is 0 for x, 1 for y and 2 for z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    ThreadIndex(u8),
    BlockSize(u8),
    BlockIndex(u8),
    GridSize(u8),
    /// The size of a cluster, in blocks.
    ClusterSize(u8),
    ClusterRank,
    Lane,
    Warp,
    DynamicSharedBytes,
    /// `%clock64` or `%globaltimer`. Only the timed machine gives it a value other than 0.
    Clock,
}

fn volume(shape: [u32; 3]) -> u64 {
    shape.iter().fold(1, |all, &side| all.saturating_mul(side.into()))
}

fn coordinates(linear: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [linear % x, linear / x % y, linear / x / y]
}

impl Program {
    /// The most threads in one program.
    pub const MAX_THREADS: u64 = 1 << 22;

    pub fn special(&self, thread: &Thread, special: Special) -> u64 {
        let launch = &self.launches[usize::from(thread.launch)];
        let value = match special {
            Special::ThreadIndex(axis) => {
                coordinates(thread.rank.into(), launch.block)[usize::from(axis)]
            }
            Special::BlockSize(axis) => launch.block[usize::from(axis)],
            Special::BlockIndex(axis) => coordinates(thread.block, launch.grid)[usize::from(axis)],
            Special::GridSize(axis) => launch.grid[usize::from(axis)],
            Special::ClusterSize(axis) => launch.cluster[usize::from(axis)],
            Special::ClusterRank => thread.cluster_rank.into(),
            Special::Lane => thread.lane() as u32,
            Special::Warp => u32::from(thread.rank) / WARP_SIZE as u32,
            Special::DynamicSharedBytes => launch.dynamic_shared_bytes,
            Special::Clock => 0,
        };
        value.into()
    }

    /// `P1`, or `block 2, thread 17` in a grid.
    pub fn thread_name(&self, id: ThreadId) -> String {
        let thread = self.thread(id);
        if self.launches[usize::from(thread.launch)].kernel.is_empty() {
            format!("P{}", id.0)
        } else {
            format!("block {}, thread {}", thread.block, thread.rank)
        }
    }

    /// Adds a launch in which every thread runs `body`.
    pub fn launch_grid(&mut self, launch: Launch, body: BodyId) -> Result<(), Error> {
        let Launch { grid, block, cluster, .. } = launch;
        if !(1..=1024).contains(&volume(block)) {
            return Err(Error::new("a block must have a thread, and the limit is 1,024"));
        }
        let tiles = (0..3).all(|axis| cluster[axis] > 0 && grid[axis] % cluster[axis] == 0);
        if volume(grid) == 0 || !tiles || volume(cluster) > 16 {
            return Err(Error::new(
                "a grid must be one or more whole clusters, whose limit is 16 blocks",
            ));
        }
        let room = Self::MAX_THREADS - self.threads.len() as u64;
        if volume(grid).saturating_mul(volume(block)) > room || self.launches.len() >= 1 << 16 {
            let limit = Self::MAX_THREADS;
            return Err(Error::new(format!("too many threads: the limit is {limit}")));
        }
        let mut next = self.threads.last().map_or(Placement::default(), |last| Placement {
            gpu: 0,
            cluster: last.placement.cluster + 1,
            cta: last.placement.cta + 1,
            warp: last.placement.warp + 1,
        });
        let corners = |axis: usize| (0..grid[axis]).step_by(cluster[axis] as usize);
        for (z, y, x) in iproduct!(corners(2), corners(1), corners(0)) {
            for cluster_rank in 0..volume(cluster) as u32 {
                let [dx, dy, dz] = coordinates(cluster_rank, cluster);
                self.threads.extend((0..volume(block) as u32).map(|rank| Thread {
                    body,
                    placement: Placement { warp: next.warp + rank / WARP_SIZE as u32, ..next },
                    block: x + dx + grid[0] * (y + dy + grid[1] * (z + dz)),
                    rank: rank as u16,
                    launch: self.launches.len() as u16,
                    cluster_rank: cluster_rank as u8,
                    cluster_size: volume(cluster) as u8,
                }));
                next.cta += 1;
                next.warp += (volume(block) as u32).div_ceil(WARP_SIZE as u32);
            }
            next.cluster += 1;
        }
        self.launches.push(launch);
        Ok(())
    }

    /// Makes the only launch: thread `i` runs body `i` at `seats[i]`.
    pub fn seat_threads(&mut self, seats: &[Seat]) -> Result<(), Error> {
        let cta_of = |seat: &Seat| (seat.gpu, seat.cluster.ok_or(seat.cta), seat.cta);
        let ctas = seats.iter().map(cta_of).sorted().dedup().collect_vec();
        if !ctas.iter().map(|cta| (cta.0, cta.2)).all_unique() {
            return Err(Error::new("a CTA is placed in two clusters"));
        }
        let gpus = ctas.iter().map(|cta| cta.0).dedup().collect_vec();
        let clusters = ctas.iter().map(|cta| (cta.0, cta.1)).dedup().collect_vec();
        let warp_of = |(i, seat): (usize, &Seat)| (cta_of(seat), seat.warp.ok_or(i));
        let warps = seats.iter().enumerate().map(warp_of).sorted().dedup().collect_vec();
        let mut taken = vec![0u32; warps.len()];
        let mut lanes = vec![0; seats.len()];
        for (i, seat) in seats.iter().enumerate().sorted_by_key(|(_, seat)| seat.lane.is_none()) {
            let taken = &mut taken[warps.partition_point(|&w| w < warp_of((i, seat)))];
            lanes[i] = seat.lane.unwrap_or(taken.trailing_ones());
            let free = 1u32.checked_shl(lanes[i]).filter(|bit| *taken & bit == 0);
            *taken |= free.ok_or_else(|| Error::new(format!("P{i} needs a free lane, 0 to 31")))?;
        }
        self.threads.clear();
        for (i, seat) in seats.iter().enumerate() {
            let own = cta_of(seat);
            let cta = ctas.partition_point(|&other| other < own);
            let first = ctas.partition_point(|other| (other.0, other.1) < (own.0, own.1));
            let size = ctas.partition_point(|other| (other.0, other.1) <= (own.0, own.1)) - first;
            let warp = warps.partition_point(|&other| other < warp_of((i, seat)));
            let warp_rank = warp - warps.partition_point(|other| other.0 < own);
            if size > 16 || warp_rank >= 1024 {
                return Err(Error::new("a cluster holds at most 16 CTAs, and a CTA 1,024 threads"));
            }
            self.threads.push(Thread {
                body: BodyId(i as u32),
                placement: Placement {
                    gpu: gpus.partition_point(|&gpu| gpu < own.0) as u32,
                    cluster: clusters.partition_point(|&other| other < (own.0, own.1)) as u32,
                    cta: cta as u32,
                    warp: warp as u32,
                },
                block: cta as u32,
                rank: (warp_rank * WARP_SIZE) as u16 + lanes[i] as u16,
                launch: 0,
                cluster_rank: (cta - first) as u8,
                cluster_size: size as u8,
            });
        }
        let width = self.threads.iter().map(|thread| u32::from(thread.rank) + 1).max();
        self.launches = vec![Launch {
            kernel: String::new(),
            grid: [ctas.len() as u32, 1, 1],
            block: [width.unwrap_or(1), 1, 1],
            cluster: [1; 3],
            dynamic_shared_bytes: 0,
        }];
        Ok(())
    }
}
