//! The items and tests that the documents name are in the code.

use std::collections::HashSet;
use std::fs;

use pulldown_cmark::{Event, Tag};

use crate::transcripts::steps;
use crate::{Document, assert_none, files, root};

const DEFINERS: [&str; 8] = ["const", "enum", "fn", "mod", "static", "struct", "trait", "type"];

/// The identifiers of some Rust source, in order, without its comments.
fn words(source: &str) -> Vec<&str> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let words = code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
    words.filter(|word| !word.is_empty()).collect()
}

/// Whether `source` defines `item`, or has both parts of `Type::member`.
fn defines(source: &str, name: &str) -> bool {
    let words = words(source);
    match name.split_once("::") {
        Some((owner, member)) => words.contains(&owner) && words.contains(&member),
        None => words.windows(2).any(|pair| DEFINERS.contains(&pair[0]) && pair[1] == name),
    }
}

/// What is set as code in the guide and the pages for contributors, with its place.
fn code_spans() -> Vec<(String, String)> {
    let mut documents = Document::all_under("docs/guide");
    documents.extend(
        ["ARCHITECTURE.md", "CONTRIBUTING.md"].map(|name| Document::read(root().join(name))),
    );
    let mut spans = Vec::new();
    for document in &documents {
        for (event, range) in document.events() {
            if let Event::Code(code) = event {
                spans.push((code.to_string(), document.problem(range.start, &code)));
            }
        }
    }
    spans
}

#[test]
fn a_link_into_the_code_names_its_file_or_an_item_there() {
    let (mut problems, mut checked) = (Vec::new(), 0);
    for document in Document::all_under("") {
        for link in document.links().iter().filter(|link| link.target.ends_with(".rs")) {
            let Some(name) = &link.code else { continue };
            checked += 1;
            let source = fs::read_to_string(document.file_of(link)).unwrap_or_default();
            if !link.target.ends_with(name) && !defines(&source, name) {
                problems.push(
                    document.problem(link.offset, format!("{name} is not in {}", link.target)),
                );
            }
        }
    }
    assert_none(&problems, checked);
}

#[test]
fn every_identifier_is_in_the_code_or_in_a_command() {
    let sources = files(root(), "rs").into_iter().map(|path| fs::read_to_string(path).unwrap());
    let (sources, guide) = (Vec::from_iter(sources), Document::all_under("docs/guide"));
    let commands = guide.iter().flat_map(steps).map(|step| step.command);
    let known: HashSet<_> =
        sources.iter().map(String::as_str).chain(commands).flat_map(words).collect();
    let mut spans = code_spans();
    // Plain words may be anything, and one chapter is about another program's names.
    spans.retain(|(code, place)| {
        code.chars().all(|c| c.is_alphanumeric() || "_:".contains(c))
            && code.contains(|c: char| c.is_uppercase() || "_:".contains(c))
            && !place.starts_with("docs/guide/postgresql.md")
    });
    let unknown =
        spans.iter().filter(|(code, _)| !code.split("::").all(|part| known.contains(part)));
    let problems: Vec<_> = unknown.map(|(_, place)| format!("{place}: no such name")).collect();
    assert_none(&problems, spans.len());
}

/// Cargo reports success when a filter matches no test, so a reader would never notice.
#[test]
fn every_test_that_an_exercise_runs_exists() {
    let (mut problems, mut checked) = (Vec::new(), 0);
    for (code, place) in code_spans() {
        let Some(rest) = code.strip_prefix("cargo test -p forescan-") else { continue };
        checked += 1;
        let exists = match rest.split_whitespace().collect::<Vec<_>>()[..] {
            [package, "--test", target, ref filter @ ..] => {
                let folder = root().join(package).join("tests").join(target);
                filter.first().map_or(folder.exists(), |filter| {
                    let (module, test) = filter.split_once("::").unwrap_or((filter, ""));
                    let source = fs::read_to_string(folder.join(module).with_extension("rs"));
                    source.is_ok_and(|source| source.contains(&format!("#[test]\nfn {test}")))
                })
            }
            _ => false,
        };
        if !exists {
            problems.push(format!("{place}: expected --test TARGET MODULE::START_OF_A_TEST"));
        }
    }
    assert_none(&problems, checked);
}

#[test]
fn the_code_that_an_exercise_edits_is_in_the_file_that_it_links_to() {
    const EDITS: [&str; 5] = ["replace", "delete", "in place of", "the line with", "the case"];
    let (mut problems, mut checked) = (Vec::new(), 0);
    for document in Document::all_under("docs/guide") {
        let (mut source, mut is_edited) = (None, false);
        for (event, range) in document.events() {
            match event {
                Event::Start(Tag::Item | Tag::Heading { .. }) => source = None,
                Event::Start(Tag::Link { dest_url, .. }) if dest_url.ends_with(".rs") => {
                    source = fs::read_to_string(document.path.with_file_name(&*dest_url)).ok();
                }
                Event::Text(text) => {
                    is_edited = source.is_some()
                        && EDITS.iter().any(|edit| text.trim_end().ends_with(edit));
                }
                Event::Code(code)
                    if is_edited && document.text[..range.start].contains("## Exercises") =>
                {
                    checked += 1;
                    if !source.as_ref().is_some_and(|source| source.contains(&*code)) {
                        problems
                            .push(document.problem(range.start, format!("{code}: no such code")));
                    }
                }
                _ => {}
            }
        }
    }
    assert_none(&problems, checked);
}
