//! Text to [`Program`], and back.

pub mod condition;
pub mod cuda;
pub mod cursor;
pub mod directive;
pub mod limits;
mod number;

use std::path::PathBuf;

use crate::program::{Error, Launch, Program, SourceFile, VariableId};

/// How to read a file. The default suits every file that carries its own launch.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// `k<<<GRID, BLOCK>>>(ARGS)`, or several with `;` between them, in place of the file's own.
    pub launch: Option<String>,
    /// Without it, nvcc is sought on `PATH` and under `CUDA_PATH`.
    pub nvcc: Option<PathBuf>,
    /// Passed to nvcc as they are.
    pub nvcc_flags: Vec<String>,
}

/// Input that cannot be read, with the files that its span may point into.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{error}")]
pub struct ParseError {
    pub error: Error,
    pub sources: Vec<SourceFile>,
}

/// A file, read for the verdict, the timed machine and a real card.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    /// What the source says. Verdicts are about this.
    pub program: Program,
    /// What the optimiser makes of a `.cu` file, with the same `observed` columns and condition.
    pub optimised: Option<Program>,
    /// How to run a `.cu` or `.ptx` file on a card.
    pub runnable: Option<Runnable>,
}

impl Parsed {
    /// The program that a GPU would run.
    pub fn compiled(&self) -> &Program {
        self.optimised.as_ref().unwrap_or(&self.program)
    }
}

/// A module for the driver, and its launches. Variables are those of [`Parsed::compiled`].
#[derive(Clone, Debug, PartialEq)]
pub struct Runnable {
    pub ptx: String,
    pub calls: Vec<KernelCall>,
    /// For each variable, its name in `ptx`; `None` for one that the host must allocate and fill.
    pub symbols: Vec<Option<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelCall {
    /// The name of the `.entry`.
    pub symbol: String,
    pub launch: Launch,
    pub arguments: Vec<KernelArgument>,
    /// It reads the grid's workspace, and so needs a cooperative launch.
    pub cooperative: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KernelArgument {
    pub bytes: Vec<u8>,
    /// The eight bytes at each of these positions are an offset: add the variable's address.
    pub pointers: Vec<(usize, VariableId)>,
}

/// Reads a file for its verdict. `path` chooses the language and names the file in messages.
pub fn parse(path: &str, text: &str, _: &Options) -> Result<Program, ParseError> {
    let sources = vec![SourceFile { path: path.into(), text: text.into() }];
    Err(ParseError { error: Error::new("no parser reads this file"), sources })
}

/// As [`parse`], with what the timed machine and a card need. It runs nvcc twice, side by side.
pub fn load(path: &str, text: &str, options: &Options) -> Result<Parsed, ParseError> {
    Ok(Parsed { program: parse(path, text, options)?, optimised: None, runnable: None })
}
