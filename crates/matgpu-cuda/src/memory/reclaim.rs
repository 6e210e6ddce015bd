//! Frees dropped memory once nothing can be using it.
//!
//! Memory that other code has seen may have work queued on it, on streams that we cannot name. So
//! it is *retired*: a background thread waits on the [`Fence`](super::Fence) of each device that
//! could use it, which covers everything queued before the drop, and only then frees it. The same
//! thread gives back what is kept for reuse, once nothing has been dropped for a while.

use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};
use std::{mem, thread};

use matgpu_core::Result;

use super::pinned;
use crate::{Gpu, driver};

/// Retired memory waits this long for more, unless there is this much.
const GATHERING: (Duration, usize) = (Duration::from_millis(100), 32 << 20);
/// What is kept for reuse after one such pause, of pinned memory and on each device.
const CACHE_BYTES: usize = 256 << 20;
/// After this long with nothing dropped, nothing is kept.
const CACHE_LIFETIME: Duration = Duration::from_secs(2);
/// Freeing pinned memory or a CUDA array blocks all launches while a device is busy, so up to this
/// much of each waits for an idle moment.
const MOST_DEFERRED_BYTES: usize = 1 << 30;

/// Something that was dropped while work may have been queued on it.
pub(crate) struct Retired {
    /// `None` for pinned memory, which any device may use.
    pub gpu: Option<Gpu>,
    pub len: usize,
    pub blocks_launches: bool,
    /// It runs in the context of `gpu`.
    pub free: Box<dyn FnOnce() + Send>,
}

#[derive(Clone, Copy)]
struct Backlog {
    bytes: usize,
    largest: usize,
}

impl Backlog {
    const NONE: Self = Self { bytes: 0, largest: 0 };

    fn plus(self, other: Self) -> Self {
        Self { bytes: self.bytes + other.bytes, largest: self.largest.max(other.largest) }
    }
}

struct Queue {
    retired: Vec<Retired>,
    /// The sizes of those, and of the ones that the thread is waiting to free.
    waiting: Backlog,
    taken: Backlog,
    is_urgent: bool,
    last_drop: Option<Instant>,
    has_thread: bool,
}

/// What has left the queue. Its lock is held while anything is freed.
struct Reclaimer {
    /// A device could not be waited for, so the next round tries again.
    postponed: Vec<Retired>,
    /// Nothing uses these any more, but freeing them would block launches.
    deferred: Vec<Retired>,
    is_process_ending: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    retired: Vec::new(),
    waiting: Backlog::NONE,
    taken: Backlog::NONE,
    is_urgent: false,
    last_drop: None,
    has_thread: false,
});
static QUEUE_CHANGED: Condvar = Condvar::new();
static RECLAIMER: Mutex<Reclaimer> =
    Mutex::new(Reclaimer { postponed: Vec::new(), deferred: Vec::new(), is_process_ending: false });

fn locked<T>(mutex: &'static Mutex<T>) -> MutexGuard<'static, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wait_while(
    queue: MutexGuard<'static, Queue>,
    timeout: Duration,
    condition: impl FnMut(&mut Queue) -> bool,
) -> MutexGuard<'static, Queue> {
    QUEUE_CHANGED
        .wait_timeout_while(queue, timeout, condition)
        .unwrap_or_else(PoisonError::into_inner)
        .0
}

/// It returns at once, unless the device is so full that the caller's next allocation may need
/// this memory. Then it waits a second at most.
pub(crate) fn retire(retired: Retired) {
    const STEP: usize = 8 << 20;
    if driver::is_forked() {
        return mem::forget(retired);
    }
    let (gpu, len) = (retired.gpu, retired.len);
    let mut queue = note_drop();
    let before = queue.waiting.plus(queue.taken).bytes;
    queue.waiting = queue.waiting.plus(Backlog { bytes: len, largest: len });
    queue.retired.push(retired);
    if queue.retired.len() == 1 || queue.waiting.bytes >= GATHERING.1 {
        QUEUE_CHANGED.notify_all();
    }
    drop(queue);
    let is_scarce = |gpu: Gpu| gpu.available_memory().is_ok_and(|free| before + len > free / 8);
    if (before + len) / STEP > before / STEP && gpu.is_some_and(is_scarce) {
        let mut queue = locked(&QUEUE);
        queue.is_urgent = true;
        QUEUE_CHANGED.notify_all();
        let is_pending =
            |queue: &mut Queue| queue.has_thread && queue.waiting.plus(queue.taken).bytes > 0;
        drop(wait_while(queue, Duration::from_secs(1), is_pending));
    }
}

/// Has what is now kept for reuse given back in time.
pub(super) fn note_freed() {
    drop(note_drop());
}

fn note_drop() -> MutexGuard<'static, Queue> {
    static AT_EXIT: Once = Once::new();
    // SAFETY: the handler only takes a lock. It runs before the driver's own, which was registered first.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(stop) });
    let mut queue = locked(&QUEUE);
    queue.last_drop = Some(Instant::now());
    if !queue.has_thread {
        queue.has_thread =
            thread::Builder::new().name("matgpu-reclaim".to_owned()).spawn(run).is_ok();
    }
    queue
}

/// A thread that is inside the driver while it shuts down can crash the process.
extern "C" fn stop() {
    if !driver::is_forked() {
        locked(&RECLAIMER).is_process_ending = true;
    }
}

/// Holds an allocation of `len` bytes back while much is retired. That bounds the memory of a
/// program whose CPU runs far ahead of its GPU.
pub(super) fn wait_for_backlog(len: usize) {
    let is_long = |queue: &mut Queue| {
        let Backlog { bytes, largest } = queue.waiting.plus(queue.taken);
        queue.has_thread && bytes - largest > CACHE_BYTES.max(2 * len)
    };
    drop(wait_while(locked(&QUEUE), Duration::MAX, is_long));
}

fn run() {
    loop {
        let mut queue = wait_while(locked(&QUEUE), GATHERING.0, |queue| queue.retired.is_empty());
        let quiet_for = queue.last_drop.map_or_default(|time| time.elapsed());
        if !queue.retired.is_empty() {
            drop(wait_while(queue, GATHERING.0, |queue| {
                !queue.is_urgent && queue.waiting.bytes < GATHERING.1
            }));
            // A failure here is the context's, and its next user is told.
            let _ = locked(&RECLAIMER).free_retired();
        } else if quiet_for < CACHE_LIFETIME {
            drop(queue);
            if quiet_for >= GATHERING.0 {
                locked(&RECLAIMER).trim_devices(CACHE_BYTES);
            }
        } else {
            queue.last_drop = None;
            drop(queue);
            let is_done = locked(&RECLAIMER).release_if_idle().unwrap_or(true);
            let mut queue = locked(&QUEUE);
            if is_done && queue.last_drop.is_none() {
                queue.has_thread = false;
                return;
            }
            queue.last_drop.get_or_insert_with(Instant::now);
        }
    }
}

impl Reclaimer {
    fn free_retired(&mut self) -> Result<()> {
        let mut queue = locked(&QUEUE);
        self.postponed.extend(mem::take(&mut queue.retired));
        queue.taken = mem::replace(&mut queue.waiting, Backlog::NONE);
        let is_urgent = mem::take(&mut queue.is_urgent);
        drop(queue);
        let freed = self.free_postponed(is_urgent);
        locked(&QUEUE).taken = Backlog::NONE;
        QUEUE_CHANGED.notify_all();
        freed
    }

    fn free_postponed(&mut self, is_urgent: bool) -> Result<()> {
        if self.is_process_ending || self.postponed.is_empty() {
            return Ok(());
        }
        let has_pinned = self.postponed.iter().any(|retired| retired.gpu.is_none());
        let mut gpus = if has_pinned { Gpu::active()? } else { Gpu::opened() };
        gpus.retain(|&gpu| {
            has_pinned || self.postponed.iter().any(|retired| retired.gpu == Some(gpu))
        });
        gpus.iter().try_for_each(|gpu| gpu.synchronize())?;
        self.deferred.extend(self.postponed.extract_if(.., |retired| retired.blocks_launches));
        free(&mut self.postponed)?;

        let is_idle = gpus.iter().all(|gpu| gpu.was_idle());
        let deferred_bytes: usize = self.deferred.iter().map(|retired| retired.len).sum();
        if is_idle || is_urgent || deferred_bytes > MOST_DEFERRED_BYTES {
            free(&mut self.deferred)?;
        }
        if has_pinned && is_idle || pinned::unused_bytes().0 > MOST_DEFERRED_BYTES {
            pinned::trim(CACHE_BYTES);
        }
        Ok(())
    }

    /// Gives back all that is kept, and says whether it could do so without blocking launches.
    fn release_if_idle(&mut self) -> Result<bool> {
        self.trim_devices(0);
        if self.is_process_ending || self.deferred.is_empty() && pinned::unused_bytes().1 == 0 {
            return Ok(true);
        }
        let gpus = Gpu::active()?;
        gpus.iter().try_for_each(|gpu| gpu.synchronize())?;
        let is_idle = gpus.iter().all(|gpu| gpu.was_idle());
        if is_idle { self.release() } else { Ok(()) }.map(|()| is_idle)
    }

    fn release(&mut self) -> Result<()> {
        if !self.is_process_ending {
            free(&mut self.deferred)?;
            pinned::trim(0);
            self.trim_devices(0);
        }
        Ok(())
    }

    fn trim_devices(&self, kept: usize) {
        for gpu in Gpu::opened().into_iter().filter(|_| !self.is_process_ending) {
            let _ = gpu.enter().map(|_context| gpu.pool().trim(kept));
        }
    }
}

fn free(unused: &mut Vec<Retired>) -> Result<()> {
    mem::take(unused).into_iter().try_for_each(|Retired { gpu, free, .. }| {
        gpu.map(Gpu::enter).transpose().map(|_context| free())
    })
}

/// Blocks until all memory that has been dropped can be used again. That otherwise happens in the
/// background.
pub fn settle_memory() -> Result<()> {
    if driver::is_forked() { Ok(()) } else { locked(&RECLAIMER).free_retired() }
}

/// Gives all the memory and threads that matgpu keeps for reuse back to the system.
pub fn release_cached_memory() -> Result<()> {
    matgpu_core::pages::release_spare_pages();
    matgpu_core::threads::dismiss_idle();
    if driver::is_forked() {
        return Ok(());
    }
    Gpu::opened().into_iter().for_each(|gpu| drop(gpu.with_idle_staging(mem::take)));
    settle_memory().and_then(|()| locked(&RECLAIMER).release())
}
