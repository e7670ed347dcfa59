//! Chooses each batch's setting, leaning towards those that have shown the outcome asked about.

use std::time::Duration;

use fastrand::Rng;

use super::setting::Setting;

/// Batches of random settings before any is preferred.
const OPENING: usize = 24;

/// What batches under one setting gave.
#[derive(Clone, Copy, Debug, Default)]
pub struct Yield {
    pub witnesses: u64,
    pub runs: u64,
    pub time: Duration,
}

impl Yield {
    /// The geometric mean of witnesses a run and witnesses a second.
    fn score(self) -> f64 {
        self.witnesses as f64 / (self.runs as f64 * self.time.as_secs_f64()).sqrt().max(1e-9)
    }
}

#[derive(Default)]
pub struct Tuner {
    /// The settings that have given a witness.
    fruitful: Vec<(Setting, Yield)>,
    batches: usize,
}

impl Tuner {
    /// Runs one batch. A fifth of them stay random, so that other outcomes still show.
    pub fn step<E>(
        &mut self,
        rng: &mut Rng,
        batch: impl FnOnce(Setting, &mut Rng) -> Result<Yield, E>,
    ) -> Result<(), E> {
        self.batches += 1;
        self.fruitful.sort_by(|a, b| a.1.score().total_cmp(&b.1.score()));
        let best = self.fruitful.last().filter(|_| self.batches > OPENING).copied();
        let (setting, before) = match (best, rng.u32(..5)) {
            (Some(best), 0 | 1) => {
                self.fruitful.pop();
                best
            }
            (Some((best, _)), 2 | 3) => (best.varied(rng), Yield::default()),
            _ => (Setting::random(rng), Yield::default()),
        };
        let new = batch(setting, rng)?;
        let (witnesses, runs) = (before.witnesses + new.witnesses, before.runs + new.runs);
        if witnesses > 0 {
            self.fruitful.push((setting, Yield { witnesses, runs, time: before.time + new.time }));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_returns_to_the_one_setting_that_gave_witnesses() {
        let (mut tuner, mut rng) = (Tuner::default(), Rng::with_seed(3));
        let (mut lucky, mut returns) = (None, 0);
        for _ in 0..400 {
            let batch = |setting: Setting, _: &mut Rng| {
                let witnesses = u64::from(*lucky.get_or_insert(setting) == setting);
                returns += witnesses;
                Ok::<_, ()>(Yield { witnesses, runs: 1000, time: Duration::from_millis(1) })
            };
            tuner.step(&mut rng, batch).unwrap();
        }
        assert!((100..250).contains(&returns), "{returns}");
    }
}
