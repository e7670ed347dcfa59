//! `warpfence fuzz FILE`: which changes to one test keep it correct.

use std::io::Write;

use warpfence::report::repair as render;
use warpfence::search;
use warpfence::strategy::{Standing, Survey};

use super::fuzz::{Args, save};

use super::{Console, Failure, Format, Input, Status};

const DEFAULT_VARIATIONS: u64 = 200;

pub fn run(input: &Input, args: &Args, console: &mut Console) -> Result<Status, Failure> {
    let shared = &args.shared;
    let program = input.parse(shared)?;
    let options = search::Options {
        model: shared.model,
        budget: shared.budget(),
        jobs: shared.jobs(),
        ..Default::default()
    };
    let count = args.count.unwrap_or(DEFAULT_VARIATIONS);
    // A terminal that has gone will show at the next line of output.
    let numbers =
        args.numbers(count).inspect(|&done| _ = console.progress(done, count, "variations"));
    let survey =
        Survey::new(&program, &options, shared.seed, numbers).map_err(Failure::of(&program))?;
    let mut saved = None;
    if let Some(smallest) = survey.smallest_break(&shared.syntax(), &options) {
        let extension = input.path.extension().unwrap_or("litmus".as_ref()).display();
        let stem = input
            .path
            .file_stem()
            .filter(|_| !input.is_stdin())
            .unwrap_or("input".as_ref())
            .display();
        let path =
            save(console, &args.save, &format!("{stem}-broken.{extension}"), &smallest.text())?;
        saved = Some((smallest, path.display().to_string()));
    }
    let saved = saved.as_ref().map(|(variation, path)| (*variation, path.as_str()));
    match args.format {
        Format::Text => write!(console, "{}", render::survey(&input.name, &survey, saved))?,
        Format::Json => writeln!(console, "{}", render::survey_json(&input.name, &survey, saved))?,
    }
    Ok(match survey.original {
        Standing::Broken(_) => Status::Failed,
        _ if survey.complete => Status::Passed,
        _ => Status::Incomplete,
    })
}
