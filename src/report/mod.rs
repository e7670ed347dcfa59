//! Values to text, JSON, SARIF, SVG and HTML. Nothing here decides anything, or prints.

pub mod cost;
pub mod explanation;
pub mod guarantees;
pub mod hardware;
pub mod json;
pub mod repair;
mod rows;
mod sarif;
mod snippet;
mod svg;
mod table;
pub mod text;

pub use sarif::Sarif;
pub use snippet::{Paint, error};
pub use svg::{escape, svg};
