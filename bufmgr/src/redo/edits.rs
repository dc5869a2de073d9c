//! Collects the edits to a latched page, and writes them as its part of a log record.

use std::cell::Cell;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::{PUT, RESET, SHIFT, SPARSE_PUT, ZERO};
use crate::{PAGE_SIZE, Page, PageId};

const LONGEST_SPARSE_PUT: usize = 127;
/// The end of a put is logged as it is if this much of it looks like text. Less is shorter with masks.
const SHORTEST_PLAIN_END: usize = 40;

thread_local! {
    /// Lent to each page's edits in turn, so that logging allocates nothing.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The edits to one page since it was last logged.
#[derive(Default)]
pub(crate) struct Edits {
    encoded: Vec<u8>,
    /// The bytes that have been put since those edits. Puts that touch join here, so many rows on one
    /// page make as few edits as one does.
    put: ArrayVec<Range<u16>, 6>,
    full_page_image: bool,
    /// The page before the edits, to check that redo would reproduce them.
    #[cfg(debug_assertions)]
    pub(crate) before: Option<Box<Page>>,
}

impl Edits {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.put.is_empty() && self.encoded.is_empty() && !self.full_page_image
    }

    /// Notes that some bytes of `page` have been overwritten.
    #[inline(always)]
    pub(crate) fn put(&mut self, page: &Page, bytes: Range<usize>) {
        let (start, end) = (bytes.start as u16, bytes.end as u16);
        if let Some(known) = self.put.iter_mut().find(|put| put.start <= end && start <= put.end) {
            *known = known.start.min(start)..known.end.max(end);
        } else {
            if self.put.is_full() {
                self.encode_puts(page);
            }
            self.put.push(start..end);
        }
    }

    /// Encodes the bytes that have been put. It must come before any other kind of edit to `page`. The last
    /// puts need no call, as they go straight into the record.
    pub(crate) fn encode_puts(&mut self, page: &Page) {
        if self.encoded.capacity() == 0 {
            self.encoded = SPARE.try_with(Cell::take).unwrap_or_default();
        }
        push_puts(&mut self.encoded, page, &self.put);
        self.put.clear();
    }

    pub(crate) fn shift(&mut self, from: Range<usize>, to: usize) {
        push_edit(&mut self.encoded, SHIFT, from, &(to as u16).to_le_bytes());
    }

    pub(crate) fn zero(&mut self, range: Range<usize>) {
        push_edit(&mut self.encoded, ZERO, range, &[]);
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        if self.encoded.capacity() > 0 {
            self.encoded.clear();
            let _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.encoded)));
        }
        self.put.clear();
        self.full_page_image = false;
        #[cfg(debug_assertions)]
        self.before.take();
    }

    pub(crate) fn replace_all(&mut self) {
        self.full_page_image = true;
    }

    /// Appends this page's part of a record. `page` is the page after the edits.
    #[inline(always)]
    pub(crate) fn encode(
        &self,
        id: PageId,
        page: &Page,
        full_page_image: bool,
        record: &mut Vec<u8>,
    ) {
        let mut header = [0; 10];
        header[..4].copy_from_slice(&id.file().0.to_le_bytes());
        header[4..8].copy_from_slice(&id.page().0.to_le_bytes());
        record.extend_from_slice(&header);
        let start = record.len();
        let full_page_image = full_page_image || self.full_page_image;
        if !full_page_image {
            if !self.encoded.is_empty() {
                record.extend_from_slice(&self.encoded);
            }
            push_puts(record, page, &self.put);
        }
        if full_page_image || record.len() - start > PAGE_SIZE {
            record.truncate(start);
            push_image(record, page);
        }
        let length = (record.len() - start) as u16;
        record[start - 2..start].copy_from_slice(&length.to_le_bytes());
    }

    /// Checks, as a page is logged, that redo would turn `before` into `after`.
    #[cfg(debug_assertions)]
    pub(crate) fn assert_reproduces(&self, mut encoded: &[u8], after: &Page) {
        let mut page = *self.before.as_deref().expect("an edited page was copied first");
        let applied =
            super::next_page(&mut encoded).and_then(|(.., edits)| super::apply(edits, &mut page));
        assert!(applied.is_some() && page == *after, "redo does not reproduce the page");
    }
}

fn edit_header(code: u8, at: usize, length: usize) -> [u8; 5] {
    let ([a, b], [c, d]) = ((at as u16).to_le_bytes(), (length as u16).to_le_bytes());
    [code, a, b, c, d]
}

fn sparse_header(at: usize, length: usize) -> [u8; 3] {
    let [low, high] = (at as u16).to_le_bytes();
    [SPARSE_PUT + length as u8, low, high]
}

#[inline(always)]
fn push_edit(encoded: &mut Vec<u8>, code: u8, range: Range<usize>, operand: &[u8]) {
    if !range.is_empty() {
        encoded.extend_from_slice(&edit_header(code, range.start, range.len()));
        encoded.extend_from_slice(operand);
    }
}

#[inline(always)]
fn push_puts(encoded: &mut Vec<u8>, page: &Page, puts: &[Range<u16>]) {
    for put in puts {
        let (at, end) = (usize::from(put.start), usize::from(put.end));
        match (end - at, page.get(at..at + 4)) {
            // So few bytes are not worth looking through, and the mask says that all follow.
            (length @ 1..=4, Some(&[a, b, c, d])) => {
                let [code, low, high] = sparse_header(at, length);
                push_first(encoded, 4 + length, [code, low, high, (1 << length) - 1, a, b, c, d]);
            }
            _ => push_long_put(encoded, page, at..end),
        }
    }
}

/// A row begins with numbers, which are mostly zeros, and may end in text, which has none.
fn push_long_put(encoded: &mut Vec<u8>, page: &Page, put: Range<usize>) {
    let is_dense = |group: &&[u8; 8]| group[0] != 0 && group[7] != 0;
    let dense = || page[put.clone()].as_rchunks().1.iter().rev().take_while(is_dense).count() * 8;
    let plain = if put.len() > 2 * LONGEST_SPARSE_PUT { put.len() } else { dense() };
    let (mut at, middle) =
        (put.start, put.end - if plain < SHORTEST_PLAIN_END { 0 } else { plain });
    while at < middle {
        let length = LONGEST_SPARSE_PUT.min(middle - at);
        encoded.extend_from_slice(&sparse_header(at, length));
        let (groups, rest) = page[at..at + length].as_chunks();
        groups.iter().for_each(|&group| push_group(encoded, u64::from_le_bytes(group)));
        if !rest.is_empty() {
            push_group(encoded, rest.iter().rfold(0, |group, &byte| group << 8 | u64::from(byte)));
        }
        at += length;
    }
    push_edit(encoded, PUT, middle..put.end, &page[middle..put.end]);
}

/// Leaves out the zeros at either end of a group. Those between are few, and slow to find.
#[inline(always)]
fn push_group(encoded: &mut Vec<u8>, group: u64) {
    if group == 0 {
        return encoded.push(0);
    }
    let (first, end) = (group.trailing_zeros() / 8, 8 - group.leading_zeros() / 8);
    let mut bytes = [((1u32 << end) - (1 << first)) as u8; 9];
    bytes[1..].copy_from_slice(&(group >> (8 * first)).to_le_bytes());
    push_first(encoded, 1 + (end - first) as usize, bytes);
}

/// To append a fixed number of bytes and cut them back is quicker than to append a varying number.
#[inline(always)]
fn push_first<const N: usize>(encoded: &mut Vec<u8>, length: usize, bytes: [u8; N]) {
    encoded.extend_from_slice(&bytes);
    encoded.truncate(encoded.len() - N + length);
}

fn push_image(encoded: &mut Vec<u8>, page: &Page) {
    let hole = longest_zero_run(page);
    encoded.push(RESET);
    for part in [0..hole.start, hole.end..PAGE_SIZE] {
        encoded.extend_from_slice(&edit_header(PUT, part.start, part.len()));
        encoded.extend_from_slice(&page[part]);
    }
}

/// Usually a page's free space, which its image leaves out.
fn longest_zero_run(page: &Page) -> Range<usize> {
    const STEP: usize = 32;
    let (mut longest, mut start) = (0..0, 0);
    for (index, block) in page.as_chunks::<STEP>().0.iter().enumerate() {
        let end = (index + 1) * STEP;
        if *block != [0; STEP] {
            start = end;
        } else if end - start > longest.len() {
            longest = start..end;
        }
    }
    longest
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size of the edits that put `bytes` at `at`, which must bring them back over other bytes.
    fn logged_size(at: usize, bytes: &[u8]) -> usize {
        let (mut page, mut redone, mut encoded) = ([7; PAGE_SIZE], [7; PAGE_SIZE], Vec::new());
        page[at..at + bytes.len()].copy_from_slice(bytes);
        let put = at as u16..(at + bytes.len()) as u16;
        push_puts(&mut encoded, &page, &[put]);
        super::super::apply(&encoded, &mut redone).unwrap();
        assert!(redone == page, "{bytes:?} at {at}");
        encoded.len()
    }

    #[test]
    fn puts_of_any_length_and_any_zeros_are_redone() {
        let mut random = fastrand::Rng::with_seed(1);
        for (length, zeros) in (0..300).flat_map(|length| [0, 1, 4, 8].map(|it| (length, it))) {
            let mut byte = |_| if random.u8(..8) < zeros { 0 } else { random.u8(1..) };
            let bytes = Vec::from_iter((0..length).map(&mut byte));
            for at in [0, 1001, PAGE_SIZE - length] {
                logged_size(at, &bytes);
            }
        }
    }

    #[test]
    fn small_numbers_are_logged_short_and_text_as_it_is() {
        let numbers = [1u64, 0, 300, 1 << 40].map(u64::to_le_bytes);
        let numbers = numbers.as_flattened();
        assert_eq!(logged_size(100, numbers), 3 + 4 + 4);
        assert_eq!(logged_size(100, &[numbers, &[b'x'; 80]].concat()), 3 + 4 + 4 + 5 + 80);
    }
}
