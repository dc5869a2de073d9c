//! Named points at which a test can make something else happen, to force an interleaving, and a
//! count of pins for it to measure work by.
//!
//! Without the `pause-points` feature both compile to nothing.

#[cfg(feature = "pause-points")]
type Action = (&'static str, Box<dyn FnOnce()>);

#[cfg(feature = "pause-points")]
thread_local! {
    static ACTIONS: std::cell::RefCell<Vec<Action>> = const { std::cell::RefCell::new(Vec::new()) };
    static PINS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

/// Runs `action` the next time that this thread reaches the point `name`.
#[cfg(feature = "pause-points")]
pub fn once_at(name: &'static str, action: impl FnOnce() + 'static) {
    ACTIONS.with_borrow_mut(|actions| actions.push((name, Box::new(action))));
}

/// Marks a point.
#[inline(always)]
pub fn point(_name: &'static str) {
    #[cfg(feature = "pause-points")]
    if let Ok(Some((_, action))) = ACTIONS.try_with(|actions| {
        let mut actions = actions.borrow_mut();
        let index = actions.iter().position(|(name, _)| *name == _name)?;
        Some(actions.remove(index))
    }) {
        action();
    }
}

/// How many times this thread has pinned a page: a measure of work that needs no clock.
#[cfg(feature = "pause-points")]
pub fn pins_taken() -> u64 {
    PINS.get()
}

#[inline(always)]
pub(crate) fn count_pin() {
    #[cfg(feature = "pause-points")]
    PINS.set(PINS.get() + 1);
}
