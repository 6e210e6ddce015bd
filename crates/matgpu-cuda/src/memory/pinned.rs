//! Host memory that CUDA has locked. Pinning is slow, and unpinning blocks every thread's launches
//! until the device is idle, so regions are kept, and small allocations share them.

use std::ops::Range;
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys;
use matgpu_core::pages::{self, ALIGNMENT, Pages};
use matgpu_core::{ByteSize, Error, ErrorKind, Result};
use range_alloc::RangeAllocator;

use super::{fork, release_cached_memory};
use crate::driver::{self, api, out};
use crate::{Gpu, Memory, Pin};

/// Above this, pinning huge pages is several times quicker than `cudaHostAlloc`.
const LARGEST_HOST_ALLOC: usize = 2 << 20;
/// The sizes of the regions that allocations of up to the first share.
const SHARED_SIZES: [usize; 2] = [2 << 20, 16 << 20];

/// Oldest first.
static REGIONS: Mutex<Vec<Region>> = Mutex::new(Vec::new());

pub(super) fn regions() -> MutexGuard<'static, Vec<Region>> {
    REGIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct Region {
    gpu: Gpu,
    memory: Memory,
    /// What is allocated, by address.
    parts: RangeAllocator<usize>,
    is_shared: bool,
    /// Whether it has held an array, rather than only our own buffers.
    has_held_arrays: bool,
    _pages: Option<Pages>,
}

impl Region {
    fn new(gpu: Gpu, pin: Pin, len: usize, threads: usize) -> Result<Self> {
        let _context = gpu.enter()?;
        let len = len.next_multiple_of(rustix::param::page_size());
        let registered = match pin {
            Pin::HostAlloc => None,
            Pin::Auto if len <= LARGEST_HOST_ALLOC => None,
            // Some platforms cannot register memory.
            Pin::Auto => register(gpu, len, threads).ok(),
            _ => Some(register(gpu, len, threads)?),
        };
        let (memory, address) = match &registered {
            Some(pages) => (Memory::Register, pages.address()),
            None => {
                // Not write-combined, which would be very slow to read.
                let flags = sys::CU_MEMHOSTALLOC_PORTABLE | sys::CU_MEMHOSTALLOC_DEVICEMAP;
                // SAFETY: the context is current.
                let start = out(
                    |start| unsafe { api::cuMemHostAlloc(start, len, flags) },
                    "allocate pinned memory",
                )?;
                (Memory::HostAlloc, start.expose_provenance())
            }
        };
        let parts = RangeAllocator::new(address..address + len);
        Ok(Self {
            gpu,
            memory,
            parts,
            is_shared: false,
            has_held_arrays: false,
            _pages: registered,
        })
    }

    fn range(&self) -> Range<usize> {
        self.parts.initial_range().clone()
    }

    /// Its addresses, if a forked process may read any.
    pub(super) fn range_for_fork(&self) -> Option<Range<usize>> {
        (self.has_held_arrays && !self.parts.is_empty()).then(|| self.range())
    }

    fn take(&mut self, gpu: Gpu, pin: Pin, len: usize, is_array: bool) -> Option<PinnedAllocation> {
        let is_of_kind = match pin {
            Pin::Auto => true,
            Pin::HostAlloc => self.memory == Memory::HostAlloc,
            _ => self.memory == Memory::Register,
        };
        let fits = match len <= SHARED_SIZES[0] {
            true => self.is_shared,
            false => {
                !self.is_shared && self.parts.is_empty() && pages::suits(self.range().len(), len)
            }
        };
        let range = (is_of_kind && fits).then(|| self.parts.allocate_range(len).ok())??;
        self.has_held_arrays |= is_array;
        Some(PinnedAllocation { gpu, memory: self.memory, range })
    }
}

fn register(gpu: Gpu, len: usize, threads: usize) -> Result<Pages> {
    // Registering locks nothing for a device that uses the host's page tables.
    let make =
        if gpu.properties().uses_host_page_tables { Pages::locked } else { Pages::faulted_in };
    let pages = make(len, threads)?;
    // After a fork, WSL2 and kernels before 5.12 would move a page from under the device on the next write.
    pages.exclude_from_forks()?;
    let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_DEVICEMAP;
    // SAFETY: the context is current, and the region unregisters its pages before it drops them.
    unsafe {
        api::cuMemHostRegister_v2(ptr::with_exposed_provenance_mut(pages.address()), len, flags)
    }
    .checked("register host memory")?;
    Ok(pages)
}

impl Drop for Region {
    fn drop(&mut self) {
        let Ok(_context) = self.gpu.enter() else { return };
        let start = ptr::with_exposed_provenance_mut(self.range().start);
        // SAFETY: each arm undoes what `new` did, and only a region without allocations is dropped.
        let _ = unsafe {
            match self.memory {
                Memory::Register => api::cuMemHostUnregister(start),
                _ => api::cuMemFreeHost(start),
            }
        };
    }
}

/// Dropping it lets the next allocation have the memory at once.
pub(super) struct PinnedAllocation {
    pub gpu: Gpu,
    pub memory: Memory,
    pub range: Range<usize>,
}

impl PinnedAllocation {
    pub(super) fn new(
        gpu: Gpu,
        pin: Pin,
        len: usize,
        threads: usize,
        is_array: bool,
    ) -> Result<Self> {
        driver::check_not_forked()?;
        fork::install_handlers();
        let len = len.next_multiple_of(ALIGNMENT);
        let take = |region: &mut Region| region.take(gpu, pin, len, is_array);
        if let Some(allocation) = regions().iter_mut().find_map(take) {
            return Ok(allocation);
        }
        let is_shared = len <= SHARED_SIZES[0];
        let is_first = || regions().iter().all(|region| !region.is_shared);
        let size = if is_shared { SHARED_SIZES[usize::from(!is_first())] } else { len };
        let mut region = Region::new(gpu, pin, size, threads)
            .or_else(|_| release_cached_memory().and_then(|()| Region::new(gpu, pin, len, threads)))
            .map_err(|error| refusal(gpu, len, error))?;
        region.is_shared = is_shared;
        Ok(take(regions().push_mut(region)).expect("the region was made for it"))
    }
}

fn refusal(gpu: Gpu, len: usize, error: Error) -> Error {
    if error.kind() == ErrorKind::LockRefused || gpu.memory().is_err() {
        return error;
    }
    let (size, cause) = (ByteSize(len as u64), error.message());
    let message = format!(
        "could not page-lock {size} ({cause}); the limit is the free physical memory. \
         Free some, load fewer variables, or load into pageable memory"
    );
    Error::new(ErrorKind::LockRefused, message)
}

impl Drop for PinnedAllocation {
    fn drop(&mut self) {
        let mut regions = regions();
        let region = regions.iter_mut().find(|region| region.range().contains(&self.range.start));
        region.expect("a region outlives its allocations").parts.free_range(self.range.clone());
    }
}

/// The bytes of the regions that hold nothing, leaving out the largest of them, and with it.
pub(super) fn unused_bytes() -> (usize, usize) {
    let regions = regions();
    let sizes =
        regions.iter().filter(|region| region.parts.is_empty()).map(|region| region.range().len());
    let all = sizes.clone().sum::<usize>();
    (all - sizes.max().unwrap_or(0), all)
}

/// Unpins the regions that hold nothing, but for the newest that fit in `kept` bytes.
pub(super) fn trim(mut kept: usize) {
    let mut surplus = Vec::new();
    let mut regions = regions();
    for index in (0..regions.len()).rev() {
        if regions[index].parts.is_empty() {
            match kept.checked_sub(regions[index].range().len()) {
                Some(left) => kept = left,
                None => surplus.push(regions.remove(index)),
            }
        }
    }
    // Unpinning may wait for the device, so the lock goes first.
    drop(regions);
}
