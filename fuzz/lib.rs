//! What the fuzz targets do with an input. Any error is fine; a panic or a hang is not.

use warpfence::repair::Editor;
use warpfence::report::{self, Paint};
use warpfence::syntax;

/// Parses a file, then shows its error or reads it again as `fix` does.
pub fn read(path: &str, text: &str) {
    match syntax::parse(path, text, &syntax::Options::default()) {
        Ok(program) if program.threads.len() <= 64 => drop(Editor::new(&program)),
        Ok(_) => {}
        Err(failure) => drop(report::error(&failure.error, &failure.sources, Paint::Plain)),
    }
}

/// As [`read`], for a litmus test whose header names `dialect`.
pub fn read_litmus(dialect: &str, text: &str) {
    read("input.litmus", &format!("{dialect}{}", text.strip_prefix(dialect).unwrap_or(text)));
}
