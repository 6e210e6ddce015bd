//! Streams and events, and the plain copies that are queued on them.

use std::sync::Arc;

use cudarc::driver::{CudaStream, sys};
use matgpu_core::{Error, Result};

use crate::Gpu;
use crate::driver::{Status, api, out};

/// A queue of work on a device: matgpu's own, cudarc's, or any `cudaStream_t`.
#[derive(Debug)]
pub struct Stream {
    gpu: Gpu,
    raw: sys::CUstream,
    owner: Owner,
}

#[derive(Debug)]
enum Owner {
    Us,
    Cudarc { _alive: Arc<CudaStream> },
    Caller,
}

// SAFETY: the driver lets any thread use a stream.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

impl Stream {
    /// A new stream that does not wait for the default one. It has the highest priority, so that
    /// a load's short kernels do not queue behind a training step's long ones.
    pub fn new(gpu: Gpu) -> Result<Self> {
        let _context = gpu.enter()?;
        Ok(Self { gpu, raw: create_stream()?, owner: Owner::Us })
    }

    /// The same stream as cudarc's.
    pub fn from_cudarc(stream: &Arc<CudaStream>) -> Result<Self> {
        let gpu = Gpu::open(stream.context().ordinal())?;
        if gpu.raw_context().raw != stream.context().cu_ctx() {
            return Err(Error::invalid("the stream is not in the device's primary context"));
        }
        Ok(Self { gpu, raw: stream.cu_stream(), owner: Owner::Cudarc { _alive: stream.clone() } })
    }

    /// Borrows a `cudaStream_t` or `CUstream`. Null is the default stream.
    ///
    /// # Safety
    ///
    /// It must be a stream of the primary context of `gpu`, and outlive the result.
    pub unsafe fn from_raw(gpu: Gpu, raw: sys::CUstream) -> Self {
        Self { gpu, raw, owner: Owner::Caller }
    }

    /// The `CUstream`, which is also a `cudaStream_t`.
    pub fn raw(&self) -> sys::CUstream {
        self.raw
    }

    /// Its device.
    pub fn gpu(&self) -> Gpu {
        self.gpu
    }

    /// Blocks until all that is queued is done.
    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is alive.
        self.call("finish a stream's work", |raw| unsafe { api::cuStreamSynchronize(raw) })
    }

    /// Makes later work on this stream wait for `event`, without blocking.
    pub fn wait(&self, event: &Event) -> Result<()> {
        // SAFETY: the stream and the event are alive.
        self.call("order two streams", |raw| unsafe { api::cuStreamWaitEvent(raw, event.raw, 0) })
    }

    /// An event that completes when all that is queued now has.
    pub fn mark(&self) -> Result<Event> {
        let event = Event::new(self.gpu)?;
        self.record(&event).map(|()| event)
    }

    /// Whether it may be in the middle of a capture, when its events must not be asked about.
    pub(crate) fn is_foreign(&self) -> bool {
        !matches!(self.owner, Owner::Us)
    }

    pub(crate) fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: the stream and the event are alive.
        self.call("record an event", |raw| unsafe { api::cuEventRecord(event.raw, raw) })
    }

    /// Queues a copy between any two kinds of memory.
    ///
    /// # Safety
    ///
    /// Both ranges must stay valid, and Rust must leave them alone, until the copy is done.
    pub(crate) unsafe fn copy(&self, to: usize, from: usize, len: usize) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for the ranges, and addresses are unified on 64-bit systems.
        self.call("copy memory", |raw| unsafe {
            api::cuMemcpyAsync(to as u64, from as u64, len, raw)
        })
    }

    /// Queues a copy of a small table from ordinary memory.
    ///
    /// # Safety
    ///
    /// `to` must be device memory with room for it.
    pub(crate) unsafe fn send<T: bytemuck::Pod>(&self, to: usize, table: &[T]) -> Result<()> {
        // SAFETY: `table` stays borrowed until it has been read.
        unsafe { self.copy(to, table.as_ptr().expose_provenance(), size_of_val(table)) }?;
        self.finish_pageable_reads()
    }

    /// Blocks until the queued copies have read their pageable sources. The driver stages those
    /// before it returns, but need not for a device that can read them in place, such as a GH200.
    pub(crate) fn finish_pageable_reads(&self) -> Result<()> {
        if self.gpu.properties().uses_host_page_tables { self.synchronize() } else { Ok(()) }
    }

    /// Blocks until `table` holds what is at `from` after all that is queued.
    ///
    /// # Safety
    ///
    /// `from` must be device memory of at least that size.
    pub(crate) unsafe fn fetch<T: bytemuck::Pod>(
        &self,
        table: &mut [T],
        from: usize,
    ) -> Result<()> {
        // SAFETY: `table` stays borrowed until the stream is idle.
        unsafe { self.copy(table.as_mut_ptr().expose_provenance(), from, size_of_val(table)) }?;
        self.synchronize()
    }

    /// # Safety
    ///
    /// The range must be device memory.
    pub(crate) unsafe fn zero(&self, address: usize, len: usize) -> Result<()> {
        // SAFETY: the caller vouches for the range.
        self.call("clear memory", |raw| unsafe {
            api::cuMemsetD8Async(address as u64, 0, len, raw)
        })
    }

    pub(crate) fn call(
        &self,
        doing: &str,
        call: impl FnOnce(sys::CUstream) -> Status,
    ) -> Result<()> {
        let _context = self.gpu.enter()?;
        call(self.raw).checked(doing)
    }
}

/// In the current context, as [`Stream::new`] describes.
pub(crate) fn create_stream() -> Result<sys::CUstream> {
    const NON_BLOCKING: u32 = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
    // SAFETY: each call writes only its results.
    unsafe {
        let highest = out(
            |highest| api::cuCtxGetStreamPriorityRange(&mut 0, highest),
            "read the stream priorities",
        )?;
        out(|raw| api::cuStreamCreateWithPriority(raw, NON_BLOCKING, highest), "create a stream")
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if matches!(self.owner, Owner::Us) {
            // SAFETY: we made it. The driver finishes its work before it goes.
            let _ = self.call("destroy a stream", |raw| unsafe { api::cuStreamDestroy_v2(raw) });
        }
    }
}

/// A point in a [`Stream`].
#[derive(Debug)]
pub struct Event {
    gpu: Gpu,
    raw: sys::CUevent,
}

// SAFETY: the driver lets any thread use an event.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    /// An event that counts as complete until it is recorded.
    pub(crate) fn new(gpu: Gpu) -> Result<Self> {
        let _context = gpu.enter()?;
        let flags = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the driver writes one handle.
        let raw = out(|raw| unsafe { api::cuEventCreate(raw, flags) }, "create an event")?;
        Ok(Self { gpu, raw })
    }

    /// Blocks until the work before it is done.
    pub fn synchronize(&self) -> Result<()> {
        let _context = self.gpu.enter()?;
        // SAFETY: the event is alive.
        unsafe { api::cuEventSynchronize(self.raw) }.checked("finish a transfer")
    }

    /// Whether the work before it is done.
    pub fn is_complete(&self) -> Result<bool> {
        let _context = self.gpu.enter()?;
        // SAFETY: the event is alive.
        match unsafe { api::cuEventQuery(self.raw) } {
            Status::NOT_READY => Ok(false),
            other => other.checked("finish a transfer").map(|()| true),
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Ok(_context) = self.gpu.enter() {
            // SAFETY: we made it. The driver keeps it for as long as a stream waits on it.
            let _ = unsafe { api::cuEventDestroy_v2(self.raw) };
        }
    }
}
