//! Text to [`Program`], and back.

mod cleanup;
pub mod condition;
mod cubin;
pub mod cuda;
pub mod cursor;
pub mod directive;
pub mod limits;
mod litmus;
mod module;
mod number;
mod nvcc;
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
    /// A `.cu` or `.ptx` file as a GPU would run it: optimised by nvcc, and with a register for each
    /// value. Its columns, its condition and the addresses of its variables are the same.
    pub optimised: Option<Program>,
    /// How to run a `.cu` or `.ptx` file on a card.
    pub runnable: Option<Runnable>,
}

impl Parsed {
    /// The program that a GPU would run.
    pub fn compiled(&self) -> &Program {
        self.optimised.as_ref().unwrap_or(&self.program)
    }

    /// Has ptxas assemble a `.cu` or `.ptx` file, so that its cycles are those of its machine code.
    /// If that fails they stay estimates, and [`Program::machine_code`] says why.
    pub fn assemble(&mut self, options: &Options) {
        if let Some((program, runnable)) = self.optimised.as_mut().zip(self.runnable.as_ref()) {
            program.machine_code = Some(cubin::assemble(program, runnable, options));
        }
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
    pub alignment: usize,
    /// The eight bytes at each of these positions are an offset: add the variable's address.
    pub pointers: Vec<(usize, VariableId)>,
}

impl KernelArgument {
    /// The bytes, once the variables lie at these addresses.
    pub fn with_addresses(&self, address_of: impl Fn(VariableId) -> u64) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &(at, variable) in &self.pointers {
            let offset: u64 = bytemuck::pod_read_unaligned(&bytes[at..at + 8]);
            bytes[at..at + 8]
                .copy_from_slice(&offset.wrapping_add(address_of(variable)).to_le_bytes());
        }
        bytes
    }
}

/// What a file is read for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Verdict,
    /// For the timed machine and a card as well.
    Timing,
}

type Compiled = (Program, Runnable);

/// Reads a file for its verdict. `path` names the file in messages; its extension, or else the
/// first word of the text, chooses the language.
pub fn parse(path: &str, text: &str, options: &Options) -> Result<Program, ParseError> {
    read(path, text, options, Purpose::Verdict).map(|parsed| parsed.program)
}

/// As [`parse`], with what the timed machine and a card need. It runs nvcc twice, side by side.
pub fn load(path: &str, text: &str, options: &Options) -> Result<Parsed, ParseError> {
    read(path, text, options, Purpose::Timing)
}

fn read(path: &str, text: &str, options: &Options, purpose: Purpose) -> Result<Parsed, ParseError> {
    if text.len() > limits::FILE_BYTES {
        let error = limits::too_large("the file", limits::FILE_BYTES);
        return Err(ParseError {
            error,
            sources: vec![SourceFile { path: path.into(), text: String::new() }],
        });
    }
    let sources = vec![SourceFile { path: path.into(), text: text.into() }];
    let mut program = Program { sources, ..Program::default() };
    match dispatch(text, options, purpose, &mut program) {
        Ok(compiled) => {
            let (optimised, runnable) = compiled.unzip();
            Ok(Parsed { program, optimised, runnable })
        }
        Err(error) => Err(ParseError { error, sources: program.sources }),
    }
}

fn dispatch(
    text: &str,
    options: &Options,
    purpose: Purpose,
    program: &mut Program,
) -> Result<Option<Compiled>, Error> {
    let path = std::path::Path::new(&program.sources[0].path);
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let cursor = cursor::Cursor::new(text);
    match (&*extension, cursor.peek().text) {
        _ if text.trim_start_matches('\u{feff}').trim().is_empty() => {
            Err(Error::at(cursor::START, "the file is empty"))
        }
        ("cu" | "cuh", _) => nvcc::parse(text, options, purpose, program),
        ("ptx", _) => module::parse(text, options, purpose, program),
        (_, "PTX" | "ptx" | "CUDA") if text.len() > limits::LITMUS_BYTES => {
            Err(limits::too_large("the test", limits::LITMUS_BYTES))
        }
        (_, "PTX" | "ptx") if options.launch.is_some() => {
            Err(Error::new("a test headed `PTX` has columns, and takes no `--launch`"))
        }
        (_, "PTX" | "ptx") => litmus::parse(text, program).map(|()| None),
        (_, "CUDA") => cuda::parse(text, options, program).map(|()| None),
        ("", ".") => module::parse(text, options, purpose, program),
        ("", _) if text.contains("__global__") || text.contains("#include") => {
            nvcc::parse(text, options, purpose, program)
        }
        _ => Err(cursor.expected("the header `PTX` or `CUDA`")),
    }
}
