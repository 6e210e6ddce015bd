//! Device memory, from a pool of the driver's.
//!
//! Freeing into a pool waits for nothing and blocks no one, and the driver takes what a pool does
//! not use back for any other allocation in the process, such as PyTorch's.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use cudarc::driver::sys::{
    self, CUdevice_attribute, CUmemLocation, CUmemLocationType, CUmemPool_attribute as Attribute,
};
use matgpu_core::{ByteSize, Error, ErrorKind, Result};

use super::release_cached_memory;
use crate::Gpu;
use crate::driver::{self, Context, Status, api, out};
use crate::stream::create_stream;

static ON_OUT_OF_MEMORY: OnceLock<fn(Gpu)> = OnceLock::new();

/// Has `release` called when an allocation finds a device full, before it is tried again. It should
/// free what another allocator in the process keeps unused. Only the first one that is given counts.
pub fn on_out_of_device_memory(release: fn(Gpu)) {
    ON_OUT_OF_MEMORY.get_or_init(|| release);
}

/// Runs `allocate` in the device's context, and again after each way of making room.
pub(crate) fn with_room<T>(gpu: Gpu, len: usize, allocate: impl Fn() -> Result<T>) -> Result<T> {
    let _context = gpu.enter()?;
    let if_full =
        |error: Error| if error.kind() == ErrorKind::OutOfMemory { Ok(()) } else { Err(error) };
    allocate()
        .or_else(|error| {
            if_full(error).and_then(|()| release_cached_memory()).and_then(|()| allocate())
        })
        .or_else(|error| {
            if_full(error)?;
            ON_OUT_OF_MEMORY.get().inspect(|release| release(gpu));
            allocate()
        })
        .or_else(|error| {
            if_full(error)?;
            let (free, total) = gpu.memory()?;
            let [len, free, total] = [len, free, total].map(|bytes| ByteSize(bytes as u64));
            let message =
                format!("could not allocate {len} on {gpu:?}, which has {free} free of {total}");
            Err(Error::new(ErrorKind::OutOfMemory, message))
        })
}

/// Its methods need the device's context to be current.
pub(crate) struct DevicePool {
    /// Null on a device without pools, such as some virtual ones.
    raw: sys::CUmemoryPool,
    /// It runs nothing else, so waiting for it takes no time.
    stream: sys::CUstream,
    /// Small blocks that were dropped, each with its size. Even a pool takes a third of a small load.
    spare: Mutex<Vec<(u64, usize)>>,
}

const MOST_SPARE_BLOCKS: usize = 8;
const LARGEST_SPARE_BLOCK: usize = 256 << 10;

// SAFETY: any thread may use a pool and a stream.
unsafe impl Send for DevicePool {}
// SAFETY: as above.
unsafe impl Sync for DevicePool {}

impl DevicePool {
    pub(crate) fn new(context: Context, ordinal: usize) -> Result<Self> {
        let mut pool =
            Self { raw: std::ptr::null_mut(), stream: create_stream()?, spare: Mutex::default() };
        if context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return Ok(pool);
        }
        let location = |ordinal: usize| CUmemLocation {
            type_: CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: ordinal as i32,
        };
        // SAFETY: zero is valid for the fields that are not set, and each call gets its own types.
        unsafe {
            let properties = sys::CUmemPoolProps {
                allocType: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
                location: location(ordinal),
                ..std::mem::zeroed()
            };
            api::cuMemPoolCreate(&mut pool.raw, &properties).checked("create a memory pool")?;
            // By default, anyone's wait for the device would empty it.
            api::cuMemPoolSetAttribute(
                pool.raw,
                Attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                &u64::MAX,
            )
            .checked("set up a memory pool")?;
            // Enabling peer access, as PyTorch does before it copies between devices, leaves pools out.
            for peer in (0..Gpu::count()?).filter(|&peer| peer != ordinal) {
                let device = driver::device(peer)?;
                if out(|can| api::cuDeviceCanAccessPeer(can, device, context.device), "")
                    .is_ok_and(|can| can != 0)
                {
                    let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
                    let _ = api::cuMemPoolSetAccess(
                        pool.raw,
                        &sys::CUmemAccessDesc { location: location(peer), flags },
                        1,
                    );
                }
            }
            // The first allocation of a process takes milliseconds, which belong to starting.
            if let Ok(address) = pool.allocate(1) {
                pool.free(address);
            }
        }
        Ok(pool)
    }

    fn spare(&self) -> MutexGuard<'_, Vec<(u64, usize)>> {
        self.spare.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_spare(&self, len: usize) -> Option<u64> {
        Some(self.spare().extract_if(.., |spare| spare.1 == len).next()?.0)
    }

    fn allocate(&self, len: usize) -> Result<u64> {
        // SAFETY: the pool and its stream are alive. Once that is idle, any stream may use the memory.
        let allocate = |address: &mut u64| unsafe {
            if self.raw.is_null() {
                return api::cuMemAlloc_v2(address, len);
            }
            match api::cuMemAllocFromPoolAsync(address, len, self.raw, self.stream) {
                Status::SUCCESS => api::cuStreamSynchronize(self.stream),
                failure => failure,
            }
        };
        out(allocate, "allocate device memory")
    }

    /// # Safety
    ///
    /// `allocate` must have given the address, and no work may still be using the memory.
    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            if self.raw.is_null() {
                let _ = api::cuMemFree_v2(address);
                return;
            }
            let _ = api::cuMemFreeAsync(address, self.stream);
            // The driver takes back only memory whose freeing someone has waited for.
            let _ = api::cuStreamSynchronize(self.stream);
        }
    }

    pub(crate) fn unused_bytes(&self) -> usize {
        self.bytes(Attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
            .saturating_sub(self.used_bytes())
    }

    /// Gives all but `kept` of the unused bytes back to the device, for other processes too.
    pub(super) fn trim(&self, kept: usize) {
        if kept == 0 {
            // SAFETY: a block is spare only once no work can be using it.
            self.spare().drain(..).for_each(|(address, _)| unsafe { self.free(address) });
        }
        if self.unused_bytes() > kept {
            // SAFETY: the pool is alive, as it has bytes.
            let _ = unsafe { api::cuMemPoolTrimTo(self.raw, self.used_bytes() + kept) };
        }
    }

    fn used_bytes(&self) -> usize {
        self.bytes(Attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
    }

    fn bytes(&self, name: Attribute) -> usize {
        // SAFETY: the pool is alive, and the attribute is a 64-bit integer.
        let ask =
            || out(|bytes| unsafe { api::cuMemPoolGetAttribute(self.raw, name, bytes) }, "").ok();
        (!self.raw.is_null()).then(ask).flatten().unwrap_or(0) as usize
    }
}

/// Dropping it lets the next allocation have the memory at once.
pub(super) struct DeviceAllocation {
    pub gpu: Gpu,
    pub address: usize,
    len: usize,
}

impl DeviceAllocation {
    pub(super) fn new(gpu: Gpu, len: usize) -> Result<Self> {
        // Whole steps of the alignment keep the next allocation aligned.
        let padded = len.next_multiple_of(gpu.properties().texture_alignment);
        let allocate =
            || gpu.pool().take_spare(padded).map_or_else(|| gpu.pool().allocate(padded), Ok);
        Ok(Self { gpu, address: with_room(gpu, len, allocate)? as usize, len: padded })
    }
}

impl Drop for DeviceAllocation {
    fn drop(&mut self) {
        let Ok(_context) = self.gpu.enter() else { return };
        let (pool, mut surplus) = (self.gpu.pool(), Some((self.address as u64, self.len)));
        if self.len <= LARGEST_SPARE_BLOCK {
            let mut spare = pool.spare();
            spare.extend(surplus);
            surplus = (spare.len() > MOST_SPARE_BLOCKS).then(|| spare.remove(0));
        }
        if let Some((address, _)) = surplus {
            // SAFETY: a `Block` drops its allocation only when no work can be using it.
            unsafe { pool.free(address) }
        }
    }
}
