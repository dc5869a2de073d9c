//! A specimen with every kind of page of a hash index, and the ways to use it.

use std::sync::LazyLock;

use forescan::IndexMethod::Hash;
use forescan::{Database, Index, Record, Result, Table, Value};

use crate::failures;
use crate::specimen::Specimen;

pub const TABLE: &str = "hashed";
const LOADED: i64 = 2300;
const GROUPS: [i64; 4] = [0, 1, 2, 11];

/// Closed, so that its files hold everything.
pub static HASHED: LazyLock<Specimen> = LazyLock::new(|| Specimen::new(fill, true));

/// Group 0 needs a posting tree of two levels, and group 1 a small one. The rest stay in the bucket.
fn row(id: i64) -> Record {
    let group = if id < 1500 { 0 } else { (id - 1500) / 250 + 1 };
    vec![id.into(), Value::I64(if id < 2000 { group } else { id % 20 })]
}

fn fill(db: &Database) -> Result<Vec<Record>> {
    let mut loader = db.load_table(TABLE, "id:i64,group:i64".parse()?)?;
    (0..LOADED).try_for_each(|id| loader.push(&row(id)))?;
    let table = loader.commit()?;
    table.index("id").on(["id"]).unique().using(Hash).create()?;
    let by_group = table.index("group").on(["group"]).using(Hash).create()?;
    // This frees the page of a posting tree.
    db.write(|tx| tx.delete_all(tx.scan(&by_group).prefix(2)))?;
    db.vacuum()?;
    db.snapshot().scan(&table).collect()
}

/// Reads the table through both indexes.
pub fn read_all(db: &Database) -> [Result<Vec<Record>>; 3] {
    let (table, now) = (db.open_table(TABLE).unwrap(), db.snapshot());
    let [by_id, by_group] = ["id", "group"].map(|name| table.open_index(name).unwrap());
    [
        now.scan(&by_id).prefixes(0..LOADED).collect(),
        now.scan(&by_group).prefixes(0..20).collect(),
        now.scan(&by_group).prefixes(0..20).unordered().collect(),
    ]
}

pub fn read(db: &Database, indexes: &[Index]) -> usize {
    let now = db.snapshot();
    let of_index = |index: &Index| {
        let scan = || now.scan(index).prefixes(GROUPS.into_iter().chain((20..LOADED).step_by(97)));
        let parts = scan().split(3).map(drop);
        failures([scan().count(), scan().limit_each(2).count(), scan().unordered().count()])
            + failures(GROUPS.map(|key| now.get(index, key)))
            + failures([parts])
    };
    indexes.iter().map(of_index).sum()
}

/// Enough to split buckets and a posting leaf, to start a posting tree, and to take free pages.
pub fn insert(db: &Database, table: &Table) -> usize {
    let Ok(mut tx) = db.begin() else { return 1 };
    let row = |id: i64| vec![id.into(), Value::I64(if id % 10 == 0 { 0 } else { 11 })];
    // A damaged page fails every insert that needs it, so one failure is enough.
    let inserted = (LOADED..LOADED + 400).try_for_each(|id| tx.insert(table, &row(id)));
    failures([inserted, tx.commit()])
}

/// Enough for vacuum to merge pages of every kind.
pub fn change(db: &Database, table: &Table) -> usize {
    let Ok(mut tx) = db.begin() else { return 1 };
    let deleted = tx.delete_all(tx.scan(table).within("id", 40..1740));
    failures([deleted.map(drop), tx.commit()])
}
