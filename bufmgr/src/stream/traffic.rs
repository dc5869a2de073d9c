//! What all the streams of one scan share: a queue, a depth, and the account of pages used.

use std::sync::Arc;

use forescan_aio::{Disk, Queue, QueueLease};
use hashbrown::HashSet;

use super::policy::Pace;
use crate::trace::Tracer;
use crate::{Event, IoStats, PageId, PageNo, PagedFile, Role, Settings};

/// Past this many, pages that were read and never used are written off.
const MOST_REMEMBERED: usize = 1 << 16;

/// Held by each read in flight, so that the number of holders is the number of reads.
pub(crate) type InFlight = Arc<()>;

pub(crate) struct Traffic {
    pub(crate) pace: Pace,
    pub(crate) stats: IoStats,
    /// Pages that the scan's windows hold.
    pub(super) held: usize,
    /// Of those, the ones that are still to be read.
    pub(super) promised: usize,
    reads: Option<Box<Reads>>,
    /// Dropped after the queue, so that it waits only for the reads that had started.
    pub(crate) tracer: Option<Box<Tracer>>,
}

/// The part that a scan which never reads ahead does without.
struct Reads {
    queue: QueueLease,
    in_flight: InFlight,
    unused: HashSet<PageId>,
}

impl Traffic {
    #[inline]
    pub(crate) fn new(settings: &Settings) -> Self {
        let pace = Pace::new(settings.io_depth);
        Self { pace, stats: IoStats::default(), held: 0, promised: 0, reads: None, tracer: None }
    }

    /// The scan's queue, leased at its first read. Without one it reads on demand.
    pub(super) fn queue(&mut self, disk: &Disk) -> Option<Queue> {
        if self.reads.is_none() {
            let (queue, unused) = (disk.queue().ok()?, HashSet::new());
            self.reads = Some(Box::new(Reads { queue, in_flight: InFlight::default(), unused }));
        }
        self.reads.as_ref().map(|reads| Queue::clone(&reads.queue))
    }

    /// The scan's queue, if it has reads in it.
    pub(crate) fn busy_queue(&self) -> Option<Queue> {
        self.reads.as_ref().filter(|_| self.in_flight() > 0).map(|reads| Queue::clone(&reads.queue))
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.reads.as_ref().map_or(0, |reads| Arc::strong_count(&reads.in_flight) - 1)
    }

    pub(super) fn credit(&self) -> usize {
        self.pace.credit().saturating_sub(self.promised)
    }

    fn count_read(&mut self, role: Role, pages: usize) {
        *match role {
            Role::Heap => &mut self.stats.heap_pages_read,
            Role::Index => &mut self.stats.index_pages_read,
        } += pages as u64;
        self.stats.reads += 1;
        self.stats.max_in_flight = self.stats.max_in_flight.max(self.in_flight() as u64 + 1);
        self.pace.after_read(pages);
    }

    pub(crate) fn count_demand_read(&mut self, role: Role) {
        self.count_read(role, 1);
        self.pace.after_use();
    }

    pub(crate) fn count_read_ahead(
        &mut self,
        file: &PagedFile,
        first: PageNo,
        pages: usize,
    ) -> InFlight {
        self.count_read(file.role, pages);
        let reads = self.reads.as_mut().expect("a read ahead has a queue");
        if reads.unused.len() > MOST_REMEMBERED {
            reads.unused.clear();
        }
        reads.unused.extend((first.0..).take(pages).map(|page| file.page_id(PageNo(page))));
        reads.in_flight.clone()
    }

    pub(crate) fn count_use(&mut self, page: PageId) {
        if self.reads.as_mut().is_some_and(|reads| reads.unused.remove(&page)) {
            self.pace.after_use();
        }
    }

    pub(crate) fn count_wait(&mut self) {
        self.stats.waits += 1;
        self.pace.after_wait();
    }

    pub(super) fn count_pause(&mut self, role: Role) {
        self.stats.pauses += 1;
        self.tracer.iter().for_each(|t| t.note(role, |at, in_index| Event::Pause { at, in_index }));
    }

    pub(super) fn count_yield(&mut self, role: Role) {
        self.stats.yields += 1;
        self.tracer.iter().for_each(|t| t.note(role, |at, in_index| Event::Yield { at, in_index }));
    }

    pub(super) fn count_reset(&mut self, role: Role) {
        self.stats.resets += 1;
        self.tracer.iter().for_each(|t| t.note(role, |at, in_index| Event::Reset { at, in_index }));
    }

    /// The windows have changed.
    pub(super) fn count_pinned(&mut self) {
        let pinned = self.held - self.promised;
        self.stats.max_pinned = self.stats.max_pinned.max(pinned as u64);
        if let Some(tracer) = &mut self.tracer {
            tracer.note_window(self.pace.depth(), pinned);
        }
    }
}
