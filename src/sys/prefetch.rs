//! Has the kernel read ahead of short reads that hop through a file which is not in its cache.
//!
//! By itself it follows only reads without gaps, so each header of thousands would wait for the disk.

use std::cell::Cell;
use std::fs::File;
use std::num::NonZero;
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

thread_local! {
    /// Each thread hops through a part of its own.
    static RUN: Cell<Run> = Cell::default();
}

/// Short hops, one after another.
#[derive(Clone, Copy, Default)]
struct Run {
    last_offset: u64,
    /// That it waits for the disk, and where that became enough.
    evidence: u64,
    start: u64,
    advised_end: u64,
}

/// Runs `read`, which reads a little of `file` at `offset`.
pub(crate) fn short_read<T>(file: &File, offset: u64, read: impl FnOnce() -> T) -> T {
    let mut run = RUN.get();
    let result = if offset.abs_diff(run.last_offset) > LONGEST_HOP {
        run.evidence = 0;
        read()
    } else if run.evidence < EVIDENCE.1 {
        let (began, result) = (Instant::now(), read());
        // A thread that was preempted has a slow read now and then.
        run.evidence = match began.elapsed() > DISK_LATENCY {
            true => run.evidence + EVIDENCE.0,
            false => run.evidence.saturating_sub(1),
        };
        (run.start, run.advised_end) = (offset, offset);
        result
    } else {
        let lead = (4 * offset.saturating_sub(run.start)).clamp(STEP, LONGEST_LEAD);
        while run.advised_end < offset + lead {
            let _ = fadvise(file, run.advised_end, NonZero::new(STEP), Advice::WillNeed);
            run.advised_end += STEP;
        }
        read()
    };
    RUN.set(Run { last_offset: offset, ..run });
    result
}
