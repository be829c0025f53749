//! The mutex of the lifecycle, the turn and the gate. In unit tests, shuttle can choose who takes
//! it next.

#[cfg(not(test))]
pub(crate) use parking_lot::Mutex;

#[cfg(test)]
pub(crate) use scheduled::{Mutex, explore};

#[cfg(test)]
mod scheduled {
    use std::cell::Cell;

    thread_local! {
        /// Shuttle runs all of a model's threads on the thread that started it.
        static EXPLORING: Cell<bool> = const { Cell::new(false) };
    }

    /// Runs `model` under many seeded schedules.
    pub(crate) fn explore(model: impl Fn() + Send + Sync + 'static) {
        EXPLORING.set(true);
        shuttle::check_random_with_seed(model, 7, 2000);
        EXPLORING.set(false);
    }

    /// Never lock one of these while holding another, since shuttle could switch out the holder.
    #[derive(Debug, Default)]
    pub(crate) struct Mutex<T>(parking_lot::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(parking_lot::Mutex::new(value))
        }

        pub fn lock(&self) -> parking_lot::MutexGuard<'_, T> {
            if EXPLORING.get() && !std::thread::panicking() {
                shuttle::thread::sleep(std::time::Duration::ZERO);
            }
            self.0.lock()
        }
    }
}
