//! The disk under test: its folders, its place in the OS cache, its delay and its limit.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Advice, fadvise};

use crate::program::output_of;

const SLOWDISK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/slowdisk/slowdisk");
const PAGE_BYTES: f64 = 8192.0;

pub struct Disk {
    mount: PathBuf,
    data: PathBuf,
    delay_micros: Option<u32>,
    /// fio's file is about as large as a table.
    fio_file_mib: u32,
}

impl Disk {
    pub fn new(dir: &Path, scale: u32, delay_micros: Option<u32>) -> Result<Self> {
        let mount = std::path::absolute(dir)?;
        let data = mount.join(format!("scale-{scale}"));
        let disk = Self { mount, data, delay_micros, fio_file_mib: (512 / scale).max(16) };
        disk.slowly(|| Ok(()))?;
        fs::create_dir_all(&disk.data).with_context(|| format!("cannot use {}", dir.display()))?;
        Ok(disk)
    }

    /// The folder that holds every file of the runs at this scale.
    pub fn data(&self) -> &Path {
        &self.data
    }

    /// Does the work with the slow device's delay on. Loading and opening go at full speed.
    pub fn slowly<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(micros) = self.delay_micros else { return work() };
        let set_delay = |micros: u32| {
            output_of(Command::new(SLOWDISK).arg("delay").arg(&self.mount).arg(micros.to_string()))
                .context("--slow needs a folder that `slowdisk up` mounted")
        };
        set_delay(micros)?;
        let outcome = work();
        set_delay(0)?;
        outcome
    }

    /// The time to read that many pages at the rate that fio reaches now, with direct I/O: in random
    /// 8 KiB reads at depth 128, or in sequential 128 KiB reads at depth 64.
    pub fn limit(&self, pages: u64, random: bool) -> Result<Duration> {
        let fio = |options: &str| {
            let mut fio = Command::new("fio");
            fio.current_dir(&self.data).arg(format!("--size={}m", self.fio_file_mib));
            fio.args(["--name=limit", "--filename=fio.data", "--output-format=json"]);
            output_of(fio.args(options.split_whitespace()))
        };
        if !self.data.join("fio.data").exists() {
            fio("--rw=write --bs=1m --direct=1 --end_fsync=1")?;
        }
        let pattern =
            if random { "randread --bs=8k --iodepth=128" } else { "read --bs=128k --iodepth=64" };
        let options = format!(
            "--rw={pattern} --ioengine=io_uring --direct=1 --time_based --ramp_time=100ms \
             --runtime=500ms"
        );
        let output: serde_json::Value = serde_json::from_str(&self.slowly(|| fio(&options))?)?;
        let bytes_a_second = output["jobs"][0]["read"]["bw_bytes"].as_f64().unwrap_or(0.0);
        ensure!(bytes_a_second > 0.0, "fio read nothing");
        Ok(Duration::from_secs_f64(pages as f64 * PAGE_BYTES / bytes_a_second))
    }
}

/// Makes the folder exist and hold nothing.
pub fn empty_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    Ok(fs::create_dir_all(folder)?)
}

/// Writes out the dirty pages of the folder's file system, since those cannot be evicted.
pub fn flush(folder: &Path) -> Result<()> {
    Ok(rustix::fs::syncfs(File::open(folder)?)?)
}

/// Drops every file under the folder from the OS cache, which needs no privilege.
pub fn evict(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            evict(&entry.path())?;
            continue;
        }
        match File::open(entry.path()) {
            Ok(file) => fadvise(file, 0, None, Advice::DontNeed)?,
            // A running server may remove its temporary files.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
