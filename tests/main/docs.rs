//! Runs the `console` blocks of the documentation. `UPDATE_DOCS=1 cargo test docs` rewrites their
//! output, and the files that they write under `docs/`.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use walkdir::WalkDir;

const PAGES: [&str; 8] = [
    "docs/fix.md",
    "docs/fuzzing.md",
    "docs/formats.md",
    "docs/kernels.md",
    "README.md",
    "docs/machine.md",
    "docs/tutorial.md",
    "docs/commands.md",
];
const OPENING: &str = "```console\n";

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The files under a folder of `base`, relative to `base`.
fn files(base: &Path, folder: &str) -> Vec<std::path::PathBuf> {
    let entries = WalkDir::new(base.join(folder)).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|entry| entry.path().strip_prefix(base).unwrap().into()).collect()
}

/// The block with each command's real output, and the folder that the commands ran in.
fn transcript(block: &str) -> (String, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let used = ["docs/examples", "litmus"].into_iter().filter(|name| block.contains(name));
    for file in used.flat_map(|name| files(root(), name)) {
        fs::create_dir_all(folder.path().join(&file).parent().unwrap()).unwrap();
        fs::copy(root().join(&file), folder.path().join(&file)).unwrap();
    }
    fs::create_dir_all(folder.path().join("docs")).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_warpfence")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), env::var("PATH").unwrap());
    let mut text = String::new();
    for command in block.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec 2>&1; {command}")]).current_dir(&folder);
        let output = shell.env("PATH", &path).env("NO_COLOR", "1").output().unwrap();
        text += &format!("$ {command}\n{}", String::from_utf8(output.stdout).unwrap());
    }
    (text, folder)
}

pub fn assert_current(file: &Path, fresh: &str) {
    if fs::read_to_string(root().join(file)).is_ok_and(|stored| stored == fresh) {
        return;
    }
    let updating = env::var_os("UPDATE_DOCS").is_some();
    assert!(updating, "{} is stale: run `UPDATE_DOCS=1 cargo test docs`", file.display());
    fs::write(root().join(file), fresh).unwrap();
}

/// Runs the blocks that need nvcc, or the others, and counts them.
fn run_blocks(with_nvcc: bool) -> usize {
    // Both tests may rewrite the same page.
    static PAGE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = PAGE.lock();
    let mut blocks = 0;
    for page in PAGES {
        let stored = fs::read_to_string(root().join(page)).unwrap();
        let mut parts: Vec<String> = stored.split(OPENING).map(String::from).collect();
        for part in &mut parts[1..] {
            let (block, rest) = part.split_once("```\n").expect("the block ends");
            let compiles = |line: &str| line.starts_with("$ warpfence") && line.contains(".cu");
            if block.lines().any(compiles) != with_nvcc {
                continue;
            }
            let (fresh, folder) = transcript(block);
            let written = files(folder.path(), "docs");
            for file in written.iter().filter(|file| !file.starts_with("docs/examples")) {
                assert_current(file, &fs::read_to_string(folder.path().join(file)).unwrap());
            }
            if env::var_os("UPDATE_DOCS").is_none() {
                assert_eq!(block, fresh, "{page} is stale: run `UPDATE_DOCS=1 cargo test docs`");
            }
            *part = format!("{fresh}```\n{rest}");
            blocks += 1;
        }
        assert_current(Path::new(page), &parts.join(OPENING));
    }
    blocks
}

#[test]
fn the_examples_show_real_output() {
    assert!(run_blocks(false) > 0);
}

#[test]
#[ignore = "needs nvcc"]
fn the_examples_with_kernels_show_real_output() {
    assert!(run_blocks(true) > 0);
}

#[test]
fn every_link_between_pages_leads_to_a_file() {
    let pages = files(root(), "docs").into_iter().chain(["README.md".into()]);
    for page in pages.filter(|page| page.extension().is_some_and(|it| it == "md")) {
        let text = fs::read_to_string(root().join(&page)).unwrap();
        let prose = text.split('`').step_by(2).collect::<String>();
        let targets = prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|target| !target.contains("://")) {
            let file = root().join(&page).parent().unwrap().join(target);
            assert!(file.exists(), "{} links to {target}", page.display());
        }
    }
}
