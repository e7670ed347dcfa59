//! Proptest strategies for litmus tests, and the properties that warpfence itself must have.

mod behaviour;
mod bodies;
mod brute;
mod campaign;
mod columns;
mod cycle;
mod litmus;
mod palette;
mod property;
mod random;
mod rewrite;
mod shape;
mod shrink;
mod variation;

use proptest::prelude::{RngExt, Strategy};
use proptest::test_runner::{RngAlgorithm, TestRng};

pub use behaviour::Behaviour;
pub use brute::{BruteForce, Refusal};
pub use campaign::{Campaign, Difference, Tally};
pub use litmus::{Column, Guard, Litmus, Rendezvous, Statement, Target, Update, Value};
pub use property::{Failure, Property};
pub use shape::{Feature, Shape};
pub use shrink::Shrink;
pub use variation::{Standing, Survey, Variation};

use self::shrink::Drawn;
use crate::program::Program;
use crate::repair::Editor;

/// Tests of random statements.
pub fn random(shape: Shape) -> impl Strategy<Value = Litmus> + Clone {
    Drawn(move |rng: &mut TestRng| random::draw(rng, &shape))
}

/// Tests whose condition asks for a cycle of program order and communication, as diy's do.
pub fn cycles(shape: Shape) -> impl Strategy<Value = Litmus> + Clone {
    Drawn(move |rng: &mut TestRng| cycle::draw(rng, &shape))
}

/// A mix of [`random`] and [`cycles`].
pub fn litmus(shape: Shape) -> impl Strategy<Value = Litmus> + Clone {
    Drawn(move |rng: &mut TestRng| draw(rng, &shape))
}

/// The program with up to four of its orders, scopes, fences, barriers or its placement changed.
pub fn variations(program: &Program) -> impl Strategy<Value = Variation> + Clone + use<> {
    let editor = std::sync::Arc::new(Editor::new(program));
    Drawn(move |rng: &mut TestRng| Variation::draw(&editor, rng))
}

/// The test of [`litmus`] that a seed and a number stand for.
pub fn numbered(shape: &Shape, seed: u64, number: u64) -> Litmus {
    let test = draw(&mut seeded(seed, number), shape);
    Litmus { name: format!("{}-{seed}-{number}", test.name), ..test }
}

fn seeded(seed: u64, number: u64) -> TestRng {
    let key = xxhash_rust::xxh3::xxh3_128_with_seed(&number.to_le_bytes(), seed);
    TestRng::from_seed(RngAlgorithm::XorShift, &key.to_le_bytes())
}

fn draw(rng: &mut TestRng, shape: &Shape) -> Litmus {
    let fits_a_cycle =
        *shape.threads.start() >= 2 && shape.accesses.end() >= &(shape.threads.end() + 2);
    if fits_a_cycle && rng.random_bool(0.35) {
        cycle::draw(rng, shape)
    } else {
        random::draw(rng, shape)
    }
}
