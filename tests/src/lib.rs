//! What the whole-engine tests in `tests/` share.

#![forbid(unsafe_code)]

pub mod lab;

use forescan::{Builder, Database};
use forescan_aio::sim::SimDisk;
use forescan_bufmgr::pause;

/// The folder of a database on a simulated disk.
pub const FOLDER: &str = "/db";

/// Settings for a database on `sim`, with the smallest cache.
pub fn builder(sim: &SimDisk) -> Builder {
    Database::builder().on_disk(sim.disk()).cache_size(1 << 20).work_memory(1 << 20)
}

/// The seeds of a property test: `quick` of them, or as many as `FORESCAN_SEEDS` says, or only
/// `FORESCAN_SEED`.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    let setting =
        |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    match setting("FORESCAN_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("FORESCAN_SEEDS").unwrap_or(quick),
    }
}

/// How many times `work` pins a page.
pub fn pins_for<T>(work: impl FnOnce() -> T) -> u64 {
    let before = pause::pins_taken();
    work();
    pause::pins_taken() - before
}

/// Asserts that `check` finds nothing wrong, and that no page is left pinned.
#[track_caller]
pub fn assert_sound(db: &Database) {
    let problems = db.check().expect("the check runs").problems;
    assert!(problems.is_empty(), "{problems:#?}");
    db.pool().disk().drain_all();
    assert_eq!(db.pool().pins(), 0, "a page is still pinned");
}

/// Waits for another thread to bring something about. Only a test that fails meets the deadline.
#[track_caller]
pub fn eventually(what: &str, has_happened: impl Fn() -> bool) {
    for _ in 0..30_000 {
        if has_happened() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    panic!("it never happened that {what}");
}
