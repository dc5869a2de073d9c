//! The read stream, with a scan that the test plays.

use std::ops::Range;

use forescan_bufmgr::{Demand, PageNo, PinSet, ReadStream, ScanIo, Stop};

use crate::file;

#[test]
fn a_read_goes_on_forming_while_its_scan_is_paused() {
    let (sim, pool, file) = file(1024);
    let (pins, mut io) = (PinSet::new(&pool), ScanIo::new(&pool, Demand::All));
    let mut stream = ReadStream::default();
    assert!(stream.intake(&pool, &mut io, usize::MAX).is_none(), "it is idle until a miss");
    assert!(stream.note_miss(&pool, &mut io, &file, PageNo(0)));
    let mut name = |stream: &mut ReadStream, pages: Range<u32>, stop| {
        let mut intake = stream.intake(&pool, &mut io, usize::MAX).unwrap();
        pages.for_each(|page| intake.add(PageNo(page), page.into()));
        intake.issue(stop);
    };

    for pages in [0..40, 40..40] {
        name(&mut stream, pages, Stop::Paused);
        let pending = [39, 40].map(|page| stream.is_pending(PageNo(page)));
        assert_eq!((sim.stats().reads, pending), (1, [true, false]));
    }
    name(&mut stream, 40..64, Stop::End);
    let stats = io.stats(&pins);
    assert_eq!(
        (stats.reads, stats.heap_pages_read, stats.pauses, stats.pages_unused),
        (2, 64, 1, 64)
    );

    stream.advance(&mut io, 10);
    stream.stop(&mut io);
    pool.disk().drain_all();
    assert_eq!((io.stats(&pins).pages_unused, io.stats(&pins).resets, pool.pins()), (54, 1, 0));
}

#[test]
fn a_small_gap_between_two_misses_is_read_along_with_them() {
    let (sim, pool, file) = file(1024);
    let (pins, mut io) = (PinSet::new(&pool), ScanIo::new(&pool, Demand::All));
    drop(pins.pin(&file, PageNo(21)).unwrap());
    sim.log_reads();
    let mut stream = ReadStream::default();
    stream.note_miss(&pool, &mut io, &file, PageNo(1));
    let mut intake = stream.intake(&pool, &mut io, usize::MAX).unwrap();
    // The gaps are of 1 and 3 pages, then too wide, then with a cached page in them.
    [1, 3, 7, 12, 20, 22]
        .into_iter()
        .for_each(|page| intake.add_bridging(PageNo(page), page.into()));
    intake.issue(Stop::End);
    let reads = sim.logged_reads().into_iter().map(|read| (read.offset >> 13, read.bytes >> 13));
    assert_eq!(Vec::from_iter(reads), [(1, 7), (12, 1), (20, 1), (22, 1)]);
    stream.advance(&mut io, 100);
    assert_eq!(io.stats(&pins).pages_unused, 4);
}
