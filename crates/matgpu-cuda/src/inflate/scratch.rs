//! The device memory that inflating needs: how much, and what lies where.

use matgpu_core::{AddressRange, Result};

use super::Job;
use super::records::{
    BLOCK_CODE_SIZE, Counters, Outcome, Placement, Ring, Round, SEGMENT_BYTES, Segment, Slice,
    Sums, TILE_BYTES, TILE_SIZE,
};
use super::spans::HISTORY;
use crate::memory::Block;

/// The sizes that everything else follows from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    /// The most compressed bytes that one round decodes.
    pub span: usize,
    pub ring: usize,
    /// The inflated bytes on the device at a time.
    pub window: usize,
    pub segments: usize,
    pub capacity: Counters,
    streams: usize,
    checkpoints: usize,
}

impl Sizes {
    const SMALLEST: usize = 2 << 20;

    /// For rounds of at most `scale` bytes, a power of two.
    fn new(scale: usize, input: usize, output: usize, streams: usize) -> Self {
        let span = input.next_power_of_two().clamp(Self::SMALLEST, scale);
        let ring = input.next_power_of_two().clamp(Self::SMALLEST, 4 * scale);
        let window = (output + output / 8).next_power_of_two().clamp(Self::SMALLEST, scale);
        // Nearly incompressible data has just over one token for each compressed byte.
        let tokens = output.next_power_of_two().clamp(span, scale) / 4 * 5;
        // Tile offsets within a segment must fit in 31 bits.
        let tiles =
            ((output / TILE_BYTES).next_power_of_two() + span / 256).min((1 << 31) / TILE_BYTES);
        let segments = span / SEGMENT_BYTES + 2 + streams.next_power_of_two().min(scale >> 12);
        Self {
            span,
            ring,
            window,
            segments,
            capacity: Counters { tokens: tokens as u32, tiles: tiles as u32 },
            streams,
            checkpoints: 0,
        }
    }

    /// The largest sizes that help on this device and fit in its free memory and the job's limit.
    pub(super) fn of(job: &Job, input: usize, checkpoints: usize) -> Result<Self> {
        let output = job.inflated_lens.iter().sum();
        // A round should give every multiprocessor about as many segments as it has room for warps.
        let mut scale = (job.gpu.properties().multiprocessors * 32 * SEGMENT_BYTES)
            .next_power_of_two()
            .clamp(16 << 20, 64 << 20);
        let sizes = |scale| Self::new(scale, input, output, job.lens.len());
        let mut budget = job.scratch_limit;
        if sizes(scale).total() > 64 << 20 {
            budget = budget.min(job.gpu.available_memory()?.saturating_sub(output) / 2);
        }
        while scale > Self::SMALLEST && sizes(scale).total() > budget {
            scale /= 2;
        }
        Ok(Self { checkpoints, ..sizes(scale) })
    }

    /// What all rounds share.
    fn shared_parts(&self) -> [usize; 8] {
        let Self { ring, window, segments, streams, checkpoints, .. } = *self;
        [
            ring,
            window * 4,
            window,
            segments * size_of::<Segment>(),
            // The counters come first, so that one copy fetches both.
            (1 + segments) * size_of::<Outcome>(),
            (1 + segments) * BLOCK_CODE_SIZE,
            (streams + checkpoints) * size_of::<Sums>(),
            checkpoints * HISTORY,
        ]
        .map(|len| len.next_multiple_of(512))
    }

    /// What a round leaves for expanding. There are two sets, so that the next can decode meanwhile.
    fn round_parts(&self) -> [usize; 3] {
        let Counters { tokens, tiles } = self.capacity;
        // A warp reads two rows of tokens past the last.
        [
            (tokens as usize + 64) * 4,
            tiles as usize * TILE_SIZE,
            self.segments * size_of::<Placement>(),
        ]
        .map(|len| len.next_multiple_of(512))
    }

    fn total(&self) -> usize {
        self.shared_parts().iter().sum::<usize>() + 2 * self.round_parts().iter().sum::<usize>()
    }
}

/// One allocation, and the kernels' arguments that point into it.
pub(super) struct Scratch {
    _block: Block,
    pub sizes: Sizes,
    pub ring: usize,
    pub output: usize,
    pub sums: usize,
    pub windows: AddressRange,
    /// For even and for odd rounds.
    pub arguments: [(Round, Slice); 2],
}

impl Scratch {
    pub(super) fn new(job: &Job, sizes: Sizes) -> Result<Self> {
        let block = Block::on_device(job.gpu, sizes.total())?;
        let mut next = block.address();
        let mut take = |len: usize| {
            next += len;
            next - len
        };
        let [words, links, output, segments, used, resumed_code, sums, windows] =
            sizes.shared_parts().map(&mut take);
        let (outcomes, paused_codes) =
            (used + size_of::<Outcome>(), resumed_code + BLOCK_CODE_SIZE);
        let (ring, capacity) =
            (Ring { words, word_mask: sizes.ring as u32 / 4 - 1, first_word: 0 }, sizes.capacity);
        let shared = Round {
            ring,
            segments,
            outcomes,
            paused_codes,
            resumed_code,
            used,
            capacity,
            ..Round::default()
        };
        let arguments = [(); 2].map(|()| {
            let [tokens, tiles, placements] = sizes.round_parts().map(&mut take);
            (
                Round { tokens, tiles, ..shared },
                Slice { ring, tokens, tiles, placements, links, output, sums, ..Slice::default() },
            )
        });
        let windows = AddressRange { address: windows, len: sizes.checkpoints * HISTORY };
        Ok(Self { _block: block, sizes, ring: words, output, sums, windows, arguments })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scratch_is_bounded_whatever_the_input() {
        assert!(Sizes::new(64 << 20, 1 << 40, 1 << 42, 1 << 20).total() < 1300 << 20);
        assert!(Sizes::new(Sizes::SMALLEST, 1 << 40, 1 << 42, 1).total() < 56 << 20);
    }
}
