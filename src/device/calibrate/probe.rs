//! Times a few instructions between two reads of the clock, on several SMs in turn.

use itertools::Itertools;

use crate::device::driver::{Buffer, Shape};
use crate::device::{Card, Error, Samples, ptx};

/// Rounds in a launch. The first warms the instruction cache and is left out.
const ROUNDS: u64 = 17;
const LAUNCHES: u32 = 24;
/// Each word of the first this many bytes holds its own address, so a load can feed the next.
const POINTER_BYTES: u64 = 1 << 21;
/// Then come this many for stores.
const STORE_BYTES: u64 = 1 << 21;
/// Writing this many more pushes the pointers out of L2.
const EVICTION_BYTES: u64 = 1 << 28;

/// Code may use these registers. ptxas cannot tell that lanes share an address, or it would turn
/// their atomics into one.
///
/// | | |
/// | --- | --- |
/// | `%x`, `%y`, `%one` | 32-bit 0, 0 and 1, which ptxas does not know; `%x` is ready only after the clock is read |
/// | `%line` | a global word that points at itself, in a new line each round |
/// | `%slot` | the same in shared memory, in 4 bytes; every lane has its own row of 128 |
/// | `%stores`, `%index`, `%block` | room to write in; the thread's index; the block's, from 0 |
/// | `%p`, `%i`, `%j`, `%a`, `%b` | a predicate, two 32-bit and two 64-bit scratch registers |
#[derive(Clone, Debug)]
pub struct Probe {
    pub name: String,
    /// Before the clock, in each round.
    pub setup: String,
    /// What is repeated; `#` stands for the number of the copy.
    pub link: String,
    /// After the last copy and before the clock.
    pub tail: String,
    pub threads: u32,
    pub blocks: u32,
    pub clustered: bool,
    /// The thread of block 0 whose times count.
    pub timed: u32,
    pub from_dram: bool,
}

impl Probe {
    /// Instructions of one thread that nothing waits for.
    pub fn row(name: impl Into<String>, link: impl Into<String>) -> Probe {
        Probe {
            name: name.into(),
            setup: String::new(),
            link: link.into(),
            tail: String::new(),
            threads: 1,
            blocks: 1,
            clustered: false,
            timed: 0,
            from_dram: false,
        }
    }

    /// Instructions that each need the one before, through `register`, which is used at the end.
    pub fn chain(name: impl Into<String>, register: &str, link: impl Into<String>) -> Probe {
        let tail = format!("st.volatile.shared.u32 [sink], {register};");
        Probe { tail, ..Probe::row(name, link) }
    }

    pub fn after(self, setup: impl Into<String>) -> Probe {
        Probe { setup: setup.into(), ..self }
    }

    pub fn by(self, threads: u32) -> Probe {
        Probe { threads, ..self }
    }

    pub fn text(&self, copies: u32, architecture: u32) -> String {
        let repeat = |code: &str| (0..copies).map(|i| code.replace('#', &i.to_string())).join("\n");
        let Probe { setup, tail, blocks, timed, .. } = self;
        let links = repeat(&self.link);
        let (directives, cluster_barrier) = match self.clustered {
            true => (
                format!(".explicitcluster\n.reqnctapercluster {blocks}"),
                "barrier.cluster.arrive; barrier.cluster.wait;",
            ),
            false => (String::new(), ""),
        };
        let gate = ptx::gate("%counter", "%b", "%leader");
        let code = format!(
            ".reg .pred %p, %leader; .reg .b32 %x, %y, %one, %i, %j, %slot, %index, %block;
            .reg .b64 %a, %b, %line, %stores, %round, %before, %after, %counter;
            .shared .align 128 .b8 rows[4096]; .shared .align 8 .b64 sink;
            mov.u32 %block, %ctaid.x; cvt.u32.u64 %i, %first; sub.u32 %block, %block, %i;
            setp.ge.u32 %p, %block, {blocks}; @%p ret;
            mov.u32 %index, %tid.x; setp.eq.u32 %leader, %index, 0;
            add.u64 %counter, %samples, {};
            mov.u64 %round, 0;
            ROUND: .pragma \"nounroll\";
            mul.lo.u64 %a, %round, %zero; cvt.u32.u64 %y, %a; add.u32 %one, %y, 1;
            mad.lo.u64 %a, %first, {ROUNDS}, %round; mul.lo.u64 %a, %a, 4736;
            and.b64 %a, %a, {}; add.u64 %line, %memory, %a;
            add.u64 %stores, %memory, {POINTER_BYTES}; mul.lo.u32 %i, %index, %y;
            mad.wide.u32 %stores, %i, 8, %stores; mad.wide.u32 %line, %i, 8, %line;
            and.b32 %i, %index, 31; add.u32 %i, %i, %y; mov.u32 %slot, rows; mad.lo.u32 %slot, %i, 128, %slot;
            st.volatile.shared.u32 [%slot], %slot;
            fence.sc.gpu;
            {cluster_barrier}
            mad.lo.u64 %b, %round, {blocks}, {blocks};
            {gate}
            {setup}
            ld.volatile.shared.u32 %i, [sink]; st.volatile.shared.u32 [sink], %i;
            mov.u64 %before, %clock64;
            cvt.u32.u64 %x, %before; and.b32 %x, %x, %y;
            {links}
            {tail}
            mov.u64 %after, %clock64;
            {KEEP_OPERANDS}
            barrier.sync 0;
            {cluster_barrier}
            setp.eq.u32 %p, %index, {timed}; setp.eq.and.u32 %p, %block, 0, %p;
            sub.u64 %after, %after, %before; mad.lo.u64 %a, %round, 8, %samples;
            @%p st.global.u64 [%a], %after;
            add.u64 %round, %round, 1; setp.lt.u64 %p, %round, {ROUNDS}; @%p bra ROUND;",
            8 * ROUNDS,
            POINTER_BYTES - 1
        );
        let probe =
            ptx::kernel("probe", &["memory", "samples", "first", "zero"], &directives, &code);
        ptx::header(architecture, &code) + &probe + &ptx::kernel("fill", &["memory"], "", FILL)
    }
}

/// A queued store holds its registers. Were the clock read into one of them, it would wait.
const KEEP_OPERANDS: &str = "setp.ne.u32 %p, %y, 0; @%p st.volatile.global.u32 [%stores], %y;";

const FILL: &str = ".reg .b32 %i, %j; .reg .b64 %a;
    mov.u32 %i, %ctaid.x; mov.u32 %j, %tid.x; mad.lo.u32 %i, %i, 256, %j;
    mad.wide.u32 %a, %i, 8, %memory; st.global.u64 [%a], %a;";

/// Something that can time a probe.
pub trait Timer {
    fn time(&mut self, probe: &Probe, copies: u32) -> Result<Samples, Error>;
}

pub struct Bench<'a> {
    card: &'a Card,
    memory: Buffer<'a>,
    samples: Buffer<'a>,
}

impl<'a> Bench<'a> {
    pub fn new(card: &'a Card) -> Result<Self, Error> {
        let memory = card.allocate(POINTER_BYTES + STORE_BYTES + EVICTION_BYTES)?;
        Ok(Bench { card, memory, samples: card.allocate(8 * (ROUNDS + 1))? })
    }
}

impl Timer for Bench<'_> {
    fn time(&mut self, probe: &Probe, copies: u32) -> Result<Samples, Error> {
        let module = self.card.compile(&probe.text(copies, self.card.architecture))?;
        let (kernel, fill) = (module.kernel("probe")?, module.kernel("fill")?);
        let filled = if probe.from_dram { self.memory.bytes } else { POINTER_BYTES };
        let mut cycles = Vec::new();
        for launch in 0..LAUNCHES {
            // The blocks before the first leave at once, which moves the probe to other SMs.
            let first = launch * self.card.multiprocessors.saturating_sub(probe.blocks) / LAUNCHES;
            let first = if probe.clustered { first - first % probe.blocks } else { first };
            let arguments = [self.memory.address, self.samples.address, first.into(), 0];
            let arguments = arguments.map(u64::to_le_bytes);
            self.samples.clear()?;
            fill.launch(Shape::linear((filled / 8 / 256) as u32, 256), &arguments[..1])?;
            kernel.launch(Shape::linear(first + probe.blocks, probe.threads), &arguments)?;
            cycles.extend(&self.samples.read::<u64>()?[1..ROUNDS as usize]);
        }
        Ok(Samples::new(cycles))
    }
}
