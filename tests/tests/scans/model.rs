//! Random conditions, directions, limits and splits, held against a plain filter of the rows.

mod query;
mod world;

use fastrand::Rng;
use forescan::{Record, Result, Scan, Scannable, Snapshot, Transaction, Value};
use forescan_tests::{assert_sound, seeds};
use query::{Query, Source};
use world::{ID, ModelIndex, NAMES, Rows, World};

const QUERIES: usize = 15;

#[test]
fn every_kind_of_scan_matches_a_plain_filter() {
    for seed in seeds(12) {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let (mut world, mut rows) = World::new(random);
        let mut old = None;
        for _ in 0..2 {
            old = Some((world.db.snapshot(), rows.clone()));
            let mut tx = world.db.begin().unwrap();
            world.churn(&mut tx, &mut rows, random);
            tx.commit().unwrap();
        }
        if random.bool() {
            world.db.vacuum().unwrap();
        }
        check(&world, &Reader::Snapshot(&world.db.snapshot()), &rows, random);

        let mut tx = world.db.begin().unwrap();
        world.churn(&mut tx, &mut rows, random);
        check(&world, &Reader::Transaction(&tx), &rows, random);
        let doomed = Query::random(&world, random);
        let deleted = tx.delete_all(doomed.scan(&world, &Reader::Transaction(&tx))).unwrap();
        let expected = rows.extract_if(.., |_, row| doomed.holds(&world, row)).count();
        assert_eq!(deleted, expected as u64, "{doomed:?}");
        tx.commit().unwrap();

        let (snapshot, old_rows) = old.unwrap();
        check(&world, &Reader::Snapshot(&snapshot), &old_rows, random);
        drop(snapshot);
        check(&world, &Reader::Snapshot(&world.db.snapshot()), &rows, random);
        assert_sound(&world.db);
    }
}

enum Reader<'a> {
    Snapshot(&'a Snapshot),
    Transaction(&'a Transaction),
}

impl Reader<'_> {
    fn scan(&self, source: &impl Scannable<Record>) -> Scan {
        match self {
            Self::Snapshot(snapshot) => snapshot.scan(source),
            Self::Transaction(tx) => tx.scan(source),
        }
    }
}

fn check(world: &World, reader: &Reader<'_>, rows: &Rows, random: &mut Rng) {
    // The model does not know where rows are stored, so it takes that order from a plain scan.
    let ids = reader.scan(&world.table).select(["id"]).collect().unwrap();
    let ids = Vec::from_iter(ids.iter().map(|row| id(&row[0])));
    let mut sorted = ids.clone();
    sorted.sort_unstable();
    assert!(sorted.iter().eq(rows.keys()));

    for _ in 0..QUERIES {
        let query = Query::random(world, random);
        let mut case = Case::new(world, reader, &query, random);
        case.rows.extend(ids.iter().map(|id| &rows[id]).filter(|row| query.holds(world, row)));
        case.rows.retain(|row| !case.is_filtered || passes_filter(id(&row[ID])));
        if let Some(index) = case.order {
            case.rows.sort_by(|a, b| index.order(index.columns.len(), a, b));
        }
        for way in [Case::limits, Case::splits, Case::pages, Case::cursor] {
            world.cool(random);
            way(&case, random);
        }
    }
}

fn id(value: &Value) -> i64 {
    let Value::I64(id) = *value else { panic!("{value:?} is no id") };
    id
}

fn passes_filter(id: i64) -> bool {
    id % 3 > 0
}

/// A query, the columns to take of it, and the rows that it should give when it goes forward.
struct Case<'a> {
    world: &'a World,
    reader: &'a Reader<'a>,
    query: &'a Query,
    /// The index whose order the scan keeps.
    order: Option<&'a ModelIndex>,
    columns: Vec<usize>,
    is_filtered: bool,
    rows: Vec<&'a Record>,
}

impl<'a> Case<'a> {
    fn new(world: &'a World, reader: &'a Reader<'a>, query: &'a Query, random: &mut Rng) -> Self {
        let order = match query.source {
            Source::Index { number, .. } if random.u8(..4) > 0 => Some(&world.indexes[number]),
            _ => None,
        };
        let mut columns = match order.filter(|_| random.bool()) {
            Some(index) => index.columns.iter().map(|&(column, _)| column).collect(),
            None => Vec::from_iter(0..NAMES.len()),
        };
        columns.retain(|_| random.u8(..4) > 0);
        random.shuffle(&mut columns);
        let is_filtered = columns.contains(&ID) && random.u8(..3) == 0;
        Self { world, reader, query, order, columns, is_filtered, rows: Vec::new() }
    }

    fn scan(&self, reverse: bool) -> Scan {
        let mut scan = self.query.scan(self.world, self.reader);
        scan = scan.select(self.columns.iter().map(|&column| NAMES[column]));
        if self.order.is_none() {
            scan = scan.unordered();
        }
        if self.is_filtered {
            scan = scan.try_filter(|row| Ok(passes_filter(row.get("id")?)));
        }
        if reverse { scan.reverse() } else { scan }
    }

    fn expected(&self, reverse: bool) -> Vec<&'a Record> {
        if reverse { self.rows.iter().rev().copied().collect() } else { self.rows.clone() }
    }

    #[track_caller]
    fn assert_same(&self, found: &[Record], expected: &[&Record], how: &str) {
        let is_same = |(found, expected): (&Record, &&Record)| {
            found.iter().eq(self.columns.iter().map(|&column| &expected[column]))
        };
        let Self { world, query, order, columns, .. } = self;
        assert!(
            found.len() == expected.len() && found.iter().zip(expected).all(is_same),
            "{how}: {} rows for {}\n{query:?}\n{:?}\nof {columns:?} by {:?}",
            found.len(),
            expected.len(),
            world.values,
            order.map(|index| &index.columns),
        );
    }

    fn limits(&self, random: &mut Rng) {
        let reverse = random.bool();
        let mut expected = self.expected(reverse);
        let each = match (&self.query.source, self.order) {
            (Source::Index { prefixes, ranges, .. }, Some(index))
                if ranges.len() <= 1 && random.bool() =>
            {
                let each = random.choice([0, 1, 2, 50]).unwrap();
                let groups = expected.chunk_by(|a, b| index.order(prefixes[0].len(), a, b).is_eq());
                expected = groups.flat_map(|group| group.iter().take(each)).copied().collect();
                Some(each as u64)
            }
            _ => None,
        };
        let limit = random.choice([None, None, Some(0), Some(1), Some(7), Some(600)]).unwrap();
        expected.truncate(limit.unwrap_or(u64::MAX) as usize);
        let scan = || {
            let scan = each.into_iter().fold(self.scan(reverse), Scan::limit_each);
            limit.into_iter().fold(scan, Scan::limit)
        };
        let how = format!("reverse {reverse}, limit {limit:?}, each {each:?}");
        self.assert_same(&read(scan(), random), &expected, &how);
        self.world.cool(random);
        assert_eq!(scan().count().unwrap(), expected.len() as u64, "{how}: {:?}", self.query);
    }

    fn splits(&self, random: &mut Rng) {
        let (reverse, count) = (random.bool(), random.choice([1, 2, 3, 40]).unwrap());
        let mut parts = self.scan(reverse).split(count).unwrap();
        assert_eq!(parts.len(), count);
        let halves = parts.pop().unwrap().split(2).unwrap();
        parts.extend(halves);
        let found = Vec::from_iter(parts.into_iter().flat_map(|part| read(part, random)));
        self.assert_same(&found, &self.expected(reverse), &format!("reverse {reverse} in {count}"));

        let counts = self.scan(reverse).split(count).unwrap().into_iter().map(Scan::count);
        assert_eq!(counts.sum::<Result<u64>>().unwrap(), found.len() as u64, "{:?}", self.query);
    }

    /// Takes a few pages by their tokens, and the rest in parts.
    fn pages(&self, random: &mut Rng) {
        if self.order.is_none() {
            return;
        }
        let (reverse, mut found, mut token) = (random.bool(), Vec::new(), None);
        for _ in 0..4 {
            let scan = token.iter().fold(self.scan(reverse), Scan::after);
            let mut page = scan.limit(random.choice([1, 5, 200]).unwrap()).rows();
            found.extend(page.by_ref().map(Result::unwrap));
            token = page.token().or(token);
        }
        for part in token.iter().fold(self.scan(reverse), Scan::after).split(2).unwrap() {
            found.extend(read(part, random));
        }
        self.assert_same(&found, &self.expected(reverse), &format!("pages, reverse {reverse}"));
    }

    fn cursor(&self, random: &mut Rng) {
        let Some(index) = self.order else { return };
        let mut cursor = self.scan(false).cursor().unwrap();
        // The rows before `behind` lie behind the cursor, and those from `ahead` on lie ahead.
        let all = self.rows.len();
        let (mut behind, mut ahead) = (all, 0);
        for _ in 0..12 {
            if random.u8(..4) == 0 {
                let key_len = random.usize(1..=index.key_len);
                let row = Vec::from_iter((0..=ID).map(|at| self.world.values.pick(at, random)));
                let key = index.columns[..key_len].iter().map(|&(column, _)| row[column].clone());
                cursor.seek(Vec::from_iter(key)).unwrap();
                behind = self.rows.partition_point(|at| index.order(key_len, at, &row).is_lt());
                ahead = behind;
            }
            let forward = random.bool();
            for _ in 0..random.choice([1, 2, 20, 300]).unwrap() {
                let row = if forward { cursor.next() } else { cursor.previous() }.unwrap();
                let found = row.map(|row| row.values().map(|value| value.to_value()).collect());
                let at = if forward {
                    Some(ahead).filter(|&at| at < all)
                } else {
                    behind.checked_sub(1)
                };
                self.assert_same(found.as_slice(), at.map(|at| self.rows[at]).as_slice(), "cursor");
                (behind, ahead) = match at {
                    Some(at) => (at, at + 1),
                    None if forward => (all, all),
                    None => (0, 0),
                };
            }
        }
    }
}

/// All the rows of a scan, by one of the ways to get them.
fn read(scan: Scan, random: &mut Rng) -> Vec<Record> {
    match random.u8(..3) {
        0 => scan.collect().unwrap(),
        1 => scan.rows().map(Result::unwrap).collect(),
        _ => {
            let mut rows = Vec::new();
            for batch in scan.batches().map(Result::unwrap) {
                assert!((1..=4096).contains(&batch.rows));
                let row =
                    |row| batch.columns.iter().map(|column| column.get(row).to_value()).collect();
                rows.extend((0..batch.rows).map(row));
            }
            rows
        }
    }
}
