//! Shares work among threads.

mod cache_lock;
mod scope;

use std::num::NonZero;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{thread, time::Duration};

use rustix::process::{Resource, getrlimit};

pub use self::cache_lock::CacheLock;
pub use self::scope::{Scope, dismiss_idle, scope};
use crate::Result;

/// The number of cores that this process may use.
pub fn available() -> usize {
    // Asking reads several files, which would double the time of a small load.
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Ordering::Relaxed) == 0 {
        CORES.store(thread::available_parallelism().map_or(1, NonZero::get), Ordering::Relaxed);
    }
    CORES.load(Ordering::Relaxed)
}

/// How many of `wanted` threads `ulimit -v` has room for. `malloc` reserves 64 MiB for each, which
/// the data then lacks.
pub fn affordable(wanted: usize) -> usize {
    const LIMIT_PER_THREAD: u64 = 16 * (64 << 20);
    let limit = (wanted > 1).then(|| getrlimit(Resource::As).current).flatten();
    limit.map_or(wanted, |limit| wanted.min(1 + (limit / LIMIT_PER_THREAD) as usize))
}

/// Hands out each of the numbers `0..len` once.
#[derive(Debug)]
pub struct Queue {
    next: AtomicUsize,
    len: usize,
}

impl Queue {
    /// Hands out no more.
    pub fn close(&self) {
        self.next.store(self.len, Ordering::Relaxed);
    }

    fn is_drained(&self) -> bool {
        self.next.load(Ordering::Relaxed) >= self.len
    }
}

impl Iterator for &Queue {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < self.len)
    }
}

/// Runs `work` on up to `threads` threads, the caller's among them, to drain a queue of `len`
/// numbers. An error closes the queue. While the caller only waits, it calls `idle` now and then.
pub fn drain<T: Send>(
    threads: usize,
    len: usize,
    idle: impl Fn(),
    work: impl Fn(&Queue) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let queue = Queue { next: AtomicUsize::new(0), len };
    let work = || work(&queue).inspect_err(|_| queue.close());
    let threads = affordable(threads.min(len));
    if threads <= 1 {
        return Ok(vec![work()?]);
    }
    scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        for _ in (1..threads).take_while(|_| !queue.is_drained()) {
            let sender = sender.clone();
            // If the system has no more threads, those that exist do the work.
            let _ = scope.spawn(move || _ = sender.send(work()));
        }
        drop(sender);
        let mut results = vec![work()];
        loop {
            match receiver.recv_timeout(Duration::from_millis(50)) {
                Ok(result) => results.push(result),
                Err(RecvTimeoutError::Timeout) => idle(),
                Err(RecvTimeoutError::Disconnected) => return results.into_iter().collect(),
            }
        }
    })
}

/// Calls `work` with each of the numbers `0..len`, on up to `threads` threads.
pub fn for_each(
    threads: usize,
    len: usize,
    work: impl Fn(usize) -> Result<()> + Sync,
) -> Result<()> {
    drain(threads, len, || (), |mut queue| queue.try_for_each(&work)).map(drop)
}

/// Calls `work` with the offset and the items of each chunk of `items`, on up to `threads` threads.
pub fn for_each_chunk<T: Send>(
    threads: usize,
    items: &mut [T],
    chunk_len: usize,
    work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let chunks: Vec<_> = items.chunks_mut(chunk_len).map(Mutex::new).collect();
    for_each(threads, chunks.len(), |index| {
        work(index * chunk_len, &mut chunks[index].lock().expect("one thread takes each chunk"))
    })
}

/// As [`for_each`], and gives the results in order.
pub fn map<T: Send>(
    threads: usize,
    len: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let each =
        |queue: &Queue| queue.map(|index| Ok((index, work(index)?))).collect::<Result<Vec<_>>>();
    let mut results: Vec<_> = drain(threads, len, || (), each)?.into_iter().flatten().collect();
    results.sort_unstable_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
