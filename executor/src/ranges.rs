//! The ranges of keys that a scan reads, turned from values into bytes.

use std::ops::Bound;

use forescan_heap::Datum;
use forescan_index::{KeyRange, compare, increment, increment_in_place};
use smallvec::SmallVec;

use crate::KeyColumn;
use crate::key::PRESENT;

/// Enough for most ranges, so that making one allocates once.
const USUAL_BYTES: usize = 64;

/// A list of ranges in one reusable buffer. Empty ranges keep their place in it.
#[derive(Clone, Debug, Default)]
pub struct Ranges {
    bytes: Vec<u8>,
    /// Where each range's low key begins, where its high key does, and where that ends. A high key
    /// of no bytes is no bound.
    spans: SmallVec<[[usize; 3]; 1]>,
}

impl Ranges {
    /// Empties the list, keeping its memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    /// The number of ranges.
    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// One range.
    #[inline]
    pub fn get(&self, index: usize) -> KeyRange<'_> {
        self.range(self.spans[index])
    }

    #[inline]
    fn range(&self, [low, high, end]: [usize; 3]) -> KeyRange<'_> {
        KeyRange { low: &self.bytes[low..high], high: (high < end).then(|| &self.bytes[high..end]) }
    }

    /// Adds the keys whose first columns equal `prefix`, and whose next lies between the bounds.
    /// The bounds are in the order of values, whichever way the column runs. NULL matches nothing.
    #[inline(always)]
    pub fn push(
        &mut self,
        columns: &[KeyColumn],
        prefix: &[Datum<'_>],
        bounds: [Bound<Datum<'_>>; 2],
    ) {
        use Bound::{Excluded, Included, Unbounded};
        let is_null = |bound: &_| matches!(bound, Included(Datum::Null) | Excluded(Datum::Null));
        if prefix.iter().any(|it| matches!(it, Datum::Null)) || bounds.iter().any(is_null) {
            return self.push_empty();
        }
        let next = columns.get(prefix.len()).filter(|_| !matches!(bounds, [Unbounded, Unbounded]));
        let [first, last] =
            if next.is_some_and(|next| next.descending) { [bounds[1], bounds[0]] } else { bounds };

        let (low, bytes) = (self.bytes.len(), &mut self.bytes);
        bytes.reserve(USUAL_BYTES);
        columns.iter().zip(prefix).for_each(|(column, &value)| column.encode(value, bytes));
        let prefix = low..bytes.len();
        if let (Some(next), Included(value) | Excluded(value)) = (next, first) {
            next.encode(value, bytes);
        }
        let mut high = bytes.len();
        bytes.extend_from_within(prefix);
        match (next, last) {
            (Some(next), Included(value) | Excluded(value)) => next.encode(value, bytes),
            (Some(next), Unbounded) if next.nullable => bytes.push(PRESENT),
            _ => {}
        }
        if !matches!(last, Excluded(_)) {
            increment(bytes, high);
        }
        // This comes last, since it may cut into the prefix that the high key was copied from.
        if matches!(first, Excluded(_)) {
            let low_end = low + increment_in_place(&mut bytes[low..high]);
            if low_end == low {
                return self.push_empty();
            }
            bytes.drain(low_end..high);
            high = low_end;
        }
        self.spans.push([low, high, bytes.len()]);
    }

    /// Adds a range of entries as it is.
    pub fn push_range(&mut self, range: KeyRange<'_>) {
        if range.is_empty() {
            return self.push_empty();
        }
        let low = self.bytes.len();
        self.bytes.extend_from_slice(range.low);
        self.bytes.extend_from_slice(range.high.unwrap_or_default());
        self.spans.push([low, low + range.low.len(), self.bytes.len()]);
    }

    /// Adds the entries that begin with `prefix`.
    #[inline]
    pub fn push_prefix(&mut self, prefix: &[u8]) {
        let (low, high) = (self.bytes.len(), self.bytes.len() + prefix.len());
        self.bytes.reserve(USUAL_BYTES);
        self.bytes.extend_from_slice(prefix);
        self.bytes.extend_from_slice(prefix);
        increment(&mut self.bytes, high);
        self.spans.push([low, high, self.bytes.len()]);
    }

    /// Like [`push_prefix`](Self::push_prefix), but lengthens the last range if that ends at `prefix`. So
    /// consecutive ids that differ only in their last byte share a range.
    #[inline]
    pub fn push_or_join_prefix(&mut self, prefix: &[u8]) {
        match self.spans.last_mut() {
            Some([_, high, end])
                if *high < *end
                    && *end == self.bytes.len()
                    && compare(&self.bytes[*high..], prefix).is_eq() =>
            {
                increment(&mut self.bytes, *high);
                *end = self.bytes.len();
            }
            _ => self.push_prefix(prefix),
        }
    }

    /// The memory that the ranges take.
    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.spans[..])
    }

    /// All ranges.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = KeyRange<'_>> {
        self.spans.iter().map(|&span| self.range(span))
    }

    /// Adds a range that nothing is in.
    pub fn push_empty(&mut self) {
        let start = self.bytes.len();
        self.bytes.extend([0, 0]);
        self.spans.push([start, start + 1, start + 2]);
    }

    /// Puts the ranges in key order, so that no key is in two, and drops the empty ones.
    pub fn normalize(&mut self) {
        let is_before =
            |&a: &[usize; 3], &b: &[usize; 3]| !self.range(a).ends_after(self.range(b).low);
        if self.spans.is_sorted_by(is_before) && self.iter().all(|range| !range.is_empty()) {
            return;
        }
        let Self { bytes, spans } = self;
        let low = |span: &[usize; 3]| &bytes[span[0]..span[1]];
        let high = |span: &[usize; 3]| &bytes[span[1]..span[2]];
        let by_high = |a: &_, b: &_| {
            high(a).is_empty().cmp(&high(b).is_empty()).then_with(|| compare(high(a), high(b)))
        };
        spans.retain(|span| high(span).is_empty() || compare(low(span), high(span)).is_lt());
        spans.sort_unstable_by(|a, b| compare(low(a), low(b)).then_with(|| by_high(b, a)));
        spans.dedup_by(|later, earlier| by_high(later, earlier).is_le());
        // Each now ends after the one before, so an overlap is cured by starting where that ends.
        for index in 1..spans.len() {
            let ([_, earlier_high, earlier_end], [low, high, end]) =
                (spans[index - 1], spans[index]);
            if compare(&bytes[low..high], &bytes[earlier_high..earlier_end]).is_lt() {
                let start = bytes.len();
                bytes.extend_from_within(earlier_high..earlier_end);
                bytes.extend_from_within(high..end);
                spans[index] = [start, start + earlier_end - earlier_high, bytes.len()];
            }
        }
    }

    /// Whether `key` is in one of the ranges, which must be in order.
    pub fn contains(&self, key: &[u8]) -> bool {
        let first = self.partition_point(|range| !range.ends_after(key));
        first < self.len() && self.get(first).contains(key)
    }

    /// The parts of the ranges that lie within `bounds`.
    pub fn within(&self, bounds: KeyRange<'_>) -> Self {
        let mut only = Self::default();
        only.push_range(bounds);
        self.intersection(&only)
    }

    /// The keys that are in both lists, which must be in order.
    pub fn intersection(&self, other: &Self) -> Self {
        let mut both = Self::default();
        for theirs in other.iter() {
            let first = self.partition_point(|mine| !mine.ends_after(theirs.low));
            let meeting = (first..self.len()).map(|index| self.get(index).intersection(theirs));
            meeting.take_while(|range| !range.is_empty()).for_each(|range| both.push_range(range));
        }
        both
    }

    /// The number of ranges at the front that satisfy `before`.
    pub fn partition_point(&self, before: impl Fn(KeyRange<'_>) -> bool) -> usize {
        self.spans.partition_point(|&span| before(self.range(span)))
    }
}
