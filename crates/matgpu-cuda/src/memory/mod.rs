//! The kinds of memory that arrays live in.
//!
//! A `block` owns memory of any kind, and an `arena` cuts arrays from blocks. Blocks come from a
//! `device` pool or from `pinned` regions, and go back through `reclaim`, behind a `fence`.

mod arena;
mod block;
mod device;
mod fence;
mod fork;
mod pinned;
mod reclaim;

use std::{fmt, str::FromStr};

use matgpu_core::{Error, ErrorKind, PitchRules, Result};

pub use self::arena::Arena;
pub(crate) use self::block::Block;
pub use self::device::on_out_of_device_memory;
pub(crate) use self::device::{DevicePool, with_room};
pub(crate) use self::fence::Fence;
pub(crate) use self::reclaim::{Retired, retire};
pub use self::reclaim::{release_cached_memory, settle_memory};
use crate::Gpu;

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
    pub fn writer(self) -> Option<Gpu> {
        match self {
            Self::Device(gpu) => Some(gpu),
            Self::Pinned(gpu, _) => gpu.properties().addresses_registered_memory.then_some(gpu),
            Self::Pageable | Self::Mlock => None,
        }
    }

    /// Host memory for data on its way here. The GPU can inflate into pinned memory.
    pub fn for_staging(self) -> Self {
        match self {
            Self::Device(gpu) | Self::Pinned(gpu, _) => Self::Pinned(gpu, Pin::Auto),
            Self::Pageable | Self::Mlock => Self::Pageable,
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
            _ => matgpu_core::pages::ALIGNMENT,
        }
    }
}
