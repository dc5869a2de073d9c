//! The matches on one page of an index, copied out so that the page can be let go.
//!
//! A batch shows nothing of how its page was laid out. A scan sees *items*, numbered from 0 in the
//! order of the scan, each with a TID and perhaps a key.

use std::ops::Range;

use forescan_bufmgr::{Lsn, PageNo, Tid, page};
use smallvec::SmallVec;

use crate::{Direction, KeyBuf};

/// One page's matches, at most 65,535 of them. It is meant to be cleared and reused.
#[derive(Debug, Default)]
pub struct Batch {
    tids: Vec<Tid>,
    /// Where each item's key is in `bytes`, and how long it is. Empty if the batch has no keys.
    spans: Vec<[u16; 2]>,
    bytes: Vec<u8>,
    /// Where the search goes on. With `None`, this is its last batch.
    pub rest: Option<KeyBuf>,
    /// The page that the items are from.
    pub page: PageNo,
    /// How many entries that page had, matching or not.
    pub page_entries: usize,
    /// The other pages that were needed to find it.
    pub path: SmallVec<[PageNo; 4]>,
    /// Whether it was found by a search from the top of the index, rather than by a shortcut.
    pub is_from_the_top: bool,
    /// For the access method alone.
    pub bookmark: Bookmark,
}

/// What an access method notes in a batch, for when it is given that batch again.
#[derive(Clone, Debug, Default)]
pub struct Bookmark {
    /// The page at which loading the batch had to stop.
    pub awaited: Option<PageNo>,
    /// The page's log position, which tells whether it has changed since.
    pub lsn: Lsn,
    /// Which of the page's entries matched.
    pub matches: Range<usize>,
    /// How many of those had not been killed.
    pub live_matches: usize,
    /// The page where [`Batch::rest`] was to be found.
    pub link: Option<PageNo>,
    /// Which way that is.
    pub direction: Direction,
    /// How often the index had changed its shape in a way that links do not show.
    pub epoch: u64,
    /// The pages that the search has visited. Far more than the file has means a circle of links.
    pub hops: u32,
}

impl Batch {
    /// Makes it ready for another search, keeping its memory.
    #[inline]
    pub fn clear(&mut self) {
        self.tids.clear();
        self.spans.clear();
        self.bytes.clear();
        self.path.clear();
        (self.rest, self.is_from_the_top, self.bookmark) = (None, false, Bookmark::default());
    }

    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        self.tids.len()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tids.is_empty()
    }

    /// Each item's TID.
    #[inline]
    pub fn tids(&self) -> &[Tid] {
        &self.tids
    }

    /// An item's key, or nothing if the batch has no keys.
    #[inline]
    pub fn key(&self, item: usize) -> &[u8] {
        let key = |&[start, length]: &[u16; 2]| {
            self.bytes.get(start.into()..usize::from(start) + usize::from(length))
        };
        self.spans.get(item).and_then(key).unwrap_or_default()
    }

    /// The `N` bytes at `offset` in the key of each of some items, unless a key is too short for that.
    #[inline]
    pub fn fields_at<const N: usize>(
        &self,
        offset: usize,
        items: Range<usize>,
    ) -> Option<impl Iterator<Item = [u8; N]>> {
        let (spans, bytes) = (self.spans.get(items)?, self.bytes.get(offset..)?);
        let shortest = spans.iter().fold(i16::MAX, |least, &[_, length]| least.min(length as i16));
        let last =
            bytes.len().checked_sub(N).filter(|_| shortest as isize >= (offset + N) as isize)?;
        Some(spans.iter().map(move |&[start, _]| page::field(bytes, usize::from(start).min(last))))
    }

    /// An item's whole entry. The batch must have keys.
    pub fn entry(&self, item: usize) -> KeyBuf {
        let mut entry = KeyBuf::from_slice(self.key(item));
        entry.extend_from_slice(&self.tids[item].to_bytes());
        entry
    }

    /// Keeps the items whose keys pass a test.
    pub fn retain<E>(&mut self, keep: impl Fn(&[u8]) -> Result<bool, E>) -> Result<(), E> {
        let mut kept = 0;
        for item in 0..self.len() {
            if keep(self.key(item))? {
                (self.tids[kept], self.spans[kept]) = (self.tids[item], self.spans[item]);
                kept += 1;
            }
        }
        self.tids.truncate(kept);
        self.spans.truncate(kept);
        Ok(())
    }

    /// Keeps the items for which `verdicts` has true.
    #[inline]
    pub fn keep(&mut self, verdicts: impl Iterator<Item = bool> + Clone) {
        keep_where(&mut self.tids, verdicts.clone());
        keep_where(&mut self.spans, verdicts);
    }

    /// Adds items. Their keys, if wanted, are added apart.
    #[inline]
    pub fn extend(&mut self, tids: impl Iterator<Item = Tid>) {
        self.tids.extend(tids);
    }

    /// Adds the keys that lie at `places` in `bytes`. All the bytes given to a batch must come to less
    /// than 64 KiB.
    #[inline]
    pub fn extend_keys(&mut self, bytes: &[u8], places: impl Iterator<Item = Range<usize>>) {
        let base = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        let span = |place: Range<usize>| [base + place.start, place.end - place.start];
        self.spans.extend(places.map(|place| span(place).map(|number| number as u16)));
    }

    /// Puts the items in the opposite order.
    pub fn reverse(&mut self) {
        self.tids.reverse();
        self.spans.reverse();
    }
}

/// It has no branch, since which items go can seldom be foreseen.
#[inline]
fn keep_where<T: Copy>(items: &mut Vec<T>, verdicts: impl Iterator<Item = bool>) {
    let (all, mut kept) = (&mut items[..], 0);
    for (index, is_kept) in (0..all.len()).zip(verdicts) {
        all[kept] = all[index];
        kept += usize::from(is_kept);
    }
    items.truncate(kept);
}
