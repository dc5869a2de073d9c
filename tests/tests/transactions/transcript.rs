//! Plays scripts of interleaved transactions, on rows that start as `1=10 2=20`.
//!
//! A line is `who: step; step => outcome`, where the outcome is the last step's. An outcome `a | b`
//! is `a` when serializable, and `b` under snapshot isolation. A transaction begins at its first
//! step. Ways that read by whole keys are played on hash indexes too.

use std::collections::HashMap;

use forescan::{Error, Index, IndexMethod, Isolation, Record, Result, RowRef, Transaction};

use crate::rig::{Rig, number, row};

/// How the step `read` gets its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Plain,
    Backward,
    IndexOnly,
    /// A range for each value that a row might have, nearly all of them empty.
    EmptyRanges,
    Cursor,
    CursorBackward,
    KeyList,
    UnorderedKeyList,
    GetMany,
    Get,
    Table,
}

impl Way {
    pub const INDEXED: [Self; 10] = {
        use Way::*;
        [
            Plain,
            Backward,
            IndexOnly,
            EmptyRanges,
            Cursor,
            CursorBackward,
            KeyList,
            UnorderedKeyList,
            GetMany,
            Get,
        ]
    };

    fn indexings(self) -> &'static [Indexing] {
        use {Indexing::*, Way::*};
        match self {
            Plain | Backward | IndexOnly | Cursor | CursorBackward => &[Tree],
            EmptyRanges | KeyList | UnorderedKeyList | GetMany | Get | Table => {
                &[Tree, Hash, CollidingHash]
            }
        }
    }
}

/// What finds rows by their ids, for reads and writes alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Indexing {
    Tree,
    Hash,
    /// All keys have the same hash, which must change no outcome.
    CollidingHash,
}

/// Plays a script under both isolations, for each way of reading and each kind of index.
pub fn play(ways: impl IntoIterator<Item = Way>, script: &str) {
    for way in ways {
        for &indexing in way.indexings() {
            for isolation in [Isolation::Serializable, Isolation::Snapshot] {
                let mut stage = Stage::new(way, indexing, isolation);
                for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
                    stage.play(line);
                }
            }
        }
    }
}

struct Stage {
    rig: Rig,
    index: Index,
    way: Way,
    indexing: Indexing,
    isolation: Isolation,
    open: HashMap<String, Transaction>,
}

impl Stage {
    fn new(way: Way, indexing: Indexing, isolation: Isolation) -> Self {
        let mask = if indexing == Indexing::CollidingHash { 0 } else { u64::MAX };
        let mut rig = Rig::with([1, 2], 0, |settings| {
            settings.cache_size(8 << 20).auto_vacuum(false).hash_mask(mask)
        });
        let method =
            if indexing == Indexing::Tree { IndexMethod::BTree } else { IndexMethod::Hash };
        if method != IndexMethod::BTree {
            rig.table.drop_index("by_id").unwrap();
            rig.by_id =
                rig.table.index("by_id").on(["id"]).unique().using(method).create().unwrap();
        }
        let index = match way {
            Way::IndexOnly | Way::EmptyRanges => {
                rig.table.index("covering").on(["id", "value"]).using(method).create().unwrap()
            }
            _ => rig.by_id.clone(),
        };
        Self { rig, index, way, indexing, isolation, open: HashMap::new() }
    }

    fn play(&mut self, line: &str) {
        let (who, rest) = line.split_once(':').unwrap();
        let (steps, outcomes) = rest.split_once("=>").unwrap();
        let (serializable, snapshot) = outcomes.split_once('|').unwrap_or((outcomes, outcomes));
        let expected = if self.isolation == Isolation::Snapshot { snapshot } else { serializable };
        let outcome = match steps.split(';').try_fold(String::new(), |_, step| self.step(who, step))
        {
            Ok(outcome) => outcome,
            Err(Error::Conflict) => "Conflict".into(),
            Err(Error::Duplicate { .. }) => "Duplicate".into(),
            Err(other) => other.to_string(),
        };
        let Self { way, indexing, isolation, .. } = self;
        assert_eq!(outcome, expected.trim(), "{way:?}, {indexing:?}, {isolation:?}: {line}");
    }

    fn step(&mut self, who: &str, step: &str) -> Result<String> {
        let mut words = step.split_whitespace();
        let verb = words.next().unwrap();
        let numbers: Vec<i64> =
            words.flat_map(|word| word.split(['=', '-'])).map(|n| n.parse().unwrap()).collect();
        let mut tx =
            self.open.remove(who).map_or_else(|| self.rig.db.begin_with(self.isolation), Ok)?;
        let ok = |()| "ok".to_owned();
        let outcome = match (verb, &numbers[..]) {
            ("commit", []) => return tx.commit().map(ok),
            ("rollback", []) => return Ok("ok".into()),
            ("begin", []) => Ok("ok".into()),
            ("read", &[id]) => self.read(&tx, id, id).map(show),
            ("read", &[low, high]) => self.read(&tx, low, high).map(show),
            ("set", &[id, value]) => self.rig.set(&mut tx, id, value).map(ok),
            ("insert", &[id, value]) => tx.insert(&self.rig.table, &row(id, value, 0)).map(ok),
            ("delete", &[id]) => tx.delete(&self.rig.by_id, id).map(|found| assert!(found)).map(ok),
            _ => panic!("unknown step {step:?}"),
        };
        self.open.insert(who.into(), tx);
        outcome
    }

    fn read(&self, tx: &Transaction, low: i64, high: i64) -> Result<Vec<Record>> {
        let (scan, ids) = (tx.scan(&self.index), low..=high);
        match self.way {
            Way::Plain => scan.range(ids).collect(),
            Way::Backward => scan.range(ids).reverse().collect(),
            Way::IndexOnly => scan.range(ids).select(["id", "value"]).collect(),
            Way::EmptyRanges => {
                let keys = ids.flat_map(|id| (0..100i64).map(move |value| (id, value)));
                let found = keys.map(|key| tx.scan(&self.index).prefix(key).collect());
                Ok(found.collect::<Result<Vec<_>>>()?.concat())
            }
            Way::Cursor | Way::CursorBackward => {
                let (mut cursor, mut rows) = (scan.range(ids).cursor()?, Vec::new());
                while let Some(row) =
                    if self.way == Way::Cursor { cursor.next()? } else { cursor.previous()? }
                {
                    rows.push(forescan::Row::from_ref(row)?);
                }
                Ok(rows)
            }
            Way::KeyList => scan.prefixes(ids).collect(),
            Way::UnorderedKeyList => scan.prefixes(ids).unordered().collect(),
            Way::GetMany => Ok(tx.get_many(&self.index, ids)?.into_iter().flatten().collect()),
            Way::Get => ids.filter_map(|id| tx.get(&self.index, id).transpose()).collect(),
            Way::Table => {
                let is_wanted = move |row: RowRef<'_>| ids.contains(&row.get::<i64>("id").unwrap());
                tx.scan(&self.rig.table).filter(is_wanted).collect()
            }
        }
    }
}

fn show(mut rows: Vec<Record>) -> String {
    rows.sort_by_key(|row| number(&row[0]));
    let rows: Vec<_> = rows.iter().map(|row| format!("{}={}", row[0], row[1])).collect();
    if rows.is_empty() { "nothing".into() } else { rows.join(" ") }
}
