//! The strategies: what they draw, and what they shrink to.

use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestError, TestRunner};
use warpfence::model::Model;
use warpfence::strategy::{self, BruteForce, Feature, Litmus, Shape, Statement};

pub fn runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(1);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

fn allows(test: &Litmus, model: Model) -> bool {
    let program = test.program().unwrap();
    BruteForce::new(model).behaviour(&program).is_ok_and(|found| found.witnesses(&program))
}

#[test]
fn brute_force_handles_nearly_every_generated_test() {
    let oracle = BruteForce { limit: 20_000, ..BruteForce::new(Model::Ptx) };
    let (mut refused, mut racing, mut hanging) = (0, 0, 0);
    for number in 0..1000 {
        let test = strategy::numbered(&Shape::default(), 0, number);
        match oracle.behaviour(&test.program().unwrap_or_else(|error| panic!("{error}{test:?}"))) {
            Ok(found) => {
                racing += u32::from(found.races);
                hanging += u32::from(found.hangs);
            }
            Err(_) => refused += 1,
        }
    }
    println!("{refused} refused, {racing} racing, {hanging} hanging");
    assert!(refused < 20 && (200..800).contains(&racing) && (20..300).contains(&hanging));
}

#[test]
fn no_interleaving_gives_a_cycle() {
    let cycles = strategy::cycles(Shape::default()).no_shrink();
    let result = runner(300).run(&cycles, |test| {
        proptest::prop_assert!(!allows(&test, Model::Sc));
        Ok(())
    });
    result.unwrap();
}

#[test]
fn a_weak_outcome_shrinks_to_two_threads_of_two_plain_accesses() {
    let shape = Shape { threads: 2..=2, ..Shape::default() }.without(&[Feature::Proxies]);
    let result = runner(300).run(&strategy::cycles(shape), |test| {
        let weak = allows(&test, Model::Ptx) && !allows(&test, Model::Sc);
        if weak { Err(TestCaseError::fail("weak")) } else { Ok(()) }
    });
    let Err(TestError::Fail(_, smallest)) = result else { panic!("no weak outcome was drawn") };
    let is_plain = |statement: &Statement| statement.target().is_some_and(|t| !t.order.is_strong());
    assert!(
        smallest.statements().all(is_plain) && smallest.statements().count() <= 4,
        "{smallest:?}"
    );
}
