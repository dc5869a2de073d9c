//! A scan owns all that it needs, so it can outlive its function, its thread and its handles.

use std::thread;

use forescan::{Cursor, Database, Index, IoMethod, Join, RowStream, Rows, Scan, Snapshot, Table};
use forescan::{Error, Loader, Token, Transaction};

use crate::{Item, item, load_items, simulated};

const _: () = {
    const fn owned<T: Send + 'static>() {}
    const fn shared<T: Send + Sync + 'static>() {}
    owned::<(Scan<Item>, Rows<Item>, RowStream<Item>, Cursor, Join<Item, Item>)>();
    owned::<(Transaction, Loader<Item>)>();
    shared::<(Database, Snapshot, Table<Item>, Index<Item>, Token, Error)>();
};

#[test]
fn a_scan_keeps_its_snapshot_and_its_database_alive() {
    let (_sim, db) = simulated();
    let (_, by_id) = load_items(&db, 2000);
    let mut rows = db.snapshot().scan(&by_id).rows();
    assert_eq!(rows.next().unwrap().unwrap(), item(0));
    assert_eq!(db.write(|tx| tx.delete_all(tx.scan(&by_id))).unwrap(), 2000);
    db.vacuum().unwrap();
    drop((by_id, db));
    assert!(rows.map(Result::unwrap).eq((1..2000).map(item)));
}

/// The kernel cancels a thread's io_uring requests when it exits.
#[test]
fn a_cold_scan_goes_on_after_each_of_its_threads_has_exited() {
    const ROWS: u64 = 30_000;
    // The temporary folder may be in memory, where no read is ever under way.
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    load_items(&Database::create(folder.path()).unwrap(), ROWS);
    // `Auto` is io_uring wherever that is allowed.
    for method in [IoMethod::Auto, IoMethod::Worker, IoMethod::Sync] {
        let db = Database::builder().io_method(method).open(folder.path()).unwrap();
        let items = db.table::<Item>("items").unwrap();
        items.pages().evict_everywhere().unwrap();
        let mut rows = db.snapshot().scan(&items.open_index("by_id").unwrap()).read_all().rows();
        for first in (0..200).step_by(5) {
            let leg = thread::spawn(move || {
                assert!(rows.by_ref().take(5).map(Result::unwrap).eq((first..first + 5).map(item)));
                rows
            });
            rows = leg.join().unwrap();
        }
        assert!(rows.by_ref().map(Result::unwrap).eq((200..ROWS).map(item)));
        let stats = rows.stats();
        assert!(stats.heap_pages_read > 500, "{stats}");
        assert!(method == IoMethod::Sync || stats.max_in_flight > 1, "{stats}");
    }
}
