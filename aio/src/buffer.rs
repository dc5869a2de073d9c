//! Memory for pages: one anonymous mapping, cut into pieces that each have one owner.
//!
//! A [`Buffer`] is to the mapping what a `Box<[u8]>` is to the heap. Moving it does not move its
//! bytes, so it can be handed to a read while the kernel holds its address.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::{fmt, io, slice};

use memmap2::{MmapMut, MmapRaw};

pub(crate) const HUGE_PAGE_BYTES: usize = 2 << 20;

/// The exclusive owner of a piece of a shared mapping. The default is empty and owns nothing.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    pub(crate) mapping: Option<Arc<MmapRaw>>,
}

// SAFETY: no other value reaches this buffer's bytes, and the mapping is tied to no thread.
unsafe impl Send for Buffer {}
// SAFETY: a shared reference gives only shared access to the bytes.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Maps `count` zeroed buffers at consecutive addresses, the first on a page boundary.
    /// They take no memory until they are used.
    pub fn allocate(count: usize, bytes_each: usize) -> io::Result<Vec<Buffer>> {
        let bytes = count
            .checked_mul(bytes_each)
            .filter(|&bytes| bytes <= isize::MAX as usize - HUGE_PAGE_BYTES)
            .ok_or(io::ErrorKind::OutOfMemory)?;
        let alignment = if bytes >= HUGE_PAGE_BYTES { HUGE_PAGE_BYTES } else { 1 };
        let mapping = Arc::new(MmapRaw::from(MmapMut::map_anon(bytes + alignment - 1)?));
        #[cfg(target_os = "linux")]
        if alignment == HUGE_PAGE_BYTES {
            // Only advice: a kernel without huge pages refuses it.
            let _ = mapping.advise(memmap2::Advice::HugePage);
        }

        let base = NonNull::new(mapping.as_mut_ptr()).ok_or(io::ErrorKind::OutOfMemory)?;
        let padding = base.addr().get().next_multiple_of(alignment) - base.addr().get();
        let mut buffers = Vec::new();
        buffers.try_reserve_exact(count)?;
        buffers.extend((0..count).map(|index| Buffer {
            // SAFETY: `padding < alignment`, so every piece lies inside the mapping.
            start: unsafe { base.add(padding + index * bytes_each) },
            len: bytes_each,
            mapping: Some(Arc::clone(&mapping)),
        }));
        Ok(buffers)
    }
}

impl Default for Buffer {
    #[inline]
    fn default() -> Self {
        Self { start: NonNull::dangling(), len: 0, mapping: None }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the piece is initialised and overlaps no other, and `mapping` keeps it mapped.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` excludes every other borrow.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes at {:p})", self.len, self.start)
    }
}

/// Asks the processor to start loading the cache line at `address`. Any address will do.
#[inline]
pub fn cpu_prefetch(address: usize) {
    prefetch::<false>(address);
}

/// The same, only as far as the second cache, for a line that is not needed yet. Pages are aligned
/// alike, so their headers would push each other out of the first.
#[inline]
pub fn cpu_prefetch_for_later(address: usize) {
    prefetch::<true>(address);
}

#[inline(always)]
fn prefetch<const IS_FOR_LATER: bool>(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has the instruction.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        match IS_FOR_LATER {
            false => _mm_prefetch::<_MM_HINT_T0>(std::ptr::without_provenance(address)),
            true => _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address)),
        }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register or memory.
    unsafe {
        std::arch::asm!(
            "prfm pldl1keep, [{}]",
            in(reg) address,
            options(nostack, readonly, preserves_flags)
        );
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
