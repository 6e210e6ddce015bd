//! A lock for data that one can do without.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

/// It is only ever held briefly. So after a while it gives up, as the holder may be a thread that
/// a fork left behind.
#[derive(Debug, Default)]
pub struct CacheLock<T> {
    mutex: Mutex<T>,
    has_timed_out: AtomicBool,
}

impl<T> CacheLock<T> {
    /// An unlocked one.
    pub const fn new(value: T) -> Self {
        Self { mutex: Mutex::new(value), has_timed_out: AtomicBool::new(false) }
    }

    /// The data, unless it cannot be had.
    pub fn lock(&self) -> Option<MutexGuard<'_, T>> {
        const PATIENCE: Duration = Duration::from_millis(50);
        let mut began = None;
        loop {
            match self.mutex.try_lock() {
                Ok(guard) => {
                    self.has_timed_out.store(false, Relaxed);
                    return Some(guard);
                }
                Err(TryLockError::WouldBlock)
                    if !self.has_timed_out.load(Relaxed)
                        && began.get_or_insert_with(Instant::now).elapsed() < PATIENCE =>
                {
                    std::thread::yield_now();
                }
                Err(_) => {
                    self.has_timed_out.store(true, Relaxed);
                    return None;
                }
            }
        }
    }
}
