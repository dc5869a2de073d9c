//! The model of a device: a virtual clock, and the time that a read takes on it.
//!
//! A read waits for one of `max_depth` places, then for its turn to be served, and then out its
//! latency. Latencies overlap and service does not, so depth buys throughput up to a ceiling.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fastrand::Rng;

/// The cost of reading page files. The default takes no time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// The part of a read's time that overlaps with other reads.
    pub latency: Duration,
    /// Up to this much more latency, at random, so that reads complete out of order.
    pub jitter: Duration,
    /// Service time for each read.
    pub per_request: Duration,
    /// Service time for each KiB.
    pub per_kib: Duration,
    /// How many reads the device takes at once; 0 for any number.
    pub max_depth: usize,
}

impl Device {
    /// Like a network disk: 1 ms of latency, 40,000 reads of 8 KiB a second, and 1,300 MiB a
    /// second in reads of 128 KiB.
    pub fn slow() -> Self {
        Self {
            latency: Duration::from_millis(1),
            jitter: Duration::ZERO,
            per_request: Duration::from_nanos(20_256),
            per_kib: Duration::from_nanos(593),
            max_depth: 256,
        }
    }
}

/// What a simulated disk has done. Reads count only for page files, and from their submission.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stats {
    /// Read requests, blocking or queued.
    pub reads: u64,
    /// Those that were blocking.
    pub blocking_reads: u64,
    /// The bytes that all of them asked for.
    pub bytes_read: u64,
    /// The most reads that had been submitted and had not yet been reaped.
    pub peak_in_flight: usize,
    /// The mean, over virtual time, of the reads that the device had not yet finished.
    pub mean_in_flight: f64,
    /// Writes to any file.
    pub writes: u64,
    /// The bytes that they wrote.
    pub bytes_written: u64,
    /// Tests of whether another holder has locked a byte.
    pub lock_tests: u64,
    /// Syncs of files and folders.
    pub syncs: u64,
    /// The present total length of the files that have names.
    pub bytes_stored: u64,
    /// The virtual time that has passed.
    pub elapsed: Duration,
}

/// One read request for a page file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedRead {
    /// The file.
    pub path: PathBuf,
    /// Where the read starts.
    pub offset: u64,
    /// Its length.
    pub bytes: usize,
}

type EarliestFirst = BinaryHeap<Reverse<Duration>>;

#[derive(Default)]
pub(crate) struct Timeline {
    pub device: Device,
    pub now: Duration,
    pub counts: Stats,
    pub log: Option<Vec<LoggedRead>>,
    /// When the device will have served all that it has been given.
    busy_until: Duration,
    /// When each of the device's places comes free.
    places: EarliestFirst,
    /// When each read finishes. Those in the past are dropped lazily.
    finishes: EarliestFirst,
    unreaped: usize,
    #[cfg(feature = "crash-simulator")]
    counted_since: Duration,
    /// The sum of every read's time in flight since then, future included.
    flight_time: Duration,
}

impl Timeline {
    /// Gives the device a read, and returns when it will finish. `end_read` must follow.
    pub fn begin_read(
        &mut self,
        path: &Path,
        offset: u64,
        bytes: usize,
        rng: &mut Rng,
    ) -> Duration {
        let Device { latency, jitter, per_request, per_kib, max_depth } = self.device;
        let mut start = self.now;
        while let Some(&Reverse(free)) = self.places.peek()
            && (free <= start || (max_depth > 0 && self.places.len() >= max_depth))
        {
            start = start.max(free);
            self.places.pop();
        }
        let service = per_request + per_kib * bytes.div_ceil(1024) as u32;
        self.busy_until = self.busy_until.max(start) + service;
        let mut finish = self.busy_until + latency;
        if !jitter.is_zero() {
            finish += jitter.mul_f64(rng.f64());
        }
        self.places.push(Reverse(finish));

        while self.finishes.peek().is_some_and(|&Reverse(finish)| finish <= self.now) {
            self.finishes.pop();
        }
        self.finishes.push(Reverse(finish));
        self.flight_time += finish - self.now;
        self.unreaped += 1;
        self.counts.reads += 1;
        self.counts.bytes_read += bytes as u64;
        self.counts.peak_in_flight = self.counts.peak_in_flight.max(self.unreaped);
        if let Some(log) = &mut self.log {
            log.push(LoggedRead { path: path.to_owned(), offset, bytes });
        }
        finish
    }

    /// Waits, in virtual time, for a read to finish.
    pub fn end_read(&mut self, finish: Duration) {
        self.now = self.now.max(finish);
        self.unreaped -= 1;
    }
}

#[cfg(feature = "crash-simulator")]
impl Timeline {
    pub fn stats(&self) -> Stats {
        let elapsed = self.now - self.counted_since;
        let flown = self.flight_time - self.flight_time_to_come();
        let mean_in_flight = if elapsed.is_zero() { 0.0 } else { flown.div_duration_f64(elapsed) };
        Stats { elapsed, mean_in_flight, ..self.counts }
    }

    pub fn reset_stats(&mut self) {
        self.counts = Stats::default();
        self.counted_since = self.now;
        self.flight_time = self.flight_time_to_come();
    }

    fn flight_time_to_come(&self) -> Duration {
        self.finishes.iter().map(|Reverse(finish)| finish.saturating_sub(self.now)).sum()
    }
}
