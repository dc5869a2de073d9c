//! Checks the repository's Markdown against the product: its links, the code that it names, and the
//! output of the guide's commands. `FORESCAN_UPDATE_DOCS=1` rewrites that output.

mod links;
mod names;
mod transcripts;

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The files under `folder` with this extension, in order, apart from hidden and generated ones.
fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_string_lossy();
        if name.starts_with('.') || ["target", "node_modules"].contains(&&*name) {
            continue;
        }
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|found| found == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}

struct Document {
    path: PathBuf,
    text: String,
}

struct Link {
    offset: usize,
    target: String,
    /// Its text, if that is set as code.
    code: Option<String>,
}

impl Document {
    fn read(path: PathBuf) -> Self {
        Self { text: fs::read_to_string(&path).unwrap(), path }
    }

    fn all_under(folder: &str) -> Vec<Self> {
        files(&root().join(folder), "md").into_iter().map(Self::read).collect()
    }

    fn events(&self) -> impl Iterator<Item = (Event<'_>, std::ops::Range<usize>)> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES).into_offset_iter()
    }

    /// Links and images within the repository.
    fn links(&self) -> Vec<Link> {
        let (mut links, mut open) = (Vec::new(), Vec::new());
        for (event, range) in self.events() {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => open
                    .push(Link { offset: range.start, target: dest_url.to_string(), code: None }),
                Event::Code(code) => {
                    open.iter_mut().for_each(|link| link.code = Some(code.to_string()))
                }
                Event::End(TagEnd::Link | TagEnd::Image) => links.extend(open.pop()),
                _ => {}
            }
        }
        // Addresses on the web have a colon, and rustdoc checks its own `Type::item` and `trait@Name`.
        links.retain(|link| !link.target.contains([':', '@']));
        links
    }

    fn file_of(&self, link: &Link) -> PathBuf {
        match link.target.split('#').next().unwrap() {
            "" => self.path.clone(),
            path => self.path.with_file_name(path),
        }
    }

    fn problem(&self, offset: usize, what: impl std::fmt::Display) -> String {
        let line = self.text[..offset].matches('\n').count() + 1;
        format!("{}:{line}: {what}", self.path.strip_prefix(root()).unwrap().display())
    }
}

/// `checked` guards against a check that passes because it found nothing to look at.
#[track_caller]
fn assert_none(problems: &[String], checked: usize) {
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
    assert!(checked >= 10, "only {checked} were checked");
}
