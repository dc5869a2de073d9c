//! The primitives of pins, loads, latches and optimistic reads. Unit tests swap in shuttle's, to
//! explore schedules.

use parking_lot::lock_api;
#[cfg(test)]
pub(crate) use {
    crate::optimistic::schedules::RawRwLock, shuttle::sync::atomic, shuttle::thread::yield_now,
    shuttle::thread_local,
};
#[cfg(not(test))]
pub(crate) use {
    parking_lot::{Mutex, RawRwLock},
    std::sync::atomic,
    std::thread::yield_now,
    std::thread_local,
};

pub(crate) type RwLock<T> = lock_api::RwLock<RawRwLock, T>;
pub(crate) type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
pub(crate) type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;

/// shuttle's mutex with parking_lot's interface.
#[cfg(test)]
#[derive(Default)]
pub(crate) struct Mutex<T>(shuttle::sync::Mutex<T>);

#[cfg(test)]
impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(shuttle::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> shuttle::sync::MutexGuard<'_, T> {
        self.0.lock().expect("no thread panics under this lock")
    }
}
