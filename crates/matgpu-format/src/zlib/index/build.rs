//! Builds a [`SeekIndex`](super::SeekIndex) during a pass over a stream.

use std::ops::Range;

use sirocco::Format;
use sirocco::deflate::{Encoder, Flush, Level};

use super::super::{HISTORY, adler32, join_adler32};
use crate::Landmarks;

/// A block at which inflating can start.
pub struct Checkpoint {
    bit: u64,
    /// The file's byte in which that bit lies.
    byte: u8,
    /// Blocks that inflate to the 32 KiB before it and end on a byte, and the checksum of those.
    window: Vec<u8>,
    window_adler: u32,
}

impl Checkpoint {
    pub(in crate::zlib) fn whole(bit: u64, byte: u8, window: &[u8; HISTORY]) -> Self {
        let [low, high] = (HISTORY as u16).to_le_bytes();
        Self {
            bit,
            byte,
            window: [&[0, low, high, !low, !high], &window[..]].concat(),
            window_adler: adler32(window),
        }
    }

    /// It keeps only the `used` bytes of the window, which then shrinks to a fraction.
    pub(in crate::zlib) fn sparse(
        bit: u64,
        byte: u8,
        window: &[u8; HISTORY],
        used: impl Iterator<Item = usize>,
    ) -> Self {
        /// A number may start in these bytes and end after them.
        const LAST_SCALAR: Range<usize> = HISTORY - size_of::<u64>()..HISTORY;
        let mut kept = vec![0; HISTORY];
        used.chain(LAST_SCALAR).for_each(|index| kept[index] = window[index]);
        let mut room = vec![0; 2 * HISTORY];
        let deflated = Encoder::new(Format::Deflate, Level::FASTEST)
            .compress(&kept, &mut room, Flush::Sync)
            .output;
        Self { bit, byte, window: deflated.to_vec(), window_adler: adler32(&kept) }
    }

    /// A zlib stream up to the end of its byte. Empty blocks bring the next to the right bit.
    fn prefix(&self) -> Vec<u8> {
        // Their fields, as values and widths. The fixed one has 10 bits and the dynamic one 93.
        const FIXED: [(u128, u32); 1] = [(0b010, 10)];
        const DYNAMIC: [(u128, u32); 5] = [
            (0b100 | 15 << 13, 17),
            (1 << 6 | 1 << 51, 57),
            (1 | 127 << 1, 8),
            (1 | 107 << 1, 8),
            (0, 3),
        ];
        let (bit, mut bits, mut len) = ((self.bit % 8) as u32, 0, 0);
        while len % 8 != bit {
            let fields = if (len + bit) % 2 == 1 { &DYNAMIC[..] } else { &FIXED };
            fields
                .iter()
                .for_each(|&(value, width)| (bits, len) = (bits | value << len, len + width));
        }
        bits |= u128::from(self.byte >> bit) << len;
        [&[0x78, 0x01], &self.window[..], &bits.to_le_bytes()[..=len as usize / 8]].concat()
    }

    /// The bits of its byte that come before it, and then an empty last block.
    fn suffix(&self) -> Vec<u8> {
        let bit = (self.bit % 8) as usize;
        let bits = u32::from(self.byte) & !(u32::MAX << bit) | 0b011 << bit;
        bits.to_le_bytes()[..(bit + 10).div_ceil(8)].to_vec()
    }
}

/// The next bytes of a stream.
pub struct Part {
    /// At their start. The stream's first bytes must have one.
    pub checkpoint: Option<Checkpoint>,
    /// How many they are.
    pub len: u64,
    /// Their Adler-32.
    pub adler: u32,
}

/// It takes a checkpoint only while the index stays within its share of the data.
pub struct IndexBuilder {
    /// The bytes of data for each byte of checkpoints.
    ratio: u64,
    position: u64,
    spans: Vec<[u64; 5]>,
    /// The checksum of the last span so far, with its window.
    adler: u32,
    affixes: Vec<u8>,
    /// The offset of each run of header bytes in the stream, and in `header_bytes`.
    headers: Vec<[u64; 2]>,
    header_bytes: Vec<u8>,
    most_header_bytes: usize,
    /// Where the walk found the children of cells and structs.
    pub landmarks: Landmarks,
}

impl IndexBuilder {
    /// The bytes of data for each byte of checkpoints, at the least. With headers and landmarks, an
    /// index is then within 3% of its data.
    pub const LEAST_RATIO: u64 = 46;

    /// For a stream of this length, with checkpoints that take at most `1 / ratio` of that.
    pub fn new(inflated_len: u64, ratio: u64) -> Self {
        Self {
            ratio,
            position: 0,
            spans: Vec::new(),
            adler: 1,
            affixes: Vec::new(),
            headers: Vec::new(),
            header_bytes: Vec::new(),
            most_header_bytes: (inflated_len / 256) as usize,
            landmarks: Landmarks::default(),
        }
    }

    /// Goes on through the stream.
    pub fn add(&mut self, part: Part) {
        let size = (self.affixes.len() + size_of_val(&self.spans[..])) as u64;
        let is_affordable = |new: &Checkpoint| {
            self.spans.is_empty()
                || (size + new.window.len() as u64 + 64) * self.ratio <= self.position
        };
        if let Some(checkpoint) = part.checkpoint.filter(is_affordable) {
            self.end_span(checkpoint.bit / 8, &checkpoint.suffix());
            self.spans.push([
                self.position,
                checkpoint.bit / 8 + 1,
                0,
                self.affixes.len() as u64,
                0,
            ]);
            self.affixes.extend(checkpoint.prefix());
            self.adler = checkpoint.window_adler;
        }
        (self.adler, self.position) =
            (join_adler32(self.adler, part.adler, part.len), self.position + part.len);
    }

    fn end_span(&mut self, body_end: u64, suffix: &[u8]) {
        if let Some([.., end, _, suffix_start]) = self.spans.last_mut() {
            (*end, *suffix_start) = (body_end, self.affixes.len() as u64);
            self.affixes.extend(suffix.iter().chain(&self.adler.to_be_bytes()));
        }
    }

    /// Keeps bytes that the walk has read, while they are few, so that later walks inflate nothing.
    #[inline]
    pub fn note_header(&mut self, offset: u64, bytes: &[u8]) {
        if self.header_bytes.len() + size_of_val(&self.headers[..]) + bytes.len()
            > self.most_header_bytes
        {
            return;
        }
        let kept = self.header_bytes.len() as u64;
        match self
            .headers
            .last()
            .and_then(|[start, place]| (start + kept - place).checked_sub(offset))
        {
            Some(overlap) => {
                self.header_bytes.extend(bytes.get(overlap as usize..).unwrap_or_default())
            }
            None => {
                self.headers.push([offset, kept]);
                self.header_bytes.extend(bytes);
            }
        }
    }

    /// The index as bytes, for a stream whose last block ends in the byte before `blocks_end`.
    pub fn finish(mut self, blocks_end: u64) -> Vec<u8> {
        self.end_span(blocks_end, &[]);
        self.spans.push([self.position, 0, 0, self.affixes.len() as u64, 0]);
        self.headers.push([u64::MAX, self.header_bytes.len() as u64]);
        let tables =
            [self.spans.as_flattened(), self.headers.as_flattened(), self.landmarks.as_words()];
        let words = tables
            .iter()
            .flat_map(|table| [table.len() as u64].into_iter().chain(table.iter().copied()));
        words.flat_map(u64::to_le_bytes).chain(self.affixes).chain(self.header_bytes).collect()
    }
}
