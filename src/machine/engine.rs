//! One run: launches, blocks that start as SMs have room, and the events that move time on.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::barrier::{Cluster, Cta};
use super::compile::{Code, Step};
use super::events::{Event, Events};
use super::layout::Layout;
use super::memory::Lines;
use super::prefetch::Needs;
use super::recorder::Recorder;
use super::schedule::{Build, Nudge};
use super::sm::Sm;
use super::timing::{CYCLE, Tick, Timing};
use super::trace::Trace;
use super::transaction::Transactions;
use super::warp::{Path, Slot, State, Storage, Warp, lanes};
use super::{Cause, Failure, Lack, Options, Profile, Schedule, Traffic};
use crate::program::{Budget, Cut, MachineCode, Operand, Place, Program, Site, Subject};

/// What all runs of one program on one card share.
pub(super) struct Setup<'a> {
    pub program: &'a Program,
    pub options: &'a Options,
    pub timing: Timing,
    pub layout: Layout,
}

impl<'a> Setup<'a> {
    pub fn new(
        program: &'a Program,
        profile: &Profile,
        options: &'a Options,
    ) -> Result<Self, Failure> {
        let timing = Timing::new(profile);
        let layout = Layout::new(program, profile, &timing)?;
        Ok(Setup { program, options, timing, layout })
    }

    /// Whether runs go through the compiler stage.
    pub fn optimises(&self) -> bool {
        self.options.compiler && Code::can_optimise(self.program)
    }

    /// The program's machine code, if runs are to take that.
    pub fn machine_code(&self) -> Option<&'a MachineCode> {
        self.program.machine_code.as_ref()?.as_ref().ok().filter(|_| self.options.compiler)
    }

    pub fn compile(&self, build: Build) -> Result<Code, Failure> {
        let mut code = Code::new(self.program, &self.timing, build != Build::AsWritten)?;
        if build == Build::Assembled {
            let machine_code = self.machine_code().ok_or(Lack::MachineCode)?;
            code = Code::assembled(self.program, machine_code, &code);
        }
        self.layout.check_size(self.program, &code, &self.timing)?;
        Ok(code)
    }
}

/// The slowest warp of a launch.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Slowest {
    pub warp: usize,
    pub time: Tick,
}

pub(super) struct Machine<'a> {
    pub program: &'a Program,
    pub options: &'a Options,
    pub timing: &'a Timing,
    pub layout: &'a Layout,
    pub code: &'a Code,
    pub schedule: Schedule,
    /// A run that takes more work than this is cut.
    pub work_limit: u64,
    pub budget: Budget,
    pub trace: Option<Trace>,
    pub recorder: Option<Recorder>,

    pub now: Tick,
    pub events: Events,
    /// Counts transactions.
    pub tickets: u64,
    pub warps: Vec<Warp>,
    pub ctas: Vec<Cta>,
    pub clusters: Vec<Cluster>,
    pub sms: Vec<Sm>,
    pub memory: Lines,
    pub transactions: Transactions,
    pub l2_free: Tick,
    pub dram_free: Tick,
    /// How often each warp has issued each memory step, when a schedule or a trace needs it.
    pub turns: FxHashMap<(u32, u32), u32>,

    /// The warps that sleep at a wait, each with its mbarrier.
    pub suspended: Vec<(Place, usize)>,

    launch_start: Tick,
    /// Clusters that wait for room, and the SM of each free place for a block.
    waiting: std::ops::Range<usize>,
    free_places: VecDeque<usize>,
    pub live_warps: usize,
    spare: Vec<Storage>,
    /// For each step, once there are enough events to prefetch for.
    pub needs: Vec<Needs>,
    /// Counts all that could end a spin: new values in memory, and barriers that open.
    pub changes: u64,
    /// That count when a warp last slept, and when one first slept with it.
    pub unchanged_since: (u64, Tick),
    /// Until then a write or a stalled path is still to come.
    pub unsettled_until: Tick,

    /// Whether any time has been jittered.
    pub has_raced: bool,

    /// Steps run, weighted by their lanes.
    pub work: u64,
    next_check: u64,
    pub traffic: Traffic,
    pub slowest: Vec<Slowest>,
    pub outcome: Vec<u64>,
}

/// A hash that is well mixed in every bit, and the same on every platform.
pub(super) fn mix(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0x9e37_79b9_7f4a_7c15, |hash: u64, word| {
        let product = u128::from(hash ^ word) * 0xd6e8_feb8_6659_fd93;
        (product as u64 ^ (product >> 64) as u64).wrapping_add(0x2545_f491_4f6c_dd1d)
    })
}

impl<'a> Machine<'a> {
    pub fn new(setup: &'a Setup<'a>, code: &'a Code) -> Self {
        let Setup { program, options, timing, layout } = setup;
        let sms = layout.launches.iter().map(|launch| launch.ctas.min(timing.sms)).max();
        fn filled<T: Default>(count: usize) -> Vec<T> {
            std::iter::repeat_with(T::default).take(count).collect()
        }
        Machine {
            program,
            options,
            timing,
            layout,
            code,
            schedule: Schedule::default(),
            work_limit: u64::MAX,
            budget: options.budget.clone(),
            trace: None,
            recorder: None,
            now: 0,
            events: Events::default(),
            tickets: 0,
            warps: filled(layout.warps.len()),
            ctas: filled(layout.ctas.len()),
            clusters: filled(layout.clusters.len()),
            sms: filled(sms.unwrap_or(0)),
            memory: Lines::default(),
            transactions: Transactions::default(),
            l2_free: 0,
            dram_free: 0,
            turns: FxHashMap::default(),
            suspended: Vec::new(),
            launch_start: 0,
            waiting: 0..0,
            free_places: VecDeque::new(),
            live_warps: 0,
            spare: Vec::new(),
            needs: Vec::new(),
            changes: 0,
            unchanged_since: (0, 0),
            unsettled_until: 0,
            has_raced: false,
            work: 0,
            next_check: 0,
            traffic: Traffic::default(),
            slowest: Vec::new(),
            outcome: Vec::new(),
        }
    }

    /// Runs every launch, and leaves the values of `Program::observed` in `outcome`.
    pub fn run(&mut self, schedule: &Schedule) -> Result<(), Failure> {
        self.reset(schedule);
        for launch in &self.layout.launches {
            self.slowest.push(Slowest::default());
            (self.launch_start, self.waiting) = (self.now, launch.clusters.clone());
            let sms = launch.ctas.min(self.timing.sms);
            self.free_places.clear();
            self.free_places
                .extend((0..sms).cycle().take(launch.ctas.min(sms * launch.ctas_per_sm)));
            self.dispatch();
            while let Some((time, event)) = self.events.pop() {
                self.now = time;
                self.prefetch();
                match event {
                    Event::Wake(warp) if self.warps[warp as usize].alarm == Some(time) => {
                        self.advance(warp as usize)?;
                    }
                    Event::Wake(_) => {}
                    Event::Serve(transaction) => self.serve(transaction as usize)?,
                    Event::Invalidate(sm) => self.sms[sm as usize].invalidations += 1,
                }
            }
            if let Some(warp) = self.warps.iter().position(|warp| warp.live != 0) {
                return Err(Failure::Hang(self.site(warp, &self.warps[warp].storage.paths[0])));
            }
            self.sms.iter_mut().for_each(|sm| sm.invalidations += 1);
        }
        for (value, column) in self.outcome.iter_mut().zip(&self.program.observed) {
            if let Subject::Memory(place) = column.subject {
                *value = self.memory.value(&self.program.memory, place, column.ty.bytes());
            }
            *value = column.ty.extend(*value);
        }
        Ok(())
    }

    /// The slowest thread of each launch, summed.
    pub fn cycles(&self) -> u64 {
        (self.slowest.iter().map(|slowest| slowest.time).sum::<Tick>() + CYCLE / 2) / CYCLE
    }

    fn reset(&mut self, schedule: &Schedule) {
        self.schedule.clone_from(schedule);
        for warp in self.warps.iter_mut().filter(|warp| warp.storage.slots.capacity() > 0) {
            self.spare.push(std::mem::take(warp).storage);
        }
        self.place_sms();
        self.events.clear();
        self.memory.clear();
        self.transactions.clear();
        self.turns.clear();
        self.suspended.clear();
        self.slowest.clear();
        self.outcome.clear();
        self.outcome.resize(self.program.observed.len(), 0);
        self.trace.iter_mut().for_each(Trace::clear);
        (self.now, self.tickets, self.l2_free, self.dram_free) = (0, 0, 0, 0);
        (self.live_warps, self.changes, self.unsettled_until) = (0, 0, 0);
        self.unchanged_since = (0, 0);
        (self.work, self.next_check, self.traffic) = (0, 0, Traffic::default());
    }

    /// Starts the waiting clusters that there is room for.
    fn dispatch(&mut self) {
        while let Some(cluster) = self.waiting.clone().next() {
            let ctas = self.layout.clusters[cluster].clone();
            if ctas.len() > self.free_places.len() {
                return;
            }
            self.waiting.start += 1;
            self.clusters[cluster] = Cluster::default();
            for cta in ctas {
                let sm = self.free_places.pop_front().unwrap_or(0);
                let warps = self.layout.ctas[cta].warps.clone();
                self.ctas[cta].reset(warps.len());
                warps.for_each(|warp| self.start_warp(warp, sm));
            }
        }
    }

    fn start_warp(&mut self, index: usize, sm: usize) {
        let seat = &self.layout.warps[index];
        let (width, mut local_bytes) = (seat.width(), 0);
        let mut storage = self.spare.pop().unwrap_or_default();
        storage.clear();
        for lane in lanes(seat.lanes) {
            let body = self.program.thread(self.layout.thread(index, lane)).body.index();
            let kernel = &self.code.kernels[body];
            if let Some(path) = storage.paths.iter_mut().find(|path| path.next == kernel.entry) {
                path.mask |= 1 << lane;
                continue;
            }
            let base = storage.slots.len() as u32;
            storage.paths.push(Path {
                mask: 1 << lane,
                next: kernel.entry,
                base,
                ..<_>::default()
            });
            storage.slots.resize(base as usize + kernel.registers.len(), Slot::UNUSED);
            for &value in &kernel.registers {
                storage.values.extend(std::iter::repeat_n(value, width));
            }
            local_bytes = local_bytes.max(kernel.local_bytes as usize);
        }
        storage.local.resize(local_bytes * width, 0);
        let entry = storage.paths[0].next;
        let delay = self.nudge(Nudge::Start { warp: index as u32 });
        let started = self.launch_start + delay;
        self.warps[index] = Warp {
            storage,
            leader: *self.program.thread(self.layout.leader(index)),
            width,
            local_bytes,
            sm,
            scheduler: self.sms[sm].assign_scheduler(self.timing),
            live: seat.lanes,
            started,
            accounted: started,
            ..Warp::default()
        };
        self.clusters[self.layout.ctas[seat.cta].cluster].live += seat.lanes.count_ones();
        self.live_warps += 1;
        self.hold(index, self.now + delay, entry, Cause::Contention);
        self.wake(index, self.now + delay);
    }

    /// The cycles that the schedule gives a nudge.
    pub fn nudge(&self, nudge: Nudge) -> Tick {
        self.schedule.cycles_of(nudge).map_or(0, |cycles| Tick::from(cycles) * CYCLE)
    }

    /// Ends the lanes of one path.
    pub fn exit(&mut self, index: usize, path: usize) -> Result<(), Failure> {
        let warp = &mut self.warps[index];
        let path = warp.storage.paths.remove(path);
        for column in self.layout.columns_of(index).filter(|c| path.mask >> c.lane & 1 == 1) {
            self.outcome[column.index] =
                warp.read(&path, Operand::Register(column.register), column.lane);
        }
        warp.live &= !path.mask;
        if warp.live == 0 {
            self.retire(index, path.next);
        }
        self.release_waiters(index, path.mask)
    }

    fn retire(&mut self, index: usize, step: u32) {
        // Its registers are needed until its last memory instruction has read them.
        let end = self.now.max(self.warps[index].queued_until);
        self.charge(index, end, step, Cause::Drain);
        let warp = &mut self.warps[index];
        if let Some(slowest) = self.slowest.last_mut().filter(|s| s.time < end - warp.started) {
            *slowest = Slowest { warp: index, time: end - warp.started };
        }
        if warp.pending_reads == 0 {
            self.spare.push(std::mem::take(&mut warp.storage));
        }
        self.live_warps -= 1;
        let cta = &mut self.ctas[self.layout.warps[index].cta];
        cta.live_warps -= 1;
        if cta.live_warps == 0 {
            self.free_places.push_back(warp.sm);
            self.dispatch();
        }
    }

    #[inline]
    pub fn wake(&mut self, warp: usize, time: Tick) {
        if self.warps[warp].alarm.is_none_or(|alarm| time < alarm) {
            self.warps[warp].alarm = Some(time);
            self.events.post(time, Event::Wake(warp as u32));
        }
    }

    /// Moves on to `time` if nothing happens before it, and otherwise has the warp woken then.
    #[inline]
    pub fn reach_time(&mut self, warp: usize, time: Tick) -> bool {
        let direct = time <= self.now || self.events.next_time().is_none_or(|next| time < next);
        if direct {
            self.now = self.now.max(time);
        } else {
            self.wake(warp, time);
        }
        direct
    }

    /// Keeps the warp from issuing until `time`, on account of a step.
    #[inline]
    pub fn hold(&mut self, warp: usize, time: Tick, step: u32, cause: Cause) {
        self.warps[warp].next_issue = self.warps[warp].next_issue.max(time);
        self.charge(warp, time, step, cause);
    }

    /// Puts the warp's time up to `time` down to a step, as far as it is not accounted for.
    #[inline]
    pub fn charge(&mut self, warp: usize, time: Tick, step: u32, cause: Cause) {
        if let Some(recorder) = &mut self.recorder {
            let Warp { accounted, caller, .. } = &mut self.warps[warp];
            if *accounted < time {
                let step = if self.code.steps[step as usize].is_routine() { *caller } else { step };
                let polls = self.code.steps[step as usize].polls;
                let cause = if polls { Cause::Polling } else { cause };
                recorder.record((warp, step, cause, *accounted..time));
                *accounted = time;
            }
        }
    }

    /// Counts work, and now and then looks at the limits.
    #[inline]
    pub fn spend(&mut self, warp: usize, path: &Path) -> Result<(), Failure> {
        self.work += 1 + u64::from(path.mask.count_ones() / 4);
        if self.work < self.next_check {
            return Ok(());
        }
        self.next_check = self.work + 4096;
        let lines = self.memory.lines.len() + self.memory.cached.len();
        let cut = (self.work > self.work_limit).then(|| Cut::Loop(self.site(warp, path)));
        let cut = cut.or((lines > Lines::LIMIT).then_some(Cut::Memory));
        cut.or_else(|| self.budget.spent()).map_or(Ok(()), |cut| Err(Failure::Cut(cut)))
    }

    #[inline]
    pub fn step(&self, path: &Path) -> &'a Step {
        &self.code.steps[path.next as usize]
    }

    /// The path's next step, for its first thread.
    pub fn site(&self, warp: usize, path: &Path) -> Site {
        self.site_of(warp, path.mask.trailing_zeros() as usize, path.next)
    }

    pub fn site_of(&self, warp: usize, lane: usize, step: u32) -> Site {
        Site { thread: self.layout.thread(warp, lane), pc: self.code.steps[step as usize].pc }
    }

    /// Whether nothing that is still to happen can free a spinning path.
    pub fn is_hung(&self) -> bool {
        let is_stuck = |path: &Path| {
            path.state != State::Ready || path.spin.stuck && path.spin.changes == self.changes
        };
        self.unsettled_until < self.now
            && self.warps.iter().flat_map(|warp| &warp.storage.paths).all(is_stuck)
    }
}
