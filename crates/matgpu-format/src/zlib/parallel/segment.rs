//! A run of whole blocks of a stream, from its symbols to its final bytes.

use std::ops::Range;

use matgpu_core::pages::Buffer;
use matgpu_core::with_newer_instructions;

use super::super::index::{Checkpoint, Part};
use super::super::{HISTORY, adler32};

/// Room after the output, for a match and for copies that run over.
pub(super) const SLACK: usize = 512;
/// A symbol below this is a byte. This plus `i` stands for byte `i` of the history.
const FIRST_MARKER: u16 = 256;
/// Each symbol comes once, in order, before the output, so that a marker is its own position.
pub(super) const PREFIX: usize = FIRST_MARKER as usize + HISTORY;

/// Some of a stream's bytes, after the 32 KiB that come before them. Reuse one: its buffers are large.
#[derive(Default)]
pub struct Segment {
    /// Its symbols, and once it is resolved, its bytes.
    buffer: Buffer,
    /// Without the history.
    pub(super) len: usize,
    /// Where it starts in the inflated stream, once that is known.
    pub(super) position: u64,
    pub(super) start_bit: u64,
    /// The file's byte that has that bit.
    start_byte: u8,
    pub(super) end_bit: u64,
    pub(super) is_last: bool,
    pub(super) starts_span: bool,
    /// The byte that each symbol stands for, once it is linked.
    meanings: Vec<u8>,
    /// Its checksum, once it is resolved.
    pub(super) part: Option<Part>,
}

impl Segment {
    /// Its place in the inflated stream.
    pub fn range(&self) -> Range<usize> {
        self.position as usize..self.position as usize + self.len
    }

    /// Its bytes from an offset in the stream, which may be in its history.
    pub fn bytes_from(&self, offset: usize) -> &[u8] {
        let start = offset + PREFIX - self.position as usize;
        &self.buffer[start..PREFIX + self.len]
    }

    fn symbols(&self) -> &[u16] {
        bytemuck::cast_slice(&self.buffer[..self.buffer.len() / 2 * 2])
    }

    #[inline]
    pub(super) fn symbols_mut(&mut self) -> &mut [u16] {
        let len = self.buffer.len() / 2 * 2;
        bytemuck::cast_slice_mut(&mut self.buffer[..len])
    }

    /// These three give `None` if there is no memory.
    pub(super) fn restart(&mut self, start_bit: u64, start_byte: u8) -> Option<()> {
        (self.len, self.is_last) = (0, false);
        (self.start_bit, self.start_byte) = (start_bit, start_byte);
        self.make_room(0)?;
        for (symbol, marker) in self.symbols_mut().iter_mut().zip(0..PREFIX as u16) {
            *symbol = marker;
        }
        Some(())
    }

    pub(super) fn make_room(&mut self, len: usize) -> Option<()> {
        self.buffer.grow(2 * (PREFIX + self.len + len + SLACK)).ok()
    }

    pub(super) fn push_stored(&mut self, data: &[u8]) -> Option<()> {
        self.make_room(data.len())?;
        let start = PREFIX + self.len;
        let places = &mut self.symbols_mut()[start..];
        places.iter_mut().zip(data).for_each(|(place, &byte)| *place = byte.into());
        self.len += data.len();
        Some(())
    }

    /// Takes its place and `history`, and leaves there the history of the next.
    pub(super) fn link(&mut self, position: u64, history: &mut [u8; HISTORY]) {
        self.position = position;
        if self.meanings.is_empty() {
            self.meanings.extend(0..=u8::MAX);
            // Room for any symbol spares a check of each.
            self.meanings.resize(1 << u16::BITS, 0);
        }
        self.meanings[FIRST_MARKER.into()..][..HISTORY].copy_from_slice(history);
        let meanings = self.meanings.as_array().expect("it was given that length");
        for (bytes, symbols) in history
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(self.symbols()[PREFIX + self.len - HISTORY..].as_chunks().0)
        {
            to_bytes(symbols, meanings, bytes);
        }
    }

    /// Turns its symbols into bytes, and sums those. It says whether every match lies within the stream.
    pub(super) fn resolve(&mut self) -> bool {
        let unknown = HISTORY.saturating_sub(self.position as usize);
        if unknown > 0 && self.references().any(|index| index < unknown) {
            return false;
        }
        let checkpoint = self.starts_span.then(|| {
            let history = self.meanings[FIRST_MARKER.into()..].first_chunk().expect("it is linked");
            Checkpoint::sparse(self.start_bit, self.start_byte, history, self.references())
        });
        let meanings = self.meanings.as_array().expect("it is linked");
        let (buffer, end) = (&mut self.buffer[..], PREFIX + self.len);
        buffer[..PREFIX].copy_from_slice(&meanings[..PREFIX]);
        with_newer_instructions(
            #[inline(always)]
            || {
                for start in (PREFIX..end).step_by(RUN) {
                    let symbols = bytemuck::pod_read_unaligned(&buffer[2 * start..][..2 * RUN]);
                    let bytes = buffer[start..].first_chunk_mut().expect("there is slack");
                    to_bytes(&symbols, meanings, bytes);
                }
            },
        );
        let adler = adler32(self.bytes_from(self.position as usize));
        self.part = Some(Part { checkpoint, len: self.len as u64, adler });
        true
    }

    /// The bytes of the history that its matches copy, while it is not resolved.
    pub(super) fn references(&self) -> impl Iterator<Item = usize> {
        let within_reach = &self.symbols()[PREFIX..][..self.len.min(HISTORY)];
        within_reach.iter().filter_map(|symbol| symbol.checked_sub(FIRST_MARKER)).map(usize::from)
    }
}

/// In most data the markers die out, so symbols are tested for them this many at a time.
const RUN: usize = 64;

#[inline(always)]
fn to_bytes(symbols: &[u16; RUN], meanings: &[u8; 1 << u16::BITS], bytes: &mut [u8; RUN]) {
    let pairs = bytes.iter_mut().zip(symbols);
    if symbols.iter().fold(0, |all, symbol| all | symbol) < FIRST_MARKER {
        pairs.for_each(|(byte, &symbol)| *byte = symbol as u8);
    } else {
        pairs.for_each(|(byte, &symbol)| *byte = meanings[usize::from(symbol)]);
    }
}
