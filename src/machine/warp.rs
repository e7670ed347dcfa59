//! A warp: its registers, its scoreboard, and the paths that its lanes have split into.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use smallvec::SmallVec;

use super::Cause;
use super::compile::Step;
use super::timing::Tick;
use crate::program::{Address, Operand, Register, Thread};

/// The lanes of a mask, in ascending order.
#[inline]
pub(super) fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = mask.trailing_zeros() as usize;
        mask &= mask.checked_sub(1)?;
        Some(lane)
    })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Ready,
    /// At a block barrier, until the rest of the warp is.
    Gathering,
    /// The warp has arrived at this barrier of its block.
    AtBarrier(u64),
    AtLabel(u64, Option<u64>),
    AtClusterWait,
    AtWarpOp,
    /// At this convergence barrier of the warp.
    AtJoin(u8),
}

/// Where a path stands with the mbarrier wait that is its next step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Suspension {
    #[default]
    Untried,
    Asleep,
    /// The mbarrier has changed since it fell asleep.
    Roused,
}

/// Whether a warp's lanes are where ptxas expects them at a warp-wide instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Unity {
    #[default]
    Whole,
    /// Some have yielded to others, and nothing has gathered them since.
    Strayed,
    /// They are on the slow path for that case, which lasts until the next branch or barrier.
    Regrouping,
}

/// Lanes that issue together.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Path {
    pub mask: u32,
    /// An index into `Code::steps`.
    pub next: u32,
    /// Where the registers of its body start: a litmus test may put several bodies in one warp.
    pub base: u32,
    pub state: State,
    /// The schedule stalls it until then.
    pub asleep_until: Tick,
    /// The stall before its next step is behind it.
    pub stalled: bool,
    pub suspension: Suspension,
    /// When it last let the other paths go first; 0 once it runs.
    pub yielded: u64,
    pub spin: Spin,
}

/// What a path remembers from one turn of a loop to the next.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spin {
    pub mask: u32,
    pub turns: u32,
    /// The machine's count of changes that the fields below hold for.
    pub changes: u64,
    pub quiet_turns: u32,
    pub fingerprint: u64,
    /// It came back to the same state, so only a change in memory can free it.
    pub stuck: bool,
}

/// The scoreboard's entry for one register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub ready: Tick,
    /// When the last memory instruction that takes it as an operand has read it.
    pub free: Tick,
    /// Transactions that will write it and have not been served.
    pub pending: u32,
    /// The step that last wrote it, and what a wait for it counts as.
    pub writer: u32,
    pub cause: Cause,
}

impl Slot {
    pub const UNUSED: Slot =
        Slot { ready: 0, free: 0, pending: 0, writer: 0, cause: Cause::Compute };
}

/// The storage of a resident warp, which passes to a later one.
#[derive(Debug, Default)]
pub(super) struct Storage {
    /// Register by register, `Warp::width` lanes each.
    pub values: Vec<u64>,
    pub slots: Vec<Slot>,
    pub local: Vec<u8>,
    /// Nearly always one, which is then at hand without another miss in the host's cache.
    pub paths: SmallVec<[Path; 1]>,
    pub groups: Vec<CopyGroup>,
}

impl Storage {
    pub fn clear(&mut self) {
        self.values.clear();
        self.slots.clear();
        self.local.clear();
        self.paths.clear();
        self.groups.clear();
    }
}

/// Asynchronous copies that some lanes committed together.
#[derive(Clone, Copy, Debug)]
pub(super) struct CopyGroup {
    pub mask: u32,
    pub bulk: bool,
    pub sources_read: Tick,
    pub done: Tick,
}

/// A warp's latest instruction of machine code.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Issued {
    pub time: Tick,
    pub lanes: u32,
    pub has_yielded: bool,
}

#[derive(Debug, Default)]
pub(super) struct Warp {
    pub storage: Storage,
    /// Its first thread, which only its lane tells from the others once they have their paths.
    pub leader: Thread,
    pub width: usize,
    pub local_bytes: usize,
    pub sm: usize,
    pub scheduler: usize,
    /// The lanes that have not exited.
    pub live: u32,
    pub started: Tick,
    pub next_issue: Tick,
    /// The time of the event that will wake it.
    pub alarm: Option<Tick>,
    /// It holds its scheduler's issue slot at `next_issue`.
    pub has_slot: bool,
    /// It waits for a transaction to be served.
    pub blocked: bool,
    pub pending_reads: u32,
    /// When the reads that have been served are all back.
    pub reads_until: Tick,
    /// When its memory instructions have all left the scheduler's queue, and the shared ones their banks.
    pub queued_until: Tick,
    /// When its ordinary and its bulk copies are done.
    pub copies_until: [Tick; 2],
    /// When its bulk copies have read their sources.
    pub sources_until: Tick,
    /// Lanes that have arrived at the cluster barrier's current use.
    pub cluster_arrived: u32,
    /// It has made an access or come to a barrier, so a late start would delay more than its next step.
    pub has_met_others: bool,
    pub unity: Unity,
    /// The lanes that each convergence barrier waits for.
    pub enrolled: [u32; 16],
    /// While it waits at a barrier or a fence, its arithmetic goes on: this is how far that is.
    pub shadow: Option<Tick>,
    pub last: Issued,
    /// Its next steps whose values are in the registers already.
    pub computed_ahead: u32,
    /// The step of its latest call from a source line.
    pub caller: u32,
    /// Its time up to here has been put down to some cause.
    pub accounted: Tick,
}

impl Warp {
    #[inline]
    pub fn index(&self, path: &Path, register: Register, lane: usize) -> usize {
        (path.base + register.0) as usize * self.width + lane
    }

    #[inline]
    pub fn read(&self, path: &Path, operand: Operand, lane: usize) -> u64 {
        match operand {
            Operand::Register(register) => self.storage.values[self.index(path, register, lane)],
            Operand::Constant(value) => value,
        }
    }

    #[inline]
    pub fn address(&self, path: &Path, address: Address, lane: usize) -> u64 {
        self.read(path, address.base, lane).wrapping_add_signed(address.offset)
    }

    #[inline]
    pub fn write(&mut self, path: &Path, register: Register, lane: usize, value: u64) {
        let index = self.index(path, register, lane);
        self.storage.values[index] = value;
    }

    #[inline]
    pub fn slot(&mut self, path: &Path, register: Register) -> &mut Slot {
        &mut self.storage.slots[(path.base + register.0) as usize]
    }

    /// The results of the path's step are there at `ready`, or later if an earlier call says so.
    #[inline]
    pub fn deliver(&mut self, path: &Path, step: &Step, ready: Tick, cause: Cause) {
        for &register in &step.outputs {
            let slot = self.slot(path, register);
            *slot = Slot { ready: slot.ready.max(ready), writer: path.next, cause, ..*slot };
        }
    }

    /// Whether a load that has not been served may write a register of the step.
    #[inline]
    pub fn awaits_load(&self, path: &Path, step: &Step) -> bool {
        let is_pending = |at: usize| self.storage.slots[path.base as usize + at].pending > 0;
        self.pending_reads > 0
            && match &step.instruction {
                Some(instruction) => lanes(instruction.control.awaits.into()).any(is_pending),
                None => step
                    .reads()
                    .chain(step.outputs.iter().copied())
                    .any(|it| is_pending(it.0 as usize)),
            }
    }

    /// The lanes of the path that its step's guard lets through.
    #[inline]
    pub fn active(&self, path: &Path, step: &Step) -> u32 {
        let guards =
            step.instruction.iter().flat_map(|instruction| instruction.guards.iter().copied());
        guards.chain(step.guard.map(|guard| (guard, true))).fold(
            path.mask,
            |mask, (guard, wanted)| {
                let values = self.storage.values[self.index(path, guard, 0)..][..self.width].iter();
                let holding = values.rev().fold(0, |all, &value| all << 1 | u32::from(value != 0));
                mask & if wanted { holding } else { !holding }
            },
        )
    }

    /// The path to run, or else when a stalled one wakes.
    #[inline]
    pub fn choose(&mut self, steps: &[Step], now: Tick) -> Result<usize, Option<Tick>> {
        if self.storage.paths.len() > 1 {
            self.reconverge(now);
        }
        let paths = &mut self.storage.paths;
        let ready = || paths.iter().enumerate().filter(|(_, path)| path.state == State::Ready);
        let awake = ready().filter(|(_, path)| path.asleep_until <= now);
        match awake.min_by_key(|(_, path)| (path.yielded, steps[path.next as usize].rank)) {
            Some((index, _)) => {
                paths[index].yielded = 0;
                Ok(index)
            }
            None => Err(ready().map(|(_, path)| path.asleep_until).min()),
        }
    }

    fn reconverge(&mut self, now: Tick) {
        let paths = &mut self.storage.paths;
        let can_join = |path: &Path| path.state == State::Ready && path.asleep_until <= now;
        for index in (1..paths.len()).rev() {
            let path = paths[index];
            let same = |other: &&mut Path| other.next == path.next && can_join(other);
            if let Some(other) = paths[..index].iter_mut().find(same).filter(|_| can_join(&path)) {
                other.mask |= path.mask;
                other.yielded = other.yielded.min(path.yielded);
                other.spin.stuck = false;
                paths.remove(index);
            }
        }
    }

    /// Gives the lanes of `mask` a path of their own, unless they are the whole of theirs.
    pub fn split(&mut self, index: usize, mask: u32) -> usize {
        let paths = &mut self.storage.paths;
        if paths[index].mask == mask {
            return index;
        }
        paths[index].mask &= !mask;
        paths[index].spin.stuck = false;
        paths.push(Path { mask, ..paths[index] });
        paths.len() - 1
    }

    /// A hash of all that decides what the path does next, memory aside.
    pub fn fingerprint(&self, path: &Path) -> u64 {
        let mut hasher = FxHasher::default();
        (path.mask, path.next).hash(&mut hasher);
        for lane in lanes(path.mask) {
            let values = self.storage.values.iter().skip(lane).step_by(self.width);
            values.for_each(|value| value.hash(&mut hasher));
            self.storage.local[lane * self.local_bytes..][..self.local_bytes].hash(&mut hasher);
        }
        hasher.finish()
    }
}
