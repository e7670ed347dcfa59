//! Findings, in terms of the source.

use itertools::Itertools;

use super::grade::Grader;
use super::link::{Analysis, Diagnosis};
use super::scene::{Scene, line_at};
use super::verdict::is_fault;
use super::{Grade, Missing, Options, hang};
use crate::model::{EventId, Model};
use crate::program::{
    BadAddress, Condition, Error, FindingKind, Op, Origin, Program, Quantifier, Site, Subject,
    ThreadId,
};
use crate::search::{self, Exploration, Fault, Witness};

/// A place in the source that a finding points at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    /// The line, and the calls that it was inlined through.
    pub origin: Origin,
    /// The thread that ran it; `None` for the condition.
    pub thread: Option<ThreadId>,
    /// What happens there.
    pub deed: String,
}

impl Mark {
    /// Who does what.
    pub fn label(&self, program: &Program) -> String {
        let who = self.thread.map_or("it".into(), |thread| program.thread_name(thread));
        format!("{who} {}", self.deed)
    }

    /// Who does what, and on which line.
    pub(super) fn describe(&self, program: &Program) -> String {
        let line =
            self.thread.map(|_| format!(" ({})", line_at(program, self.origin.in_user_file())));
        self.label(program) + &line.unwrap_or_default()
    }
}

/// Something wrong. There is one for each kind and pair of source lines.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The kind, as `expect` and waivers name it.
    pub kind: FindingKind,
    /// False only for a race in a test headed `PTX`, which is shown and does not fail.
    pub is_fault: bool,
    /// What is wrong, complete with lines and threads.
    pub message: String,
    /// What is wrong, for a reader who sees the marks.
    pub title: String,
    /// The main place first.
    pub marks: Vec<Mark>,
    /// Why it can happen, in one line.
    pub cause: Option<String>,
    /// The kinds of link whose absence allows it.
    pub missing: Vec<Missing>,
    /// `None` if a short search could not tell.
    pub grade: Option<Grade>,
    /// What the search found; `None` for a broken claim.
    pub fault: Option<Fault>,
    /// An execution that shows it.
    pub witness: Witness,
    pub(super) diagnosis: Diagnosis,
}

/// The findings of a search that count, and those that are waived.
pub(super) fn describe_all(
    program: &Program,
    exploration: &Exploration,
    options: &Options,
) -> Result<(Vec<Finding>, Vec<Finding>), Error> {
    let claim = program.condition.as_ref().filter(|c| c.quantifier != Quantifier::Exists);
    let broken = claim.zip(exploration.witness.as_ref());
    let grader = Grader::new(program, exploration, broken.is_some(), options)?;
    let (mut findings, mut waived) = (Vec::new(), Vec::new());
    for found in &exploration.findings {
        let kind = found.fault.kind();
        let line = |finding: &search::Finding| &program.instruction(finding.site).origin;
        let same =
            |other: &&search::Finding| other.fault.kind() == kind && line(other) == line(found);
        let (grade, twin) = match kind {
            _ if found.waived => (None, None),
            FindingKind::Race => (grader.of_races(), None),
            _ => grader.of(|interleaved| interleaved.findings.iter().find(same)),
        };
        let finding = Finding { grade, ..describe(program, twin.unwrap_or(found), options.model) };
        if found.waived { &mut waived } else { &mut findings }.push(finding);
    }
    if let Some((claim, witness)) = broken {
        let (grade, twin) = grader.of(|interleaved| interleaved.witness.as_ref());
        let finding = of_condition(program, claim, twin.unwrap_or(witness), options.model);
        let accepts = program.waivers.iter().any(|waiver| {
            (waiver.kind, waiver.span.line) == (FindingKind::Condition, claim.span.line)
        });
        if accepts { &mut waived } else { &mut findings }.push(Finding { grade, ..finding });
    }
    Ok((findings, waived))
}

/// A witness of the condition, worded as a broken claim.
pub(super) fn of_condition(
    program: &Program,
    condition: &Condition,
    witness: &Witness,
    model: Model,
) -> Finding {
    let scene = Scene { program, execution: &witness.execution };
    let readers = program.observed.iter().filter_map(|column| match column.subject {
        Subject::Register(thread, _) => Some(thread),
        Subject::Memory(_) => None,
    });
    let writers = witness.final_writes.iter().filter_map(|&write| scene.thread(write));
    let suspects = readers.chain(writers).collect_vec();
    let diagnosis = Analysis::new(scene, model).map(|analysis| analysis.outcome(&suspects));
    let ending = format!("can end with {}", program.show_outcome(&witness.outcome));
    let title = format!("the claim `{} {}` fails", condition.quantifier.name(), condition.text);
    let message = format!("{title}: it {ending}");
    let marks = vec![Mark { origin: condition.span.into(), thread: None, deed: ending }];
    let words = Words { title, marks, cause: None };
    Finding { message, ..words.into_finding(scene, None, witness, diagnosis.unwrap_or_default()) }
}

fn describe(program: &Program, found: &search::Finding, model: Model) -> Finding {
    let scene = Scene { program, execution: &found.witness.execution };
    let analysis = || Analysis::new(scene, model);
    let diagnosis = match found.fault {
        Fault::Race(a, b) | Fault::MixedSizeRace(a, b) => analysis().map(|it| it.race(a, b)),
        Fault::Assertion | Fault::Uninitialized(_, Some(_)) | Fault::BadAddress(_) => {
            analysis().map(|it| it.outcome(&[found.site.thread]))
        }
        _ => None,
    };
    let fault = Some(found.fault.clone());
    words(scene, found).into_finding(scene, fault, &found.witness, diagnosis.unwrap_or_default())
}

/// The parts of a finding that differ from fault to fault.
pub(super) struct Words {
    pub title: String,
    pub marks: Vec<Mark>,
    pub cause: Option<String>,
}

impl Words {
    fn into_finding(
        self,
        scene: Scene,
        fault: Option<Fault>,
        witness: &Witness,
        diagnosis: Diagnosis,
    ) -> Finding {
        let Words { title, marks, cause } = self;
        let program = scene.program;
        let kind = fault.as_ref().map_or(FindingKind::Condition, Fault::kind);
        let located = marks.iter().map(|mark| mark.describe(program));
        let stale = diagnosis.stale.first().map(|&(early, write)| scene.miss(early, write));
        let links = diagnosis.links.iter().map(|link| link.text.clone()).take(2);
        let reasons = cause.into_iter().chain(stale).chain(links).join("; ");
        Finding {
            kind,
            is_fault: is_fault(program, kind),
            message: format!("{title}: {}", located.format("; ")),
            title,
            marks,
            cause: (!reasons.is_empty()).then_some(reasons),
            missing: diagnosis.links.iter().map(|link| link.missing).unique().collect(),
            grade: None,
            fault,
            witness: witness.clone(),
            diagnosis,
        }
    }
}

pub(super) fn mark(program: &Program, site: Site, deed: &str) -> Mark {
    Mark {
        origin: program.instruction(site).origin.clone(),
        thread: Some(site.thread),
        deed: deed.into(),
    }
}

fn words(scene: Scene, found: &search::Finding) -> Words {
    let program = scene.program;
    let name = |place| program.memory.name_of(place);
    let (title, deed): (String, &str) = match &found.fault {
        &Fault::Race(a, b) => return race(scene, [a, b], "data race on"),
        &Fault::MixedSizeRace(a, b) => {
            return race(scene, [a, b], "accesses that overlap only in part race on");
        }
        Fault::Hang(stuck) => return hang::words(scene, stuck),
        Fault::AbsentLane => return absent_lane(program, found),
        Fault::Assertion => match &program.instruction(found.site).op {
            Op::Assert { message, .. } if !message.is_empty() => {
                (format!("assertion fails: {message}"), "fails here")
            }
            _ => ("assertion fails".into(), "fails here"),
        },
        &Fault::Uninitialized(place, _) => (
            format!("read of uninitialised shared memory, `{}`", name(place)),
            "reads it before any write",
        ),
        &Fault::BadAddress(BadAddress::Outside(id, offset)) => {
            let variable = program.memory.variable(id);
            let size = i64::from(variable.element.bytes());
            let (index, length) = (offset.div_euclid(size), variable.bytes / size as u64);
            let name = &variable.name;
            (format!("`{name}[{index}]` is out of bounds: `{name}` has length {length}"), "uses it")
        }
        Fault::BadAddress(BadAddress::Wild) => ("an address lies in no variable".into(), "uses it"),
        Fault::BadAddress(BadAddress::Misaligned) => {
            ("an address is not aligned to the size of its access".into(), "uses it")
        }
        Fault::BarrierDivergence => {
            ("barrier divergence: threads do not all reach the same barrier".into(), "waits here")
        }
        Fault::BarrierOverrun => {
            ("more threads can arrive at a barrier than it counts".into(), "arrives here")
        }
        Fault::BarrierOperand => {
            ("a barrier number, thread count or member mask is not valid".into(), "uses it")
        }
        Fault::Mbarrier(misuse) => (format!("misuse of an mbarrier: {misuse}"), "uses it"),
        &Fault::NonCoherentLoad(place) => (
            format!(
                "read-only load (`ld.global.nc`) of `{}`, which the launch writes",
                name(place)
            ),
            "reads it",
        ),
        &Fault::OwnerNotStarted(place) => (
            format!("access to shared `{}` of a block that may not have started", name(place)),
            "uses it",
        ),
        &Fault::OwnerExited(place) => (
            format!("access to shared `{}` of a block that may have exited", name(place)),
            "uses it",
        ),
    };
    let other = found.other.map(|site| mark(program, site, "is here"));
    let marks = std::iter::once(mark(program, found.site, deed)).chain(other).collect();
    Words { title, marks, cause: None }
}

fn absent_lane(program: &Program, found: &search::Finding) -> Words {
    let shuffle = mark(program, found.other.unwrap_or(found.site), "reads such a lane");
    let effect = found.other.map(|_| mark(program, found.site, "uses the value"));
    Words {
        title: "a shuffle from a lane that takes no part gives an undefined value".into(),
        marks: effect.into_iter().chain([shuffle]).collect(),
        cause: Some("that lane has exited, is outside the mask or is past the block's end".into()),
    }
}

fn race(scene: Scene, accesses: [EventId; 2], title: &str) -> Words {
    let marks = accesses.into_iter().filter_map(|id| {
        let event = scene.event(id);
        let verb = match scene.op(id)? {
            _ if event.asynchronous && event.is_write() => "copies into",
            _ if event.asynchronous => "copies from",
            Op::Atomic { .. } | Op::MbarrierUpdate { .. } => "updates",
            _ if event.is_write() => "writes",
            _ => "reads",
        };
        Some(mark(scene.program, event.site?, &format!("{verb} `{}`", scene.location(id))))
    });
    let marks = marks.sorted_by_key(|mark| mark.origin.in_user_file()).collect();
    Words { title: format!("{title} `{}`", scene.location(accesses[0])), marks, cause: None }
}
