//! How the caller of [`inflate`](super::inflate) takes the bytes: stream by stream, front to back.

use std::ops::Range;

use matgpu_core::{AddressRange, Error, Result, StridedCopy};

use super::window::Window;
use crate::memory::Block;
use crate::{Pin, Stream};

/// The inflated streams. An offset is within the open stream, and never before an earlier one.
///
/// A stream that fails gives an error, and the next one can still be opened.
pub struct Reader<'a> {
    pub(super) window: Window<'a>,
    stream: &'a Stream,
    index: usize,
    start: u64,
    lowest_offset: usize,
    pub(super) is_finished: Vec<bool>,
    /// Pinned memory for the bytes that the host looks at.
    mirror: Block,
    /// The positions in the output whose bytes are in that buffer.
    mirrored: Range<usize>,
    /// Room for unshuffled streams, and how much of it is used.
    side: Option<(Block, usize)>,
    /// Room for a part of a host array.
    detour: Option<Block>,
    /// Where the open stream is, once it is unshuffled.
    unshuffled: Option<Range<usize>>,
}

impl<'a> Reader<'a> {
    /// The most that [`bytes`](Self::bytes) gives at once.
    pub const LONGEST_FETCH: usize = 512 << 10;
    const MIRROR_LEN: usize = 2 << 20;

    pub(super) fn new(window: Window<'a>, stream: &'a Stream) -> Result<Self> {
        let is_finished = vec![false; window.rounds.chain.streams.len()];
        let mirror = Block::pinned(stream.gpu(), Pin::Auto, Self::MIRROR_LEN)?;
        Ok(Self {
            window,
            stream,
            index: 0,
            start: 0,
            lowest_offset: 0,
            is_finished,
            mirror,
            mirrored: 0..0,
            side: None,
            detour: None,
            unshuffled: None,
        })
    }

    /// The longest source span that [`place`](Self::place) takes.
    pub fn longest_copy(&self) -> usize {
        self.window.longest_request()
    }

    /// Moves on to stream `index`, which is after any opened before.
    pub fn open(&mut self, index: usize) -> Result<()> {
        assert!(index > self.index || index == 0 && self.window.end == 0);
        (self.index, self.lowest_offset, self.unshuffled) = (index, 0, None);
        self.start = self.window.open(index)?;
        Ok(())
    }

    /// Queues a copy from the open stream.
    ///
    /// # Safety
    ///
    /// `target` must be memory that the device can write, aligned for its type, and stay allocated
    /// until [`inflate`](super::inflate) returns.
    pub unsafe fn place(&mut self, copy: StridedCopy, target: AddressRange) -> Result<()> {
        let address = self.locate(copy.from, copy.source_span())?.start;
        self.window.batches[1].push(copy.moved_to(address), target);
        Ok(())
    }

    /// As [`place`](Self::place), for a target in pinned host memory.
    ///
    /// # Safety
    ///
    /// As for `place`, and the host must leave all of the target alone meanwhile.
    pub unsafe fn place_across_bus(
        &mut self,
        copy: StridedCopy,
        target: AddressRange,
    ) -> Result<()> {
        const SHORT: usize = 16 << 10;
        let (size, reach) = (copy.conversion.to.size(), copy.destination_range().len());
        let skips_every_other =
            copy.axes().first().is_some_and(|axis| axis.to_stride.unsigned_abs() > size);
        if !skips_every_other || reach < SHORT || reach > 3 * size * copy.count() {
            // SAFETY: the caller vouches for the target.
            return unsafe { self.place(copy, target) };
        }
        // The bus is slow at writing one part of each complex number, so whole ones make a round trip.
        let longest =
            copy.source_span().div_ceil(reach.div_ceil(self.longest_copy())).max(size_of::<u64>());
        let address = self.locate(copy.from, copy.source_span())?.start;
        copy.moved_to(address).for_each_read(longest, usize::MAX, &mut |mut part| {
            let range = target.aim(part.clone()).destination_range();
            self.window.flush()?;
            let detour = match self.detour.take() {
                Some(block) if block.len() >= range.len() => block,
                outgrown => self.replace(outgrown, range.len().next_power_of_two())?,
            };
            let detour =
                AddressRange { address: self.detour.insert(detour).address(), len: range.len() };
            part.to -= range.start - target.address;
            self.window.batches[1].push(part, detour);
            // SAFETY: `aim` checked that the range is within the target, and the detour holds it.
            unsafe {
                self.stream.copy(detour.address, range.start, detour.len)?;
                self.window.flush()?;
                self.stream.copy(range.start, detour.address, detour.len)
            }
        })
    }

    /// A block of `len` bytes in the place of one that queued copies may still be using.
    fn replace(&self, outgrown: Option<Block>, len: usize) -> Result<Block> {
        outgrown.map(|block| block.ordered(self.stream, || Ok(()))).transpose()?;
        Block::on_device(self.stream.gpu(), len)
    }

    /// Brings `len` bytes of the open stream to the host.
    #[inline]
    pub fn bytes(&mut self, offset: usize, len: usize) -> Result<&[u8]> {
        let position = self.start as usize + offset;
        // What was fetched may run on into the next stream.
        let end =
            self.mirrored.end.min(self.window.rounds.chain.streams[self.index].output.end as usize);
        if position < self.mirrored.start || position + len > end {
            self.mirror(offset, len)?;
        }
        let skipped = position - self.mirrored.start;
        Ok(&self.mirror_bytes()[skipped..][..len])
    }

    fn mirror_bytes(&mut self) -> &mut [u8] {
        let start = std::ptr::with_exposed_provenance_mut(self.mirror.address());
        // SAFETY: the block is this reader's, and each fetch into it is waited for.
        unsafe { std::slice::from_raw_parts_mut(start, Self::MIRROR_LEN) }
    }

    /// Fetches further ahead the closer together the requests lie.
    #[cold]
    fn mirror(&mut self, offset: usize, len: usize) -> Result<()> {
        // Fetching this much more costs about as much as one more fetch.
        const CHEAP_GAP: usize = 256 << 10;
        assert!(len <= Self::LONGEST_FETCH);
        let (present, position) = (self.locate(offset, len)?, self.start as usize + offset);
        let grown = if position.abs_diff(self.mirrored.end) <= CHEAP_GAP {
            self.mirrored.len() * 4
        } else {
            0
        };
        let ahead = grown.clamp(4 << 10, Self::MIRROR_LEN).max(len).min(present.len());
        // Other copies can wait, and go in one launch.
        if self.unshuffled.is_some() {
            self.window.flush()?;
        }
        self.mirrored = 0..0;
        // SAFETY: `present` is within the scratch.
        unsafe { self.stream.fetch(&mut self.mirror_bytes()[..ahead], present.start) }?;
        self.mirrored = position..position + ahead;
        Ok(())
    }

    /// Runs `unshuffle`, which permutes all `len` bytes of the open stream, and reads from the result from now on.
    pub fn rearrange(&mut self, mut unshuffle: StridedCopy, len: usize) -> Result<()> {
        if self.side.as_ref().is_none_or(|(block, used)| used + len > block.len()) {
            self.window.flush()?;
            let block = match self.side.take() {
                Some((block, _)) if block.len() >= len => block,
                outgrown => {
                    self.replace(outgrown.map(|(block, _)| block), len.max(self.longest_copy()))?
                }
            };
            self.side = Some((block, 0));
        }
        let (block, used) = self.side.as_mut().expect("it was just made");
        let (side, start) =
            (AddressRange { address: block.address(), len: block.len() }, block.address() + *used);
        unshuffle.to += *used;
        *used = (*used + len).next_multiple_of(16);
        unshuffle.for_each_read(self.longest_copy(), usize::MAX, &mut |part| {
            let address = self.locate(part.from, part.source_span())?.start;
            self.window.batches[0].push(part.moved_to(address), side);
            Ok::<_, Error>(())
        })?;
        (self.unshuffled, self.mirrored) = (Some(start..start + len), 0..0);
        Ok(())
    }

    /// Inflates the rest of the open stream, unless it is longer than `longest`. Only a finished
    /// stream gets a checksum.
    pub fn finish(&mut self, longest: usize) -> Result<()> {
        if self.window.inflate(self.index, u64::MAX, self.start + longest as u64 + 1)? {
            return Err(Error::corrupt("the GPU found the compressed data too long"));
        }
        (self.is_finished[self.index], self.lowest_offset) = (true, usize::MAX);
        Ok(())
    }

    /// The addresses of the bytes from `offset` on that are present, which are at least `len`.
    fn locate(&mut self, offset: usize, len: usize) -> Result<Range<usize>> {
        if let Some(all) = &self.unshuffled {
            assert!(offset + len <= all.len());
            return Ok(all.start + offset..all.end);
        }
        assert!(offset >= self.lowest_offset && len <= self.longest_copy());
        self.lowest_offset = offset;
        let position = self.start + offset as u64;
        if !self.window.inflate(self.index, position, position + len as u64)? {
            return Err(Error::corrupt("the GPU found the compressed data too short"));
        }
        Ok(self.window.address(position)..self.window.address(self.window.end))
    }
}

/// Queued copies may still be using its blocks.
impl Drop for Reader<'_> {
    fn drop(&mut self) {
        let _ = self.stream.synchronize();
    }
}
