//! Turns a plain or volatile load or store into an atomic one.

use std::ops::Range;

use itertools::iproduct;

use super::Reader;
use crate::program::{Op, Order, Scope, Span, Type};
use crate::repair::knob::{Effect, Kind, Knob, Setting, Splice, Spot};
use crate::repair::menu::Menu;
use crate::repair::text::Text;
use crate::syntax::cursor;

/// An access as it is written.
pub(super) struct Plain {
    pub lvalue: Range<usize>,
    /// For a store, the tokens after the `=`.
    value: Option<Range<usize>>,
}

/// The end of the lvalue that starts at a token: stars and casts, a name, members and indices.
pub(super) fn lvalue_end(text: &Text, start: usize) -> Option<usize> {
    let mut at = start;
    while text.word(at) == "*"
        || at > start && text.word(at) == "(" && text.word(text.closing(at) - 1) == "*"
    {
        at = text.closing(at) + 1;
    }
    if text.word(at).ends_with("_cast") {
        at = (at..text.tokens.len()).find(|&open| text.word(open) == "(")?;
    }
    at += usize::from(at > start && text.word(at) == "&");
    if text.word(at) != "(" && text.tokens.get(at)?.kind != cursor::Kind::Word {
        return None;
    }
    loop {
        at = text.closing(at) + 1;
        match text.word(at) {
            "." | "->" => at += 1,
            "[" => {}
            "(" => return None,
            _ => return Some(at),
        }
    }
}

fn assignment(text: &Text, tokens: Range<usize>) -> Option<Plain> {
    let equals = text.outermost(tokens.clone()).find(|&at| text.word(at) == "=")?;
    let plain = Plain { lvalue: tokens.start..equals, value: Some(equals + 1..tokens.end) };
    (lvalue_end(text, tokens.start) == Some(equals)).then_some(plain)
}

impl Reader<'_> {
    /// The access at a span. A compiler's spans are rough, so there the statement must be a bare
    /// assignment, or a loop or an `if` whose condition starts with the load.
    pub(super) fn plain_at(&self, span: Span, op: &Op) -> Option<Plain> {
        let text = self.text;
        let is_store = matches!(op, Op::Store { .. });
        let start = if self.exact {
            let tokens = text.tokens_of(span)?;
            if is_store {
                return assignment(text, tokens);
            }
            Some(tokens.start).filter(|&start| lvalue_end(text, start) == Some(tokens.end))?
        } else {
            let tokens = self.outline.around(text.token_at(span)?)?.tokens.clone();
            let first = match text.word(tokens.start) {
                _ if is_store => return assignment(text, tokens.start..tokens.end - 1),
                "while" | "if" => tokens.start + 2,
                "do" => text.outermost(tokens).find(|&at| text.word(at) == "while")? + 2,
                _ => {
                    let value =
                        text.outermost(tokens.clone()).find(|&at| text.word(at) == "=")? + 1;
                    Some(value).filter(|&value| lvalue_end(text, value) == Some(tokens.end - 1))?
                }
            };
            first + usize::from(text.word(first) == "!")
        };
        let end = lvalue_end(text, start)?;
        let updates = |word: &str| {
            matches!(word, "++" | "--")
                || word.ends_with('=') && !matches!(word, "==" | "!=" | "<=" | ">=")
        };
        let is_read = !updates(text.word(end)) && !matches!(text.word(start - 1), "++" | "--");
        is_read.then_some(Plain { lvalue: start..end, value: None })
    }

    /// The order and the scope as the end of a call. A `.cu` file gets the compiler's own
    /// functions, which need no header; in a litmus test the scope is in the `atomic_ref`.
    pub(super) fn closing_arguments(&self, order: Order, scope: Scope) -> Option<String> {
        let (order, scope) = (order.name(), scope.cuda_name()?);
        Some(match self.exact {
            true => format!("cuda::memory_order_{order})"),
            false => format!("__NV_ATOMIC_{order}, __NV_THREAD_SCOPE_{scope})").to_uppercase(),
        })
    }

    pub(super) fn plain_knob(&self, plain: &Plain, spots: Vec<Spot>) -> Option<Knob> {
        let (text, op) = (self.text, self.menu.op(spots[0]));
        let (_, access) = op.access()?;
        let ty = c_type(access.ty).filter(|_| self.exact || !access.ty.is_float())?;
        let volatile = if access.order == Order::Volatile { "volatile " } else { "" };
        let lvalue = text.bytes(plain.lvalue.clone());
        let atomic = |(&order, scope): (&Order, Scope)| {
            let verb = if plain.value.is_some() { "store" } else { "load" };
            let closing = self.closing_arguments(order, scope)?;
            let (opening, middle) = match self.exact {
                true => (reference(&format!("{volatile}{ty}"), scope)?, format!(").{verb}(")),
                false => (format!("__nv_atomic_{verb}_n(({ty} *)&"), ", ".into()),
            };
            let mut splices = vec![Splice::insert(lvalue.start, opening)];
            splices.extend(match plain.value.clone().map(|value| text.bytes(value)) {
                Some(value) => vec![
                    Splice::new(lvalue.end..value.start, middle),
                    Splice::insert(value.end, format!(", {closing}")),
                ],
                None => vec![Splice::insert(lvalue.end, middle + &closing)],
            });
            atomic_setting(verb, order, scope, splices)
        };
        let name = format!(
            "the {} access to `{}`",
            if volatile.is_empty() { "plain" } else { "volatile" },
            &text.all[lvalue.clone()]
        );
        let own = Setting::new(name, Effect::Qualify(Some(access.order), None), Vec::new());
        // A volatile access is relaxed already, and costs what any other would.
        let offered = iproduct!(Menu::orders(op), self.library_scopes());
        let offered = offered.filter(|(order, _)| volatile.is_empty() || **order != Order::Relaxed);
        let settings = [own].into_iter().chain(offered.filter_map(atomic));
        Some(Knob::new(Kind::Access, text.tokens[plain.lvalue.start].span, spots, settings))
    }
}

/// A `cuda::atomic_ref`, up to the `(` before what it refers to.
pub(super) fn reference(ty: &str, scope: Scope) -> Option<String> {
    Some(format!("cuda::atomic_ref<{ty}, cuda::thread_scope_{}>(", scope.cuda_name()?))
}

/// The setting that rewrites an access as a call that takes an order.
pub(super) fn atomic_setting(
    verb: &str,
    order: Order,
    scope: Scope,
    splices: Vec<Splice>,
) -> Option<Setting> {
    let name = format!("an atomic {verb} ({}, {} scope)", order.name(), scope.cuda_name()?);
    Some(Setting::new(name, Effect::Qualify(Some(order), Some(scope)), splices))
}

/// The types that atomics come in.
pub(super) fn c_type(ty: Type) -> Option<&'static str> {
    Some(match ty {
        Type::S32 => "int",
        Type::U32 => "unsigned",
        Type::S64 => "long long",
        Type::U64 => "unsigned long long",
        Type::F32 => "float",
        Type::F64 => "double",
        _ => return None,
    })
}
