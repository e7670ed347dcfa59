//! The scope of a `cuda::atomic` is written in its type, which may lie far from the access.

use std::ops::Range;

use itertools::Itertools;

use super::Reader;
use super::mention::{Mention, What};
use crate::program::Scope;
use crate::repair::knob::{Effect, Kind, Knob, Setting, Splice, Spot};
use crate::repair::text::Text;
use crate::syntax::cursor;

/// A word of a type, with the variables and type names that it bears on.
pub(super) struct Declaration<'a> {
    pub token: usize,
    pub names: Vec<&'a str>,
}

impl Declaration<'_> {
    fn is_within(&self, region: &[Range<usize>]) -> bool {
        region.iter().any(|tokens| tokens.contains(&self.token))
    }

    fn first_use(&self, text: &Text, region: &[Range<usize>]) -> Option<usize> {
        region.iter().cloned().flatten().position(|at| self.names.contains(&text.word(at)))
    }

    pub fn bears_on(&self, text: &Text, region: &[Range<usize>]) -> bool {
        self.is_within(region) || self.first_use(text, region).is_some()
    }
}

/// The declaration that an access in some tokens most likely uses.
pub(super) fn owner<'d, 'a>(
    text: &Text,
    declarations: impl Iterator<Item = &'d Declaration<'a>>,
    region: &[Range<usize>],
) -> Option<&'d Declaration<'a>> {
    declarations.max_by_key(|it| {
        let named = it.first_use(text, region).map(std::cmp::Reverse);
        (it.is_within(region), named, it.token < region[0].start)
    })
}

/// The names that are declared with the type that holds a token.
pub(super) fn declared_after<'a>(text: &Text<'a>, token: usize) -> Vec<&'a str> {
    let rest = || text.outermost(token + 1..text.tokens.len());
    let declarators =
        rest().take_while(|&at| !matches!(text.word(at), ";" | "(" | ")" | "{" | "="));
    let names = declarators.filter(|&at| {
        text.tokens[at].kind == cursor::Kind::Word
            && matches!(text.word(at + 1), "," | ";" | "(" | ")" | "{" | "=" | "[")
    });
    // In a list of parameters, each has a type of its own.
    let end = rest().map(|at| text.word(at)).find(|word| matches!(*word, ";" | ")" | "{"));
    names.map(|at| text.word(at)).take(if end == Some(")") { 1 } else { usize::MAX }).collect()
}

/// Each `thread_scope` argument, and each `>` of a type that leaves it out.
pub(super) fn declarations<'a>(
    text: &Text<'a>,
    mentions: &[Mention],
) -> Vec<(Scope, Declaration<'a>)> {
    let in_fence =
        |at: usize| mentions.iter().any(|m| m.what == What::Fence && m.tokens.contains(&at));
    let declaration = |at: usize| {
        let (token, scope) = if let Some(word) = text.word(at).strip_prefix("thread_scope_") {
            let named = Scope::ALL.into_iter().find(|&scope| scope.cuda_name() == Some(word));
            (!in_fence(at)).then_some((at, named.unwrap_or(Scope::Cta)))?
        } else {
            let is_type =
                matches!(text.word(at), "atomic" | "atomic_ref") && text.word(at + 1) == "<";
            let end = (at..text.tokens.len())
                .take_while(|_| is_type)
                .find(|&end| matches!(text.word(end), "," | ">"))?;
            let is_std = text.word(at.wrapping_sub(2)) == "std";
            (text.word(end) == ">" && !is_std).then_some((end, Scope::Sys))?
        };
        let mut names = declared_after(text, token);
        let start =
            (0..at).rfind(|&start| matches!(text.word(start), ";" | "{" | "}" | "using" | "auto"));
        names.extend(
            start.filter(|&start| text.word(start + 2) == "=").map(|start| text.word(start + 1)),
        );
        // A type name passes the scope on to what it declares.
        let uses = (token..text.tokens.len()).filter(|&at| names.contains(&text.word(at)));
        let passed = uses
            .filter(|&at| {
                let declared = at + 1 + usize::from(matches!(text.word(at + 1), "&" | "*"));
                text.tokens.get(declared).is_some_and(|it| it.kind == cursor::Kind::Word)
            })
            .flat_map(|at| declared_after(text, at).into_iter().take(1));
        let passed = passed.collect_vec();
        Some((scope, Declaration { token, names: [names, passed].concat() }))
    };
    (0..text.tokens.len()).filter_map(declaration).collect()
}

impl Reader<'_> {
    /// A knob for each declaration of a scope, over the library accesses that seem to use it.
    pub(super) fn scope_knobs(&self, accesses: &[(Spot, Scope, Vec<Range<usize>>)]) -> Vec<Knob> {
        let text = self.text;
        let declarations = declarations(text, &self.mentions);
        let owned = accesses.iter().filter_map(|(spot, scope, region)| {
            let alike = declarations.iter().filter(|it| it.0 == *scope).map(|it| &it.1);
            Some(((owner(text, alike, region)?.token, *scope), *spot))
        });
        let knobs = owned.into_group_map().into_iter().sorted().map(|((token, own), spots)| {
            let bytes = text.bytes(token..token + 1);
            let settings = [own].into_iter().chain(self.library_scopes()).filter_map(|scope| {
                let name = format!("thread_scope_{}", scope.cuda_name()?);
                let splice = match text.word(token) {
                    ">" => Splice::insert(bytes.start, format!(", cuda::{name}")),
                    _ => Splice::new(bytes.clone(), &name),
                };
                Some(Setting::new(name, Effect::Qualify(None, Some(scope)), vec![splice]))
            });
            Knob::new(Kind::Access, text.tokens[token].span, spots, settings)
        });
        knobs.collect()
    }
}
