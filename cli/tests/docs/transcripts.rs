//! Runs the guide's `console` blocks, and compares what they print with what the guide shows.
//!
//! A command begins with `$ `, and goes on while its lines end in `|` or `\`. Commands are pipelines,
//! so `sh` runs them: all in one folder, the index page's first.

use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use pulldown_cmark::{CodeBlockKind, Event, Tag};

use crate::{Document, assert_none};

pub struct Step<'a> {
    pub command: &'a str,
    /// Where its output is in the document.
    output: Range<usize>,
}

pub fn steps(document: &Document) -> Vec<Step<'_>> {
    let mut steps = Vec::new();
    for (event, block) in document.events() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else { continue };
        if &*language != "console" {
            continue;
        }
        let (text, end) = (&document.text, block.end - "```".len());
        let prompt_from =
            |at: usize| text[at - 1..end].find("\n$ ").map_or(end, |found| at + found);
        let mut at = prompt_from(block.start + 1);
        assert!(at < end, "{}", document.problem(block.start, "no command starts a line"));
        while at < end {
            let mut line_ends = text[at..end].match_indices('\n').map(|(found, _)| at + found);
            let last = line_ends.find(|&end| !text[..end].ends_with(['|', '\\'])).unwrap();
            let output = last + 1..prompt_from(last + 1);
            let command = &text[at + "$ ".len()..last];
            at = output.end;
            steps.push(Step { command, output });
        }
    }
    steps
}

fn run(command: &str, folder: &Path) -> String {
    let programs = Path::new(env!("CARGO_BIN_EXE_forescan")).parent().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("exec 2>&1\n{command}")])
        .env("PATH", format!("{}:{}", programs.display(), env::var("PATH").unwrap()))
        .env("LC_ALL", "C")
        .current_dir(folder)
        .stdin(Stdio::null())
        .output();
    let output = String::from_utf8(output.unwrap().stdout).unwrap();
    // A replay's times are virtual, and so are compared too.
    if command.contains("forescan replay") { output } else { without_times(&output) }
}

fn without_times(output: &str) -> String {
    let hide = |line: &str| match line.strip_suffix(" ms").and_then(|line| line.rsplit_once(' ')) {
        Some((before, _)) => format!("{before} … ms\n"),
        None => format!("{line}\n"),
    };
    output.lines().map(hide).collect()
}

#[test]
fn the_guides_commands_print_what_it_shows() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut documents = Document::all_under("docs/guide");
    documents.sort_by_key(|document| !document.path.ends_with("README.md"));
    let (mut problems, mut checked) = (Vec::new(), 0);
    for document in &documents {
        let (mut updated, mut copied) = (String::new(), 0);
        for Step { command, output } in steps(document) {
            checked += 1;
            let (shown, printed) = (&document.text[output.clone()], run(command, folder.path()));
            if shown != printed {
                let what =
                    format!("$ {command}\n--- the guide shows\n{shown}--- it printed\n{printed}");
                problems.push(document.problem(output.start, what));
            }
            updated.extend([&document.text[copied..output.start], &printed]);
            copied = output.end;
        }
        updated += &document.text[copied..];
        if env::var_os("FORESCAN_UPDATE_DOCS").is_some() {
            problems.clear();
            fs::write(&document.path, updated).unwrap();
        }
    }
    if !problems.is_empty() {
        problems.push(
            "If that is right, set FORESCAN_UPDATE_DOCS=1, and reread the text around it.".into(),
        );
    }
    assert_none(&problems, checked);
}
