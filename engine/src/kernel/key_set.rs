//! The keys that a transaction has read or written, in bounded memory.
//!
//! Past its bound a set joins neighbouring ranges. It then claims keys that were never touched,
//! which can cause a needless conflict but never hide a real one.

use forescan_bufmgr::FileId;
use forescan_executor::Ranges;
use forescan_index::KeyRange;
use smallvec::SmallVec;

const MOST_BYTES: usize = 2 << 20;

/// Ranges of entries, by index. A table stands in as an index that is read or written whole.
#[derive(Default)]
pub(crate) struct KeySet {
    parts: SmallVec<[(FileId, Ranges); 3]>,
    /// The size at which to coarsen next, if beyond the bound: a set of many parts cannot shrink.
    next_coarsening: usize,
}

impl KeySet {
    #[inline]
    fn part(&mut self, file: FileId) -> &mut Ranges {
        if self.size() > MOST_BYTES.max(self.next_coarsening) {
            self.coarsen();
        }
        let index = self.parts.iter().position(|(id, _)| *id == file).unwrap_or_else(|| {
            self.parts.push((file, Ranges::default()));
            self.parts.len() - 1
        });
        &mut self.parts[index].1
    }

    pub(crate) fn add(&mut self, file: FileId, range: KeyRange<'_>) {
        self.part(file).push_range(range);
    }

    /// Adds every entry that begins with `key`.
    pub(crate) fn add_key(&mut self, file: FileId, key: &[u8]) {
        self.part(file).push_or_join_prefix(key);
    }

    /// Adds all of another set. Like any addition, it undoes [`seal`](Self::seal).
    pub(crate) fn absorb(&mut self, other: &Self) {
        for (file, ranges) in &other.parts {
            ranges.iter().for_each(|range| self.add(*file, range));
        }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.parts.iter().map(|(_, ranges)| ranges.size()).sum()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Sorts the set, for [`meets`](Self::meets).
    pub(crate) fn seal(&mut self) {
        self.parts.iter_mut().for_each(|(_, ranges)| ranges.normalize());
    }

    #[cold]
    fn coarsen(&mut self) {
        self.seal();
        for (_, ranges) in &mut self.parts {
            let mut coarse = Ranges::default();
            for first in (0..ranges.len()).step_by(4) {
                let last = ranges.get((first + 3).min(ranges.len() - 1));
                coarse.push_range(KeyRange { low: ranges.get(first).low, high: last.high });
            }
            *ranges = coarse;
        }
        self.next_coarsening = 2 * self.size();
    }

    /// Where two sealed sets have a key in common, if they do: the index, and where what they share begins.
    pub(crate) fn meets<'a>(&'a self, other: &'a Self) -> Option<(FileId, &'a [u8])> {
        self.parts.iter().find_map(|(file, mine)| {
            let (_, theirs) = other.parts.iter().find(|(id, _)| id == file)?;
            // The longer list is the one to search.
            let [short, long] =
                if mine.len() < theirs.len() { [mine, theirs] } else { [theirs, mine] };
            let common = |range| Some(first_overlap(long, range)?.low.max(range.low));
            Some((*file, short.iter().find_map(common)?))
        })
    }
}

fn first_overlap<'r>(sorted: &'r Ranges, range: KeyRange<'_>) -> Option<KeyRange<'r>> {
    let first = sorted.partition_point(|other| !other.ends_after(range.low));
    (first < sorted.len()).then(|| sorted.get(first)).filter(|other| range.ends_after(other.low))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set_of(file: u32, keys: impl IntoIterator<Item = u32>) -> KeySet {
        let mut set = KeySet::default();
        keys.into_iter().for_each(|key| set.add_key(FileId(file), &key.to_be_bytes()));
        set.seal();
        set
    }

    #[test]
    fn sets_meet_only_in_the_same_key_of_the_same_index() {
        let met = Some((FileId(1), &[0, 0, 0, 255][..]));
        assert_eq!(set_of(1, [9, 3, 255]).meets(&set_of(1, [255])), met);
        assert_eq!(set_of(1, [255]).meets(&set_of(1, [9, 3, 255])), met);
        assert_eq!(set_of(1, [9, 3, 255]).meets(&set_of(1, [2, 4, 8, 10, 256])), None);
        assert_eq!(set_of(1, [3]).meets(&set_of(2, [3])), None);
    }

    #[test]
    fn a_run_of_keys_takes_a_range_for_each_256_and_claims_no_other() {
        let run = set_of(1, 250..520);
        assert_eq!(run.parts[0].1.len(), 3);
        for key in 240..530 {
            let (one, bytes) = (set_of(1, [key]), key.to_be_bytes());
            let met = (250..520).contains(&key).then_some((FileId(1), &bytes[..]));
            assert_eq!([run.meets(&one), one.meets(&run)], [met; 2]);
        }
    }

    #[test]
    fn a_large_set_stays_bounded_and_loses_no_key() {
        let key = |n: u32| n.wrapping_mul(2_654_435_761);
        let large = set_of(1, (0..300_000).map(key));
        assert!(large.size() < 2 * MOST_BYTES);
        assert!((0..300_000).step_by(97).all(|n| large.meets(&set_of(1, [key(n)])).is_some()));
    }
}
