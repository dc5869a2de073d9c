//! Backups of a database that is in use.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use forescan::{Database, Durability, Error, Index, Row};
use forescan_aio::sim::Fault;
use forescan_tests::{assert_sound, builder};

use crate::{Item, assert_refused, files_in, item, load_items, simulated};

const ACCOUNTS: u64 = 5000;
const OPENING_BALANCE: i64 = 100;

#[derive(Row)]
struct Account {
    id: u64,
    balance: i64,
    transfers: u64,
    /// Its changing length moves rows, and makes the files grow.
    memo: String,
}

fn transfer(db: &Database, by_id: &Index<Account>, random: &mut fastrand::Rng) {
    let (from, to, amount) = (random.u64(..ACCOUNTS), random.u64(..ACCOUNTS), random.i64(1..50));
    let memo = "m".repeat(if random.u8(..20) == 0 { 20_000 } else { random.usize(..400) });
    db.write(|tx| {
        tx.update(by_id, from, |account| {
            account.balance -= amount;
            account.transfers += 1;
        })?;
        tx.update(by_id, to, |account| {
            account.balance += amount;
            account.memo.clone_from(&memo);
        })
    })
    .unwrap();
}

#[test]
fn a_backup_taken_during_transfers_is_sound_and_adds_up() {
    let folder = tempfile::tempdir().unwrap();
    let settings = Database::builder().cache_size(1 << 20).checkpoint_after(1 << 20);
    let db = settings.durability(Durability::Deferred).create(folder.path().join("bank")).unwrap();
    let mut loader = db.load::<Account>("accounts").unwrap();
    for id in 0..ACCOUNTS {
        let memo = "m".repeat(300);
        loader.push(&Account { id, balance: OPENING_BALANCE, transfers: 0, memo }).unwrap();
    }
    let accounts = loader.commit().unwrap();
    let by_id = accounts.index("by_id").on(["id"]).unique().create().unwrap();
    accounts.index("by_balance").on(["balance"]).create().unwrap();

    let (done, stop) = (AtomicU64::new(0), AtomicBool::new(false));
    let backups = thread::scope(|scope| {
        for seed in 0..2 {
            let (db, by_id, done, stop) = (&db, &by_id, &done, &stop);
            scope.spawn(move || {
                let mut random = fastrand::Rng::with_seed(seed);
                while !stop.load(SeqCst) {
                    transfer(db, by_id, &mut random);
                    done.fetch_add(1, SeqCst);
                }
            });
        }
        let backups = ["a", "b", "c", "d"].map(|name| {
            let (copy, before) = (folder.path().join(name), done.load(SeqCst));
            (db.backup(&copy), copy, before, done.load(SeqCst))
        });
        stop.store(true, SeqCst);
        backups
    });

    assert!(backups.iter().any(|(_, _, before, after)| after > before), "no transfer overlapped");
    for (outcome, copy, before, _) in backups {
        outcome.unwrap();
        let copy = Database::builder().read_only(true).open(copy).unwrap();
        assert_sound(&copy);
        let by_balance =
            copy.table::<Account>("accounts").unwrap().open_index("by_balance").unwrap();
        let rows = copy.snapshot().scan(&by_balance).collect().unwrap();
        assert_eq!(rows.len() as u64, ACCOUNTS);
        assert_eq!(
            rows.iter().map(|row| row.balance).sum::<i64>(),
            ACCOUNTS as i64 * OPENING_BALANCE
        );
        assert!(rows.iter().map(|row| row.transfers).sum::<u64>() >= before);
    }
}

#[test]
fn a_backup_leaves_out_open_transactions_and_can_be_written_to() {
    let (sim, db) = simulated();
    let (items, by_id) = load_items(&db, 100);
    let mut open = db.begin().unwrap();
    open.delete(&by_id, 0).unwrap();
    open.insert(&items, &item(100)).unwrap();
    db.backup("/copy").unwrap();
    open.commit().unwrap();

    let copy = builder(&sim).open("/copy").unwrap();
    let items = copy.table::<Item>("items").unwrap();
    copy.write(|tx| tx.insert(&items, &item(100))).unwrap();
    let rows = copy.snapshot().scan(&items.open_index("by_id").unwrap()).rows();
    assert!(rows.map(Result::unwrap).eq((0..=100).map(item)));
    assert_sound(&copy);
}

#[test]
fn a_read_only_database_can_be_backed_up_but_not_over_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let [source, copy] = ["source", "copy"].map(|name| folder.path().join(name));
    load_items(&Database::create(&source).unwrap(), 100);
    let db = Database::builder().read_only(true).open(&source).unwrap();
    db.backup(&copy).unwrap();
    for taken in [&copy, &source] {
        let before = files_in(taken);
        assert_refused(db.backup(taken), "needs a new or empty folder");
        assert!(files_in(taken) == before);
    }
    assert_eq!(Database::open(copy).unwrap().info().unwrap().tables[0].rows, 100);
}

#[test]
fn a_backup_that_runs_out_of_space_anywhere_can_be_tried_again() {
    for points in 0.. {
        let (sim, db) = simulated();
        let (items, _) = load_items(&db, 100);
        db.write(|tx| tx.insert(&items, &item(100))).unwrap();
        sim.inject(Fault::no_space().on_path("/copy").after(points));
        let outcome = db.backup("/copy");
        sim.heal();
        let Err(error) = outcome else { return assert!(points > 3) };
        assert!(matches!(error, Error::Io { .. } | Error::Stopped { .. }), "{points}: {error}");
        db.write(|tx| tx.insert(&items, &item(101))).unwrap();
        db.backup("/copy").unwrap_or_else(|again| panic!("{points}: {error}, then {again}"));
        assert_eq!(builder(&sim).open("/copy").unwrap().info().unwrap().tables[0].rows, 102);
    }
}

#[test]
fn a_panic_in_on_progress_leaves_no_backup_and_lets_the_log_go() {
    let sim = forescan_aio::sim::SimDisk::new(0);
    let settings = builder(&sim).checkpoint_after(1 << 16);
    let settings = settings.on_progress(|at| assert_ne!(at.task, "backing up to"));
    let db = settings.create("/db").unwrap();
    let (items, _) = load_items(&db, 100);
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| db.backup("/copy"))).unwrap_err();
    db.write(|tx| (100..3000).try_for_each(|id| tx.insert(&items, &item(id)))).unwrap();
    db.checkpoint().unwrap();
    let count =
        |text| sim.files().iter().filter(|(path, _)| path.to_string_lossy().contains(text)).count();
    assert!(count("/db/log-") <= 2 && count("/copy") == 0, "{sim:?}");
}
