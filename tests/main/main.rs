//! The integration tests, in one binary because linking many is slow.

mod command;
mod syntax;
