//! Executions in which a value is its own cause. The search never builds one, so here a load is
//! told what it reads, and the search shows that the supposition comes true.

use fixedbitset::FixedBitSet;
use itertools::{Itertools, iproduct};

use crate::model::{Axiom, Edge, Relations, Violation};
use crate::program::{
    Compare, Error, FindingKind, Flow, Formula, Function, Instruction, Observed, Op, Operand,
    Program, Register, Site, Subject, Term, Type,
};
use crate::search::{self, Stop, Witness};

/// Bounds on the suppositions that are tried, and on the work for each.
const MOST_THREADS: usize = 8;
const MOST_VALUES: usize = 8;
const MOST_SUPPOSITIONS: usize = 128;
const EFFORT: u64 = 1 << 13;

/// An execution that witnesses the condition by way of one such value, with its cycle.
pub(super) fn find(
    program: &Program,
    options: &search::Options,
) -> Result<Option<(Witness, Violation)>, Error> {
    if program.threads.len() > MOST_THREADS {
        return Ok(None);
    }
    let stop = Stop::AtKinds(vec![FindingKind::Condition]);
    let options = search::Options { races: false, stop, effort: Some(EFFORT), ..options.clone() };
    let sites = program.thread_ids().flat_map(|thread| {
        (0..program.body_of(thread).code.len() as u32).map(move |pc| Site { thread, pc })
    });
    let reads = sites.filter(|&site| program.instruction(site).op.reads());
    let causes = reads.filter(|&site| !dependent_writes(program, site).is_clear()).collect_vec();
    for (value, &site) in iproduct!(values(program), &causes).take(MOST_SUPPOSITIONS) {
        let Some(supposed) = suppose(program, site, value) else { continue };
        let refuted = match search::explore(&supposed, &options)?.witness {
            Some(witness) => {
                let witness = restore(program, site, witness);
                let relations = Relations::new(&witness.execution, options.model);
                relations.violation_of(Axiom::NoThinAir).map(|cycle| (witness.clone(), cycle))
            }
            // Fences round the cycle make it break another axiom as well.
            None => (search::refute(&supposed, &options)?.into_iter().next())
                .map(|(witness, violation)| (restore(program, site, witness), violation)),
        };
        if refuted.is_some() {
            return Ok(refuted);
        }
    }
    Ok(None)
}

/// The values worth supposing: those that the condition names, then those of the code.
fn values(program: &Program) -> Vec<u64> {
    let mut values = Vec::new();
    let mut formulas = program.condition.iter().map(|condition| &condition.formula).collect_vec();
    let mut terms = Vec::new();
    while let Some(formula) = formulas.pop() {
        match formula {
            Formula::Holds(term) => terms.push(term),
            Formula::Not(inner) => formulas.push(inner),
            Formula::All(parts) | Formula::Any(parts) => formulas.extend(parts),
        }
    }
    while let Some(term) = terms.pop() {
        match term {
            Term::Constant(value) => values.push(*value),
            Term::Apply(_, _, operands) => terms.extend(operands),
            Term::Observed(_) => {}
        }
    }
    values.push(1);
    for instruction in program.bodies.iter().flat_map(|body| &body.code) {
        if let Op::Store { value: Operand::Constant(value), .. } = instruction.op {
            values.push(value);
        }
    }
    values.into_iter().unique().take(MOST_VALUES).collect()
}

/// The writes whose address, value or execution may depend on what a read gives.
fn dependent_writes(program: &Program, read: Site) -> FixedBitSet {
    let body = program.body_of(read.thread);
    let (flow, mut writes) = (Flow::new(body), FixedBitSet::with_capacity(body.code.len()));
    let mut tainted = program.instruction(read).op.outputs().collect_vec();
    let mut decided_until = 0;
    for (Instruction { op, .. }, pc) in body.code.iter().zip(0..).skip(read.pc as usize + 1) {
        let mut depends = pc < decided_until;
        op.for_each_input(|input| depends |= tainted.contains(&input));
        tainted.retain(|register| !op.outputs().contains(register));
        tainted.extend(op.outputs().filter(|_| depends));
        writes.set(pc as usize, depends && op.writes());
        if depends && matches!(op, Op::Branch { test: Some(_), .. }) {
            let (_, loops) = flow.region(pc);
            decided_until = decided_until.max(if loops { u32::MAX } else { flow.rejoin(pc) });
        }
    }
    writes
}

/// The program in which a read's thread goes on with `value`, filtered to where it did read that.
fn suppose(program: &Program, read: Site, value: u64) -> Option<Program> {
    let mut body = program.body_of(read.thread).clone();
    let Instruction { op, origin } = &mut body.code[read.pc as usize];
    let (destination, ty) = (op.outputs().next()?, op.access()?.1.ty);
    let (value, really) = (ty.extend(value), Register(body.registers.len() as u32));
    op.visit_outputs(|output| *output = really);
    let op = Op::compute(destination, Function::Move, ty, &[Operand::Constant(value)]);
    let told = Instruction { op, origin: origin.clone() };
    body.registers.push(ty.extend(!value));
    body.code.insert(read.pc as usize + 1, told);
    for instruction in &mut body.code {
        if let Op::Branch { target, .. } = &mut instruction.op {
            *target += u32::from(*target > read.pc);
        }
    }
    let mut supposed = program.clone();
    supposed.threads[read.thread.index()].body.0 = supposed.bodies.len() as u32;
    supposed.bodies.push(body);
    let operands = vec![Term::Observed(program.observed.len()), Term::Constant(value)];
    let comes_true = Term::Apply(Function::Compare(Compare::Eq), Type::U64, operands);
    let filters = supposed.filter.take().into_iter().chain([Formula::Holds(comes_true)]);
    supposed.filter = Some(Formula::All(filters.collect()));
    let subject = Subject::Register(read.thread, really);
    supposed.observed.push(Observed { name: String::new(), subject, ty });
    Some(supposed)
}

/// A witness of the supposition as an execution of the program itself, with its dependencies.
fn restore(program: &Program, read: Site, mut witness: Witness) -> Witness {
    witness.outcome.truncate(program.observed.len());
    let graph = &mut witness.execution.graph;
    for site in graph.node_weights_mut().filter_map(|event| event.site.as_mut()) {
        site.pc -= u32::from(site.thread == read.thread && site.pc > read.pc);
    }
    let sited = graph.node_indices().filter_map(|id| Some((id, graph[id].site?))).collect_vec();
    for &(from, early) in &sited {
        let writes = dependent_writes(program, early);
        for &(to, late) in sited.iter().filter(|(_, late)| late.thread == early.thread) {
            let depends = writes.contains(late.pc as usize) || late == early;
            if from < to && graph[from].is_read() && graph[to].is_write() && depends {
                graph.add_edge(from, to, Edge::Dependency);
            }
        }
    }
    witness
}
