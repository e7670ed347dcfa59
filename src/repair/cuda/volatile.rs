//! The word `volatile`, which acts on accesses that may lie far from it.

use std::ops::Range;

use itertools::Itertools;

use super::Reader;
use super::scopes::{Declaration, declared_after, owner};
use crate::program::Order;
use crate::repair::knob::{Effect, Kind, Knob, Setting, Spot};

impl Reader<'_> {
    /// A knob for each `volatile`, over the accesses that seem to owe it their order.
    pub(super) fn volatile_knobs(&self, accesses: &[(Spot, Vec<Range<usize>>)]) -> Vec<Knob> {
        let text = self.text;
        let qualifies = |&at: &usize| {
            text.word(at) == "volatile" && !text.word(at.wrapping_sub(1)).contains("asm")
        };
        let declaration = |token| Declaration { token, names: declared_after(text, token) };
        let declarations = (0..text.tokens.len()).filter(qualifies).map(declaration).collect_vec();
        let owned = accesses.iter().filter_map(|(spot, region)| {
            let declaration = owner(text, declarations.iter(), region)?;
            declaration.bears_on(text, region).then_some((declaration.token, *spot))
        });
        let knobs = owned.into_group_map().into_iter().sorted().map(|(token, spots)| {
            let setting = |name, order, splices| {
                Setting::new(name, Effect::Qualify(Some(order), None), splices)
            };
            let removal = vec![text.remove(text.bytes(token..token + 1))];
            let settings = [
                setting("`volatile`", Order::Volatile, Vec::new()),
                setting("none", Order::Weak, removal),
            ];
            Knob::new(Kind::Volatile, text.tokens[token].span, spots, settings)
        });
        knobs.collect()
    }
}
