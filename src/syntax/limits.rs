//! The sizes past which input is refused.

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
