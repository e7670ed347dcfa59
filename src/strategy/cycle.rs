//! Tests built from a cycle of relations, as the diy generator builds them.
//!
//! Each thread makes one or two accesses, and communicates with the next through one location. The
//! condition asks for the whole cycle, which no interleaving gives.

use itertools::Itertools;
use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::litmus::{Column, Guard, Litmus, Statement, Update, Value};
use super::palette::{Kind, Palette};
use super::random::Author;
use super::{Feature, Shape};

/// One access of the cycle.
#[derive(Clone, Copy)]
struct Node {
    thread: usize,
    writes: bool,
    location: u8,
    /// What it writes or must read. Writes to a location count up in coherence order.
    value: u8,
}

pub(super) fn draw(rng: &mut TestRng, shape: &Shape) -> Litmus {
    let threads = rng.random_range(shape.threads.clone()).clamp(2, 32);
    let accesses = rng.random_range(shape.accesses.clone()).clamp(threads + 2, 2 * threads);
    let nodes = nodes(rng, threads, accesses);
    let mut author = Author::new(Palette::new(rng, shape), 0);
    let mut test = Litmus { name: "cycle".into(), ..Litmus::default() };
    let seats = author.palette.seats(threads);
    for (seat, own) in seats.into_iter().zip(nodes.chunk_by(|a, b| a.thread == b.thread)) {
        author.start_thread();
        let mut column = Column { seat, ..Column::default() };
        let first = access(&mut author, own[0], &mut column.asked);
        column.statements.push(first);
        if let Some(&node) = own.get(1) {
            let loaded = column.asked.first().copied();
            let second = access(&mut author, node, &mut column.asked);
            column.statements.extend(joined(&mut author, loaded, second));
        }
        test.threads.push(column);
    }
    let rewrites = nodes.iter().filter(|node| node.writes && node.value > 1);
    let last =
        rewrites.map(|node| (node.location, i64::from(node.value))).into_grouping_map().max();
    test.asked = last.into_iter().sorted().collect();
    test
}

/// The accesses in the order of the cycle. Between threads, write to read is reads-from, read to
/// write is from-read, and write to write is coherence; within a thread the location changes.
fn nodes(rng: &mut TestRng, threads: usize, accesses: usize) -> Vec<Node> {
    let mut sizes = vec![1; threads];
    sizes[0] = 2;
    while sizes.iter().sum::<usize>() < accesses {
        sizes[rng.random_range(0..threads)] = 2;
    }
    let owners =
        sizes.iter().enumerate().flat_map(|(thread, &size)| std::iter::repeat_n(thread, size));
    let mut nodes: Vec<Node> = owners
        .map(|thread| Node { thread, writes: rng.random_bool(0.45), location: 0, value: 0 })
        .collect();
    // Start after the first thread's first access, so that each location is one unbroken run.
    nodes.rotate_left(1);
    for index in 0..nodes.len() {
        let before = index.checked_sub(1).map(|before| nodes[before]);
        let node = &mut nodes[index];
        match before {
            Some(before) if before.thread != node.thread => {
                node.writes |= !before.writes;
                (node.location, node.value) = (before.location, before.value);
            }
            Some(before) => node.location = before.location + 1,
            None => {}
        }
        node.value += u8::from(node.writes);
    }
    nodes.rotate_right(1);
    nodes
}

fn access(author: &mut Author, node: Node, asked: &mut Vec<(u8, i64)>) -> Statement {
    let atomic = author.palette.uses(Feature::Atomics, 0.25);
    let kind = if atomic {
        Kind::Atomic
    } else if node.writes {
        Kind::Store
    } else {
        Kind::Load
    };
    let target = author.palette.target(kind, node.location);
    if kind == Kind::Store {
        return Statement::Store(target, Value::Constant(node.value));
    }
    if kind == Kind::Load && node.value > 0 && author.palette.uses(Feature::Spins, 0.4) {
        let register = author.fresh_register();
        let guard = Guard { register, equal: true, value: node.value - 1 };
        asked.push((register, node.value.into()));
        return Statement::Spin(vec![Statement::Load(register, target)], guard);
    }
    let register = author.fresh_register();
    asked.push((register, (node.value - u8::from(node.writes)).into()));
    match (atomic, node.writes) {
        (true, true) => {
            Statement::Atomic(Some(register), target, Update::Exchange, Value::Constant(node.value))
        }
        (true, false) => Statement::Atomic(Some(register), target, Update::Add, Value::Constant(0)),
        (false, _) => Statement::Load(register, target),
    }
}

/// A thread's second access, after whatever orders it behind the first, which may have `loaded`.
fn joined(author: &mut Author, loaded: Option<(u8, i64)>, mut second: Statement) -> Vec<Statement> {
    let mut block: Vec<Statement> = author.barrier().into_iter().collect();
    for probability in [0.55, if author.palette.has(Feature::Proxies) { 0.6 } else { 0.1 }] {
        if author.palette.chance(probability) {
            block.push(author.palette.fence());
        }
    }
    let Some((register, read)) = loaded.map(|(register, read)| (register, read as u8)) else {
        block.push(second);
        return block;
    };
    if let Statement::Store(_, value) = &mut second
        && let Value::Constant(constant) = *value
        && author.palette.uses(Feature::Data, 0.6)
    {
        let sum = constant.checked_sub(read).filter(|_| author.palette.chance(0.6));
        *value = sum.map_or(Value::Folded(register, constant), |rest| Value::Sum(register, rest));
    }
    let guard = Guard { register, equal: true, value: read };
    if !author.palette.uses(Feature::Branches, 0.6) {
        block.push(second);
    } else if author.palette.chance(0.5) {
        block.push(Statement::If(guard, vec![second], Vec::new()));
    } else {
        block = vec![Statement::If(guard, block, Vec::new()), second];
    }
    block
}
