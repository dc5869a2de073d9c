//! The crate has three rooms, `types` below `kernel` below `api`, and none uses one above it.

use std::fs;
use std::path::{Path, PathBuf};

/// The lowest comes first.
const ROOMS: [&str; 3] = ["types", "kernel", "api"];

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(name)
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_under(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.into()],
    }
}

/// A file without its comments, whose links may lead anywhere.
fn code(file: &Path) -> String {
    let text = fs::read_to_string(file).unwrap();
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// The names in each path that begins with `start`, those in its braces included.
fn names_after<'c>(code: &'c str, start: &str) -> Vec<&'c str> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut names = Vec::new();
    for rest in code.split(start).skip(1) {
        let mut end = rest.find(|c| !is_name(c) && c != ':').unwrap_or(rest.len());
        if rest[end..].starts_with('{') {
            end = rest.find(';').unwrap_or(rest.len());
        }
        names.extend(rest[..end].split(|c| !is_name(c)).filter(|name| !name.is_empty()));
    }
    names
}

#[test]
fn no_room_imports_from_one_above_it() {
    let root = code(&source("lib.rs"));
    let mut problems = Vec::new();
    for (level, room) in ROOMS.iter().enumerate() {
        // A room is reached by its own name, or through a type of its that the root exports.
        let mut forbidden = Vec::new();
        for above in &ROOMS[level + 1..] {
            let mut exported = names_after(&root, &format!("pub use {above}::"));
            exported.retain(|name| name.starts_with(char::is_uppercase));
            assert!(!exported.is_empty(), "lib.rs exports nothing from {above}");
            forbidden.extend(exported);
            forbidden.push(above);
        }
        let mut files = files_under(&source(room));
        files.push(source(room).with_extension("rs"));
        for file in files {
            let code = code(&file);
            for name in [names_after(&code, "crate::"), names_after(&code, "super::")].concat() {
                if forbidden.contains(&name) {
                    problems.push(format!("{} uses {name}", file.display()));
                }
            }
        }
    }
    assert!(problems.is_empty(), "{problems:#?}");
}
