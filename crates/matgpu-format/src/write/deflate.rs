//! Deflates on the host: whole zlib streams, or parts of one that threads make side by side.

use sirocco::Format;
use sirocco::deflate::{Encoder, Flush, Level, compress_bound};

use crate::zlib::join_adler32;

/// Noisy data gains little from a search for matches, which makes it up to four times slower.
/// Repetitive data, such as doubles with few values, needs this level to match zlib's third.
const LEVELS: [Level; 2] = [Level::new(4), Level::FASTEST];

/// The start of a zlib stream with a window of 32 KiB.
pub const ZLIB_HEADER: [u8; 2] = [0x78, 0x5e];

/// The Adler-32 of some bytes, which can be joined to that of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum {
    /// The sum.
    pub adler32: u32,
    /// The number of bytes.
    pub len: u64,
}

impl Checksum {
    /// That of no bytes.
    pub const EMPTY: Self = Self { adler32: 1, len: 0 };

    /// That of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self { adler32: adler32furious::adler32(bytes), len: bytes.len() as u64 }
    }

    /// That of these bytes followed by the `next`.
    #[must_use]
    pub fn then(self, next: Self) -> Self {
        Self {
            adler32: join_adler32(self.adler32, next.adler32, next.len),
            len: self.len + next.len,
        }
    }

    /// The end of a zlib stream.
    pub fn trailer(self) -> [u8; 4] {
        self.adler32.to_be_bytes()
    }
}

/// One thread's tables, and the bytes that it has made.
#[derive(Default)]
pub struct Deflater {
    /// One for each of the levels.
    encoders: [Option<Box<Encoder>>; 2],
    is_noisy: bool,
    /// Never shortened, as growing it again would clear it again.
    buffer: Vec<u8>,
    len: usize,
}

impl Deflater {
    /// Forgets its output, and chooses the level for `input` by deflating a sample of it.
    /// Photographs look noisy, but their short matches are worth a tenth of their size.
    pub fn begin(&mut self, input: &[u8], has_8_bit_elements: bool) {
        const SAMPLE: usize = 16 << 10;
        (self.len, self.is_noisy) = (0, input.len() >= 8 * SAMPLE && !has_8_bit_elements);
        if self.is_noisy {
            self.add_part(&input[input.len() / 2..][..SAMPLE], true);
            (self.len, self.is_noisy) = (0, self.len > SAMPLE / 2);
        }
    }

    /// All that was added since it began.
    pub fn output(&mut self) -> &mut [u8] {
        &mut self.buffer[..self.len]
    }

    /// Adds bytes as they are.
    pub fn add_raw(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.buffer[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    /// Adds blocks that refer to nothing before them and end on a whole byte, so that they can
    /// follow any other part.
    pub fn add_part(&mut self, input: &[u8], ends_stream: bool) {
        /// For the empty block of a flush.
        const SPARE: usize = 64;
        self.reserve(compress_bound(Format::Deflate, input.len()) + SPARE);
        let level = usize::from(self.is_noisy);
        let encoder = self.encoders[level]
            .get_or_insert_with(|| Box::new(Encoder::new(Format::Deflate, LEVELS[level])));
        let flush = if ends_stream { Flush::Finish } else { Flush::Sync };
        let progress = encoder.compress(input, &mut self.buffer[self.len..], flush);
        assert!(!progress.full && progress.consumed == input.len(), "the bound has room for all");
        self.len += progress.output.len();
        encoder.reset();
    }

    /// Adds a whole zlib stream, and gives its length.
    pub fn add_stream(&mut self, input: &[u8]) -> usize {
        let start = self.len;
        self.add_raw(&ZLIB_HEADER);
        self.add_part(input, true);
        self.add_raw(&Checksum::of(input).trailer());
        self.len - start
    }

    fn reserve(&mut self, len: usize) {
        self.buffer.resize(self.buffer.len().max(self.len + len), 0);
    }
}
