//! Waits for all the work that is queued on a device, without disturbing whoever else uses it.
//!
//! The calls that are meant for this do disturb: `cuCtxSynchronize` and `cuCtxRecordEvent` end any
//! capture of a graph, and `cuMemFree` blocks every thread's launches while it waits. Unloading a
//! module waits for every stream too, and does neither. Loading one blocks launches as `cuMemFree`
//! does, so empty modules are loaded ahead, many at a time, and if possible while the device is idle.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use cudarc::driver::sys::CUmodule;
use matgpu_core::Result;

use crate::driver::{Status, api, out};
use crate::stream::create_stream;

/// Loading one takes some 10 microseconds.
const STOCK: usize = 512;
/// A call that returns within this time had nothing to wait for.
const AT_ONCE: Duration = Duration::from_micros(200);

/// Its methods need the device's context to be current.
pub(crate) struct Fence {
    /// `None` for a driver that unloads a module without waiting.
    modules: Option<Mutex<Vec<EmptyModule>>>,
    was_idle: AtomicBool,
}

impl Fence {
    pub(crate) fn new() -> Result<Self> {
        let load_stock = || (0..STOCK).map(|_| EmptyModule::load()).collect::<Result<_>>();
        let modules = unloading_waits()?.then(load_stock).transpose()?.map(Mutex::new);
        Ok(Self { modules, was_idle: AtomicBool::new(true) })
    }

    pub(crate) fn wait(&self) -> Result<()> {
        let began = Instant::now();
        match self.stock().map(|mut stock| stock.pop()) {
            Some(Some(module)) => module.unload()?,
            // Loading waits for the device, which is then idle enough to load more.
            Some(None) => {
                EmptyModule::load()?.unload()?;
                self.restock();
            }
            // SAFETY: the memory is freed at once.
            None => unsafe {
                let address =
                    out(|address| api::cuMemAlloc_v2(address, 1), "allocate device memory")?;
                api::cuMemFree_v2(address).checked("finish the queued work")?;
            },
        }
        self.was_idle.store(began.elapsed() < AT_ONCE, Relaxed);
        if self.was_idle() && self.stock().is_some_and(|stock| stock.len() < STOCK / 2) {
            self.restock();
        }
        Ok(())
    }

    pub(crate) fn was_idle(&self) -> bool {
        self.was_idle.load(Relaxed)
    }

    /// Each load waits for the device, so it stops once the device is busy for long.
    fn restock(&self) {
        let began = Instant::now();
        while began.elapsed() < 100 * AT_ONCE
            && self.stock().is_some_and(|stock| stock.len() < STOCK)
            && let Ok(module) = EmptyModule::load()
            && let Some(mut stock) = self.stock()
        {
            stock.push(module);
        }
    }

    fn stock(&self) -> Option<MutexGuard<'_, Vec<EmptyModule>>> {
        Some(self.modules.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

struct EmptyModule(CUmodule);

// SAFETY: any thread may unload a module.
unsafe impl Send for EmptyModule {}

impl EmptyModule {
    fn load() -> Result<Self> {
        let ptx = c".version 7.0\n.target sm_70\n.address_size 64\n";
        // SAFETY: the text is NUL-terminated.
        out(|module| unsafe { api::cuModuleLoadData(module, ptx.as_ptr().cast()) }, "load a module")
            .map(Self)
    }

    fn unload(self) -> Result<()> {
        // SAFETY: it was loaded, and has nothing that anyone could be using.
        unsafe { api::cuModuleUnload(self.0) }.checked("finish the queued work")
    }
}

/// No document promises the wait, and wrong values would follow without it, so each process checks.
fn unloading_waits() -> Result<bool> {
    extern "C" fn pause(_: *mut c_void) {
        thread::sleep(Duration::from_millis(1));
    }
    let Ok(module) = EmptyModule::load() else { return Ok(false) };
    let stream = create_stream()?;
    // SAFETY: the stream is ours until it is destroyed here, and `pause` makes no CUDA call.
    unsafe {
        api::cuLaunchHostFunc(stream, pause, ptr::null_mut()).checked("queue a function")?;
        module.unload()?;
        let has_waited = api::cuStreamQuery(stream) == Status::SUCCESS;
        api::cuStreamDestroy_v2(stream).checked("destroy a stream").map(|()| has_waited)
    }
}
