//! The headers that a `.cu` file includes.

use std::path::Path;

use itertools::Itertools;

use crate::program::{Error, Program, Span, Waiver};
use crate::syntax::directive::Directives;
use crate::syntax::limits;
use crate::syntax::module::text::Module;

/// Where a kernel lies wholly in headers, its findings belong at its own lines rather than inside
/// `atomicAdd`. So there, the frames within the toolkit are dropped.
pub fn hide_toolkit(program: &mut Program, module: &Module) {
    // The harness launches through this header, so every module names it.
    let runtime = module
        .files
        .values()
        .map(Path::new)
        .find(|path| path.ends_with("cuda_device_runtime_api.h"));
    let Some(toolkit) = runtime.and_then(|path| path.parent()?.canonicalize().ok()) else { return };
    let in_toolkit =
        |path: &str| Path::new(path).canonicalize().is_ok_and(|path| path.starts_with(&toolkit));
    let hidden = program.sources.iter().map(|source| in_toolkit(&source.path)).collect_vec();
    for instruction in program.bodies.iter_mut().flat_map(|body| &mut body.code) {
        let origin = &mut instruction.origin;
        let own = origin.frames().position(|span| !hidden[span.file as usize]);
        if let Some(own @ 1..) = own.filter(|_| origin.in_user_file().file != 0) {
            origin.span = origin.callers[own - 1];
            origin.callers.drain(..own);
        }
    }
}

/// Reads the headers that instructions came from, to show their lines and honour their waivers.
pub fn read(program: &mut Program) -> Result<(), Error> {
    let code = program.bodies.iter().flat_map(|body| &body.code);
    let files = code.flat_map(|instruction| instruction.origin.frames()).map(|span| span.file);
    for file in files.unique().collect_vec() {
        let source = &mut program.sources[file as usize];
        let readable =
            |file: std::fs::Metadata| file.is_file() && file.len() <= limits::FILE_BYTES as u64;
        if file == 0 || !std::fs::metadata(&source.path).is_ok_and(readable) {
            continue;
        }
        source.text =
            String::from_utf8_lossy(&std::fs::read(&source.path).unwrap_or_default()).into();
        if source.text.contains("litmus:") {
            let here = |span| Span { file, ..span };
            let directives = Directives::read(&source.text, 0)
                .map_err(|error| Error { span: error.span.map(here), ..error })?;
            program.waivers.extend(
                directives
                    .waivers
                    .iter()
                    .map(|&waiver| Waiver { span: here(waiver.span), ..waiver }),
            );
        }
    }
    Ok(())
}
