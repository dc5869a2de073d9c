//! The quick way for an index-only scan of no column, or of one integer at a fixed offset.

use forescan_heap::Kind;

use super::{Context, ring};
use crate::chunk::Chunk;

/// Copies the rows of all-visible items in one tight loop. Returns how many.
#[inline(never)]
pub(super) fn copy_integers(
    context: &Context,
    ring::Slot { batch, all_visible, .. }: &ring::Slot,
    items: std::ops::Range<usize>,
    chunk: &mut Chunk,
) -> usize {
    let Some(places @ ([] | [_])) = context.covered.as_deref() else { return 0 };
    let (first, mut items) = (items.start, &batch.items[items]);
    if !all_visible {
        items = &items[..items.iter().take_while(|item| item.all_visible).count()];
    }
    if let [place] = *places {
        let codec = &context.index.index.codec;
        let Some((offset, flipped)) = codec.integer_at(place) else { return 0 };
        let words = batch.words_at(offset, items).map(move |word| word ^ flipped);
        match codec.columns[place].kind {
            Kind::I32 => chunk.cells.extend_words(words.map(|word| (word as i64 >> 32) as u64)),
            _ => chunk.cells.extend_words(words),
        }
    }
    chunk.origins.extend(first as u16..(first + items.len()) as u16);
    items.len()
}
