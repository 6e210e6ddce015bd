//! One owner type for memory of any kind, which knows what may still be using it.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, ptr};

use matgpu_core::Result;
use matgpu_core::pages::{Pageable, Pages};

use super::device::DeviceAllocation;
use super::pinned::PinnedAllocation;
use super::{Retired, reclaim};
use crate::{Event, Gpu, Memory, Pin, Space, Stream, driver};

/// One allocation, which many small arrays may share. Its bytes are reached only by address.
///
/// Whoever queues work on it must either wait for that work before the block is dropped, or queue
/// it through [`ordered`](Self::ordered). Whoever shows its address to other code must call
/// [`lend`](Self::lend). Dropping it is then always safe.
pub(crate) struct Block {
    address: usize,
    len: usize,
    backing: Backing,
    is_lent: AtomicBool,
    /// The end of the work that went through `ordered`.
    last_use: Mutex<Option<Event>>,
}

enum Backing {
    Pageable { _memory: Pageable },
    Locked { _pages: Pages },
    Pinned(PinnedAllocation),
    Device(DeviceAllocation),
    Foreign { gpu: Gpu, owner: Option<Box<dyn Any + Send + Sync>> },
    Dropped,
}

impl Block {
    /// Memory for arrays. `threads` may help to fault a large host block in.
    pub(crate) fn new(space: Space, len: usize, cleared: bool, threads: usize) -> Result<Self> {
        let len = len.max(1);
        if let Space::Device(_) | Space::Pinned(..) = space {
            driver::check_not_forked()?;
            reclaim::wait_for_backlog(len);
        }
        match space {
            Space::Pageable => {
                let memory = Pageable::new(len, cleared)?;
                Ok(Self::of(memory.address(), len, Backing::Pageable { _memory: memory }))
            }
            Space::Mlock => {
                let pages = Pages::locked(len, threads)?;
                Ok(Self::of(pages.address(), len, Backing::Locked { _pages: pages }))
            }
            Space::Pinned(gpu, pin) => {
                let memory = PinnedAllocation::new(gpu, pin, len, threads, true)?;
                let block = Self::of(memory.range.start, len, Backing::Pinned(memory));
                // Any slice of a host array shows its address.
                block.lend();
                if cleared {
                    // SAFETY: the range is this block, which no one else has yet.
                    unsafe {
                        ptr::with_exposed_provenance_mut::<u8>(block.address).write_bytes(0, len)
                    };
                }
                Ok(block)
            }
            Space::Device(gpu) => {
                let block = Self::on_device(gpu, len)?;
                if cleared {
                    let stream = gpu.stream()?;
                    // SAFETY: the range is this block.
                    unsafe { stream.zero(block.address, len) }
                        .and_then(|()| stream.synchronize())?;
                }
                Ok(block)
            }
        }
    }

    /// Device memory for our own use.
    pub(crate) fn on_device(gpu: Gpu, len: usize) -> Result<Self> {
        let memory = DeviceAllocation::new(gpu, len.max(1))?;
        Ok(Self::of(memory.address, len, Backing::Device(memory)))
    }

    /// Pinned memory for our own use.
    pub(crate) fn pinned(gpu: Gpu, pin: Pin, len: usize) -> Result<Self> {
        let memory = PinnedAllocation::new(gpu, pin, len, 1, false)?;
        Ok(Self::of(memory.range.start, len, Backing::Pinned(memory)))
    }

    /// Device memory that someone else frees, perhaps when `owner` is dropped.
    pub(crate) fn foreign(
        gpu: Gpu,
        address: usize,
        len: usize,
        owner: Option<Box<dyn Any + Send + Sync>>,
    ) -> Self {
        let block = Self::of(address, len, Backing::Foreign { gpu, owner });
        block.lend();
        block
    }

    fn of(address: usize, len: usize, backing: Backing) -> Self {
        Self { address, len, backing, is_lent: AtomicBool::new(false), last_use: Mutex::default() }
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn memory(&self) -> Memory {
        match &self.backing {
            Backing::Pinned(allocation) => allocation.memory,
            Backing::Device(_) | Backing::Foreign { .. } => Memory::Gpu,
            Backing::Locked { .. } => Memory::Mlock,
            Backing::Pageable { .. } | Backing::Dropped => Memory::Pageable,
        }
    }

    pub(crate) fn gpu(&self) -> Option<Gpu> {
        match self.backing {
            Backing::Pinned(PinnedAllocation { gpu, .. })
            | Backing::Device(DeviceAllocation { gpu, .. })
            | Backing::Foreign { gpu, .. } => Some(gpu),
            _ => None,
        }
    }

    /// From now on, work may be queued on it that we know nothing of.
    pub(crate) fn lend(&self) {
        self.is_lent.store(true, Relaxed);
    }

    pub(crate) fn is_lent(&self) -> bool {
        self.is_lent.load(Relaxed)
    }

    pub(crate) fn last_use(&self) -> MutexGuard<'_, Option<Event>> {
        self.last_use.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Queues `work` on `stream` after the block's earlier work, and notes where it ends.
    pub(crate) fn ordered(&self, stream: &Stream, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let follow =
            |last_use: &Option<Event>| last_use.as_ref().map_or(Ok(()), |event| stream.wait(event));
        follow(&self.last_use())?;
        let queued = work();
        let mut last_use = self.last_use();
        // Another thread may have queued work meanwhile, and the new event must cover that too.
        let noted =
            follow(&last_use).and_then(|()| stream.mark()).map(|event| *last_use = Some(event));
        if noted.is_err() || stream.is_foreign() {
            self.lend();
        }
        queued.and(noted)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if matches!(
            self.backing,
            Backing::Pageable { .. }
                | Backing::Locked { .. }
                | Backing::Foreign { owner: None, .. }
        ) {
            return;
        }
        let gpu = self.gpu().filter(|_| self.memory() == Memory::Gpu);
        let backing = mem::replace(&mut self.backing, Backing::Dropped);
        let is_finished = |event: &Event| event.is_complete().unwrap_or(false);
        if driver::is_forked() {
            mem::forget(backing);
        } else if !self.is_lent() && self.last_use().as_ref().is_none_or(is_finished) {
            drop(backing);
            reclaim::note_freed();
        } else {
            let free = Box::new(|| drop(backing));
            reclaim::retire(Retired { gpu, len: self.len, blocks_launches: false, free });
        }
    }
}
