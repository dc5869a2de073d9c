//! Copies the visible version of a row from its heap page into a chunk, and tidies pages in passing.

mod items;

use forescan_bufmgr::{Damage, Pin, PinSet, Result, SlotNo, Tid};
use forescan_heap::{Field, HeapPage, Horizon, Table};

use crate::Plan;
use crate::chunk::Chunk;

/// A scan should not turn into a writer of a whole table. Pages that are dirty already are free.
const CLEAN_PAGES_TO_PRUNE: u32 = 64;

/// What became of one row.
pub(crate) enum Copied {
    Row,
    Invisible,
    /// It must be put together from pieces, with no latch held.
    Long(Vec<u8>),
}

pub(crate) struct Fetcher {
    fields: Vec<Field>,
    prunes_left: u32,
    /// Taken when a chunk first meets a page that is not all-visible.
    horizon: Option<Horizon>,
    pub(crate) heap_fetches: u64,
}

impl Fetcher {
    pub(crate) fn new(plan: &Plan) -> Self {
        Self {
            fields: plan.columns.iter().map(|&column| plan.layout.fields()[column]).collect(),
            prunes_left: CLEAN_PAGES_TO_PRUNE,
            horizon: None,
            heap_fetches: 0,
        }
    }

    /// Copies the wanted columns of the version under `root` that the reader sees.
    #[inline(always)]
    pub(crate) fn copy(
        &self,
        plan: &Plan,
        page: HeapPage<'_>,
        root: SlotNo,
        chunk: &mut Chunk,
    ) -> std::result::Result<Copied, Damage> {
        match page.settled_row(root) {
            Some(row) => chunk
                .cells
                .push_fields(&self.fields, row, plan.layout.defaults())
                .map(|()| Copied::Row),
            None => self.copy_if_visible(plan, page, root, chunk),
        }
    }

    #[inline(never)]
    fn copy_if_visible(
        &self,
        plan: &Plan,
        page: HeapPage<'_>,
        root: SlotNo,
        chunk: &mut Chunk,
    ) -> std::result::Result<Copied, Damage> {
        let Some(version) = page.visible(root, plan.reader.viewer())? else {
            return Ok(Copied::Invisible);
        };
        match chunk.cells.push_fields(&self.fields, Table::head(version)?, plan.layout.defaults()) {
            Err(_) if version.is_long => Ok(Copied::Long(version.bytes.to_vec())),
            copied => copied.map(|()| Copied::Row),
        }
    }

    /// Finishes a [`Copied::Long`].
    pub(crate) fn copy_long(
        &self,
        plan: &Plan,
        pins: &PinSet,
        (tid, stored): (Tid, &[u8]),
        chunk: &mut Chunk,
    ) -> Result<()> {
        let row = plan.table.read_long(pins, tid, stored)?;
        let copied = chunk.cells.push_fields(&self.fields, &row, plan.layout.defaults());
        copied.map_err(|damage| plan.table.rows.file().corrupt(tid.page, damage.0))
    }

    fn horizon(&mut self, plan: &Plan) -> &Horizon {
        let crate::Reader { snapshots, snapshot, .. } = &plan.reader;
        self.horizon.get_or_insert_with(|| snapshots.horizon().with_own(snapshot.own_readers()))
    }

    pub(crate) fn wants_pruning(&mut self, plan: &Plan, pin: &Pin<'_>, page: HeapPage<'_>) -> bool {
        !page.is_all_visible()
            && (self.prunes_left > 0 || pin.is_dirty())
            && page.is_worth_pruning(self.horizon(plan))
    }

    /// Ends a chunk by pruning the pages that wanted it. No latch may be held.
    pub(crate) fn prune<'p>(
        &mut self,
        plan: &Plan,
        pins: &PinSet,
        pages: impl IntoIterator<Item = &'p Pin<'p>>,
    ) {
        let Some(horizon) = self.horizon.take() else { return };
        for pin in pages {
            self.prunes_left = self.prunes_left.saturating_sub(u32::from(!pin.is_dirty()));
            // The reader has its rows. Whatever is wrong here, a writer or a check will report.
            let _ = plan.table.rows.try_prune(pins, pin, &horizon);
        }
    }
}
