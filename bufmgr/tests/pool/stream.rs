//! The read stream, with a source and a consumer that the test plays.

use forescan_bufmgr::{Demand, Next, PageNo, PinSet, ReadStream};

use crate::file;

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
