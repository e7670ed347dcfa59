//! A page of guarantees for a folder of tests, as Markdown or as one self-contained HTML file.

mod document;
mod html;
mod markdown;
mod row;

use itertools::Itertools;

use self::document::{Block, Inline, Line, TableRow, Tone, prose};
pub use self::row::{CardRuns, Row};
use super::text::count;
use crate::check::Verdict;
use crate::model::Model;

/// The tests of one folder.
#[derive(Clone, Debug, Default)]
pub struct Topic {
    pub title: String,
    pub introduction: String,
    pub rows: Vec<Row>,
}

/// Every text in it is shown as text; only backticks mark code.
#[derive(Clone, Debug)]
pub struct Page {
    pub model: Model,
    /// The card whose timed machine looked for the weak outcomes.
    pub machine: Option<String>,
    /// The card behind each of `Row::cycles`.
    pub cards: Vec<String>,
    pub topics: Vec<Topic>,
    /// Each file that could not be checked, and why.
    pub errors: Vec<(String, String)>,
}

const TITLE: &str = "Guarantees";

impl Page {
    pub fn markdown(&self) -> String {
        markdown::render(&self.blocks())
    }

    pub fn html(&self) -> String {
        html::render(&self.blocks())
    }

    fn rows(&self) -> impl Iterator<Item = &Row> {
        self.topics.iter().flat_map(|topic| &topic.rows)
    }

    /// The real cards that ran any test.
    fn real_cards(&self) -> Option<String> {
        let mut names = self.rows().filter_map(|row| Some(&row.card.as_ref()?.device)).unique();
        Some(names.join(", ")).filter(|names| !names.is_empty())
    }

    fn blocks(&self) -> Vec<Block<'_>> {
        let real_cards = self.real_cards();
        let mut blocks = vec![Block::Title(TITLE), Block::Paragraph(self.summary())];
        let errors = self.errors.iter().map(|(file, message)| {
            let mark = Inline::Strong("Not checked:".into(), Tone::Bad);
            vec![mark, " ".into(), Inline::Code(file.clone()), format!(" {message}").into()]
        });
        blocks.push(Block::List(errors.collect()));
        blocks.push(Block::List(self.legend(real_cards.as_deref())));
        if self.topics.len() > 1 {
            blocks.push(Block::Contents);
        }
        let mut columns = ["Test", "Construct", "Placement", "Verdict"].map(String::from).to_vec();
        columns.extend(self.machine.as_ref().map(|_| "Machine".into()));
        columns.extend(real_cards.as_ref().map(|_| "Card".into()));
        let words = columns.len();
        columns.extend(self.cards.iter().map(|card| format!("Cycles, {card}")));
        for topic in &self.topics {
            blocks.push(Block::Heading(&topic.title));
            blocks.push(Block::Paragraph(prose(&topic.introduction)));
            let questions = topic.rows.iter().flat_map(|row| self.answers(row));
            blocks.push(Block::List(
                questions.chain(topic.rows.iter().filter_map(folklore)).collect(),
            ));
            let rows = topic.rows.iter().map(|row| {
                let mut cells = row.cells();
                cells.extend(self.machine.as_ref().map(|_| vec![row.machine.into()]));
                cells.extend(real_cards.as_ref().map(|_| row.card_cell()));
                let figure = |cycles: &Option<u64>| cycles.map_or(row::NOTHING.into(), grouped);
                cells.extend(row.cycles.iter().map(|cycles| vec![figure(cycles).into()]));
                TableRow { test: row, cells }
            });
            blocks.push(Block::Table { columns: columns.clone(), words, rows: rows.collect() });
        }
        blocks.retain(|block| !block.is_empty());
        blocks
    }

    fn summary(&self) -> Line {
        let count = |verdict| self.rows().filter(|row| row.verdict == verdict).count();
        prose(&format!(
            "What synchronisation does and does not guarantee under the memory model `{}`. \
             `warpfence report` wrote this page from its tests: {} passed, {} failed and {} could \
             not be searched to the end. A test passes when it meets its `expect` line or, \
             without one, has no finding.",
            self.model.name(),
            count(Verdict::Passed),
            count(Verdict::Failed),
            count(Verdict::Incomplete),
        ))
    }

    fn legend(&self, real_cards: Option<&str>) -> Vec<Line> {
        let entry = |term: &str, text: &str| {
            [vec![Inline::Strong(format!("{term}:"), Tone::Plain), " ".into()], prose(text)]
                .concat()
        };
        let mut legend = vec![
            entry(
                "Construct",
                "the test's synchronisation, as PTX. `__threadfence_block()`, `__threadfence()` \
                 and `__threadfence_system()` are `fence.sc` at the scopes `cta`, `gpu` and `sys`.",
            ),
            entry(
                "Verdict",
                "what the model says of the test's condition, and its findings. Only this is a \
                 guarantee, and only for the test's own threads and placement.",
            ),
        ];
        if self.rows().any(|row| row.verdict == Verdict::Passed && !row.folklore.is_empty()) {
            legend.push(entry("Wrong", "marks a common belief, in quotes, that a test refutes."));
        }
        legend.extend(self.machine.iter().map(|card| {
            let text = format!(
                "whether the timed model of the {card} reaches the weak outcome, failed assertion \
                 or hang that the verdict allows; n/a where it lacks something that the test uses, \
                 and unknown where it did not finish looking. What is allowed but not reached may still happen on another card."
            );
            entry("Machine", &text)
        }));
        legend.extend(real_cards.map(|cards| {
            entry(
                "Card",
                &format!("how often a real {cards} showed that outcome, of all its runs."),
            )
        }));
        if !self.cards.is_empty() {
            let text = "the timed model's median, for the slowest thread from entry to exit.";
            legend.push(entry("Cycles", text));
        }
        legend
    }

    fn answers<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = Line> {
        row.questions.iter().map(move |question| {
            let mut line = vec![Inline::Emphasis(prose(question)), " ".into()];
            if row.verdict != Verdict::Passed {
                line.extend([Inline::Strong("Not confirmed:".into(), Tone::Bad), " ".into()]);
            }
            let figures = self.cards.iter().zip(&row.cycles).filter(|_| row.clean);
            let mut figures = figures.filter_map(|(card, cycles)| {
                Some(format!("; {card}: {}", count((*cycles)? as usize, "cycle")))
            });
            line.extend(row.citation(&figures.join("")));
            line
        })
    }
}

/// A belief is called wrong only on the strength of a test that has passed.
fn folklore(row: &Row) -> Option<Line> {
    let mark = if row.verdict == Verdict::Passed { "Wrong:" } else { "Not refuted:" };
    let beliefs = row.folklore.iter().map(|belief| format!(" “{belief}”")).join("");
    let mark = vec![Inline::Strong(mark.into(), Tone::Bad)];
    (!beliefs.is_empty()).then(|| [mark, prose(&(beliefs + " ")), row.citation("")].concat())
}

/// `1,234,567`.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
