//! Asynchronous copies from a host array to the device.

use matgpu_core::{Arrangement, Packing, Result, Scalar, StridedCopy};

use super::{DeviceArray, HostArray, transfer};
use crate::{Event, Memory, Stream};

/// The layout and type that an upload gives.
#[derive(Clone, Copy, Debug)]
pub struct UploadOptions {
    /// Pitched and column-major by default.
    pub arrangement: Arrangement,
    /// The type to cast to on the GPU, if any.
    pub cast: Option<Scalar>,
}

impl Default for UploadOptions {
    fn default() -> Self {
        Packing::Pitched.into()
    }
}

impl<T: Into<Arrangement>> From<T> for UploadOptions {
    fn from(arrangement: T) -> Self {
        Self { arrangement: arrangement.into(), cast: None }
    }
}

/// A copy in flight. It owns both arrays, so neither can be changed or freed under it:
///
/// ```compile_fail,E0382
/// # use matgpu_cuda::{HostArray, Stream, UploadOptions};
/// # fn misuse(mut host: HostArray, stream: &Stream) {
/// let upload = host.upload(UploadOptions::default(), stream);
/// host.as_bytes_mut().fill(0);
/// # }
/// ```
#[derive(Debug)]
#[must_use = "dropping an upload throws its result away"]
pub struct Upload {
    host: HostArray,
    device: DeviceArray,
    done: Event,
}

impl HostArray {
    /// Queues a copy to a new device array. From CUDA's pinned memory it returns at once; from
    /// other memory, once the driver has read it.
    pub fn upload(self, options: impl Into<UploadOptions>, stream: &Stream) -> Result<Upload> {
        let UploadOptions { arrangement, cast } = options.into();
        let mut device =
            DeviceArray::new(stream.gpu(), self.element().cast(cast)?, self.shape(), arrangement)?;
        device.0.inflater = self.inflater();
        self.upload_into(device, stream)
    }

    /// As [`upload`](Self::upload), into an array of the same shape. If its type differs, it is cast.
    pub fn upload_into(self, mut device: DeviceArray, stream: &Stream) -> Result<Upload> {
        // SAFETY: the `Upload` owns `self` until the copy is done. If it is dropped first, or this
        // fails, pinned memory counts as lent, so is not reused before that; the driver has read any other kind.
        unsafe { device.copy_from_host(&self, stream) }?;
        Ok(Upload { host: self, device, done: stream.mark()? })
    }
}

impl DeviceArray {
    /// Queues a copy from a host array that stays the caller's.
    ///
    /// # Safety
    ///
    /// `host` must not be written until `stream` has run the copy. Dropping it is safe.
    pub unsafe fn copy_from_host(&mut self, host: &HostArray, stream: &Stream) -> Result<()> {
        let Some(copy) = StridedCopy::between(host.layout(), self.layout())? else { return Ok(()) };
        let copy = self.target().aim(copy).shifted(host.0.address);
        // SAFETY: the copy stays within both layouts, and the caller vouches for the host array.
        let queued = self.ordered(stream, || unsafe { transfer::to_device(stream, copy) });
        match host.memory() {
            Memory::Pageable | Memory::Mlock => stream.finish_pageable_reads().and(queued),
            _ => queued,
        }
    }
}

impl Upload {
    /// The destination. Work queued on the upload's stream sees it complete.
    pub fn device(&self) -> &DeviceArray {
        &self.device
    }

    /// Whether the copy has ended.
    pub fn is_complete(&self) -> Result<bool> {
        self.done.is_complete()
    }

    /// Blocks until the copy ends, and gives both arrays back.
    pub fn wait(self) -> Result<(DeviceArray, HostArray)> {
        self.done.synchronize().map(|()| (self.device, self.host))
    }
}
