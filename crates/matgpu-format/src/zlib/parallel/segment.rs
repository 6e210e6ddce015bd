//! A run of whole blocks of a stream, from the decoding of its symbols to its final bytes.

use std::mem;
use std::ops::Range;

use super::super::index::{Checkpoint, Part};
use super::super::{HISTORY, adler32};

/// Room after the output, for a match and for copies that run over.
pub(super) const SLACK: usize = 512;

#[derive(Clone, Copy)]
pub(super) struct Match {
    /// In the segment's bytes, which start with the history.
    pub position: u32,
    pub len: u16,
    pub distance: u16,
}

/// Where a block starts: in the file, with the byte there, and in the segment's output.
#[derive(Clone, Copy)]
struct BlockStart {
    bit: u64,
    byte: u8,
    offset: usize,
}

/// Some of a stream's bytes, after the 32 KiB that come before them. Reuse one: its buffers are large.
#[derive(Default)]
pub struct Segment {
    pub(super) bytes: Vec<u8>,
    /// Without the history.
    pub(super) len: usize,
    /// Where it starts in the inflated stream, once that is known.
    pub(super) position: u64,
    /// Those that are yet to be copied.
    pub(super) matches: Vec<Match>,
    pub(super) start_bit: u64,
    pub(super) end_bit: u64,
    pub(super) is_last: bool,
    blocks: Vec<BlockStart>,
    /// Its last 32 KiB without the history: a byte as it is, or 256 plus the index in the history of
    /// the one that belongs there.
    tail: Vec<u16>,
    /// Its checksums, cut at its checkpoints.
    pub(super) parts: Vec<Part>,
}

impl Segment {
    /// Its place in the inflated stream.
    pub fn range(&self) -> Range<usize> {
        self.position as usize..self.position as usize + self.len
    }

    /// Its bytes from an offset in the stream, which may be in its history.
    pub fn bytes_from(&self, offset: usize) -> &[u8] {
        &self.bytes[offset + HISTORY - self.position as usize..HISTORY + self.len]
    }

    pub(super) fn restart(&mut self, start_bit: u64) {
        (self.len, self.start_bit, self.is_last) = (0, start_bit, false);
        self.matches.clear();
        self.blocks.clear();
        self.make_room(0);
    }

    pub(super) fn make_room(&mut self, len: usize) {
        let needed = HISTORY + self.len + len + SLACK;
        if self.bytes.len() < needed {
            self.bytes.resize(needed + (self.len / 4).max(128 << 10), 0);
        }
    }

    pub(super) fn note_block(&mut self, bit: u64, byte: u8) {
        /// Bounds the list, as a block can be empty.
        const LEAST_DISTANCE: usize = 4 << 10;
        if self.blocks.last().is_none_or(|last| self.len >= last.offset + LEAST_DISTANCE) {
            self.blocks.push(BlockStart { bit, byte, offset: self.len });
        }
    }

    pub(super) fn push_stored(&mut self, data: &[u8]) {
        self.make_room(data.len());
        self.bytes[HISTORY + self.len..][..data.len()].copy_from_slice(data);
        self.len += data.len();
    }

    /// Finds its tail in terms of the unknown history, so that the next segment need not wait for
    /// [`resolve`](Self::resolve).
    pub(super) fn trace_tail(&mut self, scratch: &mut Vec<u16>) {
        scratch.clear();
        scratch.extend(256..256 + HISTORY as u16);
        scratch.extend(
            self.bytes[HISTORY..HISTORY + self.len + SLACK / 4].iter().map(|&byte| u16::from(byte)),
        );
        copy_matches(scratch, &self.matches);
        self.tail.clear();
        self.tail.extend_from_slice(&scratch[self.len..][..HISTORY]);
    }

    /// Takes its place and `history`, and leaves there the history of the next.
    pub(super) fn link(&mut self, position: u64, history: &mut [u8; HISTORY]) {
        self.position = position;
        self.bytes[..HISTORY].copy_from_slice(history);
        let known = &self.bytes[..HISTORY];
        for (byte, &origin) in history.iter_mut().zip(&self.tail) {
            *byte = origin
                .checked_sub(256)
                .map_or(origin as u8, |index| known[usize::from(index) % HISTORY]);
        }
    }

    /// Copies its matches, and sums its bytes between checkpoints that are about `spacing` apart.
    /// It says whether every match lies within the stream.
    pub(super) fn resolve(&mut self, spacing: Option<usize>) -> bool {
        copy_matches(&mut self.bytes, &self.matches);
        let mut starts: Vec<BlockStart> = Vec::new();
        for &block in self.blocks.iter().filter(|_| spacing.is_some()) {
            // What the blocks after a checkpoint take from before it must be known here.
            let is_first = self.position == 0 && block.offset == 0;
            let next = starts.last().map_or(0, |last| last.offset + spacing.unwrap_or(0));
            if block.offset >= next && (is_first || block.offset + HISTORY <= self.len) {
                starts.push(block);
            }
        }
        let mut parts = mem::take(&mut self.parts);
        let mut add = |checkpoint, range: Range<usize>| {
            parts.push(Part {
                checkpoint,
                len: range.len() as u64,
                adler: adler32(&self.bytes[HISTORY..][range]),
            });
        };
        add(None, 0..starts.first().map_or(self.len, |first| first.offset));
        for (number, start) in starts.iter().enumerate() {
            let window =
                self.bytes[start.offset..].first_chunk().expect("a history comes before it");
            let checkpoint =
                Checkpoint::sparse(start.bit, start.byte, window, self.references(start.offset));
            add(
                Some(checkpoint),
                start.offset..starts.get(number + 1).map_or(self.len, |next| next.offset),
            );
        }
        self.parts = parts;
        let unknown = HISTORY.saturating_sub(self.position as usize);
        self.references(0).all(|range| range.start >= unknown)
    }

    /// The ranges of the 32 KiB before `offset` that later matches copy.
    pub(in crate::zlib) fn references(&self, offset: usize) -> impl Iterator<Item = Range<usize>> {
        let first = self.matches.partition_point(|one| (one.position as usize) < HISTORY + offset);
        let near = self.matches[first..]
            .iter()
            .take_while(move |one| (one.position as usize) < 2 * HISTORY + offset);
        near.filter_map(move |one| {
            let start = one.position as usize - usize::from(one.distance) - offset;
            (start < HISTORY).then(|| start..HISTORY.min(start + usize::from(one.len)))
        })
    }
}

fn copy_matches<T: Copy>(items: &mut [T], matches: &[Match]) {
    const STEP: usize = 16;
    let load = |items: &[T], from: usize| -> [T; STEP] {
        *items[from..].first_chunk().expect("there is slack")
    };
    for one in matches {
        let (to, len, distance) =
            (one.position as usize, usize::from(one.len), usize::from(one.distance));
        let from = to - distance;
        if distance >= len.min(STEP) {
            // Whole steps are quicker than exact copies, but run over the literals that follow.
            let literals = load(items, to + len);
            for done in (0..len).step_by(STEP) {
                let step = load(items, from + done);
                items[to + done..][..STEP].copy_from_slice(&step);
            }
            items[to + len..][..STEP].copy_from_slice(&literals);
        } else {
            let mut done = 0;
            while done < len {
                let more = (distance + done).min(len - done);
                items.copy_within(from..from + more, to + done);
                done += more;
            }
        }
    }
}
