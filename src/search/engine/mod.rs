//! One worker's pass over the executions of a program, depth first and with undo.
//!
//! Threads run in program order until each has exited or waits. Accesses to quiet memory are made
//! at once; a contended read blocks its thread until `choice` gives it a source.

mod access;
mod ahead;
mod choice;
mod copy;
mod counting;
mod labelled;
mod leaf;
mod meeting;
mod merge;
mod phases;
mod promise;
mod run;
mod shadow;
mod spin;
mod undefined;
mod warp;

use std::collections::VecDeque;
use std::rc::Rc;

use super::Fault;
use super::graph::{self, Graph, NONE, NodeId, Position};
use super::knowledge::{Fact, Knowledge};
use super::pass::{Found, Halt, Pass};
use super::plan::Plan;
use super::quiet::Quiet;
use crate::model::{Action, Event, Lockstep};
use crate::program::{Cut, Op, Program, Site, ThreadId};

/// How many barriers of each thread of the cluster are known to have been reached.
type Clock = Option<Rc<[u32]>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Unstarted,
    Ready,
    Reading,
    /// At a barrier or a warp-wide instruction.
    Meeting,
    Labelled,
    /// In lockstep, waiting for the other lanes before a strong access.
    Converging,
    /// It repeats for ever what it has done since this node.
    Spinning(NodeId),
    /// It failed, or met a bound.
    Stopped,
    Exited,
}

#[derive(Clone, Debug)]
struct Runner {
    pc: u32,
    status: Status,
    /// Where its registers, and then its local memory, start in `Engine::registers`.
    frame: usize,
    position: Position,
    /// Barriers reached, and what it has learnt at them.
    epoch: u32,
    clock: Clock,
    /// A digest of what it has changed that others can see; equal digests mean no net change.
    effects: u64,
    accesses: u32,
    last_access: Option<u32>,
    meetings: u32,
    /// How often it has chosen whether to go round a loop.
    laps: u32,
    fences_in_a_row: u32,
    /// The atomic of the last failed turn that was kept for its write.
    wrote_back_at: Option<u32>,
    /// It has skipped a read, so what it stores may be wrong.
    junk: bool,
    /// It has passed a read that may wait in a cycle of load buffering, or met a thread that has.
    delayed: bool,
    /// The parts of a wide read so far.
    partial: u64,
    lockstep: Option<Lockstep>,
    /// What its next cluster wait will receive.
    cluster_release: Option<(NodeId, Clock, NodeId)>,
    /// It has passed a cluster barrier, so every CTA of its cluster has started.
    has_met_cluster: bool,
    copying: copy::Progress,
    polling: shadow::Polling,
    following: Option<Box<undefined::Following>>,
    /// How often time has been let pass for it, once it has read a clock.
    time: Option<u8>,
    /// Its place among the threads that have exited.
    exit_rank: u32,
    saved_at: u64,
}

impl Runner {
    fn is_at_meeting(&self) -> bool {
        matches!(self.status, Status::Meeting | Status::Labelled | Status::Converging)
    }
}

/// What the search keeps about an access. All but its lap concern reads.
#[derive(Clone, Copy, Debug, Default)]
struct Note {
    /// Tells it from the other accesses of its instruction.
    lap: u32,
    /// It has declined every write before this node.
    offered: NodeId,
    /// A write can come late for it.
    waits: bool,
    /// It may wait for ever, as a spin.
    spins: bool,
    /// The source just tried made it spin. The choice that tried it clears this.
    spun: bool,
    /// It has a value from a write that is still to be issued.
    promised: bool,
    open: bool,
    /// It was given a final write, in the test for a hang.
    hanging: bool,
    turn: spin::Turn,
    /// For the update that ends a copy, which blocks no thread.
    signal: Option<copy::Signal>,
}

/// The scalars that a rewind restores.
#[derive(Clone, Copy, Debug, Default)]
struct Now {
    /// Threads before this one have started.
    started: u32,
    launch_start: u32,
    /// The event that ended the launch before.
    launch_node: NodeId,
    exited: u32,
    /// Indices into `pending`: the first that may lack a source, and the first since the last choice.
    oldest: usize,
    fresh: usize,
    /// Choices between two or more options on the way here.
    depth: u32,
    lockstep: u32,
    /// This branch can add nothing.
    dead: bool,
    /// Every thread waits, and the search is testing whether that can last.
    hanging: bool,
    /// A failed turn of a spin has been kept, for its races.
    kept_turn: bool,
    /// Something has run that can order accesses without a barrier.
    synchronised: bool,
    /// A thread has exited since the last choice.
    just_exited: bool,
    /// A digest of the quiet accesses and the meetings so far.
    history: u64,
}

struct Mark {
    now: Now,
    graph: graph::Mark,
    quiet: usize,
    runners: usize,
    lengths: [usize; 9],
    ghosts: [usize; 3],
    arrivals: Rc<meeting::Arrivals>,
}

pub(super) struct Engine<'a> {
    program: &'a Program,
    plan: &'a Plan<'a>,
    knowledge: &'a Knowledge,
    pass: &'a Pass<'a>,
    found: Found,
    now: Now,
    graph: Graph,
    quiet: Quiet,
    runners: Vec<Runner>,
    registers: Vec<u64>,
    ready: VecDeque<ThreadId>,
    /// Clusters in which a meeting may now be complete.
    stirred: Vec<u32>,
    /// By node.
    notes: Vec<Note>,
    /// Each read that needs a choice, in the order of issue.
    pending: Vec<NodeId>,
    faults: Vec<(Fault, Site, Option<Site>)>,
    arrivals: Rc<meeting::Arrivals>,
    labelled: Vec<labelled::Arrival>,
    /// Whether each arrival at a quorum barrier publishes, as far as that is chosen.
    publishes: Vec<bool>,
    copies: Vec<copy::Record>,
    remote: Vec<shadow::RemoteAccess>,
    /// The live registers at each read in a loop.
    turns: Vec<u64>,
    ghosts: promise::Ghosts,
    ahead: Option<Box<ahead::Ahead>>,
    merger: merge::Merger,
    finals: leaf::Finals,
    shortcuts: counting::Shortcuts,
    /// The current mark's number; 0 until the first.
    level: u64,
    saved_runners: Vec<(ThreadId, Runner)>,
    saved_registers: Vec<u64>,
    saved_notes: Vec<(NodeId, Note)>,
    spare_frames: Vec<(usize, usize)>,
    /// The options of every open choice, as a stack.
    options: Vec<NodeId>,
    words: Vec<u64>,
}

impl<'a> Engine<'a> {
    pub fn new(pass: &'a Pass<'a>, found: Found) -> Self {
        let (plan, knowledge) = (pass.plan, pass.knowledge);
        let program = plan.program;
        let initial = knowledge.locations.iter().map(|location| {
            program
                .memory
                .variable(location.place.variable)
                .initial_value(location.place.offset, location.bytes)
        });
        let runner = Runner {
            pc: 0,
            status: Status::Unstarted,
            frame: 0,
            position: Position::at(NONE),
            epoch: 0,
            clock: None,
            effects: 0,
            accesses: 0,
            last_access: None,
            meetings: 0,
            laps: 0,
            fences_in_a_row: 0,
            wrote_back_at: None,
            junk: false,
            delayed: false,
            partial: 0,
            lockstep: None,
            cluster_release: None,
            has_met_cluster: false,
            copying: copy::Progress::default(),
            polling: shadow::Polling::default(),
            following: None,
            time: None,
            exit_rank: 0,
            saved_at: 0,
        };
        Engine {
            program,
            plan,
            knowledge,
            pass,
            found,
            now: Now { launch_node: NONE, ..Now::default() },
            graph: Graph::new(plan.options.model, plan.refuting, initial),
            quiet: Quiet::default(),
            runners: vec![runner; program.threads.len()],
            registers: Vec::new(),
            ready: VecDeque::new(),
            stirred: Vec::new(),
            notes: Vec::new(),
            pending: Vec::new(),
            faults: Vec::new(),
            arrivals: Rc::default(),
            labelled: Vec::new(),
            publishes: Vec::new(),
            copies: Vec::new(),
            remote: Vec::new(),
            turns: Vec::new(),
            ghosts: promise::Ghosts::default(),
            ahead: None,
            merger: merge::Merger::default(),
            finals: leaf::Finals::new(plan, knowledge),
            shortcuts: counting::Shortcuts::default(),
            level: 0,
            saved_runners: Vec::new(),
            saved_registers: Vec::new(),
            saved_notes: Vec::new(),
            spare_frames: Vec::new(),
            options: Vec::new(),
            words: Vec::new(),
        }
    }

    pub fn search(mut self) -> Found {
        let ended = self.explore();
        self.found.end(ended.err())
    }

    #[inline]
    fn runner(&self, thread: ThreadId) -> &Runner {
        &self.runners[thread.index()]
    }

    /// A thread to change, registers included.
    #[inline]
    fn runner_mut(&mut self, thread: ThreadId) -> &mut Runner {
        if self.runners[thread.index()].saved_at != self.level {
            let runner = &self.runners[thread.index()];
            let words =
                if runner.status == Status::Unstarted { 0 } else { self.frame_words(thread) };
            self.saved_registers.extend_from_slice(&self.registers[runner.frame..][..words]);
            self.saved_runners.push((thread, runner.clone()));
            self.runners[thread.index()].saved_at = self.level;
        }
        &mut self.runners[thread.index()]
    }

    #[inline]
    fn frame_words(&self, thread: ThreadId) -> usize {
        let body = self.program.body_of(thread);
        body.registers.len() + (body.local_bytes as usize).div_ceil(8)
    }

    /// The thread's registers, and more after them.
    #[inline]
    fn frame(&self, thread: ThreadId) -> &[u64] {
        &self.registers[self.runner(thread).frame..]
    }

    #[inline]
    fn site(&self, thread: ThreadId) -> Site {
        Site { thread, pc: self.runner(thread).pc }
    }

    #[inline]
    fn op(&self, site: Site) -> &'a Op {
        &self.program.instruction(site).op
    }

    /// The instruction that made a node.
    #[inline]
    fn site_of(&self, node: NodeId) -> Site {
        self.graph.event(node).site.unwrap_or(Site { thread: ThreadId(0), pc: 0 })
    }

    #[inline]
    fn event(&self, action: Action, site: Site) -> Event {
        Event::new(action, Some(site), self.program.thread(site.thread).placement)
    }

    #[inline]
    fn note(&self, read: NodeId) -> &Note {
        &self.notes[read as usize]
    }

    #[inline]
    fn note_mut(&mut self, read: NodeId) -> &mut Note {
        self.saved_notes.push((read, self.notes[read as usize]));
        &mut self.notes[read as usize]
    }

    /// Records that an assumption of this pass is false, unless that is known.
    #[inline]
    fn learn(&mut self, fact: Fact) {
        if !self.knowledge.knows(fact) {
            self.found.learn(fact);
        }
    }

    fn fault(&mut self, fault: Fault, site: Site, other: Option<Site>) {
        let instruction = |site: Site| (self.program.thread(site.thread).body, site.pc);
        let repeats = |known: &(Fault, Site, Option<Site>)| {
            known.0.kind() == fault.kind() && instruction(known.1) == instruction(site)
        };
        if !self.faults.iter().any(repeats) {
            self.faults.push((fault, site, other));
        }
    }

    /// Stops a thread at a fault.
    fn fail(&mut self, thread: ThreadId, fault: Fault) {
        self.fault(fault, self.site(thread), None);
        self.runner_mut(thread).status = Status::Stopped;
    }

    /// Stops a thread at a bound.
    fn give_up(&mut self, thread: ThreadId, cut: Cut) {
        self.found.cut_short(cut);
        self.merger.spoil();
        self.runner_mut(thread).status = Status::Stopped;
    }

    /// Counts work, and now and then looks at the limits.
    #[inline]
    fn tick(&mut self, work: u64) -> Result<(), Halt> {
        self.found.work += work;
        if self.found.work < self.found.next_look {
            return Ok(());
        }
        let bytes =
            self.quiet.bytes_used() + 8 * (self.registers.len() + self.saved_registers.len());
        self.pass.look(&mut self.found, bytes)
    }

    #[inline]
    fn mark(&mut self) -> Mark {
        self.level += 1;
        Mark {
            now: self.now,
            graph: self.graph.mark(),
            quiet: self.quiet.mark(),
            runners: self.saved_runners.len(),
            lengths: [
                self.saved_notes.len(),
                self.registers.len(),
                self.pending.len(),
                self.faults.len(),
                self.labelled.len(),
                self.publishes.len(),
                self.copies.len(),
                self.remote.len(),
                self.turns.len(),
            ],
            ghosts: self.ghosts.lengths(),
            arrivals: self.arrivals.clone(),
        }
    }

    fn rewind(&mut self, mark: &Mark) {
        let [notes, registers, pending, faults, labelled, publishes, copies, remote, turns] =
            mark.lengths;
        while self.saved_runners.len() > mark.runners
            && let Some((thread, runner)) = self.saved_runners.pop()
        {
            if runner.status != Status::Unstarted {
                let words = self.frame_words(thread);
                let start = self.saved_registers.len() - words;
                self.registers[runner.frame..][..words]
                    .copy_from_slice(&self.saved_registers[start..]);
                self.saved_registers.truncate(start);
            }
            self.runners[thread.index()] = runner;
        }
        for (read, note) in self.saved_notes.drain(notes..).rev() {
            let restored = &mut self.notes[read as usize];
            *restored = Note { spun: restored.spun, ..note };
        }
        self.graph.rewind(&mark.graph);
        self.quiet.rewind(mark.quiet);
        self.registers.truncate(registers);
        self.pending.truncate(pending);
        self.faults.truncate(faults);
        self.labelled.truncate(labelled);
        self.publishes.truncate(publishes);
        self.copies.truncate(copies);
        self.remote.truncate(remote);
        self.turns.truncate(turns);
        self.ghosts.truncate(mark.ghosts);
        self.arrivals.clone_from(&mark.arrivals);
        self.ready.clear();
        self.stirred.clear();
        self.now = mark.now;
        self.level += 1;
    }
}

/// Mixes words into a digest. Sums of digests stand for sets.
#[inline]
fn digest(words: &[u64]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(words))
}
