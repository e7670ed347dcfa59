//! Checks GPU synchronisation under NVIDIA's scoped PTX memory model.
//!
//! Data flows one way: each module uses only those that stand before it in `docs/architecture.md`.

pub mod check;
pub mod device;
pub mod machine;
pub mod model;
pub mod program;
pub mod repair;
pub mod report;
pub mod search;
pub mod strategy;
pub mod syntax;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryPage;
