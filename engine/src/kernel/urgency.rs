//! How pressing a checkpoint or a vacuum is.
//!
//! Work that is *due* is left to a background thread. If writers outrun that until it is *overdue*,
//! they stop to do it themselves, which is what bounds the log and the garbage.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    NotDue,
    Due,
    Overdue,
}

impl Urgency {
    #[inline]
    pub(crate) fn of(amount: u64, allowed: u64) -> Self {
        match amount {
            _ if amount < allowed => Self::NotDue,
            _ if amount / 2 < allowed => Self::Due,
            _ => Self::Overdue,
        }
    }
}
