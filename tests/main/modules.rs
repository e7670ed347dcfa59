//! `.ptx` modules: compilers' output, calls, launches and the clean-up.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warpfence::machine;
use warpfence::program::{FindingKind, Op, Program};
use warpfence::search::{self, Exploration, Stop};
use warpfence::syntax::{self, Options, limits};

use crate::explored::has;
use crate::syntax::assert_refused;

const MAILBOXES: [&str; 4] = [
    include_str!("../fixtures/modules/mailbox-nvcc.ptx"),
    include_str!("../fixtures/modules/mailbox-nvcc-plain.ptx"),
    include_str!("../fixtures/modules/mailbox-clang.ptx"),
    include_str!("../fixtures/modules/mailbox-clang-plain.ptx"),
];
const TRITON_LOCK: &str = include_str!("../fixtures/modules/lock-triton.ptx");

fn parse(text: &str) -> Program {
    let parsed = syntax::parse("test.ptx", text, &Options::default());
    parsed.unwrap_or_else(|failure| panic!("{:?} in\n{text}", failure.error))
}

fn explore(program: &Program) -> Exploration {
    let result =
        search::explore(program, &search::Options { stop: Stop::AtFirst, ..Default::default() })
            .unwrap();
    assert_eq!(result.cut, None);
    result
}

fn assert_holds(text: &str) {
    let result = explore(&parse(text));
    assert!(result.findings.is_empty() && result.witness.is_none(), "{result:?}\n{text}");
    assert_eq!(result.outcomes.len(), 1);
}

fn mailbox(module: &str, ordered: bool) -> String {
    let arguments = format!("{{4, 0.5f, int[4]{{1, 2, 3, 4}}}}, total = float[1], {ordered}");
    format!(
        "{module}// litmus: launch mailbox<<<2, 4, 16>>>({arguments})\n// litmus: forall (total == 2160.5 && box[3] == 4)\n"
    )
}

#[test]
fn each_compilers_output_gives_the_same_verdicts() {
    for module in MAILBOXES {
        assert_holds(&mailbox(module, true));
        assert!(has(&explore(&parse(&mailbox(module, false))), FindingKind::Race));
    }
}

#[test]
fn the_way_a_module_is_saved_changes_nothing() {
    let clean = mailbox(MAILBOXES[1], true);
    let ops = |text: &str| {
        parse(text).bodies[0].code.iter().map(|i| (i.op.clone(), i.origin.span.line)).collect_vec()
    };
    let saved = format!(
        "\u{feff}{}",
        clean.replace(";\n", "; // 旗  \n").replace('\n', " \r\n").replace('\t', "  ")
    );
    assert_eq!(ops(&saved), ops(&clean));
}

#[test]
fn a_triton_lock_needs_its_release() {
    assert_holds(TRITON_LOCK);
    let relaxed =
        TRITON_LOCK.replace("gpu.acq_rel.exch", "gpu.relaxed.exch").replace("litmus: forall", "");
    assert!(has(&explore(&parse(&relaxed)), FindingKind::Race));
}

#[test]
fn an_instruction_knows_its_source_lines_through_calls() {
    for module in &MAILBOXES[..2] {
        let program = parse(&mailbox(module, true));
        let acquires = |op: &Op| op.access().is_some_and(|(_, access)| access.order.acquires());
        let load =
            program.bodies[0].code.iter().find(|instruction| acquires(&instruction.op)).unwrap();
        let in_source = load
            .origin
            .frames()
            .filter(|span| program.sources[span.file as usize].path == "mailbox.cu");
        assert_eq!(in_source.map(|span| span.line).collect_vec(), [25, 36]);
        assert!(
            module.lines().nth(load.origin.span.line as usize - 1).unwrap().contains("ld.acquire")
        );
    }
}

#[test]
fn the_clean_up_leaves_one_store_of_the_flag_and_a_bare_spin() {
    for module in &MAILBOXES[..3] {
        let body = &parse(&mailbox(module, true)).bodies[0];
        let strong = |op: &&Op| op.access().is_some_and(|(_, access)| access.order.is_strong());
        assert_eq!(body.code.iter().map(|instruction| &instruction.op).filter(strong).count(), 2);
        assert!(body.registers.len() <= 16, "{} registers", body.registers.len());
    }
    let body = &parse(&mailbox(MAILBOXES[1], true)).bodies[0];
    let spins = |(instruction, pc): (&warpfence::program::Instruction, u32)| matches!(instruction.op, Op::Branch { target, .. } if target + 1 == pc);
    assert!(body.code.iter().zip(0..).any(spins));
}

#[test]
fn a_card_gets_pointers_as_offsets() {
    let parsed =
        syntax::load("test.ptx", &mailbox(MAILBOXES[0], true), &Options::default()).unwrap();
    assert_eq!(parsed.compiled().observed, parsed.program.observed);
    let name = |id| &*parsed.compiled().memory.variable(id).name;
    let runnable = parsed.runnable.as_ref().unwrap();
    let letter = &runnable.calls[0].arguments[0];
    assert_eq!(letter.bytes, [[4, 0, 0, 0], 0.5f32.to_le_bytes(), [0; 4], [0; 4]].concat());
    assert_eq!(letter.pointers.iter().map(|&(at, id)| (at, name(id))).collect_vec(), [(8, "arg0")]);
    assert_eq!(runnable.symbols.iter().flatten().sorted().collect_vec(), ["box", "flag"]);
}

/// A module whose kernel `k` has registers, an `out` and this body.
fn module(declarations: &str, body: &str, directives: &str) -> String {
    format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.global .u32 out[4];\n{declarations}\n\
         .entry k() {{\n.reg .b32 %r<9>; .reg .b64 %rd<9>; .reg .pred %p<9>;\n{body}\n}}\n\
         // litmus: launch k<<<1, 2>>>()\n{directives}\n"
    )
}

const ADDERS: &str = ".func (.reg .b32 r) one(.reg .b32 a) { add.s32 r, a, 1; ret; }\n\
    .func (.reg .b32 r) two(.reg .b32 a) { call (r), one, (a); call (r), one, (r); ret; }\n";
const STORE_BY_THREAD: &str =
    "mov.u64 %rd7, out; mad.wide.u32 %rd8, %r0, 4, %rd7; st.u32 [%rd8], %r1;";

#[test]
fn an_indirect_call_reaches_each_function_whose_address_is_taken() {
    let table = format!("{ADDERS}.const .u64 table[] = {{one, two}};");
    let body = "mov.u32 %r0, %tid.x; mov.u64 %rd0, table; mad.wide.u32 %rd1, %r0, 8, %rd0;\n\
        ld.const.u64 %rd2, [%rd1]; shape: .callprototype (.reg .b32 _) _ (.reg .b32 _);\n\
        call (%r1), %rd2, (10), shape;";
    assert_holds(&module(
        &table,
        &format!("{body}{STORE_BY_THREAD}"),
        "// litmus: forall out[0] == 11 && out[1] == 12",
    ));
}

#[test]
fn a_jump_table_and_an_initialised_pointer_work() {
    let data = ".global .u32 data[] = {7, 8};\n.global .u64 p = generic(data) + 4;";
    let body = "mov.u32 %r0, %tid.x; ld.u64 %rd0, [p]; ways: .branchtargets A, B; brx.idx %r0, ways;\n\
        A: ld.u32 %r1, [%rd0+-4]; bra C; B: ld.u32 %r1, [%rd0]; C:";
    assert_holds(&module(
        data,
        &format!("{body}{STORE_BY_THREAD}"),
        "// litmus: forall out[0] == 7 && out[1] == 8",
    ));
}

#[test]
fn an_atomic_on_a_pair_is_one_on_each_half() {
    let add =
        "mov.u32 %r0, %tid.x; mov.b32 %r1, 0x40003c00; atom.global.add.noftz.f16x2 %r1, [x], %r1;";
    let text =
        |rest: &str, condition| module(".global .u32 x;", &format!("{add}{rest}"), condition);
    assert_holds(&text("", "// litmus: forall x == 0x44004000"));
    // One thread can be first at one half and second at the other.
    let torn = text(STORE_BY_THREAD, "// litmus: exists out[0] == 0x3c00 && out[1] == 0x40000000");
    assert!(explore(&parse(&torn)).witness.is_some());
    let racing = text(&format!("ld.global.u16 %r1, [x+2]; {STORE_BY_THREAD}"), "");
    assert!(has(&explore(&parse(&racing)), FindingKind::Race));
}

#[test]
fn the_timed_machine_knows_the_active_lanes() {
    let body = "mov.u32 %r0, %tid.x; setp.eq.u32 %p0, %r0, 0; activemask.b32 %r1; @%p0 bra A;
        activemask.b32 %r1; A:";
    let condition = "// litmus: forall out[0] == 3 && out[1] == 2";
    let program = parse(&module("", &format!("{body}{STORE_BY_THREAD}"), condition));
    let cost = machine::cost(&program, &machine::Profile::h100(), &Default::default(), None);
    assert_eq!(cost.unwrap().outcome, [3, 2]);
}

#[test]
fn what_has_no_model_is_an_error_only_where_a_thread_reaches_it() {
    let functions = ".func again() { call again; }\n.extern .func elsewhere();";
    for (instruction, name) in [
        ("activemask.b32 %r1;", "activemask.b32"),
        ("mov.u32 %r1, %smid;", "%smid"),
        ("call again;", "recursive call to again"),
        ("call elsewhere;", "call to elsewhere"),
        ("call %rd0;", "indirect call"),
        ("fence.release.sync_restrict::shared::cta.cluster;", "sync_restrict"),
    ] {
        let from_thread = |first: u32| {
            let body = format!(
                "mov.u32 %r0, %tid.x; setp.lt.u32 %p0, %r0, {first}; @%p0 ret;\n{instruction}"
            );
            search::explore(&parse(&module(functions, &body, "")), &search::Options::default())
        };
        assert!(from_thread(2).is_ok());
        let error = from_thread(1).unwrap_err();
        assert!(
            error.message.contains(name) && error.span.is_some_and(|span| span.line > 0),
            "{error:?}"
        );
    }
}

#[test]
fn a_failed_assertion_has_its_text_and_printing_does_nothing() {
    let runtime = ".extern .func __assertfail(.param .b64 text);\n.global .b8 $str[3] = {33, 120};\n\
        .extern .func (.param .b32 r) vprintf(.param .b64 format, .param .b64 values);";
    let body = "{ .param .b64 a; .param .b32 r; mov.u64 %rd0, $str; st.param.b64 [a], %rd0;\n\
        call (r), vprintf, (a, a); call __assertfail, (a); }";
    let program = parse(&module(runtime, body, ""));
    let code = &program.bodies[0].code;
    assert!(
        matches!(&code[..], [only] if matches!(&only.op, Op::Assert { message, .. } if message == "!x")),
        "{code:?}"
    );
}

#[test]
fn a_dependency_survives_a_zero_that_only_the_launch_gives() {
    let buffering = |zero: &str| {
        let body = format!(
            "mov.u32 %r0, %tid.x; xor.b32 %r2, %r0, 1; mov.u64 %rd0, out; mad.wide.u32 %rd1, %r2, 4, %rd0;\n\
             ld.relaxed.gpu.u32 %r3, [%rd1]; {zero}; and.b32 %r5, %r3, %r4; add.s32 %r6, %r5, 1;\n\
             mad.wide.u32 %rd2, %r0, 4, %rd0; st.relaxed.gpu.u32 [%rd2], %r6; st.u32 [%rd2+8], %r3;"
        );
        let text = module("", &body, "// litmus: exists out[2] == 1 && out[3] == 1")
            .replace("k() ", "k(.param .u32 zero) ")
            .replace(">()", ">(0)");
        explore(&parse(&text)).witness.is_some()
    };
    assert!(buffering("mov.u32 %r4, 0"));
    assert!(!buffering("ld.param.u32 %r4, [zero]"));
}

#[test]
fn bad_modules_are_refused_where_they_go_wrong() {
    let launched = |launch: &str| module("", "ret;", "").replace("k<<<1, 2>>>()", launch);
    let with_pointer = |launch: &str| launched(launch).replace("k() ", "k(.param .u64 p) ");
    for (text, complaint) in [
        (module("", "ret; ^frob.b32 %r0;", ""), "unknown instruction `frob`"),
        (module("", "ld.global^.fresh.u32 %r0, [out];", ""), "qualifier `.fresh`"),
        (module("", "^add %r0, %r1, 1;", ""), "needs a type"),
        (module("", "^red.acquire.gpu.add.u32 [out], 1;", ""), "cannot have"),
        (module("", "mov.u32 ^%r9, 0;", ""), "`%r9` is not declared"),
        (module("", "{ A: } bra ^A;", ""), "undefined label"),
        (module(ADDERS, "call ^one;", ""), "does not match"),
        (module(".^tuning 3", "", ""), "unknown directive"),
        (module("", "", "// litmus: forall ^out[4] == 0"), "outside"),
        (launched("^j<<<1, 1>>>()"), "the module has: k"),
        (launched("^k<<<1, 1>>>(3)"), "takes 0 arguments"),
        (launched("^k<<<1, 2000>>>()"), "the limit is 1,024"),
        (launched("^k<<<3, 1>>>() cluster(2)"), "whole clusters"),
        (launched("^k<<<1, 1>>>()").replace("k() ", "k() .reqntid 64 "), "compiled for"),
        (launched("k(1)^"), "expected a launch"),
        (with_pointer("k<<<1, 1>>>(^data)"), "no global variable or buffer"),
        (with_pointer("k<<<1, 1>>>(int^[1]{1, 2})"), "more values"),
        (".entry ^k(.param .u64 p) { }".into(), "--launch 'k<<<2, 32>>>(int[64])'"),
        (".entry k() ^{ ret;".into(), "never closed"),
    ] {
        assert_refused("test.ptx", &text, complaint);
    }
}

#[test]
fn code_past_a_limit_is_refused() {
    // Each `dp4a` becomes 13 instructions, so the limit is soon reached.
    let leaf = "dp4a.u32.u32 r, r, r, r;".repeat(100);
    let chain = |length: usize, calls: usize| {
        let function = |index: usize| {
            format!(".func f{index}() {{ {} }}", format!("call f{};", index + 1).repeat(calls))
        };
        module(
            &format!(
                "{} .func f{length}() {{ .reg .b32 r; {leaf} }}",
                (0..length).map(function).join("\n")
            ),
            "call f0;",
            "",
        )
    };
    let deep = 10 * limits::NESTING;
    for (text, complaint) in [
        (chain(deep, 1), "nest too deeply"),
        (chain(12, 10), "too much code"),
        (module("", &("{".repeat(deep) + &"}".repeat(deep)), ""), "nested too deeply"),
        (module("", ".local .b8 a[9999999999];", ""), "local memory"),
        (
            module("", ".local .b8 a[5000000]; mov.u64 %rd0, a; st.u64 [out], %rd0;", ""),
            "local memory",
        ),
    ] {
        let error = syntax::parse("test.ptx", &text, &Options::default()).unwrap_err().error;
        assert!(error.message.contains(complaint), "{error:?}");
    }
}

/// A step of a random program. Its numbers choose among instructions, types and registers.
#[derive(Clone, Debug)]
enum Step {
    Plain([usize; 5]),
    If([usize; 3], Vec<Step>),
    Twice(Vec<Step>),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let plain = prop::array::uniform5(0..240usize).prop_map(Step::Plain);
    let step = plain.prop_recursive(3, 24, 6, |inner| {
        let body = prop::collection::vec(inner, 1..6);
        prop_oneof![
            (prop::array::uniform3(0..240usize), body.clone())
                .prop_map(|(test, body)| Step::If(test, body)),
            body.prop_map(Step::Twice)
        ]
    });
    prop::collection::vec(step, 1..12)
}

/// Writes steps as a compiler would: most registers once, and a few as variables.
struct Writer {
    lines: Vec<String>,
    names: usize,
}

impl Writer {
    const TYPES: [(&'static str, usize); 7] =
        [("u8", 1), ("s8", 1), ("s16", 2), ("u32", 4), ("s32", 4), ("u64", 8), ("s64", 8)];

    fn name(&mut self) -> String {
        self.names += 1;
        format!("%r{}", self.names)
    }

    fn block(&mut self, steps: &[Step], mut values: Vec<String>) {
        for step in steps {
            let (fresh, label) = (self.name(), format!("L{}", self.names));
            let value = |choice: usize| {
                values[values.len() - 1 - choice * choice / 240 % values.len()].clone()
            };
            match step {
                Step::If([ty, a, b], body) => {
                    let compare = ["lt", "eq", "ge"][ty / 7 % 3];
                    let test = format!(
                        "setp.{compare}.{} {fresh}, {}, {}",
                        Self::TYPES[ty % 7].0,
                        value(*a),
                        value(*b)
                    );
                    self.lines.extend([test, format!("@!{fresh} bra {label}")]);
                    self.block(body, values.clone());
                    self.lines.push(format!("{label}:"));
                }
                Step::Twice(body) => {
                    self.lines.extend([format!("mov.u32 {fresh}, 2"), format!("{label}:")]);
                    self.block(body, [values.clone(), vec![fresh.clone()]].concat());
                    self.lines.extend([
                        format!("sub.u32 {fresh}, {fresh}, 1"),
                        format!("@{fresh} bra {label}"),
                    ]);
                }
                &Step::Plain([kind, ty, a, b, result]) => {
                    let (name, size) = Self::TYPES[ty % 7];
                    let d = if result % 3 == 0 { format!("%v{}", result / 3 % 2) } else { fresh };
                    let (offset, depot, pointer) =
                        (b % 16 / size * size, ["a", "b"][b / 16 % 2], self.name());
                    let (a, b) = (value(a), value(b));
                    let text = match kind % 24 {
                        0..4 => format!("st.{name} [{depot}+{offset}], {a};ld.{name} {d}, [a]"),
                        4..8 => format!("ld.{name} {d}, [{depot}+{offset}]"),
                        8..11 => format!("mov.{name} {d}, {a}"),
                        11..14 => format!("cvt.{name}.{} {d}, {a}", Self::TYPES[ty / 7 % 7].0),
                        14 => format!(
                            "ld.u64 {pointer}, [p];st.{name} [{pointer}+{offset}], {a};ld.{name} {d}, [b]"
                        ),
                        15 => format!("st.u64 [p], {depot};mov.{name} {d}, {a}"),
                        16 => format!(
                            "and.b64 {pointer}, {a}, 8;add.u64 {pointer}, {pointer}, {depot};ld.{name} {d}, [{pointer}]"
                        ),
                        17 => format!("selp.{name} {d}, 1, 0, {a}"),
                        other => format!(
                            "{}.{name} {d}, {a}, {b}",
                            ["add", "xor", "shr", "min", "and", "setp.gt"][other - 18]
                        ),
                    };
                    self.lines.extend(text.split(';').map(String::from));
                    values.push(d);
                }
            }
        }
        let last = values.last().unwrap();
        self.lines
            .extend(["mul.lo.u64 %sum, %sum, 31".into(), format!("add.u64 %sum, %sum, {last}")]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    /// A litmus test is not cleaned up, so it serves as the reference. Its `a`, `b` and `p` are global.
    #[test]
    fn the_clean_up_changes_no_result(steps in steps(), input: i64) {
        let start = "ld.u64 %in, [input];mov.u64 %v0, -3;mov.u64 %v1, %in;mov.u64 %sum, 0;st.u64 [p], a;\
            st.u64 [a], 0x8091a2b3c4d5e6f7;st.u64 [a+8], %in;st.u64 [b], 5;st.u64 [b+8], -1";
        let mut writer = Writer { lines: start.split(';').map(String::from).collect(), names: 0 };
        writer.block(&steps, ["0", "0x1ff80", "%in", "%v0", "%v1"].map(String::from).into());
        let code = writer.lines.join(";\n") + ";\nst.u64 [out], %sum;st.u64 [out+8], %v0;st.u64 [out+16], %v1;\n";
        let columns = "locations [out[0]; out[1]; out[2]]";
        let litmus = format!("PTX t {{ .u64 input={input}; .u64 out[3]; a[2]; b[2]; p; }} P0@cta 0;\n{code}{columns}");
        let module = format!(
            ".global .u64 input = {input}; .global .u64 out[3];\n.entry k() {{ .reg .b64 %in, %sum, %v<2>, %r<{}>;\n\
             .local .b64 a[2]; .local .b64 b[2]; .local .b64 p;\n{code}}}\n// litmus: launch k<<<1, 1>>>()\n// litmus: {columns}",
            writer.names + 1
        );
        let outcomes = |program: Program| explore(&program).outcomes.iter().collect_vec();
        let expected = outcomes(crate::explored::parse(&litmus));
        prop_assert_eq!(expected.len(), 1);
        prop_assert_eq!(outcomes(parse(&module)), expected, "{}", module);
    }
}
