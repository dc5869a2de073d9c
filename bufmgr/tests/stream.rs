//! Pins and the read stream, driven by hand.

use std::path::Path;
use std::sync::Arc;

use forescan_aio::Mode;
use forescan_aio::sim::{Device, SimDisk};
use forescan_bufmgr::{
    BulkWriter, Demand, FileId, Next, PageKind, PageNo, PagedFile, PinSet, Pool,
};
use forescan_bufmgr::{ReadStream, Role, Settings};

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
    assert_eq!((pool.pins(), pins.stats().max_pinned), (500, 500));
    held.truncate(200);
    assert_eq!(pool.pins(), 200);
    std::mem::forget(held);
    drop(pins);
    assert_eq!(pool.pins(), 0);
}

#[test]
fn a_paused_source_is_left_alone_until_it_is_resumed_and_its_read_goes_on_forming() {
    let (sim, pool, file) = file(1024);
    let pins = PinSet::new(&pool);
    pins.set_demand(Demand::All);
    let page = |page: u32| Next::Page { page: PageNo(page), position: page.into() };
    let mut answers =
        (0..40).map(page).chain([Next::Pause]).chain((40..64).map(page)).chain([Next::End]);
    let mut source = || answers.next().expect("it is not asked after its end");
    let mut stream = ReadStream::new(&pins, &file);

    for _ in 0..2 {
        stream.fill(&pins, &mut source, usize::MAX);
        assert_eq!(
            (sim.stats().reads, stream.is_pending(PageNo(39)), stream.expects(PageNo(40))),
            (1, true, false)
        );
    }
    stream.resume();
    stream.fill(&pins, &mut source, usize::MAX);
    let stats = pins.stats();
    assert_eq!(
        (stats.reads, stats.heap_pages_read, stats.pauses, stats.pages_unused),
        (2, 64, 1, 64)
    );

    stream.advance(&pins, 10);
    stream.reset(&pins);
    pool.disk().drain_all();
    assert_eq!((pins.stats().pages_unused, pins.stats().resets, pool.pins()), (54, 1, 0));
}
