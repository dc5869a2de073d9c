//! Sorts any number of byte strings in bounded memory: sorted runs go to disk, and are merged.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::path::{Path, PathBuf};

use forescan_aio::Disk;
use forescan_bufmgr::Result;

use crate::tape::{self, Tape, TapeReader};
use crate::{SortedEntries, compare};

const HEAD: usize = 16;
/// Each run being merged is an open file.
const WIDEST_MERGE: usize = 64;

/// A string's first bytes, as numbers: most comparisons look no further, and so stay in the cache.
#[derive(Clone, Copy)]
struct Record {
    head: (u64, u64),
    tail_at: u32,
    length: u32,
}

impl Record {
    fn tail(self, tails: &[u8]) -> &[u8] {
        &tails[self.tail_at as usize..][..(self.length as usize).saturating_sub(HEAD)]
    }

    fn head(self) -> [u8; HEAD] {
        (u128::from(self.head.0) << 64 | u128::from(self.head.1)).to_be_bytes()
    }
}

/// Collects the strings to sort.
pub struct Sorter {
    disk: Disk,
    folder: PathBuf,
    memory: usize,
    records: Vec<Record>,
    tails: Vec<u8>,
    /// Each run, with the number of merges that went into it.
    runs: Vec<(u32, Tape)>,
}

impl Sorter {
    /// A sort that uses about `memory` bytes, and nameless files in `folder`.
    pub fn new(disk: &Disk, folder: &Path, memory: usize) -> Self {
        let (disk, folder, memory) =
            (disk.clone(), folder.into(), memory.min(u32::MAX as usize / 2));
        Self { disk, folder, memory, records: Vec::new(), tails: Vec::new(), runs: Vec::new() }
    }

    /// Adds a string of less than 64 KiB.
    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        let (start, tail) = bytes.split_at(bytes.len().min(HEAD));
        let mut head = [0; HEAD];
        head[..start.len()].copy_from_slice(start);
        let head = u128::from_be_bytes(head);
        let (tail_at, length) = (self.tails.len() as u32, bytes.len() as u32);
        self.records.push(Record { head: ((head >> 64) as u64, head as u64), tail_at, length });
        self.tails.extend_from_slice(tail);
        let used = size_of_val(&self.records[..]) + self.tails.len();
        if used >= self.memory { self.spill() } else { Ok(()) }
    }

    fn sort(&mut self) {
        let tails = &self.tails;
        self.records.sort_unstable_by(|a, b| {
            let rest = || a.tail(tails).cmp(b.tail(tails)).then(a.length.cmp(&b.length));
            a.head.cmp(&b.head).then_with(rest)
        });
    }

    fn spill(&mut self) -> Result<()> {
        self.sort();
        let mut run = Tape::new(&self.disk, &self.folder);
        for record in self.records.drain(..) {
            run.push([
                &record.head()[..HEAD.min(record.length as usize)],
                record.tail(&self.tails),
            ])?;
        }
        self.tails.clear();
        self.runs.push((0, run));
        let width = (self.memory / (4 * tape::BUFFER)).min(self.disk.open_file_budget());
        let width = width.clamp(4, WIDEST_MERGE);
        while let Some(first) = self.runs.len().checked_sub(width)
            && let merges = self.runs[first].0
            && merges == self.runs[self.runs.len() - 1].0
        {
            let mut merged = Sorted::merge(self.runs.drain(first..).map(|(_, run)| run))?;
            let mut run = Tape::new(&self.disk, &self.folder);
            while let Some(bytes) = merged.next_entry()? {
                run.push([bytes, &[]])?;
            }
            self.runs.push((merges + 1, run));
        }
        Ok(())
    }

    /// Ends the input.
    pub fn finish(mut self) -> Result<Sorted> {
        if self.runs.is_empty() {
            self.sort();
            let (records, current) = (self.records.into_iter(), Vec::new());
            return Ok(Sorted(Order::InMemory { records, tails: self.tails, current }));
        }
        self.spill()?;
        Sorted::merge(self.runs.into_iter().map(|(_, run)| run))
    }
}

/// The strings in order.
pub struct Sorted(Order);

enum Order {
    InMemory { records: std::vec::IntoIter<Record>, tails: Vec<u8>, current: Vec<u8> },
    Merged { runs: BinaryHeap<SortedRun>, started: bool },
}

impl Sorted {
    fn merge(tapes: impl Iterator<Item = Tape>) -> Result<Self> {
        let mut runs = BinaryHeap::new();
        for tape in tapes {
            let mut run = tape.rewind()?;
            if run.advance()? {
                runs.push(SortedRun(Box::new(run)));
            }
        }
        Ok(Self(Order::Merged { runs, started: false }))
    }
}

impl SortedEntries for Sorted {
    #[inline]
    fn next_entry(&mut self) -> Result<Option<&[u8]>> {
        match &mut self.0 {
            Order::InMemory { records, tails, current } => Ok(records.next().map(|record| {
                current.clear();
                current.extend_from_slice(&record.head());
                current.extend_from_slice(record.tail(tails));
                &current[..record.length as usize]
            })),
            Order::Merged { runs, started } => {
                if std::mem::replace(started, true)
                    && let Some(mut least) = runs.peek_mut()
                    && !least.0.advance()?
                {
                    PeekMut::pop(least);
                }
                Ok(runs.peek().map(|least| least.0.current()))
            }
        }
    }
}

/// Ordered so that the heap's top is the run with the least string.
struct SortedRun(Box<TapeReader>);

impl Ord for SortedRun {
    fn cmp(&self, other: &Self) -> Ordering {
        compare(other.0.current(), self.0.current())
    }
}

impl PartialOrd for SortedRun {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SortedRun {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for SortedRun {}
