//! A disk with a file of numbered pages, and reads whose outcome a test can wait for.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use forescan_aio::sim::{Device, Noise, SimDisk};
use forescan_aio::{Buffer, Buffers, Content, Disk, File, Method, Mode, Options, Queue, Read};
use tempfile::TempDir;

pub const PAGE: usize = 8192;
pub const PAGES: u64 = 256;

pub struct Rig {
    pub disk: Disk,
    pub dir: PathBuf,
    pub file: File,
    _temporary: Option<TempDir>,
}

impl Rig {
    /// `None` where the machine lacks direct I/O, or is known to lack io_uring.
    pub fn real(options: Options) -> Option<Self> {
        Self::within(env!("CARGO_TARGET_TMPDIR"), options)
    }

    pub fn within(parent: &str, options: Options) -> Option<Self> {
        let temporary = tempfile::tempdir_in(parent).unwrap();
        let dir = temporary.path().to_owned();
        let needs_uring =
            cfg!(target_os = "linux") && std::env::var_os("FORESCAN_NO_URING").is_none();
        match Disk::open(options.clone()).and_then(|disk| Self::new(disk, dir, Some(temporary))) {
            Err(error) if error.operation == "set up" && needs_uring => {
                panic!("{error}; set FORESCAN_NO_URING=1 to leave io_uring untested")
            }
            Ok(rig) => Some(rig),
            Err(e) if e.operation == "set up" || e.kind() == io::ErrorKind::Unsupported => {
                eprintln!("skipping {options:?}: {e}");
                None
            }
            Err(error) => panic!("{error}"),
        }
    }

    pub fn with(method: Method, latency: Duration) -> Option<Self> {
        Self::real(Options { method, latency, ..Options::default() })
    }

    pub fn simulated(sim: &SimDisk) -> Self {
        let rig = Self::new(sim.disk(), "/".into(), None).unwrap();
        sim.reset_stats();
        rig
    }

    /// Every method, buffered and direct, and a simulated disk that cuts transfers short.
    pub fn all() -> impl Iterator<Item = Self> {
        let sim = SimDisk::new(1);
        sim.set_device(Device { jitter: Duration::from_millis(1), ..Device::slow() });
        sim.set_noise(Noise { short_transfers: 0.5, ..Noise::default() });
        [Method::Uring, Method::Worker, Method::Sync]
            .into_iter()
            .flat_map(|method| [false, true].map(|direct| (method, direct)))
            .filter_map(|(method, direct)| Self::real(Options { method, direct, ..<_>::default() }))
            .chain([Self::simulated(&sim)])
            .inspect(|rig| eprintln!("{}, direct: {}", rig.disk.method(), rig.disk.is_direct()))
    }

    fn new(disk: Disk, dir: PathBuf, temporary: Option<TempDir>) -> forescan_aio::Result<Self> {
        let file = disk.open_file(&dir.join("pages"), Mode::CreateNew, Content::Pages)?;
        let mut buffer = buffer(PAGES as usize * PAGE);
        for (bytes, number) in buffer.chunks_mut(PAGE).zip(0..) {
            bytes.copy_from_slice(&page(number));
        }
        file.write_all_at(&buffer, 0)?;
        Ok(Self { disk, dir, file, _temporary: temporary })
    }

    /// Makes the next reads go to the device, where the system allows it.
    pub fn chill(&self) {
        self.file.sync().unwrap();
        let _ = self.file.drop_os_cache();
    }

    pub fn read_into(&self, first: u64, buffers: Buffers) -> (Read, Outcome) {
        let outcome = Outcome { first, slot: Arc::default() };
        let slot = Arc::clone(&outcome.slot);
        let done = Box::new(move |buffers, result| slot.set((buffers, result)).unwrap());
        (Read { file: self.file.clone(), offset: first * PAGE as u64, buffers, done }, outcome)
    }

    /// Submits one batch, of (first page, count of pages).
    pub fn submit(
        &self,
        queue: &Queue,
        runs: impl IntoIterator<Item = (u64, usize)>,
    ) -> Vec<Outcome> {
        let runs: Vec<_> = runs.into_iter().collect();
        let pages = runs.iter().map(|run| run.1).sum();
        let mut buffers = Buffer::allocate(pages, PAGE).unwrap().into_iter();
        let (mut reads, outcomes): (Vec<_>, _) = runs
            .into_iter()
            .map(|(first, count)| self.read_into(first, buffers.by_ref().take(count).collect()))
            .unzip();
        queue.submit(&mut reads);
        assert!(reads.is_empty());
        outcomes
    }
}

pub fn buffer(bytes: usize) -> Buffer {
    Buffer::allocate(1, bytes).unwrap().remove(0)
}

/// No two words of the file are alike, so a byte in the wrong place shows.
pub fn page(number: u64) -> Vec<u8> {
    let mut bytes = vec![0; PAGE];
    for (word, index) in bytes.as_chunks_mut().0.iter_mut().zip(number << 10..) {
        *word = (!index).to_le_bytes();
    }
    bytes
}

pub fn single_pages(count: u64) -> impl Iterator<Item = (u64, usize)> {
    (0..count).map(|index| (index * 37 % PAGES, 1))
}

pub struct Outcome {
    first: u64,
    slot: Arc<OnceLock<(Buffers, io::Result<()>)>>,
}

impl Outcome {
    pub fn is_done(&self) -> bool {
        self.slot.get().is_some()
    }

    pub fn wait(&self, queue: &Queue) -> &Self {
        while !self.is_done() {
            queue.wait(&|| self.is_done());
        }
        self
    }

    pub fn error(&self) -> Option<&io::Error> {
        self.slot.get().expect("the read has ended").1.as_ref().err()
    }

    #[track_caller]
    pub fn assert_right(&self) {
        assert!(self.error().is_none(), "page {}: {:?}", self.first, self.error());
        for (buffer, number) in self.slot.get().unwrap().0.iter().zip(self.first..) {
            assert!(**buffer == page(number), "page {number} is wrong");
        }
    }
}
