//! Takes a [`StridedCopy`] across the bus: by DMA alone where that is quick, else with a kernel.

use cudarc::driver::sys::{self, CUmemorytype::CU_MEMORYTYPE_UNIFIED};
use matgpu_core::{Result, StridedCopy};

use crate::Stream;
use crate::driver::api;
use crate::memory::Block;
use crate::place::Placer;

/// Below this, a 2-D DMA is slower than a flat one followed by a kernel.
const SHORTEST_DMA_RUN: usize = 1024;
/// The most device memory that a transfer borrows.
const STAGING_BYTES: usize = 32 << 20;

/// Queues a copy from host to device addresses.
///
/// # Safety
///
/// All that the source spans must be readable, and the destination writable, until `stream` has run it.
pub(super) unsafe fn to_device(stream: &Stream, copy: StridedCopy) -> Result<()> {
    // SAFETY: each part spans no more than `staging`, whose uses the stream orders; the caller vouches for the rest.
    unsafe {
        if by_dma(stream, &copy)? {
            return Ok(());
        }
        let staging = Block::on_device(stream.gpu(), copy.source_span().min(STAGING_BYTES))?;
        let mut placer = Placer::default();
        let mut send = |part: StridedCopy| {
            stream.copy(staging.address(), part.from, part.source_span())?;
            placer.launch(stream, [part.moved_to(staging.address())])
        };
        staging.ordered(stream, || copy.for_each_read(STAGING_BYTES, STAGING_BYTES / 32, &mut send))
    }
}

/// Queues a copy, without conversion, from device addresses to a host array that has no gaps.
///
/// # Safety
///
/// The source must be readable, and the destination writable, until `stream` has run it.
pub(super) unsafe fn to_host(stream: &Stream, copy: StridedCopy) -> Result<()> {
    // SAFETY: as in `to_device`. The host array has no gaps, so a part's span holds only its own elements.
    unsafe {
        if by_dma(stream, &copy)? {
            return Ok(());
        }
        let upwards = copy.inverse();
        let staging = Block::on_device(stream.gpu(), upwards.source_span().min(STAGING_BYTES))?;
        let mut placer = Placer::default();
        let mut fetch = |part: StridedCopy| {
            let (host, len) = (part.from, part.source_span());
            placer.launch(stream, [part.moved_to(staging.address()).inverse()])?;
            stream.copy(host, staging.address(), len)
        };
        staging.ordered(stream, || upwards.for_each_read(STAGING_BYTES, usize::MAX, &mut fetch))
    }
}

/// Queues the copy if the copy engine can do it at full speed, and says whether it did.
unsafe fn by_dma(stream: &Stream, copy: &StridedCopy) -> Result<bool> {
    let pitches = ..=stream.gpu().properties().largest_pitch;
    match copy.unchanged_runs() {
        // SAFETY: the caller vouches for the copy.
        Some((len, [])) => unsafe { stream.copy(copy.to, copy.from, len) }?,
        Some((width, [rows]))
            if (SHORTEST_DMA_RUN..=rows.from_stride).contains(&width)
                && pitches.contains(&rows.from_stride.max(rows.to_stride as usize)) =>
        {
            let request = sys::CUDA_MEMCPY2D {
                srcXInBytes: 0,
                srcY: 0,
                srcMemoryType: CU_MEMORYTYPE_UNIFIED,
                srcHost: std::ptr::null(),
                srcDevice: copy.from as u64,
                srcArray: std::ptr::null_mut(),
                srcPitch: rows.from_stride,
                dstXInBytes: 0,
                dstY: 0,
                dstMemoryType: CU_MEMORYTYPE_UNIFIED,
                dstHost: std::ptr::null_mut(),
                dstDevice: copy.to as u64,
                dstArray: std::ptr::null_mut(),
                dstPitch: rows.to_stride as usize,
                WidthInBytes: width,
                Height: rows.count,
            };
            // SAFETY: the request describes the same bytes as the copy.
            stream.call("copy pitched memory", |raw| unsafe {
                api::cuMemcpy2DAsync_v2(&request, raw)
            })?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}
