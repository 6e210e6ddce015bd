//! Typed device arrays as the arguments of cudarc's copies, cuBLAS and its other libraries.

use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};
use matgpu_core::Element;

use super::PitchedArray;
use crate::Stream;

/// It is a slice of all its memory, padding included.
impl<T: Element> DeviceSlice<T> for PitchedArray<T> {
    fn len(&self) -> usize {
        self.layout().size_bytes() / size_of::<T>()
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.gpu().cudarc_stream()
    }
}

/// `stream` waits for all that matgpu has queued on the array. Work on several streams of your own
/// is yours to order.
impl<T: Element> DevicePtr<T> for PitchedArray<T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        (self.address_on(stream), SyncOnDrop::Record(None))
    }
}

impl<T: Element> DevicePtrMut<T> for PitchedArray<T> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (CUdeviceptr, SyncOnDrop<'a>) {
        (self.address_on(stream), SyncOnDrop::Record(None))
    }
}

impl<T: Element> PitchedArray<T> {
    /// The address is marked as lent, so downloads and reuse wait for the caller's work.
    fn address_on(&self, stream: &CudaStream) -> CUdeviceptr {
        let waited = if stream.context().cu_ctx() == self.gpu().raw_context().raw {
            // SAFETY: it is a stream of this device's primary context, and is borrowed meanwhile.
            self.wait_on(&unsafe { Stream::from_raw(self.gpu(), stream.cu_stream()) })
        } else {
            self.synchronize()
        };
        // cudarc's traits cannot fail. It reports such errors from its next call instead.
        if waited.is_err() {
            let unknown = cudarc::driver::sys::CUresult::CUDA_ERROR_UNKNOWN;
            stream.context().record_err::<()>(Err(cudarc::driver::DriverError(unknown)));
        }
        self.address()
    }
}
