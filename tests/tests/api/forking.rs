//! Handles that a child inherits through `fork`.

#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use forescan::{Database, Error, IoMethod};
use forescan_tests::assert_sound;
use futures_util::{FutureExt, StreamExt};

use crate::{Item, assert_refused, item, load_items};

/// Gives a child its copy of `state` to use and drop, and then the parent its own back.
fn in_a_child<T>(state: T, work: impl FnOnce(T)) -> T {
    // SAFETY: the child runs only `work`, and never returns to the test harness.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: neither call takes a pointer. The alarm ends a child that hangs.
        unsafe {
            libc::alarm(60);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| work(state))).is_err().into());
        }
    }
    let mut status = -1;
    // SAFETY: `status` outlives the call.
    while unsafe { libc::waitpid(child, &mut status, 0) } != child {}
    assert_eq!(status, 0, "the child failed");
    state
}

#[test]
fn a_child_gets_errors_and_harms_nothing() {
    for method in [IoMethod::Auto, IoMethod::Worker] {
        let folder = tempfile::tempdir().unwrap();
        let (path, copy) = (folder.path().join("db"), folder.path().join("copy"));
        let settings = Database::builder().cache_size(4 << 20).io_method(method);
        let db = settings.simulated_latency(Duration::from_micros(200)).create(&path).unwrap();
        let (items, by_id) = load_items(&db, 8000);
        let mut loader = db.load::<Item>("more").unwrap();
        loader.push(&item(0)).unwrap();
        let mut tx = db.begin().unwrap();
        tx.insert(&items, &item(8000)).unwrap();
        let stream = db.snapshot().scan(&by_id).limit(1).stream();
        // This leaves reads in flight.
        let mut rows = db.snapshot().scan(&by_id).read_all().rows();
        assert_eq!(rows.nth(20).unwrap().unwrap(), item(20));

        let state = in_a_child((db, loader, tx, rows, stream), drop);
        let (db, loader, tx, rows, _) =
            in_a_child(state, |(db, loader, tx, mut rows, mut stream)| {
                for outcome in [
                    rows.next().unwrap().map(drop),
                    stream.next().now_or_never().unwrap().unwrap().map(drop),
                    tx.commit(),
                    loader.commit().map(drop),
                    db.snapshot().get(&by_id, 1).map(drop),
                    db.snapshot().scan(&items).count().map(drop),
                    db.write(|tx| tx.insert(&items, &item(8001))),
                    items.pages().evict(),
                    db.open_table("items").map(drop),
                    db.drop_table("items"),
                    db.info().map(drop),
                    db.check().map(drop),
                    db.backup(&copy),
                    db.close(),
                ] {
                    assert_refused(outcome, "forked");
                }
            });

        assert!(matches!(Database::open(&path), Err(Error::Locked { .. })));
        assert!(rows.map(Result::unwrap).eq((21..8000).map(item)));
        tx.commit().unwrap();
        loader.commit().unwrap();
        db.close().unwrap();
        // The stream's thread may still hold the database.
        let mut attempts = std::iter::repeat_with(|| Database::open(&path));
        let db = attempts.find(|db| !matches!(db, Err(Error::Locked { .. }))).unwrap().unwrap();
        let rows: Vec<_> = db.info().unwrap().tables.iter().map(|table| table.rows).collect();
        assert_eq!(rows, [8001, 1]);
        assert_sound(&db);
    }
}
