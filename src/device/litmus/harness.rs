//! The three kernels that run a test: `prepare` resets every instance, `test` runs them all
//! beside the stress, and `tally` counts their outcomes.
//!
//! Every name in the text is made here from an index, so none of the user's text reaches it.

use itertools::Itertools;

use super::layout::{Layout, SECTOR, Status, cannot_run};
use super::lower::{Lowering, Window};
use super::setting::{Arguments, SCRATCH_LINES, Seat};
use crate::device::ptx::{self, emit};
use crate::program::{Error, Memory, Program, Space, Subject, Variable, VariableId};

/// Rows of the table that `tally` fills. One more follows, for outcomes that found no room.
pub const TABLE_ROWS: usize = 2048;
/// A row is a hash, a count and a status, then the outcome.
pub const ROW_HEAD: usize = 3;

const REGISTERS: &str = ".reg .pred %p, %q, %first; .reg .b32 %i, %j, %k, %thread; .reg .b64 %a, %b, %c, %instance, %out;";
const GLOBAL_INDEX: &str = "mov.u32 %i, %ctaid.x; mov.u32 %j, %ntid.x; mov.u32 %k, %tid.x;
    mad.lo.u32 %i, %i, %j, %k;";

pub struct Harness<'a> {
    pub program: &'a Program,
    pub layout: &'a Layout,
    pub architecture: u32,
}

impl Harness<'_> {
    pub fn text(&self) -> Result<String, Error> {
        if self.layout.cluster_size > 1 && self.architecture < 90 {
            return Err(cannot_run("before sm_90, a cluster"));
        }
        let names = Arguments::default().named().map(|(name, _)| name);
        let mut tables = String::new();
        let test = self.test(&mut tables)?;
        let directives = match self.layout.cluster_size {
            1 => ".maxntid 1024, 1, 1".to_owned(),
            size => format!(".maxntid 1024, 1, 1\n.explicitcluster\n.reqnctapercluster {size}"),
        };
        Ok([
            ptx::header(self.architecture, &test),
            tables,
            ptx::kernel("prepare", &names, "", &self.prepare()),
            ptx::kernel("test", &names, &directives, &test),
            ptx::kernel("tally", &names, "", &self.tally()),
        ]
        .concat())
    }

    pub fn result_words(&self) -> usize {
        self.layout.first_column() + self.program.observed.len()
    }

    /// Points `%out` at the results of `%instance`, and `%vN` at its copy of global `N`.
    fn locate(&self) -> String {
        let mut text =
            format!("mad.lo.u64 %out, %instance, {}, %results;\n", 8 * self.result_words());
        for (index, VariableId(id)) in self.layout.globals.iter().enumerate() {
            emit!(
                text,
                ".reg .b64 %v{id};
                mad.lo.u64 %a, %instance, %multiplier, %rotation;
                mad.lo.u64 %a, %skew, {index}, %a;
                and.b64 %a, %a, %slot_mask;
                mad.lo.u64 %v{id}, %a, %slot_step, %arena;
                mad.lo.u64 %v{id}, %variable_step, {index}, %v{id};"
            );
        }
        text
    }

    /// The start of a kernel that has one thread for each instance.
    fn for_each_instance(&self) -> String {
        format!(
            "{REGISTERS}\n{GLOBAL_INDEX}
            cvt.u64.u32 %instance, %i;
            setp.ge.u64 %p, %instance, %instances;
            @%p ret;\n{}",
            self.locate()
        )
    }

    fn prepare(&self) -> String {
        let mut text = self.for_each_instance();
        for &id in &self.layout.globals {
            text += &initialise(self.program.memory.variable(id), "global", id);
        }
        for word in 0..self.layout.first_column() {
            emit!(text, "st.global.u64 [%out+{}], 0;", 8 * word);
        }
        text + &find_gate() + "st.global.u64 [%a], 0;"
    }

    fn tally(&self) -> String {
        let mut text = self.for_each_instance();
        let columns = self.program.observed.len();
        emit!(
            text,
            ".reg .b64 %column<{}>, %hash, %row; ld.global.u64 %hash, [%out];
            mov.u64 %c, %hash; setp.eq.u64 %q, %c, 0;",
            columns + 1
        );
        for (index, observed) in self.program.observed.iter().enumerate() {
            let address = match observed.subject {
                Subject::Memory(place) if self.layout.globals.contains(&place.variable) => {
                    format!("%v{}+{}", place.variable.0, place.offset)
                }
                _ => format!("%out+{}", 8 * (self.layout.first_column() + index)),
            };
            emit!(
                text,
                "mov.u64 %column{index}, 0;
                @%q ld.global.u{} %column{index}, [{address}];
                {}
                xor.b64 %hash, %hash, %column{index};",
                observed.ty.bits(),
                mix("%hash")
            );
        }
        let (row_bytes, last) = (8 * (ROW_HEAD + columns), TABLE_ROWS - 1);
        let stores = (0..columns).map(|index| {
            format!("@%p st.global.u64 [%row+{}], %column{index};", 8 * (ROW_HEAD + index))
        });
        // One lane counts for all that have its outcome, in an open-addressed table.
        emit!(
            text,
            "{}
            or.b64 %hash, %hash, 1;
            activemask.b32 %i; match.any.sync.b64 %i, %hash, %i;
            mov.u32 %j, %lanemask_lt; and.b32 %j, %j, %i;
            setp.ne.u32 %p, %j, 0; @%p ret;
            shr.u64 %a, %hash, 40; mov.u32 %k, 0;
            PROBE:
            add.u64 %a, %a, 1; and.b64 %a, %a, {last};
            mad.lo.u64 %row, %a, {row_bytes}, %table;
            atom.global.cas.b64 %b, [%row], 0, %hash;
            setp.eq.u64 %p, %b, 0;
            @%p st.global.u64 [%row+16], %c;
            {}
            setp.eq.or.u64 %p, %b, %hash, %p; @%p bra COUNT;
            add.u32 %k, %k, 1; setp.lt.u32 %p, %k, 64; @%p bra PROBE;
            add.u64 %row, %table, {};
            COUNT:
            popc.b32 %i, %i; cvt.u64.u32 %a, %i;
            red.global.add.u64 [%row+8], %a;",
            mix("%hash"),
            stores.format("\n"),
            TABLE_ROWS * row_bytes
        );
        text
    }

    fn test(&self, tables: &mut String) -> Result<String, Error> {
        let mut text = format!(
            "{REGISTERS}\n{GLOBAL_INDEX}
            .reg .b32 %start, %elapsed, %turns, %opaque; .reg .b64 %noise, %status;
            setp.eq.u32 %first, %k, 0;
            shr.u32 %j, %i, 5; cvt.u64.u32 %noise, %j; add.u64 %noise, %noise, %seed;
            {}
            mad.wide.u32 %a, %i, 4, %seats; ld.global.u32 %i, [%a];
            and.b32 %thread, %i, {};
            shr.u32 %i, %i, {}; cvt.u64.u32 %instance, %i;
            mov.u32 %turns, 0; cvt.u32.u64 %opaque, %zero;\n{}",
            mix("%noise"),
            (1 << Seat::ROLE_BITS) - 1,
            Seat::ROLE_BITS,
            self.locate()
        );
        let windows = self.open_windows(&mut text, tables);
        text += &self.start();
        let threads = self.program.thread_ids();
        let by_body = threads.into_group_map_by(|&id| self.program.thread(id).body);
        let bodies = self.program.threads.iter().map(|thread| thread.body.0.into());
        emit!(text, "{}", lookup(tables, "body_of", bodies, "%c"));
        text += DELAY;
        for body in by_body.keys().sorted() {
            emit!(text, "setp.eq.u64 %p, %c, {0}; @%p bra B{0};", body.0);
        }
        for (body, threads) in by_body.into_iter().sorted() {
            let lowering = Lowering::new(self, &windows, &threads, tables);
            emit!(text, "B{}: {{\n{}}}", body.0, lowering.body()?);
        }
        // The first thread to quit gives the status: what the others then do follows from it.
        text += "QUIT: atom.global.cas.b64 %a, [%out], 0, %status; fence.sc.gpu;\nFINISH:\n";
        text += &self.save_shared(tables);
        emit!(text, "ret;\nSTRESS:\n{}", stress());
        Ok(text)
    }

    /// Sets up the instance's shared and local memory, and lists all that a thread can address.
    fn open_windows(&self, text: &mut String, tables: &mut String) -> Vec<Window> {
        let (memory, layout) = (&self.program.memory, self.layout);
        let window = |id: VariableId, space| Window {
            start: memory.address(id),
            bytes: memory.variable(id).bytes,
            space,
            register: format!("%v{}", id.0),
        };
        let mut windows = layout.globals.iter().map(|&id| window(id, "global")).collect_vec();
        let local = self.program.bodies.iter().map(|body| u64::from(body.local_bytes)).max();
        if let Some(bytes @ 1..) = local {
            emit!(
                text,
                ".local .align 16 .b8 stack[{bytes}]; .reg .b64 %stack; mov.u64 %stack, stack;"
            );
            let register = "%stack".into();
            windows.push(Window { start: Memory::LOCAL_BASE, bytes, space: "local", register });
        }
        if layout.shared.is_empty() {
            return windows;
        }
        emit!(
            text,
            ".shared .align 128 .b8 slots[{}];
            sub.u64 %a, %per_team, 1; and.b64 %a, %a, %instance;
            mov.u64 %b, slots; mad.lo.u64 %b, %a, {}, %b;",
            layout.shared_bytes * u64::from(layout.most_per_block()),
            layout.shared_bytes
        );
        let mut resets = String::new();
        for &(id, offset) in &layout.shared {
            emit!(text, ".reg .b64 %v{0}; add.u64 %v{0}, %b, {offset};", id.0);
            resets += &initialise(memory.variable(id), "shared", id);
            windows.push(window(id, "shared"));
            for rank in 0..u64::from(layout.cluster_size) {
                let mut other = window(id, "shared");
                other.start = Memory::in_cta_of_rank(other.start, rank);
                if layout.cluster_size > 1 {
                    (other.space, other.register) =
                        ("shared::cluster", format!("%v{}_{rank}", id.0));
                    let (own, other) = (id.0, &other.register);
                    emit!(
                        text,
                        ".reg .b64 {other}; mapa.shared::cluster.u64 {other}, %v{own}, {rank};"
                    );
                }
                windows.push(other);
            }
        }
        let leaders = layout.ctas.iter().map(|cta| cta.warps[0][0]).collect_vec();
        let leads = self.program.thread_ids().map(|id| leaders.contains(&id).into());
        emit!(
            text,
            "setp.ge.u32 %p, %thread, {}; @%p bra READY;
            {}
            setp.eq.u64 %p, %c, 0; @%p bra READY;
            {resets}READY:",
            self.program.threads.len(),
            lookup(tables, "leads", leads, "%c")
        );
        if self.architecture >= 90 {
            text.push_str("fence.proxy.async;\n");
        }
        if layout.cluster_size > 1 {
            text.push_str("barrier.cluster.arrive; barrier.cluster.wait;\n");
        }
        windows
    }

    /// Brings some variables into the caches, lines the team's blocks up, and sends each thread
    /// to its role.
    fn start(&self) -> String {
        let threads = self.program.threads.len();
        let mut text = format!("mov.u64 %c, 0; setp.lt.u32 %q, %thread, {threads};\n");
        for (index, VariableId(id)) in self.layout.globals.iter().enumerate() {
            emit!(text, "mad.lo.u32 %i, %thread, {}, {index};", self.layout.globals.len());
            for (mask, load) in [("%into_l2", "ld.volatile"), ("%into_l1", "ld.relaxed.cta")] {
                emit!(
                    text,
                    "and.b32 %i, %i, 63; shr.u64 %a, {mask}, %i; and.b64 %a, %a, 1;
                    setp.ne.and.u64 %p, %a, 0, %q;
                    @%p {load}.global.u32 %a, [%v{id}]; and.b64 %a, %a, %zero; or.b64 %c, %c, %a;"
                );
            }
        }
        emit!(
            text,
            "setp.ne.u64 %p, %c, 0; @%p st.global.u64 [%scratch], %c;
            barrier.sync.aligned 0;
            {}{}
            mov.u32 %start, %clock;
            setp.eq.u32 %p, %thread, {}; @%p bra STRESS;
            @!%q ret;",
            find_gate(),
            ptx::gate("%a", "%team_blocks", "%first"),
            Seat::STRESS
        );
        text
    }

    /// The last thread of each CTA to finish saves the observed shared variables. In a cluster it
    /// first waits for the other CTAs, which may still use its memory.
    fn save_shared(&self, tables: &mut String) -> String {
        let (program, layout) = (self.program, self.layout);
        let in_shared = program.observed.iter().enumerate().filter_map(|(index, observed)| {
            let Subject::Memory(place) = observed.subject else { return None };
            (program.memory.variable(place.variable).space == Space::Shared).then(|| {
                format!(
                    "setp.eq.u64 %p, %c, {};
                    @%p ld.volatile.shared.u{} %a, [%v{}+{}];
                    @%p st.global.u64 [%out+{}], %a;\n",
                    place.owner,
                    observed.ty.bits(),
                    place.variable.0,
                    place.offset,
                    8 * (layout.first_column() + index)
                )
            })
        });
        let saves: String = in_shared.collect();
        let clustered = layout.cluster_size > 1 && !layout.shared.is_empty();
        if saves.is_empty() && !clustered {
            return saves;
        }
        let ctas = program.threads.iter().map(|thread| thread.placement.cta);
        let sizes = ctas.clone().counts();
        let mut text = lookup(tables, "cta_of", ctas.clone().map(u64::from), "%c");
        text += &lookup(tables, "peers", ctas.map(|cta| sizes[&cta] as u64 - 1), "%b");
        text += "mad.lo.u64 %a, %c, 8, %out; atom.acq_rel.gpu.global.add.u64 %a, [%a+16], 1;
            setp.ne.u64 %p, %a, %b; @%p ret;\n";
        if clustered {
            emit!(
                text,
                "red.release.gpu.global.add.u64 [%out+8], 1; mov.u32 %turns, 0;
                LINGER:
                ld.acquire.gpu.global.u64 %a, [%out+8];
                setp.ge.u64 %p, %a, {}; @%p bra SAVE;
                add.u32 %turns, %turns, 1; setp.lt.u32 %p, %turns, {}; @%p bra LINGER;
                atom.global.cas.b64 %a, [%out], 0, {};
                SAVE:",
                layout.ctas.len(),
                1 << 16,
                Status::GaveUp as u32
            );
        }
        text + &saves
    }
}

/// Waits for the thread's own lag and its warp's share of the jitter.
const DELAY: &str = "and.b32 %i, %thread, 7; shl.b32 %i, %i, 3;
    shr.u64 %a, %lags, %i; and.b64 %a, %a, 255; mad.lo.u64 %a, %a, 16, %lead;
    and.b64 %b, %noise, %jitter; add.u64 %a, %a, %b; cvt.u32.u64 %i, %a;
    DELAY:
    mov.u32 %elapsed, %clock; sub.u32 %elapsed, %elapsed, %start;
    setp.lt.u32 %p, %elapsed, %i; @%p bra DELAY;\n";

/// Points `%a` at the gate of the instance's team.
fn find_gate() -> String {
    format!(
        "cvt.u32.u64 %i, %instance; cvt.u32.u64 %j, %per_team; div.u32 %i, %i, %j;
        mad.wide.u32 %a, %i, {SECTOR}, %gates;\n"
    )
}

/// Loads, stores and adds to scratch lines until the stress's time is up.
fn stress() -> String {
    let mut text = "mov.u32 %i, %laneid; cvt.u64.u32 %c, %i;
        mad.lo.u64 %noise, %c, %scatter, %noise;
        shl.b64 %c, %c, 2; and.b64 %c, %c, %word_mask; add.u64 %c, %c, %scratch;
        .reg .pred %does<3>; .reg .b32 %got<4>; cvt.u32.u64 %k, %duration;\n"
        .to_owned();
    for bit in 0..3 {
        emit!(text, "and.b64 %a, %accesses, {}; setp.ne.u64 %does{bit}, %a, 0;", 1 << bit);
    }
    text += "AGAIN:\n";
    for turn in 0..4 {
        emit!(
            text,
            "mad.lo.u64 %noise, %noise, 6364136223846793005, 1442695040888963407;
            shr.u64 %a, %noise, 40; and.b64 %a, %a, %line_mask;
            mad.lo.u64 %a, %a, %line_step, %rotation; and.b64 %a, %a, {};
            mad.lo.u64 %a, %a, 128, %c;
            @%does0 ld.volatile.global.u32 %got{turn}, [%a];
            @%does1 st.volatile.global.u32 [%a], %k;
            @%does2 red.global.add.u32 [%a], %k;",
            SCRATCH_LINES - 1
        );
    }
    text + "mov.u32 %elapsed, %clock; sub.u32 %elapsed, %elapsed, %start;
        setp.lt.u32 %p, %elapsed, %k; @%p bra AGAIN;"
}

/// Scrambles a register, using `%a`.
fn mix(register: &str) -> String {
    let round = format!(
        "mad.lo.u64 {register}, {register}, 0x9E3779B97F4A7C15, 1;
        shr.u64 %a, {register}, 32; xor.b64 {register}, {register}, %a;"
    );
    round.repeat(2)
}

/// Writes a variable's first value; bytes that have none get 0, as they do in the model's outcomes.
fn initialise(variable: &Variable, space: &str, VariableId(id): VariableId) -> String {
    let mut text = format!(
        "mov.u64 %a, 0;
        CLEAR{id}:
        add.u64 %b, %v{id}, %a; st.{space}.v2.u64 [%b], {{0, 0}};
        add.u64 %a, %a, 16; setp.lt.u64 %p, %a, {}; @%p bra CLEAR{id};\n",
        variable.bytes.next_multiple_of(SECTOR)
    );
    for offset in (0..variable.initial.len() as u32).step_by(8) {
        if let value @ 1.. = variable.initial_value(offset, 8) {
            emit!(text, "st.{space}.u64 [%v{id}+{offset}], {value};");
        }
    }
    text
}

/// Declares a table with a value for each thread of the test, and loads this thread's.
pub fn lookup(
    tables: &mut String,
    name: &str,
    values: impl Iterator<Item = u64>,
    register: &str,
) -> String {
    if !tables.contains(&format!(" {name}[")) {
        emit!(tables, ".const .u16 {name}[] = {{{}}};", values.format(", "));
    }
    format!("mov.u64 %a, {name}; mad.wide.u32 %a, %thread, 2, %a; ld.const.u16 {register}, [%a];\n")
}
