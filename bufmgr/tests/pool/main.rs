//! Pins, optimistic reads and the read stream, driven by hand.

mod optimistic_reads;
mod stream;

use std::path::Path;
use std::sync::Arc;

use forescan_aio::Mode;
use forescan_aio::sim::{Device, SimDisk};
use forescan_bufmgr::{
    BulkWriter, FileId, PageKind, PageMut, PageNo, PagedFile, PinSet, Pool, Role, Settings,
};

/// A file of 1,000 pages, each of which ends in the low byte of its number.
fn file(frames: usize) -> (SimDisk, Arc<Pool>, Arc<PagedFile>) {
    let sim = SimDisk::new(0);
    sim.set_device(Device::slow());
    let pool =
        Pool::new(sim.disk(), Path::new("/"), Settings { frames, ..Settings::default() }).unwrap();
    let mut writer =
        BulkWriter::new(pool.open_file(FileId(1), Role::Heap, Mode::CreateNew, 0).unwrap())
            .unwrap();
    for number in 0..1000 {
        let mut page = PageKind::Heap.blank();
        page[8191] = number as u8;
        writer.append(&page).unwrap();
    }
    (sim, pool, writer.finish().unwrap())
}

#[test]
fn a_pin_set_holds_one_shared_pin_a_page_and_releases_all_when_dropped() {
    let (_, pool, file) = file(1024);
    let pins = PinSet::new(&pool);
    // Far more pages than its array has places.
    let mut held: Vec<_> =
        (0..1500).map(|n| pins.pin(&file, PageNo(n * 7 % 500)).unwrap()).collect();
    assert!(held.iter().all(|pin| pin.read()[8191] == pin.page().0 as u8));
    assert_eq!((pool.pins(), pins.most_pinned()), (500, 500));
    held.truncate(200);
    assert_eq!(pool.pins(), 200);
    std::mem::forget(held);
    drop(pins);
    assert_eq!(pool.pins(), 0);
}

#[test]
fn a_change_that_a_panic_cut_short_is_never_written() {
    let (sim, pool, file) = file(16);
    let log = Arc::new(forescan_wal::Wal::create(pool.disk(), pool.folder(), 1 << 20).unwrap());
    pool.attach_log(log.clone());
    let pins = PinSet::new(&pool);
    let cut_short = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let pin = pins.pin(&file, PageNo(0)).unwrap();
        let mut latch = pin.write();
        latch.put(100, b"whole");
        latch.log();
        log.flush(log.end()).unwrap();
        latch.put(200, b"half");
        panic!("in the middle of a change");
    }));
    assert!(cut_short.is_err() && log.is_stopped());
    let writes = sim.stats().writes;
    (1..100).for_each(|page| drop(pins.pin(&file, PageNo(page)).unwrap()));
    assert!(pool.flush().is_err());
    assert_eq!(sim.stats().writes, writes);
}

#[test]
fn a_stopped_pool_that_is_all_dirty_gives_readers_as_many_frames_as_they_need() {
    const FRAMES: u32 = 1400;
    let (_, pool, file) = file(FRAMES as usize);
    let log = Arc::new(forescan_wal::Wal::create(pool.disk(), pool.folder(), 1 << 20).unwrap());
    pool.attach_log(log.clone());
    let pins = PinSet::new(&pool);
    for _ in 0..FRAMES {
        pins.extend(&file, |number| [number.0 as u8; _]).unwrap();
    }
    log.stop("the disk is full".into());
    let held: Vec<_> = (0..FRAMES - 1).map(|page| pins.pin(&file, PageNo(page)).unwrap()).collect();
    assert!(held.iter().all(|pin| pin.read()[8191] == pin.page().0 as u8));
    for page in FRAMES..file.pages() {
        assert_eq!(pins.pin(&file, PageNo(page)).unwrap().read()[8191], page as u8);
    }
}
