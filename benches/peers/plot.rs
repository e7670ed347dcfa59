//! CPU time against size, one panel for each family, on a logarithmic scale.

use itertools::Itertools;

const PANEL: (f64, f64) = (250.0, 190.0);
const COLUMNS: usize = 3;
const LINES: [(&str, &str); 2] = [("warpfence", "#1f6fb2"), ("GenMC", "#c8553d")];
const DECADES: [&str; 6] = ["1 ms", "10 ms", "0.1 s", "1 s", "10 s", "100 s"];

/// A family's name, and for each size the seconds of each checker that was run.
pub type Series = (&'static str, Vec<(usize, [Option<f64>; 2])>);

pub fn svg(families: &[Series]) -> String {
    let (width, height) =
        (PANEL.0 * COLUMNS as f64, PANEL.1 * families.len().div_ceil(COLUMNS) as f64 + 30.0);
    let key = |(i, (name, colour)): (usize, &(&str, &str))| {
        format!(
            r#"<text x="{}" y="20" fill="{colour}" font-weight="bold">{name}</text>"#,
            260 + 80 * i
        )
    };
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11">
<rect width="100%" height="100%" fill="white"/><text x="50" y="20">CPU time to a verdict, by threads:</text>
{}
{}
</svg>
"#,
        LINES.iter().enumerate().map(key).join(""),
        families.iter().enumerate().map(panel).join("\n")
    )
}

fn panel((index, (family, points)): (usize, &Series)) -> String {
    let (first, last) = (points[0].0 as f64, points[points.len() - 1].0 as f64);
    let x = |n: usize| 55.0 + 170.0 * (n as f64 - first) / (last - first).max(1.0);
    let y = |seconds: f64| 160.0 - 26.0 * (seconds.log10() + 3.0).max(0.0);
    let rule = |(decade, label): (i32, &str)| {
        let y = y(10f64.powi(decade));
        format!(
            r##"<path d="M50 {y:.0}H230" stroke="#ddd"/><text x="46" y="{:.0}" text-anchor="end">{label}</text>"##,
            y + 4.0
        )
    };
    let sizes = points
        .iter()
        .map(|&(n, _)| format!(r#"<text x="{:.0}" y="176" text-anchor="middle">{n}</text>"#, x(n)));
    let line = |(checker, (_, colour)): (usize, &(&str, &str))| {
        let corners = points
            .iter()
            .filter_map(|(n, seconds)| Some(format!("{:.1},{:.1}", x(*n), y(seconds[checker]?))))
            .join(" ");
        format!(r#"<polyline points="{corners}" fill="none" stroke="{colour}" stroke-width="2"/>"#)
    };
    format!(
        r#"<g transform="translate({},{})"><text x="50" y="20" font-weight="bold">{family}</text>{}</g>"#,
        PANEL.0 * (index % COLUMNS) as f64,
        30.0 + PANEL.1 * (index / COLUMNS) as f64,
        (-3..)
            .zip(DECADES)
            .map(rule)
            .chain(sizes)
            .chain(LINES.iter().enumerate().map(line))
            .join("")
    )
}
