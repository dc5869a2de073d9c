//! The read stream: reads the pages that a source names before a consumer needs them.
//!
//! ```text
//!  consumer                                             source
//!     ▼                                                    ▼
//!     │ ready │ ready │ in flight │ hit │ in flight │ pending │
//!     └────────────────────── window ──────────────────────┘
//! ```
//!
//! The source gives each request a *position*, and the consumer reports how far it has come. The
//! consumer pins pages by number, through its [`PinSet`], as it would with no stream at all. So a
//! stream can make it faster but never hand it the wrong page (invariant 4).
//!
//! What to do is decided in `policy`; this module does it.

mod budget;
mod policy;
mod sequence;
mod traffic;
mod window;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use budget::Budget;
use budget::{Member, Tick};
use forescan_aio::{Queue, Read};
pub use policy::Demand;
use policy::{Pattern, Stop};
pub use sequence::PageSequence;
pub(crate) use traffic::Traffic;
use window::{Hold, Window};

use crate::frame::Status;
use crate::frames::Unwanted;
use crate::load::Run;
use crate::{PageNo, PagedFile, PinSet};

/// A window that has not moved while this stream moved so many times is idle.
const MOVES_PER_ROUND: u32 = 8;
/// Repeats take no frames, but their queue must not grow without bound.
const MOST_REQUESTS: usize = 1 << 18;
/// Preparing a read may fault its frames in, and the device can start on earlier reads meanwhile.
const PAGES_PER_SUBMIT: usize = 128;

/// A source's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// This page will be needed.
    Page {
        /// The page.
        page: PageNo,
        /// Where the consumer will be then. Positions never decrease.
        position: u64,
    },
    /// The source could go on, but rows are ready and their consumer may stop early. If the stream
    /// refuses, it asks again at once, and the source must then go on.
    Yield,
    /// The source cannot go on until its owner calls [`ReadStream::resume`].
    Pause,
    /// The source has named all that the consumer is known to need.
    End,
}

/// Names the pages that a consumer is going to need, in order.
pub trait Source {
    /// The next request. It must not block.
    fn next(&mut self) -> Next;
}

impl<F: FnMut() -> Next> Source for F {
    #[inline]
    fn next(&mut self) -> Next {
        self()
    }
}

/// Reads ahead in one file. Every call must be given the same [`PinSet`].
pub struct ReadStream {
    file: Arc<PagedFile>,
    budget: Arc<Budget>,
    member: Arc<Member>,
    pattern: Pattern,
    paused: bool,
    /// Whether the source has named a page since it last paused.
    went_on: bool,
    /// The window's pages and pending pages as the scan's [`Traffic`] last heard.
    reported: (usize, usize),
    seen_waits: u64,
    share: usize,
    moves: u32,
    round_began: Tick,
    planned: Vec<(PageNo, Run)>,
    reads: Vec<Read>,
}

impl ReadStream {
    /// A stream with an empty window.
    pub fn new(pins: &PinSet, file: &Arc<PagedFile>) -> Self {
        let budget = pins.pool().budget.clone();
        let member = budget.join(file.id());
        Self {
            file: file.clone(),
            round_began: budget.mark_active(&member),
            budget,
            member,
            pattern: Pattern::default(),
            paused: false,
            went_on: true,
            reported: (0, 0),
            seen_waits: 0,
            share: usize::MAX,
            moves: 0,
            planned: Vec::new(),
            reads: Vec::new(),
        }
    }

    /// Whether `page` is in the window. If the consumer misses a page that is not, the source is
    /// out of step with it, and should be restarted.
    pub fn expects(&self, page: PageNo) -> bool {
        self.member.window.lock().hold(page).is_some()
    }

    /// Whether the read of `page` is still to be issued.
    pub fn is_pending(&self, page: PageNo) -> bool {
        self.member.window.lock().hold(page) == Some(Hold::Pending)
    }

    /// Whether pages have been hits for so long that the consumer is better off without the stream.
    pub fn is_needless(&self) -> bool {
        self.pattern.is_cached() && self.reported.1 == 0
    }

    /// The consumer has needed everything before `position` to answer its caller.
    pub fn advance(&mut self, pins: &PinSet, position: u64) {
        self.pass(pins, position, true);
    }

    /// The consumer has finished with everything before `position`, but is itself looking ahead: it
    /// will report uses through [`PinSet::count_use`].
    pub fn release(&mut self, pins: &PinSet, position: u64) {
        self.pass(pins, position, false);
    }

    fn pass(&mut self, pins: &PinSet, position: u64, used: bool) {
        let (frames, mut traffic) = (&*self.budget.frames, pins.traffic.borrow_mut());
        let mut window = self.member.window.lock();
        let (pages, requests) = (window.pages(), window.requests());
        let read = traffic.stats.heap_pages_read + traffic.stats.index_pages_read;
        let is_large = read > frames.len() as u64 && self.pattern.never_comes_back();
        let unwanted = is_large.then_some(Unwanted::Passed);
        window.advance(position, frames, unwanted, |page| {
            self.pattern.after_pass();
            if used {
                traffic.count_use(page);
            }
        });
        if !used {
            window.leave_current(frames, unwanted);
        }
        self.budget.give_back(pages - window.pages());
        self.moves += u32::from(window.requests() < requests || requests == 0);
        report(&mut self.reported, &window, &mut traffic);
    }

    /// Lets a paused source be asked again. Distances are kept.
    pub fn resume(&mut self) {
        self.paused = false;
    }

    /// Empties the window without issuing anything (invariant 12). Reads in flight finish by
    /// themselves. The depth and the account of waste are kept.
    pub fn reset(&mut self, pins: &PinSet) {
        let (mut window, mut traffic) = (self.member.window.lock(), pins.traffic.borrow_mut());
        if window.requests() > 0 {
            traffic.count_reset(self.file.role);
        }
        self.budget.empty(&mut window);
        report(&mut self.reported, &window, &mut traffic);
        self.pattern.after_reset();
        self.paused = false;
    }

    /// Takes pages from `source` until the window is full or holds `room`, and issues the reads that
    /// are due. It waits for no read.
    pub fn fill(&mut self, pins: &PinSet, source: &mut impl Source, room: usize) {
        let member = self.member.clone();
        let mut window = member.window.lock();
        let room = self.plan_room(pins, &window, room);
        let granted = self.budget.take(room.saturating_sub(window.pages()));
        let limit = window.pages() + granted;
        let stop = self.take_requests(pins, &mut window, source, limit);
        self.budget.give_back(limit - window.pages());
        self.issue(pins, &mut window, stop);
        report(&mut self.reported, &window, &mut pins.traffic.borrow_mut());
    }

    /// The most pages that the window should hold now.
    fn plan_room(&mut self, pins: &PinSet, window: &Window, room: usize) -> usize {
        let mut traffic = pins.traffic.borrow_mut();
        report(&mut self.reported, window, &mut traffic);
        if std::mem::replace(&mut self.seen_waits, traffic.stats.waits) != traffic.stats.waits {
            self.pattern.after_wait();
        }
        let others = traffic.held - window.pages();
        let room = room.min(pins.pool().window_pages().saturating_sub(others));
        let room = room.min(self.pattern.reach(&traffic.pace));
        let now = self.budget.mark_active(&self.member);
        if self.moves >= MOVES_PER_ROUND {
            let wanted = room.saturating_sub(window.pages());
            self.share = self.budget.rebalance(wanted, self.round_began);
            (self.moves, self.round_began) = (0, now);
        }
        room.min(self.share)
    }

    fn take_requests(
        &mut self,
        pins: &PinSet,
        window: &mut Window,
        source: &mut impl Source,
        limit: usize,
    ) -> Stop {
        let mut credit = pins.traffic.borrow().credit();
        let (mut requests, mut repeats, mut hits, mut stop) = (0, 0, 0, Stop::ForNow);
        while !self.paused
            && credit > 0
            && window.pages() < limit
            && window.requests() < MOST_REQUESTS
        {
            match source.next() {
                Next::Page { page, position } => {
                    requests += 1;
                    self.went_on = true;
                    if window.repeat(page, position) {
                        repeats += 1;
                        continue;
                    }
                    let hold = self.look_up(page);
                    if hold == Hold::Pending {
                        self.pattern.after_miss(window.has_missed_neighbour(page));
                        credit -= 1;
                    } else {
                        self.pattern.after_hit();
                        hits += 1;
                    }
                    window.add(page, position, hold);
                }
                Next::Yield => {
                    if pins.pool().settings().yields
                        && self.pattern.accepts_yield(window.pending() > 0)
                    {
                        pins.traffic.borrow_mut().count_yield(self.file.role);
                        break;
                    }
                }
                Next::Pause => {
                    self.paused = true;
                    if std::mem::take(&mut self.went_on) {
                        pins.traffic.borrow_mut().count_pause(self.file.role);
                    }
                }
                Next::End => {
                    stop = Stop::ForGood;
                    break;
                }
            }
        }
        let stats = &mut pins.traffic.borrow_mut().stats;
        stats.page_requests += requests;
        stats.repeats += repeats;
        stats.hits += hits;
        stop
    }

    fn look_up(&self, page: PageNo) -> Hold {
        match self.budget.frames.find(self.file.page_id(page)) {
            Some((frame, Status::Ready | Status::Loading)) => Hold::Hit(frame),
            Some((frame, _)) => {
                self.budget.frames[frame].unpin();
                Hold::Pending
            }
            // A damaged page can name anything; the error is for whoever really goes there.
            None if page.0 >= self.file.pages() => Hold::Skipped,
            None if self.file.overlay.covers(page.0..page.0 + 1) => Hold::Skipped,
            None => Hold::Pending,
        }
    }

    fn issue(&mut self, pins: &PinSet, window: &mut Window, stop: Stop) {
        let pool = pins.pool();
        let mut traffic = pins.traffic.borrow_mut();
        let depth = traffic.pace.depth();
        // Finished reads count too, so a slow consumer is not read far ahead of for nothing.
        let slots = depth.saturating_sub(traffic.in_flight());
        let slots = slots.min((2 * depth).saturating_sub(window.reads_ahead()));
        if slots == 0 || window.pending() == 0 {
            return;
        }
        let Some(queue) = traffic.queue(pool.disk()) else { return };
        let (pace, os_follows_runs) = (traffic.pace, pool.disk().follows_runs());
        drop(traffic);
        // Finding frames can block on a write, so it comes before any is marked as loading.
        while self.planned.len() < slots
            && let Some((pages, forming)) = window.next_read()
            && self.pattern.should_issue(forming, stop)
            && !(os_follows_runs
                && pace.takes_turns(forming)
                && self.follows_a_read(window, &pages))
        {
            window.count_read();
            let frame_for = |page| pool.try_frame_for(self.file.page_id(PageNo(page))).ok()?;
            let run: Run = pages.clone().map_while(frame_for).collect();
            let complete = run.len() == pages.len();
            pages.clone().for_each(|page| window.settle(PageNo(page), Hold::Skipped));
            self.planned.push((PageNo(pages.start), run));
            if !complete {
                break;
            }
        }
        self.submit(pins, window, &queue);
    }

    /// Whether the page before `pages` is in a read that has not ended.
    fn follows_a_read(&self, window: &mut Window, pages: &Range<u32>) -> bool {
        let is_loading = |frame| self.budget.frames[frame].state().status() == Status::Loading;
        self.planned.iter().any(|(first, run)| first.0 + run.len() as u32 == pages.start)
            || matches!(window.hold(PageNo(pages.start.wrapping_sub(1))),
                Some(Hold::Read(frame)) if is_loading(frame))
    }

    fn submit(&mut self, pins: &PinSet, window: &mut Window, queue: &Queue) {
        let mut pages = 0;
        for (first, frames) in self.planned.drain(..) {
            let mut run = Run::new();
            let mut end_run = |run: &mut Run, end: u32| {
                if !run.is_empty() {
                    let start = PageNo(end - run.len() as u32);
                    self.reads.push(pins.prepare_read(&self.file, start, std::mem::take(run)));
                }
            };
            for (page, &frame) in (first.0..).zip(&frames) {
                if self.budget.frames[frame].begin_load(Some(queue.id())) {
                    window.settle(PageNo(page), Hold::Read(frame));
                    run.push(frame);
                } else {
                    // It came in after it was named, and may be dirty (invariant 16).
                    window.settle(PageNo(page), Hold::Hit(frame));
                    end_run(&mut run, page);
                }
            }
            end_run(&mut run, first.0 + frames.len() as u32);
            pages += frames.len();
            if pages >= PAGES_PER_SUBMIT {
                queue.submit(&mut self.reads);
                pages = 0;
            }
        }
        if !self.reads.is_empty() {
            queue.submit(&mut self.reads);
        }
    }
}

/// Brings the scan's totals up to date with one window.
fn report(reported: &mut (usize, usize), window: &Window, traffic: &mut Traffic) {
    let (pages, pending) = std::mem::replace(reported, (window.pages(), window.pending()));
    traffic.held = traffic.held + window.pages() - pages;
    traffic.promised = traffic.promised + window.pending() - pending;
    traffic.count_pinned();
}

impl Drop for ReadStream {
    fn drop(&mut self) {
        self.budget.empty(&mut self.member.window.lock());
    }
}

impl PinSet {
    /// Notes that the scan needed `page` to answer its caller.
    pub fn count_use(&self, file: &PagedFile, page: PageNo) {
        self.traffic.borrow_mut().count_use(file.page_id(page));
    }

    /// How many pages the scan may be ahead of itself, in all its windows together.
    pub fn allowance(&self) -> usize {
        let pace = self.traffic.borrow().pace;
        pace.credit().saturating_add(pace.unused() as usize).min(self.pool().window_pages())
    }

    /// Finishes the reads that have ended, without waiting for any.
    pub fn reap(&self) {
        let queue = self.traffic.borrow().busy_queue();
        queue.inspect(Queue::reap);
    }
}
