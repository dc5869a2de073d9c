//! What the fuzzers have found, each as a case of its own.

use forescan_aio::sim::SimDisk;
use forescan_bufmgr::slotted::{LinePointer, slot_at};
use forescan_bufmgr::{Tid, page};

use crate::forgery::{exercise, forge_manifest, forge_page};
use crate::specimen::{CLOSED, Kind};

/// Forges the page count that lies `distance` bytes after some text in the manifest.
fn claiming_pages(text: &str, distance: usize, pages: u32) -> SimDisk {
    let sim = CLOSED.sim.fork(0);
    forge_manifest(&sim, |bytes| {
        let start = bytes.windows(text.len()).rposition(|found| found == text.as_bytes()).unwrap();
        bytes[start + text.len() + distance..][..4].copy_from_slice(&pages.to_le_bytes());
    });
    sim
}

/// `check` allocated a flag for each page that the manifest claimed.
#[test]
fn an_index_that_claims_billions_of_pages_is_checked_in_little_memory() {
    assert!(exercise(claiming_pages("mixed", 4, 4_000_000_000), 4).unwrap() > 0);
}

/// The simulated disk allocated a pointer for each block before the one written.
#[test]
fn an_index_that_claims_millions_of_pages_grows_in_little_memory() {
    assert!(exercise(claiming_pages("tag", 4, 8_000_000), 1).unwrap() > 0);
}

/// A backward scan overflowed as it combined reads.
#[test]
fn a_table_that_claims_more_pages_than_a_file_can_have_is_refused() {
    assert_eq!(exercise(claiming_pages("late:i64=7", 13, u32::MAX), 0), Ok(1));
}

/// A scan took that number to mean that it had pinned the page already.
#[test]
fn an_entry_that_leads_to_the_highest_page_number_is_an_error() {
    let (sim, (id, mut leaf)) = (CLOSED.sim.fork(0), CLOSED.pages[&Kind::Leaf][0]);
    let first = LinePointer::from_bytes(page::field(&leaf, slot_at(1)));
    leaf[first.offset() + first.size() - Tid::SIZE..][..4].fill(0xFF);
    forge_page(&sim, id, leaf);
    assert!(exercise(sim, 0).unwrap() > 0);
}
