//! The inflated bytes that are on the device: a window that slides along the output of all streams.

use matgpu_core::{CopyList, Error, Result, StridedCopy};

use super::chain::State;
use super::mailbox::copy_by_kernel;
use super::records::{RESOLVE_THREADS, Slice, TILE_WARPS};
use super::rounds::Rounds;
use super::scratch::Scratch;
use super::spans::HISTORY;
use crate::Stream;
use crate::place::Placer;

pub(super) struct Window<'a> {
    scratch: &'a Scratch,
    stream: &'a Stream,
    pub rounds: Rounds<'a>,
    /// The position of the buffer's first byte, a multiple of 16.
    base: u64,
    /// The position up to which kernels have been queued.
    pub end: u64,
    /// Copies that must run before the bytes move. The first batch runs first.
    pub batches: [CopyList; 2],
    placer: Placer,
    /// Why work could not be queued. That may have lost the copies of earlier streams, whose
    /// checksums would still pass, so all later work fails too.
    failure: Option<Error>,
}

impl<'a> Window<'a> {
    pub(super) fn new(scratch: &'a Scratch, stream: &'a Stream, rounds: Rounds<'a>) -> Self {
        Self {
            scratch,
            stream,
            rounds,
            base: 0,
            end: 0,
            batches: Default::default(),
            placer: Placer::default(),
            failure: None,
        }
    }

    /// The most that can be asked for at once.
    pub(super) fn longest_request(&self) -> usize {
        self.scratch.sizes.window / 4
    }

    pub(super) fn address(&self, position: u64) -> usize {
        self.scratch.output + (position - self.base) as usize
    }

    /// Moves on to stream `index`, and gives where it starts.
    pub(super) fn open(&mut self, index: usize) -> Result<u64> {
        self.rounds.chain.skip_to(index);
        let decoded = &self.rounds.chain.streams[index];
        let start = if decoded.state == State::NotBegun {
            self.rounds.chain.output_end
        } else {
            decoded.output.start
        };
        if start > self.end {
            self.flush()?;
            (self.base, self.end) = (start / 16 * 16, start);
        }
        Ok(start)
    }

    /// Inflates stream `index` until position `until` or its end, keeping all from `keep` on.
    /// It says whether it reached `until`.
    pub(super) fn inflate(&mut self, index: usize, keep: u64, until: u64) -> Result<bool> {
        loop {
            let decoded = &self.rounds.chain.streams[index];
            let is_all_here = self.end >= decoded.output.end;
            match decoded.state {
                _ if until <= self.end.min(decoded.output.end) => return Ok(true),
                State::Invalid => return Err(super::damaged()),
                State::Serial => {
                    return Err(Error::unsupported(
                        "the stream has too few blocks to inflate in parallel",
                    ));
                }
                State::Finished { .. } if is_all_here => return Ok(false),
                _ => self.flush()?,
            }
            if self.end == self.rounds.chain.output_end {
                self.queue(|window| window.rounds.decode_more())?;
            } else {
                self.queue(|window| window.expand_more(keep))?;
            }
        }
    }

    /// Launches the waiting copies.
    pub(super) fn flush(&mut self) -> Result<()> {
        self.queue(Self::launch_batches)
    }

    fn queue(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        match &self.failure {
            Some(error) => Err(error.clone()),
            None => work(self).inspect_err(|error| self.failure = Some(error.clone())),
        }
    }

    fn launch_batches(&mut self) -> Result<()> {
        for batch in self.batches.iter_mut().filter(|batch| !batch.is_empty()) {
            // SAFETY: each source was in the window when it was queued, and nothing has moved since.
            // Whoever queued a copy vouched for its target.
            unsafe { self.placer.launch(self.stream, batch.drain()) }?;
        }
        Ok(())
    }

    /// Makes as many of the latest round's bytes as fit.
    fn expand_more(&mut self, keep: u64) -> Result<()> {
        let capacity = self.scratch.sizes.window as u64;
        let waiting = self.rounds.chain.output_end - self.end;
        if self.base + capacity - self.end < waiting.min(capacity / 4) {
            let base = keep.min(self.end - HISTORY as u64) / 16 * 16;
            let (to, from) = (self.address(self.base), self.address(base));
            // SAFETY: over three quarters of the buffer are full, and little more than the last
            // quarter is kept, so the two ranges are within it and apart.
            unsafe { copy_by_kernel(self.stream, to, from, (self.end - base) as usize) }?;
            self.base = base;
        }
        let (begin, end) =
            (self.end - self.base, capacity.min(self.rounds.chain.output_end - self.base));
        let slice =
            Slice { base: self.base, begin: begin as u32, end: end as u32, ..self.rounds.latest };
        let [_, _, expand, resolve, sum] = self.stream.gpu().inflate_kernels()?;
        let tile_blocks = (slice.tile_count as usize).div_ceil(TILE_WARPS);
        let words = (end.div_ceil(4) - begin / 4) as usize;
        // SAFETY: the slice is within the buffer, and the round's true tiles cover all of it.
        unsafe {
            expand.launch(self.stream, tile_blocks, TILE_WARPS as u32 * 32, &slice)?;
            resolve.launch(
                self.stream,
                words.div_ceil(RESOLVE_THREADS),
                RESOLVE_THREADS as u32,
                &slice,
            )?;
            sum.launch(self.stream, tile_blocks, TILE_WARPS as u32 * 32, &slice)?;
        }
        let checkpoints = &self.rounds.chain.checkpoints.list;
        let reached = |end: u64| checkpoints.partition_point(|one| one.position <= end);
        for (number, checkpoint) in
            checkpoints.iter().enumerate().take(reached(self.base + end)).skip(reached(self.end))
        {
            let window = StridedCopy::bytes(
                self.address(checkpoint.position) - HISTORY,
                number * HISTORY,
                HISTORY,
            );
            self.batches[1].push(window.expect("it has bytes"), self.scratch.windows);
        }
        self.end = self.base + end;
        Ok(())
    }
}
