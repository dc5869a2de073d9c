//! Has the kernel fetch and zero fresh memory on another core, just before reads need it.
//!
//! That is otherwise the largest single cost of a scan that fills an empty pool.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use memmap2::MmapRaw;

use crate::Buffer;
use crate::buffer::HUGE_PAGE_BYTES;

/// Each thread fetches this much memory, which is enough to be worth starting it. A pool that uses less
/// starts none.
const STRIDE: usize = 8 << 20;

/// Keeps up to two strides ahead in a mapping whose [`Buffer`]s come into use from the first on.
pub struct Prefaulter {
    mapping: Option<Arc<MmapRaw>>,
    /// The last stride that has come into use. The one after it has been asked for.
    reached: AtomicUsize,
}

impl Prefaulter {
    /// For the mapping that `buffer` is a piece of.
    pub fn new(buffer: &Buffer) -> Self {
        Self { mapping: buffer.mapping.clone(), reached: AtomicUsize::new(0) }
    }

    /// The memory at `offset` is about to be used. Returns the thread that this starts, if any.
    ///
    /// The thread gives up once `user` has been dropped. Zeroing memory that nobody waits for would
    /// only push the next scan's pages out of the processor's cache.
    pub fn note_use(&self, offset: usize, user: &Arc<()>) -> Option<std::thread::JoinHandle<()>> {
        let stride = offset / STRIDE;
        if self.reached.load(Relaxed) >= stride || self.reached.fetch_max(stride, Relaxed) >= stride
        {
            return None;
        }
        let (mapping, start) = (self.mapping.clone()?, (stride + 1) * STRIDE);
        let (end, user) = (mapping.len().min(start + STRIDE), Arc::downgrade(user));
        if start >= end {
            return None;
        }
        // Only advice: without the thread, or before Linux 5.14, the reads take the faults.
        let thread = std::thread::Builder::new().name("forescan-prefault".into());
        thread.spawn(move || populate_for(&user, &mapping, start..end)).ok()
    }
}

fn populate_for(user: &Weak<()>, mapping: &MmapRaw, Range { start, end }: Range<usize>) {
    for piece in (start..end).step_by(HUGE_PAGE_BYTES).take_while(|_| user.strong_count() > 0) {
        populate(mapping, piece, HUGE_PAGE_BYTES.min(end - piece));
    }
}

/// This changes no byte, so the buffers' owners may be using them meanwhile.
#[cfg(target_os = "linux")]
fn populate(mapping: &MmapRaw, start: usize, length: usize) {
    let _ = mapping.advise_range(memmap2::Advice::PopulateWrite, start, length);
}

#[cfg(not(target_os = "linux"))]
fn populate(_: &MmapRaw, _: usize, _: usize) {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    fn is_resident(buffer: &Buffer) -> bool {
        let (mut entry, page) = ([0; 8], buffer.as_ptr().addr() / rustix::param::page_size());
        let page_map = std::fs::File::open("/proc/self/pagemap").unwrap();
        page_map.read_exact_at(&mut entry, page as u64 * 8).unwrap();
        u64::from_ne_bytes(entry) >> 63 == 1
    }

    #[test]
    fn only_the_stride_after_the_one_in_use_is_fetched_and_only_once() {
        let mut halves = Buffer::allocate(10, STRIDE / 2).unwrap();
        halves[4][0] = 7;
        let (prefaulter, user) = (Prefaulter::new(&halves[0]), &Arc::new(()));
        assert!(prefaulter.note_use(STRIDE - 1, user).is_none(), "a small scan fetches nothing");
        prefaulter.note_use(STRIDE, user).unwrap().join().unwrap();
        assert!(prefaulter.note_use(STRIDE + 1, user).is_none());
        assert_eq!([3, 5, 7].map(|half| is_resident(&halves[half])), [false, true, false]);
        assert_eq!(halves[4][0], 7);
    }

    #[test]
    fn nothing_is_fetched_for_a_user_that_has_gone() {
        let buffers = Buffer::allocate(4, HUGE_PAGE_BYTES).unwrap();
        let (mapping, user) = (buffers[0].mapping.as_ref().unwrap(), Arc::new(()));
        populate_for(&Weak::new(), mapping, 0..STRIDE);
        assert!(!is_resident(&buffers[2]));
        populate_for(&Arc::downgrade(&user), mapping, 0..STRIDE);
        assert!(is_resident(&buffers[2]));
    }
}
