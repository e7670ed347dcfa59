//! `warpfence fuzz`: generated tests against warpfence itself.

use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::ValueHint;
use itertools::Itertools;
use serde_json::json;
use warpfence::model::Model;
use warpfence::strategy::{Campaign, Feature, Property, Shape};

use super::input::Shard;
use super::options::one_of;
use super::{Console, Failure, Format, Input, Shared, Status};

const DEFAULT_TESTS: u64 = 2_000;
/// How many tests `--differ` lists.
const LISTED: usize = 10;
/// Past this size, listing every outcome of a test takes too long to be of use.
const LARGEST: usize = 32;
const GENERATED: &str = "Generated tests";

#[derive(clap::Args)]
pub struct Args {
    /// A test whose orders, scopes, fences and placement are to be varied
    #[arg(value_hint = ValueHint::FilePath,
        conflicts_with_all = ["property", "write", "differ", "threads", "accesses", "without", "target"])]
    file: Option<PathBuf>,

    /// How many tests or variations [default: 2000 tests, or until --timeout; 200 variations]
    #[arg(short = 'n', long, value_name = "N")]
    pub count: Option<u64>,

    /// The folder for failing tests, and for the smallest change that breaks FILE
    #[arg(long, default_value = "warpfence-fuzz", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub save: PathBuf,

    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,

    /// Check only these properties
    #[arg(long, value_delimiter = ',', help_heading = GENERATED,
        value_parser = one_of(Property::ALL.map(|property| (property.name(), property))))]
    property: Vec<Property>,

    /// Write the tests to this folder, each with its verdict under --model, and check no property
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, help_heading = GENERATED,
        conflicts_with_all = ["property", "differ"])]
    write: Option<PathBuf>,

    /// List the smallest tests on which --model differs from this one, and check no property
    #[arg(long, value_name = "MODEL", help_heading = GENERATED, conflicts_with = "property",
        value_parser = one_of(Model::ALL.map(|model| (model.name(), model))))]
    differ: Option<Model>,

    /// Threads in a test, as N or MIN-MAX [default: 2-4]
    #[arg(long, value_name = "RANGE", value_parser = range, help_heading = GENERATED)]
    threads: Option<RangeInclusive<usize>>,

    /// Memory accesses in a test, as N or MIN-MAX [default: 3-7]
    #[arg(long, value_name = "RANGE", value_parser = range, help_heading = GENERATED)]
    accesses: Option<RangeInclusive<usize>>,

    /// Leave these out of the tests
    #[arg(long, value_delimiter = ',', value_name = "FEATURE", help_heading = GENERATED,
        value_parser = one_of(Feature::ALL.map(|feature| (feature.name(), feature))))]
    without: Vec<Feature>,

    /// Keep to what Dartagnan reads, or to what `warpfence run` can put on a GPU
    #[arg(long = "for", value_enum, value_name = "TOOL", help_heading = GENERATED)]
    target: Option<Target>,

    /// Take only every Nth test or variation, beginning with the Ith (from 1)
    #[arg(long, value_name = "I/N", help_heading = "Resources")]
    shard: Option<Shard>,

    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    Dartagnan,
    Device,
}

fn range(text: &str) -> Result<RangeInclusive<usize>, String> {
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    match (least.parse(), most.parse()) {
        (Ok(least), Ok(most)) if 1 <= least && least <= most && most <= LARGEST => Ok(least..=most),
        _ => Err(format!("expected N or MIN-MAX, from 1 to {LARGEST}")),
    }
}

impl Args {
    /// The numbers of this shard's tests or variations, below `count`.
    pub fn numbers(&self, count: u64) -> std::iter::StepBy<std::ops::Range<u64>> {
        let shard = self.shard.unwrap_or(Shard { index: 0, count: 1 });
        (shard.index as u64..count).step_by(shard.count)
    }

    fn campaign(&self) -> Result<Campaign, Failure> {
        let usual = Shape::default().without(&self.without);
        let shape = Shape {
            threads: self.threads.clone().unwrap_or(usual.threads.clone()),
            accesses: self.accesses.clone().unwrap_or(usual.accesses.clone()),
            ..usual
        };
        let shape = match self.target {
            Some(Target::Dartagnan) => shape.for_dartagnan(),
            Some(Target::Device) => shape.for_device(),
            None => shape,
        };
        let (shared, endless) = (&self.shared, self.shared.endless_budget());
        let count =
            self.count.unwrap_or(if self.runs_until_timeout() { u64::MAX } else { DEFAULT_TESTS });
        let budget = shared.timeout.map_or(endless.clone(), |limit| endless.within(limit));
        Ok(Campaign {
            shape,
            seed: shared.seed,
            numbers: self.numbers(count),
            budget,
            gpu: shared.profile()?,
        })
    }

    fn runs_until_timeout(&self) -> bool {
        self.count.is_none() && self.shared.timeout.is_some() && self.write.is_none()
    }
}

/// Writes a file into a folder, which is made if need be.
pub fn save(
    console: &mut Console,
    folder: &Path,
    name: &str,
    text: &str,
) -> Result<PathBuf, Failure> {
    let refuse = |error| Failure::new(format!("cannot make {}: {error}", folder.display()));
    std::fs::create_dir_all(folder).map_err(refuse)?;
    let path = folder.join(name);
    console.save(Some(&path), text).map(|()| path)
}

pub fn run(args: &Args, console: &mut Console) -> Result<Status, Failure> {
    if let Some(file) = &args.file {
        return super::vary::run(&Input::new(file), args, console);
    }
    let workers = rayon::ThreadPoolBuilder::new().num_threads(args.shared.jobs()).build();
    let workers =
        workers.map_err(|error| Failure::new(format!("cannot start a worker: {error}")))?;
    let campaign = args.campaign()?;
    let mut run = Run { args, campaign: &campaign, console, started: Instant::now(), done: 0 };
    let status = workers.install(|| match (&args.write, args.differ) {
        (Some(folder), _) => run.write(folder),
        (_, Some(other)) => run.differ([args.shared.model, other]),
        _ => run.check(),
    })?;
    let cut = args.shared.is_interrupted() || !args.runs_until_timeout() && run.done < run.total();
    Ok(if cut { status.max(Status::Incomplete) } else { status })
}

struct Run<'a> {
    args: &'a Args,
    campaign: &'a Campaign,
    console: &'a mut Console,
    started: Instant,
    done: u64,
}

impl Run<'_> {
    fn total(&self) -> u64 {
        self.campaign.numbers.size_hint().0 as u64
    }

    fn advance(&mut self) {
        self.done += 1;
        if self.done.is_multiple_of(64) {
            let (done, total, unit) =
                match self.args.shared.timeout.filter(|_| self.args.runs_until_timeout()) {
                    Some(limit) => (
                        self.started.elapsed().as_secs(),
                        limit.as_secs(),
                        format!("seconds, {} tests", self.done),
                    ),
                    None => (self.done, self.total(), "tests".into()),
                };
            // A terminal that has gone will show at the next line of output.
            let _ = self.console.progress(done, total, &unit);
        }
    }

    fn check(&mut self) -> Result<Status, Failure> {
        let Run { args, campaign, .. } = *self;
        let properties = if args.property.is_empty() { &Property::ALL[..] } else { &args.property };
        let tally = campaign.check(properties, || self.advance());
        let mut failures = Vec::new();
        for (test, failure) in &tally.failures {
            let comment = failure.to_string().lines().map(|line| format!("\n// {line}")).join("");
            let text = test.to_string().replacen('\n', &format!("{comment}\n"), 1);
            let path = save(self.console, &args.save, &format!("{}.litmus", test.name), &text)?;
            if args.format == Format::Text {
                writeln!(
                    self.console,
                    "FAILED {failure}\n\n{test}\nsaved as {}\n",
                    path.display()
                )?;
            }
            failures.push(json!({"property": failure.property.name(), "message": failure.detail, "file": path.display().to_string()}));
        }
        let held = tally.held.iter().map(|(property, &count)| (property.name(), count));
        if args.format == Format::Json {
            let held: std::collections::BTreeMap<_, _> = held.collect();
            let summary = json!({"seed": campaign.seed, "tests": tally.tests, "held": held, "failures": failures});
            writeln!(self.console, "{summary}")?;
        } else {
            let verdict = if failures.is_empty() {
                "no failure".into()
            } else {
                format!("{} FAILED", failures.len())
            };
            writeln!(self.console, "{} tests from seed {}: {verdict}", tally.tests, campaign.seed)?;
            for (name, count) in held {
                writeln!(self.console, "  {name:14} held on {count}")?;
            }
        }
        Ok(if failures.is_empty() { Status::Passed } else { Status::Failed })
    }

    fn write(&mut self, folder: &Path) -> Result<Status, Failure> {
        for (name, text) in self.campaign.files(self.args.shared.model) {
            save(self.console, folder, &name, &text)?;
            self.advance();
        }
        let (tests, folder) = (self.done, folder.display().to_string());
        match self.args.format {
            Format::Json => {
                writeln!(self.console, "{}", json!({"tests": tests, "folder": folder}))?
            }
            Format::Text => writeln!(self.console, "wrote {tests} tests to {folder}")?,
        }
        Ok(Status::Passed)
    }

    fn differ(&mut self, models: [Model; 2]) -> Result<Status, Failure> {
        let campaign = self.campaign;
        let differences = campaign.differences(models, || self.advance());
        for found in differences.iter().take(LISTED) {
            let (model, extra, test) = (found.wider.name(), &found.extra, found.test.to_string());
            match self.args.format {
                Format::Json => writeln!(
                    self.console,
                    "{}",
                    json!({"model": model, "has": extra, "litmus": test})
                )?,
                Format::Text => writeln!(self.console, "Only {model} has {extra}:\n\n{test}")?,
            }
        }
        if self.args.format == Format::Text {
            let ([a, b], kinds) = (models.map(Model::name), differences.len());
            writeln!(
                self.console,
                "{} tests: {a} and {b} differ on {kinds} kinds of shrunk test",
                self.done
            )?;
        }
        Ok(Status::Passed)
    }
}
