//! Times a compiled kernel on a card: its slowest thread, from entry to exit.
//!
//! A prologue is put in front of the kernel's own PTX. Block 0 resets the globals, which leaves
//! them in L2 and in no L1, and then the blocks start together. Threads exit as they would have.
//!
//! The prologue has no fence and no shared memory, since either changes what ptxas makes of the
//! rest. The stores of the reset land while the blocks wait to start.

use std::ops::Range;

use itertools::Itertools;
use regex_lite::Regex;

use super::driver::{Buffer, Module, Shape};
use super::{Card, Error, Samples, ptx};
use crate::program::{self, Program, Space, WARP_SIZE};
use crate::syntax::{KernelArgument, KernelCall, Runnable};

/// Copies of the module, each with its globals at other addresses and so in other L2 slices.
const COPIES: u32 = 16;
/// Places for each copy, each starting at another SM.
const PLACES: u32 = 8;
/// Launches in each place. The first warms the instruction caches and is left out.
const LAUNCHES: u64 = 5;
/// The state of a launch is the gate's counter, a scratch word and the time to start at, and from
/// the next line on each lane's slowest time. Lanes that met on one word would hold up other warps.
const STATE_WORDS: usize = TIME_WORD + WARP_SIZE;
const TIME_WORD: usize = 16;
/// Blocks learn that the gate is open a trip to L2 apart, so they start this long after the last came.
const LEAD_NANOSECONDS: u32 = 4096;
/// Cycles between two reads of the clock with nothing between them.
const CLOCK: u64 = 2;

fn refuse(what: &str) -> program::Error {
    program::Error::new(format!("{what} cannot be timed on a card"))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Where the entry's parameter list ends, and the text between its braces.
fn find_entry(ptx: &str, symbol: &str) -> Option<(usize, Range<usize>)> {
    let heading = format!(r"\.entry\s+{}\s*\([^)]*\)[^{{;]*\{{", regex_lite::escape(symbol));
    let heading = pattern(&heading).find(ptx)?;
    let mut depth = 1;
    let length = ptx[heading.end()..].find(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        depth == 0
    })?;
    Some((heading.start() + heading.as_str().find(')')?, heading.end()..heading.end() + length))
}

/// The module with its launched kernel made to time itself. That takes three more parameters: the
/// state, a table of what to reset, and how many blocks leave at once to move the rest along.
pub fn instrument(program: &Program, runnable: &Runnable) -> Result<String, program::Error> {
    let [call] = &runnable.calls[..] else { return Err(refuse("a sequence of launches")) };
    if call.cooperative {
        return Err(refuse("a cooperative launch"));
    }
    let comments = pattern(r#"(?s)("[^"\n]*")|//[^\n]*|/\*.*?\*/"#);
    let ptx = comments.replace_all(&runnable.ptx, "$1");
    let globals =
        r"(?m)^(\s*(?:\.visible\s+|\.weak\s+)?\.global\s+)\.align\s+(?:1|2|4|8|16|32|64)\b";
    let ptx = pattern(globals).replace_all(&ptx, "$1.align 128");
    let (parameters_end, body) = find_entry(&ptx, &call.symbol)
        .ok_or_else(|| refuse("a kernel without a parameter list"))?;

    let exits = pattern(r"(^|[\s;:{])(?:ret(?:\.uni)?|exit)\s*;");
    let code = exits.replace_all(&ptx[body.clone()], "${1}bra $$WF_END;");
    let code = pattern(r"%(n?)ctaid\.x\b").replace_all(&code, "%wf_${1}block");
    let variables = program.memory.variables().iter().zip(&runnable.symbols);
    let symbols =
        variables.filter(|(variable, _)| variable.space == Space::Global && !variable.constant);
    let symbols = symbols.filter_map(|(_, symbol)| symbol.as_deref());
    let symbols = symbols.filter(|&symbol| ptx[..parameters_end].contains(symbol));
    Ok(format!(
        "{}{} .param .u64 wf_state, .param .u64 wf_resets, .param .u32 wf_skipped{}
        {}
        mov.u64 %wf_start, %clock64;
        {{ {code}
        $WF_END:
        mov.u64 %wf_end, %clock64; }}
        sub.u64 %wf_end, %wf_end, %wf_start;
        mov.u32 %wf_i, %laneid; mad.wide.u32 %wf_a, %wf_i, 8, %wf_state;
        red.global.max.u64 [%wf_a+{}], %wf_end;
        ret;
        {}",
        &ptx[..parameters_end],
        if call.arguments.is_empty() { "" } else { "," },
        &ptx[parameters_end..body.start],
        prologue(call, &symbols.collect_vec()),
        8 * TIME_WORD,
        &ptx[body.end..],
    ))
}

fn prologue(call: &KernelCall, symbols: &[&str]) -> String {
    let (blocks, [width, height, depth]) =
        (call.launch.grid.iter().product::<u32>(), call.launch.block);
    // A launch empties the constant caches, which hold the globals' addresses. They are read here
    // by each thread and as uniform values, which use different caches, and under branches, so
    // that the kernel's own code still has to fetch them.
    let with_each = |using: &str| {
        symbols.iter().map(|symbol| format!("mov.u64 %wf_a, {symbol}; {using}")).join("\n")
    };
    format!(
        ".reg .pred %wf_p, %wf_first; .reg .b32 %wf_i, %wf_j, %wf_block, %wf_nblock, %wf_thread;
        .reg .b64 %wf_a, %wf_b, %wf_to, %wf_from, %wf_bytes, %wf_row, %wf_state, %wf_start, %wf_end;
        ld.param.u32 %wf_i, [wf_skipped]; mov.u32 %wf_block, %ctaid.x;
        setp.lt.u32 %wf_p, %wf_block, %wf_i; @%wf_p ret;
        sub.u32 %wf_block, %wf_block, %wf_i;
        mov.u32 %wf_nblock, %nctaid.x; sub.u32 %wf_nblock, %wf_nblock, %wf_i;
        ld.param.u64 %wf_state, [wf_state];
        mov.u32 %wf_i, %tid.z; mov.u32 %wf_j, %tid.y; mad.lo.u32 %wf_i, %wf_i, {height}, %wf_j;
        mov.u32 %wf_j, %tid.x; mad.lo.u32 %wf_thread, %wf_i, {width}, %wf_j;
        setp.eq.u32 %wf_first, %wf_thread, 0;

        mov.u32 %wf_i, %ctaid.y; mov.u32 %wf_j, %ctaid.z;
        or.b32 %wf_i, %wf_i, %wf_j; or.b32 %wf_i, %wf_i, %wf_block;
        setp.ne.u32 %wf_p, %wf_i, 0; @%wf_p bra $WF_RESET;
        ld.param.u64 %wf_row, [wf_resets];
        $WF_VARIABLE: .pragma \"nounroll\";
        ld.global.u64 %wf_to, [%wf_row]; ld.global.u64 %wf_from, [%wf_row+8];
        ld.global.u64 %wf_bytes, [%wf_row+16]; add.u64 %wf_row, %wf_row, 24;
        setp.eq.u64 %wf_p, %wf_to, 0; @%wf_p bra $WF_RESET;
        mul.wide.u32 %wf_a, %wf_thread, 4;
        $WF_WORD: .pragma \"nounroll\";
        setp.ge.u64 %wf_p, %wf_a, %wf_bytes; @%wf_p bra $WF_VARIABLE;
        add.u64 %wf_b, %wf_from, %wf_a; ld.global.u32 %wf_i, [%wf_b];
        add.u64 %wf_b, %wf_to, %wf_a; st.global.u32 [%wf_b], %wf_i;
        add.u64 %wf_a, %wf_a, {}; bra $WF_WORD;
        $WF_RESET:

        @!%wf_first bra $WF_WARM;
        {}
        setp.eq.u64 %wf_p, %wf_state, 0; @%wf_p bra $WF_WARM;
        cvt.u64.u32 %wf_b, %wf_block;
        {}
        st.volatile.global.u64 [%wf_state+8], %wf_b;
        $WF_WARM:
        barrier.sync 0;
        mov.u64 %wf_a, %globaltimer; add.u64 %wf_a, %wf_a, {LEAD_NANOSECONDS};
        @%wf_first red.global.max.u64 [%wf_state+16], %wf_a;
        {}
        ld.acquire.gpu.global.u64 %wf_b, [%wf_state+16]; mov.u32 %wf_i, 0;
        $WF_WAIT: .pragma \"nounroll\";
        mov.u64 %wf_a, %globaltimer; add.u32 %wf_i, %wf_i, 1;
        setp.lt.u64 %wf_p, %wf_a, %wf_b; setp.lt.and.u32 %wf_p, %wf_i, {LEAD_NANOSECONDS}, %wf_p;
        @%wf_p bra $WF_WAIT;
        barrier.red.or.aligned.pred %wf_p, 0, %wf_first; @!%wf_p ret;",
        4 * width * height * depth,
        with_each("st.volatile.global.u64 [%wf_state+8], %wf_a;"),
        with_each(
            "add.u64 %wf_b, %wf_b, %wf_a; shl.b64 %wf_b, %wf_b, 1; xor.b64 %wf_b, %wf_b, %wf_state;"
        ),
        ptx::gate("%wf_state", &blocks.to_string(), "%wf_first"),
    )
}

/// A copy of the module with its variables in place.
struct Loaded<'a> {
    module: Module<'a>,
    /// Of each variable; 0 for one that is not in global memory.
    addresses: Vec<u64>,
    resets: Buffer<'a>,
    _memory: Vec<Buffer<'a>>,
}

impl Card {
    /// Cycles of the kernel's slowest thread, not waiting for its last stores. The kernel must end.
    pub fn time(&self, program: &Program, runnable: &Runnable) -> Result<Samples, Error> {
        let (text, call) = (instrument(program, runnable)?, &runnable.calls[0]);
        let _turn = self.take_turn();
        let launch = &call.launch;
        let shape = Shape {
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.dynamic_shared_bytes,
        };
        let blocks: u32 = launch.grid.iter().product();
        // A function that was not inlined would see the skipped blocks in its block index.
        let movable = launch.grid[0] == blocks
            && launch.cluster == [1; 3]
            && !pattern(r"\.func[^;{]*\{").is_match(&text);
        let spare = if movable { self.multiprocessors.saturating_sub(blocks) } else { 0 };
        let states = self.allocate(LAUNCHES * 8 * STATE_WORDS as u64)?;
        let (mut copies, mut cycles) = (Vec::new(), Vec::new());
        for copy in 0..COPIES {
            let loaded = self.load(&text, program, runnable)?;
            let kernel = loaded.module.kernel(&call.symbol)?;
            if kernel.make_room(shape)? < blocks {
                return Err(refuse("a launch that does not fit on the card at once").into());
            }
            let placed = |argument: &KernelArgument| {
                argument.with_addresses(|id| loaded.addresses[id.index()])
            };
            let arguments = call.arguments.iter().map(placed).collect_vec();
            for place in 0..PLACES {
                let skipped = (place * COPIES + copy) * spare / (PLACES * COPIES);
                let grid = [shape.grid[0] + skipped, shape.grid[1], shape.grid[2]];
                states.clear()?;
                for launch in 0..LAUNCHES {
                    let state = states.address + launch * 8 * STATE_WORDS as u64;
                    let own = [state, loaded.resets.address, skipped.into()];
                    let own = own.map(|word| word.to_le_bytes().to_vec());
                    kernel.launch(Shape { grid, ..shape }, &[&arguments[..], &own].concat())?;
                }
                let states = states.read::<u64>()?;
                let times = states
                    .chunks(STATE_WORDS)
                    .skip(1)
                    .filter_map(|state| state[TIME_WORD..].iter().max());
                cycles.extend(times.map(|time| time.saturating_sub(CLOCK)));
            }
            // Kept, so that the next copy lies elsewhere.
            copies.push(loaded);
        }
        Ok(Samples::new(cycles))
    }

    fn load(
        &self,
        text: &str,
        program: &Program,
        runnable: &Runnable,
    ) -> Result<Loaded<'_>, Error> {
        let module = self.compile(text)?;
        let (mut addresses, mut memory, mut resets) = (Vec::new(), Vec::new(), Vec::new());
        for (variable, symbol) in program.memory.variables().iter().zip(&runnable.symbols) {
            let bytes = variable.bytes.next_multiple_of(4);
            let address = match symbol {
                _ if variable.space != Space::Global || variable.constant => 0,
                Some(symbol) => module.address_of(symbol)?,
                None => {
                    let buffer = self.allocate(bytes)?;
                    buffer.write(&variable.initial)?;
                    let address = buffer.address;
                    memory.push(buffer);
                    address
                }
            };
            if address != 0 {
                let image = self.allocate(bytes)?;
                image.copy_from(address, variable.bytes)?;
                resets.extend([address, image.address, bytes]);
                memory.push(image);
            }
            addresses.push(address);
        }
        resets.extend([0; 3]);
        Ok(Loaded { module, addresses, resets: self.upload(&resets)?, _memory: memory })
    }
}
