//! The kinds of memory that arrays live in, and one owner type for all of them.

mod arena;
mod pages;
mod pool;
mod spare;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{any::Any, fmt, str::FromStr};

use matgpu_core::{ByteSize, Error, ErrorKind, PitchRules, Result};

pub use self::arena::Arena;
use self::pages::Pages;
pub use self::pages::lock_limit;
use self::pool::Allocation;
pub(crate) use self::pool::retire;
pub use self::pool::{release_cached_memory, settle_memory};
use crate::{Event, Gpu};

/// Where an array is and, on the host, how it is locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Memory {
    /// Device memory.
    Gpu,
    /// Page-locked by `cudaHostAlloc`.
    HostAlloc,
    /// Huge pages, page-locked by `cudaHostRegister`.
    Register,
    /// Page-locked by `mlock`. CUDA does not know that it is.
    Mlock,
    /// Ordinary memory.
    Pageable,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gpu => "gpu",
            Self::HostAlloc => "host-alloc",
            Self::Register => "register",
            Self::Mlock => "mlock",
            Self::Pageable => "pageable",
        })
    }
}

/// How to page-lock host memory. Any choice but `Auto` is obeyed or fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pin {
    /// `HostAlloc` for small arrays and `Register` for large ones; `Mlock` if there is no GPU.
    #[default]
    Auto,
    /// `cudaHostAlloc`.
    HostAlloc,
    /// Huge pages and `cudaHostRegister`.
    Register,
    /// `mlock`, which never starts CUDA.
    Mlock,
}

impl FromStr for Pin {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "host-alloc" => Ok(Self::HostAlloc),
            "register" => Ok(Self::Register),
            "mlock" => Ok(Self::Mlock),
            _ => Err(Error::invalid(format!(
                "\"{name}\" is not a way to pin; use auto, host-alloc, register or mlock"
            ))),
        }
    }
}

/// Where to allocate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// Ordinary host memory.
    Pageable,
    /// Host memory locked by `mlock`.
    Mlock,
    /// Host memory that CUDA has locked, for every device.
    Pinned(Gpu, Pin),
    /// A device's memory.
    Device(Gpu),
}

impl Space {
    /// Page-locked memory of the kind that `pin` asks for, through device `ordinal` or the current one.
    pub fn pinned(pin: Pin, ordinal: Option<usize>) -> Result<Self> {
        if pin == Pin::Mlock {
            return Ok(Self::Mlock);
        }
        match Gpu::open_or_current(ordinal) {
            Err(error)
                if pin == Pin::Auto
                    && error.kind() == ErrorKind::NoDevice
                    && ordinal.unwrap_or(0) == 0 =>
            {
                Ok(Self::Mlock)
            }
            gpu => Ok(Self::Pinned(gpu?, pin)),
        }
    }

    /// The device whose kernels can write this memory, if any can.
    #[doc(hidden)]
    pub fn writer(self) -> Option<Gpu> {
        match self {
            Self::Device(gpu) => Some(gpu),
            Self::Pinned(gpu, _) => gpu.properties().addresses_registered_memory.then_some(gpu),
            Self::Pageable | Self::Mlock => None,
        }
    }

    /// The pitches for arrays here.
    pub fn pitch_rules(self) -> PitchRules {
        match self {
            Self::Device(gpu) | Self::Pinned(gpu, _) => gpu.properties().pitch_rules,
            Self::Pageable | Self::Mlock => PitchRules::default(),
        }
    }

    fn alignment(self) -> usize {
        match self {
            Self::Device(gpu) => gpu.properties().texture_alignment,
            _ => 64,
        }
    }
}

/// One allocation, which many small arrays may share. Its bytes are reached only by address.
pub(crate) struct Block {
    address: usize,
    len: usize,
    backing: Option<Backing>,
    /// The latest work that matgpu queued on any array in it and did not wait for.
    last_use: Mutex<Option<Event>>,
}

enum Backing {
    Heap { _words: Vec<u128> },
    Pages { pages: Pages, is_new: bool },
    Cuda(Allocation),
    Foreign { gpu: Gpu, owner: Option<Box<dyn Any + Send + Sync>> },
}

impl Block {
    /// Above this, pinning huge pages is several times quicker than `cudaHostAlloc`.
    const LARGEST_HOST_ALLOC: usize = 2 << 20;

    /// `threads` may help to fault large host blocks in.
    pub(crate) fn new(space: Space, len: usize, threads: usize) -> Result<Self> {
        let len = len.max(1);
        let cuda = |gpu, memory| {
            let allocation = Allocation::new(gpu, memory, len, threads)?;
            Ok::<_, Error>((allocation.address(), Backing::Cuda(allocation)))
        };
        let mapped = |pages: Pages, is_new| (pages.address(), Backing::Pages { pages, is_new });
        let (address, backing) = match space {
            Space::Pageable if len < pages::HUGE_PAGE => {
                let words =
                    bytemuck::try_zeroed_vec::<u128>((len + space.alignment()).div_ceil(16));
                let mut words = words.map_err(|()| out_of_memory(len))?;
                (
                    words.as_mut_ptr().expose_provenance().next_multiple_of(space.alignment()),
                    Backing::Heap { _words: words },
                )
            }
            Space::Pageable => match spare::take(len) {
                Some(pages) => mapped(pages, false),
                None => mapped(Pages::new(len)?, true),
            },
            Space::Mlock => mapped(Pages::locked(len, threads)?, true),
            Space::Pinned(gpu, Pin::Auto) if len <= Self::LARGEST_HOST_ALLOC => {
                cuda(gpu, Memory::HostAlloc)?
            }
            Space::Pinned(gpu, Pin::HostAlloc) => cuda(gpu, Memory::HostAlloc)?,
            // Some platforms cannot register memory.
            Space::Pinned(gpu, Pin::Auto) => {
                cuda(gpu, Memory::Register).or_else(|_| cuda(gpu, Memory::HostAlloc))?
            }
            Space::Pinned(gpu, _) => cuda(gpu, Memory::Register)?,
            Space::Device(gpu) => cuda(gpu, Memory::Gpu)?,
        };
        Ok(Self { address, len, backing: Some(backing), last_use: Mutex::default() })
    }

    pub(crate) fn on_device(gpu: Gpu, len: usize) -> Result<Self> {
        Self::new(Space::Device(gpu), len, 1)
    }

    /// Device memory that someone else frees, perhaps when `owner` is dropped.
    pub(crate) fn foreign(
        gpu: Gpu,
        address: usize,
        len: usize,
        owner: Option<Box<dyn Any + Send + Sync>>,
    ) -> Self {
        Self {
            address,
            len,
            backing: Some(Backing::Foreign { gpu, owner }),
            last_use: Mutex::default(),
        }
    }

    pub(crate) fn address(&self) -> usize {
        self.address
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn memory(&self) -> Memory {
        match &self.backing {
            Some(Backing::Cuda(allocation)) => allocation.memory(),
            Some(Backing::Foreign { .. }) => Memory::Gpu,
            Some(Backing::Pages { pages, .. }) if pages.is_locked() => Memory::Mlock,
            _ => Memory::Pageable,
        }
    }

    pub(crate) fn gpu(&self) -> Option<Gpu> {
        match &self.backing {
            Some(Backing::Cuda(allocation)) => Some(allocation.gpu()),
            Some(Backing::Foreign { gpu, .. }) => Some(*gpu),
            _ => None,
        }
    }

    pub(crate) fn last_use(&self) -> MutexGuard<'_, Option<Event>> {
        self.last_use.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Clears a block that no one uses yet.
    fn clear(&mut self) -> Result<()> {
        match &self.backing {
            Some(Backing::Cuda(allocation)) if allocation.memory() == Memory::Gpu => {
                let stream = allocation.gpu().stream()?;
                // SAFETY: the range is this block.
                return unsafe { stream.zero(self.address, self.len) }
                    .and_then(|()| stream.synchronize());
            }
            Some(Backing::Cuda(_) | Backing::Pages { is_new: false, .. }) => {}
            _ => return Ok(()),
        }
        // SAFETY: the range is this block, which is host memory and is borrowed exclusively.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<u8>(self.address).write_bytes(0, self.len)
        };
        Ok(())
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        match self.backing.take() {
            Some(Backing::Pages { pages, .. }) if !pages.is_locked() => spare::keep(pages),
            Some(Backing::Cuda(allocation)) => allocation.retire(),
            Some(Backing::Foreign { gpu, owner: Some(owner) }) => retire(gpu, || drop(owner)),
            _ => {}
        }
    }
}

/// Whether a kept block of `size` bytes may serve for `len`.
fn suits(size: usize, len: usize) -> bool {
    (len..=len + len / 4).contains(&size)
}

fn out_of_memory(len: usize) -> Error {
    Error::new(
        ErrorKind::OutOfMemory,
        format!("could not allocate {} of host memory", ByteSize(len as u64)),
    )
}
