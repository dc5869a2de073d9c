//! Real threads move money between accounts on a 1 MiB cache, under scans, vacuum, checkpoints and
//! index builds. The seed fixes what each thread tries, though not how they interleave.
//!
//! `FORESCAN_TRANSFERS` sets the number of each writer's transactions.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64};
use std::time::Duration;

use fastrand::Rng;
use forescan::{Builder, Database, Durability, Error, Index, IoMethod, Isolation, Record, Result};
use forescan::{Table, Transaction};
use forescan_aio::sim::{Device, SimDisk};
use forescan_tests::{FOLDER, assert_sound, builder, seeds};

use crate::rig::{name, number, scale};

const ACCOUNTS: i64 = 1200;
const OPENING_BALANCE: i64 = 100;
const WRITERS: u64 = 3;

struct Bank {
    db: Database,
    accounts: Table,
    by_id: Index,
    by_name: Index,
    /// New names sort last, so the leaves of old ones empty.
    next_name: AtomicI64,
}

impl Bank {
    fn open(settings: Builder, folder: &std::path::Path) -> Result<Self> {
        let settings = settings.cache_size(1 << 20).checkpoint_after(2 << 20);
        let db = settings.write_timeout(Duration::from_secs(120)).create(folder)?;
        let mut loader =
            db.load_table("accounts", "id:i64,balance:i64,name:text".parse().unwrap())?;
        for id in 0..ACCOUNTS {
            loader.push(&vec![id.into(), OPENING_BALANCE.into(), name(id * 7 % ACCOUNTS, 700)])?;
        }
        let accounts = loader.commit()?;
        let by_id = accounts.index("by_id").on(["id"]).unique().create()?;
        let by_name = accounts.index("by_name").on(["name"]).unique().create()?;
        Ok(Self { db, accounts, by_id, by_name, next_name: ACCOUNTS.into() })
    }

    fn fresh_name(&self, random: &mut Rng) -> forescan::Value {
        name(self.next_name.fetch_add(1, Relaxed), random.usize(..1400))
    }

    /// Opens the account if need be.
    fn deposit(&self, tx: &mut Transaction, id: i64, amount: i64, random: &mut Rng) -> Result<()> {
        if tx.update(&self.by_id, id, |row| row[1] = (number(&row[1]) + amount).into())? {
            return Ok(());
        }
        tx.insert(&self.accounts, &vec![id.into(), amount.into(), self.fresh_name(random)])
    }

    fn transact(&self, tx: &mut Transaction, random: &mut Rng) -> Result<()> {
        tx.set_durability(if random.u8(..8) == 0 {
            Durability::Durable
        } else {
            Durability::Deferred
        });
        let most = if random.bool() { 8 } else { ACCOUNTS };
        let (from, to, mut amount) = (random.i64(0..most), random.i64(0..most), random.i64(1..50));
        match (random.u8(..4), tx.get(&self.by_id, from)?) {
            (0, Some(closed)) => {
                amount = number(&closed[1]);
                assert!(tx.delete(&self.by_id, from)?);
            }
            (1, _) => {
                let oldest = tx.scan(&self.by_name).limit(4);
                return tx.update_all(oldest, |row| row[2] = self.fresh_name(random)).map(drop);
            }
            _ => self.deposit(tx, from, -amount, random)?,
        }
        self.deposit(tx, to, amount, random)
    }

    fn write(&self, random: &mut Rng) -> Result<()> {
        if random.bool() {
            return self.db.write(|tx| self.transact(tx, random));
        }
        let mut tx = self.db.begin_with(Isolation::Snapshot)?;
        match self.transact(&mut tx, random) {
            Ok(()) if random.u8(..4) == 0 => Ok(()),
            Ok(()) => tx.commit(),
            failed => failed,
        }
        .or_else(|error| if matches!(error, Error::Conflict) { Ok(()) } else { Err(error) })
    }

    /// Compares one snapshot's index scans with its table scan.
    fn audit(&self, random: &mut Rng) -> Result<()> {
        let by_balance = self.accounts.open_index("by_balance").ok();
        let now = self.db.snapshot();
        let mut rows = now.scan(&self.accounts).collect()?;
        assert_eq!(rows.iter().map(|row| number(&row[1])).sum::<i64>(), ACCOUNTS * OPENING_BALANCE);
        let indexes = [(Some(&self.by_id), 0), (by_balance.as_ref(), 1), (Some(&self.by_name), 2)];
        for (index, column) in indexes {
            let Some(index) = index else { continue };
            let (mut scan, backward, index_only) = (now.scan(index), random.bool(), random.bool());
            rows.sort_by_key(|row| (number(&row[column]), number(&row[0])));
            let mut expected: Vec<Record> = rows.clone();
            if backward {
                scan = scan.reverse();
                expected.reverse();
            }
            if index_only {
                scan = scan.select([self.accounts.columns()[column].name()]);
                expected.iter_mut().for_each(|row| *row = vec![row.swap_remove(column)]);
            }
            match if random.bool() { scan.collect() } else { scan.rows().collect() } {
                Err(Error::Invalid { message: why, .. })
                    if column == 1 && why.contains("dropped") => {}
                found => assert!(
                    found? == expected,
                    "{index:?}, backward {backward}, index-only {index_only}"
                ),
            }
        }
        Ok(())
    }

    fn keep_up(&self, random: &mut Rng) -> Result<()> {
        std::thread::sleep(Duration::from_millis(random.u64(..10)));
        if random.bool() { self.db.vacuum() } else { self.db.checkpoint() }
    }

    fn toggle_index(&self, random: &mut Rng) -> Result<()> {
        std::thread::sleep(Duration::from_millis(random.u64(..200)));
        match self.accounts.open_index("by_balance") {
            Ok(_) => self.accounts.drop_index("by_balance"),
            Err(_) => self.accounts.index("by_balance").on(["balance", "id"]).create().map(drop),
        }
    }

    fn run(&self, seed: u64) {
        type Job = fn(&Bank, &mut Rng) -> Result<()>;
        let (mut random, done) = (Rng::with_seed(seed), &AtomicBool::new(false));
        std::thread::scope(|threads| {
            for job in [Self::audit as Job, Self::audit, Self::keep_up, Self::toggle_index] {
                let mut random = random.fork();
                threads.spawn(move || {
                    while !done.load(Relaxed) {
                        job(self, &mut random).unwrap();
                    }
                });
            }
            let writers = Vec::from_iter((0..WRITERS).map(|_| {
                let (mut random, transfers) = (random.fork(), scale("FORESCAN_TRANSFERS", 400));
                threads.spawn(move || (0..transfers).for_each(|_| self.write(&mut random).unwrap()))
            }));
            let failures = writers.into_iter().filter_map(|writer| writer.join().err()).count();
            done.store(true, Relaxed);
            assert_eq!(failures, 0, "seed {seed}");
        });
        self.audit(&mut random).unwrap();
        // Closing ends the background threads, whose pins would be counted.
        self.db.clone().close().unwrap();
        assert_sound(&self.db);
    }
}

#[test]
fn money_is_conserved_on_a_disk_that_reorders_reads() {
    for seed in seeds(2) {
        let sim = SimDisk::new(seed);
        sim.set_device(Device { jitter: Duration::from_millis(1), ..Device::slow() });
        let settings = builder(&sim).background_threads(seed % 2 == 1);
        Bank::open(settings, FOLDER.as_ref()).unwrap().run(seed);
    }
}

#[test]
fn money_is_conserved_on_real_files_under_each_io_method() {
    for seed in seeds(1) {
        // `Auto` is io_uring wherever the kernel allows that.
        for method in [IoMethod::Auto, IoMethod::Worker, IoMethod::Sync] {
            let folder = tempfile::tempdir().unwrap();
            Bank::open(Database::builder().io_method(method), folder.path()).unwrap().run(seed);
        }
    }
}
