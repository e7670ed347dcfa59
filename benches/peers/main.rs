//! Times warpfence beside its peers on the same work, and writes the results into the docs.

mod families;
mod measure;
mod plot;
mod structures;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Parser;
use itertools::Itertools;

use measure::{Cost, measure, show_time};

/// Each family, the sizes that it is run at, and the largest of those that GenMC is given.
const FAMILIES: [(&str, &[usize], usize); 14] = [
    ("sb-ring", &[6, 10, 14, 18], 18),
    ("mp-chain", &[6, 10, 14, 18], 18),
    ("lb-ring", &[6, 10, 14, 18], 18),
    ("iriw", &[8, 12, 16, 20], 20),
    ("co", &[2, 4, 6, 8], 8),
    ("inc", &[16, 32, 64, 128], 128),
    ("ticket", &[16, 32, 64, 128], 128),
    ("caslock", &[16, 32, 64, 128], 128),
    ("ticket-distinct", &[4, 6, 8, 11], 8),
    ("caslock-distinct", &[4, 6, 8, 11], 8),
    ("treiber", &[4, 5, 6, 7, 8], 7),
    ("treiber-pop", &[4, 5, 6, 7], 7),
    ("queue", &[4, 8, 12, 14], 14),
    ("seqlock", &[2, 3, 4, 5, 8], 5),
];
const LISTED: [&str; 3] = ["sb-ring", "mp-chain", "lb-ring"];
const VERDICT: [&str; 3] = ["--verdict-only", "--gpu", "none"];
const LISTING: [&str; 4] = ["--gpu", "none", "--format", "json"];
const START: &str = "<!-- measured -->\n";
const END: &str = "<!-- end -->";

#[derive(Parser)]
struct Args {
    /// The GenMC program
    #[arg(long)]
    genmc: Option<PathBuf>,
    /// A built checkout of Dat3M, whose PTX suite is used as well
    #[arg(long)]
    dartagnan: Option<PathBuf>,
    /// Only these families
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Put the tables and the plot into the docs
    #[arg(long)]
    write: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn warpfence(paths: &[PathBuf], options: &[&str], jobs: &str, fine: &[i32]) -> Cost {
    measure(
        Command::new(env!("CARGO_BIN_EXE_warpfence"))
            .arg("check")
            .args(paths)
            .args(options)
            .args(["--jobs", jobs]),
        fine,
    )
}

fn row(name: &str, own: Cost, peer: Option<Cost>) -> String {
    let show = |cost: Cost| format!("{} | {:.0} MB", show_time(cost.seconds), cost.megabytes);
    let peer = peer.map_or("| |".into(), |peer| {
        format!("{} | {:.0}x", show(peer), peer.seconds / own.seconds)
    });
    let row = format!("| {name} | {} | {peer} |\n", show(own));
    eprint!("{row}");
    row
}

fn table(title: &str, peer: &str, rows: &str) -> String {
    format!(
        "### {title}\n\n| Work | warpfence | Memory | {peer} | Memory | Ratio |\n| --- | --: | --: | --: | --: | --: |\n{rows}\n"
    )
}

fn against_genmc(args: &Args, folder: &Path) -> (String, String) {
    let (mut verdicts, mut listings, mut series) = (String::new(), String::new(), Vec::new());
    for (family, sizes, largest) in FAMILIES
        .into_iter()
        .filter(|family| args.only.is_empty() || args.only.iter().any(|name| name == family.0))
    {
        let mut points = Vec::new();
        for &n in sizes {
            let twins = families::twins(family, n);
            let [litmus, c] =
                ["litmus", "c"].map(|extension| folder.join(format!("{family}-{n}.{extension}")));
            fs::write(&litmus, twins.litmus)
                .and_then(|()| fs::write(&c, twins.c))
                .expect("the twins can be saved");
            // RC11 forbids load buffering, so it would do less work there.
            let model = if family == "lb-ring" { "-imm" } else { "-rc11" };
            let genmc = args.genmc.as_ref().filter(|_| n <= largest);
            let peer = genmc.map(|genmc| {
                measure(Command::new(genmc).args([model, "-disable-estimation"]).arg(&c), &[0])
            });
            let litmus = [litmus];
            let own = warpfence(&litmus, &VERDICT, "1", &[0]);
            points.push((n, [Some(own.seconds), peer.map(|peer| peer.seconds)]));
            if n >= largest {
                verdicts += &row(&format!("{family} {n}"), own, peer);
            }
            if n == largest && LISTED.contains(&family) {
                listings +=
                    &row(&format!("{family} {n}"), warpfence(&litmus, &LISTING, "1", &[0]), peer);
            }
        }
        series.push((family, points));
    }
    (
        table("A verdict", "GenMC", &verdicts)
            + &table("Every outcome, as JSON", "GenMC", &listings),
        plot::svg(&series),
    )
}

fn against_dartagnan(home: &Path, folder: &Path) -> String {
    let list = fs::read_to_string(home.join("dartagnan/src/test/resources/PTXv7_5-expected.csv"))
        .expect("a checkout of Dat3M");
    let suite = folder.join("suite");
    fs::create_dir_all(&suite).expect("the suite can be gathered");
    let files =
        list.lines().filter_map(|line| line.rsplit_once(',')).map(|(file, _)| file).collect_vec();
    for (index, file) in files.iter().enumerate() {
        fs::copy(home.join(file), suite.join(format!("{index}.litmus")))
            .expect("the suite can be gathered");
    }
    let dartagnan = |method: &str| {
        let mut java = Command::new("java");
        java.env("DAT3M_HOME", home)
            .env("DAT3M_OUTPUT", folder)
            .env("LD_LIBRARY_PATH", home.join("dartagnan/target/libs"));
        java.arg("-jar")
            .arg(home.join("dartagnan/target/dartagnan.jar"))
            .arg(home.join("cat/ptx-v7.5.cat"))
            .arg(&suite);
        measure(
            java.args(["--target=ptx", "--property=program_spec", "--solver=yices2", method]),
            &[0],
        )
    };
    let peer = ["--method=eager", "--method=lazy"]
        .map(dartagnan)
        .into_iter()
        .min_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let run = |gpu: &str| {
        let own = warpfence(
            std::slice::from_ref(&suite),
            &["--model", "ptx-7.5", "--gpu", gpu],
            "1",
            &[0, 1],
        );
        row(&format!("{} tests, `--gpu {gpu}`", files.len()), own, peer)
    };
    table("Dartagnan's suite", "Dartagnan", &(run("none") + &run("h100")))
}

fn with_two_jobs(folder: &Path) -> String {
    let file = [folder.join("large.litmus")];
    fs::write(&file[0], families::twins("treiber-pop", 8).litmus).expect("the test can be saved");
    let [one, two] = ["1", "2"].map(|jobs| warpfence(&file, &VERDICT, jobs, &[0]).wall_seconds);
    format!(
        "A verdict on treiber-pop 8 takes {} of wall time with one job and {} with two: {:.2}x.\n",
        show_time(one),
        show_time(two),
        one / two
    )
}

fn main() {
    let args = Args::parse();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    fs::create_dir_all(&folder).expect("a folder to work in");
    let (tables, plot) = against_genmc(&args, &folder);
    let suite =
        args.dartagnan.as_ref().map_or(String::new(), |home| against_dartagnan(home, &folder));
    let results = tables + &suite + &with_two_jobs(&folder);
    println!("{results}");
    if args.write {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
        let page = fs::read_to_string(docs.join("benchmarks.md")).expect("the page of benchmarks");
        let (before, rest) = page.split_once(START).expect("a place for the results");
        let (_, after) = rest.split_once(END).expect("an end to the results");
        fs::write(docs.join("benchmarks.md"), format!("{before}{START}{results}{END}{after}"))
            .expect("the page can be saved");
        fs::write(docs.join("scaling.svg"), plot).expect("the plot can be saved");
    }
}
