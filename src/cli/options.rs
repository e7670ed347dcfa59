//! The options that every command shares.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use signal_hook::consts::SIGINT;
use signal_hook::flag;
use warpfence::machine::Profile;
use warpfence::model::Model;
use warpfence::program::{Budget, SourceFile, Warps};
use warpfence::{check, syntax};

use super::{Failure, Input};

/// Set by the first Ctrl-C. The second one ends the process.
static INTERRUPT: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let pressed = Arc::new(AtomicBool::new(false));
    // Where no handler can be set, Ctrl-C keeps its default of ending the process.
    let _ = flag::register_conditional_default(SIGINT, pressed.clone())
        .and_then(|_| flag::register(SIGINT, pressed.clone()));
    pressed
});

/// For commands that print text or JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    /// One object a line
    Json,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Shared {
    /// The memory model: the current ISA, a published model, or plain interleaving
    #[arg(long, default_value = "ptx", help_heading = "Model",
        value_parser = one_of(Model::ALL.map(|model| (model.name(), model))))]
    pub model: Model,

    /// How the lanes of a warp run [default: as the file says, or independent]
    #[arg(long, help_heading = "Model",
        value_parser = one_of([("independent", Warps::Independent), ("lockstep", Warps::Lockstep)]))]
    pub warp: Option<Warps>,

    /// The timed machine: h100, a100, none, or a profile file
    #[arg(long, default_value = "h100", value_name = "GPU", help_heading = "Timed machine")]
    pub gpu: String,

    /// Run the code as written, like `nvcc -G`: no load is hoisted or kept in a register
    #[arg(long, help_heading = "Timed machine")]
    pub no_compiler: bool,

    /// The seed of every random choice
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = "Timed machine")]
    pub seed: u64,

    /// The launch, as `k<<<GRID, BLOCK>>>(ARGS)`, in place of the file's own
    #[arg(long, help_heading = "Kernels")]
    pub launch: Vec<String>,

    /// The CUDA compiler [default: nvcc on PATH or under CUDA_PATH]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::ExecutablePath,
        help_heading = "Kernels")]
    pub nvcc: Option<PathBuf>,

    /// A folder of headers, for nvcc
    #[arg(short = 'I', value_name = "DIR", value_hint = ValueHint::DirPath,
        help_heading = "Kernels")]
    pub include: Vec<String>,

    /// A macro, for nvcc
    #[arg(short = 'D', value_name = "NAME[=VALUE]", help_heading = "Kernels")]
    pub define: Vec<String>,

    /// Any other argument for nvcc
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true, help_heading = "Kernels")]
    pub nvcc_flag: Vec<String>,

    /// Give up on a test after this long [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Resources")]
    pub timeout: Option<Duration>,

    /// Workers; the output is the same for any number [default: one for each core]
    #[arg(short, long, value_name = "N", help_heading = "Resources")]
    jobs: Option<NonZeroUsize>,
}

impl Shared {
    const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
    /// More workers than this only cost memory.
    const MOST_JOBS: usize = 1024;

    pub fn jobs(&self) -> usize {
        let jobs = self.jobs.or_else(|| std::thread::available_parallelism().ok());
        jobs.map_or(1, usize::from).min(Self::MOST_JOBS)
    }

    /// The time-out of one test, counted from now. Ctrl-C ends it too.
    pub fn budget(&self) -> Budget {
        self.endless_budget().within(self.timeout.unwrap_or(Self::DEFAULT_TIMEOUT))
    }

    /// A budget that only Ctrl-C ends.
    pub fn endless_budget(&self) -> Budget {
        Budget { deadline: None, interrupt: INTERRUPT.clone() }
    }

    pub fn is_interrupted(&self) -> bool {
        INTERRUPT.load(Ordering::Relaxed)
    }

    /// Stops all work, as Ctrl-C does.
    pub fn interrupt(&self) {
        INTERRUPT.store(true, Ordering::Relaxed);
    }

    /// The card that `--gpu` names; `None` for `none`.
    pub fn profile(&self) -> Result<Option<Profile>, Failure> {
        if self.gpu == "none" {
            return Ok(None);
        }
        if let Some(profile) = Profile::built_in(&self.gpu) {
            return Ok(Some(profile));
        }
        let file = Input::new(self.gpu.as_ref());
        if !file.path.exists() {
            let (given, known) = (&self.gpu, Profile::BUILT_IN.join(", "));
            let message = format!("`--gpu {given}` is no file, and is not one of {known} or none");
            return Err(Failure::new(message));
        }
        let text = file.read()?;
        let parsed = Profile::parse(&text).map(Some);
        parsed.map_err(|error| Failure::at(error, vec![SourceFile { path: file.name, text }]))
    }

    /// What the options say about one check. Its time-out starts now.
    pub fn check_options<'a>(&self, gpu: Option<&'a Profile>, jobs: usize) -> check::Options<'a> {
        check::Options {
            model: self.model,
            gpu,
            compiler: !self.no_compiler,
            seed: self.seed,
            budget: self.budget(),
            jobs,
            ..check::Options::default()
        }
    }

    pub fn syntax(&self) -> syntax::Options {
        let includes = self.include.iter().map(|folder| format!("-I{folder}"));
        let defines = self.define.iter().map(|name| format!("-D{name}"));
        syntax::Options {
            launch: (!self.launch.is_empty()).then(|| self.launch.join("; ")),
            nvcc: self.nvcc.clone(),
            nvcc_flags: includes.chain(defines).chain(self.nvcc_flag.iter().cloned()).collect(),
        }
    }
}

/// Parses one of some names, and offers them in help and completions.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.map(|(name, _)| name)).try_map(move |given| {
        choices.iter().find(|(name, _)| *name == given).map(|choice| choice.1).ok_or("unknown")
    })
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|&seconds: &f64| seconds > 0.0);
    let duration = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    seconds.map(duration).ok_or("expected a number of seconds above 0")
}
