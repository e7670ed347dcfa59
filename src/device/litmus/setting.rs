//! The conditions of a launch: who sits where, where the variables lie, and the stress.

use fastrand::Rng;
use itertools::iproduct;

use super::layout::{ARENA_BYTES, Cta, Layout, SECTOR};
use crate::program::{Program, WARP_SIZE};

/// Lines of 128 bytes that the stress may touch.
pub const SCRATCH_LINES: u64 = 1 << 16;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// Instances to a warp.
    per_warp: u32,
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
        let mut seating = self.size(program, layout, multiprocessors);
        let (size, threads) = (layout.cluster_size, seating.threads as usize);
        let team_clusters = seating.team_blocks / size;
        let mut clusters: Vec<u32> = (0..seating.blocks / size).collect();
        rng.shuffle(&mut clusters);
        let mut seats = vec![0; seating.blocks as usize * threads];
        let blocks = iproduct!(clusters, 0..size).zip(seats.chunks_mut(threads));
        for ((cluster, rank), seats) in blocks {
            let first = cluster / team_clusters * seating.per_team;
            let block = cluster % team_clusters * size + rank;
            let cta = layout.ctas.iter().find(|cta| cta.block == block);
            let stresses = self.level(Knob::StressWarps) > 0
                && rng.u32(..1 << self.level(Knob::StressBlocks)) == 0
                && !(layout.alone && cta.is_some());
            seats.fill(Seat::of(first, if stresses { Seat::STRESS } else { Seat::IDLE }));
            match cta {
                Some(cta) if layout.alone => {
                    for &id in cta.warps.iter().flatten() {
                        seats[usize::from(program.thread(id).rank)] = Seat::of(first, id.0);
                    }
                }
                Some(cta) => self.pack(cta, first, &seating, seats, rng),
                None => {}
            }
        }
        seating.seats = seats;
        seating
    }

    /// A launch's size, with no seats yet.
    fn size(&self, program: &Program, layout: &Layout, multiprocessors: u32) -> Seating {
        let warps = layout.ctas.iter().flat_map(|cta| &cta.warps);
        let widest = warps.map(Vec::len).max().unwrap_or(1) as u32;
        let tallest = layout.ctas.iter().map(|cta| cta.warps.len()).max().unwrap_or(1) as u32;
        let at_most = |wanted: u32, room: u32| wanted.min(1 << room.max(1).ilog2());
        let most = layout.most_per_block();
        let per_warp = [32, 32, 8, 2][self.level(Knob::Lanes) as usize];
        let per_warp = at_most(per_warp, most.min(LANES / widest));
        let groups = at_most(1 << self.level(Knob::Warps), (most / per_warp).min(24 / tallest));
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
        // Clusters cannot use every SM, since each must lie in one group of them.
        let blocks = if layout.cluster_size > 1 { blocks * 3 / 4 } else { blocks };
        let per_team = per_warp * groups;
        let team_blocks = (layout.clusters + stress_clusters) * layout.cluster_size;
        let teams = (blocks / team_blocks).min(layout.most_instances() / per_team).max(1);
        let (blocks, instances) = (teams * team_blocks, teams * per_team);
        Seating { seats: Vec::new(), blocks, threads, per_warp, per_team, team_blocks, instances }
    }

    /// Seats one CTA of each of a team's instances in a block. A warp of the block holds the same
    /// warp of the test for several instances, so it does not diverge.
    fn pack(&self, cta: &Cta, first: u32, seating: &Seating, seats: &mut [u32], rng: &mut Rng) {
        let mut free: Vec<_> = seats.chunks_mut(WARP_SIZE).collect();
        rng.shuffle(&mut free);
        let mut free = free.into_iter();
        let mut instances: Vec<u32> = (first..first + seating.per_team).collect();
        for warp in &cta.warps {
            if self.level(Knob::Shuffle) == 1 {
                rng.shuffle(&mut instances);
            }
            for (group, lanes) in instances.chunks(seating.per_warp as usize).zip(&mut free) {
                lanes.fill(Seat::of(first, Seat::IDLE));
                for (lane, (&instance, id)) in lanes.iter_mut().zip(iproduct!(group, warp)) {
                    *lane = Seat::of(instance, id.0);
                }
            }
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

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::syntax;

    const TESTS: [&str; 4] = [
        "PTX a\n{ x=0; y=0; }\nP0@cta 0,gpu 0 | P1@cta 1,gpu 0 | P2@cta 1,gpu 0 ;\n\
         st.weak x, 1 | st.weak y, 1 | ld.weak r0, x ;\nexists (x == 1)",
        "PTX b\n{ x=0; }\nP0@cta 0,cluster 0,gpu 0 | P1@cta 1,cluster 0,gpu 0 | P2@cta 2,gpu 0 ;\n\
         st.weak x, 1 | st.weak x, 2 | ld.weak r0, x ;\nexists (x == 1)",
        "CUDA c\nint x[8192], y[8192], z;\nP0 @ block 0, warp 0 { x[0] = 1; }\n\
         P1 @ block 0, warp 0 { y[0] = 1; }\nP2 @ block 0, warp 0 { z = 1; }\nexists (z == 1)",
        "CUDA d\nint x;\nP0 @ block 0 { __syncthreads(); }\nP1 @ block 0 { __syncthreads(); }\n\
         P2 @ block 1 { x = 1; }\nexists (x == 1)",
    ];

    fn for_each_setting(check: impl Fn(&Program, &Layout, &Seating, Arguments)) {
        let rng = &mut Rng::with_seed(1);
        for text in TESTS {
            let program = syntax::parse("t.litmus", text, &Default::default()).unwrap();
            let layout = Layout::new(&program).unwrap();
            for _ in 0..25 {
                let setting = Setting::random(rng).varied(rng);
                let seating = setting.seat(&program, &layout, 12, rng);
                let arguments = setting.arguments(&layout, &seating, Arguments::default(), rng);
                check(&program, &layout, &seating, arguments);
            }
        }
    }

    #[test]
    fn every_instance_has_each_thread_once_and_keeps_its_placement() {
        for_each_setting(|program, layout, seating, _| {
            let mut places = vec![vec![None; program.threads.len()]; seating.instances as usize];
            for (at, seat) in seating.seats.iter().enumerate() {
                let (instance, role) = (seat >> Seat::ROLE_BITS, seat & Seat::IDLE);
                if role < Seat::STRESS {
                    assert_eq!(places[instance as usize][role as usize].replace(at as u32), None);
                }
            }
            let (block, cluster) = (seating.threads, seating.threads * layout.cluster_size);
            for places in places {
                let threads = program.threads.iter().zip(places.into_iter().map(Option::unwrap));
                for pair in threads.combinations(2) {
                    let ((one, here), (other, there)) = (pair[0], pair[1]);
                    let (a, b) = (one.placement, other.placement);
                    assert_eq!(a.warp == b.warp, here / LANES == there / LANES);
                    assert_eq!(a.cta == b.cta, here / block == there / block);
                    assert_eq!(a.cluster == b.cluster, here / cluster == there / cluster);
                    assert_eq!(u32::from(one.cluster_rank), here / block % layout.cluster_size);
                }
            }
        });
    }

    #[test]
    fn variables_never_overlap_or_leave_the_arena() {
        for_each_setting(|_, layout, _, a| {
            let starts = iproduct!(0..a.instances, 0..layout.globals.len() as u64).map(|(i, v)| {
                let slot = i.wrapping_mul(a.multiplier).wrapping_add(a.rotation);
                let slot = slot.wrapping_add(v.wrapping_mul(a.skew)) & a.slot_mask;
                slot * a.slot_step + v * a.variable_step
            });
            let starts = starts.sorted().chain([ARENA_BYTES]).collect_vec();
            assert!(starts.windows(2).all(|pair| pair[0] + layout.global_bytes <= pair[1]));
        });
    }
}
