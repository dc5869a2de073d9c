//! Vacuum: frees what pruning alone cannot, because indexes point at it.
//!
//! The order is what makes it safe (invariant 1): fix the dead TIDs, remove their index entries,
//! free their slots, and only then mark their pages all-visible. Pages that are all-visible already
//! are not read, so its cost follows the changes, apart from one pass over each index.

use std::sync::atomic::Ordering::Relaxed;

use forescan_bufmgr::{PageSequence, PinSet, Tid, pause};
use forescan_heap::{Heap, OwnReaders};

use super::Storage;
use super::catalog::{NEVER, TableState};
use crate::Result;

impl Storage {
    /// Vacuums every table, and then forgets the aborted transactions that have no trace left.
    pub(crate) fn vacuum_all(&self, report: bool) -> Result<()> {
        self.log()?;
        let aborted = self.transactions.aborted();
        for table in self.tables() {
            self.vacuum_if(&table, report, || true)?;
        }
        self.transactions.forget_aborted(&aborted);
        Ok(())
    }

    /// Asks `is_due` only once any vacuum under way has ended.
    pub(crate) fn vacuum_if(
        &self,
        table: &TableState,
        report: bool,
        is_due: impl FnOnce() -> bool,
    ) -> Result<()> {
        self.check_not_migrating()?;
        let _upkeep = table.upkeep.lock();
        if is_due() { self.vacuum_table(table, &OwnReaders::default(), report) } else { Ok(()) }
    }

    /// Finishes the deletions of index leaves that scans have begun in passing.
    pub(crate) fn tidy_indexes(&self, table: &TableState) -> Result<()> {
        if self.is_stopped() {
            return Ok(());
        }
        let pins = PinSet::new(&self.pool);
        for index in &table.shape().indexes {
            index.index.method.tidy(&pins).inspect_err(|_| table.debt.note_failure(self.disk()))?;
        }
        Ok(())
    }

    /// The caller holds the table's `upkeep`. With a transaction's `own` readers, this also removes the
    /// versions that it has written and replaced, and no longer reads.
    pub(super) fn vacuum_table(
        &self,
        table: &TableState,
        own: &OwnReaders,
        report: bool,
    ) -> Result<()> {
        if table.check_exists(NEVER).is_err() {
            return Ok(());
        }
        let (pins, debt) = (PinSet::new(&self.pool), &table.debt);
        debt.inserts.store(0, Relaxed);
        // The floor may be stale: its reader has moved on, or a look for readers was put off.
        self.transactions.tend_readers();
        self.tidy_indexes(table)?;
        for (heap, lingering) in table.shape().heap.heaps().into_iter().zip(&debt.lingering) {
            // It stays counted until it is gone, so that writers cannot outrun a slow vacuum.
            let garbage = heap.garbage();
            let outcome = self.vacuum_heap(table, heap, &pins, own, report);
            lingering.store(outcome.inspect_err(|_| debt.note_failure(self.disk()))?, Relaxed);
            heap.remove_garbage(garbage);
        }
        debt.back_off.store(0, Relaxed);
        // A view from after the vacuum is what lets the deleted index pages be reused.
        debt.lingering_since.store(self.transactions.new_view() - 1, Relaxed);
        tracing::debug!(
            table = table.name(),
            lingering = debt.lingering[0].load(Relaxed),
            "vacuum"
        );
        Ok(())
    }

    /// Returns how many deleted versions had to stay.
    fn vacuum_heap(
        &self,
        table: &TableState,
        heap: &Heap,
        pins: &PinSet,
        own: &OwnReaders,
        report: bool,
    ) -> Result<u64> {
        let (map, layout) = (heap.visibility_map(pins)?, &table.shape().columns.layout);
        let horizon = self.transactions.snapshots.horizon().with_own(own.clone());
        let untidy = || heap.pages().filter(|&page| !map.view().is_all_visible(page));
        let name = table.name();
        let mut meter = report.then(|| self.meter("vacuuming", &name, untidy().count() as u64));
        let (mut pages, mut dead, mut lingering) =
            (PageSequence::new(pins, heap.file(), untidy()), Vec::new(), 0);
        while let Some(pin) = pages.next_pin()? {
            let page = pin.page();
            lingering += heap.vacuum_page(pins, &pin, &horizon, layout, [], |slot| {
                dead.push(Tid { page, slot })
            })?;
            drop(pin);
            if size_of_val(&dead[..]) >= self.settings.work_memory {
                pages.stop();
                self.free_dead_pointers(table, pins, &std::mem::take(&mut dead))?;
            }
            self.pace_writer()?;
            meter.iter_mut().for_each(|meter| meter());
        }
        self.free_dead_pointers(table, pins, &dead)?;
        map.rewind_search();
        Ok(lingering)
    }

    /// Removes the index entries of the `dead` TIDs, which are sorted, and then frees their slots.
    fn free_dead_pointers(&self, table: &TableState, pins: &PinSet, dead: &[Tid]) -> Result<()> {
        if dead.is_empty() {
            return Ok(());
        }
        pause::point("vacuum: before indexes");
        let shape = table.shape();
        for index in &shape.indexes {
            index.index.method.bulk_delete(pins, &|tid| dead.binary_search(&tid).is_ok())?;
            self.pace_writer()?;
        }
        pause::point("vacuum: before freeing slots");
        let (heap, horizon) = (&shape.heap.rows, self.transactions.snapshots.horizon());
        let layout = &shape.columns.layout;
        let by_page = || dead.chunk_by(|a, b| a.page == b.page);
        let mut pages =
            PageSequence::new(pins, heap.file(), by_page().map(|on_page| on_page[0].page));
        for on_page in by_page() {
            if let Some(pin) = pages.next_pin()? {
                let slots = on_page.iter().map(|tid| tid.slot);
                heap.vacuum_page(pins, &pin, &horizon, layout, slots, drop)?;
            }
            self.pace_writer()?;
        }
        Ok(())
    }
}
