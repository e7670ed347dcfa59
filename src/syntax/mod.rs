//! Text to [`Program`], and back.

pub mod condition;
pub mod cuda;
pub mod cursor;
pub mod directive;
pub mod limits;
mod litmus;
mod number;
mod print;
pub mod ptx;

use std::path::PathBuf;

pub use print::{print, print_formula, print_instruction};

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

/// Reads a file for its verdict. `path` names the file in messages; its extension, or else the
/// first word of the text, chooses the language.
pub fn parse(path: &str, text: &str, options: &Options) -> Result<Program, ParseError> {
    load(path, text, options).map(|parsed| parsed.program)
}

/// As [`parse`], with what the timed machine and a card need. It runs nvcc twice, side by side.
pub fn load(path: &str, text: &str, options: &Options) -> Result<Parsed, ParseError> {
    let sources = vec![SourceFile { path: path.into(), text: text.into() }];
    let mut program = Program { sources, ..Program::default() };
    match read(text, options, &mut program) {
        Ok(()) => Ok(Parsed { program, optimised: None, runnable: None }),
        Err(error) => Err(ParseError { error, sources: program.sources }),
    }
}

fn read(text: &str, options: &Options, program: &mut Program) -> Result<(), Error> {
    if text.len() > limits::LITMUS_BYTES {
        let limit = limits::LITMUS_BYTES >> 20;
        return Err(Error::new(format!("the file is too large: the limit is {limit} MB")));
    }
    let cursor = cursor::Cursor::new(text);
    match cursor.peek().text {
        "" => Err(Error::at(cursor::START, "the file is empty")),
        "PTX" | "ptx" if options.launch.is_some() => {
            Err(Error::new("a test headed `PTX` has columns, and takes no `--launch`"))
        }
        "PTX" | "ptx" => litmus::parse(text, program),
        "CUDA" => cuda::parse(text, options, program),
        _ => Err(cursor.expected("the header `PTX` or `CUDA`")),
    }
}
