//! A closure that has lost takes a turn: it then commits, others wait for it, and nobody deadlocks.
//!
//! Most of these give turns so much patience that a wait which only a timeout could end hangs.

use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use forescan::{Error, Record, Result, Transaction};
use forescan_bufmgr::pause;

use crate::rig::{Rig, number};

const FOR_EVER: Duration = Duration::from_secs(1 << 20);

/// With no time for retries, so that any wait that counted against it would show.
fn patient(rows: i64) -> Rig {
    Rig::with(0..rows, 0, |settings| {
        settings.cache_size(16 << 20).least_patience(FOR_EVER).write_timeout(Duration::ZERO)
    })
}

/// The rig again, around a second table with the same rows.
fn second_table(rig: &Rig, rows: i64) -> Rig {
    let mut other = rig.clone();
    other.table = rig.db.create_table("other", rig.table.schema()).unwrap();
    other.by_id = other.table.index("by_id").on(["id"]).unique().create().unwrap();
    other.insert(0..rows);
    other
}

struct Rival {
    thread: JoinHandle<()>,
    is_waiting: bool,
}

impl Rival {
    /// Starts `work` on another thread, and returns once that has ended or waits in the queue.
    fn start(rig: &Rig, work: impl FnOnce(&Rig) + Send + 'static) -> Self {
        let (rig, (sender, outcome)) = (rig.clone(), mpsc::channel());
        let thread = std::thread::spawn(move || {
            let on_wait = sender.clone();
            pause::once_at("turns: waiting", move || _ = on_wait.send(true));
            work(&rig);
            let _ = sender.send(false);
        });
        Self { thread, is_waiting: outcome.recv().unwrap() }
    }

    fn incrementing(rig: &Rig, id: i64) -> Self {
        Self::start(rig, move |rig| rig.db.write(|tx| increment(rig, tx, id)).unwrap())
    }

    fn join(self) {
        self.thread.join().unwrap();
    }
}

fn add_one(row: &mut Record) {
    row[1] = (number(&row[1]) + 1).into();
}

fn increment(rig: &Rig, tx: &mut Transaction, id: i64) -> Result<()> {
    tx.update(&rig.by_id, id, add_one).map(|found| assert!(found))
}

/// Runs `work` in a closure that has a turn, as it has lost row 0 once.
fn with_turn<T>(rig: &Rig, mut work: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
    let mut has_lost = false;
    rig.db.write(|tx| {
        if !std::mem::replace(&mut has_lost, true) {
            rig.db.write(|rival| increment(rig, rival, 0))?;
        }
        increment(rig, tx, 0)?;
        work(tx)
    })
}

#[test]
fn a_large_update_commits_beside_a_writer_that_gets_in_every_attempts_way() {
    let (rig, mut rivals) = (patient(5000), Vec::new());
    let updated = rig.db.write(|tx| {
        rivals.push(Rival::incrementing(&rig, 4000));
        tx.update_all(tx.scan(&rig.by_id), add_one)
    });
    assert_eq!(updated.unwrap(), 5000);
    assert_eq!(Vec::from_iter(rivals.iter().map(|rival| rival.is_waiting)), [false, true]);
    rivals.into_iter().for_each(Rival::join);
    assert_eq!(rig.value(4000), Some(40_003));
}

#[test]
fn a_filtered_delete_commits_beside_an_inserter() {
    let (rig, mut rivals) = (patient(1000), Vec::new());
    let deleted = rig.db.write(|tx| {
        let id = 1001 + 2 * rivals.len() as i64;
        rivals.push(Rival::start(&rig, move |rig| rig.insert([id])));
        tx.delete_all(tx.scan(&rig.table).filter(|row| row.get::<i64>(0).unwrap() % 2 == 0))
    });
    assert_eq!((deleted.unwrap(), rivals.len()), (500, 2));
    rivals.into_iter().for_each(Rival::join);
    rig.assert_holds((1..=1003).step_by(2));
}

#[test]
fn a_closure_gains_priority_on_each_table_that_it_loses_on() {
    let (rig, mut rivals) = (patient(2), Vec::new());
    let other = second_table(&rig, 2);
    let outcome = rig.db.write(|tx| {
        [&rig, &other].into_iter().try_for_each(|rig| {
            rivals.push(Rival::incrementing(rig, 1));
            increment(rig, tx, 1)
        })
    });
    outcome.unwrap();
    let started = rivals.len() as i64;
    rivals.into_iter().for_each(Rival::join);
    assert_eq!(rig.value(1).unwrap() + other.value(1).unwrap(), 20 + started + 2);
}

#[test]
fn waiting_for_a_closure_that_is_at_work_takes_none_of_the_timeout() {
    let (rig, (steps, asked), (stepped, done)) = (patient(2), mpsc::channel(), mpsc::channel());
    let (winner, done) = (rig.clone(), Rc::new(done));
    let winner = std::thread::spawn(move || {
        winner.db.write(|tx| {
            loop {
                increment(&winner, tx, 1)?;
                stepped.send(()).unwrap();
                let Ok(()) = asked.recv() else { return Ok(()) };
            }
        })
    });
    done.recv().unwrap();
    for _ in 0..5 {
        let (steps, done) = (steps.clone(), done.clone());
        let step = move || {
            steps.send(()).unwrap();
            done.recv().unwrap();
        };
        pause::once_at("retry: before waiting", step);
    }
    pause::once_at("retry: before waiting", move || {
        drop(steps);
        winner.join().unwrap().unwrap();
    });
    rig.db.write(|tx| increment(&rig, tx, 1)).unwrap();
    assert_eq!(rig.value(1), Some(17));
}

#[test]
fn a_hot_row_takes_about_two_attempts_a_write_and_none_fails() {
    for threads in [128, 256] {
        let rig = Rig::with([0], 0, |settings| settings);
        let (attempts, start, writes) = (AtomicU64::new(0), Barrier::new(threads), 10 * threads);
        let count = || {
            start.wait();
            for _ in 0..10 {
                let outcome = rig.db.write(|tx| {
                    attempts.fetch_add(1, Relaxed);
                    // As a sync would, this lets the others run while the row is held.
                    increment(&rig, tx, 0).inspect(|()| std::thread::yield_now())
                });
                outcome.unwrap();
            }
        };
        std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(count))));
        let each = attempts.into_inner() as f64 / writes as f64;
        println!("{threads} threads: {each:.2} attempts a write");
        assert!(each <= 2.5, "{threads} threads: {each} attempts a write");
        assert_eq!(rig.value(0), Some(writes as i64));
    }
}

#[test]
fn turns_go_in_order_of_arrival_and_a_plain_writer_waits_for_only_one() {
    let (rig, order) = (patient(2), Arc::new(Mutex::new(Vec::new())));
    let mut rivals = Vec::new();
    let outcome = rig.db.write_once(|_| {
        for n in 0..6 {
            let order = order.clone();
            rivals.push(Rival::start(&rig, move |rig| {
                let work = |tx: &mut Transaction| {
                    increment(rig, tx, 1).inspect(|()| order.lock().unwrap().push(n))
                };
                if n < 5 { rig.db.write_once(work) } else { rig.db.write(work) }.unwrap();
            }));
        }
        Ok(())
    });
    outcome.unwrap();
    rivals.into_iter().for_each(Rival::join);
    assert_eq!(*order.lock().unwrap(), [5, 0, 1, 2, 3, 4]);
}

#[test]
fn readers_and_other_tables_go_on_during_a_turn() {
    let rig = patient(2);
    let other = second_table(&rig, 2);
    let outcome = with_turn(&rig, |_| {
        let read = |rig: &Rig| {
            assert_eq!(rig.value(0), Some(1));
            assert_eq!(rig.db.write(|tx| tx.scan(&rig.table).count()).unwrap(), 2);
        };
        let take_turn = |other: &Rig| with_turn(other, |_| Ok(())).unwrap();
        Ok([
            Rival::start(&rig, read),
            Rival::incrementing(&other, 1),
            Rival::start(&other, take_turn),
        ])
    });
    assert_eq!(outcome.unwrap().map(|rival| rival.is_waiting), [false; 3]);
}

#[test]
fn the_writers_that_waited_for_a_turn_share_a_sync() {
    let (rig, (logged, arrivals)) = (patient(9), mpsc::channel());
    rig.insert([9]);
    let mut holder = None;
    let outcome = rig.db.write_once(|_| {
        rig.sim.reset_stats();
        holder = Some(rig.sim.hold_syncs("log-"));
        Ok(Vec::from_iter((1..=8).map(|id| {
            let logged = logged.clone();
            Rival::start(&rig, move |rig| {
                pause::once_at("commit: before sync", move || logged.send(()).unwrap());
                rig.db.write(|tx| increment(rig, tx, id)).unwrap();
            })
        })))
    });
    assert_eq!(arrivals.iter().take(8).count(), 8);
    drop(holder);
    outcome.unwrap().into_iter().for_each(Rival::join);
    assert!(rig.sim.stats().syncs <= 2, "{} syncs", rig.sim.stats().syncs);
}

#[test]
fn write_once_waits_for_an_open_writer_and_lets_it_finish() {
    let rig = patient(2);
    let (other, mut open) = (second_table(&rig, 2), rig.db.begin().unwrap());
    increment(&rig, &mut open, 1).unwrap();
    let once = Rival::start(&rig, |rig| rig.db.write_once(|tx| increment(rig, tx, 1)).unwrap());
    let late = Rival::incrementing(&other, 0);
    assert!(once.is_waiting && late.is_waiting);
    increment(&other, &mut open, 1).unwrap();
    rig.db.write(|nested| increment(&rig, nested, 0)).unwrap();
    open.commit().unwrap();
    [once, late].into_iter().for_each(Rival::join);
    assert_eq!([rig.value(1), other.value(0)], [Some(12), Some(1)]);
}

#[test]
fn a_turn_does_not_wait_for_its_own_thread() {
    let rig = patient(5);
    let (other, mut idle) = (second_table(&rig, 2), rig.db.begin().unwrap());
    increment(&rig, &mut idle, 4).unwrap();
    let outcome = with_turn(&rig, |_| {
        let queued = Rival::start(&rig, |rig| rig.db.write_once(|_| Ok(())).unwrap());
        rig.db.write(|nested| increment(&rig, nested, 1))?;
        rig.db.write_once(|nested| increment(&rig, nested, 2))?;
        increment(&rig, &mut idle, 3)?;
        rig.db.vacuum()?;
        other.table.index("by_value").on(["value"]).create()?;
        rig.db.checkpoint().map(|()| queued)
    });
    idle.commit().unwrap();
    outcome.unwrap().join();
    assert_eq!([0, 1, 2, 3, 4].map(|id| rig.value(id).unwrap()), [2, 11, 21, 31, 41]);
}

#[test]
fn two_turns_may_each_go_on_to_the_others_table() {
    let (rig, both) = (patient(2), Barrier::new(2));
    let other = second_table(&rig, 2);
    std::thread::scope(|scope| {
        for (own, foreign) in [(&rig, &other), (&other, &rig)] {
            let both = &both;
            scope.spawn(move || {
                let outcome = with_turn(own, |tx| {
                    both.wait();
                    increment(foreign, tx, 1)
                });
                outcome.unwrap();
            });
        }
    });
    assert_eq!([rig.value(1), other.value(1)], [Some(11); 2]);
}

#[test]
fn a_turn_that_waits_for_another_threads_write_lapses() {
    let rig = Rig::with(0..3, 0, |settings| settings.write_timeout(Duration::ZERO));
    let hand_over = |_: &mut Transaction| {
        Rival::incrementing(&rig, 1).join();
        Rival::start(&rig, |rig| rig.db.write_once(|tx| increment(rig, tx, 2)).unwrap()).join();
        Ok(())
    };
    with_turn(&rig, hand_over).unwrap();
    rig.db.write_once(hand_over).unwrap();
    assert_eq!([0, 1, 2].map(|id| rig.value(id).unwrap()), [2, 12, 22]);
}

#[test]
fn an_idle_writer_on_another_thread_delays_one_turn() {
    let rig = Rig::with(0..2, 0, |settings| settings.write_timeout(Duration::ZERO));
    let mut idle = rig.db.begin().unwrap();
    increment(&rig, &mut idle, 1).unwrap();
    let waits = [(); 2].map(|()| {
        let rival =
            Rival::start(&rig, |rig| rig.db.write_once(|tx| increment(rig, tx, 0)).unwrap());
        let is_waiting = rival.is_waiting;
        rival.join();
        is_waiting
    });
    assert_eq!(waits, [true, false]);
    Rival::start(&rig, |rig| with_turn(rig, |_| Ok(())).unwrap()).join();
    idle.commit().unwrap();
    assert_eq!([rig.value(0), rig.value(1)], [Some(4), Some(11)]);
}

#[test]
fn a_panic_ends_a_turn() {
    let rig = patient(2);
    let fail = || with_turn(&rig, |_| -> Result<()> { panic!("on purpose") });
    assert!(std::thread::scope(|scope| scope.spawn(fail).join()).is_err());
    assert!(!Rival::incrementing(&rig, 1).is_waiting);
}

#[test]
fn a_nested_write_of_the_same_row_fails_at_once() {
    let rig = Rig::with([1], 0, |settings| settings.write_timeout(FOR_EVER));
    let mut attempts = 0;
    let outcome = rig.db.write(|outer| {
        increment(&rig, outer, 1)?;
        rig.db.write(|inner| {
            attempts += 1;
            increment(&rig, inner, 1)
        })
    });
    assert!(matches!((outcome, attempts), (Err(Error::Conflict), 1)));

    // The other way round it is the outer closure that loses, and it may do better the next time.
    let outcome = rig.db.write(|outer| {
        rig.db.write(|inner| increment(&rig, inner, 1))?;
        increment(&rig, outer, 1)
    });
    assert!(matches!(outcome, Err(Error::Conflict)));
    assert_eq!(rig.db.last_conflict().unwrap().attempts, 9);
}
