//! `warpfence fix`: the cheapest correct version of a file.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use warpfence::repair::{self, Advice};
use warpfence::report::repair as render;

use super::{Console, Failure, Format, Input, Shared, Status};

#[derive(clap::Args)]
pub struct Args {
    /// A .litmus, .cu or .ptx file, or `-` for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,

    /// Replace the file with its best version, once that has been checked in full
    #[arg(long)]
    write: bool,

    /// Keep every fence, barrier, order and scope that the file has
    #[arg(long)]
    only_add: bool,

    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,

    #[command(flatten)]
    shared: Shared,
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    let input = Input::new(&args.file);
    match fix(&input, args, console) {
        Err(failure) if failure.status != Status::ClosedPipe => {
            Ok(console.file_error(&input.name, &failure, args.format == Format::Json)?)
        }
        other => other,
    }
}

fn fix(input: &Input, args: &Args, console: &mut Console) -> Result<Status, Failure> {
    if args.write && input.is_stdin() {
        return Err(Failure::new("--write needs a file, not standard input"));
    }
    let (shared, profile) = (&args.shared, args.shared.profile()?);
    let parsed = input.load(shared)?;
    let (program, options) =
        (&parsed.program, shared.check_options(profile.as_ref(), shared.jobs()));
    let find = if args.only_add { repair::strengthen } else { repair::fix };
    let repair = find(&parsed, &shared.syntax(), &options).map_err(Failure::of(program))?;
    let best = repair.choices.first().filter(|_| args.write && !shared.is_interrupted());
    if let Some(best) = best {
        replace(&input.path, &program.sources[0].text, &best.text)
            .map_err(|error| Failure::new(format!("cannot write {}: {error}", input.name)))?;
    }
    let shown =
        render::Fix { program, repair: &repair, options: &options, written: best.is_some() };
    match args.format {
        Format::Text => write!(console, "{}", shown.text(console.paint))?,
        Format::Json => writeln!(console, "{}", shown.json())?,
    }
    Ok(match repair.advice {
        Advice::Fix if best.is_some() => Status::Passed,
        Advice::Fix | Advice::NoFix | Advice::GaveUp => Status::Failed,
        Advice::Undecided => Status::Incomplete,
        _ if options.budget.spent().is_some() => Status::Incomplete,
        Advice::Weaken | Advice::Keep | Advice::Unstated => Status::Passed,
    })
}

/// Swaps the text in at one stroke. A link stays a link, and the file keeps its permissions.
fn replace(path: &Path, old: &str, new: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let permissions = path.metadata()?.permissions();
    if permissions.readonly() {
        return Err(io::Error::other("it is read-only"));
    }
    if std::fs::read(&path)? != old.as_bytes() {
        return Err(io::Error::other("it has changed since it was read"));
    }
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(new.as_bytes())?;
    file.as_file().set_permissions(permissions)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
