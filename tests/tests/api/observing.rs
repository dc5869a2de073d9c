//! What an application can see of the engine: events, progress and the cache's contents.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use forescan_aio::sim::SimDisk;
use forescan_tests::{FOLDER, builder};
use tracing::{Event, Metadata, Subscriber, field, span};

use crate::{item, load_items, simulated};

thread_local!(static EVENTS: RefCell<Vec<String>> = RefCell::default());

/// Keeps each thread's events apart, as other tests run beside this one.
struct Recorder;

impl Subscriber for Recorder {
    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().target().to_owned();
        event.record(&mut |field: &field::Field, value: &dyn Debug| {
            line += &format!(" {field}={value:?}");
        });
        let _ = EVENTS.try_with(|events| events.borrow_mut().push(line));
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[track_caller]
fn assert_traced(parts: [&str; 2]) {
    let events = EVENTS.take();
    let is_it = |event: &String| {
        event.starts_with("forescan") && parts.iter().all(|part| event.contains(part))
    };
    assert!(events.iter().any(is_it), "{parts:?} is not in {events:#?}");
}

#[test]
fn checkpoints_vacuum_and_recovery_are_traced() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let (sim, db) = simulated();
    let (items, by_id) = load_items(&db, 100);
    db.write(|tx| tx.delete(&by_id, 1)).unwrap();
    EVENTS.take();
    db.checkpoint().unwrap();
    assert_traced(["message=checkpoint", "folder=/db"]);
    db.vacuum().unwrap();
    assert_traced(["message=vacuum", "table=\"items\""]);
    db.write(|tx| tx.insert(&items, &item(1))).unwrap();
    sim.kill();
    drop(db);
    assert_traced(["closing failed", "error="]);
    builder(&sim).open(FOLDER).unwrap();
    assert_traced(["replayed the log", "folder=/db"]);
}

#[test]
fn long_work_reports_its_progress_up_to_the_end() {
    let (sim, reports) = (SimDisk::new(1), Arc::new(Mutex::new(BTreeMap::<_, Vec<_>>::new())));
    let log = reports.clone();
    let settings = builder(&sim).auto_vacuum(false).on_progress(move |progress| {
        let task = format!("{} {}", progress.task, progress.subject);
        log.lock().unwrap().entry(task).or_default().push((progress.done, progress.total));
    });
    let db = settings.create(FOLDER).unwrap();
    let assert_reported = |expected: &[&str]| {
        let reports = std::mem::take(&mut *reports.lock().unwrap());
        for &task in expected {
            let steps = reports.get(task).unwrap_or_else(|| panic!("no {task:?} in {reports:?}"));
            assert!(
                steps.len() > 1 && steps.iter().all(|(done, total)| done <= total),
                "{steps:?}"
            );
            assert!(steps.iter().any(|(done, total)| done == total), "{task}: {steps:?}");
        }
    };
    let (_, by_id) = load_items(&db, 3000);
    assert_reported(&["sorting keys by_id", "writing index by_id"]);
    db.write(|tx| tx.delete_all(tx.scan(&by_id).range(..500))).unwrap();
    db.vacuum().unwrap();
    assert_reported(&["vacuuming items"]);
    db.check().unwrap();
    assert_reported(&["checking pages items", "checking rows items", "checking index by_id"]);
    db.backup("/copy").unwrap();
    assert_reported(&["backing up to /copy"]);
}

#[test]
fn prewarmed_pages_need_no_reads_and_evicted_ones_keep_their_changes() {
    let (_sim, db) = simulated();
    let (items, by_id) = load_items(&db, 2000);
    let scan = || db.snapshot().scan(&by_id).for_each(|_| Ok(())).unwrap();
    db.write(|tx| tx.update(&by_id, 7, |item| item.name = "changed".into())).unwrap();
    for pages in [items.pages(), by_id.pages()] {
        pages.evict().unwrap();
        assert_eq!(pages.cached().unwrap(), 0);
    }
    items.pages().range(10..20).prewarm().unwrap();
    assert_eq!(items.pages().cached().unwrap(), 10);
    items.pages().range(15..).evict().unwrap();
    assert_eq!(items.pages().cached().unwrap(), 5);
    assert!(scan().heap_pages_read > 30);

    for pages in [items.pages(), by_id.pages()] {
        pages.evict_everywhere().unwrap();
        pages.prewarm().unwrap();
        assert_eq!(pages.cached().unwrap(), pages.count());
    }
    assert_eq!(scan().reads, 0);
    assert_eq!(db.snapshot().get(&by_id, 7).unwrap().unwrap().name, "changed");
}
