//! `warpfence report`.

use pulldown_cmark::{Event, Options, Parser, Tag};

use crate::command::{folder_of, run};

const STORE_BUFFERING: &str = "volatile int x, y;
P0 { x = 1; int r = y; }
P1 { y = 1; int r = x; }
exists (P0:r == 0 && P1:r == 0)";

/// Markup of both kinds, as a name or a description may really hold it.
const MARKUP: &str =
    "<script>a</script> <b>*b*</b> a|b [c](d) ![e](f) &amp; \\_g_ # ~~h~~ \"i\" `j";

fn test_with(header: &str) -> String {
    format!("CUDA {header}\n{STORE_BUFFERING}")
}

#[test]
fn the_page_of_the_catalogue_is_up_to_date() {
    let page = run("docs", &["report", "../litmus", "--observed", "h100-runs.jsonl"]);
    assert_eq!((page.status, page.stderr.as_str()), (0, ""));
    let saved = std::fs::read_to_string("docs/guarantees.md").unwrap();
    let stale = itertools::diff_with(saved.lines(), page.stdout.lines(), |a, b| a == b).is_some();
    assert!(!stale, "docs/guarantees.md is stale: litmus/README.md has the command that renews it");
}

fn page_of_markup(form: &str) -> String {
    let test = test_with(&format!(
        "{MARKUP}\n// `<i>|</i>` {MARKUP} Question: {MARKUP} Folklore: {MARKUP}"
    ));
    let readme = format!("# {MARKUP}\n\n1. {MARKUP}");
    let folder = folder_of(&[("t/a (1) & b.litmus", test), ("t/README.md", readme)]);
    let page = run(&folder, &["report", "t", "--format", form]);
    assert_eq!(page.status, 0, "{}", page.stderr);
    page.stdout
}

#[test]
fn names_and_descriptions_stay_text_in_html() {
    let page = page_of_markup("html");
    let escaped = warpfence::report::escape(MARKUP);
    assert!(escaped.starts_with("&lt;script&gt;a&lt;/script&gt;"));
    assert!(
        page.contains(&format!(
            ">{escaped}</a><br><code>&lt;i&gt;|&lt;/i&gt;</code> {escaped}</td>"
        ))
    );
    for markup in ["<script", "<b>", "<i>", "\"i\"", "src=", "href=\"http"] {
        assert!(!page.contains(markup), "{markup}");
    }
    assert!(page.contains("<svg"));
}

#[test]
fn names_and_descriptions_stay_text_in_markdown() {
    let page = page_of_markup("markdown");
    let mut text = String::new();
    for event in Parser::new_ext(&page, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Text(part) => text.push_str(&part),
            Event::InlineHtml(tag) => {
                assert!(["<br>", "<code>", "</code>"].contains(&&*tag), "{tag}")
            }
            Event::Start(Tag::Link { dest_url, .. }) => {
                assert_eq!(&*dest_url, "t/a%20%281%29%20%26%20b.litmus");
            }
            Event::Start(tag @ (Tag::Image { .. } | Tag::HtmlBlock | Tag::List(Some(_)))) => {
                panic!("{tag:?}")
            }
            _ => {}
        }
    }
    // The heading, the introduction, and a name and a description for each of three mentions,
    // with the question and the belief.
    assert_eq!(text.matches(MARKUP).count(), 10);
}

#[test]
fn a_row_has_the_verdict_the_machine_the_card_and_both_costs() {
    let runs = "{\"file\": \"old.litmus\", \"error\": \"\"}\r\n\r\n\
                {\"file\": \"./t/sb.litmus\", \"device\": \"H100\", \"runs\": 20000, \"witnesses\": 4, \
                \"failed_assertions\": 3, \"gave_up\": 9, \"forbidden\": 0}";
    let folder =
        folder_of(&[("t/sb.litmus", &*test_with("SB")), ("runs", runs), ("out/old.md", "")]);
    assert_eq!(run(&folder, &["report", "t", "--observed", "runs", "-o", "out/page.md"]).status, 0);
    let page = std::fs::read_to_string(folder.path().join("out/page.md")).unwrap();
    let cells: Vec<_> = page.lines().last().unwrap().split('|').map(str::trim).collect();
    let verdict = "**allowed** `(P0:r == 0 && P1:r == 0)`";
    let words =
        ["[SB](../t/sb.litmus)<br>", "`volatile`", "2 threads in 2 blocks", verdict, "reached"];
    assert_eq!((&cells[1..6], cells[6]), (&words[..], "**7 of 20,000**"));
    assert!(cells[7..9].iter().all(|cycles| cycles.replace(',', "").parse::<u32>().unwrap() > 100));
}

#[test]
fn the_machine_column_covers_failed_assertions_and_hangs() {
    for test in ["lock-free/queue-bug", "hopper/mbarrier-exit"] {
        let page = run("litmus", &["report", &format!("{test}.litmus")]).stdout;
        assert!(page.contains("| reached |"), "{page}");
    }
}

#[test]
fn failures_are_on_the_page_and_in_the_status() {
    let refuted = test_with("SB\n// Folklore: It is safe.\n// litmus: expect forbidden");
    let folder = folder_of(&[("failed.litmus", &*refuted), ("broken.litmus", "CUDA x\nP0 {")]);
    let failed = run(&folder, &["report", "failed.litmus", "--gpu", "none"]);
    assert_eq!(failed.status, 1);
    assert!(failed.stdout.contains("TEST FAILED") && !failed.stdout.contains("Wrong:"));
    assert!(!failed.stdout.contains("H100"));
    let both = run(&folder, &["report", "."]);
    assert_eq!(both.status, 2);
    assert!(
        both.stdout.contains("**Not checked:** `./broken.litmus`") && both.stdout.contains("[SB]")
    );
}

#[test]
fn no_file_is_overwritten_by_mistake() {
    let folder = folder_of(&[("sb.litmus", &*test_with("SB")), ("page.md", "kept")]);
    assert_eq!(run(&folder, &["report", ".", "-o", "sb.litmus"]).status, 2);
    assert_eq!(run(&folder, &["report", "absent", "-o", "page.md"]).status, 2);
    let bad_runs = run(&folder, &["report", ".", "--observed", "sb.litmus", "-o", "page.md"]);
    assert!(bad_runs.status == 2 && bad_runs.stderr.contains("sb.litmus:1"), "{}", bad_runs.stderr);
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!((read("sb.litmus"), read("page.md")), (test_with("SB"), "kept".into()));
}
