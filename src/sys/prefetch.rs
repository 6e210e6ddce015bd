//! Has the kernel read ahead of short reads that hop through a file which is not in its cache.
//!
//! By itself it follows only reads without gaps, so each header of thousands would wait for the disk.

use std::fs::File;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::fs::{Advice, fadvise};

/// A disk reads this much in about the time that it takes to answer.
const LONGEST_HOP: u64 = 128 << 10;
/// The page cache answers sooner.
const DISK_LATENCY: Duration = Duration::from_micros(25);
/// A slow read adds the first, a quick one takes 1 away, and the second starts the reading ahead.
const EVIDENCE: (u64, u64) = (8, 24);
/// The kernel may cut longer advice short.
const STEP: u64 = 128 << 10;
const LONGEST_LEAD: u64 = 16 << 20;

/// Threads that read one file at once only break each other's runs.
#[derive(Default)]
pub(crate) struct Prefetcher {
    last_offset: AtomicU64,
    /// That the present run of short hops waits for the disk, and where it became enough.
    evidence: AtomicU64,
    start: AtomicU64,
    advised_end: AtomicU64,
}

impl Prefetcher {
    pub(crate) fn read<T>(&self, file: &File, offset: u64, read: impl FnOnce() -> T) -> T {
        if offset.abs_diff(self.last_offset.swap(offset, Relaxed)) > LONGEST_HOP {
            self.evidence.store(0, Relaxed);
        } else if self.evidence.load(Relaxed) < EVIDENCE.1 {
            let (began, result) = (Instant::now(), read());
            let is_slow = began.elapsed() > DISK_LATENCY;
            // A thread that was preempted has a slow read now and then.
            self.evidence.update(Relaxed, Relaxed, |count| {
                if is_slow { count + EVIDENCE.0 } else { count.saturating_sub(1) }
            });
            self.start.store(offset, Relaxed);
            self.advised_end.store(offset, Relaxed);
            return result;
        } else {
            let lead =
                (4 * offset.saturating_sub(self.start.load(Relaxed))).clamp(STEP, LONGEST_LEAD);
            while self.advised_end.load(Relaxed) < offset + lead {
                let _ = fadvise(
                    file,
                    self.advised_end.fetch_add(STEP, Relaxed),
                    NonZero::new(STEP),
                    Advice::WillNeed,
                );
            }
        }
        read()
    }
}
