//! The scope of a `cuda::atomic` is written in its type, which may lie far from the access.

use std::ops::Range;

use itertools::Itertools;

use super::Reader;
use super::mention::{Mention, What};
use crate::program::Scope;
use crate::repair::knob::{Effect, Kind, Knob, Setting, Splice, Spot};
use crate::repair::text::Text;
use crate::syntax::cursor;

/// A `thread_scope` argument, or the `>` of a type that leaves it out.
struct Declaration<'a> {
    token: usize,
    scope: Scope,
    /// The variables and type names that it gives the scope to.
    names: Vec<&'a str>,
}

/// The words from a token up to the end of its declaration.
fn declared_after<'a>(text: &Text<'a>, token: usize) -> Vec<&'a str> {
    let rest = text.tokens[token + 1..]
        .iter()
        .take_while(|t| !matches!(t.text, ";" | "(" | ")" | "{" | "="));
    rest.filter(|token| token.kind == cursor::Kind::Word).map(|token| token.text).collect()
}

fn declarations<'a>(text: &Text<'a>, mentions: &[Mention]) -> Vec<Declaration<'a>> {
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
            .filter(|&at| text.word(at + 1) != ".")
            .flat_map(|at| declared_after(text, at).into_iter().take(1));
        let passed = passed.collect_vec();
        Some(Declaration { token, scope, names: [names, passed].concat() })
    };
    (0..text.tokens.len()).filter_map(declaration).collect()
}

impl Reader<'_> {
    /// A knob for each declaration of a scope, over the library accesses that seem to use it.
    pub(super) fn scope_knobs(&self, accesses: &[(Spot, Scope, Vec<Range<usize>>)]) -> Vec<Knob> {
        let text = self.text;
        let declarations = declarations(text, &self.mentions);
        let owner = |(_, scope, region): &(Spot, Scope, Vec<Range<usize>>)| {
            let likelihood = |(_, declaration): &(usize, &Declaration)| {
                let within = region.iter().any(|tokens| tokens.contains(&declaration.token));
                let mut tokens = region.iter().cloned().flatten();
                let named = tokens.position(|at| declaration.names.contains(&text.word(at)));
                (within, named.map(std::cmp::Reverse), declaration.token < region[0].start)
            };
            let alike = declarations
                .iter()
                .enumerate()
                .filter(|(_, declaration)| declaration.scope == *scope);
            Some(alike.max_by_key(likelihood)?.0)
        };
        let owned =
            accesses.iter().filter_map(|access| Some((owner(access)?, access.0))).into_group_map();
        let knobs = owned.into_iter().sorted().map(|(index, spots)| {
            let Declaration { token, scope: own, .. } = declarations[index];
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
