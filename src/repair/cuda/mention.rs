//! The words of CUDA text that choose an order, a scope, a fence or a barrier.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{intrinsic, scopes};
use crate::program::{Barrier, Op, Order, WarpOp};
use crate::repair::ptx;
use crate::repair::text::Text;
use crate::syntax::cursor::Kind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum What {
    /// A whole statement that is one fence or barrier.
    Fence,
    Barrier,
    /// The `sync` of a cooperative group, which may be a barrier or much more.
    GroupSync,
    /// The name of `atomicAdd` or its like.
    Intrinsic,
    /// The bytes of an opcode in an `asm` string.
    Opcode(Range<usize>),
    /// One `memory_order`, or the two of a compare-and-swap.
    Order,
    /// The `)` of a call on a `cuda::atomic` that gives no order.
    NoOrder,
    /// A `cuda::atomic` that an operator uses, with the member that does the same.
    Operator(&'static str),
    /// `__cluster_barrier_arrive`, relaxed or not.
    Arrival,
}

#[derive(Clone, Debug)]
pub(super) struct Mention {
    pub tokens: Range<usize>,
    pub what: What,
}

/// The first token of a name that may have namespaces before it.
pub(super) fn qualified_start(text: &Text, mut at: usize) -> usize {
    while text.word(at.wrapping_sub(1)) == "::" {
        at -= 1 + usize::from(at > 1 && text.tokens[at - 2].kind == Kind::Word);
    }
    at
}

pub(super) fn find(text: &Text) -> Vec<Mention> {
    let mut found: Vec<Mention> = Vec::new();
    let mut at = 0;
    while at < text.tokens.len() {
        let word = text.word(at);
        let call = || qualified_start(text, at)..text.closing(at + 1) + 1;
        let is_call = text.word(at + 1) == "(";
        let mut add = |tokens: Range<usize>, what| found.push(Mention { tokens, what });
        match word {
            _ if is_call
                && (word.starts_with("__threadfence") || word.ends_with("atomic_thread_fence")) =>
            {
                add(call(), What::Fence);
                at = call().end;
            }
            "__syncthreads" | "__syncwarp" if is_call => add(call(), What::Barrier),
            "sync" if is_call && text.word(at.wrapping_sub(1)) == "." && at > 3 => {
                let group = at - 2 - 2 * usize::from(text.word(at - 3) == "(");
                add(qualified_start(text, group)..call().end, What::GroupSync)
            }
            "sync" if is_call => add(call(), What::GroupSync),
            "__cluster_barrier_arrive" | "__cluster_barrier_arrive_relaxed" => {
                add(at..at + 1, What::Arrival)
            }
            "asm" | "__asm__" => found.extend(inline(text, at)),
            _ if is_call && intrinsic::named(word).is_some() => add(at..at + 1, What::Intrinsic),
            _ if word.starts_with("memory_order_") => {
                let second = (at + 2..text.tokens.len())
                    .find(|&next| text.word(next + 1) != "::" && text.word(next) != "::");
                let second = second.filter(|&next| {
                    text.word(at + 1) == "," && text.word(next).starts_with("memory_order_")
                });
                add(at..second.unwrap_or(at) + 1, What::Order);
                at = second.unwrap_or(at);
            }
            _ if is_call
                && is_method(word)
                && matches!(text.word(at.wrapping_sub(1)), "." | "->") =>
            {
                let close = text.closing(at + 1);
                if !(at..close).any(|inside| text.word(inside).contains("order")) {
                    add(close..close + 1, What::NoOrder);
                }
            }
            _ => {}
        }
        at += 1;
    }
    let atomics = scopes::declarations(text, &found).into_iter().flat_map(|(_, it)| it.names);
    let atomics: FxHashSet<&str> = atomics.collect();
    let named = (0..text.tokens.len()).filter(|&at| atomics.contains(text.word(at)));
    found.extend(named.filter_map(|at| operator(text, at)));
    found.retain(|mention| mention.tokens.end <= text.tokens.len());
    found.sort_by_key(|mention| mention.tokens.start);
    found
}

/// The use of the atomic that a token names, if that is a load, or a statement that changes it.
fn operator(text: &Text, name: usize) -> Option<Mention> {
    let end = text.outermost(name + 1..text.tokens.len()).find(|&at| text.word(at) != "[")?;
    let path = (0..name).rev().step_by(2).take_while(|&at| matches!(text.word(at), "." | "->"));
    let before = text.word(path.last().map_or(name, |dot| dot.wrapping_sub(1)).wrapping_sub(1));
    let member = match text.word(end) {
        _ if matches!(before, "*" | "&" | "++" | "--") => return None,
        "." | "->" | "(" | "{" | "::" => return None,
        _ if text.tokens[end].kind == Kind::Word => return None,
        "=" => "store",
        "++" | "+=" => "fetch_add",
        "--" | "-=" => "fetch_sub",
        "&=" => "fetch_and",
        "|=" => "fetch_or",
        "^=" => "fetch_xor",
        _ => "load",
    };
    // An operator gives the new value and a member the old, so the value must go unused.
    let is_statement = matches!(before, ";" | "{" | "}" | ")" | "else");
    (member == "load" || is_statement)
        .then_some(Mention { tokens: name..end, what: What::Operator(member) })
}

fn is_method(word: &str) -> bool {
    matches!(word, "load" | "store" | "exchange" | "wait")
        || word.starts_with("fetch_")
        || word.starts_with("compare_exchange_")
}

/// The instructions of the `asm` statement at `start`.
fn inline(text: &Text, start: usize) -> Vec<Mention> {
    let open = start + 1 + usize::from(text.word(start + 1) != "(");
    let tokens = start..text.closing(open) + 1;
    let strings = text.tokens.iter().skip(open + 1).filter(|token| token.text != "\\");
    let mut opcodes = Vec::new();
    for string in strings.take_while(|token| token.kind == Kind::Text) {
        let words = string.text.match_indices(|c: char| c.is_ascii_lowercase());
        let starts = words.map(|(at, _)| at).filter(|&at| {
            let before = &string.text[..at];
            before.ends_with(['"', ' ', '\t', ';', '{'])
                || before.ends_with("\\n")
                || before.ends_with("\\t")
        });
        let ranges = starts
            .map(|at| string.offset + at)
            .map(|at| at..at + ptx::opcode_length(&text.all[at..]));
        opcodes.extend(ranges.filter(|range| text.all[range.clone()].contains('.')));
    }
    let what = |bytes: Range<usize>| match text.all[bytes.clone()].split('.').next() {
        Some("fence" | "membar") if opcodes.len() == 1 => What::Fence,
        Some("bar" | "barrier")
            if opcodes.len() == 1 && !text.all[bytes.clone()].contains("cluster") =>
        {
            What::Barrier
        }
        _ => What::Opcode(bytes),
    };
    opcodes
        .iter()
        .map(|bytes| Mention { tokens: tokens.clone(), what: what(bytes.clone()) })
        .collect()
}

impl Mention {
    /// Whether an instruction could have come from it.
    pub fn accepts(&self, text: &Text, op: &Op) -> bool {
        let strong = op
            .access()
            .is_some_and(|(_, access)| !matches!(access.order, Order::Weak | Order::Volatile));
        match (&self.what, op) {
            (What::Fence, _) => matches!(op, Op::Fence { .. } | Op::ProxyFence { .. }),
            (
                What::Barrier,
                Op::Barrier(Barrier { reduce: None, .. }) | Op::Warp { op: WarpOp::Sync, .. },
            ) => true,
            (What::Intrinsic, Op::Atomic { .. }) | (What::Arrival, Op::ClusterArrive { .. }) => {
                true
            }
            (What::GroupSync, _) => true,
            (What::Order | What::NoOrder | What::Operator(_), Op::Fence { order, .. }) => {
                *order == Order::Sc
            }
            (What::Operator("load"), Op::Load { .. })
            | (What::Operator("store"), Op::Store { .. }) => strong,
            (What::Operator(member), Op::Atomic { .. }) => member.starts_with("fetch"),
            (
                What::Order | What::NoOrder,
                Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. },
            ) => strong,
            (What::Opcode(bytes), _) => {
                let prefixes: &[&str] = match op {
                    Op::Load { .. } => &["ld."],
                    Op::Store { .. } => &["st."],
                    Op::Atomic { .. } => &["atom.", "red."],
                    Op::ClusterArrive { .. } => &["barrier.cluster.arrive"],
                    Op::MbarrierUpdate { .. } => &["mbarrier.arrive"],
                    Op::MbarrierWait { .. } => &["mbarrier.try_wait", "mbarrier.test_wait"],
                    _ => &[],
                };
                prefixes.iter().any(|prefix| text.all[bytes.clone()].starts_with(prefix))
            }
            _ => false,
        }
    }
}
