//! Checks optimistic reads against writers and eviction under thousands of thread schedules, with
//! shuttle.
//!
//! shuttle runs every atomic operation in one order, so this checks the protocol, not its fences.

use std::num::NonZeroU64;
use std::sync::Arc;

use parking_lot::lock_api;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Runner, thread};

use super::*;
use crate::frame::FrameId;
use crate::frames::{Frames, Victim};
use crate::sync::atomic::AtomicUsize;
use crate::sync::atomic::Ordering::SeqCst;
use crate::sync::yield_now;
use crate::{FileId, PageNo};

/// A reader-writer lock whose every step shuttle schedules. It holds the number of readers.
pub(crate) struct RawRwLock(AtomicUsize);

const WRITER: usize = usize::MAX;

// SAFETY: a writer gets in only while nobody is, and a reader only while no writer is.
unsafe impl lock_api::RawRwLock for RawRwLock {
    const INIT: Self = Self(AtomicUsize::new(0));
    type SharedGuard = ();
    type ExclusiveGuard = ();

    fn try_lock_shared(&self) -> Option<()> {
        self.0.fetch_update(SeqCst, SeqCst, |readers| readers.checked_add(1)).ok().map(drop)
    }

    fn try_lock_exclusive(&self) -> Option<()> {
        self.0.compare_exchange(0, WRITER, SeqCst, SeqCst).ok().map(drop)
    }

    fn lock_shared(&self) {
        while self.try_lock_shared().is_none() {
            yield_now();
        }
    }

    fn lock_exclusive(&self) {
        while self.try_lock_exclusive().is_none() {
            yield_now();
        }
    }

    unsafe fn unlock_shared(&self, (): ()) {
        self.0.fetch_sub(1, SeqCst);
    }

    unsafe fn unlock_exclusive(&self, (): ()) {
        self.0.store(0, SeqCst);
    }

    fn is_locked(&self) -> bool {
        self.0.load(SeqCst) != 0
    }

    fn is_locked_exclusive(&self) -> bool {
        self.0.load(SeqCst) == WRITER
    }
}

const ONLY_FRAME: FrameId = FrameId(0);

fn page_id(number: u8) -> PageId {
    PageId::new(FileId(1), PageNo(number.into()))
}

fn digest_of(bytes: &[u8]) -> NonZeroU64 {
    NonZeroU64::MIN.saturating_add(u16::from_le_bytes([bytes[0], bytes[1]]).into())
}

fn open(frame: &Frame) {
    let held = frame.latch.read();
    frame.latch.open(&held, digest_of(&held));
}

/// Gives the frame to a page, whose first byte is its number, and opens it.
fn load(frames: &Frames, number: u8) {
    while !matches!(frames.choose_victim(true), Some(Victim::Free(_))) {
        yield_now();
    }
    let frame = &frames[frames.map(page_id(number), ONLY_FRAME)];
    assert!(frame.begin_load(None));
    frame.latch.write()[0] = number;
    frame.end_load(true);
    open(frame);
    frame.unpin();
}

/// Changes two bytes, which are equal before and after, and opens the page again.
fn change(frame: &Frame) {
    let mut bytes = frame.latch.write();
    bytes[1] += 1;
    thread::sleep(Default::default());
    bytes[2] += 1;
    drop(bytes);
    open(frame);
}

fn read_optimistically(frame: &Frame, number: u8) {
    let pages = [OpenPage { frame, id: page_id(number) }];
    let Some(read) = OptimisticRead::of(&pages) else { return };
    for (page, digest) in read.pages() {
        // The compiler must not assume what is being tested.
        let read = || *std::hint::black_box(page).first_chunk::<3>().unwrap();
        let first = read();
        thread::sleep(Default::default());
        assert_eq!(first, read(), "the bytes stand still");
        assert_eq!(first[..2], [number, first[2]], "it is the right page, between two changes");
        assert_eq!(digest, digest_of(&first), "the digest is of these bytes");
    }
}

fn two_readers_meet_a_change_and_an_eviction() {
    let frames = Arc::new(Frames::new(1).unwrap());
    load(&frames, 1);
    let readers = [(); 2].map(|()| {
        let frames = frames.clone();
        thread::spawn(move || (0..3).for_each(|_| read_optimistically(&frames[ONLY_FRAME], 1)))
    });
    change(&frames[ONLY_FRAME]);
    load(&frames, 2);
    readers.into_iter().for_each(|reader| reader.join().unwrap());
}

#[test]
fn no_schedule_shows_an_optimistic_read_a_changing_or_wrong_page() {
    Runner::new(RandomScheduler::new_from_seed(1, 3000), Default::default())
        .run(two_readers_meet_a_change_and_an_eviction);
    Runner::new(PctScheduler::new_from_seed(1, 4, 3000), Default::default())
        .run(two_readers_meet_a_change_and_an_eviction);
}
