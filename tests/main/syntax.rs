//! Reading and printing litmus tests headed `PTX`.

use itertools::Itertools;
use warpfence::program::{
    Error, FindingKind, Memory, Op, Order, Origin, Program, Scope, Space, Span, Type, Variable,
};
use warpfence::search;
use warpfence::syntax::{self, Options, limits};

use crate::explored::parse;

/// What printing is meant to keep.
fn essence(mut program: Program) -> Program {
    program.sources.clear();
    program.waivers.clear();
    for instruction in program.bodies.iter_mut().flat_map(|body| &mut body.code) {
        instruction.origin = Origin::default();
    }
    let mut memory = Memory::default();
    for variable in program.memory.variables() {
        memory.declare(Variable { span: Span::default(), ..variable.clone() }).unwrap();
    }
    if let Some(condition) = &mut program.condition {
        (condition.text, condition.span) = Default::default();
    }
    Program { memory, ..program }
}

fn assert_survives_printing(text: &str) {
    let program = parse(text);
    let printed = syntax::print(&program);
    assert_eq!(essence(parse(&printed)), essence(program), "{text}\n{printed}");
}

const EVERY_SPELLING: &str = include_str!("../fixtures/spellings.litmus");

#[test]
fn every_spelling_survives_printing() {
    assert_survives_printing(EVERY_SPELLING);
}

#[test]
#[ignore = "needs WARPFENCE_SHARED"]
fn every_shared_test_survives_printing() {
    let suites = crate::shared("suites");
    let read = |path| std::fs::read_to_string(path).unwrap();
    let files = walkdir::WalkDir::new(suites.join("dartagnan"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let mut texts = files
        .filter(|path| path.extension().is_some_and(|end| end == "litmus"))
        .map(read)
        .collect_vec();
    for suite in ["drawn.jsonl", "h100-observed.jsonl"] {
        for line in read(suites.join(suite)).lines() {
            let test: serde_json::Value = serde_json::from_str(line).unwrap();
            texts.push(test["litmus"].as_str().unwrap().into());
        }
    }
    assert_eq!(texts.len(), 334 + 400 + 424);
    for text in texts {
        assert_survives_printing(&text);
    }
}

const PASSING: &str = "PTX MP\n\"flag, then data\"\n// litmus: expect allowed\n{ x=0; y=0; }\n\
    P0@cta 0,gpu 0 | P1@cta 1,gpu 0 ;\nst.weak x, 1 | ld.acquire.gpu r0, y ;\n\
    st.relaxed.gpu y, 1 | ld.weak r1, x ;\nexists (P1:r0 == 1 /\\ P1:r1 == 0)\n";

#[test]
fn the_way_a_test_is_saved_changes_nothing() {
    for text in [
        PASSING.replace('\n', "\r\n"),
        format!("\u{feff}{PASSING}"),
        PASSING.replace(' ', "\t"),
        PASSING.replace('\n', "  \n\n"),
        PASSING.replace(";\n", "; // данные | 旗 ;\n"),
        PASSING.replace(" | ", " (* é | ; *) | /* ü */ "),
        PASSING.replace("// litmus:", "//LITMUS :"),
        PASSING
            .replace("// litmus: expect allowed", "")
            .replace("{ x", "{ /* litmus: expect allowed */ x"),
        PASSING.replace("exists", "// litmus: exists"),
        PASSING
            .replace("/\\", "&&")
            .replace("ld.acquire.gpu r0, y", "ld.gpu.global.acquire %r0, [y]"),
        PASSING.trim_end().to_owned(),
    ] {
        assert_eq!(essence(parse(&text)), essence(parse(PASSING)), "{text}");
    }
}

fn one_thread(start: &str, instructions: &str, clauses: &str) -> String {
    format!("PTX t\n{{ {start} }}\nP0@cta 0,gpu 0 ;\n{instructions} ;\n{clauses}")
}

fn refusal(path: &str, text: &str) -> Error {
    syntax::parse(path, text, &Options::default()).expect_err(text).error
}

/// `^` marks where the error must point.
pub fn assert_refused(path: &str, marked: &str, complaint: &str) {
    let before = marked.split('^').next().unwrap();
    let position =
        (before.split('\n').count(), before.rsplit('\n').next().unwrap().chars().count() + 1);
    let error = refusal(path, &marked.replacen('^', "", 1));
    assert!(error.message.contains(complaint), "{error:?} for\n{marked}");
    let span = error.span.unwrap();
    assert_eq!((span.line as usize, span.column as usize), position, "{error:?} for\n{marked}");
}

#[test]
fn bad_instructions_are_refused_where_they_stand() {
    for (instruction, complaint) in [
        ("^lod.weak r0, x", "unknown instruction `lod`"),
        ("ld^.aquire.gpu r0, x", "qualifier `.aquire`"),
        ("ld.acquire^.device r0, x", "qualifier `.device`"),
        ("ld.weak^.gpu r0, x", "qualifier `.gpu`"),
        ("^ld.acquire r0, x", "needs a scope"),
        ("^ld.release.gpu r0, x", "no load can have"),
        ("^st.acquire.gpu x, 1", "no store can have"),
        ("^fence.relaxed.gpu", "no fence can have"),
        ("^atom.relaxed.gpu.cas r0, x, 1", "takes 4 operands, not 3"),
        ("/* é */ goto ^LC9", "undefined label `LC9`"),
        ("A: ^A:", "defined twice"),
        ("st.weak x, ^flag", "unknown register or location"),
        ("st.weak x, ^99999999999999999999", "not a 64-bit number"),
        ("ld.weak ^x, x", "expected a register"),
        ("bar.cta.sync 1, ^64", "ambiguous"),
        ("bar.sync ^16", "0 to 15"),
        ("^activemask.b32 r0", "not supported"),
        ("mbarrier.init [^x], 1", "another state space"),
        ("fence.sc.gpu ^| fence.sc.gpu", "one cell for each"),
    ] {
        assert_refused("t.litmus", &one_thread(".global x=0;", instruction, ""), complaint);
    }
}

#[test]
fn bad_tests_are_refused_where_they_go_wrong() {
    let load = "ld.weak r0, x";
    for (text, complaint) in [
        ("^".into(), "empty"),
        ("^X86 sb\n{}".into(), "the header `PTX` or `CUDA`"),
        ("PTX t ^\"open\n{ }".into(), "never closed"),
        ("PTX t\n{ x=0; }\nP0@cta 0 | ^P2@cta 1 ;".into(), "expected `P1`"),
        (one_thread("x=0; ^x=1;", load, ""), "declared twice"),
        (one_thread("y @ generic aliases ^z;", load, ""), "unknown location `z`"),
        (one_thread("P1:^r0=1;", load, ""), "no thread P1"),
        (one_thread("^a[1]={1, 2};", load, ""), "more values"),
        (one_thread("", load, "exists (P0:^r1 == 0)"), "no register `r1`"),
        (one_thread("", load, "exists (^y == 0)"), "unknown location `y`"),
        (one_thread("", load, "exists (^x[1] == 0)"), "out of bounds"),
        (one_thread("", load, "exists (x == 0^"), "expected `)`"),
        (one_thread("", load, "exists x == 0 ^exists x == 1"), "one condition"),
        (one_thread("", load, "// litmus: expect ^racy"), "not one of"),
        (one_thread("", load, "// litmus: ^foral x == 0"), "expected launch"),
    ] {
        assert_refused("t.litmus", &text, complaint);
    }
}

#[test]
fn no_truncation_panics() {
    let ends = EVERY_SPELLING.char_indices().map(|(end, _)| end);
    let refused = ends.filter(|&end| {
        syntax::parse("t.litmus", &EVERY_SPELLING[..end], &Options::default()).is_err()
    });
    assert!(refused.count() > EVERY_SPELLING.len() * 9 / 10);
}

#[test]
fn qualifiers_have_the_defaults_of_the_isa() {
    let ordering =
        |instruction: &str| match &parse(&one_thread("", instruction, "")).bodies[0].code[0].op {
            Op::Fence { order, scope } => (*order, *scope),
            op => op.access().map(|(_, access)| (access.order, access.scope)).unwrap(),
        };
    assert_eq!(ordering("atom.add r0, [x], 1"), (Order::Relaxed, Scope::Gpu));
    assert_eq!(ordering("ld.volatile r0, [x]"), (Order::Volatile, Scope::Sys));
    assert_eq!(ordering("st.mmio.relaxed.sys [x], 1"), (Order::Relaxed, Scope::Sys));
    assert_eq!(ordering("fence.cluster"), (Order::AcqRel, Scope::Cluster));
    assert_eq!(ordering("membar.gl"), (Order::Sc, Scope::Gpu));
    assert_eq!(ordering("mbarrier.arrive _, [b]"), (Order::Release, Scope::Cta));
    assert_eq!(ordering("mbarrier.test_wait r0, [b], 0"), (Order::Acquire, Scope::Cta));
    assert_eq!(ordering("mbarrier.expect_tx [b], 8"), (Order::Relaxed, Scope::Cta));
}

#[test]
fn a_location_takes_its_type_and_space_from_its_first_access() {
    let program = parse(&one_thread("x=1;", "st.shared.u32 [x], 2", ""));
    let Variable { space, element, initial, .. } = &program.memory.variables()[0];
    assert_eq!((*space, *element, &initial[..]), (Space::Shared, Type::U32, &[1, 0, 0, 0][..]));
}

#[test]
fn a_waiver_covers_its_line_or_else_the_next() {
    let rows = "st.weak x, 1 ; // litmus: waive race: both write 1\n// litmus: waive out-of-bounds\n\nld.weak r0, x";
    let waivers = parse(&one_thread("", rows, "")).waivers;
    let waivers = waivers.iter().map(|waiver| (waiver.kind, waiver.span.line)).collect_vec();
    assert_eq!(waivers, [(FindingKind::Race, 4), (FindingKind::OutOfBounds, 7)]);
}

/// Whether the formula holds once one thread has run the instructions.
fn ends_with(start: &str, instructions: &str, formula: &str) -> bool {
    let program = parse(&one_thread(start, instructions, &format!("exists ({formula})")));
    search::explore(&program, &search::Options::default()).unwrap().witness.is_some()
}

#[test]
fn conditions_follow_c_and_herd() {
    for (formula, holds) in [
        ("x = 2 /\\ ~x = 3", true),
        ("not (x == 2) \\/ x == 1", false),
        ("x == 2 || x == 3 && x == 4", true),
        ("x + 2 * 3 == 8 && -x < 0 && !(x & 1) && x << 2 == 8", true),
        ("(x == 2) + (x > 1 && x < 3) == 2", true),
        ("p == x", true),
        ("p == [x]", false),
        ("y == [x] && p == &x", true),
        ("u == -1 && u > 0 && u == 0xffffffff", true),
        ("f == 0.1 && f < x", true),
    ] {
        let start = "x=2; y=x; p=&x; .u32 u=-1; .f32 f=0.1;";
        assert_eq!(ends_with(start, "fence.sc.gpu", formula), holds, "{formula}");
    }
}

/// The expected values follow the semantics that the ISA gives for each instruction.
#[test]
fn arithmetic_follows_the_isa() {
    for (instructions, expected) in [
        ("mul.hi.s32 r0, -3, 0x7fffffff", "-2"),
        ("mul.hi.u64 r0, -1, -1", "-2"),
        ("mul.wide.u32 r0, -1, 2", "0x1fffffffe"),
        ("mad.wide.s32 r0, -2, 3, 0x100000000", "0xfffffffa"),
        ("mad.lo.s32 r0, 0x10000, 0x10000, -1", "-1"),
        ("mul24.lo.s32 r0, 0x1ffffff, 2", "-2"),
        ("add.sat.s32 r0, 0x7fffffff, 5", "0x7fffffff"),
        ("add.cc.u32 r1, -1, 1; addc.u32 r0, 5, 0", "6"),
        ("sub.cc.u32 r1, 5, 3; addc.u32 r0, 0, 0", "1"),
        ("sub.cc.u32 r1, 3, 5; addc.u32 r0, 0, 0", "0"),
        ("add.cc.u32 r1, 1, 1; subc.u32 r0, 5, 0", "4"),
        ("sub.cc.u32 r1, 0, 1; subc.cc.u32 r1, 0, 0; subc.u32 r0, 5, 0", "4"),
        ("sad.s32 r0, -2, 3, 10", "15"),
        ("abs.s32 r0, -7", "7"),
        ("popc.b64 r0, -1", "64"),
        ("clz.b32 r0, 1", "31"),
        ("bfind.s32 r0, -9", "3"),
        ("bfind.u32 r0, 0", "0xffffffff"),
        ("bfind.shiftamt.u32 r0, 8", "28"),
        ("brev.b32 r0, 3", "0xc0000000"),
        ("bfe.u32 r0, 0xabcd, 4, 8", "0xbc"),
        ("bfe.s32 r0, 0xabcd, 4, 8", "-68"),
        ("bfe.s32 r0, 0x80000000, 28, 8", "-8"),
        ("bfe.s32 r0, -1, 4, 0", "0"),
        ("bfi.b32 r0, 0x1f, 0xaaaa, 4, 4", "0xaafa"),
        ("bmsk.clamp.b32 r0, 4, 40", "0xfffffff0"),
        ("szext.wrap.s32 r0, 0xf, 4", "-1"),
        ("prmt.b32 r0, 0x83020100, 0x07060504, 0xb741", "0xff070401"),
        ("shf.l.wrap.b32 r0, 0x80000000, 1, 33", "3"),
        ("shf.r.clamp.b32 r0, 1, 7, 40", "7"),
        ("lop3.b32 r0, 0xf0, 0xcc, 0xaa, 0x1e", "0x1e"),
        ("shr.s32 r0, -8, 40", "-1"),
        ("dp4a.s32.u32 r0, 0xff01, 0x0302, 10", "9"),
        ("dp2a.lo.s32.u32 r0, 0xffff0100, 0x05040302, 10", "519"),
        ("dp2a.hi.u32.s32 r0, 0x00020100, 0xff040302, 10", "1032"),
        ("mad24.lo.s32 r0, 0x1ffffff, 2, 7", "5"),
        ("mad24.hi.u32 r0, 0x800000, 0x400, 1", "0x20001"),
        ("fns.b32 r0, 0xaaaaaaaa, 3, 1", "3"),
        ("fns.b32 r0, 0xaaaaaaaa, 2, -1", "1"),
        ("fns.b32 r0, 0xaaaaaaaa, 2, 15", "31"),
        ("fns.b32 r0, 0xaaaaaaaa, 2, 16", "0xffffffff"),
        ("fns.b32 r0, 0xaaaaaaaa, 2, 0", "0xffffffff"),
        ("fns.b32 r0, 0xaaaaaaaa, 5, 0", "5"),
        ("mov.b64 r0, {1, 2}", "0x200000001"),
        ("mov.b32 {_, r0}, 0x12345678", "0x1234"),
        ("cvt.s32.s8 r0, 0x80", "-128"),
        ("cvt.sat.u8.s32 r0, 300", "255"),
        ("cvt.sat.s16.u32 r0, -1", "32767"),
        ("cvt.rni.s32.f32 r0, 2.5", "2"),
        ("cvt.rmi.s32.f32 r0, -2.5", "-3"),
        ("cvt.rzi.u32.f32 r0, -2.5", "0"),
        ("cvt.sat.f32.f32 r0, 1.5", "1.0"),
        ("cvt.rz.f32.s32 r0, 16777219", "16777218.0"),
        ("cvt.rn.f16x2.f32 r0, 1.0, 2.0", "0x3c004000"),
        ("add.f16x2 r0, 0x3c004000, 0x3c003c00", "0x40004200"),
        ("add.rp.f32 r0, 16777216.0, 0.5", "16777218.0"),
        ("fma.rm.f32 r0, -1.0, 16777216.0, -0.5", "-16777218.0"),
        ("rcp.rn.f64 r0, 4.0", "0.25"),
        ("ex2.approx.ftz.f32 r0, 3.0", "8.0"),
        ("copysign.f32 r0, -1.0, 3.0", "-3.0"),
        ("setp.ne.f32 r0, 0f7FC00000, 1.0", "0"),
        ("setp.ltu.f32 r0, 0f7FC00000, 1.0", "1"),
        ("setp.nan.f32 r0, 1.0, 0f7FC00000", "1"),
        ("setp.lt.and.s32 r1|r0, 2, 1, 1", "1"),
        ("set.gt.u32.s32 r0, 1, -1", "0xffffffff"),
        ("slct.s32.f32 r0, 1, 2, -0.5", "2"),
        ("testp.finite.f32 r0, 0f7F800000", "0"),
        ("testp.normal.f32 r0, 0.0", "1"),
        ("testp.subnormal.f32 r0, 0f00000001", "1"),
        ("mov.pred p, -1; not.pred r0, p", "0"),
        ("mov.u32 r0, %lanemask_gt", "0xfffffffe"),
        ("elect.sync _|r0, 1", "1"),
        ("mov r0, a; ld.v2.u64 {r0, r1}, [r0]; add r0, r0, r1", "12"),
    ] {
        assert!(
            ends_with(".u64 a[2]={5, 7};", instructions, &format!("P0:r0 == {expected}")),
            "{instructions}"
        );
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = 10 * limits::NESTING;
    let nested = |open: &str| open.repeat(deep);
    let load = "ld.weak r0, x";
    for (path, text, complaint) in [
        ("t.litmus", one_thread("", load, &format!("exists {}", nested("("))), "nested too deeply"),
        ("t.litmus", one_thread("", load, &format!("exists {}", nested("~"))), "nested too deeply"),
        (
            "t.litmus",
            one_thread("", load, &format!("exists x{}", nested("+1"))),
            "nested too deeply",
        ),
        ("t.litmus", one_thread(&format!("x={}", nested("{")), load, ""), "nested too deeply"),
        ("t.litmus", one_thread("", &format!("ld r0, {}", nested("[")), ""), "nested too deeply"),
        ("t.litmus", one_thread("x[99999999999];", load, ""), "too large"),
        ("t.litmus", format!("PTX t{}", " ".repeat(limits::LITMUS_BYTES)), "too large"),
        ("t.ptx", " ".repeat(limits::FILE_BYTES + 1), "too large"),
    ] {
        let error =
            syntax::parse(path, &text, &Options::default()).err().map(|failure| failure.error);
        assert!(error.as_ref().is_some_and(|error| error.message.contains(complaint)), "{error:?}");
    }
}
