//! Explanations and their pictures.

use warpfence::check::{self, ArrowKind, Explanation, NodeKind, Options};
use warpfence::report::explanation;

use crate::check::{FENCE, parse, passing};
use crate::command::{folder_of, run};

const STALE: &str = "exists (P1:r == 0)";

fn explain(text: &str) -> Vec<Explanation> {
    let (program, options) = (parse(text), Options::default());
    let report = check::check(&program, &options).unwrap();
    check::explain(&program, &program, &report, &options).unwrap()
}

fn boxes(explanation: &Explanation) -> Vec<&str> {
    explanation.diagram.nodes.iter().map(|node| node.text.as_str()).collect()
}

#[test]
fn an_allowed_outcome_shows_the_stale_read_and_the_absent_link() {
    let allowed = &explain(&passing(FENCE, "", STALE))[0];
    assert_eq!(allowed.title, "allowed: exists (P1:r == 0)");
    let expected = [
        "write data = 1",
        "fence (sc.gpu)",
        "write flag = 1 (volatile)",
        "read flag = 1 (volatile)",
        "no acquire",
        "read data = 0",
    ];
    assert_eq!(boxes(allowed), expected);
    let miss = allowed.diagram.arrows.iter().find(|it| it.kind == ArrowKind::Misses).unwrap();
    assert_eq!((miss.from, miss.to), (5, 0));
}

#[test]
fn a_forbidden_outcome_shows_the_chain_and_its_axiom() {
    let steps = explain(&passing(FENCE, FENCE, STALE))[0].steps.join("\n");
    let chain = ["line 3) comes before the fence", "synchronizes with", "misses", "ISA 8.10.6"];
    let places = chain.map(|part| steps.find(part).unwrap_or_else(|| panic!("{part}: {steps}")));
    assert!(places.is_sorted(), "{steps}");
}

#[test]
fn an_outcome_from_thin_air_shows_its_cycle() {
    let buffering = |first: &str, second: &str, condition: &str| {
        let text = format!(
            "CUDA t\n__device__ volatile int x, y;
            P0 @ block 0 {{ int a = x; {first} }}\nP1 @ block 1 {{ int b = y; {second} }}\n{condition}"
        );
        explain(&text).remove(0).steps.join("\n")
    };
    let copies = buffering("y = a;", "x = b;", "exists (P0:a == 42)");
    let branches = buffering("if (a == 5) y = 7;", "if (b) x = b - 2;", "forall (x == 0)");
    for (steps, read) in [(copies, "read of `y = 42`"), (branches, "read of `y = 7`")] {
        assert_eq!(steps.matches("through a dependency").count(), 2, "{steps}");
        assert!(steps.contains(read) && steps.contains("ISA 8.10.4"), "{steps}");
    }
    let fenced =
        buffering("__threadfence(); y = a;", "__threadfence(); x = b;", "exists (P0:a == 3)");
    assert!(fenced.contains("synchronizes with"), "{fenced}");
    assert!(buffering("y = a;", "x = b & 1;", "exists (P0:a == 2)").contains("no chain"));
}

#[test]
fn a_large_kernel_shows_the_flag_that_a_third_thread_raises() {
    let race = &explain(
        "CUDA t\n// litmus: launch k<<<2, 256>>>()
        __device__ int cell[512], count;
        __global__ void k() {
            int i = blockIdx.x * 256 + threadIdx.x;
            cell[i] = 1;
            __syncthreads();
            if (threadIdx.x == 7) { atomicAdd(&count, 1); while (atomicAdd(&count, 0) < 2) {} }
            __syncthreads();
            int other = cell[i ^ 256];
        }",
    )[0];
    assert!(["no release", "no acquire"].iter().all(|link| boxes(race).contains(link)), "{race:?}");
}

#[test]
fn a_hang_ends_with_the_thread_that_waits() {
    let hang = &explain(include_str!("../../docs/examples/lost-wakeup.litmus"))[0];
    let last = hang.diagram.nodes.last().unwrap();
    assert_eq!((last.kind, &last.text[..]), (NodeKind::Ending, "spins for ever on `ready = 0`"));
    assert!(hang.diagram.arrows.iter().any(|arrow| arrow.kind == ArrowKind::Overwritten));
}

#[test]
fn a_large_kernel_shows_only_the_threads_that_matter() {
    let race = &explain(
        "CUDA t\n// litmus: launch k<<<1, 1024>>>()
        __global__ void k() {
            __shared__ int s[1024];
            s[threadIdx.x] = 0;
            __syncthreads();
            s[threadIdx.x] = 0;
            int next = s[(threadIdx.x + 1) % 1024];
        }",
    )[0];
    assert_eq!(race.diagram.columns.len(), 2);
    assert!(boxes(race).len() <= 8 && boxes(race).contains(&"no barrier"), "{race:?}");
}

#[test]
fn the_users_text_stays_text_in_every_picture() {
    let text = passing("", "", STALE).replace("data = 1;", r#"data = /*</text><b>&"\*/ 1;"#);
    let explanations = explain(&text);
    for page in [explanation::svg(&explanations[0]), explanation::html("<b>", &explanations)] {
        assert!(page.contains("&lt;/text&gt;&lt;b&gt;&amp;") && !page.contains("<b>"), "{page}");
    }
    assert!(explanation::dot(&explanations[0]).contains(r#"&amp;\"\\*/"#));
}

#[test]
fn any_outcome_can_be_asked_about() {
    let folder = folder_of(&[("t.litmus", passing(FENCE, FENCE, STALE))]);
    let ask = |outcome| run(&folder, &["explain", "t.litmus", "--outcome", outcome]);
    assert!(ask("P1:r = 1").stdout.starts_with("allowed: exists (P1:r == 1)"));
    assert!(ask("P1:r == 0").stdout.starts_with("forbidden: exists (P1:r == 0)"));
    assert_eq!([ask("z = 0").status, ask("P1:r = 4294967296").status], [2, 2]);
}

#[test]
fn the_extension_chooses_the_format_and_the_input_is_never_overwritten() {
    let text = passing("", "", STALE);
    let folder = folder_of(&[("t.litmus", &text)]);
    let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
    for (name, start) in [("a.svg", "<svg"), ("a.dot", "digraph"), ("a.html", "<!doctype")] {
        assert_eq!(run(&folder, &["explain", "t.litmus", "-o", name]).status, 1);
        assert!(read(name).starts_with(start));
    }
    assert_eq!(run(&folder, &["explain", "t.litmus", "-o", "./t.litmus"]).status, 2);
    assert_eq!(read("t.litmus"), text);
}
