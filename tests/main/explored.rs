//! Shorthand for tests that search a program given as text.

use warpfence::program::{FindingKind, Program};
use warpfence::search::{Exploration, Options, explore};
use warpfence::syntax;

pub fn parse(text: &str) -> Program {
    let parsed = syntax::parse("test.litmus", text, &syntax::Options::default());
    parsed.unwrap_or_else(|failure| panic!("{:?} in\n{text}", failure.error))
}

pub fn has(result: &Exploration, kind: FindingKind) -> bool {
    result.findings.iter().any(|finding| finding.fault.kind() == kind)
}

/// A PTX test from threads written as `a; b // c; d`, each in the CTA that `ctas` gives it.
pub fn columns(start: &str, ctas: &[u32], threads: &str, condition: &str) -> Program {
    let column = |(index, (code, cta)): (usize, (&str, &u32))| {
        let cells = code.split(';').map(|cell| cell.trim().to_owned());
        std::iter::once(format!("P{index}@cta {cta},gpu 0")).chain(cells).collect::<Vec<_>>()
    };
    let columns: Vec<_> = threads.split("//").zip(ctas).enumerate().map(column).collect();
    let row = |row: usize| {
        columns
            .iter()
            .map(|column| column.get(row).map_or("", String::as_str))
            .collect::<Vec<_>>()
            .join(" | ")
    };
    let rows: Vec<_> = (0..columns.iter().map(Vec::len).max().unwrap()).map(row).collect();
    parse(&format!("PTX test\n{{ {start} }}\n{} ;\n{condition}\n", rows.join(" ;\n")))
}

pub fn kinds(result: &Exploration) -> Vec<&'static str> {
    FindingKind::ALL.into_iter().filter(|&kind| has(result, kind)).map(FindingKind::name).collect()
}

pub fn complete(program: &Program, options: Options) -> Exploration {
    let result = explore(program, &options).unwrap();
    assert!(result.is_complete(), "{:?}", result.cut);
    result
}

/// The result, once it is seen to be the same without any reduction.
pub fn reduced(program: &Program) -> Exploration {
    let plain = complete(program, Options { reductions: false, ..Options::default() });
    let verdict = complete(program, Options { outcomes: false, ..Options::default() });
    let listed = complete(program, Options::default());
    assert_eq!((&listed.outcomes, kinds(&listed)), (&plain.outcomes, kinds(&plain)));
    assert_eq!(
        (verdict.witness.is_some(), kinds(&verdict)),
        (plain.witness.is_some(), kinds(&plain))
    );
    listed
}
