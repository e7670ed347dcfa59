//! Measures a card's constants, each from one primitive, for the timed machine.
//!
//! Most are the slope between a short and a long run of the same instruction, which cancels the
//! cost of reading the clock.

mod compute;
mod memory;
mod probe;
mod synchronisation;

use cudarc::driver::sys::CUdevice_attribute as Attribute;
use itertools::Itertools;

use super::{Card, Error, Samples};
use crate::machine::{Basis, Constant, Figure, Profile};
use crate::program::WARP_SIZE;
use probe::{Bench, Probe, Timer};

/// One timed piece of code.
#[derive(Clone, Debug)]
pub struct Reading {
    pub primitive: String,
    pub copies: u32,
    /// With the cost of reading the clock.
    pub cycles: Samples,
}

#[derive(Clone, Debug)]
pub struct Calibration {
    pub profile: Profile,
    /// What the profile was worked out from.
    pub readings: Vec<Reading>,
}

impl Card {
    /// Measures the card, which should be idle. What cannot be measured is taken from the H100.
    pub fn calibrate(&self) -> Result<Calibration, Error> {
        let mut profile = Profile::h100();
        if self.architecture != profile.get(Constant::Architecture) as u32 {
            for &constant in Constant::ALL {
                let (value, source) = (profile.get(constant), "as on the H100".into());
                profile.set(constant, Figure { value, basis: Basis::Estimated, source });
            }
        }
        let words = self.name.split([' ', '-']).filter(|&word| word != "NVIDIA");
        // "H100" of "NVIDIA H100 80GB HBM3", and "GeForce RTX 4090" whole.
        let mut words = words.take_while_inclusive(|word| !word.contains(char::is_numeric));
        profile.name = words.join(" ");
        profile.description = self.name.clone();

        let _turn = self.take_turn();
        let mut bench = Bench::new(self)?;
        let mut session = Session { timer: &mut bench, profile, readings: Vec::new() };
        let threads =
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        let blocks =
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)?;
        let kilohertz = self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?;
        for (constant, value) in [
            (Constant::Architecture, self.architecture),
            (Constant::ClockMhz, kilohertz / 1000),
            (Constant::Sms, self.multiprocessors),
            (Constant::WarpsPerSm, threads / WARP_SIZE as u32),
            (Constant::BlocksPerSm, blocks),
        ] {
            session.set(constant, value.into(), "reported by the card");
        }
        session.measure()?;
        Ok(Calibration { profile: session.profile, readings: session.readings })
    }
}

struct Session<'a> {
    timer: &'a mut dyn Timer,
    profile: Profile,
    readings: Vec<Reading>,
}

impl Session<'_> {
    fn measure(&mut self) -> Result<(), Error> {
        self.arithmetic()?;
        self.branches()?;
        self.shared_memory()?;
        self.global_loads()?;
        self.global_atomics()?;
        self.store_bursts()?;
        self.fences()?;
        self.barriers()?;
        self.copies()?;
        self.forks()?;
        self.partitions()
    }

    fn has(&self, architecture: u32) -> bool {
        self.profile.get(Constant::Architecture) >= architecture.into()
    }

    fn set(&mut self, constant: Constant, value: f64, source: &str) {
        let value = (value * 100.0).round() / 100.0;
        self.profile.set(constant, Figure { value, basis: Basis::Measured, source: source.into() });
    }

    fn time(&mut self, probe: &Probe, copies: u32) -> Result<Samples, Error> {
        let cycles = self.timer.time(probe, copies)?;
        self.readings.push(Reading {
            primitive: probe.name.clone(),
            copies,
            cycles: cycles.clone(),
        });
        Ok(cycles)
    }

    /// The cycles that each copy adds, between `few` copies and `many`.
    fn slope(&mut self, probe: &Probe, few: u32, many: u32) -> Result<f64, Error> {
        let (short, long) = (self.time(probe, few)?.median(), self.time(probe, many)?.median());
        Ok((long - short) / f64::from(many - few))
    }

    fn link(&mut self, probe: &Probe) -> Result<f64, Error> {
        self.slope(probe, 8, 24)
    }

    /// Sets a constant to the cost of a link, less `base`, and gives the whole cost.
    fn set_link(&mut self, constant: Constant, probe: &Probe, base: f64) -> Result<f64, Error> {
        let link = self.link(probe)?;
        self.set(constant, link - base, &probe.name);
        Ok(link)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A card on which every copy of anything takes ten cycles.
    struct Steady;

    impl Timer for Steady {
        fn time(&mut self, _: &Probe, copies: u32) -> Result<Samples, Error> {
            Ok(Samples::new(vec![2 + 10 * u64::from(copies); 4]))
        }
    }

    #[test]
    fn constants_are_slopes_and_the_profile_reads_back() {
        let mut timer = Steady;
        let mut session =
            Session { timer: &mut timer, profile: Profile::h100(), readings: Vec::new() };
        session.measure().unwrap();
        let profile = session.profile;
        assert_eq!(profile.get(Constant::Shared), 10.0);
        assert_eq!(profile.get(Constant::BankConflict), 0.0);
        assert_eq!(profile.get(Constant::LineInterval), 0.31);
        assert_eq!(Profile::parse(&profile.to_toml()), Ok(profile));
    }
}
