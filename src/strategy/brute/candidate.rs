//! The event graph for one path of each thread, and the values that follow from its sources.

use itertools::Itertools;

use super::barriers::{At, Links};
use super::path::{End, Path, Role};
use crate::model::{Action, Edge, Event, EventId, Execution, Footprint, Relations};
use crate::program::{Placement, Program, Subject, Term};

/// Events are numbered thread by thread, with the initial writes last.
pub(super) struct Candidate<'a> {
    program: &'a Program,
    paths: &'a [&'a Path],
    /// The number of each thread's first event.
    starts: Vec<usize>,
}

/// What each event reads or writes, where the sources chosen so far settle it.
pub(super) type Values = Vec<Option<u64>>;

impl<'a> Candidate<'a> {
    pub fn new(program: &'a Program, paths: &'a [&'a Path]) -> Self {
        let starts = (0..paths.len()).map(|t| paths[..t].iter().map(|path| path.steps.len()).sum());
        Candidate { program, paths, starts: starts.collect() }
    }

    fn id(&self, (thread, index): At) -> EventId {
        EventId::new(self.starts[thread] + index)
    }

    fn steps(&self) -> impl Iterator<Item = (At, &'a super::path::Step)> {
        self.paths.iter().enumerate().flat_map(|(thread, path)| {
            path.steps.iter().enumerate().map(move |(index, step)| ((thread, index), step))
        })
    }

    /// The graph before any source, fence order or coherence is chosen.
    pub fn execution(&self, links: &Links) -> Execution {
        let mut execution = Execution::default();
        let graph = &mut execution.graph;
        for ((thread, index), step) in self.steps() {
            let id = graph.add_node(step.event);
            if index > 0 {
                graph.add_edge(self.id((thread, index - 1)), id, Edge::ProgramOrder);
            }
            if let Role::Write { atomic: true, .. } = step.role {
                graph.add_edge(self.id((thread, index - 1)), id, Edge::ReadModifyWrite);
            }
            for earlier in (0..index).filter(|earlier| step.depends_on >> earlier & 1 == 1) {
                graph.add_edge(self.id((thread, earlier)), id, Edge::Dependency);
            }
        }
        for &(from, to, edge) in links {
            graph.add_edge(self.id(from), self.id(to), edge);
        }
        let footprints = self.steps().filter_map(|(_, step)| step.event.footprint());
        for &footprint in footprints.unique_by(|footprint| footprint.location) {
            let Footprint { location, extent: (offset, bytes), .. } = footprint;
            let value =
                self.program.memory.variable(location.variable).initial_value(offset, bytes);
            let initial = Footprint { alias: location.variable, value, ..footprint };
            graph.add_node(Event::new(Action::Initial(initial), None, Placement::default()));
        }
        execution
    }

    fn evaluate(&self, thread: usize, term: &Term, values: &Values) -> Option<u64> {
        term.value(&|index| values[self.starts[thread] + index])
    }

    /// The values that the sources give, unless those send a thread another way.
    pub fn values(&self, execution: &Execution) -> Option<Values> {
        let initial = execution.events().map(|(_, event)| match event.action {
            Action::Initial(footprint) => Some(footprint.value),
            _ => None,
        });
        let mut values: Values = initial.collect();
        let mut settled = false;
        while !std::mem::replace(&mut settled, true) {
            for (at, step) in self.steps() {
                let id = self.id(at);
                if values[id.index()].is_none() {
                    values[id.index()] = match &step.role {
                        Role::Write { value, .. } => self.evaluate(at.0, value, &values),
                        Role::Read(ty) => (execution.source_of(id))
                            .and_then(|source| Some(ty.extend(values[source.index()]?))),
                        _ => None,
                    };
                    settled &= values[id.index()].is_none();
                }
            }
        }
        let followed = self.paths.iter().enumerate().all(|(thread, path)| {
            path.guards.iter().all(|guard| self.evaluate(thread, guard, &values) != Some(0))
        });
        followed.then_some(values)
    }

    pub fn ends(&self) -> impl Iterator<Item = End> {
        self.paths.iter().map(|path| path.end)
    }

    /// Whether each write in a failed turn of a loop only puts back what its atomic read.
    pub fn only_spins(&self, values: &Values) -> bool {
        self.steps().all(|((thread, index), step)| {
            let id = self.id((thread, index)).index();
            let failed = self.paths[thread].failed_turns >> index & 1 == 1;
            !(failed && step.event.is_write()) || values[id] == values[id - 1]
        })
    }

    /// Whether the spinning threads read last writes, apart from what their own turns put back.
    pub fn spins_for_ever(&self, relations: &Relations) -> bool {
        let in_last_turn = |&(thread, index): &At| matches!(self.paths[thread].end, End::Spinning(first) if index >= first);
        let turns = self.steps().map(|(at, _)| at).filter(in_last_turn);
        let turns = turns.map(|at| self.id(at)).collect_vec();
        let mut newer = turns.iter().flat_map(|&read| relations.from_read.successors(read));
        newer.all(|write| turns.contains(&write))
    }

    /// The final states: a location may end with any of its last writes.
    pub fn outcomes(&self, relations: &Relations, values: &Values) -> Vec<Vec<u64>> {
        let graph = &relations.execution.graph;
        let columns = self.program.observed.iter().map(|column| {
            let raw: Vec<u64> = match column.subject {
                Subject::Register(thread, register) => {
                    let term = &self.paths[thread.index()].registers[register.index()].term;
                    self.evaluate(thread.index(), term, values).into_iter().collect()
                }
                Subject::Memory(place) => {
                    let here =
                        |id: &EventId| graph[*id].footprint().is_some_and(|f| f.location == place);
                    let last = relations.final_writes().filter(here).collect_vec();
                    if last.is_empty() {
                        let variable = self.program.memory.variable(place.variable);
                        vec![variable.initial_value(place.offset, column.ty.bytes())]
                    } else {
                        last.iter().filter_map(|id| values[id.index()]).collect()
                    }
                }
            };
            raw.into_iter().map(|value| column.ty.extend(value)).collect_vec()
        });
        // Two names of one location must agree.
        let subjects = || self.program.observed.iter().map(|column| column.subject).enumerate();
        let twins = subjects().array_combinations().filter(|[a, b]| a.1 == b.1).collect_vec();
        let agree = |outcome: &Vec<u64>| twins.iter().all(|[a, b]| outcome[a.0] == outcome[b.0]);
        columns.multi_cartesian_product().filter(agree).collect()
    }
}
