//! CUDA allocations, which are slow to make, and the cache that they return to.
//!
//! Foreign code may have queued work on dropped memory, on streams that we cannot see. So it is
//! first retired, and a background thread caches or frees it after synchronising the device.

use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::{mem, thread, time::Duration};

use cudarc::driver::{result, sys};
use matgpu_core::{ByteSize, Error, ErrorKind, Result};

use super::pages::Pages;
use crate::driver::{self, Checked};
use crate::{Gpu, Memory};

/// The most that the cache keeps of pinned memory, and of each device's.
const CACHE_BYTES: usize = 256 << 20;
/// After this long with nothing dropped, the cache is emptied.
const CACHE_LIFETIME: Duration = Duration::from_secs(2);

/// Freeing a large block holds the driver's lock for milliseconds, just when the caller starts on
/// what was loaded.
const PAUSE_BEFORE_FREEING: Duration = Duration::from_millis(5);

/// Dropping it frees the memory at once.
pub(super) struct Allocation {
    gpu: Gpu,
    memory: Memory,
    address: usize,
    len: usize,
    _pages: Option<Pages>,
}

impl Allocation {
    pub(super) fn new(gpu: Gpu, memory: Memory, len: usize, threads: usize) -> Result<Self> {
        driver::check_not_forked()?;
        if let Some(cached) = pool().take(gpu, memory, len) {
            return Ok(cached);
        }
        let allocate = || Self::allocate(gpu, memory, len, threads);
        allocate().or_else(|_| release_cached_memory().and_then(|()| allocate())).map_err(|error| {
            let size = ByteSize(len as u64);
            match (memory, gpu.memory()) {
                (Memory::Gpu, Ok((free, total))) if error.kind() == ErrorKind::OutOfMemory => {
                    let (free, total) = (ByteSize(free as u64), ByteSize(total as u64));
                    let message = format!(
                        "could not allocate {size} on {gpu:?}, which has {free} free of {total}"
                    );
                    Error::new(ErrorKind::OutOfMemory, message)
                }
                (Memory::HostAlloc | Memory::Register, Ok(_)) => Error::new(
                    ErrorKind::LockRefused,
                    format!(
                        "could not page-lock {size} ({}); the limit is the free physical memory. \
                         Free some, load fewer variables, or load into pageable memory",
                        error.message()
                    ),
                ),
                _ => error,
            }
        })
    }

    fn allocate(gpu: Gpu, memory: Memory, len: usize, threads: usize) -> Result<Self> {
        let _context = gpu.enter()?;
        let pages =
            (memory == Memory::Register).then(|| Pages::faulted_in(len, threads)).transpose()?;
        // SAFETY: the context is current, and registered pages outlive their registration.
        let address = unsafe {
            match &pages {
                Some(pages) => {
                    let flags =
                        sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
                    let start = std::ptr::with_exposed_provenance_mut(pages.address());
                    sys::cuMemHostRegister_v2(start, pages.len(), flags)
                        .checked("register host memory")?;
                    pages.address()
                }
                None if memory == Memory::Gpu => {
                    result::malloc_sync(len).checked("allocate device memory")? as usize
                }
                // Not write-combined, which would be very slow to read.
                None => {
                    let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
                    result::malloc_host(len, flags)
                        .checked("allocate pinned memory")?
                        .expose_provenance()
                }
            }
        };
        Ok(Self { gpu, memory, address, len, _pages: pages })
    }

    pub(super) fn address(&self) -> usize {
        self.address
    }

    pub(super) fn memory(&self) -> Memory {
        self.memory
    }

    pub(super) fn gpu(&self) -> Gpu {
        self.gpu
    }

    /// The device that owns it, or `None` for pinned memory, which any device may use.
    fn home(&self) -> Option<Gpu> {
        (self.memory == Memory::Gpu).then_some(self.gpu)
    }

    pub(super) fn retire(self) {
        hand_over(Retired::Memory(self));
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Ok(_context) = self.gpu.enter() else { return };
        let start = std::ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: each arm undoes what `allocate` did, and the device was synchronised since the last use.
        let _ = unsafe {
            match self.memory {
                Memory::Gpu => sys::cuMemFree_v2(self.address as u64),
                Memory::Register => sys::cuMemHostUnregister(start),
                _ => sys::cuMemFreeHost(start),
            }
        };
    }
}

enum Retired {
    Memory(Allocation),
    Object(Gpu, Box<dyn FnOnce() + Send>),
}

/// Calls `destroy`, in the context of `gpu`, once the work now queued there is done.
pub(crate) fn retire(gpu: Gpu, destroy: impl FnOnce() + Send + 'static) {
    hand_over(Retired::Object(gpu, Box::new(destroy)));
}

struct Pool {
    /// Oldest first.
    cached: Vec<Allocation>,
    retired: Vec<Retired>,
    /// What could not be waited for, as while a graph is captured. The next settling tries again.
    postponed: Vec<Retired>,
    has_reaper: bool,
}

static POOL: Mutex<Pool> = Mutex::new(Pool {
    cached: Vec::new(),
    retired: Vec::new(),
    postponed: Vec::new(),
    has_reaper: false,
});
static SOMETHING_RETIRED: Condvar = Condvar::new();
/// Held while retired memory is dealt with. It is true once the process is ending.
static REAPING: Mutex<bool> = Mutex::new(false);

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn take(&mut self, gpu: Gpu, memory: Memory, len: usize) -> Option<Allocation> {
        let fits = |cached: &Allocation| {
            cached.memory == memory
                && cached.home().is_none_or(|home| home == gpu)
                && super::suits(cached.len, len)
        };
        self.cached.iter().rposition(fits).map(|index| self.cached.remove(index))
    }

    /// Caches `allocation`, and moves what no longer fits to `surplus`.
    fn keep(&mut self, allocation: Allocation, surplus: &mut Vec<Allocation>) {
        let home = allocation.home();
        let Some(mut room) = CACHE_BYTES.checked_sub(allocation.len) else {
            return surplus.push(allocation);
        };
        for index in (0..self.cached.len()).rev() {
            if self.cached[index].home() == home {
                match room.checked_sub(self.cached[index].len) {
                    Some(left) => room = left,
                    None => surplus.push(self.cached.remove(index)),
                }
            }
        }
        self.cached.push(allocation);
    }
}

fn hand_over(retired: Retired) {
    if driver::is_forked() {
        return mem::forget(retired);
    }
    static AT_EXIT: Once = Once::new();
    // SAFETY: the handler only takes a lock. It runs before the driver's own, which was registered first.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(stop_reaping) });
    let mut pool = pool();
    pool.retired.push(retired);
    if !pool.has_reaper {
        pool.has_reaper =
            thread::Builder::new().name("matgpu-reaper".to_owned()).spawn(reap).is_ok();
    }
    SOMETHING_RETIRED.notify_one();
}

/// A thread that is inside the driver while it shuts down can crash the process.
extern "C" fn stop_reaping() {
    if !driver::is_forked() {
        *REAPING.lock().unwrap_or_else(PoisonError::into_inner) = true;
    }
}

fn reap() {
    let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the driver has started, and swaps one value. In the default mode, emptying the cache
    // would spoil a graph that another thread is capturing.
    let _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
    loop {
        let waited = SOMETHING_RETIRED
            .wait_timeout_while(pool(), CACHE_LIFETIME, |pool| pool.retired.is_empty());
        let (mut pool, timeout) = waited.unwrap_or_else(PoisonError::into_inner);
        pool.has_reaper = !timeout.timed_out();
        drop(pool);
        // A failure here is the context's, and its next user is told.
        let _ = settle(timeout.timed_out(), PAUSE_BEFORE_FREEING);
        if timeout.timed_out() {
            return;
        }
    }
}

fn settle(empty_cache: bool, pause: Duration) -> Result<()> {
    let is_ending = REAPING.lock().unwrap_or_else(PoisonError::into_inner);
    let mut retired = mem::take(&mut pool().postponed);
    retired.append(&mut pool().retired);
    if *is_ending {
        mem::forget(retired);
        return Ok(());
    }
    let home = |retired: &Retired| match retired {
        Retired::Memory(allocation) => allocation.home(),
        Retired::Object(gpu, _) => Some(*gpu),
    };
    let may_be_busy = |ordinal| {
        retired.iter().any(|retired| home(retired).is_none_or(|home| home.ordinal() == ordinal))
    };
    if let Err(error) = Gpu::synchronize_active(may_be_busy) {
        pool().postponed = retired;
        return Err(error);
    }
    let mut surplus = Vec::new();
    for retired in retired {
        match retired {
            Retired::Memory(allocation) => pool().keep(allocation, &mut surplus),
            Retired::Object(gpu, destroy) => gpu.enter().map(|_context| destroy())?,
        }
    }
    if empty_cache {
        surplus.append(&mut pool().cached);
    }
    let is_large = |allocation: &Allocation| allocation.len >= 2 * CACHE_BYTES;
    if surplus.iter().any(is_large) {
        // The pause ends if large memory starts to pile up behind it.
        let is_quiet = |pool: &mut Pool| {
            !pool.retired.iter().any(|next| matches!(next, Retired::Memory(next) if is_large(next)))
        };
        drop(SOMETHING_RETIRED.wait_timeout_while(pool(), pause, is_quiet));
    }
    drop(surplus);
    Ok(())
}

/// Blocks until all memory that has been dropped is cached or freed. That otherwise happens in
/// the background.
pub fn settle_memory() -> Result<()> {
    if driver::is_forked() || Gpu::opened().is_empty() {
        Ok(())
    } else {
        settle(false, Duration::ZERO)
    }
}

/// Gives all the memory and threads that matgpu keeps for reuse back to the system.
pub fn release_cached_memory() -> Result<()> {
    super::spare::release();
    matgpu_core::threads::dismiss_idle();
    if driver::is_forked() || Gpu::opened().is_empty() {
        return Ok(());
    }
    Gpu::opened().into_iter().for_each(|gpu| drop(gpu.with_idle_lanes(mem::take)));
    settle(true, Duration::ZERO)
}
