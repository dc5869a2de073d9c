//! Gets a page into its frame: by waiting for a read that is under way, or by reading it.
//!
//! A waiter drives the queue that the read is in, so no read depends on its issuer (invariant 15).

use std::time::Duration;

use forescan_aio::{Buffers, Read};
use smallvec::SmallVec;

use crate::file::offset_of;
use crate::frame::{Frame, FrameId, Status};
use crate::{PageId, PageNo, PagedFile, Pin, PinSet, Result, Role, page};

/// The frames of one read.
pub(crate) type Run = SmallVec<[FrameId; 4]>;

impl PinSet {
    /// Pins a page that was not ready.
    ///
    /// `look_ahead` is called before every wait, to keep the owner's streams full. It returns
    /// whether one of them has yet to issue the read of this page.
    #[inline(never)]
    pub fn wait_for<'a>(
        &'a self,
        file: &'a PagedFile,
        page: PageNo,
        mut look_ahead: impl FnMut() -> bool,
    ) -> Result<Pin<'a>> {
        if page.0 >= file.pages() {
            return Err(file.corrupt(page, "it is referred to, but lies past the end of the file"));
        }
        let (pool, id) = (self.pool(), file.page_id(page));
        let mut wait = Wait { pins: self, role: file.role, page, since: None };
        loop {
            self.reap();
            let unissued = look_ahead();
            if let Some(pin) = self.try_pin(file, page) {
                return Ok(pin);
            }
            let queue = self.traffic.borrow().busy_queue();
            if let Some(queue) = queue.filter(|_| unissued) {
                wait.block(|| queue.wait(&|| false));
                continue;
            }
            let frame_id = pool.frame_for(id)?;
            let frame = &pool.frames[frame_id];
            let mut outcome = Ok(());
            if frame.begin_load(None) {
                self.traffic.borrow_mut().count_demand_read(file.role);
                // Holding the latch gives other waiters something to wait on.
                let mut bytes = frame.latch.write();
                let into = page::as_page_mut(&mut bytes);
                outcome = wait.block(|| self.timed(file.role, page, || file.read(page, into)));
                frame.end_load(outcome.is_ok());
                if outcome.is_ok() {
                    return Ok(self.adopt(file, id, frame_id));
                }
            } else if frame.state().status() == Status::Loading {
                wait.block(|| self.help_load(frame));
            }
            frame.unpin();
            outcome?;
        }
    }

    /// Waits until the load of `frame` has ended, or some other read in its queue has.
    fn help_load(&self, frame: &Frame) {
        let ended = || frame.state().status() != Status::Loading;
        match frame.queue() {
            Some(queue) => self.pool().disk().queue_by_id(queue).wait(&ended),
            None => drop(frame.latch.read()),
        }
        // With nothing of our own in flight, the loader may be about to submit: let it run.
        if !ended() && self.traffic.borrow().in_flight() == 0 {
            std::thread::yield_now();
        }
    }

    /// Pins a page without reading it, for a caller that will replace all of it.
    pub(crate) fn pin_to_overwrite<'a>(
        &'a self,
        file: &'a PagedFile,
        page: PageNo,
    ) -> Result<Pin<'a>> {
        loop {
            if let Some(pin) = self.try_pin(file, page) {
                return Ok(pin);
            }
            let frame_id = self.pool().frame_for(file.page_id(page))?;
            let frame = &self.pool().frames[frame_id];
            if frame.begin_load(None) {
                frame.latch.write().fill(0);
                frame.end_load(true);
                return Ok(self.adopt(file, file.page_id(page), frame_id));
            }
            self.help_load(frame);
            frame.unpin();
        }
    }

    /// The read of consecutive pages, from `first`, into frames whose load the caller has begun.
    /// It takes their buffers and a pin on each, and returns them when it ends (invariant 14).
    pub(crate) fn prepare_read(&self, file: &PagedFile, first: PageNo, run: Run) -> Read {
        let frames = self.pool().frames.clone();
        let take = |&id: &FrameId| {
            frames[id].pin();
            let mut buffer = std::mem::take(&mut *frames[id].latch.write());
            // If the memory is fresh, fault it in here. Left to I/O threads, many of them would each
            // clear the same huge page at once.
            buffer[0] = 0;
            buffer
        };
        let buffers = run.iter().map(take).collect();
        let in_flight = self.traffic.borrow_mut().count_read_ahead(file, first, run.len());
        let first_id = file.page_id(first);
        // A page may have been set aside since it was named. Whoever needs it then loads it.
        let is_stale = file.overlay.covers(first.0..first.0 + run.len() as u32);
        let done = move |buffers: Buffers, outcome: std::io::Result<()>| {
            // Before any page is ready, so that whoever wakes up for one finds the slot free.
            drop(in_flight);
            for (index, (id, buffer)) in run.into_iter().zip(buffers).enumerate() {
                let page_id = PageId(first_id.0 + index as u64);
                let intact = !is_stale
                    && outcome.is_ok()
                    && page::is_intact(page::as_page(&buffer), page_id);
                *frames[id].latch.write() = buffer;
                frames[id].end_load(intact);
                frames[id].unpin();
            }
        };
        let (offset, done) = (offset_of(first), Box::new(done));
        let read = Read { file: file.handle.clone(), offset, buffers, done };
        match &self.traffic.borrow().tracer {
            Some(tracer) => tracer.follow(read, file.role, first),
            None => read,
        }
    }
}

/// Counts one wait, however many wake-ups it takes.
struct Wait<'a> {
    pins: &'a PinSet,
    role: Role,
    page: PageNo,
    since: Option<Duration>,
}

impl Wait<'_> {
    fn block<T>(&mut self, on: impl FnOnce() -> T) -> T {
        let (disk, traffic) = (self.pins.pool().disk(), &self.pins.traffic);
        let start = disk.now();
        if self.since.is_none() {
            self.since = Some(start);
            traffic.borrow_mut().count_wait();
        }
        let outcome = on();
        traffic.borrow_mut().pace.after_blocking(disk.now().saturating_sub(start));
        outcome
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        if let Some(since) = self.since {
            let (now, mut traffic) =
                (self.pins.pool().disk().now(), self.pins.traffic.borrow_mut());
            traffic.stats.wait_time += now.saturating_sub(since);
            if let Some(tracer) = &mut traffic.tracer {
                tracer.note_wait(self.role, self.page, [since, now]);
            }
        }
    }
}
