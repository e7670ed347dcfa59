//! Where threads wait for each other: block and cluster barriers, and warp-wide instructions.
//!
//! None of them touches memory. Within an SM the order of issue is all the ordering there is.

use super::compile::Unit;
use super::engine::Machine;
use super::issue::Issue;
use super::timing::Tick;
use super::warp::{Path, State, Unity, lanes};
use super::{Cause, Failure};
use crate::program::{Lane, Op, Operand, WARP_SIZE, WarpOp};

const BARRIERS: u64 = 16;

/// The current use of one of a block's barriers.
#[derive(Debug)]
struct Use {
    /// The state of those that wait for it.
    state: State,
    /// Warps, or for a labelled barrier threads.
    arrived: usize,
    /// `None` for every warp that has not exited.
    expected: Option<usize>,
    threads: usize,
    /// Threads whose predicate holds.
    holding: usize,
}

#[derive(Debug, Default)]
pub(super) struct Cta {
    pub live_warps: usize,
    uses: Vec<Use>,
}

impl Cta {
    pub fn reset(&mut self, warps: usize) {
        self.live_warps = warps;
        self.uses.clear();
    }

    fn use_of(&mut self, state: State, expected: Option<usize>) -> &mut Use {
        let index = self.uses.iter().position(|known| known.state == state).unwrap_or_else(|| {
            self.uses.push(Use { state, arrived: 0, expected, threads: 0, holding: 0 });
            self.uses.len() - 1
        });
        &mut self.uses[index]
    }
}

#[derive(Debug, Default)]
pub(super) struct Cluster {
    /// Threads that have not exited, and those of them that have arrived.
    pub live: u32,
    arrived: u32,
    /// When the last use opened.
    opened: Tick,
    /// When the network between its blocks has carried all that has been sent.
    pub network_free: Tick,
}

/// The label and the number of one of Dartagnan's barriers.
fn label_of(op: &Op) -> Option<State> {
    match *op {
        Op::LabelledBarrier { label, id, .. } => {
            Some(State::AtLabel(label, id.map(|id| id.value(&[]))))
        }
        _ => None,
    }
}

impl Machine<'_> {
    /// Issues a step at which lanes may have to wait for others.
    pub(super) fn synchronise(&mut self, issue: &Issue, chosen: usize) -> Result<(), Failure> {
        let Issue { warp: index, path, step, .. } = *issue;
        let cta = self.layout.warps[index].cta;
        let cluster = self.layout.ctas[cta].cluster;
        let warp = &mut self.warps[index];
        warp.has_met_others = true;
        let state = match step.op {
            Op::ClusterArrive { .. } => {
                self.clusters[cluster].arrived += (path.mask & !warp.cluster_arrived).count_ones();
                warp.cluster_arrived |= path.mask;
                self.open_cluster_barrier(cluster);
                return Ok(());
            }
            Op::ClusterWait if path.mask & warp.cluster_arrived == 0 => {
                self.hold(index, self.clusters[cluster].opened, path.next, Cause::Barrier);
                return Ok(());
            }
            Op::ClusterWait => State::AtClusterWait,
            Op::Barrier(_) => State::Gathering,
            _ => label_of(&step.op).unwrap_or(State::AtWarpOp),
        };
        warp.storage.paths[chosen] = Path { state, ..path };
        if step.checks_lanes {
            self.hold(index, self.now + self.timing.branch_not_taken, path.next, Cause::Compute);
        }
        match state {
            State::Gathering => self.arrive_at_barrier(index)?,
            State::AtWarpOp => self.do_warp_ops(index)?,
            State::AtLabel(..) => {
                let threads = self.layout.ctas[cta].warps.clone().flat_map(|warp| {
                    lanes(self.layout.warps[warp].lanes).map(move |lane| (warp, lane))
                });
                let bodies =
                    threads.map(|(w, lane)| self.program.body_of(self.layout.thread(w, lane)));
                let code = bodies.flat_map(|body| &body.code);
                let expected = code.filter(|other| label_of(&other.op) == Some(state)).count();
                self.ctas[cta].use_of(state, Some(expected)).arrived +=
                    path.mask.count_ones() as usize;
                self.open_barriers(cta);
            }
            _ => {}
        }
        Ok(())
    }

    /// Nothing waits any longer for lanes that have exited.
    pub(super) fn release_waiters(&mut self, index: usize, exited: u32) -> Result<(), Failure> {
        let cta = self.layout.warps[index].cta;
        let cluster = self.layout.ctas[cta].cluster;
        self.clusters[cluster].live -= exited.count_ones();
        self.clusters[cluster].arrived -= (exited & self.warps[index].cluster_arrived).count_ones();
        self.open_cluster_barrier(cluster);
        if self.warps[index].live == 0 {
            self.open_barriers(cta);
            return Ok(());
        }
        self.do_warp_ops(index)?;
        self.arrive_at_barrier(index)
    }

    /// A warp arrives once all its lanes are at the same barrier.
    fn arrive_at_barrier(&mut self, index: usize) -> Result<(), Failure> {
        let warp = &self.warps[index];
        let (mut wanted, mut holding) = (None, 0);
        for path in &warp.storage.paths {
            let (Op::Barrier(barrier), State::Gathering) = (&self.step(path).op, path.state) else {
                return Ok(());
            };
            let read =
                |operand| u64::from(warp.read(path, operand, path.mask.ilog2() as usize) as u32);
            let (id, count) = (read(barrier.id), barrier.count.map(read));
            // Machine code asks for the whole block by a count of 0.
            let count = count.filter(|&count| count != 0 || !self.code.is_assembled);
            if id >= BARRIERS || count.is_some_and(|n| n == 0 || n % WARP_SIZE as u64 != 0) {
                return Err(Failure::Fault(self.site(index, path)));
            }
            if *wanted.get_or_insert((id, count)) != (id, count) {
                return Ok(());
            }
            if let Some((_, _, predicate)) = barrier.reduce {
                holding +=
                    lanes(path.mask).filter(|&l| warp.read(path, predicate, l) as u32 != 0).count();
            }
        }
        let Some((id, count)) = wanted else { return Ok(()) };
        let (cta, state) = (self.layout.warps[index].cta, State::AtBarrier(id));
        let barrier = self.ctas[cta].use_of(state, count.map(|n| n as usize / WARP_SIZE));
        barrier.arrived += 1;
        barrier.threads += warp.live.count_ones() as usize;
        barrier.holding += holding;
        // An arrival follows the warp's memory instructions, and the SM counts one at a time.
        let sm = &mut self.sms[warp.sm];
        sm.barrier_free =
            sm.barrier_free.max(self.now).max(warp.queued_until) + self.timing.barrier_warp;
        self.warps[index].unity = Unity::Whole;
        for path in &mut self.warps[index].storage.paths {
            match self.code.steps[path.next as usize].op {
                Op::Barrier(barrier) if barrier.waits => path.state = state,
                _ => (path.state, path.next) = (State::Ready, path.next + 1),
            }
        }
        self.open_barriers(cta);
        Ok(())
    }

    fn open_barriers(&mut self, cta: usize) {
        let Cta { live_warps, ref mut uses } = self.ctas[cta];
        let complete = |barrier: &Use| barrier.arrived >= barrier.expected.unwrap_or(live_warps);
        let Some(barrier) = uses.iter().position(complete).map(|index| uses.swap_remove(index))
        else {
            return;
        };
        for index in self.layout.ctas[cta].warps.clone() {
            let time =
                self.now.max(self.sms[self.warps[index].sm].barrier_free) + self.timing.barrier;
            for position in 0..self.warps[index].storage.paths.len() {
                let path = self.warps[index].storage.paths[position];
                if path.state != barrier.state {
                    continue;
                }
                if let Op::Barrier(op) = self.step(&path).op
                    && let Some((reduction, destination, _)) = op.reduce
                {
                    let value = reduction.apply(barrier.holding, barrier.threads);
                    lanes(path.mask)
                        .for_each(|l| self.warps[index].write(&path, destination, l, value));
                    let (step, ready) = (self.step(&path), time + self.timing.barrier_reduce);
                    self.warps[index].deliver(&path, step, ready, Cause::Barrier);
                }
                self.resume(index, position, time);
            }
        }
        self.changes += 1;
    }

    fn open_cluster_barrier(&mut self, index: usize) {
        let cluster = &mut self.clusters[index];
        if cluster.arrived == 0 || cluster.arrived < cluster.live {
            return;
        }
        // The constant is for two blocks of one warp. Further ones are counted one at a time.
        let ctas = &self.layout.clusters[index];
        let warps = self.layout.ctas[ctas.start].warps.len();
        let further = (warps - 1 + ctas.len().saturating_sub(2)) as u64;
        // The constant includes emptying L1, for which only the compiler stage has a step.
        let apart = if self.code.is_assembled { 0 } else { self.timing.invalidate };
        let time = self.now
            + further * self.timing.barrier_warp
            + self.timing.cluster_barrier.saturating_sub(apart);
        (cluster.arrived, cluster.opened) = (0, time);
        for warp in self.layout.warps_of_cluster(index) {
            self.warps[warp].cluster_arrived = 0;
            for position in 0..self.warps[warp].storage.paths.len() {
                if self.warps[warp].storage.paths[position].state == State::AtClusterWait {
                    self.resume(warp, position, time);
                }
            }
        }
        self.changes += 1;
    }

    /// Lets a waiting path go on past its step at `time`.
    fn resume(&mut self, warp: usize, position: usize, time: Tick) {
        let path = &mut self.warps[warp].storage.paths[position];
        let step = path.next;
        (path.state, path.next) = (State::Ready, step + 1);
        self.hold(warp, time, step, Cause::Barrier);
        self.wake(warp, time);
    }

    /// Does each warp-wide instruction that all the lanes of its mask have come to.
    fn do_warp_ops(&mut self, index: usize) -> Result<(), Failure> {
        let warp = &self.warps[index];
        let mut asked: [Option<(WarpOp, u32)>; WARP_SIZE] = [None; WARP_SIZE];
        let mut values = [[0; 3]; WARP_SIZE];
        let mut waiting = 0;
        for path in warp.storage.paths.iter().filter(|path| path.state == State::AtWarpOp) {
            let Op::Warp { op, mask, operands, .. } = self.step(path).op else { continue };
            for lane in lanes(path.mask) {
                let read = |operand: Operand| warp.read(path, operand, lane);
                let mask = read(mask) as u32;
                if mask >> lane & 1 == 0 {
                    return Err(Failure::Fault(self.site_of(index, lane, path.next)));
                }
                (asked[lane], values[lane]) = (Some((op, mask & warp.live)), operands.map(read));
            }
            waiting |= path.mask;
        }
        let (mut results, mut done) = ([(0, true); WARP_SIZE], 0);
        while let Some(first) = lanes(waiting).next() {
            waiting &= !(1 << first);
            let Some((op, group)) = asked[first] else { continue };
            if lanes(group).all(|lane| asked[lane] == asked[first]) {
                let part: [Lane; WARP_SIZE] =
                    std::array::from_fn(|lane| (group >> lane & 1 == 1).then_some(values[lane]));
                lanes(group).for_each(|lane| results[lane] = op.apply(&part, lane));
                (done, waiting) = (done | group, waiting & !group);
            }
        }
        let (paths, first) = (warp.storage.paths.len(), warp.storage.paths[0]);
        let mut start = self.now;
        if self.code.is_assembled && done != 0 {
            start = start.max(warp.next_issue) + self.regroup(index, done);
            self.hold(index, start, first.next, Cause::Compute);
        }
        let warp = &self.warps[index];
        // Outside the loop that yields, ptxas expects a whole warp and has a slow path for any other.
        if done == warp.live && warp.unity != Unity::Whole {
            let (delay, unity) = match warp.unity {
                _ if self.step(&first).yields => (0, Unity::Whole),
                Unity::Strayed => (self.timing.regroup, Unity::Regrouping),
                // The paths take turns, as at a yield.
                _ => (self.timing.poll, Unity::Regrouping),
            };
            (start, self.warps[index].unity) = (start + delay, unity);
            self.hold(index, start, first.next, Cause::Compute);
        }
        for position in 0..paths {
            let mask = self.warps[index].storage.paths[position].mask & done;
            if mask != 0 {
                let position = self.warps[index].split(position, mask);
                let path = self.warps[index].storage.paths[position];
                self.finish_warp_op(index, &path, start, &results);
                self.warps[index].storage.paths[position] =
                    Path { state: State::Ready, next: path.next + 1, ..path };
            }
        }
        Ok(())
    }

    /// Does a warp-wide instruction of machine code, which waits for no other lane.
    pub(super) fn do_among_active(&mut self, &Issue { warp, path, step, active }: &Issue) {
        let Op::Warp { op, operands, .. } = step.op else { return };
        let (mut part, mut results) = ([None; WARP_SIZE], [(0, true); WARP_SIZE]);
        lanes(active).for_each(|lane| {
            part[lane] = Some(operands.map(|it| self.warps[warp].read(&path, it, lane)))
        });
        lanes(active).for_each(|lane| results[lane] = op.apply(&part, lane));
        self.finish_warp_op(warp, &Path { mask: active, ..path }, self.now, &results);
    }

    fn finish_warp_op(&mut self, index: usize, &path: &Path, start: Tick, results: &[(u64, bool)]) {
        let (step, timing) = (self.step(&path), self.timing);
        let Op::Warp { op, destination, predicate, operands, .. } = step.op else { return };
        let warp = &mut self.warps[index];
        for lane in lanes(path.mask) {
            let (value, holds) = results[lane];
            for (register, value) in [(destination, value), (predicate, holds.into())] {
                register.into_iter().for_each(|register| warp.write(&path, register, lane, value));
            }
        }
        // Shuffles and matches go through the same pipeline as shared memory.
        let mut pass = |passes: u64| {
            let times = [0, passes * timing.issue];
            self.sms[warp.sm].enqueue(warp.scheduler, start, times, timing).start + timing.shuffle
        };
        let ready = match op {
            WarpOp::Sync => start,
            WarpOp::Vote(_) => start + timing.vote,
            // The sum comes in a uniform register, which machine code moves by itself.
            WarpOp::Reduce(..) if self.code.is_assembled => {
                let rest = timing.shuffle + timing.latency[Unit::Add as usize];
                pass(2) + timing.reduce.saturating_sub(rest)
            }
            WarpOp::Reduce(..) => start + timing.reduce,
            WarpOp::MatchAny(_) => {
                let leads = |&lane: &usize| results[lane].0.trailing_zeros() as usize == lane;
                let values = lanes(path.mask).filter(leads).count() as u64;
                pass(2 * values) + values.saturating_sub(1) * timing.match_value
            }
            // The constant is for a lane that is in a register.
            WarpOp::Shuffle(_) if operands[1].register().is_none() => {
                pass(1).saturating_sub(timing.operand_word())
            }
            WarpOp::Shuffle(_) | WarpOp::MatchAll(_) => pass(1),
        } + if step.checks_lanes { timing.branch_not_taken } else { 0 };
        warp.deliver(&path, step, ready, Cause::Compute);
        // Lanes that pass values to each other may free a spin.
        self.changes += u64::from(warp.storage.paths.len() > 1);
        self.finish(index, &path, path.mask, step);
    }
}
