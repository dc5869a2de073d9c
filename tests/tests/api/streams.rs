//! Scans as streams, on a runtime with one thread.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use forescan::{Database, Error, RowRef};
use forescan_aio::sim::Fault;
use futures_util::StreamExt;

use crate::{Item, item, load_items, simulated};

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, work).await.expect("it hangs") })
}

/// A filter that counts the rows it sees, and a channel that is closed when its scan is dropped.
fn spy(keep: bool) -> (impl FnMut(RowRef<'_>) -> bool + Send, Arc<AtomicU64>, mpsc::Receiver<()>) {
    let (seen, (alive, dropped)) = (Arc::new(AtomicU64::new(0)), mpsc::channel());
    let counter = seen.clone();
    let filter = move |_: RowRef<'_>| {
        let _ = &alive;
        counter.fetch_add(1, SeqCst);
        keep
    };
    (filter, seen, dropped)
}

#[track_caller]
fn assert_dropped(scan: &mpsc::Receiver<()>) {
    assert_eq!(scan.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn timers_keep_firing_during_a_cold_scan() {
    let folder = tempfile::tempdir().unwrap();
    load_items(&Database::create(folder.path()).unwrap(), 4000);
    let slow = Database::builder().simulated_latency(Duration::from_millis(40));
    let db = slow.io_depth(16).open(folder.path()).unwrap();
    let by_id = db.table::<Item>("items").unwrap().open_index("by_id").unwrap();
    block_on(async {
        let ticks = Arc::new(AtomicU64::new(0));
        let counter = ticks.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(1)).await;
                counter.fetch_add(1, SeqCst);
            }
        });
        let mut rows = db.snapshot().scan(&by_id).stream();
        for id in 0..4000 {
            assert_eq!(rows.next().await.unwrap().unwrap(), item(id));
        }
        assert!(rows.next().await.is_none());
        // A stream that blocked would let the timer fire at most once for each of its waits.
        let (stats, ticks) = (rows.stats().unwrap(), ticks.load(SeqCst));
        assert!(stats.wait_time > Duration::from_millis(100), "{stats}");
        assert!(ticks >= 20, "{ticks} ticks\n{stats}");
    });
}

#[test]
fn a_row_does_not_wait_for_the_next() {
    let (_sim, db) = simulated();
    let (_, by_id) = load_items(&db, 100);
    let (permit, permits) = mpsc::channel();
    let mut rows = db.snapshot().scan(&by_id).filter(move |_| permits.recv().is_ok()).stream();
    for id in 0..5 {
        permit.send(()).unwrap();
        assert_eq!(block_on(rows.next()).unwrap().unwrap(), item(id));
    }
}

#[test]
fn an_idle_stream_holds_its_scan_back_and_a_dropped_one_cancels_it() {
    let (_sim, db) = simulated();
    let (items, _) = load_items(&db, 20_000);
    let (filter, seen, scan) = spy(true);
    let mut rows = db.snapshot().scan(&items).filter(filter).stream();
    block_on(rows.next()).unwrap().unwrap();
    // Time enough for a scan that nothing held back to end.
    assert_eq!(scan.recv_timeout(Duration::from_millis(300)), Err(mpsc::RecvTimeoutError::Timeout));
    drop(rows);
    assert_dropped(&scan);
    assert!(seen.load(SeqCst) < 3000, "{seen:?}");
}

#[test]
fn a_scan_that_finds_nothing_can_be_cancelled() {
    let (sim, db) = simulated();
    let (items, _) = load_items(&db, 1000);
    items.pages().evict().unwrap();
    let ((filter, seen, scan), hold) = (spy(false), sim.hold_reads());
    drop(db.snapshot().scan(&items).filter(filter).stream());
    drop(hold);
    assert_dropped(&scan);
    assert_eq!(seen.load(SeqCst), 0);
}

#[test]
fn a_finished_stream_gives_a_token_and_has_let_go_of_the_database() {
    let (sim, db) = simulated();
    let (_, by_id) = load_items(&db, 100);
    let mut page = db.snapshot().scan(&by_id).limit(60).stream();
    assert_eq!(block_on(page.by_ref().count()), 60);
    let mut rest = db.snapshot().scan(&by_id).after(&page.token().unwrap()).stream();
    let rows: Vec<_> = block_on(rest.by_ref().map(Result::unwrap).collect());
    assert_eq!(rows, Vec::from_iter((60..100).map(item)));
    db.close().unwrap();
    forescan_tests::builder(&sim).open(forescan_tests::FOLDER).unwrap();
}

#[test]
fn an_error_is_the_last_item() {
    let (sim, db) = simulated();
    let (items, by_id) = load_items(&db, 1000);
    let mistaken: Vec<_> = block_on(db.snapshot().scan(&by_id).prefix("x").stream().collect());
    assert!(matches!(mistaken[..], [Err(Error::Invalid { .. })]), "{mistaken:?}");
    items.pages().evict().unwrap();
    sim.inject(Fault::io_error().for_good());
    let failed: Vec<_> = block_on(db.snapshot().scan(&by_id).stream().collect());
    assert!(matches!(failed[..], [Err(Error::Io { .. })]), "{failed:?}");
}

#[test]
#[should_panic(expected = "in the filter")]
fn a_panic_does_not_pass_for_the_end_of_the_rows() {
    let (_sim, db) = simulated();
    let (items, _) = load_items(&db, 10);
    block_on(db.snapshot().scan(&items).filter(|_| panic!("in the filter")).stream().count());
}

#[test]
fn a_dropped_cold_scan_gives_its_pins_back() {
    let (sim, db) = crate::simulated();
    let (items, by_id) = load_items(&db, 20_000);
    items.pages().evict().unwrap();
    sim.set_device(forescan_aio::sim::Device::slow());
    let mut stream = db.snapshot().scan(&by_id).read_all().stream();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(stream.next()).unwrap().unwrap();
    drop(stream);
    forescan_tests::eventually("the stream's pins were released", || db.pool().pins() == 0);
    db.close().unwrap();

    // An ordinary scan has no thread to wait for its reads, so a background thread finishes them.
    sim.kill();
    let db = forescan_tests::builder(&sim).background_threads(true).open("/db").unwrap();
    let by_id = db.open_table("items").unwrap().open_index("by_id").unwrap();
    db.snapshot().scan(&by_id).read_all().rows().nth(1000).unwrap().unwrap();
    assert!(db.pool().pins() > 0);
    sim.charge(std::time::Duration::from_secs(1));
    forescan_tests::eventually("the scan's pins were released", || db.pool().pins() == 0);
}
