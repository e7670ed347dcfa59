//! `atomicAdd` and its like: their scope is in their name, and for an order they are rewritten.

use std::ops::Range;

use itertools::{Itertools, iproduct};

use super::Reader;
use super::plain::{atomic_setting, c_type, lvalue_end, reference};
use crate::program::{Op, Order, Scope};
use crate::repair::knob::{Effect, Setting, Splice};
use crate::repair::menu::Menu;

/// Each with the member of `cuda::atomic` that does the same.
const INTRINSICS: [(&str, Option<&str>); 11] = [
    ("atomicAdd", Some("fetch_add")),
    ("atomicSub", Some("fetch_sub")),
    ("atomicExch", Some("exchange")),
    ("atomicCAS", Some("compare_exchange")),
    ("atomicMin", Some("fetch_min")),
    ("atomicMax", Some("fetch_max")),
    ("atomicAnd", Some("fetch_and")),
    ("atomicOr", Some("fetch_or")),
    ("atomicXor", Some("fetch_xor")),
    ("atomicInc", None),
    ("atomicDec", None),
];

/// An atomic function's name without its scope, and its member.
pub(super) fn named(word: &str) -> Option<(&'static str, Option<&'static str>)> {
    let name = word.strip_suffix("_block").or(word.strip_suffix("_system")).unwrap_or(word);
    INTRINSICS.into_iter().find(|intrinsic| intrinsic.0 == name)
}

/// One call, and what it is to become.
struct Rewrite<'a> {
    /// The token of the function's name.
    name: usize,
    arguments: &'a [Range<usize>],
    ty: &'a str,
    order: Order,
    scope: Scope,
}

impl Reader<'_> {
    /// The other settings of the call whose name is a token.
    pub(super) fn intrinsic_settings(&self, token: usize, op: &Op) -> Option<Vec<Setting>> {
        let (text, scopes) = (self.text, self.library_scopes());
        let (name, member) = named(text.word(token))?;
        let renamed = scopes.iter().map(|&scope| {
            let name = format!("{name}{}", ["_block", "", "", "_system"][scope as usize]);
            let splice = Splice::new(text.bytes(token..token + 1), &name);
            Setting::new(name, Effect::Qualify(Some(Order::Relaxed), Some(scope)), vec![splice])
        });
        let close = text.closing(token + 1);
        let commas = text.outermost(token + 2..close).filter(|&at| text.word(at) == ",");
        let edges = [token + 1].into_iter().chain(commas).chain([close]);
        let arguments = edges.tuple_windows().map(|(from, to)| from + 1..to).collect_vec();
        let rewritten =
            iproduct!(&Menu::orders(op)[1..], &scopes).filter_map(|(&order, &scope)| {
                let (member, ty) = (member?, c_type(op.access()?.1.ty)?);
                let call = Rewrite { name: token, arguments: &arguments, ty, order, scope };
                let splices = match (member, arguments.len()) {
                    ("compare_exchange", 3) => self.retry_loop(&call)?,
                    (_, 2) => self.member_call(&call, member)?,
                    _ => return None,
                };
                atomic_setting(member, order, scope, splices)
            });
        Some(renamed.chain(rewritten).collect())
    }

    /// The start of a member call on what the first argument points to, up to the second.
    fn referring(&self, call: &Rewrite, member: &str) -> Option<String> {
        let (text, Range { start, end }) = (self.text, call.arguments[0].clone());
        let object = match text.word(start) {
            "&" if lvalue_end(text, start + 1) == Some(end) => text.slice(start + 1..end).into(),
            _ if lvalue_end(text, start) == Some(end) => format!("*{}", text.slice(start..end)),
            _ => format!("*({})", text.slice(start..end)),
        };
        Some(format!("{}{object}).{member}(", reference(call.ty, call.scope)?))
    }

    fn member_call(&self, call: &Rewrite, member: &str) -> Option<Vec<Splice>> {
        let (text, value) = (self.text, &call.arguments[1]);
        let name = text.bytes(call.name..call.name + 1);
        let opening = match self.exact {
            true => {
                let bytes = name.start..text.tokens[value.start].offset;
                Splice::new(bytes, self.referring(call, member)?)
            }
            false if member == "exchange" => Splice::new(name, "__nv_atomic_exchange_n"),
            false => Splice::new(name, format!("__nv_atomic_{member}")),
        };
        let closing = format!(", {}", self.closing_arguments(call.order, call.scope)?);
        Some(vec![opening, Splice::new(text.bytes(value.end..value.end + 1), closing)])
    }

    /// A compare-and-swap with an order gives a truth value and overwrites what it expected. So
    /// only a loop that retries it is rewritten: `while (atomicCAS(p, a, b) != a)` becomes a `for`.
    fn retry_loop(&self, call: &Rewrite) -> Option<Vec<Splice>> {
        let (text, [pointer, old, new]) = (self.text, call.arguments) else { return None };
        let start = self.outline.around(call.name)?.tokens.start;
        let (end, old) = (text.closing(start + 1), text.slice(old.clone()));
        let test = (new.end + 1..end).map(|at| text.word(at)).collect_vec();
        let retries = test == ["!=", old] || test.is_empty() && old == "0";
        if text.word(start) != "while" || start + 2 != call.name || !retries {
            return None;
        }
        let mut expected = String::from("expected");
        while text.tokens.iter().any(|token| token.text == expected) {
            expected.push('_');
        }
        let (ty, new) = (call.ty, text.slice(new.clone()));
        let attempt = if self.exact {
            let opening = self.referring(call, "compare_exchange_strong")?;
            format!(
                "{opening}{expected}, {new}, {}",
                self.closing_arguments(call.order, call.scope)?
            )
        } else {
            let on_failure = if call.order.acquires() { Order::Acquire } else { Order::Relaxed };
            format!(
                "__nv_atomic_compare_exchange_n(({ty} *)({}), &{expected}, {new}, false, __NV_ATOMIC_{}, {}",
                text.slice(pointer.clone()),
                call.order.name().to_uppercase(),
                self.closing_arguments(on_failure, call.scope)?,
            )
        };
        let head = format!("for ({ty} {expected} = {old}; !{attempt}; {expected} = {old})");
        Some(vec![Splice::new(text.bytes(start..end + 1), head)])
    }
}
