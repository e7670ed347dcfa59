//! The conditions of a launch: who sits where, where the variables lie, and the stress.

use fastrand::Rng;

use super::layout::{Layout, SECTOR};
use crate::program::{Program, WARP_SIZE};

/// Lines of 128 bytes that the stress may touch.
pub const SCRATCH_LINES: u64 = 1 << 16;
/// Room for every instance's globals.
pub const ARENA_BYTES: u64 = 1 << 26;
pub const MOST_INSTANCES: u32 = 1 << 16;
const WARPS_PER_BLOCK: u32 = 32;
const LANES: u32 = WARP_SIZE as u32;

/// A word of the table that tells each thread on the card its instance and its role: a thread of
/// the test, or one of these.
pub struct Seat;

impl Seat {
    pub const ROLE_BITS: u32 = 12;
    pub const IDLE: u32 = (1 << Self::ROLE_BITS) - 1;
    pub const STRESS: u32 = Self::IDLE - 1;

    fn of(instance: u32, role: u32) -> u32 {
        instance << Self::ROLE_BITS | role
    }
}

/// Declares the harness's parameters, so that their names and values cannot get out of step.
macro_rules! arguments {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, Default)]
        pub struct Arguments {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Arguments {
            pub fn named(&self) -> [(&'static str, u64); [$(stringify!($name)),*].len()] {
                [$((stringify!($name), self.$name)),*]
            }
        }
    };
}

arguments! {
    seats,
    arena,
    results,
    gates,
    scratch,
    table,
    /// Always 0, which ptxas does not know.
    zero,
    seed,
    instances,
    /// A team is the blocks that hold the same instances.
    per_team,
    team_blocks,
    /// Instance `i` has variable `v` in slot `(i * multiplier + rotation + v * skew) & slot_mask`,
    /// at `slot * slot_step + v * variable_step` in the arena.
    multiplier,
    rotation,
    skew,
    slot_mask,
    slot_step,
    variable_step,
    /// A bit for each pair of a thread and a global that it reads before the start.
    into_l1,
    into_l2,
    /// Cycles from the start of the stress to that of the test.
    lead,
    /// A byte for each thread: its further delay, in units of 16 cycles.
    lags,
    /// A mask for each warp's random delay.
    jitter,
    duration,
    /// Whether the stress loads (1), stores (2) and adds (4).
    accesses,
    line_mask,
    line_step,
    word_mask,
    /// Not 0 if each lane of a stressing warp picks its own line.
    scatter,
}

/// What the tuner may change. Each has a few levels, most of them exponents.
#[derive(Clone, Copy)]
enum Knob {
    Warps,
    Lanes,
    Shuffle,
    Pitch,
    Addresses,
    Preload,
    Lead,
    Lag,
    Jitter,
    StressWarps,
    StressBlocks,
    Accesses,
    Lines,
    Scatter,
    Words,
    Duration,
}

const LEVELS: [u32; 16] = [4, 4, 2, 4, 4, 6, 4, 5, 6, 5, 4, 7, 8, 2, 2, 3];

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    levels: [u32; LEVELS.len()],
    /// Which threads lag and what they preload.
    choices: [u64; 2],
}

/// The threads of a launch.
pub struct Seating {
    pub seats: Vec<u32>,
    pub blocks: u32,
    pub threads: u32,
    pub per_team: u32,
    pub team_blocks: u32,
    pub instances: u32,
}

impl Setting {
    pub fn random(rng: &mut Rng) -> Setting {
        Setting { levels: LEVELS.map(|n| rng.u32(..n)), choices: [rng.u64(..), rng.u64(..)] }
    }

    /// The same with one to three things drawn afresh.
    pub fn varied(mut self, rng: &mut Rng) -> Setting {
        let other = Setting::random(rng);
        for _ in 0..rng.u32(1..=3) {
            match rng.usize(..LEVELS.len() + 2) {
                knob if knob < LEVELS.len() => self.levels[knob] = other.levels[knob],
                choice => self.choices[choice % 2] = other.choices[choice % 2],
            }
        }
        self
    }

    fn level(&self, knob: Knob) -> u32 {
        self.levels[knob as usize]
    }

    /// Fills the card with teams, in a shuffled order of clusters.
    pub fn seat(
        &self,
        program: &Program,
        layout: &Layout,
        multiprocessors: u32,
        rng: &mut Rng,
    ) -> Seating {
        let warps = layout.ctas.iter().flat_map(|cta| &cta.warps);
        let widest = warps.map(Vec::len).max().unwrap_or(1) as u32;
        let tallest = layout.ctas.iter().map(|cta| cta.warps.len()).max().unwrap_or(1) as u32;
        let at_most = |wanted: u32, room: u32| wanted.min(1 << room.max(1).ilog2());
        let most = layout.most_per_block();
        let lanes =
            at_most([32, 32, 8, 2][self.level(Knob::Lanes) as usize], most.min(LANES / widest));
        let groups = at_most(1 << self.level(Knob::Warps), (most / lanes).min(24 / tallest));
        let stress = (1 << self.level(Knob::StressWarps)) / 2;

        // Alone, a test's blocks are small and many share an SM, with the stress in further blocks.
        let (threads, stress_clusters, blocks) = if layout.alone {
            let ranks = program.threads.iter().map(|thread| u32::from(thread.rank) + 1);
            let threads = ranks.max().unwrap_or(1).next_multiple_of(LANES);
            let each = at_most(2 << self.level(Knob::Warps), 512 / threads);
            let fit = (1 << 17) / layout.shared_bytes.max(1) as u32;
            (threads, stress.min(1), multiprocessors * each.min(fit))
        } else {
            ((groups * tallest + stress).min(WARPS_PER_BLOCK) * LANES, 0, multiprocessors)
        };
        let (per_team, size) = (lanes * groups, layout.cluster_size);
        let team_clusters = layout.clusters + stress_clusters;
        // Clusters cannot use every SM, since each must lie in one group of them.
        let blocks = if size > 1 { blocks * 3 / 4 } else { blocks };
        let room = ARENA_BYTES / layout.global_bytes / layout.globals.len().max(1) as u64;
        let room = at_most(MOST_INSTANCES, room as u32);
        let teams = (blocks / size / team_clusters).min(room / per_team).max(1);

        let mut clusters: Vec<u32> = (0..teams * team_clusters).collect();
        rng.shuffle(&mut clusters);
        let mut seats = Vec::with_capacity(clusters.len() * (size * threads) as usize);
        for cluster in clusters {
            let first = cluster / team_clusters * per_team;
            for block in (0..size).map(|rank| cluster % team_clusters * size + rank) {
                let stresses = stress > 0 && rng.u32(..1 << self.level(Knob::StressBlocks)) == 0;
                let cta = layout.ctas.iter().find(|cta| cta.block == block);
                let spare = if stresses && (cta.is_none() || !layout.alone) {
                    Seat::STRESS
                } else {
                    Seat::IDLE
                };
                let start = seats.len();
                seats.resize(start + threads as usize, Seat::of(first, spare));
                let (seats, Some(cta)) = (&mut seats[start..], cta) else { continue };
                if layout.alone {
                    for &id in cta.warps.iter().flatten() {
                        seats[usize::from(program.thread(id).rank)] = Seat::of(first, id.0);
                    }
                    continue;
                }
                let mut free: Vec<_> = seats.chunks_mut(WARP_SIZE).collect();
                rng.shuffle(&mut free);
                let mut instances: Vec<u32> = (first..first + per_team).collect();
                for warp in &cta.warps {
                    if self.level(Knob::Shuffle) == 1 {
                        rng.shuffle(&mut instances);
                    }
                    for (group, seats) in
                        instances.chunks(lanes as usize).zip(free.drain(..groups as usize))
                    {
                        let taken = group
                            .iter()
                            .flat_map(|&i| warp.iter().map(move |id| Seat::of(i, id.0)));
                        let all = taken.chain(std::iter::repeat(Seat::of(first, Seat::IDLE)));
                        seats.iter_mut().zip(all).for_each(|(seat, taken)| *seat = taken);
                    }
                }
            }
        }
        let team_blocks = team_clusters * size;
        Seating {
            seats,
            blocks: teams * team_blocks,
            threads,
            per_team,
            team_blocks,
            instances: teams * per_team,
        }
    }

    /// The arguments of one launch, but for the addresses that `buffers` has.
    pub fn arguments(
        &self,
        layout: &Layout,
        seating: &Seating,
        buffers: Arguments,
        rng: &mut Rng,
    ) -> Arguments {
        let level = |knob| u64::from(self.level(knob));
        let slots = u64::from(seating.instances.next_power_of_two());
        let variables = layout.globals.len().max(1) as u64;
        let room = ARENA_BYTES / slots / variables / SECTOR * SECTOR;
        let pitch =
            [32, 128, 256, 1056][level(Knob::Pitch) as usize].min(room).max(layout.global_bytes);
        let (slot_step, variable_step, skew) = match level(Knob::Addresses) {
            0 => (variables * pitch, pitch, 0),
            _ => (pitch, slots * pitch, rng.u64(..)),
        };
        let [lags, preloads] = self.choices;
        let lead = [0, 256, 1024, 4096][level(Knob::Lead) as usize];
        let lag_mask = [0, 0, 15, 63, 127][level(Knob::Lag) as usize];
        let jitter = [0, 63, 255, 511, 1023, 4095][level(Knob::Jitter) as usize];
        Arguments {
            seed: rng.u64(..),
            instances: seating.instances.into(),
            per_team: seating.per_team.into(),
            team_blocks: seating.team_blocks.into(),
            multiplier: if level(Knob::Addresses) == 1 { 1 } else { rng.u64(..) | 1 },
            rotation: rng.u64(..),
            skew,
            slot_mask: slots - 1,
            slot_step,
            variable_step,
            into_l1: if level(Knob::Preload) == 0 { preloads } else { 0 },
            into_l2: [0, preloads, preloads, u64::MAX, 0, 0][level(Knob::Preload) as usize],
            lead,
            lags: lags & (lag_mask * 0x0101_0101_0101_0101),
            jitter,
            duration: lead + jitter + 16 * lag_mask + (512 << (2 * level(Knob::Duration))),
            accesses: level(Knob::Accesses) + 1,
            line_mask: [0, 1, 3, 7, 31, 255, 4095, SCRATCH_LINES - 1][level(Knob::Lines) as usize],
            line_step: rng.u64(..) | 1,
            word_mask: 127 * level(Knob::Words),
            scatter: level(Knob::Scatter) * (rng.u64(..) | 1),
            ..buffers
        }
    }
}
