//! Descends the tree to the page that a key belongs to.
//!
//! A descent holds nothing between pages, so it can stop at one that is not in the pool, and go on
//! from there later. That is what lets a scan look ahead without ever blocking.

use forescan_bufmgr::{At, PAGE_SIZE, PageNo, Pin, PinSet, Result};

use crate::node::{Node, Target};
use crate::{BTree, ROOT};

/// A descent in progress.
pub(crate) struct Descent<'k> {
    target: Target<'k>,
    /// The level at which it ends, unless the tree is lower.
    level: u16,
    /// The page that it needs next. Any page on the way will do to begin with.
    pub(crate) page: PageNo,
    /// The pages visited so far.
    pub(crate) hops: u32,
}

/// A page that a descent has left.
pub(crate) struct Passed<'a> {
    pub(crate) page: PageNo,
    pub(crate) node: Node<'a>,
    /// The downlink taken. With `None`, the descent came too late and moved right.
    pub(crate) downlink: Option<usize>,
}

impl<'k> Descent<'k> {
    #[inline]
    pub(crate) fn new(target: Target<'k>, level: u16) -> Self {
        Self { target, level, page: ROOT, hops: 0 }
    }
}

impl BTree {
    /// Takes a descent to its end, and calls `visit` under that page's latch. Gives `None` if it
    /// stopped at a page that is not in the pool.
    #[inline]
    pub(crate) fn descend<T>(
        &self,
        pins: &PinSet,
        descent: &mut Descent<'_>,
        mut passing: impl FnMut(Passed<'_>),
        visit: impl FnOnce(&Pin<'_>, Node<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        loop {
            let Some(pin) = pins.try_pin(&self.file, descent.page) else { return Ok(None) };
            let latch = pin.read();
            let node = Node::parse(&latch).at(&pin)?;
            self.count_hop(&mut descent.hops, &pin)?;
            let (next, downlink) = match node.detour(descent.target).at(&pin)? {
                Some(right) => (right, None),
                None if node.level() <= descent.level => return visit(&pin, node).map(Some),
                None => {
                    let index = node.route(descent.target).at(&pin)?;
                    (node.downlink(index).at(&pin)?.1, Some(index))
                }
            };
            self.warm_up_child(pins, node, next);
            passing(Passed { page: descent.page, node, downlink });
            descent.page = next;
        }
    }

    /// Inner pages are mostly in the CPU's cache, and a leaf has to be asked for.
    #[inline(always)]
    pub(crate) fn warm_up_child(&self, pins: &PinSet, parent: Node<'_>, child: PageNo) {
        if parent.level() == 1 {
            // A leaf's template follows its header, and its high key is at its end.
            pins.finder(&self.file).warm_up(child, &[0, 64, PAGE_SIZE - 1]);
        }
    }

    #[inline]
    pub(crate) fn count_hop(&self, hops: &mut u32, pin: &Pin<'_>) -> Result<()> {
        *hops += 1;
        // Going left, a scan may come back to a leaf that it has seen.
        let circling = *hops / 4 > self.file.pages() || *hops == u32::MAX;
        if circling { Err(pin.corrupt("the links between pages form a circle")) } else { Ok(()) }
    }

    /// Like [`descend`](Self::descend), but reads the pages that it needs.
    #[inline]
    pub(crate) fn reach<T>(
        &self,
        pins: &PinSet,
        mut descent: Descent<'_>,
        mut visit: impl FnMut(&Pin<'_>, Node<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut _awaited;
        loop {
            if let Some(found) = self.descend(pins, &mut descent, |_| (), &mut visit)? {
                return Ok(found);
            }
            _awaited = pins.pin(&self.file, descent.page)?;
        }
    }

    /// The page on `level` that held `key` a moment ago, without touching it; the root if the tree
    /// is no higher.
    pub(crate) fn locate(&self, pins: &PinSet, key: &[u8], level: u16) -> Result<PageNo> {
        self.reach(pins, Descent::new(Target::At(key), level + 1), |pin, node| {
            if node.level() > level {
                Ok(node.route(Target::At(key)).and_then(|index| node.downlink(index)).at(pin)?.1)
            } else if pin.page() == ROOT && node.level() > 0 {
                Ok(ROOT)
            } else {
                Err(pin.corrupt("the page is on the wrong level"))
            }
        })
    }
}
