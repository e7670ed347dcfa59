//! The 128 bits of one instruction of compute capability 9.0.
//!
//! NVIDIA does not publish the encoding. So an instruction counts as understood only once each of
//! its set bits has been read: a modifier that nobody has met cannot pass for its default.

use std::cell::Cell;
use std::ops::Range;

use crate::program::Control;

/// Past these bits are the stall, the scoreboards and hints.
const OPERATION: Range<u32> = 0..105;

pub struct Word {
    bits: u128,
    read: Cell<u128>,
}

fn mask(field: &Range<u32>) -> u128 {
    (1 << field.end) - (1 << field.start)
}

impl Word {
    pub fn new(bytes: [u8; 16]) -> Word {
        Word { bits: u128::from_le_bytes(bytes), read: Cell::new(0) }
    }

    pub fn field(&self, field: Range<u32>) -> u64 {
        self.read.set(self.read.get() | mask(&field));
        ((self.bits & mask(&field)) >> field.start) as u64
    }

    pub fn signed(&self, field: Range<u32>) -> i64 {
        let spare = 64 - field.len();
        (self.field(field) << spare) as i64 >> spare
    }

    pub fn bit(&self, at: u32) -> bool {
        self.field(at..at + 1) == 1
    }

    /// For a field that changes neither values nor time.
    pub fn ignore(&self, field: Range<u32>) {
        self.field(field);
    }

    /// For a field of which one value is understood.
    pub fn expect(&self, field: Range<u32>, value: u64) -> Option<()> {
        (self.field(field) == value).then_some(())
    }

    pub fn is_all_read(&self) -> bool {
        self.bits & mask(&OPERATION) & !self.read.get() == 0
    }

    pub fn opcode(&self) -> u64 {
        self.field(0..9)
    }

    /// Which kinds of operand the instruction has.
    pub fn form(&self) -> u64 {
        self.field(9..12)
    }

    pub fn control(&self) -> Control {
        let scoreboard =
            |at| Some(self.field(at..at + 3) as u8).filter(|&it| it < Control::SCOREBOARDS);
        Control {
            stall: self.field(105..109) as u8,
            until_written: scoreboard(110),
            until_read: scoreboard(113),
            awaits: self.field(116..122) as u8,
        }
    }
}
