//! Checks the pin and load protocol under thousands of thread schedules, with shuttle.

use std::sync::Arc;

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Runner, thread};

use super::*;
use crate::{FileId, PageNo};

/// What each frame holds and what the disk holds: a page's number and how often it was changed.
struct World {
    frames: Frames,
    contents: Vec<Mutex<(PageNo, u32)>>,
    disk: Vec<Mutex<u32>>,
}

/// Pages 0 and 4 share a bucket, and there are more pages than frames.
const PAGES: [u32; 3] = [0, 4, 1];

impl World {
    fn free_frame(&self) -> FrameId {
        loop {
            match self.frames.choose_victim(true) {
                Some(Victim::Free(id)) => return id,
                Some(Victim::Dirty(id)) => {
                    let content = self.contents[id.0 as usize].lock();
                    if self.frames[id].state().is_dirty() {
                        self.frames[id].set_dirty(false);
                        *self.disk[content.0.0 as usize].lock() = content.1;
                    }
                    drop(content);
                    self.frames[id].unpin();
                }
                None => thread::yield_now(),
            }
        }
    }

    /// Pins a page as the pool does, with a first read that fails if asked to, and changes it.
    fn increment(&self, page: PageNo, mut fail_once: bool) {
        let wanted = PageId::new(FileId(4), page);
        let found = self.frames.find(wanted).map(|(id, _)| id);
        let id = found.unwrap_or_else(|| self.frames.map(wanted, self.free_frame()));
        let (frame, content) = (&self.frames[id], &self.contents[id.0 as usize]);
        while frame.state().status() != Status::Ready {
            if frame.begin_load(None) {
                let stored = *self.disk[page.0 as usize].lock();
                *content.lock() = if fail_once { (PageNo(u32::MAX), 0) } else { (page, stored) };
                frame.end_load(!std::mem::take(&mut fail_once));
            } else {
                thread::yield_now();
            }
        }
        let mut content = content.lock();
        assert_eq!(content.0, page, "a pinned frame holds the page that was asked for");
        frame.set_dirty(true);
        content.1 += 1;
        drop(content);
        frame.unpin();
    }
}

fn three_threads_share_two_frames() {
    let world = Arc::new(World {
        frames: Frames::new(2).unwrap(),
        contents: (0..2).map(|_| Mutex::default()).collect(),
        disk: (0..5).map(|_| Mutex::default()).collect(),
    });
    let spawn = |first: usize| {
        let world = world.clone();
        thread::spawn(move || {
            (0..3)
                .for_each(|step| world.increment(PageNo(PAGES[(first + step) % 3]), step == first));
        })
    };
    for thread in [spawn(0), spawn(0), spawn(1)] {
        thread.join().unwrap();
    }
    for id in world.frames.ids() {
        let state = world.frames[id].state();
        assert_eq!(state.pins(), 0);
        if state.is_dirty() {
            let (page, changes) = *world.contents[id.0 as usize].lock();
            *world.disk[page.0 as usize].lock() = changes;
        }
    }
    // A page in two frames, or a dirty one evicted, would lose a change.
    assert_eq!(PAGES.map(|page| *world.disk[page as usize].lock()), [3, 3, 3]);
}

#[test]
fn no_schedule_loses_a_change_or_mixes_up_pages() {
    Runner::new(RandomScheduler::new_from_seed(1, 3000), Default::default())
        .run(three_threads_share_two_frames);
    Runner::new(PctScheduler::new_from_seed(1, 4, 3000), Default::default())
        .run(three_threads_share_two_frames);
}
