//! Starting the CUDA driver, checking its results and launching our kernels.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{DriverError, result};
use matgpu_core::{Error, ErrorKind, Result};

use crate::{Gpu, Stream};

const OLDEST_DRIVER: i32 = 12_000;

static STARTED_BY_PROCESS: AtomicU32 = AtomicU32::new(0);

/// Turns the driver's result into ours, naming what was being done.
pub(crate) trait Checked<T> {
    fn checked(self, doing: &str) -> Result<T>;
}

impl<T> Checked<T> for Result<T, DriverError> {
    fn checked(self, doing: &str) -> Result<T> {
        self.map_err(|error| {
            let kind = if error.0 == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
                ErrorKind::OutOfMemory
            } else {
                ErrorKind::Cuda
            };
            let cause = error.error_string().map(CStr::to_string_lossy).unwrap_or_default();
            Error::new(kind, format!("CUDA could not {doing}: {cause} ({:?})", error.0))
        })
    }
}

impl Checked<()> for CUresult {
    fn checked(self, doing: &str) -> Result<()> {
        self.result().checked(doing)
    }
}

/// Whether this process is a fork of the one that started CUDA. Such a child must touch neither
/// the driver nor our locks, which a thread that no longer exists may hold.
pub(crate) fn is_forked() -> bool {
    ![0, std::process::id()].contains(&STARTED_BY_PROCESS.load(Ordering::Relaxed))
}

pub(crate) fn check_not_forked() -> Result<()> {
    if is_forked() { Err(fork_error()) } else { Ok(()) }
}

fn fork_error() -> Error {
    let message = "CUDA was started before this process was forked, and cannot be used in it; \
                   load to pageable host memory here, or start workers with the spawn method";
    Error::new(ErrorKind::Cuda, message)
}

/// Loads and starts the driver. Nothing else in it may be called unless this has succeeded.
pub(crate) fn start() -> Result<()> {
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    let absent = |why: String| Error::new(ErrorKind::NoDevice, why);
    // SAFETY: this only tries to load the driver's library, whose initialisers are benign.
    if STARTED.get().is_none() && !is_forked() && !unsafe { sys::is_culib_present() } {
        return Err(absent("no NVIDIA driver is installed (libcuda was not found)".to_owned()));
    }
    let _ = STARTED_BY_PROCESS.compare_exchange(
        0,
        std::process::id(),
        Ordering::Relaxed,
        Ordering::Relaxed,
    );
    let start = || {
        match result::init() {
            Err(DriverError(CUresult::CUDA_ERROR_NOT_INITIALIZED)) => return Err(fork_error()),
            started => {
                started.checked("start").map_err(|error| absent(error.message().to_owned()))?
            }
        }
        let version = version()?;
        if version < OLDEST_DRIVER {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(absent(format!(
                "the NVIDIA driver supports CUDA {major}.{minor}; install 525 or later, for CUDA 12"
            )));
        }
        Ok(())
    };
    match STARTED.get() {
        Some(Err(error)) => Err(error.clone()),
        _ => check_not_forked().and_then(|()| STARTED.get_or_init(start).clone()),
    }
}

pub(crate) fn version() -> Result<i32> {
    // SAFETY: the driver is loaded, and writes one integer.
    out(|version| unsafe { sys::cuDriverGetVersion(version) }, "give its version")
}

/// The value that a driver call writes through its first argument.
pub(crate) fn out<T: Default>(call: impl FnOnce(&mut T) -> CUresult, doing: &str) -> Result<T> {
    let mut value = T::default();
    call(&mut value).checked(doing).map(|()| value)
}

/// One of our kernels. Each takes a single struct. Modules stay loaded until the process ends.
#[derive(Clone, Copy)]
pub(crate) struct Kernel(sys::CUfunction);

// SAFETY: a function handle is immutable, and the driver is thread-safe.
unsafe impl Send for Kernel {}
// SAFETY: as above.
unsafe impl Sync for Kernel {}

impl Kernel {
    pub(crate) fn load_all<const N: usize>(
        gpu: Gpu,
        ptx: &str,
        names: [&CStr; N],
    ) -> Result<[Self; N]> {
        let _context = gpu.enter()?;
        let ptx = CString::new(ptx).expect("PTX is text");
        // SAFETY: `ptx` is NUL-terminated text.
        let module = unsafe { result::module::load_data(ptx.as_ptr().cast()) }
            .checked("load matgpu's kernels")?;
        let mut kernels = [Self(std::ptr::null_mut()); N];
        for (kernel, name) in kernels.iter_mut().zip(names) {
            // SAFETY: `module` was just loaded.
            kernel.0 = unsafe { result::module::get_function(module, name.to_owned()) }
                .checked("find a kernel")?;
        }
        Ok(kernels)
    }

    /// # Safety
    ///
    /// `arguments` must be the kernel's struct, and the memory that it points to must be valid for
    /// what the kernel does, until `stream` has run it.
    pub(crate) unsafe fn launch(
        self,
        stream: &Stream,
        blocks: usize,
        threads: u32,
        arguments: &impl Pod,
    ) -> Result<()> {
        let blocks = u32::try_from(blocks).expect("callers cut their work into launches that fit");
        if blocks == 0 {
            return Ok(());
        }
        let _context = stream.gpu().enter()?;
        let mut arguments = [std::ptr::from_ref(arguments).cast_mut().cast()];
        // SAFETY: the driver copies the struct before it returns; the caller vouches for the rest.
        unsafe {
            result::launch_kernel(
                self.0,
                (blocks, 1, 1),
                (threads, 1, 1),
                0,
                stream.raw(),
                &mut arguments,
            )
        }
        .checked("launch a kernel")
    }
}
