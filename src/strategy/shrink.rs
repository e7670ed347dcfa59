//! Shrinking by structure: whole threads go first, then statements, then qualifiers and values.

use std::fmt::Debug;

use itertools::chain;
use proptest::strategy::{NewTree, Strategy, ValueTree};
use proptest::test_runner::{TestRng, TestRunner};

use super::litmus::{Column, Guard, Litmus, Rendezvous, Statement, Target, Update, Value};
use crate::program::{Order, Proxy, Scope, Seat};

/// A value that can list its neighbours on the way to a minimal one.
pub trait Shrink: Clone + Debug {
    /// The values one step simpler, the boldest first. No chain of steps is endless.
    fn simpler(&self) -> Vec<Self>;

    /// The value that is left when no single step keeps `fails` true.
    fn minimised(mut self, mut fails: impl FnMut(&Self) -> bool) -> Self {
        while let Some(simpler) = self.simpler().into_iter().find(&mut fails) {
            self = simpler;
        }
        self
    }
}

/// A strategy that draws with a function and shrinks with [`Shrink`].
#[derive(Clone)]
pub(super) struct Drawn<F>(pub F);

impl<F> Debug for Drawn<F> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Drawn")
    }
}

impl<T: Shrink, F: Fn(&mut TestRng) -> T> Strategy for Drawn<F> {
    type Tree = Descent<T>;
    type Value = T;

    fn new_tree(&self, runner: &mut TestRunner) -> NewTree<Self> {
        Ok(Descent { failing: self.0(runner.rng()), trial: None, untried: Vec::new().into_iter() })
    }
}

pub(super) struct Descent<T> {
    failing: T,
    trial: Option<T>,
    untried: std::vec::IntoIter<T>,
}

impl<T: Shrink> ValueTree for Descent<T> {
    type Value = T;

    fn current(&self) -> T {
        self.trial.as_ref().unwrap_or(&self.failing).clone()
    }

    fn simplify(&mut self) -> bool {
        self.failing = self.current();
        self.untried = self.failing.simpler().into_iter();
        self.complicate()
    }

    fn complicate(&mut self) -> bool {
        self.trial = self.untried.next();
        self.trial.is_some()
    }
}

/// The list without each of its items in turn.
pub(super) fn omissions<T: Clone>(items: &[T]) -> impl Iterator<Item = Vec<T>> {
    (0..items.len()).map(|index| [&items[..index], &items[index + 1..]].concat())
}

/// The list with one item replaced by each of the runs that `runs` gives for it.
fn replacements<T: Clone>(
    items: &[T],
    runs: impl Fn(&T) -> Vec<Vec<T>>,
) -> impl Iterator<Item = Vec<T>> {
    items.iter().enumerate().flat_map(move |(index, item)| {
        runs(item).into_iter().map(move |run| [&items[..index], &run, &items[index + 1..]].concat())
    })
}

fn singly<T>(items: Vec<T>) -> Vec<Vec<T>> {
    items.into_iter().map(|item| vec![item]).collect()
}

fn simpler_question(asked: &[(u8, i64)]) -> impl Iterator<Item = Vec<(u8, i64)>> {
    let lower = |&(name, value): &(u8, i64)| singly((0..value.min(4)).map(|v| (name, v)).collect());
    omissions(asked).chain(replacements(asked, lower))
}

impl Shrink for Litmus {
    fn simpler(&self) -> Vec<Litmus> {
        let fewer = omissions(&self.threads).filter(|threads| !threads.is_empty());
        let threads = fewer.chain(replacements(&self.threads, |thread| singly(thread.simpler())));
        let all = chain!(
            threads.map(|threads| Litmus { threads, ..self.clone() }),
            simpler_question(&self.asked).map(|asked| Litmus { asked, ..self.clone() }),
            Some(self.without_clusters()),
        );
        all.filter(|test| test != self && test.is_seated()).collect()
    }
}

impl Litmus {
    fn without_clusters(&self) -> Litmus {
        let mut test = self.clone();
        test.threads.iter_mut().for_each(|thread| thread.seat.cluster = None);
        test
    }

    /// Whether no CTA lies in two clusters.
    fn is_seated(&self) -> bool {
        let seats = || self.threads.iter().map(|thread| thread.seat);
        seats().all(|a| seats().all(|b| (a.gpu, a.cta) != (b.gpu, b.cta) || a.cluster == b.cluster))
    }
}

impl Shrink for Column {
    fn simpler(&self) -> Vec<Column> {
        let seat = self.seat;
        let seats = chain!(
            (seat.gpu > 0).then_some(Seat { gpu: 0, ..seat }),
            (0..seat.cta).map(|cta| Seat { cta, ..seat }),
        );
        chain!(
            simpler_blocks(&self.statements)
                .into_iter()
                .map(|statements| Column { statements, ..self.clone() }),
            simpler_question(&self.asked).map(|asked| Column { asked, ..self.clone() }),
            seats.map(|seat| Column { seat, ..self.clone() }),
        )
        .collect()
    }
}

fn simpler_blocks(block: &[Statement]) -> Vec<Vec<Statement>> {
    let unwrapped = replacements(block, |statement| match statement {
        Statement::If(_, then, otherwise) => vec![then.clone(), otherwise.clone()],
        Statement::Spin(turn, _) => vec![turn.clone()],
        _ => Vec::new(),
    });
    chain!(omissions(block), unwrapped, replacements(block, |one| singly(one.simpler()))).collect()
}

impl Shrink for Statement {
    fn simpler(&self) -> Vec<Statement> {
        use Statement::*;
        match *self {
            Load(register, target) => {
                target.simpler().into_iter().map(|t| Load(register, t)).collect()
            }
            Store(target, value) => chain!(
                target.simpler().into_iter().map(|target| Store(target, value)),
                value.simpler().into_iter().map(|value| Store(target, value)),
            )
            .collect(),
            Atomic(register, target, update, value) => {
                let half = |keeps: fn(Order) -> bool, order| Target {
                    order: if keeps(target.order) { order } else { Order::Relaxed },
                    ..target
                };
                let strong = target.simpler().into_iter().filter(|target| target.order.is_strong());
                chain!(
                    register.map(|register| Load(register, half(Order::acquires, Order::Acquire))),
                    Some(Store(half(Order::releases, Order::Release), value)),
                    strong.map(|target| Atomic(register, target, update, value)),
                    (update != Update::Add).then_some(Atomic(register, target, Update::Add, value)),
                    value
                        .simpler()
                        .into_iter()
                        .map(|value| Atomic(register, target, update, value)),
                )
                .collect()
            }
            Assign(register, value) => {
                value.simpler().into_iter().map(|v| Assign(register, v)).collect()
            }
            Fence(order, scope) => chain!(
                (order != Order::AcqRel).then_some(Fence(Order::AcqRel, scope)),
                (scope != Scope::Gpu).then_some(Fence(order, Scope::Gpu)),
            )
            .collect(),
            ProxyFence(_) | Barrier(Rendezvous::Cta(0)) => Vec::new(),
            Barrier(_) => vec![Barrier(Rendezvous::Cta(0))],
            If(guard, ref then, ref otherwise) => chain!(
                simpler_blocks(then).into_iter().map(|then| If(guard, then, otherwise.clone())),
                simpler_blocks(otherwise).into_iter().map(|otherwise| If(
                    guard,
                    then.clone(),
                    otherwise
                )),
                guard.simpler().into_iter().map(|guard| If(guard, then.clone(), otherwise.clone())),
            )
            .collect(),
            Spin(ref turn, guard) => {
                let polls = |turn: &Vec<Statement>| {
                    turn.iter().any(|s| s.destination() == Some(guard.register))
                };
                chain!(
                    simpler_blocks(turn).into_iter().filter(polls).map(|turn| Spin(turn, guard)),
                    guard.simpler().into_iter().map(|guard| Spin(turn.clone(), guard)),
                )
                .collect()
            }
        }
    }
}

impl Shrink for Target {
    /// Towards `relaxed.gpu`, then `weak`, in the generic proxy.
    fn simpler(&self) -> Vec<Target> {
        let orders: &[Order] = match self.order {
            Order::Weak => &[],
            Order::Relaxed => &[Order::Weak],
            Order::AcqRel => &[Order::Relaxed, Order::Acquire, Order::Release],
            _ => &[Order::Relaxed],
        };
        let all = chain!(
            [
                Target { steered_by: None, ..*self },
                Target { proxy: Proxy::Generic, ..*self },
                Target { aliased: false, ..*self },
                Target { scope: Scope::Gpu, ..*self },
            ],
            orders.iter().map(|&order| Target { order, ..*self }),
            (0..self.location).map(|location| Target { location, ..*self }),
        );
        all.filter(|target| target != self).collect()
    }
}

impl Shrink for Value {
    fn simpler(&self) -> Vec<Value> {
        match *self {
            Value::Constant(constant) => (1..constant).map(Value::Constant).collect(),
            Value::Sum(_, 0) => vec![Value::Constant(1)],
            Value::Sum(register, constant) | Value::Folded(register, constant) => {
                vec![Value::Constant(constant), Value::Sum(register, 0)]
            }
        }
    }
}

impl Shrink for Guard {
    fn simpler(&self) -> Vec<Guard> {
        (0..self.value).map(|value| Guard { value, ..*self }).collect()
    }
}
