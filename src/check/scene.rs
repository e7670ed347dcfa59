//! The events of an execution, in the words of the source.

use crate::model::{Action, Event, EventId, Execution};
use crate::program::{Op, Place, Program, Proxy, Scope, Site, Space, Span, ThreadId, Type};

/// An execution together with the program that it came from.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub program: &'a Program,
    pub execution: &'a Execution,
}

/// `line 12`, or `header.h:12` for code that no line of the user's file leads to.
pub(super) fn line_of(program: &Program, site: Site) -> String {
    line_at(program, program.instruction(site).origin.in_user_file())
}

pub(super) fn line_at(program: &Program, span: Span) -> String {
    match program.sources.get(span.file as usize).filter(|_| span.file != 0) {
        Some(source) => {
            let name = source.path.rsplit(['/', '\\']).next().unwrap_or(&source.path);
            format!("{name}:{}", span.line)
        }
        None => format!("line {}", span.line),
    }
}

/// `P0, line 12`.
pub(super) fn whereabouts(program: &Program, site: Site) -> String {
    format!("{}, {}", program.thread_name(site.thread), line_of(program, site))
}

/// A scope as both CUDA and PTX call it.
pub(super) fn scope_words(scope: Scope) -> &'static str {
    match scope {
        Scope::Cta => "block scope (.cta)",
        Scope::Cluster => "cluster scope",
        Scope::Gpu => "device scope (.gpu)",
        Scope::Sys => "system scope (.sys)",
    }
}

impl<'a> Scene<'a> {
    pub fn event(self, id: EventId) -> &'a Event {
        &self.execution.graph[id]
    }

    pub fn op(self, id: EventId) -> Option<&'a Op> {
        self.event(id).site.map(|site| &self.program.instruction(site).op)
    }

    pub fn thread(self, id: EventId) -> Option<ThreadId> {
        self.event(id).site.map(|site| site.thread)
    }

    pub fn thread_name(self, id: EventId) -> String {
        self.thread(id).map_or("the launch".into(), |thread| self.program.thread_name(thread))
    }

    /// `x` or `a[3]`, by the name that the access used.
    pub fn location(self, id: EventId) -> String {
        self.event(id).footprint().map_or(String::new(), |footprint| {
            let named = Place { variable: footprint.alias, ..footprint.location };
            self.program.memory.name_of(named)
        })
    }

    /// The value read or written. An mbarrier's is opaque.
    pub fn value(self, id: EventId) -> Option<String> {
        let footprint = self.event(id).footprint()?;
        let op = self.op(id);
        if let Some(Op::MbarrierInit { .. } | Op::MbarrierUpdate { .. } | Op::MbarrierWait { .. }) =
            op
        {
            return None;
        }
        let element = self.program.memory.variable(footprint.location.variable).element;
        let ty = match op.and_then(Op::access) {
            _ if element.bytes() == footprint.extent.1 => element,
            Some((_, access)) => access.ty,
            None if element.extend(footprint.value) == footprint.value => element,
            None => Type::U64,
        };
        Some(ty.show(footprint.value))
    }

    /// `x = 1`, or the location alone.
    pub fn assignment(self, id: EventId) -> String {
        let location = self.location(id);
        self.value(id).map_or(location.clone(), |value| format!("{location} = {value}"))
    }

    /// `write`, `atomic read`, `fence`.
    pub fn noun(self, id: EventId) -> String {
        let event = self.event(id);
        let manner = match self.op(id) {
            _ if event.asynchronous => "asynchronous ",
            Some(Op::Atomic { .. }) => "atomic ",
            _ if event.proxy == Proxy::Generic => "",
            _ => &format!("{} ", event.proxy.name()),
        };
        match event.action {
            Action::Initial(_) => "initial value".into(),
            Action::Read(_) | Action::ReductionRead(_) => format!("{manner}read"),
            Action::Write(_) => format!("{manner}write"),
            Action::Fence => "fence".into(),
            Action::ProxyFence(_) if event.is_alias_fence() => "alias fence".into(),
            Action::ProxyFence(_) => format!("{} proxy fence", event.proxy.name()),
            Action::Barrier => match self.op(id) {
                Some(Op::WaitGroup { .. }) => "wait for copies".into(),
                Some(Op::Warp { .. }) => "warp barrier".into(),
                Some(Op::ClusterArrive { .. } | Op::ClusterWait) => "cluster barrier".into(),
                Some(Op::Barrier(_) | Op::LabelledBarrier { .. }) => "barrier".into(),
                _ => "synchronisation".into(),
            },
        }
    }

    /// ``the write of `x` (P0, line 5)``.
    pub fn name(self, id: EventId) -> String {
        self.phrase(id, self.location(id))
    }

    /// ``the write of `x = 1` (P0, line 5)``.
    pub fn name_with_value(self, id: EventId) -> String {
        self.phrase(id, self.assignment(id))
    }

    /// Says that an access takes effect before a write.
    pub fn miss(self, early: EventId, write: EventId) -> String {
        let verb = if self.event(early).is_read() { "misses" } else { "is overwritten by" };
        format!("{} {verb} {}", self.name_with_value(early), self.name_with_value(write))
    }

    fn phrase(self, id: EventId, object: String) -> String {
        let event = self.event(id);
        let mut text = match event.action {
            Action::Initial(footprint) if footprint.space == Space::Shared => {
                return format!("the starting contents of `{}`", self.location(id));
            }
            Action::Initial(_) => return format!("the initial `{object}`"),
            _ if object.is_empty() => format!("the {}", self.noun(id)),
            _ => format!("the {} of `{object}`", self.noun(id)),
        };
        match event.site {
            Some(site) if event.action == Action::Barrier => {
                text += &format!(" ({})", line_of(self.program, site));
            }
            Some(site) => text += &format!(" ({})", whereabouts(self.program, site)),
            None => {}
        }
        text
    }
}
