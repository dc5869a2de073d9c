//! The performance targets, and whether a report meets them.
//!
//! A target is a set of comparisons within one run. It is met only if all of them were measured,
//! against every peer that it names.

use std::fmt;

use serde::Serialize;

use super::{Measurement, Report, cases, figure, forescan_in};
use crate::contenders::Cache::{self, Cold, ColdDirect, OsWarm, Warm};
use crate::contenders::names::*;
use crate::workloads::{Scale, Scan};
use Goal::{AtMost, Faster};

pub(super) const PEERS: &[&str] = &[POSTGRES, SQLITE, SQLITE_MMAP, REDB, LMDB];
const PEERS_BUT_LMDB: &[&str] = &[POSTGRES, SQLITE, SQLITE_MMAP, REDB];
const EMBEDDED: &[&str] = &[SQLITE, SQLITE_MMAP, REDB, LMDB];
const SEQUENTIAL: [&str; 8] =
    ["ordered", "jittered", "backward", "overlap", "fill-90", "fill-50", "fill-25", "index-only"];
const WARM: [&str; 4] = ["correlated", "uncorrelated", "jittered", "index-only"];

/// Every target, with what the report says of it.
pub(super) fn judge(report: &Report) -> Vec<Target> {
    let nothing = Report { measurements: Vec::new(), ..report.clone() };
    let slow = if report.delay_micros == Some(1000) { report } else { &nothing };
    let local = if report.delay_micros.is_none() { report } else { &nothing };
    let scans: Vec<_> = Scan::all(Scale::FULL).map(|scan| scan.name).collect();
    let (reads, loads) = ([cases::LOOK_UPS, cases::COUNTS], [cases::LOAD, cases::INDEX_BUILD]);
    let commits = [cases::SMALL_COMMITS, cases::LARGE_COMMITS];
    let worker = |cache| compare(slow, &scans, Some(cache), WORKER, &[forescan_in(Some(cache))]);
    let target = Target::new;
    vec![
        target(
            "Slow device, cold-direct `scattered`, against the device's limit",
            AtMost(1.3),
            against(slow, &["scattered"], Some(ColdDirect), &[DEVICE]),
        ),
        target(
            "Slow device, cold-direct sequential scans, against the limit or half of limit plus warm",
            AtMost(2.0),
            SEQUENTIAL.map(|scan| sequential_limit(slow, scan)).into(),
        ),
        target(
            "Slow device, cold: every scan, against the best peer",
            Faster(1.0),
            against(slow, &scans, Some(Cold), PEERS),
        ),
        target(
            "Slow device, cold `scattered`, against the best peer",
            Faster(8.0),
            against(slow, &["scattered"], Some(Cold), PEERS),
        ),
        target(
            "Slow device, cold `unordered`, against PostgreSQL's bitmap scan",
            Faster(2.0),
            against(slow, &["unordered"], Some(Cold), &[POSTGRES]),
        ),
        target(
            "Slow device: `worker` against `uring`",
            AtMost(1.5),
            [worker(Cold), worker(ColdDirect)].concat(),
        ),
        target(
            "Local disk, cold: every scan, against the best peer",
            Faster(1.0),
            against(local, &scans, Some(Cold), PEERS),
        ),
        target(
            "Local disk, os-warm: every scan, against the best peer",
            Faster(1.0),
            against(local, &scans, Some(OsWarm), PEERS_BUT_LMDB),
        ),
        target(
            "Four warm scans, against PostgreSQL",
            Faster(5.0),
            against(local, &WARM, Some(Warm), &[POSTGRES]),
        ),
        target(
            "Four warm scans, against the best embedded peer",
            Faster(3.0),
            against(local, &WARM, Some(Warm), EMBEDDED),
        ),
        target(
            "Warm instructions, prefetch on against off",
            AtMost(1.02),
            report.instructions.iter().map(instructions).collect(),
        ),
        target(
            "Prefetch on against off, beyond the spread, for scans of over 10 ms",
            AtMost(1.05),
            prefetch_on_against_off(report, &scans),
        ),
        target(
            "Look-ups and counts, against the best peer",
            Faster(1.0),
            against(local, &reads, None, PEERS),
        ),
        target(
            "A scan after updates, against a fresh one",
            AtMost(1.5),
            against_itself(local, cases::UPDATED, cases::FRESH),
        ),
        target(
            "Three columns, against one",
            AtMost(2.2),
            against_itself(local, cases::THREE_COLUMNS, cases::FRESH),
        ),
        target(
            "A scan split between two threads, against one",
            Faster(1.7),
            against_itself(local, cases::TWO_PARTS, cases::FRESH),
        ),
        target(
            "Two threads, against two processes",
            Faster(0.9),
            against_itself(local, cases::TWO_THREADS, cases::TWO_PROCESSES),
        ),
        target(
            "Bulk load and index build, against SQLite",
            Faster(2.0),
            against(local, &loads, None, &[SQLITE]),
        ),
        target(
            "Durable commits, against SQLite",
            Faster(1.0),
            against(local, &commits, None, &[SQLITE]),
        ),
    ]
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Goal {
    /// forescan's cost over the other's is no more than this.
    AtMost(f64),
    /// The other's time over forescan's is no less than this.
    Faster(f64),
}

/// Two costs, of which one is forescan's.
#[derive(Clone)]
struct Comparison {
    label: String,
    ours: f64,
    theirs: f64,
    /// Whether every rival was measured.
    complete: bool,
}

/// Compares `ours` with the best of `rivals` at each case, where both were measured.
fn compare(
    report: &Report,
    cases: &[&str],
    cache: Option<Cache>,
    ours: &str,
    rivals: &[&str],
) -> Vec<Option<Comparison>> {
    let comparison = |case: &&str| {
        let measured: Vec<_> = rivals.iter().filter_map(|r| report.find(case, cache, r)).collect();
        let best = measured.iter().min_by(|a, b| a.median().total_cmp(&b.median()))?;
        Some(Comparison {
            label: label(best),
            ours: report.find(case, cache, ours)?.median(),
            theirs: best.median(),
            complete: measured.len() == rivals.len(),
        })
    };
    cases.iter().map(comparison).collect()
}

fn against(
    report: &Report,
    cases: &[&str],
    cache: Option<Cache>,
    rivals: &[&str],
) -> Vec<Option<Comparison>> {
    compare(report, cases, cache, forescan_in(cache), rivals)
}

fn label(rival: &Measurement) -> String {
    let cache = rival.cache.map(|cache| format!(" {cache}")).unwrap_or_default();
    format!("{}{cache} v {}", rival.case, rival.contender)
}

/// Twice this reference is twice the limit, or the limit plus the warm time if that is more.
fn sequential_limit(report: &Report, scan: &str) -> Option<Comparison> {
    let limit = against(report, &[scan], Some(ColdDirect), &[DEVICE]).pop()??;
    let warm_ms = report.find(scan, Some(Warm), FORESCAN).map_or(0.0, Measurement::median);
    Some(Comparison { theirs: limit.theirs.max(limit.theirs.midpoint(warm_ms)), ..limit })
}

/// Each median is moved toward the other by its spread, but not past it.
fn prefetch_on_against_off(report: &Report, scans: &[&str]) -> Vec<Option<Comparison>> {
    let mut comparisons = Vec::new();
    for cache in Cache::ALL.map(Some) {
        let default = (forescan_in(cache), NO_PREFETCH);
        for (on, off) in [default, (WORKER, WORKER_NO_PREFETCH), (SYNC, SYNC_NO_PREFETCH)] {
            // An I/O method is judged in the states that it ran in.
            for scan in scans {
                let Some(on) = report.find(scan, cache, on) else { continue };
                if on.median() <= 10.0 {
                    continue;
                }
                comparisons.push(report.find(scan, cache, off).map(|off| {
                    let noise_ms = on.median() * on.spread() + off.median() * off.spread();
                    let ours = (on.median() - noise_ms).max(on.median().min(off.median()));
                    Comparison { label: label(off), ours, theirs: off.median(), complete: true }
                }));
            }
        }
    }
    comparisons
}

fn instructions((case, on, off): &(String, u64, u64)) -> Option<Comparison> {
    Some(Comparison { label: case.clone(), ours: *on as f64, theirs: *off as f64, complete: true })
}

/// Compares forescan at one case with forescan at another.
fn against_itself(report: &Report, case: &str, base: &str) -> Vec<Option<Comparison>> {
    let median = |case| Some(report.find(case, None, FORESCAN)?.median());
    let comparison =
        |(ours, theirs)| Comparison { label: case.into(), ours, theirs, complete: true };
    vec![median(case).zip(median(base)).map(comparison)]
}

#[derive(Serialize)]
struct Ratio {
    case: String,
    ratio: f64,
    met: bool,
}

/// A target, judged. It displays as a row of a Markdown table.
#[derive(Serialize)]
pub(super) struct Target {
    target: &'static str,
    goal: Goal,
    verdict: &'static str,
    /// The worst comes first.
    ratios: Vec<Ratio>,
}

impl Target {
    fn new(target: &'static str, goal: Goal, comparisons: Vec<Option<Comparison>>) -> Self {
        let complete = comparisons.iter().all(|c| c.as_ref().is_some_and(|c| c.complete));
        let mut measured: Vec<_> = comparisons.into_iter().flatten().collect();
        measured.sort_by(|a, b| (a.theirs / a.ours).total_cmp(&(b.theirs / b.ours)));
        let ratio = |Comparison { label: case, ours, theirs, .. }| match goal {
            AtMost(most) => Ratio { case, ratio: ours / theirs, met: ours <= most * theirs },
            Faster(least) => Ratio { case, ratio: theirs / ours, met: theirs >= least * ours },
        };
        let ratios: Vec<_> = measured.into_iter().map(ratio).collect();
        let verdict = match ratios.first() {
            None => "not measured",
            Some(worst) if !worst.met => "missed",
            Some(_) if complete => "met",
            Some(_) => "met where measured",
        };
        Self { target, goal, verdict, ratios }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let goal = match self.goal {
            AtMost(most) => format!("≤ {most}× the cost"),
            Faster(least) => format!("≥ {least}× as fast"),
        };
        let misses = self.ratios.iter().filter(|ratio| !ratio.met).count();
        let shown = self.ratios.iter().take(misses.max(1));
        let shown: Vec<_> = shown.map(|r| format!("{} ({})", figure(r.ratio), r.case)).collect();
        write!(f, "| {} | {goal} | {} | {} |", self.target, shown.join("; "), self.verdict)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// The verdict and the worst ratio of the target whose name holds `words`, after a trip through
    /// JSON.
    fn judged(words: &str, times: &[(&str, Cache, &str, &[u64])]) -> String {
        let mut report = Report::new(1, Some(1000));
        for &(case, cache, contender, samples) in times {
            let samples: Vec<_> = samples.iter().map(|&ms| Duration::from_millis(ms)).collect();
            report.record(case, Some(cache), contender, &samples);
        }
        let targets = judge(&Report::from_json(&report.to_json()).unwrap());
        let target = targets.iter().find(|target| target.target.contains(words)).unwrap();
        let worst = target.ratios.first().map(|worst| format!(" {}", figure(worst.ratio)));
        format!("{}{}", target.verdict, worst.unwrap_or_default())
    }

    #[test]
    fn the_best_peer_counts_and_an_absent_one_is_not_beaten() {
        let with = |peers: &[(&'static str, &'static [u64])]| {
            let all = peers.iter().copied().chain([(FORESCAN, &[90, 100, 500][..])]);
            let times: Vec<_> = all.map(|(name, ms)| ("scattered", Cold, name, ms)).collect();
            judged("cold `scattered`", &times)
        };
        assert_eq!(with(&[(SQLITE_CLUSTERED, &[1])]), "not measured");
        assert_eq!(with(&[(REDB, &[900])]), "met where measured 9.00");
        assert_eq!(with(&[(REDB, &[900]), (LMDB, &[700])]), "missed 7.00");
        assert_eq!(with(&PEERS.iter().map(|&p| (p, &[900][..])).collect::<Vec<_>>()), "met 9.00");
    }

    #[test]
    fn a_long_warm_time_raises_the_allowance_of_a_sequential_scan() {
        let with_warm = |warm: &[u64]| {
            let direct = ("ordered", ColdDirect, DIRECT, &[150][..]);
            let device = ("ordered", ColdDirect, DEVICE, &[50][..]);
            judged("sequential", &[direct, device, ("ordered", Warm, FORESCAN, warm)])
        };
        assert_eq!(with_warm(&[10]), "missed 3.00");
        assert_eq!(with_warm(&[150]), "met where measured 1.50");
    }

    #[test]
    fn prefetch_loses_only_beyond_the_spread() {
        let with = |on, off| {
            judged(
                "spread",
                &[("ordered", Cold, FORESCAN, on), ("ordered", Cold, NO_PREFETCH, off)],
            )
        };
        assert_eq!(with(&[120], &[100]), "missed 1.20");
        assert_eq!(with(&[90, 120, 150], &[100]), "met 1.00");
        assert_eq!(with(&[9], &[1]), "not measured");
    }
}
