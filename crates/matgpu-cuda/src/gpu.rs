//! A device, through the primary context that the CUDA runtime and PyTorch also use.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, ptr};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{CudaContext, result};
use matgpu_core::{Error, ErrorKind, PitchRules, Result};

use crate::driver::{self, Checked, Kernel, out};
use crate::{Lane, Stream, inflate, place};

/// A handle to a CUDA device. No call through it changes the thread's current context.
#[derive(Clone, Copy)]
pub struct Gpu(&'static Shared);

struct Shared {
    context: Arc<CudaContext>,
    properties: Properties,
    stream: Lazy<Stream>,
    place_kernels: Lazy<[Kernel; 2]>,
    inflate_kernels: Lazy<[Kernel; 5]>,
    idle_lanes: Mutex<Vec<Lane>>,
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
        let previous = result::ctx::get_current().checked("read the current context")?;
        let made = CudaContext::new(ordinal)
            .checked("open the device")
            .and_then(|context| Ok((Properties::of(&context)?, context)));
        // SAFETY: this is the context, or the lack of one, that the thread had just now.
        unsafe { result::ctx::set_current(previous.unwrap_or(ptr::null_mut())) }
            .checked("restore the current context")?;
        let (properties, context) = made?;
        if properties.compute_capability.0 < 7 {
            let message = format!(
                "{} is too old: compute capability 7.0 or later is needed",
                properties.name
            );
            return Err(Error::new(ErrorKind::NoDevice, message));
        }
        let gpu = Self(Box::leak(Box::new(Shared {
            context,
            properties,
            stream: Lazy::new(),
            place_kernels: Lazy::new(),
            inflate_kernels: Lazy::new(),
            idle_lanes: Mutex::default(),
        })));
        opened.push(gpu);
        Ok(gpu)
    }

    /// The device of this thread's current context, or else device 0.
    pub fn current() -> Result<Self> {
        driver::start()?;
        // SAFETY: the driver has started, and writes one integer.
        let device =
            out(|device| unsafe { sys::cuCtxGetDevice(device) }, "name the current device");
        Self::open(device.unwrap_or(0) as usize)
    }

    /// Device `ordinal`, or without one the [`current`](Self::current) device.
    pub fn open_or_current(ordinal: Option<usize>) -> Result<Self> {
        ordinal.map_or_else(Self::current, Self::open)
    }

    /// The device whose memory holds `address`.
    pub fn holding(address: u64) -> Result<Self> {
        use sys::CUpointer_attribute::{
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        };
        driver::start()?;
        let ask = |name| {
            out(
                // SAFETY: both attributes are 32-bit integers, and the address is only looked up.
                |value: &mut u32| unsafe {
                    sys::cuPointerGetAttribute(ptr::from_mut(value).cast(), name, address)
                },
                "",
            )
        };
        match (ask(CU_POINTER_ATTRIBUTE_MEMORY_TYPE), ask(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)) {
            (Ok(kind), Ok(ordinal)) if kind == sys::CUmemorytype::CU_MEMORYTYPE_DEVICE as u32 => {
                Self::open(ordinal as usize)
            }
            _ => Err(Error::invalid(format!("{address:#x} is not an address in device memory"))),
        }
    }

    /// The number of devices.
    pub fn count() -> Result<usize> {
        driver::start()?;
        Ok(result::device::get_count().checked("count the devices")? as usize)
    }

    /// The newest CUDA version that the driver supports, as major and minor.
    pub fn driver_version() -> Result<(usize, usize)> {
        driver::start()?;
        driver::version().map(|version| (version as usize / 1000, version as usize % 1000 / 10))
    }

    /// The device's number.
    pub fn ordinal(self) -> usize {
        self.0.context.ordinal()
    }

    /// Its name and limits.
    pub fn properties(self) -> &'static Properties {
        &self.0.properties
    }

    /// The same context for cudarc, to load modules and make streams with.
    pub fn context(self) -> &'static Arc<CudaContext> {
        &self.0.context
    }

    /// The free and the total device memory, in bytes.
    pub fn memory(self) -> Result<(usize, usize)> {
        let _context = self.enter()?;
        result::mem_get_info().checked("measure the free memory")
    }

    /// Blocks until all work queued on the device, by anyone in this process, is done.
    pub fn synchronize(self) -> Result<()> {
        self.enter()?.synchronize()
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

    pub(crate) fn with_idle_lanes<T>(self, act: impl FnOnce(&mut Vec<Lane>) -> T) -> T {
        act(&mut self.0.idle_lanes.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn opened() -> Vec<Self> {
        OPENED.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Synchronises the devices with these ordinals on which anyone in this process may have work
    /// queued. It opens none, which would fail for one that is full or too old for matgpu.
    pub(crate) fn synchronize_active(is_wanted: impl Fn(usize) -> bool) -> Result<()> {
        for ordinal in (0..Self::count()?).filter(|&ordinal| is_wanted(ordinal)) {
            let device = result::device::get(ordinal as i32).checked("find a device")?;
            let (mut flags, mut active) = (0, 0);
            // SAFETY: the driver gave the device, and its context is retained while it is current.
            unsafe {
                let asked = sys::cuDevicePrimaryCtxGetState(device, &mut flags, &mut active);
                if asked.result().is_err() || active == 0 {
                    continue;
                }
                let context = result::primary_ctx::retain(device).checked("open the device")?;
                let finished = Entered::new(context).and_then(|entered| entered.synchronize());
                let _ = result::primary_ctx::release(device);
                finished?;
            }
        }
        Ok(())
    }

    pub(crate) fn attribute(self, name: Attribute) -> Result<usize> {
        attribute(&self.0.context, name)
    }

    /// Makes the context current until the guard is dropped.
    pub(crate) fn enter(self) -> Result<Entered> {
        driver::check_not_forked()?;
        // SAFETY: the context is never released.
        unsafe { Entered::new(self.0.context.cu_ctx()) }
    }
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

/// Belongs to the thread that made it.
pub(crate) struct Entered(PhantomData<*const ()>);

impl Entered {
    /// # Safety
    ///
    /// `context` must outlive the result.
    unsafe fn new(context: sys::CUcontext) -> Result<Self> {
        // SAFETY: the caller vouches for the context.
        unsafe { sys::cuCtxPushCurrent_v2(context) }.checked("enter the device's context")?;
        Ok(Self(PhantomData))
    }

    fn synchronize(&self) -> Result<()> {
        result::ctx::synchronize().checked("finish the queued work")
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: `new` pushed a context on this thread.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut ptr::null_mut()) };
    }
}

fn attribute(context: &CudaContext, name: Attribute) -> Result<usize> {
    // SAFETY: the device is that of a live context.
    let value = unsafe { result::device::get_attribute(context.cu_device(), name) };
    Ok(value.checked("read a property of the device")? as usize)
}

impl Properties {
    /// `context` must be current.
    fn of(context: &CudaContext) -> Result<Self> {
        let get = |name| attribute(context, name);
        // No attribute gives the driver's pitch, but it is what one byte is rounded up to.
        let (mut address, mut driver) = (0, 0);
        // SAFETY: the allocation is freed at once.
        unsafe {
            sys::cuMemAllocPitch_v2(&mut address, &mut driver, 1, 2, 16)
                .checked("allocate pitched memory")?;
            result::free_sync(address).checked("free memory")?;
        }
        Ok(Self {
            name: result::device::get_name(context.cu_device()).checked("name the device")?,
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
