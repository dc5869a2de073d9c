//! Tables and indexes come and go while readers and writers are open.

use forescan::Error;

use crate::rig::{Rig, WIDE, ids};

#[test]
fn a_scan_outlives_its_index_and_the_reuse_of_its_rows_slots() {
    let rig = Rig::new(0..40, WIDE);
    rig.delete(20..30);
    let mut rows = rig.names().rows();
    assert_eq!(ids(rows.by_ref().take(1)), [0]);
    rig.table.drop_index("by_name").unwrap();
    // Vacuum no longer removes the dropped index's entries, yet it marks their pages all-visible.
    rig.db.vacuum().unwrap();
    rig.insert(50..54);
    assert_eq!(ids(rows), Vec::from_iter((1..20).chain(30..40)));
    assert!(matches!(rig.names().count(), Err(Error::Invalid { .. })));
}

#[test]
fn a_snapshot_outlives_its_table() {
    let rig = Rig::with(0..1000, WIDE, |settings| settings);
    rig.insert(1000..1100);
    let (before, stored) = (rig.db.snapshot(), rig.sim.files().len());
    rig.db.drop_table("t").unwrap();
    rig.db.checkpoint().unwrap();
    assert_eq!(ids(before.scan(&rig.by_name).rows()), Vec::from_iter(0..1100));
    assert!(matches!(rig.db.snapshot().scan(&rig.table).count(), Err(Error::Invalid { .. })));
    drop(before);
    rig.db.checkpoint().unwrap();
    assert_eq!(rig.sim.files().len(), stored - 4, "two heaps and two indexes have gone");
}

#[test]
fn an_older_snapshot_finds_a_new_table_empty_and_cannot_use_a_new_index() {
    let rig = Rig::new(1..=3, 0);
    let before = rig.db.snapshot();
    rig.db.write(|tx| rig.set(tx, 1, 99)).unwrap();
    let by_value = rig.table.index("by_value").on(["value"]).create().unwrap();
    let mut loader = rig.db.load_table("new", rig.table.schema()).unwrap();
    loader.push(&rig.row(1)).unwrap();
    let new = loader.commit().unwrap();

    assert!(matches!(before.scan(&by_value).count(), Err(Error::Conflict)));
    assert_eq!(before.scan(&new).count().unwrap(), 0);
    assert_eq!(before.get(&rig.by_id, 1).unwrap(), Some(rig.row(1)));
    assert_eq!(ids(rig.db.snapshot().scan(&by_value).rows()), [2, 3, 1]);
    assert_eq!(rig.db.snapshot().scan(&new).count().unwrap(), 1);
}

#[test]
fn a_change_of_the_catalog_dooms_the_tables_open_writers_and_no_others() {
    let changes: [fn(&Rig); 3] = [
        |rig| drop(rig.table.index("by_value").on(["value"]).create().unwrap()),
        |rig| rig.table.drop_index("by_name").unwrap(),
        |rig| rig.db.drop_table("t").unwrap(),
    ];
    for change in changes {
        let rig = Rig::new(1..=3, 0);
        let other = rig.db.create_table("other", rig.table.schema()).unwrap();
        let [mut writer, mut reader, mut stranger, mut idle] =
            [(); 4].map(|()| rig.db.begin().unwrap());
        writer.insert(&rig.table, &rig.row(4)).unwrap();
        reader.get(&rig.by_id, 1).unwrap();
        reader.insert(&other, &rig.row(1)).unwrap();
        stranger.insert(&other, &rig.row(2)).unwrap();
        change(&rig);
        assert!(matches!(writer.commit(), Err(Error::Conflict)));
        assert!(matches!(reader.commit(), Err(Error::Conflict)));
        assert!(matches!(idle.insert(&rig.table, &rig.row(5)), Err(Error::Conflict)));
        stranger.commit().unwrap();
        assert_eq!(ids(rig.db.snapshot().scan(&other).rows()), [2]);
        forescan_tests::assert_sound(&rig.db);
    }
}

#[test]
fn write_retries_into_an_index_that_was_built_meanwhile() {
    let (rig, mut by_value) = (Rig::new([1], 0), None);
    let outcome = rig.db.write(|tx| {
        tx.insert(&rig.table, &rig.row(2))?;
        by_value = Some(rig.table.index("by_value").on(["value"]).create()?);
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(ids(rig.db.snapshot().scan(&by_value.unwrap()).rows()), [1, 2]);
}
