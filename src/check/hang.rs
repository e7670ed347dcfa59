//! A hang in words: who waits where, for what, and who wrote it last.

use itertools::Itertools;

use super::finding::{Words, mark};
use super::scene::{Scene, line_of, whereabouts};
use crate::model::{Edge, EventId};
use crate::program::Program;
use crate::search::{Stuck, Waiting};

const MOST_PLACES: usize = 4;
const MOST_WRITES: usize = 3;

/// The first few places in the source where threads are stuck, each with the number that are.
pub(super) fn places<'a>(program: &Program, stuck: &'a [Stuck]) -> Vec<(&'a Stuck, usize)> {
    let place = |stuck: &Stuck| &program.instruction(stuck.site).origin;
    let counts = stuck.iter().counts_by(place);
    let firsts = stuck.iter().unique_by(|stuck| place(stuck)).take(MOST_PLACES);
    firsts.map(|first| (first, counts[place(first)])).collect()
}

/// The last few writes that changed what a spinning read keeps seeing, oldest first.
pub(super) fn history(scene: Scene, read: EventId) -> Vec<EventId> {
    let Some(last) = scene.execution.source_of(read) else { return Vec::new() };
    let coherence = scene.execution.relation(Edge::Coherence).closure();
    let earlier = scene.execution.graph.node_indices().filter(|&id| coherence.contains(id, last));
    let in_order =
        earlier.sorted_by_key(|&id| coherence.successors(id).count()).rev().chain([last]);
    let value = |id| scene.event(id).footprint().map(|footprint| footprint.value);
    let writes = in_order.filter(|&id| scene.thread(id).is_some());
    writes
        .dedup_by(|&a, &b| value(a) == value(b) && scene.value(a).is_some())
        .tail(MOST_WRITES)
        .collect()
}

pub(super) fn words(scene: Scene, stuck: &[Stuck]) -> Words {
    let marks = places(scene.program, stuck).into_iter().map(|(stuck, threads)| {
        let company = match threads {
            1 => String::new(),
            2 => ", as does 1 other thread".into(),
            _ => format!(", as do {} other threads", threads - 1),
        };
        mark(scene.program, stuck.site, &(deed(scene, &stuck.waiting) + &company))
    });
    let cause = stuck.first().map(|first| cause(scene, first));
    Words { title: "a thread can wait for ever".into(), marks: marks.collect(), cause }
}

fn deed(scene: Scene, waiting: &Waiting) -> String {
    match waiting {
        Waiting::Barrier => "waits for ever".into(),
        Waiting::Spin(reads) if reads.is_empty() => "spins for ever".into(),
        Waiting::Spin(reads) => {
            let values = reads.iter().map(|&read| format!("`{}`", scene.assignment(read)));
            format!("spins for ever on {}", values.unique().take(MOST_PLACES).format(" and "))
        }
    }
}

fn cause(scene: Scene, stuck: &Stuck) -> String {
    let Waiting::Spin(reads) = &stuck.waiting else {
        let line = line_of(scene.program, stuck.site);
        return format!("a thread that the barrier at {line} waits for never reaches it");
    };
    let Some(&read) = reads.last() else {
        return "no other thread writes what the loop reads".into();
    };
    let changes = history(scene, read).into_iter().filter_map(|write| {
        let deed = scene.value(write).map_or("updated".into(), |value| format!("set to {value}"));
        Some(format!("{deed} ({})", whereabouts(scene.program, scene.event(write).site?)))
    });
    match (scene.location(read), changes.collect_vec().join(", then ")) {
        (name, changes) if changes.is_empty() => format!("no thread gets to write `{name}`"),
        (name, changes) => format!("`{name}` is {changes}, and nothing changes it again"),
    }
}
