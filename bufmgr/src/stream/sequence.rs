//! The simplest use of the read stream: visit the pages that an iterator names.
//!
//! Table scans, long values, vacuum, checks and backups all read this way.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Next, ReadStream};
use crate::{PageNo, PagedFile, Pin, PinSet, Result};

/// Pins pages one after another, reading ahead once one has missed.
pub struct PageSequence<I> {
    pages: I,
    /// Pages taken from the iterator and not yet visited.
    upcoming: VecDeque<PageNo>,
    /// How many of those the stream has been told of.
    named: usize,
    visited: u64,
    horizon: usize,
    stream: Option<ReadStream>,
}

impl<I: Iterator<Item = PageNo>> PageSequence<I> {
    /// A visit of `pages`, in that order.
    pub fn new(pages: I) -> Self {
        let upcoming = VecDeque::new();
        Self { pages, upcoming, named: 0, visited: 0, horizon: usize::MAX, stream: None }
    }

    /// Reads no more than `pages` pages ahead, counting the next one.
    pub fn set_horizon(&mut self, pages: usize) {
        self.horizon = pages;
    }

    /// The number of the next page.
    pub fn peek(&mut self) -> Option<PageNo> {
        if self.upcoming.is_empty() {
            self.upcoming.extend(self.pages.next());
        }
        self.upcoming.front().copied()
    }

    /// Pins the next page, or passes it if it cannot be read. Every call must be given the same pin set and file.
    pub fn next<'a>(
        &mut self,
        pins: &'a PinSet,
        file: &'a Arc<PagedFile>,
    ) -> Result<Option<Pin<'a>>> {
        let Some(page) = self.peek() else {
            self.stop(pins);
            return Ok(None);
        };
        let pin = match pins.try_pin(file, page) {
            Some(pin) => {
                pins.reap();
                self.look_ahead(pins, page);
                Ok(pin)
            }
            None => {
                if !self.stream.as_ref().is_some_and(|stream| stream.expects(page)) {
                    self.stop(pins);
                    self.stream =
                        pins.pool().settings().prefetch.then(|| ReadStream::new(pins, file));
                }
                pins.wait_for(file, page, || self.look_ahead(pins, page))
            }
        };
        self.upcoming.pop_front();
        self.named = self.named.saturating_sub(1);
        self.visited += 1;
        if let Some(stream) = &mut self.stream {
            stream.advance(pins, self.visited);
            if stream.is_needless() {
                self.stop(pins);
            }
        }
        pins.touch(file, [page]);
        pin.map(Some)
    }

    /// Lets go of the pages ahead. The visit can go on afterwards.
    pub fn stop(&mut self, pins: &PinSet) {
        self.stream.take().iter_mut().for_each(|stream| stream.reset(pins));
        self.named = 0;
    }

    /// Returns whether the read of `wanted` is still to be issued.
    fn look_ahead(&mut self, pins: &PinSet, wanted: PageNo) -> bool {
        let Some(stream) = &mut self.stream else { return false };
        let mut source = || {
            if self.named == self.upcoming.len() {
                self.upcoming.extend(self.pages.next());
            }
            let Some(&page) = self.upcoming.get(self.named) else { return Next::End };
            self.named += 1;
            Next::Page { page, position: self.visited + self.named as u64 - 1 }
        };
        stream.fill(pins, &mut source, self.horizon.saturating_add(usize::from(self.visited > 0)));
        stream.is_pending(wanted)
    }
}
