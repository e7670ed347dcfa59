//! Changes to a generated test whose effect on its behaviour is known.

use itertools::Itertools;

use super::litmus::{Guard, Litmus, Rendezvous, Statement, Target, Value, flatten};
use crate::program::{Order, Program, Proxy, Scope};

/// A register that neither the generators nor the printer use.
const COUNTER: u8 = 19;

/// Calls `visit` on each block, nested ones first.
fn each_block(block: &mut Vec<Statement>, visit: &mut impl FnMut(&mut Vec<Statement>)) {
    for statement in block.iter_mut() {
        match statement {
            Statement::If(_, then, otherwise) => {
                [then, otherwise].into_iter().for_each(|b| each_block(b, visit))
            }
            Statement::Spin(turn, _) => each_block(turn, visit),
            _ => {}
        }
    }
    visit(block);
}

impl Litmus {
    fn each_block(&mut self, mut visit: impl FnMut(&mut Vec<Statement>)) {
        self.threads.iter_mut().for_each(|thread| each_block(&mut thread.statements, &mut visit));
    }

    /// The same test, with a condition that asks for an outcome of its `program`.
    pub fn asking(&self, program: &Program, outcome: &[u64]) -> Litmus {
        let mut test = self.clone();
        for (name, value) in test.question() {
            let column = program.observed.iter().position(|column| column.name == name);
            *value = column.map_or(*value, |column| outcome[column] as i64);
        }
        test
    }

    /// The same test with no fence and no barrier, and every access relaxed at the narrowest scope.
    pub(super) fn unordered(&self) -> Litmus {
        let mut test = self.clone();
        test.each_block(|block| {
            block.retain(|s| {
                !matches!(
                    s,
                    Statement::Fence(..) | Statement::ProxyFence(_) | Statement::Barrier(_)
                )
            });
            for target in block.iter_mut().filter_map(target_of).filter(|t| t.order.is_strong()) {
                (target.order, target.scope) = (Order::Relaxed, Scope::Cta);
            }
        });
        test
    }

    /// The test with one or two statements of a thread run twice: by a loop, and written out.
    pub(super) fn repeated(&self, choice: usize) -> Option<[Litmus; 2]> {
        let thread = choice % self.threads.len();
        let statements = &self.threads[thread].statements;
        let start = (choice / 16).checked_rem(statements.len())?;
        let span = start..statements.len().min(start + 1 + choice / 1024 % 2);
        let turn = &statements[span.clone()];
        // Such a barrier counts its uses in the text, or may be used only once.
        let is_single = |statement: &&Statement| {
            matches!(
                statement,
                Statement::Barrier(Rendezvous::Labelled { .. } | Rendezvous::Pair { .. })
            )
        };
        if flatten(turn).iter().any(is_single) {
            return None;
        }
        let count = Statement::Assign(COUNTER, Value::Sum(COUNTER, 1));
        let again = Guard { register: COUNTER, equal: false, value: 2 };
        let looped = vec![Statement::Spin([turn, &[count]].concat(), again)];
        Some([looped, [turn, turn].concat()].map(|new| {
            let mut test = self.clone();
            test.threads[thread].statements.splice(span.clone(), new);
            test
        }))
    }

    /// One of the tests that have a stronger order, a wider scope or a further fence.
    pub(super) fn strengthened(&self, choice: usize) -> Option<Litmus> {
        let mut test = self.clone();
        let mut count = 0;
        test.each_block(|block| count += stronger_blocks(block).len());
        let mut left = choice.checked_rem(count);
        test.each_block(|block| {
            let Some(index) = left else { return };
            let mut stronger = stronger_blocks(block);
            left = index.checked_sub(stronger.len());
            if left.is_none() {
                *block = stronger.swap_remove(index);
            }
        });
        (count > 0).then_some(test)
    }

    /// The same test with its threads in another order and its registers, locations and CTAs
    /// renamed, and the old and new name of each variable in the condition.
    pub(super) fn shuffled(&self, choice: usize) -> (Litmus, Vec<(String, String)>) {
        let mut test = self.clone();
        let old = test.question().map(|(name, _)| name).collect_vec();
        // Each variable's value becomes its index, by which it is found again.
        test.question().zip(0..).for_each(|((_, value), index)| *value = index);
        let turn = choice % test.threads.len();
        test.threads.rotate_left(turn);
        test.threads[usize::from(choice / 8 % 2 == 1 && turn > 0)..].reverse();
        let rename = |register: &mut u8| *register ^= 1;
        for thread in &mut test.threads {
            thread.seat.cta ^= 3;
            thread.seat.gpu ^= 1;
            thread.asked.iter_mut().for_each(|asked| rename(&mut asked.0));
        }
        test.asked.iter_mut().for_each(|asked| asked.0 += 1);
        test.each_block(|block| {
            for statement in block {
                statement.registers().for_each(rename);
                target_of(statement).into_iter().for_each(|target| target.location += 1);
            }
        });
        let names =
            test.question().map(|(new, index)| (old[*index as usize].clone(), new)).collect();
        (test, names)
    }
}

fn target_of(statement: &mut Statement) -> Option<&mut Target> {
    match statement {
        Statement::Load(_, target)
        | Statement::Store(target, _)
        | Statement::Atomic(_, target, ..) => Some(target),
        _ => None,
    }
}

impl Statement {
    /// The registers that it assigns or reads, those of nested statements aside.
    pub(super) fn registers(&mut self) -> impl Iterator<Item = &mut u8> {
        let (own, target, value) = match self {
            Statement::Load(register, target) => (Some(register), Some(target), None),
            Statement::Store(target, value) => (None, Some(target), Some(value)),
            Statement::Atomic(register, target, _, value) => {
                (register.as_mut(), Some(target), Some(value))
            }
            Statement::Assign(register, value) => (Some(register), None, Some(value)),
            Statement::If(Guard { register, .. }, ..)
            | Statement::Spin(_, Guard { register, .. }) => (Some(register), None, None),
            _ => (None, None, None),
        };
        let operand = match value {
            Some(Value::Sum(register, _) | Value::Folded(register, _)) => Some(register),
            _ => None,
        };
        [own, target.and_then(|target| target.steered_by.as_mut()), operand].into_iter().flatten()
    }
}

/// The block with one statement made stronger, or with one more fence between two statements.
fn stronger_blocks(block: &[Statement]) -> Vec<Vec<Statement>> {
    let fences = [
        Statement::Fence(Order::AcqRel, Scope::Gpu),
        Statement::Fence(Order::Sc, Scope::Cta),
        Statement::Fence(Order::Sc, Scope::Sys),
        Statement::ProxyFence(Proxy::Generic),
    ];
    let splice =
        |from: usize, to: usize, new: Statement| [&block[..from], &[new], &block[to..]].concat();
    let fenced =
        (1..block.len()).cartesian_product(fences).map(|(gap, fence)| splice(gap, gap, fence));
    let raised = block.iter().enumerate().flat_map(|(index, statement)| {
        stronger(statement).into_iter().map(move |new| splice(index, index + 1, new))
    });
    fenced.chain(raised).collect()
}

fn stronger(statement: &Statement) -> Vec<Statement> {
    let (order, scope) = match (statement, statement.target()) {
        (&Statement::Fence(order, scope), _) => (order, scope),
        (_, Some(target)) if matches!(target.proxy, Proxy::Generic | Proxy::Surface) => {
            (target.order, if target.order == Order::Volatile { Scope::Sys } else { target.scope })
        }
        _ => return Vec::new(),
    };
    let orders: &[Order] = match (order, statement) {
        (Order::Weak, _) => &[Order::Relaxed],
        (Order::Relaxed | Order::Volatile, Statement::Load(..)) => &[Order::Acquire],
        (Order::Relaxed, Statement::Atomic(Some(_), ..)) => &[Order::Acquire, Order::Release],
        (Order::Relaxed | Order::Volatile, _) => &[Order::Release],
        (
            Order::Acquire | Order::Release,
            Statement::Atomic(Some(_), ..) | Statement::Fence(..),
        ) => &[Order::AcqRel],
        (Order::AcqRel, Statement::Fence(..)) => &[Order::Sc],
        _ => &[],
    };
    let wider = Scope::ALL.into_iter().filter(|&wider| wider > scope && order.is_strong());
    let qualifiers =
        orders.iter().map(|&order| (order, scope)).chain(wider.map(|scope| (order, scope)));
    let requalified = qualifiers.map(|(order, scope)| {
        let mut new = statement.clone();
        match target_of(&mut new) {
            Some(target) => (target.order, target.scope) = (order, scope),
            None => new = Statement::Fence(order, scope),
        }
        new
    });
    requalified.collect()
}
