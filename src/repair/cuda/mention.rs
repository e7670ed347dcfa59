//! The words of CUDA text that choose an order, a scope, a fence or a barrier.

use std::ops::Range;

use crate::program::{Barrier, Op, Order, WarpOp};
use crate::repair::ptx;
use crate::repair::text::Text;
use crate::syntax::cursor::Kind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum What {
    /// A whole statement that is one fence or barrier.
    Fence,
    Barrier,
    /// The name of `atomicAdd` or its like.
    Intrinsic,
    /// The bytes of an opcode in an `asm` string.
    Opcode(Range<usize>),
    /// One `memory_order`, or the two of a compare-and-swap.
    Order,
    /// The `)` of a call on a `cuda::atomic` that gives no order.
    NoOrder,
    /// `__cluster_barrier_arrive`, relaxed or not.
    Arrival,
}

#[derive(Clone, Debug)]
pub(super) struct Mention {
    pub tokens: Range<usize>,
    pub what: What,
}

const INTRINSICS: [&str; 11] =
    ["Add", "Sub", "Exch", "CAS", "Min", "Max", "And", "Or", "Xor", "Inc", "Dec"];

/// The name of an atomic function without its scope.
pub(super) fn intrinsic(word: &str) -> Option<&str> {
    let name = word.strip_suffix("_block").or(word.strip_suffix("_system")).unwrap_or(word);
    INTRINSICS.contains(&name.strip_prefix("atomic")?).then_some(name)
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
            "__cluster_barrier_arrive" | "__cluster_barrier_arrive_relaxed" => {
                add(at..at + 1, What::Arrival)
            }
            "asm" | "__asm__" => found.extend(inline(text, at)),
            _ if is_call && intrinsic(word).is_some() => add(at..at + 1, What::Intrinsic),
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
    found.retain(|mention| mention.tokens.end <= text.tokens.len());
    found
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
            (What::Order | What::NoOrder, Op::Fence { order, .. }) => *order == Order::Sc,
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
