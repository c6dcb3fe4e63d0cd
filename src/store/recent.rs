//! What a commit has just learnt about the store's files, so that the next one in a burst need not ask again.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A value that counts for a short time.
pub(super) struct Recent<T>(Mutex<Option<(T, Instant)>>);

impl<T> Default for Recent<T> {
    fn default() -> Recent<T> {
        Recent(Mutex::new(None))
    }
}

impl<T: Copy> Recent<T> {
    /// The value, if it was set less than `age` ago.
    pub(super) fn within(&self, age: Duration) -> Option<T> {
        self.0.lock().filter(|(_, at)| at.elapsed() < age).map(|(value, _)| value)
    }

    pub(super) fn set(&self, value: Option<T>) {
        *self.0.lock() = value.map(|value| (value, Instant::now()));
    }
}
