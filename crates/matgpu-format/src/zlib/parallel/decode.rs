//! Decodes the blocks of a [`Segment`]: literals go to their places, and matches are only noted.
//!
//! Each symbol's position depends on the one before, which leaves most of a core idle. So two
//! segments are decoded in step.

use super::huffman::{
    self, CodeLengths, DISTANCE_BITS, END_OF_BLOCK, INVALID, LITERAL, LITERAL_BITS, Table,
};
use super::huffman::{extra_bits, look_up, peek};
use super::segment::{Match, SLACK, Segment};
use crate::zlib::HISTORY;

/// A segment ends at the first block boundary after this much output.
const ENOUGH_OUTPUT: usize = 2 << 20;
/// A stream with a longer block is left to the inflater that needs only a window.
const LONGEST_OUTPUT: usize = 24 << 20;

/// Reuse one: its tables are large.
pub(super) struct Decoder {
    /// Compressed bytes, and then 8 more for reading ahead.
    pub input: Vec<u8>,
    tables: Box<[Table; 2]>,
}

impl Default for Decoder {
    fn default() -> Self {
        let tables = vec![[0; _]; 2].into_boxed_slice().try_into().expect("there are two");
        Self { input: Vec::new(), tables }
    }
}

/// The decoding of one segment. Bits count from the start of the decoder's input.
pub(super) struct Job<'a> {
    decoder: &'a mut Decoder,
    segment: &'a mut Segment,
    /// The file's bit at the start of the input.
    origin: u64,
    bit: usize,
    /// It ends at the first block boundary from here on.
    stop_bit: usize,
    is_in_block: bool,
    has_failed: bool,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        decoder: &'a mut Decoder,
        segment: &'a mut Segment,
        origin: u64,
        bits: std::ops::Range<usize>,
    ) -> Self {
        segment.restart(origin + bits.start as u64);
        Self {
            decoder,
            segment,
            origin,
            bit: bits.start,
            stop_bit: bits.end,
            is_in_block: false,
            has_failed: false,
        }
    }

    /// Whether the segment is whole.
    pub(super) fn run(mut self) -> bool {
        while self.prepare() {
            let mut cursor = self.cursor();
            while cursor.step() {}
            let pause = cursor.pause();
            self.resume(pause);
        }
        self.segment.end_bit = self.origin + self.bit as u64;
        !self.has_failed && self.bit + 64 <= self.decoder.input.len() * 8
    }

    /// Decodes at least `len` bytes, if there are as many.
    pub(super) fn run_until(mut self, len: usize) {
        while self.segment.len < len && self.prepare() {
            let mut cursor = self.cursor();
            while cursor.step() && cursor.position < HISTORY + len {}
            let pause = cursor.pause();
            self.resume(pause);
        }
    }

    pub(super) fn run_pair(mut self, mut other: Self) -> [bool; 2] {
        while self.prepare() && other.prepare() {
            let (mut first, mut second) = (self.cursor(), other.cursor());
            while first.step() && second.step() {}
            let pauses = (first.pause(), second.pause());
            self.resume(pauses.0);
            other.resume(pauses.1);
        }
        [self.run(), other.run()]
    }

    /// Goes on to symbols that have room to be decoded, unless the segment has ended or failed.
    fn prepare(&mut self) -> bool {
        self.segment.make_room(SLACK);
        while !self.has_failed && !self.is_in_block {
            if self.segment.is_last || self.bit >= self.stop_bit || self.segment.len > ENOUGH_OUTPUT
            {
                return false;
            }
            self.has_failed = self.start_block().is_none();
        }
        self.has_failed |=
            self.segment.len > LONGEST_OUTPUT || peek(&self.decoder.input, self.bit).is_none();
        !self.has_failed
    }

    fn start_block(&mut self) -> Option<()> {
        let Decoder { input, tables } = self.decoder;
        let header = peek(input, self.bit)?;
        self.segment.note_block(self.origin + self.bit as u64, input[self.bit / 8]);
        (self.segment.is_last, self.bit) = (header & 1 == 1, self.bit + 3);
        let code = match header >> 1 & 3 {
            0 => {
                let start = self.bit.div_ceil(8);
                let lengths = peek(input, start * 8)?;
                let len = (lengths as u16 == !(lengths >> 16) as u16)
                    .then_some(lengths as u16 as usize)?;
                self.segment.push_stored(input.get(start + 4..start + 4 + len)?);
                self.bit = (start + 4 + len) * 8;
                return Some(());
            }
            1 => CodeLengths::fixed(),
            2 => CodeLengths::read(input, &mut self.bit)?,
            _ => return None,
        };
        code.fill_tables(tables);
        self.is_in_block = true;
        Some(())
    }

    #[inline(always)]
    fn cursor(&mut self) -> Cursor<'_> {
        let (Decoder { input, tables }, Segment { bytes, matches, len, .. }) =
            (&*self.decoder, &mut *self.segment);
        Cursor {
            input,
            tables,
            output: bytes,
            matches,
            bit: self.bit,
            position: HISTORY + *len,
            flags: 0,
        }
    }

    fn resume(&mut self, (bit, position, flags): (usize, usize, u32)) {
        (self.bit, self.segment.len) = (bit, position - HISTORY);
        self.is_in_block = flags & END_OF_BLOCK == 0;
        self.has_failed = flags & INVALID != 0;
    }
}

/// The state of the inner loop, by value so that it can stay in registers.
struct Cursor<'a> {
    input: &'a [u8],
    tables: &'a [Table; 2],
    output: &'a mut [u8],
    matches: &'a mut Vec<Match>,
    bit: usize,
    position: usize,
    /// Those of the entry that stopped it.
    flags: u32,
}

impl Cursor<'_> {
    /// Decodes a few symbols, and says whether it can go on.
    #[inline(always)]
    fn step(&mut self) -> bool {
        /// As many as one read of the input surely holds.
        const LITERALS: usize = 5;
        let (Some(mut bits), Some(places)) = (
            peek(self.input, self.bit),
            self.output.get_mut(self.position..self.position + LITERALS),
        ) else {
            return false;
        };
        for (count, place) in places.iter_mut().enumerate() {
            let entry = self.tables[0][bits as usize % (1 << LITERAL_BITS)];
            if entry & LITERAL == 0 {
                self.position += count;
                return self.other_symbol();
            }
            *place = (entry >> 16) as u8;
            bits = bits.wrapping_shr(entry);
            self.bit += usize::from(entry as u8);
        }
        self.position += LITERALS;
        true
    }

    #[inline(always)]
    fn other_symbol(&mut self) -> bool {
        let Some(mut bits) = peek(self.input, self.bit) else { return false };
        let entry = look_up(&self.tables[0], LITERAL_BITS, bits);
        let mut take = |entry: u32, bits: &mut u64| {
            let value = huffman::value(entry, bits.wrapping_shr(entry));
            let len = u32::from(entry as u8) + extra_bits(entry);
            (*bits, self.bit) = (bits.wrapping_shr(len), self.bit + len as usize);
            value
        };
        let value = take(entry, &mut bits);
        if entry & (LITERAL | END_OF_BLOCK | INVALID) != 0 {
            if entry & LITERAL == 0 {
                self.flags = entry;
                return false;
            }
            self.output[self.position] = value as u8;
            self.position += 1;
            return true;
        }
        let entry = look_up(&self.tables[1], DISTANCE_BITS, bits);
        if entry & INVALID != 0 {
            self.flags = INVALID;
            return false;
        }
        let distance = take(entry, &mut bits) as u16;
        self.matches.push(Match { position: self.position as u32, len: value as u16, distance });
        self.position += value;
        true
    }

    #[inline(always)]
    fn pause(&self) -> (usize, usize, u32) {
        (self.bit, self.position, self.flags)
    }
}
