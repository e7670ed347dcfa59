//! Finds nvcc and runs it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use itertools::Itertools;

use crate::program::{Error, SourceFile, Span};
use crate::syntax::{Options, limits};

const HOW_TO_GET_IT: &str = "a `.cu` file needs nvcc: install the CUDA toolkit \
    (https://developer.nvidia.com/cuda-downloads; no GPU is needed) and put nvcc on PATH, set \
    CUDA_PATH or give `--nvcc`. Without it, check a `.ptx` or a `.litmus` file";

/// A translation unit, ready to be compiled.
pub struct Compiler<'c> {
    nvcc: PathBuf,
    flags: &'c [String],
    folder: tempfile::TempDir,
    /// The user's file, by the name that `#line` gives it.
    path: &'c str,
}

fn find(options: &Options) -> Result<PathBuf, Error> {
    if let Some(given) = &options.nvcc {
        return Ok(given.clone());
    }
    let on_path = std::env::var_os("PATH").map(|paths| std::env::split_paths(&paths).collect_vec());
    let toolkit = std::env::var_os("CUDA_PATH").map(|root| Path::new(&root).join("bin"));
    let name = format!("nvcc{}", std::env::consts::EXE_SUFFIX);
    let mut candidates =
        on_path.into_iter().flatten().chain(toolkit).map(|folder| folder.join(&name));
    candidates.find(|nvcc| nvcc.is_file()).ok_or_else(|| Error::new(HOW_TO_GET_IT))
}

fn no_scratch(error: std::io::Error) -> Error {
    Error::new(format!("cannot use a temporary folder for nvcc: {error}"))
}

impl<'c> Compiler<'c> {
    const INPUT: &'static str = "warpfence-input.cu";

    pub fn new(source: &str, path: &'c str, options: &'c Options) -> Result<Self, Error> {
        let nvcc = find(options)?;
        let folder = tempfile::tempdir().map_err(no_scratch)?;
        std::fs::write(folder.path().join(Self::INPUT), source).map_err(no_scratch)?;
        Ok(Compiler { nvcc, flags: &options.nvcc_flags, folder, path })
    }

    /// Unoptimised PTX has each access of the source, and no other.
    pub fn compile(&self, optimise: bool, sources: &[SourceFile]) -> Result<String, Error> {
        let output = self.folder.path().join(if optimise { "fast.ptx" } else { "plain.ptx" });
        let mut command = Command::new(&self.nvcc);
        // Relocatable code may launch kernels, which is how the harness has its launches compiled.
        command.args(["-ptx", "-rdc=true", "-lineinfo", "-w"]);
        let targets = ["-arch", "--gpu-architecture", "-gencode", "--generate-code"];
        if !self.flags.iter().any(|flag| targets.iter().any(|target| flag.starts_with(target))) {
            command.arg("-arch=sm_90");
        }
        command.arg("-I").arg(Path::new(self.path).parent().unwrap_or(Path::new(".")));
        command.args(self.flags);
        if !optimise {
            command.args(["-Xcicc", "-O0"]);
        }
        command.arg("-o").arg(&output).arg(self.folder.path().join(Self::INPUT));
        run(&mut command)?.map_err(|said| self.complaint(&said, sources))?;
        if std::fs::metadata(&output).map_err(no_scratch)?.len() > limits::FILE_BYTES as u64 {
            return Err(limits::too_large("the PTX that nvcc made", limits::FILE_BYTES));
        }
        std::fs::read_to_string(output).map_err(no_scratch)
    }

    /// nvcc's first error, at its line if that is in the user's file or in `--launch`.
    fn complaint(&self, said: &str, sources: &[SourceFile]) -> Error {
        let said = said.replace(&*self.folder.path().to_string_lossy(), "");
        let first = said.lines().find(|line| line.contains("error")).unwrap_or_default();
        let paths =
            std::iter::once(self.path).chain(sources[1..].iter().map(|source| &*source.path));
        let located = paths.zip(0..).find_map(|(path, file)| {
            let rest = first.rsplit_once(path)?.1.strip_prefix(['(', ':'])?;
            let line = rest.split([')', ':']).next()?.parse().ok()?;
            let message = rest.split_once("error")?.1.trim_start_matches([':', ' ']);
            Some(Error::at(Span { file, line, ..Span::default() }, format!("nvcc: {message}")))
        });
        let lines = said.lines().filter(|line| !line.trim().is_empty());
        located
            .unwrap_or_else(|| Error::new(format!("nvcc failed:\n{}", lines.take(20).join("\n"))))
    }
}

/// A module, ready for nvcc to pass on to ptxas.
pub struct Assembler {
    nvcc: PathBuf,
    folder: tempfile::TempDir,
    architecture: &'static str,
}

impl Assembler {
    const INPUT: &'static str = "module.ptx";

    pub fn new(ptx: &str, options: &Options) -> Result<Self, Error> {
        let nvcc =
            find(options).map_err(|_| Error::new("nvcc is not on PATH or under CUDA_PATH"))?;
        let folder = tempfile::tempdir().map_err(no_scratch)?;
        std::fs::write(folder.path().join(Self::INPUT), ptx).map_err(no_scratch)?;
        let architecture = if ptx.contains("sm_90a") { "sm_90a" } else { "sm_90" };
        Ok(Assembler { nvcc, folder, architecture })
    }

    /// The cubin of one kernel.
    pub fn assemble(&self, kernel: &str) -> Result<Vec<u8>, Error> {
        let output = self.folder.path().join("kernel.cubin");
        let mut command = Command::new(&self.nvcc);
        command.args(["-cubin", "-lineinfo", "-w", "-arch", self.architecture, "-e", kernel, "-o"]);
        let ran = run(command.arg(&output).arg(self.folder.path().join(Self::INPUT)))?;
        if let Err(said) = ran {
            let first = said.lines().next().unwrap_or_default();
            let message = first.split_once(" : ").map_or(first, |parts| parts.1).trim();
            return Err(Error::new(format!("ptxas refuses the module: {message}")));
        }
        std::fs::read(output).map_err(no_scratch)
    }
}

/// Runs nvcc, and gives what it said if it fails.
fn run(command: &mut Command) -> Result<Result<(), String>, Error> {
    let ran = command.stdin(Stdio::null()).output().map_err(|error| {
        Error::new(format!(
            "cannot run {}: {error}; {HOW_TO_GET_IT}",
            command.get_program().display()
        ))
    })?;
    let said = String::from_utf8_lossy(&[ran.stderr, ran.stdout].concat()).into_owned();
    Ok(if ran.status.success() { Ok(()) } else { Err(said) })
}
