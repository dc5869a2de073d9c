//! Adding a column to a table that is in use.

use forescan::{Column, Row, Type};
use forescan_tests::{FOLDER, assert_sound, builder};

use crate::{Item, assert_refused, files_in, item, load_items, simulated};

#[derive(Row, Debug, PartialEq)]
struct NewItem {
    #[row(default = 5)]
    stock: i64,
    id: u64,
    name: String,
    colour: Option<String>,
}

fn with_defaults(id: u64) -> NewItem {
    NewItem { stock: 5, id, name: item(id).name, colour: None }
}

#[test]
fn adding_columns_changes_no_page_and_the_manifest_only_once() {
    let folder = tempfile::tempdir().unwrap();
    let db = forescan::Database::create(folder.path()).unwrap();
    load_items(&db, 1000);
    db.checkpoint().unwrap();
    let before = files_in(folder.path());
    let items = db.upgrade_table::<NewItem>("items").unwrap();
    db.checkpoint().unwrap();
    let after = files_in(folder.path());
    // The log only notes that there is a new manifest.
    let changed = after.keys().filter(|&path| before.get(path) != after.get(path));
    let changed = Vec::from_iter(changed.filter(|path| !path.to_string_lossy().contains("/log-")));
    assert!(matches!(changed[..], [only] if only.ends_with("manifest")), "{changed:?}");
    let by_id = items.open_index("by_id").unwrap();
    assert_eq!(db.snapshot().get(&by_id, 7).unwrap(), Some(with_defaults(7)));
    db.close().unwrap();

    let db = forescan::Database::builder().read_only(true).open(folder.path()).unwrap();
    let items = db.upgrade_table::<NewItem>("items").expect("there is nothing left to write");
    assert_eq!(db.snapshot().scan(&items).limit(1).collect().unwrap(), [with_defaults(0)]);
}

/// A repeated scan skips the pages' headers if it can, and those say which columns the packed rows have.
#[test]
fn packed_rows_from_before_and_after_a_change_of_columns_read_right_in_every_scan() {
    #[derive(Row)]
    struct Old {
        dropped: i64,
        id: i64,
        value: i64,
    }
    #[derive(Row, PartialEq)]
    struct New {
        id: i64,
        value: i64,
    }
    let (_sim, db) = simulated();
    let (even, odd) = ((0..4000).step_by(2), (1..4000).step_by(2));
    let new = |id| New { id, value: id * 7 };
    let mut loader = db.load::<Old>("t").unwrap();
    even.for_each(|id| loader.push(&Old { dropped: -id, id, value: id * 7 }).unwrap());
    loader.commit().unwrap();
    db.alter(|change| change.drop_column("t", "dropped")).unwrap();
    let table = db.table::<New>("t").unwrap();
    db.write(|tx| odd.clone().try_for_each(|id| tx.insert(&table, &new(id)))).unwrap();
    db.vacuum().unwrap();
    let by_id = table.index("by_id").on(["id"]).create().unwrap();
    // Old and new rows take turns, so a chunk may begin with either.
    for first in 0..4 {
        let rows = db.snapshot().scan(&by_id).range(first..).rows();
        assert!(rows.map(Result::unwrap).eq((first..4000).map(new)));
    }
}

#[test]
fn older_handles_scans_and_transactions_go_on() {
    let (sim, db) = simulated();
    let (old_items, old_by_id) = load_items(&db, 1000);
    let mut open_scan = db.snapshot().scan(&old_by_id).rows();
    assert_eq!(open_scan.next().unwrap().unwrap(), item(0));
    let mut open_writer = db.begin().unwrap();
    open_writer.insert(&old_items, &item(1000)).unwrap();

    let items = db.upgrade_table::<NewItem>("items").unwrap();
    open_writer.insert(&old_items, &item(1001)).unwrap();
    open_writer.commit().unwrap();
    let by_stock = items.index("by_stock").on(["stock"]).create().unwrap();
    let by_id = items.open_index("by_id").unwrap();
    db.write(|tx| tx.update(&by_id, 1, |item| item.stock = 9)).unwrap();
    db.write(|tx| tx.update(&old_by_id, 1, |item| item.name = "renamed".into())).unwrap();
    db.write(|tx| tx.insert(&old_items, &item(1002))).unwrap();
    assert!(open_scan.map(Result::unwrap).eq((1..1000).map(item)));
    assert_eq!(db.snapshot().scan(&by_stock).prefix(5).count().unwrap(), 1002);

    sim.kill();
    drop(db);
    let db = builder(&sim).open(FOLDER).unwrap();
    let by_id = db.table::<NewItem>("items").unwrap().open_index("by_id").unwrap();
    let renamed = NewItem { stock: 9, name: "renamed".into(), ..with_defaults(1) };
    let expected = [renamed, with_defaults(1000), with_defaults(1001), with_defaults(1002)];
    assert_eq!(db.snapshot().get_many(&by_id, [1, 1000, 1001, 1002]).unwrap(), expected.map(Some));
    assert_sound(&db);
}

#[test]
fn an_upgrade_that_cannot_finish_adds_nothing() {
    #[derive(Row, Debug)]
    struct Renamed {
        id: u64,
        title: Option<String>,
    }
    #[derive(Row, Debug)]
    struct Required {
        id: u64,
        name: String,
        colour: Option<String>,
        stock: i64,
    }
    let (_sim, db) = simulated();
    let (items, _) = load_items(&db, 10);
    assert_refused(db.upgrade_table::<Renamed>("items"), r#"stored column "name" has no field"#);
    assert_refused(db.upgrade_table::<Required>("items"), "it needs a default");
    assert_refused(items.add_column(Column::new("stock", Type::I64)), "needs a default");
    assert_refused(items.add_column(Column::new("id", Type::I64).nullable()), "exists already");
    assert_refused(
        items.add_column(Column::new("n", Type::I64).with_default("x")),
        "not a valid i64",
    );
    assert_eq!(db.table::<Item>("items").unwrap().schema().to_string(), "id:u64,name:text");
}

#[test]
fn threads_can_start_up_at_once() {
    for existing in [false, true] {
        let (_sim, db) = simulated();
        existing.then(|| load_items(&db, 10));
        let start = std::sync::Barrier::new(4);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    start.wait();
                    db.upgrade_table::<NewItem>("items").unwrap();
                });
            }
        });
        assert_eq!(db.open_table("items").unwrap().columns().len(), 4);
    }
}

#[test]
fn a_transaction_that_has_written_can_write_a_column_that_is_added_meanwhile() {
    let (_sim, db) = simulated();
    let (items, _) = load_items(&db, 0);
    let mut tx = db.begin().unwrap();
    tx.insert(&items, &item(1)).unwrap();
    let wider = db.upgrade_table::<NewItem>("items").unwrap();
    let red = NewItem { stock: 9, colour: Some("red".into()), ..with_defaults(2) };
    tx.insert(&wider, &red).unwrap();
    tx.commit().unwrap();
    assert_eq!(db.snapshot().scan(&wider).collect().unwrap(), [with_defaults(1), red]);
}
