//! Starting the CUDA driver and checking its results.

pub(crate) mod api;
mod context;
mod kernel;

use std::ffi::CStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use matgpu_core::{Error, ErrorKind, Result};

pub(crate) use self::api::Status;
pub(crate) use self::context::{Context, Entered, device};
pub(crate) use self::kernel::{Aligned, Image, Kernel, image};

const OLDEST_DRIVER: i32 = 12_000;

static STARTED_BY_PROCESS: AtomicU32 = AtomicU32::new(0);

impl Status {
    /// The driver's result as ours, naming what was being done.
    pub(crate) fn checked(self, doing: &str) -> Result<()> {
        if self == Self::SUCCESS {
            return Ok(());
        }
        let [cause, name] = [api::cuGetErrorString, api::cuGetErrorName].map(|describe| {
            let mut text = std::ptr::null();
            // SAFETY: the driver gives a static string, or leaves null for a code that it lacks.
            unsafe {
                (describe(self, &mut text) == Self::SUCCESS)
                    .then(|| CStr::from_ptr(text).to_string_lossy())
            }
        });
        let (cause, name) = (
            cause.unwrap_or("an unknown error".into()),
            name.unwrap_or(format!("code {}", self.0).into()),
        );
        let kind =
            if self == Self::OUT_OF_MEMORY { ErrorKind::OutOfMemory } else { ErrorKind::Cuda };
        Err(Error::new(kind, format!("CUDA could not {doing}: {cause} ({name})")))
    }
}

/// Whether this process is a fork of the one that started CUDA. Such a child must touch neither
/// the driver nor our locks, which a thread that no longer exists may hold.
pub(crate) fn is_forked() -> bool {
    ![0, std::process::id()].contains(&STARTED_BY_PROCESS.load(Relaxed))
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
    if !is_forked() && api::load(false).is_err() {
        let why = "no NVIDIA driver of version 525 or later is installed (libcuda.so.1 was not found, or is too old)";
        return Err(absent(why.to_owned()));
    }
    let _ = STARTED_BY_PROCESS.compare_exchange(0, std::process::id(), Relaxed, Relaxed);
    let start = || {
        // SAFETY: the driver is loaded.
        match unsafe { api::cuInit(0) } {
            Status::NOT_INITIALIZED => return Err(fork_error()),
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

/// Whether anything in this process has loaded the driver. If so it may be called, and says
/// itself whether it has started.
pub(crate) fn is_loaded() -> bool {
    !is_forked() && api::load(true).is_ok()
}

pub(crate) fn version() -> Result<i32> {
    // SAFETY: the driver is loaded, and writes one integer.
    out(|version| unsafe { api::cuDriverGetVersion(version) }, "give its version")
}

/// The value that a driver call writes through its first argument.
pub(crate) fn out<T: Default>(call: impl FnOnce(&mut T) -> Status, doing: &str) -> Result<T> {
    let mut value = T::default();
    call(&mut value).checked(doing).map(|()| value)
}
