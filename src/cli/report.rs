//! `warpfence report`: a page of guarantees for a folder of tests.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use clap::ValueHint;
use itertools::Itertools;
use warpfence::check;
use warpfence::machine::{self, Profile};
use warpfence::program::{Error, SourceFile, Span};
use warpfence::report::guarantees::{CardRuns, Page, Row, Topic};

use super::{Console, Failure, Input, Paths, Shared, Status, batch};

/// For each test; `warpfence explain` has the rest.
const MOST_PICTURES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Form {
    #[value(alias = "md")]
    Markdown,
    /// One self-contained file, with sources and pictures
    Html,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Where to write the page [default: standard output]
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// The form of the page [default: html if OUT ends in .html, else markdown]
    #[arg(long, value_enum)]
    format: Option<Form>,
    /// Also show what a card did: the output of `warpfence run --format json`
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    observed: Option<PathBuf>,
    #[command(flatten)]
    shared: Shared,
}

/// What every test's row is made with.
struct Setting<'a> {
    shared: &'a Shared,
    form: Form,
    machine: Option<Profile>,
    cards: Vec<Profile>,
    observed: Observed,
    /// The folder that the page will be in.
    folder: PathBuf,
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    let inputs = args.paths.gather();
    let output = args.output.as_deref();
    let existing = output.and_then(|path| path.canonicalize().ok());
    let mut read = inputs.iter().map(|input| &input.path).chain(&args.observed);
    if let Some(path) = read.find(|path| existing.is_some() && path.canonicalize().ok() == existing)
    {
        return Err(Failure::new(format!("the page would overwrite {}", path.display())));
    }
    let ending = output.and_then(Path::extension).map(|ending| ending.to_ascii_lowercase());
    let html = ending.is_some_and(|ending| ending == "html" || ending == "htm");
    let machine = args.shared.profile()?;
    let built_in = ["a100", "h100"].into_iter().filter_map(Profile::built_in);
    let cards = machine.iter().flat_map(|chosen| {
        let own = Profile::built_in(&args.shared.gpu).is_none().then(|| chosen.clone());
        built_in.clone().chain(own)
    });
    let setting = Setting {
        shared: &args.shared,
        form: args.format.unwrap_or(if html { Form::Html } else { Form::Markdown }),
        cards: cards.collect(),
        machine,
        observed: args.observed.as_deref().map(Observed::read).transpose()?.unwrap_or_default(),
        folder: std::path::absolute(".")?
            .join(output.and_then(Path::parent).unwrap_or("".as_ref())),
    };
    let mut page = Page {
        model: args.shared.model,
        machine: setting.machine.as_ref().map(Profile::label),
        cards: setting.cards.iter().map(Profile::label).collect(),
        topics: Vec::new(),
        errors: Vec::new(),
    };
    let mut topics = HashMap::new();
    let work = |input: &Input, jobs| setting.row(input, jobs);
    let status = batch::each(&inputs, &args.shared, console, work, |console, input, result| {
        let (row, status) = match result {
            Ok(checked) => checked,
            Err(failure) => {
                page.errors.push((input.name.clone(), failure.error.message.clone()));
                return Ok(console.error(&failure));
            }
        };
        let folder = input.path.parent().unwrap_or(&input.path);
        let index = *topics.entry(folder.to_owned()).or_insert_with(|| {
            page.topics.push(topic(folder));
            page.topics.len() - 1
        });
        page.topics[index].rows.push(row);
        if status != Status::Passed {
            let message = format!("{} did not pass: `warpfence check` says why", input.name);
            console.error(&Failure::new(message));
        }
        Ok(status)
    })?;
    // A page that lacks tests for no stated reason must not replace a whole one.
    if args.shared.is_interrupted() || page.topics.is_empty() {
        console.error(&Failure::new("no page was written"));
        return Ok(status.max(Status::Incomplete));
    }
    console
        .save(output, &if setting.form == Form::Html { page.html() } else { page.markdown() })?;
    Ok(status)
}

impl Setting<'_> {
    fn row(&self, input: &Input, jobs: usize) -> Result<(Row, Status), Failure> {
        let parsed = input.assemble(self.shared)?;
        let (program, compiled) = (&parsed.program, parsed.compiled());
        let options = check::Options {
            all: true,
            grade: false,
            ..self.shared.check_options(self.machine.as_ref(), jobs)
        };
        let report = check::check_compiled(program, compiled, &options);
        let report = report.map_err(Failure::of(program))?;
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let link = pathdiff::diff_paths(real(&input.path), real(&self.folder));
        let link = link.as_ref().unwrap_or(&input.path).iter().map(|part| part.display()).join("/");
        let mut row = Row::new(link, program, &report);
        let timed = if options.compiler { compiled } else { program };
        let cycles = |card| machine::cycles(timed, card, &options.machine(program)).ok();
        row.cycles = self.cards.iter().map(|card| Some(cycles(card)?.median)).collect();
        row.card = self.observed.of(&input.path);
        if self.form == Form::Html {
            let all = check::explain(program, compiled, &report, &options);
            let all = all.map_err(Failure::of(program))?.into_iter();
            row.pictures =
                all.filter(|it| !it.diagram.nodes.is_empty()).take(MOST_PICTURES).collect();
        }
        Ok((row, report.verdict.into()))
    }
}

/// A folder takes its title and introduction from the start of its `README.md`.
fn topic(folder: &Path) -> Topic {
    let readme = Input::new(&folder.join("README.md")).read().unwrap_or_default();
    let mut lines = readme.trim_start_matches('\u{feff}').lines().map(str::trim);
    match lines.find(|line| !line.is_empty()).and_then(|line| line.strip_prefix("# ")) {
        Some(title) => {
            let paragraph = lines.skip_while(|line| line.is_empty());
            let introduction = paragraph.take_while(|line| !line.is_empty()).join(" ");
            Topic { title: title.into(), introduction, rows: Vec::new() }
        }
        None => {
            let title =
                folder.file_name().map_or("Tests".into(), |name| name.display().to_string());
            Topic { title, ..Topic::default() }
        }
    }
}

/// The results of `warpfence run`, by the name of each file.
#[derive(Default)]
struct Observed(HashMap<OsString, Vec<(PathBuf, CardRuns)>>);

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum ObservedLine {
    Ran {
        file: PathBuf,
        #[serde(flatten)]
        runs: CardRuns,
    },
    Refused {
        #[serde(rename = "error")]
        _error: serde::de::IgnoredAny,
    },
}

/// A path without its root, `.` and `..`, since the card may have run in another folder.
fn names(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

impl Observed {
    fn read(path: &Path) -> Result<Self, Failure> {
        let input = Input::new(path);
        let mut observed = Observed::default();
        let text = input.read()?;
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        for (line, text) in lines.filter(|(_, text)| !text.trim().is_empty()) {
            let parsed = serde_json::from_str(text).map_err(|_| {
                let message = "this is not a line of `warpfence run --format json`";
                let source = SourceFile { path: input.name.clone(), text: String::new() };
                Failure::at(Error::at(Span { line, ..Span::default() }, message), vec![source])
            })?;
            if let ObservedLine::Ran { file, runs } = parsed {
                let name = file.file_name().unwrap_or_default().to_owned();
                observed.0.entry(name).or_default().push((names(&file), runs));
            }
        }
        Ok(observed)
    }

    /// The runs of the one file whose path ends as this does.
    fn of(&self, path: &Path) -> Option<CardRuns> {
        let (alike, path) = (self.0.get(path.file_name()?)?, names(path));
        let matching = alike.iter().filter(|(ran, _)| ran.ends_with(&path) || path.ends_with(ran));
        let closest = matching.max_set_by_key(|(ran, _)| *ran == path);
        let one_file = closest.iter().map(|(ran, _)| ran).all_equal();
        closest.last().filter(|_| one_file).map(|(_, runs)| runs.clone())
    }
}
