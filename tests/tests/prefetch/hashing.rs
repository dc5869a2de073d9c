//! Look-ups in a hash index, each of which needs pages of its own: their reads must overlap.

use forescan::{Builder, IndexMethod, JoinKind, Scan};
use forescan_tests::lab::{Bench, LATENCY, Lab, Run, Shape, hash};

use crate::{at_most, unchanged};

/// A lab whose index is a hash index, which keeps these bits of each hash.
fn lab(mask: u64, shape: Shape<impl FnMut(i64) -> i64>) -> (Lab, impl Fn(Builder) -> Builder) {
    let (mut lab, settings) = (Lab::new(shape), move |settings: Builder| settings.hash_mask(mask));
    lab.edit_with(settings, |bench| {
        bench.table.drop_index("key").unwrap();
        bench.table.index("key").on(["key"]).using(IndexMethod::Hash).create().unwrap();
    });
    (lab, settings)
}

fn keys() -> impl Iterator<Item = i64> {
    (0..600).map(|probe| hash(probe) % 330_000)
}

fn join(bench: &Bench) -> Run {
    let mut loader = bench.db.load_table("outer", "key:i64".parse().unwrap()).unwrap();
    keys().for_each(|key| loader.push_values(&[key.into()]).unwrap());
    let outer = loader.commit().unwrap();
    outer.pages().prewarm().unwrap();
    bench.measure(|snapshot| {
        let inner = snapshot.scan(&bench.index).select(["id"]);
        let mut join =
            snapshot.scan(&outer).read_all().join(JoinKind::Inner, inner, ["key"]).unwrap();
        let next = || Some(join.next_ref().unwrap()?.1?.get::<i64>(0).unwrap());
        (std::iter::from_fn(next).collect(), join.stats().1)
    })
}

#[test]
fn a_list_of_keys_overlaps_its_buckets_and_its_rows() {
    let (lab, _) = lab(u64::MAX, Shape { rows: 300_000, key: unchanged, pad: 0, fill_factor: 100 });
    type Way = fn(&Bench) -> Run;
    let ways: [(&str, Way); 3] = [
        ("in", |bench| bench.read_all(|scan| scan.prefixes(keys()))),
        ("unordered", |bench| bench.read_all(|scan| scan.prefixes(keys()).unordered())),
        ("join", join),
    ];
    for (name, run) in ways {
        for cache in [128 << 20, 1 << 20] {
            let [on, off] = lab.compare(|settings| settings.cache_size(cache), run);
            println!("{name}, {cache} bytes: {}", summary(&on, &off));
            assert!(on.values.len() > 500 && on.index_pages > 400);
            let counted = on.stats.index_pages_read + on.stats.heap_pages_read;
            assert_eq!(counted as usize, on.page_reads(), "{name}");
            // An unordered scan reads more of the table on purpose, to bridge small gaps.
            let read_once = on.stats.heap_pages_read as usize == on.heap_pages;
            assert!(on.heap_pages == off.heap_pages || (name == "unordered" && read_once));
            let index_reads = [&on, &off].map(|run| run.stats.index_pages_read);
            at_most!(index_reads[0], index_reads[1] * 21 / 20, (name, &on.stats));
            let speed_up = if cache == 1 << 20 { 10.0 } else { 30.0 };
            at_most!(on.time() * speed_up, off.time(), (name, &on.stats));
        }
    }
}

#[test]
fn directories_overlap_too() {
    // Hashes with a gap in their bits make a deep index, most of whose directories only one key needs.
    let mask = 0xFF << 56 | u64::MAX >> 24;
    let (lab, settings) =
        lab(mask, Shape { rows: 200_000, key: unchanged, pad: 0, fill_factor: 100 });
    let [on, off] = lab.compare(settings, |bench| {
        bench.table.pages().prewarm().unwrap();
        bench.read_all(|scan| scan.prefixes(0..200))
    });
    println!("{}", summary(&on, &off));
    assert!(on.values.len() == 200 && on.index_pages > 300, "{}", on.index_pages);
    assert_eq!(on.page_reads(), off.page_reads());
    at_most!(on.time() * 15.0, off.time(), on.stats);
}

#[test]
fn the_pages_of_many_duplicates_are_read_ahead() {
    for groups in [1, 100] {
        let shape = Shape { rows: 200_000, key: |id| id % groups, pad: 0, fill_factor: 100 };
        let [on, off] = lab(u64::MAX, shape).0.compare(unchanged, |bench| {
            bench.table.pages().prewarm().unwrap();
            bench.read_all(|scan| scan.prefixes(0..groups))
        });
        println!("{groups} keys: {}", summary(&on, &off));
        assert!(on.values.len() == 200_000 && on.index_pages > 140);
        assert_eq!(on.page_reads(), off.page_reads());
        at_most!(on.time() * 5.0, off.time(), (groups, on.stats));
    }
}

#[test]
fn one_key_reads_only_what_it_needs() {
    let key = |id| if id % 2 == 0 { 0 } else { id };
    let (lab, _) = lab(u64::MAX, Shape { rows: 60_000, key, pad: 0, fill_factor: 100 });
    let take = |describe: fn(Scan) -> Scan| lab.open(unchanged).take(usize::MAX, describe);
    let rare = take(|scan| scan.prefix(7));
    assert_eq!((rare.index_pages, rare.heap_pages, rare.stats.index_searches), (2, 1, 1));
    let common = take(|scan| scan.prefix(0).limit(3));
    assert_eq!((common.index_pages, common.heap_pages), (4, 1));
    at_most!(common.time(), 6.0 * LATENCY, common.stats);
}

fn summary(on: &Run, off: &Run) -> String {
    format!(
        "{} index and {} heap pages, {:.0} in flight, {:.0} ms against {:.0}",
        on.stats.index_pages_read,
        on.stats.heap_pages_read,
        on.disk.mean_in_flight,
        on.time() * 1e3,
        off.time() * 1e3
    )
}
