//! The primitives of the pin and load protocol. Unit tests swap in shuttle's, to explore schedules.

#[cfg(not(test))]
pub(crate) use {parking_lot::Mutex, std::sync::atomic};

#[cfg(test)]
pub(crate) use shuttle::sync::atomic;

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
