//! Finds the page that a key belongs to.
//!
//! A search holds nothing between pages, so it can stop at one that is not in the pool, and go on
//! from there later. That is what lets a scan look ahead without ever blocking.

use forescan_bufmgr::{At, PAGE_SIZE, PageNo, Pin, PinSet, Result};
use smallvec::SmallVec;

use crate::node::{Node, Target, compare};
use crate::{BTree, ROOT};

/// A key that is usually short.
pub(crate) type Key = SmallVec<[u8; 32]>;

/// Which way a scan runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    /// Towards higher keys.
    #[default]
    Forward,
    /// Towards lower keys.
    Backward,
}

/// The entries from `low`, included, to `high`, excluded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyRange<'k> {
    /// Empty for no bound.
    pub low: &'k [u8],
    /// `None` for no bound.
    pub high: Option<&'k [u8]>,
}

impl<'k> KeyRange<'k> {
    /// Whether no entry can be in it.
    pub fn is_empty(self) -> bool {
        !self.ends_after(self.low)
    }

    /// Whether the range goes on beyond `key`.
    #[inline]
    pub fn ends_after(self, key: &[u8]) -> bool {
        Target::Below(self.high).is_past(key)
    }

    #[inline]
    pub(crate) fn starts_before(self, key: &[u8]) -> bool {
        compare(self.low, key).is_lt()
    }

    #[inline]
    pub(crate) fn start(self, direction: Direction) -> Target<'k> {
        match direction {
            Direction::Forward => Target::At(self.low),
            Direction::Backward => Target::Below(self.high),
        }
    }
}

/// What a step is looking for.
#[derive(Clone, Debug)]
pub(crate) enum Goal {
    /// The end of the range at which a scan in this direction starts.
    Start(Direction),
    /// The page of this key.
    Key(Key),
    /// The page that a right link led to (invariant 7).
    Linked,
    /// The page before `origin`, whose entries were all at least `below`.
    LeftOf { origin: PageNo, below: Key },
}

/// A search in progress.
#[derive(Clone, Debug)]
pub struct Step {
    pub(crate) page: PageNo,
    pub(crate) goal: Goal,
    /// Pages visited in this direction. More than the file has means that links form a circle.
    pub(crate) hops: u32,
}

impl Step {
    /// A search from the root for the start of a range.
    #[inline]
    pub fn start(direction: Direction) -> Self {
        Self { page: ROOT, goal: Goal::Start(direction), hops: 0 }
    }

    /// A search from the root for the leaf of `key`.
    pub fn to_key(key: &[u8]) -> Self {
        Self { page: ROOT, goal: Goal::Key(key.into()), hops: 0 }
    }

    /// The page that the search needs next.
    #[inline]
    pub fn page(&self) -> PageNo {
        self.page
    }

    /// Whether the search has the whole descent before it.
    #[inline]
    pub fn is_at_root(&self) -> bool {
        self.page == ROOT
    }

    /// The same search, begun again at the root. A right link stands for the high key before it.
    pub fn restarted(&self, high_key_before: Option<&[u8]>) -> Self {
        let goal = match (&self.goal, high_key_before) {
            (Goal::Linked, Some(key)) => Goal::Key(key.into()),
            (goal, _) => goal.clone(),
        };
        Self { page: ROOT, goal, hops: 0 }
    }

    #[inline]
    pub(crate) fn target<'k>(&'k self, range: KeyRange<'k>) -> Target<'k> {
        match &self.goal {
            Goal::Start(direction) => range.start(*direction),
            Goal::Key(key) => Target::At(key),
            Goal::Linked => Target::At(&[]),
            Goal::LeftOf { below, .. } => Target::Below(Some(below)),
        }
    }
}

impl BTree {
    /// Takes `step` to its page on `level`, or to the root if the tree is lower, and calls `visit`
    /// under that page's latch. Gives `None` if it stopped at a page that is not in the pool.
    /// `passing` hears of the pages on the way.
    #[inline]
    pub(crate) fn try_reach<T>(
        &self,
        pins: &PinSet,
        step: &mut Step,
        (range, level): (KeyRange<'_>, u16),
        mut passing: impl FnMut(PageNo),
        visit: impl FnOnce(&Pin<'_>, Node<'_>, &Step) -> Result<T>,
    ) -> Result<Option<T>> {
        loop {
            let Some(pin) = pins.try_pin(&self.file, step.page) else { return Ok(None) };
            let latch = pin.read();
            let node = Node::parse(&latch).at(&pin)?;
            self.count_hop(&mut step.hops, &pin)?;
            let target = step.target(range);
            // If the left neighbour has split, walk right to the half that links back (invariant 8).
            let links_back = matches!(step.goal, Goal::LeftOf { origin, .. }
                if node.right() == Some(origin) && !node.is_deleted());
            let next = match node.detour(target).at(&pin)?.filter(|_| !links_back) {
                Some(right) => right,
                None if node.level() <= level => return visit(&pin, node, step).map(Some),
                None => node.route(target).and_then(|index| node.downlink(index)).at(&pin)?.1,
            };
            if node.level() == 1 {
                // A leaf's high key and first entry are usually at its end.
                pins.warm_up(&self.file, next, PAGE_SIZE - 1);
            }
            passing(std::mem::replace(&mut step.page, next));
        }
    }

    #[inline]
    pub(crate) fn count_hop(&self, hops: &mut u32, pin: &Pin<'_>) -> Result<()> {
        *hops += 1;
        // Going left, a walk may come back over the pages that it has passed.
        let circling = *hops / 4 > self.file.pages() || *hops == u32::MAX;
        if circling { Err(pin.corrupt("the links between pages form a circle")) } else { Ok(()) }
    }

    /// Repeats an attempt until it no longer stops at a page that has to be read.
    #[inline]
    pub(crate) fn insist<T>(
        &self,
        pins: &PinSet,
        step: &mut Step,
        mut attempt: impl FnMut(&mut Step) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut _needed;
        loop {
            if let Some(done) = attempt(step)? {
                return Ok(done);
            }
            _needed = pins.pin(&self.file, step.page)?;
        }
    }

    /// The page on `level` that held `key` a moment ago, without touching it; the root if the tree
    /// is no higher.
    pub(crate) fn locate(&self, pins: &PinSet, key: &[u8], level: u16) -> Result<PageNo> {
        let range = KeyRange { low: key, high: None };
        let child = |pin: &Pin<'_>, node: Node<'_>, _: &Step| match node.level() > level {
            true => {
                Ok(node.route(Target::At(key)).and_then(|index| node.downlink(index)).at(pin)?.1)
            }
            false if pin.page() == ROOT && node.level() > 0 => Ok(ROOT),
            false => Err(pin.corrupt("the page is on the wrong level")),
        };
        self.insist(pins, &mut Step::start(Direction::Forward), |step| {
            self.try_reach(pins, step, (range, level + 1), drop, child)
        })
    }

    /// Appends the leaves of `range` under one parent, in the order of a scan from `step` on. These
    /// are hints, to read ahead. Gives the step to the next parent, if the range goes on; or `None`
    /// if `step` stopped at a page that is not in the pool.
    pub fn try_list_leaves(
        &self,
        pins: &PinSet,
        step: &mut Step,
        (range, direction): (KeyRange<'_>, Direction),
        leaves: &mut impl Extend<PageNo>,
    ) -> Result<Option<Option<Step>>> {
        self.try_reach(pins, step, (range, 1), drop, |pin, node, step| {
            if node.level() != 1 {
                return Err(pin.corrupt("the page is on the wrong level"));
            }
            let route = |target| node.route(target).at(pin);
            let (from, child) = (route(step.target(range))?, |i| Some(node.downlink(i).ok()?.1));
            let (page, goal) = if direction == Direction::Forward {
                leaves.extend((from..=route(Target::Below(range.high))?).filter_map(child));
                let goes_on = node.high_key().is_some_and(|high| range.ends_after(high));
                (node.right().filter(|_| goes_on), Goal::Linked)
            } else {
                let to = route(Target::At(range.low))?;
                leaves.extend((to..=from).rev().filter_map(child));
                // The first separator is only roughly the page's lower bound, which will do.
                let lowest = node.key(0).at(pin)?;
                let goal = Goal::LeftOf { origin: pin.page(), below: lowest.into() };
                (node.left().filter(|_| to == 0 && range.starts_before(lowest)), goal)
            };
            Ok(page.map(|page| Step { page, goal, hops: step.hops }))
        })
    }
}
