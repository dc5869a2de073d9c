//! An optimistic read holds no pin and no latch, and must be as safe as both.

use std::num::NonZeroU64;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use forescan_bufmgr::{OpenPage, OptimisticRead, PageNo, PagedFile, PinSet};

use crate::file;

fn open<'a>(pins: &'a PinSet, file: &PagedFile, page: u32) -> OpenPage<'a> {
    let pin = pins.pin(file, PageNo(page)).unwrap();
    pin.open(&pin.read(), NonZeroU64::MIN);
    pins.finder(file).find_open(PageNo(page), &[]).unwrap()
}

fn read_optimistically(pages: &[OpenPage<'_>]) -> Vec<u8> {
    OptimisticRead::of(pages).unwrap().pages().map(|(page, _)| page[8191]).collect()
}

#[test]
fn an_optimistic_read_ends_at_the_first_page_that_has_been_latched_for_writing() {
    let (_, pool, file) = file(16);
    let pins = PinSet::new(&pool);
    let pages = [5, 6, 7].map(|page| open(&pins, &file, page));
    assert_eq!((read_optimistically(&pages), pool.pins()), (vec![5, 6, 7], 0));
    drop(pins.pin(&file, PageNo(6)).unwrap().write());
    assert_eq!(read_optimistically(&pages), [5]);
    assert!(pins.finder(&file).find_open(PageNo(6), &[]).is_none());
}

#[test]
fn a_frame_that_has_gone_to_another_page_is_not_read_optimistically() {
    let (_, pool, file) = file(1);
    let pins = PinSet::new(&pool);
    let (stale, fresh) = (open(&pins, &file, 5), open(&pins, &file, 6));
    assert_eq!((read_optimistically(&[stale]), read_optimistically(&[fresh])), (vec![], vec![6]));
}

#[test]
fn writers_and_evictions_wait_for_an_optimistic_read() {
    let write = |pins: &PinSet, file: &PagedFile| drop(pins.pin(file, PageNo(5)).unwrap().write());
    let evict = |pins: &PinSet, file: &PagedFile| pins.pool().evict(file, 5..6).unwrap();
    for disturb in [write, evict] {
        let ((_, pool, file), is_done) = (file(16), AtomicBool::new(false));
        let pins = PinSet::new(&pool);
        let pages = [open(&pins, &file, 5)];
        thread::scope(|scope| {
            let read = OptimisticRead::of(&pages).unwrap();
            let (page, _) = read.pages().next().unwrap();
            scope.spawn(|| {
                disturb(&PinSet::new(&pool), &file);
                is_done.store(true, SeqCst);
            });
            while !is_done.load(SeqCst) && pins.finder(&file).find_open(PageNo(5), &[]).is_some() {
                thread::yield_now();
            }
            // It has closed the page. This is time enough to finish, if it were not waiting.
            thread::sleep(Duration::from_millis(20));
            assert_eq!((is_done.load(SeqCst), page[8191]), (false, 5));
        });
        assert!(is_done.load(SeqCst));
    }
}
