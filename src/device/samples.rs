//! Cycle counts from repeated timings.

use crate::machine::Cycles;

/// At least one count, in ascending order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Samples(Vec<u64>);

impl Samples {
    pub(super) fn new(mut cycles: Vec<u64>) -> Samples {
        assert!(!cycles.is_empty());
        cycles.sort_unstable();
        Samples(cycles)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        self.0[(self.0.len() - 1) * percent.min(100) / 100] as f64
    }

    pub fn median(&self) -> f64 {
        self.percentile(50)
    }

    /// As the timed machine sums its own runs up.
    pub fn cycles(&self) -> Cycles {
        Cycles::of(&self.0)
    }

    /// The mean without the slowest fiftieth, which refreshes and page walks decide.
    pub(super) fn trimmed_mean(&self) -> f64 {
        let kept = &self.0[..self.0.len() - self.0.len() / 50];
        kept.iter().sum::<u64>() as f64 / kept.len() as f64
    }

    /// Those below `cycles` and the rest, each if it is at least a twentieth of all.
    pub(super) fn split(&self, cycles: f64) -> (Option<Samples>, Option<Samples>) {
        let (below, above) = self.0.split_at(self.0.partition_point(|&c| (c as f64) < cycles));
        let peak = |part: &[u64]| (20 * part.len() >= self.0.len()).then(|| Samples(part.to_vec()));
        (peak(below), peak(above))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernels_median_does_not_leap_when_half_its_runs_are_slow() {
        let median = |slow: usize| {
            Samples::new([vec![300; 101 - slow], vec![610; slow]].concat()).cycles().median
        };
        assert_eq!([10, 50, 51, 90].map(median), [300, 450, 460, 610]);
    }
}
