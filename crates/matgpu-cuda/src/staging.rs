//! One thread's share of the pinned ring through which a file reaches the GPU, or leaves it.

use std::{ptr, slice};

use matgpu_core::{AddressRange, CopyList, Result, StridedCopy};

use crate::memory::Block;
use crate::place::Placer;
use crate::{Event, Gpu, Pin, Stream};

/// Two pinned buffers: the thread fills one while the other crosses the bus.
///
/// The stored bytes cross as they are, and a kernel then puts them in their places.
pub struct StagingBuffers {
    stream: Stream,
    pinned: Block,
    /// Made on first use, as buffers that carry compressed bytes need none.
    staging: Option<Block>,
    /// For each buffer, when it has crossed.
    sent: [Event; 2],
    current: usize,
    is_current_idle: bool,
    used: usize,
    batch: CopyList,
    placer: Placer,
}

impl StagingBuffers {
    /// The size of one buffer. Smaller ones cost too many calls, and larger ones miss the cache.
    pub const CAPACITY: usize = 2 << 20;
    /// More pairs than this do not move more data, and their memory would add up.
    pub const MOST: usize = 16;

    /// An idle pair of this device, or a new one.
    pub fn take(gpu: Gpu) -> Result<Self> {
        let _context = gpu.enter()?;
        if let Some(idle) = gpu.with_idle_staging(Vec::pop) {
            return Ok(idle);
        }
        Ok(Self {
            stream: Stream::new(gpu)?,
            pinned: Block::pinned(gpu, Pin::Auto, 2 * Self::CAPACITY)?,
            staging: None,
            sent: [Event::new(gpu)?, Event::new(gpu)?],
            current: 0,
            is_current_idle: true,
            used: 0,
            batch: CopyList::default(),
            placer: Placer::default(),
        })
    }

    /// `len` bytes to fill, and their offset for the copies that [`queue`](Self::queue) gets next.
    pub fn stage(&mut self, len: usize) -> Result<(usize, &mut [u8])> {
        assert!(len <= Self::CAPACITY);
        if self.used + len > Self::CAPACITY {
            self.flush()?;
        }
        let offset = self.used;
        self.used = (offset + len).next_multiple_of(16);
        Ok((offset, &mut self.buffer()?[offset..][..len]))
    }

    /// Queues a copy from the bytes last staged.
    ///
    /// # Safety
    ///
    /// `target` must be memory of this device, aligned for its type, that stays allocated until the
    /// pair is finished or dropped.
    pub unsafe fn queue(&mut self, copy: StridedCopy, target: AddressRange) {
        assert!(copy.from + copy.source_span() <= self.used);
        self.batch.push(copy, target);
    }

    /// Blocks until every copy is done, then keeps the pair for the next load.
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.stream.synchronize()?;
        self.sent.iter().try_for_each(Event::synchronize)?;
        self.stream
            .gpu()
            .with_idle_staging(|idle| (idle.len() <= Self::MOST).then(|| idle.push(self)));
        Ok(())
    }

    /// The current buffer, once the bus has finished with it.
    #[inline]
    pub(crate) fn buffer(&mut self) -> Result<&mut [u8]> {
        if !self.is_current_idle {
            self.sent[self.current].synchronize()?;
            self.is_current_idle = true;
        }
        // SAFETY: the buffer is within `pinned`, which this owns, and no transfer is using it.
        Ok(unsafe {
            slice::from_raw_parts_mut(
                ptr::with_exposed_provenance_mut(self.address()),
                Self::CAPACITY,
            )
        })
    }

    /// Sends the front of the current buffer to `to`, and turns to the other buffer.
    ///
    /// # Safety
    ///
    /// `to` must be device memory with room for `len` bytes until `stream` has copied them.
    pub(crate) unsafe fn send(
        &mut self,
        stream: Option<&Stream>,
        to: usize,
        len: usize,
    ) -> Result<()> {
        assert!(len <= Self::CAPACITY);
        let stream = stream.unwrap_or(&self.stream);
        // SAFETY: `buffer` waits for the event before it lends these bytes again. Dropping
        // waits for it too, and if it cannot be recorded, the memory counts as lent.
        unsafe { stream.copy(to, self.address(), len) }?;
        stream.record(&self.sent[self.current]).inspect_err(|_| self.pinned.lend())?;
        (self.current, self.is_current_idle, self.used) = (1 - self.current, false, 0);
        Ok(())
    }

    pub(crate) fn stream(&self) -> &Stream {
        &self.stream
    }

    /// Shows device memory to `look` a buffer at a time, while the other buffer is filled. Nothing
    /// may be staged.
    ///
    /// # Safety
    ///
    /// `from` must be memory of this device.
    pub(crate) unsafe fn receive(
        &mut self,
        from: AddressRange,
        mut look: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let count = from.len.div_ceil(Self::CAPACITY);
        let buffer = |part: usize| self.pinned.address() + part % 2 * Self::CAPACITY;
        let len = |part: usize| Self::CAPACITY.min(from.len - part * Self::CAPACITY);
        let mut step = |part: usize| {
            if part < count {
                let source = from.address + part * Self::CAPACITY;
                // SAFETY: `look` has finished with this buffer, and the stream is idle when we return.
                unsafe { self.stream.copy(buffer(part), source, len(part)) }?;
                self.stream.record(&self.sent[part % 2])?;
            }
            let Some(arrived) = part.checked_sub(1) else { return Ok(()) };
            self.sent[arrived % 2].synchronize()?;
            let start = ptr::with_exposed_provenance(buffer(arrived));
            // SAFETY: the buffer is within `pinned`, and its copy has ended.
            look(unsafe { slice::from_raw_parts(start, len(arrived)) })
        };
        let shown = (0..=count).try_for_each(&mut step);
        self.stream.synchronize().and(shown)
    }

    fn address(&self) -> usize {
        self.pinned.address() + self.current * Self::CAPACITY
    }

    fn flush(&mut self) -> Result<()> {
        if self.batch.is_empty() {
            self.used = 0;
            return Ok(());
        }
        let staging = match &self.staging {
            Some(block) => block.address(),
            None => {
                self.staging.insert(Block::on_device(self.stream.gpu(), Self::CAPACITY)?).address()
            }
        };
        // SAFETY: the stream orders this after the kernel that last read `staging`. `queue` checked
        // each source, and its caller vouches for each target.
        unsafe {
            self.send(None, staging, self.used)?;
            self.placer.launch(&self.stream, self.batch.drain().map(|copy| copy.shifted(staging)))
        }
    }
}

/// After a failure, no copy may still be writing to a target that the caller gets back.
impl Drop for StagingBuffers {
    fn drop(&mut self) {
        let _ = self.stream.synchronize();
        let _ = self.sent.iter().try_for_each(Event::synchronize);
    }
}
