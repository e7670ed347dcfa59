//! Tests of random statements.

use proptest::prelude::RngExt;
use proptest::test_runner::TestRng;

use super::litmus::{Column, Guard, Litmus, Rendezvous, Statement, Target, Update, Value, flatten};
use super::palette::{Kind, Palette};
use super::{Feature, Shape};
use crate::program::{Order, Scope};

/// Registers are used again past this many, which keeps clear of the printer's own.
const REGISTERS: u8 = 16;

/// Writes one thread after another.
pub(super) struct Author<'a> {
    pub palette: Palette<'a>,
    locations: u8,
    /// The last constant given to each location.
    stored: Vec<u8>,
    fences: f64,
    /// How many registers the current thread has assigned.
    registers: u8,
    /// The barriers that the current thread has used and may not use again.
    labels: u8,
    paired: bool,
    /// How many threads use the barrier that counts two warps.
    pairs: u8,
    quorum: Option<u8>,
}

pub(super) fn draw(rng: &mut TestRng, shape: &Shape) -> Litmus {
    let threads = rng.random_range(shape.threads.clone()).max(1);
    let accesses = rng.random_range(shape.accesses.clone());
    let locations = rng.random_range(1..=shape.locations.max(1)).max(rng.random_range(1..=2));
    let mut budgets = vec![1; threads];
    for _ in threads..accesses {
        budgets[rng.random_range(0..threads)] += 1;
    }
    let mut author = Author::new(Palette::new(rng, shape), locations.min(shape.locations.max(1)));
    let mut test = Litmus { name: "random".into(), ..Litmus::default() };
    for (index, seat) in author.palette.seats(threads).into_iter().enumerate() {
        let twin = test.threads.last().filter(|last| {
            let flat = flatten(&last.statements);
            let counted = |s: &&Statement| matches!(s, Statement::Barrier(Rendezvous::Pair { .. }));
            let size = flat.iter().filter_map(|statement| statement.target()).count();
            size <= budgets[index] + 1
                && !flat.iter().any(counted)
                && author.palette.uses(Feature::Twins, 0.8)
        });
        let statements = match twin {
            Some(twin) => twin.statements.clone(),
            None => {
                author.start_thread();
                author.block(budgets[index], 0)
            }
        };
        test.threads.push(Column { seat, statements, asked: Vec::new() });
    }
    author.ask(&mut test);
    test
}

impl<'a> Author<'a> {
    pub fn new(mut palette: Palette<'a>, locations: u8) -> Self {
        Author {
            fences: palette.pick(&[0.0, 0.3, 0.7]),
            quorum: palette.pick(&[None, None, None, Some(2)]),
            palette,
            locations,
            stored: vec![0; locations.into()],
            registers: 0,
            labels: 0,
            paired: false,
            pairs: 0,
        }
    }

    pub fn start_thread(&mut self) {
        (self.registers, self.labels, self.paired) = (0, 0, false);
    }

    /// Gives the test a condition. Some leave variables out, which lets the search skip more.
    fn ask(&mut self, test: &mut Litmus) {
        test.ask_everything();
        let kept = self.palette.pick(&[1.0, 1.0, 0.6, 0.3]);
        let registers = test.threads.iter_mut().map(|thread| &mut thread.asked);
        for asked in registers.chain([&mut test.asked]) {
            asked.retain(|_| self.palette.chance(kept));
            asked.iter_mut().for_each(|asked| asked.1 = self.palette.pick(&[0, 0, 1, 1, 2]));
        }
    }

    fn block(&mut self, mut accesses: usize, depth: u8) -> Vec<Statement> {
        let mut block = Vec::new();
        while accesses > 0 {
            if !block.is_empty() || depth > 0 || self.palette.chance(0.15) {
                self.separate(&mut block);
            }
            if self.registers > 0 && depth < 2 && self.palette.uses(Feature::Branches, 0.5) {
                let then = self.palette.pick(&[0, 1, 1, 1, 2]).min(accesses);
                let otherwise = self.palette.pick(&[0, 0, 0, 1]).min(accesses - then);
                block.push(self.branch(then, otherwise, depth + 1));
                accesses -= then + otherwise;
            } else if self.palette.has(Feature::Spins) && self.palette.uses(Feature::Atomics, 0.15)
            {
                let inside = accesses.min(2) - 1;
                block.extend(self.locked(inside));
                accesses -= inside + 1;
            } else {
                let spins = self.palette.uses(Feature::Spins, 0.25);
                let location = self.location();
                block.push(if spins { self.spin(location) } else { self.access() });
                accesses -= 1;
            }
        }
        if self.palette.chance(0.3) {
            block.extend(self.barrier());
        }
        block
    }

    /// Adds whatever stands between two accesses.
    fn separate(&mut self, block: &mut Vec<Statement>) {
        block.extend(self.barrier());
        if self.palette.chance(self.fences) {
            block.push(self.palette.fence());
        }
        if self.palette.uses(Feature::Proxies, 0.4) {
            block.push(self.palette.fence());
        }
    }

    pub fn barrier(&mut self) -> Option<Statement> {
        let palette = &mut self.palette;
        let rendezvous = if palette.uses(Feature::LabelledBarriers, 0.6) {
            self.labels = self.labels.checked_add(palette.pick(&[1, 1, 1, 2]))?;
            Rendezvous::Labelled {
                label: self.labels,
                acquires: palette.chance(0.8),
                quorum: self.quorum,
            }
        } else if !palette.uses(Feature::Barriers, 0.6) {
            return None;
        } else if palette.uses(Feature::Clusters, 0.6) {
            Rendezvous::Cluster { releases: palette.chance(0.75) }
        } else if self.quorum.is_some() && !self.paired && self.pairs < 2 {
            (self.paired, self.pairs) = (true, self.pairs + 1);
            Rendezvous::Pair { waits: palette.chance(0.6) }
        } else {
            Rendezvous::Cta(palette.chance(0.1).into())
        };
        Some(Statement::Barrier(rendezvous))
    }

    fn branch(&mut self, then: usize, otherwise: usize, depth: u8) -> Statement {
        let register = self.known_register();
        let guard = Guard {
            register,
            equal: self.palette.chance(0.5),
            value: self.palette.pick(&[0, 0, 1, 1, 2]),
        };
        let mut then = self.block(then, depth);
        if then.is_empty() || self.palette.uses(Feature::Data, 0.2) {
            then.push(match self.palette.chance(0.6) {
                true => Statement::Assign(self.destination(), Value::Constant(1)),
                false => self.palette.fence(),
            });
        }
        let otherwise = if otherwise == 0 { Vec::new() } else { self.block(otherwise, depth) };
        Statement::If(guard, then, otherwise)
    }

    fn location(&mut self) -> u8 {
        self.palette.rng.random_range(0..self.locations)
    }

    pub fn fresh_register(&mut self) -> u8 {
        self.registers = (self.registers + 1).min(REGISTERS);
        self.registers - 1
    }

    fn known_register(&mut self) -> u8 {
        let any = self.palette.rng.random_range(0..self.registers);
        self.palette.pick(&[self.registers - 1, any])
    }

    fn destination(&mut self) -> u8 {
        if self.registers > 0 && self.palette.chance(0.1) {
            self.known_register()
        } else {
            self.fresh_register()
        }
    }

    fn value(&mut self, location: u8) -> Value {
        let stored = &mut self.stored[usize::from(location)];
        if *stored == 0 || self.palette.chance(0.85) {
            *stored = *stored % 7 + 1;
        }
        let constant = *stored;
        if self.registers == 0 || !self.palette.uses(Feature::Data, 0.6) {
            return Value::Constant(if self.palette.chance(0.05) { 0 } else { constant });
        }
        let register = self.known_register();
        self.palette.pick(&[
            Value::Sum(register, 0),
            Value::Sum(register, 1),
            Value::Folded(register, constant),
        ])
    }

    fn access(&mut self) -> Statement {
        let kind = match self.palette.uses(Feature::Atomics, 0.4) {
            true => self.palette.pick(&[Kind::Atomic, Kind::Atomic, Kind::Atomic, Kind::Reduction]),
            false => self.palette.pick(&[Kind::Load, Kind::Store]),
        };
        let location = self.location();
        let mut target = self.palette.target(kind, location);
        if self.registers > 0
            && location + 1 < self.locations
            && self.palette.uses(Feature::Addresses, 0.8)
        {
            target.steered_by = Some(self.known_register());
        }
        if kind == Kind::Load {
            return Statement::Load(self.destination(), target);
        }
        let value = self.value(location);
        let counting = self.palette.pick(&[Update::Add, Update::Add, Update::Add, Update::Or]);
        let swap = Update::SwapIf(self.palette.pick(&[0, 0, 1, 2]));
        match kind {
            Kind::Store => Statement::Store(target, value),
            Kind::Reduction => Statement::Atomic(None, target, counting, value),
            _ => {
                let update = self.palette.pick(&[counting, counting, Update::Exchange, swap]);
                Statement::Atomic(Some(self.destination()), target, update, value)
            }
        }
    }

    pub fn spin(&mut self, location: u8) -> Statement {
        let register = self.fresh_register();
        let mut turn = vec![Statement::Load(register, self.palette.target(Kind::Load, location))];
        if self.palette.chance(0.15) {
            turn.insert(self.palette.pick(&[0, 1]), self.palette.fence());
        }
        let (equal, value) =
            self.palette.pick(&[(true, 0), (true, 0), (false, 1), (false, 2), (true, 1)]);
        Statement::Spin(turn, Guard { register, equal, value })
    }

    /// Takes a lock at location 0, makes some accesses, and most often lets it go.
    fn locked(&mut self, inside: usize) -> Vec<Statement> {
        let register = self.fresh_register();
        // Either way a turn that fails leaves the lock as it was, whatever else is stored there.
        let (update, equal, value) =
            self.palette.pick(&[(Update::SwapIf(0), false, 0), (Update::Exchange, true, 1)]);
        let take = Statement::Atomic(
            Some(register),
            self.palette.target(Kind::Atomic, 0),
            update,
            Value::Constant(1),
        );
        let mut block = vec![Statement::Spin(vec![take], Guard { register, equal, value })];
        for _ in 0..inside {
            self.separate(&mut block);
            block.push(self.critical_access());
        }
        if self.palette.chance(0.9) {
            self.separate(&mut block);
            block.push(Statement::Store(self.palette.target(Kind::Store, 0), Value::Constant(0)));
        }
        block
    }

    fn critical_access(&mut self) -> Statement {
        let target = Target::new(1, Order::Weak, Scope::Gpu);
        match self.palette.chance(0.6) {
            true => Statement::Store(target, Value::Constant(self.palette.pick(&[1, 2]))),
            false => Statement::Load(self.fresh_register(), target),
        }
    }
}
