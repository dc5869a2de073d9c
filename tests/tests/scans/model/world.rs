//! A random table with random indexes, and a plain copy of its rows.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use fastrand::Rng;
use forescan::{Column, Database, Index, Record, Table, Transaction, Value, asc, desc};

use crate::keys::{TYPES, compare, value};

/// The first five have random types, and `e` is added after the load.
pub const NAMES: [&str; 7] = ["a", "b", "c", "d", "e", "id", "pad"];
pub const RANDOM_COLUMNS: usize = 5;
pub const ID: usize = 5;
const ADDED: usize = 4;
const PAD: usize = 6;

/// Rows by their ids, with their columns in the order of [`NAMES`].
pub type Rows = BTreeMap<i64, Record>;

pub struct World {
    pub db: Database,
    pub table: Table,
    /// The first is unique, and on `id`.
    pub indexes: Vec<ModelIndex>,
    pub values: Values,
}

pub struct ModelIndex {
    pub index: Index,
    /// Each column, the included ones too, and whether it descends.
    pub columns: Vec<(usize, bool)>,
    pub key_len: usize,
}

/// What the columns hold.
#[derive(Debug)]
pub struct Values {
    /// Each random column's type, and whether it allows NULL.
    types: [(&'static str, bool); RANDOM_COLUMNS],
    /// Strings have so many bytes before and after those that differ. The first make a tree tall, and
    /// the second are cut off its separators.
    margins: [usize; 2],
    next_id: i64,
}

impl Values {
    pub fn pick(&self, column: usize, random: &mut Rng) -> Value {
        let Some(&(ty, is_nullable)) = self.types.get(column) else {
            return random.i64(0..self.next_id).into();
        };
        let [before, after] = self.margins.map(|length| "m".repeat(length));
        match value(ty, random) {
            _ if is_nullable && random.u8(..6) == 0 => Value::Null,
            Value::Text(text) => format!("{before}{text}{after}").into(),
            Value::Bytes(bytes) => [before.as_bytes(), &bytes, after.as_bytes()].concat().into(),
            Value::F64(_) if random.bool() => {
                let exact = (1u64 << 53) as f64;
                random.choice([0.1, 255.0, exact, exact + 2.0, i64::MAX as f64]).unwrap().into()
            }
            other => other,
        }
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        self.types.get(column).is_none_or(|(ty, _)| TYPES[1..6].contains(ty))
    }

    fn new_row(&mut self, random: &mut Rng) -> (i64, Record) {
        let id = self.next_id;
        self.next_id += 1;
        let mut row = Vec::from_iter((0..RANDOM_COLUMNS).map(|column| self.pick(column, random)));
        row.extend([id.into(), pad(random)]);
        (id, row)
    }

    fn definition(&self, column: usize) -> Column {
        let (ty, is_nullable) = self.types[column];
        let definition = Column::new(NAMES[column], ty.parse().unwrap());
        if is_nullable { definition.nullable() } else { definition }
    }
}

/// Now and then it makes a row longer than a page.
fn pad(random: &mut Rng) -> Value {
    "p".repeat(if random.u8(..100) == 0 { 9000 } else { random.usize(..300) }).into()
}

/// The added column is stored last.
fn stored(row: &Record) -> Record {
    let mut row = row.clone();
    row[ADDED..].rotate_left(1);
    row
}

impl World {
    pub fn new(random: &mut Rng) -> (Self, Rows) {
        // Strings have the most ways to go wrong.
        let types = [(); RANDOM_COLUMNS].map(|()| {
            let ty = if random.u8(..4) == 0 { "text" } else { random.choice(TYPES).unwrap() };
            (ty, random.bool())
        });
        let margins = random.choice([[0, 0], [450, 0], [0, 450], [300, 150]]).unwrap();
        let mut values = Values { types, margins, next_id: 0 };
        let count = random.choice([1, 60, 1500, 1500, 4000]).unwrap();
        let mut rows = Rows::from_iter((0..count).map(|_| values.new_row(random)));

        let db = crate::database();
        let first = Vec::from_iter((0..ADDED).map(|column| values.definition(column).to_string()));
        let schema = format!("{},id:i64,pad:text", first.join(",")).parse().unwrap();
        let mut loader = db.load_table("t", schema).unwrap().fill_factor(80).unwrap();
        let default = values.pick(ADDED, random);
        for row in rows.values_mut() {
            row[ADDED] = default.clone();
            loader.push(&stored(row)[..NAMES.len() - 1].to_vec()).unwrap();
        }
        let added = values.definition(ADDED).with_default(default);
        let table = loader.commit().unwrap().add_column(added).unwrap();

        let by_id = table.index("by_id").on(["id"]).unique().create().unwrap();
        let mut indexes = vec![ModelIndex { index: by_id, columns: vec![(ID, false)], key_len: 1 }];
        indexes.extend(["x", "y", "z"].map(|name| ModelIndex::new(&table, name, random)));
        (Self { db, table, indexes, values }, rows)
    }

    /// Inserts, updates and deletes some rows, here and in the model.
    pub fn churn(&mut self, tx: &mut Transaction, rows: &mut Rows, random: &mut Rng) {
        let by_id = &self.indexes[0].index;
        for _ in 0..random.choice([3, 30, 300]).unwrap() {
            let id = random.i64(0..self.values.next_id);
            match (rows.get_mut(&id), random.u8(..4)) {
                (None, _) | (_, 0) => {
                    let (id, row) = self.values.new_row(random);
                    tx.insert(&self.table, &stored(&row)).unwrap();
                    rows.insert(id, row);
                }
                (_, 1) => assert!(tx.delete(by_id, id).unwrap() && rows.remove(&id).is_some()),
                (Some(row), _) => {
                    match random.usize(..2 * RANDOM_COLUMNS) {
                        column @ ..RANDOM_COLUMNS => row[column] = self.values.pick(column, random),
                        _ => row[PAD] = pad(random),
                    }
                    assert!(tx.update(by_id, id, |old| *old = stored(row)).unwrap());
                }
            }
        }
    }

    /// Makes the table cold, or an index, or both, or neither.
    pub fn cool(&self, random: &mut Rng) {
        let indexes = self.indexes.iter().map(|model| model.index.pages());
        for pages in indexes.chain([self.table.pages()]).filter(|_| random.u8(..3) == 0) {
            pages.evict().unwrap();
        }
    }
}

impl ModelIndex {
    fn new(table: &Table, name: &str, random: &mut Rng) -> Self {
        let mut order = Vec::from_iter(0..=ID);
        random.shuffle(&mut order[..ID]);
        order.swap(random.usize(1..=ID), ID);
        let key_len = random.usize(1..=3);
        let columns = Vec::from_iter(
            (0..random.usize(key_len..=4)).map(|at| (order[at], at < key_len && random.bool())),
        );
        let key = columns[..key_len].iter().map(|&(column, descends)| {
            if descends { desc(NAMES[column]) } else { asc(NAMES[column]) }
        });
        let included = columns[key_len..].iter().map(|&(column, _)| NAMES[column]);
        let index = table.index(name).on(key).include(included).create().unwrap();
        Self { index, columns, key_len }
    }

    /// The order of two rows by the index's first so many columns. NULL is last either way.
    pub fn order(&self, columns: usize, a: &Record, b: &Record) -> Ordering {
        let by = |&(column, descends): &(usize, bool)| {
            let (a, b) = (&a[column], &b[column]);
            if descends && !a.is_null() && !b.is_null() { compare(b, a) } else { compare(a, b) }
        };
        self.columns[..columns].iter().map(by).fold(Ordering::Equal, Ordering::then)
    }
}
