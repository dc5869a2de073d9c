//! Bitmap scans: what they read, in how many requests, and in how much memory.

use forescan::{Builder, Scan};
use forescan_tests::lab::{
    Bench, LATENCY, Lab, ROWS_PER_PAGE, Run, Shape, hash, service_time, shape,
};

use crate::{at_most, unchanged};

fn smallest_cache(settings: Builder) -> Builder {
    settings.cache_size(1 << 20)
}

fn ids_where(lab: &Lab, is_wanted: impl Fn(i64, i64) -> bool) -> Vec<i64> {
    (0..).zip(&lab.keys).filter(|&(id, &key)| is_wanted(id, key)).map(|(id, _)| id).collect()
}

/// Counts as `count` does, but keeps the statistics.
fn count(bench: &Bench, describe: impl FnOnce(Scan) -> Scan) -> Run {
    bench.measure(|now| {
        let scan = describe(now.scan(&bench.index)).unordered().select([""; 0]);
        (Vec::new(), scan.for_each(|_| Ok(())).unwrap())
    })
}

#[test]
fn a_bitmap_scan_reads_each_page_once_and_neighbours_together() {
    let lab = Lab::new(shape(2000, |id| hash(id) % 100));
    let tenth = |scan: Scan| scan.range(..10);
    for direction in [unchanged, Scan::reverse] {
        let [on, off] = lab.compare(smallest_cache, |bench| {
            bench.read_all(|scan| direction(tenth(scan).unordered()))
        });
        assert_eq!(on.values.len(), ids_where(&lab, |_, key| key < 10).len());
        assert_eq!(on.page_reads(), on.pages());
        assert_eq!(on.stats.heap_pages_read + on.stats.index_pages_read, on.pages() as u64);
        assert_eq!(on.stats.reads, on.disk.reads);
        at_most!(on.disk.reads, on.pages() / 8, on.stats);
        at_most!(on.time(), off.time() / 12.0, on.stats);
    }
    let unordered = lab.open(unchanged).read_all(|scan| tenth(scan).unordered());
    at_most!(unordered.disk.reads, 2000 / 32 + 10, unordered.stats);
    at_most!(
        unordered.time(),
        service_time(80, unordered.pages()) + 4.0 * LATENCY,
        unordered.stats
    );
}

#[test]
fn small_gaps_are_bridged_and_large_ones_are_not() {
    let lab = Lab::new(shape(1920, |id| id / ROWS_PER_PAGE));
    for direction in [unchanged, Scan::reverse] {
        let every = |step| {
            let bench = lab.open(unchanged);
            let pages = (0..1920).step_by(step);
            bench.with_warm_index().read_all(|scan| direction(scan.prefixes(pages).unordered()))
        };
        let near = every(4);
        at_most!(near.disk.reads, 1920 / 32 + 2, near.stats);
        assert_eq!(near.stats.pages_unused, near.stats.heap_pages_read - 1920 / 4);
        let far = every(5);
        assert_eq!((far.heap_pages, far.stats.pages_unused), (1920 / 5, 0));
        at_most!(far.time(), service_time(1920 / 5, 1920 / 5) + 4.0 * LATENCY, far.stats);
    }
}

#[test]
fn and_reads_only_the_pages_that_both_sides_find() {
    let mut lab = Lab::new(shape(2000, |id| hash(id) % 100));
    lab.edit(|bench| drop(bench.table.index("tag").on(["tag"]).create().unwrap()));
    let run = |combine: fn(Scan, Scan) -> Scan| {
        let bench = lab.open(unchanged);
        let by_tag = bench.table.open_index("tag").unwrap();
        bench.measure(|now| {
            let scan = combine(now.scan(&bench.index).range(..5), now.scan(&by_tag).prefix(7));
            let mut ids = Vec::new();
            let stats = scan.for_each(|row| row.get("id").map(|id| ids.push(id))).unwrap();
            (ids, stats)
        })
    };
    let both = run(Scan::and);
    assert_eq!(both.values, ids_where(&lab, |id, key| key < 5 && id % 1000 == 7));
    assert_eq!((both.heap_pages, both.stats.index_searches), (both.values.len(), 2));
    at_most!(both.time(), 8.0 * LATENCY, both.stats);
    let either = run(Scan::or);
    assert_eq!(either.values, ids_where(&lab, |id, key| key < 5 || id % 1000 == 7));
    assert_eq!(either.stats.heap_pages_read, either.heap_pages as u64);
}

#[test]
fn a_bitmap_stays_within_work_memory() {
    const WORK_MEMORY: u64 = 1 << 20;
    let lab = Lab::new(Shape { rows: 600_000, key: |id| hash(id) % 100, pad: 0, fill_factor: 100 });
    let bench = lab.open(unchanged);
    bench.with_warm_index().table.pages().prewarm().unwrap();
    let now = bench.db.snapshot();
    let below = |key| now.scan(&bench.index).range(..key);
    for (scan, end) in [
        (below(90).unordered(), 90),
        (below(11).unordered(), 11),
        (below(90).and(below(80)), 80),
        (below(3).or(below(4)).or(below(50)), 50),
    ] {
        let mut rows = 0;
        let memory = allocation_counter::measure(|| rows = scan.count().unwrap());
        assert_eq!(rows, ids_where(&lab, |_, key| key < end).len() as u64);
        at_most!(memory.bytes_max, WORK_MEMORY, end);
    }
}

#[test]
fn a_count_reads_only_the_pages_that_are_not_all_visible() {
    let mut lab = Lab::new(shape(2000, unchanged));
    let fresh = count(&lab.open(unchanged), |scan| scan.range(..50_000));
    assert_eq!((fresh.stats.rows, fresh.stats.heap_fetches, fresh.heap_pages), (50_000, 0, 0));

    let doomed = (0..50).map(|n| n * 20 * ROWS_PER_PAGE);
    lab.edit(|bench| {
        let scan = |tx: &forescan::Transaction| tx.scan(&bench.index).prefixes(doomed.clone());
        bench.db.write(|tx| tx.delete_all(scan(tx))).unwrap();
    });
    let [on, _] = lab.compare(unchanged, |bench| count(bench, |scan| scan.range(..50_000)));
    assert_eq!((on.stats.rows, on.stats.heap_pages_read), (49_950, 50));
    assert_eq!(on.stats.heap_fetches, 50 * ROWS_PER_PAGE as u64);
    at_most!(on.time(), 10.0 * LATENCY, on.stats);
}

#[test]
fn a_limit_is_read_in_few_round_trips_and_not_far_past() {
    let lab = Lab::new(shape(8000, unchanged));
    // One row from every fifth page, and then all the rows of each page, with and without an index.
    let sparse = |scan: Scan| scan.prefixes((0..1600).map(|n| n * 5 * ROWS_PER_PAGE)).unordered();
    for limit in [1, 10, 100, 1000] {
        let by_index = |describe: &dyn Fn(Scan) -> Scan, bench: &Bench| {
            bench.with_warm_index().take(usize::MAX, |scan| describe(scan).limit(limit))
        };
        let ways: [&dyn Fn(&Bench) -> Run; 4] = [
            &|bench| by_index(&sparse, bench),
            &|bench| by_index(&|scan| scan.range(..50_000).unordered(), bench),
            &|bench| {
                by_index(
                    &|scan| sparse(scan).filter(|row| row.get::<i64>(0).unwrap() % 4 == 0),
                    bench,
                )
            },
            &|bench| {
                let scan = bench.db.snapshot().scan(&bench.table).limit(limit);
                bench.measure(|_| (Vec::new(), scan.for_each(|_| Ok(())).unwrap()))
            },
        ];
        for (way, run) in ways.iter().enumerate() {
            let [on, off] = lab.compare(unchanged, run);
            let context = (way, limit, &on.stats);
            at_most!(on.stats.heap_pages_read, off.heap_pages * 3 / 2 + 2, context);
            let round_trips = 4.0 + (on.heap_pages / 64) as f64;
            let service = service_time(on.disk.reads as usize, on.heap_pages);
            at_most!(on.time(), service + round_trips * LATENCY, context);
        }
    }
}

#[test]
fn a_bitmap_scan_that_is_dropped_early_wastes_no_more_than_it_used() {
    let lab = Lab::new(shape(2000, |id| hash(id) % 100));
    for rows in [1, 100, 1000] {
        let [on, off] =
            lab.compare(unchanged, |bench| bench.take(rows, |scan| scan.range(..10).unordered()));
        at_most!(on.pages(), 2 * off.pages() + 4, on.stats);
    }
}
