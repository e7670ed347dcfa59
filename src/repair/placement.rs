//! The knob that moves a litmus test's threads together or apart.

use super::knob::{Effect, Kind, Knob, Setting, Splice};
use super::text::Text;
use crate::program::{Dialect, Program, Scope, Seat, Space};

/// `None` for a kernel, and for a test whose shared variables tie its threads to their CTAs.
pub(super) fn knob(text: &Text, program: &Program) -> Option<Knob> {
    let cuda = program.dialect == Dialect::CudaLitmus;
    let shared = program.memory.variables().iter().any(|variable| variable.space == Space::Shared);
    let heads = (0..program.threads.len()).map(|thread| {
        let name = format!("P{thread}");
        let at =
            (0..text.tokens.len()).find(|&at| text.word(at) == name && text.word(at + 1) == "@")?;
        let end =
            (at + 3..text.tokens.len()).find(|&end| matches!(text.word(end), "|" | ";" | "{"))?;
        Some(at + 2..end)
    });
    let heads: Vec<_> =
        heads.collect::<Option<_>>().filter(|_| !shared && program.threads.len() > 1)?;
    let layout = |name: &str, scope: Scope| {
        let seat = |thread: u32| Seat {
            cta: if scope == Scope::Cta { 0 } else { thread },
            cluster: (scope == Scope::Cluster).then_some(0),
            gpu: if scope == Scope::Sys { thread } else { 0 },
            ..Seat::default()
        };
        let seats: Vec<Seat> = (0..heads.len() as u32).map(seat).collect();
        let mut moved = Program::default();
        moved.seat_threads(&seats).ok().filter(|()| moved.threads != program.threads)?;
        let splices = heads.iter().zip(&seats).map(|(head, &Seat { cta, cluster, gpu, .. })| {
            let words = match (cuda, cluster) {
                (false, Some(_)) => format!("cta {cta},cluster 0,gpu 0"),
                (false, None) => format!("cta {cta},gpu {gpu}"),
                (true, Some(_)) => format!("block {cta}, cluster 0"),
                (true, None) if scope == Scope::Sys => format!("block {cta}, gpu {gpu}"),
                (true, None) => format!("block {cta}"),
            };
            Splice::new(text.bytes(head.clone()), words)
        });
        let splices = splices.collect();
        Some(Setting::new(name, Effect::Seat(seats), splices))
    };
    let layouts = [
        layout("in one block", Scope::Cta),
        layout("in different blocks of one cluster", Scope::Cluster),
        layout("in different blocks", Scope::Gpu),
        layout("on different GPUs", Scope::Sys),
    ];
    let own = Setting::new("as written", Effect::Qualify(None, None), Vec::new());
    let settings = [own].into_iter().chain(layouts.into_iter().flatten());
    Some(Knob::new(Kind::Placement, text.tokens[heads[0].start].span, Vec::new(), settings))
}
