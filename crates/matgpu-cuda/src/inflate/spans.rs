//! Checkpoints for a seek index: the blocks at which the warps' segments meet, with the 32 KiB
//! before each and a checksum of the bytes from each to the next.

use std::ops::Range;

use matgpu_core::Result;

use super::Job;
use super::records::Sums;
use crate::Stream;

/// How far back a match can reach.
pub(super) const HISTORY: usize = 32 << 10;

/// A stream's bytes from one checkpoint to the next.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// Where its first block starts in the stream.
    pub bit: u64,
    /// Its inflated length.
    pub len: u64,
    /// Its Adler-32.
    pub adler: u32,
}

/// The spans of a stream for which checkpoints were asked.
#[derive(Debug, Default)]
pub struct Spans {
    /// In order.
    pub list: Vec<Span>,
    /// Those of all but the first.
    windows: Vec<[u8; HISTORY]>,
}

impl Spans {
    /// The bytes before span `number`.
    pub fn window(&self, number: usize) -> &[u8; HISTORY] {
        number.checked_sub(1).map_or(&[0; HISTORY], |number| &self.windows[number])
    }
}

#[derive(Clone, Copy)]
pub(super) struct Checkpoint {
    stream: usize,
    bit: u64,
    /// In the output of all streams end to end.
    pub position: u64,
}

/// Checkpoint `n` has window `n`, and the sums that are `n` after those of the streams.
#[derive(Default)]
pub(super) struct Checkpoints {
    pub list: Vec<Checkpoint>,
    spacings: Vec<Option<usize>>,
    pub capacity: usize,
}

impl Checkpoints {
    pub(super) fn new(job: &Job) -> Self {
        /// Their windows take a quarter of a gigabyte.
        const MOST: usize = 8 << 10;
        let wanted = || job.checkpoint_spacings.iter().zip(job.inflated_lens);
        let least =
            wanted().filter_map(|(spacing, len)| spacing.map(|_| len)).sum::<usize>() / MOST;
        let widened = |spacing: usize| spacing.max(least).max(HISTORY);
        Self {
            list: Vec::new(),
            spacings: wanted().map(|(spacing, _)| spacing.map(widened)).collect(),
            capacity: wanted()
                .filter_map(|(spacing, len)| spacing.map(|spacing| len / widened(spacing)))
                .sum(),
        }
    }

    /// A block of `stream` starts at this bit of it, where its output so far is `output`.
    pub(super) fn offer(&mut self, stream: usize, bit: u64, output: Range<u64>) {
        let Some(&Some(spacing)) = self.spacings.get(stream) else { return };
        let last = self.latest(stream).map_or(output.start, |number| self.list[number].position);
        if output.end >= last + spacing as u64 && self.list.len() < self.capacity {
            self.list.push(Checkpoint { stream, bit, position: output.end });
        }
    }

    /// The number of the checkpoint that the next bytes of `stream` follow.
    pub(super) fn latest(&self, stream: usize) -> Option<usize> {
        self.list.last().filter(|last| last.stream == stream).map(|_| self.list.len() - 1)
    }

    /// The numbers of those of `stream`.
    pub(super) fn of(&self, stream: usize) -> Range<usize> {
        self.list.partition_point(|one| one.stream < stream)
            ..self.list.partition_point(|one| one.stream <= stream)
    }

    /// The spans of a finished stream, from the sums of its start and of its checkpoints.
    ///
    /// # Safety
    ///
    /// `windows` must be the device memory that has been given every checkpoint's window.
    pub(super) unsafe fn spans(
        &self,
        (number, output): (usize, Range<u64>),
        sums: &[Sums],
        windows: usize,
        stream: &Stream,
    ) -> Result<Spans> {
        /// After the zlib header.
        const FIRST_BIT: u64 = 16;
        if self.spacings.get(number).is_none_or(Option::is_none) {
            return Ok(Spans::default());
        }
        let own = self.of(number);
        let mut spans = Spans { list: Vec::new(), windows: vec![[0; HISTORY]; own.len()] };
        // SAFETY: the caller vouches for the windows.
        unsafe { stream.fetch(spans.windows.as_flattened_mut(), windows + own.start * HISTORY) }?;
        let later = || self.list[own.clone()].iter().map(|one| (one.bit, one.position));
        let ends = later().map(|(_, position)| position).chain([output.end]);
        for (((bit, start), end), sums) in
            [(FIRST_BIT, output.start)].into_iter().chain(later()).zip(ends).zip(sums)
        {
            spans.list.push(Span {
                bit,
                len: end - start,
                adler: sums.moved_back(start - output.start).adler32(end - start),
            });
        }
        Ok(spans)
    }
}
