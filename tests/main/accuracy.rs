//! Predicted against measured cycles for whole kernels, and the table and the plot in the docs.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use rayon::prelude::*;
use warpfence::machine::{self, Options, Profile};
use warpfence::syntax;

use crate::docs::assert_current;

struct Score {
    kernel: String,
    measured: f64,
    predicted: f64,
}

impl Score {
    fn row(&self) -> String {
        let Score { kernel, measured, predicted } = self;
        format!("| `{kernel}` | {measured} | {predicted} | {:+.1}% |\n", self.error())
    }

    fn error(&self) -> f64 {
        100.0 * (self.predicted / self.measured - 1.0)
    }
}

fn predicted(path: &str) -> f64 {
    let text = fs::read_to_string(path).unwrap();
    let mut parsed = syntax::load(path, &text, &syntax::Options::default()).unwrap();
    parsed.assemble(&syntax::Options::default());
    assert!(matches!(parsed.compiled().machine_code, Some(Ok(_))), "{path}");
    let cycles = machine::cycles(parsed.compiled(), &Profile::h100(), &Options::default());
    cycles.unwrap_or_else(|failure| panic!("{path}: {failure:?}")).median as f64
}

/// Every `step`th kernel of a folder, against its measurements.
fn scores(folder: &str, step: usize) -> Vec<Score> {
    let table = fs::read_to_string(format!("{folder}/h100-cycles.csv")).unwrap();
    let score = |row: &str| {
        let cells: Vec<&str> = row.split(',').collect();
        let predicted = predicted(&format!("{folder}/{}.cu", cells[0]));
        Score { kernel: cells[0].into(), measured: cells[1].parse().unwrap(), predicted }
    };
    let mut scores: Vec<Score> =
        table.lines().skip(1).step_by(step).par_bridge().map(score).collect();
    scores.sort_by(|a, b| a.measured.total_cmp(&b.measured).then(a.kernel.cmp(&b.kernel)));
    scores
}

fn mean_and_worst(scores: &[Score]) -> [f64; 2] {
    let errors = || scores.iter().map(|score| score.error().abs());
    [errors().sum::<f64>() / scores.len() as f64, errors().fold(0.0, f64::max)]
}

/// Holds the page to having these rows, the rule among them, under a table's heading.
fn assert_rows(path: &str, heading: &str, rows: &str) {
    let page = fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(heading).unwrap();
    let after = rest.find("\n\n").map_or("", |end| &rest[end + 1..]);
    assert_current(Path::new(path), &format!("{before}{heading}{rows}{after}"));
}

/// For the table whose first column has this title.
fn assert_table(path: &str, title: &str, scores: &[Score]) {
    let [mean, worst] = mean_and_worst(scores);
    let mut rows = String::from("| --- | ---: | ---: | ---: |\n");
    rows.extend(scores.iter().map(Score::row));
    rows += &format!("| **Mean** | | | **{mean:.1}%** |\n| **Worst** | | | **{worst:.1}%** |\n");
    assert_rows(path, &format!("| {title} | Measured | Predicted | Error |\n"), &rows);
}

/// The scores that a page shows.
fn scores_in(path: &str) -> Vec<Score> {
    let score = |row: &str| {
        let mut cells = row.strip_prefix("| `")?.split(['`', '|']).map(str::trim);
        let kernel = cells.next()?.into();
        let mut figures = cells.filter_map(|cell| cell.parse().ok());
        Some(Score { kernel, measured: figures.next()?, predicted: figures.next()? })
    };
    fs::read_to_string(path).unwrap().lines().filter_map(score).collect()
}

/// Both axes are logarithmic, from 100 to 100,000 cycles.
fn plot(composites: &[Score], development: &[Score]) -> String {
    let x = |cycles: f64| 70.0 + 130.0 * (cycles.log10() - 2.0);
    let y = |cycles: f64| 480.0 - x(cycles);
    let mut svg = String::from(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 500 460" width="500" font-family="sans-serif" font-size="12">
<rect width="500" height="460" fill="white"/>
<text x="265" y="450" text-anchor="middle">measured on an H100, cycles</text>
<text transform="translate(16 215) rotate(-90)" text-anchor="middle">predicted, cycles</text>
"##,
    );
    let corners =
        [(100.0, 100.0), (125.0, 100.0), (1e5, 8e4), (1e5, 1e5), (1e5 / 1.2, 1e5), (100.0, 120.0)];
    let band = corners.map(|(a, b)| format!("{:.1},{:.1}", x(a), y(b))).join(" ");
    writeln!(svg, r##"<polygon points="{band}" fill="#dbe9f6"/>"##).unwrap();
    for (cycles, label) in [(1e2, "100"), (1e3, "1,000"), (1e4, "10,000"), (1e5, "100,000")] {
        let (x, y) = (x(cycles), y(cycles));
        writeln!(
            svg,
            r##"<path d="M{x} 20V410M70 {y}H460" stroke="#ccc"/><text x="{x}" y="428" text-anchor="middle">{label}</text><text x="65" y="{y}" dy="4" text-anchor="end">{label}</text>"##
        )
        .unwrap();
    }
    svg += r##"<path d="M70 410L460 20" stroke="#777"/><text x="80" y="40">shaded: within 20%</text><text x="80" y="56">dark: composites</text><text x="80" y="72">grey: development kernels</text>"##;
    for (scores, radius, fill) in [(development, 2.0, "#999"), (composites, 3.5, "#1b5e9e")] {
        for Score { kernel, measured, predicted } in scores {
            let (x, y) = (x(*measured), y(*predicted));
            write!(
                svg,
                "\n<circle cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius}\" fill=\"{fill}\"><title>{kernel}</title></circle>"
            )
            .unwrap();
        }
    }
    svg + "\n</svg>\n"
}

#[test]
#[ignore = "needs nvcc"]
fn the_docs_show_how_near_the_machine_is_to_the_card() {
    let composites = scores("tests/hardware", 1);
    assert_table("docs/machine.md", "Composite", &composites);
    let [mean, worst] = mean_and_worst(&composites);
    assert!(composites.len() == 6 && mean <= 7.0 && worst <= 20.0, "{mean} {worst}");

    // Compiling them all takes minutes, so that is done only once a sample has changed.
    let (path, folder) = ("docs/h100-kernels.md", "tests/hardware/development");
    let page = fs::read_to_string(path).unwrap();
    if !scores(folder, 10).iter().all(|score| page.contains(&score.row())) {
        assert_table(path, "Kernel", &scores(folder, 1));
    }
    let development = scores_in(path);
    // The worst is a kernel that the timing prologue slows down on the card.
    let [mean, worst] = mean_and_worst(&development);
    assert!(mean <= 7.0 && worst <= 33.0, "{mean} {worst}");
    assert_current(Path::new("docs/accuracy.svg"), &plot(&composites, &development));

    // If one of these changes, the rules are no longer those that the kernels were written after.
    let row = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let kernel = path.file_stem().unwrap().to_str().unwrap();
        format!("| `{kernel}` | {} |\n", predicted(path.to_str().unwrap()))
    };
    let mut rows: Vec<String> =
        fs::read_dir("tests/hardware/blind").unwrap().par_bridge().map(row).collect();
    assert!(rows.len() >= 12);
    rows.sort();
    let rows = format!("| --- | ---: |\n{}", rows.concat());
    assert_rows("docs/machine.md", "| Blind kernel | Predicted |\n", &rows);
}
