//! What the page says about one test.

use itertools::Itertools;

use super::document::{Inline, Line, Tone, prose};
use super::grouped;
use crate::check::{Explanation, Report, Verdict};
use crate::machine::Failure;
use crate::program::{
    Completion, FindingKind, Op, Order, Placement, Program, Proxy, Quantifier, Scope, WarpOp, Warps,
};

/// Fills a cell that has nothing to say.
pub const NOTHING: &str = "–";

/// In a description, these open a question that the test answers and a belief that it refutes.
const QUESTION: &str = "Question:";
const FOLKLORE: &str = "Folklore:";

/// What a real card did with a test, as `warpfence run --format json` prints it.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct CardRuns {
    pub device: String,
    pub runs: u64,
    /// The runs that gave an example of `exists` or broke a claim.
    pub witnesses: u64,
    pub failed_assertions: u64,
    /// The runs in which a wait was abandoned.
    pub gave_up: u64,
    /// The runs that the model rules out.
    pub forbidden: u64,
}

#[derive(Clone, Debug)]
pub struct Row {
    /// The test's file, from where the page is.
    pub path: String,
    /// The median on each of `Page::cards`; `None` where the machine has no figure.
    pub cycles: Vec<Option<u64>>,
    pub card: Option<CardRuns>,
    /// Shown in the HTML form only.
    pub pictures: Vec<Explanation>,
    pub(super) source: String,
    pub(super) verdict: Verdict,
    pub(super) questions: Vec<String>,
    pub(super) folklore: Vec<String>,
    pub(super) machine: &'static str,
    name: String,
    description: String,
    constructs: Vec<String>,
    placement: String,
    answer: Line,
    /// It has a condition or an assertion.
    asks: bool,
    hangs: bool,
    /// It has neither a finding nor a weak outcome.
    pub(super) clean: bool,
}

impl Row {
    /// A row with no cycles, runs or pictures yet.
    pub fn new(path: String, program: &Program, report: &Report) -> Self {
        let mut texts = vec![("", Vec::new())];
        for word in program.description.split_whitespace() {
            match texts.last_mut() {
                Some((_, words)) if word != QUESTION && word != FOLKLORE => words.push(word),
                _ => texts.push((word, Vec::new())),
            }
        }
        let marked = |marker| {
            let found = texts.iter().filter(|text| text.0 == marker && !text.1.is_empty());
            found.map(|text| text.1.join(" ")).collect_vec()
        };
        let ops = program.bodies.iter().flat_map(|body| &body.code);
        let asserts = ops.clone().any(|instruction| matches!(instruction.op, Op::Assert { .. }));
        Row {
            name: if program.name.is_empty() { path.clone() } else { program.name.clone() },
            path,
            cycles: Vec::new(),
            card: None,
            pictures: Vec::new(),
            source: program.sources.first().map(|file| file.text.clone()).unwrap_or_default(),
            verdict: report.verdict,
            questions: marked(QUESTION),
            folklore: marked(FOLKLORE),
            machine: machine(program, report),
            description: marked("").concat(),
            constructs: ops.filter_map(|instruction| construct(&instruction.op)).unique().collect(),
            placement: placement(program),
            answer: answer(program, report),
            asks: program.condition.is_some() || asserts,
            hangs: report.findings.iter().any(|finding| finding.kind == FindingKind::Hang),
            clean: report.findings.is_empty() && report.witness.is_none() && report.is_complete(),
        }
    }

    fn link(&self) -> Inline {
        Inline::Test { name: self.name.clone(), path: self.path.clone() }
    }

    /// The description, and then the test in brackets with `more` after it.
    pub(super) fn citation(&self, more: &str) -> Line {
        [prose(&self.description), vec![" (".into(), self.link(), format!("{more})").into()]]
            .concat()
    }

    /// The cells that every page has.
    pub(super) fn cells(&self) -> Vec<Line> {
        let constructs = self.constructs.iter().cloned().map(Inline::Code);
        let mut constructs = Itertools::intersperse(constructs, Inline::Break).collect_vec();
        if constructs.is_empty() {
            constructs.push("plain accesses".into());
        }
        vec![
            [vec![self.link(), Inline::Break], prose(&self.description)].concat(),
            constructs,
            vec![self.placement.as_str().into()],
            self.answer.clone(),
        ]
    }

    pub(super) fn card_cell(&self) -> Line {
        let Some(card) = self.card.as_ref().filter(|_| self.asks || self.hangs) else {
            return vec![NOTHING.into()];
        };
        let share = |count| format!("{} of {}", grouped(count), grouped(card.runs));
        let stuck = if self.hangs { card.gave_up } else { 0 };
        vec![match card.witnesses.saturating_add(card.failed_assertions).saturating_add(stuck) {
            _ if card.forbidden > 0 => {
                Inline::Strong(format!("{} AGAINST THE VERDICT", share(card.forbidden)), Tone::Bad)
            }
            0 => share(0).into(),
            seen => Inline::Strong(share(seen), Tone::Weak),
        }]
    }
}

/// An instruction as PTX names it, if it bears on synchronisation.
fn construct(op: &Op) -> Option<String> {
    let qualified = |opcode: &str, order: Order, scope: Scope| match order {
        Order::Weak => None,
        Order::Volatile => Some("volatile".into()),
        _ => Some(format!("{opcode}.{}.{}", order.name(), scope.name())),
    };
    let name = match *op {
        Op::Load { access, .. } => return qualified("ld", access.order, access.scope),
        Op::Store { access, .. } => return qualified("st", access.order, access.scope),
        Op::Atomic { access, destination, .. } => {
            return qualified(destination.map_or("red", |_| "atom"), access.order, access.scope);
        }
        Op::Fence { order, scope } => return qualified("fence", order, scope),
        Op::ProxyFence { proxy: Proxy::Generic, .. } => "fence.proxy.alias",
        Op::ProxyFence { proxy, .. } => return Some(format!("fence.proxy.{}", proxy.name())),
        Op::Barrier(barrier) if barrier.reduce.is_some() => "bar.red",
        Op::Barrier(barrier) if !barrier.waits => "bar.arrive",
        Op::Barrier(_) | Op::LabelledBarrier { .. } => "bar.sync",
        Op::ClusterArrive { .. } => "barrier.cluster",
        Op::Warp { op: WarpOp::Sync, .. } => "bar.warp.sync",
        Op::Warp { op: WarpOp::Shuffle(_), .. } => "shfl.sync",
        Op::Warp { op: WarpOp::Vote(_), .. } => "vote.sync",
        Op::Warp { op: WarpOp::Reduce(..), .. } => "redux.sync",
        Op::Warp { .. } => "match.sync",
        Op::MbarrierUpdate { .. } | Op::MbarrierWait { .. } => "mbarrier",
        Op::Copy(copy) if copy.completion == Completion::Group => "cp.async",
        Op::Copy(_) => "cp.async.bulk",
        _ => return None,
    };
    Some(name.into())
}

/// `3 threads in 2 blocks`.
fn placement(program: &Program) -> String {
    let threads = program.threads.len();
    let count = |level: fn(Placement) -> u32| {
        program.threads.iter().map(|thread| level(thread.placement)).unique().count()
    };
    let within = match [count(|p| p.gpu), count(|p| p.cluster), count(|p| p.cta), count(|p| p.warp)]
    {
        _ if threads == 1 => return "1 thread".into(),
        [_, _, _, 1] => "in a warp".into(),
        [_, _, 1, _] => "in a block".into(),
        [_, 1, ..] => "in a cluster".into(),
        [1, _, blocks, _] => format!("in {} blocks", grouped(blocks as u64)),
        [gpus, ..] => format!("on {gpus} GPUs"),
    };
    let lockstep = if program.warps == Some(Warps::Lockstep) { ", in lockstep" } else { "" };
    format!("{} threads {within}{lockstep}", grouped(threads as u64))
}

/// The condition with its answer, the kinds of finding, and whatever casts doubt on them.
fn answer(program: &Program, report: &Report) -> Line {
    let strong = |text: &str, tone| Inline::Strong(text.into(), tone);
    let mut lines = Vec::new();
    if let Some(condition) = &program.condition {
        let (word, tone) = match (condition.quantifier, report.holds) {
            (_, None) => ("undecided", Tone::Weak),
            (Quantifier::Exists, Some(true)) => ("allowed", Tone::Weak),
            (Quantifier::Exists, Some(false)) | (Quantifier::NotExists, Some(true)) => {
                ("forbidden", Tone::Good)
            }
            (Quantifier::NotExists, Some(false)) => ("allowed", Tone::Bad),
            (Quantifier::Forall, Some(true)) => ("guaranteed", Tone::Good),
            (Quantifier::Forall, Some(false)) => ("not guaranteed", Tone::Bad),
        };
        lines.push(vec![strong(word, tone), " ".into(), Inline::Code(condition.text.clone())]);
    }
    let kinds = report.findings.iter().map(|finding| finding.kind).sorted().dedup();
    let kinds = kinds.filter(|&kind| kind != FindingKind::Condition).map(FindingKind::name);
    lines.extend(kinds.map(|kind| vec![strong(kind, Tone::Bad)]));
    if !report.waived.is_empty() {
        lines.push(vec![format!("{} waived", report.waived.len()).into()]);
    }
    if !report.is_complete() {
        lines.push(vec![strong("search cut short", Tone::Weak)]);
    }
    if report.verdict == Verdict::Failed {
        lines.push(vec![strong("TEST FAILED", Tone::Bad)]);
    }
    if lines.is_empty() {
        lines.push(vec![strong("no finding", Tone::Good)]);
    }
    lines.join(&Inline::Break)
}

/// Whether the timed machine shows what the model allows to go wrong.
fn machine(program: &Program, report: &Report) -> &'static str {
    let visible = |kind| matches!(kind, FindingKind::Assertion | FindingKind::Hang);
    let possible = report.witness.is_some() || report.findings.iter().any(|it| visible(it.kind));
    let Some(timed) = report.timed.as_ref().filter(|_| possible) else {
        return NOTHING;
    };
    let outcomes = timed.reached.iter().map(|(_, reached)| reached).filter(|reached| {
        program.condition.as_ref().is_some_and(|it| it.is_witnessed_by(&reached.values))
    });
    let fails =
        |(failure, _): &(Failure, _)| matches!(failure, Failure::Assertion(_) | Failure::Hang(_));
    match outcomes.map(|reached| reached.by_compiler).min() {
        _ if timed.failures.iter().any(fails) => "reached",
        Some(false) => "reached",
        Some(true) => "only through the compiler",
        None if timed.lack.is_some() => "n/a",
        None if timed.complete => "not reached",
        None => "unknown",
    }
}
