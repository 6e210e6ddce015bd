//! Decodes the blocks of a [`Segment`]: into bytes, and markers for what comes from its history.
//!
//! Each symbol's position depends on the one before, which leaves most of a core idle. So two
//! segments are decoded in step.

use matgpu_core::with_newer_instructions;

use super::huffman::{
    self, CodeLengths, DISTANCE_BITS, END_OF_BLOCK, INVALID, LITERAL, LITERAL_BITS, SUBTABLE, Table,
};
use super::huffman::{look_up, peek};
use super::segment::{PREFIX, SLACK, Segment};

/// A segment ends at the first block boundary after this much output.
const ENOUGH_OUTPUT: usize = 2 << 20;
/// A stream with a longer block is left to the inflater that needs only a window.
const LONGEST_OUTPUT: usize = 16 << 20;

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
        let has_room = segment.restart(origin + bits.start as u64, decoder.input[bits.start / 8]);
        Self {
            decoder,
            segment,
            origin,
            bit: bits.start,
            stop_bit: bits.end,
            is_in_block: false,
            has_failed: has_room.is_none(),
        }
    }

    /// Whether the segment is whole.
    pub(super) fn run(mut self) -> bool {
        while self.prepare() {
            let pause = with_newer_instructions(
                #[inline(always)]
                || {
                    let mut cursor = self.cursor();
                    while cursor.step() {}
                    cursor.pause()
                },
            );
            self.resume(pause);
        }
        self.segment.end_bit = self.origin + self.bit as u64;
        !self.has_failed && self.bit + 64 <= self.decoder.input.len() * 8
    }

    /// Decodes at least `len` bytes, if there are as many.
    pub(super) fn run_until(mut self, len: usize) {
        while self.segment.len < len && self.prepare() {
            let mut cursor = self.cursor();
            while cursor.step() && cursor.position < PREFIX + len {}
            let pause = cursor.pause();
            self.resume(pause);
        }
    }

    pub(super) fn run_pair(mut self, mut other: Self) -> [bool; 2] {
        while self.prepare() && other.prepare() {
            let pauses = with_newer_instructions(
                #[inline(always)]
                || {
                    let (mut first, mut second) = (self.cursor(), other.cursor());
                    while first.step() && second.step() {}
                    (first.pause(), second.pause())
                },
            );
            self.resume(pauses.0);
            other.resume(pauses.1);
        }
        [self.run(), other.run()]
    }

    /// Goes on to symbols that have room to be decoded, unless the segment has ended or failed.
    fn prepare(&mut self) -> bool {
        self.has_failed |= self.segment.make_room(SLACK).is_none();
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
        (self.segment.is_last, self.bit) = (header & 1 == 1, self.bit + 3);
        let code = match header >> 1 & 3 {
            0 => {
                let start = self.bit.div_ceil(8);
                let lengths = peek(input, start * 8)?;
                let len = (lengths as u16 == !(lengths >> 16) as u16)
                    .then_some(lengths as u16 as usize)?;
                self.segment.push_stored(input.get(start + 4..start + 4 + len)?)?;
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
        let (Decoder { input, tables }, position) = (&*self.decoder, PREFIX + self.segment.len);
        Cursor {
            input,
            tables,
            output: self.segment.symbols_mut(),
            bit: self.bit,
            position,
            flags: 0,
        }
    }

    fn resume(&mut self, (bit, position, flags): (usize, usize, u32)) {
        (self.bit, self.segment.len) = (bit, position - PREFIX);
        self.is_in_block = flags & END_OF_BLOCK == 0;
        self.has_failed = flags & INVALID != 0;
    }
}

/// The state of the inner loop, by value so that it can stay in registers.
struct Cursor<'a> {
    input: &'a [u8],
    tables: &'a [Table; 2],
    output: &'a mut [u16],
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
        let (Some(mut bits), Some(room)) =
            (peek(self.input, self.bit), self.output.get_mut(self.position..self.position + SLACK))
        else {
            return false;
        };
        // The low byte of a sum of entries is that of their lengths.
        let mut sum = 0_u32;
        for (count, place) in room[..LITERALS].iter_mut().enumerate() {
            let entry = self.tables[0][bits as usize % (1 << LITERAL_BITS)];
            if entry & LITERAL == 0 {
                (self.position, self.bit) =
                    (self.position + count, self.bit + usize::from(sum as u8));
                let bits = if count == 0 { Some(bits) } else { peek(self.input, self.bit) };
                return bits.is_some_and(|bits| self.other_symbol(entry, bits));
            }
            *place = (entry >> 16) as u16;
            (bits, sum) = (bits.wrapping_shr(entry), sum.wrapping_add(entry));
        }
        (self.position, self.bit) = (self.position + LITERALS, self.bit + usize::from(sum as u8));
        true
    }

    #[inline(always)]
    fn other_symbol(&mut self, mut entry: u32, mut bits: u64) -> bool {
        let mut take = |entry: u32, bits: &mut u64| {
            let value = huffman::value(entry, *bits);
            (*bits, self.bit) = (bits.wrapping_shr(entry), self.bit + usize::from(entry as u8));
            value
        };
        if entry & (SUBTABLE | END_OF_BLOCK | INVALID) != 0 {
            entry = look_up(&self.tables[0], LITERAL_BITS, bits);
            if entry & LITERAL != 0 {
                self.output[self.position] = take(entry, &mut bits) as u16;
                self.position += 1;
                return true;
            } else if entry & (END_OF_BLOCK | INVALID) != 0 {
                take(entry, &mut bits);
                self.flags = entry;
                return false;
            }
        }
        let len = take(entry, &mut bits);
        let entry = look_up(&self.tables[1], DISTANCE_BITS, bits);
        if entry & INVALID != 0 {
            self.flags = INVALID;
            return false;
        }
        let distance = take(entry, &mut bits);
        copy_match(self.output, self.position, distance, len);
        self.position += len;
        true
    }

    #[inline(always)]
    fn pause(&self) -> (usize, usize, u32) {
        (self.bit, self.position, self.flags)
    }
}

/// Whole steps are quicker than an exact copy, and what they run over is not yet decoded.
#[inline(always)]
fn copy_match(symbols: &mut [u16], mut to: usize, mut distance: usize, len: usize) {
    const STEP: usize = 8;
    let end = to + len;
    if distance < STEP {
        for place in to..to + len.min(STEP) {
            symbols[place] = symbols[place - distance];
        }
        if len <= STEP {
            return;
        }
        (to, distance) = (to + STEP, STEP.next_multiple_of(distance));
    }
    loop {
        let window = &mut symbols[to - distance..to + 2 * STEP];
        window.copy_within(..STEP, distance);
        window.copy_within(STEP..2 * STEP, distance + STEP);
        to += 2 * STEP;
        if to >= end {
            return;
        }
    }
}
