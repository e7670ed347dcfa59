//! A litmus test as a tree of statements. Any part can be deleted and a valid test remains.

use std::fmt;

use crate::program::{Error, Order, Program, Proxy, Scope, Seat};
use crate::syntax;

/// A generated test. It prints, in `Debug` too, as a `.litmus` file headed `PTX`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Litmus {
    pub name: String,
    pub threads: Vec<Column>,
    /// The locations that the `exists` condition names, with their values.
    pub asked: Vec<(u8, i64)>,
}

/// One thread. Registers and locations are numbered from 0, and start at 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Column {
    pub seat: Seat,
    pub statements: Vec<Statement>,
    /// The registers that the `exists` condition names, with their values.
    pub asked: Vec<(u8, i64)>,
}

/// Where an access goes, and with which qualifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub location: u8,
    pub order: Order,
    pub scope: Scope,
    pub proxy: Proxy,
    /// Through a second virtual address.
    pub aliased: bool,
    /// If this register is odd, the access goes to the next location instead.
    pub steered_by: Option<u8>,
}

impl Target {
    pub fn new(location: u8, order: Order, scope: Scope) -> Self {
        Target { location, order, scope, proxy: Proxy::Generic, aliased: false, steered_by: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Constant(u8),
    /// `register + constant`
    Sum(u8, u8),
    /// `register - register + constant`
    Folded(u8, u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Add,
    Or,
    Exchange,
    /// Compare-and-swap, with the value that it expects.
    SwapIf(u8),
}

/// A comparison of a register with a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub register: u8,
    pub equal: bool,
    pub value: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rendezvous {
    /// `bar.sync`, for every thread of the CTA that has not exited.
    Cta(u8),
    /// `bar.sync` or `bar.arrive` on barrier 15, for two warps.
    Pair { waits: bool },
    /// `barrier.cluster.arrive`, then `barrier.cluster.wait`.
    Cluster { releases: bool },
    /// Dartagnan's `bar.cta.sync` or `bar.cta.arrive`.
    Labelled { label: u8, acquires: bool, quorum: Option<u8> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Statement {
    Load(u8, Target),
    Store(Target, Value),
    /// `red` when it has no register.
    Atomic(Option<u8>, Target, Update, Value),
    Assign(u8, Value),
    Fence(Order, Scope),
    /// `Proxy::Generic` stands for the alias fence.
    ProxyFence(Proxy),
    Barrier(Rendezvous),
    If(Guard, Vec<Statement>, Vec<Statement>),
    /// Runs the statements, and again while the guard holds. A failed turn has no effect.
    Spin(Vec<Statement>, Guard),
}

impl Statement {
    pub fn target(&self) -> Option<&Target> {
        match self {
            Statement::Load(_, target)
            | Statement::Store(target, _)
            | Statement::Atomic(_, target, ..) => Some(target),
            _ => None,
        }
    }

    pub(super) fn destination(&self) -> Option<u8> {
        match *self {
            Statement::Load(register, _) | Statement::Assign(register, _) => Some(register),
            Statement::Atomic(register, ..) => register,
            _ => None,
        }
    }
}

/// Every statement of a block, nested ones included.
pub(super) fn flatten(block: &[Statement]) -> Vec<&Statement> {
    let mut all = Vec::new();
    for statement in block {
        all.push(statement);
        match statement {
            Statement::If(_, then, otherwise) => {
                all.extend([flatten(then), flatten(otherwise)].concat())
            }
            Statement::Spin(turn, _) => all.extend(flatten(turn)),
            _ => {}
        }
    }
    all
}

impl Litmus {
    pub fn statements(&self) -> impl Iterator<Item = &Statement> {
        self.threads.iter().flat_map(|thread| flatten(&thread.statements))
    }

    /// The test as `check` would load it from its printed form.
    pub fn program(&self) -> Result<Program, Error> {
        let path = format!("{}.litmus", self.name);
        syntax::parse(&path, &self.to_string(), &Default::default())
            .map_err(|failure| failure.error)
    }

    /// Makes the condition name every register that is assigned and every location that is written.
    pub fn ask_everything(&mut self) {
        let zeros = |mut names: Vec<u8>| {
            names.sort_unstable();
            names.dedup();
            names.into_iter().map(|name| (name, 0)).collect()
        };
        let writes =
            self.statements().filter(|statement| !matches!(statement, Statement::Load(..)));
        self.asked = zeros(writes.filter_map(|write| Some(write.target()?.location)).collect());
        for thread in &mut self.threads {
            let statements = flatten(&thread.statements);
            thread.asked =
                zeros(statements.into_iter().filter_map(Statement::destination).collect());
        }
    }

    /// Makes the choices that are left open about a test, the same each time and as it shrinks.
    pub(super) fn dice(&self) -> usize {
        xxhash_rust::xxh3::xxh3_64(self.name.as_bytes()) as usize
    }

    /// The name and value of each variable in the condition. One that names none is given `x`.
    pub(super) fn question(&mut self) -> impl Iterator<Item = (String, &mut i64)> {
        if self.asked.is_empty() && self.threads.iter().all(|thread| thread.asked.is_empty()) {
            self.asked.push((0, 0));
        }
        let registers = self.threads.iter_mut().enumerate().flat_map(|(index, thread)| {
            thread
                .asked
                .iter_mut()
                .map(move |(register, value)| (format!("P{index}:r{register}"), value))
        });
        registers
            .chain(self.asked.iter_mut().map(|(location, value)| (location_name(*location), value)))
    }
}

pub(super) fn location_name(location: u8) -> String {
    "xyzw".chars().nth(location.into()).map_or_else(|| format!("v{location}"), String::from)
}

impl fmt::Debug for Litmus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\n{self}")
    }
}
