//! Values to text, JSON, SARIF, SVG and HTML. Nothing here decides anything, or prints.

pub mod json;
mod snippet;

pub use snippet::{Paint, error};
