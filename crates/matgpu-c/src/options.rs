//! The options of a load or an upload.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use bytemuck::CheckedBitPattern;
use matgpu::{
    Arrangement, Error, Gpu, IndexWidth, Inflate, LoadOptions, Order, Packing, Pin, Result, Scalar,
    Selection, Space,
};

use self::{
    matgpu_destination::*, matgpu_inflate::*, matgpu_layout::*, matgpu_order::*, matgpu_pin::*,
};
use crate::boundary::choice;
use crate::types::matgpu_type;

/// Where a load puts its data.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
pub enum matgpu_destination {
    /// Page-locked host memory. The load fails rather than give pageable memory.
    MATGPU_TO_PINNED,
    /// Device memory.
    MATGPU_TO_DEVICE,
    /// Ordinary host memory, without starting CUDA.
    MATGPU_TO_HOST,
}

/// What lies between the columns of a numeric array, or in row order between its rows.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
pub enum matgpu_layout {
    /// Pitched on a device, and linear on the host.
    MATGPU_LAYOUT_DEFAULT,
    /// Nothing.
    MATGPU_LAYOUT_LINEAR,
    /// Enough to align each, as far as 1.25 times the array's bytes allow.
    MATGPU_LAYOUT_PITCHED,
    /// What `cudaMallocPitch` would leave, whatever it costs.
    MATGPU_LAYOUT_DRIVER_PITCH,
    /// Zeros that round rows and columns up to a multiple of `padding`. 128 gives ViennaCL's matrix.
    MATGPU_LAYOUT_PADDED,
}

/// Which index varies fastest in memory. The shape stays MATLAB's.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
pub enum matgpu_order {
    /// The first, as in MATLAB.
    MATGPU_COLUMN_MAJOR,
    /// The last, as in C.
    MATGPU_ROW_MAJOR,
}

/// How to page-lock host memory.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
#[allow(missing_docs)]
pub enum matgpu_pin {
    /// The quicker of CUDA's two ways, or `mlock` if there is no GPU.
    MATGPU_PIN_AUTO,
    MATGPU_PIN_HOST_ALLOC,
    MATGPU_PIN_REGISTER,
    MATGPU_PIN_MLOCK,
}

/// Where compressed data is inflated.
#[derive(Clone, Copy, CheckedBitPattern)]
#[repr(C)]
#[allow(missing_docs)]
pub enum matgpu_inflate {
    MATGPU_INFLATE_AUTO,
    MATGPU_INFLATE_CPU,
    MATGPU_INFLATE_GPU,
}

/// How to load. Zeros give verified, column-major arrays of MATLAB's class in pinned memory.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct matgpu_options {
    /// The kind of memory, for a load. Uploads and textures always go to the device.
    pub to: MaybeUninit<matgpu_destination>,
    /// Text and sparse matrices keep their form under this and the next three.
    pub layout: MaybeUninit<matgpu_layout>,
    /// The multiple for `MATGPU_LAYOUT_PADDED`, in elements.
    pub padding: usize,
    /// The order of elements.
    pub order: MaybeUninit<matgpu_order>,
    /// If set, a complex array is a plane of real parts and then one of imaginary parts.
    pub split_complex: c_int,
    /// A type to cast numbers to. Floats are rounded once; integers round, saturate and take NaN as 0.
    pub cast: MaybeUninit<matgpu_type>,
    /// `MATGPU_INT32` or `MATGPU_INT64` for sparse indices, instead of the smaller that suffices.
    pub index_type: MaybeUninit<matgpu_type>,
    /// Set it to name device 0 below, instead of the thread's current device.
    pub has_device: c_int,
    /// The number of the device to use, unless this and `has_device` are both 0.
    pub device: c_int,
    /// For `MATGPU_TO_PINNED`.
    pub pin: MaybeUninit<matgpu_pin>,
    /// For compressed files.
    pub inflate: MaybeUninit<matgpu_inflate>,
    /// If set, a compressed v7 variable is inflated only as far as is needed, and is not verified.
    pub skip_checksum: c_int,
    /// The most threads to keep busy, instead of one for each core.
    pub threads: c_int,
    /// The most bytes that the arrays may take, instead of the memory that is available.
    pub memory_limit: usize,
}

pub(crate) fn order(order: MaybeUninit<matgpu_order>) -> Result<Order> {
    Ok(match choice(order, "order")? {
        MATGPU_COLUMN_MAJOR => Order::Column,
        MATGPU_ROW_MAJOR => Order::Row,
    })
}

pub(crate) fn natural(number: c_int, name: &str) -> Result<usize> {
    number.try_into().map_err(|_| Error::invalid(format!("{name} cannot be {number}")))
}

impl matgpu_options {
    pub(crate) fn space(&self) -> Result<Space> {
        let pin = match choice(self.pin, "pin")? {
            MATGPU_PIN_AUTO => Pin::Auto,
            MATGPU_PIN_HOST_ALLOC => Pin::HostAlloc,
            MATGPU_PIN_REGISTER => Pin::Register,
            MATGPU_PIN_MLOCK => Pin::Mlock,
        };
        match choice(self.to, "to")? {
            MATGPU_TO_PINNED => Space::pinned(pin, self.ordinal()?),
            MATGPU_TO_DEVICE => self.gpu().map(Space::Device),
            MATGPU_TO_HOST => Ok(Space::Pageable),
        }
    }

    pub(crate) fn is_to_device(&self) -> Result<bool> {
        Ok(matches!(choice(self.to, "to")?, MATGPU_TO_DEVICE))
    }

    pub(crate) fn gpu(&self) -> Result<Gpu> {
        Gpu::open_or_current(self.ordinal()?)
    }

    fn ordinal(&self) -> Result<Option<usize>> {
        match (self.has_device, self.device) {
            (0, 0) => Ok(None),
            (_, device) => natural(device, "device").map(Some),
        }
    }

    pub(crate) fn cast(&self) -> Result<Option<Scalar>> {
        Ok(choice(self.cast, "cast")?.scalar())
    }

    pub(crate) fn selection(&self, path: &str) -> Result<Selection> {
        Ok(Selection { path: path.to_owned(), cast: self.cast()? })
    }

    fn packing(&self) -> Result<Option<Packing>> {
        match (choice(self.layout, "layout")?, self.padding) {
            (MATGPU_LAYOUT_DEFAULT, 0) => Ok(None),
            (MATGPU_LAYOUT_LINEAR, 0) => Ok(Some(Packing::Linear)),
            (MATGPU_LAYOUT_PITCHED, 0) => Ok(Some(Packing::Pitched)),
            (MATGPU_LAYOUT_DRIVER_PITCH, 0) => Ok(Some(Packing::DriverPitch)),
            (MATGPU_LAYOUT_PADDED, multiple @ 1..) => Ok(Some(Packing::Padded(multiple))),
            _ => Err(Error::invalid("MATGPU_LAYOUT_PADDED and a padding above 0 go together")),
        }
    }

    pub(crate) fn arrangement(&self, default: Packing) -> Result<Arrangement> {
        Ok(Arrangement {
            packing: self.packing()?.unwrap_or(default),
            order: order(self.order)?,
            split_complex: self.split_complex != 0,
        })
    }

    /// All but the selections and the space.
    pub(crate) fn for_load(&self) -> Result<LoadOptions> {
        let index_width = match choice(self.index_type, "index_type")?.scalar() {
            None => IndexWidth::Auto,
            Some(Scalar::I32) => IndexWidth::I32,
            Some(Scalar::I64) => IndexWidth::I64,
            Some(other) => return Err(Error::invalid(format!("sparse indices cannot be {other}"))),
        };
        let inflate = match choice(self.inflate, "inflate")? {
            MATGPU_INFLATE_AUTO => Inflate::Auto,
            MATGPU_INFLATE_CPU => Inflate::Cpu,
            MATGPU_INFLATE_GPU => Inflate::Gpu,
        };
        let mut options = LoadOptions::new()
            .order(order(self.order)?)
            .split_complex(self.split_complex != 0)
            .index_width(index_width)
            .inflate(inflate)
            .checksum(self.skip_checksum == 0);
        if let Some(packing) = self.packing()? {
            options = options.layout(packing);
        }
        if let Some(ordinal) = self.ordinal()? {
            options = options.device(ordinal);
        }
        if self.threads != 0 {
            options = options.threads(natural(self.threads, "threads")?);
        }
        if self.memory_limit != 0 {
            options = options.memory_limit(self.memory_limit);
        }
        Ok(options)
    }
}
