//! Searches a packed leaf without decoding it.
//!
//! The key that is sought is encoded instead, as far as it agrees with the template. Each step of the
//! search then compares two numbers, and looks further only if they are equal.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::hint::select_unpredictable;
use std::ops::Range;

use forescan_bufmgr::{Tid, cpu_prefetch};
use forescan_index::compare;
use smallvec::SmallVec;

use super::bytes::{WORD, low_bytes, number, word_before};
use super::packed::Packed;
use crate::node::{Checked, partition};

/// Four steps of a binary search.
const WARM_PARTS: usize = 16;

/// A key, in the terms of one leaf.
pub(super) struct Probe<'a, 'k> {
    leaf: &'a Packed<'a>,
    /// The key's first varying bytes, up to eight of them, as a number, and how many they are.
    head: u64,
    head_length: usize,
    /// Its varying bytes after those.
    more: SmallVec<[u8; 24]>,
    tie: Tie<'k>,
}

/// How an entry compares with a probe whose varying bytes it shares.
#[derive(Clone, Copy)]
enum Tie<'k> {
    /// The key has parted from the template, or has ended.
    Settled(Ordering),
    /// That depends on the entry's tail and TID, and on this, which follows the template in the key.
    Open(&'k [u8]),
}

/// Compares bytes with a key. They count as equal to it if they begin with it.
#[inline(always)]
fn compare_start(bytes: &[u8], key: &[u8]) -> Ordering {
    compare(&bytes[..bytes.len().min(key.len())], key)
}

impl<'a, 'k> Probe<'a, 'k> {
    #[inline(always)]
    pub(super) fn new(leaf: &'a Packed<'a>, key: &'k [u8]) -> Self {
        let (template, tie) = (leaf.layout.template, Tie::Settled(Equal));
        let mut probe = Self { leaf, head: 0, head_length: 0, more: SmallVec::new(), tie };
        let (mut at, mut runs) = (0, leaf.layout.runs());
        // Constant bytes and runs take turns.
        while at < template.len() {
            let run = runs.next().unwrap_or(template.len()..template.len());
            let constant = at..run.start.min(key.len());
            let order = match constant.len() {
                ..=WORD => number(template, constant.clone()).cmp(&number(key, constant)),
                _ => compare(&template[constant.clone()], &key[constant]),
            };
            if order.is_ne() || key.len() < run.start {
                probe.tie = Tie::Settled(order);
                return probe;
            }
            at = run.end.min(key.len());
            let length = (at - run.start).min(WORD - probe.head_length);
            probe.head = probe.head.unbounded_shl(8 * length as u32)
                | number(key, run.start..run.start + length);
            probe.head_length += length;
            if run.start + length < at {
                probe.more.extend_from_slice(&key[run.start + length..at]);
            }
            if at < run.end {
                return probe;
            }
        }
        probe.tie = Tie::Open(&key[at..]);
        probe
    }

    /// Makes it the probe of `prefix`, which its key begins with.
    #[inline(always)]
    pub(super) fn shorten_to(&mut self, prefix: &'k [u8]) {
        match prefix.get(self.leaf.layout.template.len()..) {
            Some(rest) if self.suits_template() => self.tie = Tie::Open(rest),
            _ => *self = Self::new(self.leaf, prefix),
        }
    }

    /// Whether the key has all of the template's constant bytes.
    #[inline]
    pub(super) fn suits_template(&self) -> bool {
        matches!(self.tie, Tie::Open(_))
    }

    /// Gives the number that an entry has in place of the probe's head.
    #[inline(always)]
    fn heads(&self) -> impl Fn(usize) -> u64 + use<'a> {
        let mask = low_bytes(self.head_length);
        let (page, width) = (self.leaf.page, self.leaf.layout.width);
        let first_end = self.leaf.record_at(0) + self.head_length;
        move |index| word_before(page, first_end + index * width) & mask
    }

    /// How an entry compares with the key. One that begins with the key counts as equal.
    #[inline(always)]
    pub(super) fn compare(&self, index: usize) -> Checked<Ordering> {
        match self.heads()(index).cmp(&self.head) {
            Equal => self.break_tie(index),
            order => Ok(order),
        }
    }

    fn break_tie(&self, index: usize) -> Checked<Ordering> {
        if !self.more.is_empty() {
            let stored = &self.leaf.page[self.leaf.record_at(index) + WORD..];
            if let order @ (Less | Greater) = compare_start(stored, &self.more) {
                return Ok(order);
            }
        }
        match self.tie {
            Tie::Settled(order) => Ok(order),
            Tie::Open(rest) => self.compare_rest(index, rest),
        }
    }

    /// Compares an entry's tail and TID with what follows the template in the key.
    #[inline(always)]
    fn compare_rest(&self, index: usize, mut rest: &[u8]) -> Checked<Ordering> {
        if self.leaf.layout.has_tails {
            let tail = self.leaf.tail(index)?;
            let length = tail.len().min(rest.len());
            if let order @ (Less | Greater) = compare(&tail[..length], &rest[..length]) {
                return Ok(order);
            }
            rest = &rest[length..];
        }
        Ok(match <&[u8; Tid::SIZE]>::try_from(rest) {
            Ok(tid) => self.leaf.tid(index).cmp(&Tid::from_bytes(tid)),
            Err(_) if rest.is_empty() => Equal,
            Err(_) => compare_start(&self.leaf.tid(index).to_bytes(), rest),
        })
    }

    /// The first of some entries that is at least the key.
    pub(super) fn lower_bound(&self, indexes: Range<usize>) -> Checked<usize> {
        if indexes.is_empty() {
            return Ok(indexes.start);
        }
        let leaf = self.leaf;
        if let (true, Tie::Open(rest)) = (leaf.layout.has_tails, self.tie) {
            self.warm_up(indexes.clone());
            for nth in 1..WARM_PARTS {
                let index = indexes.start + indexes.len() * nth / WARM_PARTS;
                cpu_prefetch(leaf.page.as_ptr().addr() + leaf.tail_at(index));
            }
            return partition(indexes, |index| Ok(self.compare_rest(index, rest)?.is_lt()));
        }
        let (mut start, end) = (self.first_with_head(indexes.clone()), indexes.end);
        // Most keys have few entries, if any.
        for _ in 0..2 {
            if start == end || self.compare(start)?.is_ge() {
                return Ok(start);
            }
            start += 1;
        }
        partition(start..end, |index| Ok(self.compare(index)?.is_lt()))
    }

    /// The first of one or more entries whose head is at least the probe's. Which way each step goes
    /// cannot be foreseen, so there is no branch on it.
    #[inline(always)]
    fn first_with_head(&self, indexes: Range<usize>) -> usize {
        let (heads, mut start, mut length) = (self.heads(), indexes.start, indexes.len());
        for shortest in [length / WARM_PARTS + 1, 1] {
            self.warm_up(start..start + length);
            while length > shortest {
                let middle = start + length / 2;
                start = select_unpredictable(heads(middle) < self.head, middle, start);
                length -= length / 2;
            }
        }
        start + usize::from(heads(start) < self.head)
    }

    /// Inner pages stay in the CPU's cache, but a leaf is rarely there. Asking at once for all records
    /// that the next few steps may compare makes their misses overlap.
    #[inline(always)]
    fn warm_up(&self, indexes: Range<usize>) {
        let first = self.leaf.page.as_ptr().addr() + self.leaf.record_at(indexes.start);
        let step = indexes.len() * self.leaf.layout.width / WARM_PARTS;
        (1..WARM_PARTS).for_each(|nth| cpu_prefetch(first + nth * step));
    }
}

impl Packed<'_> {
    /// As [`Leaf::between`](super::Leaf::between).
    #[inline]
    pub(super) fn between(&self, low: &[u8], high: Option<&[u8]>) -> Checked<Range<usize>> {
        let low = Probe::new(self, low);
        // A long scan takes all of most leaves.
        let starts_earlier = self.len() == 0 || low.compare(0)?.is_ge();
        let start = if starts_earlier { 0 } else { low.lower_bound(1..self.len())? };
        let Some(high) = high.map(|high| Probe::new(self, high)) else {
            return Ok(start..self.len());
        };
        // A look-up has few matches, so those are tried first.
        let near = self.len().min(start + 2);
        for index in start..near {
            if high.compare(index)?.is_ge() {
                return Ok(start..index);
            }
        }
        Ok(start..high.lower_bound(near..self.len())?)
    }
}
