//! Where a file's bytes come from.

use std::ops::Range;

use matgpu_core::{Error, Result};

/// The bytes of a MAT-file. Reads are positional, so threads and forked processes can share one.
pub trait Source: Send + Sync {
    /// The size in bytes, as it was when the source was opened.
    fn size(&self) -> u64;

    /// Fills all of `buffer` from `offset`.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    /// Whether bytes that were just read come again at the speed of memory. Then threads may each
    /// read the same ones.
    fn is_cached(&self) -> bool {
        false
    }

    /// Says which bytes are about to be read, so that a source with slow reads can start on them.
    fn will_read(&self, _ranges: &mut dyn Iterator<Item = Range<u64>>) {}
}

impl<T: AsRef<[u8]> + Send + Sync> Source for T {
    fn size(&self) -> u64 {
        self.as_ref().len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        check_range(self.size(), offset, buffer.len() as u64)?;
        buffer.copy_from_slice(&self.as_ref()[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn is_cached(&self) -> bool {
        true
    }
}

/// Fails unless `len` bytes from `offset` lie within a file of `size` bytes.
pub fn check_range(size: u64, offset: u64, len: u64) -> Result<()> {
    let end = offset.saturating_add(len);
    if end <= size {
        return Ok(());
    }
    Err(Error::truncated(format_args!("{end} bytes are expected and {size} are present"))
        .at(offset))
}

/// Bytes that a parser asks for range by range, moving forwards and skipping the data between.
///
/// They may lie in a file, in a host buffer that is being inflated, or in a window on a GPU.
pub trait Input {
    /// The `len` bytes from `offset`, which is never before the offset of an earlier request.
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]>;
}

/// A buffer for short reads from one [`Source`], which reads further ahead the closer they lie.
#[derive(Default)]
pub struct ReadAhead {
    buffer: Vec<u8>,
    start: u64,
}

impl ReadAhead {
    /// Copying this much from the page cache costs about as much as another system call.
    pub const CHEAP_LEN: usize = 4 << 10;
    const SHORTEST_READ: usize = 1 << 10;
    const LONGEST_READ: usize = 64 << 10;

    /// The `len` bytes from `offset`.
    #[inline]
    pub fn bytes(&mut self, source: &dyn Source, offset: u64, len: usize) -> Result<&[u8]> {
        let end = self.start + self.buffer.len() as u64;
        if offset < self.start || offset.saturating_add(len as u64) > end {
            self.refill(source, offset, len, offset.abs_diff(end))?;
        }
        Ok(&self.buffer[(offset - self.start) as usize..][..len])
    }

    #[cold]
    fn refill(&mut self, source: &dyn Source, offset: u64, len: usize, gap: u64) -> Result<()> {
        check_range(source.size(), offset, len as u64)?;
        let grown = if gap <= Self::CHEAP_LEN as u64 { self.buffer.len() * 2 } else { 0 };
        let ahead = grown.clamp(Self::SHORTEST_READ, Self::LONGEST_READ).max(len);
        self.buffer.resize((ahead as u64).min(source.size() - offset) as usize, 0);
        self.start = offset;
        source.read_at(offset, &mut self.buffer).inspect_err(|_| self.buffer.clear())
    }
}

/// An [`Input`] straight from a [`Source`].
pub struct SourceInput<'a>(&'a dyn Source, ReadAhead);

impl<'a> SourceInput<'a> {
    /// Offsets are those of the file.
    pub fn new(source: &'a dyn Source) -> Self {
        Self(source, ReadAhead::default())
    }
}

impl Input for SourceInput<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        self.1.bytes(self.0, offset, len)
    }
}
