//! Names the leaves that a scan is going to load, from their parents' downlinks.
//!
//! These are only hints: the scan itself goes by sibling links, and restarts the scout if they
//! disagree. Where a descent stops at an inner page, the scout names that page, and tries the
//! descents of later ranges meanwhile, so that they overlap too.

use std::collections::VecDeque;

use forescan_btree::Step;
use forescan_bufmgr::{Next, PageNo, PinSet};

use super::Context;
use super::walk::Walk;

/// Far enough ahead to be worth asking for the next parent before it is needed.
const FAR_AHEAD: usize = 32;

#[derive(Clone, Copy)]
struct Hint {
    range: usize,
    page: PageNo,
    /// For the first leaf under a parent, that parent.
    parent: Option<PageNo>,
}

#[derive(Default)]
pub(super) struct Scout {
    /// The range being listed, and the search for its next parent.
    range: Option<usize>,
    step: Option<Step>,
    listed_in_range: u64,
    leaves: VecDeque<PageNo>,
    parent: Option<PageNo>,
    /// What has been named and not yet loaded by the scan.
    named: VecDeque<Hint>,
    /// The position of the first of those.
    pub(super) released: u64,
    /// The next range whose descent has not been tried ahead.
    untried: Option<usize>,
    /// The inner page that was named for `step`.
    asked_for: Option<PageNo>,
}

impl Scout {
    /// Starts again from the batch that the scan is about to load.
    pub(super) fn restart(&mut self, walk: &Walk) {
        let high_key = walk.ring.last().and_then(|last| last.batch.high_key());
        self.released += self.named.len() as u64;
        self.named.clear();
        self.leaves.clear();
        self.range = walk.loading.as_ref().map(|loading| loading.slot.range);
        self.step = walk.loading.as_ref().map(|loading| loading.step.restarted(high_key));
        (self.listed_in_range, self.parent, self.untried, self.asked_for) = (0, None, None, None);
    }

    /// The scan has loaded a batch. Adds the parent that led to it to `path`, and returns false if
    /// the scan has overtaken the scout.
    pub(super) fn after_load(&mut self, walk: &mut Walk) -> bool {
        let Some(slot) = walk.ring.get_mut(walk.ring.end() - 1) else { return true };
        let (range, leaf) = (slot.range, slot.batch.leaf());
        let is_earlier = |hint: &Hint| match walk.direction {
            forescan_btree::Direction::Forward => hint.range < range,
            forescan_btree::Direction::Backward => hint.range > range,
        };
        let earlier = self.named.iter().take_while(|hint| is_earlier(hint)).count();
        let mut of_range = self.named.iter().skip(earlier).take_while(|hint| hint.range == range);
        let found = of_range.position(|hint| hint.page == leaf);
        let passed = earlier + found.map_or(0, |index| index + 1);
        self.released += passed as u64;
        slot.batch.path.extend(self.named.drain(..passed).filter_map(|hint| hint.parent));
        found.is_some() || !self.named.is_empty()
    }

    fn name(&mut self, range: usize, page: PageNo, parent: Option<PageNo>) -> Next {
        self.named.push_back(Hint { range, page, parent });
        Next::Page { page, position: self.released + self.named.len() as u64 - 1 }
    }

    /// The next page of the index, staying at most `ahead` pages ahead of the scan.
    pub(super) fn next(
        &mut self,
        (context, pins): (&Context, &PinSet),
        walk: &Walk,
        ahead: usize,
    ) -> Next {
        let tree = &context.index.index.tree;
        loop {
            let Some(range) = self.range else { return Next::End };
            if self.named.len() >= ahead {
                return if context.plan.limit.is_some() { Next::End } else { Next::Pause };
            }
            if self.listed_in_range > walk.quota(context, range) / walk.entries_per_leaf() {
                self.leaves.clear();
                self.step = None;
            }
            let next_parent = self.step.as_ref().map(Step::page);
            if let Some(page) = next_parent
                .filter(|_| (1..ahead).contains(&self.leaves.len()) && ahead >= FAR_AHEAD)
                && self.asked_for.replace(page) != Some(page)
            {
                return self.name(range, page, None);
            }
            if let Some(leaf) = self.leaves.pop_front() {
                self.listed_in_range += 1;
                let parent = self.parent.take();
                return self.name(range, leaf, parent);
            }
            let Some(step) = &mut self.step else {
                self.range = walk.range_after(range);
                (self.step, self.listed_in_range) = (Some(Step::start(walk.direction)), 0);
                continue;
            };
            match tree.try_list_leaves(
                pins,
                step,
                (walk.ranges.get(range), walk.direction),
                &mut self.leaves,
            ) {
                Ok(Some(next)) => (self.parent, self.step) = (Some(step.page()), next),
                Ok(None) => {
                    let missing = step.page();
                    return self.while_missing((context, pins), walk, range, missing);
                }
                // The scan will meet the damage itself, if it gets that far.
                Err(_) => self.range = None,
            }
        }
    }

    /// Names the inner page that the scout needs, and then those that later ranges stop at.
    fn while_missing(
        &mut self,
        (context, pins): (&Context, &PinSet),
        walk: &Walk,
        range: usize,
        missing: PageNo,
    ) -> Next {
        let is_named =
            |named: &VecDeque<Hint>, page| named.iter().rev().any(|hint| hint.page == page);
        if self.asked_for.replace(missing) != Some(missing) && !is_named(&self.named, missing) {
            self.untried = walk.range_after(range);
            return self.name(range, missing, None);
        }
        // Bounded, as these may all turn out to need nothing.
        let is_near = |later: &usize| later.abs_diff(range) <= pins.pool().settings().io_depth;
        while let Some(later) = self.untried.filter(is_near) {
            self.untried = walk.range_after(later);
            let (mut step, wanted) =
                (Step::start(walk.direction), (walk.ranges.get(later), walk.direction));
            let listed =
                context.index.index.tree.try_list_leaves(pins, &mut step, wanted, &mut self.leaves);
            self.leaves.clear();
            if matches!(listed, Ok(None)) && !is_named(&self.named, step.page()) {
                return self.name(range, step.page(), None);
            }
        }
        Next::End
    }
}
