//! The harness, driven with a contender that answers from the model.

use std::{cell::RefCell, ops::RangeInclusive, rc::Rc};

use anyhow::bail;
use clap::{Args, FromArgMatches};

use super::*;
use crate::contenders::{LoadTimes, Scanned, Session};
use crate::workloads::Answer;

#[derive(Clone)]
struct Model {
    name: &'static str,
    error: i64,
    calls: Rc<RefCell<Vec<String>>>,
}

impl Contender for Model {
    fn name(&self) -> &'static str {
        self.name
    }

    fn store(&self) -> &'static str {
        "model"
    }

    fn load(&self, _: &Path, _: &Table, _: &[Row]) -> Result<LoadTimes> {
        self.calls.borrow_mut().push("load".into());
        Ok(LoadTimes { rows: Duration::ZERO, indexes: Duration::ZERO })
    }

    fn open(&self, _: &Path, _: &Table, _: Cache) -> Result<Box<dyn Session>> {
        self.calls.borrow_mut().push(self.name.into());
        Ok(Box::new(OffBy(self.error)))
    }
}

struct OffBy(i64);

impl Session for OffBy {
    fn scan(&mut self, scan: &Scan) -> Result<Scanned> {
        let right = scan.answer();
        Ok(Answer { total: right.total + self.0, ..right }.into())
    }

    fn look_up(&mut self, _: &Scan, _: &[i64]) -> Result<Answer> {
        bail!("scans only")
    }

    fn count(&mut self, _: &Scan, _: RangeInclusive<i64>) -> Result<u64> {
        bail!("scans only")
    }

    fn insert(&mut self, _: &[Row]) -> Result<()> {
        bail!("scans only")
    }
}

/// Runs `ordered` on contenders `a` and `b`, and returns the loads and openings in order.
fn calls(dir: &Path, options: &str, error_of_b: i64) -> Result<String> {
    let fixed = ["run", dir.to_str().unwrap(), "--scale=1000", "--scans=ordered", "--rounds=2"];
    let arguments = fixed.into_iter().chain(options.split_whitespace());
    let matches = Plan::augment_args(clap::Command::new("run")).get_matches_from(arguments);
    let calls = Rc::new(RefCell::new(Vec::new()));
    let model = |name, error| Box::new(Model { name, error, calls: calls.clone() });
    run(&Plan::from_arg_matches(&matches)?, &[model("a", 0), model("b", error_of_b)])?;
    Ok(calls.take().join(" "))
}

#[test]
fn configurations_take_turns_on_one_copy_that_later_runs_reuse() {
    let dir = tempfile::tempdir().unwrap();
    let calls = |options| calls(dir.path(), options, 0).unwrap();
    assert_eq!(calls("--caches=cold"), "load a b b a");
    assert_eq!(calls("--caches=cold"), "a b b a");
    assert_eq!(calls("--caches=cold --contenders=b --reload=a"), "load b b");
}

#[test]
fn a_wrong_answer_ends_the_run_in_any_cache_state() {
    let dir = tempfile::tempdir().unwrap();
    for cache in ["warm", "os-warm", "cold"] {
        let error = calls(dir.path(), &format!("--caches={cache}"), 1).unwrap_err();
        assert!(format!("{error:#}").starts_with(&format!("ordered, {cache} on b: wrong answer")));
    }
}
