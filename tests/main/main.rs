//! The integration tests, in one binary because linking many is slow.

mod brute_force;
mod command;
mod strategies;
mod syntax;
