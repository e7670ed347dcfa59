//! Which threads make up each warp, block, cluster and launch.

use std::ops::Range;

use super::compile::Code;
use super::memory::{LINE_BYTES, PAGE_BYTES};
use super::timing::Timing;
use super::{Lack, Profile};
use crate::program::{Dialect, Program, Register, Space, Subject, ThreadId};

/// The most bytes of registers and local memory that resident warps may hold.
const MOST_STATE_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug, Default)]
pub(super) struct WarpSeat {
    pub cta: usize,
    /// The lanes that have a thread.
    pub lanes: u32,
    /// Where lane 0 is in `Layout::threads`.
    first: usize,
}

impl WarpSeat {
    pub fn width(&self) -> usize {
        (u32::BITS - self.lanes.leading_zeros()) as usize
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct CtaSeat {
    pub cluster: usize,
    pub warps: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct LaunchSeat {
    pub clusters: Range<usize>,
    pub ctas: usize,
    pub ctas_per_sm: usize,
}

/// A register that is a column of the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Column {
    pub warp: usize,
    pub lane: usize,
    pub register: Register,
    pub index: usize,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    pub warps: Vec<WarpSeat>,
    pub ctas: Vec<CtaSeat>,
    /// The blocks of each cluster.
    pub clusters: Vec<Range<usize>>,
    pub launches: Vec<LaunchSeat>,
    /// Where each global variable lies. A module's follow each other, and a litmus test's lie apart.
    pub addresses: Vec<u64>,
    threads: Vec<ThreadId>,
    columns: Vec<Column>,
}

/// The entry at `index`, added if it is new.
fn entry<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    if list.len() <= index {
        list.resize_with(index + 1, T::default);
    }
    &mut list[index]
}

fn include(range: &mut Range<usize>, index: usize) {
    let start = if range.start == range.end { index } else { range.start.min(index) };
    *range = start..range.end.max(index + 1);
}

impl Layout {
    pub fn new(program: &Program, profile: &Profile, timing: &Timing) -> Result<Layout, Lack> {
        let mut layout = Layout::default();
        for thread in &program.threads {
            let at = thread.placement;
            if at.gpu != 0 {
                return Err(Lack::SeveralGpus);
            }
            if thread.cluster_size > 1 && !timing.is_hopper {
                return Err(Lack::Hopper("clusters"));
            }
            let [warp, cta, cluster] = [at.warp, at.cta, at.cluster].map(|index| index as usize);
            let seat = entry(&mut layout.warps, warp);
            let is_first = seat.lanes == 0;
            (seat.cta, seat.lanes) = (cta, seat.lanes | 1 << thread.lane());
            if is_first {
                let block = entry(&mut layout.ctas, cta);
                block.cluster = cluster;
                include(&mut block.warps, warp);
                include(entry(&mut layout.clusters, cluster), cta);
                include(&mut entry(&mut layout.launches, thread.launch.into()).clusters, cluster);
            }
        }
        let mut seats = 0;
        for warp in &mut layout.warps {
            warp.first = seats;
            seats += warp.width();
        }
        layout.threads = vec![ThreadId::default(); seats];
        for (id, thread) in program.thread_ids().zip(&program.threads) {
            layout.threads[layout.warps[thread.placement.warp as usize].first + thread.lane()] = id;
        }
        for (index, launch) in layout.launches.iter_mut().enumerate() {
            let sizes = layout.clusters[launch.clusters.clone()].iter().map(Range::len);
            launch.ctas = sizes.clone().sum();
            launch.ctas_per_sm = profile.blocks_per_sm(program, index) as usize;
            if sizes.max() > Some(launch.ctas_per_sm * timing.sms) {
                return Err(Lack::Size);
            }
        }
        profile.check_shared_memory(program)?;
        for (index, column) in program.observed.iter().enumerate() {
            if let Subject::Register(id, register) = column.subject {
                let thread = program.thread(id);
                let (warp, lane) = (thread.placement.warp as usize, thread.lane());
                layout.columns.push(Column { warp, lane, register, index });
            }
        }
        layout.columns.sort();
        let is_module = matches!(program.dialect, Dialect::PtxModule | Dialect::CudaSource);
        let (alignment, mut end) = (if is_module { LINE_BYTES as u64 } else { 2 * PAGE_BYTES }, 0);
        for variable in program.memory.variables() {
            layout.addresses.push(end);
            if variable.space == Space::Global && !variable.constant {
                end += variable.bytes.next_multiple_of(alignment);
            }
        }
        Ok(layout)
    }

    /// Refuses a launch whose resident warps would not fit in memory.
    pub fn check_size(&self, program: &Program, code: &Code, timing: &Timing) -> Result<(), Lack> {
        for launch in &self.launches {
            let first = self.clusters.get(launch.clusters.start).map_or(0, |ctas| ctas.start);
            let resident = launch.ctas.min(launch.ctas_per_sm * timing.sms);
            let warps = self.ctas[first..first + resident].iter().flat_map(|cta| cta.warps.clone());
            let bytes = |warp: usize| {
                let body = program.thread(self.leader(warp)).body.index();
                let registers = 8 * code.kernels[body].registers.len() as u64;
                let local = u64::from(code.kernels[body].local_bytes);
                (registers + local) * self.warps[warp].width() as u64
            };
            if warps.map(bytes).sum::<u64>() > MOST_STATE_BYTES {
                return Err(Lack::Size);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn thread(&self, warp: usize, lane: usize) -> ThreadId {
        self.threads[self.warps[warp].first + lane]
    }

    /// The first thread of a warp.
    pub fn leader(&self, warp: usize) -> ThreadId {
        self.thread(warp, self.warps[warp].lanes.trailing_zeros() as usize)
    }

    pub fn columns_of(&self, warp: usize) -> impl Iterator<Item = &Column> {
        let first = self.columns.partition_point(|column| column.warp < warp);
        self.columns[first..].iter().take_while(move |column| column.warp == warp)
    }

    pub fn warps_of_cluster(&self, cluster: usize) -> Range<usize> {
        let ctas = &self.clusters[cluster];
        self.ctas[ctas.start].warps.start..self.ctas[ctas.end - 1].warps.end
    }
}
