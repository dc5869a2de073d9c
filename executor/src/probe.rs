//! Looks up one key, with none of a scan's machinery: for `get`, updates and unique checks.

use std::cell::Cell;

use forescan_btree::{Batch, Direction, KeyRange, Step};
use forescan_bufmgr::{At, Damage, PinSet, Result, Tid, pause};
use forescan_heap::{HeapPage, Horizon, Table, Viewer};
use smallvec::SmallVec;

use crate::Index;

thread_local! {
    /// Kept from one probe to the next, so that a probe allocates nothing.
    static BATCH: Cell<Option<Box<Batch>>> = const { Cell::new(None) };
}

/// Shows `examine` the chain of each entry in `range`, under its page's latch, until it gives an
/// answer. Entries whose chains are dead to all are marked on the way.
pub fn probe<T>(
    pins: &PinSet,
    (table, index): (&Table, &Index),
    range: KeyRange<'_>,
    take_horizon: impl Fn() -> Horizon,
    mut examine: impl FnMut(Tid, HeapPage<'_>) -> std::result::Result<Option<T>, Damage>,
) -> Result<Option<T>> {
    let mut batch = BATCH.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let (mut next, mut answer, mut horizon) = (Some(Step::start(Direction::Forward)), None, None);
    while let Some(step) = next.filter(|_| answer.is_none()) {
        index.tree.load(pins, step, range, &mut batch)?;
        pause::point("probe: before the heap");
        let mut dead = SmallVec::<[_; 4]>::new();
        for item in &batch.items {
            let pin = pins.pin(table.rows.file(), item.tid.page)?;
            pin.warm_up(HeapPage::offset_of_slot(item.tid.slot));
            let latch = pin.read();
            let page = HeapPage::parse(&latch).at(&pin)?;
            answer = examine(item.tid, page).at(&pin)?;
            if answer.is_some() {
                break;
            }
            if !page.is_all_visible()
                && page.is_dead(item.tid.slot, horizon.get_or_insert_with(&take_horizon))
            {
                dead.push(item);
            }
        }
        if !dead.is_empty() || batch.is_dead_leaf() {
            index.tree.mark_dead(pins, &batch, dead.drain(..));
        }
        next = batch.next(Direction::Forward);
    }
    let _ = BATCH.try_with(|kept| kept.set(Some(batch)));
    Ok(answer)
}

/// Where a row is, as one reader sees it.
#[derive(Clone, Copy, Debug)]
pub struct Located {
    /// The version that the reader sees.
    pub version: Tid,
    is_long: bool,
}

impl Located {
    /// Copies what the visible version under `root` holds into `row`.
    #[inline]
    pub fn copy(
        page: HeapPage<'_>,
        root: Tid,
        viewer: Viewer<'_>,
        row: &mut Vec<u8>,
    ) -> std::result::Result<Option<Self>, Damage> {
        Ok(page.visible(root.slot, viewer)?.map(|version| {
            row.clear();
            row.extend_from_slice(version.bytes);
            Self { version: Tid { slot: version.slot, ..root }, is_long: version.is_long }
        }))
    }

    /// Turns that copy into the whole row, once the latch is gone.
    #[inline]
    pub fn complete(self, pins: &PinSet, table: &Table, row: &mut Vec<u8>) -> Result<Tid> {
        if self.is_long {
            *row = table.read_long(pins, self.version, row)?;
        }
        Ok(self.version)
    }
}

/// Reads the whole of the row that is indexed under `root`, and says where its version is.
pub fn read_row(
    pins: &PinSet,
    table: &Table,
    root: Tid,
    viewer: Viewer<'_>,
    row: &mut Vec<u8>,
) -> Result<Option<Tid>> {
    let pin = pins.pin(table.rows.file(), root.page)?;
    let located = HeapPage::parse(&pin.read())
        .and_then(|page| Located::copy(page, root, viewer, row))
        .at(&pin)?;
    located.map(|located| located.complete(pins, table, row)).transpose()
}
