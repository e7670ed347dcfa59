//! The knobs of PTX text: a litmus test's columns, a module, or the string of an `asm` statement.

use std::ops::Range;

use itertools::{Itertools, iproduct};

use super::knob::{Effect, Kind, Knob, Setting, Splice, Spot};
use super::menu::{Inserter, Menu};
use super::slots::{self, Gap};
use super::text::Text;
use crate::program::{Dialect, Instruction, Op, Operand, Order, Proxy, Scope, Span};

/// A fence or a barrier in PTX, without its last `;`.
pub(super) fn spell(op: &Op) -> Option<String> {
    Some(match *op {
        Op::Fence { order, scope } => format!("fence.{}.{}", order.name(), scope.name()),
        Op::ProxyFence { proxy: Proxy::Generic, .. } => "fence.proxy.alias".into(),
        Op::ProxyFence { proxy, .. } => format!("fence.proxy.{}", proxy.name()),
        Op::Barrier(_) => "bar.sync 0".into(),
        Op::Warp { mask: Operand::Constant(lanes), .. } => format!("bar.warp.sync {lanes:#x}"),
        Op::ClusterWait => "barrier.cluster.arrive; barrier.cluster.wait".into(),
        _ => return None,
    })
}

/// The length of the opcode, with its qualifiers, that starts a text.
pub(super) fn opcode_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_alphanumeric() && !".:_".contains(c)).unwrap_or(text.len())
}

/// The opcode with other qualifiers, which stand where the old ones stood.
fn requalified(opcode: &str, order: Order, scope: Option<Scope>) -> String {
    let orders = [
        Order::Weak,
        Order::Volatile,
        Order::Relaxed,
        Order::Acquire,
        Order::Release,
        Order::AcqRel,
    ];
    let mut parts = opcode.split('.').collect_vec();
    let name = match parts[..] {
        ["barrier", "cluster", ..] => 3,
        ["mbarrier", _, "expect_tx" | "parity" | "noComplete", ..] => 3,
        ["mbarrier", ..] => 2,
        _ => 1,
    };
    let rest = parts.split_off(name.min(parts.len()));
    let is_qualifier = |part: &&str| {
        orders.map(Order::name).contains(part)
            || Scope::ALL.map(Scope::name).contains(part)
            // Cache operators go only with weak accesses.
            || matches!(*part, "ca" | "cg" | "cs" | "lu" | "cv" | "wb" | "wt")
    };
    let (before, after) = rest.split_at(rest.iter().position(is_qualifier).unwrap_or(0));
    parts.extend(before);
    parts.push(order.name());
    parts.extend(scope.map(Scope::name));
    parts.extend(after.iter().filter(|part| !is_qualifier(part)));
    parts.join(".")
}

/// The knob for the qualifiers of the opcode in `bytes`.
pub(super) fn qualifiers(
    text: &Text,
    menu: &Menu,
    bytes: Range<usize>,
    span: Span,
    spots: Vec<Spot>,
) -> Option<Knob> {
    let (op, opcode) = (menu.op(spots[0]), &text.all[bytes.clone()]);
    let scoped = |orders: &[Order], scopes: &[Scope]| {
        iproduct!(orders, scopes).map(|(&o, &s)| (o, Some(s))).collect_vec()
    };
    let (kind, own, offered) = match (op, op.access()) {
        (&Op::ClusterArrive { releases }, _) => {
            let orders = [(Order::Relaxed, None), (Order::Release, None)];
            (Kind::Arrival, orders[usize::from(releases)], orders.to_vec())
        }
        (Op::MbarrierInit { .. }, _) | (_, None) => return None,
        (_, Some((_, access))) => {
            let own = (
                access.order,
                (!matches!(access.order, Order::Weak | Order::Volatile)).then_some(access.scope),
            );
            let mut scopes = menu.access_scopes();
            let parts = || opcode.split('.');
            // These have no strong form, or only the one that they are written in.
            let fixed = ["nc", "local", "param", "const", "mmio", "complete_tx"];
            if parts().any(|part| fixed.contains(&part))
                || opcode.starts_with("mbarrier.expect_tx")
                || matches!(access.proxy, Proxy::Texture | Proxy::Constant)
            {
                return None;
            }
            if opcode.starts_with("mbarrier") {
                scopes.retain(|&scope| scope <= Scope::Cluster);
            }
            let weak =
                matches!(op, Op::Load { .. } | Op::Store { .. }).then_some((Order::Weak, None));
            (Kind::Access, own, weak.into_iter().chain(scoped(Menu::orders(op), &scopes)).collect())
        }
    };
    let settings = offered.into_iter().map(|(order, scope)| {
        let new = requalified(opcode, order, scope);
        Setting::new(
            &new,
            Effect::Qualify(Some(order), scope),
            vec![Splice::new(bytes.clone(), &new)],
        )
    });
    let own = Setting::new(opcode, Effect::Qualify(Some(own.0), own.1), Vec::new());
    Some(Knob::new(kind, span, spots, [own].into_iter().chain(settings)))
}

/// One instruction of the text. A guard or a vector makes several of the program's from it.
struct Written {
    span: Span,
    /// From its guard to its last operand.
    tokens: Range<usize>,
    body: usize,
    pcs: Vec<usize>,
}

pub(super) fn read(text: &Text, menu: &mut Menu) {
    let program = menu.program;
    let columns = program.dialect == Dialect::PtxLitmus;
    let mut gaps = Vec::new();
    let mut by_span: Vec<(Written, Vec<Spot>)> = Vec::new();
    for (index, body) in program.bodies.iter().enumerate() {
        let pcs = body
            .code
            .iter()
            .enumerate()
            .filter_map(|(pc, instruction)| Some((own_span(instruction)?, pc)));
        for (span, pcs) in pcs.into_group_map().into_iter().sorted() {
            let Some(tokens) = text.tokens_of(span) else { continue };
            let written = Written { span, tokens, body: index, pcs };
            gaps.extend(gaps_at(text, &body.code, &written, columns));
            let is_editable = |pc: &&usize| {
                let op = &body.code[**pc].op;
                op.access().is_some()
                    || matches!(op, Op::ClusterArrive { .. })
                    || menu.alternatives((index, **pc)).is_some()
            };
            let spots = written.pcs.iter().filter(is_editable).map(|&pc| (index, pc)).collect_vec();
            by_span.extend((!spots.is_empty()).then_some((written, spots)));
        }
    }
    by_span.sort_by_key(|(written, _)| written.span);
    for same in by_span.chunk_by(|a, b| a.0.span == b.0.span) {
        let spots = same.iter().flat_map(|(_, spots)| spots.clone()).collect();
        let mut knob = knob_of(text, menu, &same[0].0, spots);
        if let Some(knob) = knob.as_mut().filter(|_| columns) {
            knob.places[0] += &format!(" in P{}", same[0].0.body);
            for setting in &mut knob.settings {
                setting.splices.extend(realignment(text, &same[0].0, &setting.splices));
            }
        }
        menu.knobs.extend(knob);
    }
    menu.fill(gaps, &spell);
}

/// Where the instruction stands in the PTX text, whatever source line it is credited to.
fn own_span(instruction: &Instruction) -> Option<Span> {
    instruction.origin.frames().find(|span| span.file == 0 && span.line > 0)
}

fn knob_of(text: &Text, menu: &Menu, written: &Written, spots: Vec<Spot>) -> Option<Knob> {
    let whole = text.bytes(written.tokens.clone());
    let guarded = text.word(written.tokens.start) == "@";
    let guard = if guarded { text.all[whole.clone()].find(char::is_whitespace)? } else { 0 };
    let start = whole.end - text.all[whole.start + guard..whole.end].trim_start().len();
    let Some((kind, others)) = menu.alternatives(spots[0]) else {
        let opcode = start..start + opcode_length(&text.all[start..]);
        return qualifiers(text, menu, opcode, written.span, spots);
    };
    let removal = match menu.program.dialect {
        Dialect::PtxLitmus => Splice::new(whole.clone(), ""),
        _ => text.remove(text.bytes(written.tokens.start..written.tokens.end + 1)),
    };
    let own = Setting::new(
        text.all[start..whole.end].split_whitespace().join(" "),
        Effect::Put(Some(menu.op(spots[0]).clone())),
        Vec::new(),
    );
    let others = others.into_iter().filter_map(|op| {
        let new = spell(&op)?;
        Some(Setting::new(&new, Effect::Put(Some(op)), vec![Splice::new(start..whole.end, &new)]))
    });
    let settings = [own, Setting::absent(vec![removal])].into_iter().chain(others);
    Some(Knob::new(kind, written.span, spots, settings))
}

/// Adds or takes blanks after a changed cell, so that the columns stay where they are.
fn realignment(text: &Text, written: &Written, splices: &[Splice]) -> Option<Splice> {
    let (change, end) = (splices.first()?, text.bytes(written.tokens.clone()).end);
    let blanks = text.all[end..].len() - text.all[end..].trim_start_matches(' ').len();
    let wanted = (blanks + change.range.len()).saturating_sub(change.text.len()).max(1);
    (blanks > 0).then(|| Splice::new(end..end + blanks, " ".repeat(wanted)))
}

/// The gap before an access or a barrier, and the one after a wait, before a label or at the end.
fn gaps_at<'a>(
    text: &'a Text,
    code: &[Instruction],
    written: &Written,
    columns: bool,
) -> Vec<(Gap, Inserter<'a>)> {
    let own = |pc: usize| written.pcs.contains(&pc);
    let orders = |op: &Op| {
        op.access().is_some()
            || matches!(op, Op::Barrier(_) | Op::Copy(_) | Op::ClusterArrive { .. } | Op::Exit)
    };
    let tokens = written.tokens.clone();
    let gap = |passages: Vec<slots::Passage>, after: bool| -> (Gap, Inserter<'a>) {
        let (tokens, column) = (tokens.clone(), written.body);
        let place = match columns {
            true => format!(
                "{} line {} in P{column}",
                if after { "after" } else { "before" },
                written.span.line
            ),
            false => text.place(tokens.start..tokens.end + 1, after, true),
        };
        let insert = move |new: &str| match (columns, after) {
            (true, _) => {
                let rows = new.split("; ").map(|cell| row(text, tokens.start, column, cell, after));
                rows.flatten().collect()
            }
            (false, false) => {
                vec![text.insert_before(text.tokens[tokens.start].offset, &format!("{new};"))]
            }
            (false, true) => vec![
                text.insert_after(text.bytes(tokens.start..tokens.end + 1), &format!("{new};")),
            ],
        };
        let span = Span { line: written.span.line + u32::from(after), ..written.span };
        (
            Gap {
                span,
                place,
                passages: passages.into_iter().map(|passage| (column, passage)).collect(),
            },
            Box::new(insert),
        )
    };
    let mut gaps = Vec::new();
    let labelled_cell = columns && text.word(tokens.start.wrapping_sub(1)) == ":";
    if written.pcs.iter().any(|&pc| orders(&code[pc].op)) && !labelled_cell {
        gaps.push(gap(
            slots::passages(code).filter(|&(from, to)| own(to) && !from.is_some_and(own)).collect(),
            false,
        ));
    }
    let next = written.pcs.last().map_or(0, |last| last + 1);
    let is_labelled = code.iter().enumerate().any(|(pc, instruction)| {
        !own(pc) && matches!(instruction.op, Op::Branch { target, .. } if target as usize == next)
    });
    let completes = written.pcs.iter().any(|&pc| matches!(code[pc].op, Op::WaitGroup { .. }));
    if completes || is_labelled || next == code.len() {
        // A jump to the label leaves too, but passes over what is put ahead of the label.
        let is_jump = |pc: usize| {
            pc + 1 == next && matches!(code[pc].op, Op::Branch { test: None, .. } | Op::Exit)
        };
        let leaves = |&&pc: &&usize| !is_jump(pc) && slots::successors(code, pc).contains(&next);
        let leaving = written.pcs.iter().filter(leaves).map(|&pc| (Some(pc), next)).collect();
        gaps.push(gap(leaving, true));
    }
    gaps
}

/// A new row beside the one that holds a token, with one cell filled and the bars kept in line.
fn row(text: &Text, token: usize, column: usize, cell: &str, after: bool) -> Option<Splice> {
    let first = (0..token).rfind(|&index| text.word(index) == ";")? + 1;
    let last = (token..text.tokens.len()).find(|&index| text.word(index) == ";")?;
    let line = text.line(text.tokens[first].offset);
    let start = if text.all[line.start..text.tokens[first].offset].trim().is_empty() {
        line.start
    } else {
        text.tokens[first].offset
    };
    let bars = (first..=last).flat_map(|index| {
        let token = text.tokens[index];
        let count = if matches!(token.text, "|" | "||" | ";") { token.text.len() } else { 0 };
        token.offset..token.offset + count
    });
    let ends = [start.wrapping_sub(1)].into_iter().chain(bars);
    let mut cells = ends.tuple_windows().enumerate().map(|(index, (from, to))| {
        let old = text.all[from.wrapping_add(1)..to].rsplit('\n').next().unwrap_or("");
        let blanks: String = old.chars().map(|c| if c == '\t' { c } else { ' ' }).collect();
        let indent = old.chars().take_while(|c| c.is_whitespace()).count().min(blanks.len());
        match index == column {
            true => format!(
                "{}{cell}{}",
                &blanks[..indent],
                blanks.get(indent + cell.len()..).unwrap_or(" ")
            ),
            false => blanks,
        }
    });
    let (new, newline) = (format!("{};", cells.join("|")), text.newline(start));
    let end = text.tokens[last].offset + 1;
    let rest = text.all[end..text.line(end - 1).end].trim();
    Some(match after {
        true if rest.is_empty() || rest.starts_with("//") => {
            Splice::insert(text.line(end - 1).end, format!("{newline}{new}"))
        }
        true => Splice::insert(end, format!("{newline}{new}")),
        false => Splice::insert(start, format!("{new}{newline}")),
    })
}
