//! One file of row versions, and how a transaction changes it.
//!
//! A writer latches one heap page at a time, and never waits for another transaction: the second
//! to delete a version gets a [`Conflict`].

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};

use forescan_bufmgr::page::FLAGS_AT;
use forescan_bufmgr::{At, PAGE_SIZE, PageKind, PageNo, PagedFile, Pin, PinSet, Result, SlotNo};
use forescan_bufmgr::{Tid, WriteLatch, slotted};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::page::{self, ALL_VISIBLE, HAS_GARBAGE, HeapPage};
use crate::version::{self, Mark, tag};
use crate::visibility_map::{self, VisibilityMap};
use crate::{CommandId, Horizon, Layout, OwnScans, Snapshots, Xid};

/// An update packs its page anew to make room, but not for less than this, as all the page is logged.
const LEAST_GAIN_FOR_UPDATE: usize = 128;

/// Another transaction deleted the version first. It may still be running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conflict(pub Xid);

/// One command of a transaction, and what it has done so far.
pub struct Writer<'a> {
    pub(crate) pins: &'a PinSet,
    snapshots: &'a Snapshots,
    pub(crate) command: CommandId,
    scans: &'a OwnScans,
    layout: &'a Layout,
    done: SmallVec<[(&'a Heap, Tid, Step); 2]>,
    pub(crate) own_garbage: [u64; 2],
}

#[derive(Clone, Copy)]
enum Step {
    Inserted,
    Deleted,
}

impl<'a> Writer<'a> {
    /// `scans` are those of the same transaction, and `layout` is that of the table to be changed.
    pub fn new(
        pins: &'a PinSet,
        snapshots: &'a Snapshots,
        command: CommandId,
        scans: &'a OwnScans,
        layout: &'a Layout,
    ) -> Self {
        Self { pins, snapshots, command, scans, layout, done: SmallVec::new(), own_garbage: [0; 2] }
    }

    /// How many of its own transaction's rows, and pages of their tails, it has left for vacuum to remove.
    pub fn own_garbage(&self) -> [u64; 2] {
        self.own_garbage
    }

    /// The TIDs of the rows that a command of inserts has stored, in order.
    pub fn new_rows(&self) -> impl Iterator<Item = Tid> {
        self.done.iter().filter(|(heap, ..)| heap.is_indexed).map(|&(_, tid, _)| tid)
    }

    /// Takes back all that the command did after it had inserted the row at `last_kept`, or else all of
    /// it. That kills its new versions, and unmarks the old ones.
    pub fn undo(self, last_kept: Option<Tid>) -> Result<()> {
        for &(heap, tid, step) in self.done.iter().rev() {
            if heap.is_indexed && Some(tid) == last_kept {
                break;
            }
            let pin = self.pins.pin(&heap.file, tid.page)?;
            let mut latch = pin.write();
            let version =
                HeapPage::parse(&latch).and_then(|page| page.version(tid.slot)).at(&pin)?;
            match step {
                Step::Inserted if version.row.is_packed() => {
                    return Err(pin.corrupt("a new row version is packed"));
                }
                Step::Inserted => version::kill(&mut latch, tid.slot),
                Step::Deleted => {
                    version::set_deleted(&mut latch, tid.slot, CommandId::default(), None)
                }
            }
            mark_changed(&mut latch, self.command.xid, HAS_GARBAGE);
            latch.log();
            heap.add_garbage(1);
        }
        Ok(())
    }

    fn horizon(&self) -> Horizon {
        self.snapshots.horizon().with_own(self.scans.readers(self.command))
    }

    /// Writes out the log if it has piled up. No latch may be held.
    pub(crate) fn relieve_log(&self) -> Result<()> {
        self.pins.pool().relieve_log()
    }
}

/// A version to be stored.
#[derive(Clone, Copy)]
pub(crate) struct NewVersion<'r> {
    pub(crate) bytes: &'r [u8],
    pub(crate) is_long: bool,
}

impl NewVersion<'_> {
    pub(crate) fn tag(self) -> u8 {
        if self.is_long { tag::VERSION | tag::LONG } else { tag::VERSION }
    }
}

/// A file of heap pages.
pub struct Heap {
    pub(crate) file: Arc<PagedFile>,
    map: OnceLock<VisibilityMap>,
    loading_map: Mutex<()>,
    /// How often another process has been seen to change the map.
    map_changes: Mutex<u64>,
    /// The room that inserts leave in each page, for updates.
    reserve: usize,
    /// Whether indexes point at its slots, so that a dead chain must leave a dead line pointer.
    pub(crate) is_indexed: bool,
    /// The page that inserts try first.
    target: AtomicU32,
    garbage: AtomicU64,
}

/// The room that a fill factor keeps free in each page.
pub(crate) fn reserve_for(fill_percent: u8) -> usize {
    PAGE_SIZE * usize::from(100u8.saturating_sub(fill_percent)) / 100
}

/// The room that a page must have to be given a new row. An empty page takes any.
fn room_needed(length: usize, reserve: usize) -> usize {
    (page::footprint(&[]) + length + reserve).min(slotted::CAPACITY)
}

impl Heap {
    pub(crate) fn new(file: Arc<PagedFile>, fill_percent: u8, is_indexed: bool) -> Self {
        Self {
            target: AtomicU32::new(file.pages().saturating_sub(1)),
            file,
            map: OnceLock::new(),
            loading_map: Mutex::new(()),
            map_changes: Mutex::new(0),
            reserve: reserve_for(fill_percent),
            is_indexed,
            garbage: AtomicU64::new(0),
        }
    }

    /// The heap's file.
    #[inline]
    pub fn file(&self) -> &Arc<PagedFile> {
        &self.file
    }

    /// The pages that hold rows, as of now.
    pub fn pages(&self) -> impl DoubleEndedIterator<Item = PageNo> + use<> {
        (0..self.file.pages()).map(PageNo).filter(|&page| !VisibilityMap::owns(page))
    }

    /// The map, which is read on first use. No latch may be held.
    #[inline]
    pub fn visibility_map(&self, pins: &PinSet) -> Result<&VisibilityMap> {
        if let Some(map) = self.map.get() {
            return Ok(map);
        }
        let _loading = self.loading_map.lock();
        loop {
            if let Some(map) = self.map.get() {
                return Ok(map);
            }
            let before = *self.map_changes.lock();
            let map = VisibilityMap::load(pins, &self.file)?;
            let changes = self.map_changes.lock();
            if *changes == before {
                return Ok(self.map.get_or_init(|| map));
            }
        }
    }

    /// Brings the map in memory up to date with what another process has done to the map's pages.
    pub fn follow_map(
        &self,
        is_changed: impl Fn(PageNo) -> bool,
        mut read: impl FnMut(PageNo) -> forescan_bufmgr::Page,
    ) {
        let mut changes = self.map_changes.lock();
        for number in visibility_map::map_pages(self.file.pages()).filter(|&page| is_changed(page))
        {
            *changes += 1;
            self.map.get().inspect(|map| map.replace(number, &read(number), self.file.pages()));
        }
    }

    /// About how many dead versions and dead line pointers there are. It decides only when to vacuum.
    pub fn garbage(&self) -> u64 {
        self.garbage.load(Relaxed)
    }

    /// Counts versions that have died.
    pub fn add_garbage(&self, versions: u64) {
        self.garbage.fetch_add(versions, Relaxed);
    }

    /// Counts garbage as dealt with.
    pub fn remove_garbage(&self, versions: u64) {
        self.garbage.update(Relaxed, Relaxed, |garbage| garbage.saturating_sub(versions));
    }

    #[inline]
    fn target(&self) -> Option<PageNo> {
        Some(PageNo(self.target.load(Relaxed))).filter(|&page| !VisibilityMap::owns(page))
    }

    /// Aims the next insert at a page with room for `least` bytes or more, and says for how many, up to
    /// `wanted`. That is only a forecast. With no such page the insert gets a new one, which takes any.
    pub(crate) fn aim(&self, writer: &Writer<'_>, least: usize, wanted: usize) -> Result<usize> {
        let [needed, enough] = [least.min(wanted), wanted].map(|it| room_needed(it, self.reserve));
        let (map, mut target) = (self.visibility_map(writer.pins)?, self.target());
        while let Some(page) = target.take().or_else(|| map.find_room(needed)) {
            let pin = writer.pins.pin(&self.file, page)?;
            let mut latch = pin.write();
            let takes_all = self.make_room(writer, &mut latch, enough)?;
            let free = slotted::free_space(&latch);
            if free >= needed {
                self.target.store(page.0, Relaxed);
                return Ok(if takes_all { wanted } else { page::room_in(free - self.reserve) });
            }
            map.note(page, visibility_map::entry_for(&latch));
        }
        Ok(wanted)
    }

    /// Stores the first version of a chain. It also takes as many of the next rows from `followers` as
    /// that page has room for, so that they share a latch and a log record.
    pub(crate) fn insert<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        new: NewVersion<'_>,
        followers: &mut &[&[u8]],
    ) -> Result<Tid> {
        let (pins, needed) = (writer.pins, room_needed(new.bytes.len(), self.reserve));
        let map = self.visibility_map(pins)?;
        let mut page = self.target();
        loop {
            let pin = match page.or_else(|| map.find_room(needed)) {
                Some(page) => pins.pin(&self.file, page)?,
                None => self.extend(pins)?,
            };
            let mut latch = pin.write();
            if self.make_room(writer, &mut latch, needed)? {
                let map_page = self.map_page_to_clear(pins, &latch)?;
                let mut add = |latch: &mut WriteLatch<'_>, tag, bytes: &[u8]| {
                    let slot = page::add_version(latch, writer.command, tag, bytes);
                    let tid = Tid { page: pin.page(), slot };
                    writer.done.push((self, tid, Step::Inserted));
                    tid
                };
                let tid = add(&mut latch, new.tag(), new.bytes);
                while let Some((row, rest)) = followers.split_first()
                    && room_needed(row.len(), self.reserve) <= slotted::free_space(&latch)
                {
                    add(&mut latch, tag::VERSION, row);
                    *followers = rest;
                }
                mark_changed(&mut latch, writer.command.xid, 0);
                log_change(map, &mut latch, map_page);
                // A chunk that fills a page leaves the target to the short chunks, which share one.
                if page.is_none() && page::footprint(new.bytes) < slotted::CAPACITY {
                    self.target.store(pin.page().0, Relaxed);
                }
                return Ok(tid);
            }
            map.note(pin.page(), visibility_map::entry_for(&latch));
            page = None;
        }
    }

    /// Marks a version deleted. If a `heap_only` version is given and fits on the page, it is
    /// linked behind, and the result is true.
    pub(crate) fn delete<'a>(
        &'a self,
        writer: &mut Writer<'a>,
        old: Tid,
        heap_only: Option<NewVersion<'_>>,
    ) -> Result<Result<bool, Conflict>> {
        let map = self.visibility_map(writer.pins)?;
        let pin = writer.pins.pin(&self.file, old.page)?;
        let mut latch = pin.write();
        let version = HeapPage::parse(&latch).and_then(|page| page.version(old.slot)).at(&pin)?;
        let (xmin, xmax) = (version.xmin(), version.xmax());
        if xmax != Xid::NONE && !writer.snapshots.latest().is_aborted(xmax) {
            return Ok(Err(Conflict(xmax)));
        }
        let fits = |new: NewVersion<'_>| self.make_room_for_update(writer, &mut latch, new);
        let linked = heap_only.map(fits).transpose()?.unwrap_or(false);
        // Making room may have packed our version. Pruning also trusts what the page says of its
        // versions, so a damaged one may have lost it.
        let version = HeapPage::parse(&latch).and_then(|page| page.version(old.slot)).at(&pin)?;
        if version.row.is_packed() {
            if writer.command.xid > Mark::LAST_XID {
                return Err(pin.corrupt("a transaction's id is too large for a packed row"));
            }
            writer.scans.spare(self.file.id(), old);
        }
        let map_page = self.map_page_to_clear(writer.pins, &latch)?;
        let next: Option<SlotNo> = heap_only.filter(|_| linked).map(|new| {
            page::add_version(&mut latch, writer.command, new.tag() | tag::HEAP_ONLY, new.bytes)
        });
        version::set_deleted(&mut latch, old.slot, writer.command, next);
        mark_changed(&mut latch, writer.command.xid, HAS_GARBAGE);
        log_change(map, &mut latch, map_page);
        // An undo goes backward. A packed row's deleter is read from its successor, which so goes last.
        writer.done.extend(next.map(|slot| (self, Tid { slot, ..old }, Step::Inserted)));
        writer.done.push((self, old, Step::Deleted));
        writer.own_garbage[0] +=
            u64::from(self.is_indexed && xmin == writer.command.xid && !linked);
        Ok(Ok(linked))
    }

    /// Whether the page has `bytes` of room, after pruning if that may help.
    #[inline(always)]
    fn make_room(
        &self,
        writer: &Writer<'_>,
        latch: &mut WriteLatch<'_>,
        bytes: usize,
    ) -> Result<bool> {
        let page = HeapPage::parse(latch).at(latch.pin())?;
        if page.free_space() < bytes && page.flags & HAS_GARBAGE != 0 && !page.is_all_visible() {
            self.remove_garbage(self.prune_latched(latch, &writer.horizon(), false)?.reclaimed);
            latch.log();
        }
        Ok(slotted::free_space(latch) >= bytes)
    }

    /// A new version is larger than the packed row that it replaces. So that updates do not use up a
    /// page's reserve for good, one that lacks room packs those before it.
    fn make_room_for_update(
        &self,
        writer: &Writer<'_>,
        latch: &mut WriteLatch<'_>,
        new: NewVersion<'_>,
    ) -> Result<bool> {
        let needed = page::footprint(new.bytes);
        if self.make_room(writer, latch, needed)? {
            return Ok(true);
        }
        let gain = LEAST_GAIN_FOR_UPDATE.max(needed - slotted::free_space(latch));
        let is_packed = self.pack_latched(latch, writer.layout, &writer.horizon(), gain)?;
        latch.log();
        Ok(is_packed)
    }

    fn map_page_to_clear<'p>(
        &'p self,
        pins: &'p PinSet,
        latch: &WriteLatch<'_>,
    ) -> Result<Option<Pin<'p>>> {
        let all_visible = latch[FLAGS_AT] & ALL_VISIBLE != 0;
        all_visible.then(|| VisibilityMap::pin(pins, &self.file, latch.pin().page())).transpose()
    }

    fn extend<'p>(&'p self, pins: &'p PinSet) -> Result<Pin<'p>> {
        loop {
            let pin = pins.extend(&self.file, |page| match VisibilityMap::owns(page) {
                true => PageKind::HeapMap.blank(),
                false => slotted::empty(PageKind::Heap),
            })?;
            if !VisibilityMap::owns(pin.page()) {
                return Ok(pin);
            }
        }
    }
}

fn mark_changed(latch: &mut WriteLatch<'_>, writer: Xid, flags: u8) {
    page::set_flags(latch, latch[FLAGS_AT] & !ALL_VISIBLE | flags);
    page::set_last_writer(latch, writer);
}

/// The VM bit is cleared here, before the writer touches any index (invariant 3).
fn log_change(map: &VisibilityMap, latch: &mut WriteLatch<'_>, map_page: Option<Pin<'_>>) {
    match map_page {
        Some(map_page) => map.log_with(latch, &map_page),
        None => latch.log(),
    }
}
