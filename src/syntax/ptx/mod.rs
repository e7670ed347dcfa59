//! The one PTX decoder. It serves litmus columns, modules and inline PTX.

mod access;
mod arithmetic;
pub mod assembler;
mod asynchronous;
mod bits;
mod compare;
mod convert;
mod decoder;
pub mod item;
mod special;
pub mod spelling;
pub mod statement;
mod synchronise;

pub use assembler::{Names, Role, Symbol};

use super::cursor::Cursor;
use crate::program::{Error, Instruction};

/// Decodes the text of an `asm` statement. Branch targets are indices into the result.
pub fn inline<'a>(
    cursor: &mut Cursor<'a>,
    names: &mut dyn Names<'a>,
) -> Result<Vec<Instruction>, Error> {
    let items = item::items(cursor)?;
    cursor.expect_end()?;
    let mut assembler = assembler::Assembler::new(assembler::Flavour::Module);
    assembler.block(names, &items)?;
    Ok(assembler.finish().instructions())
}
