//! Inflates a stream in order.

use std::{cell::Cell, mem};

use adler32furious::Adler32;
use matgpu_core::{Error, Result, ZlibTrailer};
use sirocco::{Format, inflate};

use super::compressed::Compressed;
use super::{HEADER_LEN, HISTORY, damaged, too_long, too_short};
use crate::{Input, Source};

const TRAILER_LEN: usize = 4;
const LONGEST_MATCH: usize = 258;

thread_local! {
    /// The memory of the last stream's window. Faulting in a new one takes a third of a small load.
    static SPARE_WINDOW: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// An [`Input`] over the inflated bytes of a stream in a file, in bounded memory.
///
/// It inflates little more than it is asked for, so reading a header leaves the rest alone.
pub struct StreamInput<'a> {
    compressed: Compressed<'a>,
    decoder: Box<inflate::Decoder>,
    adler: Adler32,
    /// Holds the inflated bytes `start..start + filled`, which are also the decoder's history.
    window: Vec<u8>,
    start: u64,
    filled: usize,
    has_ended: bool,
}

impl<'a> StreamInput<'a> {
    /// The longest request, which is what the decoder keeps when it slides its window.
    pub const LONGEST_REQUEST: usize = HISTORY;
    /// Fits in the second-level cache beside the input.
    const WINDOW_LEN: usize = 256 << 10;

    /// The stream in the `len` bytes from `offset`.
    pub fn new(source: &'a dyn Source, offset: u64, len: u64) -> Result<Self> {
        let mut compressed = Compressed::new(source, offset, len);
        let [method, flags] =
            compressed.take::<HEADER_LEN>()?.ok_or_else(|| damaged(inflate::Error::Truncated))?;
        // The window size is not enforced: some writers declare less than they use.
        let is_deflate = method & 0x0f == 8 && method >> 4 <= 7;
        if !is_deflate || flags & 0x20 != 0 || u16::from_be_bytes([method, flags]) % 31 != 0 {
            return Err(Error::corrupt("the compressed data does not start with a zlib header"));
        }
        Ok(Self {
            compressed,
            decoder: Box::new(inflate::Decoder::new(Format::Deflate)),
            adler: Adler32::new(),
            window: SPARE_WINDOW.try_with(Cell::take).unwrap_or_default(),
            start: 0,
            filled: 0,
            has_ended: false,
        })
    }

    /// Fills a buffer of any size from `offset`. One of up to [`LONGEST_REQUEST`](Self::LONGEST_REQUEST)
    /// bytes is a single request, so the next may start anywhere in it.
    pub fn read_exact(&mut self, mut offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            let present = self.at_least(offset, buffer.len().min(Self::LONGEST_REQUEST))?;
            let (front, rest) = buffer.split_at_mut(present.len().min(buffer.len()));
            front.copy_from_slice(&present[..front.len()]);
            (offset, buffer) = (offset + front.len() as u64, rest);
        }
        Ok(())
    }

    /// All that is inflated from `offset` on, which is at least `len` bytes.
    fn at_least(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        assert!(len <= Self::LONGEST_REQUEST && offset >= self.start);
        let end = offset + len as u64;
        while self.inflated() < end {
            if self.has_ended {
                return Err(too_short(self.inflated(), end));
            }
            self.inflate_more(end)?;
        }
        Ok(&self.window[(offset - self.start) as usize..self.filled])
    }

    /// Inflates the rest, but gives up past `longest` bytes.
    pub fn finish(&mut self, longest: u64) -> Result<ZlibTrailer> {
        while !self.has_ended && self.inflated() <= longest {
            self.inflate_more(longest + 1)?;
        }
        if self.inflated() > longest {
            return Err(too_long(longest));
        }
        let stored = self.compressed.take::<TRAILER_LEN>()?.map(u32::from_be_bytes);
        let unused = self.compressed.remaining();
        Ok(ZlibTrailer { len: self.inflated(), computed: self.adler.checksum(), stored, unused })
    }

    fn inflated(&self) -> u64 {
        self.start + self.filled as u64
    }

    fn inflate_more(&mut self, wanted_end: u64) -> Result<()> {
        if self.filled + LONGEST_MATCH > Self::WINDOW_LEN {
            let dropped = self.decoder.make_room(&mut self.window);
            self.start += dropped as u64;
            self.filled -= dropped;
        } else if self.filled + LONGEST_MATCH > self.window.len() {
            let wanted =
                (wanted_end - self.start).min(Self::WINDOW_LEN as u64) as usize + LONGEST_MATCH;
            self.window.resize(wanted.max(self.window.len() * 2).min(Self::WINDOW_LEN), 0);
        }
        let (input, is_last) = self.compressed.available(self.window.len())?;
        let progress =
            self.decoder.decompress(input, &mut self.window, is_last).map_err(damaged)?;
        self.adler.update(progress.output);
        self.compressed.consume(progress.consumed);
        self.filled += progress.output.len();
        self.has_ended = progress.done;
        Ok(())
    }
}

impl Drop for StreamInput<'_> {
    fn drop(&mut self) {
        self.window.clear();
        let _ = SPARE_WINDOW.try_with(|spare| spare.set(mem::take(&mut self.window)));
    }
}

impl Input for StreamInput<'_> {
    fn bytes(&mut self, offset: u64, len: usize) -> Result<&[u8]> {
        Ok(&self.at_least(offset, len)?[..len])
    }
}
