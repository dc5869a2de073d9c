//! Who sees what: transaction ids, snapshots, and the horizon behind which nobody looks.
//!
//! A [`View`] lists the transactions that had *not* committed when it was made. It never changes,
//! so testing visibility reads no shared state and no page. Vacuum keeps the list short: once it has
//! erased an aborted transaction's traces, that id is forgotten.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use forescan_bufmgr::Lsn;
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::Version;

/// A transaction that writes. 64 bits never wrap around.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Xid(pub u64);

impl Xid {
    /// Nobody. A version inserted by nobody was taken back by its own transaction.
    pub const NONE: Self = Self(0);
    /// Committed before everything: the inserter of bulk-loaded rows.
    pub const FROZEN: Self = Self(1);
    /// The first real transaction.
    pub const FIRST: Self = Self(2);
}

/// One operation of one transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    /// The transaction.
    pub xid: Xid,
    /// How many operations it had begun before.
    pub op: u32,
}

/// The committed transactions at one moment.
#[derive(Debug)]
pub struct View {
    /// Counts the views of an open database, in order.
    pub serial: u64,
    /// The end of the log when the view was made.
    pub born: Lsn,
    next: Xid,
    /// Everything below has committed.
    floor: Xid,
    running: SmallVec<[Xid; 4]>,
    aborted: Arc<[Xid]>,
}

impl View {
    /// All ids below `next` have committed, except those in the two sorted lists.
    pub fn new(serial: u64, born: Lsn, next: Xid, running: &[Xid], aborted: Arc<[Xid]>) -> Self {
        let floor =
            [running.first(), aborted.first()].into_iter().flatten().fold(next, |a, &b| a.min(b));
        Self { serial, born, next, floor, running: running.into(), aborted }
    }

    /// Whether `xid` had committed.
    #[inline]
    pub fn sees(&self, xid: Xid) -> bool {
        if xid < self.floor {
            return xid != Xid::NONE;
        }
        xid < self.next && !self.running.contains(&xid) && !self.is_aborted(xid)
    }

    /// Whether `xid` is known never to commit.
    #[inline]
    pub fn is_aborted(&self, xid: Xid) -> bool {
        xid == Xid::NONE || self.aborted.binary_search(&xid).is_ok()
    }
}

/// A view, and the promise that what it sees stays in place while any clone of it lives.
#[derive(Clone, Debug)]
pub struct Snapshot(Arc<Lease>);

/// Counted apart from its view, so that a [`Horizon`] can hold the view without keeping it in use.
#[derive(Debug)]
struct Lease(Arc<View>);

impl Deref for Snapshot {
    type Target = View;

    #[inline]
    fn deref(&self) -> &View {
        &self.0.0
    }
}

/// A reader: a view, plus its own transaction's operations before `own`.
#[derive(Clone, Copy)]
pub struct Viewer<'a> {
    /// What others have done.
    pub view: &'a View,
    /// The reader's next operation; the default for a reader that has not written.
    pub own: Stamp,
}

impl Viewer<'_> {
    #[inline]
    fn saw(self, stamp: Stamp) -> bool {
        if stamp.xid == self.own.xid && stamp.xid != Xid::NONE {
            stamp.op < self.own.op
        } else {
            self.view.sees(stamp.xid)
        }
    }

    /// Whether the version is this reader's.
    #[inline]
    pub fn sees(self, version: Version<'_>) -> bool {
        self.saw(version.inserted()) && !self.saw(version.deleted())
    }
}

/// The latest view, and the older ones that are still in use.
pub struct Snapshots(Mutex<Registry>);

struct Registry {
    latest: Snapshot,
    older: Vec<Weak<Lease>>,
}

impl Snapshots {
    /// Starts from the first view of an open database.
    pub fn new(view: View) -> Self {
        Self(Mutex::new(Registry {
            latest: Snapshot(Arc::new(Lease(Arc::new(view)))),
            older: Vec::new(),
        }))
    }

    /// A snapshot of now.
    #[inline]
    pub fn latest(&self) -> Snapshot {
        self.0.lock().latest.clone()
    }

    /// Makes `view` the latest.
    pub fn publish(&self, view: View) {
        let view = Snapshot(Arc::new(Lease(Arc::new(view))));
        let mut registry = self.0.lock();
        let previous = Arc::downgrade(&std::mem::replace(&mut registry.latest, view).0);
        registry.older.push(previous);
        registry.older.retain(|view| view.strong_count() > 0);
    }

    /// What is in use now. It only grows more cautious as it ages, and keeps no snapshot alive.
    pub fn horizon(&self) -> Horizon {
        let registry = self.0.lock();
        let older = registry.older.iter().filter_map(Weak::upgrade).map(|lease| lease.0.clone());
        let views = older.chain([registry.latest.0.0.clone()]).collect();
        Horizon { views, own: Stamp::default() }
    }

    /// The serial number of the oldest view that somebody holds.
    pub fn oldest_held(&self) -> Option<u64> {
        let registry = self.0.lock();
        let latest = (Arc::strong_count(&registry.latest.0) > 1).then_some(registry.latest.serial);
        registry.older.iter().find_map(Weak::upgrade).map(|lease| lease.0.serial).or(latest)
    }
}

/// What may be done with a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Nobody sees it, and nobody will.
    Dead,
    /// Everybody sees it.
    Settled,
    /// It depends on who looks, because of this transaction.
    Unsettled(Xid),
}

/// All the views in use at one moment, oldest first.
pub struct Horizon {
    views: SmallVec<[Arc<View>; 4]>,
    own: Stamp,
}

impl Horizon {
    /// Adds what a writer knows: none of its readers is older than `own`.
    pub fn with_own(self, own: Stamp) -> Self {
        Self { own, ..self }
    }

    /// The oldest view in use.
    pub fn oldest(&self) -> &View {
        &self.views[0]
    }

    /// The view of now.
    pub fn latest(&self) -> &View {
        &self.views[self.views.len() - 1]
    }

    /// A version that lived and died between two snapshots is dead, however old the first is. So a
    /// long reader holds back only the versions that it can see.
    pub fn fate(&self, version: Version<'_>) -> Fate {
        let (inserter, deleted) = (version.inserted().xid, version.deleted());
        let (deleter, latest) = (deleted.xid, self.latest());
        let sees_it = |view: &Arc<View>| view.sees(inserter) && !view.sees(deleter);
        if latest.is_aborted(inserter) {
            Fate::Dead
        } else if latest.is_aborted(deleter) {
            if self.oldest().sees(inserter) { Fate::Settled } else { Fate::Unsettled(inserter) }
        } else if latest.sees(deleter) && !self.views.iter().any(sees_it)
            || inserter == deleter && deleter == self.own.xid && deleted.op < self.own.op
        {
            Fate::Dead
        } else {
            Fate::Unsettled(deleter)
        }
    }
}
