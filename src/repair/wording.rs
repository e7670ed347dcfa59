//! Edits in words.

use itertools::Itertools;

use super::knob::{Kind, Knob, Version};
use crate::program::Span;

/// Gives the column of each knob that would otherwise be described as another is.
pub(super) fn tell_apart(knobs: &mut [Knob]) {
    let words = |knob: &Knob| (knob.settings[0].name.clone(), knob.places.clone());
    let counts = knobs.iter().filter(|knob| !knob.is_gap()).map(words).counts();
    for knob in knobs.iter_mut().filter(|knob| counts.get(&words(knob)) > Some(&1)) {
        knob.places[0] += &format!(", column {}", knob.span.column);
    }
}

/// Each edit, in the order of the file. A statement that goes from one place and comes to another
/// is said to move.
pub(super) fn describe(knobs: &[Knob], version: &Version) -> Vec<String> {
    let edits = version.edits().map(|(knob, setting)| {
        let knob = &knobs[knob];
        (knob, &knob.settings[usize::from(setting)])
    });
    let mut edits = edits.sorted_by_key(|(knob, _)| (knob.span, !knob.is_gap())).collect_vec();
    let place = |knob: &Knob| knob.places.join(" and ");
    let mut words = Vec::new();
    for (knob, new) in edits.clone() {
        let old = &knob.settings[0].name;
        let sentence = match knob.kind {
            Kind::Placement => format!("run the threads {}", new.name),
            Kind::Volatile => format!("remove {old} {}", place(knob)),
            _ if knob.is_gap() => continue,
            _ if new.is_absent() => {
                let added = edits.iter().positions(|(to, new)| to.is_gap() && new.name == *old);
                match added.min_by_key(|&to| edits[to].0.span.line.abs_diff(knob.span.line)) {
                    Some(to) => {
                        format!(
                            "move {old} {}, so that it is {}",
                            place(knob),
                            place(edits.remove(to).0)
                        )
                    }
                    None => format!("remove {old} {}", place(knob)),
                }
            }
            _ => format!("change {old} to {} {}", new.name, place(knob)),
        };
        words.push((knob.span, sentence));
    }
    let added = edits.iter().filter(|(knob, _)| knob.is_gap());
    let added = added.map(|(knob, new)| (knob.span, format!("add {} {}", new.name, place(knob))));
    let order = |(span, _): &(Span, String)| (span.line, span.column);
    added.chain(words).sorted_by_key(order).map(|(_, sentence)| sentence).collect()
}
