//! The far end of a read stream's window: takes the pages that a scan names, and then issues the
//! reads that are due. It waits for no read.

use std::ops::Range;

use forescan_aio::Queue;
use parking_lot::MutexGuard;

use super::StreamState;
use super::budget::Member;
use super::model::Found;
use super::policy::{Demand, MOST_BRIDGED, Stop};
use super::window::{Hold, Window};
use crate::frame::Status;
use crate::load::ReadFrames;
use crate::{PageNo, Pool, ScanIo};

/// A window that has not moved while this stream moved so many times is idle.
const MOVES_PER_ROUND: u32 = 8;
/// Repeats take no frames, but their queue must not grow without bound.
const MOST_REQUESTS: usize = 1 << 18;
/// Preparing a read may fault its frames in, and the device can start on earlier reads meanwhile.
const PAGES_PER_SUBMIT: usize = 128;

/// A window that is being filled. It must end with [`issue`](Self::issue).
#[must_use]
pub struct Intake<'a> {
    pool: &'a Pool,
    io: &'a mut ScanIo,
    state: &'a mut StreamState,
    window: MutexGuard<'a, Window>,
    /// The pages that the budget has granted to the window.
    granted: usize,
    /// How many more misses the scan may speculate on. A model grants one request at a time.
    credit: usize,
}

impl<'a> Intake<'a> {
    pub(super) fn new(
        pool: &'a Pool,
        io: &'a mut ScanIo,
        member: &'a Member,
        state: &'a mut StreamState,
        room: usize,
    ) -> Self {
        let window = member.window.lock();
        if state.model.is_some() {
            // A model does not earn its look-ahead. Only its own rules hold it back.
            io.set_demand(Demand::All);
        }
        state.report(&window, io);
        if std::mem::replace(&mut state.seen_waits, io.stats.waits) != io.stats.waits {
            state.pattern.after_wait();
        }
        let in_other_windows = io.held - window.pages();
        let room = room
            .min(pool.window_pages().saturating_sub(in_other_windows))
            .min(state.pattern.reach(&io.pace));
        let now = state.budget.mark_active(member);
        if state.moves >= MOVES_PER_ROUND {
            let wanted = room.saturating_sub(window.pages());
            state.share = state.budget.rebalance(wanted, state.round_began);
            (state.moves, state.round_began) = (0, now);
        }
        let more = state.budget.take(room.min(state.share).saturating_sub(window.pages()));
        let credit = state.model.as_ref().map_or(io.credit(), |model| model.has_room().into());
        Self { granted: window.pages() + more, credit, pool, io, state, window }
    }

    /// Whether a model of another policy decides, which must hear of each request in its turn.
    pub fn is_modelled(&self) -> bool {
        self.state.model.is_some()
    }

    /// Whether another page may be named.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.credit > 0
            && self.window.pages() < self.granted
            && self.window.requests() < MOST_REQUESTS
            && !self.state.pattern.has_seen_enough()
    }

    /// Names a page that the scan will need when it is at `position`. Positions never decrease.
    #[inline]
    pub fn add(&mut self, page: PageNo, position: u64) {
        self.io.stats.page_requests += 1;
        self.state.went_on = true;
        if self.is_modelled() {
            return self.add_to_model(page, position);
        }
        if self.window.repeat(page, position) {
            self.io.stats.repeats += 1;
            return self.state.pattern.after_repeat();
        }
        self.add_new(page, position);
    }

    fn add_new(&mut self, page: PageNo, position: u64) {
        let hold = self.look_up(page);
        if hold == Hold::Pending {
            self.state.pattern.after_miss(self.window.has_missed_neighbour(page));
            self.credit -= 1;
        } else {
            self.state.pattern.after_hit();
            self.io.stats.hits += 1;
        }
        self.window.add(page, position, hold);
    }

    #[cold]
    fn add_to_model(&mut self, page: PageNo, position: u64) {
        let is_repeat = self.window.repeat(page, position);
        if !is_repeat {
            let hold = self.look_up(page);
            self.window.add(page, position, hold);
            self.io.stats.hits += u64::from(hold != Hold::Pending);
        }
        self.io.stats.repeats += u64::from(is_repeat);
        let is_loading = |frame| self.pool.frames[frame].state().status() == Status::Loading;
        let found = match self.window.hold(page) {
            Some(Hold::Pending) if is_repeat => Found::OnItsWay,
            Some(Hold::Pending) => Found::Missing,
            Some(Hold::Read(frame) | Hold::Hit(frame)) if is_loading(frame) => Found::OnItsWay,
            _ => Found::Ready,
        };
        if let Some(model) = &mut self.state.model {
            model.add(page, position, found);
            self.credit = model.has_room().into();
        }
    }

    /// Like [`add`](Self::add), for a scan that goes through its file in order. If only a few pages
    /// lie between this miss and the one before, they are read too, so that one read serves both.
    pub fn add_bridging(&mut self, page: PageNo, position: u64) {
        if let Some(last) = self.window.last_named() {
            let gap = page.0.min(last.0) + 1..page.0.max(last.0);
            let file = &self.state.file;
            let is_absent = |page| self.pool.frames.locate(file.page_id(PageNo(page))).is_none();
            let can_bridge = (1..=MOST_BRIDGED).contains(&gap.len())
                && page.0 / self.read_pages() == last.0 / self.read_pages()
                && gap.len() < self.credit.min(self.granted - self.window.pages())
                && self.window.hold(last) == Some(Hold::Pending)
                && gap.end < file.pages()
                && gap.clone().chain([page.0]).all(is_absent)
                && gap.clone().all(|filler| self.window.hold(PageNo(filler)).is_none())
                && !self.pool.overlay.covers(file, gap.clone());
            if can_bridge {
                self.credit -= gap.len();
                gap.for_each(|filler| self.window.add_filler(PageNo(filler), position));
            }
        }
        self.add(page, position);
    }

    /// The look-ahead has come to a new batch, `batches_ahead` of the scan's. Returns whether it should
    /// yield to the scan's caller, who may stop early. A yield is refused while it would cost depth.
    pub fn yields(&mut self, batches_ahead: u64, demand: Demand) -> bool {
        let yields = match &mut self.state.model {
            Some(model) => model.yields(),
            None => {
                demand == Demand::Unknown
                    && batches_ahead > 1
                    && self.pool.settings().yields
                    && self.state.pattern.accepts_yield(self.window.pending() > 0)
            }
        };
        if yields {
            self.io.count_yield(self.state.file.role);
        }
        yields
    }

    fn read_pages(&self) -> u32 {
        self.pool.settings().read_pages as u32
    }

    fn look_up(&self, page: PageNo) -> Hold {
        match self.pool.frames.find(self.state.file.page_id(page)) {
            Some((frame, Status::Ready | Status::Loading)) => Hold::Hit(frame),
            Some((frame, _)) => {
                self.pool.frames[frame].unpin();
                Hold::Pending
            }
            // A damaged page can name anything; the error is for whoever really goes there.
            None if page.0 >= self.state.file.pages() => Hold::Skipped,
            None if self.pool.overlay.covers(&self.state.file, page.0..page.0 + 1) => Hold::Skipped,
            None => Hold::Pending,
        }
    }

    /// Ends the naming of pages, and issues the reads that are due.
    pub fn issue(mut self, stop: Stop) {
        if stop == Stop::Paused && std::mem::take(&mut self.state.went_on) {
            self.io.count_pause(self.state.file.role);
        }
        self.state.budget.give_back(self.granted - self.window.pages());
        // No more pages will come to join the reads that are forming.
        let stop = if self.state.pattern.has_seen_enough() { Stop::End } else { stop };
        if let Some(model) = &mut self.state.model {
            model.stop_naming(stop);
        }
        let depth = self.io.pace.depth();
        // Finished reads count too, so a slow scan is not read far ahead of for nothing.
        let most_reads = (depth.saturating_sub(self.io.in_flight()))
            .min((2 * depth).saturating_sub(self.window.reads_ahead()));
        if most_reads > 0
            && self.window.pending() > 0
            && let Some(queue) = self.io.queue(self.pool.disk())
        {
            let start = self.io.tracer.as_ref().map(|tracer| tracer.now());
            // Finding frames can block on a write, so it comes before any is marked as loading.
            self.plan_reads(most_reads, stop);
            let start = start.filter(|_| !self.state.planned.is_empty());
            self.submit(&queue);
            if let Some(start) = start {
                self.io.note_load(start);
            }
        }
        self.state.report(&self.window, self.io);
    }

    /// The pages of the earliest needed read, if it is due.
    fn due_read(&mut self, stop: Stop) -> Option<Range<u32>> {
        let Some(model) = &mut self.state.model else {
            let most = self.read_pages();
            let (pages, forming) = self.window.next_read(most)?;
            return self.state.pattern.should_issue(forming, stop).then_some(pages);
        };
        let pages = model.read_from(self.window.first_pending()?.0)?;
        // The window may have been emptied for another scan since the model formed this read.
        let is_pending = |page: &u32| self.window.hold(PageNo(*page)) == Some(Hold::Pending);
        Some(pages.start..pages.take_while(is_pending).last()? + 1)
    }

    fn plan_reads(&mut self, most_reads: usize, stop: Stop) {
        while self.state.planned.len() < most_reads
            && let Some(pages) = self.due_read(stop)
        {
            self.window.count_read();
            let file = &self.state.file;
            let frame_for = |page| self.pool.try_frame_for(file.page_id(PageNo(page))).ok()?;
            let frames: ReadFrames = pages.clone().map_while(frame_for).collect();
            if let Some(&last) = frames.last() {
                self.pool.frames.prefault_beyond(last, &self.state.lifetime);
            }
            let is_complete = frames.len() == pages.len();
            pages.clone().for_each(|page| self.window.settle(PageNo(page), Hold::Skipped));
            self.state.planned.push((PageNo(pages.start), frames));
            if !is_complete {
                break;
            }
        }
    }

    fn submit(&mut self, queue: &Queue) {
        let StreamState { file, planned, reads, .. } = self.state;
        let mut pages = 0;
        for (first, frames) in planned.drain(..) {
            let mut loading = ReadFrames::new();
            let mut end_read = |loading: &mut ReadFrames, end: u32| {
                if !loading.is_empty() {
                    let start = PageNo(end - loading.len() as u32);
                    reads.push(self.pool.prepare_read(
                        self.io,
                        file,
                        start,
                        std::mem::take(loading),
                    ));
                }
            };
            for (page, &frame) in (first.0..).zip(&frames) {
                if self.pool.frames[frame].begin_load(Some(queue.id())) {
                    self.window.settle(PageNo(page), Hold::Read(frame));
                    loading.push(frame);
                } else {
                    // It came in after it was named, and may be dirty (invariant 16).
                    self.window.settle(PageNo(page), Hold::Hit(frame));
                    end_read(&mut loading, page);
                }
            }
            end_read(&mut loading, first.0 + frames.len() as u32);
            pages += frames.len();
            if pages >= PAGES_PER_SUBMIT {
                queue.submit(reads);
                pages = 0;
            }
        }
        queue.submit(reads);
    }
}
