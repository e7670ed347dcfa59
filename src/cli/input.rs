//! Finds and reads the files that a command was given.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::ValueHint;
use walkdir::WalkDir;
use warpfence::machine::Profile;
use warpfence::program::{Error, Program, SourceFile, Span};
use warpfence::syntax::{self, ParseError, Parsed, limits};

use super::{Failure, Shared};

const EXTENSIONS: [&str; 3] = ["litmus", "cu", "ptx"];

/// One of several equal shares of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    /// From 0, although the option counts from 1.
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('/');
        match parts.and_then(|(i, n)| i.parse::<usize>().ok().zip(n.parse().ok())) {
            Some((i, count)) if (1..=count).contains(&i) => Ok(Shard { index: i - 1, count }),
            _ => Err("expected I/N with I from 1 to N, as in 2/8"),
        }
    }
}

/// The files of a command that takes many.
#[derive(Clone, Debug, clap::Args)]
pub struct Paths {
    /// Files (.litmus, .cu, .ptx), folders of them, or `-` for standard input
    #[arg(required = true, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,

    /// Take only every Nth file, beginning with the Ith (from 1)
    #[arg(long, value_name = "I/N", help_heading = "Resources")]
    pub shard: Option<Shard>,
}

impl Paths {
    /// The files in the order given, and those of a folder by name. What cannot be listed stays
    /// among them, and fails when it is read.
    pub fn gather(&self) -> Vec<Input> {
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 0, count: 1 });
        self.paths.iter().flat_map(|path| inputs_at(path)).skip(index).step_by(count).collect()
    }
}

fn inputs_at(path: &Path) -> Vec<Input> {
    if !path.is_dir() {
        return vec![Input::new(path)];
    }
    let visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let is_test =
        |path: &Path| path.extension().is_some_and(|e| EXTENSIONS.iter().any(|x| e == *x));
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name();
    let found = walk.into_iter().filter_entry(visible).filter_map(|entry| match entry {
        Ok(entry) => {
            (entry.file_type().is_file() && is_test(entry.path())).then(|| Input::new(entry.path()))
        }
        Err(error) => {
            // A link back to a folder above it hides nothing, nor does a broken link to no test.
            let at = error.path().unwrap_or(path);
            let cause = error.io_error().filter(|_| at.is_dir() || is_test(at))?;
            Some(Input::unreadable(at, cause.to_string()))
        }
    });
    let inputs: Vec<Input> = found.collect();
    if inputs.is_empty() {
        return vec![Input::unreadable(path, "it holds no .litmus, .cu or .ptx file".into())];
    }
    inputs
}

/// One file, or standard input.
#[derive(Clone, Debug)]
pub struct Input {
    pub path: PathBuf,
    /// The path as reports show it.
    pub name: String,
    unreadable: Option<String>,
}

impl Input {
    pub fn new(path: &Path) -> Self {
        Input { path: path.into(), name: path.display().to_string(), unreadable: None }
    }

    fn unreadable(path: &Path, why: String) -> Self {
        Input { unreadable: Some(why), ..Input::new(path) }
    }

    pub fn is_stdin(&self) -> bool {
        self.name == "-"
    }

    /// Refuses an output file that is this input.
    pub fn protect_from(&self, output: Option<&Path>) -> Result<(), Failure> {
        let real = |path: &Path| path.canonicalize().ok();
        match output.and_then(real) {
            Some(path) if Some(&path) == real(&self.path).as_ref() => {
                Err(Failure::new(format!("the output would overwrite the input, {}", self.name)))
            }
            _ => Ok(()),
        }
    }

    /// The text as it was saved.
    pub fn read(&self) -> Result<String, Failure> {
        let refuse = |why: &str| Failure::new(format!("cannot read {}: {why}", self.name));
        if let Some(why) = &self.unreadable {
            return Err(refuse(why));
        }
        let limit = limits::FILE_BYTES as u64;
        let mut bytes = Vec::with_capacity(1 << 12);
        let read = if self.is_stdin() {
            io::stdin().take(limit + 1).read_to_end(&mut bytes)
        } else {
            File::open(&self.path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        };
        if read.map_err(|error| refuse(&error.to_string()))? as u64 > limit {
            return Err(refuse(&format!("it is larger than the limit of {} MiB", limit >> 20)));
        }
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count() as u32;
            let message = "this is not UTF-8 text: the file is binary, or in another encoding";
            let source = SourceFile { path: self.name.clone(), text: String::new() };
            Failure::at(Error::at(Span { line, ..Span::default() }, message), vec![source])
        })
    }

    /// The program that verdicts are about, with `--warp` applied.
    pub fn parse(&self, shared: &Shared) -> Result<Program, Failure> {
        let mut program = syntax::parse(&self.name, &self.read()?, &shared.syntax())?;
        program.warps = shared.warp.or(program.warps);
        Ok(program)
    }

    /// The program, and its optimised form if a timed machine will run that.
    pub fn parse_for(
        &self,
        shared: &Shared,
        gpu: Option<&Profile>,
    ) -> Result<(Program, Option<Program>), Failure> {
        if gpu.is_none() || shared.no_compiler {
            return Ok((self.parse(shared)?, None));
        }
        self.load(shared).map(|parsed| (parsed.program, parsed.optimised))
    }

    /// As [`Input::parse`], with what the timed machine and a card need.
    pub fn load(&self, shared: &Shared) -> Result<Parsed, Failure> {
        let mut parsed = syntax::load(&self.name, &self.read()?, &shared.syntax())?;
        for program in std::iter::once(&mut parsed.program).chain(&mut parsed.optimised) {
            program.warps = shared.warp.or(program.warps);
        }
        Ok(parsed)
    }

    /// As [`Input::load`], with the machine code that a kernel's cycles are counted on.
    pub fn assemble(&self, shared: &Shared) -> Result<Parsed, Failure> {
        let mut parsed = self.load(shared)?;
        parsed.assemble(&shared.syntax());
        Ok(parsed)
    }
}

impl From<ParseError> for Failure {
    fn from(ParseError { error, sources }: ParseError) -> Self {
        Failure::at(error, sources)
    }
}
