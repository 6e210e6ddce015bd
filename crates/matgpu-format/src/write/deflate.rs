//! Deflates on the host: whole zlib streams, or parts of one that threads make side by side.

use std::mem;

use memchr::memmem;
use sirocco::Format;
use sirocco::deflate::{Encoder, Flush, Level, compress_bound};

use crate::zlib::{HISTORY, join_adler32};

/// Noisy data gains little from a search for matches, which makes it up to four times slower.
/// Repetitive data, such as doubles with few values, needs this level to match zlib's third.
const LEVELS: [Level; 2] = [Level::new(4), Level::FASTEST];

/// The library hurries over noise only after a stream's first 32 KiB, which are half of a chunk. So it
/// is first given that many of these, and what it makes of them is left out.
const FILLER: u8 = 0xa7;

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
    /// The filler, and then a stream's input.
    filled: Vec<u8>,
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
        self.add_blocks(input, 0, ends_stream);
    }

    /// Adds a whole zlib stream for each `chunk_len` bytes, and gives their lengths.
    pub fn add_streams(&mut self, input: &[u8], chunk_len: usize) -> Vec<usize> {
        // Hurrying can miss matches, so one chunk is tried both ways.
        let hurries = self.is_noisy && {
            let (start, chunks) = (self.len, input.len() / chunk_len);
            let trial = &input[chunks / 2 * chunk_len..][..chunk_len];
            let [plain, hurried] = [false, true].map(|hurries| self.add_stream(trial, hurries));
            self.len = start;
            hurried <= plain + plain / 32
        };
        input.chunks(chunk_len).map(|chunk| self.add_stream(chunk, hurries)).collect()
    }

    fn add_stream(&mut self, input: &[u8], hurries: bool) -> usize {
        let start = self.len;
        self.add_raw(&ZLIB_HEADER);
        if hurries && cannot_match_filler(input) {
            let mut filled = mem::take(&mut self.filled);
            filled.resize(HISTORY, FILLER);
            filled.extend(input);
            self.add_blocks(&filled, HISTORY, true);
            self.filled = filled;
        } else {
            self.add_part(input, true);
        }
        self.add_raw(&Checksum::of(input).trailer());
        self.len - start
    }

    /// Adds the blocks for all but the first `skipped` bytes of `input`.
    fn add_blocks(&mut self, input: &[u8], skipped: usize, ends_stream: bool) {
        /// For the empty block of a flush.
        const SPARE: usize = 64;
        self.reserve(compress_bound(Format::Deflate, input.len()) + SPARE);
        let level = usize::from(self.is_noisy);
        let encoder = self.encoders[level]
            .get_or_insert_with(|| Box::new(Encoder::new(Format::Deflate, LEVELS[level])));
        let output = &mut self.buffer[self.len..];
        if skipped > 0 {
            let _ = encoder.compress(&input[..skipped], output, Flush::Sync);
        }
        let flush = if ends_stream { Flush::Finish } else { Flush::Sync };
        let progress = encoder.compress(input, output, flush);
        assert!(
            !progress.full && skipped + progress.consumed == input.len(),
            "the bound has room for all"
        );
        self.len += progress.output.len();
        encoder.reset();
    }

    fn reserve(&mut self, len: usize) {
        self.buffer.resize(self.buffer.len().max(self.len + len), 0);
    }
}

/// Whether no three bytes that start in the filler come again within reach of it.
fn cannot_match_filler(input: &[u8]) -> bool {
    let Some(&[first, second]) = input.first_chunk() else { return false };
    let within_reach = &input[..input.len().min(HISTORY + 2)];
    let join = [FILLER, FILLER, FILLER, first, second];
    join.windows(3).all(|start| memmem::find(within_reach, start).is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_stream_refers_to_the_filler() {
        let (mut rng, mut deflater) = (fastrand::Rng::with_seed(1), Deflater::default());
        let mut noise = vec![0; 128 << 10];
        rng.fill(&mut noise);
        for fillers in 0..12 {
            for place in [0, 1, 5, 100, HISTORY - 9, HISTORY - 1, HISTORY + 1] {
                let mut chunk = noise[..64 << 10].to_vec();
                chunk[place..][..fillers].fill(FILLER);
                chunk.copy_within(..20, place + fillers);
                deflater.begin(&noise, false);
                deflater.add_stream(&chunk, true);
                let mut inflated = vec![0; chunk.len()];
                let (inflated, code) =
                    zlib_rs::decompress_slice(&mut inflated, deflater.output(), Default::default());
                assert!(
                    code == zlib_rs::ReturnCode::Ok && *inflated == chunk,
                    "{fillers} at {place}"
                );
            }
        }
    }
}
