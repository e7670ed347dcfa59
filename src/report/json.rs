//! JSON: one object a line, one line a test.

use std::io::{self, Write};

use serde_json::json;

use crate::program::{Error, SourceFile};

/// The line for a file that cannot be checked.
pub fn error(
    out: &mut impl Write,
    file: &str,
    error: &Error,
    sources: &[SourceFile],
) -> io::Result<()> {
    let place = error.span.map(|span| format!("{}: ", span.locate(sources)));
    let message = place.unwrap_or_default() + &error.message;
    writeln!(out, r#"{{"file":{},"error":{}}}"#, json!(file), json!(message))
}
