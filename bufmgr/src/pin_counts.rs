//! Counts one owner's uses of each page, so that a repeat touches no shared cache line.
//!
//! A page has one place in a small array. If another page has taken it, it goes to an
//! open-addressing table. Either way a look-up is one probe of each, so there is no cliff.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use crate::PageId;

const ARRAY_LEN: usize = 64;

#[derive(Clone, Copy, Default)]
struct Counted<V> {
    uses: u32,
    value: V,
}

impl<V: Copy> Counted<V> {
    #[inline(always)]
    fn end_use(&mut self) -> Option<V> {
        self.uses -= 1;
        (self.uses == 0).then_some(self.value)
    }
}

/// A count and a value for each page in use.
pub(crate) struct PinCounts<V> {
    pages: [PageId; ARRAY_LEN],
    array: [Counted<V>; ARRAY_LEN],
    overflow: HashMap<PageId, Counted<V>>,
    len: usize,
}

impl<V: Copy + Default> Default for PinCounts<V> {
    fn default() -> Self {
        let (pages, array) = ([PageId::NONE; ARRAY_LEN], [Counted::default(); ARRAY_LEN]);
        Self { pages, array, overflow: HashMap::new(), len: 0 }
    }
}

impl<V: Copy + Default> PinCounts<V> {
    /// The number of distinct pages.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn counted(&mut self, page: PageId) -> Option<&mut Counted<V>> {
        let place = page.spread() % ARRAY_LEN;
        if self.pages[place] == page {
            Some(&mut self.array[place])
        } else if self.overflow.is_empty() {
            None
        } else {
            self.overflow.get_mut(&page)
        }
    }

    #[inline]
    pub(crate) fn get(&mut self, page: PageId) -> Option<&mut V> {
        self.counted(page).map(|counted| &mut counted.value)
    }

    /// Counts another use of a page, if it has one already.
    #[inline]
    pub(crate) fn repeat(&mut self, page: PageId) -> Option<V> {
        let counted = self.counted(page)?;
        counted.uses += 1;
        Some(counted.value)
    }

    /// Counts the first use of a page.
    #[inline]
    pub(crate) fn insert(&mut self, page: PageId, value: V) {
        let (place, counted) = (page.spread() % ARRAY_LEN, Counted { uses: 1, value });
        if self.pages[place] == PageId::NONE {
            (self.pages[place], self.array[place]) = (page, counted);
        } else {
            self.overflow.insert(page, counted);
        }
        self.len += 1;
    }

    /// Ends one use of a page, and gives its value if that was the last.
    #[inline(always)]
    pub(crate) fn release(&mut self, page: PageId) -> Option<V> {
        let place = page.spread() % ARRAY_LEN;
        let last = if self.pages[place] == page {
            self.array[place].end_use().inspect(|_| self.pages[place] = PageId::NONE)
        } else {
            self.release_from_overflow(page)
        };
        last.inspect(|_| self.len -= 1)
    }

    fn release_from_overflow(&mut self, page: PageId) -> Option<V> {
        let Entry::Occupied(mut entry) = self.overflow.entry(page) else { return None };
        entry.get_mut().end_use().inspect(|_| _ = entry.remove())
    }

    /// Ends every use of every page.
    pub(crate) fn drain(&mut self, mut each: impl FnMut(PageId, V)) {
        if std::mem::take(&mut self.len) == 0 {
            return;
        }
        for (page, counted) in self.pages.iter_mut().zip(&self.array) {
            if *page != PageId::NONE {
                each(std::mem::replace(page, PageId::NONE), counted.value);
            }
        }
        self.overflow.drain().for_each(|(page, counted)| each(page, counted.value));
    }
}
