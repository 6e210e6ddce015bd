//! A device's primary context, which the CUDA runtime and PyTorch also use.

use std::marker::PhantomData;
use std::ptr;

use cudarc::driver::sys::{CUcontext, CUdevice, CUdevice_attribute, CUstreamCaptureMode};
use matgpu_core::Result;

use super::{api, check_not_forked, out};

/// It is never released.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    pub raw: CUcontext,
    pub device: CUdevice,
}

// SAFETY: any thread may use a context.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Context {
    pub(crate) fn retain(ordinal: usize) -> Result<Self> {
        let device = device(ordinal)?;
        // SAFETY: the driver gave the device.
        let raw =
            out(|raw| unsafe { api::cuDevicePrimaryCtxRetain(raw, device) }, "open the device")?;
        Ok(Self { raw, device })
    }

    /// Whether anything in this process has opened the device.
    pub(crate) fn is_active(ordinal: usize) -> Result<bool> {
        let device = device(ordinal)?;
        // SAFETY: the driver gave the device.
        let ask = |is_active: &mut i32| unsafe {
            api::cuDevicePrimaryCtxGetState(device, &mut 0, is_active)
        };
        Ok(out(ask, "").is_ok_and(|is_active| is_active != 0))
    }

    pub(crate) fn attribute(self, name: CUdevice_attribute) -> Result<usize> {
        // SAFETY: the device is that of a live context.
        let ask = |value: &mut i32| unsafe { api::cuDeviceGetAttribute(value, name, self.device) };
        Ok(out(ask, "read a property of the device")? as usize)
    }

    /// Makes it current until the guard is dropped.
    ///
    /// While any thread captures a graph, an allocation or a wait would by default end that capture.
    /// Ours have nothing to do with it, so the thread is in relaxed capture mode meanwhile.
    pub(crate) fn enter(self) -> Result<Entered> {
        check_not_forked()?;
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED as u32;
        // SAFETY: the context is alive, and the guard undoes both calls.
        unsafe {
            api::cuCtxPushCurrent_v2(self.raw).checked("enter the device's context")?;
            let _ = api::cuThreadExchangeStreamCaptureMode(&mut mode);
        }
        Ok(Entered { previous_mode: mode, this_thread: PhantomData })
    }
}

pub(crate) fn device(ordinal: usize) -> Result<CUdevice> {
    // SAFETY: the driver has started, and writes one integer.
    out(|device| unsafe { api::cuDeviceGet(device, ordinal as i32) }, "find a device")
}

pub(crate) struct Entered {
    previous_mode: u32,
    this_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: `enter` pushed a context on this thread.
        unsafe {
            let _ = api::cuThreadExchangeStreamCaptureMode(&mut self.previous_mode);
            let _ = api::cuCtxPopCurrent_v2(&mut ptr::null_mut());
        }
    }
}
