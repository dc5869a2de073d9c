//! The benchmark's scans, scaled down, on real files under every way of reading them.

use forescan::{Database, IoMethod};
use forescan_benches::workloads::{Scale, Scan, Table, engine};

#[test]
fn every_scan_gives_its_answer_under_every_setting() {
    // `FORESCAN_SCALE=1` runs them at full size.
    let scale =
        Scale::divided_by(std::env::var("FORESCAN_SCALE").map_or(50, |text| text.parse().unwrap()));
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let db = Database::builder().work_memory(1 << 20).create(folder.path()).unwrap();
    for table in Table::all(scale) {
        engine::create_indexes(&engine::load(&db, &table, table.rows()).unwrap(), &table).unwrap();
    }
    db.close().unwrap();

    let scans: Vec<_> = Scan::all(scale).map(|scan| (scan, scan.answer())).collect();
    // `Auto` is io_uring wherever that is to be had.
    for io in [IoMethod::Auto, IoMethod::Worker, IoMethod::Sync] {
        for setting in 0..8 {
            let [direct, prefetch, tiny] = [1, 2, 4].map(|bit| setting & bit != 0);
            let settings = Database::builder()
                .io_method(io)
                .direct_io(direct)
                .prefetch(prefetch)
                .read_only(true);
            for (scan, answer) in &scans {
                let db = settings
                    .clone()
                    .cache_size(if tiny { 1 << 20 } else { 16 << 20 })
                    .open(folder.path())
                    .unwrap();
                let (found, stats) = engine::run(&db, scan).unwrap();
                assert_eq!(
                    found, *answer,
                    "{} with {io:?}, direct {direct}, prefetch {prefetch}, tiny {tiny}",
                    scan.name
                );
                assert_eq!((stats.direct, stats.page_requests > 0), (direct, prefetch));
                assert_eq!(stats.heap_fetches, if scan.is_index_only() { 0 } else { answer.rows });
            }
        }
    }
}
