//! A device, through the primary context that the CUDA runtime and PyTorch also use.

use std::ffi::CStr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, ptr};

use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUmemorytype, CUpointer_attribute};
use cudarc::driver::{CudaContext, CudaStream};
use matgpu_core::{Error, ErrorKind, PitchRules, Result};

use crate::driver::{self, Context, Entered, Kernel, api, out};
use crate::memory::{DevicePool, Fence};
use crate::{StagingBuffers, Stream, deflate, inflate, place};

/// A handle to a CUDA device. No call through it changes the thread's current context.
#[derive(Clone, Copy)]
pub struct Gpu(&'static Shared);

struct Shared {
    ordinal: usize,
    context: Context,
    for_cudarc: OnceLock<Arc<CudaContext>>,
    cudarc_stream: OnceLock<Arc<CudaStream>>,
    pool: DevicePool,
    fence: Fence,
    properties: Properties,
    stream: Lazy<Stream>,
    place_kernels: Lazy<[Kernel; 2]>,
    inflate_kernels: Lazy<[Kernel; 5]>,
    deflate_kernels: Lazy<[Kernel; 2]>,
    idle_staging: Mutex<Vec<StagingBuffers>>,
}

/// Made on first use. A failure is not kept, as the device may only have been full.
struct Lazy<T> {
    value: OnceLock<T>,
    making: Mutex<()>,
}

impl<T> Lazy<T> {
    fn new() -> Self {
        Self { value: OnceLock::new(), making: Mutex::new(()) }
    }

    fn get(&self, make: impl FnOnce() -> Result<T>) -> Result<&T> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        driver::check_not_forked()?;
        let _making = self.making.lock().unwrap_or_else(PoisonError::into_inner);
        match self.value.get() {
            Some(value) => Ok(value),
            None => make().map(|value| self.value.get_or_init(|| value)),
        }
    }
}

/// What matgpu needs to know about a device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Properties {
    /// Such as `NVIDIA H100 80GB HBM3`.
    pub name: String,
    /// The major and minor compute capability.
    pub compute_capability: (usize, usize),
    /// The number of multiprocessors.
    pub multiprocessors: usize,
    /// Every device array starts on a multiple of this.
    pub texture_alignment: usize,
    /// The pitches that it prefers.
    pub pitch_rules: PitchRules,
    /// The address on the PCI bus, such as `0000:3b:00.0`.
    pub pci_address: String,
    pub(crate) largest_pitch: usize,
    pub(crate) addresses_registered_memory: bool,
    pub(crate) uses_host_page_tables: bool,
}

static OPENED: Mutex<Vec<Gpu>> = Mutex::new(Vec::new());

impl Gpu {
    /// Device number `ordinal`. The first call starts CUDA, which takes some 300 ms.
    pub fn open(ordinal: usize) -> Result<Self> {
        let gpu = Self::open_any(ordinal)?;
        if gpu.properties().compute_capability.0 < 7 {
            let message = format!("{gpu:?} is too old: compute capability 7.0 or later is needed");
            return Err(Error::new(ErrorKind::NoDevice, message));
        }
        Ok(gpu)
    }

    /// As [`open`](Self::open), although it cannot run our kernels.
    fn open_any(ordinal: usize) -> Result<Self> {
        let count = Self::count()?;
        let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&gpu) = opened.iter().find(|gpu| gpu.ordinal() == ordinal) {
            return Ok(gpu);
        }
        if ordinal >= count {
            return Err(Error::new(
                ErrorKind::NoDevice,
                format!("there is no CUDA device {ordinal}: the driver sees {count}"),
            ));
        }
        let context = Context::retain(ordinal)?;
        let _context = context.enter()?;
        let gpu = Self(Box::leak(Box::new(Shared {
            ordinal,
            context,
            for_cudarc: OnceLock::new(),
            cudarc_stream: OnceLock::new(),
            properties: Properties::of(context)?,
            pool: DevicePool::new(context, ordinal)?,
            fence: Fence::new()?,
            stream: Lazy::new(),
            place_kernels: Lazy::new(),
            inflate_kernels: Lazy::new(),
            deflate_kernels: Lazy::new(),
            idle_staging: Mutex::default(),
        })));
        opened.push(gpu);
        Ok(gpu)
    }

    /// The device of this thread's current context, or else device 0.
    pub fn current() -> Result<Self> {
        driver::start()?;
        // SAFETY: the driver has started, and writes one integer.
        let device =
            out(|device| unsafe { api::cuCtxGetDevice(device) }, "name the current device");
        Self::open(device.unwrap_or(0) as usize)
    }

    /// Device `ordinal`, or without one the [`current`](Self::current) device.
    pub fn open_or_current(ordinal: Option<usize>) -> Result<Self> {
        ordinal.map_or_else(Self::current, Self::open)
    }

    /// The device whose memory holds `address`.
    pub fn holding(address: u64) -> Result<Self> {
        driver::start()?;
        match locate(address) {
            Some((kind, ordinal)) if kind == CUmemorytype::CU_MEMORYTYPE_DEVICE as u32 => {
                Self::open(ordinal)
            }
            _ => Err(Error::invalid(format!("{address:#x} is not an address in device memory"))),
        }
    }

    /// The device through which the host memory at `address` was pinned, if it was. It does not
    /// start CUDA.
    pub fn pinning(address: *const u8) -> Option<Self> {
        let (_, ordinal) = driver::is_loaded().then(|| locate(address.addr() as u64))??;
        Self::open_any(ordinal).ok()
    }

    /// The number of devices.
    pub fn count() -> Result<usize> {
        driver::start()?;
        // SAFETY: the driver has started, and writes one integer.
        Ok(out(|count| unsafe { api::cuDeviceGetCount(count) }, "count the devices")? as usize)
    }

    /// The newest CUDA version that the driver supports, as major and minor.
    pub fn driver_version() -> Result<(usize, usize)> {
        driver::start()?;
        driver::version().map(|version| (version as usize / 1000, version as usize % 1000 / 10))
    }

    /// The device's number.
    pub fn ordinal(self) -> usize {
        self.0.ordinal
    }

    /// Its name and limits.
    pub fn properties(self) -> &'static Properties {
        &self.0.properties
    }

    /// The same context for cudarc, to load modules and make streams with.
    ///
    /// # Panics
    ///
    /// If cudarc cannot load the driver, as when a toolkit's stub of it is on the library path.
    pub fn context(self) -> &'static Arc<CudaContext> {
        self.0.for_cudarc.get_or_init(|| {
            // cudarc replaces the current context, which is then the one that this pops.
            let _context = self.enter();
            CudaContext::new(self.ordinal()).expect("cudarc opens a device that is open already")
        })
    }

    pub(crate) fn cudarc_stream(self) -> &'static Arc<CudaStream> {
        self.0.cudarc_stream.get_or_init(|| self.context().default_stream())
    }

    /// The free and the total device memory, in bytes.
    pub fn memory(self) -> Result<(usize, usize)> {
        let _context = self.enter()?;
        // SAFETY: the driver writes two sizes.
        out(|(free, total)| unsafe { api::cuMemGetInfo_v2(free, total) }, "measure the free memory")
    }

    /// The device memory that is free, or that is kept for reuse and so is there for anyone in this process.
    pub fn available_memory(self) -> Result<usize> {
        let _context = self.enter()?;
        Ok(self.memory()?.0 + self.pool().unused_bytes())
    }

    /// Blocks until all work queued on the device, by anyone in this process, is done. Unlike
    /// `cudaDeviceSynchronize`, it does not end the capture of a graph.
    pub fn synchronize(self) -> Result<()> {
        let _context = self.enter()?;
        self.0.fence.wait()
    }

    /// Whether the device had nothing to do when it was last synchronised.
    pub fn was_idle(self) -> bool {
        self.0.fence.was_idle()
    }

    /// The stream that matgpu uses when the caller names none.
    pub fn stream(self) -> Result<&'static Stream> {
        driver::check_not_forked()?;
        self.0.stream.get(|| Stream::new(self))
    }

    /// Loads matgpu's kernels now instead of on first use. The driver compiles them once for
    /// each machine and keeps the result on disk.
    pub fn load_kernels(self) -> Result<()> {
        self.place_kernels().and(self.inflate_kernels()).map(drop)
    }

    pub(crate) fn place_kernels(self) -> Result<[Kernel; 2]> {
        self.0.place_kernels.get(|| place::load_kernels(self)).copied()
    }

    pub(crate) fn inflate_kernels(self) -> Result<[Kernel; 5]> {
        self.0.inflate_kernels.get(|| inflate::load_kernels(self)).copied()
    }

    pub(crate) fn deflate_kernels(self) -> Result<[Kernel; 2]> {
        self.0.deflate_kernels.get(|| deflate::load_kernels(self)).copied()
    }

    pub(crate) fn with_idle_staging<T>(self, act: impl FnOnce(&mut Vec<StagingBuffers>) -> T) -> T {
        act(&mut self.0.idle_staging.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn opened() -> Vec<Self> {
        OPENED.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The devices on which anyone in this process may have work queued.
    pub(crate) fn active() -> Result<Vec<Self>> {
        let open =
            |ordinal| Context::is_active(ordinal)?.then(|| Self::open_any(ordinal)).transpose();
        (0..Self::count()?).filter_map(|ordinal| open(ordinal).transpose()).collect()
    }

    pub(crate) fn pool(self) -> &'static DevicePool {
        &self.0.pool
    }

    pub(crate) fn raw_context(self) -> Context {
        self.0.context
    }

    pub(crate) fn attribute(self, name: Attribute) -> Result<usize> {
        self.0.context.attribute(name)
    }

    /// In texels of this format.
    pub(crate) fn longest_linear_texture(
        self,
        format: cudarc::driver::sys::CUarray_format,
        channels: u32,
    ) -> Result<usize> {
        let device = self.0.context.device;
        // SAFETY: the device is that of a live context.
        let ask = |width: &mut usize| unsafe {
            api::cuDeviceGetTexture1DLinearMaxWidth(width, format, channels, device)
        };
        out(ask, "read a property of the device")
    }

    /// Makes the context current until the guard is dropped.
    pub(crate) fn enter(self) -> Result<Entered> {
        self.0.context.enter()
    }
}

/// The `CUmemorytype` and the device of an address that the driver knows.
fn locate(address: u64) -> Option<(u32, usize)> {
    // SAFETY: both attributes are 32-bit integers, and the address is only looked up.
    let ask =
        |name| out(|value| unsafe { api::cuPointerGetAttribute(value, name, address) }, "").ok();
    let kind = ask(CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE)?;
    Some((kind, ask(CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)? as usize))
}

impl PartialEq for Gpu {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl Eq for Gpu {}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} ({})", self.ordinal(), self.properties().name)
    }
}

impl Properties {
    /// `context` must be current.
    fn of(context: Context) -> Result<Self> {
        let get = |name| context.attribute(name);
        // No attribute gives the driver's pitch, but it is what one byte is rounded up to.
        let (mut address, mut driver, mut name) = (0, 0, [0_u8; 256]);
        // SAFETY: the allocation is freed at once, and the name has room.
        unsafe {
            api::cuMemAllocPitch_v2(&mut address, &mut driver, 1, 2, 16)
                .checked("allocate pitched memory")?;
            api::cuMemFree_v2(address).checked("free memory")?;
            api::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, context.device)
                .checked("name the device")?;
        }
        Ok(Self {
            name: CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            compute_capability: (
                get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            ),
            multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            texture_alignment: get(Attribute::CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)?,
            pitch_rules: PitchRules {
                driver,
                texture: get(Attribute::CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT)?,
            },
            pci_address: format!(
                "{:04x}:{:02x}:{:02x}.0",
                get(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?
            ),
            largest_pitch: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_PITCH)?,
            addresses_registered_memory: get(
                Attribute::CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
            )? != 0,
            uses_host_page_tables: get(
                Attribute::CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
            )? != 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_tried_again_and_a_success_is_kept() {
        let lazy = Lazy::new();
        assert!(lazy.get(|| Err(Error::invalid("full"))).is_err());
        assert_eq!([1, 2].map(|value| *lazy.get(|| Ok(value)).unwrap()), [1, 1]);
    }
}
