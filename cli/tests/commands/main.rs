//! Tests of the `forescan` program, run as a user runs it.

mod altering;
mod bad_input;
mod conditions;
mod experiments;
mod importing;
mod inspecting;
mod kills;
mod release_1;
mod release_2;
mod replaying;
mod scanning;
mod syntax;
mod threads;
mod tracing;
mod updating;
mod upkeep;
mod usage;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value as Json;
use tempfile::TempDir;

/// A working folder, in which commands are run.
struct Shell(TempDir);

#[derive(Debug)]
struct Outcome {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Shell {
    fn new() -> Self {
        Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    /// Has `db`, whose table `t` has six rows and the indexes `id`, `delay` and `city`.
    fn with_flights() -> Self {
        let shell = Self::new();
        let rows =
            "id,city,delay\n1,Oslo,5\n2,Rome,-3\n3,Oslo,\n4,Bern,-10\n5,Oslo,-3\n6,Rome,20\n";
        shell.feed("import db t -", rows).ok();
        shell.run("create-index db t id --on id --unique").ok();
        shell.run("create-index db t delay --on delay").ok();
        shell.run("create-index db t city --on 'city,delay desc' --include id").ok();
        shell
    }

    /// Has `db`, whose table `t` has [`numbered`] rows and the index `id`.
    fn with_rows(rows: u64) -> Self {
        let shell = Self::new();
        shell.feed("import db t -", &numbered(0..rows)).ok();
        shell.run("create-index db t id --on id --unique").ok();
        shell
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Splits a line at its spaces, except within single quotes.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_forescan"));
        for (place, piece) in line.split('\'').enumerate() {
            if place % 2 == 1 {
                command.arg(piece)
            } else {
                command.args(piece.split_whitespace())
            };
        }
        command.current_dir(self.0.path());
        command
    }

    fn start(&self, line: &str) -> Child {
        let mut command = self.command(line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    fn feed(&self, line: &str, input: &str) -> Outcome {
        assert_cmd::Command::from_std(self.command(line))
            .write_stdin(input)
            .output()
            .unwrap()
            .into()
    }

    fn run(&self, line: &str) -> Outcome {
        self.feed(line, "")
    }

    /// The ids of the rows of a scan of `t`, with spaces between.
    #[track_caller]
    fn ids(&self, options: &str) -> String {
        let out = self.run(&format!("scan db t --columns id {options}")).ok().out;
        out.lines().skip(1).collect::<Vec<_>>().join(" ")
    }

    /// The statistics of each run of a scan of `t`.
    #[track_caller]
    fn stats(&self, options: &str) -> Vec<Json> {
        let err = self.run(&format!("scan db t --explain=json {options}")).ok().err;
        err.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The names and contents of a folder's files.
    fn files(&self, folder: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = fs::read_dir(self.path(folder)).unwrap().map(|file| file.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// The tables, indexes and rows that `db` shows, once it has passed its check.
    #[track_caller]
    fn contents(&self) -> String {
        self.run("check db").ok();
        let info = self.run("info db").ok().out;
        let is_lasting = |line: &&str| {
            ["table", "  rows", "  schema"].iter().any(|start| line.starts_with(start))
        };
        let indexes =
            info.lines().filter_map(|line| line.strip_prefix("  index")?.rsplit_once("), "));
        let lines = info.lines().filter(is_lasting).chain(indexes.map(|(index, _sizes)| index));
        lines.collect::<Vec<_>>().join("\n") + &self.run("scan db t").ok().out
    }
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.err);
        self
    }

    #[track_caller]
    fn fails(self, pieces: &[&str]) -> Self {
        assert_eq!(self.status, Some(1), "{}", self.err);
        assert_mentions(&self.err, pieces);
        self
    }
}

#[track_caller]
fn assert_mentions(text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(text.contains(piece), "{piece:?} is not in: {text}");
    }
}

/// A CSV file with a row of about 200 bytes for each id.
fn numbered(ids: std::ops::Range<u64>) -> String {
    let rows = ids.map(|id| format!("{id},{},{}\n", id * 7919 % 1009, "x".repeat(180)));
    "id,n,pad\n".to_owned() + &rows.collect::<String>()
}
