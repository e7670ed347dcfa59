//! Local memory, which follows the registers in a thread's frame.

use crate::program::{Body, Type};

/// The bytes of a frame that one aligned access covers.
#[derive(Clone, Copy)]
pub(super) struct Local {
    pub word: usize,
    shift: u64,
    ty: Type,
}

impl Local {
    #[inline]
    pub fn new(body: &Body, offset: u64, ty: Type) -> Local {
        Local { word: body.registers.len() + offset as usize / 8, shift: offset % 8 * 8, ty }
    }

    #[inline]
    pub fn read(self, word: u64) -> u64 {
        self.ty.extend(word >> self.shift)
    }

    #[inline]
    pub fn write(self, word: u64, value: u64) -> u64 {
        let own = u64::MAX >> (64 - self.ty.bits()) << self.shift;
        word & !own | value << self.shift & own
    }
}
