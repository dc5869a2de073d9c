//! `forescan demo`: the same cold scans with prefetching off and on.
//!
//! Every step has a time limit, so a slow disk makes the demo smaller and not longer.

mod place;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use forescan::{Database, Error, Scan, Stats, Value};
use indicatif::{HumanBytes, HumanCount};

use self::place::Place;
use crate::console;
use crate::settings::{Io, Settings, close_after};
use crate::trace::{self, Recording};

const ROWS: u64 = 120_000;
const CUSTOMERS: u64 = 10_000;
const NOTE_BYTES: usize = 160;
const LOAD_TIME: Duration = Duration::from_secs(4);
/// For each scan without prefetching, of which there are eight, and one more for a trace.
const SCAN_TIME: Duration = Duration::from_secs(2);
/// About that of a cloud volume.
const LATENCY: Duration = Duration::from_millis(1);

/// Build a temporary table, and time cold scans of it with prefetching off and on
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  forescan demo
  forescan demo --trace demo.html
  forescan demo --dir /mnt/volume --latency 5ms")]
pub struct Demo {
    /// Put the table in this folder, to try its disk [default: a temporary folder]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,

    /// Draw the scan of scattered rows on a web page, with prefetching off and on
    #[arg(long, value_name = "FILE.html")]
    trace: Option<PathBuf>,
}

struct Query {
    name: &'static str,
    index: &'static str,
    narrow: fn(Scan) -> Scan,
}

const QUERIES: [Query; 4] = [
    Query { name: "scattered rows", index: "by_customer", narrow: |scan| scan.range(0..75) },
    Query {
        name: "a list of keys",
        index: "by_id",
        narrow: |scan| scan.prefixes((0..ROWS).step_by(240)),
    },
    Query { name: "a range in order", index: "by_id", narrow: |scan| scan.range(0..30_000) },
    Query {
        name: "the same, backward",
        index: "by_id",
        narrow: |scan| scan.range(0..30_000).reverse(),
    },
];

/// What one scan found, and what it took.
struct TimedScan {
    rows: u64,
    sum: i64,
    time: Duration,
    stats: Stats,
}

impl Demo {
    pub fn run(self, settings: &Settings) -> Result<()> {
        let place = Place::choose(self.dir)?;
        let folder = place.folder.path();
        let mut real = Settings { latency: None, ..settings.clone() };
        let info = close_after(real.builder().create(folder)?, build)?;
        // Without direct I/O the kernel reads ahead too, which is all that `sync` has.
        let direct = Settings { direct: true, ..real.clone() };
        if real.io != Io::Sync && !place.is_in_memory && direct.read(folder, |_| Ok(())).is_ok() {
            real = direct;
        }

        let table = &info.tables[0];
        console::result(format_args!(
            "Built a table of {} orders ({}) with two indexes in {}.\n\
             Each index scan below starts cold, and runs with prefetching off, then on.",
            HumanCount(table.rows),
            HumanBytes(table.bytes),
            folder.parent().unwrap_or(folder).display()
        ))?;
        settings
            .fallback(info.io_method)
            .map_or(Ok(()), |why| console::result(format!("{why}.")))?;
        if !cfg!(target_os = "linux") {
            console::result(
                "This system cannot drop a file from its cache, so some reads are warm.",
            )?;
        }
        let how =
            format!("{}, {}", info.io_method, if real.direct { "direct" } else { "buffered" });
        let title = if place.is_in_memory {
            format!("In memory, with no disk to wait for ({how}); to try a disk, give --dir")
        } else {
            format!("On the real disk ({how})")
        };
        compare(&title, &real, folder)?;
        let latency = settings.latency.unwrap_or(LATENCY);
        let title = format!("With {latency:?} of simulated latency added to each read");
        let slow = Settings { latency: Some(latency), ..real };
        compare(&title, &slow, folder)?;
        if let Some(path) = &self.trace {
            draw(path, &slow, folder)?;
        }
        console::result(
            "\nAn index knows every page that a scan will need, so forescan asks for them early\n\
             and the reads overlap. Try it on a file of your own:\n\n  \
             forescan import mydb mytable data.csv\n  \
             forescan create-index mydb mytable myindex --on COLUMN\n  \
             forescan scan mydb mytable --index myindex --limit 1000 --cold --explain",
        )?;
        Ok(place.folder.close()?)
    }
}

fn build(db: &Database) -> Result<forescan::Info> {
    let mut loader = db.load_table("orders", "id:u64,customer:u64,cents:i64,note:text".parse()?)?;
    let (mut random, note, start) =
        (fastrand::Rng::with_seed(1), "x".repeat(NOTE_BYTES), Instant::now());
    for id in (0..ROWS).take_while(|_| start.elapsed() < LOAD_TIME) {
        let (customer, cents) = (random.u64(..CUSTOMERS), random.i64(100..50_000));
        loader.push_values(&[id.into(), customer.into(), cents.into(), note.as_str().into()])?;
        if id.is_multiple_of(1000) {
            console::progress("loading", "orders", id, Some(ROWS));
        }
    }
    let orders = loader.commit()?;
    orders.index("by_id").on(["id"]).unique().create()?;
    orders.index("by_customer").on(["customer"]).create()?;
    Ok(db.info()?)
}

fn compare(title: &str, settings: &Settings, folder: &Path) -> Result<()> {
    let line = |[scan, rows, off, off_waits, on, on_waits, gain]: [&str; 7]| {
        console::result(format_args!(
            "  {scan:<18} {rows:>6} {off:>13} {off_waits:>6} {on:>13} {on_waits:>6} {gain:>9}"
        ))
    };
    console::result(format_args!("\n{title}"))?;
    line(["", "rows", "prefetch off", "waits", "prefetch on", "waits", "speed-up"])?;
    for query in &QUERIES {
        let [off, on] = query.off_and_on(settings, folder, [None, None])?;
        let ms = |run: &TimedScan| format!("{:.1} ms", run.time.as_secs_f64() * 1e3);
        let number = |number| HumanCount(number).to_string();
        line([
            query.name,
            &number(on.rows),
            &ms(&off),
            &number(off.stats.waits),
            &ms(&on),
            &number(on.stats.waits),
            &format!("{:.1}x", off.time.div_duration_f64(on.time)),
        ])?;
    }
    Ok(())
}

/// Runs the first query again, so that tracing is no part of the times that were printed.
fn draw(path: &Path, settings: &Settings, folder: &Path) -> Result<()> {
    let (query, recordings) = (&QUERIES[0], <[Recording; 2]>::default());
    let [off, on] = query.off_and_on(settings, folder, recordings.each_ref().map(Some))?;
    let runs = [(false, off), (true, on)].into_iter().zip(recordings).map(
        |((prefetch, run), recording)| {
            trace::Traced::new(&with_prefetch(settings, prefetch), recording, Some(run.stats))
        },
    );
    trace::write(path, &format!("A cold index scan of {}", query.name), &runs.collect::<Vec<_>>())?;
    console::result(format_args!("\nOpen {} in a browser to see each read.", path.display()))
}

fn with_prefetch(settings: &Settings, prefetch: bool) -> Settings {
    Settings { no_prefetch: !prefetch, ..settings.clone() }
}

impl Query {
    /// Reads the same rows with prefetching off, then on.
    fn off_and_on(
        &self,
        settings: &Settings,
        folder: &Path,
        [of_off, of_on]: [Option<&Recording>; 2],
    ) -> Result<[TimedScan; 2]> {
        let with = |prefetch| with_prefetch(settings, prefetch);
        let off = with(false).read(folder, |db| self.time(db, u64::MAX, SCAN_TIME, of_off))?;
        let on = with(true).read(folder, |db| self.time(db, off.rows, Duration::MAX, of_on))?;
        ensure!((off.rows, off.sum) == (on.rows, on.sum), "prefetching changed the rows");
        Ok([off, on])
    }

    /// Reads up to `limit` rows, cold, and stops early once `patience` has run out.
    fn time(
        &self,
        db: &Database,
        limit: u64,
        patience: Duration,
        recording: Option<&Recording>,
    ) -> Result<TimedScan> {
        let index = db.open_table("orders")?.open_index(self.index)?;
        for pages in [index.pages(), index.table().pages()] {
            match pages.evict_everywhere() {
                // Only Linux can drop a file from its cache. The pool has dropped the pages anyway.
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::Unsupported => {}
                evicted => evicted?,
            }
        }
        let mut scan = (self.narrow)(db.snapshot().scan(&index)).select(["cents"]);
        if let Some(recording) = recording {
            scan = scan.trace(recording.listener());
        }
        let (start, mut rows, mut sum) = (Instant::now(), scan.limit(limit).read_all().rows(), 0);
        let mut count = 0;
        for row in &mut rows {
            if let [Value::I64(cents)] = row?[..] {
                sum += cents;
            }
            count += 1;
            if start.elapsed() > patience {
                break;
            }
        }
        Ok(TimedScan { rows: count, sum, time: start.elapsed(), stats: rows.stats() })
    }
}
