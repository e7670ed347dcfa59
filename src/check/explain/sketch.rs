//! Chooses the events that matter in an execution, and orders them for a picture.

use itertools::Itertools;

use super::{Arrow, ArrowKind, Column, Diagram, Node, NodeKind};
use crate::check::link::Analysis;
use crate::check::scene::{Scene, line_at};
use crate::check::{Mark, Missing};
use crate::model::{Action, Edge, EventId, Model, Relations};
use crate::program::{Dialect, Order, Origin, Program, Span, ThreadId};

/// An execution with no more events than these, of a program with no more threads, is shown whole.
const WHOLE_EVENTS: usize = 10;
const WHOLE_THREADS: usize = 4;
/// Longer lines of code are cut down.
const CODE_CHARACTERS: usize = 56;

/// What an explanation wants to show.
pub(super) struct Sketch<'a> {
    scene: Scene<'a>,
    events: Vec<EventId>,
    /// Shown only if their threads are.
    context: Vec<EventId>,
    arrows: Vec<(EventId, EventId, ArrowKind)>,
    lacks: Vec<(EventId, Missing)>,
    endings: Vec<(ThreadId, &'a Origin, &'a str)>,
}

impl<'a> Sketch<'a> {
    pub fn new(scene: Scene<'a>) -> Self {
        let (events, context, arrows, lacks, endings) = Default::default();
        Sketch { scene, events, context, arrows, lacks, endings }
    }

    pub fn include(&mut self, events: impl IntoIterator<Item = EventId>) {
        self.events.extend(events);
    }

    pub fn context(&mut self, events: impl IntoIterator<Item = EventId>) {
        self.context.extend(events);
    }

    pub fn arrow(&mut self, from: EventId, to: EventId, kind: ArrowKind) {
        self.include([from, to]);
        self.arrows.push((from, to, kind));
    }

    pub fn lack(&mut self, at: EventId, missing: Missing) {
        self.include([at]);
        self.lacks.push((at, missing));
    }

    /// Ends each marked thread with a box that says `text`, or else what the mark says.
    pub fn endings(&mut self, marks: &'a [Mark], text: Option<&'a str>) {
        let ending =
            |mark: &'a Mark| Some((mark.thread?, &mark.origin, text.unwrap_or(&mark.deed)));
        self.endings.extend(marks.iter().filter_map(ending));
    }

    /// The read of an atomic stands for its write too.
    fn representative(&self, id: EventId) -> EventId {
        let mut halves = self.scene.execution.edges(Edge::ReadModifyWrite);
        halves.find(|&(_, write)| write == id).map_or(id, |(read, _)| read)
    }

    fn chosen(&self, all: &[EventId]) -> Vec<EventId> {
        let scene = self.scene;
        if all.len() <= WHOLE_EVENTS && scene.program.threads.len() <= WHOLE_THREADS {
            return all.to_vec();
        }
        let mut events = self.events.clone();
        let sources = self.events.iter().filter_map(|&read| scene.execution.source_of(read));
        let threads = self.events.iter().filter_map(|&id| scene.thread(id));
        let threads = threads.chain(self.endings.iter().map(|ending| ending.0)).collect_vec();
        let in_view = |&id: &EventId| scene.thread(id).is_some_and(|it| threads.contains(&it));
        let context = sources.chain(self.context.iter().copied());
        events.extend(context.filter(|id| in_view(id) || threads.is_empty()).take(WHOLE_THREADS));
        events
    }

    /// The thread in whose column an event stands. A barrier is shared, so it goes with a neighbour.
    fn owner(&self, id: EventId, shown: &[EventId]) -> Option<ThreadId> {
        let scene = self.scene;
        let is_barrier = |id| scene.event(id).action == Action::Barrier;
        let others = shown.iter().copied().filter(|&other| !is_barrier(other));
        if !is_barrier(id) || others.clone().any(|other| scene.thread(other) == scene.thread(id)) {
            return scene.thread(id);
        }
        let graph = &scene.execution.graph;
        let neighbours = graph.neighbors_undirected(id).filter_map(|other| scene.thread(other));
        let neighbours = neighbours.collect_vec();
        let threads = others.filter_map(|other| scene.thread(other));
        threads.find_or_first(|thread| neighbours.contains(thread)).or(scene.thread(id))
    }

    pub fn finish(mut self, model: Model) -> Diagram {
        let scene = self.scene;
        let Some(Analysis { relations, .. }) = Analysis::new(scene, model) else {
            return Diagram::default();
        };
        let real = |&id: &EventId| scene.thread(id).is_some();
        let all = scene.execution.graph.node_indices().filter(real).collect_vec();
        let chosen = self.chosen(&all);
        let halves = |id: EventId| {
            let read = self.representative(id);
            std::iter::once(read).chain(relations.read_modify_write.successors(read))
        };
        let shown = chosen.into_iter().filter(real).flat_map(halves).sorted().dedup().collect_vec();
        let boxes = shown.iter().map(|&id| halves(id).collect_vec()).unique().collect_vec();
        let owners = boxes.iter().filter_map(|events| self.owner(events[0], &shown));
        let threads =
            owners.chain(self.endings.iter().map(|it| it.0)).sorted().dedup().collect_vec();
        let column_of = |thread| threads.iter().position(|&it| Some(it) == thread).unwrap_or(0);
        let mut nodes = Vec::new();
        let mut rows = Vec::new();
        for events in in_time_order(scene, &relations, boxes) {
            let column = column_of(self.owner(events[0], &shown));
            let row = self.add_box(&events, column, &mut nodes);
            rows.extend(events.into_iter().map(|id| (id, row)));
        }
        nodes.extend(self.endings.iter().map(|&(thread, origin, text)| Node {
            column: column_of(Some(thread)),
            kind: NodeKind::Ending,
            text: text.into(),
            source: source_text(scene.program, origin),
            flaw: None,
        }));
        self.add_background(&relations, &shown);
        let row_of = |id| rows.iter().find(|&&(event, _)| event == id).map(|&(_, row)| row);
        let arrows = self.arrows.iter().filter_map(|&(from, to, kind)| {
            Some(Arrow { from: row_of(from)?, to: row_of(to)?, kind })
        });
        let arrows = arrows.filter(|it| it.from != it.to).unique_by(|it| (it.from, it.to, it.kind));
        Diagram {
            columns: threads.iter().map(|&thread| column(scene.program, thread)).collect(),
            arrows: arrows.collect(),
            nodes,
            omitted: all.len() - shown.len(),
        }
    }

    /// Adds how values and order pass between the threads that are shown.
    fn add_background(&mut self, relations: &Relations, shown: &[EventId]) {
        for (&a, &b) in shown.iter().cartesian_product(shown) {
            let said = self.arrows.iter().any(|&(from, to, _)| (from, to) == (a, b));
            if said || self.owner(a, shown) == self.owner(b, shown) {
                continue;
            }
            let barrier = [a, b].iter().any(|&id| self.scene.event(id).action == Action::Barrier);
            if relations.synchronizes_with.contains(a, b) {
                let kind = if barrier { ArrowKind::Before } else { ArrowKind::Synchronizes };
                self.arrows.push((a, b, kind));
            } else if relations.reads_from.contains(a, b) {
                self.arrows.push((a, b, ArrowKind::ReadsFrom));
            }
        }
    }

    /// Adds the box of one instruction between the links that it lacks, and gives its row.
    fn add_box(&self, events: &[EventId], column: usize, nodes: &mut Vec<Node>) -> usize {
        let scene = self.scene;
        let lacks = self.lacks.iter().filter(|(at, _)| events.contains(at)).map(|lack| lack.1);
        let (mut after, mut flaw) = (Vec::new(), None);
        for missing in lacks.unique() {
            let (side, text) = match missing {
                Missing::Scope | Missing::StrongAccess => {
                    let narrow = missing == Missing::Scope;
                    flaw = Some(if narrow { "scope too narrow" } else { "plain: orders nothing" });
                    continue;
                }
                Missing::Release => (&mut *nodes, "no release"),
                Missing::ScFence => (&mut *nodes, "no sequentially consistent fence"),
                Missing::ProxyFence => (&mut *nodes, "no proxy fence"),
                Missing::Wait => (&mut *nodes, "no wait for the copy"),
                Missing::Barrier => (&mut *nodes, "no barrier"),
                Missing::Acquire => (&mut after, "no acquire"),
            };
            let (text, source) = (text.into(), String::new());
            side.push(Node { column, kind: NodeKind::Absent, text, source, flaw: None });
        }
        let site = scene.event(events[0]).site;
        let origin = site.map(|site| &scene.program.instruction(site).origin);
        let source = origin.map(|origin| source_text(scene.program, origin)).unwrap_or_default();
        let row = nodes.len();
        nodes.push(Node { column, kind: NodeKind::Event, text: deed(scene, events), source, flaw });
        nodes.append(&mut after);
        row
    }
}

/// Orders boxes so that as few relations as may be point upwards, the weightier ones least of all.
fn in_time_order(
    scene: Scene,
    relations: &Relations,
    mut boxes: Vec<Vec<EventId>>,
) -> Vec<Vec<EventId>> {
    let Relations { program_order, base_causality, reads_from, coherence, from_read, .. } =
        relations;
    let weightiest_first = [program_order, base_causality, reads_from, coherence, from_read];
    let mut ordered: Vec<Vec<EventId>> = Vec::new();
    loop {
        let last_thread = ordered.last().and_then(|events| scene.thread(events[0]));
        let next = boxes.iter().position_min_by_key(|events| {
            let others = boxes.iter().filter(|other| other[0] != events[0]).flatten();
            let pairs = || others.clone().cartesian_product(events.iter());
            let waits = weightiest_first.map(|order| pairs().any(|(&a, &b)| order.contains(a, b)));
            (waits, scene.thread(events[0]) != last_thread, scene.thread(events[0]))
        });
        let Some(next) = next else { return ordered };
        ordered.push(boxes.remove(next));
    }
}

/// `write x = 1 (release.gpu)`, `atomic x: 0 → 1 (relaxed.gpu)`.
fn deed(scene: Scene, events: &[EventId]) -> String {
    let event = scene.event(events[0]);
    let text = match *events {
        [read, write] => match scene.value(read).zip(scene.value(write)) {
            Some((old, new)) => format!("atomic {}: {old} → {new}", scene.location(read)),
            None => format!("update {}", scene.location(read)),
        },
        _ => format!("{} {}", scene.noun(events[0]), scene.assignment(events[0])),
    };
    let text = text.trim_end();
    match event.order {
        _ if event.footprint().is_none() && event.action != Action::Fence => text.into(),
        Order::Weak => text.into(),
        Order::Volatile => format!("{text} (volatile)"),
        order => format!("{text} ({}.{})", order.name(), event.scope.name()),
    }
}

/// `line 5: data = 1;`.
fn source_text(program: &Program, origin: &Origin) -> String {
    let span = origin.in_user_file();
    let text = program.sources.get(span.file as usize).map_or("", |source| &source.text);
    let code = |span: Span| span.bytes_in(text).map_or("", |bytes| &text[bytes]);
    let line = code(Span { column: 0, length: 0, ..span });
    // A line of a PTX litmus test holds every thread's instruction.
    let whole = program.dialect != Dialect::PtxLitmus && line.chars().count() <= CODE_CHARACTERS;
    let code = if whole { line } else { code(span) }.split_whitespace().join(" ");
    match code.char_indices().nth(CODE_CHARACTERS) {
        _ if code.is_empty() => line_at(program, span),
        Some((end, _)) => format!("{}: {}…", line_at(program, span), &code[..end]),
        None => format!("{}: {code}", line_at(program, span)),
    }
}

fn column(program: &Program, id: ThreadId) -> Column {
    let (name, thread) = (program.thread_name(id), program.thread(id));
    let kernel = &program.launches[usize::from(thread.launch)].kernel;
    let heading = match thread.placement.gpu {
        _ if program.launches.len() > 1 => format!("{kernel}: {name}"),
        _ if !kernel.is_empty() => name,
        0 => format!("{name}, in block {}", thread.block),
        gpu => format!("{name}, in block {} on GPU {gpu}", thread.block),
    };
    Column { heading }
}
