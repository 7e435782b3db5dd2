//! Lets a test change the files between any two system calls of the source, so that races with a
//! log rotator can be replayed on one thread.

#[cfg(test)]
thread_local! {
    /// What runs at each [`preemption_point`] of this thread.
    pub static ON_PREEMPTION: std::cell::Cell<fn()> = const { std::cell::Cell::new(|| ()) };
}

/// Marks a point between two system calls. It does nothing outside this crate's unit tests.
pub fn preemption_point() {
    #[cfg(test)]
    ON_PREEMPTION.get()();
}
