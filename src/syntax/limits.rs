//! The sizes past which input is refused.

use crate::program::Error;

/// The bytes of one file, or of the PTX that nvcc makes of it.
pub const FILE_BYTES: usize = 64 << 20;
/// The bytes of a `.litmus` file.
pub const LITMUS_BYTES: usize = 4 << 20;
/// Levels of brackets, blocks, operators or calls.
pub const NESTING: usize = 200;
/// The instructions of a program once every call is inlined.
pub const INSTRUCTIONS: usize = 2_000_000;
/// The bytes of all initialisers together.
pub const INITIAL_BYTES: u64 = 256 << 20;
/// The local memory of one thread, as in CUDA.
pub const LOCAL_BYTES: u64 = 512 << 10;
/// The instructions that it may take to evaluate the launch or one comparison of a `.cu` file.
pub const EVALUATION_STEPS: usize = 2_000_000;
/// The operations in one value of a `.cu` file's condition.
pub const TERM_SIZE: usize = 4_096;

pub(super) fn too_large(what: &str, limit: usize) -> Error {
    Error::new(format!("{what} is too large: the limit is {} MB", limit >> 20))
}

pub(super) fn too_much_code() -> Error {
    Error::new(format!(
        "too much code: the limit is {INSTRUCTIONS} instructions, with calls inlined"
    ))
}
