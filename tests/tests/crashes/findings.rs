//! What the fuzzers have found, each as a case of its own.

use crate::forgery::{exercise, forge_manifest};
use crate::specimen::CLOSED;

/// `check` used to allocate a flag for each page that the manifest claimed.
#[test]
fn an_index_that_claims_billions_of_pages_is_checked_in_little_memory() {
    let sim = CLOSED.sim.fork(0);
    forge_manifest(&sim, |bytes| {
        let name = bytes.windows(5).position(|text| text == b"mixed").unwrap();
        let page_count = name + "mixed".len() + size_of::<u32>();
        bytes[page_count..][..4].copy_from_slice(&4_000_000_000u32.to_le_bytes());
    });
    assert!(exercise(sim, 4).unwrap() > 0);
}
