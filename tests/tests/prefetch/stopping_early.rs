//! Scans that stop early: what was read ahead for nothing must stay within what was used.

use std::time::Duration;

use forescan::{JoinKind, Scan};
use forescan_tests::lab::{Bench, LATENCY, Lab, Run, Shape, hash, service_time, shape};

use crate::{at_most, unchanged};

fn orders() -> [Lab; 3] {
    [unchanged, |id| id + hash(id) % 101, |id| hash(id) % 98_000]
        .map(|key: fn(i64) -> i64| Lab::new(shape(2000, key)))
}

#[track_caller]
fn assert_waste_is_bounded(on: &Run, off: &Run) {
    let (used, unused) = (off.pages(), on.page_reads() - off.pages());
    at_most!(unused, used + 4, on.stats);
    at_most!(unused, on.stats.pages_unused, "the statistics own up to the waste");
}

#[test]
fn limit() {
    for lab in orders() {
        for (limit, from, reverse) in [1, 10, 50, 3000]
            .into_iter()
            .flat_map(|n| [(n, 0, false), (n, 30_100, false), (n, 77_777, true)])
        {
            let start = |scan: Scan| {
                if reverse { scan.range(..from).reverse() } else { scan.range(from..) }
            };
            let [on, off] = lab.compare(unchanged, |bench| {
                bench.take(usize::MAX, |scan| start(scan).limit(limit))
            });
            assert_eq!(
                (on.values.len() as u64, on.heap_pages),
                (limit, off.heap_pages),
                "no heap page is unused"
            );
            at_most!(on.index_pages, off.index_pages + 1, on.stats);
            let (descent, service) =
                (2.0 * LATENCY, service_time(on.disk.reads as usize, on.page_reads()));
            at_most!(on.time(), descent + 2.0 * LATENCY + service, (limit, &on.stats));

            let [on, off] = lab.compare(unchanged, |bench| bench.take(limit as usize, start));
            assert_waste_is_bounded(&on, &off);
            at_most!(on.time(), off.time() * 1.05, on.stats);
        }
    }
}

#[test]
fn a_limit_reads_further_ahead_as_rows_are_filtered_out() {
    let lab = Lab::new(shape(4000, hash));
    let describe = |scan: Scan| scan.filter(|row| row.get::<i64>(0).unwrap() % 100 == 0).limit(10);
    let [on, off] = lab.compare(unchanged, |bench| bench.take(usize::MAX, describe));
    assert_eq!(on.values.len(), 10);
    at_most!(on.time() * 10.0, off.time(), on.stats);
    at_most!(on.pages(), 2 * off.pages() + 10, on.stats);
}

/// An anti join whose outer side ends after `keys`, while the inner side could go on.
fn merge_anti_join(bench: &Bench, keys: i64, per_row: Duration) -> Run {
    bench.measure(|snapshot| {
        let sim = bench.sim.clone();
        let outer = snapshot.scan(&bench.index).range(..keys).select(["key"]);
        let inner = snapshot.scan(&bench.index).select(["id"]).filter(move |row| {
            sim.charge(per_row);
            row.get::<i64>(0).unwrap() % 7 > 0
        });
        let mut join = outer.merge_join(JoinKind::Anti, inner, 1).unwrap();
        let values =
            std::iter::from_fn(|| join.next_ref().unwrap().map(|(row, _)| row.get(0).unwrap()));
        (values.collect(), join.stats().1)
    })
}

#[test]
fn early_stop() {
    let mut yield_helped = false;
    for lab in orders() {
        for (keys, mostly_cached, micros) in [60, 700, 20_000]
            .into_iter()
            .flat_map(|n| [(n, false, 0), (n, false, 20), (n, true, 0), (n, true, 20)])
        {
            let run = |bench: &Bench| {
                bench.with_warm_index();
                for page in (0..2000).step_by(10).filter(|_| mostly_cached) {
                    bench.table.pages().range(page + 1..page + 10).prewarm().unwrap();
                }
                merge_anti_join(bench, keys, Duration::from_micros(micros))
            };
            let [on, off] = lab.compare(unchanged, run);
            assert!(on.stats.rows > 0);
            assert_waste_is_bounded(&on, &off);

            let unyielding = run(&lab.open(|settings| settings.tune(|pool| pool.yields = false)));
            at_most!(
                on.stats.pages_unused,
                unyielding.stats.pages_unused,
                (keys, mostly_cached, micros, &on.stats)
            );
            at_most!(
                on.time(),
                1.05 * unyielding.time() + LATENCY,
                (keys, mostly_cached, micros, &on.stats)
            );
            yield_helped |= mostly_cached
                && micros > 0
                && on.stats.pages_unused * 2 < unyielding.stats.pages_unused;
        }
    }
    assert!(yield_helped, "yielding lowers the waste of a mostly cached scan with a slow consumer");
}

/// Thousands of rescans, each of which stops after three rows.
fn probes(bench: &Bench, limited: bool) -> Run {
    bench.measure(|snapshot| {
        let starts = (0..2000).map(|probe| hash(-probe) % 60_000);
        let scan = || snapshot.scan(&bench.index).select(["id"]);
        if limited {
            let rows = starts.flat_map(|start| scan().range(start..).limit(3).rows());
            return (
                rows.map(|row| row.unwrap()[0].to_string().parse().unwrap()).collect(),
                Default::default(),
            );
        }
        let (mut cursor, mut values) = (scan().cursor().unwrap(), Vec::new());
        for start in starts {
            cursor.rescan_range((), start..).unwrap();
            values.extend(
                (0..3).filter_map(|_| cursor.next().unwrap().map(|row| row.get::<i64>(0).unwrap())),
            );
        }
        (values, cursor.stats())
    })
}

#[test]
fn short_probes() {
    for key in [unchanged, |id| hash(id) % 60_000] {
        let lab = Lab::new(Shape { rows: 60_000, key, pad: 1900, fill_factor: 100 });
        let [on, off] = lab.compare(unchanged, |bench| probes(bench, true));
        assert_eq!(on.page_reads(), off.page_reads(), "with a limit, only the pages needed");

        let [on, off] = lab.compare(unchanged, |bench| probes(bench, false));
        at_most!(on.page_reads(), 2 * off.pages() + 4, on.stats);

        // A pool that holds the pages needed, but not the waste besides.
        let bench =
            lab.open(|settings| settings.cache_size((off.pages() + off.pages() / 4) * 8192));
        probes(&bench, false);
        let again = probes(&bench, false);
        assert_eq!(again.page_reads(), 0, "the waste is evicted first: {:?}", again.stats);
    }
}
