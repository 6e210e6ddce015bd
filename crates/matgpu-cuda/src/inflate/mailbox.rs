//! Carries the short tables of a round between the host and the device.

use std::{ptr, slice};

use bytemuck::Pod;
use matgpu_core::{Result, StridedCopy};

use crate::memory::Block;
use crate::place::Placer;
use crate::{Gpu, Pin, Stream};

/// Pinned memory that a kernel copies from and to. A DMA would wait in the copy engine's queue
/// behind megabytes of input.
pub(super) struct Mailbox {
    block: Block,
    used: usize,
}

impl Mailbox {
    /// It holds `len` bytes between one fetch and the next.
    pub(super) fn new(gpu: Gpu, len: usize) -> Result<Self> {
        Ok(Self { block: Block::pinned(gpu, Pin::HostAlloc, len)?, used: 0 })
    }

    /// # Safety
    ///
    /// `to` must be device memory with room for the table, and `stream` the same in every call.
    pub(super) unsafe fn send<T: Pod>(
        &mut self,
        stream: &Stream,
        to: usize,
        table: &[T],
    ) -> Result<()> {
        let slot = self.slot(size_of_val(table));
        slot.copy_from_slice(bytemuck::cast_slice(table));
        // SAFETY: the slot is not given out again until the stream is idle.
        unsafe { copy_by_kernel(stream, to, slot.as_ptr().expose_provenance(), slot.len()) }
    }

    /// Blocks until the stream is idle.
    ///
    /// # Safety
    ///
    /// `from` must be device memory that holds `count` items, and `stream` the same in every call.
    pub(super) unsafe fn fetch<T: Pod>(
        &mut self,
        stream: &Stream,
        from: usize,
        count: usize,
    ) -> Result<Vec<T>> {
        let (offset, len) = (self.used, count * size_of::<T>());
        let address = self.slot(len).as_ptr().expose_provenance();
        // SAFETY: the slot is only read once the stream is idle.
        unsafe { copy_by_kernel(stream, address, from, len) }?;
        stream.synchronize()?;
        self.used = offset;
        let table = bytemuck::cast_slice(self.slot(len)).to_vec();
        self.used = 0;
        Ok(table)
    }

    fn slot(&mut self, len: usize) -> &mut [u8] {
        let address = self.block.address() + self.used;
        self.used += len.next_multiple_of(8);
        assert!(self.used <= self.block.len());
        // SAFETY: the range is within the block, and past all that a kernel may be using.
        unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len) }
    }
}

/// # Safety
///
/// The device must be able to reach both ranges until `stream` has run the copy.
pub(super) unsafe fn copy_by_kernel(
    stream: &Stream,
    to: usize,
    from: usize,
    len: usize,
) -> Result<()> {
    // SAFETY: the caller vouches for the ranges.
    unsafe { Placer::default().launch(stream, StridedCopy::bytes(from, to, len)) }
}
