//! The PTX that sets a kernel up to be timed.
//!
//! Block 0 resets the globals, which leaves them in L2 and in no L1, and then the blocks start
//! together. The stores of the reset land while they wait.

use std::ops::Range;

use itertools::Itertools;
use regex_lite::Regex;

use super::{refuse, splice};
use crate::device::ptx;
use crate::program::{self, Program, Space, WARP_SIZE};
use crate::syntax::{KernelCall, Runnable};

/// The state of a launch is a line with the gate's counter, a scratch word and the time to start
/// at, and then a 32-bit word for each warp's cycles.
pub const FIRST_TIME: usize = 128;
/// Bytes that keep one copy's variables from the next's, so that they have other homes in L2.
pub const PADDING: u64 = 4608;
/// Blocks learn that the gate is open a trip to L2 apart, so they start this long after the last came.
const LEAD_NANOSECONDS: u32 = 4096;
/// Cycles between two reads of the clock with nothing between them.
pub const CLOCK: u32 = 2;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// A module whose launched kernel takes three more parameters: the state, a table of what to
/// reset, and how many layers of blocks leave at once to move the last along.
pub struct Timed<'a> {
    pub call: &'a KernelCall,
    text: String,
    /// The text between the kernel's braces.
    body: Range<usize>,
    globals: Vec<&'a str>,
}

impl<'a> Timed<'a> {
    pub fn new(program: &Program, runnable: &'a Runnable) -> Result<Self, program::Error> {
        let [call] = &runnable.calls[..] else { return Err(refuse("a sequence of launches")) };
        if call.cooperative {
            return Err(refuse("a cooperative launch"));
        }
        let comments = pattern(r#"(?s)("[^"\n]*")|//[^\n]*|/\*.*?\*/"#);
        let text = comments.replace_all(&runnable.ptx, "$1");
        let aligned =
            r"(?m)^(\s*(?:\.visible\s+|\.weak\s+)?\.global\s+)\.align\s+(?:1|2|4|8|16|32|64)\b";
        let mut text = pattern(aligned).replace_all(&text, "$1.align 128").into_owned();
        let (parameters_end, body) = find_entry(&text, &call.symbol)
            .ok_or_else(|| refuse("a kernel without a parameter list"))?;

        let variables = program.memory.variables().iter().zip(&runnable.symbols);
        let globals = variables.filter(|(it, _)| it.space == Space::Global && !it.constant);
        let globals = globals.filter_map(|(_, symbol)| symbol.as_deref());
        let globals = globals.filter(|&symbol| text[..parameters_end].contains(symbol)).collect();
        let added = format!(
            "{} .param .u64 wf_state, .param .u64 wf_resets, .param .u32 wf_skipped",
            if call.arguments.is_empty() { "" } else { "," },
        );
        text.insert_str(parameters_end, &added);
        text += &format!("\n.visible .global .b8 wf_padding[{PADDING}];\n");
        Ok(Timed { call, text, body: body.start + added.len()..body.end + added.len(), globals })
    }

    /// Whether the kernel cannot tell that layers of blocks were launched before it.
    pub fn is_movable(&self) -> bool {
        let launch = &self.call.launch;
        launch.grid[2] == 1
            && launch.cluster == [1; 3]
            && !pattern(r"%n?(?:cta|cluster)id(?:\.z|[^.])").is_match(&self.text)
    }

    pub fn warps_of_block(&self) -> u32 {
        self.call.launch.block.iter().product::<u32>().div_ceil(WARP_SIZE as u32)
    }

    /// The kernel's own code, which makes no use of the added parameters.
    pub fn plain(&self) -> &str {
        &self.text
    }

    /// The prologue in place of the kernel, up to the store that marks its end.
    pub fn prologue_alone(&self) -> String {
        let (prologue, word, marker) = (self.prologue(), self.own_word(), splice::MARKER);
        self.with_body(&format!(
            "{prologue}\n{word}\nbarrier.sync.aligned 0; st.global.u32 [%wf_a+{marker}], 0; ret;"
        ))
    }

    /// The prologue, the kernel and the reads of the clock, for a compiler to take as one. A fence or
    /// shared memory in the prologue would change even more of what that makes of the kernel.
    pub fn whole(&self) -> String {
        let exits = pattern(r"(^|[\s;:{])(?:ret(?:\.uni)?|exit)\s*;");
        let code = exits.replace_all(&self.text[self.body.clone()], "${1}bra $$WF_END;");
        self.with_body(&format!(
            "{}
            barrier.red.or.aligned.pred %wf_p, 0, %wf_first; @!%wf_p ret;
            mov.u32 %wf_start, %clock;
            {{ {code}
            $WF_END:
            mov.u32 %wf_end, %clock; }}
            sub.u32 %wf_end, %wf_end, %wf_start; sub.u32 %wf_end, %wf_end, {CLOCK};
            {}
            st.global.u32 [%wf_a], %wf_end;
            ret;",
            self.prologue(),
            self.own_word(),
        ))
    }

    fn with_body(&self, body: &str) -> String {
        format!("{}\n{body}\n{}", &self.text[..self.body.start], &self.text[self.body.end..])
    }

    /// Puts the thread's index in its block in `%wf_thread`, and its block's in `%wf_block`.
    fn indices(&self) -> String {
        let ([width, height, _], [columns, rows, _]) =
            (self.call.launch.block, self.call.launch.grid);
        format!(
            "mov.u32 %wf_i, %tid.z; mov.u32 %wf_j, %tid.y; mad.lo.u32 %wf_i, %wf_i, {height}, %wf_j;
            mov.u32 %wf_j, %tid.x; mad.lo.u32 %wf_thread, %wf_i, {width}, %wf_j;
            ld.param.u32 %wf_j, [wf_skipped]; mov.u32 %wf_i, %ctaid.z; sub.u32 %wf_i, %wf_i, %wf_j;
            mov.u32 %wf_j, %ctaid.y; mad.lo.u32 %wf_i, %wf_i, {rows}, %wf_j;
            mov.u32 %wf_j, %ctaid.x; mad.lo.u32 %wf_block, %wf_i, {columns}, %wf_j;
            ld.param.u64 %wf_state, [wf_state];"
        )
    }

    /// Puts the address of the warp's cycles in `%wf_a`.
    fn own_word(&self) -> String {
        format!(
            "{}
            shr.u32 %wf_i, %wf_thread, {}; mad.lo.u32 %wf_i, %wf_block, {}, %wf_i;
            mad.lo.u32 %wf_i, %wf_i, 4, {FIRST_TIME}; mad.wide.u32 %wf_a, %wf_i, 1, %wf_state;",
            self.indices(),
            WARP_SIZE.ilog2(),
            self.warps_of_block(),
        )
    }

    fn prologue(&self) -> String {
        let launch = &self.call.launch;
        // A launch empties the constant caches, which hold the globals' addresses. They are read here
        // by each thread and as uniform values, which use different caches, and under branches, so
        // that the kernel's own code still has to fetch them.
        let with_each = |using: &str| {
            self.globals.iter().map(|symbol| format!("mov.u64 %wf_a, {symbol}; {using}")).join("\n")
        };
        format!(
            ".reg .pred %wf_p, %wf_first;
            .reg .b32 %wf_i, %wf_j, %wf_block, %wf_thread, %wf_start, %wf_end;
            .reg .b64 %wf_a, %wf_b, %wf_to, %wf_from, %wf_bytes, %wf_row, %wf_state;
            {}
            setp.lt.s32 %wf_p, %wf_block, 0; @%wf_p ret;
            setp.eq.u32 %wf_first, %wf_thread, 0;

            setp.ne.u32 %wf_p, %wf_block, 0; @%wf_p bra $WF_RESET;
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
            @%wf_p bra $WF_WAIT;",
            self.indices(),
            4 * launch.block.iter().product::<u32>(),
            with_each("st.volatile.global.u64 [%wf_state+8], %wf_a;"),
            with_each(
                "add.u64 %wf_b, %wf_b, %wf_a; shl.b64 %wf_b, %wf_b, 1; xor.b64 %wf_b, %wf_b, %wf_state;"
            ),
            ptx::gate("%wf_state", &launch.grid.iter().product::<u32>().to_string(), "%wf_first"),
        )
    }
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
