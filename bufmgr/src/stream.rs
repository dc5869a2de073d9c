//! The read stream: reads the pages that a scan names before the scan needs them.
//!
//! ```text
//!  scan position                                   prefetch position
//!     ▼                                                    ▼
//!     │ ready │ ready │ in flight │ hit │ in flight │ pending │
//!     └────────────────────── window ──────────────────────┘
//! ```
//!
//! A stream is idle until its scan first misses a page, so a cached scan pays nothing. From then on
//! the scan does two things between chunks of rows. It says how far it has come, which moves the near
//! end of the window. And it opens an [`Intake`] and names coming pages until there is no more room.
//! The stream never calls the scan back.
//!
//! The scan pins pages by number, through its [`PinSet`](crate::PinSet), as it would with no stream at
//! all. So a stream can make it faster but never hand it the wrong page (invariant 4).
//!
//! What to do is decided in `policy`; this module and `intake` do it. For comparison, a `model` of
//! another policy can decide in its place.

mod budget;
mod intake;
mod model;
mod policy;
mod sequence;
mod window;

use std::sync::Arc;

pub(crate) use budget::Budget;
use budget::{Member, Tick};
use forescan_aio::{Origin, Read};
pub use intake::Intake;
use model::Model;
pub use model::Policy;
use policy::Pattern;
pub use policy::{Demand, Stop};
pub(crate) use policy::{PAGES_PER_READ, Pace};
pub use sequence::PageSequence;
use window::{Hold, Window};

use crate::frames::Unwanted;
use crate::load::ReadFrames;
use crate::{PageNo, PagedFile, Pool, Role, ScanIo};

/// Reads ahead in one file. Every call must be given the same [`ScanIo`].
#[derive(Default)]
pub struct ReadStream {
    /// Made at the first miss and kept afterwards, so that a rescan allocates nothing.
    state: Option<Box<(Arc<Member>, StreamState)>>,
    is_running: bool,
}

/// All of a stream but its window, which other scans can reach through the [`Budget`].
struct StreamState {
    file: Arc<PagedFile>,
    budget: Arc<Budget>,
    origin: Origin,
    pattern: Pattern,
    /// If there is one, it decides instead of `pattern`.
    model: Option<Box<Model>>,
    /// Whether the scan has named a page since it last paused.
    went_on: bool,
    /// The window's pages and pending pages as the [`ScanIo`] last heard.
    reported: (usize, usize),
    seen_waits: u64,
    share: usize,
    moves: u32,
    round_began: Tick,
    planned: Vec<(PageNo, ReadFrames)>,
    reads: Vec<Read>,
    /// Tells the thread that fetches fresh memory when the stream has gone.
    lifetime: Arc<()>,
}

impl ReadStream {
    /// Whether the stream is reading ahead.
    #[inline]
    pub fn is_running(&self) -> bool {
        self.is_running
    }

    #[inline]
    fn running(&mut self) -> Option<&mut (Arc<Member>, StreamState)> {
        self.state.as_deref_mut().filter(|_| self.is_running)
    }

    fn hold(&mut self, page: PageNo) -> Option<Hold> {
        self.running()?.0.window.lock().hold(page)
    }

    /// The scan needs a page that is not ready. Unless the page is in the window, the stream starts
    /// afresh and returns true, and the scan must name its pages again from that one on.
    pub fn note_miss(
        &mut self,
        pool: &Pool,
        io: &mut ScanIo,
        file: &Arc<PagedFile>,
        page: PageNo,
    ) -> bool {
        if !pool.settings().prefetch || self.hold(page).is_some() {
            return false;
        }
        self.stop(io);
        self.state.get_or_insert_with(|| {
            let member = pool.budget.join(file.id());
            let state = StreamState {
                file: file.clone(),
                budget: pool.budget.clone(),
                origin: Origin::here(),
                pattern: Pattern::default(),
                model: Model::new(pool.settings()).filter(|_| file.role == Role::Heap),
                went_on: true,
                reported: (0, 0),
                seen_waits: 0,
                share: usize::MAX,
                moves: 0,
                round_began: pool.budget.mark_active(&member),
                planned: Vec::new(),
                reads: Vec::new(),
                lifetime: Arc::new(()),
            };
            Box::new((member, state))
        });
        self.is_running = true;
        true
    }

    /// Whether `page` is in the window, with its read still to be issued.
    pub fn is_pending(&mut self, page: PageNo) -> bool {
        self.hold(page) == Some(Hold::Pending)
    }

    /// The scan has needed everything before `position` to answer its caller.
    #[inline]
    pub fn advance(&mut self, io: &mut ScanIo, position: u64) {
        if let Some((member, state)) = self.running() {
            state.pass(&mut member.window.lock(), io, position, true);
        }
    }

    /// The scan has finished with everything before `position`, but only in looking ahead. It will
    /// say later which pages it really needed, through [`ScanIo::count_use`].
    pub fn release(&mut self, io: &mut ScanIo, position: u64) {
        if let Some((member, state)) = self.running() {
            state.pass(&mut member.window.lock(), io, position, false);
        }
    }

    /// Opens the far end of the window, which may grow to `room` pages. Gives `None` if the stream is
    /// idle, as it becomes again once pages have been hits for long.
    pub fn intake<'a>(
        &'a mut self,
        pool: &'a Pool,
        io: &'a mut ScanIo,
        room: usize,
    ) -> Option<Intake<'a>> {
        let (member, state) = self.running()?;
        if state.reported.1 == 0 && state.pattern.is_cached(member.window.lock().reads_ahead()) {
            self.stop(io);
        }
        let (member, state) = self.running()?;
        Some(Intake::new(pool, io, member, state, room))
    }

    /// Makes the stream idle, and empties its window without issuing anything (invariant 12). Reads
    /// in flight finish by themselves. The depth and the account of waste are kept.
    #[inline]
    pub fn stop(&mut self, io: &mut ScanIo) {
        if let Some((member, state)) = self.running() {
            state.reset(&mut member.window.lock(), io);
        }
        self.is_running = false;
    }
}

impl StreamState {
    fn pass(&mut self, window: &mut Window, io: &mut ScanIo, position: u64, is_use: bool) {
        let frames = &*self.budget.frames;
        let (pages, requests) = (window.pages(), window.requests());
        let read = io.stats.heap_pages_read + io.stats.index_pages_read;
        let is_large = read > frames.len() as u64 && self.pattern.never_comes_back();
        let unwanted = is_large.then_some(Unwanted::Passed);
        window.advance(position, frames, unwanted, |page| {
            self.pattern.after_pass();
            if is_use {
                io.count_use(page);
            }
        });
        if !is_use {
            window.leave_current(frames, unwanted);
        }
        if let Some(model) = &mut self.model {
            model.advance(position);
        }
        if self.file.role == Role::Heap {
            io.stats.count_distances(requests as u64, window.requests() as u64);
        }
        self.budget.give_back(pages - window.pages());
        self.moves += u32::from(window.requests() < requests || requests == 0);
        self.report(window, io);
    }

    fn reset(&mut self, window: &mut Window, io: &mut ScanIo) {
        if window.requests() > 0 {
            io.count_reset(self.file.role);
        }
        self.budget.empty(window);
        self.report(window, io);
        self.pattern.after_reset();
        if let Some(model) = &mut self.model {
            model.clear();
        }
    }

    /// Brings the scan's totals up to date with this window.
    fn report(&mut self, window: &Window, io: &mut ScanIo) {
        let (pages, pending) = self.reported;
        self.reported = (window.pages(), window.pending());
        io.held = io.held + window.pages() - pages;
        io.promised = io.promised + window.pending() - pending;
        io.count_pinned();
    }
}

impl Drop for ReadStream {
    fn drop(&mut self) {
        // After a fork, the window's lock may belong to a thread that the child does not have.
        if let Some((member, state)) = self.running().filter(|(_, state)| state.origin.is_here()) {
            state.budget.empty(&mut member.window.lock());
        }
    }
}
