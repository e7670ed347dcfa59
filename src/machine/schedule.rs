//! Everything that varies from one run to the next, as a short string.
//!
//! | Word | Meaning |
//! | --- | --- |
//! | `quiet` | Nothing is delayed. |
//! | `opt` | The code went through the compiler stage. |
//! | `sass` | The code is what ptxas made. |
//! | `p7` | Placement 7 of SMs and lines on the card. Without it every distance is the median. |
//! | `w1+200` | Warp 1 starts 200 cycles late. |
//! | `w1i3+200` | Warp 1 stalls for 200 cycles before step 3 of the compiled code. |
//! | `w1i3q200` | That access stays 200 cycles longer in the queue. |
//! | `w1i3c` | The line that it reads is in L1 from the start. |
//! | `w1i3e` | Other traffic has just evicted that line from L1. |
//!
//! `i3.2` is the instruction's third turn. Words are joined by commas.

use std::fmt;
use std::hash::BuildHasher;
use std::str::FromStr;

use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::engine::mix;
use crate::program::Error;

/// One turn of one instruction of a warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Turn {
    pub warp: u32,
    pub pc: u32,
    pub nth: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Nudge {
    Start { warp: u32 },
    Stall(Turn),
    Hold(Turn),
    Cached(Turn),
    Evicted(Turn),
}

/// Which form of a program runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Build {
    #[default]
    AsWritten,
    /// After the compiler stage.
    Optimised,
    /// Machine code.
    Assembled,
}

/// Start delays, delays under contention and starting cache contents. It prints and parses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Schedule {
    pub(super) build: Build,
    pub(super) placement: Option<u64>,
    /// In order, each with its cycles.
    pub(super) nudges: Vec<(Nudge, u32)>,
}

impl Schedule {
    /// The same schedule with more cycles for one nudge.
    pub(super) fn with(&self, nudge: Nudge, cycles: u32) -> Schedule {
        let mut schedule = self.clone();
        schedule.add(nudge, cycles);
        schedule
    }

    /// A hash of the nudges that [`Schedule::with`] would give, however they were added up.
    pub(super) fn hash_with(&self, nudge: Nudge, cycles: u32) -> u64 {
        let hash = |&(nudge, cycles): &(Nudge, u32)| {
            mix([FxBuildHasher.hash_one(nudge)]).wrapping_mul(cycles.max(1).into())
        };
        self.nudges.iter().chain([&(nudge, cycles)]).map(hash).fold(0, u64::wrapping_add)
    }

    pub(super) fn has(&self, nudge: Nudge) -> bool {
        self.cycles_of(nudge).is_some()
    }

    fn add(&mut self, nudge: Nudge, cycles: u32) {
        match self.nudges.binary_search_by_key(&nudge, |entry| entry.0) {
            Ok(index) => self.nudges[index].1 = self.nudges[index].1.saturating_add(cycles),
            Err(index) => self.nudges.insert(index, (nudge, cycles)),
        }
    }

    pub(super) fn cycles_of(&self, nudge: Nudge) -> Option<u32> {
        let index = self.nudges.binary_search_by_key(&nudge, |entry| entry.0).ok()?;
        Some(self.nudges[index].1)
    }

    fn read_word(&mut self, word: &str) -> Option<()> {
        if let Some(placement) = word.strip_prefix('p') {
            self.placement = Some(placement.parse().ok()?);
            return Some(());
        }
        let word = word.strip_prefix('w')?;
        let (subject, action) = word.split_at(word.find(['+', 'q', 'c', 'e'])?);
        let (action, cycles) = action.split_at(1);
        let nudge = match subject.split_once('i') {
            None if action == "+" => Nudge::Start { warp: subject.parse().ok()? },
            None => return None,
            Some((warp, instruction)) => {
                let (pc, nth) = instruction.split_once('.').unwrap_or((instruction, "0"));
                let [warp, pc, nth] = [warp, pc, nth].map(|number| number.parse().ok());
                let turn = Turn { warp: warp?, pc: pc?, nth: nth? };
                match action {
                    "+" => Nudge::Stall(turn),
                    "q" => Nudge::Hold(turn),
                    "c" => Nudge::Cached(turn),
                    _ => Nudge::Evicted(turn),
                }
            }
        };
        let timeless = matches!(action, "c" | "e") && cycles.is_empty();
        self.add(nudge, if timeless { 0 } else { cycles.parse().ok()? });
        Some(())
    }
}

impl fmt::Display for Turn {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "w{}i{}", self.warp, self.pc)?;
        if self.nth > 0 { write!(out, ".{}", self.nth) } else { Ok(()) }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if *self == Schedule::default() {
            return out.write_str("quiet");
        }
        let nudges = self.nudges.iter().map(|(nudge, cycles)| match nudge {
            Nudge::Start { warp } => format!("w{warp}+{cycles}"),
            Nudge::Stall(turn) => format!("{turn}+{cycles}"),
            Nudge::Hold(turn) => format!("{turn}q{cycles}"),
            Nudge::Cached(turn) => format!("{turn}c"),
            Nudge::Evicted(turn) => format!("{turn}e"),
        });
        let build = match self.build {
            Build::AsWritten => None,
            Build::Optimised => Some("opt".to_string()),
            Build::Assembled => Some("sass".to_string()),
        };
        let placement = self.placement.map(|placement| format!("p{placement}"));
        write!(out, "{}", build.into_iter().chain(placement).chain(nudges).format(","))
    }
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut schedule = Schedule::default();
        for word in text.split(',').map(str::trim) {
            match word {
                "quiet" => {}
                "opt" => schedule.build = Build::Optimised,
                "sass" => schedule.build = Build::Assembled,
                _ => schedule.read_word(word).ok_or_else(|| {
                    Error::new(format!(
                        "`{word}` is no part of a schedule such as `w1+20,w0i0q300`"
                    ))
                })?,
            }
        }
        Ok(schedule)
    }
}
